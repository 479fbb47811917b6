//! Float models in `Fp16`, `Int8` and `Int4`.

use anakin::DataType::{F32, I64};
use anakin::{
    Array, Calibration, Cpu, Datum, ErrorKind, Form, Fp16, Graph, Int4, Int8, LayerReport, Options, Precision,
    PrecisionKind, Result,
};

use crate::sketch::{CLASSIFIER, Sketch, assert_refused, converted, noise};
use crate::{distance, packed_size, predict};

/// An embedding `v2` and the products `v4` and `v7`, of 32,768 weights each.
fn language_model() -> (Graph<Cpu>, [Array; 1]) {
    let mut sketch = Sketch::default();
    let (ids, table) = (sketch.input(I64, &[None]), sketch.weights(&[128, 256]));
    let mut x = sketch.op("Gather", &[&table, &ids]);
    for shape in [[256, 128], [128, 256]] {
        let weights = sketch.weights(&shape);
        let product = sketch.op("MatMul", &[&x, &weights]);
        x = sketch.op("Relu", &[&product]);
    }
    sketch.output(&x);
    (sketch.graph, [Array::vector(vec![3_i64, 127, 0, 17, 99, 4])])
}

/// The error, and the bytes of the file for each weight. The file, and a narrowed `Fp32` one, give the same bits.
fn error_and_size<P: Precision>(change: impl Fn(&mut Graph<Cpu, P>) -> Result<()>) -> Result<(f64, f64)> {
    let ((mut floats, inputs), options) = (language_model(), Options::new());
    let mut graph = converted::<Cpu, P>(&floats)?;
    change(&mut graph)?;
    let (found, size) = (predict(&graph, &options, &inputs)?, packed_size(&mut graph)?);
    let packed: Graph<Cpu> = converted(&graph)?;
    assert_eq!((packed.precision(), &predict(&packed, &options, &inputs)?), (P::KIND, &found));
    assert!(packed.metadata().is_empty());

    floats.optimize()?;
    let mut narrowed = converted::<Cpu, P>(&floats)?;
    change(&mut narrowed)?;
    assert_eq!(predict(&narrowed, &options, &inputs)?, found);
    Ok((distance(&found, &predict(&floats, &options, &inputs)?), size as f64 / 98_304.0))
}

#[test]
fn each_precision_trades_size_for_accuracy() -> Result<()> {
    for ((error, size), errors, most) in [
        (error_and_size::<Fp16>(|_| Ok(()))?, 1e-5..1e-3, 2.05),
        (error_and_size::<Int8>(|_| Ok(()))?, 1e-3..0.02, 1.15),
        (error_and_size::<Int4>(|_| Ok(()))?, 0.02..0.15, 0.75),
    ] {
        assert!(errors.contains(&error) && size < most, "off by {error}, in {size} bytes a weight");
    }
    Ok(())
}

#[test]
fn a_node_can_have_a_precision_of_its_own() -> Result<()> {
    let own = [("v2", PrecisionKind::Fp32), ("v4", PrecisionKind::Fp64), ("v7", PrecisionKind::Fp16)];
    let (error, _) =
        error_and_size::<Int4>(|graph| own.iter().try_for_each(|(name, own)| graph.set_node_precision(name, *own)))?;
    assert!((1e-5..1e-3).contains(&error), "off by {error}");
    assert_refused(language_model().0.set_node_precision("v5", PrecisionKind::Int8), ErrorKind::Name, "\"v5\"");
    Ok(())
}

#[test]
fn weights_that_do_not_fit_stay_floats() -> Result<()> {
    fn check<P: Precision>(size: f32) -> Result<()> {
        let mut sketch = Sketch::default();
        let (x, weights) =
            (sketch.input(F32, &[None, Some(32)]), sketch.constant(Array::from_vec(&[32, 64], vec![size; 2048])?));
        let product = sketch.op("MatMul", &[&x, &weights]);
        sketch.output(&product);
        let inputs = [Array::from_vec(&[1, 32], vec![1.0_f32; 32])?];
        assert_eq!(
            predict(&converted::<Cpu, P>(&sketch.graph)?, &Options::new(), &inputs)?,
            predict(&sketch.graph, &Options::new(), &inputs)?
        );
        Ok(())
    }
    [1e5, 1e-9, f32::INFINITY].into_iter().try_for_each(check::<Fp16>)?;
    [0.0, f32::INFINITY].into_iter().try_for_each(|size| check::<Int8>(size).and(check::<Int4>(size)))
}

fn calibrate(graph: &mut Graph<Cpu, Int8>, method: Calibration, samples: &[Array]) -> Result<Vec<LayerReport>> {
    graph.calibrate(method, |fed| {
        samples.iter().try_for_each(|sample| fed.add(&[("input_0", (&Datum::from(sample.clone())).into())]))
    })
}

#[test]
fn calibration_is_saved_and_outlasts_a_new_size() -> Result<()> {
    let (mut floats, mut graph, options) = (Graph::<Cpu>::new(), Graph::<Cpu, Int8>::new(), Options::new());
    floats.load(CLASSIFIER).and(graph.load(CLASSIFIER))?;
    let (samples, inputs) =
        (Vec::from_iter((0..40).map(|seed| noise(seed, &[1, 1, 28, 28]))), [noise(99, &[3, 1, 28, 28])]);
    let layers = calibrate(&mut graph, Calibration::Clipped, &samples)?;
    assert!(layers.iter().any(|layer| matches!(layer.form, Form::Static { .. })), "{layers:?}");
    let found = predict(&graph, &options, &inputs)?;
    assert!((1e-4..0.03).contains(&distance(&found, &predict(&floats, &options, &inputs)?)));
    graph.reset_batch_size("image", 3)?;
    let mut packed = converted::<Cpu, Int8>(&graph)?;
    assert_eq!(predict(&packed, &options, &inputs)?, found);
    assert_refused(calibrate(&mut packed, Calibration::MinMax, &inputs), ErrorKind::State, "calibrate the original");
    assert_refused(calibrate(&mut graph, Calibration::MinMax, &[]), ErrorKind::Value, "at least one sample");
    assert_refused(calibrate(&mut graph, Calibration::MinMax, &[noise(0, &[3, 28, 28])]), ErrorKind::Shape, "image");
    assert_eq!(predict(&graph, &options, &inputs)?, found);
    Ok(())
}

/// What calibration makes of a pointwise convolution of two channels, the first of which its weights ignore.
fn calibrated(method: Calibration, sample: impl Fn(usize, f64) -> f64) -> Result<LayerReport> {
    let (mut sketch, shape) = (Sketch::default(), [1, 2, 1 << 19]);
    let (x, weights) =
        (sketch.input(F32, &shape.map(Some)), sketch.constant(Array::from_vec(&[1, 2, 1], vec![0.0_f32, 1.0])?));
    let sums = sketch.op("Conv", &[&x, &weights]);
    sketch.output(&sums);
    let values = noise(0, &shape);
    let values = Array::from_numbers(F32, &shape, values.numbers().enumerate().map(|(i, x)| sample(i, x.float())))?;
    Ok(calibrate(&mut converted(&sketch.graph)?, method, &[values])?.remove(0))
}

#[test]
fn an_outlier_is_clipped_if_asked() -> Result<()> {
    let [whole, clipped] = [Calibration::MinMax, Calibration::Clipped]
        .map(|method| calibrated(method, |i, x| if i == 0 { 12.0 } else { x }));
    assert!(clipped?.error < 0.8 * whole?.error);
    Ok(())
}

#[test]
fn a_layer_that_loses_too_much_stays_in_floats() -> Result<()> {
    let layer = calibrated(Calibration::Clipped, |i, x| if i < 1 << 19 { 1000.0 * x } else { x })?;
    assert!(layer.form == Form::Bytes && layer.error < 1e-3 && layer.refused_error > Some(0.5), "{layer:?}");
    Ok(())
}

#[test]
fn a_large_mean_does_not_hide_an_error() -> Result<()> {
    let layer = calibrated(Calibration::MinMax, |_, x| 100.0 + x)?;
    assert!(layer.form == Form::Bytes && layer.refused_error > Some(0.1), "{layer:?}");
    Ok(())
}

#[test]
fn one_row_is_too_few_to_fit_a_bias_to() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, weights) = (sketch.input(F32, &[None, Some(64)]), sketch.weights(&[64, 64]));
    let product = sketch.op("MatMul", &[&x, &weights]);
    sketch.output(&product);
    let (values, mut graph) = (noise(0, &[1, 64]), converted(&sketch.graph)?);
    let row = values.numbers().enumerate().map(|(i, x)| if i == 0 { 30.0 } else { x.float() });
    let layer = calibrate(&mut graph, Calibration::MinMax, &[Array::from_numbers(F32, &[1, 64], row)?])?.remove(0);
    assert!(layer.error > 1e-3, "{layer:?}");
    Ok(())
}

#[test]
fn a_divisor_is_not_put_on_the_grid_of_a_layer() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, weights) = (sketch.input(F32, &[Some(1), Some(8), Some(512)]), sketch.weights(&[8, 8, 1]));
    let sums = sketch.op("Conv", &[&x, &weights]);
    let quotient = sketch.op("Div", &[&sums, &x]);
    sketch.output(&quotient);
    let (inputs, mut graph) = ([noise(0, &[1, 8, 512])], converted(&sketch.graph)?);
    assert!(matches!(calibrate(&mut graph, Calibration::MinMax, &inputs)?[0].form, Form::Static { .. }));
    assert!(
        distance(&predict(&graph, &Options::new(), &inputs)?, &predict(&sketch.graph, &Options::new(), &inputs)?) < 0.1
    );
    Ok(())
}

#[test]
fn tables_of_sines_stay_close_and_tables_of_ids_exact() -> Result<()> {
    let sines = Array::from_numbers(F32, &[512, 64], (0..).map(|i| f64::from(i).sin()))?;
    for (table, most) in [(sines, 1e-3), (Array::from_numbers(F32, &[128, 256], 0..)?, 0.0)] {
        let mut sketch = Sketch::default();
        let (ids, table) = (sketch.input(I64, &[None]), sketch.constant(table));
        let rows = sketch.op("Gather", &[&table, &ids]);
        sketch.output(&rows);
        let (inputs, options) = ([Array::vector(vec![3_i64, 127])], Options::new());
        let found = predict(&converted::<Cpu, Int4>(&sketch.graph)?, &options, &inputs)?;
        assert!(distance(&found, &predict(&sketch.graph, &options, &inputs)?) <= most);
    }
    Ok(())
}

#[test]
fn merged_products_cannot_differ_in_precision() -> Result<()> {
    let mut sketch = Sketch::default();
    let x = sketch.input(F32, &[None, Some(32)]);
    let [queries, keys] = [(); 2].map(|()| {
        let weights = sketch.weights(&[32, 32]);
        let product = sketch.op("MatMul", &[&x, &weights]);
        sketch.output(&product);
        product
    });
    sketch.graph.set_node_precision(&keys, PrecisionKind::Int4)?;
    assert_refused(sketch.graph.set_node_precision(&queries, PrecisionKind::Fp32), ErrorKind::Value, "one product");
    Ok(())
}

//! Files of every format version, which each later engine must open. Each is held against the model that it was saved
//! from, run by the plain interpreter.
//!
//! A file that is missing is written, and fails its test until it is run again. None is ever replaced.

mod models;
#[path = "../sketch/mod.rs"]
mod sketch;

use std::path::{Path, PathBuf};

use anakin::{Array, Calibration, Cpu, Fp16, Fp32, Fp64, Graph, Int4, Int8, Net, Options, Precision, Result};
use models::Model;
use sketch::{converted, run};

fn fixture(name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/1").join(name);
    if !path.exists() {
        write(&path)?;
        panic!("{name} was missing, and is now written");
    }
    Ok(path)
}

/// Three predictions in a row, so that a state is carried. `tolerance` is a share of the largest element.
fn assert_same(path: &Path, Model { graph, inputs }: &Model, tolerance: f64) -> Result<Graph<Cpu>> {
    let mut opened = Graph::<Cpu>::new();
    opened.load(path)?;
    let names = |graph: &Graph<Cpu>| (graph.inputs(), graph.outputs(), format!("{:?}", graph.ties()));
    assert_eq!(names(&opened), names(graph), "{path:?}");
    let (mut net, mut plain) = (Net::new(&opened)?, Net::with_options(graph, &Options::new().plain_interpreter())?);
    let floats = |array: &Array| array.numbers().map(|number| number.float()).collect::<Vec<_>>();
    for _ in 0..3 {
        for (output, (found, wanted)) in run(&mut net, inputs)?.iter().zip(run(&mut plain, inputs)?).enumerate() {
            let bound = floats(&wanted).iter().fold(0.0, |bound, x| (x.abs() * tolerance).max(bound));
            let is_close = floats(found).iter().zip(floats(&wanted)).all(|(a, b)| (a - b).abs() <= bound);
            let is_alike = (found.dtype(), found.shape()) == (wanted.dtype(), wanted.shape());
            assert!(*found == wanted || is_alike && is_close && bound > 0.0, "output {output} of {path:?}");
        }
    }
    Ok(opened)
}

#[test]
fn every_kind_of_content_opens() -> Result<()> {
    let kinds: [(_, fn() -> Model); _] = [
        ("primitives", models::primitives),
        ("functions", models::functions),
        ("hosts", models::hosts),
        ("control", models::control),
        ("deferred", models::deferred),
        ("quantized", models::quantized),
        ("ties", models::ties),
    ];
    for (name, model) in kinds {
        for (stage, is_optimized) in [("named", false), ("optimized", true)] {
            let path = fixture(&format!("{name}.{stage}.anakin"), |path| {
                let mut graph = model().graph;
                if is_optimized { graph.optimize() } else { Ok(()) }.and_then(|()| graph.save(path))
            })?;
            assert_eq!(assert_same(&path, &model(), 1e-4)?.is_optimized(), is_optimized);
        }
    }
    Ok(())
}

#[test]
fn every_precision_opens() -> Result<()> {
    fn check<P: Precision>(name: &str, tolerance: f64, prepare: fn(&mut Graph<Cpu, P>) -> Result<()>) -> Result<()> {
        let path = fixture(&format!("{name}.anakin"), |path| {
            let mut graph = converted(&models::layers().graph)?;
            prepare(&mut graph).and_then(|()| graph.save(path))
        })?;
        assert_eq!(assert_same(&path, &models::layers(), tolerance)?.precision(), P::KIND);
        Ok(())
    }
    check::<Fp32>("fp32", 1e-5, Graph::optimize)?;
    check::<Fp64>("fp64", 1e-5, Graph::optimize)?;
    check::<Fp16>("fp16", 2e-3, Graph::optimize)?;
    check::<Int4>("int4", 0.15, Graph::optimize)?;
    check::<Int8>("int8", 0.02, Graph::optimize)?;
    check::<Int8>("calibrated", 0.03, |graph| {
        let sample = anakin::Datum::from(models::layers().inputs.remove(0));
        graph.calibrate(Calibration::MinMax, |samples| samples.add(&[("input_0", (&sample).into())])).map(drop)
    })
}

#[cfg(feature = "train")]
#[test]
fn a_checkpoint_opens() -> Result<()> {
    use anakin::Math;
    use anakin::train::{Network, Optimizer, Trainer};

    for (name, optimizer, third) in [("adam", Optimizer::adam(0.1), 0.701586), ("sgd", Optimizer::sgd(0.1, 0.5), 0.302)]
    {
        let network = Network::new(0);
        let loss = network.add_weight::<f32>("w", ([1], vec![1.0_f32]))?.square()?;
        let path = fixture(&format!("{name}.checkpoint"), |path| {
            let mut trainer = Trainer::<Cpu>::new(loss, optimizer)?;
            trainer.step(&[]).and_then(|_| trainer.step(&[])).and_then(|_| trainer.save_checkpoint(path))
        })?;
        let mut trainer = Trainer::<Cpu>::new(loss, optimizer)?;
        trainer.load_checkpoint(path)?;
        trainer.step(&[])?;
        assert!(trainer.steps() == 3 && (trainer.weight::<f32>("w")?.item()? - third).abs() < 1e-5);
    }
    Ok(())
}

//! Graphs that are lowered once for all sizes, where lowering them for each size would pack their weights again.

mod sketch;

use anakin::{Array, DataType, ErrorKind, Net, Result};
use sketch::{Sketch, assert_refused, noise, reloaded, run};

/// A net from a file that was packed for one shape of `input`. It takes others only if no operator was deferred.
fn freed(mut sketch: Sketch, output: &str, input: &str, [packed, wanted]: [&[usize]; 2]) -> Result<Net<anakin::Cpu>> {
    sketch.output(output);
    sketch.graph.reshape(input, packed)?;
    sketch.graph.optimize()?;
    let mut graph = reloaded(&sketch.graph)?;
    graph.reshape(input, wanted)?;
    Net::new(&graph)
}

#[test]
fn sizes_may_follow_from_each_other_without_end() -> Result<()> {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[None]);
    let (start, end, pads) = (sketch.ints(&[2]), sketch.ints(&[i64::MAX]), sketch.ints(&[0, 1]));
    let y = (0..40).fold(x.clone(), |y, _| {
        let rest = sketch.op("Slice", &[&y, &start, &end]);
        sketch.op("Pad", &[&rest, &pads])
    });
    let counting = |values: std::ops::Range<u8>| values.map(f32::from).collect::<Vec<_>>();
    let outputs = run(&mut freed(sketch, &y, &x, [&[7], &[103]])?, &[Array::vector(counting(0..103))])?;
    assert_eq!(outputs, [Array::vector([counting(80..103), vec![0.; 40]].concat())]);
    Ok(())
}

#[test]
fn a_scaled_size_rounds_as_f32_does() -> Result<()> {
    for (size, scale, length) in [(10, 0.7, 7), (9, 0.7, 6), (900, 1. / 300., 3)] {
        let mut sketch = Sketch::default();
        let (x, scales) = (sketch.input(DataType::F32, &[None]), sketch.constant(Array::vector(vec![scale as f32])));
        let y = sketch.op("Resize", &[&x, "", &scales]);
        let outputs = run(&mut freed(sketch, &y, &x, [&[600], &[size]])?, &[noise(0, &[size])])?;
        assert_eq!(outputs[0].shape(), [length]);
    }
    Ok(())
}

#[test]
fn a_padding_mask_holds_ends_and_perhaps_starts() -> Result<()> {
    let attend = |mask: &[i32]| {
        let mut sketch = Sketch::default();
        let (values, bounds) =
            (sketch.input(DataType::F32, &[None, Some(3), Some(1)]), sketch.input(DataType::I32, &[None]));
        let query = sketch.constant(Array::zeroed(DataType::F32, &[2, 1, 1])?);
        let inputs = [&query, &values, &values, "", &bounds];
        let y = sketch.op_with("com.microsoft.MultiHeadAttention", &inputs, &[("num_heads", 1_i64.into())]);
        let values = Array::from_numbers(DataType::F32, &[2, 3, 1], [2., 4., 12., 2., 4., 12.])?;
        let mut net = freed(sketch, &y, &bounds, [&[2], &[mask.len()]])?;
        Result::<_>::Ok(run(&mut net, &[values, Array::vector(mask.to_vec())])?[0].as_slice::<f32>()?.to_vec())
    };
    assert_eq!(attend(&[2, 1])?, [3., 2.]);
    assert_eq!(attend(&[3, 1, 1, 0])?, [8., 2.]);
    assert_refused(attend(&[3, 3, 0]), ErrorKind::Shape, "[3]");
    Ok(())
}

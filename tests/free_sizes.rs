//! Graphs that are lowered once for all sizes, where lowering them for each size would pack their weights again.

mod sketch;

use anakin::{Array, DataType, Net, Result};
use sketch::{Sketch, noise, reloaded, run};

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

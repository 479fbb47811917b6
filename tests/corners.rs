//! The smallest graphs that reach corners of the passes and the planner.

mod sketch;

use anakin::{Array, DataType, Net, Options};
use sketch::{Sketch, noise, reloaded, run};

/// Asserts that the tuned net, also from a packed file, gives the plain interpreter's answers.
#[track_caller]
fn assert_agrees(mut sketch: Sketch, output: &str, inputs: &[Array]) {
    sketch.output(output);
    let mut plain = Net::with_options(&sketch.graph, &Options::new().plain_interpreter()).unwrap();
    let expected = run(&mut plain, inputs).unwrap();
    sketch.graph.optimize().unwrap();
    for graph in [&sketch.graph, &reloaded(&sketch.graph).unwrap()] {
        assert_eq!(run(&mut Net::new(graph).unwrap(), inputs).unwrap(), expected);
    }
}

#[test]
fn a_reshaped_input_is_an_output() {
    let mut sketch = Sketch::default();
    let (x, axes) = (sketch.input(DataType::F32, &[Some(2)]), sketch.ints(&[0]));
    let y = sketch.op("Unsqueeze", &[&x, &axes]);
    assert_agrees(sketch, &y, &[noise(0, &[2])]);
}

//! Measures how far each form of each layer is from its floats, in one graph that computes them side by side.

use saber::{Datum, Reduction, Result};

use super::layer::{Form, Layer};
use crate::build::Builder;
use crate::execute::{Argument, Feed, Runner};
use crate::graph::{Graph, Value};
use crate::passes::improve;
use crate::plan::{Machine, Program};

#[derive(Clone, Debug, Default)]
pub(super) struct Deviation {
    /// The mean difference of each filter or column, which a bias can take back. It is large beside the rest, as
    /// rounded weights meet inputs whose mean is far from zero.
    pub shifts: Vec<f32>,
    /// The relative L2 error that is left then.
    pub error: f64,
}

/// One for each of the `forms` of each layer, given the float model's input to it.
pub(super) fn measure(
    graph: &Graph,
    layers: &[Layer<'_>],
    forms: &[Vec<Form>],
    samples: &[Vec<Datum>],
    machine: &Machine,
) -> Result<Vec<Deviation>> {
    let bytes = machine.team.try_map(layers, |layer, _| layer.rounded(Form::Bytes))?;
    let (mut layers, mut means) = (layers.iter().zip(forms).zip(bytes).peekable(), Vec::new());
    let (builder, _) = Builder::rebuild(graph, |builder, (position, node), inputs| {
        if let Some(((layer, forms), bytes)) = layers.next_if(|((layer, _), _)| layer.position == position) {
            let exact = layer.sums(builder, Form::Floats, inputs, layer.weights.clone().into())?;
            for &form in forms {
                let near = layer.sums(builder, form, inputs, bytes.clone())?;
                means.extend(moments(builder, layer, near, exact)?);
            }
        }
        builder.replay_unchanged(node.work.clone(), inputs, graph.output_types(node))
    })?;
    let mut totals = vec![Vec::new(); means.len()];
    let mut runner = Runner::new(Program::compile(&improve(builder.finish(means))?, machine)?);
    for sample in samples {
        run(&mut runner, sample)?;
        for (totals, means) in totals.iter_mut().zip(runner.outputs()) {
            let means = means.on_host(None)?.tensor()?.numbers();
            totals.resize(means.len(), 0.0);
            totals.iter_mut().zip(means).for_each(|(total, mean)| *total += mean.float() / samples.len() as f64);
        }
    }
    let deviation = |[shifts, squares, sizes]: &[Vec<f64>; 3]| {
        let left: f64 = squares.iter().zip(shifts).map(|(square, shift)| square - shift * shift).sum();
        let error = if left <= 0.0 { 0.0 } else { f64::sqrt(left / sizes.iter().sum::<f64>()) };
        Deviation { shifts: shifts.iter().map(|&shift| shift as f32).collect(), error }
    };
    Ok(totals.as_chunks().0.iter().map(deviation).collect())
}

pub(super) fn run(runner: &mut Runner, sample: &[Datum]) -> Result<()> {
    runner.run(sample.len(), &|position| Argument::Host(Feed::Datum(&sample[position])), None)
}

/// For each filter or column, the means of the difference, of its square, and of the square of the floats.
fn moments(graph: &mut Builder, layer: &Layer<'_>, near: Value, exact: Value) -> Result<[Value; 3]> {
    let rank = graph.rank(exact);
    let others: Vec<_> = (0..rank).filter(|&axis| axis != rank - 1 - layer.trailing_axes()).collect();
    let difference = graph.map([near, exact], |[near, exact]| near - exact)?;
    let all = [difference, graph.map([difference], |[x]| x * x)?, graph.map([exact], |[x]| x * x)?];
    let [shifts, squares, sizes] = all.map(|x| graph.reduce(x, Reduction::Mean, &others));
    Ok([shifts?, squares?, sizes?])
}

//! Measures how far each form of each layer is from its floats, in one graph that computes them side by side.

use saber::{DataType, Datum, Reduction, Result};

use super::layer::{Form, Layer};
use crate::build::Builder;
use crate::execute::{Argument, Conditions, Feed, Runner};
use crate::graph::{Graph, Value};
use crate::passes::improve;
use crate::plan::{Machine, Program};

/// The mean and the variance of fewer sums say more about the samples than about the layer.
const LEAST_SUMS: f64 = 16.0;
/// A variance below this share of the mean square is lost in rounding.
const LEAST_VARIANCE: f64 = 1e-6;

#[derive(Clone, Debug, Default)]
pub(super) struct Deviation {
    /// The mean difference of each filter or column, which a bias can take back. It is large beside the rest, as
    /// rounded weights meet inputs whose mean is far from zero.
    pub shifts: Vec<f32>,
    /// The L2 error that is left then, relative to how far the floats vary: a bias or a norm may take their mean away.
    pub error: f64,
}

impl Deviation {
    /// From the totals of [`moments`].
    fn new([counts, totals @ ..]: &[Vec<f64>; 5]) -> Self {
        let count = counts[0];
        let [shifts, squares, means, sizes] = totals.each_ref().map(|totals| totals.iter().map(|total| total / count));
        let (mut error, mut size, has_means) = (squares.sum::<f64>(), sizes.sum::<f64>(), count >= LEAST_SUMS);
        if has_means && error > 0.0 {
            let variance = size - means.map(|mean| mean * mean).sum::<f64>();
            error -= shifts.clone().map(|shift| shift * shift).sum::<f64>();
            (error, size) = if variance > LEAST_VARIANCE * size { (error.max(0.0), variance) } else { (1.0, 0.0) };
        }
        let error = if error == 0.0 { 0.0 } else { f64::sqrt(error / size) };
        let shifts = shifts.filter(|_| has_means).map(|shift| shift as f32).collect();
        Self { shifts, error: if error.is_nan() { f64::INFINITY } else { error } }
    }
}

/// One for each of the `forms` of each layer, given the float model's input to it.
pub(super) fn measure(
    graph: &Graph,
    layers: &[Layer<'_>],
    forms: &[Vec<Form>],
    samples: &[Vec<Datum>],
    machine: &Machine,
) -> Result<Vec<Deviation>> {
    let layers: Vec<_> = layers.iter().zip(forms).collect();
    let rounded = machine.team.try_map(&layers, |(layer, forms), _| {
        forms.iter().map(|&form| layer.rounded(form)).collect::<Result<Vec<_>>>()
    })?;
    let (mut layers, mut sums) = (layers.into_iter().zip(rounded).peekable(), Vec::new());
    let (builder, _) = Builder::rebuild(graph, |builder, (position, node), inputs| {
        if let Some(((layer, forms), rounded)) = layers.next_if(|((layer, _), _)| layer.position == position) {
            let exact = layer.sums(builder, Form::Floats, inputs, layer.weights.clone().into())?;
            for (&form, weights) in forms.iter().zip(rounded) {
                let near = layer.sums(builder, form, inputs, weights)?;
                sums.extend(moments(builder, layer, near, exact)?);
            }
        }
        builder.replay_unchanged(node.work.clone(), inputs, graph.output_types(node))
    })?;
    let mut totals = vec![Vec::new(); sums.len()];
    let mut runner = Runner::new(Program::compile(&improve(builder.finish(sums))?, machine)?);
    for sample in samples {
        run(&mut runner, sample)?;
        for (totals, sums) in totals.iter_mut().zip(runner.outputs()) {
            let sums = sums.on_host(None)?.tensor()?.numbers();
            totals.resize(sums.len(), 0.0);
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.float());
        }
    }
    Ok(totals.as_chunks().0.iter().map(Deviation::new).collect())
}

pub(super) fn run(runner: &mut Runner, sample: &[Datum]) -> Result<()> {
    runner.run(sample.len(), &|position| Argument::Host(Feed::Datum(&sample[position])), Conditions::default())
}

/// For each filter or column: how many sums it has, and the totals of the difference, of the floats and of their squares.
fn moments(graph: &mut Builder, layer: &Layer<'_>, near: Value, exact: Value) -> Result<[Value; 5]> {
    let rank = graph.rank(exact);
    let others: Vec<_> = (0..rank).filter(|&axis| axis != rank - 1 - layer.trailing_axes()).collect();
    let (ones, difference) = (
        graph.map([exact], |[x]| x.eq(x).cast(DataType::F32))?,
        graph.map([near, exact], |[near, exact]| near - exact)?,
    );
    let all = [ones, difference, graph.map([difference], |[x]| x * x)?, exact, graph.map([exact], |[x]| x * x)?];
    let [counts, shifts, squares, means, sizes] = all.map(|x| graph.reduce(x, Reduction::Sum, &others));
    Ok([counts?, shifts?, squares?, means?, sizes?])
}

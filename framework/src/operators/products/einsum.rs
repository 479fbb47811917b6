//! Einstein's notation, as a chain of matrix products.

use saber::{Primitive, Reduction, Result, ensure, error};

use crate::build::Builder;
use crate::graph::{Dim, Value, broadcast};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::with_sizes;

/// The name of an axis. The order is that of an output which the equation leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that `...` stands for, counted from -1 for the last.
    Elided(isize),
    Letter(char),
}

/// A tensor with a label for each axis.
struct Labelled {
    value: Value,
    labels: Vec<Label>,
}

pub(super) fn einsum(op: &mut Operator<'_>) -> Lowered {
    let (inputs, equation) = (op.inputs()?, op.attr::<&str>("equation")?.replace(' ', ""));
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let count = terms.split(',').count();
    ensure!(count == inputs.len(), Model, "the equation {equation:?} has {count} terms for {} inputs", inputs.len());
    let mut operands = Vec::new();
    for (term, value) in terms.split(',').zip(inputs) {
        let labels = parse(term, op.rank(value).saturating_sub(term.replace("...", "").len()))?;
        ensure!(labels.len() == op.rank(value), Shape, "the term {term:?} does not fit {}", op.type_of(value));
        operands.push(Labelled { value, labels });
    }
    let mut unread: Vec<_> = operands.iter().flat_map(|operand| operand.labels.clone()).collect();
    let result = result_labels(result, &unread)?;

    let mut product: Option<Labelled> = None;
    for operand in operands {
        unread.drain(..operand.labels.len());
        let (needed, operand) = ([&result[..], &unread].concat(), operand.diagonal(op)?);
        product = Some(match product {
            Some(left) => left.contract(op, operand, &needed)?,
            None => operand.sum_to(op, &needed)?,
        });
    }
    Ok(product.ok_or_else(|| error!(Model, "an input is missing"))?.arranged(op, &result)?)
}

/// The labels of a term in which `...` stands for `elided` axes.
fn parse(term: &str, elided: usize) -> Result<Vec<Label>> {
    let (before, elided, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, elided, after));
    let only_letters = before.chars().chain(after.chars()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(only_letters, Model, "the term {term:?} may hold only letters and one \"...\"");
    let middle = (-(elided as isize)..0).map(Label::Elided);
    Ok(before.chars().map(Label::Letter).chain(middle).chain(after.chars().map(Label::Letter)).collect())
}

/// Where no result is written, it has the elided axes and then the letters that occur once.
fn result_labels(written: Option<&str>, all: &[Label]) -> Result<Vec<Label>> {
    let is_elided = |label: &Label| matches!(label, Label::Elided(_));
    let once = |labels: &[Label], label: &Label| labels.iter().filter(|&other| other == label).count() == 1;
    let mut implied = all.to_vec();
    implied.sort_unstable();
    implied.dedup();
    implied.retain(|label| is_elided(label) || once(all, label));
    let Some(written) = written else { return Ok(implied) };
    let labels = parse(written, implied.into_iter().filter(is_elided).count())?;
    let valid = labels.iter().all(|label| all.contains(label) && once(&labels, label));
    ensure!(valid, Model, "each letter of the result {written:?} must occur once in it, and in an input");
    Ok(labels)
}

impl Labelled {
    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn those(&self, wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(wanted).collect()
    }

    fn sizes(&self, graph: &Builder, labels: &[Label]) -> Vec<Dim> {
        let dims = graph.dims(self.value);
        labels.iter().filter_map(|label| Some(dims[self.axis(label)?].clone())).collect()
    }

    fn arranged(&self, graph: &mut Builder, order: &[Label]) -> Result<Value> {
        graph.transpose(self.value, order.iter().filter_map(|label| self.axis(label)).collect::<Vec<_>>())
    }

    /// Keeps the elements whose positions agree on the axes that share a label.
    fn diagonal(mut self, graph: &mut Builder) -> Result<Self> {
        for second in (0..self.labels.len()).rev() {
            let Some(first) = self.axis(&self.labels[second]).filter(|&first| first != second) else { continue };
            let dims = self.sizes(graph, &self.labels);
            let square = with_sizes(graph, "operand of a diagonal", self.value, &dims)?;
            let mut along_first = vec![Dim::from(1); dims.len()];
            along_first[first] = dims[first].clone();
            let positions = graph.iota(&dims[first], 0)?;
            let positions = graph.reshape(positions, along_first)?;
            let picked = graph.compute(Primitive::Gather { axes: vec![second] }, &[square, positions])?;
            self.value = graph.squeeze(picked, &[second])?;
            self.labels.remove(second);
        }
        Ok(self)
    }

    /// Sums over all axes but the `needed` ones.
    fn sum_to(self, graph: &mut Builder, needed: &[Label]) -> Result<Self> {
        let axes: Vec<_> = (0..self.labels.len()).filter(|&axis| !needed.contains(&self.labels[axis])).collect();
        let sums = if axes.is_empty() { self.value } else { graph.reduce(self.value, Reduction::Sum, &axes)? };
        Ok(Self { value: graph.squeeze(sums, &axes)?, labels: self.those(|label| needed.contains(label)) })
    }

    /// The product with `right`, summed over the axes that are not `needed`.
    fn contract(self, graph: &mut Builder, right: Self, needed: &[Label]) -> Result<Self> {
        let right = right.sum_to(graph, &[needed, &self.labels].concat())?;
        let batch = self.those(|label| right.labels.contains(label) && needed.contains(label));
        let summed = self.those(|label| right.labels.contains(label) && !needed.contains(label));
        let rows = self.those(|label| !right.labels.contains(label));
        let columns = right.those(|label| !self.labels.contains(label));
        let (row_sizes, column_sizes) = (self.sizes(graph, &rows), right.sizes(graph, &columns));
        let depth = broadcast(&[&self.sizes(graph, &summed), &right.sizes(graph, &summed)])?;

        let mut matrices = |operand: &Self, labels: [&[Label]; 2], sizes: [&[Dim]; 2]| {
            let leading = operand.sizes(graph, &batch);
            let arranged = operand.arranged(graph, &[&batch, labels[0], labels[1]].concat())?;
            let whole = graph.expand(arranged, sizes.concat())?;
            graph.reshape(whole, [leading, sizes.map(Dim::product).to_vec()].concat())
        };
        let a = matrices(&self, [&rows, &summed], [&row_sizes, &depth])?;
        let b = matrices(&right, [&summed, &columns], [&depth, &column_sizes])?;
        let product = graph.matmul(a, b)?;
        let dims = [&graph.dims(product)[..batch.len()], &row_sizes, &column_sizes].concat();
        Ok(Self { value: graph.reshape(product, dims)?, labels: [batch, rows, columns].concat() })
    }
}

//! The losses of classifiers.

use saber::{DataType, Primitive, Reduction, bail, ensure};

use super::casts::widen;
use super::normalization::{along_axis, log_softmax};
use super::table::Domain;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("NegativeLogLikelihoodLoss", |op| {
        let log_probabilities = scores(op)?;
        negative_log_likelihood(op, log_probabilities)
    });
    table.add("SoftmaxCrossEntropyLoss", cross_entropy);
}

/// The first input, `[batch, classes, ..]`, checked against the labels, `[batch, ..]`.
fn scores(op: &mut Operator<'_>) -> Lowered {
    let (scores, labels) = (op.input(0)?, op.input(1)?);
    let (dims, label_dims, dtype) = (op.dims(scores), op.dims(labels), op.dtype(labels));
    let samples = dims.iter().take(1).chain(dims.iter().skip(2));
    let fits = dims.len() >= 2 && dims.len() == label_dims.len() + 1;
    let fits = fits && !samples.zip(&label_dims).any(|(a, b)| a.differs(b));
    ensure!(fits, Shape, "scores of shape {dims:?} do not fit labels of shape {label_dims:?}");
    ensure!(dtype.is_integer(), Type, "the labels must be integers, not {dtype}");
    Ok(widen(op, scores)?)
}

fn cross_entropy(op: &mut Operator<'_>) -> Lowered<[Value; 2]> {
    let (dtype, scores) = (op.dtype(op.input(0)?), scores(op)?);
    let log_probabilities = along_axis(op, scores, 1, log_softmax)?;
    Ok([negative_log_likelihood(op, log_probabilities)?, op.cast(log_probabilities, dtype)?])
}

/// `-log_probabilities[label] * weights[label]` for each sample. Their mean is taken by the sum of those weights.
fn negative_log_likelihood(op: &mut Operator<'_>, log_probabilities: Value) -> Lowered {
    let (dtype, labels) = (op.dtype(op.input(0)?), op.input(1)?);
    let labels = op.cast(labels, DataType::I64)?;
    let ignored = match op.optional_attr::<i64>("ignore_index")? {
        Some(index) => op.map([labels], |[label]| label.eq(index))?,
        None => op.scalar(DataType::Bool, false)?,
    };
    let classes = op.map([labels, ignored], |[label, ignored]| (!ignored).select(label, 0))?;
    let positions = op.unsqueeze(classes, 1)?;
    let picked = op.compute(Primitive::Gather { axes: vec![1] }, &[log_probabilities, positions])?;
    let picked = op.squeeze(picked, &[1])?;

    let weights = match op.optional(2)? {
        Some(table) => {
            ensure!(op.rank(table) == 1, Shape, "the weights must be a vector, not of shape {:?}", op.dims(table));
            op.take(table, classes, 0)?
        }
        None => op.scalar(dtype, 1)?,
    };
    let weights = op.map([weights, ignored, picked], |[weight, ignored, picked]| {
        (!ignored).select(weight.cast(picked.dtype()), 0)
    })?;
    let losses = op.map([picked, weights, ignored], |[x, weight, ignored]| (!ignored).select(-x * weight, 0))?;
    let loss = match op.attr_or("reduction", "mean")? {
        "none" => losses,
        "sum" => total(op, losses)?,
        "mean" => {
            let sums = [total(op, losses)?, total(op, weights)?];
            op.map(sums, |[loss, weight]| loss / weight)?
        }
        other => bail!(Model, "the reduction must be \"none\", \"sum\" or \"mean\", not {other:?}"),
    };
    Ok(op.cast(loss, dtype)?)
}

fn total(op: &mut Operator<'_>, x: Value) -> Lowered {
    let axes = Vec::from_iter(0..op.rank(x));
    let sum = op.reduce(x, Reduction::Sum, &axes)?;
    Ok(op.reshape(sum, [])?)
}

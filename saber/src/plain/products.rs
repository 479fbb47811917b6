//! Matrix products and attention.

use super::reductions::{for_each_row, with_last};
use super::{Epilogue, fill};
use crate::{Binary, Number, Result, Shape, View, ViewMut};

/// `sum + (a - zero) * b`
pub(super) fn multiply_add(sum: Number, a: Number, zero: Option<i128>, b: Number) -> Result<Number> {
    let a = zero.map_or(a, |zero| Number::Int(a.int() - zero));
    Binary::Add.apply(sum, Binary::Mul.apply(a, b)?)
}

/// The element of `a × b` at `index`.
fn product(a: View<'_>, zero: Option<i128>, b: View<'_>, index: &[usize]) -> Result<Number> {
    let (mut in_a, mut in_b) = (Shape::from(index), Shape::from(index));
    (0..a.shape()[a.shape().len() - 1]).try_fold(Number::Int(0), |sum, k| {
        (in_a[index.len() - 1], in_b[index.len() - 2]) = (k, k);
        multiply_add(sum, a.get(&in_a), zero, b.get(&in_b))
    })
}

pub(super) fn matmul(
    operands: &[View<'_>],
    zero: Option<i128>,
    mut epilogue: Epilogue<'_>,
    result: &mut ViewMut<'_>,
) -> Result<()> {
    fill(result, |index| epilogue.apply(product(operands[0], zero, operands[1], index)?, index))
}

/// Allocates one row of scores.
pub(super) fn attention(
    operands: &[View<'_>],
    mut scores: Epilogue<'_>,
    zero_nan: bool,
    result: &mut ViewMut<'_>,
) -> Result<()> {
    let &[query, keys, values] = operands else { unreachable!("attention has three main operands") };
    let mut weights = vec![0.0; keys.shape()[keys.shape().len() - 1]];
    for_each_row(result.shape(), |row, width| {
        for (key, weight) in weights.iter_mut().enumerate() {
            let index = with_last(row, key);
            *weight = scores.apply(product(query, None, keys, &index)?, &index)?.float();
        }
        let peak = weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = weights.iter().map(|score| (score - peak).exp()).sum();
        for weight in &mut weights {
            *weight =
                Some((*weight - peak).exp() / total).filter(|weight| !(zero_nan && weight.is_nan())).unwrap_or(0.0);
        }
        for column in 0..width {
            let mut in_values = with_last(row, column);
            let weighted = weights.iter().enumerate().map(|(key, weight)| {
                in_values[row.len() - 2] = key;
                weight * values.get(&in_values).float()
            });
            result.set(&with_last(row, column), weighted.fold(0.0, |sum, term| sum + term).into());
        }
        Ok(())
    })
}

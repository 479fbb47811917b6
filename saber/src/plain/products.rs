//! Matrix products and attention.

use super::reductions::{for_each_row, with_last};
use super::{Epilogue, fill};
use crate::{Binary, DataType, Number, Result, Shape, View, ViewMut};

/// The elements of a tensor from one index on, along one axis.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    view: View<'a>,
    start: usize,
    stride: isize,
}

impl<'a> Line<'a> {
    /// `axis` counts from the last one.
    pub fn new(view: View<'a>, index: &[usize], axis: usize) -> Self {
        let (geometry, axis) = (view.geometry, view.geometry.rank() - 1 - axis);
        Self {
            view,
            start: geometry.position(index),
            stride: if geometry.shape[axis] == 1 { 0 } else { geometry.strides[axis] },
        }
    }

    #[inline(always)]
    fn get(self, dtype: DataType, k: usize) -> Number {
        dtype.load(self.view.bytes, self.start.wrapping_add_signed(k as isize * self.stride))
    }
}

/// `sum + (a[k] - zero) * b[k]` for each `k` below `count`.
pub(super) fn add_products(
    sum: Number,
    (a, zero): (Line<'_>, Option<i128>),
    b: Line<'_>,
    count: usize,
) -> Result<Number> {
    // The same sum, with the type known: a whole model must be checked in seconds.
    if (a.view.dtype, b.view.dtype) == (DataType::F32, DataType::F32) {
        let product = |k: usize| a.get(DataType::F32, k).float() * b.get(DataType::F32, k).float();
        return Ok((0..count).fold(sum.float(), |sum, k| sum + product(k)).into());
    }
    (0..count).try_fold(sum, |sum, k| {
        let (a, b) = (a.get(a.view.dtype, k), b.get(b.view.dtype, k));
        Binary::Add.apply(sum, Binary::Mul.apply(zero.map_or(a, |zero| Number::Int(a.int() - zero)), b)?)
    })
}

/// The element of `a × b` at `index`.
fn product(a: View<'_>, zero: Option<i128>, b: View<'_>, index: &[usize]) -> Result<Number> {
    let (mut in_a, mut in_b) = (Shape::from(index), Shape::from(index));
    (in_a[index.len() - 1], in_b[index.len() - 2]) = (0, 0);
    add_products(Number::Int(0), (Line::new(a, &in_a, 0), zero), Line::new(b, &in_b, 1), a.shape()[a.shape().len() - 1])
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

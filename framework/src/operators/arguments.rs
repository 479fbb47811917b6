//! Kinds of argument that several families share.

use saber::{Result, Scalar, ensure, error};

use crate::graph::Value;
use crate::lower::{Lowered, Operator};

/// An axis of a tensor of `rank` axes, counted from the end if it is negative.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = usize::try_from(if axis < 0 { axis.saturating_add(rank as i64) } else { axis }).ok();
    from_start.filter(|&axis| axis < rank).ok_or_else(|| error!(Model, "a tensor of rank {rank} has no axis {axis}"))
}

/// Several axes, none of them twice.
pub fn axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let resolved = axes.iter().map(|&a| axis(a, rank)).collect::<Result<Vec<_>>>()?;
    ensure!((0..resolved.len()).all(|i| !resolved[..i].contains(&resolved[i])), Model, "the axes {axes:?} repeat");
    Ok(resolved)
}

impl Operator<'_> {
    /// `formula` on each element of the first `N` inputs, broadcast.
    pub fn elementwise<const N: usize>(
        &mut self,
        formula: impl for<'a> FnOnce([Scalar<'a>; N]) -> Scalar<'a>,
    ) -> Lowered {
        let inputs = (0..N).map(|position| self.input(position)).collect::<Lowered<Vec<_>>>()?;
        Ok(self.map::<N>(std::array::from_fn(|i| inputs[i]), formula)?)
    }

    /// The attribute `axis`, as an axis of `x`.
    pub fn axis_of(&self, x: Value, default: i64) -> Result<usize> {
        axis(self.attr_or("axis", default)?, self.rank(x))
    }

    /// Integers that were an attribute in older opsets, and are an input in newer ones.
    pub fn ints_from(&self, attribute: &str, input: usize) -> Lowered<Option<Vec<i64>>> {
        match self.optional_datum(input) {
            Some(_) => self.ints(input).map(Some),
            None => Ok(self.optional_attr(attribute)?),
        }
    }
}

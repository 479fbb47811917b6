//! The rules that a primitive's operands must meet, whichever kernel runs it.

use super::{Expr, Primitive, Reduction};
use crate::{DataType, Result, Shape, ensure};

impl Primitive {
    /// Checks the number, element types and ranks of the operands, and gives the result's element type.
    pub fn check_types(&self, operands: &[(DataType, usize)]) -> Result<DataType> {
        ensure!(operands.len() >= self.main_operands(), Model, "an operand is missing");
        let (main, extra) = operands.split_at(self.main_operands());
        let extra_types = || extra.iter().map(|operand| operand.0);
        let &[(dtype, rank), ..] = main else {
            let Self::Map(expr) = self else { unreachable!("only a map has no main operand") };
            return expr.check(&extra_types().collect::<Vec<_>>());
        };
        if let Self::Resample { axis } = self {
            let fits = dtype.is_float() && *axis < rank && operands[1..] == [(DataType::I64, 2), (dtype, 2)];
            ensure!(fits, Type, "operands of the types and ranks {operands:?} cannot be resampled");
            return Ok(dtype);
        }
        let indices = match self {
            Self::Gather { axes } | Self::Scatter { axes, .. } => axes.len(),
            _ => 0,
        };
        let (data, indices) = main.split_at(main.len() - indices);
        let has_codes = self.multiplies_codes(data.iter().map(|operand| operand.0));
        ensure!(!has_codes || extra.first() == Some(&(DataType::U8, 0)), Type, "codes need one u8 as their zero point");
        for &(other, _) in data {
            ensure!(other == dtype || has_codes, Type, "the operands hold {dtype} and {other}");
        }
        let dtype = if has_codes { DataType::I32 } else { dtype };
        for &(index, index_rank) in indices {
            ensure!(index.is_integer(), Type, "indices must be integers, not {index}");
            ensure!(index_rank == rank, Shape, "the data has {rank} axes, and its indices {index_rank}");
        }
        let moves = matches!(self, Self::Gather { .. } | Self::Scatter { combine: None, .. });
        ensure!(moves || dtype != DataType::String, Type, "strings are not numbers");
        let needs_floats = matches!(self, Self::Softmax { .. } | Self::Norm { .. } | Self::Attention { .. });
        ensure!(!needs_floats || dtype.is_float(), Type, "expected floats, found {dtype}");

        let ordered = |axes: &[usize]| axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < rank);
        let ranks_fit = match self {
            Self::Reduce { axes, .. } | Self::Gather { axes } => ordered(axes),
            Self::Scatter { axes, .. } => ordered(axes) && data[1].1 == rank,
            Self::Cumulate { axis, .. } => *axis < rank,
            Self::MatMul { .. } | Self::Attention { .. } => main.iter().all(|operand| operand.1 >= 2),
            Self::Conv { window, .. } | Self::Pool { window, .. } => {
                window.check()?;
                main.iter().all(|operand| operand.1 == 2 + window.kernel.len())
            }
            _ => rank >= 1,
        };
        ensure!(ranks_fit, Shape, "operands of rank {:?} do not fit", main.iter().map(|o| o.1).collect::<Vec<_>>());

        let check_epilogue = |expr: &Expr| expr.check(&[dtype].into_iter().chain(extra_types()).collect::<Vec<_>>());
        if let Some(epilogue) = self.epilogue() {
            return check_epilogue(epilogue);
        } else if let Self::Attention { scores, .. } = self {
            ensure!(check_epilogue(scores)? == dtype, Type, "the scores must stay {dtype}");
            return Ok(dtype);
        }
        ensure!(extra.is_empty(), Model, "there are too many operands");
        let finds_position = matches!(self, Self::Reduce { reduction: Reduction::ArgMax | Reduction::ArgMin, .. });
        Ok(if finds_position { DataType::I64 } else { dtype })
    }

    /// Checks that operands which passed [`Primitive::check_types`] give a result of shape `result`.
    pub fn check_shapes(&self, operands: &[&[usize]], result: &[usize]) -> Result<()> {
        let (main, extra) = operands.split_at(self.main_operands());
        let fits = |shape: &[usize], target: &[usize]| {
            shape.len() <= target.len() && shape.iter().rev().zip(target.iter().rev()).all(|(a, b)| a == b || *a == 1)
        };
        // Whether `data` broadcasts to `target` on the axes that are not indexed.
        let passes_through = |axes: &[usize], data: &[usize], target: &[usize]| {
            let same = |axis: usize| axes.contains(&axis) || data[axis] == target[axis];
            data.len() == target.len() && (0..data.len()).all(same)
        };
        let multiplies = |a: &[usize], b: &[usize], product: &[usize]| match (a, b, product) {
            ([a @ .., m, k], [b @ .., depth, n], [batch @ .., rows, columns]) => {
                k == depth && fits(&[*m, *n], &[*rows, *columns]) && fits(a, batch) && fits(b, batch)
            }
            _ => false,
        };
        let exact_matrix = |a: &[usize], b: &[usize]| result.ends_with(&[a[a.len() - 2], b[b.len() - 1]]);
        if let Self::Conv { window, .. } | Self::Pool { window, .. } = self {
            let (input, windows) = (&main[0][2..], result.get(2..).unwrap_or_default());
            let has_room = input.iter().zip(windows).all(|(&size, &windows)| windows > 0 || size == 0);
            ensure!(has_room, Shape, "an input of {input:?} is too small for a window of {:?}", window.kernel);
        }
        let mut mapped = Shape::from(result);
        let holds = match (self, main) {
            (Self::Map(_), _) => true,
            (Self::Reduce { axes, .. }, [x]) => passes_through(axes, x, result) && axes.iter().all(|&a| result[a] == 1),
            (Self::Gather { axes }, [data, indices @ ..]) => {
                passes_through(axes, data, result) && indices.iter().all(|index| fits(index, result))
            }
            (Self::Scatter { axes, .. }, [data, updates, indices @ ..]) => {
                let inside = (0..data.len()).all(|axis| axes.contains(&axis) || updates[axis] <= data[axis]);
                *data == result && inside && indices.iter().all(|index| fits(index, updates))
            }
            (Self::Resample { axis }, [data, indices, weights]) => {
                passes_through(&[*axis], data, result) && indices == weights && indices[1] == result[*axis]
            }
            (Self::MatMul { .. }, [a, b]) => multiplies(a, b, result) && exact_matrix(a, b),
            (Self::Attention { .. }, [query, keys, values]) => {
                mapped.pop();
                mapped.push(values[values.len() - 2]);
                let whole = keys.last() == mapped.last() && result.last() == values.last();
                whole && multiplies(query, keys, &mapped) && multiplies(&mapped, values, result)
            }
            (Self::Conv { window, groups, .. }, [x, weights]) => {
                let channels =
                    weights[1].checked_mul(*groups) == Some(x[1]) && weights[0].checked_rem(*groups) == Some(0);
                let filters = result.starts_with(&[x[0], weights[0]]) && weights[2..] == window.kernel[..];
                channels && filters && window.slides(&x[2..], &result[2..])
            }
            (Self::Pool { window, .. }, [x]) => result.starts_with(&x[..2]) && window.slides(&x[2..], &result[2..]),
            (_, main) => main[0] == result,
        };
        let holds = holds && extra.iter().all(|shape| fits(shape, &mapped));
        ensure!(holds, Shape, "operands of shapes {operands:?} do not fit together");
        Ok(())
    }
}

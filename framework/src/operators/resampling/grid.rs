//! Sampling at coordinates that a tensor holds.

use saber::{DataType, Primitive, Result, Scalar, bail, ensure};

use super::filter::{Filter, USUAL_CUBIC, narrow, sum_of_products};
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::casts::real_type;
use crate::operators::operands::{with_sizes, zero_like};

/// Each element that a sample reads is a node of the graph, and their number is exponential in the rank.
const MOST_CORNERS: usize = 256;

/// What lies outside the input.
#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    Zeros,
    /// The nearest element.
    Edge,
    /// Its mirror image, in mirrors that stand this far outside the centres of the first and last elements.
    Mirror(f64),
}

impl Border {
    /// The index that stands for the whole number `at`. For zeros, -1 and `size` both name one appended element.
    fn index<'a>(self, at: Scalar<'a>, size: Scalar<'a>) -> Scalar<'a> {
        let inside = match self {
            Self::Zeros => at.clamp(-1, size),
            Self::Edge => at.clamp(0, size - 1),
            Self::Mirror(margin) => {
                let period = ((size + (2.0 * margin - 1.0)) * 2).max(1);
                let phase = (at + margin).abs() % period;
                phase.min(period - phase) - margin
            }
        };
        inside.is_nan().select(inside.constant(0), inside).cast(DataType::I64)
    }
}

/// Reads the last axes of `x` at `coordinates`: floats that count elements, one tensor of the rank of `x` an axis.
pub fn sample(graph: &mut Builder, x: Value, coordinates: &[Value], filter: Filter, border: Border) -> Result<Value> {
    let (dims, dtype) = (graph.dims(x), graph.dtype(x));
    let first = dims.len() - coordinates.len();
    let gather = Primitive::Gather { axes: (first..dims.len()).collect() };
    let mut x = if filter == Filter::Nearest { x } else { graph.cast(x, real_type(dtype))? };
    if border == Border::Zeros {
        let amounts = (0..dims.len()).map(|axis| [0, usize::from(axis >= first)].map(Dim::from)).collect();
        let zero = zero_like(graph, x)?;
        x = graph.pad(x, amounts, zero)?;
    }
    let mut axes = Vec::new();
    for (&at, size) in coordinates.iter().zip(&dims[first..]) {
        axes.push([at, size_as(graph, size, graph.dtype(at))?]);
    }
    if filter == Filter::Nearest {
        let indices = axes.into_iter().map(|axis| graph.map(axis, |[at, size]| border.index(at.round(), size)));
        let operands = [Ok(x)].into_iter().chain(indices).collect::<Result<Vec<_>>>()?;
        return graph.compute(gather, &operands);
    }
    let corners = (2 * filter.radius() as usize).saturating_pow(axes.len() as u32);
    ensure!(corners <= MOST_CORNERS, Limit, "a sample would read {corners} elements; the limit is {MOST_CORNERS}");
    let mut tap = |[at, size]: [Value; 2], step: i32| {
        let index = graph.map([at, size], |[at, size]| border.index(at.floor() + step, size))?;
        Ok([index, graph.map([at], |[at]| filter.weight(at - at.floor() - step).cast(real_type(dtype)))?])
    };
    let taps =
        axes.into_iter().map(|axis| (1 - filter.radius()..=filter.radius()).map(|step| tap(axis, step)).collect());
    let taps = taps.collect::<Result<Vec<_>>>()?;
    let samples = blend(graph, &gather, &[x], &taps)?;
    narrow(graph, samples, dtype)
}

/// Weighs the gathers that `operands` begin, over the indices and weights of each axis that is left.
fn blend(graph: &mut Builder, gather: &Primitive, operands: &[Value], taps: &[Vec<[Value; 2]>]) -> Result<Value> {
    let [axis, inner @ ..] = taps else { return graph.compute(gather.clone(), operands) };
    let pairs =
        axis.iter().map(|&[index, weight]| Ok([blend(graph, gather, &[operands, &[index]].concat(), inner)?, weight]));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    sum_of_products(graph, &pairs)
}

/// A size as a scalar of a float type.
pub(super) fn size_as(graph: &mut Builder, size: &Dim, float: DataType) -> Result<Value> {
    let size = graph.size(size)?;
    graph.cast(size, float)
}

/// The grid's coordinates run from -1 to 1, and name the innermost axis first.
pub(super) fn grid_sample(op: &mut Operator<'_>) -> Lowered {
    let (x, grid, aligned) = (op.input(0)?, op.input(1)?, op.attr_or("align_corners", false)?);
    let filter = Filter::named(op.attr_or("mode", "linear")?, USUAL_CUBIC)?;
    let border = match op.attr_or("padding_mode", "zeros")? {
        "zeros" => Border::Zeros,
        "border" => Border::Edge,
        "reflection" => Border::Mirror(if aligned { 0.0 } else { 0.5 }),
        other => bail!(Model, "{other:?} is not a mode of padding"),
    };
    let (dims, rank, float) = (op.dims(x), op.rank(x), real_type(op.dtype(grid)));
    ensure!(rank > 2 && op.rank(grid) == rank, Shape, "the input and the grid must have the same rank, of 3 or more");
    let expected = [&dims[..1], &op.dims(grid)[1..rank - 1], &[(rank - 2).into()]].concat();
    let grid = with_sizes(op, "grid", grid, &expected)?;
    let grid = op.move_axis(grid, rank - 1, 1)?;
    let coordinates = (2..rank).map(|axis| {
        let (unit, size) = (op.slice(grid, 1, Span::new(rank - 1 - axis, 1))?, size_as(op, &dims[axis], float)?);
        op.map([unit, size], |[unit, size]| {
            let doubled = unit.cast(float) + 1;
            if aligned { doubled / 2 * (size - 1) } else { (doubled * size - 1) / 2 }
        })
    });
    let coordinates = coordinates.collect::<Result<Vec<_>>>()?;
    Ok(sample(op, x, &coordinates, filter, border)?)
}

/// `theta × [x, y, (z,) 1]` at the centre of each element.
pub(super) fn affine_grid(op: &mut Operator<'_>) -> Lowered {
    let (theta, dims, aligned) = (op.input(0)?, op.sizes(1)?, op.attr_or("align_corners", false)?);
    ensure!(matches!(dims.len(), 4 | 5), Shape, "the size must have 4 or 5 numbers, not {}", dims.len());
    let (rank, dtype) = (dims.len() - 2, op.dtype(theta));
    let float = real_type(dtype);
    let theta = with_sizes(op, "matrices", theta, &[dims[0].clone(), rank.into(), (rank + 1).into()])?;
    let theta = op.cast(theta, float)?;
    let mut pairs = Vec::new();
    for column in 0..=rank {
        let factors = op.slice(theta, 2, Span::new(column, 1))?;
        let factors = op.reshape(factors, [&dims[..1], &vec![1.into(); rank], &[rank.into()]].concat())?;
        let centres = if column == rank {
            op.scalar(float, 1)?
        } else {
            let size = &dims[rank + 1 - column];
            let axis = [op.iota(size, column + 1)?, op.size(size)?];
            op.map(axis, |axis| {
                let [i, size] = axis.map(|number| number.cast(float));
                (if aligned { i * 2 / (size - 1).max(1) } else { (i * 2 + 1) / size }) - 1
            })?
        };
        pairs.push([factors, centres]);
    }
    let grid = sum_of_products(op, &pairs)?;
    Ok(op.cast(grid, dtype)?)
}

//! The few computations that every operator is built from, and that every backend implements.

mod arithmetic;
mod check;
mod expr;
mod function;
mod scalar;
mod window;

use serde::{Deserialize, Serialize};

pub use arithmetic::Arithmetic;
pub use expr::{Expr, ExprBuilder, MAX_INPUTS, MAX_TERMS, Term, TermId};
pub use function::{Binary, Unary};
pub use scalar::{IntoScalar, Scalar};
pub use window::{Padding, Window};

use crate::{DataType, Number};

/// A computation with one result.
///
/// An *epilogue* maps each element of a primitive's plain result before it is stored. That element is the
/// expression's input 0; its other inputs are the primitive's operands after the listed ones, broadcast to the result.
///
/// A product or a convolution may multiply *codes*: `u8` by `i8`. Its third operand is then a `u8` with no axes, the
/// zero point, which is taken from each element of the first. The sums are `i32`, and never saturate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Primitive {
    /// A scalar expression over broadcast operands.
    Map(Expr),
    /// Reduces `axes` of its operand, which stay with a size of 1.
    Reduce {
        /// What is computed.
        reduction: Reduction,
        /// In ascending order.
        axes: Vec<usize>,
    },
    /// The running result of `function` along `axis`, from the first element to each one.
    Cumulate {
        /// Joins the result so far and the next element.
        function: Binary,
        /// The axis to run along.
        axis: usize,
    },
    /// Operands: data, then one integer tensor for each of `axes`, all of one rank. Reads the data with the
    /// positions on those axes replaced by the integers, which broadcast to the result. Negative ones count from the
    /// end.
    Gather {
        /// In ascending order.
        axes: Vec<usize>,
    },
    /// Operands: data, updates, then integers as for `Gather`. Copies the data, and writes each update, in order,
    /// where `Gather` would have read it.
    Scatter {
        /// In ascending order.
        axes: Vec<usize>,
        /// Joins the old element and the update; with none, the update replaces it.
        combine: Option<Binary>,
    },
    /// Operands: data, then `i64` indices and weights, both `[taps, length]`. Each of the `length` positions on `axis`
    /// is the sum over the taps of a weight times the data at an index.
    Resample {
        /// The axis that the indices are on.
        axis: usize,
    },
    /// Operands: `[.., m, k]` and `[.., k, n]`, whose leading axes broadcast.
    MatMul {
        /// Applied to the sums.
        epilogue: Expr,
    },
    /// Operands: `[batch, channels, spatial..]` and weights `[filters, channels / groups, kernel..]`.
    Conv {
        /// The taps. Padding reads as zero.
        window: Window,
        /// Each group of filters reads its own group of channels.
        groups: usize,
        /// Applied to the sums.
        epilogue: Expr,
    },
    /// Operand: `[batch, channels, spatial..]`.
    Pool {
        /// The taps. Those in the padding are skipped.
        window: Window,
        /// What is computed.
        pooling: Pooling,
    },
    /// Softmax along the last axis.
    Softmax {
        /// Gives its logarithm instead.
        log: bool,
    },
    /// Divides the last axis by `sqrt(mean(x²) + epsilon)`.
    Norm {
        /// Subtracts the mean first.
        centred: bool,
        /// Keeps the divisor above zero.
        epsilon: Number,
        /// Applied to the normalized values.
        epilogue: Expr,
    },
    /// `softmax(scores(query × keys)) × values`. Operands: `[.., m, k]`, `[.., k, n]` and `[.., n, v]`.
    Attention {
        /// The epilogue of the first product: scales and masks.
        scores: Expr,
        /// Turns weights that are NaN, as those of a fully masked row are, into zero.
        zero_nan: bool,
    },
}

/// What [`Primitive::Reduce`] computes. Extremes keep NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The sum divided by the count.
    Mean,
    /// The product.
    Product,
    /// The largest element.
    Max,
    /// The smallest element.
    Min,
    /// The row-major position of the first largest element, as an `i64`.
    ArgMax,
    /// The row-major position of the first smallest element, as an `i64`.
    ArgMin,
}

/// What [`Primitive::Pool`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pooling {
    /// The largest tap.
    Max,
    /// The sum of the taps.
    Sum,
    /// The mean of the taps inside the input.
    Mean,
    /// The mean of the taps inside the input or its padding.
    PaddedMean,
}

impl Primitive {
    /// The kind of primitive, for people.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Map(expr) if expr.is_identity() => "copy",
            Self::Map(_) => "map",
            Self::Reduce { .. } => "reduce",
            Self::Cumulate { .. } => "cumulate",
            Self::Gather { .. } => "gather",
            Self::Scatter { .. } => "scatter",
            Self::Resample { .. } => "resample",
            Self::MatMul { .. } => "matmul",
            Self::Conv { .. } => "conv",
            Self::Pool { .. } => "pool",
            Self::Softmax { .. } => "softmax",
            Self::Norm { .. } => "norm",
            Self::Attention { .. } => "attention",
        }
    }

    /// The multiply-adds of the definition, given the shape of each operand and of the result.
    pub fn multiply_adds<'a>(&self, shape: impl Fn(usize) -> &'a [usize], result: &[usize]) -> usize {
        let from_end = |operand: usize, axis: usize| shape(operand)[shape(operand).len() - axis];
        result.iter().product::<usize>().saturating_mul(match self {
            Self::MatMul { .. } => from_end(0, 1),
            Self::Conv { .. } => shape(1)[1..].iter().product(),
            Self::Attention { .. } => from_end(2, 2) * (from_end(0, 1) + from_end(2, 1)) / from_end(2, 1).max(1),
            _ => 0,
        })
    }

    /// The epilogue of the result, if this kind of primitive has one.
    pub fn epilogue(&self) -> Option<&Expr> {
        match self {
            Self::MatMul { epilogue } | Self::Conv { epilogue, .. } | Self::Norm { epilogue, .. } => Some(epilogue),
            _ => None,
        }
    }

    /// Its expression: a map's own, an epilogue, or that of the scores.
    pub fn expr_mut(&mut self) -> Option<&mut Expr> {
        match self {
            Self::Map(expr)
            | Self::MatMul { epilogue: expr }
            | Self::Conv { epilogue: expr, .. }
            | Self::Norm { epilogue: expr, .. }
            | Self::Attention { scores: expr, .. } => Some(expr),
            _ => None,
        }
    }

    /// The same primitive with another epilogue.
    pub fn with_epilogue(mut self, expr: Expr) -> Self {
        if let Self::MatMul { epilogue } | Self::Conv { epilogue, .. } | Self::Norm { epilogue, .. } = &mut self {
            *epilogue = expr;
        }
        self
    }

    /// Whether it multiplies codes, given the element types of its operands.
    pub fn multiplies_codes(&self, types: impl IntoIterator<Item = DataType>) -> bool {
        matches!(self, Self::MatMul { .. } | Self::Conv { .. })
            && types.into_iter().take(2).eq([DataType::U8, DataType::I8])
    }

    /// How many operands come before those that only an expression reads.
    pub fn main_operands(&self) -> usize {
        match self {
            Self::Map(_) => 0,
            Self::Gather { axes } => 1 + axes.len(),
            Self::Scatter { axes, .. } => 2 + axes.len(),
            Self::MatMul { .. } | Self::Conv { .. } => 2,
            Self::Resample { .. } | Self::Attention { .. } => 3,
            _ => 1,
        }
    }
}

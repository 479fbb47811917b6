//! The filters that interpolate, and the arithmetic that applies them.

use std::hash::{Hash, Hasher};

use saber::{DataType, Number, Result, Scalar, bail};

use crate::build::Builder;
use crate::graph::Value;

/// The cubic filter's coefficient, unless a model names another.
pub(super) const USUAL_CUBIC: f64 = -0.75;

/// How the elements around a coordinate are weighed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    /// The nearest one alone.
    Nearest,
    /// The two nearest on each axis, by their distances.
    Linear,
    /// Keys's cubic convolution, with its coefficient: -0.75 as in PyTorch and OpenCV, or -0.5 as in Pillow.
    Cubic(f64),
}

impl Hash for Filter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let coefficient = if let Self::Cubic(coefficient) = *self { coefficient } else { 0.0 };
        (std::mem::discriminant(self), Number::from(coefficient)).hash(state);
    }
}

impl Filter {
    pub(super) fn named(mode: &str, coefficient: f64) -> Result<Self> {
        Ok(match mode {
            "nearest" => Self::Nearest,
            "linear" | "bilinear" => Self::Linear,
            "cubic" | "bicubic" => Self::Cubic(coefficient),
            other => bail!(Model, "{other:?} is not a mode of interpolation"),
        })
    }

    /// The distance from which on elements have no weight.
    pub(super) fn radius(self) -> i32 {
        if let Self::Cubic(_) = self { 2 } else { 1 }
    }

    /// The weight of an element that is `offset` away.
    pub(super) fn weight(self, offset: Scalar<'_>) -> Scalar<'_> {
        let d = offset.abs().min(self.radius());
        let Self::Cubic(a) = self else { return 1.0 - d };
        d.le(1).select((d * (a + 2.0) - (a + 3.0)) * d * d + 1, (d - 1) * (d - 2) * (d - 2) * a)
    }
}

/// Converts back from floats. Integers round and saturate.
pub(super) fn narrow(graph: &mut Builder, x: Value, dtype: DataType) -> Result<Value> {
    let (low, high) = dtype.limits();
    graph.map([x], |[x]| if dtype.is_float() { x } else { x.round().clamp(low, high) }.cast(dtype))
}

/// The sum of the products of the pairs, as one map.
pub(super) fn sum_of_products(graph: &mut Builder, pairs: &[[Value; 2]]) -> Result<Value> {
    graph.map_all(pairs.as_flattened(), |factors| {
        factors[2..].chunks(2).fold(factors[0] * factors[1], |sum, pair| sum + pair[0] * pair[1])
    })
}

//! The activations that an attribute names.

use saber::{Result, Scalar, bail};

use super::softplus;

type Formula = for<'a> fn(Scalar<'a>, f64, f64) -> Scalar<'a>;

/// A function of one number, with its alpha and beta.
#[derive(Clone, Copy)]
pub struct Activation {
    formula: Formula,
    parameters: [f64; 2],
}

impl Activation {
    /// The activation of this name. It asks `parameter` for alpha (0) and beta (1) only if it has them.
    pub fn named(name: &str, mut parameter: impl FnMut(usize) -> Option<f64>) -> Result<Self> {
        let (defaults, formula): (&[f64], Formula) = match name.to_ascii_lowercase().as_str() {
            "relu" => (&[], |x, _, _| x.max(0.0)),
            "tanh" => (&[], |x, _, _| x.tanh()),
            "sigmoid" => (&[], |x, _, _| x.sigmoid()),
            "softsign" => (&[], |x, _, _| x / (x.abs() + 1.0)),
            "softplus" => (&[], |x, _, _| softplus(x)),
            "leakyrelu" => (&[0.01], |x, alpha, _| x.lt(0.0).select(x * alpha, x)),
            "thresholdedrelu" => (&[1.0], |x, alpha, _| x.gt(alpha).select(x, 0.0)),
            "elu" => (&[1.0], |x, alpha, _| x.lt(0.0).select(x.expm1() * alpha, x)),
            "affine" => (&[1.0, 0.0], |x, alpha, beta| x * alpha + beta),
            "scaledtanh" => (&[1.0, 1.0], |x, alpha, beta| (x * beta).tanh() * alpha),
            "hardsigmoid" => (&[0.2, 0.5], |x, alpha, beta| (x * alpha + beta).clamp(0.0, 1.0)),
            "clip" => (&[f64::NEG_INFINITY, f64::INFINITY], |x, low, high| x.clamp(low, high)),
            _ => bail!(Unsupported, "the activation {name:?} is not supported"),
        };
        let parameters =
            [0, 1].map(|which| defaults.get(which).map_or(0.0, |&usual| parameter(which).unwrap_or(usual)));
        Ok(Self { formula, parameters })
    }

    /// The result for `x`.
    pub fn of(self, x: Scalar<'_>) -> Scalar<'_> {
        (self.formula)(x, self.parameters[0], self.parameters[1])
    }
}

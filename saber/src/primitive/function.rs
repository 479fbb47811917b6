//! The scalar functions of expressions, and what each means.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::f64::consts::FRAC_1_SQRT_2;

use serde::{Deserialize, Serialize};

use crate::Number::{self, Float, Int};
use crate::{DataType, Result, bail, ensure};

macro_rules! unary_functions {
    ($($variant:ident $method:ident $doc:literal $formula:expr,)+) => {
        /// A function of one number, with a result of the same type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Unary {
            /// `-x`
            Neg,
            /// Flips every bit of an integer, or a boolean.
            Not,
            $(#[doc = $doc] $variant,)+
        }

        impl Unary {
            fn of_float(self, x: f64) -> f64 {
                match self {
                    Self::Neg | Self::Not => -x,
                    $(Self::$variant => ($formula as fn(f64) -> f64)(x),)+
                }
            }
        }

        impl super::Scalar<'_> {
            $(
                #[doc = $doc]
                pub fn $method(self) -> Self {
                    self.unary(Unary::$variant)
                }
            )+
        }
    };
}

unary_functions! {
    Abs abs "The magnitude." f64::abs,
    Sign sign "-1, 0 or 1." (|x| if x == 0.0 { x } else { x.signum() }),
    Floor floor "Rounds down." f64::floor,
    Ceil ceil "Rounds up." f64::ceil,
    Round round "Rounds to the nearest integer, and ties to even." f64::round_ties_even,
    Sqrt sqrt "The square root." f64::sqrt,
    Exp exp "`e^x`" f64::exp,
    Expm1 expm1 "`e^x - 1`" f64::exp_m1,
    Log log "The natural logarithm." f64::ln,
    Log1p log1p "`log(1 + x)`" f64::ln_1p,
    Sin sin "The sine." f64::sin,
    Cos cos "The cosine." f64::cos,
    Tan tan "The tangent." f64::tan,
    Asin asin "The inverse sine." f64::asin,
    Acos acos "The inverse cosine." f64::acos,
    Atan atan "The inverse tangent." f64::atan,
    Sinh sinh "The hyperbolic sine." f64::sinh,
    Cosh cosh "The hyperbolic cosine." f64::cosh,
    Tanh tanh "The hyperbolic tangent." f64::tanh,
    Asinh asinh "The inverse hyperbolic sine." libm::asinh,
    Acosh acosh "The inverse hyperbolic cosine." libm::acosh,
    Atanh atanh "The inverse hyperbolic tangent." libm::atanh,
    Erf erf "The error function." libm::erf,
    Sigmoid sigmoid "`1 / (1 + e^-x)`" (|x| 1.0 / (1.0 + (-x).exp())),
    Silu silu "`x * sigmoid(x)`" (|x| x / (1.0 + (-x).exp())),
    HardSwish hard_swish "`x * clamp(x / 6 + 1 / 2, 0, 1)`" (|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
    Gelu gelu "`x * (1 + erf(x / √2)) / 2`" (|x| 0.5 * x.max(f64::MIN) * libm::erfc(-x * FRAC_1_SQRT_2)),
}

impl Unary {
    /// The exact result for an argument of type `dtype`, before it is rounded to that type.
    #[inline]
    pub fn apply(self, x: Number, dtype: DataType) -> Number {
        match (self, x) {
            (Self::Not, _) if dtype == DataType::Bool => (!x.is_true()).into(),
            (Self::Not, Int(x)) => Int(!x),
            (Self::Neg, Int(x)) => Int(-x),
            (Self::Abs, Int(x)) => Int(x.abs()),
            (Self::Floor | Self::Ceil | Self::Round, Int(_)) => x,
            _ => Float(self.of_float(x.float())),
        }
    }
}

/// A function of two numbers of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`; integers round toward zero, and a divisor of zero is an error.
    Div,
    /// The remainder of `Div`, with the sign of `a`.
    Rem,
    /// `a` to the power `b`, which may be of another type.
    Pow,
    /// The smaller one, or NaN if either is.
    Min,
    /// The larger one, or NaN if either is.
    Max,
    /// `a & b`
    And,
    /// `a | b`
    Or,
    /// `a ^ b`
    Xor,
    /// `a << b`; a shift outside the type's width moves every bit out.
    Shl,
    /// `a >> b`, keeping the sign; a shift outside the type's width moves every bit out.
    Shr,
    /// `a == b`, as a boolean.
    Equal,
    /// `a < b`, as a boolean.
    Less,
    /// `a <= b`, as a boolean.
    LessEqual,
}

impl Binary {
    /// Whether the result is a boolean whatever the arguments are.
    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::Less | Self::LessEqual)
    }

    /// The result, before it is rounded to its type.
    #[inline]
    pub fn apply(self, a: Number, b: Number) -> Result<Number> {
        let extreme = |order| if a.is_nan() || a.compare(b) == Some(order) { a } else { b };
        let shift = || u32::try_from(b.int()).map_or(64, |bits| bits.min(64));
        Ok(match (self, a, b) {
            (Self::Equal, ..) => (a.compare(b) == Some(Equal)).into(),
            (Self::Less, ..) => (a.compare(b) == Some(Less)).into(),
            (Self::LessEqual, ..) => matches!(a.compare(b), Some(Less | Equal)).into(),
            (Self::Min, ..) => extreme(Less),
            (Self::Max, ..) => extreme(Greater),
            (Self::And, ..) => Int(a.int() & b.int()),
            (Self::Or, ..) => Int(a.int() | b.int()),
            (Self::Xor, ..) => Int(a.int() ^ b.int()),
            (Self::Shl, ..) => Int(a.int() << shift()),
            (Self::Shr, ..) => Int(a.int() >> shift()),
            (Self::Div | Self::Rem, Int(_), Int(0)) => bail!(Value, "an integer is divided by zero"),
            (Self::Add, Int(a), Int(b)) => Int(a.wrapping_add(b)),
            (Self::Sub, Int(a), Int(b)) => Int(a.wrapping_sub(b)),
            (Self::Mul, Int(a), Int(b)) => Int(a.wrapping_mul(b)),
            (Self::Div, Int(a), Int(b)) => Int(a.wrapping_div(b)),
            (Self::Rem, Int(a), Int(b)) => Int(a.wrapping_rem(b)),
            (Self::Pow, Int(a), Int(b)) => integer_power(a, b)?,
            (Self::Add, ..) => Float(a.float() + b.float()),
            (Self::Sub, ..) => Float(a.float() - b.float()),
            (Self::Mul, ..) => Float(a.float() * b.float()),
            (Self::Div, ..) => Float(a.float() / b.float()),
            (Self::Rem, ..) => Float(a.float() % b.float()),
            (Self::Pow, ..) => Float(a.float().powf(b.float())),
        })
    }
}

fn integer_power(base: i128, exponent: i128) -> Result<Number> {
    ensure!(base != 0 || exponent >= 0, Value, "an integer is divided by zero");
    if exponent < 0 && base.abs() > 1 {
        return Ok(Int(0));
    }
    let bits = (0..64).rev().map(|bit| exponent.unsigned_abs() >> bit & 1 == 1);
    Ok(Int(bits.fold(1, |power: i128, set| power.wrapping_mul(power).wrapping_mul(if set { base } else { 1 }))))
}

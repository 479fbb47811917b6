//! The notation for expressions: Rust's operators on a handle.

use std::ops;

use super::{Binary, Expr, ExprBuilder, Term, TermId, Unary};
use crate::{DataType, Number};

/// One element inside a formula. A Rust number beside it takes its type.
#[derive(Clone, Copy, Debug)]
pub struct Scalar<'a> {
    pub(super) builder: &'a ExprBuilder,
    pub(super) id: TermId,
    pub(super) dtype: DataType,
}

/// A [`Scalar`], or a Rust number that becomes one.
pub trait IntoScalar<'a> {
    /// The scalar; a number takes the type of `other`.
    fn beside(self, other: Scalar<'a>) -> Scalar<'a>;
}

impl<'a> IntoScalar<'a> for Scalar<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a, N: Into<Number>> IntoScalar<'a> for N {
    fn beside(self, other: Scalar<'a>) -> Scalar<'a> {
        other.constant(self)
    }
}

impl<'a> Scalar<'a> {
    /// The element type.
    pub fn dtype(self) -> DataType {
        self.dtype
    }

    /// The expression whose result this is.
    pub fn finish(self) -> Expr {
        self.builder.finish(self.id)
    }

    /// A number of this scalar's type.
    pub fn constant(self, number: impl Into<Number>) -> Self {
        self.builder.constant(number, self.dtype)
    }

    /// Converts as [`DataType::cast`] does.
    pub fn cast(self, dtype: DataType) -> Self {
        if dtype == self.dtype { self } else { self.builder.push(Term::Cast(self.id), dtype) }
    }

    /// Rounds as storing would, which only changes floats narrower than `f32`.
    pub fn stored(self) -> Self {
        let narrow = self.dtype.is_float() && self.dtype.size() < 4;
        if narrow { self.builder.push(Term::Cast(self.id), self.dtype) } else { self }
    }

    /// Applies a function of one number.
    pub fn unary(self, function: Unary) -> Self {
        self.builder.push(Term::Unary(function, self.id), self.dtype)
    }

    /// Applies a function of two numbers.
    pub fn binary(self, function: Binary, other: impl IntoScalar<'a>) -> Self {
        let dtype = if function.compares() { DataType::Bool } else { self.dtype };
        self.builder.push(Term::Binary(function, self.id, other.beside(self).id), dtype)
    }

    /// `then` where this boolean is true, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl IntoScalar<'a>) -> Self {
        self.builder.push(Term::Select(self.id, then.id, otherwise.beside(then).id), then.dtype)
    }

    /// `min(max(self, low), high)`
    pub fn clamp(self, low: impl IntoScalar<'a>, high: impl IntoScalar<'a>) -> Self {
        self.max(low).min(high)
    }

    /// `self > other`
    pub fn gt(self, other: impl IntoScalar<'a>) -> Self {
        other.beside(self).lt(self)
    }

    /// `self >= other`
    pub fn ge(self, other: impl IntoScalar<'a>) -> Self {
        other.beside(self).le(self)
    }

    /// Whether this is NaN.
    pub fn is_nan(self) -> Self {
        !self.eq(self)
    }
}

macro_rules! methods {
    ($($method:ident $function:ident),+) => {
        impl<'a> Scalar<'a> {$(
            #[doc = concat!("Applies [`Binary::", stringify!($function), "`].")]
            pub fn $method(self, other: impl IntoScalar<'a>) -> Self {
                self.binary(Binary::$function, other)
            }
        )+}
    };
}
methods!(min Min, max Max, pow Pow, eq Equal, lt Less, le LessEqual);

macro_rules! operators {
    ($($name:ident $method:ident $function:ident),+) => {$(
        impl<'a, Other: IntoScalar<'a>> ops::$name<Other> for Scalar<'a> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                self.binary(Binary::$function, other)
            }
        }

        impl<'a> ops::$name<Scalar<'a>> for f64 {
            type Output = Scalar<'a>;

            fn $method(self, other: Scalar<'a>) -> Scalar<'a> {
                other.constant(self).binary(Binary::$function, other)
            }
        }
    )+};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl ops::Neg for Scalar<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Scalar<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

//! Rust's operators on tensors and variables. Each broadcasts, and gives a `Result`.

use std::ops;

use saber::{Binary, Result};

use super::{Family, Like, Math, Operand, binary, unary};
use crate::{Layout, Memory, Target, TensorBase};

fn number_first<M: Math>(name: &'static str, number: M::Element, other: M, function: Binary) -> Result<Like<M>> {
    binary::<M, _>(name, [M::Family::number(&number), other.term()], function)
}

/// `[generics] type`, for each kind of operand.
macro_rules! operators {
    ($([$($generics:tt)+] $type:ty),+) => {$(
        operators!(@binary [$($generics)+] $type: Add add Add);
        operators!(@binary [$($generics)+] $type: Sub sub Sub);
        operators!(@binary [$($generics)+] $type: Mul mul Mul);
        operators!(@binary [$($generics)+] $type: Div div Div);
        operators!(@binary [$($generics)+] $type: Rem rem Rem);
        operators!(@binary [$($generics)+] $type: BitAnd bitand And);
        operators!(@binary [$($generics)+] $type: BitOr bitor Or);
        operators!(@binary [$($generics)+] $type: BitXor bitxor Xor);
        operators!(@unary [$($generics)+] $type: Neg neg);
        operators!(@unary [$($generics)+] $type: Not not);
    )+};
    (@binary [$($generics:tt)+] $type:ty: $name:ident $method:ident $function:ident) => {
        impl<$($generics)+, Other> ops::$name<Other> for $type
        where
            Other: Operand<<Self as Math>::Family, <Self as Math>::Element>,
            <Self as Math>::Element: ops::$name,
        {
            type Output = Result<Like<Self>>;

            #[inline]
            fn $method(self, other: Other) -> Self::Output {
                binary::<Self, _>(stringify!($method), [self.term(), other.operand()], Binary::$function)
            }
        }

        operators!(@number [$($generics)+] $type: $name $method $function f32);
        operators!(@number [$($generics)+] $type: $name $method $function f64);
    };
    (@number [$($generics:tt)+] $type:ty: $name:ident $method:ident $function:ident $number:ty) => {
        impl<$($generics)+> ops::$name<$type> for $number
        where
            $type: Math<Element = $number>,
        {
            type Output = Result<Like<$type, $number>>;

            fn $method(self, other: $type) -> Self::Output {
                number_first(stringify!($method), self, other, Binary::$function)
            }
        }
    };
    (@unary [$($generics:tt)+] $type:ty: $name:ident $method:ident) => {
        impl<$($generics)+> ops::$name for $type
        where
            <Self as Math>::Element: ops::$name,
        {
            type Output = Result<Like<Self>>;

            fn $method(self) -> Self::Output {
                unary::<Self, _, _>(stringify!($method), &self, (), |graph, x, ()| graph.map([x], |[x]| x.$method()))
            }
        }
    };
}

operators!(
    [M: Memory, T: Target, L: Layout] TensorBase<M, T, L>,
    ['a, M: Memory, T: Target, L: Layout] &'a TensorBase<M, T, L>
);

#[cfg(feature = "train")]
operators!(['n, D: saber::Element] crate::train::Var<'n, D>);

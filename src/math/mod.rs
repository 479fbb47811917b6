//! Arithmetic. Each word is one formula over the builder: a tensor runs it at once, and a variable adds it to its network.

mod eager;
mod formulas;
mod initializers;
mod operators;
mod words;

use std::hash::Hash;

use framework::build::Builder;
use framework::execute::{Formula, Key};
use framework::graph::Value;
use half::{bf16, f16};
use saber::{Element, Result, ensure};
pub use words::Math;

/// Where arithmetic happens: on a [`Target`](crate::Target), or in a network that is being written.
pub trait Family: Sized {
    /// What arithmetic gives there, with elements of `E`.
    type Of<E: Element>: Math<Family = Self, Element = E>;

    /// An operand with its element type forgotten.
    #[doc(hidden)]
    type Term<'a>;

    #[doc(hidden)]
    fn number<D: Element>(number: &D) -> Self::Term<'_>;

    /// The formula must give elements of `E`.
    #[doc(hidden)]
    fn apply<E: Element>(formula: Formula<'_>, terms: &[Self::Term<'_>]) -> Result<Self::Of<E>>;
}

/// The result of arithmetic on `M`: a `Tensor<_, E, Any>` of its target, or a variable of its network.
pub type Like<M, E = <M as Math>::Element> = <<M as Math>::Family as Family>::Of<E>;

/// The other side of an operation: something of the same family and element type, or one number.
pub trait Operand<F: Family, D: Element> {
    #[doc(hidden)]
    fn operand(&self) -> F::Term<'_>;
}

impl<M: Math> Operand<M::Family, M::Element> for M {
    fn operand(&self) -> Term<'_, M> {
        self.term()
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl<F: Family> Operand<F, $number> for $number {
            fn operand(&self) -> F::Term<'_> {
                F::number(self)
            }
        }
    )+};
}
numbers!(f64, f32, f16, bf16, bool, i64, i32, i16, i8, u64, u32, u16, u8);

type Term<'a, M> = <<M as Math>::Family as Family>::Term<'a>;

/// `build` captures nothing, so its address and its settings say all that it does.
#[inline]
pub(crate) fn apply<M: Math, E: Element, S: Hash + Copy>(
    name: &'static str,
    terms: &[Term<'_, M>],
    settings: S,
    build: fn(&mut Builder, &[Value], S) -> Result<Value>,
) -> Result<Like<M, E>> {
    let mut key = Key::default();
    (build, settings, E::DATA_TYPE).hash(&mut key);
    let build = |graph: &mut Builder, inputs: &[Value]| {
        let result = build(graph, inputs, settings)?;
        ensure!(graph.dtype(result) == E::DATA_TYPE, Type, "it gives {}, not {}", graph.dtype(result), E::DATA_TYPE);
        Ok(result)
    };
    M::Family::apply(Formula { name, key, build: &build }, terms)
}

/// The same for one operand.
#[inline]
fn unary<M: Math, E: Element, S: Hash + Copy>(
    name: &'static str,
    x: &M,
    settings: S,
    build: fn(&mut Builder, Value, S) -> Result<Value>,
) -> Result<Like<M, E>> {
    apply::<M, E, _>(name, &[x.term()], (build, settings), |graph, x, (build, settings)| build(graph, x[0], settings))
}

/// A function of the elements of two broadcast operands.
#[inline]
fn binary<M: Math, E: Element>(
    name: &'static str,
    terms: [Term<'_, M>; 2],
    function: saber::Binary,
) -> Result<Like<M, E>> {
    apply::<M, E, _>(name, &terms, function, |graph, x, function| {
        graph.map([x[0], x[1]], |[a, b]| a.binary(function, b))
    })
}

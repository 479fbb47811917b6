//! The values of a network, on which arithmetic is recorded and not run.

use std::fmt;
use std::marker::PhantomData;

use framework::execute::Formula;
use framework::gradient::Slope;
use framework::graph::{Dim, Value};
use num_traits::Float;
use saber::{Array, Context, DataType, Element, Result, ensure};

use super::Network;
use crate::{Family, Math};

/// A value of a [`Network`], with elements of `D`. It has all of [`Math`], and the layers.
pub struct Var<'n, D = f32> {
    pub(super) any: AnyVar<'n>,
    element: PhantomData<D>,
}

/// A [`Var`] with its element type forgotten, for lists of them.
#[derive(Clone, Copy)]
pub struct AnyVar<'n> {
    pub(super) network: &'n Network,
    pub(super) value: Value,
}

impl<'n> AnyVar<'n> {
    pub(super) fn dtype(self) -> DataType {
        self.network.state.borrow().builder.dtype(self.value)
    }

    pub(super) fn typed<D: Element>(self) -> Result<Var<'n, D>> {
        let dtype = self.network.state.borrow().builder.type_of(self.value).tensor()?.0;
        ensure!(dtype == D::DATA_TYPE, Type, "it holds {dtype}, not {}", D::DATA_TYPE);
        Ok(Var { any: self, element: PhantomData })
    }

    /// The value, which must be one of `network`.
    pub(super) fn within(self, network: &Network) -> Result<Value> {
        ensure!(std::ptr::eq(self.network, network), State, "the variables belong to two networks");
        Ok(self.value)
    }
}

impl<'n, D: Element> Var<'n, D> {
    /// The network that it belongs to.
    pub fn network(self) -> &'n Network {
        self.any.network
    }

    /// The gradient of the sum of its elements with respect to each of `variables`, which are inputs or weights, as
    /// further values of the network. A node on the way that has no gradient is an error that names it.
    pub fn gradients<E: Element + Float>(self, variables: &[Var<'n, E>]) -> Result<Vec<Var<'n, E>>> {
        let network = self.network();
        let values = variables.iter().map(|variable| variable.any.within(network)).collect::<Result<Vec<_>>>()?;
        let found = network.state.borrow_mut().builder.gradients(self.any.value, &values)?;
        let or_zeros = |(slope, value): (Slope, Value)| {
            network.add("gradient", |graph| match slope {
                Slope::Gradient(gradient) => Ok(gradient),
                _ => graph.full(E::DATA_TYPE, graph.dims(value), 0),
            })
        };
        found.into_iter().zip(values).map(or_zeros).collect()
    }
}

impl<'n, D: Element> Math for Var<'n, D> {
    type Family = &'n Network;
    type Element = D;

    fn sizes(&self) -> Vec<Dim> {
        self.any.network.state.borrow().builder.dims(self.any.value)
    }

    fn term(&self) -> Term<'n> {
        Term::Var(self.any)
    }
}

/// An operand in a network.
pub enum Term<'n> {
    Var(AnyVar<'n>),
    Number(Array),
}

impl<'n> Family for &'n Network {
    type Of<E: Element> = Var<'n, E>;
    type Term<'a> = Term<'n>;

    fn number<D: Element>(number: &D) -> Term<'n> {
        Term::Number(Array::scalar(number.clone()))
    }

    fn apply<E: Element>(formula: Formula<'_>, terms: &[Term<'n>]) -> Result<Var<'n, E>> {
        let network = terms.iter().find_map(|term| if let Term::Var(var) = term { Some(var.network) } else { None });
        let network = network.expect("one operand is a variable");
        network.add(formula.name, |graph| {
            let inputs = terms.iter().map(|term| match term {
                Term::Var(var) => var.within(network),
                Term::Number(number) => Ok(graph.weight(number.clone())),
            });
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            (formula.build)(graph, &inputs).within(|| formula.name)
        })
    }
}

impl<D> Clone for Var<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D> Copy for Var<'_, D> {}

impl<'n, D> From<Var<'n, D>> for AnyVar<'n> {
    fn from(var: Var<'n, D>) -> Self {
        var.any
    }
}

impl fmt::Debug for AnyVar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Var({})", self.network.state.borrow().builder.type_of(self.value))
    }
}

impl<D> fmt::Debug for Var<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

//! The results of one call of a net.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use framework::execute::Runner;
use saber::{Context, Datum, Element, Result, ensure};

use super::session::Session;
use crate::interface::Ports;
use crate::{Any, Cpu, Target, Tensor, TensorView};

/// The results of [`Net::run`](crate::Net::run). They borrow the net, and not the inputs.
pub struct Outputs<'a, T: Target = Cpu> {
    ports: Arc<Ports>,
    data: Data<'a>,
    target: PhantomData<T>,
}

enum Data<'a> {
    Borrowed(&'a Runner),
    Owned(Vec<Datum>),
}

pub(super) fn view<'a, T: Target, D: Element>(name: &str, datum: &'a Datum) -> Result<TensorView<'a, T, D, Any>> {
    let array = datum.tensor().within(|| format!("output {name:?}"))?;
    ensure!(array.dtype() == D::DATA_TYPE, Type, "output {name:?} holds {}, not {}", array.dtype(), D::DATA_TYPE);
    Ok(TensorView::from_elements(array.shape(), array.elements()))
}

impl<'a, T: Target> Outputs<'a, T> {
    pub(super) fn of(session: &'a Session) -> Self {
        Self { ports: session.outputs.clone(), data: Data::Borrowed(&session.runner), target: PhantomData }
    }

    /// Borrows an output that is a tensor of `D`.
    pub fn get<D: Element>(&self, name: &str) -> Result<TensorView<'_, T, D, Any>> {
        view(name, self.datum(name)?)
    }

    /// The same as a tensor of its own, with no copy. The net takes new memory for its next result.
    pub fn take<D: Element>(&self, name: &str) -> Result<Tensor<T, D, Any>> {
        self.datum(name)?.tensor().cloned().and_then(Tensor::from_array).within(|| format!("output {name:?}"))
    }

    /// An output of any kind and element type.
    pub fn datum(&self, name: &str) -> Result<&Datum> {
        Ok(self.at(self.ports.find(name)?))
    }

    /// Each output with its name, in the model's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Datum)> {
        self.ports.list.iter().enumerate().map(|(position, port)| (port.name.as_str(), self.at(position)))
    }

    /// The same outputs, free of the net, with no copy.
    pub fn into_owned(self) -> Outputs<'static, T> {
        let data = Data::Owned(self.iter().map(|(_, datum)| datum.clone()).collect());
        Outputs { ports: self.ports, data, target: PhantomData }
    }

    fn at(&self, position: usize) -> &Datum {
        match &self.data {
            Data::Borrowed(runner) => runner.output(position),
            Data::Owned(data) => &data[position],
        }
    }
}

impl<T: Target> fmt::Debug for Outputs<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

//! What the tools ask of a net.

use std::collections::HashMap;

use framework::execute::Stopwatch;
use framework::plan::Survey;
use saber::{DataType, Datum, Result, Shape};

use super::session::{Purpose, Session};
use super::{Net, Options};
use crate::graph::Document;
use crate::{Device, Input, Precision, RunType, Target};

impl<T: Target, P: Precision, R: RunType> Net<T, P, R> {
    /// The plan for inputs of these forms. A tied one that has none gets that of its state.
    pub(crate) fn survey(&self, forms: &mut [Option<(DataType, Shape)>]) -> Result<Survey> {
        let Session { runner, states, tied, .. } = &self.session;
        runner.program().survey(forms.iter_mut().zip(&tied[0]).map(|(form, state)| {
            let Some(carry) = state.map(|state| &states[state].carry) else { return form.clone() };
            *form = form.take().or(carry.form().ok());
            form.as_ref().map(|(dtype, shape)| (*dtype, carry.stored_shape(shape)))
        }))
    }

    pub(crate) fn rehearse(&mut self, inputs: &[(&str, Input<'_>)], stopwatch: &Stopwatch) -> Result<()> {
        self.session.predict(inputs, Purpose::Rehearse(Some(stopwatch)))
    }
}

/// The outputs of a new net, by name.
pub(crate) fn predict_once(
    document: &Document,
    options: &Options,
    device: Option<Device>,
    inputs: &[(&str, Input<'_>)],
) -> Result<HashMap<String, Datum>> {
    let mut session = Session::new(document, options, device, true, None)?;
    session.predict(inputs, Purpose::Predict(None))?;
    let output = |(position, port): (usize, &crate::Port)| {
        Ok((port.name.clone(), session.output_at(position)?.on_host(None)?.clone()))
    };
    session.outputs.list.iter().enumerate().map(output).collect()
}

//! Changes to a model's inputs and outputs.

use std::collections::HashSet;

use framework::graph::Type;
use framework::lower::captures;
use parser::{Declared, Port, Size, show_sizes};
use saber::{Result, bail, ensure, error};

use super::Document;

impl Document {
    pub(crate) fn expect_named(&self, call: &str) -> Result<()> {
        ensure!(
            self.optimized.is_none(),
            State,
            "{call} must come before the graph is optimized, which drops inner names"
        );
        Ok(())
    }

    /// The port for a value of the main graph.
    fn port(&self, name: &str) -> Result<Port> {
        let graph = &self.model.graph;
        if let Some(port) = graph.inputs.iter().chain(&graph.outputs).find(|port| port.name == name) {
            return Ok(port.clone());
        }
        let declared = match graph.initializers.iter().find(|(own, _)| own == name) {
            Some((_, weight)) => {
                Declared::Tensor(weight.dtype(), Some(weight.shape().iter().copied().map(Size::Fixed).collect()))
            }
            None if !name.is_empty() && graph.nodes.iter().flat_map(|node| &node.outputs).any(|own| own == name) => {
                Declared::Unknown
            }
            None => bail!(Name, "the model has no value {name:?}"),
        };
        Ok(Port { name: name.to_owned(), declared })
    }

    pub(super) fn register_output(&mut self, name: &str) -> Result<()> {
        self.expect_named("register_output")?;
        let port = self.port(name)?;
        if !self.model.graph.outputs.iter().any(|output| output.name == name) {
            self.model.graph.outputs.push(port);
        }
        Ok(())
    }

    pub(super) fn make_input(&mut self, name: &str) -> Result<()> {
        self.expect_named("make_input")?;
        let is_initializer = self.model.graph.initializers.iter().any(|(own, _)| own == name);
        ensure!(is_initializer, Name, "the model has no initializer {name:?}");
        let port = self.port(name)?;
        self.feed(port);
        Ok(())
    }

    /// Makes a value the last input, in place of whatever defined it.
    fn feed(&mut self, port: Port) {
        let graph = &mut self.model.graph;
        graph.initializers.retain(|(name, _)| *name != port.name);
        graph
            .nodes
            .iter_mut()
            .flat_map(|node| &mut node.outputs)
            .filter(|name| **name == port.name)
            .for_each(String::clear);
        graph.inputs.retain(|input| input.name != port.name);
        graph.inputs.push(port);
    }

    pub(super) fn cut(&mut self, inputs: &[&str], outputs: &[&str]) -> Result<()> {
        self.expect_named("cut")?;
        ensure!(!outputs.is_empty(), Name, "a cut needs at least one output");
        let ports = |names: &[&str]| names.iter().map(|name| self.port(name)).collect::<Result<Vec<_>>>();
        let (fed, kept) = (ports(inputs)?, ports(outputs)?);
        fed.into_iter().for_each(|port| self.feed(port));
        let graph = &mut self.model.graph;
        graph.outputs = kept;
        graph.nodes = framework::lower::needed_nodes(graph)?.into_iter().cloned().collect();
        let reads = graph.nodes.iter().flat_map(|node| node.inputs.iter().map(String::as_str).chain(captures(node)));
        let read: HashSet<_> = reads.chain(inputs.iter().chain(outputs).copied()).collect();
        graph.inputs.retain(|port| read.contains(port.name.as_str()));
        graph.initializers.retain(|(name, _)| read.contains(name.as_str()));
        self.ties.retain(|input, tie| read.contains(input.as_str()) && outputs.contains(&tie.output.as_str()));
        Ok(())
    }

    pub(super) fn reshape(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        saber::element_count(shape)?;
        self.resize(name, |_| Some(shape.iter().copied().map(Size::Fixed).collect()))
    }

    pub(super) fn reset_batch_size(&mut self, name: &str, batch: usize) -> Result<()> {
        saber::element_count(&[batch])?;
        self.resize(name, |sizes| Some([&[Size::Fixed(batch)], sizes?.get(1..)?].concat()))
    }

    /// Gives an input the sizes that `change` makes of its own. After an error the document is as it was.
    fn resize(&mut self, name: &str, change: impl FnOnce(Option<&[Size]>) -> Option<Vec<Size>>) -> Result<()> {
        let inputs = self.inputs();
        let position = inputs.find(name)?;
        let Port { name, declared } = &inputs.list[position];
        let Declared::Tensor(dtype, old) = declared else { bail!(Type, "input {name:?} is not declared as a tensor") };
        let new = change(old.as_deref())
            .ok_or_else(|| error!(Shape, "input {name:?} has no known first axis; use reshape"))?;
        if let Some(old) = old.as_ref().filter(|old| old.len() != new.len()) {
            bail!(
                Shape,
                "input {name:?} cannot have shape {}, as the model takes {}",
                show_sizes(&new),
                show_sizes(old)
            );
        }
        let loosest = match self.loosened.get(name).unwrap_or(declared) {
            Declared::Tensor(_, Some(sizes)) => sizes.clone(),
            _ => Vec::new(),
        };
        let loosen = |(axis, size): (usize, &Size)| {
            if loosest.get(axis) == Some(size) { size.clone() } else { Size::Free(String::new()) }
        };
        let loose = new.iter().enumerate().map(loosen).collect();

        let still_fits = self.optimized.as_ref().is_none_or(|graph| match graph.type_of(graph.inputs[position]) {
            Type::Tensor(_, dims) => {
                dims.iter().zip(&new).all(|(dim, size)| dim.fixed().is_none_or(|fixed| *size == Size::Fixed(fixed)))
            }
            _ => true,
        });
        let refusal = "was optimized for other fixed sizes before it was saved; reshape the original model";
        ensure!(still_fits || self.packed.is_none(), State, "input {name:?} {refusal}");
        let mut changed = self.clone();
        changed.loosened.insert(name.clone(), Declared::Tensor(*dtype, Some(loose)));
        for port in changed.model.graph.inputs.iter_mut().filter(|port| port.name == *name) {
            port.declared = Declared::Tensor(*dtype, Some(new.clone()));
        }
        if !still_fits {
            changed.optimize_again()?;
        }
        *self = changed;
        Ok(())
    }
}

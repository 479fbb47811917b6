//! Branches and loops, whose bodies are graphs of their own.

use foldhash::HashMap;
use saber::{DataType, Error, ensure};

use super::Builder;
use crate::graph::{Dim, Graph, Type, Value, Work};

/// Each loop that is built again doubles the work of those inside it.
const MOST_RETRIES: usize = 8;

/// A subgraph under construction, and how its sizes relate to those around it.
#[derive(Default)]
pub(crate) struct Inner {
    pub(crate) builder: Builder,
    inward: HashMap<Dim, Dim>,
}

impl Inner {
    /// Adds an input of a type from the outer graph.
    pub(crate) fn input(&mut self, ty: &Type) -> Value {
        let ty = ty.map_dims(|dim| match dim.known() {
            Some(_) => dim.clone(),
            None => self.inward.entry(dim.clone()).or_insert_with(|| self.builder.unknown_size()).clone(),
        });
        self.builder.graph_input(ty)
    }

    /// Adds an input for a value of the outer graph, and gives what stands for it: a constant stays one.
    fn capture(&mut self, outer: &Builder, value: Value) -> Value {
        match outer.as_weight(value) {
            Some(weight) => {
                self.builder.graph_input(Type::Unknown);
                self.builder.weight(weight.clone())
            }
            None => self.input(outer.type_of(value)),
        }
    }

    /// The type of an inner value in the outer graph's terms.
    fn outward(&self, value: Value, outer: &mut Builder) -> Type {
        self.builder.type_of(value).map_dims(|dim| match self.inward.iter().find(|(_, inner)| *inner == dim) {
            Some((known, _)) => known.clone(),
            None if dim.known().is_some() => dim.clone(),
            None => outer.unknown_size(),
        })
    }
}

impl Builder {
    /// The inputs of a node for `captured` values. A constant is inside the subgraph, so a scalar holds its place.
    fn passed(&mut self, captured: &[Value]) -> Vec<Value> {
        let placeholder = self.weight(saber::Array::scalar(false));
        captured.iter().map(|&value| if self.as_weight(value).is_some() { placeholder } else { value }).collect()
    }

    /// Runs one of two branches. `branch` builds each from the `captured` values, given which one it is.
    pub fn choose<E: From<Error>>(
        &mut self,
        condition: Value,
        captured: &[Value],
        mut branch: impl FnMut(&mut Self, &[Value], bool) -> Result<Vec<Value>, E>,
    ) -> Result<Vec<Value>, E> {
        let mut build = |taken: bool| -> Result<(Graph, Vec<Type>), E> {
            let mut inner = Inner::default();
            inner.builder.retries = self.retries;
            let inputs: Vec<_> = captured.iter().map(|&value| inner.capture(self, value)).collect();
            let outputs = branch(&mut inner.builder, &inputs, taken)?;
            let types = outputs.iter().map(|&output| inner.outward(output, self)).collect();
            Ok((inner.builder.finish(outputs), types))
        };
        let ((then, first), (otherwise, second)) = (build(true)?, build(false)?);
        ensure!(first.len() == second.len(), Model, "the branches give {} and {} outputs", first.len(), second.len());
        let types = first.iter().zip(&second).map(|(a, b)| a.join(b, || self.unknown_size())).collect();
        let inputs = [vec![condition], self.passed(captured)].concat();
        Ok(self.push(Work::If(Box::new([then, otherwise])), &inputs, types))
    }

    /// Runs a [`Work::Loop`]. `body` gets the iteration's number, the condition, the `carried` values and the
    /// `captured` ones. It is called again, with wider types, for as long as it changes those of the carried values.
    pub fn repeat<E: From<Error>>(
        &mut self,
        [count, condition]: [Value; 2],
        carried: &[Value],
        captured: &[Value],
        mut body: impl FnMut(&mut Self, &[Value]) -> Result<Vec<Value>, E>,
    ) -> Result<Vec<Value>, E> {
        let mut types: Vec<_> = carried.iter().map(|&value| self.type_of(value).clone()).collect();
        let mut varying = Vec::new();
        let mut retries = self.retries;
        loop {
            ensure!(
                retries <= MOST_RETRIES,
                Limit,
                "more than {MOST_RETRIES} nested loops change the shapes that they carry"
            );
            let mut inner = Inner::default();
            (inner.builder.origin, inner.builder.retries) = (self.origin.clone(), retries);
            let mut inputs =
                [DataType::I64, DataType::Bool].map(|dtype| inner.input(&Type::fixed(dtype, &[]))).to_vec();
            inputs.extend(types.iter().map(|ty| inner.input(ty)));
            inputs.extend(captured.iter().map(|&value| inner.capture(self, value)));
            let outputs = body(&mut inner.builder, &inputs)?;
            ensure!(outputs.len() > carried.len(), Model, "the loop's body gives too few outputs");
            let (next, stacked) = outputs[1..].split_at(carried.len());

            let mut widened = Vec::new();
            for (ty, &value) in types.iter().zip(next) {
                let mut next = inner.outward(value, self);
                if let Type::Tensor(_, dims) = &mut next {
                    // A size that is known to vary already covers whatever comes next.
                    dims.iter_mut()
                        .zip(ty.dims())
                        .filter(|(_, dim)| varying.contains(*dim))
                        .for_each(|(to, dim)| *to = dim.clone());
                }
                widened.push(ty.join(&next, || {
                    varying.push(self.unknown_size());
                    varying[varying.len() - 1].clone()
                }));
            }
            if widened != types {
                (types, retries) = (widened, self.retries + 1);
                continue;
            }
            for &value in stacked {
                types.push(match inner.outward(value, self) {
                    Type::Tensor(dtype, dims) => {
                        // A size that varies stands for the last carried value, which was never stacked.
                        let sizes =
                            dims.into_iter().map(|dim| if varying.contains(&dim) { self.unknown_size() } else { dim });
                        let sizes = sizes.collect();
                        Type::Tensor(dtype, [vec![self.unknown_size()], sizes].concat())
                    }
                    _ => Type::Unknown,
                });
            }
            let inputs = [&[count, condition], carried, &self.passed(captured)].concat();
            let work = Work::Loop { body: Box::new(inner.builder.finish(outputs)), carried: carried.len() };
            return Ok(self.push(work, &inputs, types));
        }
    }
}

//! What it takes to give a model an operator of one's own, with [`Graph::register_operator`](crate::Graph::register_operator).
//!
//! A [lowering](Implementation::lowering) states the operator in the engine's primitives, so it is fused and runs on
//! tuned kernels. A [host function](Implementation::host) is any Rust code. A panic in either becomes an error.
//!
//! ```
//! use anakin::operator::Implementation;
//! use anakin::{Cpu, Graph};
//!
//! let mut graph = Graph::<Cpu>::new();
//! let gate = Implementation::lowering(|op| {
//!     let inputs = [op.input(0)?, op.input(1)?];
//!     Ok(op.map(inputs, |[x, gate]| x * gate.exp())?)
//! });
//! graph.register_operator("acme.Gate", gate)?;
//! # Ok::<(), anakin::Error>(())
//! ```

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub use framework::build::Builder;
pub use framework::graph::{Dim, Span, Type, Value};
pub use framework::lower::{FromAttribute, Lowered, Operator, Settings, Stop};
pub use framework::operators::{HostCall, Outputs};
use framework::operators::{HostFunction, Operators};
use parser::Attributes;
pub use saber::{Binary, Number, Padding, Pooling, Reduction, Scalar, Unary, Window};
use saber::{Datum, Error, Result, error};

/// The host function that stands in for an input which a node leaves out.
const LEFT_OUT: &str = "anakin.LeftOut";

type Rule<T> = Arc<dyn Fn(&mut Operator<'_>) -> Lowered<Vec<T>> + Send + Sync>;

/// How a user's operator is computed.
#[derive(Clone)]
pub struct Implementation(Kind);

#[derive(Clone)]
enum Kind {
    Lowering(Rule<Value>),
    Host(HostFunction, Rule<Type>),
}

impl Implementation {
    /// A function that builds the operator's outputs from primitives.
    /// An attribute or input that it never asks for is refused.
    pub fn lowering<O: Outputs>(lower: impl Fn(&mut Operator<'_>) -> Lowered<O> + Send + Sync + 'static) -> Self {
        Self(Kind::Lowering(Arc::new(move |op| guarded(|| lower(op)).map(O::into_values))))
    }

    /// A function that computes the outputs, once in each prediction. It gets all of the node's attributes, and
    /// [`Datum::Absent`] for an input that is left out. What reads its outputs is lowered in the first prediction.
    pub fn host(function: impl Fn(&HostCall<'_>) -> Result<Vec<Datum>> + Send + Sync + 'static) -> Self {
        Self::typed_host(|op| Ok(vec![Type::Unknown; op.output_count()]), function)
    }

    /// The same with a rule for the outputs' types, so that what reads them is lowered and optimized with the rest.
    /// A size that depends on the data is [`Builder::unknown_size`]. A result of another type is an error.
    pub fn typed_host(
        types: impl Fn(&mut Operator<'_>) -> Lowered<Vec<Type>> + Send + Sync + 'static,
        function: impl Fn(&HostCall<'_>) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Host(Arc::new(move |call| guarded(|| function(call))), Arc::new(move |op| guarded(|| types(op)))))
    }

    pub(crate) fn add_to(self, operators: &mut Operators, domain: &str, name: &str) {
        let mut table = operators.domain(domain);
        match self.0 {
            Kind::Lowering(lower) => table.add(name, move |op| lower(op)),
            Kind::Host(function, types) => {
                // The dot keeps it apart from the built-in host functions, even in the default domain.
                let full_name = format!("{domain}.{name}");
                table.host(&full_name, move |call| function(call));
                table.host(LEFT_OUT, |_| Ok(vec![Datum::Absent]));
                table.add(name, move |op| {
                    let (types, attributes) = (types(op)?, op.forward_all());
                    let inputs = (0..op.input_count()).map(|position| argument(op, position));
                    let inputs = inputs.collect::<Result<Vec<_>>>()?;
                    Ok(op.unfolded_host(&full_name, attributes, &inputs, types)?)
                });
            }
        }
    }
}

impl fmt::Debug for Implementation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Kind::Host(..) = self.0 { "a host function" } else { "a lowering" })
    }
}

fn argument(op: &mut Operator<'_>, position: usize) -> Result<Value> {
    match op.optional_datum(position) {
        Some(value) => Ok(value),
        None => Ok(op.unfolded_host(LEFT_OUT, Attributes::new(), &[], vec![Type::Absent])?[0]),
    }
}

/// A panic becomes an error, which the engine is ready for wherever it calls the user's code.
fn guarded<T, E: From<Error>>(call: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Err(error!(Value, "the registered operator panicked: {}", message.unwrap_or("with no message")).into())
    })
}

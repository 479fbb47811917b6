//! The table of operators and host functions, by name.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use saber::cpu::Team;
use saber::{Array, Datum, Result, error};

use crate::graph::Value;
use crate::lower::{Lowered, Operator, Settings};

/// Shorter tasks even out the threads, and each costs a few hundred cycles to hand over.
const TASK_CYCLES: usize = 20_000;

type Lower = dyn Fn(&mut Operator<'_>) -> Lowered<Vec<Value>> + Send + Sync;

/// Rust code that computes a node's outputs from its inputs, for work that primitives cannot express.
pub type HostFunction = Arc<dyn Fn(&HostCall<'_>) -> Result<Vec<Datum>> + Send + Sync>;

/// The arguments of a host function. They may come from a saved file, so the function checks what it relies on.
#[derive(Debug)]
pub struct HostCall<'a> {
    /// The inputs.
    pub inputs: &'a [Datum],
    /// The attributes that the lowering handed over.
    pub settings: Settings<'a>,
    /// How often this node of this net has run before.
    pub count: u64,
    /// The net's threads.
    pub(crate) team: &'a Team,
}

impl<'a> HostCall<'a> {
    /// An input of any kind.
    pub fn datum(&self, position: usize) -> Result<&'a Datum> {
        self.inputs.get(position).ok_or_else(|| error!(Model, "input {position} is missing"))
    }

    /// An input that is a tensor.
    pub fn tensor(&self, position: usize) -> Result<&'a Array> {
        self.datum(position)?.tensor()
    }

    /// Calls `fill` on the net's threads with the number and the elements of each row of `result`. A row has `length`
    /// elements, and costs about `cycles`.
    pub fn fill_rows<T: Send>(
        &self,
        result: &mut [T],
        [length, cycles]: [usize; 2],
        fill: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (length, rows) = (length.max(1), TASK_CYCLES.div_ceil(cycles.max(1)));
        let tasks: Vec<_> = result.chunks_mut(length.saturating_mul(rows)).map(Mutex::new).enumerate().collect();
        let done = self.team.try_map(&tasks, |(task, part), _| {
            let mut part = part.lock().expect("a panic ends the job");
            part.chunks_mut(length).zip(task * rows..).try_for_each(|(row, number)| fill(number, row))
        });
        done.map(drop)
    }
}

/// What a lowering gives: one value or several.
pub trait Outputs {
    /// The values, in order.
    fn into_values(self) -> Vec<Value>;
}

impl Outputs for Value {
    fn into_values(self) -> Vec<Value> {
        vec![self]
    }
}

impl Outputs for Vec<Value> {
    fn into_values(self) -> Vec<Value> {
        self
    }
}

impl<const N: usize> Outputs for [Value; N] {
    fn into_values(self) -> Vec<Value> {
        self.into()
    }
}

/// The operators that a model may use.
#[derive(Clone)]
pub struct Operators {
    domains: BTreeMap<String, HashMap<String, Arc<Lower>>>,
    host_functions: HashMap<String, HostFunction>,
}

/// Adds operators to one domain.
pub struct Domain<'a> {
    lowerings: &'a mut HashMap<String, Arc<Lower>>,
    host_functions: &'a mut HashMap<String, HostFunction>,
}

impl Domain<'_> {
    /// Adds an operator, or replaces the one of that name.
    pub fn add<O: Outputs>(
        &mut self,
        name: &str,
        lower: impl Fn(&mut Operator<'_>) -> Lowered<O> + Send + Sync + 'static,
    ) {
        // The linker drops the lowerings that no table holds.
        if cfg!(feature = "import") {
            self.lowerings.insert(name.to_owned(), Arc::new(move |op| lower(op).map(O::into_values)));
        }
    }

    /// Adds a host function for lowerings to call. Saved files hold its name, which is shared by all domains.
    pub fn host(&mut self, name: &str, function: impl Fn(&HostCall<'_>) -> Result<Vec<Datum>> + Send + Sync + 'static) {
        self.host_functions.insert(name.to_owned(), Arc::new(function));
    }
}

impl Operators {
    pub(super) fn empty() -> Self {
        Self { domains: BTreeMap::new(), host_functions: HashMap::new() }
    }

    /// Opens a domain for additions. The default one is `""`.
    pub fn domain(&mut self, name: &str) -> Domain<'_> {
        Domain { lowerings: self.domains.entry(name.to_owned()).or_default(), host_functions: &mut self.host_functions }
    }

    /// Adds all that `other` has, in place of what has the same name.
    pub fn adopt(&mut self, other: &Self) {
        other.domains.iter().for_each(|(name, own)| self.domains.entry(name.clone()).or_default().extend(own.clone()));
        self.host_functions.extend(other.host_functions.clone());
    }

    /// The domain and name of every operator.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.domains.iter().flat_map(|(domain, names)| names.keys().map(move |name| (domain.as_str(), name.as_str())))
    }

    pub(crate) fn lowering(&self, domain: &str, name: &str) -> Option<&Lower> {
        self.domains.get(domain)?.get(name).map(|lower| &**lower)
    }

    pub(crate) fn host_function(&self, name: &str) -> Result<HostFunction> {
        self.host_functions.get(name).cloned().ok_or_else(|| {
            error!(
                Unsupported,
                "the model calls the host function {name:?}. Register it with Graph::register_operator."
            )
        })
    }
}

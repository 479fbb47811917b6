//! Runs one formula at once. It is compiled as any graph is, and each thread keeps the programs that it has met.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use saber::device::{Device, Stream};
use saber::{Array, DataType, Datum, Result, Shape, error};
use smallvec::SmallVec;

use super::{Argument, Conditions, Link, Runner, Slot};
use crate::build::Builder;
use crate::graph::{Dim, Type, Value};
use crate::passes;
use crate::plan::{Machine, Program};

/// More keep more shapes ready. A thread that meets yet another starts afresh.
const MOST_PROGRAMS: usize = 512;
/// The same for the memory that they keep between runs.
const MOST_BYTES: usize = 64 << 20;

/// All that a value feeds to a hasher, so that equal keys are equal values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(SmallVec<[u64; 24]>);

impl Hasher for Key {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.0.push(u64::from_ne_bytes(word)));
        rest.iter().for_each(|&byte| self.0.push(byte.into()));
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

/// A function of tensors with one result.
pub struct Formula<'a> {
    /// Its name in messages.
    pub name: &'static str,
    /// Equal only for formulas that build the same.
    pub key: Key,
    /// Adds it to a graph.
    pub build: &'a dyn Fn(&mut Builder, &[Value]) -> Result<Value>,
}

struct Compiled {
    runner: Runner,
    /// The type and shape of the result, if the host writes it and it is known to be large.
    result: Option<(DataType, Shape)>,
}

#[derive(Default)]
struct Programs {
    compiled: HashMap<Key, Compiled>,
    bytes: usize,
    /// A stream of its own keeps a thread's failures from being reported to another.
    streams: Vec<(Device, Box<dyn Stream>)>,
}

thread_local! {
    static PROGRAMS: RefCell<Programs> = RefCell::default();
}

impl Formula<'_> {
    /// Fills the empty `result` on `device`, or else on all cores, and waits for that.
    pub fn run(&mut self, arguments: &[Argument<'_>], device: Option<Device>, result: &mut Slot) -> Result<()> {
        arguments.iter().for_each(|argument| argument.form().ok().hash(&mut self.key));
        device.map(|device| std::ptr::from_ref(device.info())).hash(&mut self.key);
        let done = PROGRAMS.try_with(|programs| programs.borrow_mut().run(self, arguments, device, result));
        done.map_err(|_| error!(State, "the thread is ending"))?
    }

    fn compile(&self, arguments: &[Argument<'_>], device: Option<Device>) -> Result<Compiled> {
        static HOST: LazyLock<Result<Machine>> = LazyLock::new(|| Machine::host(Arc::default(), None));
        let mut builder = Builder::default();
        builder.origin = self.name.into();
        let inputs: Vec<_> = arguments.iter().map(|argument| builder.graph_input(argument.type_of())).collect();
        let result = (self.build)(&mut builder, &inputs).map_err(|error| error.within(self.name))?;
        let known = match builder.type_of(result) {
            Type::Tensor(dtype, dims) if device.is_none() => {
                dims.iter().map(Dim::fixed).collect::<Option<_>>().map(|shape: Shape| (*dtype, shape))
            }
            _ => None,
        };
        let known = known.filter(|(dtype, shape)| dtype.bytes_of(shape) >= Array::LEAST_SPARE_BYTES);
        let graph = passes::optimize(&builder.finish(vec![result]))?;
        let program = Program::compile(&graph, &Machine { device, ..HOST.clone()? })?;
        Ok(Compiled { runner: Runner::new(program), result: known })
    }
}

impl Programs {
    fn run(
        &mut self,
        formula: &Formula<'_>,
        arguments: &[Argument<'_>],
        device: Option<Device>,
        result: &mut Slot,
    ) -> Result<()> {
        let link = device.map(|device| link_to(device, &mut self.streams)).transpose()?;
        if let Some(compiled) = self.compiled.get_mut(&formula.key) {
            return compiled.run(arguments, link, result);
        }
        let mut compiled = formula.compile(arguments, device)?;
        compiled.run(arguments, link, result)?;
        let bytes = compiled.runner.bytes();
        if bytes <= MOST_BYTES {
            if self.compiled.len() == MOST_PROGRAMS || self.bytes + bytes > MOST_BYTES {
                (self.compiled, self.bytes) = Default::default();
            }
            self.bytes += bytes;
            self.compiled.insert(formula.key.clone(), compiled);
        }
        Ok(())
    }
}

fn link_to(device: Device, streams: &mut Vec<(Device, Box<dyn Stream>)>) -> Result<Link<'_>> {
    let position = streams.iter().position(|(known, _)| *known == device).unwrap_or(streams.len());
    if position == streams.len() {
        streams.push((device, device.backend().stream(1)?));
    }
    Ok(Link { device, stream: &*streams[position].1 })
}

impl Compiled {
    fn run(&mut self, arguments: &[Argument<'_>], link: Option<Link<'_>>, result: &mut Slot) -> Result<()> {
        if let Some((dtype, shape)) = &self.result {
            self.runner.swap_output(0, &mut Datum::from(Array::spare(*dtype, shape)?).into());
        }
        link.map_or(Ok(()), |link| link.stream.forget_failures())?;
        let conditions = Conditions { link, ..Conditions::default() };
        let queued = self.runner.run(arguments.len(), &|position| arguments[position], conditions);
        self.runner.swap_output(0, result);
        let Some(link) = link else { return queued };
        let placed = queued.and_then(|()| result.on_device(link).map(drop));
        link.stream.finish().and(placed)
    }
}

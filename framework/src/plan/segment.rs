//! A run of steps on one side, the host or a device, and what binding it takes on either.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use saber::{Array, Context, DataType, Result, bail};

use super::Source;
use super::layout::Layout;
use crate::graph::{Bindings, Dim, Span, Symbol};

/// Steps whose sizes are all known before the first of them runs. Values that stay inside lie in the arena.
pub(crate) struct Segment<K> {
    pub(super) steps: Vec<Step<K>>,
    /// The memory that the steps read and write.
    pub(super) buffers: Vec<Buffer>,
    checks: Vec<Check>,
    /// The symbols that the sizes depend on.
    symbols: Vec<Symbol>,
    /// The data from before the segment that the steps read.
    pub(crate) sources: Vec<Source>,
}

#[derive(Clone)]
pub(super) struct Buffer {
    pub dtype: DataType,
    pub dims: Vec<Dim>,
    /// `None` in the arena.
    pub home: Option<Source>,
    /// The slot whose tensor it takes over as its own start.
    pub extends: Option<usize>,
}

pub(super) struct Step<K> {
    pub task: Task<K>,
    pub inputs: Vec<Layout>,
    pub output: Layout,
    pub origin: Arc<str>,
    /// Once it is in a segment: its position there, and the symbols that its sizes depend on.
    pub number: usize,
    pub symbols: Vec<Symbol>,
}

pub(super) enum Task<K> {
    Table(Table),
    Kernel(K),
}

/// Elements that follow from sizes.
pub(super) enum Table {
    Sizes(Vec<Dim>),
    Iota,
}

/// A condition on sizes that no kernel would notice.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    /// That an expression is zero, without which the first shape does not fit the second.
    Fits(Dim, [Vec<Dim>; 2]),
    /// That a span lies inside an axis of this size.
    Inside(Span, Dim),
}

pub(super) struct Check {
    pub condition: Condition,
    pub origin: Arc<str>,
}

/// The values of a segment's symbols.
pub(crate) type Key = Vec<Option<i64>>;

impl<K> Segment<K> {
    /// Gives the steps their kernels, and a list of only those buffers that they touch.
    pub(super) fn new(
        drafts: Vec<Step<usize>>,
        mut checks: Vec<Check>,
        all_buffers: &[Buffer],
        kernel: impl Fn(usize) -> K,
        has_packed: impl Fn(&K, usize) -> bool,
    ) -> Self {
        let (mut steps, mut buffers, mut symbols, mut sources) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // The new number of each buffer, and whether it is written or listed as a source by now.
        let mut known = HashMap::default();
        for Step { task, mut inputs, mut output, origin, symbols: mut own, .. } in drafts {
            let task = match task {
                Task::Table(table) => Task::Table(table),
                Task::Kernel(number) => Task::Kernel(kernel(number)),
            };
            if let Task::Table(Table::Sizes(elements)) = &task {
                elements.iter().for_each(|dim| dim.collect_symbols(&mut own));
            }
            let written = inputs.len();
            for (operand, layout) in inputs.iter_mut().chain([&mut output]).enumerate() {
                let buffer = &all_buffers[layout.buffer];
                let whole = buffer.dims.iter().filter(|_| operand == written);
                layout.expressions().chain(whole).for_each(|dim| dim.collect_symbols(&mut own));
                let (number, is_there) = known.entry(layout.buffer).or_insert_with(|| {
                    buffers.push(buffer.clone());
                    (buffers.len() - 1, false)
                });
                layout.buffer = *number;
                let is_read =
                    operand < written && !matches!(&task, Task::Kernel(kernel) if has_packed(kernel, operand));
                sources.extend(buffer.home.filter(|_| is_read && !*is_there));
                *is_there |= is_read || operand == written;
            }
            symbols.extend(&own);
            steps.push(Step { task, inputs, output, origin, number: steps.len(), symbols: own });
        }
        let mut seen = HashSet::default();
        checks.retain(|check| seen.insert(check.condition.clone()));
        symbols.sort_unstable();
        symbols.dedup();
        let sizes = buffers.iter().flat_map(|buffer| &buffer.dims);
        sizes
            .chain(checks.iter().flat_map(|check| check.condition.expressions()))
            .for_each(|dim| dim.collect_symbols(&mut symbols));
        Self { steps, buffers, checks, symbols, sources }
    }

    pub(crate) fn key(&self, bindings: &Bindings) -> Key {
        self.symbols.iter().map(|&symbol| bindings.get(symbol)).collect()
    }

    #[inline]
    pub(crate) fn has_key(&self, key: &Key, bindings: &Bindings) -> bool {
        self.symbols.iter().zip(key).all(|(&symbol, &value)| bindings.get(symbol) == value)
    }

    /// Checks the sizes. Gives the steps that read only sizes and constants, and so need to run once, then the others.
    /// Unless results `can_settle`, all are among the others.
    pub(super) fn stages(&self, bindings: &Bindings, can_settle: bool) -> Result<[Vec<&Step<K>>; 2]> {
        for check in &self.checks {
            check.condition.verify(bindings).within(|| &check.origin)?;
        }
        let mut settled: Vec<_> = self
            .buffers
            .iter()
            .map(|buffer| can_settle && matches!(buffer.home, None | Some(Source::Constant(_))))
            .collect();
        for step in &self.steps {
            settled[step.output.buffer] &= step.inputs.iter().all(|input| settled[input.buffer]);
        }
        Ok(<(Vec<_>, Vec<_>)>::into(self.steps.iter().partition(|step| settled[step.output.buffer])))
    }

    /// For each buffer, the position of the last of `steps` that touches it.
    pub(super) fn last_uses(&self, steps: &[&Step<K>]) -> Vec<usize> {
        let mut last_use = vec![0; self.buffers.len()];
        for (position, step) in steps.iter().enumerate() {
            step.inputs.iter().chain([&step.output]).for_each(|layout| last_use[layout.buffer] = position);
        }
        last_use
    }
}

impl Table {
    /// The elements, or nothing for an iota, which may be long.
    pub(super) fn evaluate(&self, bindings: &Bindings) -> Result<Listed> {
        match self {
            Self::Sizes(elements) => elements.iter().map(|dim| dim.evaluate(bindings)).collect::<Result<_>>().map(Some),
            Self::Iota => Ok(None),
        }
        .map(Listed)
    }
}

/// A [`Table`] for one set of sizes.
pub(crate) struct Listed(Option<Vec<i64>>);

impl Listed {
    /// Fills `bytes`, which hold just the table.
    pub(crate) fn write(&self, dtype: DataType, bytes: &mut [u8]) {
        for i in 0..bytes.len() / dtype.size() {
            dtype.store(bytes, i, self.0.as_ref().map_or(i as i64, |elements| elements[i]).into());
        }
    }

    pub(crate) fn to_array(&self, dtype: DataType, shape: &[usize]) -> Result<Array> {
        let mut array = Array::zeroed(dtype, shape)?;
        self.write(dtype, array.bytes_mut()?);
        Ok(array)
    }
}

impl Condition {
    fn expressions(&self) -> Vec<&Dim> {
        match self {
            Self::Fits(difference, _) => vec![difference],
            Self::Inside(span, size) => vec![&span.start, &span.size, size],
        }
    }

    fn verify(&self, bindings: &Bindings) -> Result<()> {
        match self {
            Self::Fits(difference, _) if difference.evaluate(bindings)? == 0 => Ok(()),
            Self::Fits(_, [from, to]) => {
                bail!(Shape, "the shape {:?} does not fit {:?}", bindings.shape(from)?, bindings.shape(to)?)
            }
            Self::Inside(span, size) => span.check(size, bindings),
        }
    }
}

//! Kernels with their arguments, and the check that buffers hold what those reach.

use std::fmt;

use smallvec::SmallVec;

use super::Entry;
use crate::device::{Backend, Block, Step};
use crate::opencl::Context;
use crate::opencl::memory::Buffer;
use crate::{Geometry, Result, element_count, ensure, error};

/// Kernels count in 32 bits, which is twice as fast on a GPU. The margin is for tiles and groups that hang over the
/// end.
const MOST_ELEMENTS: usize = i32::MAX as usize - (1 << 24);

/// Past 65,535 items on an axis, PoCL compiles a kernel again.
const WIDEST_GRID: usize = 60 << 10;

/// A number of elements or of work items, as a kernel takes it.
pub(super) fn countable(count: usize) -> Result<i32> {
    ensure!(
        count <= MOST_ELEMENTS,
        Limit,
        "{count} elements are more than the {MOST_ELEMENTS} of a tensor on a device"
    );
    Ok(count as i32)
}

/// The bytes that a buffer needs for a geometry of elements of `size`.
pub(in crate::opencl) fn bytes_of(geometry: &Geometry, size: usize) -> Result<usize> {
    let extent = geometry.extent().ok_or_else(|| error!(Shape, "a view leaves its tensor"))?;
    countable(extent.max(element_count(&geometry.shape)?))?;
    Ok(extent.saturating_mul(size))
}

/// One kernel, with the arguments that follow its buffers.
pub(in crate::opencl) struct Launch {
    pub entry: Entry,
    pub(super) groups: usize,
    pub arguments: Vec<Vec<i32>>,
    /// It takes only this many of the step's inputs.
    pub inputs: usize,
}

impl Launch {
    pub(super) fn of_groups(entry: &Entry, groups: usize, arguments: Vec<Vec<i32>>) -> Result<Self> {
        countable(groups.saturating_mul(entry.group))?;
        Ok(Self { entry: entry.clone(), groups: groups.max(1), arguments, inputs: usize::MAX })
    }

    /// The items along each axis of a grid that has all the groups.
    pub fn grid(&self) -> [usize; 3] {
        let rows = self.groups.div_ceil(WIDEST_GRID / self.entry.group);
        [self.groups.div_ceil(rows) * self.entry.group, rows, 1]
    }

    pub(super) fn of_items(entry: &Entry, items: usize, arguments: Vec<Vec<i32>>) -> Result<Self> {
        Self::of_groups(entry, items.div_ceil(entry.group), arguments)
    }
}

/// Where the kernels find the second operand.
pub(super) enum Second {
    AsGiven,
    Packed(Block),
    /// In a buffer of this many bytes, which the launch fills first.
    ToPack(Launch, usize),
}

pub(in crate::opencl) struct Bound {
    pub(super) launches: Vec<Launch>,
    pub(super) second: Second,
    /// The bytes of each operand, then of the result.
    pub(super) extents: Vec<usize>,
    pub(super) label: Box<str>,
}

type Enqueue<'a> = &'a dyn Fn(&Launch, (&[&Buffer], &Buffer)) -> Result<()>;

impl Bound {
    pub fn run(
        &self,
        context: &'static Context,
        inputs: &[&Block],
        result: &mut Block,
        enqueue: Enqueue<'_>,
    ) -> Result<()> {
        let mut blocks: SmallVec<[_; 16]> = inputs.into();
        let mut extents = SmallVec::<[_; 16]>::from_slice(&self.extents);
        if let Second::Packed(weights) = &self.second {
            blocks.insert(blocks.len().min(1), weights);
            extents[1] = 0;
        }
        ensure!(blocks.len() + 1 == extents.len(), Shape, "a step is given other operands than it was bound for");
        let result = context.writable(result, extents[blocks.len()])?;
        let mut scratch;
        let mut buffers: SmallVec<[_; 16]> =
            blocks.iter().zip(extents).map(|(block, bytes)| context.readable(block, bytes)).collect::<Result<_>>()?;
        if let Second::ToPack(launch, bytes) = &self.second {
            scratch = context.allocate(*bytes)?;
            let packed = context.writable(&mut scratch, *bytes)?;
            enqueue(launch, (&buffers[1..2], packed))?;
            buffers[1] = packed;
        }
        self.launches
            .iter()
            .try_for_each(|launch| enqueue(launch, (&buffers[..launch.inputs.min(buffers.len())], result)))
    }
}

impl Step for Bound {}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

//! Gathers and scatters, a contiguous run at a time.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::problem::{Memory, Problem, Routine, Split, pieces};
use super::rows::{Rows, memory_order};
use super::vector::{Isa, dispatch};
use super::{Team, transfer};
use crate::plain::resolve_index;
use crate::{Binary, DataType, Geometry, Result};

/// The positions of this many runs are worked out together, one index tensor at a time.
const BATCH: usize = 256;

struct Index {
    rows: Rows,
    dtype: DataType,
    /// The size and stride of the data's axis.
    axis: (usize, isize),
}

/// The runs of a tensor that is walked in order, each paired with the run of the data that the indices name.
struct Runs {
    isa: Isa,
    data: Rows,
    walked: Rows,
    indices: Vec<Index>,
    count: usize,
    /// The elements of each.
    length: usize,
    element_bytes: usize,
}

impl Runs {
    /// The indices are the problem's last operands. `order` nests the axes of the walk.
    fn new(problem: &Problem, axes: &[usize], [data, walked]: [&Geometry; 2], order: &[usize]) -> Result<Self> {
        let (shape, first_index) = (&walked.shape, problem.operands.len() - axes.len());
        let mut passed = Geometry { shape: shape.clone(), ..data.clone() };
        axes.iter().for_each(|&axis| passed.shape[axis] = 1);
        let all = [walked, &passed].into_iter().chain(&problem.operands[first_index..]);
        let all = all
            .map(|geometry| Ok(geometry.broadcast(shape)?.permuted(order.iter().copied())))
            .collect::<Result<Vec<_>>>()?;
        let (mut outer, mut run) = (order.len(), 1);
        while outer > 0
            && all
                .iter()
                .enumerate()
                .all(|(i, geometry)| geometry.strides[outer - 1] == if i < 2 { run as isize } else { 0 })
        {
            outer -= 1;
            run *= all[0].shape[outer];
        }
        let rows = |i: usize| Rows::over(&all[i], 0..outer);
        let index = |(i, &axis): (usize, &usize)| Index {
            rows: rows(2 + i),
            dtype: problem.types[first_index + i],
            axis: (data.shape[axis], data.strides[axis]),
        };
        Ok(Self {
            isa: problem.isa,
            data: rows(1),
            walked: rows(0),
            indices: axes.iter().enumerate().map(index).collect(),
            count: walked.count() / run,
            length: run,
            element_bytes: problem.result_type.size(),
        })
    }

    fn cycles(&self) -> usize {
        self.count * (8 + self.length / 4)
    }

    /// Calls `visit` with the positions of each of `runs` in the data and in the walked tensor, once the indices of its
    /// batch are checked.
    #[inline(always)]
    unsafe fn visit(&self, memory: &Memory<'_>, runs: Range<usize>, visit: impl Fn(isize, isize)) -> Result<()> {
        let (mut list, stride) = ([MaybeUninit::uninit(); BATCH], self.walked.stride());
        for runs in pieces(runs, BATCH) {
            let in_data = self.data.list(runs.clone(), &mut list);
            // SAFETY: the caller's promise.
            unsafe { self.redirect(memory, runs.start, in_data)? };
            for (mut in_walk, in_data) in self.walked.runs(runs.start, in_data) {
                for &mut in_data in in_data {
                    visit(in_data, in_walk);
                    in_walk += stride;
                }
            }
        }
        Ok(())
    }

    /// Adds to the positions of the runs from `first` on what their indices say.
    #[inline(always)]
    unsafe fn redirect(&self, memory: &Memory<'_>, first: usize, positions: &mut [isize]) -> Result<()> {
        let starts = &memory.operands[memory.operands.len() - self.indices.len()..];
        for (&Index { ref rows, dtype, axis }, &start) in self.indices.iter().zip(starts) {
            for (first, positions) in rows.runs(first, positions) {
                // SAFETY: the run lies inside the index tensor.
                unsafe {
                    let (start, count) = (start.offset(first * dtype.size() as isize), positions.len());
                    let is_done = match (dtype, rows.stride()) {
                        (DataType::I64, 1) => shift_all(positions, axis, from_raw_parts(start.cast::<i64>(), count)),
                        (DataType::I32, 1) => shift_all(positions, axis, from_raw_parts(start.cast::<i32>(), count)),
                        _ => false,
                    };
                    if is_done {
                        continue;
                    }
                    // One index may serve the whole run.
                    for (i, positions) in positions.chunks_mut(if rows.stride() == 0 { count } else { 1 }).enumerate() {
                        let element = start.offset(i as isize * rows.stride() * dtype.size() as isize);
                        let index = match dtype {
                            DataType::I64 => *element.cast(),
                            _ => dtype.load(from_raw_parts(element, dtype.size()), 0).i64(),
                        };
                        let offset = resolve_index(index, axis.0)? as isize * axis.1;
                        positions.iter_mut().for_each(|position| *position += offset);
                    }
                }
            }
        }
        Ok(())
    }

    /// Copies each of `runs` from the data to the walked tensor, or else back.
    #[inline(always)]
    unsafe fn copy<const READS_DATA: bool>(
        &self,
        memory: &Memory<'_>,
        runs: Range<usize>,
        (from, to): (*const u8, *mut u8),
    ) -> Result<()> {
        let copier = |size: usize, length: usize| {
            move |in_data: isize, in_walk: isize| {
                let (source, target) = if READS_DATA { (in_data, in_walk) } else { (in_walk, in_data) };
                // SAFETY: the caller's promise.
                unsafe {
                    to.offset(target * size as isize)
                        .copy_from_nonoverlapping(from.offset(source * size as isize), size * length)
                }
            }
        };
        // SAFETY: the caller's promise.
        unsafe {
            match (self.element_bytes, self.length) {
                (4, 1) => self.visit(memory, runs, copier(4, 1)),
                (size, length) => self.visit(memory, runs, copier(size, length)),
            }
        }
    }
}

/// Moves each position along an axis of this size and stride, unless an index is negative or too large.
#[inline(always)]
fn shift_all(positions: &mut [isize], (size, stride): (usize, isize), indices: &[impl Copy + Into<i64>]) -> bool {
    let mut outside = 0;
    for &index in indices {
        outside |= index.into() | (size as i64 - 1).wrapping_sub(index.into());
    }
    let pairs = positions.iter_mut().zip(indices);
    match stride {
        _ if outside < 0 => return false,
        1 => pairs.for_each(|(position, &index)| *position += index.into() as isize),
        _ => pairs.for_each(|(position, &index)| *position += index.into() as isize * stride),
    }
    true
}

struct Gather {
    runs: Runs,
    split: Split,
}

pub(super) fn bind_gather(problem: &Problem, axes: &[usize]) -> Result<Box<dyn Routine>> {
    let runs = Runs::new(problem, axes, [&problem.operands[0], &problem.result], &memory_order(&problem.result))?;
    Ok(Box::new(Gather { split: Split::new(runs.count, runs.cycles(), problem.threads), runs }))
}

impl Routine for Gather {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        // SAFETY: the caller's promise; the indices are checked, and each run of the result belongs to one task.
        self.split.try_run(team, |runs, _| unsafe {
            dispatch!(self.runs.isa, _simd => self.runs.copy::<true>(memory, runs, (memory.operands[0], memory.result)))
        })
    }
}

struct Scatter {
    copy: Box<dyn Routine>,
    runs: Runs,
    adds: bool,
    /// The runs of one slice of the outermost axis if that is not indexed, and else all. No two slices meet.
    slice: usize,
    split: Split,
}

/// Replaces elements of any type, and adds to `f32`.
pub(super) fn bind_scatter(
    problem: &Problem,
    axes: &[usize],
    combine: Option<Binary>,
) -> Result<Option<Box<dyn Routine>>> {
    let Problem { operands, result, result_type, isa, threads, .. } = problem;
    let adds = combine == Some(Binary::Add) && *result_type == DataType::F32;
    if combine.is_some() && !adds {
        return Ok(None);
    }
    let (updates, mut order) = (&operands[1], memory_order(&operands[1]));
    // Updates that meet must come in row-major order.
    if !order.iter().filter(|axis| axes.contains(axis)).is_sorted() {
        order.sort_unstable();
    }
    let runs = Runs::new(problem, axes, [result, updates], &order)?;
    let apart = order.first().filter(|axis| !axes.contains(axis) && runs.count > 1);
    let slices = apart.map_or(1, |&axis| updates.shape[axis]);
    Ok(Some(Box::new(Scatter {
        copy: transfer::copy(&operands[0], result, *result_type, *isa, *threads),
        adds,
        slice: runs.count / slices,
        split: Split::new(slices, runs.cycles(), *threads),
        runs,
    })))
}

impl Routine for Scatter {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy.run(memory, team)? };
        // SAFETY: the same; the indices are checked, and each slice of the result belongs to one task.
        self.split.try_run(team, |slices, _| unsafe {
            let (runs, updates, result) =
                (slices.start * self.slice..slices.end * self.slice, memory.floats(1), memory.output());
            let adder = |length: usize| {
                move |to: isize, from: isize| {
                    let sums = from_raw_parts_mut(result.offset(to), length);
                    sums.iter_mut().zip(from_raw_parts(updates.offset(from), length)).for_each(|(sum, x)| *sum += x);
                }
            };
            dispatch!(self.runs.isa, _simd => match (self.adds, self.runs.length) {
                (false, _) => self.runs.copy::<false>(memory, runs, (memory.operands[1], memory.result)),
                (true, 1) => self.runs.visit(memory, runs, adder(1)),
                (true, length) => self.runs.visit(memory, runs, adder(length)),
            })
        })
    }
}

//! Gathers and scatters, a contiguous run at a time.

use std::mem::MaybeUninit;
use std::ops::Range;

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

    /// Calls `visit` with the byte offsets of each of `runs` in the data and in the walked tensor, once the indices of
    /// its batch are checked.
    #[inline(always)]
    unsafe fn visit(&self, memory: &Memory<'_>, runs: Range<usize>, visit: impl Fn(isize, isize)) -> Result<()> {
        let (mut lists, size) = ([[MaybeUninit::uninit(); BATCH]; 2], self.element_bytes as isize);
        let [in_data, in_walk] = &mut lists;
        for runs in pieces(runs, BATCH) {
            let in_data = self.data.list(runs.clone(), in_data);
            // SAFETY: the caller's promise.
            unsafe { self.redirect(memory, runs.start, in_data)? };
            in_data.iter().zip(&*self.walked.list(runs, in_walk)).for_each(|(a, b)| visit(a * size, b * size));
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
                    let start = start.offset(first * dtype.size() as isize);
                    let any = |i: usize| {
                        let element = start.offset(i as isize * rows.stride() * dtype.size() as isize);
                        dtype.load(std::slice::from_raw_parts(element, dtype.size()), 0).i64()
                    };
                    match (dtype, rows.stride()) {
                        (DataType::I64, 1) => shift(positions, axis, |i| *start.cast::<i64>().add(i)),
                        (DataType::I32, 1) => shift(positions, axis, |i| (*start.cast::<i32>().add(i)).into()),
                        (DataType::I64, stride) => {
                            shift(positions, axis, |i| *start.cast::<i64>().offset(i as isize * stride))
                        }
                        _ => shift(positions, axis, any),
                    }?;
                }
            }
        }
        Ok(())
    }

    /// Copies each of `runs`, from the first pointer that `ends` gives for its offsets to the second.
    #[inline(always)]
    unsafe fn copy(
        &self,
        memory: &Memory<'_>,
        runs: Range<usize>,
        ends: impl Fn(isize, isize) -> (*const u8, *mut u8),
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let copy = |(from, to): (*const u8, *mut u8), bytes: usize| to.copy_from_nonoverlapping(from, bytes);
            match self.length * self.element_bytes {
                4 => self.visit(memory, runs, |a, b| copy(ends(a, b), 4)),
                bytes => self.visit(memory, runs, |a, b| copy(ends(a, b), bytes)),
            }
        }
    }
}

/// Moves each position along an axis of this size and stride. The loop has no branch, so that it is vectorized.
#[inline(always)]
fn shift(positions: &mut [isize], (size, stride): (usize, isize), index: impl Fn(usize) -> i64) -> Result<()> {
    let mut outside = 0;
    for (i, position) in positions.iter_mut().enumerate() {
        let steps = index(i).wrapping_add(if index(i) < 0 { size as i64 } else { 0 });
        outside |= steps | (size as i64 - 1).wrapping_sub(steps);
        *position = position.wrapping_add((steps as isize).wrapping_mul(stride));
    }
    if outside < 0 { (0..positions.len()).try_for_each(|i| resolve_index(index(i), size).map(drop)) } else { Ok(()) }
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
            let (data, result) = (memory.operands[0], memory.result);
            dispatch!(self.runs.isa, _simd => self.runs.copy(memory, runs, |from, to| (data.offset(from), result.offset(to))))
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
            let (updates, result) = (memory.operands[1], memory.result);
            let (runs, length) = (slices.start * self.slice..slices.end * self.slice, self.runs.length);
            let ends = |to: isize, from: isize| (updates.offset(from), result.offset(to));
            let add = |(from, to): (*const u8, *mut u8), length: usize| {
                let sums = std::slice::from_raw_parts_mut(to.cast::<f32>(), length);
                sums.iter_mut()
                    .zip(std::slice::from_raw_parts(from.cast::<f32>(), length))
                    .for_each(|(sum, x)| *sum += x);
            };
            dispatch!(self.runs.isa, _simd => match (self.adds, length) {
                (false, _) => self.runs.copy(memory, runs, ends),
                (true, 1) => self.runs.visit(memory, runs, |to, from| add(ends(to, from), 1)),
                (true, _) => self.runs.visit(memory, runs, |to, from| add(ends(to, from), length)),
            })
        })
    }
}

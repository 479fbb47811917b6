//! Gathers and scatters, a contiguous run at a time.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::problem::{Memory, Problem, Routine, Split, pieces};
use super::rows::{Rows, memory_order};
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
    unsafe fn redirect(&self, memory: &Memory<'_>, first: usize, sources: &mut [isize]) -> Result<()> {
        let starts = &memory.operands[memory.operands.len() - self.indices.len()..];
        for (Index { rows, dtype, axis }, &start) in self.indices.iter().zip(starts) {
            let offset = |position: isize| {
                // SAFETY: the position lies inside the index tensor.
                let index = unsafe {
                    match dtype {
                        DataType::I64 => *start.cast::<i64>().offset(position),
                        DataType::I32 => (*start.cast::<i32>().offset(position)).into(),
                        _ => dtype
                            .load(
                                std::slice::from_raw_parts(
                                    start.offset(position * dtype.size() as isize),
                                    dtype.size(),
                                ),
                                0,
                            )
                            .i64(),
                    }
                };
                resolve_index(index, axis.0).map(|position| position as isize * axis.1)
            };
            for (first, sources) in rows.runs(first, sources) {
                if rows.stride() == 0 {
                    offset(first).map(|offset| sources.iter_mut().for_each(|source| *source += offset))?;
                } else {
                    for (source, i) in sources.iter_mut().zip(0..) {
                        *source += offset(first + i * rows.stride())?;
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// Both must hold a run.
    #[inline(always)]
    unsafe fn copy(&self, from: *const u8, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.length * self.element_bytes {
                4 => to.copy_from_nonoverlapping(from, 4),
                bytes => to.copy_from_nonoverlapping(from, bytes),
            }
        }
    }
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
            self.runs.visit(memory, runs, |from, to| self.runs.copy(data.offset(from), result.offset(to)))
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
            self.runs.visit(memory, slices.start * self.slice..slices.end * self.slice, |to, from| {
                let (from, to) = (updates.offset(from), result.offset(to));
                if !self.adds {
                    return self.runs.copy(from, to);
                }
                let sums = std::slice::from_raw_parts_mut(to.cast::<f32>(), self.runs.length);
                let addends = std::slice::from_raw_parts(from.cast::<f32>(), self.runs.length);
                sums.iter_mut().zip(addends).for_each(|(sum, addend)| *sum += addend);
            })
        })
    }
}

//! Gathers of any element type, a contiguous run at a time.

use std::mem::MaybeUninit;

use super::Team;
use super::problem::{Memory, Problem, Routine, Split, pieces};
use super::rows::{Rows, memory_order};
use crate::plain::resolve_index;
use crate::{DataType, Result};

/// The positions of this many runs are worked out together, one index tensor at a time.
const BATCH: usize = 256;

struct Index {
    rows: Rows,
    dtype: DataType,
    /// The size and stride of the data's axis.
    axis: (usize, isize),
}

struct Gather {
    data: Rows,
    result: Rows,
    indices: Vec<Index>,
    element_bytes: usize,
    run_bytes: usize,
    split: Split,
}

pub(super) fn bind(problem: &mut Problem, axes: &[usize]) -> Result<Box<dyn Routine>> {
    let (shape, order) = (&problem.result.shape, memory_order(&problem.result));
    let mut passed = problem.operands[0].clone();
    axes.iter().for_each(|&axis| passed.shape[axis] = 1);
    let all = [&problem.result, &passed].into_iter().chain(&problem.operands[1..]);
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
    let (data, rows) = (&problem.operands[0], |i: usize| Rows::over(&all[i], 0..outer));
    let index = |(i, &axis): (usize, &usize)| Index {
        rows: rows(2 + i),
        dtype: problem.types[1 + i],
        axis: (data.shape[axis], data.strides[axis]),
    };
    let (runs, element_bytes) = (problem.result.count() / run, problem.result_type.size());
    let split = Split::new(runs, runs * (8 + run / 4), problem.threads);
    let indices = axes.iter().enumerate().map(index).collect();
    Ok(Box::new(Gather {
        data: rows(1),
        result: rows(0),
        indices,
        element_bytes,
        run_bytes: run * element_bytes,
        split,
    }))
}

impl Gather {
    unsafe fn copy(&self, memory: &Memory<'_>, runs: std::ops::Range<usize>) -> Result<()> {
        let mut lists = [[MaybeUninit::uninit(); BATCH]; 2];
        let [sources, targets] = &mut lists;
        let sources = self.data.list(runs.clone(), sources);
        for (Index { rows, dtype, axis }, &start) in self.indices.iter().zip(&memory.operands[1..]) {
            let offset = |position: isize| {
                // SAFETY: the position lies inside the index tensor.
                let index = unsafe {
                    match dtype {
                        DataType::I64 => *start.cast::<i64>().offset(position),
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
            for (first, sources) in rows.runs(runs.start, sources) {
                if rows.stride() == 0 {
                    offset(first).map(|offset| sources.iter_mut().for_each(|source| *source += offset))?;
                } else {
                    for (source, i) in sources.iter_mut().zip(0..) {
                        *source += offset(first + i * rows.stride())?;
                    }
                }
            }
        }
        for (&source, &target) in sources.iter().zip(&*self.result.list(runs, targets)) {
            // SAFETY: the indices were checked, and each run of the result belongs to one task.
            unsafe {
                let size = self.element_bytes as isize;
                let (from, to) = (memory.operands[0].offset(source * size), memory.result.offset(target * size));
                if self.run_bytes == 4 {
                    to.copy_from_nonoverlapping(from, 4)
                } else {
                    to.copy_from_nonoverlapping(from, self.run_bytes)
                }
            }
        }
        Ok(())
    }
}

impl Routine for Gather {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        // SAFETY: the caller's promise.
        self.split.try_run(team, |runs, _| pieces(runs, BATCH).try_for_each(|runs| unsafe { self.copy(memory, runs) }))
    }
}

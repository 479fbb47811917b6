//! Cuts a batch of products into tasks for threads, and each task into blocks for the caches.

use std::ops::Range;
use std::sync::Arc;

use super::Weights;
use super::panels::{Packer, Panels};
use super::tile::{Run, Strip};
use crate::Result;
use crate::cpu::maps::{Epilogue, Fused};
use crate::cpu::problem::{Memory, Problem, Routine, Split};
use crate::cpu::rows::Rows;
use crate::cpu::{Isa, Team};

/// The most rows of one block. More rows spread the cost of fetching a panel, and crowd the second-level cache.
const BLOCK_ROWS: usize = 192;
/// The floats of a panel that are used before the sums are stored. More save stores, and crowd the cache.
const CHUNK_FLOATS: usize = 32 << 10;
/// The rest of an epilogue runs after this many rows, while they are still in the first-level cache.
const BAND_ROWS: usize = 48;

/// What a product or a convolution multiplies.
pub(super) struct Operands {
    /// The positions of the left operand's rows, for all matrices in turn.
    pub left: Rows,
    pub runs: Vec<Run>,
    /// For each matrix of the batch, the number of its right operand.
    pub right: Rows,
    pub matrices: usize,
    pub rows: usize,
    /// Whether the matrices lie side by side in the result, as a convolution's groups do, and not below each other.
    pub side_by_side: bool,
}

enum Right {
    Packed(Arc<Weights>),
    /// Packed on each run, into the scratch at this position.
    Given(Box<Packer>, usize, Split),
}

/// A part of the depth: its first row in a panel, its number of rows, and the runs that it covers.
struct Chunk {
    first: usize,
    depth: usize,
    runs: Range<usize>,
}

pub(super) struct Product {
    isa: Isa,
    operands: Operands,
    right: Right,
    panels: Panels,
    chunks: Vec<Chunk>,
    epilogue: Epilogue,
    /// The result's position, and the length of its rows.
    result: (usize, usize),
    /// Over the tiles of one matrix, and over its panels.
    row_split: Split,
    panel_split: Split,
    /// Whether neighbouring tasks, which one thread takes, share panels and not rows.
    shares_panels: bool,
    split: Split,
}

impl Product {
    pub fn bind(
        problem: &mut Problem,
        mut operands: Operands,
        packer: Packer,
        weights: Option<&Arc<Weights>>,
        epilogue: Epilogue,
    ) -> Result<Box<dyn Routine>> {
        let (panels, threads) = (packer.panels, problem.threads);
        let right = match weights {
            Some(weights) => Right::Packed(weights.clone()),
            None => {
                let split = Split::new(packer.matrices * panels.count, packer.matrices * panels.floats() / 4, threads);
                let place = problem.reserve(&[packer.matrices, panels.floats()])?;
                Right::Given(Box::new(packer), place, split)
            }
        };
        let chunks =
            chunk(&mut operands.runs, panels.depth.div_ceil(panels.depth.div_ceil(CHUNK_FLOATS / panels.width)));

        let (tiles, lanes) = (operands.rows.div_ceil(panels.tile_rows), problem.isa.lanes());
        let vectors = operands.matrices * operands.rows.max(4) * panels.columns.div_ceil(lanes);
        let wanted =
            Split::new(usize::MAX, vectors.saturating_mul(panels.depth / 2 + 2 + epilogue.cost()), threads).tasks;
        let each = wanted.div_ceil(operands.matrices);
        // A thread reads all of one operand and its share of the other, so the larger one is shared out.
        let shares_panels = panels.columns > operands.rows;
        let blocks = tiles.div_ceil(BLOCK_ROWS / panels.tile_rows);
        let (row_parts, panel_parts) = if shares_panels {
            let parts = (1..=each.min(panels.count))
                .rev()
                .find(|parts| panels.count.is_multiple_of(*parts) && parts * 2 > each)
                .unwrap_or(each.min(panels.count));
            (
                if (parts * blocks).is_multiple_of(threads.min(each)) || parts > 2 * threads {
                    blocks
                } else {
                    blocks.next_multiple_of(threads.min(each))
                },
                parts,
            )
        } else {
            let parts = blocks.max(each.min(tiles.div_ceil(8))).next_multiple_of(threads.min(each)).min(tiles);
            (parts, threads.min(each).div_ceil(parts))
        };
        let (row_split, panel_split) = (Split::exactly(tiles, row_parts), Split::exactly(panels.count, panel_parts));
        let units = operands.matrices * row_split.tasks * panel_split.tasks;
        let result =
            (problem.result.offset, panels.columns * if operands.side_by_side { operands.matrices } else { 1 });
        let split = Split::exactly(units, if wanted == 1 { 1 } else { 4 * wanted });
        Ok(Box::new(Self {
            isa: problem.isa,
            operands,
            right,
            panels,
            chunks,
            epilogue,
            result,
            row_split,
            panel_split,
            shares_panels,
            split,
        }))
    }

    /// Multiplies `rows` of one matrix by `panels` of its right operand, which is packed at `right`.
    unsafe fn block(
        &self,
        memory: &Memory<'_>,
        matrix: usize,
        right: *const f32,
        rows: Range<usize>,
        panels: Range<usize>,
    ) {
        let Operands { left, runs, side_by_side, .. } = &self.operands;
        let (first, (result, stride)) = (matrix * self.operands.rows, self.result);
        let (top, edge) =
            if *side_by_side { (rows.start, matrix * self.panels.columns) } else { (first + rows.start, 0) };
        let mut positions = [0; BLOCK_ROWS];
        positions
            .iter_mut()
            .zip(left.positions(first + rows.start..first + rows.end))
            .for_each(|(slot, position)| *slot = position);
        let tiles = rows.len().div_ceil(self.panels.tile_rows);
        for (number, chunk) in self.chunks.iter().enumerate() {
            let (is_last, band) =
                (number + 1 == self.chunks.len(), if self.epilogue.cost() > 0 { BAND_ROWS } else { BLOCK_ROWS });
            for panel in panels.clone() {
                let columns = self.panels.columns_of(panel);
                let columns = edge + columns.start..edge + columns.end;
                let next = if panel + 1 < panels.end || is_last {
                    (panel + 1, if panel + 1 < panels.end { chunk.first } else { 0 })
                } else {
                    (panels.start, chunk.first + chunk.depth)
                };
                let next = self.panels.position(next.0 % self.panels.count, next.1);
                let mut ahead = Strip::prefetch(right.wrapping_add(next), self.panels.width, tiles);
                for (row, positions) in (top..).step_by(band).zip(positions[..rows.len()].chunks(band)) {
                    let fused = self.epilogue.fused(memory, row, columns.start);
                    let strip = Strip {
                        left: memory.floats(0),
                        rows: positions,
                        runs: &runs[chunk.runs.clone()],
                        panel: right.wrapping_add(self.panels.position(panel, chunk.first)),
                        columns: columns.len(),
                        result: memory.output().wrapping_add(result + row * stride + columns.start),
                        stride,
                        resumes: number > 0,
                        fused: if is_last { fused } else { Fused { bias: fused.bias, ..Fused::default() } },
                        ahead,
                    };
                    // SAFETY: the rows, the chunk and the panel lie inside the operands and the result.
                    unsafe {
                        ahead.0 = strip.multiply(self.isa);
                        if is_last {
                            self.epilogue.finish(
                                memory,
                                (strip.result, stride),
                                row..row + positions.len(),
                                columns.clone(),
                            );
                        }
                    }
                }
            }
        }
    }
}

/// Cuts `runs` wherever the depth reaches a multiple of `most`, and groups them by that.
fn chunk(runs: &mut Vec<Run>, most: usize) -> Vec<Chunk> {
    let (mut chunks, mut first) = (Vec::<Chunk>::new(), 0);
    for mut run in std::mem::take(runs) {
        while run.length > 0 {
            if first % most == 0 {
                chunks.push(Chunk { first, depth: 0, runs: runs.len()..runs.len() });
            }
            let (length, last) = (run.length.min(most - first % most), chunks.len() - 1);
            runs.push(Run { length, ..run });
            (chunks[last].depth, chunks[last].runs.end) = (chunks[last].depth + length, runs.len());
            (first, run) = (first + length, Run { offset: run.offset + length as isize, length: run.length - length });
        }
    }
    chunks
}

impl Routine for Product {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (floats, count) = (self.panels.floats(), self.panels.count);
        if let Right::Given(packer, place, split) = &self.right {
            split.run(team, |units, _| {
                for (matrix, panel) in units.map(|unit| (unit / count, unit % count)) {
                    // SAFETY: the scratch has room for every matrix, and each panel belongs to one task.
                    unsafe {
                        packer.pack(
                            memory.floats(1),
                            matrix,
                            panel..panel + 1,
                            memory.scratch().add(place + matrix * floats),
                        )
                    };
                }
            });
        }
        let (row_parts, panel_parts, tile_rows) = (self.row_split.tasks, self.panel_split.tasks, self.panels.tile_rows);
        self.split.run(team, |units, _| {
            let packed = match &self.right {
                Right::Packed(weights) => weights.start(),
                Right::Given(_, place, _) => memory.scratch().wrapping_add(*place),
            };
            for (matrix, part) in units.map(|unit| (unit / (row_parts * panel_parts), unit % (row_parts * panel_parts)))
            {
                let (row_part, panel_part) = if self.shares_panels {
                    (part % row_parts, part / row_parts)
                } else {
                    (part / panel_parts, part % panel_parts)
                };
                let tiles = self.row_split.range(row_part);
                let rows = tiles.start * tile_rows..self.operands.rows.min(tiles.end * tile_rows);
                let right = packed.wrapping_offset(self.operands.right.position(matrix) * floats as isize);
                // SAFETY: the caller's promise; no two units share both rows and panels.
                unsafe { self.block(memory, matrix, right, rows, self.panel_split.range(panel_part)) };
            }
        });
        Ok(())
    }
}

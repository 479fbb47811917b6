//! Cuts a batch of products into tasks for threads, and each task into blocks for the caches.

use std::ops::Range;
use std::sync::Arc;

use super::codes;
use super::dots::Dots;
use super::fixed::Fixed;
use super::panels::{Packer, Panels};
use super::tile::{FEWEST_ROWS, Panel, Run, Strip};
use super::weights::{Form, Weights};
use super::width::Width;
use crate::cpu::maps::{Epilogue, Fused};
use crate::cpu::problem::{Memory, OwnScratch, Problem, Routine, Split, ZeroPoint};
use crate::cpu::rows::Rows;
use crate::cpu::vector::{Flushing, MOST_LANES};
use crate::cpu::{Isa, Team};
use crate::{Arithmetic, Expr, Quantized, Result};

/// The most rows of one block. More rows spread the cost of fetching a panel.
const BLOCK_ROWS: usize = 192;
/// Deep rows make a block shorter, so that its floats stay in the second-level cache from panel to panel.
const BLOCK_FLOATS: usize = 96 << 10;
/// The rest of an epilogue runs after this many rows of the widest panel, while they are still in the first-level
/// cache.
const BAND_ROWS: usize = 48;
const WIDEST_PANEL: usize = 4 * MOST_LANES;
/// The floats of a panel that are used before the sums are stored. More save stores, and crowd the cache.
const CHUNK_FLOATS: usize = 32 << 10;
/// The same for narrow weights, which are widened into the first-level cache.
const WIDENED_FLOATS: usize = 6 << 10;

/// Up to this many rows, tiles widen narrow weights themselves: where that takes the place of multiply-adds, and where
/// it does not. More rows share the cost of widening each weight once.
const MOST_NARROW_ROWS: [usize; 2] = [18, 192];
/// The same for weights in blocks, which take longer to decode.
const MOST_BLOCK_ROWS: usize = 4;
/// How far ahead a single tile fetches its weights.
const LEAD_BYTES: usize = 4096;

/// What a product or a convolution multiplies.
pub(super) struct Operands {
    /// The positions of the left operand's rows, for all matrices in turn.
    pub left: Rows,
    pub runs: Vec<Run>,
    /// The rows of the right operand before the one that the first run meets.
    pub skipped: usize,
    /// The depth of one tap. Every run is whole taps.
    pub tap_depth: usize,
    /// For each matrix of the batch, the number of its right operand.
    pub right: Rows,
    pub matrices: usize,
    pub rows: usize,
    /// Whether the matrices lie side by side in the result, as a convolution's groups do, and not below each other.
    pub side_by_side: bool,
    /// The distance between rows of the result.
    pub pitch: usize,
}

/// Where the panels are.
enum Right {
    Packed(Arc<Weights>),
    /// Narrow or in blocks, and each thread widens one chunk at a time.
    Widened(Arc<Weights>, OwnScratch),
    /// Packed on each run, to this position of the scratch.
    Given(Box<Packer>, usize, Split),
}

/// A part of the depth: its rows in a panel, and the runs that it covers.
struct Chunk {
    depth: Range<usize>,
    runs: Range<usize>,
}

/// How one matrix of the result is cut into blocks.
struct Grid {
    /// Over its tiles, and over its panels.
    rows: Split,
    panels: Split,
    /// Whether neighbouring blocks, which one thread takes, share a panel and not rows.
    shares_panels: bool,
}

impl Grid {
    /// Blocks that `crew` threads can share evenly, in about `tasks` tasks.
    fn new(rows: usize, panels: &Panels, crew: usize, tasks: usize) -> Self {
        let tiles = rows.div_ceil(panels.tile_rows);
        let blocks = tiles.div_ceil((BLOCK_FLOATS / panels.depth).clamp(BAND_ROWS, BLOCK_ROWS) / panels.tile_rows);
        // A thread reads all of one operand and its share of the other, so the larger one is shared out.
        let shares_panels = panels.columns > rows;
        let (row_parts, panel_parts) = if shares_panels {
            let is_even =
                |parts: &usize| (parts * panels.count).is_multiple_of(crew) || parts * panels.count >= 8 * crew;
            ((blocks..).find(is_even).unwrap_or(blocks), panels.count)
        } else {
            let parts = blocks.max(tasks.min(rows / BAND_ROWS)).next_multiple_of(crew);
            (parts, crew.div_ceil(parts.min(tiles)))
        };
        Self {
            rows: Split::exactly(tiles, row_parts),
            panels: Split::exactly(panels.count, panel_parts),
            shares_panels,
        }
    }

    fn blocks(&self) -> usize {
        self.rows.tasks * self.panels.tasks
    }

    /// The tiles and the panels of a block.
    fn block(&self, block: usize) -> (Range<usize>, Range<usize>) {
        let (rows, panels) = (self.rows.tasks, self.panels.tasks);
        let (row, panel) =
            if self.shares_panels { (block % rows, block / rows) } else { (block / panels, block % panels) };
        (self.rows.range(row), self.panels.range(panel))
    }
}

pub(super) struct Product {
    isa: Isa,
    operands: Operands,
    right: Right,
    panels: Panels,
    chunks: Vec<Chunk>,
    /// Absent where the sums of codes are the result.
    epilogue: Option<Epilogue>,
    zero_point: Option<ZeroPoint>,
    /// The floats of one packed matrix.
    matrix_floats: usize,
    /// Where each thread keeps a band of sums that the result cannot hold.
    room: Option<OwnScratch>,
    /// The result's position.
    result: usize,
    grid: Grid,
    /// Over the blocks of all matrices.
    split: Split,
}

impl Product {
    pub fn bind(
        problem: &mut Problem,
        mut operands: Operands,
        packer: Packer,
        weights: Option<&Arc<Weights>>,
        (expr, shape, order): (&Expr, &[usize], &[usize]),
    ) -> Result<Box<dyn Routine>> {
        let (panels, threads, isa, zero_point) = (packer.panels, problem.threads, problem.isa, problem.zero_point);
        let epilogue = Epilogue::new(problem, expr, 2, (shape, order), true)?;
        if let Some(weights) = weights.filter(|weights| Dots::pays(isa, &operands, &panels, weights)) {
            return Ok(Box::new(Dots::new(problem, operands, &panels, weights, epilogue)));
        } else if let Some(weights) = weights.filter(|weights| Fixed::applies(isa, &operands, weights)) {
            return Ok(Box::new(Fixed::new(problem, &operands, weights, epilogue)?));
        }
        let epilogue = Some(epilogue).filter(|_| zero_point.is_none() || !expr.is_identity());
        let room = epilogue.as_ref().filter(|epilogue| epilogue.needs_room());
        let room = room.map(|_| problem.reserve_each(BAND_ROWS * WIDEST_PANEL)).transpose()?;
        let matrix_floats = if zero_point.is_some() { codes::floats_with_sums(&panels) } else { panels.floats() };
        let right = match weights.cloned() {
            Some(weights) if is_worth_widening(&weights, operands.rows, isa) => {
                Right::Widened(weights, problem.reserve_each(WIDENED_FLOATS)?)
            }
            Some(weights) => Right::Packed(weights),
            None => {
                let units = if packs_by_rows(&packer, zero_point) { panels.depth } else { panels.count };
                let split = Split::new(packer.matrices * units, packer.matrices * panels.floats() / 4, threads);
                let place = problem.reserve(&[packer.matrices, matrix_floats])?;
                Right::Given(Box::new(packer), place, split)
            }
        };
        let deepest = if let Right::Widened(..) = right { WIDENED_FLOATS } else { CHUNK_FLOATS } / panels.width;
        let deepest = if zero_point.is_some() { panels.depth } else { deepest };
        let even = panels.depth.div_ceil(panels.depth.div_ceil(deepest));
        let chunks = chunk(&mut operands.runs, even.next_multiple_of(Quantized::ROWS_IN_STEP));
        let vectors = operands.matrices * operands.rows.max(FEWEST_ROWS) * panels.columns.div_ceil(isa.lanes());
        let cycles = vectors.saturating_mul(panels.depth / 2 + 2 + epilogue.as_ref().map_or(0, Epilogue::cost));
        let tasks = Split::new(usize::MAX, cycles, threads).tasks.div_ceil(operands.matrices);
        let grid = Grid::new(operands.rows, &panels, tasks.min(threads), tasks);
        let split = Split::new(operands.matrices * grid.blocks(), cycles, threads);
        let result = problem.result.offset;
        Ok(Box::new(Self {
            isa,
            operands,
            right,
            panels,
            chunks,
            epilogue,
            zero_point,
            matrix_floats,
            room,
            result,
            grid,
            split,
        }))
    }

    /// Some rows of a panel of the matrix that starts at `matrix`, and what to fetch while `tiles` use them.
    #[inline]
    unsafe fn fetch(
        &self,
        memory: &Memory<'_>,
        (matrix, panel, rows): (usize, usize, Range<usize>),
        tiles: usize,
        thread: usize,
    ) -> (Panel<'_>, (*const u8, usize)) {
        let (position, pitch) = (matrix + self.panels.position(panel, rows.start), self.panels.pitch(panel));
        let count = rows.len() * pitch;
        // One tile reads as fast as the weights arrive. A whole chunk ahead would also fetch those of other threads.
        let ahead = |start: *const u8, size: usize| match tiles {
            1 if self.isa.is_amd() => (start, 0),
            1 => Strip::prefetch(start.wrapping_add(LEAD_BYTES), pitch * size, tiles),
            _ => Strip::prefetch(start.wrapping_add(count * size), pitch * size, tiles),
        };
        let words = |all: *const f32| {
            let (start, sums) = (all.wrapping_add(position).cast(), matrix + codes::sums_position(&self.panels, panel));
            let panel = self.zero_point.map_or(Panel::Floats(start, Width::Single), |zero| {
                // SAFETY: the caller's promise.
                let sums = (all.wrapping_add(sums).cast(), unsafe { zero.read(memory) });
                Panel::Codes { start, sums, converts: self.epilogue.is_some() }
            });
            (panel, ahead(start, size_of::<f32>()))
        };
        let (weights, widened) = match &self.right {
            Right::Given(_, place, _) => return words(memory.scratch().wrapping_add(*place)),
            Right::Packed(weights) => (weights, None),
            Right::Widened(weights, place) => (weights, Some(place.of(memory, thread))),
        };
        // SAFETY: the chunk lies inside the weights, and fits the thread's own scratch.
        unsafe {
            match (&weights.form, widened) {
                (Form::Codes(all), _) => words(all.start().cast()),
                (Form::Floats(floats), None) => {
                    (Panel::Floats(floats.at(position), floats.width), ahead(floats.at(position), floats.width.bytes()))
                }
                (Form::Floats(floats), Some(to)) => {
                    floats.widen(self.isa, position, count, to);
                    (Panel::of(to), Strip::prefetch(floats.at(position + count).wrapping_add(count), pitch, tiles))
                }
                (Form::Blocks(blocks), None) => (Panel::Blocks(blocks, panel), (std::ptr::null(), 0)),
                (Form::Blocks(blocks), Some(to)) => {
                    blocks.widen(self.isa, panel, rows, to);
                    (Panel::of(to), (to.cast_const().cast(), 0))
                }
            }
        }
    }

    unsafe fn block(&self, memory: &Memory<'_>, matrix: usize, block: usize, thread: usize) {
        let (Operands { left, runs, right, side_by_side, skipped, .. }, (tiles, panels)) =
            (&self.operands, self.grid.block(block));
        let rows = tiles.start * self.panels.tile_rows..self.operands.rows.min(tiles.end * self.panels.tile_rows);
        let (first, result, stride) = (matrix * self.operands.rows, self.result, self.operands.pitch);
        let (top, edge) =
            if *side_by_side { (rows.start, matrix * self.panels.columns) } else { (first + rows.start, 0) };
        let (packed, band) = (
            right.position(matrix) as usize * self.matrix_floats,
            if self.epilogue.as_ref().is_some_and(|epilogue| epilogue.cost() > 0 || epilogue.needs_room()) {
                BAND_ROWS * (WIDEST_PANEL / self.panels.width)
            } else {
                BLOCK_ROWS
            },
        );
        let mut positions = [std::mem::MaybeUninit::uninit(); BLOCK_ROWS];
        let positions = left.list(first + rows.start..first + rows.end, &mut positions);
        for panel in panels {
            let columns = self.panels.columns_of(panel);
            let columns = edge + columns.start..edge + columns.end;
            for Chunk { depth, runs: covered } in &self.chunks {
                let epilogue = self.epilogue.as_ref().filter(|_| covered.end == runs.len());
                // SAFETY: the rows, the chunk and the panel lie inside the operands and the result.
                unsafe {
                    let chunk = (packed, panel, skipped + depth.start..skipped + depth.end);
                    let (start, mut ahead) = self.fetch(memory, chunk, tiles.len(), thread);
                    for (row, rows) in (top..).step_by(band).zip(positions.chunks(band)) {
                        let (result, stride) = match self.room {
                            Some(room) => (room.of(memory, thread), self.panels.width),
                            None => (memory.output().add(result + row * stride + columns.start), stride),
                        };
                        let strip = Strip {
                            left: memory.floats(0),
                            rows,
                            runs: &runs[covered.clone()],
                            panel: start,
                            columns: columns.len(),
                            result,
                            stride,
                            resumes: depth.start > 0,
                            fused: epilogue
                                .map_or_else(Fused::default, |epilogue| epilogue.fused(memory, row, columns.start)),
                            ahead,
                        };
                        // A recurrent state decays to subnormal numbers in silence.
                        let flushing = (!self.isa.is_amd()).then(|| Flushing::start());
                        ahead.0 = strip.multiply(self.isa);
                        flushing.into_iter().for_each(Flushing::end);
                        if let Some(epilogue) = epilogue {
                            epilogue.finish(memory, (strip.result, stride), row..row + rows.len(), columns.clone());
                        }
                    }
                }
            }
        }
    }
}

fn is_worth_widening(weights: &Weights, rows: usize, isa: Isa) -> bool {
    match &weights.form {
        Form::Floats(floats) if floats.width == Width::Half && (isa.is_amd() || isa.2 == Arithmetic::Halves) => false,
        Form::Floats(floats) => floats.width != Width::Single && rows > MOST_NARROW_ROWS[usize::from(isa.is_amd())],
        Form::Codes(_) => false,
        Form::Blocks(_) => rows > MOST_BLOCK_ROWS,
    }
}

/// Cuts `runs` wherever the depth reaches a multiple of `most`, and groups them by that.
fn chunk(runs: &mut Vec<Run>, most: usize) -> Vec<Chunk> {
    let (mut chunks, mut depth) = (Vec::<Chunk>::new(), 0);
    for mut run in std::mem::take(runs) {
        while run.length > 0 {
            if depth % most == 0 {
                chunks.push(Chunk { depth: depth..depth, runs: runs.len()..runs.len() });
            }
            let (length, last) = (run.length.min(most - depth % most), chunks.len() - 1);
            runs.push(Run { length, ..run });
            (depth, run) = (depth + length, Run { offset: run.offset + length as isize, length: run.length - length });
            (chunks[last].depth.end, chunks[last].runs.end) = (depth, runs.len());
        }
    }
    chunks
}

/// Whether the tasks that pack a given operand take rows, and not panels.
fn packs_by_rows(packer: &Packer, zero_point: Option<ZeroPoint>) -> bool {
    zero_point.is_none() && packer.has_contiguous_rows()
}

impl Routine for Product {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (panels, blocks) = (&self.panels, self.grid.blocks());
        if let Right::Given(packer, place, split) = &self.right
            && packs_by_rows(packer, self.zero_point)
        {
            split.run(team, |rows, _| {
                for matrix in rows.start / panels.depth..rows.end.div_ceil(panels.depth) {
                    let (top, start) =
                        (matrix * panels.depth, memory.scratch().wrapping_add(place + matrix * self.matrix_floats));
                    let rows = rows.start.saturating_sub(top)..panels.depth.min(rows.end - top);
                    // SAFETY: the scratch has room for every matrix, and each row belongs to one task.
                    unsafe { packer.pack_rows(memory.floats(1), matrix, rows, start) };
                }
            });
        } else if let Right::Given(packer, place, split) = &self.right {
            split.run(team, |units, _| {
                for (matrix, panel) in units.map(|unit| (unit / panels.count, unit % panels.count)) {
                    let start = memory.scratch().wrapping_add(place + matrix * self.matrix_floats);
                    // SAFETY: the scratch has room for every matrix, and each panel belongs to one task.
                    unsafe {
                        packer.pack(memory.floats(1), matrix, panel, start.add(panels.position(panel, 0)));
                        if self.zero_point.is_some() {
                            codes::sum_columns(self.isa, panels, panel, start);
                        }
                    }
                }
            });
        }
        self.split.run(team, |units, thread| {
            // SAFETY: the caller's promise; no two blocks overlap.
            units.for_each(|unit| unsafe { self.block(memory, unit / blocks, unit % blocks, thread) });
        });
        Ok(())
    }
}

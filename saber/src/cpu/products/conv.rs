//! A convolution's operands, in the driver's terms: each pixel of the result is a row, and each tap a run.

use std::convert::Infallible;
use std::sync::Arc;

use super::driver::{Operands, Product};
use super::panels::Packer;
use super::tile::Run;
use super::{Weights, codes, doubles, winograd};
use crate::cpu::Isa;
use crate::cpu::problem::{Problem, Routine, innermost};
use crate::cpu::rows::Rows;
use crate::{DataType, Expr, Geometry, Result, Shape, Window, for_each_index};

pub(super) fn packer(weights: &Geometry, groups: usize, isa: Isa) -> Packer {
    Packer::new(&as_matrices(weights, groups), 1, isa)
}

/// Each group's filters as a matrix of `[taps.., channels]` by filters.
fn as_matrices(weights: &Geometry, groups: usize) -> Geometry {
    let (mut grouped, filters) =
        (weights.permuted([0].into_iter().chain(2..weights.rank()).chain([1, 0])), weights.shape[0] / groups);
    (grouped.shape[0], grouped.strides[0]) = (groups, weights.strides[0] * filters as isize);
    grouped.shape[weights.rank()] = filters;
    grouped
}

pub(in crate::cpu) fn bind<'a>(
    problem: &mut Problem,
    window: &Window,
    groups: usize,
    epilogue: &Expr,
    weights: Option<&'a Arc<Weights>>,
) -> Result<Box<dyn Routine>> {
    let choose = |weights: &'a Arc<Weights>| {
        Some((weights, winograd::choose(problem.isa, window, groups, weights, &problem.result.shape)?))
    };
    let direct = |problem: &mut Problem| bind_direct(problem, window, groups, epilogue, weights);
    match weights.and_then(choose) {
        Some((weights, choice)) if choice.is_square => {
            winograd::bind::<true>(problem, window, epilogue, weights, direct)
        }
        Some((weights, _)) => winograd::bind::<false>(problem, window, epilogue, weights, direct),
        None => direct(problem),
    }
}

fn bind_direct(
    problem: &mut Problem,
    window: &Window,
    groups: usize,
    epilogue: &Expr,
    weights: Option<&Arc<Weights>>,
) -> Result<Box<dyn Routine>> {
    let (rank, (result, pitch)) = (problem.result.rank(), problem.spaced_result_rows(1)?);
    let (order, spatial, mut kernel) = (innermost(rank, 1), 0..rank - 2, Shape::from(&window.kernel[..]));
    let (mut padded, mut starts) = (problem.operands[0].shape.clone(), Shape::from_elem(0, rank));
    let mut skipped = 0;
    for axis in spatial.clone() {
        let (size, before, dilation) =
            (padded[2 + axis], window.pads(axis, padded[2 + axis])[0], window.dilations[axis]);
        let last = (result.shape[1 + axis] - 1) * window.strides[axis];
        // On a small image, the outer taps may meet only padding. Those of the first axis are whole rows of the
        // weights, but the sums of the columns of codes count them all.
        let meeting =
            before.saturating_sub(last).div_ceil(dilation)..(before + size).div_ceil(dilation).min(kernel[axis]);
        let taps =
            if axis == 0 && problem.zero_point.is_none() && !meeting.is_empty() && meeting.start * dilation <= before {
                meeting
            } else {
                0..kernel[axis]
            };
        (kernel[axis], starts[2 + axis]) = (taps.len(), before - taps.start * dilation);
        padded[2 + axis] = (starts[2 + axis] + size).max(last + (taps.len() - 1) * dilation + 1);
        skipped = skipped * window.kernel[axis] + taps.start;
    }
    if problem.zero_point.is_some() {
        codes::arrange(problem, 0, (1, groups), (&padded, &starts))?;
        codes::arrange_weights(problem, 1, weights.is_some())?;
    } else if padded == problem.operands[0].shape {
        problem.make_contiguous(0, 1)?;
    } else {
        problem.stage_padded(0, &order, &padded, &starts)?;
    }

    let (input, channels) = (&problem.operands[0], problem.operands[1].shape[1]);
    let mut runs = Vec::<Run>::new();
    let Ok(()) = for_each_index(&kernel, |tap| {
        let offset =
            spatial.clone().map(|axis| (tap[axis] * window.dilations[axis]) as isize * input.strides[2 + axis]).sum();
        match runs.last_mut() {
            Some(run) if run.offset + run.length as isize == offset => run.length += channels,
            _ => runs.push(Run { offset, length: channels }),
        }
        Ok::<_, Infallible>(())
    });
    let strides = spatial.clone().map(|axis| input.strides[2 + axis].wrapping_mul(window.strides[axis] as isize));
    let windows = Geometry {
        shape: [groups].iter().chain(&result.shape[..rank - 1]).copied().collect(),
        strides: [channels as isize, input.strides[0]].into_iter().chain(strides).collect(),
        offset: input.offset,
    };
    let (left, right) = (Rows::over(&windows, 0..rank), Rows::over(&Geometry::dense(&[groups]), 0..1));
    let (rows, skipped) = (windows.count() / groups, skipped * channels);
    let operands =
        Operands { left, runs, skipped, tap_depth: channels, right, matrices: groups, rows, side_by_side: true, pitch };
    if problem.types[0] == DataType::F64 {
        return doubles::bind(problem, operands, as_matrices(&problem.operands[1], groups), 1);
    }
    let (packer, shape) = (packer(&problem.operands[1], groups, problem.isa), problem.result.shape.clone());
    Product::bind(problem, operands, packer, weights, (epilogue, &shape, &order))
}

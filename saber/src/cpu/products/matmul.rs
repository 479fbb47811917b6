//! A matrix product's operands, in the driver's terms.

use std::sync::Arc;

use super::driver::{Operands, Product};
use super::panels::Packer;
use super::tile::Run;
use super::{Weights, codes, doubles};
use crate::cpu::Isa;
use crate::cpu::problem::{Problem, Routine};
use crate::cpu::rows::Rows;
use crate::{DataType, Expr, Geometry, Result, Shape};

pub(super) fn packer(right: &Geometry, isa: Isa) -> Packer {
    Packer::new(right, right.rank() - 2, isa)
}

/// For each index of `batch`, the number of the matrix of `operand` that is broadcast to it.
pub(super) fn matrix_numbers(operand: &Geometry, batch: &[usize]) -> Result<Rows> {
    Ok(Rows::over(&Geometry::dense(&operand.shape[..operand.rank() - 2]).broadcast(batch)?, 0..batch.len()))
}

/// The rows of `left`, broadcast to those of `result`.
pub(super) fn left_rows(left: &Geometry, result: &Geometry) -> Result<Rows> {
    Ok(Rows::of(&left.broadcast(&[&result.shape[..result.rank() - 1], &left.shape[left.rank() - 1..]].concat())?))
}

pub(in crate::cpu) fn bind(
    problem: &mut Problem,
    epilogue: &Expr,
    weights: Option<&Arc<Weights>>,
) -> Result<Box<dyn Routine>> {
    let rank = problem.result.rank();
    let (left, right) = (problem.operands[0].shape.clone(), problem.operands[1].shape.clone());
    if problem.zero_point.is_none() {
        problem.make_contiguous(0, left.len() - 1)?;
    } else {
        codes::arrange(problem, 0, (left.len() - 1, 1), (&left, &[]))?;
        codes::arrange_weights(problem, right.len() - 2, weights.is_some())?;
    }
    let ((result, pitch), packer) = (problem.spaced_result_rows(rank - 1)?, packer(&problem.operands[1], problem.isa));
    // The leading axes that share one right operand are all rows of one product.
    let repeated = Geometry::dense(&problem.operands[1].shape).broadcast(
        &[&result.shape[..rank - 2], &problem.operands[1].shape[problem.operands[1].rank() - 2..]].concat(),
    )?;
    let distinct = (0..rank - 2).rfind(|&axis| repeated.strides[axis] != 0).map_or(0, |axis| axis + 1);
    let mut batch = Shape::from(&result.shape[..rank - 2]);
    batch[distinct..].fill(1);
    let operands = Operands {
        left: left_rows(&problem.operands[0], &result)?,
        runs: vec![Run { offset: 0, length: packer.panels.depth }],
        right: matrix_numbers(&problem.operands[1], &batch)?,
        matrices: batch.iter().product(),
        rows: result.shape[distinct..rank - 1].iter().product(),
        skipped: 0,
        tap_depth: packer.panels.depth,
        side_by_side: false,
        pitch,
    };
    if problem.types[0] == DataType::F64 {
        return doubles::bind(problem, operands, problem.operands[1].clone(), right.len() - 2);
    }
    Product::bind(problem, operands, packer, weights, (epilogue, &result.shape, &(0..rank).collect::<Shape>()))
}

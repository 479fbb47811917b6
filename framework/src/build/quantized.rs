//! Constant floats that stand for integer codes.
//!
//! Such a constant is an ordinary `f32` one to whatever does not ask. The rules for integers, the kernels and the saved
//! format do ask, and so never hold it as floats.

use std::ops::Range;

use parser::{Source, Weight};
use saber::DataType::{self, F32};
use saber::{Array, Result, ensure, error};

use super::Builder;
use crate::graph::{Dim, Op, Value};

/// `(codes - zeros) * scales`
#[derive(Debug)]
pub(crate) struct Quantized {
    /// Integers of at most 8 bits.
    pub codes: Weight,
    /// `f32` of the same rank. Each serves an equal part of each axis.
    pub scales: Weight,
    /// `f32` of the same shape as the scales.
    pub zeros: Weight,
    floats: Weight,
}

impl Quantized {
    /// The folds between the codes and the floats.
    const FOLDS: usize = 3;

    pub fn weight([codes, scales, zeros]: [Weight; 3]) -> Result<Weight> {
        let fits = codes.dtype().is_code()
            && [scales.dtype(), zeros.dtype()] == [F32; 2]
            && scales.shape() == zeros.shape()
            && scales.shape().len() == codes.shape().len();
        ensure!(
            fits,
            Type,
            "{} {:?} cannot be quantized with scales of {:?}",
            codes.dtype(),
            codes.shape(),
            scales.shape()
        );
        let mut builder = Builder::default();
        let parts = [&codes, &scales, &zeros].map(|part| builder.weight(part.clone()));
        let floats = builder.spelled_out(parts)?;
        let floats = builder.as_weight(floats).ok_or_else(|| error!(Shape, "the scales outgrow their codes"))?.clone();
        let shape = floats.shape().to_vec();
        Ok(Weight::lazy(F32, &shape, Self { codes, scales, zeros, floats }))
    }

    pub fn parts(&self) -> [Weight; 3] {
        [self.codes.clone(), self.scales.clone(), self.zeros.clone()]
    }

    pub fn load(&self) -> Result<saber::Quantized> {
        Ok(saber::Quantized { codes: self.codes.load()?, scales: self.scales.load()?, zeros: self.zeros.load()? })
    }
}

impl Source for Quantized {
    fn read(&self, _: DataType, _: &[usize]) -> Result<Array> {
        self.floats.load()
    }

    fn slab_axis(&self, _: &[usize]) -> Option<usize> {
        self.floats.slab_axis()
    }

    fn read_slab(&self, _: DataType, _: &[usize], range: Range<usize>) -> Result<Array> {
        self.floats.load_slab(range)
    }
}

impl Builder {
    /// `(codes - zeros) * scales` as `f32`. Along each axis, the scales and the zeros are broadcast, or else each
    /// serves an equal part.
    pub fn dequantize(&mut self, [codes, scales, zeros]: [Value; 3]) -> Result<Value> {
        let is_constant = [codes, scales, zeros].iter().all(|&part| self.as_weight(part).is_some());
        let pending = self.pending_folds.get(&codes).copied().unwrap_or(0) + Quantized::FOLDS;
        let is_weight = is_constant && self.dtype(codes).is_code() && pending <= super::fold::MOST_PENDING;
        if !is_weight || self.rank(codes) < self.rank(scales).max(self.rank(zeros)).max(2) {
            return self.spelled_out([codes, scales, zeros]);
        }
        let dims =
            crate::graph::broadcast(&[&vec![1.into(); self.rank(codes)], &self.dims(scales), &self.dims(zeros)])?;
        let mut parts = [codes, scales, zeros];
        for parameter in &mut parts[1..] {
            *parameter = self.cast(*parameter, F32)?;
            *parameter = self.expand(*parameter, &dims[..])?;
        }
        let [Some(codes), Some(scales), Some(zeros)] = parts.map(|part| self.as_weight(part).cloned()) else {
            return self.spelled_out(parts);
        };
        let value = self.constant(Quantized::weight([codes, scales.load()?.into(), zeros.load()?.into()])?);
        self.pending_folds.insert(value, pending);
        Ok(value)
    }

    fn spelled_out(&mut self, mut parts: [Value; 3]) -> Result<Value> {
        let dims = self.dims(parts[0]);
        for (axis, size) in dims.iter().enumerate().rev() {
            let from_end = self.rank(parts[0]) - axis;
            let blocks = self.dims(parts[1]).into_iter().nth_back(from_end - 1).and_then(|blocks| blocks.fixed());
            let Some((size, blocks)) = size.fixed().zip(blocks).filter(|&(size, blocks)| (2..size).contains(&blocks))
            else {
                continue;
            };
            for part in &mut parts {
                let mut split = self.dims(*part);
                if let Some(own) = split.len().checked_sub(from_end) {
                    let within = if split[own].is(size as i64) { size / blocks } else { 1 };
                    split.splice(own..=own, [&split[own] / within, Dim::from(within)]);
                    *part = self.reshape(*part, split)?;
                }
            }
        }
        let floats = self.map(parts, |[code, scale, zero]| (code.cast(F32) - zero.cast(F32)) * scale.cast(F32))?;
        if self.rank(parts[0]) == dims.len() { Ok(floats) } else { self.reshape(floats, dims) }
    }

    pub(crate) fn as_quantized(&self, value: Value) -> Option<&Quantized> {
        self.as_weight(value)?.source()
    }

    /// The transpose of such a constant is one again.
    pub(super) fn transpose_quantized(&mut self, op: &Op, x: Value) -> Result<Option<Value>> {
        let Some(parts) = self.as_quantized(x).filter(|_| matches!(op, Op::Transpose(_))).map(Quantized::parts) else {
            return Ok(None);
        };
        let parts = parts.map(|part| self.constant(part));
        self.pending_folds.insert(parts[0], self.pending_folds.get(&x).copied().unwrap_or(0));
        let [codes, scales, zeros] = parts.map(|part| self.add(op.clone(), &[part]));
        self.dequantize([codes?, scales?, zeros?]).map(Some)
    }
}

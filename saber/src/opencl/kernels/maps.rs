//! Maps, copies and running results.

use super::source::{Draft, Request, bits_of};
use super::walk::{Frame, axes_of, count, following, most_axes, starts};
use super::{Entry, Launch, Routine, expression};
use crate::opencl::Context;
use crate::{Binary, Expr, Geometry, Result, ensure};

pub(super) struct Map {
    entry: Entry,
    frame: Frame,
    vector: usize,
}

impl Map {
    pub fn new(request: &Request<'_>, expr: &Expr) -> Result<Self> {
        match request.operands {
            [only] if expr.is_identity() => Self::copy(request.context, only.dtype.size(), most_axes(request.operands)),
            _ => Self::compile(request.context, request.draft(1), expr),
        }
    }

    pub fn copy(context: &Context, size: usize, axes: usize) -> Result<Self> {
        let bits = bits_of(size);
        Self::compile(context, Draft::new("copy", vec![bits], bits, axes, 1), &Expr::identity(bits))
    }

    fn compile(context: &Context, draft: Draft, expr: &Expr) -> Result<Self> {
        let (frame, vector) = (draft.frame, context.tuning.vector);
        Ok(Self { entry: context.compile_plain(&draft.epilogue(expr), include_str!("cl/map.cl"))?, frame, vector })
    }

    pub fn launch(&self, operands: &[Geometry], result: &Geometry) -> Result<Launch> {
        let (frame, all) = (self.frame, operands.iter().chain([result]));
        let mut runs = following(axes_of(&result.shape, all.clone()), frame.result());
        let line = frame.cut_line(&mut runs, self.vector);
        Launch::of_items(
            &self.entry,
            count(&runs),
            vec![frame.places(&starts(all)), frame.walk(runs)?, frame.axis(&line)?],
        )
    }
}

impl Routine for Map {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        Ok(vec![self.launch(operands, result)?])
    }
}

/// A strided copy of elements of `size` bytes, outside any net.
pub(in crate::opencl) fn copy(context: &Context, size: usize, from: &Geometry, to: &Geometry) -> Result<Launch> {
    let fits = from.shape == to.shape && to.is_injective() && matches!(size, 1 | 2 | 4 | 8);
    ensure!(fits, Shape, "cannot copy the shape {:?} into {:?}", from.shape, to.shape);
    Map::copy(context, size, to.rank().max(most_axes(&[])))?.launch(std::slice::from_ref(from), to)
}

pub(super) struct Cumulate {
    entry: Entry,
    frame: Frame,
    axis: usize,
}

impl Cumulate {
    pub fn new(request: &Request<'_>, function: Binary, axis: usize) -> Result<Self> {
        let dtype = request.result_type;
        let draft = request.draft(1).expression(&expression::of_two(function, dtype), &[dtype; 2]);
        Ok(Self {
            entry: request.context.compile_plain(&draft, include_str!("cl/cumulate.cl"))?,
            frame: draft.frame,
            axis,
        })
    }
}

impl Routine for Cumulate {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, all) = (self.frame, [&operands[0], result]);
        let mut lines = axes_of(&result.shape, all);
        let (line, items) = (lines.remove(self.axis), count(&lines));
        let arguments =
            vec![frame.places(&starts(all)), frame.walk(following(lines, frame.result()))?, frame.axis(&line)?];
        Ok(vec![Launch::of_items(&self.entry, items, arguments)?])
    }
}

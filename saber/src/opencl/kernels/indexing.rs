//! Gathers, scatters and resampling.

use super::maps::Map;
use super::source::{Draft, Request, bits_of};
use super::step::countable;
use super::walk::{Axis, Frame, axes_of, count, following, starts};
use super::{Entry, Launch, Routine, expression};
use crate::{Binary, Expr, Geometry, Result};

/// A draft whose extra inputs are the integers. Data that is only moved is taken as bits.
fn draft(request: &Request<'_>, axes: &[usize], only_moves: bool) -> Draft {
    let mut draft = request.draft(1);
    (draft.extras.start, draft.can_fail) = (draft.inputs.len() - axes.len(), true);
    if only_moves {
        draft.result = bits_of(draft.result.size());
        draft.inputs[..draft.extras.start].fill(draft.result);
    }
    draft.include(include_str!("cl/indexing.cl"))
}

/// The argument that gives, for the inputs from `first` on, the size and stride of the axis of `data` that each
/// indexes.
fn indexed(frame: Frame, first: usize, axes: &[usize], data: &Geometry) -> Result<Vec<i32>> {
    let mut argument = vec![0; 2 * frame.operands];
    for (input, &axis) in (first..).zip(axes) {
        (argument[input], argument[frame.operands + input]) = (countable(data.shape[axis])?, data.strides[axis] as i32);
    }
    Ok(argument)
}

pub(super) struct Gather {
    entry: Entry,
    frame: Frame,
    vector: usize,
    axes: Vec<usize>,
}

impl Gather {
    pub fn new(request: &Request<'_>, axes: &[usize]) -> Result<Self> {
        let (draft, context) = (draft(request, axes, true), request.context);
        let entry = context.compile_plain(&draft, include_str!("cl/gather.cl"))?;
        Ok(Self { entry, frame: draft.frame, vector: context.tuning.vector, axes: axes.to_vec() })
    }
}

impl Routine for Gather {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, all) = (self.frame, operands.iter().chain([result]));
        let mut axes = axes_of(&result.shape, all.clone());
        self.axes.iter().for_each(|&axis| axes[axis].strides[0] = 0);
        let mut runs = following(axes, frame.result());
        let line = frame.cut_line(&mut runs, self.vector);
        let (items, copies_lines) = (count(&runs), (1..operands.len()).all(|index| line.stride(index) == 0));
        let arguments = vec![
            frame.places(&starts(all)),
            frame.walk(runs)?,
            frame.axis(&line)?,
            indexed(frame, 1, &self.axes, &operands[0])?,
            vec![copies_lines.into()],
        ];
        Ok(vec![Launch::of_items(&self.entry, items, arguments)?])
    }
}

pub(super) struct Scatter {
    copy: Map,
    entry: Entry,
    frame: Frame,
    axes: Vec<usize>,
}

impl Scatter {
    pub fn new(request: &Request<'_>, axes: &[usize], combine: Option<Binary>) -> Result<Self> {
        let draft = draft(request, axes, combine.is_none());
        let (dtype, frame) = (draft.result, draft.frame);
        let expr =
            combine.map_or_else(|| Expr::new(&[dtype; 2], |x| x[1]), |function| expression::of_two(function, dtype));
        let entry =
            request.context.compile_plain(&draft.expression(&expr, &[dtype; 2]), include_str!("cl/scatter.cl"))?;
        Ok(Self { copy: Map::copy(request.context, dtype.size(), frame.axes)?, entry, frame, axes: axes.to_vec() })
    }
}

impl Routine for Scatter {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, mut apart, mut ordered) = (self.frame, Vec::new(), Vec::<Axis>::new());
        for (number, axis) in axes_of(&operands[1].shape, operands).into_iter().enumerate() {
            match self.axes.contains(&number) {
                true => ordered.push(axis),
                false => apart.push(axis.with(frame.result(), result.strides[number])),
            }
        }
        let items = count(&apart);
        let arguments = vec![
            frame.places(&starts(operands.iter().chain([result]))),
            frame.walk(following(apart, frame.result()))?,
            frame.walk(ordered)?,
            indexed(frame, 2, &self.axes, result)?,
        ];
        let copy = Launch { inputs: 1, ..self.copy.launch(&operands[..1], result)? };
        Ok(vec![copy, Launch::of_items(&self.entry, items, arguments)?])
    }
}

pub(super) struct Resample {
    entry: Entry,
    frame: Frame,
    vector: usize,
    axis: usize,
}

impl Resample {
    pub fn new(request: &Request<'_>, axis: usize) -> Result<Self> {
        let (mut draft, context) = (draft(request, &[axis], false), request.context);
        draft.extras = 1..2;
        let entry = context.compile_plain(&draft, include_str!("cl/resample.cl"))?;
        Ok(Self { entry, frame: draft.frame, vector: context.tuning.vector, axis })
    }
}

impl Routine for Resample {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, nothing) = (self.frame, Geometry::default());
        let in_tables =
            |axis: Axis, of: usize| axis.with(0, 0).with(1, operands[1].strides[of]).with(2, operands[2].strides[of]);
        let mut axes = axes_of(&result.shape, [&operands[0], &nothing, &nothing, result]);
        axes[self.axis] = in_tables(axes[self.axis].clone(), 1);
        let mut runs = following(axes, frame.result());
        let (line, items) = (frame.cut_line(&mut runs, self.vector), count(&runs));
        let arguments = vec![
            frame.places(&starts(operands.iter().chain([result]))),
            frame.walk(runs)?,
            frame.axis(&line)?,
            frame.axis(&in_tables(Axis::still(operands[1].shape[0]), 0))?,
            indexed(frame, 1, &[self.axis], &operands[0])?,
        ];
        Ok(vec![Launch::of_items(&self.entry, items, arguments)?])
    }
}

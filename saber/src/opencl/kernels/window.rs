//! Depthwise convolutions and pools, and how any window lies on its image.

use super::pack::{Order, Packer};
use super::source::Request;
use super::walk::{Axis, Frame, Places, axes_of, count, starts};
use super::{Entry, Launch, Routine, expression};
use crate::device::Operand;
use crate::{Binary, DataType, Expr, Geometry, Pooling, Primitive, Result, Window, plain};

/// The pixels of one item. More share more of their loads, and leave fewer items.
const PIXELS: usize = 4;
/// Wider windows are not unrolled, which would take too many registers.
const WIDEST_UNROLLED: usize = 7;

/// A window on the first operand, with a coordinate for each spatial axis.
pub(super) struct Image {
    /// The first tap of the first window, which may lie in the padding.
    pub start: Places,
    pub ends: Places,
    pub padded_ends: Places,
    pub taps: Vec<Axis>,
}

impl Image {
    /// Makes `windows`, the spatial axes of the result, move along `x` and the coordinates from `first` on.
    /// A program that has no such coordinates drops them.
    pub fn new(
        window: &Window,
        x: &Geometry,
        frame: Frame,
        first: usize,
        windows: &mut [Axis],
        mut start: Places,
    ) -> Self {
        let (mut taps, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for (number, axis) in windows.iter_mut().enumerate() {
            let (stride, [low, high]) = (x.strides[2 + number], window.pads(number, x.shape[2 + number]));
            let moving = |axis: Axis, step: usize| {
                let axis = axis.with(0, stride.wrapping_mul(step as isize));
                if first < frame.coordinates {
                    axis.with(frame.coordinate(first + number), step as isize)
                } else {
                    axis
                }
            };
            *axis = moving(axis.clone(), window.strides[number]);
            taps.push(moving(Axis::still(window.kernel[number]), window.dilations[number]));
            start[0] = start[0].wrapping_sub(stride.wrapping_mul(low as isize));
            before.push(-(low as isize));
            after.push((x.shape[2 + number] + high) as isize);
        }
        Self {
            start: frame.with_coordinates(start, first, before),
            ends: frame.with_coordinates(Places::new(), first, x.shape[2..].iter().map(|&size| size as isize)),
            padded_ends: frame.with_coordinates(Places::new(), first, after),
            taps,
        }
    }
}

/// Whether each filter reads one channel of its own.
pub(super) fn is_depthwise(groups: usize, weights: &Operand) -> bool {
    groups > 1 && weights.sizes.len() > 2 && weights.sizes[..2] == [Some(groups), Some(1)]
}

pub(super) struct Sliding {
    entry: Entry,
    frame: Frame,
    vector: usize,
    window: Window,
    is_unrolled: bool,
    packer: Option<Packer>,
}

impl Sliding {
    pub fn new(request: &Request<'_>, window: &Window) -> Result<Self> {
        let last = window.kernel.len().checked_sub(1);
        let unrolled = last.filter(|&last| {
            window.kernel[last] <= WIDEST_UNROLLED && window.strides[last] <= 2 && window.dilations[last] == 1
        });
        let (pixels, width, stride) =
            unrolled.map_or((1, 1, 1), |last| (PIXELS, window.kernel[last], window.strides[last]));
        let mut draft = request.draft(2 + window.kernel.len());
        let pooling = if let Primitive::Pool { pooling, .. } = request.primitive { Some(*pooling) } else { None };
        let (identity, accumulate) = match pooling {
            Some(Pooling::Max) => {
                (plain::extreme_of_nothing(request.result_type, Binary::Max), "(x > total || x != x ? x : total)")
            }
            Some(_) => (0.into(), "(total + x)"),
            None => {
                draft = draft.weights(request.stored());
                (0.into(), "MULTIPLY_ADD(x, weight, total)")
            }
        };
        let draft = draft
            .epilogue(request.primitive.epilogue().unwrap_or(&Expr::identity(request.result_type)))
            .define("PIXELS", pixels)
            .define("WIDTH", width)
            .define("STRIDE", stride)
            .define("IDENTITY", format_args!("(WIDE){}", expression::constant(identity, DataType::F32)))
            .define("ACCUMULATE(total, x, weight)", accumulate)
            .flag("IS_DEPTHWISE", pooling.is_none())
            .flag("IS_MEAN", matches!(pooling, Some(Pooling::Mean | Pooling::PaddedMean)))
            .flag("COUNTS_PADDING", pooling == Some(Pooling::PaddedMean));
        Ok(Self {
            entry: request.context.compile_plain(&draft, include_str!("cl/window.cl"))?,
            frame: draft.frame,
            vector: request.context.tuning.vector,
            window: window.clone(),
            is_unrolled: unrolled.is_some(),
            packer: pooling.is_none().then(|| Packer::new(request, Order::Depthwise)).transpose()?,
        })
    }
}

impl Routine for Sliding {
    fn packer(&self) -> Option<&Packer> {
        self.packer.as_ref()
    }

    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, all) = (self.frame, operands.iter().chain([result]));
        let mut runs = axes_of(&result.shape, all.clone());
        let mut image = Image::new(&self.window, &operands[0], frame, 2, &mut runs[2..], starts(all));
        let line = runs.remove(1).with(frame.coordinate(0), 1);
        let last_of = |axes: &mut Vec<Axis>| axes.pop_if(|_| self.is_unrolled).unwrap_or_else(|| Axis::still(1));
        let (column, image_column) = (last_of(&mut runs).with(frame.coordinate(1), 1), last_of(&mut image.taps));
        runs.extend([column.in_pieces(PIXELS), line.in_pieces(self.vector)]);
        let items = count(&runs);
        let arguments = vec![
            frame.places(&image.start),
            frame.places(&image.ends),
            frame.places(&image.padded_ends),
            frame.walk(runs)?,
            frame.axis(&line)?,
            frame.walk(image.taps)?,
            frame.axis(&column)?,
            frame.axis(&image_column)?,
        ];
        Ok(vec![Launch::of_items(&self.entry, items, arguments)?])
    }
}

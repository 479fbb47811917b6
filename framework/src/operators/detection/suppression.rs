//! NonMaxSuppression: the best boxes of each class that do not overlap a better one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use parser::Attributes;
use saber::{Array, DataType, Datum, Number, Result, bail, ensure};

use crate::build::Builder;
use crate::graph::{Type, Value, Work};
use crate::lower::{Lowered, Operator};
use crate::operators::selection::float_order;
use crate::operators::table::{Domain, HostCall};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("NonMaxSuppression", non_max_suppression);
    table.host("NonMaxSuppression", suppress);
}

fn non_max_suppression(op: &mut Operator<'_>) -> Lowered {
    let zero = op.scalar(DataType::I64, 0)?;
    let mut inputs = vec![op.input(0)?, op.input(1)?, op.optional(2)?.unwrap_or(zero), op.optional(3)?.unwrap_or(zero)];
    inputs.extend(op.optional(4)?);
    let (selected, attributes) = (selection(op), op.forward(&["center_point_box"]));
    Ok(op.host("NonMaxSuppression", attributes, &inputs, vec![selected])?[0])
}

/// NonMaxSuppression of the operator's own inputs, for boxes that are given by two corners.
pub fn suppress_boxes(graph: &mut Builder, inputs: &[Value]) -> Value {
    let selected = selection(graph);
    graph.push(Work::Host("NonMaxSuppression".into(), Attributes::new()), inputs, vec![selected])[0]
}

/// The image, class and number of each box that stays.
fn selection(graph: &mut Builder) -> Type {
    Type::Tensor(DataType::I64, vec![graph.unknown_size(), 3.into()])
}

/// The lowest and highest coordinate on each axis.
struct Rectangle([[f32; 2]; 2]);

impl Rectangle {
    fn new(numbers: [f32; 4], centred: bool) -> Self {
        Self([0, 1].map(|axis| {
            let (a, b) = (numbers[axis], numbers[2 + axis]);
            if centred { [a - b / 2.0, a + b / 2.0] } else { [a.min(b), a.max(b)] }
        }))
    }

    fn area(&self) -> f32 {
        self.0.iter().map(|[low, high]| (high - low).max(0.0)).product()
    }

    /// Whether the intersection is more than `threshold` of the union.
    fn overlaps(&self, other: &Self, threshold: f32) -> bool {
        let (a, b) = (self.0, other.0);
        let shared = Self([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])])).area();
        shared > 0.0 && shared / (self.area() + other.area() - shared) > threshold
    }
}

/// A score that is NaN is the worst.
fn rank(score: f32) -> i32 {
    if score.is_nan() { i32::MIN } else { float_order(score) }
}

fn suppress(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (boxes, scores) = (call.tensor(0)?, call.tensor(1)?);
    let (classes, count) = match (boxes.shape(), scores.shape()) {
        (&[batch, count, 4], &[images, classes, scored]) if (batch, count) == (images, scored) => (classes, count),
        (boxes, scores) => bail!(Shape, "boxes of {boxes:?} do not fit scores of {scores:?}"),
    };
    let setting = |position| -> Result<Number> {
        let mut numbers = call.tensor(position)?.numbers();
        let (Some(number), None) = (numbers.next(), numbers.next()) else {
            bail!(Shape, "input {position} must be one number")
        };
        Ok(number)
    };
    let (most, overlap) = (setting(2)?.i64(), setting(3)?.float() as f32);
    ensure!((0.0..=1.0).contains(&overlap), Value, "the threshold of overlap must be from 0 to 1, not {overlap}");
    let least = if call.inputs.len() > 4 { Some(setting(4)?.float() as f32) } else { None };
    let (centred, boxes) = (call.settings.get_or("center_point_box", false)?, boxes.as_slice::<f32>()?.as_chunks().0);

    let mut selected = Vec::new();
    for (row, scores) in scores.as_slice::<f32>()?.chunks(count.max(1)).enumerate() {
        let (image, class) = (row / classes, row % classes);
        // A heap puts only as many candidates in order as are looked at.
        let candidates = scores.iter().enumerate().filter(|(_, score)| least.is_none_or(|least| **score > least));
        let mut candidates: BinaryHeap<_> = candidates.map(|(i, &score)| (rank(score), Reverse(i))).collect();
        let mut kept: Vec<Rectangle> = Vec::new();
        while (kept.len() as i64) < most
            && let Some((_, Reverse(i))) = candidates.pop()
        {
            let candidate = Rectangle::new(boxes[image * count + i], centred);
            if !kept.iter().any(|better| better.overlaps(&candidate, overlap)) {
                kept.push(candidate);
                selected.extend([image, class, i].map(|index| index as i64));
            }
        }
    }
    Ok(vec![Array::from_vec(&[selected.len() / 3, 3], selected)?.into()])
}

//! Moves that rearrange elements.

use anakin::Array;

use crate::sample::{Move, ONE, RUNS, Sample, Value, fixed, least, product};

pub const MOVES: &[Move] =
    &[transpose, transpose, reshape, reshape, unsqueeze, squeeze, slice, slice, concat, pad, gather, expand, tile];

pub fn transpose(sample: &mut Sample, x: &Value) -> Option<Value> {
    let mut order: Vec<_> = (0..x.shape.len() as i64).collect();
    sample.random.shuffle(&mut order);
    let shape = order.iter().map(|&axis| x.shape[axis as usize]).collect();
    Some(Value { name: sample.op_with("Transpose", &[&x.name], &[("perm", order.into())]), shape })
}

/// Joins some neighbouring axes and may split them anew, with free sizes computed as exporters do.
fn reshape(sample: &mut Sample, x: &Value) -> Option<Value> {
    let start = sample.axis(x)?;
    let end = sample.random.usize(start + 1..=x.shape.len());
    let joined = product(&x.shape[start..end]);
    let part = sample.pick([1, 2, 2, 3, 4]);
    let is_split = part > 1 && x.shape.len() < 5 && joined.iter().all(|size| size % part == 0);
    let sizes = |sample: &mut Sample, start: usize, end: usize| {
        sample.op_with("Shape", &[&x.name], &[("start", (start as i64).into()), ("end", (end as i64).into())])
    };
    let (mut middle, rest) = (vec![joined], joined.map(|size| size / part));
    let whole = match fixed(joined) {
        Some(size) if sample.one_in(2) => sample.setting(&[size as i64]),
        _ => (start..end).fold(sample.setting(&[1]), |whole, axis| {
            let size = sizes(sample, axis, axis + 1);
            sample.op("Mul", &[&whole, &size])
        }),
    };
    let may_infer = least(product(&x.shape)) > 0 && sample.one_in(2);
    let mut parts = vec![if may_infer { sample.setting(&[-1]) } else { whole }];
    if is_split {
        let (factor, position) = (sample.setting(&[part as i64]), sample.random.usize(..2));
        if !may_infer {
            parts[0] = sample.op("Div", &[&parts[0], &factor]);
        }
        parts.insert(position, factor);
        middle = vec![rest];
        middle.insert(position, [part; RUNS]);
    }
    let parts = [vec![sizes(sample, 0, start)], parts, vec![sizes(sample, end, x.shape.len())]].concat();
    let target = sample.op_with("Concat", &parts.iter().map(String::as_str).collect::<Vec<_>>(), &[("axis", 0.into())]);
    let name = sample.op_with("Reshape", &[&x.name, &target], &[("allowzero", i64::from(!may_infer).into())]);
    Some(Value { name, shape: [&x.shape[..start], &middle, &x.shape[end..]].concat() })
}

fn unsqueeze(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (axis, mut shape) = (sample.random.usize(..=x.shape.len()), x.shape.clone());
    shape.insert(axis, ONE);
    let axes = sample.setting(&[axis as i64]);
    (shape.len() < 6).then(|| Value { name: sample.op("Unsqueeze", &[&x.name, &axes]), shape })
}

fn squeeze(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (axis, mut shape) = (sample.axis(x)?, x.shape.clone());
    let axes = sample.setting(&[axis as i64]);
    (shape.remove(axis) == ONE).then(|| Value { name: sample.op("Squeeze", &[&x.name, &axes]), shape })
}

pub fn slice(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (axis, step, mut shape) = (sample.axis(x)?, sample.pick([1, 1, 2, 3, -1, -2_i64]), x.shape.clone());
    let (start, end) = match step > 0 {
        true => (sample.pick([0, 0, 1, 2, -3]), sample.pick([i64::MAX, i64::MAX, -1, 3])),
        false => (sample.pick([-1, -1, 3]), sample.pick([i64::MIN, i64::MIN, 0])),
    };
    shape[axis] = shape[axis].map(|size| {
        let (size, back) = (size as i64, i64::from(step < 0));
        let [start, end] = [start, end].map(|at| if at < 0 { at + size } else { at }.clamp(-back, size - back));
        (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize)
    });
    let [start, end, axes, step] = [start, end, axis as i64, step].map(|setting| sample.setting(&[setting]));
    Some(Value { name: sample.op("Slice", &[&x.name, &start, &end, &axes, &step]), shape })
}

fn concat(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (axis, mut shape, mut parts) = (sample.axis(x)?, x.shape.clone(), vec![x.name.clone()]);
    for _ in 0..sample.pick([1, 1, 2]) {
        let mut other = x.shape.clone();
        if sample.one_in(2) {
            other[axis] = sample.size(false);
        }
        parts.push(sample.operand(&other)?);
        shape[axis] = std::array::from_fn(|run| shape[axis][run] + other[axis][run]);
    }
    if sample.one_in(2) {
        // Parts that nothing else reads are written in place.
        parts = parts.iter().map(|part| sample.op("Abs", &[part])).collect();
    }
    sample.random.shuffle(&mut parts);
    let parts: Vec<_> = parts.iter().map(String::as_str).collect();
    Some(Value { name: sample.op_with("Concat", &parts, &[("axis", (axis as i64).into())]), shape })
}

fn pad(sample: &mut Sample, x: &Value) -> Option<Value> {
    pad_from(sample, x, 0)
}

/// Leaves the axes before `first` as they are.
pub fn pad_from(sample: &mut Sample, x: &Value, first: usize) -> Option<Value> {
    let rank = x.shape.len();
    let mode = sample.pick(["edge", "reflect", "wrap"]);
    let mode = sample.pick([mode, "constant", "constant", "constant"]);
    let mut amount = |axis: usize| match least(x.shape[axis]) {
        _ if axis < first => 0,
        0..3 => i64::from(mode == "constant" && sample.one_in(2)),
        _ => sample.pick([0, 0, 1, 2, if mode == "constant" { -1 } else { 0 }]),
    };
    let amounts: Vec<_> = (0..2 * rank).map(|position| amount(position % rank)).collect();
    let grown = |axis: usize| x.shape[axis].map(|size| (size as i64 + amounts[axis] + amounts[rank + axis]) as usize);
    let fill = sample.pick([0.0, 0.0, 0.0, 0.5]);
    let (list, fill) = (sample.setting(&amounts), if mode == "constant" { sample.number(fill) } else { String::new() });
    let name = sample.op_with("Pad", &[&x.name, &list, &fill], &[("mode", mode.into())]);
    Some(Value { name, shape: (0..rank).map(grown).collect() })
}

pub fn gather(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (axis, mut shape) = (sample.axis(x)?, x.shape.clone());
    let size = Some(least(shape[axis]) as i64).filter(|&size| size > 0)?;
    let own = sample.pick([&[][..], &[1], &[3], &[2, 2]]);
    let indices = (0..own.iter().product()).map(|_| sample.random.i64(-size..size)).collect();
    let indices = sample.constant(Array::from_vec(own, indices).unwrap());
    shape.splice(axis..=axis, own.iter().map(|&size| [size; RUNS]));
    let name = sample.op_with("Gather", &[&x.name, &indices], &[("axis", (axis as i64).into())]);
    (shape.len() < 6).then_some(Value { name, shape })
}

fn expand(sample: &mut Sample, x: &Value) -> Option<Value> {
    let mut shape: Vec<_> = x.shape.iter().map(|&size| if size == ONE { sample.size(false) } else { size }).collect();
    if shape.len() < 4 && sample.one_in(2) {
        shape.insert(0, sample.size(false));
    }
    let sizes = sample.operand(&shape).map(|other| sample.op("Shape", &[&other]))?;
    Some(Value { name: sample.op("Expand", &[&x.name, &sizes]), shape })
}

fn tile(sample: &mut Sample, x: &Value) -> Option<Value> {
    let repeats: Vec<_> = x.shape.iter().map(|_| sample.pick([1, 1, 2])).collect();
    let shape = x.shape.iter().zip(&repeats).map(|(size, &times)| size.map(|size| size * times as usize)).collect();
    let repeats = sample.setting(&repeats);
    (x.shape.len() < 5).then(|| Value { name: sample.op("Tile", &[&x.name, &repeats]), shape })
}

//! Moves that hold other moves: in branches, in loops, or in another element type.

use anakin::{Array, Attribute, DataType};

use crate::sample::{Move, Sample, Value};
use crate::{layers, movement};

pub const MOVES: &[Move] = &[branch_on_data, branch_on_size, repeat, in_doubles];

/// A subgraph whose inputs `begin` adds, and whose one move gives a shape that `suits`.
fn body(
    sample: &mut Sample,
    begin: impl FnOnce(&mut Sample) -> Value,
    suits: impl Fn(&Value) -> bool,
) -> (Attribute, Value) {
    sample.enclosed(|sample| {
        let x = begin(sample);
        let y = (0..3).map(|_| sample.advance(&x)).find(suits).unwrap_or(x);
        let name = sample.op("Identity", &[&y.name]);
        sample.output(&name);
        y
    })
}

fn branch_on_data(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (sum, limit) = (sample.total(), sample.number(0.01));
    let condition = sample.op("Less", &[&sum, &limit]);
    let branches =
        ["then_branch", "else_branch"].map(|name| (name, body(sample, |_| x.clone(), |y| y.shape == x.shape).0));
    Some(x.like(sample.op_with("If", &[&condition], &branches)))
}

/// The branches may give different shapes.
fn branch_on_size(sample: &mut Sample, x: &Value) -> Option<Value> {
    let axis = sample.axis(x)?;
    let size =
        sample.op_with("Shape", &[&x.name], &[("start", (axis as i64).into()), ("end", (axis as i64 + 1).into())]);
    let limit = sample.ints(&[3]);
    let condition = sample.op("Less", &[&size, &limit]);
    let [(then, a), (otherwise, b)] = [(); 2].map(|()| body(sample, |_| x.clone(), |y| y.shape.len() == x.shape.len()));
    let taken = |i: usize| std::array::from_fn(|run| if x.shape[axis][run] < 3 { &a } else { &b }.shape[i][run]);
    let name = sample.op_with("If", &[&condition], &[("then_branch", then), ("else_branch", otherwise)]);
    Some(Value { name, shape: (0..x.shape.len()).map(taken).collect() })
}

fn repeat(sample: &mut Sample, x: &Value) -> Option<Value> {
    let count = Array::scalar(sample.pick([0_i64, 1, 2]));
    let count = sample.constant(count);
    let begin = |sample: &mut Sample| {
        let [_, goes_on] = [DataType::I64, DataType::Bool].map(|dtype| sample.input(dtype, &[]));
        sample.output(&goes_on);
        x.like(sample.input(DataType::F32, &vec![None; x.shape.len()]))
    };
    let (body, _) = body(sample, begin, |y| y.shape == x.shape);
    Some(x.like(sample.op_with("Loop", &[&count, "", &x.name], &[("body", body)])))
}

fn in_doubles(sample: &mut Sample, x: &Value) -> Option<Value> {
    let wide = x.like(sample.op_with("Cast", &[&x.name], &[("to", 11.into())]));
    let moves: [Move; 6] =
        [layers::reduce, layers::softmax, layers::pool, movement::transpose, movement::slice, movement::gather];
    let y = sample.pick(moves)(sample, &wide)?;
    Some(y.like(sample.op_with("Cast", &[&y.name], &[("to", 1.into())])))
}

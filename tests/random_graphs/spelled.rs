//! Moves that spell out what the passes recognize, or just miss it.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use crate::sample::{Move, ONE, Sample, Value, least};

pub const MOVES: &[Move] = &[norm, norm, softmax, gelu, silu, attention, attention];

impl Sample {
    /// Mostly `right`.
    fn or_miss<T>(&mut self, right: T, wrong: T) -> T {
        if self.one_in(8) { wrong } else { right }
    }

    /// An operator whose result has the shape of `x`.
    fn step(&mut self, x: &Value, operator: &str, inputs: &[&str]) -> String {
        let name = self.op(operator, inputs);
        self.expose(x.like(name))
    }

    fn with_number(&mut self, operator: &str, x: &str, number: f32) -> String {
        let number = self.number(number);
        self.op(operator, &[x, &number])
    }

    fn reduce_last(&mut self, operator: &str, x: &str) -> String {
        let axis = self.or_miss(-1, 0);
        let axes = self.ints(&[axis]);
        self.op(operator, &[x, &axes])
    }

    fn divide(&mut self, x: &Value, dividend: &str, divisor: &str) -> Value {
        if self.one_in(2) {
            return x.like(self.op("Div", &[dividend, divisor]));
        }
        let inverse = self.op("Reciprocal", &[divisor]);
        x.like(self.op("Mul", &[&inverse, dividend]))
    }
}

fn norm(sample: &mut Sample, x: &Value) -> Option<Value> {
    x.shape.last()?;
    let mean = sample.reduce_last("ReduceMean", &x.name);
    let centred = sample.step(x, "Sub", &[&x.name, &mean]);
    let (deviation, other) = if sample.one_in(3) { (&x.name, &centred) } else { (&centred, &x.name) };
    let squares = match sample.one_in(2) {
        true => sample.with_number("Pow", deviation, 2.0),
        false => sample.step(x, "Mul", &[deviation, deviation]),
    };
    let reduction = sample.or_miss("ReduceMean", "ReduceSum");
    let variance = sample.reduce_last(reduction, &squares);
    let guarded = sample.with_number("Add", &variance, 0.05);
    let (root, dividend) = (sample.op("Sqrt", &[&guarded]), sample.or_miss(deviation, other));
    Some(sample.divide(x, dividend, &root))
}

fn softmax(sample: &mut Sample, x: &Value) -> Option<Value> {
    (least(*x.shape.last()?) > 0).then_some(())?;
    let axes = sample.ints(&[-1]);
    let largest = sample.op("ReduceMax", &[&x.name, &axes]);
    let shifted = sample.step(x, "Sub", &[&x.name, &largest]);
    let powers = sample.step(x, "Exp", &[&shifted]);
    let reduction = sample.or_miss("ReduceSum", "ReduceMean");
    let total = sample.op(reduction, &[&powers, &axes]);
    Some(sample.divide(x, &powers, &total))
}

fn gelu(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (operator, factor) = sample.pick([("Div", SQRT_2), ("Mul", FRAC_1_SQRT_2), ("Div", SQRT_2), ("Div", 1.4)]);
    let scaled = sample.with_number(operator, &x.name, factor);
    let (erf, one, half) = (sample.step(x, "Erf", &[&scaled]), sample.or_miss(1.0, 1.1), sample.or_miss(0.5, 0.6));
    let mut factors = [sample.with_number("Add", &erf, one), sample.number(half), x.name.clone()];
    sample.random.shuffle(&mut factors);
    let partial = sample.op("Mul", &[&factors[0], &factors[1]]);
    Some(x.like(sample.op("Mul", &[&partial, &factors[2]])))
}

fn silu(sample: &mut Sample, x: &Value) -> Option<Value> {
    let other = sample.with_number("Mul", &x.name, 1.702);
    let argument = sample.or_miss(&x.name, &other);
    let gate = sample.step(x, "Sigmoid", &[argument]);
    Some(x.like(sample.op("Mul", &[&gate, &x.name])))
}

fn attention(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (batch, &[own_rows, depth]) = x.shape.split_last_chunk()?;
    let [count, width] = [(); 2].map(|()| sample.size(true));
    let shared = &batch[sample.pick([0, 0, batch.len(), batch.len() / 2])..];
    let (keys, values) =
        (sample.operand(&[shared, &[depth, count]].concat())?, sample.operand(&[batch, &[count, width]].concat())?);
    let mut like = Value { name: String::new(), shape: [batch, &[own_rows, count]].concat() };
    let mut scores = sample.step(&like, "MatMul", &[&x.name, &keys]);
    if !sample.one_in(4) {
        scores = sample.with_number("Mul", &scores, 0.25);
    }
    let rows = if own_rows == ONE { sample.size(false) } else { own_rows };
    if rows != own_rows || sample.one_in(2) {
        like.shape[batch.len()] = rows;
        let mask = if rows == own_rows { sample.narrower(&like.shape) } else { sample.operand(&like.shape) }?;
        scores = sample.step(&like, "Add", &[&scores, &mask]);
    }
    let (axis, operator) = (sample.or_miss(-1, -2), sample.or_miss("Softmax", "LogSoftmax"));
    let weights = sample.op_with(operator, &[&scores], &[("axis", axis.into())]);
    let mut weights = sample.expose(like.like(weights));
    if sample.one_in(4) {
        let (fill, is_nan) = (sample.number(0.0), sample.op("IsNaN", &[&weights]));
        weights = sample.op("Where", &[&is_nan, &fill, &weights]);
    }
    Some(Value { name: sample.op("MatMul", &[&weights, &values]), shape: [batch, &[rows, width]].concat() })
}

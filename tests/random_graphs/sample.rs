//! A graph that grows by random moves, and knows the shape of each value in each of its runs.

use std::ops::{Deref, DerefMut};

use anakin::{Array, DataType};
use fastrand::Rng;

use crate::sketch::{Sketch, noise};
use crate::{layers, movement, spelled};

/// One net runs this many sets of input sizes.
pub const RUNS: usize = 3;
/// A value with more elements is not built upon, as the plain interpreter would take too long.
const MOST_ELEMENTS: usize = 3000;

/// The size of an axis in each run.
pub type Size = [usize; RUNS];
pub const ONE: Size = [1; RUNS];

/// A tensor of `f32`.
#[derive(Clone)]
pub struct Value {
    pub name: String,
    pub shape: Vec<Size>,
}

/// Builds on a value, unless its shape does not suit the move.
pub type Move = fn(&mut Sample, &Value) -> Option<Value>;

pub struct Sample {
    sketch: Sketch,
    pub random: Rng,
    pub inputs: Vec<Vec<Size>>,
    values: Vec<Value>,
    /// A branch cannot add inputs to the graph.
    in_branch: bool,
}

/// The size, if it is the same in all runs.
pub fn fixed(size: Size) -> Option<usize> {
    (size == [size[0]; RUNS]).then_some(size[0])
}

pub fn least(size: Size) -> usize {
    size.into_iter().fold(usize::MAX, usize::min)
}

pub fn product(sizes: &[Size]) -> Size {
    std::array::from_fn(|run| sizes.iter().map(|size| size[run]).product())
}

impl Value {
    /// Another value of the same shape.
    pub fn like(&self, name: String) -> Self {
        Self { name, shape: self.shape.clone() }
    }
}

impl Sample {
    pub fn new(seed: u64, moves: u64) -> Self {
        let (sketch, random) = (Sketch::default(), Rng::with_seed(seed));
        let mut sample = Self { sketch, random, inputs: Vec::new(), values: Vec::new(), in_branch: false };
        let rank = sample.pick([1, 2, 2, 3, 3, 4, 4, 4, 4, 5]);
        let shape: Vec<_> = (0..rank).map(|axis| sample.size(rank < 4 || axis == 1)).collect();
        let mut last = sample.fed(&shape);
        for _ in 0..moves {
            let x = if sample.one_in(5) { sample.any_value() } else { last };
            last = sample.advance(&x);
        }
        sample.output(&last.name);
        while sample.one_in(2) {
            let inner = sample.any_value();
            sample.output(&inner.name);
        }
        sample
    }

    pub fn feeds(&self, run: usize) -> Vec<Array> {
        let feed = |(input, shape): (usize, &Vec<Size>)| {
            noise(1000 + (input * RUNS + run) as u64, &shape.iter().map(|size| size[run]).collect::<Vec<_>>())
        };
        self.inputs.iter().enumerate().map(feed).collect()
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    pub fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T {
        self.random.choice(options).unwrap()
    }

    pub fn axis(&mut self, x: &Value) -> Option<usize> {
        self.random.choice(0..x.shape.len())
    }

    /// A `wide` size may pass the width of a vector.
    pub fn size(&mut self, wide: bool) -> Size {
        let size = if wide && self.one_in(3) { self.pick([8, 9, 16, 17, 24, 33]) } else { self.random.usize(1..7) };
        if self.one_in(4) { [size, self.random.usize(1..8), self.pick([0, 1, 1, 2, 5])] } else { [size; RUNS] }
    }

    fn any_value(&mut self) -> Value {
        self.random.choice(&self.values).unwrap().clone()
    }

    fn fed(&mut self, shape: &[Size]) -> Value {
        let declared: Vec<_> = shape.iter().map(|&size| fixed(size).filter(|_| !self.one_in(6))).collect();
        let value = Value { name: self.input(DataType::F32, &declared), shape: shape.to_vec() };
        self.inputs.push(shape.to_vec());
        self.values.push(value.clone());
        value
    }

    /// An earlier value, a constant or a new input.
    pub fn operand(&mut self, shape: &[Size]) -> Option<String> {
        let earlier: Vec<_> = self.values.iter().filter(|value| value.shape == shape).cloned().collect();
        if let Some(value) = self.random.choice(earlier).filter(|_| self.one_in(2)) {
            return Some(value.name);
        }
        match shape.iter().copied().map(fixed).collect::<Option<Vec<_>>>() {
            Some(shape) if !self.one_in(4) => Some(self.weights(&shape)),
            _ => (!self.in_branch).then(|| self.fed(shape).name),
        }
    }

    /// An operand that broadcasts to `shape`.
    pub fn narrower(&mut self, shape: &[Size]) -> Option<String> {
        let (dropped, odds) = (self.random.usize(..=2 * shape.len()).saturating_sub(shape.len()), self.pick([1, 2, 9]));
        let shape: Vec<_> = shape[dropped..].iter().map(|&size| if self.one_in(odds) { ONE } else { size }).collect();
        self.operand(&shape)
    }

    /// Now and then lets later moves or the caller read a value inside a pattern, which a rule must then keep.
    pub fn expose(&mut self, value: Value) -> String {
        if self.one_in(5) {
            self.values.push(value.clone());
        }
        value.name
    }

    fn advance(&mut self, x: &Value) -> Value {
        let moves = [layers::MOVES, movement::MOVES, spelled::MOVES, &[branch]].concat();
        loop {
            let (chosen, known) = (self.random.choice(&moves).unwrap(), self.values.len());
            let is_small = |value: &Value| product(&value.shape).iter().all(|&count| count <= MOST_ELEMENTS);
            if let Some(value) = chosen(self, x).filter(|value| is_small(value) || product(&value.shape) <= product(&x.shape)) {
                self.values.push(value.clone());
                return value;
            }
            self.values.truncate(known);
        }
    }
}

/// Each branch reads `x` and other values from around it.
fn branch(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (source, _) = (sample.values[0].name.clone(), (!sample.in_branch).then_some(())?);
    let (sum, zero) = (sample.op_with("ReduceSum", &[&source], &[("keepdims", 0.into())]), sample.number(0.01));
    let condition = sample.op("Less", &[&sum, &zero]);
    let [then, otherwise] = [(); 2].map(|()| {
        let (outer, known) = (std::mem::take(&mut sample.graph), sample.values.len());
        sample.in_branch = true;
        let y = Some(sample.advance(x)).filter(|y| y.shape == x.shape);
        let y = sample.op("Identity", &[&y.as_ref().unwrap_or(x).name]);
        sample.output(&y);
        sample.in_branch = false;
        sample.values.truncate(known);
        std::mem::replace(&mut sample.graph, outer).into()
    });
    Some(x.like(sample.op_with("If", &[&condition], &[("then_branch", then), ("else_branch", otherwise)])))
}

impl Deref for Sample {
    type Target = Sketch;

    fn deref(&self) -> &Sketch {
        &self.sketch
    }
}

impl DerefMut for Sample {
    fn deref_mut(&mut self) -> &mut Sketch {
        &mut self.sketch
    }
}

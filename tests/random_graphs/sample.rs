//! A graph that grows by random moves, and knows the shape of each value in each of its runs.

use std::ops::{Deref, DerefMut};

use anakin::{Array, Attribute, DataType};
use fastrand::Rng;

use crate::sketch::{Sketch, noise};
use crate::{control, layers, movement, spelled};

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
    /// How many subgraphs lie around the next move. Inside one it cannot add inputs.
    depth: usize,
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
        let mut sample = Self { sketch, random, inputs: Vec::new(), values: Vec::new(), depth: 0 };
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

    /// The first run's inputs with one size changed, which the graph may well refuse.
    pub fn stray_feeds(&self) -> Vec<Array> {
        let (mut feeds, mut random) = (self.feeds(0), self.random.clone());
        let feed = random.choice(&mut feeds).unwrap();
        let mut shape = feed.shape().to_vec();
        random.choice(&mut shape).into_iter().for_each(|size| *size = random.usize(..*size + 3));
        *feed = noise(0, &shape);
        feeds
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
            Some(sizes) if !self.one_in(4) => {
                let name = self.weights(&sizes);
                Some(self.expose(Value { name, shape: shape.to_vec() }))
            }
            _ => (self.depth == 0).then(|| self.fed(shape).name),
        }
    }

    /// An operand that broadcasts to `shape`.
    pub fn narrower(&mut self, shape: &[Size]) -> Option<String> {
        let (dropped, odds) = (self.random.usize(..=2 * shape.len()).saturating_sub(shape.len()), self.pick([1, 2, 9]));
        let mut shape: Vec<_> =
            shape[dropped..].iter().map(|&size| if self.one_in(odds) { ONE } else { size }).collect();
        // An axis may also broadcast in one run alone.
        shape.iter_mut().filter(|_| self.one_in(10)).for_each(|size| size[1] = 1);
        self.operand(&shape)
    }

    /// Now and then lets later moves or the caller read a value inside a pattern, which a rule must then keep.
    pub fn expose(&mut self, value: Value) -> String {
        if self.one_in(5) {
            self.values.push(value.clone());
        }
        value.name
    }

    /// The sum of the first input.
    pub fn total(&mut self) -> String {
        let first = self.values[0].name.clone();
        self.op_with("ReduceSum", &[&first], &[("keepdims", 0.into())])
    }

    /// Integers that now and then only the run knows, so that sizes are measured or operators deferred.
    pub fn setting(&mut self, values: &[i64]) -> String {
        let list = self.ints(values);
        if !self.one_in(8) {
            return list;
        }
        let total = self.total();
        let never = self.op("IsNaN", &[&total]);
        let zero = self.op_with("Cast", &[&never], &[("to", 7.into())]);
        self.op("Add", &[&list, &zero])
    }

    /// The subgraph of all that `build` adds, which may read the values around it.
    pub fn enclosed<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> (Attribute, T) {
        let (outer, known) = (std::mem::take(&mut self.graph), self.values.len());
        self.depth += 1;
        let result = build(self);
        self.depth -= 1;
        self.values.truncate(known);
        (std::mem::replace(&mut self.graph, outer).into(), result)
    }

    pub fn advance(&mut self, x: &Value) -> Value {
        let moves = [layers::MOVES, movement::MOVES, spelled::MOVES, if self.depth < 2 { control::MOVES } else { &[] }]
            .concat();
        loop {
            let (chosen, known) = (self.random.choice(&moves).unwrap(), self.values.len());
            let is_small = |value: &Value| product(&value.shape).iter().all(|&count| count <= MOST_ELEMENTS);
            if let Some(value) =
                chosen(self, x).filter(|value| is_small(value) || product(&value.shape) <= product(&x.shape))
            {
                self.values.push(value.clone());
                return value;
            }
            self.values.truncate(known);
        }
    }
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

//! Operators that draw random numbers, anew on every run.

use std::f64::consts::TAU;
use std::iter;

use fastrand::Rng;
use parser::{Attribute, Attributes};
use saber::{Array, Binary, DataType, Datum, Result, bail, ensure, error};

use super::casts::real_type;
use super::table::{Domain, HostCall};
use crate::build::Builder;
use crate::graph::{Dim, Type, Value, Work};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Bernoulli", bernoulli);
    table.add("Multinomial", multinomial);
    table.add("RandomNormal", |op| normal(op, declared(op)?));
    table.add("RandomNormalLike", |op| normal(op, like_input(op)?));
    table.add("RandomUniform", |op| uniform(op, declared(op)?));
    table.add("RandomUniformLike", |op| uniform(op, like_input(op)?));
    for noise in [Noise::Uniform, Noise::Normal] {
        table.host(noise.host_name(), move |call| noise.fill(call));
    }
    table.host("pick_classes", pick_classes);
}

/// A standard distribution.
#[derive(Clone, Copy, Debug)]
pub enum Noise {
    /// From 0 to just below 1.
    Uniform,
    /// With a mean of 0 and a variance of 1.
    Normal,
}

impl Noise {
    fn host_name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform_noise",
            Self::Normal => "normal_noise",
        }
    }

    /// Inputs: the shape, any tensor of the wanted type, and perhaps a number to stand for the count of runs.
    fn fill(self, call: &HostCall<'_>) -> Result<Vec<Datum>> {
        let size = |&size: &i64| usize::try_from(size).map_err(|_| error!(Shape, "{size} is not a size"));
        let shape = call.tensor(0)?.as_slice()?.iter().map(size).collect::<Result<Vec<_>>>()?;
        let given = call.tensor(2).ok().and_then(|run| run.numbers().next());
        let run = given.map_or(call.count, |run| run.i64().cast_unsigned());
        let seed = call.settings.optional::<i64>("seed")?.map_or_else(|| fastrand::u64(..), i64::cast_unsigned);
        Ok(vec![self.sample(call.tensor(1)?.dtype(), &shape, [seed, run])?.into()])
    }

    /// Each `run` of a `seed` has its own stream, which starts where a first draw says.
    pub fn sample(self, dtype: DataType, shape: &[usize], [seed, run]: [u64; 2]) -> Result<Array> {
        let mut generator = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ run).fork();
        if let (Self::Uniform, DataType::F32) = (self, dtype) {
            let mut noise = Array::spare(dtype, shape)?;
            noise.as_mut_slice()?.fill_with(|| generator.f32());
            return Ok(noise);
        }
        let samples = iter::repeat_with(|| match self {
            Self::Uniform => generator.f64(),
            // The Box-Muller transform.
            Self::Normal => (-2.0 * (1.0 - generator.f64()).ln()).sqrt() * (TAU * generator.f64()).cos(),
        });
        Array::from_numbers(dtype, shape, samples)
    }

    /// `f32` noise that follows from `seed` and from the integer `run` alone.
    pub fn keyed(self, graph: &mut Builder, dims: Vec<Dim>, seed: u64, run: Value) -> Result<Value> {
        let inputs = [graph.size_vector(&dims)?, graph.scalar(DataType::F32, 0)?, run];
        let call = Work::Host(self.host_name().into(), seeded(Some(seed.cast_signed())));
        Ok(graph.push(call, &inputs, vec![Type::Tensor(DataType::F32, dims)])[0])
    }
}

fn seeded(seed: Option<i64>) -> Attributes {
    seed.map(|seed| ("seed".to_owned(), Attribute::Int(seed))).into_iter().collect()
}

/// Noise in the [`real_type`] of `dtype`.
pub(super) fn draw(op: &mut Operator<'_>, noise: Noise, dtype: DataType, dims: Vec<Dim>, seed: Option<i64>) -> Lowered {
    let inputs = [op.size_vector(&dims)?, op.scalar(real_type(dtype), 0)?];
    Ok(op.unfolded_host(noise.host_name(), seeded(seed), &inputs, vec![Type::Tensor(real_type(dtype), dims)])?[0])
}

/// The bits of the attribute `seed`, which is a float.
fn seed(op: &Operator<'_>) -> Result<Option<i64>> {
    Ok(op.optional_attr::<f64>("seed")?.map(|seed| seed.to_bits().cast_signed()))
}

/// The element type and sizes of a result.
type Wanted = (DataType, Vec<Dim>);

fn declared(op: &Operator<'_>) -> Result<Wanted> {
    let shape: Vec<usize> = op.attr("shape")?;
    Ok((op.attr_or("dtype", DataType::F32)?, shape.into_iter().map(Dim::from).collect()))
}

fn like_input(op: &Operator<'_>) -> Lowered<Wanted> {
    let x = op.input(0)?;
    Ok((op.attr_or("dtype", op.dtype(x))?, op.dims(x)))
}

/// `noise * scale + shift`
fn scaled(op: &mut Operator<'_>, noise: Noise, (dtype, dims): Wanted, scale: f64, shift: f64) -> Lowered {
    ensure!(dtype.is_float(), Type, "the result must hold floats, not {dtype}");
    let noise = draw(op, noise, dtype, dims, seed(op)?)?;
    Ok(op.map([noise], |[noise]| (noise * scale + shift).cast(dtype))?)
}

fn normal(op: &mut Operator<'_>, wanted: Wanted) -> Lowered {
    scaled(op, Noise::Normal, wanted, op.attr_or("scale", 1.0)?, op.attr_or("mean", 0.0)?)
}

fn uniform(op: &mut Operator<'_>, wanted: Wanted) -> Lowered {
    let (low, high) = (op.attr_or("low", 0.0)?, op.attr_or("high", 1.0)?);
    scaled(op, Noise::Uniform, wanted, high - low, low)
}

fn bernoulli(op: &mut Operator<'_>) -> Lowered {
    let (chances, (dtype, dims)) = (op.input(0)?, like_input(op)?);
    let noise = draw(op, Noise::Uniform, op.dtype(chances), dims, seed(op)?)?;
    Ok(op.map([noise, chances], |[noise, chance]| noise.lt(chance.cast(noise.dtype())).cast(dtype))?)
}

/// The input holds logarithms of probabilities, which need not add up to 1.
fn multinomial(op: &mut Operator<'_>) -> Lowered {
    let (logits, dtype) = (op.input(0)?, op.attr_or("dtype", DataType::I32)?);
    let [batch, _] = &op.dims(logits)[..] else { bail!(Shape, "the input must be [batch, classes]") };
    let dims = vec![batch.clone(), op.attr_or("sample_size", 1_usize)?.into()];
    let logits = op.cast(logits, DataType::F64)?;
    let probabilities = op.softmax(logits)?;
    let inputs = [
        op.cumulate(probabilities, Binary::Add, 1)?,
        draw(op, Noise::Uniform, DataType::F64, dims.clone(), seed(op)?)?,
    ];
    let classes = op.host("pick_classes", Attributes::new(), &inputs, vec![Type::Tensor(DataType::I64, dims)])?[0];
    Ok(op.cast(classes, dtype)?)
}

/// Inputs: rows of running sums of probabilities, and rows of uniform noise. Finds each draw among its row's sums.
fn pick_classes(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (sums, noise) = (call.tensor(0)?, call.tensor(1)?);
    let (classes, samples) = match (sums.shape(), noise.shape()) {
        (&[batch, classes @ (1..)], &[rows, samples]) if batch == rows => (classes, samples),
        (shape, _) => bail!(Shape, "no class can be drawn from probabilities of shape {shape:?}"),
    };
    let (sums, draws) = (sums.as_slice::<f64>()?, noise.as_slice::<f64>()?);
    let pick = |(position, draw): (usize, &f64)| {
        let row = &sums[position / samples * classes..][..classes];
        let total = row[classes - 1];
        ensure!(total > 0.0, Value, "the probabilities of a row add up to {total}");
        Ok(row[..classes - 1].partition_point(|&sum| sum <= draw * total) as i64)
    };
    Ok(vec![Array::from_vec(noise.shape(), draws.iter().enumerate().map(pick).collect::<Result<_>>()?)?.into()])
}

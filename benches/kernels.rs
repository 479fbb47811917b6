//! Times each tuned CPU kernel alone, on one thread, at sizes from real models.
//!
//! ```sh
//! cargo bench --bench kernels -- conv
//! ```
//!
//! A throughput in elements counts the multiply-adds of the definition; one in bytes, the operands and the result.

use std::ops::Range;
use std::sync::Arc;

use criterion::{Criterion, Throughput};
use saber::DataType::F32;
use saber::cpu::{Isa, Job, Kernel, Step, Team, WeightSource, result_order};
use saber::{Array, Buffer, Expr, Geometry, Padding, Pooling, Primitive, Reduction, Result, Store, Window};

fn cases() -> Vec<(&'static str, Case)> {
    vec![
        ("matmul/128x384x1536", matmul(128, 384, 1536)),
        ("matmul/1500x384x384", matmul(1500, 384, 384)),
        ("matmul_one_row/576x1536", matmul(1, 576, 1536)),
        ("matmul_one_row/512x32128", matmul(1, 512, 32128)),
        ("conv_pointwise/64to256@56", conv(56, [256, 64, 1], 1, 1)),
        ("conv_pointwise/2048to512@7", conv(7, [512, 2048, 1], 1, 1)),
        ("conv_3x3/64to64@56", conv(56, [64, 64, 3], 1, 1)),
        ("conv_3x3/512to512@14_stride2", conv(14, [512, 512, 3], 2, 1)),
        ("conv_first_layer/7x7to64@224", conv(224, [64, 3, 7], 2, 1).reading(dense(&[1, 3, 224, 224]))),
        ("conv_first_layer/3x3to32@224", conv(224, [32, 3, 3], 2, 1).reading(dense(&[1, 3, 224, 224]))),
        ("conv_depthwise/3x3_144@56", conv(56, [144, 1, 3], 1, 144)),
        ("conv_depthwise/5x5_672@14_stride2", conv(14, [672, 1, 5], 2, 672)),
        ("pool/max_3x3_64@112", pool(Pooling::Max, 64, 112, 3)),
        ("pool/mean_2x2_256@28", pool(Pooling::Mean, 256, 28, 2)),
        ("map/add_256@56", map(Expr::new(&[F32; 2], |x| x[0] + x[1]), vec![image(256, 56); 2])),
        ("map/gelu_128x1536", map(Expr::new(&[F32], |x| x[0].gelu()), vec![dense(&[128, 1536])])),
        ("transpose/1500x384", transpose(&[1500, 384], &[1, 0])),
        ("transpose/heads_128x12x32", transpose(&[128, 12, 32], &[1, 0, 2])),
        ("reduce/pixels_96@56", mean(image(96, 56), &[2, 3])),
        ("reduce/rows_128x384", mean(dense(&[128, 384]), &[1])),
        ("softmax/1536x128", softmax([1536, 128])),
        ("softmax/1x32128", softmax([1, 32128])),
        ("norm/16x384", layer_norm(16, 384)),
        ("norm/1500x384", layer_norm(1500, 384)),
        ("attention/12x128x128x32", attention(12, 128, 128, 32)),
        ("attention/9x1x256x64", attention(9, 1, 256, 64)),
    ]
}

/// A primitive, with the layouts of its operands and its result.
struct Case {
    primitive: Primitive,
    operands: Vec<Geometry>,
    result: Geometry,
}

impl Case {
    fn new(primitive: Primitive, operands: Vec<Geometry>, shape: &[usize]) -> Self {
        let result = Geometry::nested(shape, &result_order(&primitive, (0..shape.len()).collect()));
        Self { primitive, operands, result }
    }

    /// The same with another layout of the first operand.
    fn reading(mut self, input: Geometry) -> Self {
        self.operands[0] = input;
        self
    }

    fn bind(&self) -> Result<Step> {
        let types: Vec<_> = self.operands.iter().map(|operand| (F32, operand.rank())).collect();
        let weights = self.operands.get(1).map(Weights);
        let store = Store::new(self.operands.get(1).map_or(0, Geometry::count) * F32.size())?;
        let weights = weights.as_ref().map(|weights| (weights as _, &store));
        let kernel = Kernel::new(&self.primitive, &types, weights, Isa::detect())?;
        Job::new(Arc::new(kernel), self.operands.clone(), self.result.clone())?.bind(1)
    }
}

/// Noise for a kernel to pack.
struct Weights<'a>(&'a Geometry);

impl WeightSource for Weights<'_> {
    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn read(&self, _: Option<Range<usize>>) -> Result<Array> {
        noise(self.0)
    }
}

fn noise(geometry: &Geometry) -> Result<Array> {
    let mut random = fastrand::Rng::with_seed(0);
    Array::from_numbers(F32, &geometry.shape, std::iter::repeat_with(|| 2.0 * random.f64() - 1.0))
}

fn dense(shape: &[usize]) -> Geometry {
    Geometry::dense(shape)
}

/// With the channels innermost, as a convolution leaves them.
fn image(channels: usize, side: usize) -> Geometry {
    Geometry::nested(&[1, channels, side, side], &[0, 2, 3, 1])
}

fn window(size: usize, stride: usize) -> Window {
    let [kernel, strides, dilations] = [size, stride, 1].map(|setting| vec![setting; 2]);
    Window { kernel, strides, dilations, padding: Padding::SameUpper, ceil: false }
}

/// With a bias.
fn matmul(m: usize, k: usize, n: usize) -> Case {
    let epilogue = Expr::new(&[F32; 2], |x| x[0] + x[1]);
    Case::new(Primitive::MatMul { epilogue }, vec![dense(&[m, k]), dense(&[k, n]), dense(&[n])], &[m, n])
}

/// With a bias and a ReLU. `channels` are those of one group.
fn conv(side: usize, [filters, channels, size]: [usize; 3], stride: usize, groups: usize) -> Case {
    let epilogue = Expr::new(&[F32; 2], |x| (x[0] + x[1]).max(0.0));
    let primitive = Primitive::Conv { window: window(size, stride), groups, epilogue };
    let (weights, bias) = (dense(&[filters, channels, size, size]), dense(&[filters, 1, 1]));
    Case::new(
        primitive,
        vec![image(groups * channels, side), weights, bias],
        &[1, filters, side / stride, side / stride],
    )
}

/// Halves the image.
fn pool(pooling: Pooling, channels: usize, side: usize, size: usize) -> Case {
    let primitive = Primitive::Pool { window: window(size, 2), pooling };
    Case::new(primitive, vec![image(channels, side)], &[1, channels, side / 2, side / 2])
}

fn map(expr: Expr, operands: Vec<Geometry>) -> Case {
    Case { primitive: Primitive::Map(expr), result: operands[0].clone(), operands }
}

fn transpose(shape: &[usize], order: &[usize]) -> Case {
    let input = dense(shape).permuted(order.iter().copied());
    Case::new(Primitive::Map(Expr::identity(F32)), vec![input.clone()], &input.shape)
}

fn mean(input: Geometry, axes: &[usize]) -> Case {
    let mut shape = input.shape.clone();
    axes.iter().for_each(|&axis| shape[axis] = 1);
    Case::new(Primitive::Reduce { reduction: Reduction::Mean, axes: axes.to_vec() }, vec![input], &shape)
}

fn softmax(shape: [usize; 2]) -> Case {
    Case::new(Primitive::Softmax { log: false }, vec![dense(&shape)], &shape)
}

fn layer_norm(rows: usize, width: usize) -> Case {
    let epilogue = Expr::new(&[F32; 3], |x| x[0] * x[1] + x[2]);
    let primitive = Primitive::Norm { centred: true, epsilon: 1e-5.into(), epilogue };
    Case::new(primitive, vec![dense(&[rows, width]), dense(&[width]), dense(&[width])], &[rows, width])
}

fn attention(heads: usize, queries: usize, keys: usize, depth: usize) -> Case {
    let scores = Expr::new(&[F32], |x| x[0] * (depth as f64).sqrt().recip());
    let (shape, cache) = ([heads, queries, depth], dense(&[heads, keys, depth]));
    let operands = vec![dense(&shape), cache.permuted([0, 2, 1]), cache];
    Case::new(Primitive::Attention { scores, zero_nan: false }, operands, &shape)
}

fn measure(criterion: &mut Criterion, name: &str, case: &Case) -> Result<()> {
    let (step, team) = (case.bind()?, Team::default());
    let arrays = case.operands.iter().map(noise).collect::<Result<Vec<_>>>()?;
    let operands: Vec<_> = arrays.iter().map(Array::bytes).collect();
    let mut result = Buffer::zeroed(case.result.count() * F32.size())?;
    let mut scratch = Buffer::zeroed(step.scratch_bytes())?;
    let throughput = match step.multiply_adds() {
        0 => Throughput::BytesDecimal(step.bytes() as u64),
        count => Throughput::Elements(count as u64),
    };
    let (kernel, size) = name.split_once('/').expect("a case is named kernel/size");
    criterion.benchmark_group(kernel).throughput(throughput).bench_function(size, |bencher| {
        bencher.iter(|| step.run(&operands, &mut result, &mut scratch, &team).unwrap());
    });
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    cases().iter().try_for_each(|(name, case)| measure(&mut criterion, name, case))?;
    criterion.final_summary();
    Ok(())
}

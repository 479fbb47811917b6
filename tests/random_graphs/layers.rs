//! Moves that compute with one operator.

use anakin::{Array, Attribute};

use crate::movement;
use crate::sample::{Move, ONE, RUNS, Sample, Size, Value, fixed, least};

pub const MOVES: &[Move] = &[
    conv,
    conv,
    padded_conv,
    pool,
    matmul,
    gemm,
    batch_norm,
    layer_norm,
    softmax,
    reduce,
    unary,
    unary,
    binary,
    binary,
    binary,
    select,
    block,
    block,
];

/// A random window over the spatial axes of `x`: its kernel, its attributes, and the sizes that it gives.
struct Window {
    kernel: Vec<usize>,
    attributes: Vec<(&'static str, Attribute)>,
    sizes: Vec<Size>,
}

fn window(sample: &mut Sample, x: &Value, is_pool: bool) -> Option<Window> {
    let spatial = x.shape.get(2..).filter(|spatial| (1..=3).contains(&spatial.len()))?;
    let (style, same) = (sample.random.usize(..5), sample.one_in(6));
    let (mut settings, mut sizes) = (Vec::new(), Vec::new());
    for &size in spatial {
        let (kernel, stride, dilation) = match style {
            0 => (1, 1, 1),
            1 => (3, 1, 1),
            _ => {
                (sample.pick([1, 2, 3, 3, 5]), sample.pick([1, 1, 2, 3]), sample.pick([1, 1, if same { 1 } else { 2 }]))
            }
        };
        let most = if is_pool || style < 2 { kernel / 2 } else { 3 };
        let [before, after] = [(); 2].map(|()| sample.random.usize(..=most));
        let reach = (kernel - 1) * dilation + 1;
        (least(size) > 0 && (same || least(size) + before + after >= reach)).then_some(())?;
        sizes.push(
            size.map(|size| if same { size.div_ceil(stride) } else { (size + before + after - reach) / stride + 1 }),
        );
        settings.push([kernel, stride, dilation, before, after]);
    }
    let list = |which: usize| settings.iter().map(|setting| setting[which] as i64).collect::<Vec<_>>();
    let padding = match same {
        true => ("auto_pad", sample.pick(["SAME_UPPER", "SAME_LOWER"]).into()),
        false => ("pads", [list(3), list(4)].concat().into()),
    };
    let attributes =
        vec![("kernel_shape", list(0).into()), ("strides", list(1).into()), ("dilations", list(2).into()), padding];
    Some(Window { kernel: settings.iter().map(|setting| setting[0]).collect(), attributes, sizes })
}

fn conv(sample: &mut Sample, x: &Value) -> Option<Value> {
    let Window { kernel, mut attributes, sizes } = window(sample, x, false)?;
    let channels = fixed(x.shape[1]).filter(|&channels| channels > 0)?;
    let groups = Some(sample.pick([1, 1, 2, 3, channels, channels])).filter(|groups| channels % groups == 0)?;
    let filters = groups * if groups == 1 { sample.pick([1, 3, 8, 17, 20]) } else { sample.pick([1, 1, 2, 3]) };
    let shape: Vec<_> = [filters, channels / groups].into_iter().chain(kernel).map(|size| [size; RUNS]).collect();
    let weights = sample.operand(&shape)?;
    let bias = if sample.one_in(2) { sample.operand(&shape[..1])? } else { String::new() };
    attributes.push(("group", (groups as i64).into()));
    let name = sample.op_with("Conv", &[&x.name, &weights, &bias], &attributes);
    Some(Value { name, shape: [vec![x.shape[0], shape[0]], sizes].concat() })
}

fn padded_conv(sample: &mut Sample, x: &Value) -> Option<Value> {
    let padded = movement::pad(sample, x)?;
    sample.expose(padded.clone());
    conv(sample, &padded)
}

/// A layer with what commonly follows it, for the rules that fold and fuse.
fn block(sample: &mut Sample, x: &Value) -> Option<Value> {
    let mut y = sample.pick([conv, conv, matmul, gemm, layer_norm])(sample, x)?;
    for _ in 0..sample.random.usize(1..5) {
        sample.expose(y.clone());
        y = sample.pick([batch_norm, binary, binary, unary])(sample, &y).unwrap_or(y);
    }
    Some(y)
}

pub fn pool(sample: &mut Sample, x: &Value) -> Option<Value> {
    if x.shape.len() > 2 && sample.one_in(4) {
        let operator = sample.pick(["GlobalAveragePool", "GlobalMaxPool"]);
        let shape = [&x.shape[..2], &vec![ONE; x.shape.len() - 2]].concat();
        return x.shape[2..]
            .iter()
            .all(|&size| least(size) > 0)
            .then(|| Value { name: sample.op(operator, &[&x.name]), shape });
    }
    let Window { mut attributes, sizes, .. } = window(sample, x, true)?;
    let operator = sample.pick(["MaxPool", "AveragePool"]);
    attributes.extend((operator == "AveragePool").then(|| ("count_include_pad", sample.pick([0, 1]).into())));
    Some(Value { name: sample.op_with(operator, &[&x.name], &attributes), shape: [&x.shape[..2], &sizes].concat() })
}

fn matmul(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (batch, &[rows, depth]) = x.shape.split_last_chunk()?;
    let other = sample.size(true);
    let own_batch = &batch[sample.pick([0, batch.len(), batch.len(), batch.len() / 2])..];
    let (name, matrix) = match sample.random.usize(..6) {
        0 => (sample.operand(&[depth]).map(|w| sample.op("MatMul", &[&x.name, &w]))?, vec![rows]),
        1 => {
            let w = sample.operand(&[own_batch, &[other, rows]].concat())?;
            (sample.op("MatMul", &[&w, &x.name]), vec![other, depth])
        }
        _ => {
            let w = sample.operand(&[own_batch, &[depth, other]].concat())?;
            (sample.op("MatMul", &[&x.name, &w]), vec![rows, other])
        }
    };
    Some(Value { name, shape: [batch, &matrix].concat() })
}

fn gemm(sample: &mut Sample, x: &Value) -> Option<Value> {
    let &[a, b] = &x.shape[..] else { return None };
    let (flip_x, flip_w, columns) = (sample.one_in(3), sample.one_in(2), sample.size(true));
    let (rows, depth) = if flip_x { (b, a) } else { (a, b) };
    let weights = sample.operand(&if flip_w { [columns, depth] } else { [depth, columns] })?;
    let bias = sample.narrower(&[rows, columns])?;
    let attributes = [
        ("transA", i64::from(flip_x).into()),
        ("transB", i64::from(flip_w).into()),
        ("alpha", sample.pick([1.0, 0.5]).into()),
        ("beta", sample.pick([1.0, -2.0]).into()),
    ];
    Some(Value { name: sample.op_with("Gemm", &[&x.name, &weights, &bias], &attributes), shape: vec![rows, columns] })
}

fn batch_norm(sample: &mut Sample, x: &Value) -> Option<Value> {
    let channels = fixed(*x.shape.get(1)?)?;
    let [scale, bias, mean] = [(); 3].map(|()| sample.weights(&[channels]));
    let variance = Array::vector((0..channels).map(|_| 0.5 + sample.random.f32()).collect());
    let variance = sample.constant(variance);
    Some(x.like(sample.op("BatchNormalization", &[&x.name, &scale, &bias, &mean, &variance])))
}

fn layer_norm(sample: &mut Sample, x: &Value) -> Option<Value> {
    let axis = sample.axis(x)?;
    let (scale, bias) = (sample.operand(&x.shape[axis..])?, sample.operand(&x.shape[axis..])?);
    let attributes = [("axis", (axis as i64).into()), ("epsilon", 0.05.into())];
    Some(x.like(sample.op_with("LayerNormalization", &[&x.name, &scale, &bias], &attributes)))
}

pub fn softmax(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (axis, operator) = (sample.axis(x)? as i64, sample.pick(["Softmax", "LogSoftmax"]));
    Some(x.like(sample.op_with(operator, &[&x.name], &[("axis", axis.into())])))
}

pub fn reduce(sample: &mut Sample, x: &Value) -> Option<Value> {
    let (first, keep) = (sample.axis(x)?, sample.one_in(2));
    let operator = sample.pick(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2"]);
    let axes: Vec<_> = (0..x.shape.len()).filter(|&axis| axis == first || sample.one_in(3)).collect();
    (operator == "ReduceSum" || axes.iter().all(|&axis| least(x.shape[axis]) > 0)).then_some(())?;
    let size = |axis: usize| if axes.contains(&axis) { keep.then_some(ONE) } else { Some(x.shape[axis]) };
    let list = sample.setting(&axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
    let name = sample.op_with(operator, &[&x.name, &list], &[("keepdims", i64::from(keep).into())]);
    Some(Value { name, shape: (0..x.shape.len()).filter_map(size).collect() })
}

fn unary(sample: &mut Sample, x: &Value) -> Option<Value> {
    let operator = sample.pick([
        "Relu",
        "Relu",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Neg",
        "Abs",
        "HardSwish",
        "LeakyRelu",
        "Gelu",
        "Softplus",
        "Clip",
        "Identity",
    ]);
    if operator == "Clip" {
        let [low, high] = [-0.5, 0.75].map(|bound| sample.number(bound));
        return Some(x.like(sample.op(operator, &[&x.name, &low, &high])));
    }
    Some(x.like(sample.op(operator, &[&x.name])))
}

fn binary(sample: &mut Sample, x: &Value) -> Option<Value> {
    let operator = sample.pick(["Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"]);
    let mut shape = x.shape.clone();
    let other = if sample.one_in(5) {
        shape.iter_mut().filter(|size| **size == ONE).for_each(|size| *size = sample.size(false));
        if shape.len() < 4 && sample.one_in(2) {
            shape.insert(0, sample.size(false));
        }
        sample.operand(&shape)?
    } else {
        sample.narrower(&shape)?
    };
    let inputs = sample.pick([[&x.name[..], &other], [&other, &x.name]]);
    Some(Value { name: sample.op(operator, &inputs), shape })
}

/// It is continuous where the condition changes, so that rounding cannot make it jump.
fn select(sample: &mut Sample, x: &Value) -> Option<Value> {
    let other = sample.narrower(&x.shape)?;
    let condition = sample.op("Less", &[&x.name, &other]);
    Some(x.like(sample.op("Where", &[&condition, &other, &x.name])))
}

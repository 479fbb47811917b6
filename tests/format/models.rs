//! The models that the files were saved from. They must stay as they are.

use anakin::{Array, Attribute, Cpu, DataType, Graph};

use crate::sketch::Sketch;

pub struct Model {
    pub graph: Graph<Cpu>,
    pub inputs: Vec<Array>,
}

/// Numbers from -1 to 1 that depend on no generator.
fn wave(shape: &[usize]) -> Array {
    Array::from_numbers(DataType::F32, shape, (1_i64..).map(|i| (i * i * 7919 % 2003) as f64 / 1001.5 - 1.0)).unwrap()
}

fn finish(mut sketch: Sketch, outputs: &[String], inputs: Vec<Array>) -> Model {
    outputs.iter().for_each(|output| sketch.output(output));
    Model { graph: sketch.graph, inputs }
}

/// Each primitive and each op of movement, with free sizes, a size that depends on data, and a host function.
pub fn primitives() -> Model {
    let mut s = Sketch::default();
    let x = s.input(DataType::F32, &[None, Some(2), None, Some(4)]);
    let [filters, row] = [&[3, 2, 2, 2][..], &[4]].map(|shape| s.constant(wave(shape)));
    let [one, two, pads, picks] = [&[1][..], &[2], &[0, 0, 1, 0, 0, 0, 0, 2], &[3, 0]].map(|ints| s.ints(ints));
    let (end, axis, scales) =
        (s.ints(&[99]), s.constant(Array::scalar(2_i64)), s.constant(Array::vector(vec![1.0_f32, 1.0, 2.0, 1.5])));
    let places = s.op_with("ArgMax", &[&x], &[("axis", 3.into())]);
    let (largest, shape, positive) = (s.op("ReduceMax", &[&x]), s.op("Shape", &[&x]), s.op("Relu", &[&x]));
    let means = s.op("ReduceMean", &[&x]);
    let kernel = || ("kernel_shape", Attribute::from(vec![2_i64, 2]));
    let mut outputs = vec![
        s.op_with("Conv", &[&x, &filters], &[("auto_pad", "SAME_UPPER".into())]),
        s.op_with("MaxPool", &[&x], &[kernel(), ("auto_pad", "SAME_LOWER".into())]),
        s.op_with("AveragePool", &[&x], &[kernel(), ("strides", vec![2_i64, 2].into()), ("ceil_mode", 1.into())]),
        s.op_with("AveragePool", &[&x], &[kernel(), ("pads", vec![1_i64; 4].into()), ("count_include_pad", 1.into())]),
        s.op_with("LpPool", &[&x], &[kernel()]),
        s.op("MatMul", &[&x, &row]),
        s.op("Attention", &[&x, &x, &x]),
        s.op("LayerNormalization", &[&x, &row, &row]),
        s.op("LogSoftmax", &[&x]),
        s.op("CumSum", &[&x, &axis]),
        s.op_with("Resize", &[&x, "", &scales], &[("mode", "linear".into())]),
        s.op_with("Gather", &[&x, &picks], &[("axis", 3.into())]),
        s.op("Slice", &[&x, &one, &end, &two, &two]),
        s.op("Pad", &[&x, &pads]),
        s.op("Transpose", &[&x]),
        s.op("Flatten", &[&x]),
        s.op("Trilu", &[&x]),
        s.op("Expand", &[&largest, &shape]),
        s.op_with("Concat", &[&x, &positive], &[("axis", 2.into())]),
        s.op("NonZero", &[&positive]),
        s.op("TopK", &[&x, &two]),
        s.op("ArgMin", &[&x]),
    ];
    let updates = s.op_with("Cast", &[&places], &[("to", 1.into())]);
    outputs.push(s.op_with(
        "ScatterElements",
        &[&x, &places, &updates],
        &[("axis", 3.into()), ("reduction", "add".into())],
    ));
    outputs.extend(["ReduceSum", "ReduceProd", "ReduceMin"].map(|operator| s.op(operator, &[&x, &one])));
    outputs.extend([shape, means]);
    finish(s, &outputs, vec![wave(&[2, 2, 5, 4])])
}

/// Each function of an expression, and a constant of each element type.
pub fn functions() -> Model {
    let mut s = Sketch::default();
    let (x, whole, two) = (s.input(DataType::F32, &[Some(5)]), s.input(DataType::U8, &[Some(2)]), s.number(2.0));
    let (above, bits) = (s.op("Add", &[&x, &two]), s.constant(Array::vector(vec![3_u8, 1])));
    let unary = "Neg Abs Sign Floor Ceil Round Exp Expm1 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh Erf \
                 Sigmoid Swish HardSwish Gelu Elu";
    let mut outputs: Vec<_> = unary.split_whitespace().map(|operator| s.op(operator, &[&x])).collect();
    outputs.extend(["Sqrt", "Log", "Acosh"].map(|operator| s.op(operator, &[&above])));
    let binary = ["Sub", "Mul", "Div", "Pow", "Min", "Max", "Equal", "Less", "LessOrEqual"];
    outputs.extend(binary.map(|operator| s.op(operator, &[&above, &x])));
    outputs.extend(["Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"].map(|operator| s.op(operator, &[&whole, &bits])));
    outputs.extend(["LEFT", "RIGHT"].map(|way| s.op_with("BitShift", &[&whole, &bits], &[("direction", way.into())])));
    outputs.push(s.op("BitwiseNot", &[&whole]));
    // ONNX's numbers of the types, up to the two-bit ones.
    for number in (1..=26).filter(|number| ![8, 14, 15].contains(number)) {
        let constant = s.constant(Array::vector(vec![1.0_f32, 1.0, 1.0]));
        outputs.push(s.op_with("Cast", &[&constant], &[("to", number.into())]));
    }
    let words = s.constant(Array::vector(vec!["één".to_owned(), String::new()]));
    outputs.push(s.op("StringConcat", &[&words, &words]));
    finish(s, &outputs, vec![wave(&[5]), Array::vector(vec![200_u8, 7])])
}

/// Host functions, whose names and arguments a saved file relies on.
pub fn hosts() -> Model {
    let mut s = Sketch::default();
    let (x, boxes) =
        (s.input(DataType::F32, &[None, Some(2), Some(4), Some(4)]), s.input(DataType::F32, &[Some(1), None, Some(4)]));
    let [corners, regions] = [&[0.5_f32, 0.0, 3.0, 2.5][..], &[0.0, 0.0, 1.0, 3.0, 3.0]]
        .map(|numbers| s.constant(Array::from_vec(&[1, numbers.len()], numbers.to_vec()).unwrap()));
    let ([first, most, complex], scores) =
        ([&[0][..], &[3], &[2, 8, 2]].map(|ints| s.ints(ints)), s.constant(wave(&[1, 2, 5])));
    let (signal, rounded, seed) =
        (s.op("Reshape", &[&x, &complex]), s.op("Round", &[&x]), || ("seed", Attribute::Float(1.0)));
    let rows = s.op("Flatten", &[&x]);
    let outputs = [
        s.op_with("RoiAlign", &[&x, &corners, &first], &[("output_height", 2.into()), ("output_width", 3.into())]),
        s.op_with("MaxRoiPool", &[&x, &regions], &[("pooled_shape", vec![2_i64, 3].into())]),
        s.op("NonMaxSuppression", &[&boxes, &scores, &most]),
        s.op("DFT", &[&signal]),
        s.op("Det", &[&x]),
        s.op("Unique", &[&rounded]),
        s.op_with("RandomUniformLike", &[&x], &[seed()]),
        s.op_with("RandomNormalLike", &[&x], &[seed()]),
        s.op_with("Multinomial", &[&rows], &[seed()]),
    ];
    finish(s, &outputs, vec![wave(&[1, 2, 4, 4]), wave(&[1, 5, 4])])
}

/// A branch inside a loop that also stacks its values, and a sequence.
pub fn control() -> Model {
    let mut s = Sketch::default();
    let (x, count) = (s.input(DataType::F32, &[None]), s.input(DataType::I64, &[]));
    let body = s.subgraph(|s| {
        let [_, goes_on] = [DataType::I64, DataType::Bool].map(|dtype| s.input(dtype, &[]));
        let (carried, zero) = (s.input(DataType::F32, &[None]), s.number(0.0));
        let total = s.op("ReduceSum", &[&carried]);
        let is_low = s.op("Less", &[&total, &zero]);
        let branches = [("then_branch", "Sub"), ("else_branch", "Mul")].map(|(name, operator)| {
            let branch = s.subgraph(|s| {
                let next = s.op(operator, &[&carried, &x]);
                s.output(&next);
            });
            (name, branch)
        });
        let next = s.op_with("If", &[&is_low], &branches);
        [goes_on, next, total].iter().for_each(|output| s.output(output));
    });
    s.graph.add_op("Loop", &[&count, "", &x], &["last", "totals"], &[("body", body)]).unwrap();
    let sequence = s.op("SequenceConstruct", &[&x, "last"]);
    let joined = s.op_with("ConcatFromSequence", &[&sequence], &[("axis", 0.into())]);
    finish(s, &[joined, "totals".into()], vec![wave(&[6]), Array::scalar(3_i64)])
}

/// Axes and sizes that only the run gives.
pub fn deferred() -> Model {
    let mut s = Sketch::default();
    let (x, axes, sizes) =
        (s.input(DataType::F32, &[None, None]), s.input(DataType::I64, &[None]), s.input(DataType::I64, &[Some(2)]));
    let (shaped, weights) = (s.op("Reshape", &[&x, &sizes]), s.constant(wave(&[3])));
    let sums = s.op_with("ReduceSum", &[&shaped, &axes], &[("keepdims", 0.into())]);
    let y = s.op("Mul", &[&sums, &weights]);
    finish(s, &[y], vec![wave(&[2, 6]), Array::vector(vec![0_i64]), Array::vector(vec![-1_i64, 3])])
}

/// A product of codes, and one of floats by weights that are only dequantized.
pub fn quantized() -> Model {
    let mut s = Sketch::default();
    let (x, step, zero) =
        (s.input(DataType::F32, &[None, Some(32)]), s.number(1.0 / 128.0), s.constant(Array::scalar(128_u8)));
    let codes = s.constant(Array::from_numbers(DataType::I8, &[32, 16], (0..).map(|i| i * 37 % 255 - 127)).unwrap());
    let scales = s.constant(Array::from_numbers(DataType::F32, &[16], (1..).map(|i| f64::from(i) / 1024.0)).unwrap());
    let (weights, rounded) =
        (s.op("DequantizeLinear", &[&codes, &scales]), s.op("QuantizeLinear", &[&x, &step, &zero]));
    let rounded = s.op("DequantizeLinear", &[&rounded, &step, &zero]);
    let outputs = [s.op("MatMul", &[&rounded, &weights]), s.op("MatMul", &[&x, &weights])];
    finish(s, &outputs, vec![wave(&[3, 32])])
}

/// A state of one size, a cache that grows, and a state that is set once.
pub fn ties() -> Model {
    let mut s = Sketch::default();
    let [x, sum, first] = [(); 3].map(|()| s.input(DataType::F32, &[Some(1), Some(2)]));
    let past = s.input(DataType::F32, &[Some(1), None]);
    let total = s.op("Add", &[&sum, &x]);
    let (present, kept) =
        (s.op_with("Concat", &[&past, &total], &[("axis", 1.into())]), s.op("Add", &[&first, &total]));
    let mut model = finish(s, &[total.clone(), present.clone(), kept.clone()], vec![wave(&[1, 2])]);
    model.graph.tie(&total, &sum).and_then(|()| model.graph.tie(&present, &past)).unwrap();
    model.graph.tie_first(&kept, &first).unwrap();
    model
}

/// A convolution and a product that are large enough to be narrowed.
pub fn layers() -> Model {
    let mut s = Sketch::default();
    let x = s.input(DataType::F32, &[None, Some(16), Some(4), Some(4)]);
    let [filters, matrix] = [&[32, 16, 3, 3][..], &[128, 32]].map(|shape| s.constant(wave(shape)));
    let planes = s.op("Conv", &[&x, &filters]);
    let planes = s.op("Relu", &[&planes]);
    let rows = s.op("Flatten", &[&planes]);
    let y = s.op("MatMul", &[&rows, &matrix]);
    finish(s, &[y], vec![wave(&[8, 16, 4, 4])])
}

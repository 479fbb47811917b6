//! Operators on quantized tensors. Products sum exactly; the others compute on the real numbers.

use saber::{DataType, Reduction, Scalar, ensure};

use crate::build::Builder;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};
use crate::operators::activations::Activation;
use crate::operators::normalization::{along_axes_from, along_axis};
use crate::operators::operands::{plus, times};
use crate::operators::pools::{average_pool, global_pool};
use crate::operators::products::matrix;
use crate::operators::quantization::grid::Grid;
use crate::operators::quantization::{dequantize_linear, exact, quantize_linear};
use crate::operators::recurrent::{self, Kind, Weights};
use crate::operators::table::Domain;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("DequantizeLinear", dequantize_linear);
    table.add("DynamicQuantizeLSTM", dynamic_lstm);
    table.add("DynamicQuantizeMatMul", dynamic_matmul);
    table.add("MatMulIntegerToFloat", matmul_to_float);
    table.add("QGemm", gemm);
    table.add("QLinearAdd", |op| binary(op, |[a, b]| a + b));
    table.add("QLinearAveragePool", |op| pool(op, average_pool));
    table.add("QLinearConcat", concat);
    table.add("QLinearGlobalAveragePool", |op| pool(op, |op, x| global_pool(op, x, Reduction::Mean)));
    table.add("QLinearLeakyRelu", |op| activate(op, "LeakyRelu", op.optional_attr("alpha")?));
    table.add("QLinearMul", |op| binary(op, |[a, b]| a * b));
    table.add("QLinearSigmoid", |op| activate(op, "Sigmoid", None));
    table.add("QLinearSoftmax", |op| unary(op, softmax));
    table.add("QLinearWhere", choose);
    table.add("QuantizeLinear", quantize_linear);
}

/// The real numbers of an input whose scale and zero point follow it.
fn real(op: &mut Operator<'_>, position: usize) -> Lowered {
    let codes = op.input(position)?;
    Ok(Grid::whole(op, position + 1)?.dequantize(op, codes)?)
}

/// `y` on the grid that starts at input `scale`, in the type of input `like`.
fn quantized(op: &mut Operator<'_>, y: Value, scale: usize, like: usize) -> Lowered {
    let dtype = op.dtype(op.input(like)?);
    Ok(Grid::whole(op, scale)?.quantize(op, y, dtype)?)
}

fn unary(op: &mut Operator<'_>, formula: impl FnOnce(&mut Operator<'_>, Value) -> Lowered) -> Lowered {
    let x = real(op, 0)?;
    let y = formula(op, x)?;
    quantized(op, y, 3, 0)
}

fn binary(op: &mut Operator<'_>, formula: impl for<'a> FnOnce([Scalar<'a>; 2]) -> Scalar<'a>) -> Lowered {
    let operands = [real(op, 0)?, real(op, 3)?];
    let y = op.map(operands, formula)?;
    quantized(op, y, 6, 0)
}

fn activate(op: &mut Operator<'_>, name: &str, alpha: Option<f64>) -> Lowered {
    let activation = Activation::named(name, |_| alpha)?;
    unary(op, |op, x| Ok(op.map([x], |[x]| activation.of(x))?))
}

fn pool(op: &mut Operator<'_>, formula: fn(&mut Operator<'_>, Value) -> Lowered) -> Lowered {
    unary(op, |op, x| {
        ensure!(op.rank(x) > 2, Shape, "the input needs spatial axes, but is {}", op.type_of(x));
        let channels = if op.attr_or("channels_last", false)? { op.rank(x) - 1 } else { 1 };
        let planes = op.move_axis(x, channels, 1)?;
        let pooled = formula(op, planes)?;
        Ok(op.move_axis(pooled, 1, channels)?)
    })
}

fn softmax(op: &mut Operator<'_>, x: Value) -> Lowered {
    let (axis, merges) = (op.axis_of(x, -1)?, op.attr::<i64>("opset")? < 13);
    Ok(if merges {
        along_axes_from(op, x, axis, Builder::softmax)?
    } else {
        along_axis(op, x, axis, Builder::softmax)?
    })
}

fn choose(op: &mut Operator<'_>) -> Lowered {
    let operands = [op.input(0)?, real(op, 1)?, real(op, 4)?];
    let y = op.map(operands, |[condition, a, b]| condition.select(a, b))?;
    quantized(op, y, 7, 1)
}

fn concat(op: &mut Operator<'_>) -> Lowered {
    let positions = (2..op.input_count().max(3)).step_by(3);
    let parts = positions.map(|position| real(op, position)).collect::<Lowered<Vec<_>>>()?;
    let axis = op.axis_of(parts[0], 1)?;
    let y = op.concat(&parts, axis)?;
    quantized(op, y, 0, 2)
}

/// `alpha * (a × b + c)`, quantized if the result has a scale.
fn gemm(op: &mut Operator<'_>) -> Lowered {
    let (a, b) = (matrix(op, 0, "transA")?, matrix(op, 3, "transB")?);
    let (of_a, of_b, alpha) = (Grid::whole(op, 1)?, Grid::read(op, 4, 5)?, op.attr_or("alpha", 1.0)?);
    let sums = exact::matmul(op, [(a, of_a.zero), (b, of_b.zero)], DataType::F32)?;
    let (scales, bias) = ([times(op, of_a.scale, alpha)?, of_b.scale], op.optional(6)?);
    if op.optional(7)?.is_some() {
        return Ok(Grid::whole(op, 7)?.requantize(op, sums, bias, scales)?);
    }
    let bias = bias.map(|bias| op.cast(bias, DataType::F32)).transpose()?;
    let sums = plus(op, sums, bias)?;
    Ok(exact::rescaled(op, sums, scales)?)
}

fn matmul_to_float(op: &mut Operator<'_>) -> Lowered {
    let operands = [(op.input(0)?, op.optional(4)?), (op.input(1)?, op.optional(5)?)];
    let (scales, bias) = ([op.input(2)?, op.input(3)?], op.optional(6)?);
    let sums = exact::matmul(op, operands, DataType::F32)?;
    let product = exact::rescaled(op, sums, scales)?;
    Ok(plus(op, product, bias)?)
}

fn dynamic_matmul(op: &mut Operator<'_>) -> Lowered {
    let (x, weights, of_weights, bias) = (op.input(0)?, op.input(1)?, Grid::read(op, 2, 3)?, op.optional(4)?);
    let product = exact::dynamic_matmul(op, x, weights, of_weights)?;
    Ok(plus(op, product, bias)?)
}

/// Its weights are transposed already, and have a grid for each direction or for each column of each.
fn dynamic_lstm(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let mut weights = |position: usize, scale: usize| -> Lowered<Weights> {
        let codes = op.input(position)?;
        let grid = Grid::read(op, scale, scale + 1)?.change(|parameter| match op.rank(parameter) {
            2 => op.unsqueeze(parameter, 1),
            _ => op.with_trailing_axes(parameter, 2),
        })?;
        Ok(Weights { values: codes, grid: Some(grid) })
    };
    let weights = [weights(1, 8)?, weights(2, 10)?];
    recurrent::layer(op, Kind::Lstm { input_forget: op.attr_or("input_forget", false)? }, weights)
}

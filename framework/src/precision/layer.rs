//! The nodes whose weights can be narrowed, and each form that they can take.

use std::fmt;

use parser::Weight;
use saber::DataType::{F32, F64, U8};
use saber::{Array, Binary, Expr, Primitive, Reduction, Result, Term};

use super::rounding::{self, BLOCK};
use crate::build::{Builder, Quantized};
use crate::graph::{Graph, Node, Op, Value, Work};

/// Smaller tables are seldom embeddings, and may well be positions or sizes.
const LEAST_TABLE: usize = 1 << 14;

/// How a layer holds its weights and computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Sums in `f64`.
    Doubles,
    /// As it is.
    Floats,
    /// Weights of `f16`.
    Halves,
    /// Weights of 4 bits, in blocks.
    Nibbles,
    /// Weights of 8 bits, and arithmetic in floats.
    Bytes,
    /// Integer sums, with each row or image of the input quantized to fit.
    Dynamic,
    /// Integer sums, with the input on a grid of `u8`.
    Static {
        /// The step of that grid.
        scale: f32,
        /// Its zero point.
        zero: u8,
    },
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Doubles => "fp64",
            Self::Floats => "fp32",
            Self::Halves => "fp16 weights",
            Self::Nibbles => "int4 weights",
            Self::Bytes => "int8 weights",
            Self::Dynamic => "int8, on the fly",
            Self::Static { .. } => "int8, calibrated",
        })
    }
}

/// A product, a convolution or a lookup of rows, with constant weights of `f32`.
pub(super) struct Layer<'a> {
    /// Its position in the graph.
    pub position: usize,
    pub node: &'a Node,
    pub primitive: &'a Primitive,
    pub weights: &'a Weight,
}

/// A layer's weights in some form.
#[derive(Clone)]
pub(super) struct Rounded {
    weights: Weight,
    /// What they were divided by, along the sums of a product or along the rows of a table.
    factors: Option<Array>,
}

impl From<Weight> for Rounded {
    fn from(weights: Weight) -> Self {
        Self { weights, factors: None }
    }
}

impl<'a> Layer<'a> {
    pub fn all(graph: &'a Graph) -> Vec<Self> {
        let mut constants = vec![None; graph.types.len()];
        let find = |(position, node): (usize, &'a Node)| {
            if let Work::Constant(weight) = &node.work {
                let is_float = weight.dtype() == F32 && weight.count() > 0 && weight.source::<Quantized>().is_none();
                constants[node.outputs[0].0] = Some(weight).filter(|_| is_float);
            }
            let Work::Op(Op::Compute(primitive)) = &node.work else { return None };
            let weights = match primitive {
                Primitive::Conv { .. } => constants[node.inputs[1].0]?,
                Primitive::MatMul { .. } => constants[node.inputs[1].0].filter(|weights| weights.shape().len() == 2)?,
                Primitive::Gather { axes } if axes == &[0] => constants[node.inputs[0].0]
                    .filter(|table| table.shape().len() == 2 && table.count() >= LEAST_TABLE)?,
                _ => return None,
            };
            Some(Self { position, node, primitive, weights })
        };
        graph.nodes.iter().enumerate().filter_map(find).collect()
    }

    pub fn is_table(&self) -> bool {
        matches!(self.primitive, Primitive::Gather { .. })
    }

    pub fn is_product(&self) -> bool {
        matches!(self.primitive, Primitive::MatMul { .. })
    }

    /// The axis of the weights that no sum runs along.
    fn axis(&self) -> usize {
        self.is_product().into()
    }

    /// The axes of the result after that of its filters or columns.
    pub fn trailing_axes(&self) -> usize {
        self.weights.shape().len() - 2
    }

    /// The filters, columns or rows, and the weights of each.
    pub fn sizes(&self) -> (usize, usize) {
        (self.weights.shape()[self.axis()], self.weights.count() / self.weights.shape()[self.axis()])
    }

    /// The weights as `form` holds them, or as near to that as they allow.
    pub fn rounded(&self, form: Form) -> Result<Rounded> {
        let unchanged = Ok(self.weights.clone().into());
        if matches!(form, Form::Doubles | Form::Floats) {
            return unchanged;
        }
        let mut floats = self.weights.load()?;
        // Such a table holds ids or a mask, which mean something else when they are rounded.
        if self.is_table() && floats.as_slice::<f32>()?.iter().all(|x| x.fract() == 0.0) {
            return unchanged;
        }
        if form == Form::Halves {
            return rounding::to_halves(&floats)?.map_or(unchanged, |halves| Ok(Weight::from(halves).into()));
        }
        let in_blocks = form == Form::Nibbles && self.trailing_axes() == 0 && self.sizes().1.is_multiple_of(BLOCK);
        let is_balanced = in_blocks || form == Form::Dynamic && self.is_product();
        let factors = is_balanced.then(|| rounding::balance(&mut floats, 1 - self.axis())).transpose()?;
        let by_row = |matrix: Array| if in_blocks && self.is_product() { transposed(matrix) } else { Ok(matrix) };
        let quantized =
            if in_blocks { rounding::to_nibbles(&by_row(floats)?)? } else { rounding::to_bytes(&floats, self.axis())? };
        let Some(saber::Quantized { codes, scales, zeros }) = quantized else { return unchanged };
        let parts = [by_row(codes)?, by_row(scales)?, by_row(zeros)?].map(Weight::from);
        Ok(Rounded { weights: Quantized::weight(parts)?, factors })
    }

    /// The result before the epilogue, from the operands in `graph`.
    pub fn sums(&self, graph: &mut Builder, form: Form, operands: &[Value], rounded: Rounded) -> Result<Value> {
        let (weights, factors) = (graph.weight(rounded.weights), rounded.factors.map(|factors| graph.weight(factors)));
        let plain = |dtype| self.primitive.clone().with_epilogue(Expr::identity(dtype));
        if self.is_table() {
            let rows = graph.compute(plain(F32), &[weights, operands[1]])?;
            let rows = graph.cast(rows, F32)?;
            return times(graph, rows, factors);
        }
        let x = times(graph, operands[0], factors)?;
        let dtype = if form == Form::Doubles { F64 } else { F32 };
        let (x, unit) = match form {
            Form::Static { scale, zero } => (on_grid(graph, x, scale, zero)?, None),
            Form::Dynamic => self.quantized_to_fit(graph, x).map(|(steps, unit)| (steps, Some(unit)))?,
            _ => (graph.cast(x, dtype)?, None),
        };
        let weights = graph.cast(weights, dtype)?;
        let sums = graph.compute(plain(dtype), &[x, weights])?;
        let sums = graph.cast(sums, F32)?;
        times(graph, sums, unit)
    }

    /// Whether its epilogue does nothing with this input but add it.
    pub fn only_adds(&self, input: usize) -> bool {
        self.primitive.epilogue().is_some_and(|epilogue| {
            let is_input =
                |term| matches!(epilogue.term(term), Term::Input(found) if found == input) && epilogue.uses(term) == 1;
            epilogue
                .terms()
                .iter()
                .any(|&(term, _)| matches!(term, Term::Binary(Binary::Add, a, b) if is_input(a) || is_input(b)))
        })
    }

    /// Takes `shifts` from the sums, which are the first of the epilogue's `operands`: through its bias, if it has one.
    pub fn take_back(&self, graph: &mut Builder, shifts: &[f32], operands: &mut [Value]) -> Result<()> {
        let shape = [vec![shifts.len()], vec![1; self.trailing_axes()]].concat();
        let negated = graph.weight(Array::from_vec(&shape, shifts.iter().map(|shift| -shift).collect())?);
        let is_vector = |&bias: &usize| graph.as_weight(operands[bias]).is_some_and(|bias| bias.shape() == shape);
        let operand = self.primitive.epilogue().and_then(bias_of).filter(is_vector).unwrap_or(0);
        operands[operand] = graph.map([operands[operand], negated], |[x, negated]| x + negated)?;
        Ok(())
    }

    /// Each row or image of `x` in whole steps from -127 to 127, and the size of its step.
    fn quantized_to_fit(&self, graph: &mut Builder, x: Value) -> Result<(Value, Value)> {
        let axes: Vec<_> = (if self.is_product() { graph.rank(x) - 1 } else { 1 }..graph.rank(x)).collect();
        let extremes = [graph.reduce(x, Reduction::Min, &axes)?, graph.reduce(x, Reduction::Max, &axes)?];
        let unit = graph.map(extremes, |[low, high]| (high.max(-low) / 127.0).max(f32::MIN_POSITIVE))?;
        let steps = graph.map([x, unit], |[x, unit]| x / unit)?;
        Ok((on_grid(graph, steps, 1.0, 128)?, unit))
    }
}

/// `x`, rounded to the nearest code and back, as a quantized model spells it.
pub(super) fn on_grid(graph: &mut Builder, x: Value, scale: f32, zero: u8) -> Result<Value> {
    let codes =
        graph.map([x], |[x]| (if scale == 1.0 { x } else { x / scale }.round() + zero).clamp(0.0, 255.0).cast(U8))?;
    let [scale, zero] = [scale, zero.into()].map(|number| graph.weight(Array::scalar(number)));
    graph.dequantize([codes, scale, zero])
}

/// The input of an epilogue whose only use is to be added to the sums, before anything else reads those.
fn bias_of(epilogue: &Expr) -> Option<usize> {
    epilogue.terms().iter().find_map(|&(term, _)| {
        let Term::Binary(Binary::Add, a, b) = term else { return None };
        let ((Term::Input(0), Term::Input(bias)) | (Term::Input(bias), Term::Input(0))) =
            (epilogue.term(a), epilogue.term(b))
        else {
            return None;
        };
        (epilogue.uses(a) == 1 && epilogue.uses(b) == 1).then_some(bias)
    })
}

fn times(graph: &mut Builder, x: Value, factors: Option<Value>) -> Result<Value> {
    factors.map_or(Ok(x), |factors| graph.map([x, factors], |[x, factor]| x * factor))
}

fn transposed(matrix: Array) -> Result<Array> {
    let swapped = matrix.view().geometry.permuted([1, 0]);
    let view = saber::View { geometry: &swapped, ..matrix.view() };
    saber::cpu::compute(
        &Primitive::Map(Expr::identity(matrix.dtype())),
        &[view],
        &swapped.shape,
        saber::cpu::Isa::detect(),
    )
}

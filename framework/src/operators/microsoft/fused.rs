//! Activations, convolutions and products with a neighbour fused in.

use saber::ensure;

use crate::lower::{Lowered, Operator};
use crate::operators::activations::{Activation, activate, swish, tanh_gelu};
use crate::operators::casts::real_type;
use crate::operators::operands::{plus, times};
use crate::operators::products::{numpy_matmul, transposed_if};
use crate::operators::table::Domain;
use crate::operators::windows::conv;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("BiasGelu", |op| op.elementwise(|[x, bias]| (x + bias).gelu()));
    table.add("FastGelu", fast_gelu);
    table.add("FusedConv", fused_conv);
    table.add("FusedMatMul", fused_matmul);
    table.add("Gelu", |op| op.elementwise(|[x]| x.gelu()));
    table.add("QuickGelu", |op| activate(op, swish(op.attr_or("alpha", 1.702)?)));
}

fn fast_gelu(op: &mut Operator<'_>) -> Lowered {
    let (x, bias) = (op.input(0)?, op.optional(1)?);
    let x = plus(op, x, bias)?;
    Ok(op.map([x], |[x]| tanh_gelu(x.cast(real_type(x.dtype()))).cast(x.dtype()))?)
}

/// `activation(x ⊛ weights + bias + residual)`
fn fused_conv(op: &mut Operator<'_>) -> Lowered {
    let (sums, residual) = (conv(op, op.input(0)?, op.input(1)?, op.optional(2)?)?, op.optional(3)?);
    let (sums, parameters) = (plus(op, sums, residual)?, op.attr_or("activation_params", Vec::<f64>::new())?);
    let Some(name) = op.optional_attr("activation")? else { return Ok(sums) };
    let activation = Activation::named(name, |which| parameters.get(which).copied())?;
    Ok(op.map([sums], |[x]| activation.of(x))?)
}

/// `alpha * a × b`, where an operand may have its rows before its batch axes, and may be transposed.
fn fused_matmul(op: &mut Operator<'_>) -> Lowered {
    let mut operand = |position: usize, rows_first: &str, transposed: &str| -> Lowered {
        let mut x = op.input(position)?;
        let rank = op.rank(x);
        if op.attr_or(rows_first, false)? {
            ensure!(rank > 2, Shape, "{rows_first} needs batch axes, but the operand is {}", op.type_of(x));
            x = op.move_axis(x, 0, rank - 2)?;
        }
        transposed_if(op, x, transposed)
    };
    let (a, b) = (operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?);
    let (product, alpha) = (numpy_matmul(op, a, b)?, op.attr_or("alpha", 1.0)?);
    Ok(times(op, product, alpha)?)
}

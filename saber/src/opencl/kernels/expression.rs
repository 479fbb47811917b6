//! Prints an expression as a function of OpenCL C, with the meaning that the plain kernels give it.

use std::fmt::Write;

use crate::{Binary, DataType, Expr, Number, Primitive, Term, TermId, Unary};

/// Further constants are printed, to spare the few bytes that some devices have for arguments.
const MOST_PARAMETERS: usize = 12;

/// `function` of inputs 0 and 1.
pub(super) fn of_two(function: Binary, dtype: DataType) -> Expr {
    Expr::new(&[dtype; 2], |x| x[0].binary(function, x[1]))
}

/// Whether every term can be printed. Integers would need `f64` on their way through a function of floats.
pub(super) fn prints(expr: &Expr, is_computable: impl Fn(DataType) -> bool) -> bool {
    expr.terms().iter().all(|&(term, dtype)| {
        let is_exact = match term {
            _ if dtype.is_float() => true,
            Term::Unary(function, _) => {
                matches!(
                    function,
                    Unary::Neg | Unary::Not | Unary::Abs | Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round
                )
            }
            Term::Binary(Binary::Pow, _, exponent) => !expr.terms()[exponent].1.is_float(),
            _ => true,
        };
        is_exact && is_computable(dtype)
    })
}

/// Whether the term at `id` divides integers by something that may be zero.
fn may_divide_by_zero(expr: &Expr, id: TermId) -> bool {
    match expr.terms()[id] {
        (_, dtype) if dtype.is_float() => false,
        (Term::Binary(Binary::Div | Binary::Rem, _, divisor), _) => {
            expr.constant(divisor).is_none_or(|value| value == 0.0)
        }
        (Term::Binary(Binary::Pow, _, exponent), _) => expr.constant(exponent).is_none_or(|value| value < 0.0),
        _ => false,
    }
}

pub(super) fn can_fail(expr: &Expr) -> bool {
    (0..expr.terms().len()).any(|id| may_divide_by_zero(expr, id))
}

/// The constants that a kernel takes as arguments, with their bits.
///
/// Each layer of a quantized model has scales and zero points of its own, and would need a program of its own. Other
/// constants are few, and a compiler makes use of them.
pub(super) fn parameters(expr: &Expr) -> Vec<(TermId, i32)> {
    let is_about_codes = |&(term, dtype): &(Term, DataType)| match term {
        Term::Cast(x) => {
            dtype == DataType::F32 && matches!(expr.terms()[x].1, DataType::U8 | DataType::I8 | DataType::I32)
        }
        _ => matches!(term, Term::Unary(Unary::Round, _)),
    };
    if !expr.terms().iter().any(is_about_codes) {
        return Vec::new();
    }
    let floats = (0..expr.terms().len()).filter(|&id| expr.terms()[id].1 == DataType::F32);
    floats.filter_map(|id| Some((id, (expr.constant(id)? as f32).to_bits() as i32))).take(MOST_PARAMETERS).collect()
}

/// The bits of the [`parameters`] of a primitive's expression, if it has one.
pub(super) fn parameters_of(primitive: &Primitive) -> Vec<i32> {
    let expr = match primitive {
        Primitive::Map(expr) | Primitive::Attention { scores: expr, .. } => Some(expr),
        _ => primitive.epilogue(),
    };
    expr.into_iter().flat_map(parameters).map(|(_, bits)| bits).collect()
}

/// The function `expression(is_live, status.., parameters.., arguments..)`. A lane that is not live reports no
/// failure.
pub(super) fn print(expr: &Expr, arguments: &[DataType]) -> String {
    let parameters = parameters(expr);
    let inputs: String = arguments.iter().enumerate().map(|(i, dtype)| format!(", {dtype:?}_value x{i}")).collect();
    let (result, of) = (expr.result(), |id: TermId| expr.terms()[id].1);
    let mut text = format!("INLINE {:?}_value expression(bool is_live STATUS PARAMETERS{inputs}) {{\n", of(result));
    text += "#pragma OPENCL FP_CONTRACT OFF\n    ushort bits;\n";
    for (id, &(term, dtype)) in expr.terms().iter().enumerate() {
        if let Term::Binary(function, a, b) = term
            && may_divide_by_zero(expr, id)
        {
            let fails = if function == Binary::Pow { format!("t{a} == 0 && t{b} < 0") } else { format!("t{b} == 0") };
            _ = writeln!(text, "    if (is_live && {fails}) fail(0, -1 PASS_STATUS);");
        }
        let value = match term {
            Term::Input(number) => format!("x{number}"),
            Term::Constant(number) => match parameters.iter().position(|parameter| parameter.0 == id) {
                Some(position) => format!("parameters.of[{position}]"),
                None => constant(number, dtype),
            },
            // The usual end of quantizing, which has no need of 64 bits.
            Term::Cast(x) if dtype.is_integer() && is_small_whole_float(expr, x) => {
                wrapped(&format!("t{x} == t{x} ? (int)t{x} : 0"), dtype)
            }
            Term::Cast(x) => cast(&format!("t{x}"), of(x), dtype),
            Term::Unary(function, x) if dtype.is_float() => float_unary(function, &format!("t{x}"), dtype),
            Term::Unary(function, x) => wrapped(&integer_unary(function, &format!("t{x}"), dtype), dtype),
            Term::Binary(function, a, b) => binary(function, &format!("t{a}"), &format!("t{b}"), of(a)),
            Term::Select(condition, a, b) => format!("t{condition} ? t{a} : t{b}"),
        };
        _ = writeln!(text, "    const {dtype:?}_value t{id} = {value};");
    }
    text + &format!("    return t{result};\n}}\n")
}

/// By its bits, so that no compiler rounds it.
pub(super) fn constant(number: Number, dtype: DataType) -> String {
    match dtype {
        DataType::F64 => format!("as_double({:#x}ul)", number.float().to_bits()),
        _ if dtype.is_float() => format!("as_float({:#x}u)", (number.float() as f32).to_bits()),
        _ => format!("({dtype:?}_value){:#x}ul", number.int() as u64),
    }
}

fn wrapped(value: &str, dtype: DataType) -> String {
    if dtype == DataType::Bool { format!("({value}) != 0") } else { format!("to_{dtype:?}({value})") }
}

/// Whether the term at `id` is a float that is NaN, or else one that an `int` holds.
fn is_small_whole_float(expr: &Expr, id: TermId) -> bool {
    let is_small = |bound: f64| bound.abs() <= f64::from(1 << 24);
    expr.terms()[id].1 == DataType::F32 && expr.whole_range(id).is_some_and(|range| range.into_iter().all(is_small))
}

fn cast(x: &str, from: DataType, to: DataType) -> String {
    match to {
        DataType::F16 if from == DataType::F64 => format!("HALF_OF_DOUBLE({x}, bits)"),
        _ if to.is_integer() && from.is_float() => wrapped(&format!("LOW_BITS({x})"), to),
        _ => wrapped(x, to),
    }
}

fn float_unary(function: Unary, x: &str, dtype: DataType) -> String {
    let number = |value: f64| constant(value.into(), dtype);
    match function {
        Unary::Neg | Unary::Not => format!("-{x}"),
        Unary::Abs => format!("fabs({x})"),
        Unary::Sign => format!("{x} > 0 ? 1 : {x} < 0 ? -1 : {x}"),
        Unary::Round => format!("rint({x})"),
        Unary::Sigmoid => format!("1 / (1 + exp(-{x}))"),
        Unary::Silu => format!("{x} / (1 + exp(-{x}))"),
        Unary::HardSwish => format!("{x} * clamp({x} / 6 + 0.5f, {}, {})", number(0.0), number(1.0)),
        Unary::Gelu => format!("0.5f * (isinf({x}) && {x} < 0 ? 0 : {x}) * erfc({x} * {})", number(-0.5_f64.sqrt())),
        // The rest have the names that C gives them.
        _ => format!("{}({x})", format!("{function:?}").to_lowercase()),
    }
}

/// The type in which integers wrap around, where signed overflow would be undefined.
fn unsigned(dtype: DataType) -> &'static str {
    if dtype.size() == 8 { "ulong" } else { "uint" }
}

fn integer_unary(function: Unary, x: &str, dtype: DataType) -> String {
    match function {
        Unary::Not if dtype == DataType::Bool => format!("!{x}"),
        Unary::Not => format!("~{x}"),
        Unary::Neg => format!("-({}){x}", unsigned(dtype)),
        Unary::Abs => format!("abs({x})"),
        Unary::Sign => format!("({x} > 0) - ({x} < 0)"),
        _ => x.into(),
    }
}

fn binary(function: Binary, a: &str, b: &str, dtype: DataType) -> String {
    let (wide, is_float) = (unsigned(dtype), dtype.is_float());
    let arithmetic = |sign| {
        if is_float { format!("{a} {sign} {b}") } else { wrapped(&format!("({wide}){a} {sign} ({wide}){b}"), dtype) }
    };
    // The lowest integer over -1 would trap.
    let negates = if dtype.is_signed() { format!("{b} == -1") } else { "false".into() };
    let shifts_out = format!("(ulong){b} >= {}", dtype.bits());
    match function {
        Binary::Equal => format!("{a} == {b}"),
        Binary::Less => format!("{a} < {b}"),
        Binary::LessEqual => format!("{a} <= {b}"),
        Binary::Min => format!("{a} != {a} || {a} < {b} ? {a} : {b}"),
        Binary::Max => format!("{a} != {a} || {a} > {b} ? {a} : {b}"),
        Binary::Add => arithmetic('+'),
        Binary::Sub => arithmetic('-'),
        Binary::Mul => arithmetic('*'),
        Binary::And => arithmetic('&'),
        Binary::Or => arithmetic('|'),
        Binary::Xor => arithmetic('^'),
        Binary::Div if dtype == DataType::F64 => arithmetic('/'),
        Binary::Div if is_float => format!("divide({a}, {b})"),
        Binary::Rem if is_float => format!("fmod({a}, {b})"),
        Binary::Pow if is_float => format!("pow({a}, ({dtype:?}_value){b})"),
        Binary::Div => wrapped(&format!("{b} == 0 || {negates} ? -({wide}){a} : ({wide})({a} / {b})"), dtype),
        Binary::Rem => wrapped(&format!("{b} == 0 || {negates} ? 0 : {a} % {b}"), dtype),
        Binary::Pow => wrapped(&format!("integer_power({a}, abs({b}), {b} < 0)"), dtype),
        Binary::Shl => wrapped(&format!("{shifts_out} ? 0 : ({wide}){a} << {b}"), dtype),
        Binary::Shr => wrapped(&format!("{shifts_out} ? -({a} < 0) : {a} >> {b}"), dtype),
    }
}

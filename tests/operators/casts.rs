//! Conversions between element types.

use anakin::{Array, DataType};

use crate::case::{Case, floats, ints, tensor};

fn strings(texts: &[&str]) -> Array {
    Array::vector(texts.iter().map(|&text| text.to_owned()).collect())
}

fn numbers(dtype: DataType, values: &[f64]) -> Array {
    Array::from_numbers(dtype, &[values.len()], values.iter().copied()).unwrap()
}

fn cast(x: Array, to: DataType) -> Case {
    Case::new("CastLike", [x, Array::zeroed(to, &[1]).unwrap()])
}

#[test]
fn strings_hold_numbers_exactly() {
    for (numbers, texts) in [
        (floats(&[4], &[0.1, 2.0, f32::NEG_INFINITY, f32::NAN]), strings(&["0.1", "2", "-INF", "NaN"])),
        (ints(&[i64::MIN, i64::MAX - 1]), strings(&["-9223372036854775808", "9223372036854775806"])),
        (tensor(&[1], &[u64::MAX]), strings(&["18446744073709551615"])),
        (tensor(&[2], &[false, true]), strings(&["0", "1"])),
    ] {
        cast(numbers.clone(), DataType::String).gives([texts.clone()]);
        cast(texts, numbers.dtype()).gives([numbers]);
    }
    cast(strings(&["1E2", "+inf"]), DataType::F32).gives([floats(&[2], &[100.0, f32::INFINITY])]);
    cast(strings(&["100.5"]), DataType::I64).gives([ints(&[100])]);
    cast(strings(&["one"]), DataType::F32).is_refused("\"one\" is not a number");
}

#[test]
fn bytes_of_floats_saturate_unless_told_not_to() {
    let case = || cast(ints(&[-1000, 17, 464]), DataType::F8E4M3);
    case().gives([numbers(DataType::F8E4M3, &[-448.0, 16.0, 448.0])]);
    case().with("saturate", 0).gives([numbers(DataType::F8E4M3, &[f64::NAN, 16.0, 448.0])]);
}

#[test]
fn powers_of_two_round_as_told() {
    let case = |values: &[f64]| cast(numbers(DataType::F32, values), DataType::F8E8M0);
    for (mode, expected) in [("up", [4.0, 8.0, 8.0]), ("down", [4.0; 3]), ("nearest", [4.0, 4.0, 8.0])] {
        case(&[4.0, 5.0, 6.0]).with("round_mode", mode).gives([numbers(DataType::F8E8M0, &expected)]);
    }
    let outside = || case(&[0.0, f64::INFINITY]);
    outside().gives([numbers(DataType::F8E8M0, &[0.5_f64.powi(127), 2.0_f64.powi(127)])]);
    outside().with("saturate", 0).gives([numbers(DataType::F8E8M0, &[f64::NAN; 2])]);
    outside().with("round_mode", "even").is_refused("round_mode");
}

#[test]
fn narrow_integers_wrap_integers_and_zero_floats_outside_their_range() {
    cast(ints(&[-9, 7, 8]), DataType::I4).gives([numbers(DataType::I4, &[7.0, 7.0, -8.0])]);
    cast(floats(&[3], &[-8.5, 7.9, 8.0]), DataType::I4).gives([numbers(DataType::I4, &[-8.0, 7.0, 0.0])]);
}

#[test]
fn bit_casts_keep_the_bits() {
    let (int4, float4, float) = (22, 23, 1);
    let (integers, fractions) = (numbers(DataType::I4, &[-1.0, 1.0]), numbers(DataType::F4E2M1, &[-6.0, 0.5]));
    Case::new("BitCast", [integers.clone()]).with("to", float4).gives([fractions.clone()]);
    Case::new("BitCast", [fractions]).with("to", int4).gives([integers]);
    Case::new("BitCast", [ints(&[1])]).with("to", float).is_refused("bits of i64");
}

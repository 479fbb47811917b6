//! Small codes packed into words, as changes of base: codes to groups, groups to bits, and bits to words.

use saber::{Array, DataType, Reduction, Result, bail, ensure, error};

use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::with_sizes;

/// Numbers of `digits` digits, the least significant first.
#[derive(Clone, Copy)]
struct Numeral {
    radix: u64,
    digits: usize,
}

impl Numeral {
    fn binary(digits: usize) -> Self {
        Self { radix: 2, digits }
    }

    fn place_values(self, graph: &mut Builder) -> Result<Value> {
        let powers = (0..self.digits as u32).map(|place| self.radix.pow(place));
        Ok(graph.weight(Array::from_numbers(DataType::U64, &[self.digits], powers)?))
    }

    /// Joins the digits along the last axis into numbers. The last one is filled up with zeros.
    fn join(self, graph: &mut Builder, x: Value) -> Result<Value> {
        let (mut dims, last) = (graph.dims(x), graph.rank(x) - 1);
        let count = dims[last].div_ceil(self.digits);
        let mut amounts = vec![[Dim::from(0), Dim::from(0)]; dims.len()];
        amounts[last][1] = &count * self.digits - &dims[last];
        dims[last] = count;
        let (zero, places) = (graph.scalar(graph.dtype(x), 0)?, self.place_values(graph)?);
        let filled = graph.pad(x, amounts, zero)?;
        let digits = graph.reshape(filled, [&dims[..], &[self.digits.into()]].concat())?;
        let values = graph.map([digits, places], |[digit, place]| digit.cast(DataType::U64) * place)?;
        let sums = graph.reduce(values, Reduction::Sum, &[last + 1])?;
        graph.reshape(sums, dims)
    }

    /// The digits of the numbers along the last axis, as `u8`.
    fn split(self, graph: &mut Builder, x: Value) -> Result<Value> {
        let (mut dims, last) = (graph.dims(x), graph.rank(x) - 1);
        let operands = [graph.with_trailing_axes(x, 1)?, self.place_values(graph)?];
        let digits =
            graph.map(operands, |[x, place]| (x.cast(DataType::U64) / place % self.radix).cast(DataType::U8))?;
        dims[last] = &dims[last] * self.digits;
        graph.reshape(digits, dims)
    }
}

/// A group as codes and as bits, and a word of type `word` as bits.
fn numerals(op: &Operator<'_>, word: DataType) -> Result<[Numeral; 3]> {
    ensure!(matches!(word, DataType::U8 | DataType::U32), Type, "words must be u8 or u32, not {word}");
    let settings: [Option<usize>; 3] =
        [op.optional_attr("bits")?, op.optional_attr("radix")?, op.optional_attr("group_size")?];
    let group = match settings {
        [Some(bits @ 1..=8), None, None] => Numeral { radix: 1 << bits, digits: 1 },
        [None, Some(radix @ 2..=256), Some(digits @ 1..64)] => Numeral { radix: radix as u64, digits },
        _ => bail!(Model, "expected either bits from 1 to 8, or a radix from 2 to 256 and a group_size from 1 to 63"),
    };
    let values = (group.radix as i64).checked_pow(group.digits as u32);
    let values = values.ok_or_else(|| error!(Model, "a group of codes does not fit in 63 bits"))?;
    Ok([group, Numeral::binary((values - 1).ilog2() as usize + 1), Numeral::binary(word.bits())])
}

pub(super) fn pack(op: &mut Operator<'_>) -> Lowered {
    let (x, dtype) = (op.input(0)?, op.attr_or("output_type", DataType::U8)?);
    let ([group, group_bits, word], axis, last) = (numerals(op, dtype)?, op.axis_of(x, -1)?, op.rank(x) - 1);
    let codes = op.move_axis(x, axis, last)?;
    let groups = group.join(op, codes)?;
    let bits = group_bits.split(op, groups)?;
    let words = word.join(op, bits)?;
    let words = op.cast(words, dtype)?;
    Ok(op.move_axis(words, last, axis)?)
}

pub(super) fn unpack(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let ([group, group_bits, word], axis, last) = (numerals(op, op.dtype(x))?, op.axis_of(x, -1)?, op.rank(x) - 1);
    let [count] = &op.sizes(1)?[..] else { bail!(Shape, "the count must be one number") };
    let used_bits = count.as_size()?.div_ceil(group.digits) * group_bits.digits;
    let mut dims = op.dims(x);
    dims[axis] = used_bits.div_ceil(word.digits);
    let words = with_sizes(op, "operand", x, &dims)?;
    let words = op.move_axis(words, axis, last)?;
    let bits = word.split(op, words)?;
    let bits = op.slice(bits, last, Span::new(0, used_bits))?;
    let groups = group_bits.join(op, bits)?;
    let codes = group.split(op, groups)?;
    let codes = op.slice(codes, last, Span::new(0, count))?;
    Ok(op.move_axis(codes, last, axis)?)
}

//! Maps that `f32` cannot hold, such as those of indices and masks: a term at a time, over blocks of 64-bit words.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::cpu::Team;
use crate::cpu::problem::{Memory, Problem, Routine, Split, pieces};
use crate::cpu::rows::{Rows, memory_order};
use crate::cpu::vector::{Isa, dispatch};
use crate::{Binary, DataType, Expr, Number, Result, Term};

/// The words of all terms together, which stay in the first-level cache.
const WORDS: usize = 2048;
/// The most elements of one block.
const BLOCK: usize = 256;

struct WideMap {
    isa: Isa,
    expr: Expr,
    /// The position of each element, in the result's order.
    operands: Vec<Rows>,
    result: Rows,
    split: Split,
}

pub(super) fn bind(problem: &mut Problem, expr: &Expr) -> Result<Box<dyn Routine>> {
    let (order, count) = (memory_order(&problem.result), problem.result.count());
    let elements = |geometry: &crate::Geometry| {
        Ok(Rows::over(&geometry.broadcast(&problem.result.shape)?.permuted(order.iter().copied()), 0..order.len()))
    };
    Ok(Box::new(WideMap {
        isa: problem.isa,
        expr: expr.clone(),
        operands: problem.operands.iter().map(elements).collect::<Result<_>>()?,
        result: elements(&problem.result)?,
        split: Split::new(count, count.saturating_mul(2 * expr.terms().len()), problem.threads),
    }))
}

/// A word holds an integer's low bits, or those of an `f64`.
#[inline(always)]
fn encode(number: Number) -> i64 {
    match number {
        Number::Int(value) => value as i64,
        Number::Float(value) => value.to_bits() as i64,
    }
}

#[inline(always)]
fn decode(word: i64, dtype: DataType) -> Number {
    match dtype {
        DataType::U64 => (word as u64).into(),
        _ if dtype.is_float() => f64::from_bits(word as u64).into(),
        _ => word.into(),
    }
}

impl WideMap {
    #[inline(always)]
    unsafe fn block(&self, memory: &Memory<'_>, elements: Range<usize>, words: &mut [i64]) -> Result<()> {
        let (terms, count) = (self.expr.terms(), elements.len());
        for (id, &(term, dtype)) in terms.iter().enumerate() {
            let (earlier, own) = words[..(id + 1) * count].split_at_mut(id * count);
            let of = |id: usize| (&earlier[id * count..][..count], terms[id].1);
            match term {
                Term::Constant(number) => own.fill(encode(number)),
                Term::Input(operand) => {
                    let rows = &self.operands[operand];
                    for (start, run) in rows.runs(elements.start, own) {
                        specialized!(dtype => {
                            // SAFETY: the run lies inside the operand.
                            let word = |i: isize| encode(dtype.load(unsafe { std::slice::from_raw_parts(memory.operands[operand].offset(i * dtype.size() as isize), dtype.size()) }, 0));
                            match rows.stride() {
                                0 => run.fill(word(start)),
                                stride => run.iter_mut().enumerate().for_each(|(i, own)| *own = word(start + i as isize * stride)),
                            }
                        });
                    }
                }
                Term::Select(condition, a, b) => {
                    let choices = of(condition).0.iter().zip(of(a).0.iter().zip(of(b).0));
                    own.iter_mut()
                        .zip(choices)
                        .for_each(|(word, (&condition, (&a, &b)))| *word = if condition != 0 { a } else { b });
                }
                Term::Cast(x) => {
                    let (words, from) = of(x);
                    specialized!(dtype => own.iter_mut().zip(words).for_each(|(word, &x)| *word = encode(dtype.cast(decode(x, from)))));
                }
                Term::Unary(function, x) => {
                    own.iter_mut().zip(of(x).0).for_each(|(word, &x)| {
                        *word = encode(dtype.round_step(function.apply(decode(x, dtype), dtype)))
                    });
                }
                Term::Binary(function, a, b) => binary(function, [of(a), of(b)], dtype, own)?,
            }
        }
        let (dtype, stride) = (terms[terms.len() - 1].1, self.result.stride());
        for (start, run) in self.result.runs(elements.start, &mut words[(terms.len() - 1) * count..][..count]) {
            specialized!(dtype => for (i, &word) in run.iter().enumerate() {
                let position = (start + i as isize * stride) * dtype.size() as isize;
                // SAFETY: the run lies inside the result, and belongs to this task alone.
                dtype.store_inline(unsafe { std::slice::from_raw_parts_mut(memory.result.offset(position), dtype.size()) }, 0, decode(word, dtype));
            });
        }
        Ok(())
    }
}

/// The usual functions of signed words have loops of their own, and the rest go by their definitions.
#[inline(always)]
fn binary(
    function: Binary,
    [(a, left), (b, right)]: [(&[i64], DataType); 2],
    dtype: DataType,
    own: &mut [i64],
) -> Result<()> {
    let mut all = own.iter_mut().zip(a.iter().zip(b));
    let (is_ordered, unused) = (!left.is_float() && left != DataType::U64, 64 - dtype.bits());
    macro_rules! each {
        (|$a:ident, $b:ident| $value:expr) => {
            all.for_each(|(word, (&$a, &$b))| *word = $value)
        };
    }
    match function {
        Binary::Add if dtype.is_signed() => each!(|a, b| a.wrapping_add(b) << unused >> unused),
        Binary::Sub if dtype.is_signed() => each!(|a, b| a.wrapping_sub(b) << unused >> unused),
        Binary::Mul if dtype.is_signed() => each!(|a, b| a.wrapping_mul(b) << unused >> unused),
        Binary::Min if is_ordered => each!(|a, b| a.min(b)),
        Binary::Max if is_ordered => each!(|a, b| a.max(b)),
        Binary::Equal if is_ordered => each!(|a, b| (a == b).into()),
        Binary::Less if is_ordered => each!(|a, b| (a < b).into()),
        Binary::LessEqual if is_ordered => each!(|a, b| (a <= b).into()),
        Binary::And => each!(|a, b| a & b),
        Binary::Or => each!(|a, b| a | b),
        _ => all.try_for_each(|(word, (&a, &b))| {
            function.apply(decode(a, left), decode(b, right)).map(|value| *word = encode(dtype.round_step(value)))
        })?,
    }
    Ok(())
}

impl Routine for WideMap {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let block = BLOCK.min(WORDS / self.expr.terms().len());
        self.split.try_run(team, |elements, _| {
            let mut words = [MaybeUninit::uninit(); WORDS];
            let words = &mut words[..block.min(elements.len()) * self.expr.terms().len()];
            words.fill(MaybeUninit::new(0));
            // SAFETY: they were just written.
            let words = unsafe { words.assume_init_mut() };
            dispatch!(self.isa, _simd => {
                for elements in pieces(elements, block) {
                    // SAFETY: the caller's promise; the elements belong to this task alone.
                    unsafe { self.block(memory, elements, words)? };
                }
                Ok(())
            })
        })
    }
}

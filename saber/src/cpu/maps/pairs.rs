//! One sum, difference, product or quotient of `f64`, `i32` or `i64`, or one comparison of `f32`, straight
//! from the operands to the result.

use std::marker::PhantomData;
use std::slice;

use crate::cpu::Team;
use crate::cpu::problem::{Memory, Problem, Routine, Split};
use crate::cpu::rows::{Rows, align, columns};
use crate::cpu::vector::{Isa, dispatch};
use crate::{Binary, DataType, Expr, Result, Term};

/// Shorter rows of `f32` are left to the sweep, which takes many at a time.
const LONG: usize = 128;

/// Where the elements lie. Along a row, each tensor is contiguous or one repeated element.
struct Rectangle {
    isa: Isa,
    /// The number of each side's operand, with its rows and its step.
    sides: [(usize, Rows, usize); 2],
    result: Rows,
    length: usize,
    /// Over the elements.
    split: Split,
}

struct Pairs<T, F>(Rectangle, F, PhantomData<T>);

pub(super) fn bind(problem: &Problem, expr: &Expr) -> Result<Option<Box<dyn Routine>>> {
    let Term::Binary(function, a, b) = expr.term(expr.result()) else { return Ok(None) };
    let [Term::Input(a), Term::Input(b)] = [a, b].map(|id| expr.term(id)) else { return Ok(None) };
    if problem.types[a] == DataType::F32 && !function.compares() {
        return Ok(None);
    }
    let side = |operand: usize| problem.operands[operand].broadcast(&problem.result.shape);
    let mut all = [problem.result.clone(), side(a)?, side(b)?];
    align(&mut all);
    let [(length, 1), (_, left @ 0..=1), (_, right @ 0..=1)] = all.each_ref().map(columns) else { return Ok(None) };
    let rectangle = Rectangle {
        isa: problem.isa,
        sides: [(a, Rows::of(&all[1]), left as usize), (b, Rows::of(&all[2]), right as usize)],
        result: Rows::of(&all[0]),
        length,
        split: Split::new(all[0].count(), all[0].count() / 2, problem.threads),
    };
    Ok(match (problem.types[a], function) {
        (DataType::F32, Binary::Equal) if length >= LONG => rectangle.of(|a: f32, b| u8::from(a == b)),
        (DataType::F32, Binary::Less) if length >= LONG => rectangle.of(|a: f32, b| u8::from(a < b)),
        (DataType::F32, Binary::LessEqual) if length >= LONG => rectangle.of(|a: f32, b| u8::from(a <= b)),
        (DataType::F64, Binary::Add) => rectangle.of(|a: f64, b| a + b),
        (DataType::F64, Binary::Sub) => rectangle.of(|a: f64, b| a - b),
        (DataType::F64, Binary::Mul) => rectangle.of(|a: f64, b| a * b),
        (DataType::F64, Binary::Div) => rectangle.of(|a: f64, b| a / b),
        (DataType::I64, Binary::Add) => rectangle.of(i64::wrapping_add),
        (DataType::I64, Binary::Sub) => rectangle.of(i64::wrapping_sub),
        (DataType::I64, Binary::Mul) => rectangle.of(i64::wrapping_mul),
        (DataType::I32, Binary::Add) => rectangle.of(i32::wrapping_add),
        (DataType::I32, Binary::Sub) => rectangle.of(i32::wrapping_sub),
        (DataType::I32, Binary::Mul) => rectangle.of(i32::wrapping_mul),
        _ => None,
    })
}

impl Rectangle {
    fn of<T: Copy + Send + Sync + 'static, R: Copy>(
        self,
        function: impl Fn(T, T) -> R + Send + Sync + 'static,
    ) -> Option<Box<dyn Routine>> {
        Some(Box::new(Pairs(self, function, PhantomData)))
    }
}

impl<T: Copy + Send + Sync, R: Copy, F: Fn(T, T) -> R + Send + Sync> Routine for Pairs<T, F> {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let Self(Rectangle { isa, sides, result, length, split }, function, _) = self;
        split.run(team, |mut elements, _| {
            while !elements.is_empty() {
                let (row, column) = (elements.start / length, elements.start % length);
                let count = elements.len().min(length - column);
                // SAFETY: this part of the row lies inside each tensor, and that of the result belongs to this task.
                let ([a, b], to) = unsafe {
                    let read = |(operand, rows, step): &(usize, Rows, usize)| {
                        let start = memory.operands[*operand].cast::<T>().offset(rows.position(row));
                        slice::from_raw_parts(start.add(column * step), (count * step).max(1))
                    };
                    let start = memory.result.cast::<R>().offset(result.position(row));
                    (sides.each_ref().map(read), slice::from_raw_parts_mut(start.add(column), count))
                };
                dispatch!(isa, _simd => match (a, b) {
                    (&[a], &[b]) => to.fill(function(a, b)),
                    (&[a], b) => to.iter_mut().zip(b).for_each(|(to, &b)| *to = function(a, b)),
                    (a, &[b]) => to.iter_mut().zip(a).for_each(|(to, &a)| *to = function(a, b)),
                    (a, b) => to.iter_mut().zip(a).zip(b).for_each(|((to, &a), &b)| *to = function(a, b)),
                });
                elements.start += count;
            }
        });
        Ok(())
    }
}

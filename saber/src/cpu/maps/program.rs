//! Compiles an expression into instructions over blocks of floats. Booleans are the floats 0 and 1.

use crate::cpu::vector::MOST_LANES;
use crate::{Binary, DataType, Expr, Term, TermId, Unary};

/// Where a block of floats is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// An input that can be read where it lies.
    Input(usize),
    Constant(usize),
    Register(usize),
    /// A register with one vector for each row, of an input that is the same in every column. It is never reused.
    Repeated(usize),
    Result,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    /// Converts or gathers an input that cannot be read where it lies.
    Load(usize),
    Move,
    /// Rounds to a type.
    Round(DataType),
    Unary(Unary),
    Binary(Binary),
    /// `a * b + c`
    MultiplyAdd,
    Clamp([f32; 2]),
    Select,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub operation: Operation,
    pub arguments: [Place; 3],
    pub result: Place,
}

/// The last instruction gives the expression's value, in [`Place::Result`].
#[derive(Debug, Default)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub constants: Vec<[f32; MOST_LANES]>,
    pub registers: usize,
}

impl Program {
    /// `is_direct` says whether an input can be read where it lies, and `is_repeated` whether its columns are one.
    pub fn new(expr: &Expr, is_direct: impl Fn(usize) -> bool, is_repeated: impl Fn(usize) -> bool) -> Self {
        let mut steps: Vec<_> = (0..expr.terms().len()).map(|id| step(expr, id, &is_direct)).collect();
        // Terms that a longer instruction has swallowed are no longer read.
        let mut last_use = vec![None; steps.len()];
        last_use[expr.result()] = Some(steps.len());
        for id in (0..steps.len()).rev() {
            steps[id].take_if(|_| last_use[id].is_none());
            steps[id].iter().flat_map(|step| &step.1).for_each(|&argument| _ = last_use[argument].get_or_insert(id));
        }

        let (mut program, mut places, mut free) = (Self::default(), Vec::new(), Vec::new());
        for (id, step) in steps.into_iter().enumerate() {
            let Some((operation, terms)) = step else {
                places.push(match expr.term(id) {
                    Term::Input(number) => Place::Input(number),
                    _ => {
                        program.constants.push([expr.constant(id).unwrap_or(0.0) as f32; MOST_LANES]);
                        Place::Constant(program.constants.len() - 1)
                    }
                });
                continue;
            };
            let mut arguments = [Place::Result; 3];
            for (argument, &term) in arguments.iter_mut().zip(&terms) {
                *argument = places[term];
                if matches!(*argument, Place::Register(_)) && last_use[term] == Some(id) && !free.contains(argument) {
                    free.push(*argument);
                }
            }
            let mut fresh = || {
                program.registers += 1;
                program.registers - 1
            };
            places.push(match operation {
                _ if id == expr.result() => Place::Result,
                Operation::Load(number) if is_repeated(number) => Place::Repeated(fresh()),
                _ => free.pop().unwrap_or_else(|| Place::Register(fresh())),
            });
            program.instructions.push(Instruction { operation, arguments, result: places[id] });
        }
        if program.instructions.is_empty() {
            program.instructions.push(Instruction {
                operation: Operation::Move,
                arguments: [places[expr.result()]; 3],
                result: Place::Result,
            });
        }
        program
    }

    /// About the cycles for each vector.
    pub fn cost(&self) -> usize {
        let cost = |instruction: &Instruction| match instruction.operation {
            Operation::Unary(Unary::Neg | Unary::Abs | Unary::Not) | Operation::Move | Operation::Clamp(_) => 1,
            Operation::Unary(_) | Operation::Load(_) | Operation::Round(_) => 6,
            _ => 2,
        };
        self.instructions.iter().map(cost).sum()
    }
}

/// The operation that computes a term, and the terms that it reads; `None` for a term that is simply there.
fn step(expr: &Expr, id: TermId, is_direct: impl Fn(usize) -> bool) -> Option<(Operation, Vec<TermId>)> {
    let product = |id: TermId| match expr.term(id) {
        Term::Binary(Binary::Mul, a, b) if expr.uses(id) == 1 && is_smooth(expr) => Some([a, b]),
        _ => None,
    };
    if let Some((bounds, x)) = expr.as_clamp(id) {
        return Some((Operation::Clamp(bounds), vec![x]));
    }
    let (term, dtype) = expr.terms()[id];
    let operation = match term {
        Term::Constant(_) => return None,
        Term::Input(number) if is_direct(number) => return None,
        Term::Input(number) => Operation::Load(number),
        // Storing the result converts it.
        Term::Cast(_) if dtype == DataType::F32 || id == expr.result() => Operation::Move,
        Term::Cast(_) => Operation::Round(dtype),
        Term::Binary(Binary::Add, a, b) => {
            match [(a, b), (b, a)].into_iter().find_map(|(x, addend)| Some((product(x)?, addend))) {
                Some(([a, b], addend)) => return Some((Operation::MultiplyAdd, vec![a, b, addend])),
                None => Operation::Binary(Binary::Add),
            }
        }
        Term::Unary(function, _) => Operation::Unary(function),
        Term::Binary(function, ..) => Operation::Binary(function),
        Term::Select(..) => Operation::Select,
    };
    Some((operation, term.arguments().collect()))
}

/// Whether a change in the last bit stays small. Before a floor, a cast or a comparison, a product must be rounded.
fn is_smooth(expr: &Expr) -> bool {
    !expr.terms().iter().any(|&(term, dtype)| match term {
        Term::Unary(function, _) => matches!(function, Unary::Floor | Unary::Ceil | Unary::Round | Unary::Sign),
        Term::Binary(function, ..) => function.compares() || function == Binary::Rem,
        Term::Cast(_) => !dtype.is_float(),
        _ => false,
    })
}

//! Puts a program's text together, and builds it with groups as large as the device lets it have.

use std::fmt::{Display, Write};
use std::ops::Range;

use super::walk::{Frame, most_axes};
use super::weights::Weights;
use super::{Entry, expression, multiplies_codes};
use crate::device::Operand;
use crate::opencl::Context;
use crate::opencl::programs::Source;
use crate::opencl::tuning::{Kind, LEAST_GROUP, Tile, Tuning};
use crate::{DataType, Expr, Primitive, Result, bail};

/// A primitive to build code for.
pub(super) struct Request<'a> {
    pub context: &'static Context,
    pub primitive: &'a Primitive,
    pub operands: &'a [Operand],
    pub result_type: DataType,
    /// The second operand of a product or a convolution, if it is constant.
    pub weights: Option<&'a Weights>,
}

impl Request<'_> {
    /// A draft for the primitive's own types.
    pub fn draft(&self, coordinates: usize) -> Draft {
        let inputs = self.operands.iter().map(|operand| operand.dtype).collect();
        let draft = Draft::new(self.primitive.name(), inputs, self.result_type, most_axes(self.operands), coordinates);
        let extras = self.primitive.main_operands()..self.operands.len();
        Draft { extras, multiplies_codes: multiplies_codes(self.primitive, self.operands), ..draft }
    }

    /// The type of the second operand once it is packed.
    pub fn stored(&self) -> DataType {
        self.weights.map_or(self.operands[1].dtype, |weights| weights.stored)
    }
}

/// A type of the same size that every device can move.
pub(super) fn bits_of(size: usize) -> DataType {
    [DataType::U8, DataType::U16, DataType::U32, DataType::U64][size.ilog2() as usize]
}

/// A program whose kernels are yet to be added.
#[derive(Clone)]
pub(super) struct Draft {
    name: &'static str,
    pub inputs: Vec<DataType>,
    pub result: DataType,
    /// The inputs that only the expression or the indexing reads.
    pub extras: Range<usize>,
    pub frame: Frame,
    /// Types that only the expression has.
    inner_types: Vec<DataType>,
    pub can_fail: bool,
    multiplies_codes: bool,
    /// How many of the expression's constants are arguments.
    parameters: usize,
    body: String,
    groups: Vec<usize>,
}

impl Draft {
    pub fn new(name: &'static str, inputs: Vec<DataType>, result: DataType, axes: usize, coordinates: usize) -> Self {
        let frame = Frame { operands: inputs.len() + 1, coordinates, axes };
        let extras = 0..inputs.len();
        let (inner_types, can_fail, multiplies_codes, parameters, body, groups) = Default::default();
        Self { name, inputs, result, extras, frame, inner_types, can_fail, multiplies_codes, parameters, body, groups }
    }

    pub fn define(mut self, name: &str, value: impl Display) -> Self {
        _ = writeln!(self.body, "#undef {}\n#define {name} {value}", name.split('(').next().unwrap_or(name));
        self
    }

    pub fn flag(self, name: &str, is_set: bool) -> Self {
        self.define(name, u8::from(is_set))
    }

    pub fn include(mut self, text: &str) -> Self {
        self.body += text;
        self
    }

    pub fn using(mut self, dtype: DataType) -> Self {
        self.inner_types.push(dtype);
        self
    }

    /// Has the second input be packed weights of this type.
    pub fn weights(mut self, stored: DataType) -> Self {
        self.inputs[1] = stored;
        self.define("WEIGHT", format_args!("{stored:?}")).include(include_str!("cl/weights.cl"))
    }

    /// Adds the function `expression`, of arguments of these types.
    pub fn expression(mut self, expr: &Expr, arguments: &[DataType]) -> Self {
        self.inner_types.extend(expr.terms().iter().map(|term| term.1).chain(arguments.iter().copied()));
        self.can_fail |= expression::can_fail(expr);
        self.parameters = expression::parameters(expr).len();
        self.include(&expression::print(expr, arguments))
    }

    /// Adds `expr` over the primitive's plain result, if it has one, and the extra inputs; and what applies it to runs.
    pub fn epilogue(self, expr: &Expr) -> Self {
        let plain = if self.multiplies_codes { Some(&DataType::I32) } else { self.inputs.first() };
        let plain = plain.filter(|_| self.extras.start > 0);
        let arguments: Vec<_> = plain.into_iter().chain(&self.inputs[self.extras.clone()]).copied().collect();
        let has_plain = plain.is_some();
        self.expression(expr, &arguments).flag("HAS_PLAIN", has_plain).include(include_str!("cl/epilogue.cl"))
    }

    /// Adds a kernel whose groups have this many items.
    pub fn entry(mut self, text: &str, group: usize) -> Self {
        let name = format!("entry{}", self.groups.len());
        self.groups.push(group);
        self.define("ENTRY", name).define("GROUP", group).include(text)
    }

    /// Adds a kernel that is written over `tiles.cl`.
    pub fn tiled_entry(self, text: &str, tile: &Tile) -> Self {
        let Tile { down, across, slices, rows, runs, staged_steps } = *tile;
        let sizes = [("DOWN", down), ("ACROSS", across), ("SLICES", slices), ("ROWS", rows), ("RUNS", runs)];
        let draft = sizes.into_iter().fold(self, |draft, (name, size)| draft.define(name, size));
        draft.define("STAGED_STEPS", staged_steps).entry(text, tile.items())
    }

    fn source(self, tuning: &Tuning, rounds_division: bool) -> Source {
        let list = |range: Range<usize>| {
            let inputs = self.inputs.iter().enumerate().take(range.end).skip(range.start);
            inputs.map(|(number, dtype)| format!(" X({number}, {dtype:?})")).collect::<String>()
        };
        let used = [&self.inputs[..], &self.inner_types, &[self.result]].concat();
        let types: String =
            DataType::ALL.iter().filter(|dtype| used.contains(dtype)).map(|dtype| format!(" X({dtype:?})")).collect();
        let Frame { operands, coordinates, axes } = self.frame;
        let header = Self::new(self.name, Vec::new(), self.result, 0, 0)
            .include(if used.contains(&DataType::F64) { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" } else { "" })
            .define("OPERANDS", operands)
            .define("COORDINATES", coordinates)
            .define("AXES", axes)
            .define("VECTOR", tuning.vector)
            .flag("IS_GPU", tuning.is_gpu())
            .flag("ALIGNS_VECTORS", tuning.kind == Kind::Desktop)
            .flag("ROUNDS_DIVISION", rounds_division)
            .flag("CAN_FAIL", self.can_fail)
            .define("PARAMETER_COUNT", self.parameters)
            .flag("MULTIPLIES_CODES", self.multiplies_codes)
            .define("TYPES(X)", types)
            .define("INPUTS(X)", list(0..self.inputs.len()))
            .define("EXTRAS(X)", list(self.extras.clone()))
            .define("MAIN", format_args!("{:?}", self.inputs.first().unwrap_or(&self.result)))
            .define("RESULT", format_args!("{:?}", self.result));
        let shared = [
            include_str!("cl/places.cl"),
            include_str!("cl/types.cl"),
            include_str!("cl/buffers.cl"),
            include_str!("cl/arithmetic.cl"),
        ]
        .concat();
        Source {
            name: self.name,
            text: header.body + &shared + &self.body,
            groups: self.groups,
            can_fail: self.can_fail,
        }
    }
}

impl Context {
    /// Builds what `write` gives. A kernel may allow smaller groups than its device does, and is then written again.
    /// Gives the kernels, and the tuning that they were written for.
    pub(super) fn compile(&self, write: impl Fn(&Tuning) -> Draft) -> Result<(Vec<Entry>, Tuning)> {
        let mut tuning = self.tuning;
        loop {
            let source = write(&tuning).source(&tuning, self.abilities.rounds_division);
            let (device, kernel) = (&self.info.name, source.name);
            match self.entries(&source) {
                Ok(Some(entries)) => return Ok((entries, tuning)),
                // Some drivers refuse a group's size or its local memory by failing the build.
                _ if tuning.group > LEAST_GROUP => {}
                Ok(None) => bail!(Device, "{device} cannot run the {kernel} kernel in groups of {LEAST_GROUP}"),
                Err(error) => return Err(error),
            }
            tuning.group /= 2;
        }
    }

    /// The same for one kernel whose items work alone.
    pub(super) fn compile_plain(&self, draft: &Draft, text: &str) -> Result<Entry> {
        Ok(self.compile(|tuning| draft.clone().entry(text, tuning.group))?.0.remove(0))
    }
}

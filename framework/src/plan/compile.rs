//! Walks a graph once, and cuts it into segments and calls with buffers between them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parser::Weight;
use saber::device::Operand;
use saber::{Context, DataType, Expr, Primitive, Result};

use super::layout::Layout;
use super::segment::{Buffer, Check, Condition, Step, Task};
use super::{Call, Callee, Machine, Program, Source};
use crate::graph::{Dim, Extension, Graph, Kernels, Node, Op, Type, Value, Work};

/// What runs a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Host,
    Device,
}

/// A kernel that is yet to be built. Steps that ask for the same one share it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub primitive: Primitive,
    pub side: Side,
    /// Only a device is told the sizes that are fixed.
    pub operands: Vec<Operand>,
    /// The constant that is the second operand of a product or a convolution.
    pub weights: Option<usize>,
}

/// A stage whose kernels are still requests, and whose buffers are still numbered across the program.
pub(super) enum Draft {
    Segment(Side, Vec<Step<usize>>, Vec<Check>),
    Call(Call),
}

pub(super) struct Compiler<'a> {
    pub graph: &'a Graph,
    pub machine: &'a Machine,
    pub outputs: HashSet<Value>,
    /// The values that a call reads.
    pub arguments: HashSet<Value>,
    /// That of the last step, or of the next once it is known.
    pub side: Side,
    pub layouts: HashMap<Value, Layout>,
    pub uses: Vec<usize>,
    /// How many gathers on several axes read a value.
    pub plane_gathers: HashMap<Value, usize>,
    /// The segment and the step that compute a value, and whether it could write a part along an outer and the inner
    /// axis.
    pub writers: HashMap<Value, (usize, usize, [bool; 2])>,
    /// Each buffer, and the segment that writes it, if one does.
    pub buffers: Vec<(Buffer, Option<usize>)>,
    pub stages: Vec<Draft>,
    pub requests: HashMap<Request, usize>,
    pub weights: Vec<Weight>,
    pub slots: usize,
    /// The positions of the inputs that are lent, each with that of the output which it becomes a part of.
    pub extended: Vec<[usize; 2]>,
    /// The scalars that follow from sizes.
    counts: HashMap<Value, Dim>,
    pub origin: Arc<str>,
}

impl Program {
    /// Compiles `graph`, reading all of its weights.
    pub fn compile(graph: &Graph, machine: &Machine) -> Result<Arc<Self>> {
        Self::compile_extending(graph, machine, &[])
    }

    /// The same for a caller that can lend some inputs. `pairs` has their positions, each with that of an output which
    /// may then be made in the input's own memory.
    pub fn compile_extending(graph: &Graph, machine: &Machine, pairs: &[[usize; 2]]) -> Result<Arc<Self>> {
        let uses = graph.uses();
        let is_in_place = |&pair: &[usize; 2]| match graph.extension(pair) {
            Some(Extension::Same) => true,
            Some(Extension::Joined(0, _) | Extension::Branched(..)) => uses[graph.inputs[pair[0]].0] == 1,
            _ => false,
        };
        let is_alone = |pair: &[usize; 2]| {
            pairs.iter().filter(|other| graph.outputs[other[1]] == graph.outputs[pair[1]]).count() == 1
        };
        let extended = pairs.iter().copied().filter(is_in_place).filter(is_alone).collect();
        let mut plane_gathers = HashMap::default();
        for node in &graph.nodes {
            if matches!(&node.work, Work::Op(Op::Compute(Primitive::Gather { axes })) if axes.len() > 1) {
                *plane_gathers.entry(node.inputs[0]).or_default() += 1;
            }
        }
        let mut compiler = Compiler {
            graph,
            machine,
            outputs: graph.outputs.iter().copied().collect(),
            arguments: graph
                .nodes
                .iter()
                .filter(|node| !matches!(node.work, Work::Op(_)))
                .flat_map(|node| node.inputs.clone())
                .collect(),
            side: if machine.device.is_some() { Side::Device } else { Side::Host },
            layouts: HashMap::default(),
            uses,
            plane_gathers,
            writers: HashMap::default(),
            buffers: Vec::new(),
            stages: Vec::new(),
            requests: HashMap::default(),
            weights: Vec::new(),
            slots: 0,
            extended,
            counts: HashMap::default(),
            origin: "the outputs".into(),
        };
        let mut loans = vec![None; graph.inputs.len()];
        compiler.extended.clone().iter().for_each(|&[input, _]| loans[input] = Some(compiler.slot()));
        for (position, &input) in graph.inputs.iter().enumerate() {
            compiler.define(input, loans[position].map_or(Source::Input(position), Source::Slot));
        }
        for node in &graph.nodes {
            compiler.origin = node.origin.clone();
            compiler.node(node).within(|| &node.origin)?;
        }
        let outputs = compiler.output_slots(&loans);
        compiler.finish(loans, outputs).map(Arc::new)
    }
}

impl Compiler<'_> {
    fn node(&mut self, node: &Node) -> Result<()> {
        let holds_strings = |&value: &Value| matches!(self.graph.type_of(value), Type::Tensor(DataType::String, _));
        let interpreted = self.machine.kernels == Kernels::Plain || node.inputs.iter().any(holds_strings);
        if let Work::Op(Op::Sizes { elements, .. }) = &node.work
            && let [count] = &elements[..]
        {
            self.counts.insert(node.outputs[0], count.clone());
        }
        let callee = match &node.work {
            Work::Input => return Ok(()),
            Work::Constant(weight) => {
                self.define(node.outputs[0], Source::Constant(self.weights.len()));
                self.weights.push(weight.clone());
                return Ok(());
            }
            Work::Op(op) if !interpreted => {
                let layout = self.op(op, &node.inputs, node.outputs[0])?;
                self.layouts.insert(node.outputs[0], layout);
                return Ok(());
            }
            Work::Op(op) => Callee::Op(op.clone()),
            Work::Measure(symbols) => Callee::Measure(symbols.clone()),
            Work::Host(name, attributes) => {
                Callee::Host(self.machine.operators.host_function(name)?, attributes.clone())
            }
            Work::If(branches) => {
                let inner = self.extended.iter().filter_map(|&pair| match self.graph.extension(pair)? {
                    Extension::Branched(own, inner) => std::ptr::eq(own, node).then_some(inner),
                    _ => None,
                });
                let pairs: Vec<_> = inner.collect();
                let compile = |branch| Program::compile_extending(branch, self.machine, &pairs);
                Callee::If([compile(&branches[0])?, compile(&branches[1])?])
            }
            Work::Loop { body, carried } => Callee::Loop {
                body: Program::compile(body, self.machine)?,
                carried: *carried,
                count: self.counts.get(&node.inputs[0]).cloned(),
            },
            Work::Deferred(region) => Callee::Deferred(region.clone(), Default::default()),
        };
        if let Callee::Op(_) | Callee::Host(..) = callee {
            self.note_fallback("it");
        }
        self.call(callee, &node.inputs, &node.outputs);
        Ok(())
    }

    /// The position of the last stage, which is made a segment of the current side if it is not one.
    pub(super) fn open_segment(&mut self) -> (usize, &mut Vec<Step<usize>>, &mut Vec<Check>) {
        if !matches!(self.stages.last(), Some(Draft::Segment(side, ..)) if *side == self.side) {
            self.stages.push(Draft::Segment(self.side, Vec::new(), Vec::new()));
        }
        let position = self.stages.len() - 1;
        let Draft::Segment(_, steps, checks) = &mut self.stages[position] else { unreachable!("one was just added") };
        (position, steps, checks)
    }

    pub(super) fn check(&mut self, difference: Dim, from: &[Dim], to: &[Dim]) {
        if !difference.is(0) {
            self.require(Condition::Fits(difference, [from.to_vec(), to.to_vec()]));
        }
    }

    pub(super) fn require(&mut self, condition: Condition) {
        let check = Check { condition, origin: self.origin.clone() };
        self.open_segment().2.push(check);
    }

    fn allocate(&mut self, dtype: DataType, dims: &[Dim], order: Vec<usize>) -> Layout {
        let stage = self.open_segment().0;
        self.buffers.push((Buffer { dtype, dims: dims.to_vec(), home: None, extends: None }, Some(stage)));
        Layout::packed(self.buffers.len() - 1, dims, order)
    }

    /// All the copies into one buffer run on one side, which the types and ranks alone decide.
    pub(super) fn allocate_for_copies(&mut self, dtype: DataType, dims: &[Dim], order: Vec<usize>) -> Layout {
        self.choose_side(&Primitive::Map(Expr::identity(dtype)), &[(dtype, dims)]);
        self.allocate(dtype, dims, order)
    }

    /// The buffer of a join whose first part is a lent input, if `result` is one. That part is in it from the start.
    pub(super) fn allocate_on_loan(&mut self, first: Value, result: Value) -> Option<Layout> {
        let values = |&[input, output]: &[usize; 2]| [self.graph.inputs[input], self.graph.outputs[output]];
        self.extended.iter().map(values).find(|&pair| pair == [first, result])?;
        let (dtype, dims) = self.graph.type_of(result).tensor().ok()?;
        let Source::Slot(loan) = self.as_whole(&self.layouts[&first])? else { return None };
        let (layout, slot) = (self.allocate_for_copies(dtype, dims, (0..dims.len()).collect()), self.slot());
        let buffer = &mut self.buffers[layout.buffer].0;
        (buffer.home, buffer.extends) = (Some(Source::Slot(slot)), Some(loan));
        Some(layout)
    }

    pub(super) fn produce(
        &mut self,
        task: Task<usize>,
        inputs: Vec<Layout>,
        dtype: DataType,
        dims: &[Dim],
        order: Vec<usize>,
    ) -> Layout {
        let output = self.allocate(dtype, dims, order);
        self.step(task, inputs, output.clone());
        output
    }

    fn step(&mut self, task: Task<usize>, inputs: Vec<Layout>, output: Layout) {
        let stage = self.open_segment().0;
        // The arena is reused by the next segment, so what outlives its own moves to a slot.
        for input in &inputs {
            if let (Buffer { home: None, .. }, written) = self.buffers[input.buffer]
                && written != Some(stage)
            {
                self.buffers[input.buffer].0.home = Some(Source::Slot(self.slot()));
            }
        }
        let step = Step { task, inputs, output, origin: self.origin.clone(), number: 0, symbols: Vec::new() };
        self.open_segment().1.push(step);
    }

    pub(super) fn copy(&mut self, from: &Layout, to: Layout) {
        let inputs = vec![from.clone()];
        let task = self.kernel(Primitive::Map(Expr::identity(self.buffers[from.buffer].0.dtype)), &inputs);
        self.step(task, inputs, to);
    }

    /// A new buffer with the elements of `from`, in row-major order.
    pub(super) fn row_major_copy(&mut self, from: &Layout) -> usize {
        let to =
            self.allocate_for_copies(self.buffers[from.buffer].0.dtype, &from.dims, (0..from.dims.len()).collect());
        self.copy(from, to.clone());
        to.buffer
    }

    fn slot(&mut self) -> usize {
        self.slots += 1;
        self.slots - 1
    }

    /// Records that a value is all of a datum outside the arena.
    fn define(&mut self, value: Value, source: Source) {
        let ty = self.graph.type_of(value);
        // No step reads anything but a tensor, so the element type of the rest does not matter.
        let dtype = ty.tensor().map_or(DataType::String, |tensor| tensor.0);
        self.buffers.push((Buffer { dtype, dims: ty.dims().to_vec(), home: Some(source), extends: None }, None));
        self.layouts.insert(value, Layout::row_major(self.buffers.len() - 1, ty.dims()));
    }

    /// The datum that `layout` is all of, if there is one.
    pub(super) fn as_whole(&self, layout: &Layout) -> Option<Source> {
        let buffer = &self.buffers[layout.buffer].0;
        buffer.home.filter(|_| buffer.dims == layout.dims && layout.is_row_major())
    }

    /// Makes a value a datum of its own: by moving its buffer out of the arena if that will do, else by a copy.
    fn whole(&mut self, value: Value) -> Source {
        let layout = self.layouts[&value].clone();
        if let Some(source) = self.as_whole(&layout) {
            return source;
        }
        let (buffer, written) = &self.buffers[layout.buffer];
        let covers = layout.is_row_major() && Dim::product(&buffer.dims) == Dim::product(&layout.dims);
        let sizes_known_in_time = buffer.dims == layout.dims || *written == self.stages.len().checked_sub(1);
        let buffer = if buffer.home.is_none() && covers && sizes_known_in_time {
            layout.buffer
        } else {
            self.row_major_copy(&layout)
        };
        let source = Source::Slot(self.slot());
        self.buffers[buffer].0 = Buffer { dims: layout.dims.clone(), home: Some(source), ..self.buffers[buffer].0 };
        self.layouts.insert(value, Layout::row_major(buffer, &layout.dims));
        source
    }

    /// Gives each output a slot of its own, so that a caller can exchange that.
    fn output_slots(&mut self, loans: &[Option<usize>]) -> Vec<usize> {
        let graph = self.graph;
        // An extended input stays in the slot where it was extended. One that is handed on goes last, after its readers.
        let turn = |&position: &usize| match self.extended.iter().find(|pair| pair[1] == position) {
            Some(&[input, _]) if graph.inputs[input] == graph.outputs[position] => 2,
            Some(_) => 0,
            None => 1,
        };
        let mut order: Vec<_> = (0..graph.outputs.len()).map(|position| (turn(&position), position)).collect();
        order.sort_unstable();
        let (mut slots, mut taken) = (vec![0; order.len()], loans.iter().flatten().copied().collect::<HashSet<_>>());
        for (turn, position) in order {
            slots[position] = match self.whole(graph.outputs[position]) {
                Source::Slot(slot) if taken.insert(slot) => slot,
                source => {
                    let (ty, slot) = (graph.type_of(graph.outputs[position]), self.slot());
                    self.stages.push(Draft::Call(Call {
                        callee: if turn == 2 { Callee::Move } else { Callee::Copy },
                        inputs: vec![source],
                        input_types: vec![ty.clone()],
                        outputs: vec![(slot, ty.clone())],
                        origin: "the outputs".into(),
                    }));
                    slot
                }
            };
        }
        slots
    }

    fn call(&mut self, callee: Callee, arguments: &[Value], results: &[Value]) {
        let inputs = arguments.iter().map(|&argument| self.whole(argument)).collect();
        let input_types = arguments.iter().map(|&argument| self.graph.type_of(argument).clone()).collect();
        let outputs: Vec<_> = results.iter().map(|&result| (self.slot(), self.graph.type_of(result).clone())).collect();
        results.iter().zip(&outputs).for_each(|(&result, &(slot, _))| self.define(result, Source::Slot(slot)));
        self.stages.push(Draft::Call(Call { callee, inputs, input_types, outputs, origin: self.origin.clone() }));
    }
}

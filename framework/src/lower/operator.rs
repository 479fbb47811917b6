//! What an operator's lowering works with: its node's inputs and attributes, and the builder.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use foldhash::HashSet;
use parser::{Attributes, Node};
use saber::{Array, Datum, MAX_RANK, Result, ensure, error};

use super::functions::VERSION;
use super::{FromAttribute, Lowered, Lowering, Settings, Stop};
use crate::build::Builder;
use crate::graph::{Dim, Need, Type, Value, Work};
use crate::operators::HostCall;

/// The most elements that are read from one input as sizes.
const MOST_SIZES: usize = 1 << 12;
/// A host function is folded when its inputs and outputs have no more elements than this.
const HOST_FOLD_BUDGET: usize = 1 << 16;

/// One input of the node, and how it has been read.
struct Input {
    value: Option<Value>,
    read: Cell<bool>,
    read_as_sizes: bool,
}

/// One node that is being lowered. It derefs to the [`Builder`].
///
/// An attribute or input that the lowering never asks for is refused as not implemented.
pub struct Operator<'a> {
    lowering: Lowering<'a>,
    builder: &'a mut Builder,
    node: &'a Node,
    version: i64,
    settings: Settings<'a>,
    inputs: Vec<Input>,
    captured: Vec<(&'a str, Value)>,
}

impl<'a> Operator<'a> {
    pub(super) fn lower(
        lowering: Lowering<'a>,
        builder: &'a mut Builder,
        node: &'a Node,
        inputs: Vec<Option<Value>>,
        captured: Vec<(&'a str, Value)>,
    ) -> Lowered<Vec<Value>> {
        let lower = lowering.operators.lowering(&node.domain, &node.operator);
        let lower = lower.ok_or_else(|| error!(Unsupported, "the operator is not supported"))?;
        let inputs =
            inputs.into_iter().map(|value| Input { value, read: false.into(), read_as_sizes: false }).collect();
        let settings = Settings::new(&node.attributes);
        let version = settings.optional(VERSION)?.map_or_else(|| lowering.version(node), Ok)?;
        let mut op = Self { lowering, builder, node, version, settings, inputs, captured };
        let outputs = lower(&mut op)?;

        if let Some(name) = op.settings.unread() {
            return Err(error!(Unsupported, "the attribute {name:?} is not supported").into());
        }
        if let Some(unread) = op.inputs.iter().position(|input| input.value.is_some() && !input.read.get()) {
            return Err(error!(Unsupported, "input {unread} ({:?}) is not supported", node.inputs[unread]).into());
        }
        if let Some(missing) = (outputs.len()..node.outputs.len()).find(|&output| op.wants_output(output)) {
            return Err(error!(Unsupported, "output {missing} ({:?}) is not supported", node.outputs[missing]).into());
        }
        outputs.into_iter().map(|output| Ok(op.abbreviate_sizes(output)?)).collect()
    }

    /// The opset version of the operator's domain.
    pub fn version(&self) -> i64 {
        self.version
    }

    /// How many inputs the node lists, with those that it leaves out by an empty name.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// How many outputs the node lists.
    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    /// Whether the node names this output.
    pub fn wants_output(&self, position: usize) -> bool {
        self.node.outputs.get(position).is_some_and(|name| !name.is_empty())
    }

    /// An input of any type, unless it is left out.
    pub fn optional_datum(&self, position: usize) -> Option<Value> {
        let input = self.inputs.get(position)?;
        input.read.set(true);
        input.value
    }

    /// An input of any type, even an unknown one.
    pub fn datum(&self, position: usize) -> Result<Value> {
        self.optional_datum(position).ok_or_else(|| error!(Model, "input {position} is missing"))
    }

    /// An input that is a tensor of known rank.
    pub fn input(&self, position: usize) -> Lowered {
        let value = self.datum(position)?;
        match self.type_of(value) {
            Type::Unknown => Err(Stop::Needs(vec![(position, Need::Rank)])),
            ty => Ok(ty.tensor().map(|_| value)?),
        }
    }

    /// The same, unless it is left out.
    pub fn optional(&self, position: usize) -> Lowered<Option<Value>> {
        self.optional_datum(position).map(|_| self.input(position)).transpose()
    }

    /// All the inputs, as tensors of known rank.
    pub fn inputs(&self) -> Lowered<Vec<Value>> {
        (0..self.input_count().max(1)).map(|position| self.input(position)).collect()
    }

    /// The elements of an input. If only the run knows them, the operator is lowered anew for each value.
    pub fn constant(&self, position: usize) -> Lowered<Array> {
        let weight = self.as_weight(self.datum(position)?);
        Ok(weight.ok_or_else(|| Stop::Needs(vec![(position, Need::Elements)]))?.load()?)
    }

    /// The same, as integers.
    pub fn ints(&self, position: usize) -> Lowered<Vec<i64>> {
        let array = self.constant(position)?;
        ensure!(array.dtype().is_integer(), Type, "input {position} must hold integers, not {}", array.dtype());
        Ok(array.numbers().map(|number| number.i64()).collect())
    }

    /// The elements of an integer input, as expressions. Only their number must be known before the run.
    pub fn sizes(&mut self, position: usize) -> Lowered<Vec<Dim>> {
        let value = self.input(position)?;
        let dtype = self.dtype(value);
        ensure!(dtype.is_integer(), Type, "input {position} must hold integers, not {dtype}");
        let count =
            Dim::product(&self.dims(value)).fixed().ok_or_else(|| Stop::Needs(vec![(position, Need::Sizes)]))?;
        ensure!(count <= MOST_SIZES, Limit, "input {position} holds {count} sizes; the limit is {MOST_SIZES}");
        if self.as_weight(value).is_some() {
            return Ok(self.ints(position)?.into_iter().map(Dim::from).collect());
        }
        self.inputs[position].read_as_sizes = true;
        Ok(self.as_sizes(value).unwrap_or_else(|| self.builder.measure(value, count)))
    }

    /// The value of a size. If only the run knows it, the operator is lowered anew for each size of its inputs.
    pub fn fixed(&self, dim: &Dim) -> Lowered<usize> {
        let known = dim.known().ok_or_else(|| self.needs_sizes())?;
        Ok(known.try_into().map_err(|_| error!(Shape, "{known} is not a size"))?)
    }

    fn needs_sizes(&self) -> Stop {
        let present = self.inputs.iter().enumerate().filter(|(_, input)| input.value.is_some());
        Stop::Needs(
            present.map(|(i, input)| (i, if input.read_as_sizes { Need::Elements } else { Need::Sizes })).collect(),
        )
    }

    /// An attribute that must be there.
    pub fn attr<T: FromAttribute<'a>>(&self, name: &str) -> Result<T> {
        self.settings.get(name)
    }

    /// An attribute, or `default` if it is left out.
    pub fn attr_or<T: FromAttribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        self.settings.get_or(name, default)
    }

    /// An attribute that may be left out.
    pub fn optional_attr<T: FromAttribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        self.settings.optional(name)
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.settings.touch(name));
    }

    /// The named attributes as they are, to hand to a host function.
    pub fn forward(&self, names: &[&str]) -> Attributes {
        names.iter().filter_map(|&name| Some((name.to_owned(), self.settings.touch(name)?.clone()))).collect()
    }

    /// The same for all of the node's attributes.
    pub fn forward_all(&self) -> Attributes {
        self.forward(
            &self.node.attributes.keys().map(String::as_str).filter(|&name| name != VERSION).collect::<Vec<_>>(),
        )
    }

    /// Calls a host function, whose outputs have the given types. It is folded if its inputs are small constants.
    pub fn host(
        &mut self,
        name: &str,
        attributes: Attributes,
        inputs: &[Value],
        types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        let function = self.lowering.operators.host_function(name)?;
        let small = |value: &Value| self.as_weight(*value).filter(|weight| weight.count() <= HOST_FOLD_BUDGET);
        let constants =
            inputs.iter().map(|input| Some(Datum::from(small(input)?.load().ok()?))).collect::<Option<Vec<_>>>();
        let bounded = |ty: &Type| matches!(ty, Type::Tensor(_, dims) if Dim::product(dims).fixed().is_none_or(|count| count <= HOST_FOLD_BUDGET));
        if let Some(constants) = constants.filter(|_| types.iter().all(bounded))
            && let Ok(outputs) = function(&HostCall {
                inputs: &constants,
                settings: Settings::new(&attributes),
                count: 0,
                team: &Default::default(),
            })
        {
            return outputs.iter().map(|output| Ok(self.weight(output.tensor()?.clone()))).collect();
        }
        self.unfolded_host(name, attributes, inputs, types)
    }

    /// Calls a host function on every run, as a random one must be.
    pub fn unfolded_host(
        &mut self,
        name: &str,
        attributes: Attributes,
        inputs: &[Value],
        types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        self.lowering.operators.host_function(name)?;
        ensure!(
            types.iter().all(|ty| ty.dims().len() <= MAX_RANK),
            Limit,
            "a tensor would have more than {MAX_RANK} axes"
        );
        Ok(self.builder.push(Work::Host(name.to_owned(), attributes), inputs, types))
    }

    /// The values that the node's subgraphs read from around them.
    pub fn captured(&self) -> Vec<Value> {
        self.captured.iter().map(|&(_, value)| value).collect()
    }

    /// A function that lowers the subgraph in an attribute into any builder. It takes values for the subgraph's
    /// inputs, followed by values for [`Operator::captured`].
    pub fn subgraph(&self, name: &str) -> Result<impl Fn(&mut Builder, &[Value]) -> Result<Vec<Value>> + use<'a>> {
        let (graph, lowering): (&parser::Graph, _) = (self.attr(name)?, self.lowering);
        let captured: Vec<_> = self.captured.iter().map(|&(name, _)| name).collect();
        Ok(move |builder: &mut Builder, values: &[Value]| {
            let (inputs, outer) = values.split_at(values.len().saturating_sub(captured.len()));
            let constants: HashSet<_> = graph.initializers.iter().map(|(name, _)| name.as_str()).collect();
            let mut ports: Vec<_> = graph.inputs.iter().map(|port| port.name.as_str()).collect();
            // Before IR version 4 a graph had to list its initializers among its inputs.
            if ports.len() > inputs.len() {
                ports.retain(|name| !constants.contains(name));
            }
            ensure!(
                inputs.len() == ports.len(),
                Model,
                "a subgraph takes {} inputs, not {}",
                ports.len(),
                inputs.len()
            );
            let computed = graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
            let own: HashSet<_> = computed.chain(constants).collect();
            let outer = captured.iter().copied().zip(outer.iter().copied()).filter(|(name, _)| !own.contains(name));
            lowering.lower(builder, graph, outer.chain(ports.into_iter().zip(inputs.iter().copied())))
        })
    }
}

impl Deref for Operator<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl DerefMut for Operator<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.builder
    }
}

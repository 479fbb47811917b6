//! Lays a cache out so that it can grow at its end: with the axis that it grows along as its first.

use saber::{DataType, Shape};

use super::{Graph, Node, Op, Type, Value, Work};

/// How an output follows from an input, where it holds all of that.
pub(crate) enum Extension<'a> {
    Same,
    /// The node is a Concat that starts with the input.
    Joined(usize, &'a Node),
    /// The node is an If, whose branches have them at these positions.
    Branched(&'a Node, [usize; 2]),
}

impl Graph {
    /// `positions` are those of the input and of the output.
    pub(crate) fn extension(&self, [input, output]: [usize; 2]) -> Option<Extension<'_>> {
        let kind = self.common_kind([input, output]).filter(|kind| kind.0 != DataType::String)?;
        let (input, output) = (self.inputs[input], self.outputs[output]);
        if input == output {
            return Some(Extension::Same);
        }
        let node = self.nodes.iter().find(|node| node.outputs.contains(&output))?;
        let position = |values: &[Value], wanted: Value| values.iter().position(|&value| value == wanted);
        match &node.work {
            Work::Op(Op::Concat(axis)) if node.inputs.len() > 1 && node.inputs[0] == input => {
                Some(Extension::Joined(*axis, node))
            }
            Work::If(branches) => {
                let inner = [position(&node.inputs[1..], input)?, position(&node.outputs, output)?];
                branches
                    .iter()
                    .all(|branch| branch.common_kind(inner) == Some(kind))
                    .then_some(Extension::Branched(node, inner))
            }
            _ => None,
        }
    }

    /// The element type and the rank, if the input and the output are tensors that share them.
    fn common_kind(&self, [input, output]: [usize; 2]) -> Option<(DataType, usize)> {
        let kind = |value: &Value| self.type_of(*value).tensor().ok().map(|(dtype, dims)| (dtype, dims.len()));
        kind(self.inputs.get(input)?).filter(|&own| Some(own) == self.outputs.get(output).and_then(kind))
    }

    /// The axis along which the output at one position lengthens the input at the other, in any branch.
    pub fn growing_axis(&self, positions: [usize; 2]) -> Option<usize> {
        match self.extension(positions)? {
            Extension::Same => None,
            Extension::Joined(axis, _) => Some(axis),
            Extension::Branched(node, inner) => {
                node.work.subgraphs().iter().find_map(|branch| branch.growing_axis(inner))
            }
        }
    }

    /// Makes the graph take that input and give that output with `axis` moved to the front.
    pub fn move_axis_first(&mut self, positions: [usize; 2], axis: usize) {
        let (input, output) = (self.inputs[positions[0]], self.outputs[positions[1]]);
        let rank = self.type_of(output).dims().len();
        let [forth, back] = axis_first(rank, axis);
        let place = |graph: &Self, value: Value| graph.nodes.iter().position(|node| node.outputs.contains(&value));
        let (joined, branched) = match self.extension(positions) {
            Some(Extension::Joined(own, node)) if own == axis => (Some(node.inputs[1..].to_vec()), None),
            Some(Extension::Branched(_, inner)) => (None, Some(inner)),
            _ => (None, None),
        };
        let moved_input = self.give_transposed(input, [&forth, &back]);
        self.inputs[positions[0]] = moved_input;
        self.outputs[positions[1]] = match (joined, branched, place(self, output)) {
            (Some(parts), _, Some(at)) => {
                let moved = parts.iter().enumerate().map(|(i, &part)| self.insert_transpose(at + i, part, &forth));
                let inputs: Vec<_> = [moved_input].into_iter().chain(moved).collect();
                let node = &mut self.nodes[at + parts.len()];
                (node.work, node.inputs) = (Work::Op(Op::Concat(0)), inputs);
                self.give_transposed(output, [&forth, &back])
            }
            (_, Some(inner), Some(at)) => {
                self.nodes[at].inputs[1 + inner[0]] = moved_input;
                self.nodes[at].work.subgraphs_mut().iter_mut().for_each(|branch| branch.move_axis_first(inner, axis));
                self.give_transposed(output, [&forth, &back])
            }
            _ if output == input => moved_input,
            _ => self.insert_transpose(self.nodes.len(), output, &forth),
        };
    }

    /// Drops what [`Graph::move_axis_first`] left unread.
    pub fn prune_all(&mut self) {
        self.nodes.iter_mut().flat_map(|node| node.work.subgraphs_mut()).for_each(Self::prune_all);
        self.prune();
    }

    fn transposed_value(&mut self, value: Value, order: &[usize]) -> Value {
        let Type::Tensor(dtype, dims) = self.type_of(value) else {
            unreachable!("a cache is a tensor in every branch")
        };
        self.types.push(Type::Tensor(*dtype, order.iter().map(|&axis| dims[axis].clone()).collect()));
        Value(self.types.len() - 1)
    }

    fn insert_transpose(&mut self, at: usize, value: Value, order: &[usize]) -> Value {
        let moved = self.transposed_value(value, order);
        self.nodes.insert(at, transpose(value, order, moved));
        moved
    }

    /// Has the node that gave `value` give a new value in the order `forth`, which is transposed `back` for its readers.
    fn give_transposed(&mut self, value: Value, [forth, back]: [&[usize]; 2]) -> Value {
        let moved = self.transposed_value(value, forth);
        let at = self.nodes.iter().position(|node| node.outputs.contains(&value)).expect("a node gives each value");
        self.nodes[at].outputs.iter_mut().filter(|own| **own == value).for_each(|own| *own = moved);
        self.nodes.insert(at + 1, transpose(moved, back, value));
        moved
    }
}

fn transpose(from: Value, order: &[usize], to: Value) -> Node {
    Node {
        work: Work::Op(Op::Transpose(order.to_vec())),
        inputs: vec![from],
        outputs: vec![to],
        origin: "a cache".into(),
    }
}

/// The order that moves `axis` to the front, and the one that moves it back.
pub(crate) fn axis_first(rank: usize, axis: usize) -> [Shape; 2] {
    let (mut forth, mut back): (Shape, Shape) = ((0..rank).collect(), (0..rank).collect());
    if axis < rank {
        forth[..=axis].rotate_right(1);
        back[..=axis].rotate_left(1);
    }
    [forth, back]
}

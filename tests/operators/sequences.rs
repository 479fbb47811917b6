//! Sequences and optionals.

use anakin::Array;

use crate::case::{ints, tensor};
use crate::control::{Node, Program, body, choice, int, node};

fn constant(name: &str, value: i64) -> Node {
    node(&format!("Constant -> {name}")).with("value_int", value)
}

#[test]
fn the_last_chunk_may_be_shorter() {
    let nodes = vec![
        constant("two", 2),
        node("SplitToSequence x two -> parts"),
        node("SequenceAt parts two -> third"),
        node("SequenceAt parts position -> chosen"),
        node("SequenceLength parts -> count"),
    ];
    let program = Program::new("x position -> third chosen count", nodes);
    program.gives([
        ([ints(&[1, 2, 3, 4, 5]), int(-1)], [ints(&[5]), ints(&[5]), int(3)]),
        ([ints(&[1, 2, 3, 4, 5, 6, 7]), int(0)], [ints(&[5, 6]), ints(&[1, 2]), int(4)]),
    ]);
    program.fails_on([ints(&[1, 2, 3, 4]), int(0)], "size");
    program.fails_on([ints(&[1, 2, 3, 4, 5]), int(3)], "out of range");
}

#[test]
fn edits_agree_at_known_positions_and_at_those_of_the_run() {
    for position in ["known", "fed"] {
        let nodes = vec![
            constant("known", -1),
            node("SequenceConstruct a a b -> three"),
            node(&format!("SequenceInsert three b {position} -> four")),
            node(&format!("SequenceErase four {position} -> edited")),
            node("ConcatFromSequence edited -> y").with("axis", -1).with("new_axis", 1),
        ];
        let expected = tensor(&[1, 3], &[1_i64, 1, 2]);
        Program::new("a b fed -> y", nodes).gives([([ints(&[1]), ints(&[2]), int(-1)], [expected])]);
    }
}

#[test]
fn a_loop_fills_a_sequence_that_a_map_reads() {
    let append = body("i on list -> on longer", vec![node("SequenceInsert list i -> longer")]);
    let nodes = vec![
        node("SequenceEmpty -> empty").with("dtype", 7),
        node("Loop count _ empty -> steps").with("body", append),
        node("SequenceMap steps x -> rows").with("body", body("step row -> sum", vec![node("Add step row -> sum")])),
        node("ConcatFromSequence rows -> y").with("axis", 0),
    ];
    let program = Program::new("count x -> y", nodes);
    program.gives([([int(2), ints(&[10, 20])], [ints(&[10, 20, 11, 21])]), ([int(1), ints(&[5])], [ints(&[5])])]);
    program.fails_on([int(0), ints(&[5])], "empty");
}

#[test]
fn an_empty_optional_has_no_element() {
    let program = |reader| {
        let maybe = choice("maybe", vec![node("Optional x -> a")], vec![node("Optional -> b")]);
        Program::new("flag x -> y", vec![maybe, node(reader)])
    };
    let inputs = |flag| [Array::scalar(flag), int(1)];
    program("OptionalHasElement maybe -> y").gives([true, false].map(|flag| (inputs(flag), [Array::scalar(flag)])));
    program("OptionalGetElement maybe -> y").gives([(inputs(true), [int(1)])]);
    program("OptionalGetElement maybe -> y").fails_on(inputs(false), "empty");
}

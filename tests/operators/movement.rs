//! Operators that copy strided regions.

use crate::case::{Case, floats, ints, tensor};
use crate::strings::texts;

#[test]
fn pads_add_and_crop_in_every_mode() {
    let table: [(_, _, &[i64]); 7] = [
        ("constant", [-1, 2], &[2, 3, 0, 0]),
        ("constant", [-4, 2], &[0]),
        ("edge", [2, -1], &[1, 1, 1, 2]),
        ("reflect", [5, 1], &[2, 1, 2, 3, 2, 1, 2, 3, 2]),
        ("reflect", [-2, 2], &[3, 3, 3]),
        ("wrap", [4, 1], &[3, 1, 2, 3, 1, 2, 3, 1]),
        ("wrap", [-1, 1], &[2, 3, 2]),
    ];
    for (mode, pads, expected) in table {
        Case::new("Pad", [ints(&[1, 2, 3]), ints(&pads)]).with("mode", mode).gives([ints(expected)]);
    }
    let old = Case::new("Pad", [floats(&[0], &[])]).opset(7).with("pads", vec![1_i64, 0]).with("value", 2.0);
    old.gives([floats(&[1], &[2.])]);
    Case::new("Pad", [texts(&[1], &["a"]), ints(&[1, 0])]).gives([texts(&[2], &["", "a"])]);
    Case::new("Pad", [ints(&[]), ints(&[1, 0])]).with("mode", "edge").is_refused("out of range");
    Case::new("Pad", [ints(&[1]), ints(&[-1, -1])]).is_refused("-1");
}

#[test]
fn slices_clamp_their_bounds() {
    let table: [(_, &[i64]); 4] =
        [([-9, 9, 2], &[1, 3]), ([-1, i64::MAX, -1], &[3, 2, 1]), ([2, 1, 1], &[]), ([9, i64::MIN, i64::MIN], &[3])];
    for ([start, end, step], expected) in table {
        Case::new("Slice", [&[1, 2, 3][..], &[start], &[end], &[0], &[step]].map(ints)).gives([ints(expected)]);
    }
    let old = Case::new("Slice", [ints(&[1, 2, 3])]).opset(9).with("starts", vec![1_i64]).with("ends", vec![-1_i64]);
    old.gives([ints(&[2])]);
}

#[test]
fn the_parts_of_a_split_cover_the_axis() {
    let whole = || ints(&[1, 2, 3]);
    Case::new("Split", [whole()]).with("num_outputs", 2).gives([ints(&[1, 2]), ints(&[3])]);
    Case::new("Split", [whole()]).opset(11).with("split", vec![0_i64, 3]).gives([ints(&[]), whole()]);
    Case::new("Split", [whole(), ints(&[2])]).is_refused("[2]");
}

#[test]
fn tiles_repeat_whole_axes() {
    let column = || tensor(&[2, 1], &[1_i64, 2]);
    Case::new("Tile", [column(), ints(&[2, 2])]).gives([tensor(&[4, 2], &[1_i64, 1, 2, 2, 1, 1, 2, 2])]);
    Case::new("Tile", [column(), ints(&[1, 0])]).gives([tensor::<i64>(&[2, 0], &[])]);
    Case::new("Tile", [column(), ints(&[2])]).is_refused("repeats");
}

#[test]
fn blocks_must_fit() {
    let image = || floats(&[1, 1, 1, 2], &[1., 2.]);
    Case::new("SpaceToDepth", [image()]).with("blocksize", 2).is_refused("shape");
    Case::new("DepthToSpace", [image()]).with("blocksize", 0).is_refused("zero");
}

#[test]
fn a_reversed_length_must_lie_inside_the_sequence() {
    let case = |length| Case::new("ReverseSequence", [floats(&[3, 1], &[1., 2., 3.]), ints(&[length])]);
    case(2).gives([floats(&[3, 1], &[2., 1., 3.])]);
    case(4).is_refused("out of range");
    case(-1).is_refused("out of range");
}

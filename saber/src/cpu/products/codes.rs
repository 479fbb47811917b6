//! Codes as words of four neighbours along the depth, which panels and tiles move as if they were floats.

use super::panels::{Packer, Panels};
use crate::cpu::problem::{Problem, innermost};
use crate::cpu::vector::*;
use crate::{Array, Buffer, Geometry, Result, Shape, Store, ViewMut, element_count};

const PER_WORD: usize = 4;

/// The same bytes as words along `axis`, if they lie so.
fn as_words(bytes: &Geometry, axis: usize) -> Option<Geometry> {
    let mut words = Geometry { offset: bytes.offset / PER_WORD, ..bytes.clone() };
    words.strides.iter_mut().for_each(|stride| *stride /= PER_WORD as isize);
    (words.shape[axis], words.strides[axis]) = (bytes.shape[axis] / PER_WORD, 1);
    let is_whole =
        |other: usize| other == axis || bytes.shape[other] == 1 || bytes.strides[other] % PER_WORD as isize == 0;
    let fits =
        bytes.strides[axis] == 1 && bytes.shape[axis].is_multiple_of(PER_WORD) && bytes.offset.is_multiple_of(PER_WORD);
    (fits && (0..bytes.rank()).all(is_whole)).then_some(words)
}

/// The words along `axis` of a tensor of `shape` that is nested with that axis innermost.
fn nested_words(shape: &[usize], axis: usize) -> Geometry {
    let mut shape = Shape::from(shape);
    shape[axis] = shape[axis].div_ceil(PER_WORD);
    Geometry::nested(&shape, &innermost(shape.len(), axis))
}

/// Makes an operand a tensor of words along `axis`, where each of `groups` starts a word. It is copied if it does not
/// lie so, or if it is to be `padded` with the position `starts`.
pub(super) fn arrange(
    problem: &mut Problem,
    operand: usize,
    (axis, groups): (usize, usize),
    (padded, starts): (&[usize], &[usize]),
) -> Result<()> {
    let mut apart = problem.operands[operand].clone();
    let size = apart.shape[axis] / groups;
    let lying = as_words(&apart, axis).filter(|_| size.is_multiple_of(PER_WORD) && apart.shape[..] == *padded);
    // The packer of a second operand reads floats, which must be aligned.
    if let Some(words) = lying.filter(|_| operand == 0) {
        problem.operands[operand] = words;
        return Ok(());
    }
    let (mut target, mut starts) = (Shape::from(padded), Shape::from(starts));
    (apart.shape[axis], target[axis]) = (size, size.next_multiple_of(PER_WORD));
    apart.shape.insert(axis, groups);
    apart.strides.insert(axis, size as isize * apart.strides[axis]);
    target.insert(axis, groups);
    starts.resize(padded.len(), 0);
    starts.insert(axis, 0);
    let order: Shape =
        (0..target.len()).filter(|other| !(axis..=axis + 1).contains(other)).chain([axis, axis + 1]).collect();
    problem.operands[operand] = apart;
    problem.stage_padded(operand, &order, &target, &starts)?;
    target[axis] = groups * target.remove(axis + 1);
    problem.operands[operand] =
        Geometry { offset: problem.operands[operand].offset / PER_WORD, ..nested_words(&target, axis) };
    Ok(())
}

/// The same for the second operand, of which only the shape matters if it is packed already.
pub(super) fn arrange_weights(problem: &mut Problem, axis: usize, is_packed: bool) -> Result<()> {
    let shape = problem.operands[1].shape.clone();
    if is_packed {
        problem.operands[1] = nested_words(&shape, axis);
        return Ok(());
    }
    arrange(problem, 1, (axis, 1), (&shape, &[]))
}

/// The floats of one packed matrix, which ends with the sum of each column.
pub(super) fn floats_with_sums(panels: &Panels) -> usize {
    panels.floats() + panels.floats() / panels.depth
}

/// The position of the sums of a panel, in its matrix.
pub(super) fn sums_position(panels: &Panels, panel: usize) -> usize {
    panels.floats() + panel * panels.width
}

/// Writes the sums of a panel that is packed.
///
/// # Safety
/// `matrix` must be the start of its matrix, which has room for them.
pub(super) unsafe fn sum_columns(isa: Isa, panels: &Panels, panel: usize, matrix: *mut f32) {
    dispatch!(isa, simd => for column in (0..panels.pitch(panel)).step_by(simd.lanes()) {
        let (ones, mut sums) = (simd.splat(f32::from_bits(0x0101_0101)).bitcast(), simd.splat(0.0).bitcast());
        // SAFETY: the caller's promise.
        unsafe {
            for row in 0..panels.depth {
                sums = simd.dot(sums, ones, simd.load(matrix.add(panels.position(panel, row) + column)).bitcast());
            }
            simd.store(matrix.add(sums_position(panels, panel) + column), sums.bitcast());
        }
    });
}

/// Packs constant weights, whose depth is along `axis`, by the packer that `packer` gives for their words.
pub(super) fn pack(
    weights: &Array,
    axis: usize,
    packer: impl Fn(&Geometry) -> Packer,
    store: &Store,
    isa: Isa,
) -> Result<Buffer> {
    let words = nested_words(weights.shape(), axis);
    let mut bytes = Geometry { shape: weights.shape().into(), ..words.clone() };
    bytes.strides.iter_mut().for_each(|stride| *stride *= PER_WORD as isize);
    bytes.strides[axis] = 1;
    let (mut buffer, packer) = (Buffer::zeroed(words.count() * PER_WORD)?, packer(&words));
    crate::copy(weights.view(), ViewMut { dtype: weights.dtype(), geometry: &bytes, bytes: &mut buffer })?;
    let (panels, floats) = (&packer.panels, floats_with_sums(&packer.panels));
    let packed = store.take(element_count(&[packer.matrices, floats, PER_WORD])?)?;
    for (matrix, panel) in (0..packer.matrices).flat_map(|matrix| (0..panels.count).map(move |panel| (matrix, panel))) {
        // SAFETY: the buffer holds the words, and the share has room for every matrix.
        unsafe {
            let start = packed.start().cast::<f32>().add(matrix * floats);
            packer.pack(buffer.as_ptr().cast(), matrix, panel, start.add(panels.position(panel, 0)));
            sum_columns(isa, panels, panel, start);
        }
    }
    Ok(packed)
}

//! Constant weights, in the order in which a kernel reads them, and in the narrowest form that holds them exactly.

use std::ops::Range;
use std::sync::OnceLock;

use super::blocks::Blocks;
use super::panels::{Packer, Panels};
use super::width::{Floats, Width};
use super::{codes, conv, matmul};
use crate::cpu::depthwise;
use crate::cpu::vector::*;
use crate::{Array, Buffer, DataType, Geometry, Primitive, Quantized, Result, Shape, Store, element_count, ensure};

/// Smaller matrices stay in cache, where reading half the bytes gains less than widening them costs.
const LEAST_NARROWED: usize = 1 << 15;
/// The floats of a matrix that are read at a time, so that they are still in cache when they are packed.
const SLAB_FLOATS: usize = 1 << 16;

/// Constant weights of `f32` or `i8` that are yet to be read.
pub trait WeightSource {
    /// The size of each axis.
    fn shape(&self) -> &[usize];

    /// The axis along which a part can be read for the cost of that part, if there is one.
    fn slab_axis(&self) -> Option<usize> {
        None
    }

    /// Reads a range of that axis, or else everything.
    fn read(&self, slab: Option<Range<usize>>) -> Result<Array>;

    /// Reads the codes that the floats stand for, if they are quantized.
    fn read_quantized(&self) -> Result<Option<Quantized>> {
        Ok(None)
    }
}

/// The second operand of a product or a convolution.
pub(in crate::cpu) struct Weights {
    /// The operand's own shape.
    pub shape: Shape,
    pub form: Form,
    /// Whether Winograd's method is ruled out: for whole numbers, whose sums it would not keep exact, and in a lent
    /// store, which has no room for more forms.
    pub(super) stay_direct: bool,
    /// The filters in Winograd's forms for lines and for squares, once an input size has called for it.
    pub(super) winograd: [OnceLock<Option<Buffer>>; 2],
}

pub(in crate::cpu) enum Form {
    /// Panels, or what [`depthwise::pack`] gives.
    Floats(Floats),
    /// Panels of words, and the sums of their columns.
    Codes(Buffer),
    Blocks(Blocks),
}

/// A part of the weights that is read at once, and the panel and the row of it where that part starts.
struct Slab {
    range: Option<Range<usize>>,
    start: (usize, usize),
}

impl Weights {
    /// Packs the weights, unless the primitive has none or they are empty.
    pub fn pack(
        primitive: &Primitive,
        (source, dtype): (&dyn WeightSource, DataType),
        store: &Store,
        isa: Isa,
    ) -> Result<Option<Self>> {
        let (shape, count) = (source.shape(), element_count(source.shape())?);
        let of = |form: Form, are_whole: bool| {
            Some(Self {
                shape: shape.into(),
                form,
                stay_direct: are_whole || store.is_lent(),
                winograd: Default::default(),
            })
        };
        let groups = match primitive {
            _ if count == 0 => return Ok(None),
            _ if depthwise::applies(primitive, (shape, dtype), isa) => {
                let (mut floats, array) = (Floats::zeroed(count, Width::Single, store)?, read(source, None, dtype)?);
                let array = if dtype == DataType::F32 {
                    array
                } else {
                    Array::from_numbers(DataType::F32, shape, array.numbers())?
                };
                let values = array.as_slice()?;
                floats.write(0, count, isa, |packed| depthwise::pack(shape, values, packed));
                return Ok(of(Form::Floats(floats), true));
            }
            Primitive::Conv { groups, .. } if shape[0].checked_rem(*groups) == Some(0) => Some(*groups),
            Primitive::MatMul { .. } => None,
            _ => return Ok(None),
        };
        let packer = |geometry: &Geometry| match groups {
            Some(groups) => conv::packer(geometry, groups, isa),
            None => matmul::packer(geometry, isa),
        };
        if dtype == DataType::I8 {
            let depth = if groups.is_some() { 1 } else { shape.len() - 2 };
            return Ok(of(Form::Codes(codes::pack(&read(source, None, dtype)?, depth, packer, store, isa)?), true));
        }
        if groups.is_none()
            && count >= LEAST_NARROWED
            && let Some(quantized) = source.read_quantized()?.filter(|quantized| quantized.codes.shape() == shape)
            && let Some(blocks) = Blocks::pack(&quantized, store, isa)?
        {
            return Ok(of(Form::Blocks(blocks), false));
        }
        let (floats, are_whole) = pack_floats(source, groups, packer, store, isa)?;
        Ok(of(Form::Floats(floats), are_whole))
    }

    /// The packed floats, unless the weights have another form.
    pub fn floats(&self) -> Option<&Floats> {
        if let Form::Floats(floats) = &self.form { Some(floats) } else { None }
    }

    /// The first of them, if they are `f32`.
    pub fn singles(&self) -> Option<*const f32> {
        self.floats().filter(|floats| floats.width == Width::Single).map(|floats| floats.at(0).cast())
    }

    /// The bytes of all their forms.
    pub fn held_bytes(&self) -> usize {
        self.bytes() + self.winograd.iter().filter_map(|kept| kept.get()?.as_ref()).map(Buffer::size).sum::<usize>()
    }

    /// The bytes that a run reads.
    pub fn bytes(&self) -> usize {
        let count: usize = self.shape.iter().product();
        match &self.form {
            Form::Floats(floats) => count * floats.width.bytes(),
            Form::Codes(_) => count,
            Form::Blocks(blocks) => blocks.bytes(),
        }
    }
}

fn read(source: &dyn WeightSource, slab: Option<Range<usize>>, dtype: DataType) -> Result<Array> {
    let (array, mut shape) = (source.read(slab.clone())?, Shape::from(source.shape()));
    source.slab_axis().zip(slab).into_iter().for_each(|(axis, range)| shape[axis] = range.len());
    let fits = (array.dtype(), array.shape()) == (dtype, &shape[..]);
    ensure!(fits, Shape, "weights of {} {:?} were read for {dtype} {shape:?}", array.dtype(), array.shape());
    Ok(array)
}

/// The panels, and whether they are those of a convolution with whole weights.
///
/// The first slab chooses the width. If a later one does not fit that, all are packed again.
fn pack_floats(
    source: &dyn WeightSource,
    groups: Option<usize>,
    packer: impl Fn(&Geometry) -> Packer,
    store: &Store,
    isa: Isa,
) -> Result<(Floats, bool)> {
    let Packer { panels, matrices, .. } = packer(&Geometry::dense(source.shape()));
    let (count, slabs) = (element_count(&[matrices, panels.floats()])?, slabs(source, groups, &panels));
    let mut widths =
        Width::ALL.into_iter().filter(|_| element_count(source.shape()).is_ok_and(|count| count >= LEAST_NARROWED));
    'attempt: loop {
        let (mut packed, mut are_whole) = (None::<Floats>, groups.is_some());
        for Slab { range, start: (first, row) } in &slabs {
            let array = read(source, range.clone(), DataType::F32)?;
            let (values, packer) = (array.as_slice()?, packer(array.view().geometry));
            let packed = match &mut packed {
                Some(packed) if !packed.width.holds(values, isa) => continue 'attempt,
                Some(packed) => packed,
                None => {
                    let width = widths.find(|width| width.holds(values, isa)).unwrap_or(Width::Single);
                    packed.insert(Floats::zeroed(count, width, store)?)
                }
            };
            are_whole = are_whole && values.iter().all(|&value| value == value as i32 as f32);
            for (matrix, panel) in
                (0..packer.matrices).flat_map(|matrix| (0..packer.panels.count).map(move |panel| (matrix, panel)))
            {
                let start = matrix * panels.floats() + panels.position(first + panel, *row);
                packed.write(start, packer.panels.depth * packer.panels.pitch(panel), isa, |floats| {
                    // SAFETY: the values hold the matrix, and `floats` is as long as this panel.
                    unsafe { packer.pack(values.as_ptr(), matrix, panel, floats.as_mut_ptr()) }
                });
            }
        }
        return Ok((packed.expect("there is a slab"), are_whole));
    }
}

/// Parts that cover the weights of a convolution in `groups`, or of a product.
fn slabs(source: &dyn WeightSource, groups: Option<usize>, panels: &Panels) -> Vec<Slab> {
    match (groups, source.shape().len(), source.slab_axis()) {
        (Some(1), _, Some(0)) | (None, 2, Some(1)) => {
            (0..panels.count).map(|panel| Slab { range: Some(panels.columns_of(panel)), start: (panel, 0) }).collect()
        }
        (None, 2, Some(0)) => {
            let rows = SLAB_FLOATS.div_ceil(panels.columns).max(MOST_LANES);
            (0..panels.depth)
                .step_by(rows)
                .map(|row| Slab { range: Some(row..panels.depth.min(row + rows)), start: (0, row) })
                .collect()
        }
        _ => vec![Slab { range: None, start: (0, 0) }],
    }
}

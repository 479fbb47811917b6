//! Reads sparse tensors as dense weights.

use saber::{Array, DataType, Elements, Result, element_count, ensure, error};

use super::Reader;
use super::proto::SparseTensorProto;
use crate::storage::{checked_shape, resident_if_small};
use crate::{Source, Weight};

/// No bytes of the file stand for the zeros, so only this bounds what a tiny file can ask for.
const MAX_DENSE_BYTES: usize = 1 << 31;

/// Values, and their row-major positions among zeros.
#[derive(Debug)]
struct Sparse {
    values: Array,
    positions: Vec<usize>,
}

impl Reader<'_> {
    pub(super) fn sparse_tensor(&mut self, proto: SparseTensorProto) -> Result<Weight> {
        let shape = checked_shape(&proto.dims)?;
        let values = self.tensor(proto.values.unwrap_or_default())?.load()?;
        let dtype = values.dtype();
        let element_size = if dtype == DataType::String { size_of::<String>() } else { dtype.size() };
        let fits = element_count(&shape)? <= MAX_DENSE_BYTES / element_size;
        ensure!(fits, Limit, "the sparse {dtype} {shape:?} takes more than {MAX_DENSE_BYTES} bytes when dense");
        let positions = match proto.indices {
            Some(indices) => positions(&self.tensor(indices)?.load()?, &shape)?,
            None => Vec::new(),
        };
        let (count, index_count) = (values.count(), positions.len());
        ensure!(count == index_count, Model, "a sparse tensor has {count} values, but {index_count} indices");
        resident_if_small(Weight::lazy(dtype, &shape, Sparse { values, positions }))
    }
}

/// `indices` lists either positions or rows of coordinates.
fn positions(indices: &Array, shape: &[usize]) -> Result<Vec<usize>> {
    let flat = [element_count(shape)?];
    let sizes = match *indices.shape() {
        [_] => &flat,
        [_, rank] if rank == shape.len() && rank > 0 => shape,
        _ => return Err(error!(Model, "indices of shape {:?} do not fit a sparse {shape:?}", indices.shape())),
    };
    let position = |index: &[i64]| {
        let position = index.iter().zip(sizes).try_fold(0, |position, (&coordinate, &size)| {
            Some(position * size + usize::try_from(coordinate).ok().filter(|&coordinate| coordinate < size)?)
        });
        position.ok_or_else(|| error!(Model, "the index {index:?} lies outside a sparse {shape:?}"))
    };
    indices.as_slice()?.chunks(sizes.len()).map(position).collect()
}

impl Source for Sparse {
    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array> {
        let mut dense = Array::zeroed(dtype, shape)?;
        match self.values.elements() {
            Elements::Strings(values) => {
                let strings = dense.as_mut_slice::<String>()?;
                self.positions.iter().zip(values).for_each(|(&position, value)| strings[position].clone_from(value));
            }
            Elements::Bytes(values) => {
                let (bytes, size) = (dense.bytes_mut()?, dtype.size());
                for (position, value) in self.positions.iter().zip(values.chunks(size)) {
                    bytes[position * size..][..size].copy_from_slice(value);
                }
            }
        }
        Ok(dense)
    }
}

//! A `.pdiparams` file: tensors with no names, one after another.

use saber::{Context, Result, ensure};

use super::program::Program;
use super::protobuf::TensorProto;
use crate::Weight;
use crate::onnx::wire;
use crate::storage::{Store, Stored, checked_shape};

/// The program's parameters, which stay in the file.
pub(super) fn read<'a>(store: &Store, program: &'a Program) -> Result<Vec<(&'a String, Weight)>> {
    let mut records = Records { store, offset: 0 };
    let parameter = |name: &'a String| {
        let weight = records.tensor(&program.variable(name)?.sizes);
        Ok((name, weight.within(|| format!("parameter {name:?} in the .pdiparams file"))?))
    };
    let parameters = program.parameters.iter().map(parameter).collect::<Result<_>>()?;
    let left = store.len() - records.offset;
    ensure!(left == 0, Format, "the .pdiparams file has {left} bytes too many: it belongs to another program");
    Ok(parameters)
}

struct Records<'a> {
    store: &'a Store,
    offset: u64,
}

impl Records<'_> {
    /// Steps over `len` bytes, and gives their offset.
    fn skip(&mut self, len: u64) -> Result<u64> {
        self.store.check_holds(self.offset, len)?;
        self.offset += len;
        Ok(self.offset - len)
    }

    fn integer(&mut self, len: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.store.read_into(self.skip(len as u64)?, &mut bytes[..len])?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn tensor(&mut self, declared: &[i64]) -> Result<Weight> {
        let [version, ragged_axes, tensor_version] = [self.integer(4)?, self.integer(8)?, self.integer(4)?];
        ensure!([version, ragged_axes, tensor_version] == [0; 3], Format, "it is damaged, or not a dense tensor");
        let len = self.integer(4)?;
        let start = self.skip(len)?;
        let found = wire::decode::<TensorProto>(self.store, start..self.offset)?.into_variable()?;
        // States of training, such as that of dropout, are declared with no sizes or with open ones.
        let is_open = declared.iter().all(|&size| size <= 1);
        ensure!(
            found.sizes == declared || is_open,
            Format,
            "it has the shape {:?}, not {declared:?}: the file belongs to another program",
            found.sizes
        );
        let (dtype, shape) = (found.dtype()?, checked_shape(&found.sizes)?);
        let weight = Stored { store: self.store.clone(), offset: self.offset, encoding: dtype }
            .into_weight(dtype, &shape, None)?;
        self.skip(dtype.bytes_of(&shape) as u64)?;
        Ok(weight)
    }
}

//! Integers that only the run knows, and their values during one.

use saber::{DataType, Datum, Result, Shape, element_count, ensure, error};
use serde::{Deserialize, Serialize};

use super::{Dim, Type};

/// An integer that only the run knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Symbol {
    /// Unique in its graph.
    pub number: u32,
    /// Whether it can be negative: the elements of a tensor can, and sizes cannot.
    pub signed: bool,
}

/// The values of the symbols that a run has met so far.
#[derive(Clone, Debug, Default)]
pub struct Bindings(Vec<Option<i64>>);

impl Bindings {
    /// Forgets all values, and makes room for `symbols`.
    pub fn reset(&mut self, symbols: u32) {
        self.0.clear();
        self.0.resize(symbols as usize, None);
    }

    /// The value of a symbol.
    #[inline]
    pub fn get(&self, symbol: Symbol) -> Option<i64> {
        *self.0.get(symbol.number as usize)?
    }

    /// Gives a symbol its value.
    pub fn set(&mut self, symbol: Symbol, value: i64) {
        self.0[symbol.number as usize] = Some(value);
    }

    /// The value of `dim` as the size of an axis.
    pub fn size(&self, dim: &Dim) -> Result<usize> {
        let value = dim.evaluate(self)?;
        usize::try_from(value).map_err(|_| error!(Shape, "an axis would have the size {value}"))
    }

    /// The values of `dims` as a shape.
    pub fn shape(&self, dims: &[Dim]) -> Result<Shape> {
        let shape = dims.iter().map(|dim| self.size(dim)).collect::<Result<Shape>>()?;
        element_count(&shape)?;
        Ok(shape)
    }

    /// Checks a tensor against `expected`, and takes the values of that type's new symbols from its shape.
    pub fn learn_tensor(&mut self, expected: &Type, dtype: DataType, shape: &[usize]) -> Result<()> {
        let fits = match expected {
            Type::Tensor(wanted, dims) if *wanted == dtype && dims.len() == shape.len() => {
                dims.iter().zip(shape).all(|(dim, &size)| match dim.as_symbol().filter(|&s| self.get(s).is_none()) {
                    Some(symbol) => {
                        self.set(symbol, size as i64);
                        true
                    }
                    None => self.size(dim).is_ok_and(|wanted| wanted == size),
                })
            }
            other => *other == Type::Unknown,
        };
        ensure!(fits, Shape, "expected {expected}, found {dtype} {shape:?}");
        Ok(())
    }

    /// The same for any datum.
    pub fn learn(&mut self, expected: &Type, datum: &Datum) -> Result<()> {
        match (datum, expected) {
            (Datum::Tensor(array), _) => self.learn_tensor(expected, array.dtype(), array.shape()),
            (Datum::Sequence(_), Type::Sequence(_)) | (Datum::Absent, Type::Absent) | (_, Type::Unknown) => Ok(()),
            _ => Err(error!(Type, "expected {expected}, found {}", datum.kind())),
        }
    }
}

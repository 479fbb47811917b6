//! Integers that only the run knows, and their values during one.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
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
pub struct Bindings {
    values: Vec<Option<i64>>,
    /// The values of the long expressions that have been evaluated, if they are remembered.
    memo: Option<Arc<Mutex<HashMap<Dim, i128>>>>,
}

impl Bindings {
    /// Forgets all values, and makes room for `symbols`.
    pub fn reset(&mut self, symbols: u32) {
        self.values.clear();
        self.values.resize(symbols as usize, None);
        self.memo = None;
    }

    /// The value of a symbol.
    #[inline]
    pub fn get(&self, symbol: Symbol) -> Option<i64> {
        *self.values.get(symbol.number as usize)?
    }

    /// Gives a symbol its value.
    pub fn set(&mut self, symbol: Symbol, value: i64) {
        (self.values[symbol.number as usize], self.memo) = (Some(value), None);
    }

    /// The values after so many more `steps`, if each is the same as `before` or one more.
    pub(crate) fn counted_on(&self, before: &Self, steps: i64) -> Option<Self> {
        let values = self.values.iter().zip(&before.values).map(|(&now, &before)| match now.zip(before) {
            _ if now == before => Some(now),
            Some((now, before)) if before.checked_add(1) == Some(now) => now.checked_add(steps).map(Some),
            _ => None,
        });
        Some(Self { values: values.collect::<Option<_>>()?, memo: None })
    }

    /// A copy with no value above `most`.
    pub(crate) fn capped(&self, most: i64) -> Self {
        Self { values: self.values.iter().map(|value| value.map(|value| value.min(most))).collect(), memo: None }
    }

    /// A copy that evaluates each long expression only once, and allocates for that.
    pub(crate) fn remembering(&self) -> Self {
        Self { values: self.values.clone(), memo: Some(Arc::default()) }
    }

    /// The remembered value of `dim`, or else what `evaluate` gives.
    pub(super) fn recall_or(&self, dim: &Dim, evaluate: impl FnOnce() -> Result<i128>) -> Result<i128> {
        let Some(memo) = &self.memo else { return evaluate() };
        let lock = || memo.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().get(dim).copied();
        known.map_or_else(|| evaluate().inspect(|&value| _ = lock().insert(dim.clone(), value)), Ok)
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

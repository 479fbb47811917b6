//! A model's inputs or outputs: finding one by name, and holding a value against what it declares.

use std::collections::{HashMap, HashSet};

use parser::{Declared, Port, Size, show_sizes};
use saber::{DataType, Datum, Result, bail, ensure, error};

/// One side of a model.
#[derive(Clone, Debug)]
pub(crate) struct Ports {
    /// `input` or `output`.
    side: &'static str,
    pub list: Vec<Port>,
    positions: HashMap<String, usize>,
    /// The initializers, which a caller may mistake for inputs.
    constants: HashSet<String>,
}

impl Ports {
    /// `input_0`, `input_1`, .. name the ports by position, unless the model uses those names itself.
    pub fn new(side: &'static str, list: Vec<Port>, constants: HashSet<String>) -> Self {
        let aliases = (0..list.len()).map(|position| (format!("{side}_{position}"), position));
        let positions = aliases.chain(list.iter().map(|port| port.name.clone()).zip(0..)).collect();
        Self { side, list, positions, constants }
    }

    /// The name by position, unless the model has that for another port or for this one.
    #[cfg(feature = "tools")]
    pub fn alias(&self, position: usize) -> Option<String> {
        Some(format!("{}_{position}", self.side)).filter(|alias| self.list.iter().all(|port| port.name != *alias))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| {
            if self.constants.contains(name) {
                return error!(Name, "{name:?} is a constant of the model; to feed it, call Graph::make_input first");
            }
            let (side, names) = (self.side, self.list.iter().map(|port| &port.name).collect::<Vec<_>>());
            error!(Name, "the model has no {side} {name:?}; its {side}s are {names:?}")
        })
    }

    /// Refuses an element type that the port does not declare.
    pub fn check_type(&self, position: usize, dtype: DataType) -> Result<()> {
        let Port { name, declared } = &self.list[position];
        match content(declared) {
            Declared::Tensor(wanted, _) if *wanted != dtype => {
                bail!(Type, "input {name:?} holds {dtype}, but the model takes {wanted}")
            }
            Declared::Sequence(_) => bail!(Type, "input {name:?} is a tensor, but the model takes a sequence"),
            _ => Ok(()),
        }
    }

    /// Refuses a value that the port does not declare, by its element type and shape if it is a tensor.
    pub fn check(&self, position: usize, form: Result<(DataType, &[usize]), &Datum>) -> Result<()> {
        let Port { name, declared } = &self.list[position];
        match (form, content(declared)) {
            (Err(Datum::Absent), _) if matches!(declared, Declared::Optional(_)) => Ok(()),
            (Err(Datum::Sequence(_)), Declared::Sequence(_)) | (_, Declared::Unknown) => Ok(()),
            (Err(datum), _) => bail!(Type, "input {name:?} cannot be {}", datum.kind()),
            (Ok((dtype, shape)), declared) => {
                self.check_type(position, dtype)?;
                let Declared::Tensor(_, Some(sizes)) = declared else { return Ok(()) };
                let fits = |(size, found): (&Size, &usize)| !matches!(size, Size::Fixed(fixed) if fixed != found);
                let fits = sizes.len() == shape.len() && sizes.iter().zip(shape).all(fits);
                ensure!(fits, Shape, "input {name:?} has shape {shape:?}, but the model takes {}", show_sizes(sizes));
                Ok(())
            }
        }
    }
}

/// What an optional holds when it is not empty.
fn content(declared: &Declared) -> &Declared {
    if let Declared::Optional(content) = declared { content } else { declared }
}

//! The translations of a format's operators, by name.

use std::collections::HashMap;

use saber::Result;

use super::value::Value;

type Translation<Source> = dyn Fn(&mut Source) -> Result<Vec<Value>>;

/// Each translation takes one use of an operator, a `Source`, and gives the formulas of its outputs.
pub(super) struct Table<Source>(HashMap<&'static str, Box<Translation<Source>>>);

impl<Source: 'static> Table<Source> {
    pub fn new(families: &[fn(&mut Self)]) -> Self {
        let mut table = Self(HashMap::new());
        families.iter().for_each(|register| register(&mut table));
        table
    }

    /// Adds an operator under each of its names, which `|` separates.
    pub fn add<Outputs: Into<Vec<Value>>>(
        &mut self,
        names: &'static str,
        translate: impl Fn(&mut Source) -> Result<Outputs> + Copy + 'static,
    ) {
        for name in names.split('|') {
            self.0.insert(name, Box::new(move |source| translate(source).map(Into::into)));
        }
    }

    pub fn get(&self, name: &str) -> Option<&Translation<Source>> {
        self.0.get(name).map(|translate| &**translate)
    }
}

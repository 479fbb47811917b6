//! Outputs that feed inputs of the next prediction.

use std::collections::BTreeMap;

use parser::Declared;
use saber::{DataType, Result, bail, ensure};

use super::{Document, Graph};
use crate::{Precision, Target};

/// The metadata of a saved file has one of these before the name of each tied input, and its output as the value.
const KEYS: [&str; 2] = ["anakin.tie.", "anakin.tie_first."];

/// An output that becomes an input of the next prediction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tie {
    /// The output's name.
    pub output: String,
    /// The input's name.
    pub input: String,
    /// Whether only the first prediction's output is taken.
    pub keeps_first: bool,
}

impl<T: Target, P: Precision> Graph<T, P> {
    /// Makes a [`Net`](crate::Net) feed `output` back to `input` after each prediction.
    ///
    /// A `*` in `output` matches any text, which then stands for the `*` at the same position in `input`:
    /// `tie("present.*", "past_key_values.*")`. A later tie of an input replaces an earlier one.
    pub fn tie(&mut self, output: &str, input: &str) -> Result<()> {
        self.document.tie(output, input, false)
    }

    /// The same for a value that the first prediction computes and all later ones read, such as a decoder's
    /// cross-attention cache.
    pub fn tie_first(&mut self, output: &str, input: &str) -> Result<()> {
        self.document.tie(output, input, true)
    }

    /// Removes all ties, such as those of a saved file.
    pub fn untie_all(&mut self) {
        self.document.ties.clear();
    }

    /// The ties, in the order of their inputs' names.
    pub fn ties(&self) -> Vec<Tie> {
        self.document.ties.values().cloned().collect()
    }
}

impl Document {
    /// After an error the document is as it was.
    fn tie(&mut self, output: &str, input: &str, keeps_first: bool) -> Result<()> {
        let same_stars = output.matches('*').count() == input.matches('*').count();
        ensure!(same_stars, Name, "{output:?} and {input:?} must have as many * as each other");
        let mut pairs: Vec<_> = (self.model.graph.outputs.iter())
            .filter_map(|port| Some((port.name.clone(), filled(input, &wildcards(output, &port.name)?))))
            .collect();
        if pairs.is_empty() {
            pairs.push((output.to_owned(), input.to_owned()));
        }
        self.add_ties(pairs.into_iter().map(|(output, input)| Tie { output, input, keeps_first }))
    }

    fn add_ties(&mut self, new: impl Iterator<Item = Tie>) -> Result<()> {
        let (inputs, outputs, mut ties) = (self.inputs(), self.outputs(), self.ties.clone());
        for tie in new {
            let (from, to) = (&outputs.list[outputs.find(&tie.output)?], &inputs.list[inputs.find(&tie.input)?]);
            let (output, input) = (from.name.clone(), to.name.clone());
            match (&from.declared, &to.declared) {
                (Declared::Tensor(given, _), Declared::Tensor(taken, _)) if given != taken => {
                    bail!(Type, "output {output:?} holds {given}, but input {input:?} takes {taken}")
                }
                (_, Declared::Tensor(dtype, Some(_))) if *dtype != DataType::String => {
                    ties.insert(input.clone(), Tie { output, input, ..tie })
                }
                _ => bail!(Type, "input {input:?} cannot be tied, as it is not declared as numbers with a shape"),
            };
        }
        let mut taken = BTreeMap::new();
        for Tie { output, input, .. } in ties.values() {
            if let Some(other) = taken.insert(output, input) {
                bail!(Name, "output {output:?} cannot be tied to both {other:?} and {input:?}");
            }
        }
        self.ties = ties;
        Ok(())
    }

    /// Takes the ties out of the model's metadata.
    pub(super) fn read_ties(&mut self) -> Result<()> {
        let mut ties = Vec::new();
        self.model.metadata.retain(|key, output| {
            let named = KEYS.iter().zip([false, true]).find_map(|(start, kind)| Some((key.strip_prefix(start)?, kind)));
            ties.extend(named.map(|(input, keeps_first)| Tie {
                output: output.clone(),
                input: input.into(),
                keeps_first,
            }));
            named.is_none()
        });
        self.add_ties(ties.into_iter())
    }

    pub(super) fn write_ties(&self, metadata: &mut BTreeMap<String, String>) {
        let entry = |tie: &Tie| (format!("{}{}", KEYS[usize::from(tie.keeps_first)], tie.input), tie.output.clone());
        metadata.extend(self.ties.values().map(entry));
    }
}

/// What each `*` of `pattern` stands for in `name`, if that matches. Each but the last is as short as it can be.
fn wildcards<'a>(pattern: &str, name: &'a str) -> Option<Vec<&'a str>> {
    let mut pieces = pattern.split('*');
    let mut rest = name.strip_prefix(pieces.next()?)?;
    let Some(end) = pieces.next_back() else { return rest.is_empty().then(Vec::new) };
    rest = rest.strip_suffix(end)?;
    let mut found = Vec::new();
    for piece in pieces {
        let (before, after) = rest.split_once(piece)?;
        found.push(before);
        rest = after;
    }
    found.push(rest);
    Some(found)
}

fn filled(pattern: &str, wildcards: &[&str]) -> String {
    pattern.split('*').zip(wildcards.iter().chain([&""])).flat_map(|(piece, &wildcard)| [piece, wildcard]).collect()
}

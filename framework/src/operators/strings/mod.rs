//! Operators on strings.

mod ngrams;

use std::collections::HashSet;

use regex_lite::Regex;
use saber::{Array, DataType, Datum, Result, bail, ensure, error};

use super::table::{Domain, HostCall};
use crate::graph::{Type, Value, broadcast};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("RegexFullMatch", regex_full_match);
    table.add("StringConcat", string_concat);
    table.add("StringNormalizer", string_normalizer);
    table.add("StringSplit", string_split);
    table.add("TfIdfVectorizer", ngrams::tf_idf_vectorizer);
    table.host("RegexFullMatch", match_each);
    table.host("StringConcat", join_pairs);
    table.host("StringNormalizer", normalize);
    table.host("StringSplit", split_each);
    table.host("TfIdfVectorizer", ngrams::count);
}

fn regex_full_match(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    anchored(op.attr("pattern")?)?;
    Ok(op.host("RegexFullMatch", op.forward(&["pattern"]), &[x], vec![Type::Tensor(DataType::Bool, op.dims(x))])?[0])
}

/// The pattern is first compiled alone, so that a stray bracket in it cannot close the group around it.
fn anchored(pattern: &str) -> Result<Regex> {
    let regex = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    regex.map_err(|cause| error!(Unsupported, "the pattern {pattern:?} cannot be used: {cause}"))
}

fn match_each(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, regex) = (call.tensor(0)?, anchored(call.settings.get("pattern")?)?);
    let matches = x.as_slice::<String>()?.iter().map(|text| regex.is_match(text));
    Ok(vec![Array::from_vec(x.shape(), matches.collect())?.into()])
}

fn string_concat(op: &mut Operator<'_>) -> Lowered {
    let (heads, tails) = (op.input(0)?, op.input(1)?);
    let dims = broadcast(&[&op.dims(heads), &op.dims(tails)])?;
    let inputs = [op.expand(heads, dims.clone())?, op.expand(tails, dims.clone())?];
    Ok(op.host("StringConcat", op.forward(&[]), &inputs, vec![Type::Tensor(DataType::String, dims)])?[0])
}

fn join_pairs(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (heads, tails) = (call.tensor(0)?, call.tensor(1)?);
    let pairs = heads.as_slice::<String>()?.iter().zip(tails.as_slice::<String>()?);
    Ok(vec![Array::from_vec(heads.shape(), pairs.map(|(head, tail)| format!("{head}{tail}")).collect())?.into()])
}

fn string_normalizer(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    // Unicode's own mappings of case hold for every other language.
    let locale = op.attr_or("locale", "")?;
    let is_special = matches!(locale.split(['_', '-', '.']).next(), Some("az" | "lt" | "tr"));
    ensure!(!is_special, Unsupported, "the locale {locale:?} is not supported");
    let dims = match op.rank(x) {
        1 => vec![op.unknown_size()],
        _ => vec![1.into(), op.unknown_size()],
    };
    let settings = op.forward(&["case_change_action", "is_case_sensitive", "stopwords"]);
    Ok(op.host("StringNormalizer", settings, &[x], vec![Type::Tensor(DataType::String, dims)])?[0])
}

/// Drops the stop words and changes the case of the rest. If none is left, there is one empty string.
fn normalize(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, settings) = (call.tensor(0)?, &call.settings);
    let (rows @ ([] | [1]), [_]) = x.shape().split_at(x.shape().len().saturating_sub(1)) else {
        bail!(Shape, "expected one row of strings, found {:?}", x.shape())
    };
    let change = match settings.get_or("case_change_action", "NONE")? {
        "NONE" => str::to_owned,
        "LOWER" => str::to_lowercase,
        "UPPER" => str::to_uppercase,
        other => bail!(Unsupported, "the change of case {other:?} is not supported"),
    };
    let key = if settings.get_or("is_case_sensitive", false)? { str::to_owned } else { str::to_lowercase };
    let dropped: HashSet<_> = settings.get_or::<&[String]>("stopwords", &[])?.iter().map(|word| key(word)).collect();
    let kept = x.as_slice::<String>()?.iter().filter(|word| !dropped.contains(&key(word)));
    let mut words: Vec<_> = kept.map(|word| change(word)).collect();
    words.resize(words.len().max(1), String::new());
    Ok(vec![Array::from_vec(&[rows, &[words.len()]].concat(), words)?.into()])
}

fn string_split(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let x = op.input(0)?;
    let parts = Type::Tensor(DataType::String, [op.dims(x), vec![op.unknown_size()]].concat());
    let counts = Type::Tensor(DataType::I64, op.dims(x));
    Ok(op.host("StringSplit", op.forward(&["delimiter", "maxsplit"]), &[x], vec![parts, counts])?)
}

/// The parts of each string, filled up with empty ones, and their number.
fn split_each(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, delimiter) = (call.tensor(0)?, call.settings.get_or("delimiter", "")?);
    let most_cuts = usize::try_from(call.settings.get_or("maxsplit", -1_i64)?).unwrap_or(usize::MAX - 1);
    let split = |text| match delimiter {
        "" => words(text, most_cuts),
        _ => str::splitn(text, most_cuts + 1, delimiter).collect(),
    };
    let rows: Vec<_> = x.as_slice::<String>()?.iter().map(|text| split(text)).collect();
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut parts = Array::zeroed(DataType::String, &[x.shape(), &[width]].concat())?;
    for (slots, row) in parts.as_mut_slice::<String>()?.chunks_mut(width.max(1)).zip(&rows) {
        slots.iter_mut().zip(row).for_each(|(slot, part)| slot.push_str(part));
    }
    Ok(vec![parts.into(), Array::from_numbers(DataType::I64, x.shape(), rows.iter().map(Vec::len))?.into()])
}

/// Cuts at runs of white space. What follows the last cut that is allowed stays as it is.
fn words(text: &str, most_cuts: usize) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (word, after) =
            rest.split_once(char::is_whitespace).filter(|_| words.len() < most_cuts).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

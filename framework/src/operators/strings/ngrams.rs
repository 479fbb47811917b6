//! Counts the n-grams of a vocabulary in rows of strings or integers.

use std::collections::HashMap;
use std::hash::Hash;

use saber::{Array, DataType, Datum, Result, bail, ensure};

use crate::graph::Type;
use crate::lower::{Lowered, Operator, Settings};
use crate::operators::table::HostCall;

pub(super) fn tf_idf_vectorizer(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (mut dims, width) = (op.dims(x), width(&op.attr::<Vec<usize>>("ngram_indexes")?));
    ensure!(matches!(dims.len(), 1 | 2), Shape, "expected one or two axes, found {dims:?}");
    dims.pop();
    dims.push(width.into());
    let settings = op.forward(&[
        "max_gram_length",
        "max_skip_count",
        "min_gram_length",
        "mode",
        "ngram_counts",
        "ngram_indexes",
        "pool_int64s",
        "pool_strings",
        "weights",
    ]);
    Ok(op.host("TfIdfVectorizer", settings, &[x], vec![Type::Tensor(DataType::F32, dims)])?[0])
}

fn width(columns: &[usize]) -> usize {
    columns.iter().max().map_or(0, |last| last + 1)
}

pub(super) fn count(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, settings) = (call.tensor(0)?, &call.settings);
    let counts = if let Ok(tokens) = x.as_slice::<String>() {
        count_in_rows(tokens, x.shape(), settings.get("pool_strings")?, settings)
    } else {
        ensure!(x.dtype().is_integer(), Type, "expected strings or integers, found {}", x.dtype());
        let tokens: Vec<_> = x.numbers().map(|token| token.i64()).collect();
        count_in_rows(&tokens, x.shape(), &settings.get::<Vec<i64>>("pool_int64s")?, settings)
    };
    Ok(vec![counts?.into()])
}

fn count_in_rows<T: Eq + Hash>(tokens: &[T], shape: &[usize], pool: &[T], settings: &Settings<'_>) -> Result<Array> {
    let (starts, columns): (Vec<usize>, Vec<usize>) = (settings.get("ngram_counts")?, settings.get("ngram_indexes")?);
    let (shortest, longest): (usize, usize) = (settings.get("min_gram_length")?, settings.get("max_gram_length")?);
    let (most_skipped, width): (usize, _) = (settings.get("max_skip_count")?, width(&columns));
    let Some((&length, rows)) = shape.split_last() else { bail!(Shape, "expected a tensor with an axis") };
    let (weights, repeats_count) = weighting(settings, columns.len())?;
    let vocabulary = vocabulary(pool, &starts, columns.len())?;
    let mut counts = Array::zeroed(DataType::F32, &[rows, &[width]].concat())?;
    for (row, counts) in tokens.chunks(length.max(1)).zip(counts.as_mut_slice::<f32>()?.chunks_mut(width.max(1))) {
        for size in shortest.max(1)..=longest.min(starts.len()) {
            // A single token has no gaps, so it is counted once.
            let widest_step = if size == 1 { 1 } else { most_skipped.min(length) + 1 };
            for (step, first) in (1..=widest_step).flat_map(|step| (0..length).map(move |first| (step, first))) {
                let gram: Vec<_> = row[first..].iter().step_by(step).take(size).collect();
                if let Some(&number) = vocabulary.get(&gram).filter(|_| gram.len() == size) {
                    let count = &mut counts[columns[number]];
                    *count = weights[number] as f32 + if repeats_count { *count } else { 0.0 };
                }
            }
        }
    }
    Ok(counts)
}

/// What each of `count` n-grams weighs, in the order of the pool, and whether it counts each time that it occurs.
fn weighting(settings: &Settings<'_>, count: usize) -> Result<(Vec<f64>, bool)> {
    let (weights, mode): (Option<Vec<f64>>, &str) = (settings.optional("weights")?, settings.get("mode")?);
    ensure!(matches!(mode, "TF" | "IDF" | "TFIDF"), Unsupported, "the mode {mode:?} is not supported");
    let weights = weights.filter(|weights| mode != "TF" && !weights.is_empty()).unwrap_or_else(|| vec![1.0; count]);
    ensure!(weights.len() == count, Model, "{count} n-grams have {} weights", weights.len());
    Ok((weights, mode != "IDF"))
}

/// The number of each n-gram, below `count`. Those of `n` tokens lie in the pool from `starts[n - 1]` on.
fn vocabulary<'a, T: Eq + Hash>(pool: &'a [T], starts: &[usize], count: usize) -> Result<HashMap<Vec<&'a T>, usize>> {
    let mut grams = Vec::new();
    for (size, &start) in (1..).zip(starts) {
        let section = pool.get(start..starts.get(size).copied().unwrap_or(pool.len()));
        let Some(section) = section.filter(|section| section.len() % size == 0) else {
            bail!(Model, "the ngram_counts {starts:?} do not fit a pool of {}", pool.len())
        };
        grams.extend(section.chunks(size).map(|gram| gram.iter().collect()));
    }
    ensure!(grams.len() <= count, Model, "{} n-grams have only {count} indexes", grams.len());
    Ok(grams.into_iter().zip(0..).collect())
}

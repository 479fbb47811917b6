//! Ranks sentences by how near they are in meaning to a query, with MiniLM behind a [`Worker`].
//!
//! ```sh
//! hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx tokenizer.json --local-dir minilm
//! cargo run --release --example embed -- minilm/onnx/model.onnx minilm/tokenizer.json \
//!     "How do I bake bread?" "Knead the dough and let it rise." "The train leaves at noon."
//! ```

use std::{path::PathBuf, process::ExitCode};

use anakin::ndarray::{ArrayD, Axis};
use anakin::{Cpu, Graph, Options, Pending, Worker};
use clap::Parser;
use tokenizers::{Result, Tokenizer};

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    tokenizer: PathBuf,
    query: String,
    #[arg(required = true)]
    sentences: Vec<String>,
}

fn main() -> ExitCode {
    rank(&Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn rank(Arguments { model, tokenizer: path, query, sentences }: &Arguments) -> Result<()> {
    let mut tokenizer =
        Tokenizer::from_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    tokenizer.with_padding(None);
    let mut graph = Graph::<Cpu>::new();
    graph.load(model)?;
    let worker = Worker::with_options(&graph, &Options::new().queue(1 + sentences.len()))?;

    let submit = |text: &String| -> Result<Pending> {
        let tokens = tokenizer.encode(text.as_str(), true)?;
        let row = |values: &[u32]| ([1, values.len()], Vec::from_iter(values.iter().copied().map(i64::from))).into();
        Ok(worker.submit([
            ("input_ids", row(tokens.get_ids())),
            ("attention_mask", row(tokens.get_attention_mask())),
            ("token_type_ids", row(tokens.get_type_ids())),
        ])?)
    };
    let (query, answers) = (submit(query)?, sentences.iter().map(submit).collect::<Result<Vec<_>>>()?);

    let query = embedding(query)?;
    let cosines = answers.into_iter().map(|answer| Ok((embedding(answer)? * &query).sum()));
    let mut ranking: Vec<_> = cosines.collect::<Result<Vec<f32>>>()?.into_iter().zip(sentences).collect();
    ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranking.iter().for_each(|(cosine, sentence)| println!("{cosine:6.3}  {sentence}"));
    Ok(())
}

/// The mean of the tokens' vectors, scaled to a length of 1.
fn embedding(answer: Pending) -> Result<ArrayD<f32>> {
    let sum = answer.wait()?.get::<f32>("last_hidden_state")?.to_ndarray()?.sum_axis(Axis(1));
    Ok(&sum / sum.pow2().sum().sqrt())
}

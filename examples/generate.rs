//! Streams the answer of SmolLM2 to a question, with a key-value cache that grows in place.
//!
//! ```sh
//! hf download HuggingFaceTB/SmolLM2-135M-Instruct onnx/model.onnx tokenizer.json --local-dir smollm2
//! cargo run --release --example generate -- smollm2/onnx/model.onnx smollm2/tokenizer.json "Why is the sky blue?"
//! ```
//!
//! `benches/yardstick/yardstick models smollm2` exports the same model from its PyTorch weights. Pack either with
//! `anakin pack --precision int4` for more speed.

use std::io::{self, Write};
use std::{path::PathBuf, process::ExitCode, time::Instant};

use anakin::{Cpu, Graph, Input, Net, TensorView};
use clap::Parser;
use tokenizers::{Result, Tokenizer};

const END_OF_TURN: &str = "<|im_end|>";

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    tokenizer: PathBuf,
    question: String,
    /// The most tokens of the answer.
    #[arg(long, default_value_t = 256)]
    tokens: usize,
    /// Prints the numbers of the tokens in place of their text.
    #[arg(long)]
    ids: bool,
}

fn main() -> ExitCode {
    generate(&Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn generate(arguments: &Arguments) -> Result<()> {
    let tokenizer = Tokenizer::from_file(&arguments.tokenizer)
        .map_err(|error| format!("cannot read {}: {error}", arguments.tokenizer.display()))?;
    let prompt = format!("<|im_start|>user\n{}{END_OF_TURN}\n<|im_start|>assistant\n", arguments.question);
    let prompt = tokenizer.encode(prompt, false)?.get_ids().to_vec();

    let mut graph = Graph::<Cpu>::new();
    graph.load(&arguments.model)?;
    graph.tie("present.*", "past_key_values.*")?;
    let mut net = Net::new(&graph)?;

    let (mut token, mut text) = (next_token(&mut net, &prompt, 0)?, tokenizer.decode_stream(true));
    let (start, mut count) = (Instant::now(), 0);
    while count < arguments.tokens && Some(token) != tokenizer.token_to_id(END_OF_TURN) {
        let piece = if arguments.ids { Some(format!("{token} ")) } else { text.step(token)? };
        write!(io::stdout(), "{}", piece.unwrap_or_default()).and_then(|()| io::stdout().flush())?;
        token = next_token(&mut net, &[token], prompt.len() + count)?;
        count += 1;
    }
    let rate = count as f64 / start.elapsed().as_secs_f64();
    eprintln!("\n{count} tokens after a prompt of {}, at {rate:.1} a second", prompt.len());
    Ok(())
}

/// The likeliest token after `tokens`, which follow the `past` ones that are in the cache.
fn next_token(net: &mut Net<Cpu>, tokens: &[u32], past: usize) -> Result<u32> {
    let (ids, total): (Vec<i64>, _) = (tokens.iter().copied().map(i64::from).collect(), past + tokens.len());
    let mut inputs: Vec<(&str, Input)> = vec![
        ("input_ids", ([1, ids.len()], ids).into()),
        ("attention_mask", ([1, total], vec![1_i64; total]).into()),
        ("position_ids", ([1, tokens.len()], Vec::from_iter(past as i64..total as i64)).into()),
    ];
    // Some exports work out the positions themselves.
    inputs.retain(|(name, _)| net.inputs().iter().any(|port| port.name == *name));
    let outputs = net.run(&inputs)?;
    let logits: TensorView<_, f32, _> = outputs.get("logits")?;
    let vocabulary = logits.shape().last().ok_or("the logits have no axis")?;
    let last = logits.data()?.rchunks(*vocabulary).next().ok_or("the model gives no logits")?;
    let best = last.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    Ok(last.iter().position(|&logit| logit == best).ok_or("the logits are not numbers")? as u32)
}

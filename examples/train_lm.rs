//! Trains a feed-forward language model, which predicts each byte of a text from the few before it.
//!
//! ```sh
//! cargo run --release --features train --example train_lm [TEXT]
//! ```
//!
//! With no file, it reads this project's manual. The last tenth of each part of the text is held out.

use std::{env, error::Error, fs, io, path::Path, process::ExitCode};

use anakin::train::{CrossEntropy, Network, Optimizer, Trainer};
use anakin::{Cpu, Input, Math, Net};

const CONTEXT: usize = 8;
const BYTES: usize = 256;
const BATCH: usize = 256;
const STEPS: u64 = 8000;
/// The text is split in parts of this many bytes.
const PART: usize = 2000;

fn main() -> ExitCode {
    let Err(error) = train() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn train() -> Result<(), Box<dyn Error>> {
    let text = match env::args_os().nth(1) {
        Some(path) => fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        None => manual()?,
    };
    if text.len() < PART {
        return Err(format!("the text has {} bytes, and needs {PART} or more", text.len()).into());
    }
    let (known, held_out): (Vec<_>, Vec<_>) = (CONTEXT..text.len()).partition(|at| at % PART < PART * 9 / 10);

    let network = Network::new(1);
    let context = network.input::<i64>("context", &["batch".into(), CONTEXT.into()])?;
    let features = context.embedding::<f32>("bytes", BYTES, 24)?.reshaped([-1, 24 * CONTEXT as i64])?;
    let logits = features.linear("hidden", 256)?.gelu()?.dropout(0.4)?.linear("out", BYTES)?;
    let loss = logits.cross_entropy(network.input("next", &["batch".into()])?, CrossEntropy::default())?;

    let mut trainer = Trainer::<Cpu>::new(loss, Optimizer::adam(2e-3).warm_up(100).decay_until(STEPS))?;
    let mut random = fastrand::Rng::with_seed(1);
    while trainer.steps() < STEPS {
        let places: Vec<_> = (0..BATCH).map(|_| known[random.usize(..known.len())]).collect();
        let loss = trainer.step(&batch(&text, &places))?;
        if trainer.steps() % (STEPS / 10) == 0 {
            eprintln!("step {} of {STEPS}: loss {loss:.3}", trainer.steps());
        }
    }

    let mut net: Net<Cpu> = Net::new(&trainer.graph(&[("loss", loss.into())])?)?;
    let mut surprise = 0.0;
    for places in held_out.chunks(BATCH) {
        surprise += f64::from(net.run(&batch(&text, places))?.get::<f32>("loss")?.item()?) * places.len() as f64;
    }
    let (trained, unigram) = ((surprise / held_out.len() as f64).exp(), unigram_perplexity(&text, &known, &held_out));
    println!("perplexity on {} held-out bytes: {trained:.2}, and {unigram:.2} for a unigram model", held_out.len());
    if trained < unigram { Ok(()) } else { Err("the model has learnt nothing of this text".into()) }
}

/// The bytes at `places`, each with its context.
fn batch(text: &[u8], places: &[usize]) -> [(&'static str, Input<'static>); 2] {
    let contexts: Vec<_> = places.iter().flat_map(|&at| &text[at - CONTEXT..at]).map(|&byte| i64::from(byte)).collect();
    let next: Vec<_> = places.iter().map(|&at| i64::from(text[at])).collect();
    [("context", ([places.len(), CONTEXT], contexts).into()), ("next", ([places.len()], next).into())]
}

/// That of a model which only counts the bytes, with one added to each count.
fn unigram_perplexity(text: &[u8], known: &[usize], held_out: &[usize]) -> f64 {
    let mut counts = [1.0_f64; BYTES];
    known.iter().for_each(|&at| counts[usize::from(text[at])] += 1.0);
    let surprise = |&at: &usize| ((known.len() + BYTES) as f64 / counts[usize::from(text[at])]).ln();
    (held_out.iter().map(surprise).sum::<f64>() / held_out.len() as f64).exp()
}

fn manual() -> io::Result<Vec<u8>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"))?;
    let mut pages = files.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.sort();
    Ok(pages.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?.concat())
}

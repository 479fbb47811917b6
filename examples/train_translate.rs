//! Trains an encoder-decoder Transformer to turn spelled-out numbers into digits, and decodes by beam search.
//!
//! ```sh
//! cargo run --release --features train --example train_translate
//! ```

use std::collections::BTreeSet;
use std::process::ExitCode;

use anakin::train::{CrossEntropy, Network, Optimizer, Trainer, Var};
use anakin::{Cpu, Input, Math, Net, Result};
use fastrand::Rng;

/// Word 0 is the padding, and words 1 to 19 are their own numbers.
const WORDS: [&str; 30] = [
    "",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
    "thirty",
    "forty",
    "fifty",
    "sixty",
    "seventy",
    "eighty",
    "ninety",
    "hundred",
    "thousand",
];
const TWENTY: i64 = 20;
const HUNDRED: i64 = 28;
const THOUSAND: i64 = 29;
/// The symbol after the ten digits, which starts and ends a translation.
const MARK: i64 = 10;
const SYMBOLS: usize = 11;
const MOST_WORDS: usize = 9;
const MOST_SYMBOLS: usize = 7;

const WIDTH: usize = 64;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const BATCH: usize = 48;
const STEPS: u64 = 2500;
const BEAMS: usize = 3;
const HELD_OUT: usize = 500;

fn main() -> Result<ExitCode> {
    let (mut random, mut held_out) = (Rng::with_seed(1), BTreeSet::new());
    while held_out.len() < HELD_OUT {
        held_out.insert(random.i64(1..1_000_000));
    }

    let network = Network::new(1);
    let logits = transformer(&network)?;
    let wanted = network.input("wanted", &["batch".into(), "symbols".into()])?;
    let loss = logits.cross_entropy(wanted, CrossEntropy { smoothing: 0.05, ..CrossEntropy::default() })?;
    let mut trainer = Trainer::<Cpu>::new(loss, Optimizer::adam(3e-3).warm_up(100).decay_until(STEPS).clip(1.0))?;
    while trainer.steps() < STEPS {
        let numbers = std::iter::repeat_with(|| draw(&mut random)).filter(|number| !held_out.contains(number));
        let loss = trainer.step(&batch(&numbers.take(BATCH).collect::<Vec<_>>()))?;
        if trainer.steps() % (STEPS / 10) == 0 {
            eprintln!("step {} of {STEPS}: loss {loss:.3}", trainer.steps());
        }
    }

    let mut net: Net<Cpu> = Net::new(&trainer.graph(&[("next", logits.index(1, -1)?.log_softmax(-1)?.into())])?)?;
    let mut right = 0;
    for (count, &number) in held_out.iter().enumerate() {
        let (words, found) = (spell(number), beam_search(&mut net, &spell(number))?);
        right += usize::from(found == digits(number));
        if count % 100 == 0 {
            let words: Vec<_> = words.iter().map(|&word| WORDS[word as usize]).collect();
            println!("{} -> {}", words.join(" "), found.iter().map(i64::to_string).collect::<String>());
        }
    }
    println!("{right} of {HELD_OUT} held-out sentences are exactly right");
    Ok(if right * 100 >= HELD_OUT * 95 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// From the words and the symbols so far, to the logits of the symbol after each of those.
fn transformer(network: &Network) -> Result<Var<'_>> {
    let words = network.input::<i64>("words", &["batch".into(), "words".into()])?;
    let symbols = network.input::<i64>("symbols", &["batch".into(), "symbols".into()])?;
    let (is_word, is_earlier) =
        (words.greater(0)?.unsqueeze(1)?.unsqueeze(1)?, network.causal_mask(&symbols.sizes()[1])?);

    let mut memory = embed("words", words, WORDS.len(), MOST_WORDS)?;
    for layer in 0..LAYERS {
        memory = attend(&format!("encoder{layer}.self"), memory, None, is_word)?;
        memory = feed_forward(&format!("encoder{layer}"), memory)?;
    }
    let (memory, mut x) = (memory.layer_norm("encoder")?, embed("symbols", symbols, SYMBOLS, MOST_SYMBOLS)?);
    for layer in 0..LAYERS {
        x = attend(&format!("decoder{layer}.self"), x, None, is_earlier)?;
        x = attend(&format!("decoder{layer}.cross"), x, Some(memory), is_word)?;
        x = feed_forward(&format!("decoder{layer}"), x)?;
    }
    x.layer_norm("decoder")?.linear("out", SYMBOLS)
}

fn embed<'n>(name: &str, tokens: Var<'n, i64>, kinds: usize, longest: usize) -> Result<Var<'n>> {
    let places = tokens.network().arange(&tokens.sizes()[1])?;
    tokens.embedding::<f32>(name, kinds, WIDTH)? + places.embedding(&format!("{name}.places"), longest, WIDTH)?
}

fn attend<'n>(name: &str, x: Var<'n>, memory: Option<Var<'n>>, mask: Var<'n, bool>) -> Result<Var<'n>> {
    let normed = x.layer_norm(&format!("{name}.norm"))?;
    x + normed.attention(name, memory.unwrap_or(normed), HEADS, Some(mask))?
}

fn feed_forward<'n>(name: &str, x: Var<'n>) -> Result<Var<'n>> {
    let hidden = x.layer_norm(&format!("{name}.norm"))?.linear(&format!("{name}.up"), 2 * WIDTH)?.relu()?;
    x + hidden.linear(&format!("{name}.down"), WIDTH)?
}

/// The digits of the likeliest translation that ends, of those that the beams find.
fn beam_search(net: &mut Net<Cpu>, words: &[i64]) -> Result<Vec<i64>> {
    let (mut beams, mut scores, mut best) = (vec![vec![MARK]], vec![0.0_f32], (f32::NEG_INFINITY, Vec::new()));
    while beams.first().is_some_and(|beam| beam.len() <= MOST_SYMBOLS && scores[0] > best.0) {
        let source = ([beams.len(), words.len()], words.repeat(beams.len()));
        let outputs =
            net.run(&[("words", source.into()), ("symbols", ([beams.len(), beams[0].len()], beams.concat()).into())])?;
        let so_far = anakin::Tensor::<Cpu, f32, anakin::HW>::from_vec([beams.len(), 1], std::mem::take(&mut scores))?;
        let (totals, choices) = (outputs.get::<f32>("next")? + so_far)?.reshaped([-1])?.top_k(0, BEAMS)?;
        let earlier = std::mem::take(&mut beams);
        for (&total, &choice) in totals.data()?.iter().zip(choices.data()?) {
            let (beam, symbol) = (&earlier[choice as usize / SYMBOLS], choice % SYMBOLS as i64);
            if symbol != MARK {
                beams.push([&beam[..], &[symbol]].concat());
                scores.push(total);
            } else if total > best.0 {
                best = (total, beam[1..].to_vec());
            }
        }
    }
    Ok(best.1)
}

/// A number below a million, which is often short and often has zeros.
fn draw(random: &mut Rng) -> i64 {
    let (first, length) = (random.i64(1..10), random.usize(1..=9).min(6));
    (1..length).fold(first, |number, _| number * 10 + random.i64(-1..10).max(0))
}

fn spell(number: i64) -> Vec<i64> {
    match number {
        0 => Vec::new(),
        ..20 => vec![number],
        20..100 => [vec![TWENTY + number / 10 - 2], spell(number % 10)].concat(),
        100..1000 => [vec![number / 100, HUNDRED], spell(number % 100)].concat(),
        _ => [spell(number / 1000), vec![THOUSAND], spell(number % 1000)].concat(),
    }
}

fn digits(number: i64) -> Vec<i64> {
    number.to_string().bytes().map(|digit| i64::from(digit - b'0')).collect()
}

fn batch(numbers: &[i64]) -> [(&'static str, Input<'static>); 3] {
    let rows = |length: usize, padding: i64, row: fn(i64) -> Vec<i64>| {
        let padded =
            numbers.iter().flat_map(|&number| row(number).into_iter().chain(std::iter::repeat(padding)).take(length));
        Input::from(([numbers.len(), length], padded.collect::<Vec<_>>()))
    };
    [
        ("words", rows(MOST_WORDS, 0, spell)),
        ("symbols", rows(MOST_SYMBOLS, MARK, |number| [vec![MARK], digits(number)].concat())),
        ("wanted", rows(MOST_SYMBOLS, -1, |number| [digits(number), vec![MARK]].concat())),
    ]
}

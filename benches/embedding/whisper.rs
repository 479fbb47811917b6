//! Whisper's encoder, feeding a decoder whose caches lie inside an `If`.

use std::time::Instant;

use anakin::{Array, Cpu, Datum, Graph, Net, Result};
use serde_json::{Value, json};

const MOST_TOKENS: usize = 448;

/// Gives the greedy tokens after `prompt` up to `end`, and the time of each.
pub fn run([mut encoder, mut decoder]: [Graph<Cpu>; 2], features: &Array, prompt: &[i64], end: i64) -> Result<Value> {
    encoder.cut(&[], &["last_hidden_state"])?;
    decoder.tie("present.*", "past_key_values.*")?;
    decoder.tie_first("present.*.encoder.*", "past_key_values.*.encoder.*")?;
    let (mut encoder, mut decoder): (Net<Cpu>, Net<Cpu>) = (Net::new(&encoder)?, Net::new(&decoder)?);
    let hidden = encoder.run(&[("input_features", Datum::from(features.clone()).into())])?;
    *decoder.get_in::<f32>("encoder_hidden_states")? = hidden.take("last_hidden_state")?;

    let (mut tokens, mut micros) = (Vec::new(), Vec::new());
    while tokens.last() != Some(&end) && prompt.len() + tokens.len() < MOST_TOKENS {
        let (start, new) = (Instant::now(), tokens.last().map_or(prompt, std::slice::from_ref));
        let has_cache = [!tokens.is_empty()];
        let outputs = decoder
            .run(&[("input_ids", ([1, new.len()], new).into()), ("use_cache_branch", ([1], &has_cache).into())])?;
        let logits = outputs.get::<f32>("logits")?;
        let last = &logits.data()?[(new.len() - 1) * logits.shape()[2]..];
        tokens.extend((0..last.len()).max_by(|&a, &b| last[a].total_cmp(&last[b])).map(|token| token as i64));
        micros.push(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(json!({ "tokens": tokens, "micros": micros }))
}

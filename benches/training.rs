//! Trains a small model for `yardstick training`, which does the same in PyTorch.
//!
//! Given `transformer` or `cnn` and a file's name, it writes the first weights and the batches there, and prints the
//! loss and the milliseconds of each step.

use std::env;
use std::path::Path;
use std::time::Instant;

use anakin::train::{CrossEntropy, Network, Optimizer, Trainer, Var};
use anakin::{Array, Cpu, DataType, Datum, Declared, Math, Pooling, Port, Result, Window};
use parser::tensors::{self, Format};

const BATCHES: usize = 20;
const STEPS: usize = 100;

/// The loss, and for the input and the labels each a shape and a number of classes, if they are integers.
type Model<'n> = (Var<'n>, [(Vec<usize>, Option<i64>); 2]);

fn transformer(network: &Network) -> Result<Model<'_>> {
    let (batch, length, width, words) = (16, 32, 128, 1000);
    let [tokens, labels] = ["x", "labels"].map(|name| network.input::<i64>(name, &["batch".into(), length.into()]));
    let places = network.arange(length)?.embedding("places", length, width)?;
    let mut x = (tokens?.embedding::<f32>("tokens", words, width)? + places)?;
    for layer in 0..2 {
        let name = |part: &str| format!("{layer}.{part}");
        let normed = x.layer_norm(&name("first"))?;
        x = (x + normed.attention(&name("attention"), normed, 4, Some(network.causal_mask(length)?))?)?;
        x = (x + x
            .layer_norm(&name("second"))?
            .linear(&name("up"), 4 * width)?
            .gelu()?
            .linear(&name("down"), width)?)?;
    }
    let settings = CrossEntropy { padding: Some(0), smoothing: 0.1 };
    let loss = x.layer_norm("last")?.linear("out", words)?.cross_entropy(labels?, settings)?;
    Ok((loss, [(); 2].map(|()| (vec![batch, length], Some(words as i64)))))
}

fn cnn(network: &Network) -> Result<Model<'_>> {
    let mut x = network.input::<f32>("x", &["batch".into(), 3.into(), 32.into(), 32.into()])?;
    for (layer, filters) in [16, 32, 64].into_iter().enumerate() {
        x = x.convolution(&layer.to_string(), filters, &Window::new([3, 3]).padded(1))?.relu()?;
        x = x.pool(Pooling::Max, &Window::new([2, 2]).strided(2))?;
    }
    let logits = x.reshaped([-1, 64 * 4 * 4])?.linear("hidden", 128)?.relu()?.linear("out", 10)?;
    let loss = logits.cross_entropy(network.input("labels", &["batch".into()])?, CrossEntropy::default())?;
    Ok((loss, [(vec![32, 3, 32, 32], None), (vec![32], Some(10))]))
}

fn main() -> Result<()> {
    let (arguments, network): (Vec<_>, _) = (env::args().collect(), Network::new(1));
    let (loss, forms) = match &arguments[1..] {
        [model, _, ..] if model == "transformer" => transformer(&network)?,
        [model, _, ..] if model == "cnn" => cnn(&network)?,
        _ => {
            eprintln!("run `benches/yardstick/yardstick training`");
            return Ok(());
        }
    };
    let mut trainer = Trainer::<Cpu>::new(loss, Optimizer::adam(1e-3))?;

    let (mut random, mut stored) = (fastrand::Rng::with_seed(1), Vec::new());
    for number in 0..BATCHES {
        for (name, (shape, classes)) in ["x", "labels"].into_iter().zip(&forms) {
            // Low classes are likelier, so that there is something to learn.
            let numbers = std::iter::repeat_with(|| random.f64().powi(3) * classes.unwrap_or(1) as f64);
            let dtype = classes.map_or(DataType::F32, |_| DataType::I64);
            stored.push((format!("{name}{number}"), Datum::from(Array::from_numbers(dtype, shape, numbers)?)));
        }
    }
    for name in network.weight_names() {
        let weight = trainer.weight::<f32>(&name)?;
        stored.push((name, Array::from_vec(weight.shape(), weight.to_vec()?)?.into()));
    }
    let ports: Vec<_> =
        stored.iter().map(|(name, _)| Port { name: name.clone(), declared: Declared::Unknown }).collect();
    let values: Vec<_> = ports.iter().zip(stored.iter().map(|(_, datum)| datum)).collect();
    tensors::write(Path::new(&arguments[2]), Format::Npz, &values)?;

    for batch in stored[..2 * BATCHES].chunks(2).cycle().take(STEPS) {
        let start = Instant::now();
        let loss = trainer.step(&[("x", (&batch[0].1).into()), ("labels", (&batch[1].1).into())])?;
        println!("{loss} {}", start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}

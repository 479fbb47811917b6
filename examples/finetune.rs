//! Teaches the classifier of clothing new classes: shapes, which the program draws.
//!
//! ```sh
//! cargo run --release --features train --example finetune [OUTPUT.anakin]
//! ```
//!
//! The model's last layer is replaced, its last convolution is trained further, and the rest stays as it is.

use std::env;
use std::process::ExitCode;

use anakin::train::{CrossEntropy, Network, Optimizer, Trainer};
use anakin::{Cpu, Graph, Math, Net, Result, Tensor, W};
use fastrand::Rng;

const MODEL: &[u8] = include_bytes!("classify/model.onnx");
/// The value before the model's last layer, as `anakin inspect` or any viewer of ONNX files shows it.
const FEATURES: &str = "relu_2";
const SIDE: usize = 28;
const BATCH: usize = 64;
const STEPS: u64 = 1500;
const HELD_OUT: usize = 1000;

/// Whether a point lies in a shape of radius one.
type Shape = fn(f32, f32) -> bool;

/// A disc, a square, a triangle, a cross and a ring.
const SHAPES: [Shape; 5] = [
    |x, y| x.hypot(y) < 1.0,
    |x, y| x.abs().max(y.abs()) < 0.8,
    |x, y| y < 0.6 && x.abs() < (y + 1.0) * 0.6,
    |x, y| x.abs().min(y.abs()) < 0.3 && x.abs().max(y.abs()) < 1.0,
    |x, y| (0.6..1.0).contains(&x.hypot(y)),
];

fn main() -> Result<ExitCode> {
    let mut model = Graph::<Cpu>::new();
    model.load_static(MODEL)?;
    model.cut(&["image"], &[FEATURES])?;

    let network = Network::new(1);
    let image = network.input::<f32>("image", &["batch".into(), 1.into(), SIDE.into(), SIDE.into()])?;
    let body = network.import(&model, &[("image", image.into())], |weight| weight.starts_with("4."))?;
    let logits = body.get::<f32>(FEATURES)?.reshaped([-1, 64 * 7 * 7])?.linear("shapes", SHAPES.len())?;
    let loss = logits.cross_entropy(network.input("labels", &["batch".into()])?, CrossEntropy::default())?;
    eprintln!("training {}", network.weight_names().join(", "));

    let mut trainer = Trainer::<Cpu>::new(loss, Optimizer::sgd(0.01, 0.9).warm_up(50).decay_until(STEPS).clip(5.0))?;
    let mut random = Rng::with_seed(1);
    while trainer.steps() < STEPS {
        let (images, labels) = draw(&mut random, BATCH)?;
        let loss = trainer.step(&[("image", images.into()), ("labels", labels.into())])?;
        if trainer.steps() % (STEPS / 10) == 0 {
            eprintln!("step {} of {STEPS}: loss {loss:.3}", trainer.steps());
        }
    }

    let graph = trainer.graph(&[("logits", logits.into())])?;
    env::args_os().nth(1).map_or(Ok(()), |path| graph.save(path))?;
    let (mut net, (images, labels)): (Net<Cpu>, _) = (Net::new(&graph)?, draw(&mut random, HELD_OUT)?);
    let found = net.run(&[("image", images.into())])?.get::<f32>("logits")?.argmax(1)?;
    let right = found.equal(labels)?.cast::<u32>()?.sum(&[])?.item()? as usize;
    println!("{right} of {HELD_OUT} new pictures are named right");
    Ok(if right * 100 >= HELD_OUT * 95 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Pictures of shapes at random places, sizes and angles, with their classes.
fn draw(random: &mut Rng, count: usize) -> Result<(Tensor<Cpu>, Tensor<Cpu, i64, W>)> {
    let (labels, mut pixels): (Vec<_>, _) =
        ((0..count).map(|_| random.i64(0..SHAPES.len() as i64)).collect(), Vec::new());
    for &label in &labels {
        let [left, top, radius] = [11.0, 11.0, 6.0].map(|least| least + 5.0 * random.f32());
        let ((sin, cos), shade) = ((random.f32() * std::f32::consts::TAU).sin_cos(), 0.4 + 0.5 * random.f32());
        for pixel in 0..SIDE * SIDE {
            let (x, y) = (((pixel % SIDE) as f32 - left) / radius, ((pixel / SIDE) as f32 - top) / radius);
            let is_inside = SHAPES[label as usize](x * cos - y * sin, x * sin + y * cos);
            pixels.push(shade * f32::from(is_inside) + 0.1 * random.f32());
        }
    }
    Ok((Tensor::from_vec([count, 1, SIDE, SIDE], pixels)?, Tensor::from_vec([count], labels)?))
}

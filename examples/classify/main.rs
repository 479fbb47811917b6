//! Names the piece of clothing in a picture, with a model that is built into the program.
//!
//! ```sh
//! cargo run --release --example classify [PICTURE]
//! ```

use std::{env, error::Error, path::Path, process::ExitCode};

use anakin::{Cpu, Fp32, Graph, Math, Net};
use image::{ImageResult, imageops::FilterType};

const MODEL: &[u8] = include_bytes!("model.onnx");
const DEFAULT_PICTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/classify/picture.png");
const SIDE: usize = 28;
const CLASSES: [&str; 10] =
    ["T-shirt/top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"];

fn main() -> ExitCode {
    let picture = env::args_os().nth(1).unwrap_or_else(|| DEFAULT_PICTURE.into());
    if let Err(error) = classify(Path::new(&picture)) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Prints the three likeliest classes.
fn classify(picture: &Path) -> Result<(), Box<dyn Error>> {
    let pixels = read_pixels(picture).map_err(|error| format!("cannot read {}: {error}", picture.display()))?;

    let mut graph = Graph::<Cpu, Fp32>::new();
    graph.load_static(MODEL)?;
    let mut net: Net<Cpu, Fp32> = Net::new(&graph)?;
    let outputs = net.run(&[("image", ([1, 1, SIDE, SIDE], pixels.as_slice()).into())])?;
    let (chances, classes) = outputs.get::<f32>("logits")?.softmax(1)?.top_k(1, 3)?;
    for (chance, &class) in chances.data()?.iter().zip(classes.data()?) {
        println!("{:6.2}%  {}", 100.0 * chance, CLASSES[class as usize]);
    }
    Ok(())
}

/// The picture as the model was trained to see it: grey levels from 0 to 1, on a dark background.
fn read_pixels(picture: &Path) -> ImageResult<Vec<f32>> {
    let mut grey = image::open(picture)?.resize_exact(SIDE as u32, SIDE as u32, FilterType::Triangle).into_luma8();
    let [corner] = grey.get_pixel(0, 0).0;
    if corner > u8::MAX / 2 {
        image::imageops::invert(&mut grey);
    }
    Ok(grey.iter().map(|&level| f32::from(level) / 255.0).collect())
}

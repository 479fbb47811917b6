//! Models of other frameworks, from files that the tests build themselves.

mod caffe;
mod damage;
mod foreign;
#[path = "../../parser/tests/files/message.rs"]
mod message;
mod paddle;
#[path = "../sketch/mod.rs"]
mod sketch;

use anakin::{Array, Cpu, Graph, Net, Result};

/// A model's files by name. The first is the one that is loaded.
type Files = Vec<(&'static str, Vec<u8>)>;

fn folder_of(files: &Files) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn load(files: &Files) -> Result<Graph<Cpu>> {
    let (folder, mut graph) = (folder_of(files), Graph::new());
    graph.load(folder.path().join(files[0].0))?;
    Ok(graph)
}

fn run(files: &Files, x: Array) -> Result<Vec<Array>> {
    sketch::run(&mut Net::new(&load(files)?)?, &[x])
}

fn floats(shape: &[usize], values: &[f32]) -> Array {
    Array::from_vec(shape, values.to_vec()).unwrap()
}

/// `1, 2, 3, ..`
fn counting(shape: &[usize]) -> Array {
    Array::from_vec(shape, (1..=shape.iter().product()).map(|number: usize| number as f32).collect()).unwrap()
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[track_caller]
fn assert_close(found: &Array, wanted: &Array, case: &str) {
    let close = found.numbers().zip(wanted.numbers()).all(|(a, b)| (a.float() - b.float()).abs() < 1e-5);
    assert!(close && found.shape() == wanted.shape(), "{case}: {found:?} is not {wanted:?}");
}

#[track_caller]
fn assert_says<T>(outcome: Result<T>, causes: &[&str]) {
    let message = outcome.err().unwrap_or_else(|| panic!("nothing says {causes:?}")).to_string();
    assert!(causes.iter().all(|cause| message.contains(cause)), "{message:?} does not say {causes:?}");
}

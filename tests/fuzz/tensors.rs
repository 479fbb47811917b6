//! Tensor files. Each input is read as every kind.

#![no_main]

use std::fs;

use anakin::{DataType, Declared};
use parser::tensors::{read, read_raw};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (folder, tensor) = (tempfile::tempdir().unwrap(), || Box::new(Declared::Unknown));
    let [npy, npz, pb] = ["x.npy", "x.npz", "x.pb"].map(|name| folder.path().join(name));
    for path in [&npy, &npz, &pb] {
        fs::write(path, bytes).unwrap();
        _ = read(path, &Declared::Unknown);
    }
    _ = [Declared::Sequence(tensor()), Declared::Optional(tensor())].map(|declared| read(&pb, &declared));
    let dtype = DataType::ALL[usize::from(bytes.first().copied().unwrap_or(0)) % DataType::ALL.len()];
    _ = read_raw(&pb, dtype, &[Some(bytes.len() % 4), None]);
});

//! The saved format.

use std::fs;

use anakin_parser::saved::save;
use anakin_parser::{Attribute, Model, Source, Weight, load, load_bytes};
use proptest::prelude::*;
use saber::{Array, DataType};

use crate::protobuf::varied_model;
use crate::{Folder, assert_refused, sample, seeded};

fn holding(weights: impl IntoIterator<Item = Weight>) -> Model {
    let mut model = Model::default();
    model.graph.initializers = weights.into_iter().map(|weight| ("w".into(), weight)).collect();
    model
}

fn saved_bytes(model: &Model) -> Vec<u8> {
    let folder = Folder::new();
    save(model, &folder.path("model.anakin")).unwrap();
    fs::read(folder.path("model.anakin")).unwrap()
}

fn round_trip(model: &Model) -> Model {
    load_bytes(saved_bytes(model).into(), None).unwrap()
}

#[test]
fn keeps_every_part_of_a_model() {
    for model in [varied_model(), crate::onnx::nested(30)].map(|file| file.load().unwrap()) {
        assert_eq!(format!("{:?}", round_trip(&model)), format!("{:?}", Model { saved: true, ..model }));
    }
}

#[test]
fn keeps_bytes_that_happen_to_be_text() {
    let mut model = varied_model().load().unwrap();
    model.graph.nodes[0].attributes.insert("bytes".into(), Attribute::Bytes(b"a\0b".into()));
    assert_eq!(round_trip(&model).graph.nodes[0].attributes["bytes"].bytes().unwrap(), b"a\0b");
}

#[test]
fn keeps_weights_of_every_type() {
    let shapes: [&[usize]; 4] = [&[], &[2, 0], &[3, 3], &[1025]];
    let arrays: Vec<_> = DataType::ALL.iter().flat_map(|&dtype| shapes.map(|shape| sample(dtype, shape))).collect();
    let model = round_trip(&holding(arrays.iter().cloned().map(Weight::from)));
    for ((_, weight), array) in model.graph.initializers.iter().zip(&arrays) {
        assert_eq!(&weight.load().unwrap(), array);
        assert_eq!(weight.resident().is_none(), array.count() > 1024 && array.dtype() != DataType::String);
    }
}

#[test]
fn stores_a_weight_once_aligned_and_narrow() {
    const COUNT: usize = 140_000;
    for (value, stored) in
        [(2.0_f32.powi(100), &[0x80, 0x71][..]), (1025.0, &[0x01, 0x64]), (0.1, &0.1_f32.to_le_bytes())]
    {
        let array = Array::vector(vec![value; COUNT]);
        let bytes = saved_bytes(&holding(vec![Weight::from(array.clone()); 2]));
        assert!(bytes[64..].starts_with(stored));
        assert_eq!(bytes.len() / COUNT, stored.len());
        let weights = load_bytes(bytes.into(), None).unwrap().graph.initializers;
        assert_eq!(weights[0].1.identity(), weights[1].1.identity());
        assert_eq!(weights[0].1.load().unwrap(), array);
    }
}

#[test]
fn refuses_any_flipped_byte_or_cut() {
    let bytes = saved_bytes(&varied_model().load().unwrap());
    for index in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[index] ^= 0xff;
        assert_refused(load_bytes(flipped.into(), None), if (8..12).contains(&index) { "version" } else { "checksum" });
        assert!(load_bytes(bytes[..index].to_vec().into(), None).is_err());
    }
}

#[test]
fn names_both_versions() {
    let mut bytes = saved_bytes(&Model::default());
    bytes[8] = 2;
    assert_refused(load_bytes(bytes.into(), None), "version 2, but this engine reads up to version 1");
}

#[derive(Debug)]
struct Unreadable;

impl Source for Unreadable {
    fn read(&self, _: DataType, _: &[usize]) -> saber::Result<Array> {
        saber::bail!(Io, "unreadable")
    }
}

#[test]
fn replaces_a_file_whole_or_not_at_all() {
    let (folder, array) = (Folder::new(), sample(DataType::F32, &[1000]));
    let path = folder.file("model.anakin", "");
    let ordinary = fs::metadata(&path).unwrap().permissions();
    save(&holding([array.clone().into()]), &path).unwrap();
    let first = load(&path).unwrap();
    save(&first, &path).unwrap();
    assert_refused(save(&holding([Weight::lazy(DataType::F32, &[1], Unreadable)]), &path), "unreadable");
    for model in [first, load(&path).unwrap()] {
        assert_eq!(model.graph.initializers[0].1.load().unwrap(), array);
    }
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
    assert_eq!(fs::metadata(&path).unwrap().permissions(), ordinary);
}

#[cfg(unix)]
#[test]
fn a_private_file_stays_private_and_a_link_stays_a_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    let (path, link) = (folder.file("model.anakin", ""), folder.path("link.anakin"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&path, &link).unwrap();
    save(&holding([sample(DataType::F32, &[3]).into()]), &link).unwrap();
    assert!(link.is_symlink() && load(&path).is_ok());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o400)).unwrap();
    assert_refused(save(&holding([]), &path), "read-only");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn narrowing_keeps_every_bit(bits: [u32; 2], dropped in prop::sample::select(&[0, 13, 16, 23][..])) {
        let array = Array::vector(bits.map(|bits| f32::from_bits(bits >> dropped << dropped)).into());
        let model = round_trip(&holding([array.clone().into()]));
        prop_assert_eq!(model.graph.initializers[0].1.load().unwrap(), array);
    }
}

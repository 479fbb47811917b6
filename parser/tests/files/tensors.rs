//! Protobuf and raw tensor files.

use anakin_parser::tensors::{Format, read, read_raw, write};
use anakin_parser::{Declared, Port};
use saber::{DataType, Datum};

use crate::{Folder, assert_refused, sample};

pub fn port(name: &str) -> Port {
    Port { name: name.into(), declared: Declared::Unknown }
}

#[test]
fn tells_formats_by_their_ending() {
    for (name, format) in
        [("a.NPY", Some(Format::Npy)), ("a.b.Pb", Some(Format::Pb)), ("a.bin", Some(Format::Raw)), ("npz", None)]
    {
        assert_eq!(Format::of(name.as_ref()), format);
    }
}

#[test]
fn tensors_of_every_type_come_back() {
    let folder = Folder::new();
    let (pb, raw) = (folder.path("x.pb"), folder.path("x.bin"));
    for &dtype in DataType::ALL {
        let datum = Datum::from(sample(dtype, &[3, 7]));
        write(&pb, Format::Pb, &[(&port("x"), &datum)]).unwrap();
        assert_eq!(read(&pb, &Declared::Unknown).unwrap(), [(None, datum.clone())]);
        if dtype != DataType::String {
            write(&raw, Format::Raw, &[(&port("x"), &datum)]).unwrap();
            assert_eq!(Datum::from(read_raw(&raw, dtype, &[Some(3), Some(7)]).unwrap()), datum);
        }
    }
}

#[test]
fn sequences_and_optionals_come_back() {
    let (folder, array) = (Folder::new(), sample(DataType::I64, &[2]));
    let path = folder.path("x.pb");
    let sequence = Declared::Sequence(Box::default());
    let optional = |content: &Declared| Declared::Optional(content.clone().into());
    for (declared, datum) in [
        (sequence.clone(), Datum::Sequence(vec![])),
        (sequence.clone(), Datum::Sequence(vec![array.clone(); 2])),
        (optional(&sequence), Datum::Sequence(vec![])),
        (optional(&sequence), Datum::Absent),
        (optional(&Declared::Unknown), array.into()),
    ] {
        write(&path, Format::Pb, &[(&Port { declared: declared.clone(), ..port("x") }, &datum)]).unwrap();
        assert_eq!(read(&path, &declared).unwrap(), [(None, datum)]);
    }
    write(&path, Format::Pb, &[(&port("x"), &sample(DataType::F32, &[]).into())]).unwrap();
    assert_refused(read(&path, &sequence), "plain tensor");
}

#[test]
fn a_raw_files_length_settles_one_size() {
    let folder = Folder::new();
    let path = folder.file("x", [0; 24]);
    assert_eq!(read_raw(&path, DataType::F32, &[None, Some(2)]).unwrap().shape(), [3, 2]);
    for (shape, cause) in [
        ([Some(1), Some(5)], "24 bytes, but f32 [1, 5] takes 20"),
        ([None, Some(5)], "24 bytes, but f32 [5] takes a multiple of 20"),
        ([None, None], "2 are open"),
        ([None, Some(0)], "does not settle"),
    ] {
        assert_refused(read_raw(&path, DataType::F32, &shape), cause);
    }
}

#[test]
fn refuses_what_a_format_cannot_hold() {
    let (folder, port, strings) = (Folder::new(), port("x"), sample(DataType::String, &[1]).into());
    let path = folder.path("x");
    assert_refused(write(&path, Format::Raw, &[(&port, &strings)]), "cannot hold strings");
    assert_refused(write(&path, Format::Raw, &[(&port, &Datum::Absent)]), "only a .pb file");
    assert_refused(write(&path, Format::Pb, &[(&port, &strings); 2]), "one value, not 2");
    assert!(!path.exists());
}

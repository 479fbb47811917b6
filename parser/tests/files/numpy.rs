//! NumPy files.

use std::io::{Cursor, Write};

use anakin_parser::Declared;
use anakin_parser::tensors::{Format, read, write};
use saber::{Array, DataType, Datum, Result};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::tensors::port;
use crate::{Folder, assert_refused, sample};

fn npy(stated: &str, fortran: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {stated}, 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values].concat()
}

fn decode(name: &str, bytes: &[u8]) -> Result<Vec<(Option<String>, Datum)>> {
    read(&Folder::new().file(name, bytes), &Declared::Unknown)
}

#[test]
fn arrays_come_back() {
    let folder = Folder::new();
    let (single, archive) = (folder.path("x.npy"), folder.path("x.npz"));
    for dtype in [DataType::F16, DataType::F64, DataType::I8, DataType::U32, DataType::Bool, DataType::String] {
        for shape in [&[][..], &[0], &[2, 3]] {
            let datum = Datum::from(sample(dtype, shape));
            write(&single, Format::Npy, &[(&port("x"), &datum)]).unwrap();
            assert_eq!(read(&single, &Declared::Unknown).unwrap(), [(None, datum.clone())]);
            write(&archive, Format::Npz, &[(&port("z"), &datum), (&port("/a/b:0"), &datum)]).unwrap();
            let named = ["z", "/a/b:0"].map(|name| (Some(name.into()), datum.clone()));
            assert_eq!(read(&archive, &Declared::Unknown).unwrap(), named);
        }
    }
    assert_refused(write(&single, Format::Npy, &[(&port("x"), &sample(DataType::Bf16, &[1]).into())]), "no type bf16");
}

#[test]
fn order_endianness_and_compression_do_not_matter() {
    let expected = Datum::from(Array::from_vec(&[2, 3], vec![1_i16, 2, 3, 4, 5, 6]).unwrap());
    let file = npy("'>i2'", "True", "2, 3", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]);
    assert_eq!(decode("x.NPY", &file).unwrap()[0].1, expected);
    let texts = Datum::from(Array::vector(vec!["é".to_owned(), String::new()]));
    assert_eq!(decode("x.npy", &npy("'>U1'", "False", "2,", &[0, 0, 0, 0xE9, 0, 0, 0, 0])).unwrap()[0].1, texts);
    assert_eq!(decode("x.npy", &npy("'|S3'", "False", "2,", b"\xC3\xA9\0\0\0\0")).unwrap()[0].1, texts);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", SimpleFileOptions::default().compression_method(CompressionMethod::Deflated)).unwrap();
    archive.write_all(&file).unwrap();
    assert_eq!(decode("x.npz", archive.finish().unwrap().get_ref()).unwrap(), [(Some("x".into()), expected)]);
}

#[test]
fn refuses_broken_files() {
    for (file, cause) in [
        (npy("'<f4'", "False", "1000000000,", &[0; 4]), "there are 4 bytes"),
        (npy("'<f4'", "False", "99999999999, 99999999999", &[]), "[99999999999, 99999999999] is too large"),
        (npy("'<U0'", "False", "1000000000,", &[]), "no size"),
        (npy("'<c8'", "False", "1,", &[0; 8]), "<c8"),
        (npy("'|O'", "False", "1,", &[]), "pickled"),
        (npy("[('a', '<f4')]", "False", "1,", &[0; 4]), "structured"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "cut off"),
        (b"1, 2, 3".into(), "not a NumPy array"),
    ] {
        assert_refused(decode("x.npy", &file), cause);
    }
    assert_refused(decode("x.npz", b"1, 2, 3"), "not a readable .npz");
}

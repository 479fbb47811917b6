//! Finding external data.

use anakin_parser::{Bytes, Model, load, load_bytes};

use crate::protobuf::{Message, field, tensor, with_initializer};
use crate::{Folder, assert_refused};

const DATA: [u8; 4] = [1, 2, 3, 4];

fn pointing_to(location: &str) -> Message {
    let entry = |key: &str, value: &str| field(1, key).with(2, value);
    with_initializer(tensor(2, &[3]).int(14, 1).with(13, entry("location", location)).with(13, entry("offset", "1")))
}

fn assert_found(model: saber::Result<Model>) {
    assert_eq!(model.unwrap().graph.initializers[0].1.load().unwrap().bytes(), &DATA[1..]);
}

#[test]
fn reads_only_whole_files_under_the_models_folder() {
    let folder = Folder::new();
    folder.file("model/sub/data", DATA);
    folder.file("model/short", &DATA[..3]);
    let outside = folder.file("outside", DATA);
    let open = |location: &str| load(&folder.file("model/model.onnx", pointing_to(location)));
    assert_found(open("./sub/data"));
    for (location, cause) in [
        ("../outside", "must be relative"),
        (outside.to_str().unwrap(), "must be relative"),
        ("missing", "\"missing\": cannot open"),
        ("short", "\"short\": cut off"),
        ("sub", "a folder"),
    ] {
        assert_refused(open(location), cause);
    }
}

#[cfg(unix)]
#[test]
fn follows_links_only_into_the_models_real_folder() {
    let folder = Folder::new();
    let link = |target, name| std::os::unix::fs::symlink(target, folder.path(name)).unwrap();
    let plain = folder.file("snapshot/plain.onnx", pointing_to("data"));
    link(folder.file("blobs/a", pointing_to("data")), "snapshot/model.onnx");
    link(folder.file("blobs/b", DATA), "snapshot/data");
    assert_found(load(&folder.path("snapshot/model.onnx")));
    assert_refused(load(&plain), "outside the model's folder");
}

#[test]
fn a_model_from_bytes_needs_a_resolver() {
    let resolver = |location: &str| match location {
        "data" => Ok(Bytes::from_static(&DATA)),
        _ => Err(std::io::Error::other("unheard of")),
    };
    assert_found(load_bytes(pointing_to("data").0.into(), Some(&resolver)));
    assert_refused(load_bytes(pointing_to("other").0.into(), Some(&resolver)), "\"other\": unheard of");
    assert_refused(pointing_to("data").load(), "give a resolver");
}

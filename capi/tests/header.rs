//! The header says what the library does.

#[test]
fn the_header_is_current() {
    let (folder, mut generated) = (std::path::Path::new(env!("CARGO_MANIFEST_DIR")), Vec::new());
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(folder));
    builder.with_src(folder.join("src/lib.rs")).generate().unwrap().write(&mut generated);
    let path = folder.join("include/anakin.h");
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == generated, "run `REGENERATE=1 cargo test -p anakin-capi`");
}

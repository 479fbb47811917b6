//! Saved models, with their checksums mended.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let contents = &bytes[..bytes.len().saturating_sub(size_of::<u32>())];
    anakin_fuzz::predict(&[contents, &crc32fast::hash(contents).to_le_bytes()].concat());
});

//! Cut and damaged files.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::{Files, caffe, load, paddle};

fn samples() -> [Files; 3] {
    [caffe::sample(), paddle::protobuf_sample(), paddle::json_sample()]
}

/// The exception is a prototxt that ends after a whole layer, which is a smaller net.
#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    for (whole, file) in samples().iter().flat_map(|files| [(files, 0), (files, 1)]) {
        let (name, contents) = &whole[file];
        for len in 0..contents.len() {
            let mut files = whole.clone();
            files[file].1.truncate(len);
            let is_whole = name.ends_with("prototxt") && contents[..len].trim_ascii_end().ends_with(b"}");
            assert!(is_whole || load(&files).is_err(), "{name} loads from {len} bytes");
        }
    }
}

#[test]
fn a_deeply_nested_prototxt_is_refused() {
    crate::assert_says(load(&caffe::net(&"a {".repeat(100_000), &[])), &["prototxt", "damaged"]);
}

#[test]
fn the_deepest_formula_fits_the_stack() {
    let bottoms = "bottom: 'x' ".repeat(511);
    let layer = format!("layer {{ type: 'Eltwise' {bottoms} top: 'y' eltwise_param {{ operation: PROD }} }}");
    assert_eq!(load(&caffe::net(&layer, &[])).unwrap().outputs()[0].name, "y");
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_ends_in_a_model_or_in_an_error_that_names_the_file(
        sample in 0..3_usize,
        file in 0..2_usize,
        changes in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), b'0'..=b'9', Just(b'-')]), 1..4),
    ) {
        let mut files = samples()[sample].clone();
        changes.iter().for_each(|(index, byte)| *index.get_mut(&mut files[file].1) = *byte);
        match load(&files) {
            Ok(graph) => prop_assert!(!graph.outputs().is_empty()),
            Err(error) => prop_assert!(error.to_string().contains(files[0].0), "{error}"),
        }
    }
}

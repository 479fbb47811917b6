//! Operators on strings.

use anakin::Array;

use crate::case::{Case, floats, ints, tensor};

/// A tensor of strings.
pub fn texts(shape: &[usize], values: &[&str]) -> Array {
    Array::from_vec(shape, values.iter().map(|&text| text.to_owned()).collect()).unwrap()
}

#[test]
fn concatenation_broadcasts() {
    let inputs = [texts(&[2, 1], &["a", "b"]), texts(&[2], &["", "é"])];
    Case::new("StringConcat", inputs).gives([texts(&[2, 2], &["a", "aé", "b", "bé"])]);
}

#[test]
fn splitting_stops_after_the_last_cut_allowed() {
    let case = || Case::new("StringSplit", [texts(&[2], &[" a  b c", ""])]).with("maxsplit", 1);
    case().gives([texts(&[2, 2], &["a", "b c", "", ""]), ints(&[2, 0])]);
    case().with("delimiter", " ").gives([texts(&[2, 2], &["", "a  b c", "", ""]), ints(&[2, 1])]);
}

#[test]
fn a_pattern_must_match_the_whole_string() {
    let case = |pattern| Case::new("RegexFullMatch", [texts(&[3], &["a", "ab", "ab\n"])]).with("pattern", pattern);
    case("a|ab").gives([tensor(&[3], &[true, true, false])]);
    case("a)(b").is_refused("pattern");
}

#[test]
fn stop_words_are_found_in_any_case() {
    let case = |shape| Case::new("StringNormalizer", [texts(shape, &["Été", "là"])]);
    let upper = case(&[1, 2]).with("stopwords", vec!["éTÉ".to_owned()]).with("case_change_action", "UPPER");
    upper.gives([texts(&[1, 1], &["LÀ"])]);
    case(&[2, 1]).is_refused("one row");
    case(&[2]).with("locale", "tr_TR").is_refused("locale");
}

#[test]
fn counts_of_ngrams_are_weighted_by_the_mode_in_the_order_of_the_pool() {
    for (mode, expected) in [("TF", [2., 3.]), ("IDF", [10., 0.5]), ("TFIDF", [20., 1.5])] {
        let case = Case::new("TfIdfVectorizer", [ints(&[1, 1, 2, 1])]).with("mode", mode);
        let case = case.with("min_gram_length", 1).with("max_gram_length", 2).with("max_skip_count", 1);
        let case = case.with("pool_int64s", vec![1_i64, 1, 2]).with("ngram_counts", vec![0_i64, 1]);
        case.with("ngram_indexes", vec![1_i64, 0]).with("weights", vec![0.5_f32, 10.]).gives([floats(&[2], &expected)]);
    }
}

//! ONNX, Caffe and Paddle models, as the seeds decide.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| anakin_fuzz::predict(bytes));

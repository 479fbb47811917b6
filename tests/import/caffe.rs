//! Caffe nets. The yardstick compares with OpenCV; these are the layers that it lacks, and the handling of files.

use anakin::operator::{Implementation, Operator};
use anakin::{Cpu, Graph, Net, Result, f16};

use crate::message::{Message, field};
use crate::{Files, assert_close, assert_says, bytes, counting, floats, folder_of, load, run, sketch};

const INPUT: &str = "input: 'x' input_dim: 1 input_dim: 2 input_dim: 8 input_dim: 8\n";

fn blob(shape: &[i64], values: &[f32]) -> Message {
    field(7, Message::default().ints(1, shape)).with(5, bytes(values))
}

/// The blobs are those of the layer `l`.
pub fn net(layers: &str, blobs: &[Message]) -> Files {
    let layer = blobs.iter().fold(field(1, "l"), |layer, blob| layer.with(7, blob));
    vec![("n.caffemodel", field(1, "net").with(100, layer).0), ("n.prototxt", format!("{INPUT}{layers}").into())]
}

/// The layer `l`, from `x` to `y`.
fn layer(kind: &str, rest: &str) -> String {
    format!("layer {{ name: 'l' type: '{kind}' bottom: 'x' top: 'y' {rest} }}\n")
}

/// `relu(2 * x0 - x1 + 1)`, pooled.
pub fn sample() -> Files {
    let layers = layer("Convolution", "convolution_param { num_output: 1 kernel_size: 1 }")
        + "layer { name: 'relu' type: 'ReLU' bottom: 'y' top: 'y' }\n"
        + "layer { name: 'p' type: 'Pooling' bottom: 'y' top: 'z' pooling_param { kernel_size: 2 stride: 2 } }";
    net(&layers, &[blob(&[1, 2, 1, 1], &[2., -1.]), blob(&[1], &[1.])])
}

#[track_caller]
fn assert_is_sample(graph: Result<Graph<Cpu>>) {
    let outputs = sketch::run(&mut Net::new(&graph.unwrap()).unwrap(), &[counting(&[1, 2, 1, 5])]).unwrap();
    assert_eq!(outputs, [floats(&[1, 1, 1, 3], &[0., 0., 1.])]);
}

#[test]
fn layers_compute_what_caffe_defines() -> Result<()> {
    let (image, two) = ([1, 2, 1, 2], || vec![blob(&[2], &[10., 20.])]);
    let sums = vec![blob(&[2], &[2., 4.]), blob(&[2], &[8., 2.]), blob(&[1], &[2.])];
    let cases: [(_, _, Vec<Message>, &[usize], &[f32]); 16] = [
        ("Bias", "", two(), &image, &[11., 12., 23., 24.]),
        ("Scale", "scale_param { axis: -1 }", two(), &image, &[10., 40., 30., 80.]),
        ("BatchNorm", "batch_norm_param { eps: 0 }", sums, &image, &[0., 0.5, 1., 2.]),
        ("BatchNorm", "batch_norm_param { eps: 0 use_global_stats: false }", vec![], &image, &[-1., 1., -1., 1.]),
        ("Log", "log_param { base: 2 scale: 2 shift: -1 }", vec![], &image, &[0., 1.584_962_5, 2.321_928, 2.807_355]),
        ("Clip", "clip_param { min: 1.5 max: 3 }", vec![], &image, &[1.5, 2., 3., 3.]),
        ("Threshold", "threshold_param { threshold: 2 }", vec![], &image, &[0., 0., 1., 1.]),
        ("Swish", "swish_param { beta: 0 }", vec![], &image, &[0.5, 1., 1.5, 2.]),
        ("Axpy", "bottom: 'x' bottom: 'x'", vec![], &image, &[2., 6., 12., 20.]),
        ("Tile", "tile_param { axis: 3 tiles: 2 }", vec![], &[1, 2, 1, 4], &[1., 2., 1., 2., 3., 4., 3., 4.]),
        ("Upsample", "", vec![], &[1, 2, 2, 4], &[1., 1., 2., 2., 1., 1., 2., 2., 3., 3., 4., 4., 3., 3., 4., 4.]),
        ("Interp", "interp_param { zoom_factor: 2 }", vec![], &[1, 2, 1, 3], &[1., 1.5, 2., 3., 3.5, 4.]),
        ("Reduction", "reduction_param { operation: SUMSQ axis: 2 coeff: 2 }", vec![], &[1, 2], &[10., 50.]),
        ("ArgMax", "argmax_param { axis: 1 }", vec![], &[1, 1, 1, 2], &[1., 1.]),
        ("ArgMax", "argmax_param { top_k: 2 out_max_val: true }", vec![], &[1, 2, 2, 1], &[3., 2., 4., 3.]),
        (
            "Pooling",
            "pooling_param { pool: AVE kernel_size: 2 stride: 2 pad: 1 }",
            vec![],
            &[1, 2, 1, 2],
            &[0.25, 0.5, 0.75, 1.],
        ),
    ];
    for (kind, rest, blobs, shape, values) in cases {
        assert_close(&run(&net(&layer(kind, rest), &blobs), counting(&image))?[0], &floats(shape, values), kind);
    }
    Ok(())
}

#[test]
fn a_region_is_pooled() -> Result<()> {
    let regions = "layer { type: 'Input' top: 'r' input_param { shape { dim: 1 dim: 5 } } }";
    let pool = layer("ROIPooling", "bottom: 'r' roi_pooling_param { pooled_h: 1 pooled_w: 1 }");
    let mut net = Net::new(&load(&net(&format!("{regions}{pool}"), &[]))?)?;
    let outputs = sketch::run(&mut net, &[counting(&[1, 2, 2, 3]), floats(&[1, 5], &[0., 0., 0., 1., 1.])])?;
    assert_eq!(outputs, [floats(&[1, 2, 1, 1], &[5., 11.])]);
    Ok(())
}

#[test]
fn a_detector_keeps_the_best_of_overlapping_boxes() -> Result<()> {
    let layers = "
        layer { type: 'Input' top: 'offsets' top: 'scores' input_param { shape { dim: 1 dim: -1 } } }
        layer { type: 'PriorBox' bottom: 'x' bottom: 'x' top: 'priors' prior_box_param { min_size: 2 } }
        layer { type: 'DetectionOutput' bottom: 'offsets' bottom: 'scores' bottom: 'priors' top: 'y'
                detection_output_param { num_classes: 2 keep_top_k: 3 confidence_threshold: 0.5 } }";
    let scores = floats(&[1, 8], &[0.9, 0.6, 0.9, 0.7, 0.9, 0.1, 0.9, 0.8]);
    let inputs = [counting(&[1, 2, 1, 4]), floats(&[1, 16], &[0.; 16]), scores];
    let outputs = sketch::run(&mut Net::new(&load(&net(layers, &[]))?)?, &inputs)?;
    let rows = [[0., 1., 0.8, 0.625, -0.5, 1.125, 1.5], [0., 1., 0.7, 0.125, -0.5, 0.625, 1.5], [0.; 7]];
    assert_close(&outputs[0], &floats(&[1, 1, 3, 7], rows.as_flattened()), "detections");
    Ok(())
}

#[test]
fn a_blob_is_named_after_its_last_write_in_place() -> Result<()> {
    let mut graph = load(&sample())?;
    graph.cut(&[], &["y"])?;
    let outputs = sketch::run(&mut Net::new(&graph)?, &[floats(&[2, 2, 1, 1], &[0., 5., 5., 0.])])?;
    assert_eq!(outputs, [floats(&[2, 1, 1, 1], &[0., 11.])]);
    assert_eq!(graph.metadata()["declared_shape.x"], "1x2x8x8");
    Ok(())
}

#[test]
fn the_outputs_are_the_unread_blobs_of_inference() -> Result<()> {
    let layers = "
        layer { type: 'ReLU' bottom: 'x' top: 'x' }
        layer { type: 'Split' bottom: 'x' top: 'c' top: 'b' top: 'a' }
        layer { type: 'Silence' bottom: 'b' }
        layer { type: 'Loss' bottom: 'a' top: 'loss' include { phase: TRAIN } }
        layer { type: 'Loss' bottom: 'c' top: 'loss' exclude { phase: TEST } }";
    let names: Vec<_> = load(&net(layers, &[]))?.outputs().into_iter().map(|port| port.name).collect();
    assert_eq!(names, ["c", "a"]);
    Ok(())
}

#[test]
fn the_spelling_of_a_prototxt_does_not_matter() {
    let text = String::from_utf8(sample()[1].1.clone()).unwrap();
    for variant in [
        text.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{text}").into(),
        text.replace('\n', " # a comment { with 'marks\n").into(),
        [b"# Latin-1: \xe9\n", text.as_bytes()].concat(),
        text.replace('\'', "\"").replace(" {", ": <").replace('}', ">,").into(),
        text.replace("input_dim: 1 input_dim: 2", "input_dim: [1, 2]")
            .replace("stride: 2", "stride: 2.f pool: 0")
            .into(),
    ] {
        assert_is_sample(load(&vec![sample().remove(0), ("n.prototxt", variant)]));
    }
}

#[test]
fn either_file_finds_the_other() {
    let [weights, (name, text)] = sample().try_into().unwrap();
    assert_is_sample(load(&vec![(name, text.clone()), weights.clone()]));
    assert_is_sample(load(&vec![weights.clone(), ("deploy.prototxt", text.clone())]));
    let mut graph = Graph::new();
    assert_says(graph.load_bytes(&weights.1), &["model.prototxt", "resolver"]);
    assert_is_sample(graph.load_bytes_with(&weights.1, |_| Ok(text.clone())).map(|()| graph));
    assert_says(load(&vec![weights]), &["companion", "n.prototxt"]);
    assert_says(load(&vec![(name, text)]), &["companion", "n.caffemodel"]);
}

#[test]
fn weights_may_be_in_the_older_form_or_in_halves() {
    let four_axes =
        |channels, values| Message::default().int(1, 1).int(2, channels).int(3, 1).int(4, 1).with(5, bytes(values));
    let older = field(2, field(4, "l").with(6, four_axes(2, &[2., -1.])).with(6, four_axes(1, &[1.])));
    let halves = [2., -1.].map(|value| f16::from_f32(value).to_le_bytes()).concat();
    let halves = field(7, Message::default().ints(1, &[1, 2, 1, 1])).int(10, 2).with(12, halves);
    for weights in [older.0, net("", &[halves, blob(&[1], &[1.])]).remove(0).1] {
        assert_is_sample(load(&vec![("n.caffemodel", weights), sample().remove(1)]));
    }
}

#[test]
fn large_weights_stay_in_the_file() -> Result<()> {
    let dense = layer("InnerProduct", "inner_product_param { num_output: 9 bias_term: false }");
    let folder = folder_of(&net(&dense, &[blob(&[9, 128], &[0.5; 9 * 128])]));
    let model = parser::load(&folder.path().join("n.caffemodel"))?;
    let (name, weight) = &model.graph.initializers[0];
    assert!(name == "l.0" && weight.resident().is_none());
    assert_eq!(weight.load()?, floats(&[9, 128], &[0.5; 9 * 128]));
    Ok(())
}

#[test]
fn unknown_layers_are_listed_and_can_be_registered() -> Result<()> {
    let layers = layer("Warp", "warp_param { gain: 3.0 }") + "layer { name: 'b' type: 'Blend' bottom: 'y' top: 'y' }";
    let mut graph = load(&net(&layers, &[blob(&[1], &[1.])]))?;
    assert_says(Net::<Cpu>::new(&graph), &["caffe.Warp (node \"l\")", "caffe.Blend (node \"b\")"]);
    let warp = |op: &mut Operator<'_>| {
        let (gain, inputs) = (op.attr::<f64>("warp_param.gain")?, [op.input(0)?, op.input(1)?]);
        Ok(op.map(inputs, |[x, shift]| x * gain + shift)?)
    };
    graph.register_operator("caffe.Warp", Implementation::lowering(warp))?;
    graph.register_operator("caffe.Blend", Implementation::lowering(|op: &mut Operator<'_>| op.input(0)))?;
    assert_eq!(sketch::run(&mut Net::new(&graph)?, &[counting(&[1, 2, 1, 1])])?, [floats(&[1, 2, 1, 1], &[4., 7.])]);
    Ok(())
}

#[test]
fn a_refusal_names_the_layer_and_the_cause() {
    let conv = "convolution_param { num_output: 3 kernel_size: 1 }";
    let detect = |setting| format!("bottom: 'x' bottom: 'x' detection_output_param {{ num_classes: 2 {setting} }}");
    for (kind, rest, blobs, cause) in [
        ("Convolution", conv, vec![], "lacks its blob 0"),
        ("Convolution", conv, vec![blob(&[4], &[0.; 4])], "the caffemodel has [4]"),
        ("Convolution", conv, vec![blob(&[3 << 20], &[0.; 3])], "there are 12 bytes"),
        ("Convolution", conv, vec![field(8, [0; 8])], "no f32 or f16"),
        ("Convolution", "", vec![], "num_output is missing"),
        ("Convolution", "convolution_param { num_output: 'three' }", vec![], "expected a number"),
        ("Convolution", "convolution_param { num_output: 1e30 }", vec![], "32 bits"),
        ("Convolution", "convolution_param { axis: 2 }", vec![], "another axis"),
        ("Pooling", "pooling_param { pool: STOCHASTIC }", vec![], "STOCHASTIC"),
        ("Pooling", "top: 'mask'", vec![], "mask"),
        ("Upsample", "bottom: 'x'", vec![], "mask"),
        ("Interp", "interp_param { pad_beg: -1 }", vec![], "pad_beg"),
        ("Softmax", "softmax_param { axis: 4 }", vec![], "no axis 4"),
        ("Eltwise", "bottom: 'lost'", vec![], "nothing gives \"lost\""),
        ("Eltwise", &"bottom: 'x' ".repeat(600), vec![], "the limit"),
        ("ReLU", "top: 'more'", vec![], "2 tops"),
        ("DetectionOutput", &detect("share_location: false"), vec![], "a box for each class"),
        ("DetectionOutput", &detect("nms_param { eta: 0.9 }"), vec![], "eta"),
    ] {
        assert_says(load(&net(&layer(kind, rest), &blobs)), &["layer \"l\"", cause]);
    }
}

#[test]
fn a_prototxt_needs_a_layer() {
    assert_says(load(&net("# nothing", &[])), &["the prototxt has no layer"]);
}

#[test]
fn older_forms_are_named() {
    assert_says(load(&net("layers { type: RELU }", &[])), &["older form", "upgrade_net_proto_text"]);
    let oldest = field(2, field(1, field(1, "l"))).0;
    assert_says(load(&vec![("n.caffemodel", oldest), sample().remove(1)]), &["older form", "upgrade_net_proto_binary"]);
}

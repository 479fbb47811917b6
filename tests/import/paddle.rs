//! Paddle programs. The yardstick compares with Paddle; these are the operators that it no longer writes, and the
//! handling of files.

use anakin::{Cpu, DataType, Declared, Graph, Net, Result, Size};

use crate::message::{Message, field};
use crate::{Files, assert_close, assert_says, bytes, counting, floats, folder_of, load, run};

type Parameter<'a> = (&'a str, &'a [i64], &'a [f32]);

const SAMPLE_PARAMETERS: [Parameter; 2] = [("b", &[2], &[10., 20.]), ("w", &[2, 2, 1, 1], &[1., 0., 1., -1.])];

fn tensor(shape: &[i64]) -> Message {
    Message::default().int(1, 5).ints(2, shape)
}

fn variable(name: &str, shape: &[i64]) -> Message {
    field(1, name).with(2, Message::default().int(1, 7).with(3, field(1, tensor(shape))))
}

fn weights(parameters: &[Parameter]) -> Vec<u8> {
    let record = |(_, shape, values): &Parameter| {
        let tensor = tensor(shape).0;
        [&[0; 16][..], &(tensor.len() as u32).to_le_bytes(), &tensor, &bytes(values)].concat()
    };
    parameters.iter().flat_map(record).collect()
}

/// Each input is written `Slot=variable`.
fn operator(kind: &str, inputs: &str, output: &str) -> Message {
    let slots = inputs.split(' ').filter_map(|input| input.split_once('='));
    let operator = field(3, kind).with(2, field(1, "Out").with(2, output));
    slots.fold(operator, |operator, (slot, variable)| operator.with(1, field(1, slot).with(2, variable)))
}

impl Message {
    fn setting(self, name: &str, values: &[i64]) -> Self {
        self.with(4, field(1, name).ints(6, values))
    }

    fn word(self, name: &str, word: &str) -> Self {
        self.with(4, field(1, name).with(5, word))
    }
}

/// A program from `x`, of this declared shape, to `y`.
fn program_of(shape: &[i64], operators: &[Message], parameters: &[Parameter]) -> Files {
    let mut block = Message::default().int(1, 0).int(2, -1);
    block = ["x", "t", "y"].iter().fold(block, |block, name| block.with(3, variable(name, shape)));
    block = parameters.iter().rfold(block, |block, (name, shape, _)| block.with(3, variable(name, shape).int(3, 1)));
    let operators = [&[operator("feed", "X=feed", "x")], operators, &[operator("fetch", "X=y", "fetch")]].concat();
    block = operators.iter().fold(block, |block, operator| block.with(4, operator));
    vec![("n.pdmodel", field(1, block).0), ("n.pdiparams", weights(parameters))]
}

fn program(operators: &[Message], parameters: &[Parameter]) -> Files {
    program_of(&[1, 2, 8, 8], operators, parameters)
}

pub fn protobuf_sample() -> Files {
    let conv = operator("conv2d", "Input=x Filter=w", "y").setting("paddings", &[0, 0]);
    let conv = conv.setting("strides", &[1, 1]).setting("dilations", &[1, 1]);
    let shift = operator("elementwise_add", "X=y Y=b", "y").setting("axis", &[1]);
    program(&[conv, shift], &SAMPLE_PARAMETERS)
}

pub fn json_sample() -> Files {
    let result = |number, dtype: &str, shape: &str| {
        format!(r##"{{"%":{number},"TT":{{"#":"0.t_dtensor","D":[{{"#":"0.t_{dtype}"}},{shape},"NCHW",[],0]}}}}"##)
    };
    let parameter = |name, number, shape, saved| {
        format!(r##"{{"#":"p","A":[0,1,1,"{name}"],"O":{},"OA":[{saved},0,1]}}"##, result(number, "f32", shape))
    };
    let operator = |kind, settings: &[(&str, &str)], inputs: &[i32], result: String| {
        let settings: Vec<_> =
            settings.iter().map(|(name, x)| format!(r#"{{"N":"{name}","AT":{{"D":{x}}}}}"#)).collect();
        let inputs: Vec<_> = inputs.iter().map(|number| format!(r#"{{"%":{number}}}"#)).collect();
        format!(r##"{{"#":"{kind}","A":[{}],"I":[{}],"O":[{result}]}}"##, settings.join(","), inputs.join(","))
    };
    let image = |number| result(number, "f32", "[1,2,8,8]");
    let window = [("strides", "[1,1]"), ("paddings", "[0,0]"), ("dilations", "[1,1]")];
    let operators = [
        parameter("w", 1, "[2,2,1,1]", 1),
        parameter("b", 2, "[2]", 1),
        parameter("dropout_state", 3, "[]", 0),
        operator("1.data", &[("name", "\"x\"")], &[], image(4)),
        operator("1.conv2d", &window, &[4, 1], image(5)),
        operator("1.full_int_array", &[("value", "[-1,1,1]")], &[], result(6, "i64", "[3]")),
        operator("1.reshape", &[], &[2, 6], result(7, "f32", "[2,1,1]")),
        operator("1.add_", &[], &[5, 7], image(8)),
        operator("0.combine", &[], &[5], image(9)),
        operator("1.add_n", &[], &[9], image(10)),
        operator("1.fetch", &[("name", "\"y\""), ("col", "0")], &[10], image(11)),
    ];
    let text = format!(r#"{{"program":{{"regions":[{{"blocks":[{{"ops":[{}]}}]}}]}}}}"#, operators.join(","));
    vec![("n.json", text.into()), ("n.pdiparams", weights(&SAMPLE_PARAMETERS))]
}

#[test]
fn both_forms_run_at_other_sizes_than_they_declare() -> Result<()> {
    for files in [protobuf_sample(), json_sample()] {
        assert_eq!(load(&files)?.outputs()[0].name, "y");
        let wanted = floats(&[2, 2, 1, 2], &[11., 12., 18., 18., 15., 16., 18., 18.]);
        assert_eq!(run(&files, counting(&[2, 2, 1, 2]))?, [wanted]);
    }
    Ok(())
}

#[test]
fn an_image_may_have_its_channels_last() -> Result<()> {
    let graph = load(&program_of(&[1, 224, 224, 3], &[operator("relu", "X=x", "y")], &[]))?;
    let sizes = ["batch", "height", "width"].map(|name| Size::Free(name.into())).into_iter().chain([Size::Fixed(3)]);
    assert_eq!(graph.input("x")?.declared, Declared::Tensor(DataType::F32, Some(sizes.collect())));
    Ok(())
}

#[test]
fn older_operators_compute_what_paddle_defined() -> Result<()> {
    let on_x = |kind| operator(kind, "X=x", "y");
    let image = [1, 2, 1, 2];
    let cases: [(Message, &[usize], &[f32]); 9] = [
        (operator("mul", "X=x Y=m", "y"), &[1, 1], &[4321.]),
        (operator("affine_channel", "X=x Scale=v Bias=v", "y"), &image, &[4., 6., 12., 15.]),
        (operator("sum", "X=x", "y"), &image, &[1., 2., 3., 4.]),
        (on_x("flatten").setting("axis", &[2]), &[2, 2], &[1., 2., 3., 4.]),
        (on_x("expand").setting("expand_times", &[1, 1, 2, 1]), &[1, 2, 2, 2], &[1., 2., 1., 2., 3., 4., 3., 4.]),
        (
            on_x("pad2d").setting("paddings", &[0, 0, 1, 0]).word("mode", "edge"),
            &[1, 2, 1, 3],
            &[1., 1., 2., 3., 3., 4.],
        ),
        (
            on_x("hard_swish").setting("offset", &[0]).setting("threshold", &[2]).setting("scale", &[1]),
            &image,
            &[1., 4., 6., 8.],
        ),
        (
            on_x("lrn").setting("n", &[3]).setting("alpha", &[1]).setting("beta", &[1]).setting("k", &[0]),
            &image,
            &[0.1, 0.1, 0.3, 0.2],
        ),
        (
            on_x("nearest_interp").setting("scale", &[0]).setting("out_h", &[1]).setting("out_w", &[3]),
            &[1, 2, 1, 3],
            &[1., 2., 2., 3., 4., 4.],
        ),
    ];
    for (number, (operator, shape, values)) in cases.into_iter().enumerate() {
        let files = program(&[operator], &[("m", &[4, 1], &[1., 10., 100., 1000.]), ("v", &[2], &[2., 3.])]);
        assert_close(&run(&files, counting(&image))?[0], &floats(shape, values), &format!("case {number}"));
    }
    Ok(())
}

#[test]
fn the_weights_must_be_there_and_belong_to_the_program() {
    for whole in [protobuf_sample(), json_sample()] {
        let with = |weights| load(&vec![whole[0].clone(), ("n.pdiparams", weights)]);
        assert_says(load(&whole[..1].to_vec()), &["companion", "n.pdiparams"]);
        assert_says(with(weights(&[("b", &[3], &[0.; 3])])), &["parameter \"b\"", "another program"]);
        assert_says(with(weights(&SAMPLE_PARAMETERS.repeat(2))), &["too many", "another program"]);
        assert_says(with(weights(&SAMPLE_PARAMETERS[..1])), &["parameter \"w\"", "cut off"]);
        assert_says(with(vec![1; 100]), &["parameter \"b\"", "damaged"]);
        let mut graph = Graph::<Cpu>::new();
        assert_says(graph.load_bytes(&whole[0].1), &["model.pdiparams", "resolver"]);
        graph.load_bytes_with(&whole[0].1, |_| Ok(whole[1].1.clone())).unwrap();
    }
}

#[test]
fn large_weights_stay_in_the_file() -> Result<()> {
    let folder = folder_of(&program(&[operator("elementwise_add", "X=x Y=w", "y")], &[("w", &[999], &[0.5; 999])]));
    let model = parser::load(&folder.path().join("n.pdmodel"))?;
    let (name, weight) = &model.graph.initializers[0];
    assert!(name == "w" && weight.resident().is_none());
    assert_eq!(weight.load()?, floats(&[999], &[0.5; 999]));
    Ok(())
}

#[test]
fn unknown_operators_are_listed() -> Result<()> {
    let graph = load(&program(&[operator("warp", "X=x", "t"), operator("while", "X=t Scopes=s", "y")], &[]))?;
    assert_says(Net::<Cpu>::new(&graph), &["paddle.warp (node \"t\")", "paddle.while (node \"y\")"]);
    Ok(())
}

#[test]
fn a_refusal_names_the_operator_and_the_cause() {
    let on_x = |kind| operator(kind, "X=x", "y");
    for (operator, cause) in [
        (operator("relu", "X=lost", "y"), "nothing gives \"lost\""),
        (on_x("elementwise_add"), "the operand Y is missing"),
        (operator("concat", "X=x AxisTensor=x", "y"), "a computed AxisTensor"),
        (on_x("pool2d").word("pooling_type", "max").setting("adaptive", &[1]).setting("ksize", &[2, 2]), "adaptive"),
        (on_x("conv2d_transpose").setting("output_size", &[9, 9]), "output_size"),
        (on_x("set_value").setting("none_axes", &[0]), "adds an axis"),
        (on_x("roll").setting("axis", &[0; 99]), "has more than"),
        (on_x("round").setting("decimals", &[1]), "decimals"),
        (on_x("p_norm").setting("porder", &[0]), "order 0"),
        (on_x("cast").setting("out_dtype", &[23]), "element type 23"),
        (on_x("rnn").word("mode", "LSTM").setting("hidden_size", &[4]), "0 weights"),
    ] {
        assert_says(load(&program(&[operator], &[])), &["operator \"y\"", cause]);
    }
}

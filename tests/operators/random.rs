//! Random draws: their distributions, and when they repeat.

use anakin::{Array, Attribute, Cpu, Datum, Graph, Net};

use crate::case::{Case, floats, tensor};

const COUNT: usize = 4000;

/// A new net of two equal nodes, as a function that runs it and gives the draws of both.
fn twins(operator: &str, inputs: &[Array], attributes: &[(&str, Attribute)]) -> impl FnMut() -> Vec<Vec<f64>> + use<> {
    let (mut graph, names) = (Graph::<Cpu>::new(), &["x", "y", "z"][..inputs.len()]);
    for (name, input) in names.iter().zip(inputs) {
        graph.add_constant(name, Datum::from(input.clone())).unwrap();
    }
    for output in ["first", "second"] {
        graph.add_op(operator, names, &[output], attributes).unwrap();
        graph.register_output(output).unwrap();
    }
    let mut net: Net<Cpu> = Net::new(&graph).unwrap();
    move || {
        let outputs = net.run(&[]).unwrap();
        outputs
            .to_vec()
            .unwrap()
            .iter()
            .map(|(_, draws)| draws.tensor().unwrap().numbers().map(|draw| draw.float()).collect())
            .collect()
    }
}

#[test]
fn a_seed_repeats_the_sequence_of_runs() {
    let net = |seed: f32| twins("RandomNormal", &[], &[("shape", vec![8_i64].into()), ("seed", seed.into())]);
    let runs = |seed| std::iter::repeat_with(net(seed)).take(2).collect::<Vec<_>>();
    assert_eq!(runs(1.0), runs(1.0));
    assert_ne!(runs(1.0), runs(1.5));
    assert_ne!(runs(1.0)[0], runs(1.0)[1]);
}

#[test]
fn without_a_seed_nodes_runs_and_nets_differ() {
    let net = || twins("RandomUniformLike", &[floats(&[8], &[0.0; 8])], &[]);
    let mut run = net();
    let first = run();
    assert_ne!(first[0], first[1]);
    assert_ne!(first, run());
    assert_ne!(first, net()());
}

#[test]
fn draws_have_the_mean_and_variance_of_their_distribution() {
    let filled = |value| floats(&[COUNT], &[value; COUNT]);
    let dropout = vec![filled(1.0), floats(&[], &[0.2]), tensor(&[], &[true])];
    let logits = floats(&[1, 3], &[5.0, f32::NEG_INFINITY, 5.0]);
    for (operator, inputs, mut attributes, expected) in [
        ("RandomNormalLike", vec![filled(0.0)], vec![("mean", 3.0.into()), ("scale", 0.5.into())], [3.0, 0.25]),
        ("RandomUniformLike", vec![filled(0.0)], vec![("low", 1.0.into()), ("high", 4.0.into())], [2.5, 0.75]),
        ("Bernoulli", vec![filled(0.2)], vec![], [0.2, 0.16]),
        ("Multinomial", vec![logits], vec![("sample_size", Attribute::Int(COUNT as i64))], [1.0, 1.0]),
        ("Dropout", dropout, vec![], [1.0, 0.25]),
    ] {
        attributes.push(("seed", if operator == "Dropout" { 7.into() } else { 7.0.into() }));
        let draws = twins(operator, &inputs, &attributes)().remove(0);
        let mean = draws.iter().sum::<f64>() / COUNT as f64;
        let variance = draws.iter().map(|draw| (draw - mean).powi(2)).sum::<f64>() / COUNT as f64;
        let near = (mean - expected[0]).abs() < 0.05 && (variance - expected[1]).abs() < 0.05;
        assert!(near, "{operator} has the mean {mean} and the variance {variance}");
    }
}

#[test]
fn certain_outcomes_are_certain() {
    Case::new("Bernoulli", [floats(&[2], &[0.0, 1.0])]).gives([floats(&[2], &[0.0, 1.0])]);
    Case::new("Multinomial", [floats(&[2, 2], &[0.0, -1e4, -1e4, 0.0])]).gives([tensor(&[2, 1], &[0, 1])]);
    Case::new("RandomNormalLike", [floats(&[0, 2], &[])]).gives([floats(&[0, 2], &[])]);
}

#[test]
fn impossible_draws_are_refused() {
    Case::new("Multinomial", [floats(&[1, 0], &[])]).is_refused("no class");
    Case::new("Multinomial", [floats(&[1, 1], &[f32::NAN])]).is_refused("add up to NaN");
    Case::new("RandomUniformLike", [tensor(&[1], &[1])]).is_refused("must hold floats");
}

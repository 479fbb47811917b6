//! Losses, optimizers, checkpoints and trained models.

use anakin::train::{CrossEntropy, Network, Optimizer, Trainer, Var};
use anakin::{
    Any, Cpu, DataType, ErrorKind, Graph, Input, Math, Net, OpenCl, Options, Pooling, Result, Target, Tensor, Window,
};

use crate::sketch::{CLASSIFIER, Sketch, assert_refused, reloaded};

const BATCH: usize = 6;

/// Every kind of layer, from `image` to logits of three classes.
fn classifier(network: &Network) -> Result<Var<'_>> {
    let image = network.input::<f32>("image", &["batch".into(), 1.into(), 6.into(), 6.into()])?;
    let planes = image.convolution("conv", 8, &Window::new([3, 3]).padded(1))?.relu()?;
    let planes = planes.pool(Pooling::Max, &Window::new([2, 2]).strided(2))?;
    let tokens = (planes.reshaped([-1, 8, 9])?.transpose(1, 2)? + network.arange(9)?.embedding("places", 9, 8)?)?;
    let tokens = tokens.layer_norm("norm")?;
    tokens.attention("attention", tokens, 2, Some(network.causal_mask(9)?))?.dropout(0.2)?.mean(&[1])?.linear("out", 3)
}

fn trainer_of<T: Target>(logits: Var<'_>, optimizer: Optimizer, options: &Options) -> Result<Trainer<T>> {
    let labels = logits.network().input("labels", &["batch".into()])?;
    Trainer::with_options(logits.cross_entropy(labels, CrossEntropy::default())?, optimizer, options)
}

fn trainer(optimizer: Optimizer) -> Result<Trainer<Cpu>> {
    trainer_of(classifier(&Network::new(1))?, optimizer, &Options::new())
}

fn images(side: usize) -> Tensor<Cpu> {
    Tensor::uniform([BATCH, 1, side, side], 0.0..1.0, 2).unwrap()
}

fn batch(side: usize) -> [(&'static str, Input<'static>); 2] {
    [("image", images(side).into()), ("labels", ([BATCH], vec![0_i64, 1, 2, 2, 1, 0]).into())]
}

fn losses(trainer: &mut Trainer<impl Target>, steps: usize) -> Result<Vec<f64>> {
    (0..steps).map(|_| trainer.step(&batch(6))).collect()
}

#[track_caller]
fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    assert!(
        found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < tolerance),
        "{found:?}"
    );
}

#[test]
fn optimizers_follow_their_formulas() -> Result<()> {
    // The loss is `w²`, from `w = 1`.
    let cases = [
        (Optimizer::sgd(0.1, 0.0), [0.8, 0.64, 0.512]),
        (Optimizer::sgd(0.1, 0.5), [0.8, 0.54, 0.302]),
        (Optimizer::sgd(0.1, 0.0).clip(1.0), [0.9, 0.8, 0.7]),
        (Optimizer::sgd(0.1, 0.0).warm_up(2), [0.9, 0.72, 0.576]),
        (Optimizer::sgd(0.1, 0.0).decay_until(2), [0.8, 0.72, 0.72]),
        (Optimizer::adam(0.1), [0.9, 0.800412, 0.701586]),
    ];
    for (optimizer, wanted) in cases {
        let network = Network::new(0);
        let mut trainer = Trainer::<Cpu>::new(network.add_weight::<f64>("w", ([1], vec![1.0]))?.square()?, optimizer)?;
        let mut step = || trainer.step(&[]).and_then(|_| trainer.weight::<f64>("w")?.item());
        assert_close(&[step()?, step()?, step()?], &wanted, 1e-6);
    }
    Ok(())
}

#[test]
fn cross_entropy_smooths_and_skips_padding() -> Result<()> {
    let loss = |labels: [i64; 2], padding, smoothing| {
        let network = Network::new(0);
        let logits = network.add_weight::<f64>("logits", ([2, 2], vec![0.0, 3.0_f64.ln(), 0.0, 0.0]))?;
        let loss = logits.cross_entropy(network.constant(([2], &labels))?, CrossEntropy { padding, smoothing })?;
        Trainer::<Cpu>::new(loss, Optimizer::adam(0.1))?.step(&[])
    };
    let [quarter, half, most] = [0.25_f64, 0.5, 0.75].map(|chance| -chance.ln());
    let found = [
        loss([1, 0], None, 0.0)?,
        loss([1, 0], Some(0), 0.0)?,
        loss([1, -100], None, 0.2)?,
        loss([-1, -1], None, 0.1)?,
    ];
    assert_close(&found, &[(most + half) / 2.0, most, 0.9 * most + 0.1 * quarter, 0.0], 1e-12);
    assert_refused(loss([2, 0], None, 0.0), ErrorKind::Value, "index 2 is out of range");
    Ok(())
}

#[test]
fn targets_never_broadcast() -> Result<()> {
    let network = Network::new(0);
    let y = network.input::<f32>("x", &["rows".into(), 2.into()])?.linear("out", 1)?;
    assert_refused(y.squared_error(network.input("flat", &["rows".into()])?), ErrorKind::Shape, "do not fit");
    let loss = y.squared_error(network.input("wanted", &["others".into(), 1.into()])?)?;
    let mut trainer = Trainer::<Cpu>::new(loss, Optimizer::adam(0.1))?;
    let mut step = |rows: usize| {
        trainer.step(&[("x", ([3, 2], vec![0.0_f32; 6]).into()), ("wanted", ([rows, 1], vec![0.0_f32; rows]).into())])
    };
    assert_eq!(step(1).unwrap_err().kind(), ErrorKind::Shape);
    step(3).map(drop)
}

#[test]
fn tuned_steps_match_the_plain_interpreter() -> Result<()> {
    let run = |options: Options| {
        losses(&mut trainer_of::<Cpu>(classifier(&Network::new(1))?, Optimizer::sgd(0.3, 0.9), &options)?, 4)
    };
    assert_close(&run(Options::new())?, &run(Options::new().plain_interpreter())?, 1e-5);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the feature opencl")]
fn steps_on_a_device_match_the_host() -> Result<()> {
    let optimizer = Optimizer::sgd(0.3, 0.9).clip(0.5);
    let mut device = trainer_of::<OpenCl>(classifier(&Network::new(1))?, optimizer, &Options::new())?;
    let [image, _] = batch(6);
    assert_refused(
        device.step(&[image, ("labels", ([BATCH], vec![3_i64; BATCH]).into())]),
        ErrorKind::Value,
        "out of range",
    );
    assert_close(&losses(&mut device, 6)?, &losses(&mut trainer(optimizer)?, 6)?, 1e-4);
    Ok(())
}

#[test]
fn a_checkpoint_resumes_to_the_same_bits() -> Result<()> {
    let (optimizer, folder) = (Optimizer::adam(0.01).warm_up(5).clip(1.0), tempfile::tempdir()?);
    let (mut first, mut second, path) =
        (trainer(optimizer)?, trainer(optimizer)?, folder.path().join("last.checkpoint"));
    losses(&mut first, 3)?;
    first.save_checkpoint(&path)?;
    second.load_checkpoint(&path)?;
    assert_eq!((second.steps(), losses(&mut second, 5)?), (3, losses(&mut first, 5)?));
    assert_eq!(second.weight::<f32>("conv.weight")?.to_vec()?, first.weight::<f32>("conv.weight")?.to_vec()?);

    assert_refused(trainer(Optimizer::sgd(0.1, 0.9))?.load_checkpoint(&path), ErrorKind::Name, "velocity");
    assert_refused(trainer(Optimizer::sgd(0.1, 0.0))?.load_checkpoint(&path), ErrorKind::Name, "mean");
    assert_refused(second.load_checkpoint(CLASSIFIER), ErrorKind::Format, "not a checkpoint");
    let bytes = std::fs::read(&path)?;
    std::fs::write(&path, &bytes[..bytes.len() - 9])?;
    assert_eq!(second.load_checkpoint(&path).unwrap_err().kind(), ErrorKind::Format);
    assert_eq!(losses(&mut second, 2)?, losses(&mut first, 2)?);
    Ok(())
}

#[test]
fn a_step_that_fails_changes_nothing() -> Result<()> {
    let (mut calm, mut upset) = (trainer(Optimizer::adam(0.01))?, trainer(Optimizer::adam(0.01))?);
    assert_eq!(losses(&mut calm, 2)?, losses(&mut upset, 2)?);
    let [image, labels] = batch(6);
    let spoiled = ("image", Tensor::<Cpu>::full([BATCH, 1, 6, 6], f32::NAN)?.into());
    assert_refused(upset.step(&[spoiled, labels.clone()]), ErrorKind::Value, "the loss is NaN");
    assert_refused(
        upset.step(&[image.clone(), ("labels", ([BATCH], vec![3_i64; BATCH]).into())]),
        ErrorKind::Value,
        "out of range",
    );
    assert_refused(upset.step(&[image]), ErrorKind::State, "\"labels\" is not given");
    assert_refused(upset.step(&batch(5)), ErrorKind::Shape, "[6, 1, 5, 5]");
    assert_eq!(losses(&mut calm, 3)?, losses(&mut upset, 3)?);

    for optimizer in
        [Optimizer::adam(0.1), Optimizer::sgd(0.0, 0.0), Optimizer::sgd(0.1, 0.9), Optimizer::adam(0.1).clip(1.0)]
    {
        let network = Network::new(0);
        let mut steep = Trainer::<Cpu>::new(network.add_weight::<f32>("w", ([1], vec![0.0_f32]))?.sqrt()?, optimizer)?;
        assert_refused(steep.step(&[]), ErrorKind::Value, "a gradient is not finite");
        assert_eq!(steep.weight::<f32>("w")?.item()?, 0.0);
    }
    Ok(())
}

#[test]
fn a_weight_may_be_infinite_where_the_loss_and_its_gradient_are_not() -> Result<()> {
    let network = Network::new(0);
    let loss = network.add_weight::<f32>("mask", ([2], vec![f32::NEG_INFINITY, 0.0]))?.exp()?.sum(&[])?;
    assert_eq!(Trainer::<Cpu>::new(loss, Optimizer::sgd(0.1, 0.0))?.step(&[])?, 1.0);
    Ok(())
}

#[test]
fn dropout_is_new_at_each_step_and_absent_from_the_model() -> Result<()> {
    let network = Network::new(3);
    let dropped = network.add_weight::<f32>("w", Tensor::<Cpu, f32, Any>::full([10_000], 1.0)?)?.dropout(0.75)?;
    let mut trainer = Trainer::<Cpu>::new(dropped.mean(&[])?, Optimizer::sgd(0.0, 0.0))?;
    let means = [trainer.step(&[])?, trainer.step(&[])?];
    assert_close(&means, &[1.0; 2], 0.06);
    assert_ne!(means[0], means[1]);
    let mut net: Net<Cpu> = Net::new(&trainer.graph(&[("y", dropped.into())])?)?;
    assert_eq!(net.run(&[])?.get::<f32>("y")?.to_vec()?, [1.0; 10_000]);
    Ok(())
}

fn predicted(graph: &Graph<Cpu>, side: usize) -> Result<Vec<i64>> {
    let mut net: Net<Cpu> = Net::new(&reloaded(graph)?)?;
    assert_eq!(net.inputs().len(), 1);
    net.run(&[("image", images(side).into())])?.get::<f32>("logits")?.argmax(1)?.to_vec()
}

#[test]
fn the_trained_model_is_saved_as_any_other() -> Result<()> {
    let mut trainer = trainer(Optimizer::adam(0.02))?;
    losses(&mut trainer, 150)?;
    let other = Network::new(9);
    let logits = classifier(&other)?;
    assert_eq!(predicted(&trainer.graph(&[("logits", logits.into())])?, 6)?, [0, 1, 2, 2, 1, 0]);
    let misspelt = logits.linear("output", 3)?;
    assert_refused(
        trainer.graph(&[("logits", misspelt.into())]),
        ErrorKind::Name,
        "\"output.bias\", which is not trained",
    );
    Ok(())
}

#[test]
fn only_the_chosen_weights_of_a_file_are_trained() -> Result<()> {
    let (mut graph, network) = (Graph::<Cpu>::new(), Network::new(0));
    graph.load(CLASSIFIER)?;
    let image = [("image", network.input::<f32>("image", &["batch".into(), 1.into(), 28.into(), 28.into()])?.into())];
    let logits = network.import(&graph, &image, |name| name.starts_with("0."))?.get::<f32>("logits")?;
    assert_eq!(network.weight_names(), ["0.0.weight", "0.0.weight_bias"]);
    let mut trainer = trainer_of::<Cpu>(logits, Optimizer::adam(0.01), &Options::new())?;
    let losses = (0..30).map(|_| trainer.step(&batch(28))).collect::<Result<Vec<_>>>()?;
    assert!(losses[29] < losses[0] / 2.0, "{losses:?}");
    assert_ne!(predicted(&trainer.graph(&[("logits", logits.into())])?, 28)?, predicted(&graph, 28)?);

    let other = Network::new(0);
    let blank = [("image", other.constant::<f32>(images(28))?.into())];
    let frozen = other.import(&graph, &blank, |_| false)?.get::<f32>("logits")?;
    assert_refused(trainer.graph(&[("logits", frozen.into())]), ErrorKind::Name, "imported it as a constant");
    other.add_weight::<f32>("0.0.weight", Tensor::<Cpu>::zeroed([16, 1, 3, 3])?)?;
    assert_refused(other.import(&graph, &blank, |_| true), ErrorKind::Name, "has a weight \"0.0.weight\" already");
    network.import(&graph, &image, |name| name.starts_with("0."))?;

    assert_refused(network.import(&graph, &[], |_| false), ErrorKind::Name, "\"image\" of the model is not given");
    graph.optimize()?;
    assert_refused(network.import(&graph, &image, |_| false), ErrorKind::State, "before the graph is optimized");
    Ok(())
}

#[test]
fn the_statistics_of_a_batch_norm_are_never_trained() -> Result<()> {
    let (mut sketch, network) = (Sketch::default(), Network::new(0));
    let x = sketch.input(DataType::F32, &[None, Some(2)]);
    let [scale, bias, mean, variance] = [(); 4].map(|()| sketch.weights(&[2]));
    let y = sketch.op("BatchNormalization", &[&x, &scale, &bias, &mean, &variance]);
    sketch.output(&y);
    network.import(&sketch.graph, &[(&x, network.input::<f32>("x", &[3.into(), 2.into()])?.into())], |_| true)?;
    assert_eq!(network.weight_names(), [scale, bias]);
    Ok(())
}

#[test]
fn a_network_that_cannot_be_trained_is_refused() -> Result<()> {
    let (network, other) = (Network::new(0), Network::new(0));
    let x = network.input::<f32>("x", &["batch".into(), 2.into(), "time".into()])?;
    let y = x.convolution("conv", 2, &Window::new([3]))?;
    let new = |loss, optimizer| Trainer::<Cpu>::new(loss, optimizer);
    assert_refused(new(y, Optimizer::adam(0.1)), ErrorKind::Shape, "one number");
    assert_refused(new(y.sum(&[])?, Optimizer::adam(0.1)), ErrorKind::Unsupported, "fixed spatial sizes");
    assert_refused(new(x.sum(&[])?, Optimizer::adam(0.1)), ErrorKind::State, "no weight");
    assert_refused(new(x.sum(&[])?, Optimizer::adam(f64::NAN)), ErrorKind::Value, "learning rate");
    assert_refused(
        new(y.round()?.sum(&[])?, Optimizer::adam(0.1)),
        ErrorKind::Unsupported,
        "(round) passes no gradient",
    );
    assert_refused(x.linear("wide", 2), ErrorKind::Shape, "fixed number of features");
    assert_refused(x.convolution("conv", 4, &Window::new([3])), ErrorKind::Shape, "[2, 2, 3], not [4, 2, 3]");
    assert_refused(x + other.input::<f32>("x", &[])?, ErrorKind::State, "two networks");
    Ok(())
}

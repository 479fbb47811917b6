//! Many callers of one model.

mod sketch;

use std::sync::{Arc, Barrier};
use std::time::Duration;

use anakin::operator::Implementation;
use anakin::{Array, Cpu, DataType, Datum, ErrorKind, Graph, Input, Interrupt, Net, Options, Result, Tensor, Worker};
use sketch::{CLASSIFIER, assert_refused, noise, run};

fn classifier() -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    graph.load(CLASSIFIER).map(|()| graph)
}

#[test]
fn many_callers_get_the_answers_of_one() -> Result<()> {
    let (graph, options) = (classifier()?, Options::new().threads(3));
    let (worker, mut net) = (Worker::with_options(&graph, &options)?, Net::with_options(&graph, &options)?);
    let images: Vec<_> = (1..6).map(|batch| noise(batch as u64, &[batch, 1, 28, 28])).collect();
    let expected = images.iter().map(|image| run(&mut net, std::slice::from_ref(image))).collect::<Result<Vec<_>>>()?;
    let call = |round: usize| {
        let image = Datum::from(images[round % images.len()].clone());
        let outputs = match round % 2 {
            0 => worker.run(&[("image", (&image).into())])?,
            _ => pollster::block_on(worker.submit([("image", image.into())])?)?,
        };
        assert_eq!(outputs.datum("logits")?.tensor()?, &expected[round % images.len()][0]);
        Result::<()>::Ok(())
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|caller| _ = scope.spawn(move || (caller..40).try_for_each(call).unwrap()))
    });

    let memory = worker.memory();
    assert_eq!(memory.weights, net.memory().weights);
    // By the order of its requests, each of the three arenas may have grown by an eighth more than it needs.
    assert!((1..=3 * net.memory().values * 9 / 8).contains(&memory.values), "{memory:?}, {:?}", net.memory());
    worker.trim();
    assert_eq!(worker.memory().values, 0);
    assert_refused(worker.run(&[]), ErrorKind::State, "never filled");
    Ok(())
}

/// A worker of one net, each of whose predictions meets the test twice at the barrier.
fn gated() -> Result<(Worker<Cpu>, Arc<Barrier>)> {
    let (mut graph, gate) = (Graph::new(), Arc::new(Barrier::new(2)));
    let inner = gate.clone();
    let wait = Implementation::host(move |call| {
        (0..2).for_each(|_| _ = inner.wait());
        Ok(vec![call.datum(0)?.clone()])
    });
    graph.register_operator("acme.Wait", wait)?;
    graph.add_input("x", DataType::F32, &[])?;
    graph.add_op("acme.Wait", &["x"], &["late"], &[])?;
    graph.add_op("Neg", &["late"], &["y"], &[])?;
    graph.register_output("y")?;
    Ok((Worker::with_options(&graph, &Options::new().nets(1).queue(3))?, gate))
}

fn request(x: f32) -> [(&'static str, Input<'static>); 1] {
    [("x", Datum::from(Array::scalar(x)).into())]
}

#[test]
fn a_full_queue_is_busy_and_requests_can_be_withdrawn() -> Result<()> {
    let (worker, gate) = gated()?;
    let running = worker.submit(request(1.0))?;
    gate.wait();
    let (dropped, late) =
        (worker.submit(request(2.0))?, worker.submit_until(request(3.0), Interrupt::after(Duration::ZERO))?);
    let served = worker.submit(request(4.0))?;
    assert_refused(worker.submit(request(5.0)), ErrorKind::Busy, "queue is full");
    assert_refused(worker.run_until(&request(6.0), &Interrupt::after(Duration::ZERO)), ErrorKind::Deadline, "deadline");
    drop(dropped);
    let withdrawn = worker.submit(request(7.0))?;
    [&withdrawn, &running].iter().for_each(|pending| pending.cancel());
    assert_refused(withdrawn.wait(), ErrorKind::Cancelled, "cancelled");
    drop(worker);
    // Were a withdrawn request started, it would take the last one's turn at the gate, and that would never end.
    (0..3).for_each(|_| _ = gate.wait());
    assert_refused(running.wait(), ErrorKind::Cancelled, "cancelled");
    assert_refused(late.wait(), ErrorKind::Deadline, "deadline");
    let answer = std::thread::spawn(|| served.wait()).join().unwrap()?;
    assert_eq!(answer.get::<f32>("y")?.data()?, [-4.0]);
    Ok(())
}

#[test]
fn an_owned_tensor_gives_its_region() -> Result<()> {
    let (worker, mut images) = (Worker::new(&classifier()?)?, Tensor::<Cpu>::zeroed([3, 1, 28, 28])?);
    for batch in [3, 2] {
        images.set_shape([batch, 1, 28, 28])?;
        assert_eq!(
            worker.submit([("image", images.clone().into())])?.wait()?.get::<f32>("logits")?.shape(),
            [batch, 10]
        );
    }
    assert_refused(worker.submit([("image", ([2], vec![0.0_f32]).into())])?.wait(), ErrorKind::Shape, "do not fill");
    Ok(())
}

#[test]
fn what_cannot_serve_is_refused() -> Result<()> {
    let mut graph = classifier()?;
    assert_refused(Worker::with_options(&graph, &Options::new().nets(0)), ErrorKind::Limit, "from 1 to");
    assert_refused(Worker::with_options(&graph, &Options::new().queue(0)), ErrorKind::Limit, "from 1 to");
    graph.tie("logits", "image")?;
    assert_refused(Worker::new(&graph), ErrorKind::State, "clone a Net");
    graph.untie_all();
    Worker::new(&graph).map(drop)
}

//! Sentences of random lengths from many threads through one worker, beside one thread with a net.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anakin::{Cpu, Graph, Input, Net, Outputs, Result, Worker};
use serde_json::{Value, json};

const CALLERS: usize = 8;
const LONGEST: usize = 64;
/// The two take turns, so that a slow spell of the machine falls on both.
const ROUNDS: usize = 10;

fn sentence(number: usize) -> [(&'static str, Input<'static>); 3] {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let length = random.usize(1..=LONGEST);
    let ids = std::iter::repeat_with(|| random.i64(1000..30000)).take(length).collect();
    [("input_ids", ids), ("attention_mask", vec![1; length]), ("token_type_ids", vec![0; length])]
        .map(|(name, values): (_, Vec<i64>)| (name, ([1, length], values).into()))
}

fn digest(outputs: &Outputs) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    outputs.datum("output_0")?.tensor()?.bytes().hash(&mut hasher);
    Ok(hasher.finish())
}

fn heap_bytes() -> isize {
    let stats = crate::ALLOCATOR.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

/// Gives the seconds of both, the answers whose bits differ, and the growth of the heap.
pub fn run(graph: &Graph<Cpu>, count: usize) -> Result<Value> {
    let at_start = heap_bytes();
    let mut net: Net<Cpu> = Net::new(graph)?;
    let with_net = heap_bytes();
    let worker = Worker::new(graph)?;
    let made = [with_net - at_start, heap_bytes() - with_net];
    let (mut seconds, mut heap, differing) = ([0.0; 2], Vec::new(), AtomicUsize::new(0));
    for first in (0..count).step_by(count.div_ceil(ROUNDS)) {
        let (start, numbers) = (Instant::now(), first..count.min(first + count.div_ceil(ROUNDS)));
        let expected = numbers.map(|number| digest(&net.run(&sentence(number))?)).collect::<Result<Vec<_>>>()?;
        seconds[0] += start.elapsed().as_secs_f64();

        let call = |caller: usize| {
            (caller..expected.len()).step_by(CALLERS).try_for_each(|i| {
                let request = sentence(first + i);
                let outputs =
                    if caller.is_multiple_of(2) { worker.run(&request) } else { worker.submit(request)?.wait() }?;
                digest(&outputs).map(|found| _ = differing.fetch_add(usize::from(found != expected[i]), Relaxed))
            })
        };
        let start = Instant::now();
        std::thread::scope(|scope| {
            let callers: Vec<_> = (0..CALLERS).map(|caller| scope.spawn(move || call(caller))).collect();
            callers.into_iter().try_for_each(|caller| caller.join().expect("no caller panics"))
        })?;
        seconds[1] += start.elapsed().as_secs_f64();
        heap.push(heap_bytes() - at_start);
    }
    let weights = [net.memory().weights, worker.memory().weights];
    Ok(
        json!({ "seconds": seconds, "differing": differing.into_inner(), "made": made, "heap": heap, "weights": weights }),
    )
}

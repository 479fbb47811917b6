//! One model that serves many callers at once.

mod pending;
mod pool;
mod queue;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use pending::Answer;
pub use pending::Pending;
use pool::Pool;
use queue::{Queue, Request};
use saber::{Result, ensure, error};

use crate::{Fp32, Graph, Input, Interrupt, MemoryUse, Net, Options, Precision, SyncRun, Target};

/// More nets, or a longer queue, would only take memory.
const MOST_NETS: usize = 1024;
const LONGEST_QUEUE: usize = 1 << 20;
/// The default length of the queue.
const QUEUE: usize = 64;

/// A set of nets over one copy of the weights, which any number of threads call through `&self`.
///
/// The nets share one budget of threads: a lone request runs on all of them, and as many requests as there are threads
/// run on one each. Each request brings all of its inputs.
///
/// ```
/// use anakin::{Cpu, Graph, Worker};
///
/// let mut graph = Graph::<Cpu>::new();
/// graph.load("examples/classify/model.onnx")?;
/// let worker = Worker::new(&graph)?;
///
/// let pending = worker.submit([("image", ([2, 1, 28, 28], vec![0.5_f32; 2 * 28 * 28]).into())])?;
/// let outputs = worker.run(&[("image", ([1, 1, 28, 28], &[0.5_f32; 28 * 28]).into())])?;
/// assert_eq!(outputs.get::<f32>("logits")?.shape(), [1, 10]);
/// assert_eq!(pending.wait()?.get::<f32>("logits")?.shape(), [2, 10]);
/// # Ok::<(), anakin::Error>(())
/// ```
pub struct Worker<T: Target, P: Precision = Fp32> {
    shared: Arc<Shared<T, P>>,
    nets: usize,
    /// How many threads serve the queue. They start with the first request that is submitted.
    servers: Mutex<usize>,
}

struct Shared<T: Target, P: Precision> {
    nets: Pool<Net<T, P, SyncRun>>,
    queue: Arc<Queue<T>>,
    /// Never runs, and so can always be asked about the weights.
    model: Mutex<Net<T, P, SyncRun>>,
}

impl<T: Target, P: Precision> Worker<T, P> {
    /// A worker with the default [`Options`]: one net for each core.
    pub fn new(graph: &Graph<T, P>) -> Result<Self> {
        Self::with_options(graph, &Options::default())
    }

    /// The same with other options.
    pub fn with_options(graph: &Graph<T, P>, options: &Options) -> Result<Self> {
        ensure!(graph.ties().is_empty(), State, "a worker's requests share no state; clone a Net for each stream");
        let model = Net::with_options(graph, options)?;
        let (nets, queue) = (options.nets.unwrap_or(model.threads()), options.queue.unwrap_or(QUEUE));
        ensure!((1..=MOST_NETS).contains(&nets), Limit, "a worker has from 1 to {MOST_NETS} nets");
        ensure!(
            (1..=LONGEST_QUEUE).contains(&queue),
            Limit,
            "a worker's queue holds from 1 to {LONGEST_QUEUE} requests"
        );
        let shared =
            Shared { nets: Pool::new(vec![model.clone(); nets]), queue: Queue::new(queue).into(), model: model.into() };
        Ok(Self { shared: shared.into(), nets, servers: 0.into() })
    }

    /// Waits for a net, and predicts on the calling thread from `inputs`, which are read where they lie.
    pub fn run(&self, inputs: &[(&str, Input<'_>)]) -> Answer<T> {
        self.shared.run(inputs, None)
    }

    /// The same until `interrupt` stops the wait or the prediction.
    pub fn run_until(&self, inputs: &[(&str, Input<'_>)], interrupt: &Interrupt) -> Answer<T> {
        self.shared.run(inputs, Some(interrupt))
    }

    /// Queues a request, and never blocks: if the queue is full, the error is of the kind [`Busy`](crate::ErrorKind).
    /// Requests that are queued are still served after the worker is dropped.
    pub fn submit(&self, inputs: impl IntoIterator<Item = (impl Into<String>, Input<'static>)>) -> Result<Pending<T>> {
        self.submit_until(inputs, Interrupt::new())
    }

    /// The same with the deadline of `interrupt`. A request that passes it in the queue is refused when its turn comes.
    pub fn submit_until(
        &self,
        inputs: impl IntoIterator<Item = (impl Into<String>, Input<'static>)>,
        interrupt: Interrupt,
    ) -> Result<Pending<T>> {
        self.start_servers()?;
        let (inputs, interrupt) = (inputs.into_iter().map(|(name, input)| (name.into(), input)), Arc::new(interrupt));
        let (answer, receiver) = oneshot::channel();
        let request = Request { inputs: inputs.collect(), interrupt: interrupt.clone(), answer };
        self.shared.queue.push(request).map(|()| Pending::new(receiver, interrupt, self.shared.queue.clone()))
    }

    /// The one copy of the weights, and the values of the nets that are idle.
    pub fn memory(&self) -> MemoryUse {
        let mut memory = self.shared.model.lock().unwrap_or_else(PoisonError::into_inner).memory();
        self.shared.nets.for_each_idle(|net| memory.values += net.memory().values);
        memory
    }

    /// [Trims](Net::trim) the nets that are idle.
    pub fn trim(&self) {
        self.shared.nets.for_each_idle(Net::trim);
    }

    fn start_servers(&self) -> Result<()> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        while *servers < self.nets {
            let (shared, thread) = (self.shared.clone(), std::thread::Builder::new().name("anakin-worker".into()));
            thread.spawn(move || shared.serve()).map_err(|cause| error!(Limit, "cannot start a thread: {cause}"))?;
            *servers += 1;
        }
        Ok(())
    }
}

impl<T: Target, P: Precision> Shared<T, P> {
    fn run(&self, inputs: &[(&str, Input<'_>)], interrupt: Option<&Interrupt>) -> Answer<T> {
        let mut net = self.nets.borrow(interrupt)?;
        net.run_with(inputs, interrupt).map(|outputs| outputs.into_owned())
    }

    /// Ends when the worker is gone and the queue is empty.
    fn serve(&self) {
        while let Some(Request { inputs, interrupt, answer }) = self.queue.pop() {
            let inputs: Vec<_> = inputs.iter().map(|(name, input)| (name.as_str(), input.clone())).collect();
            let serve = || interrupt.check().and_then(|()| self.run(&inputs, Some(&interrupt)));
            // Nobody may be waiting any more.
            _ = catch_unwind(AssertUnwindSafe(serve)).map(|result| answer.send(result));
        }
    }
}

impl<T: Target, P: Precision> Drop for Worker<T, P> {
    fn drop(&mut self) {
        self.shared.queue.close();
    }
}

impl<T: Target, P: Precision> fmt::Debug for Worker<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("nets", &self.nets).finish_non_exhaustive()
    }
}

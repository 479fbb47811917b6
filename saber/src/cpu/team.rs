//! Threads that share the tasks of one step.
//!
//! Waking a parked thread costs tens of microseconds, and a prediction has hundreds of steps. So helpers spin for a
//! moment between jobs, and a job is published through memory that is allocated once. The caller works too, and
//! waits only for tasks that were claimed: a helper that is asleep or descheduled holds up nobody.
//!
//! Callers that work at the same time share one budget of threads: each further caller puts a helper to rest.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::{Result, ensure, error};

/// How long an idle helper spins before it parks. Longer bridges more one-thread steps, and burns more power.
const SPIN: Duration = Duration::from_micros(200);
/// The most threads of one team.
const MAX_THREADS: usize = 1024;

/// A task's body, given the task's number and the number of the thread that runs it.
type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// The calling thread and its helpers. Teams of one size share their helpers.
#[derive(Clone, Debug, Default)]
pub struct Team {
    helpers: Option<Arc<Helpers>>,
}

impl Team {
    /// A team of `threads`, the caller included. A team of one starts no thread.
    pub fn new(threads: usize) -> Result<Self> {
        static LIVING: Mutex<Vec<Weak<Helpers>>> = Mutex::new(Vec::new());
        ensure!((1..=MAX_THREADS).contains(&threads), Limit, "the thread count must be from 1 to {MAX_THREADS}");
        if threads == 1 {
            return Ok(Self::default());
        }
        let mut living = LIVING.lock().unwrap_or_else(PoisonError::into_inner);
        living.retain(|helpers| helpers.strong_count() > 0);
        let mut helpers = living.iter().filter_map(Weak::upgrade).find(|helpers| helpers.board.lanes.len() == threads);
        if helpers.is_none() {
            living.push(Arc::downgrade(helpers.insert(Arc::new(Helpers::start(threads)?))));
        }
        Ok(Self { helpers })
    }

    /// The cores that the process may use.
    pub fn cores() -> usize {
        std::thread::available_parallelism().map_or(1, |cores| MAX_THREADS.min(cores.into()))
    }

    /// The number of threads, the caller included.
    pub fn threads(&self) -> usize {
        self.helpers.as_ref().map_or(1, |helpers| helpers.board.lanes.len())
    }

    /// Calls `job(task, thread)` once for each task below `tasks`. No two calls at a time get the same `thread`,
    /// which is below [`Team::threads`]. Neighbouring tasks go to one thread, so that it finds its rows in its cache.
    pub fn run(&self, tasks: usize, job: Job<'_>) {
        let shareable = (2..=u32::MAX as usize).contains(&tasks);
        match self.helpers.as_ref().map(|helpers| (&helpers.board, helpers.board.open_lanes())) {
            Some((board, lanes @ 2..)) if shareable && !board.taken.swap(true, Acquire) => {
                board.lead(tasks, lanes, job)
            }
            _ => (0..tasks).for_each(|task| job(task, 0)),
        }
    }

    /// Counts the calling thread as busy until the seat is dropped.
    pub fn take_seat(&self) -> Seat {
        self.helpers.iter().for_each(|helpers| _ = helpers.board.callers.fetch_add(1, Relaxed));
        Seat(self.clone())
    }

    /// Maps `items` on all threads, and gives the first error. They are taken in order, so long ones should come first.
    /// `map` is also told the number of its thread.
    pub fn try_map<T: Sync, U: Send>(
        &self,
        items: &[T],
        map: impl Fn(&T, usize) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let (results, next): (Vec<_>, _) = (items.iter().map(|_| Mutex::new(None)).collect(), AtomicUsize::new(0));
        self.run(items.len(), &|_, thread| {
            let item = next.fetch_add(1, Relaxed);
            *results[item].lock().expect("a panic ends the job") = Some(map(&items[item], thread))
        });
        results.into_iter().flat_map(|result| result.into_inner().expect("a panic ends the job")).collect()
    }
}

/// A caller's share of a team's budget.
#[derive(Debug)]
pub struct Seat(Team);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.helpers.iter().for_each(|helpers| _ = helpers.board.callers.fetch_sub(1, Relaxed));
    }
}

/// The threads behind a team. They end when this is dropped.
#[derive(Debug)]
struct Helpers {
    board: Arc<Board>,
    _pool: rayon::ThreadPool,
}

impl Helpers {
    fn start(threads: usize) -> Result<Self> {
        let board = Arc::new(Board { lanes: (0..threads).map(|_| Lane::default()).collect(), ..Board::default() });
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads - 1).thread_name(|i| format!("anakin-{i}"));
        let pool = builder.build().map_err(|cause| error!(Limit, "cannot start {threads} threads: {cause}"))?;
        let shared = Arc::clone(&board);
        pool.spawn_broadcast(move |context| shared.help(context.index() + 1));
        Ok(Self { board, _pool: pool })
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        self.board.lanes.iter().for_each(Lane::wake);
    }
}

/// What belongs to one thread, on a cache line of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Lane {
    /// Those that are unclaimed, `next..end`, as `next << 32 | end`.
    tasks: AtomicU64,
    sleeps: AtomicBool,
    bed: Mutex<()>,
    alarm: Condvar,
}

impl Lane {
    fn is_open(tasks: u64) -> bool {
        tasks >> 32 < tasks & u64::from(u32::MAX)
    }

    /// The owner takes from the front, and others from the back.
    fn claim(&self, owner: bool) -> Option<usize> {
        let rest = |tasks| Self::is_open(tasks).then(|| if owner { tasks + (1 << 32) } else { tasks - 1 });
        let tasks = self.tasks.fetch_update(AcqRel, Acquire, rest).ok()?;
        Some(if owner { (tasks >> 32) as usize } else { tasks as u32 as usize - 1 })
    }

    fn is_called(&self) -> bool {
        Self::is_open(self.tasks.load(SeqCst))
    }

    /// Sleeps until it is woken, unless there are tasks or the board is `closed`.
    fn sleep(&self, closed: &AtomicBool) {
        let bed = self.bed.lock().unwrap_or_else(PoisonError::into_inner);
        self.sleeps.store(true, SeqCst);
        if !self.is_called() && !closed.load(SeqCst) {
            drop(self.alarm.wait(bed));
        }
        self.sleeps.store(false, SeqCst);
    }

    fn wake(&self) {
        if self.sleeps.load(SeqCst) {
            drop(self.bed.lock());
            self.alarm.notify_one();
        }
    }
}

/// Where the current job is published.
#[derive(Debug, Default)]
struct Board {
    lanes: Box<[Lane]>,
    /// Points at a [`Job`] on the leader's stack while any task is unfinished.
    job: AtomicPtr<()>,
    unfinished: AtomicUsize,
    /// Whether a leader is using the board.
    taken: AtomicBool,
    panicked: AtomicBool,
    closed: AtomicBool,
    /// How many hold a [`Seat`].
    callers: AtomicUsize,
}

impl Board {
    /// The threads that a job may use, beside the other callers.
    fn open_lanes(&self) -> usize {
        self.lanes.len().saturating_sub(self.callers.load(Relaxed).saturating_sub(1))
    }

    fn lead(&self, tasks: usize, lanes: usize, job: Job<'_>) {
        self.job.store((&raw const job).cast_mut().cast(), Relaxed);
        self.unfinished.store(tasks, Relaxed);
        let bound = |thread: usize| (tasks as u64 * thread as u64).div_ceil(lanes as u64);
        for (thread, lane) in self.lanes[..lanes].iter().enumerate() {
            lane.tasks.store(bound(thread) << 32 | bound(thread + 1), Release);
        }
        std::sync::atomic::fence(SeqCst);
        self.lanes[1..lanes].iter().for_each(Lane::wake);
        self.work(0);
        for spins in 0_u64.. {
            match self.unfinished.load(Acquire) {
                0 => break,
                // The thread that holds the last task may be waiting for this core.
                _ if spins > 1 << 12 => std::thread::yield_now(),
                _ => std::hint::spin_loop(),
            }
        }
        let panicked = self.panicked.swap(false, Relaxed);
        self.taken.store(false, Release);
        assert!(!panicked, "a task panicked");
    }

    /// Runs the tasks of the thread's own lane, then those left in the others.
    fn work(&self, thread: usize) {
        let mut finished = 0;
        for lane in (thread..self.lanes.len()).chain(0..thread) {
            while let Some(task) = self.lanes[lane].claim(lane == thread) {
                // SAFETY: the leader stored the job before it opened the lane, and does not return until this
                // claim is subtracted from `unfinished`.
                let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
                if catch_unwind(AssertUnwindSafe(|| job(task, thread))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
                finished += 1;
            }
        }
        if finished > 0 {
            self.unfinished.fetch_sub(finished, Release);
        }
    }

    fn help(&self, thread: usize) {
        let lane = &self.lanes[thread];
        while !self.closed.load(SeqCst) {
            self.work(thread);
            let idle_since = Instant::now();
            while !(0..64).any(|_| {
                lane.is_called() || {
                    std::hint::spin_loop();
                    false
                }
            }) {
                if idle_since.elapsed() > SPIN || thread >= self.open_lanes() {
                    lane.sleep(&self.closed);
                    break;
                }
            }
        }
    }
}

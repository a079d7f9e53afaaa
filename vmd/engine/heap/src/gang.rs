//! The threads that share a collection.
//!
//! The thread that stopped the world leads, and is worker 0. The others join a job when the system gets round to
//! running them, and skip one that is over by then. So a job must be complete when the leader's part returns and
//! those that joined have left; in return, a short pause never waits for a thread to wake.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
struct State {
    job: Option<Job<'static>>,
    /// Counts jobs, so that nobody joins one twice.
    round: u64,
    working: usize,
    dismissed: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    posted: Condvar,
    left: Condvar,
}

pub(crate) struct Gang {
    name: &'static str,
    size: usize,
    shared: Arc<Shared>,
    /// Started by the first job: many programs never collect.
    threads: OnceLock<Vec<JoinHandle<()>>>,
}

/// A worker that panics leaves the heap half moved and the others waiting for it.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

impl Gang {
    pub fn new(size: usize) -> Gang {
        Gang::named("GC Thread", size)
    }

    pub fn named(name: &'static str, size: usize) -> Gang {
        Gang { name, size, shared: Arc::default(), threads: OnceLock::new() }
    }

    /// The leader included.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Runs `lead` on this thread, and `help` with its index on each worker that arrives in time.
    pub fn run(&self, lead: impl FnOnce(), help: Job) {
        self.threads.get_or_init(|| {
            let start = |index| {
                let shared = self.shared.clone();
                thread::Builder::new().name(format!("{}#{index}", self.name)).spawn(move || shared.serve(index))
            };
            // With no more threads to be had, a collection is slower but still right.
            (1..self.size).map_while(|index| start(index).ok()).collect()
        });
        let _guard = AbortOnPanic;
        let mut state = self.shared.state.lock();
        // SAFETY: the job is withdrawn, and all who took it have left, before this function returns.
        state.job = Some(unsafe { std::mem::transmute::<Job, Job<'static>>(help) });
        state.round += 1;
        MutexGuard::unlocked(&mut state, || {
            self.shared.posted.notify_all();
            lead();
        });
        state.job = None;
        self.shared.left.wait_while(&mut state, |state| state.working > 0);
    }

    /// Runs `task` once for each item. The items are started in order.
    pub fn for_each<T: Sync>(&self, items: &[T], task: impl Fn(&T) + Sync) {
        let tasks = Tasks::new(items);
        let work = |_| std::iter::from_fn(|| tasks.claim()).for_each(&task);
        self.run(|| work(0), &work);
    }
}

impl Shared {
    fn serve(&self, index: usize) {
        let _guard = AbortOnPanic;
        let (mut state, mut served) = (self.state.lock(), 0);
        while !state.dismissed {
            let Some(job) = state.job.filter(|_| state.round != served) else {
                self.posted.wait(&mut state);
                continue;
            };
            served = state.round;
            state.working += 1;
            MutexGuard::unlocked(&mut state, || job(index));
            state.working -= 1;
            self.left.notify_one();
        }
    }
}

impl Drop for Gang {
    fn drop(&mut self) {
        self.shared.state.lock().dismissed = true;
        self.shared.posted.notify_all();
        for thread in self.threads.take().into_iter().flatten() {
            thread.join().expect("a worker that panics ends the process");
        }
    }
}

/// A list that is known beforehand, each item of which goes to one worker.
pub(crate) struct Tasks<'a, T> {
    items: &'a [T],
    next: AtomicUsize,
}

impl<'a, T> Tasks<'a, T> {
    pub fn new(items: &'a [T]) -> Tasks<'a, T> {
        Tasks { items, next: AtomicUsize::new(0) }
    }

    pub fn claim(&self) -> Option<&'a T> {
        self.items.get(self.next.fetch_add(1, Relaxed))
    }
}

/// Waits for another worker: by spinning at first, and then by leaving the processor to it.
pub(crate) fn wait_until(mut is_ready: impl FnMut() -> bool) {
    let mut tries = 0u64;
    while !is_ready() {
        match tries {
            ..2000 => std::hint::spin_loop(),
            2000..2020 => thread::yield_now(),
            _ => thread::sleep(Duration::from_micros(50)),
        }
        tries += 1;
    }
}

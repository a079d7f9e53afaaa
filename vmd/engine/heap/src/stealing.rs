//! Work stealing for the parallel tracers.
//!
//! A worker's stack is private, so pushing and popping cost no atomic operation. Every so often it looks at its public
//! queue, and if that is empty moves the older half of its work there, which is where the large subgraphs are. A
//! worker that runs dry empties its own queue first, and then another's.
//!
//! Only a busy worker can have anything in its queue, so the trace is over when none is busy.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use crate::gang::wait_until;
use crate::scan::Slots;

/// A worker looks at its queue once in this many steps.
const OFFER_INTERVAL: u32 = 64;

type Parcel<T> = (Vec<T>, Vec<Slots>);

/// On cache lines of its own.
#[repr(align(128))]
struct Queue<T> {
    parcel: Mutex<Option<Parcel<T>>>,
    /// A hint that saves taking the lock, under which it is written.
    stocked: AtomicBool,
}

pub(crate) struct Queues<T> {
    queues: Vec<Queue<T>>,
    /// Starts at one, for the leader, and never rises from zero.
    busy: AtomicUsize,
}

impl<T> Queues<T> {
    pub fn new(workers: usize) -> Queues<T> {
        let queue = |_| Queue { parcel: Mutex::new(None), stocked: AtomicBool::new(false) };
        Queues { queues: (0..workers).map(queue).collect(), busy: AtomicUsize::new(1) }
    }

    pub fn leader(&self) -> Work<'_, T> {
        Work { stack: Vec::with_capacity(1024), arrays: Vec::new(), shared: self, index: 0, steps: 0 }
    }

    /// `None` if the trace is over.
    pub fn join(&self, index: usize) -> Option<Work<'_, T>> {
        self.become_busy().then(|| Work { index, ..self.leader() })
    }

    fn become_busy(&self) -> bool {
        self.busy.fetch_update(SeqCst, SeqCst, |busy| (busy > 0).then_some(busy + 1)).is_ok()
    }
}

/// What one worker has yet to trace.
pub(crate) struct Work<'a, T> {
    pub stack: Vec<T>,
    /// Parts of long arrays.
    pub arrays: Vec<Slots>,
    shared: &'a Queues<T>,
    index: usize,
    steps: u32,
}

impl<T> Work<'_, T> {
    /// To be called at each step of the trace.
    #[inline(always)]
    pub fn share(&mut self) {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(OFFER_INTERVAL) {
            self.offer();
        }
    }

    #[inline(never)]
    fn offer(&mut self) {
        let queue = &self.shared.queues[self.index];
        if self.shared.queues.len() == 1 || queue.stocked.load(Relaxed) {
            return;
        }
        let mut parcel = queue.parcel.lock();
        let stack: Vec<_> = self.stack.drain(..self.stack.len() / 2).collect();
        let arrays: Vec<_> = self.arrays.iter_mut().take(4).filter_map(Slots::split_off_half).collect();
        if !stack.is_empty() || !arrays.is_empty() {
            *parcel = Some((stack, arrays));
            queue.stocked.store(true, Relaxed);
        }
    }

    fn take_from(&mut self, index: usize) -> bool {
        let queue = &self.shared.queues[index];
        if !queue.stocked.load(Relaxed) {
            return false;
        }
        let mut parcel = queue.parcel.lock();
        queue.stocked.store(false, Relaxed);
        let Some((stack, arrays)) = parcel.take() else { return false };
        self.stack.extend(stack);
        self.arrays.extend(arrays);
        true
    }

    /// Takes back what nobody has stolen. Returns whether there was any.
    pub fn take_back(&mut self) -> bool {
        self.take_from(self.index)
    }

    /// Waits for work to steal. Returns false once the trace is over.
    pub fn steal(&mut self) -> bool {
        let Queues { queues, busy } = self.shared;
        loop {
            if (0..queues.len()).any(|offset| self.take_from((self.index + offset) % queues.len())) {
                return true;
            }
            busy.fetch_sub(1, SeqCst);
            wait_until(|| busy.load(SeqCst) == 0 || queues.iter().any(|queue| queue.stocked.load(Relaxed)));
            if !self.shared.become_busy() {
                return false;
            }
        }
    }
}

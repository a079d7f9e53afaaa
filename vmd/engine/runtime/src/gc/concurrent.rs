//! The thread of a collector that works beside the program, and waiting for it.

use super::Stopped;
use crate::{Result, Thread, flags, vm};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use vmd_heap::{Address, Attempt, Cause, CmsOptions, CollectorKind, ConcurrentStep, Stall};

const STACK: usize = 256 << 10;

static HAS_THREAD: AtomicBool = AtomicBool::new(false);
/// Set and signalled when the collector may have something new to do.
static WORK: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
/// Raised and signalled when it has done something that a thread may be waiting for.
static PROGRESS: (Mutex<u64>, Condvar) = (Mutex::new(0), Condvar::new());

pub(crate) fn start_concurrent_collector(thread: &Thread) -> Result<()> {
    let name = match vm().heap.settings().collector {
        CollectorKind::Cms => "CMS Main Thread",
        CollectorKind::G1 => "G1 Main Marker",
        CollectorKind::Z => "ZDriver",
        _ => return Ok(()),
    };
    HAS_THREAD.store(true, Relaxed);
    let work = |thread: &'static Thread| loop {
        step(thread);
    };
    Thread::spawn_system(name, STACK, work)
        .or_else(|error| thread.throw(crate::java::OUT_OF_MEMORY, format!("unable to create native thread: {error}")))
}

fn step(thread: &Thread) {
    let vm = vm();
    thread.safepoint();
    // SAFETY: the thread is running, so the world cannot stop meanwhile.
    match unsafe { vm.heap.concurrent_step() } {
        ConcurrentStep::Worked => {}
        ConcurrentStep::Started(phase) => vm.events.concurrent_phase_started(phase),
        ConcurrentStep::Finished(report) => {
            vm.events.concurrent_phase_finished(&report);
            announce_progress();
        }
        ConcurrentStep::Freed => announce_progress(),
        ConcurrentStep::CycleFinished => {
            vm.events.cycle_finished();
            announce_progress();
        }
        ConcurrentStep::NeedsPause => thread.stop_the_world("ConcurrentCollectorPause", |world| {
            vm.monitors.lock().deflate_idle(world);
            // SAFETY: the world is stopped, and the host reports every root.
            unsafe { vm.heap.concurrent_pause(&mut Stopped { thread, world }) };
            announce_progress();
        }),
        ConcurrentStep::Wait(limit) => thread.blocked(|| {
            let mut has_work = WORK.0.lock();
            WORK.1.wait_while_for(&mut has_work, |has_work| !*has_work, limit);
            *has_work = false;
        }),
    }
}

/// After `G1PeriodicGCInterval` has changed.
pub fn retime_g1() {
    vm().heap.set_periodic_interval(Duration::from_millis(flags::G1_PERIODIC_GC_INTERVAL.get()));
    wake();
}

pub(super) fn wake() {
    *WORK.0.lock() = true;
    WORK.1.notify_one();
}

/// Fills in the options of CMS whose flags can change while the VM runs.
pub fn cms_timing(options: CmsOptions) -> CmsOptions {
    CmsOptions {
        wait_duration: Duration::from_millis(flags::CMS_WAIT_DURATION.get()),
        trigger_interval: flags::CMS_TRIGGER_INTERVAL.get().try_into().ok().map(Duration::from_millis),
        abortable_preclean_wait: Duration::from_millis(flags::CMS_ABORTABLE_PRECLEAN_WAIT_MILLIS.get()),
        ..options
    }
}

/// After one of those flags has changed.
pub fn retime_cms() {
    vm().heap.retime_cms(cms_timing(vm().heap.settings().cms));
    wake();
}

fn announce_progress() {
    *PROGRESS.0.lock() += 1;
    PROGRESS.1.notify_all();
}

/// Lets the collector work until `attempt` has a result.
pub(super) fn wait_for<R>(thread: &Thread, mut attempt: impl FnMut() -> Option<R>) -> R {
    loop {
        let seen = *PROGRESS.0.lock();
        if let Some(result) = attempt() {
            return result;
        } else if HAS_THREAD.load(Relaxed) {
            wake();
            thread.blocked(|| PROGRESS.1.wait_while(&mut PROGRESS.0.lock(), |count| *count == seen));
        } else {
            step(thread);
        }
    }
}

/// Asks for a concurrent cycle, and returns whether the collector has such a thing.
pub(super) fn request_cycle() -> bool {
    vm().heap.request_concurrent_cycle().then(wake).is_some()
}

/// Waits for a whole concurrent cycle, if the collector has that in the place of a full collection.
pub fn collect_concurrently(thread: &Thread, cause: Cause) -> bool {
    let Some(awaited) = vm().heap.request_cycle(cause) else { return false };
    wait_for(thread, || (vm().heap.finished_cycles() >= awaited).then_some(()));
    true
}

/// Waits for memory, and has `format` make an object of it before the next safepoint.
pub(super) fn stall<R>(thread: &Thread, mut stall: Stall, format: impl FnOnce(Address) -> R) -> Option<R> {
    let started = Instant::now();
    let object = wait_for(thread, || match stall.attempt() {
        Attempt::Allocated(memory) => Some(Some(memory)),
        Attempt::OutOfMemory => Some(None),
        Attempt::Wait => None,
    })
    .map(format);
    // Others may have been held back for this thread's sake.
    drop(stall);
    announce_progress();
    vm().events.allocation_stalled(thread, started.elapsed(), object.is_some());
    object
}

//! A timer on each thread's own CPU clock.
//!
//! One timer for the process would be simpler, but its signals merge when several processors are busy. `perf_event_open`
//! would be finer than the kernel's tick, but most containers forbid it.

use super::arch::Registers;
use super::{allocation, slots};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::c_void;
use std::time::Duration;
use std::{fs, io, mem, ptr};

struct Timer(libc::timer_t);

// SAFETY: a timer belongs to the process.
unsafe impl Send for Timer {}

struct Timers {
    period: Duration,
    /// By the kernel's thread id. `None` where the kernel gave no timer.
    threads: FxHashMap<i32, Option<Timer>>,
    missed_threads: usize,
}

/// Never held across a safepoint.
static TIMERS: Mutex<Option<Timers>> = Mutex::new(None);

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Timer {
    fn start(thread: i32, period: Duration) -> io::Result<Timer> {
        let time = |span: Duration| libc::timespec { tv_sec: span.as_secs() as _, tv_nsec: span.subsec_nanos().into() };
        // A thread that runs for half a period is then sampled half of the time.
        let first = period.mul_f64(allocation::random_fraction()).max(Duration::from_nanos(1));
        let times = libc::itimerspec { it_interval: time(period), it_value: time(first) };
        // SAFETY: a zeroed event is valid, and the pointers are to locals.
        unsafe {
            let (mut event, mut id): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
            event.sigev_notify_thread_id = thread;
            // The kernel's encoding of the clock of all of a thread's scheduled time.
            check(libc::timer_create(!thread << 3 | 6, &mut event, &mut id))?;
            let timer = Timer(id);
            check(libc::timer_settime(timer.0, 0, &times, ptr::null_mut())).map(|()| timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is this value's own.
        unsafe { libc::timer_delete(self.0) };
    }
}

impl Timers {
    fn add(&mut self, thread: i32) {
        let timer = Timer::start(thread, self.period);
        // Any other failure means that the thread has just ended.
        self.missed_threads +=
            usize::from(timer.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EAGAIN)));
        self.threads.insert(thread, timer.ok());
    }
}

extern "C" fn on_signal(_: libc::c_int, information: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes these. A timer's overruns lie where `kill` puts the sender's user id.
    let (code, overruns, context) = unsafe { ((*information).si_code, (*information).si_uid(), &*context.cast()) };
    if code == libc::SI_TIMER {
        // Timers are looked at once in a tick of the kernel, which may be several periods.
        slots::fill(Registers::of(context), overruns.saturating_add(1));
    }
}

/// The handler then stays, since a signal may still be on its way when the profile ends.
fn catch_signal() -> io::Result<()> {
    let ours = on_signal as *const () as libc::sighandler_t;
    // SAFETY: zeroed actions are valid, and the handler does only what a handler may.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(libc::SIGPROF, ptr::null(), &mut action))?;
        if ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction) {
            return Err(io::Error::other("the program or another profiler handles SIGPROF, which sampling needs"));
        }
        (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_SIGINFO | libc::SA_RESTART);
        check(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()))
    }
}

fn all_threads() -> io::Result<FxHashSet<i32>> {
    let entries = fs::read_dir("/proc/self/task")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

pub(super) fn start(period: Duration) -> io::Result<()> {
    let failed = |action: &str, error| io::Error::other(format!("cannot {action}: {error}"));
    catch_signal()?;
    all_threads().map_err(|error| failed("list the threads", error))?;
    // SAFETY: `gettid` has no preconditions.
    Timer::start(unsafe { libc::gettid() }, period).map_err(|error| failed("make a timer", error))?;
    *TIMERS.lock() = Some(Timers { period, threads: FxHashMap::default(), missed_threads: 0 });
    follow_threads();
    Ok(())
}

/// Finds the threads that never attach, such as the collector's, and frees the timers of those that have ended.
pub(super) fn follow_threads() {
    // Listed under the lock, or a thread that starts meanwhile would seem to have ended.
    let mut timers = TIMERS.lock();
    let Some((timers, live)) = timers.as_mut().zip(all_threads().ok()) else { return };
    timers.threads.retain(|thread, _| live.contains(thread));
    for thread in live {
        if !timers.threads.contains_key(&thread) {
            timers.add(thread);
        }
    }
}

/// So that even the shortest thread is sampled.
pub(crate) fn thread_started(thread: i32) {
    TIMERS.lock().iter_mut().for_each(|timers| timers.add(thread));
}

/// Gives how many threads the kernel had no timer for.
pub(super) fn stop() -> usize {
    TIMERS.lock().take().map_or(0, |timers| timers.missed_threads)
}

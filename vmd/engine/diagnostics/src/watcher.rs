//! The one thread that diagnostics always run. It refreshes the sampled counters, answers SIGQUIT, accepts attach
//! connections, and puts back the files that a cleaner of `/tmp` removed.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vmd_runtime::{Thread, flags};

use crate::attach::{self, Listener};
use crate::{counters, histogram, memory, threads};

const SAMPLE_MILLIS: i32 = 50;
const RESTORE_INTERVAL: Duration = Duration::from_secs(1);

/// An eventfd, set before the handler that writes to it is installed.
static QUIT_EVENT: AtomicI32 = AtomicI32::new(-1);
/// Whether a socket was ever opened, so that an ordinary exit need not look for one.
static LISTENED: AtomicBool = AtomicBool::new(false);
/// Held while files are created, so that none appears after [`remove_files`].
static EXITING: Mutex<bool> = Mutex::new(false);

extern "C" fn on_quit(_: libc::c_int) {
    // SAFETY: both calls are safe in a signal handler, and `errno` is put back for the code that was interrupted.
    unsafe {
        let errno = *libc::__errno_location();
        libc::eventfd_write(QUIT_EVENT.load(Relaxed), 1);
        *libc::__errno_location() = errno;
    }
}

/// Catches SIGQUIT. A signal that arrives during start-up is answered once [`start`] has been called.
pub fn catch_quit() {
    if flags::REDUCE_SIGNAL_USAGE.get() {
        return;
    }
    // SAFETY: the handler is async-signal-safe, and the set is initialised before it is used.
    unsafe {
        QUIT_EVENT.store(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK), Relaxed);
        libc::signal(libc::SIGQUIT, on_quit as *const () as libc::sighandler_t);
        // A parent JVM starts its children with the signal blocked.
        let mut quit = std::mem::zeroed();
        libc::sigemptyset(&mut quit);
        libc::sigaddset(&mut quit, libc::SIGQUIT);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &quit, std::ptr::null_mut());
    }
}

pub fn start() -> io::Result<()> {
    attach::remove_socket();
    let eager = flags::START_ATTACH_LISTENER.get() || flags::REDUCE_SIGNAL_USAGE.get();
    let listener = if eager { listen() } else { None };
    Thread::spawn_system("VM Periodic Task Thread", crate::SERVICE_STACK, move |thread| watch(thread, listener))
}

fn listen() -> Option<Listener> {
    let exiting = EXITING.lock();
    if *exiting || flags::DISABLE_ATTACH_MECHANISM.get() {
        return None;
    }
    LISTENED.store(true, Relaxed);
    Listener::open().inspect_err(|error| crate::warn(&format!("cannot open the attach socket in /tmp: {error}"))).ok()
}

fn watch(thread: &Thread, mut listener: Option<Listener>) {
    let mut restored = Instant::now();
    loop {
        let mut events = [QUIT_EVENT.load(Relaxed), listener.as_ref().map_or(-1, Listener::descriptor)]
            .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        // SAFETY: `events` has two entries. Negative descriptors are ignored.
        thread.blocked(|| unsafe { libc::poll(events.as_mut_ptr(), 2, SAMPLE_MILLIS) });
        counters::sample();
        crate::management::check_usage_thresholds();
        if let Some(Err(_)) = listener.as_ref().filter(|_| events[1].revents != 0).map(Listener::accept) {
            // Out of descriptors or threads, most likely. The client is still waiting, so do not spin on it.
            thread.blocked(|| std::thread::sleep(Duration::from_millis(SAMPLE_MILLIS as u64)));
        }
        let lost = |listener: &Option<Listener>| listener.as_ref().map(|listener| !listener.is_reachable());
        if events[0].revents != 0 {
            // SAFETY: the descriptor is the eventfd, which does not block.
            unsafe { libc::eventfd_read(events[0].fd, &mut 0) };
            if flags::DISABLE_ATTACH_MECHANISM.get() || !attach::is_requested() {
                print_dump(thread);
            } else if lost(&listener) != Some(false) {
                listener = listen();
            }
        }
        if restored.elapsed() >= RESTORE_INTERVAL {
            restored = Instant::now();
            if lost(&listener) == Some(true) {
                listener = listen();
            }
            if let exiting = EXITING.lock()
                && !*exiting
            {
                counters::restore_file();
            }
        }
    }
}

/// What SIGQUIT prints.
pub fn print_dump(thread: &Thread) {
    let style = threads::Style { synchronizers: flags::PRINT_CONCURRENT_LOCKS.get(), extended: false };
    let mut text = format!("{}Heap\n{}\n", threads::dump(thread, style), memory::summary());
    if flags::PRINT_CLASS_HISTOGRAM.get() {
        text += &histogram::take(thread, true);
    }
    thread.blocked(|| crate::print(&text));
}

pub fn remove_files() {
    *EXITING.lock() = true;
    remove_files_now();
}

/// For a crash, which must not wait for a lock.
pub fn remove_files_now() {
    counters::remove_file();
    if LISTENED.load(Relaxed) {
        attach::remove_socket();
    }
}

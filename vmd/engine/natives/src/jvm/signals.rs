//! Signals that Java code handles. The handler writes the signal's number to a pipe, and the "Signal Dispatcher"
//! thread passes it to `jdk.internal.misc.Signal`, whose own handlers run the shutdown hooks.

use libc::{SIG_ERR, SIG_IGN, c_int, sighandler_t};
use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::sync::{OnceLock, mpsc};
use std::{mem, ptr};
use vmd_runtime::foreign::CText;
use vmd_runtime::jdk::{self, KnownClass, KnownMethod};
use vmd_runtime::{Thread, exceptions, flags};

static SIGNAL: KnownClass = KnownClass::new("jdk/internal/misc/Signal");
static DISPATCH: KnownMethod = SIGNAL.method("dispatch", "(I)V");

/// What the class library passes, and expects back, in place of the address of [`forward`].
const JAVA_HANDLER: sighandler_t = 2;
const SHUTDOWN: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];
const KEPT_BY_THE_VM: [c_int; 5] = [libc::SIGQUIT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
const DISPATCHER: &str = "Signal Dispatcher";
const DISPATCHER_PRIORITY: i32 = 9;
const DISPATCHER_STACK: usize = 256 << 10;

/// The pipe's writing end; `None` if the dispatcher could not be started.
static PIPE: OnceLock<Option<c_int>> = OnceLock::new();

extern "C" fn forward(signal: c_int) {
    if let Some(Some(pipe)) = PIPE.get() {
        // SAFETY: `write` may be called in a handler, provided that `errno` is put back.
        unsafe {
            let errno = *libc::__errno_location();
            libc::write(*pipe, [signal as u8].as_ptr().cast(), 1);
            *libc::__errno_location() = errno;
        }
    }
}

fn start_dispatcher() -> io::Result<c_int> {
    let (mut reader, writer) = io::pipe()?;
    let (ready, await_ready) = mpsc::channel();
    Thread::spawn_system(DISPATCHER, DISPATCHER_STACK, move |thread| {
        if thread.create_object(Some(DISPATCHER), None, true).is_err() {
            return;
        }
        thread.object().inspect(|object| object.set(&jdk::thread::PRIORITY, DISPATCHER_PRIORITY));
        let _ = ready.send(());
        let mut signal = [0];
        while thread.blocked(|| reader.read_exact(&mut signal)).is_ok() {
            thread.scope(|| dispatch(thread, signal[0].into()));
        }
    })?;
    await_ready.recv().map_err(io::Error::other)?;
    let pipe = writer.into_raw_fd();
    // SAFETY: the descriptor is open. A handler must not wait for room in the pipe.
    unsafe { libc::fcntl(pipe, libc::F_SETFL, libc::O_NONBLOCK) };
    Ok(pipe)
}

fn dispatch(thread: &Thread, signal: c_int) {
    if DISPATCH.call(thread, &[signal.into()]).is_err()
        && let Some(exception) = thread.take_exception()
    {
        eprintln!("vmd-java: cannot dispatch signal {signal}: {}", exceptions::describe(thread, exception));
    }
}

/// Installs `handler`, if there is one, and gives the previous one.
fn exchange(signal: c_int, handler: Option<sighandler_t>) -> sighandler_t {
    // SAFETY: zeroed actions are valid, and the handler is ours or one that was installed before.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = (mem::zeroed(), mem::zeroed());
        new.sa_sigaction = handler.unwrap_or_default();
        new.sa_flags = libc::SA_RESTART;
        let new = if handler.is_some() { &raw const new } else { ptr::null() };
        if libc::sigaction(signal, new, &mut old) == 0 { old.sa_sigaction } else { SIG_ERR }
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RegisterSignal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if KEPT_BY_THE_VM.contains(&signal) || SHUTDOWN.contains(&signal) && flags::REDUCE_SIGNAL_USAGE.get() {
        return SIG_ERR;
    } else if SHUTDOWN.contains(&signal) && exchange(signal, None) == SIG_IGN {
        return SIG_IGN; // as under nohup
    } else if PIPE.get_or_init(|| start_dispatcher().ok()).is_none() {
        return SIG_ERR;
    }
    let forward = forward as *const () as sighandler_t;
    let previous = exchange(signal, Some(if handler == JAVA_HANDLER { forward } else { handler }));
    if previous == forward { JAVA_HANDLER } else { previous }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RaiseSignal(signal: c_int) -> bool {
    let refused = match flags::REDUCE_SIGNAL_USAGE.get() {
        true => SHUTDOWN.contains(&signal) || signal == libc::SIGQUIT,
        false => SHUTDOWN.contains(&signal) && exchange(signal, None) == SIG_IGN,
    };
    // SAFETY: `raise` has no preconditions.
    !refused && unsafe { libc::raise(signal) } == 0
}

/// Takes the name without `SIG`, and gives -1 for an unknown one.
#[unsafe(no_mangle)]
extern "C" fn JVM_FindSignal(name: CText) -> c_int {
    macro_rules! named {
        ($($signal:ident)*) => { [$((stringify!($signal), libc::$signal)),*] };
    }
    let signals = named!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGIOT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
        SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF
        SIGWINCH SIGIO SIGPOLL SIGPWR SIGSYS
    );
    signals.iter().find(|(known, _)| known.as_bytes().get(3..) == name.get()).map_or(-1, |(_, number)| *number)
}

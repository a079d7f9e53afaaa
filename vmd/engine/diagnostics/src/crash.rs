//! The report of a fatal signal or a panic. The process then dies by a signal, so that it can dump core.
//!
//! Nothing here is async-signal-safe, and the VM is in an unknown state. So the first line is written before anything
//! risky is tried, and a second fault or an alarm ends an attempt that goes wrong.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{Cursor, Write};
use std::ops::ControlFlow;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use vmd_runtime::{Thread, flags, try_vm};

const FATAL_SIGNALS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGTRAP, "SIGTRAP"),
];
const MAX_FRAMES: usize = 100;
const REPORT_STACK: usize = 1 << 20;
const PATIENCE_SECONDS: u32 = 10;

/// The id of the thread that is writing the report.
static REPORTER: AtomicI32 = AtomicI32::new(0);

pub fn install() {
    std::panic::set_hook(Box::new(|panic| match vmd_runtime::compiled::SURVIVES_PANIC.get() {
        true => eprintln!("vmd-java: warning: a method stays interpreted, because the compiler {panic}"),
        false => abort(&format!("Internal error: {panic}")),
    }));
    for (signal, _) in FATAL_SIGNALS {
        handle(signal, on_fault as *const () as usize);
    }
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        handle(signal, on_failed_write as *const () as usize);
    }
}

/// The write fails with an error, which is enough. Unlike `SIG_IGN`, a handler is not inherited by child processes.
extern "C" fn on_failed_write(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}

fn handle(signal: c_int, handler: usize) {
    // SAFETY: a zeroed `sigaction` is valid, and the handlers here take the three arguments of `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_RESTART;
        if signal == libc::SIGSEGV {
            // Native code may have run out of stack. Rust gives each of its threads a small second one.
            action.sa_flags |= libc::SA_ONSTACK;
        }
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` and `ucontext_t`.
    let (address, pc) = unsafe {
        if signal == libc::SIGBUS && vmd_natives::recover_from_bus_error(context) {
            return;
        }
        let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        ((*info).si_addr().addr(), registers[libc::REG_RIP as usize] as usize)
    };
    let name = FATAL_SIGNALS.iter().find(|known| known.0 == signal).map_or("signal", |known| known.1);
    vmd_natives::on_new_stack(REPORT_STACK, &mut || {
        let mut line = Cursor::new([0; 128]);
        let _ = write!(line, "{name} ({signal:#x}) at pc={pc:#018x}, address={address:#018x}");
        report(str::from_utf8(&line.get_ref()[..line.position() as usize]).unwrap_or(name), Some(pc));
    });
    // SAFETY: with the default action back, the signal ends the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

extern "C" fn on_alarm(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    std::process::abort();
}

pub fn abort(cause: &str) -> ! {
    report(cause, None);
    std::process::abort()
}

fn report(cause: &str, pc: Option<usize>) {
    // SAFETY: `gettid` has no preconditions.
    let (pid, tid) = (std::process::id(), unsafe { libc::gettid() });
    match REPORTER.compare_exchange(0, tid, SeqCst, SeqCst) {
        Ok(_) => {}
        Err(reporter) if reporter == tid => return,
        Err(_) => loop {
            std::thread::park();
        },
    }
    handle(libc::SIGALRM, on_alarm as *const () as usize);
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(PATIENCE_SECONDS) };
    let heading =
        format_args!("#\n# A fatal error has been detected by vmd-java:\n#\n#  {cause}, pid={pid}, tid={tid}\n#\n");
    let _ = std::io::stderr().write_fmt(heading);

    let path = flags::ERROR_FILE.get().unwrap_or("hs_err_pid%p.log".into()).replace("%p", &pid.to_string());
    let mut file = File::create(&path).and_then(|mut file| file.write_fmt(heading).map(|()| file));
    let _ = match &file {
        Ok(_) => writeln!(std::io::stderr(), "# This report is saved as {path}"),
        Err(error) => writeln!(std::io::stderr(), "# This report could not be saved as {path}: {error}"),
    };
    let mut line = |text: String| {
        let _ = writeln!(std::io::stderr(), "{text}");
        let _ = file.as_mut().map(|file| writeln!(file, "{text}"));
    };
    pc.into_iter().for_each(|pc| line(format!("# Problematic frame: {}", locate(pc))));
    let Some(vm) = try_vm() else { return crate::watcher::remove_files_now() };
    line(format!("# VM: {} ({})", crate::property("java.vm.version"), crate::property("java.vm.info")));
    line(format!("# Command line: {} {}", vm.options.vm_arguments.join(" "), crate::property("sun.java.command")));
    crate::watcher::remove_files_now();
    if let Some(thread) = Thread::try_current() {
        line("\nJava frames:".into());
        let mut count = 0;
        thread.walk(|frame| {
            line(crate::threads::frame_line(frame.method, frame.bci));
            count += 1;
            if count < MAX_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }
    let frames = std::backtrace::Backtrace::force_capture().to_string();
    // A frame takes two lines at most.
    line(format!("\nNative frames:\n{}", Vec::from_iter(frames.lines().take(2 * MAX_FRAMES)).join("\n")));
    if let Some(commands) = flags::ON_ERROR.get() {
        // SAFETY: `alarm` has no preconditions. A command such as `gcore` may take long.
        unsafe { libc::alarm(0) };
        run_commands("OnError", &commands);
    }
}

/// Runs each line of the value of `flag` in a shell, and waits for it.
pub(crate) fn run_commands(flag: &str, commands: &str) {
    crate::print(&format!("# -XX:{flag}=\"{commands}\"\n"));
    for command in commands.replace("%p", &std::process::id().to_string()).lines() {
        crate::print(&format!("#   Executing /bin/sh -c \"{command}\"...\n"));
        if let Err(error) = Command::new("/bin/sh").args(["-c", command]).status() {
            crate::warn(&format!("cannot run /bin/sh: {error}"));
        }
    }
}

/// The library that holds `pc`, and the offset in it.
fn locate(pc: usize) -> String {
    // SAFETY: a zeroed `Dl_info` is valid, and on success its file name is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(pc as *const c_void, &mut found) == 0 {
            return "compiled Java code, or no code at all".into();
        }
        format!("{}+{:#x}", CStr::from_ptr(found.dli_fname).to_string_lossy(), pc - found.dli_fbase.addr())
    }
}

//! What the flags ask for at the first `OutOfMemoryError`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use vmd_runtime::{Thread, flags, vm};

use crate::{heap_dump, print};

static HAPPENED: AtomicBool = AtomicBool::new(false);

pub fn react(thread: &Thread, message: &str) {
    if HAPPENED.swap(true, Relaxed) {
        return;
    }
    let error = format!("java.lang.OutOfMemoryError: {message}");
    if flags::HEAP_DUMP_ON_OUT_OF_MEMORY_ERROR.get() {
        print(&format!("{error}\n"));
        // The program waits, since it would probably exit, or be killed, before a snapshot was written.
        thread.stop_the_world("HeapDumper", |world| heap_dump::automatic(|dump| dump.write_stopped(thread, world)));
    }
    if let Some(commands) = flags::ON_OUT_OF_MEMORY_ERROR.get() {
        print(&format!("#\n# {error}\n"));
        thread.blocked(|| crate::crash::run_commands("OnOutOfMemoryError", &commands));
    }
    if flags::CRASH_ON_OUT_OF_MEMORY_ERROR.get() {
        print(&format!("Aborting due to {error}\n"));
        crate::crash::abort(&error);
    }
    if flags::EXIT_ON_OUT_OF_MEMORY_ERROR.get() {
        print(&format!("Terminating due to {error}\n"));
        vm().halt(thread, 3);
    }
}

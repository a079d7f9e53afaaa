//! The one VM of the process.

use crate::classes::{BootPath, Constraints, Image, InitializationLock, Module};
use crate::compiled::Compiler;
use crate::handles::{GlobalPool, Root};
use crate::jdk;
use crate::options::Options;
use crate::threads::Registry;
use crate::threads::monitor::Monitors;
use crate::{ClassRef, Events, LoaderRef, Natives, Thread, gc, linking, strings};
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::{Instant, SystemTime};
use vmd_heap::Heap;

/// Counts of classes that came from class files. Relaxed: they are only reported.
#[derive(Default)]
pub struct ClassCounts {
    pub loaded: AtomicU64,
    pub unloaded: AtomicU64,
    pub loaded_bytes: AtomicU64,
    pub unloaded_bytes: AtomicU64,
    pub initialized: AtomicU64,
    /// Time spent defining and verifying.
    pub nanos: AtomicU64,
}

/// Objects that the VM keeps for good.
#[derive(Default)]
pub struct Roots {
    pub system_group: Root,
    pub main_group: Root,
    /// `OutOfMemoryError`s made while there was memory.
    pub(crate) memory_errors: Root,
}

/// No thread keeps any of these locks across a safepoint.
pub struct Vm {
    pub options: Options,
    pub heap: Heap,
    pub threads: Registry,
    pub boot_loader: LoaderRef,
    pub java_base: &'static Module,
    pub globals: GlobalPool,
    /// Cleared with phantom strength.
    pub weak_globals: GlobalPool,
    pub roots: Roots,
    pub class_counts: ClassCounts,
    pub started: Instant,
    pub started_at: SystemTime,
    pub natives: &'static dyn Natives,
    pub events: &'static dyn Events,
    pub compiler: Option<&'static dyn Compiler>,
    pub(crate) collections: gc::Collections,
    pub image: Image,
    pub(crate) boot_path: BootPath,
    pub(crate) classes: Mutex<Vec<ClassRef>>,
    pub(crate) loaders: Mutex<Vec<LoaderRef>>,
    pub(crate) primitives: OnceLock<Vec<ClassRef>>,
    pub(crate) mirror_class: OnceLock<ClassRef>,
    pub(crate) constraints: Mutex<Constraints>,
    pub(crate) initialization: InitializationLock,
    pub(crate) monitors: Mutex<Monitors>,
    pub(crate) strings: Mutex<strings::Table>,
    pub(crate) linkers: Mutex<linking::Linkers>,
}

pub(crate) static VM: OnceLock<Vm> = OnceLock::new();

#[inline(always)]
pub fn vm() -> &'static Vm {
    VM.get().expect("the VM has not been created")
}

pub fn try_vm() -> Option<&'static Vm> {
    VM.get()
}

impl Vm {
    /// Every class, arrays and primitives included. Those that can be unloaded are valid until the next safepoint.
    pub fn all_classes(&self) -> Vec<ClassRef> {
        self.classes.lock().clone()
    }

    /// The classes that came from class files, likewise valid, without those that lost a race for their name.
    pub fn defined_classes(&self) -> Vec<ClassRef> {
        let mut classes = self.all_classes();
        classes.retain(|&class| class.is_hidden || class.loader.find_loaded(class.name) == Some(class));
        classes
    }

    pub fn append_to_boot_path(&self, path: std::path::PathBuf) {
        self.boot_path.append(path);
    }

    /// Every loader, the boot loader first. The custom ones are valid until the next safepoint.
    pub fn all_loaders(&self) -> Vec<LoaderRef> {
        self.loaders.lock().clone()
    }

    /// Ends the main thread, waits for the other non-daemon threads and runs the shutdown hooks.
    /// A pending exception is reported as uncaught.
    pub fn shut_down(&self, thread: &Thread) {
        thread.end();
        // Each step is worth trying even when memory has run out, and nobody is left to catch what they throw.
        let _ = thread.create_object(Some("DestroyJavaVM"), self.roots.main_group.get(), false);
        thread.clear_exception();
        thread.await_other_threads();
        let _ = jdk::SHUT_DOWN.call(thread, &[]);
        thread.clear_exception();
    }

    /// Ends the process, without running shutdown hooks.
    pub fn halt(&self, thread: &Thread, status: i32) -> ! {
        self.events.exiting(thread);
        // With the world stopped, no Java code can call into a library whose destructors have run.
        thread.stop_the_world("Exit", |_| std::process::exit(status))
    }
}

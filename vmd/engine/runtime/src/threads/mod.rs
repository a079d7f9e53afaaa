//! Java threads: one OS thread each.

mod blocking;
mod futex;
mod life;
pub mod monitor;
mod safepoint;

pub use life::{Registry, ThreadCounts};
pub use safepoint::World;

use crate::frames::{Frame, HeldLock};
use crate::handles::LocalHandles;
use crate::region::Region;
use crate::{ClassRef, Handle, LoaderRef};
use futex::Permit;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use vmd_heap::{ObjRef, Tlab};

/// The values of `java.lang.Thread.threadStatus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    New = 0,
    Runnable = 0x5,
    Sleeping = 0xe1,
    Waiting = 0x191,
    TimedWaiting = 0x1a1,
    Parked = 0x291,
    TimedParked = 0x2a1,
    Blocked = 0x401,
    Terminated = 0x2,
}

/// How often and how long a thread has been held up in one way.
#[derive(Default)]
pub struct Delays {
    pub count: AtomicU64,
    pub nanos: AtomicU64,
}

/// A thread attached to the VM. Its address is also its `JNIEnv*`.
///
/// These records are reused but never freed, so a stale pointer to one can at worst cause a spurious wake-up.
/// The `Cell`s belong to the thread itself, and to whoever has stopped the world.
#[repr(C)]
pub struct Thread {
    /// JNI's function table.
    pub jni_table: Cell<*const c_void>,
    /// See [`safepoint`]. Written by the thread and by whoever stops the world.
    poll_word: AtomicU32,
    /// What an object's lock word holds when this thread has entered it once.
    pub lock_word: u32,
    pub(crate) pending_exception: Cell<Option<ObjRef>>,
    pub(crate) top_frame: Cell<*mut Frame>,
    /// Java code may not run with the native stack pointer below this.
    native_limit: Cell<usize>,
    object: Cell<Option<ObjRef>>,
    pub(crate) tlab: UnsafeCell<Tlab>,
    /// What the runtime has just made for compiled code.
    pub(crate) compiled_result: Cell<u64>,
    /// The frame pointer of the newest call into compiled code that has not returned, or 0.
    pub(crate) compiled_entry: Cell<usize>,
    /// Where the next interpreter activation may start, and how far frames may reach.
    pub(crate) free_slot: Cell<*mut u64>,
    pub(crate) slot_limit: Cell<*mut u64>,
    pub(crate) handles: LocalHandles,
    /// The monitors that interpreted and native frames hold, oldest first.
    pub(crate) locks: RefCell<Vec<HeldLock>>,
    /// The classes whose supertypes this thread is loading, to detect circles.
    pub(crate) defining: RefCell<Vec<(LoaderRef, &'static [u8])>>,
    /// The class whose initialisation by another thread this one is waiting for.
    pub awaited_class: Cell<Option<ClassRef>>,
    pub defined_classes: Cell<u64>,
    pub(crate) hash_state: Cell<u64>,
    /// Set while the thread makes an `OutOfMemoryError`: an allocation then fails rather than collects again.
    pub(crate) short_of_memory: Cell<bool>,
    pub(crate) allocations_since_stress: Cell<u64>,
    pub(crate) next_sample: Cell<crate::sampling::NextSample>,
    critical_depth: Cell<u32>,
    async_exception: Cell<Option<ObjRef>>,
    waiting_on: Cell<Option<ObjRef>>,
    waiting_since: Cell<Option<(Instant, bool)>>,
    /// Written by the thread, and by a notifier that holds the monitor it waits on.
    status: AtomicU32,
    notified: AtomicBool,
    /// Ends `wait` and `sleep`.
    wakeup: Permit,
    /// `LockSupport`'s permit.
    parking: Permit,
    os_id: AtomicI32,
    daemon: Cell<bool>,
    system_name: Cell<Option<&'static str>>,
    started: Cell<Instant>,
    slots: RefCell<Option<Region>>,
    /// The bounds of the native stack and of `slots`.
    stacks: [Cell<(usize, usize)>; 2],
    pub blocked_on_monitors: Delays,
    pub waited: Delays,
    pub jni: crate::foreign::JniState,
}

// SAFETY: other threads use only the atomics, except while the world is stopped; `set_status` also reads `object`,
// which changes only then.
unsafe impl Sync for Thread {}

/// Where compiled code finds a thread's fields.
pub mod offsets {
    use super::{Thread, offset_of};

    pub const POLL_WORD: usize = offset_of!(Thread, poll_word);
    pub const LOCK_WORD: usize = offset_of!(Thread, lock_word);
    pub const PENDING_EXCEPTION: usize = offset_of!(Thread, pending_exception);
    pub const TOP_FRAME: usize = offset_of!(Thread, top_frame);
    pub const NATIVE_LIMIT: usize = offset_of!(Thread, native_limit);
    pub const OBJECT: usize = offset_of!(Thread, object);
    pub const TLAB: usize = offset_of!(Thread, tlab);
}

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

impl Thread {
    fn new(id: u32) -> Thread {
        Thread {
            jni_table: Cell::new(ptr::null()),
            poll_word: AtomicU32::new(safepoint::SAFE),
            lock_word: id << monitor::OWNER_SHIFT,
            pending_exception: Cell::default(),
            top_frame: Cell::default(),
            native_limit: Cell::default(),
            object: Cell::default(),
            tlab: UnsafeCell::default(),
            compiled_result: Cell::default(),
            compiled_entry: Cell::default(),
            free_slot: Cell::default(),
            slot_limit: Cell::default(),
            handles: LocalHandles::default(),
            locks: RefCell::default(),
            defining: RefCell::default(),
            awaited_class: Cell::default(),
            defined_classes: Cell::default(),
            hash_state: Cell::new(u64::from(id).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            short_of_memory: Cell::default(),
            allocations_since_stress: Cell::default(),
            next_sample: Cell::default(),
            critical_depth: Cell::default(),
            async_exception: Cell::default(),
            waiting_on: Cell::default(),
            waiting_since: Cell::default(),
            status: AtomicU32::default(),
            notified: AtomicBool::default(),
            wakeup: Permit::default(),
            parking: Permit::default(),
            os_id: AtomicI32::default(),
            daemon: Cell::default(),
            system_name: Cell::default(),
            started: Cell::new(Instant::now()),
            slots: RefCell::default(),
            stacks: Default::default(),
            blocked_on_monitors: Delays::default(),
            waited: Delays::default(),
            jni: Default::default(),
        }
    }

    #[inline]
    pub fn try_current() -> Option<&'static Thread> {
        CURRENT.get()
    }

    #[inline]
    pub fn current() -> &'static Thread {
        CURRENT.get().expect("this OS thread is not attached to the VM")
    }

    pub fn forever(&self) -> &'static Thread {
        // SAFETY: thread records are never freed.
        unsafe { &*ptr::from_ref(self) }
    }

    /// A small number, unique among live threads.
    pub fn id(&self) -> u32 {
        self.lock_word >> monitor::OWNER_SHIFT
    }

    /// The kernel's thread id, which `top -H` shows and thread dumps call `nid`.
    pub fn os_id(&self) -> i32 {
        self.os_id.load(Relaxed)
    }

    /// The `java.lang.Thread`, as a handle that lasts as long as the thread. The VM's own threads have none.
    pub fn object(&self) -> Option<Handle> {
        // SAFETY: the cell is one of this thread's roots.
        unsafe { Handle::of_root(self.object.as_ptr()) }
    }

    /// The object whose monitor the thread is trying to enter or is waiting on.
    pub fn waiting_on(&self, _: &World) -> Option<ObjRef> {
        self.waiting_on.get()
    }

    /// The name of a thread that the VM started for itself.
    pub fn system_name(&self) -> Option<&'static str> {
        self.system_name.get()
    }

    pub fn is_daemon(&self) -> bool {
        self.daemon.get()
    }

    pub fn age(&self) -> Duration {
        self.started.get().elapsed()
    }

    /// The processor time used so far, with or without time in the kernel.
    pub fn cpu_time(&self, with_system: bool) -> Option<Duration> {
        // The kernel's encoding of a per-thread clock: 6 counts all scheduled time, 5 user time.
        let clock = !self.os_id() << 3 | if with_system { 6 } else { 5 };
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is writable.
        let known = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
        known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Bytes allocated in the Java heap. Approximate unless the caller is this thread or has stopped the world.
    pub fn allocated_bytes(&self) -> u64 {
        // SAFETY: the buffer's counters are plain words, which are only read here.
        unsafe { (*self.tlab.get()).allocated_bytes() }
    }

    #[inline(always)]
    pub fn native_stack_is_low(&self) -> bool {
        crate::arch::stack_pointer() < self.native_limit.get()
    }

    /// The native stack, and the interpreter's.
    pub(crate) fn stacks(&self) -> [std::ops::Range<usize>; 2] {
        self.stacks.each_ref().map(Cell::get).map(|(start, end)| start..end)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.poll_word.load(Relaxed) & safepoint::SAFE == 0
    }

    pub(crate) fn outline() -> crate::outline::Entries {
        let [top, end, bytes] = LocalHandles::OUTLINE;
        vec![
            ("threads", crate::vm().threads.live_list_address()),
            ("thread_poll_word", offsets::POLL_WORD),
            ("thread_is_safe", safepoint::SAFE as usize),
            ("thread_lock_word", offsets::LOCK_WORD),
            ("thread_top_frame", offsets::TOP_FRAME),
            ("thread_object", offsets::OBJECT),
            ("thread_waiting_on", offset_of!(Thread, waiting_on)),
            ("thread_status", offset_of!(Thread, status)),
            ("thread_os_id", offset_of!(Thread, os_id)),
            ("thread_system_name", offset_of!(Thread, system_name)),
            ("thread_handles_top", offset_of!(Thread, handles) + top),
            ("thread_handles_end", offset_of!(Thread, handles) + end),
            ("thread_handles_size", bytes),
        ]
    }

    /// The references that the record itself holds.
    pub(crate) fn own_roots(&self) -> [&Cell<Option<ObjRef>>; 4] {
        [&self.object, &self.pending_exception, &self.async_exception, &self.waiting_on]
    }
}

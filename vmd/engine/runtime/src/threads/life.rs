//! Starting, attaching and ending threads, and the list of live ones.

use super::safepoint::SAFE;
use super::{CURRENT, Status, Thread, futex};
use crate::exceptions::java;
use crate::jdk::{self, thread as fields};
use crate::region::Region;
use crate::{Handle, Result, Value, flags, strings, vm};
use parking_lot::{Mutex, MutexGuard};
use std::ffi::CString;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;
use std::{io, mem, ptr};

/// Native stack kept back from Java code, for the VM itself (collections run here) and for native libraries.
const NATIVE_RESERVE: usize = 192 << 10;
/// Interpreter stack beyond the limit, where deoptimisation may always rebuild its frames.
const SLOT_RESERVE: usize = 1 << 20;
const SMALLEST_STACK: usize = 128 << 10;
const NORMAL_PRIORITY: i32 = 5;

#[derive(Default)]
pub(crate) struct List {
    pub live: Vec<&'static Thread>,
    spare: Vec<&'static Thread>,
}

/// Counts of the threads that Java code can see.
#[derive(Default)]
pub struct ThreadCounts {
    pub started: AtomicU64,
    pub live: AtomicU64,
    pub daemons: AtomicU64,
    pub peak: AtomicU64,
}

#[derive(Default)]
pub struct Registry {
    list: Mutex<List>,
    /// The VM ends when this reaches 0; also the word that `await_other_threads` sleeps on.
    non_daemons: AtomicU32,
    pub counts: ThreadCounts,
}

impl Registry {
    pub(super) fn live_list_address(&self) -> usize {
        self.list.data_ptr().addr() + mem::offset_of!(List, live)
    }

    /// The holder of this lock is the only thread that can stop the world.
    pub(crate) fn lock(&self, thread: &Thread) -> MutexGuard<'_, List> {
        self.list.try_lock().unwrap_or_else(|| thread.blocked(|| self.list.lock()))
    }

    /// Shows the live threads, none of which can end meanwhile. `inspect` must not allocate or run Java code.
    pub fn with_live<R>(&self, thread: &Thread, inspect: impl FnOnce(&[&'static Thread]) -> R) -> R {
        inspect(&self.lock(thread).live)
    }

    /// Enters a record in the list, in the safe state, for an OS thread to adopt.
    fn enrol(list: &mut List, stack_bytes: usize) -> io::Result<&'static Thread> {
        let slots = Region::reserve(stack_bytes + SLOT_RESERVE)?;
        let handles = crate::handles::LocalHandles::reserve()?;
        let id = list.live.len() as u32 + 1;
        let thread = list.spare.pop().unwrap_or_else(|| Box::leak(Box::new(Thread::new(id))));
        thread.free_slot.set(slots.start());
        thread.slot_limit.set(slots.start::<u64>().wrapping_add(stack_bytes / 8));
        thread.stacks[1].set((slots.start::<u8>().addr(), slots.end::<u8>().addr()));
        thread.next_sample.take();
        thread.slots.replace(Some(slots));
        thread.handles.install(Some(handles));
        thread.jni_table.set(vm().natives.jni_table());
        thread.poll_word.store(SAFE, SeqCst);
        thread.started.set(Instant::now());
        thread.os_id.store(0, Relaxed);
        thread.status.store(Status::Runnable as u32, Relaxed);
        thread.daemon.set(true);
        thread.system_name.set(None);
        thread.parking.try_take();
        for delays in [&thread.blocked_on_monitors, &thread.waited] {
            delays.count.store(0, Relaxed);
            delays.nanos.store(0, Relaxed);
        }
        list.live.push(thread);
        Ok(thread)
    }

    fn strike(list: &mut List, thread: &Thread) {
        list.live.retain(|other| !ptr::eq(*other, thread));
        thread.own_roots().into_iter().for_each(|root| root.set(None));
        // SAFETY: the thread has stopped allocating, and holding the list keeps collections away.
        let tlab = unsafe { &mut *thread.tlab.get() };
        tlab.retire();
        *tlab = Default::default();
        thread.handles.install(None);
        thread.slots.replace(None);
        thread.locks.borrow_mut().clear();
        list.spare.push(thread.forever());
    }

    fn count_in(&self, daemon: bool) {
        self.counts.started.fetch_add(1, Relaxed);
        self.counts.live.fetch_add(1, Relaxed);
        if daemon {
            self.counts.daemons.fetch_add(1, Relaxed);
        } else {
            self.non_daemons.fetch_add(1, SeqCst);
        }
    }

    /// Apart from `count_in`, since a thread that then fails to start is no part of a peak.
    fn note_peak(&self) {
        self.counts.peak.fetch_max(self.counts.live.load(Relaxed), Relaxed);
    }

    fn count_out(&self, daemon: bool) {
        self.counts.live.fetch_sub(1, Relaxed);
        if daemon {
            self.counts.daemons.fetch_sub(1, Relaxed);
        } else {
            self.non_daemons.fetch_sub(1, SeqCst);
            futex::wake(&self.non_daemons, i32::MAX);
        }
    }
}

/// A call between compiled and interpreted code takes several times the stack that HotSpot needs for it, and a recursion
/// that fits there must fit here however its methods are split between the two.
fn native_stack_for(stack_bytes: usize) -> usize {
    stack_bytes + stack_bytes.min(32 << 20) * 3 + NATIVE_RESERVE
}

fn default_stack_bytes() -> usize {
    match flags::THREAD_STACK_SIZE.get() as usize {
        0 => 1 << 20,
        kilobytes => (kilobytes << 10).max(SMALLEST_STACK),
    }
}

/// The lowest address of the calling thread's stack, and its end.
fn stack_bounds() -> (usize, usize) {
    let (mut floor, mut bytes) = (ptr::null_mut(), 0);
    // SAFETY: `pthread_getattr_np` initialises the attributes, which are destroyed after their one use.
    unsafe {
        let mut attributes = mem::zeroed();
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
        libc::pthread_attr_getstack(&attributes, &mut floor, &mut bytes);
        libc::pthread_attr_destroy(&mut attributes);
    }
    (floor as usize, floor as usize + bytes)
}

impl Thread {
    /// The native stack that an OS thread needs to give Java code its `-Xss`.
    pub fn native_stack_bytes() -> usize {
        native_stack_for(default_stack_bytes())
    }

    /// The live thread behind a `java.lang.Thread`.
    pub fn of(object: Handle) -> Option<&'static Thread> {
        // SAFETY: only `bind` and `end` write the field, and thread records are never freed.
        unsafe { (object.get::<i64>(&fields::RECORD) as *const Thread).as_ref() }
    }

    /// Names the calling OS thread, for `top -H`.
    pub fn set_os_name(name: &str) {
        if let Ok(name) = CString::new(&name[..name.floor_char_boundary(15)]) {
            // SAFETY: the name is terminated and fits the kernel's 16 bytes.
            unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        }
    }

    /// Makes this record the calling OS thread's, which starts running.
    fn adopt(&'static self) {
        CURRENT.set(Some(self));
        // SAFETY: `gettid` has no preconditions.
        self.os_id.store(unsafe { libc::gettid() }, Relaxed);
        let (floor, end) = stack_bounds();
        self.stacks[0].set((floor, end));
        // SAFETY: only advice. A huge page would make a shallow stack cost 2 MB.
        unsafe { libc::madvise(floor as *mut _, end - floor, libc::MADV_NOHUGEPAGE) };
        crate::sampling::thread_started(self.os_id());
        self.native_limit.set(floor + NATIVE_RESERVE.min((crate::arch::stack_pointer() - floor) * 3 / 4));
        self.turn_running();
    }

    /// Attaches the calling OS thread, which returns running and has no `java.lang.Thread` yet.
    pub fn attach() -> io::Result<&'static Thread> {
        let thread = Registry::enrol(&mut vm().threads.list.lock(), default_stack_bytes())?;
        thread.adopt();
        Ok(thread)
    }

    fn bind(&self, object: Handle, daemon: bool) {
        // SAFETY: the reference goes straight into a root.
        self.object.set(Some(unsafe { object.raw() }));
        object.set(&fields::RECORD, ptr::from_ref(self) as i64);
        self.daemon.set(daemon);
        self.set_status(Status::Runnable);
        vm().threads.count_in(daemon);
    }

    /// Gives an attached thread its `java.lang.Thread`, in `group` or else the system group.
    pub fn create_object(&self, name: Option<&str>, group: Option<Handle>, daemon: bool) -> Result<()> {
        let group = group.or_else(|| vm().roots.system_group.get());
        self.construct_object(name, group, daemon)?;
        fields::GROUP_ADD.call(self, &[group.into(), self.object().into()]).map(drop)
    }

    pub(crate) fn construct_object(&self, name: Option<&str>, group: Option<Handle>, daemon: bool) -> Result<()> {
        self.scope(|| {
            let object = self.new_instance(jdk::THREAD.initialized(self)?)?;
            // The constructor copies from the current thread, which is the one being made.
            object.set(&fields::PRIORITY, NORMAL_PRIORITY);
            self.bind(object, daemon);
            vm().threads.note_peak();
            match name {
                Some(name) => {
                    let name = strings::from_str(self, name)?;
                    fields::NEW_NAMED.call(self, &[object.into(), group.into(), name.into()])?
                }
                None => fields::NEW_UNNAMED.call(self, &[object.into(), group.into(), Value::NULL])?,
            };
            object.set(&fields::DAEMON, daemon);
            Ok(())
        })
    }

    /// `Thread.start`: runs `object` on a new OS thread.
    pub fn start(&self, object: Handle) -> Result<()> {
        let stack_bytes = match usize::try_from(object.get::<i64>(&fields::STACK_SIZE)) {
            Ok(bytes @ 1..) => bytes.max(SMALLEST_STACK),
            _ => default_stack_bytes(),
        };
        let name = object.object(self, &fields::NAME).map(strings::to_string).unwrap_or_default();
        let daemon = object.get::<bool>(&fields::DAEMON);
        let registry = &vm().threads;
        let enrolled = Registry::enrol(&mut registry.lock(self), stack_bytes);
        let outcome = enrolled.and_then(|thread| {
            thread.bind(object, daemon);
            let builder = std::thread::Builder::new().stack_size(native_stack_for(stack_bytes));
            builder.spawn(move || thread.run(&name)).map(|_| registry.note_peak()).inspect_err(|_| {
                registry.counts.started.fetch_sub(1, Relaxed);
                object.set(&fields::RECORD, 0i64);
                thread.set_status(Status::New);
                registry.count_out(daemon);
                Registry::strike(&mut registry.lock(self), thread);
            })
        });
        outcome.or_else(|_| {
            let message = "unable to create native thread: possibly out of memory or process/resource limits reached";
            self.throw(java::OUT_OF_MEMORY, message)
        })
    }

    fn run(&'static self, name: &str) {
        Thread::set_os_name(name);
        vm().threads.note_peak();
        self.adopt();
        let object = self.object().expect("bound by the starter");
        if !object.get::<bool>(&fields::STILLBORN) {
            // What it throws stays pending for `detach`.
            let _ = fields::RUN.call_virtual(self, &[object.into()]);
        }
        self.detach();
    }

    /// Starts one of the VM's own threads. It begins running, and must wait only inside [`Thread::blocked`].
    /// To run Java code it first calls [`Thread::create_object`].
    pub fn spawn_system(
        name: &'static str,
        stack_bytes: usize,
        work: impl FnOnce(&'static Thread) + Send + 'static,
    ) -> io::Result<()> {
        let builder = std::thread::Builder::new().stack_size(stack_bytes + NATIVE_RESERVE);
        let body = move || {
            Thread::set_os_name(name);
            match Thread::attach() {
                Ok(thread) => {
                    thread.system_name.set(Some(name));
                    work(thread);
                    thread.detach();
                }
                Err(error) => eprintln!("vmd-java: cannot start the thread \"{name}\": {error}"),
            }
        };
        builder.spawn(body).map(drop)
    }

    /// Ends the Java side of the thread: reports a pending exception as uncaught, and wakes whoever joins it.
    /// The thread stays attached, without a `java.lang.Thread`.
    pub fn end(&self) {
        let Some(object) = self.object().map(|object| self.copy_handle(object)) else { return };
        if let Some(exception) = self.take_exception()
            && fields::DISPATCH_UNCAUGHT.call(self, &[object.into(), exception.into()]).is_err()
            && let Some(second) = self.take_exception()
        {
            let name = object.object(self, &fields::NAME).map(strings::to_string).unwrap_or_default();
            let class = second.class().external_name();
            eprintln!("\nException: {class} thrown from the UncaughtExceptionHandler in thread \"{name}\"");
        }
        let _ = fields::EXIT.call(self, &[object.into()]);
        self.clear_exception();
        vm().natives.thread_ending(self);
        self.synchronized(object, || {
            self.set_status(Status::Terminated);
            object.set(&fields::RECORD, 0i64);
            vm().threads.count_out(self.daemon.get());
            self.notify(object, true).expect("the monitor is held");
        });
        // Under the lock, so that a listing of live threads sees the object throughout or not at all.
        let _list = vm().threads.lock(self);
        self.object.set(None);
    }

    /// Ends the calling thread and takes it out of the VM.
    pub fn detach(&self) {
        self.end();
        Registry::strike(&mut vm().threads.lock(self), self);
        CURRENT.set(None);
    }

    /// Waits until no thread that keeps the VM alive is left, apart from this one.
    pub fn await_other_threads(&self) {
        let own = u32::from(self.object().is_some() && !self.is_daemon());
        let count = &vm().threads.non_daemons;
        self.blocked(|| {
            while let left = count.load(SeqCst)
                && left > own
            {
                futex::wait(count, left, None);
            }
        });
    }
}

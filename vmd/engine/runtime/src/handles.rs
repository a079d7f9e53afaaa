//! How Rust code holds objects: through slots that the collector knows and updates.
//!
//! A [`Handle`] is the address of such a slot, exactly as a JNI `jobject` is. Safe code never sees the reference
//! itself, so it cannot keep one across a collection.

use crate::region::Region;
use crate::{Thread, vm};
use parking_lot::Mutex;
use std::cell::{Cell, RefCell};
use std::io;
use std::mem::offset_of;
use std::ptr::NonNull;
use vmd_heap::ObjRef;

type Slot = Option<ObjRef>;

const LOCAL_BYTES: usize = 16 << 20;
const GLOBAL_BYTES: usize = 1 << 30;

/// A non-null object. A local one lasts until its [`Thread::scope`] ends; each native call is such a scope.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Handle(NonNull<Slot>);

impl Handle {
    /// A handle for what a root holds now, or `None` if that is null or `slot` is.
    ///
    /// # Safety
    /// `slot` is a root, and stays one, and non-null, while the handle is used.
    #[inline]
    pub unsafe fn of_root(slot: *mut Slot) -> Option<Handle> {
        // SAFETY: by the contract.
        NonNull::new(slot).filter(|slot| unsafe { slot.read() }.is_some()).map(Handle)
    }

    #[inline]
    pub fn slot(self) -> *mut Slot {
        self.0.as_ptr()
    }

    /// # Safety
    /// The result is void once the thread allocates, blocks, polls or runs Java code.
    #[inline]
    pub unsafe fn raw(self) -> ObjRef {
        // SAFETY: a handle's slot holds an object.
        unsafe { self.0.read().unwrap_unchecked() }
    }
}

/// Java's `==`.
impl PartialEq for Handle {
    fn eq(&self, other: &Handle) -> bool {
        // SAFETY: nothing happens between the two reads.
        unsafe { self.raw() == other.raw() }
    }
}

/// A thread's stack of handles.
#[derive(Default)]
pub(crate) struct LocalHandles {
    top: Cell<*mut Slot>,
    end: Cell<*mut Slot>,
    /// The start of the innermost scope.
    floor: Cell<*mut Slot>,
    /// The slot deleted last, if it was not the top one.
    hole: Cell<*mut Slot>,
    region: RefCell<Option<Region>>,
}

impl LocalHandles {
    /// For [`crate::outline`]: the offsets of `top` and `end`, and how far before `end` the slots start.
    pub const OUTLINE: [usize; 3] = [offset_of!(Self, top), offset_of!(Self, end), LOCAL_BYTES];

    pub fn reserve() -> io::Result<Region> {
        Region::reserve(LOCAL_BYTES)
    }

    pub fn install(&self, region: Option<Region>) {
        let (start, end) = region.as_ref().map_or_else(Default::default, |region| (region.start(), region.end()));
        self.top.set(start);
        self.floor.set(start);
        self.end.set(end);
        self.region.replace(region);
    }

    pub fn slots(&self) -> impl Iterator<Item = *mut Slot> {
        let start: *mut Slot = self.region.borrow().as_ref().map_or_else(Default::default, Region::start);
        (0..(self.top.get() as usize - start as usize) / size_of::<Slot>()).map(move |index| start.wrapping_add(index))
    }
}

/// An open scope of local handles, for [`Thread::close_scope`].
#[derive(Clone, Copy)]
pub struct Scope {
    top: *mut Slot,
    floor: *mut Slot,
}

impl Thread {
    #[inline]
    pub fn handle(&self, object: ObjRef) -> Handle {
        let slot = self.handles.top.get();
        assert!(slot < self.handles.end.get(), "a thread holds more than {} local references", LOCAL_BYTES / 8);
        self.handles.top.set(slot.wrapping_add(1));
        // SAFETY: the slot lies in the thread's region.
        unsafe {
            slot.write(Some(object));
            Handle(NonNull::new_unchecked(slot))
        }
    }

    /// A new local handle for the same object.
    pub fn copy_handle(&self, handle: Handle) -> Handle {
        // SAFETY: the reference goes straight into a root.
        self.handle(unsafe { handle.raw() })
    }

    /// A new local handle for the object of a weak root.
    pub fn strengthen(&self, weak: Handle) -> Handle {
        // SAFETY: the reference goes straight into a root.
        self.handle(vmd_heap::access::keep_alive(unsafe { weak.raw() }))
    }

    #[inline]
    pub fn open_scope(&self) -> Scope {
        let top = self.handles.top.get();
        Scope { top, floor: self.handles.floor.replace(top) }
    }

    /// Ends `scope` and any opened since.
    #[inline]
    pub fn close_scope(&self, scope: Scope) {
        self.handles.top.set(scope.top);
        self.handles.floor.set(scope.floor);
    }

    /// Releases the handles that `work` makes. It must not return one: [`Thread::scope_keeping`] does that.
    #[inline]
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        let scope = self.open_scope();
        let result = work();
        self.close_scope(scope);
        result
    }

    /// Releases all the handles that `work` makes except its result.
    pub fn scope_keeping(&self, work: impl FnOnce() -> crate::Result<Handle>) -> crate::Result<Handle> {
        // SAFETY: closing a scope reaches no safepoint.
        self.scope(|| work().map(|kept| unsafe { kept.raw() })).map(|kept| self.handle(kept))
    }

    pub fn is_local_handle(&self, slot: *mut Slot) -> bool {
        self.handles.region.borrow().as_ref().is_some_and(|region| region.contains(slot))
    }

    /// JNI's `DeleteLocalRef`. Arguments, and anything else outside the handle stack, are left alone.
    pub fn delete_local(&self, slot: *mut Slot) {
        let handles = &self.handles;
        if !self.is_local_handle(slot) || slot >= handles.top.get() {
            return;
        }
        // SAFETY: these slots lie between the start of the thread's region and its top.
        unsafe {
            handles.top.get().with_addr(slot.addr()).write(None);
            while handles.top.get() > handles.floor.get() && handles.top.get().sub(1).read().is_none() {
                handles.top.set(handles.top.get().sub(1));
            }
        }
        handles.hole.set(slot);
    }

    /// Like [`Thread::handle`], but refills the slot last deleted, so that a native loop needs no more and more.
    pub fn jni_local(&self, object: ObjRef) -> Handle {
        let hole = self.handles.hole.take();
        // SAFETY: the hole is used only if it lies within the innermost scope.
        unsafe {
            if (self.handles.floor.get()..self.handles.top.get()).contains(&hole) && hole.read().is_none() {
                hole.write(Some(object));
                return Handle(NonNull::new_unchecked(hole));
            }
        }
        self.handle(object)
    }
}

/// Slots that any thread may use: the strong or the weak global handles.
pub struct GlobalPool {
    region: Region,
    /// How many slots were ever handed out, and which of them are free again.
    state: Mutex<(usize, Vec<usize>)>,
}

impl GlobalPool {
    pub(crate) fn new() -> io::Result<GlobalPool> {
        Ok(GlobalPool { region: Region::reserve(GLOBAL_BYTES)?, state: Mutex::default() })
    }

    pub fn add(&self, object: Option<Handle>) -> *mut Slot {
        let (used, free) = &mut *self.state.lock();
        let index = free.pop().unwrap_or_else(|| std::mem::replace(used, *used + 1));
        let slot = self.region.start::<Slot>().wrapping_add(index);
        assert!(self.region.contains(slot), "more than {} global references", GLOBAL_BYTES / 8);
        // SAFETY: the slot lies in the region, and the reference goes straight into it.
        unsafe { slot.write(object.map(|object| object.raw())) };
        slot
    }

    /// Frees `slot` if it is one of this pool's.
    pub fn remove(&self, slot: *mut Slot) {
        if self.contains(slot) {
            let index = (slot as usize - self.region.start::<Slot>() as usize) / size_of::<Slot>();
            // SAFETY: the slot lies in the region.
            unsafe { self.region.start::<Slot>().add(index).write(None) };
            self.state.lock().1.push(index);
        }
    }

    pub fn contains(&self, slot: *mut Slot) -> bool {
        self.region.contains(slot)
    }

    /// For [`crate::outline`]: the addresses of the slots and of their count.
    pub(crate) fn outline(&self) -> (usize, usize) {
        (self.region.start::<Slot>().addr(), crate::outline::address_of(&self.state.lock().0))
    }

    pub fn in_use(&self) -> usize {
        let (used, free) = &*self.state.lock();
        used - free.len()
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = *mut Slot> {
        let start = self.region.start::<Slot>();
        (0..self.state.lock().0).map(move |index| start.wrapping_add(index))
    }
}

/// A strong root that any running thread may read and write.
pub struct Global(usize);

impl Global {
    pub fn new(object: Option<Handle>) -> Global {
        Global(vm().globals.add(object) as usize)
    }

    /// The slot's address, which never changes.
    pub fn slot(&self) -> *mut Slot {
        self.0 as *mut Slot
    }

    pub fn get(&self, thread: &Thread) -> Option<Handle> {
        // SAFETY: the slot is this value's own.
        unsafe { self.slot().read() }.map(|object| thread.handle(object))
    }

    pub fn set(&self, object: Option<Handle>) {
        // SAFETY: the slot is this value's own, and the reference goes straight into it.
        unsafe { self.slot().write(object.map(|object| object.raw())) };
    }
}

/// Must be dropped by a running thread.
impl Drop for Global {
    fn drop(&mut self) {
        vm().globals.remove(self.slot());
    }
}

/// A root inside one of the VM's own structures, whose owner reports it to the collector. Set at most once.
#[derive(Default)]
#[repr(transparent)]
pub struct Root(Cell<Slot>);

// SAFETY: written once before it is shared, and later only while the world is stopped.
unsafe impl Sync for Root {}
// SAFETY: a reference is valid on every thread.
unsafe impl Send for Root {}

impl Root {
    /// If the root is weak, the handle is valid only while something else keeps the object alive.
    #[inline]
    pub fn get(&self) -> Option<Handle> {
        // SAFETY: the owner reports the slot.
        unsafe { Handle::of_root(self.slot()) }
    }

    /// A strong local handle.
    pub fn load(&self, thread: &Thread) -> Option<Handle> {
        self.0.get().map(|object| thread.handle(object))
    }

    pub fn set(&self, object: Handle) {
        // SAFETY: the reference goes straight into a root.
        self.0.set(Some(unsafe { object.raw() }));
    }

    pub fn slot(&self) -> *mut Slot {
        self.0.as_ptr()
    }
}

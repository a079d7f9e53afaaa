//! The runtime's side of garbage collection: when to stop the world, and where the roots are.

mod concurrent;

pub(crate) use concurrent::start_concurrent_collector;
pub use concurrent::{cms_timing, collect_concurrently, retime_cms, retime_g1};

use crate::exceptions::Shortage;
use crate::jdk::{self, reference};
use crate::{Handle, Result, Thread, World, classes, compiled, flags, metaspace, vm};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;
use vmd_heap::{Address, Cause, CollectionEvent, CollectionKind, CollectionStart, Host, ObjRef, RootVisitor, Tlab};

type Slot = *mut Option<ObjRef>;

/// With `CollectEveryNthAllocation`, one collection in this many is a full one. Concurrent cycles run between.
const STRESS_FULL_INTERVAL: u64 = 8;

#[derive(Default)]
pub(crate) struct Collections {
    /// Signalled when a collection leaves references to enqueue.
    pending: (Mutex<()>, Condvar),
    /// The metaspace use that triggers the next collection; 0 until the first has.
    metaspace_threshold: AtomicUsize,
    /// The VM's uptime in milliseconds at the end of the last full collection.
    last_full: AtomicU64,
}

/// Why a root holds its object, for heap dumps.
#[derive(Clone, Copy)]
pub enum RootKind {
    /// A global JNI handle, or one of the VM's own.
    Global,
    /// The mirror of a class that is never unloaded.
    Class,
    /// An object whose monitor is in use.
    Monitor,
    /// A thread's local handle or pending exception, or its `java.lang.Thread`.
    Thread(&'static Thread),
}

/// Reports the strong roots outside frames and compiled code.
pub fn visit_plain_roots(world: &World, visit: &mut dyn FnMut(RootKind, Slot)) {
    let vm = vm();
    for &thread in world.threads {
        let own = thread.own_roots().into_iter().map(|root| root.as_ptr());
        own.chain(thread.handles.slots()).for_each(|slot| visit(RootKind::Thread(thread), slot));
    }
    let own = [&vm.roots.system_group, &vm.roots.main_group, &vm.roots.memory_errors].map(|root| root.slot());
    own.into_iter().chain(vm.globals.slots()).for_each(|slot| visit(RootKind::Global, slot));
    vm.monitors.lock().roots().for_each(|root| visit(RootKind::Monitor, root.as_ptr()));
    visit_mirrors(true, &mut |slot| visit(RootKind::Class, slot));
}

fn visit_mirrors(permanent: bool, visit: &mut dyn FnMut(Slot)) {
    let classes = vm().classes.lock();
    classes.iter().filter(|class| class.is_permanent == permanent).for_each(|class| visit(class.shape.mirror_slot()));
}

struct Stopped<'a> {
    thread: &'a Thread,
    world: &'a World<'a>,
}

impl Host for Stopped<'_> {
    fn visit_strong_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>) {
        // SAFETY: every reported slot is a root, which nothing else uses while the world is stopped.
        let visit = &mut |slot: Slot| visit(unsafe { &mut *slot });
        self.world.threads.iter().for_each(|thread| thread.visit_frame_roots(visit));
        visit_plain_roots(self.world, &mut |_, slot| visit(slot));
        compiled::visit_strong_roots(kind, visit);
        if kind == CollectionKind::Young {
            visit_mirrors(false, visit);
        }
    }

    fn visit_weak_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>) {
        // SAFETY: as for the strong roots.
        let visit = &mut |slot: Slot| visit(unsafe { &mut *slot });
        vm().weak_globals.slots().for_each(&mut *visit);
        vm().strings.lock().slots().for_each(&mut *visit);
        compiled::visit_weak_roots(kind, visit);
        if kind == CollectionKind::Full {
            visit_mirrors(false, visit);
        }
    }

    fn visit_unguarded_roots(&mut self, visit: &mut dyn FnMut(ObjRef, ObjRef)) {
        compiled::visit_readings(visit);
    }

    fn visit_tlabs(&mut self, visit: &mut dyn FnMut(&mut Tlab)) {
        // SAFETY: no thread is allocating.
        self.world.threads.iter().for_each(|thread| visit(unsafe { &mut *thread.tlab.get() }));
    }

    fn soft_reference_clock(&mut self) -> i64 {
        jdk::SOFT_REFERENCE.if_loaded().map_or(0, |class| class.mirror().get(&reference::SOFT_CLOCK))
    }

    fn collection_started(&mut self, start: &CollectionStart) {
        vm().events.collection_started(self.thread, self.world, start);
    }

    fn collection_finished(&mut self, event: &CollectionEvent) {
        let vm = vm();
        if event.start.kind == CollectionKind::Cleanup {
            // No frame was walked, and nothing has died.
            return vm.events.collection_finished(self.thread, self.world, event);
        }
        let now = vm.started.elapsed().as_millis();
        if let Some(class) = jdk::SOFT_REFERENCE.if_loaded() {
            class.mirror().set(&reference::SOFT_CLOCK, now as i64);
        }
        if !matches!(event.start.kind, CollectionKind::InitialMark | CollectionKind::RelocateStart) {
            vm.strings.lock().drop_dead();
        }
        let traced_all = matches!(event.start.kind, CollectionKind::Full | CollectionKind::Remark);
        compiled::after_collection(self.world, traced_all);
        if traced_all {
            vm.collections.last_full.store(now as u64, Relaxed);
            classes::unload_dead(self.world);
            set_metaspace_threshold(metaspace::usage().used);
        }
        if vm.heap.has_pending() {
            let (lock, signal) = &vm.collections.pending;
            let _waiters_are_asleep = lock.lock();
            signal.notify_all();
        }
        vm.events.collection_finished(self.thread, self.world, event);
        concurrent::wake();
    }
}

/// Collects inside a pause that has begun already.
pub fn collect_stopped(thread: &Thread, world: &World, kind: CollectionKind, cause: Cause) {
    vm().monitors.lock().deflate_idle(world);
    // SAFETY: the world is stopped, and the host reports every root.
    unsafe { vm().heap.collect(&mut Stopped { thread, world }, kind, cause) };
}

/// A full collection, or the concurrent cycle that takes its place.
pub fn collect(thread: &Thread, cause: Cause) {
    if collect_concurrently(thread, cause) {
        return;
    }
    thread.stop_the_world("GenCollectFull", |world| collect_stopped(thread, world, CollectionKind::Full, cause));
}

/// Visits every object, dead or alive; under ZGC, those that can be reached.
pub fn for_each_object(thread: &Thread, world: &World, visit: &mut dyn FnMut(ObjRef)) {
    // SAFETY: the world is stopped, and the host reports every buffer.
    unsafe { vm().heap.for_each_object(&mut Stopped { thread, world }, visit) };
}

pub fn time_since_full_collection() -> Duration {
    vm().started.elapsed().saturating_sub(Duration::from_millis(vm().collections.last_full.load(Relaxed)))
}

/// Waits until a collection has left references to enqueue.
pub fn await_pending_references(thread: &Thread) {
    let (lock, signal) = &vm().collections.pending;
    thread.blocked(|| signal.wait_while(&mut lock.lock(), |()| !vm().heap.has_pending()));
}

#[cold]
pub(crate) fn allocate_slowly(thread: &Thread, bytes: usize, format: &dyn Fn(Address) -> ObjRef) -> Result<Handle> {
    let heap = &vm().heap;
    let stress_interval = flags::COLLECT_EVERY_NTH_ALLOCATION.get();
    if stress_interval != 0 {
        stress(thread, stress_interval);
    }
    // SAFETY: only this thread uses its buffer, and each borrow ends before a collection makes its own.
    let tlab = || unsafe { &mut *thread.tlab.get() };
    tlab().stop_holding_back();
    if heap.take_alarm() {
        concurrent::wake();
    }
    let mut shortage = Shortage::Heap;
    let object = match heap.allocate(tlab(), bytes) {
        Some(memory) => Some(thread.handle(format(memory))),
        None if thread.short_of_memory.get() => None,
        None if let Some(stall) = heap.stall(bytes) => concurrent::stall(thread, stall, |memory| {
            tlab().count_allocation(bytes);
            thread.handle(format(memory))
        }),
        None => thread.stop_the_world_unless(
            "GenCollectForAllocation",
            // Another thread may have collected while this one waited for its turn.
            || heap.allocate(tlab(), bytes).map(|memory| Some(thread.handle(format(memory)))),
            |world| {
                vm().monitors.lock().deflate_idle(world);
                // SAFETY: the world is stopped, and the host reports every root.
                let memory = unsafe { heap.collect_for_allocation(&mut Stopped { thread, world }, bytes) };
                if heap.overhead_limit_exceeded() {
                    shortage = Shortage::OverheadLimit;
                }
                let memory = memory?;
                tlab().count_allocation(bytes);
                Some(thread.handle(format(memory)))
            },
        ),
    };
    let object = object.inspect(|&object| crate::sampling::allocated(thread, object, bytes));
    object.map_or_else(|| thread.throw_out_of_memory(shortage), Ok)
}

/// Boot turns allocation buffers off for this flag, so that every allocation comes here.
fn stress(thread: &Thread, interval: u64) {
    let count = &thread.allocations_since_stress;
    count.set((count.get() + 1) % interval);
    if count.get() == 0 && vm().roots.memory_errors.get().is_some() {
        let (kind, cause) = match vm().heap.collections() % STRESS_FULL_INTERVAL {
            0 => (CollectionKind::Full, Cause::FullGcAlot),
            _ => (CollectionKind::Young, Cause::ScavengeAlot),
        };
        let pauses = vm().heap.collections();
        if vm().heap.request_cycle(Cause::FullGcAlot).is_some() {
            // Going only as far as the next pause lets the program meet every phase.
            return concurrent::wait_for(thread, || (vm().heap.collections() != pauses).then_some(()));
        }
        concurrent::request_cycle();
        thread.stop_the_world("GenCollectFull", |world| collect_stopped(thread, world, kind, cause));
    }
}

/// Keeping 40% free, as HotSpot does, makes the number of collections for the metaspace logarithmic.
fn set_metaspace_threshold(used: usize) {
    vm().collections.metaspace_threshold.store(used * 5 / 3, Relaxed);
}

/// Makes room for about `bytes` more of class metadata, by unloading classes if need be.
pub(crate) fn reserve_metaspace(thread: &Thread, bytes: usize) -> Result<()> {
    let limit = flags::MAX_METASPACE_SIZE.get();
    let threshold = &vm().collections.metaspace_threshold;
    let needed = || metaspace::usage().used + bytes;
    if needed() <= threshold.load(Relaxed).max(flags::METASPACE_SIZE.get()).min(limit) {
        return Ok(());
    }
    if needed() > limit || !concurrent::request_cycle() {
        collect(thread, Cause::MetadataThreshold);
    }
    if needed() > limit {
        collect(thread, Cause::MetadataClearSoftReferences);
    }
    // For a concurrent cycle this is only a respite: the threshold falls again once classes are unloaded.
    set_metaspace_threshold(needed());
    if needed() > limit { thread.throw_out_of_memory(Shortage::Metaspace) } else { Ok(()) }
}

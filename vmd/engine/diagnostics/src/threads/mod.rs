//! Threads at one moment: their stacks and locks, and the deadlocks among them.

mod text;

pub use text::{Style, dump, frame_line};

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use vmd_runtime::jdk::{self, KnownClass, KnownField};
use vmd_runtime::threads::{Status, monitor};
use vmd_runtime::{Class, Handle, MethodRef, Thread, World, gc};

static SYNCHRONIZER: KnownClass = KnownClass::new("java/util/concurrent/locks/AbstractOwnableSynchronizer");
static SYNCHRONIZER_OWNER: KnownField = SYNCHRONIZER.field("exclusiveOwnerThread");

pub struct Frame {
    pub method: MethodRef,
    pub bci: Option<usize>,
    /// The monitors that it entered, newest first.
    pub monitors: Vec<Handle>,
}

/// What holds a thread up.
#[derive(Clone, Copy)]
pub struct Obstacle {
    pub object: Handle,
    /// An object's monitor, rather than the blocker of a parked thread.
    pub is_monitor: bool,
    /// The `java.lang.Thread` that owns it.
    pub owner: Option<Handle>,
}

/// One thread. The handles are local to the thread that took the snapshot, and also keep the frames' classes alive.
pub struct Snapshot {
    /// Its figures may be read only until the next safepoint, after which the record may be another thread's.
    pub thread: &'static Thread,
    pub object: Option<Handle>,
    pub status: Status,
    pub is_suspended: bool,
    pub defined_classes: u64,
    pub frames: Vec<Frame>,
    pub obstacle: Option<Obstacle>,
    /// The class that it needs while another thread is initialising it.
    pub awaited_class: Option<String>,
    /// The `java.util.concurrent` locks that it owns; filled in by [`add_synchronizers`].
    pub synchronizers: Vec<Handle>,
}

impl Snapshot {
    pub fn take(observer: &Thread, world: &World, thread: &'static Thread, max_depth: usize) -> Snapshot {
        let mut frames = Vec::new();
        thread.walk(|frame| {
            if frames.len() == max_depth {
                return ControlFlow::Break(());
            }
            if !frame.method.class.is_permanent {
                observer.copy_handle(frame.method.class.mirror());
            }
            let monitors = frame.monitors().into_iter().rev().map(|object| observer.handle(object)).collect();
            frames.push(Frame { method: frame.method, bci: frame.bci, monitors });
            ControlFlow::Continue(())
        });
        let object = thread.object().map(|object| observer.copy_handle(object));
        let status = thread.status();
        let obstacle = match status {
            Status::Blocked | Status::Waiting | Status::TimedWaiting => thread.waiting_on(world).map(|awaited| {
                let owner =
                    monitor::owner_id(awaited).and_then(|id| world.threads.iter().find(|other| other.id() == id));
                let owner = owner.and_then(|owner| owner.object()).map(|owner| observer.copy_handle(owner));
                Obstacle { object: observer.handle(awaited), is_monitor: true, owner }
            }),
            Status::Parked | Status::TimedParked => {
                object.and_then(|object| object.object(observer, &jdk::thread::PARK_BLOCKER)).map(|blocker| {
                    let ownable = SYNCHRONIZER.includes(blocker.class());
                    let owner = if ownable { blocker.object(observer, &SYNCHRONIZER_OWNER) } else { None };
                    Obstacle { object: blocker, is_monitor: false, owner }
                })
            }
            _ => None,
        };
        let awaited_class = thread.awaited_class.get().map(Class::external_name);
        Snapshot {
            thread,
            object,
            status,
            is_suspended: thread.is_suspended(),
            defined_classes: thread.defined_classes.get(),
            frames,
            obstacle,
            awaited_class,
            synchronizers: Vec::new(),
        }
    }

    pub fn take_all(observer: &Thread, world: &World, max_depth: usize) -> Vec<Snapshot> {
        world.threads.iter().map(|thread| Snapshot::take(observer, world, thread, max_depth)).collect()
    }
}

/// Valid until the next safepoint.
fn address(object: Handle) -> usize {
    // SAFETY: only the number is kept.
    unsafe { object.raw() }.address().as_usize()
}

/// Finds each snapshot's index from the address of its `java.lang.Thread`.
fn index_by_object(snapshots: &[Snapshot]) -> FxHashMap<usize, usize> {
    snapshots.iter().enumerate().filter_map(|(index, snapshot)| Some((address(snapshot.object?), index))).collect()
}

/// Walks the whole heap, since a thread does not know which of these locks it owns.
pub fn add_synchronizers(observer: &Thread, world: &World, snapshots: &mut [Snapshot]) {
    let Some(synchronizer) = SYNCHRONIZER.if_loaded() else { return };
    let indices = index_by_object(snapshots);
    gc::for_each_object(observer, world, &mut |object| {
        if Class::of_object(object).is_subtype_of(synchronizer) {
            let owner = observer.scope(|| observer.handle(object).object(observer, &SYNCHRONIZER_OWNER).map(address));
            if let Some(&index) = owner.and_then(|owner| indices.get(&owner)) {
                snapshots[index].synchronizers.push(observer.handle(object));
            }
        }
    });
}

/// The circles of threads that each wait for a lock of the next, as indices into `snapshots`.
pub fn deadlocks(snapshots: &[Snapshot], monitors_only: bool) -> Vec<Vec<usize>> {
    let indices = index_by_object(snapshots);
    let waits_for = |snapshot: &Snapshot| {
        let obstacle = snapshot.obstacle?;
        let counts = if obstacle.is_monitor { snapshot.status == Status::Blocked } else { !monitors_only };
        indices.get(&address(obstacle.owner.filter(|_| counts)?)).copied()
    };
    circles(&snapshots.iter().map(waits_for).collect::<Vec<_>>())
}

/// The cycles of a graph in which each node has at most one successor.
fn circles(successors: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut seen = vec![false; successors.len()];
    let mut circles = Vec::new();
    for start in 0..successors.len() {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(node) = next.filter(|node| !std::mem::replace(&mut seen[*node], true)) {
            path.push(node);
            next = successors[node];
        }
        circles.extend(path.iter().position(|node| Some(*node) == next).map(|entry| path.split_off(entry)));
    }
    circles
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_circle_is_found_once_and_without_the_threads_that_only_wait_for_it() {
        let successors = [Some(1), Some(2), Some(1), Some(2), None, Some(4), Some(6)];
        assert_eq!(super::circles(&successors), [vec![1, 2], vec![6]]);
    }
}

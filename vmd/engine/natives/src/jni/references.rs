//! Local, global and weak references.

use super::{ERROR, OK};
use vmd_runtime::foreign::{JObject, Returned};
use vmd_runtime::handles::GlobalPool;
use vmd_runtime::{Handle, Thread, entry, vm};

/// HotSpot's limit on what may be asked for in advance. More can still be made.
const LARGEST_CAPACITY: i32 = 1 << 16;

/// Runs a native method, and forgets the local frames that it pushed and did not pop.
#[inline]
pub fn keeping_local_frames<R>(thread: &Thread, call: impl FnOnce() -> R) -> R {
    let depth = thread.jni.local_frames.borrow().len();
    let result = call();
    thread.jni.local_frames.borrow_mut().truncate(depth);
    result
}

pub extern "C" fn ensure_capacity(_: &Thread, capacity: i32) -> i32 {
    if (0..=LARGEST_CAPACITY).contains(&capacity) { OK } else { ERROR }
}

pub extern "C" fn push_frame(thread: &Thread, capacity: i32) -> i32 {
    let status = ensure_capacity(thread, capacity);
    if status == OK {
        thread.running(|| thread.jni.local_frames.borrow_mut().push(thread.open_scope()));
    }
    status
}

pub extern "C" fn pop_frame(thread: &Thread, result: JObject) -> JObject {
    let frame = thread.jni.local_frames.borrow_mut().pop();
    thread.running(|| result.get().hand_over(thread, || frame.into_iter().for_each(|frame| thread.close_scope(frame))))
}

pub extern "C" fn delete_local(thread: &Thread, object: JObject) {
    thread.running(|| thread.delete_local(object.slot()));
}

pub extern "C" fn delete_global(thread: &Thread, object: JObject) {
    thread.running(|| vm().globals.remove(object.slot()));
}

pub extern "C" fn delete_weak(thread: &Thread, object: JObject) {
    thread.running(|| vm().weak_globals.remove(object.slot()));
}

/// A `jobjectRefType`.
pub extern "C" fn kind(_: &Thread, object: JObject) -> i32 {
    match object.slot() {
        slot if slot.is_null() => 0,
        slot if vm().globals.contains(slot) => 2,
        slot if vm().weak_globals.contains(slot) => 3,
        _ => 1,
    }
}

fn add_to(pool: &GlobalPool, object: JObject) -> JObject {
    // SAFETY: a pool's slots are roots.
    object.get().map_or(JObject::NULL, |object| unsafe { JObject::of_slot(pool.add(Some(object))) })
}

entry! {
    pub fn new_local(thread, object: JObject) -> Option<Handle> {
        Ok(object.get())
    }

    pub fn new_global(thread, object: JObject) -> JObject {
        Ok(add_to(&vm().globals, object))
    }

    pub fn new_weak(thread, object: JObject) -> JObject {
        Ok(add_to(&vm().weak_globals, object))
    }

    pub fn is_same(thread, one: JObject, other: JObject) -> bool {
        Ok(one.get() == other.get())
    }
}

//! Objects, references and the heap. The hot ones of these are also built in, and Java code runs those.

use crate::built_in::{array_copy, references};
use vmd_heap::Cause;
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, Thread, entry, flags, gc, strings, vm};

entry! { exported:
    fn JVM_IHashCode(thread, object: JObject) -> i32 {
        Ok(object.get().map_or(0, |object| object.identity_hash(thread)))
    }

    fn JVM_InternString(thread, string: JObject) -> Option<Handle> {
        Ok(string.get().map(|string| strings::intern(thread, string)))
    }

    fn JVM_ArrayCopy(thread, _: JObject, source: JObject, from: i32, target: JObject, to: i32, length: i32) {
        array_copy::copy(thread, source.non_null(thread)?, from, target.non_null(thread)?, to, length)
    }

    fn JVM_ReferenceRefersTo(thread, reference: JObject, object: JObject) -> bool {
        Ok(references::refers_to(reference.non_null(thread)?, object.get()))
    }

    fn JVM_PhantomReferenceRefersTo(thread, reference: JObject, object: JObject) -> bool {
        Ok(references::refers_to(reference.non_null(thread)?, object.get()))
    }

    fn JVM_ReferenceClear(thread, reference: JObject) {
        reference.non_null(thread).map(references::clear)
    }

    fn JVM_HasReferencePendingList(thread) -> bool {
        Ok(vm().heap.has_pending())
    }

    fn JVM_GetAndClearReferencePendingList(thread) -> Option<Handle> {
        Ok(vm().heap.take_pending().map(|head| thread.handle(head)))
    }

    fn JVM_WaitForReferencePendingList(thread) {
        gc::await_pending_references(thread);
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_GC() {
    if !flags::DISABLE_EXPLICIT_GC.get() {
        let thread = Thread::current();
        thread.running(|| gc::collect(thread, Cause::SystemGc));
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_MaxObjectInspectionAge() -> i64 {
    gc::time_since_full_collection().as_millis() as i64
}

#[unsafe(no_mangle)]
extern "C" fn JVM_TotalMemory() -> i64 {
    vm().heap.usage().capacity() as i64
}

#[unsafe(no_mangle)]
extern "C" fn JVM_FreeMemory() -> i64 {
    // Running, so that no collection changes the figures halfway.
    let usage = Thread::current().running(|| vm().heap.usage());
    usage.capacity().saturating_sub(usage.used()) as i64
}

#[unsafe(no_mangle)]
extern "C" fn JVM_MaxMemory() -> i64 {
    vm().heap.usage().max() as i64
}

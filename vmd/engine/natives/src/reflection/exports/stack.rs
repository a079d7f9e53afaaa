//! Stack traces, stack walks and callers.

use crate::reflection::stack_walker::{self, Batch};
use crate::reflection::{callers, traces};
use vmd_runtime::exceptions::backtrace;
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, entry};

entry! { exported:
    fn JVM_FillInStackTrace(thread, throwable: JObject) {
        backtrace::fill_in(thread, throwable.non_null(thread)?);
        Ok(())
    }

    fn JVM_InitStackTraceElementArray(thread, elements: JObject, throwable: JObject) {
        traces::fill_elements(thread, elements.non_null(thread)?, throwable.non_null(thread)?)
    }

    fn JVM_InitStackTraceElement(thread, element: JObject, frame: JObject) {
        stack_walker::fill_element(thread, element.non_null(thread)?, frame.non_null(thread)?)
    }

    fn JVM_GetExtendedNPEMessage(thread, exception: JObject) -> Option<Handle> {
        traces::null_pointer_message(thread, exception.non_null(thread)?)
    }

    fn JVM_DumpThreads(thread, _: JObject, threads: JObject) -> Handle {
        traces::dump_threads(thread, threads.non_null(thread)?)
    }

    fn JVM_CallStackWalk(
        thread,
        walker: JObject,
        mode: i64,
        skip: i32,
        size: i32,
        start: i32,
        buffer: JObject,
    ) -> Option<Handle> {
        let batch = Batch { mode, size, start, buffer: buffer.non_null(thread)? };
        stack_walker::walk(thread, walker.non_null(thread)?, skip, batch)
    }

    fn JVM_MoreStackWalk(thread, _: JObject, mode: i64, anchor: i64, size: i32, start: i32, buffer: JObject) -> i32 {
        stack_walker::continue_walk(thread, anchor, Batch { mode, size, start, buffer: buffer.non_null(thread)? })
    }

    fn JVM_GetCallerClass(thread) -> Option<Handle> {
        callers::caller_class(thread)
    }

    fn JVM_GetClassContext(thread) -> Handle {
        callers::class_context(thread)
    }

    fn JVM_LatestUserDefinedLoader(thread) -> Option<Handle> {
        Ok(callers::latest_user_loader(thread))
    }

    fn JVM_GetStackAccessControlContext(thread, _: JObject) -> Option<Handle> {
        callers::stack_access_context(thread)
    }

    fn JVM_GetInheritedAccessControlContext(thread, _: JObject) -> Option<Handle> {
        Ok(callers::inherited_access_context(thread))
    }
}

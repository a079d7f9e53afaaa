//! `java.lang.Thread`, and the plain locks of the JDK's libraries.

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::time::Duration;
use vmd_runtime::foreign::JObject;
use vmd_runtime::threads::Status;
use vmd_runtime::{Handle, Thread, entry, java, jdk, strings, vm};

entry! { exported:
    fn JVM_CurrentThread(thread) -> Option<Handle> {
        Ok(thread.object())
    }

    fn JVM_StartThread(thread, object: JObject) {
        let object = object.non_null(thread)?;
        if object.get::<i32>(&jdk::thread::STATUS) != Status::New as i32 {
            return thread.throw_bare("java/lang/IllegalThreadStateException");
        }
        thread.start(object)
    }

    fn JVM_StopThread(thread, target: JObject, throwable: JObject) {
        let (target, throwable) = (target.non_null(thread)?, throwable.non_null(thread)?);
        if thread.object() == Some(target) {
            return thread.throw_object(throwable);
        }
        thread.throw_in(target, throwable);
        Ok(())
    }

    fn JVM_SuspendThread(thread, target: JObject) {
        thread.set_suspended(target.non_null(thread)?, true);
        thread.poll()
    }

    fn JVM_ResumeThread(thread, target: JObject) {
        thread.set_suspended(target.non_null(thread)?, false);
        Ok(())
    }

    /// As on HotSpot for Linux, the scheduler is not told.
    fn JVM_SetThreadPriority(thread, target: JObject, priority: i32) {
        target.non_null(thread).map(|target| target.set(&jdk::thread::PRIORITY, priority))
    }

    fn JVM_Sleep(thread, _class: JObject, millis: i64) {
        match u64::try_from(millis) {
            Ok(millis) => thread.sleep(Duration::from_millis(millis)),
            Err(_) => thread.throw(java::ILLEGAL_ARGUMENT, "timeout value is negative"),
        }
    }

    fn JVM_Interrupt(thread, target: JObject) {
        if let Some(target) = Thread::of(target.non_null(thread)?) {
            target.interrupt();
        }
        Ok(())
    }

    fn JVM_HoldsLock(thread, _class: JObject, object: JObject) -> bool {
        Ok(thread.holds_lock(object.non_null(thread)?))
    }

    fn JVM_GetAllThreads(thread) -> Handle {
        let objects: Vec<Handle> = vm().threads.with_live(thread, |live| {
            live.iter().filter_map(|other| other.object()).map(|object| thread.copy_handle(object)).collect()
        });
        thread.new_array_from(jdk::THREAD.get(), objects, |object| Ok(Some(object)))
    }

    /// Only a thread can rename itself.
    fn JVM_SetNativeThreadName(thread, target: JObject, name: JObject) {
        if thread.object() == target.get() {
            Thread::set_os_name(&strings::to_string(name.non_null(thread)?));
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_Yield() {
    std::thread::yield_now();
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorCreate() -> Box<RawMutex> {
    Box::new(RawMutex::INIT)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorDestroy(_monitor: Option<Box<RawMutex>>) {}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorEnter(monitor: &RawMutex) -> i32 {
    monitor.lock();
    0
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorExit(monitor: &RawMutex) {
    // SAFETY: the caller entered it.
    unsafe { monitor.unlock() };
}

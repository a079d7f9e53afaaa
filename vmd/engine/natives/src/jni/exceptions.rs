//! Throwing and catching from C.

use super::{ERROR, OK};
use vmd_runtime::foreign::{CText, JObject};
use vmd_runtime::{Result, Thread, entry, jdk, mutf8, strings};

entry! {
    pub fn throw(thread, throwable: JObject) -> i32 {
        Ok(throwable.get().map_or(ERROR, |throwable| thread.throw_object(throwable).unwrap_or(OK)))
    }

    pub fn throw_new(thread, class: JObject, message: CText) -> i32 {
        let class = class.class(thread)?;
        thread.throw_object(match message.get() {
            Some(text) => thread.construct(class, "(Ljava/lang/String;)V", &[strings::from_mutf8(thread, text)?.into()])?,
            None => thread.construct(class, "()V", &[])?,
        })
    }
}

pub extern "C" fn occurred(thread: &Thread) -> JObject {
    // SAFETY: a local handle is a root.
    thread.running(|| thread.exception().map_or(JObject::NULL, |pending| unsafe { JObject::of_slot(pending.slot()) }))
}

/// Needs no change of state: a collection moves the exception, but never makes it null.
pub extern "C" fn check(thread: &Thread) -> bool {
    thread.has_exception()
}

pub extern "C" fn clear(thread: &Thread) {
    thread.running(|| thread.clear_exception());
}

pub extern "C" fn describe(thread: &Thread) {
    let print = || {
        if thread.exception_is("java/lang/ThreadDeath") {
            thread.clear_exception();
        } else if thread.has_exception() {
            let name = thread.object().and_then(|object| object.object(thread, &jdk::thread::NAME));
            eprint!("Exception in thread \"{}\" ", name.map(strings::to_string).unwrap_or_default());
            thread.print_exception();
        }
    };
    thread.running(|| thread.scope(print));
}

pub extern "C" fn fatal_error(thread: &Thread, message: CText) {
    println!("FATAL ERROR in native method: {}", mutf8::text(message.get().unwrap_or_default()));
    thread.serve(|| -> Result<()> {
        for (method, _) in thread.stack_trace() {
            println!("\tat {:?}.{}", method.class, mutf8::text(method.name));
        }
        std::process::abort()
    });
}

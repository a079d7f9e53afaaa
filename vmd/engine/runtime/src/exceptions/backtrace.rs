//! What `Throwable.backtrace` holds: a `long[]` of `method << 32 | bci`, or an `Object[]` of that array and of the
//! mirrors that keep its methods loaded. `Throwable.depth` says how many entries count.

use crate::jdk::{self, throwable as fields};
use crate::{ClassRef, Handle, MethodRef, Result, Thread, flags, metaspace};
use std::ops::ControlFlow;

const NATIVE: u32 = u32::MAX;
/// Beside the first entry's bci: the frame that really threw was a hidden one.
const BELOW_HIDDEN: u32 = 1 << 16;

/// The entries for a throwable of `class` made now, and the classes among them that could be unloaded.
pub(super) fn capture(thread: &Thread, class: ClassRef, limit: usize) -> (Vec<i64>, Vec<ClassRef>) {
    let (mut entries, mut unloadable) = (Vec::with_capacity(32), Vec::new());
    let mut mark = 0;
    thread.walk(|frame| {
        let method = frame.method;
        let making_it = || matches!(method.name, b"fillInStackTrace" | b"<init>") && class.is_subtype_of(method.class);
        if entries.is_empty() && making_it() {
            return ControlFlow::Continue(());
        } else if method.is_hidden() {
            mark |= if entries.is_empty() { BELOW_HIDDEN } else { 0 };
            return ControlFlow::Continue(());
        }
        let bci = frame.bci.map_or(NATIVE, |bci| bci as u32) | std::mem::take(&mut mark);
        entries.push(i64::from(method.address()) << 32 | i64::from(bci));
        if !method.class.is_permanent && unloadable.last() != Some(&method.class) {
            unloadable.push(method.class);
        }
        if entries.len() == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    (entries, unloadable)
}

/// `Throwable.fillInStackTrace`. Without memory for it, the trace is left empty.
pub fn fill_in(thread: &Thread, throwable: Handle) {
    let (entries, unloadable) = capture(thread, throwable.class(), flags::MAX_JAVA_STACK_TRACE_DEPTH.get() as usize);
    let store = || -> Result<()> {
        let mut backtrace = thread.new_primitive_array(&entries)?;
        if !unloadable.is_empty() {
            let parts = std::iter::once(backtrace).chain(unloadable.iter().map(|class| class.mirror()));
            backtrace = thread.new_array_from(jdk::OBJECT.get(), parts.collect::<Vec<_>>(), |part| Ok(Some(part)))?;
        }
        throwable.set_object(&fields::BACKTRACE, Some(backtrace));
        throwable.set(&fields::DEPTH, entries.len() as i32);
        Ok(())
    };
    if thread.scope(store).is_err() {
        thread.clear_exception();
    }
}

fn entries(thread: &Thread, throwable: Handle) -> Vec<i64> {
    let backtrace = throwable.object(thread, &fields::BACKTRACE).and_then(|backtrace| match backtrace.class().name {
        b"[J" => Some(backtrace),
        _ => backtrace.element(thread, 0),
    });
    let mut entries = backtrace.map(Handle::to_vec).unwrap_or_default();
    entries.truncate(throwable.get::<i32>(&fields::DEPTH) as usize);
    entries
}

fn decode(entry: i64) -> (MethodRef, Option<usize>) {
    // SAFETY: the backtrace keeps its methods' classes loaded.
    let method = unsafe { metaspace::at((entry >> 32) as u32) };
    (method, (entry as u32 != NATIVE).then_some(usize::from(entry as u16)))
}

/// The recorded frames, newest first, each with its index into the method's body unless it is native.
pub fn frames(thread: &Thread, throwable: Handle) -> Vec<(MethodRef, Option<usize>)> {
    entries(thread, throwable).into_iter().map(decode).collect()
}

/// The instruction at which the throwable was made, unless that was in a native or hidden method.
pub fn origin(thread: &Thread, throwable: Handle) -> Option<(MethodRef, usize)> {
    let entry = *entries(thread, throwable).first().filter(|entry| **entry as u32 & BELOW_HIDDEN == 0)?;
    let (method, bci) = decode(entry);
    Some((method, bci?))
}

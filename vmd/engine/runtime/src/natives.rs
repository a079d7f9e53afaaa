//! Calling native methods. What they do is the business of whoever implements [`Natives`].

use crate::frames::{Frame, FrameKind};
use crate::{ClassRef, Handle, LoaderRef, MethodRef, Result, Thread, Value, java, vm};
use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use vmd_classfile::access;

/// Runs a native method. The thread is running, inside a handle scope, with the method on its stack and the monitor
/// of a synchronized one held.
pub type NativeCall = fn(&Thread, Arguments) -> Result<Value>;

pub trait Natives: Sync {
    /// Called once, on the first thread, before any class is initialised.
    fn start(&self, thread: &Thread) -> std::result::Result<(), String>;

    /// Finds the code of an unbound native method and [binds](Native::bind) it, or throws.
    fn link(&self, thread: &Thread, method: MethodRef) -> Result<()>;

    /// The library's function that a native method is bound to, if it is.
    fn c_function(&self, method: MethodRef) -> Option<*const ()>;

    fn jni_table(&self) -> *const c_void;

    /// The thread has run its last Java code; monitors that it entered through JNI are to be released.
    fn thread_ending(&self, thread: &Thread);

    /// Shows a class file to the agents. May run Java code, but throws nothing.
    fn transform(&self, thread: &Thread, subject: &Transformation) -> Transformed;
}

#[derive(Clone, Copy)]
pub enum Occasion {
    Load,
    Redefinition(ClassRef),
    Retransformation(ClassRef),
}

/// A class file that is about to be used.
pub struct Transformation<'a> {
    pub occasion: Occasion,
    pub loader: LoaderRef,
    /// With slashes. A loader need not say what it is defining.
    pub name: Option<&'a [u8]>,
    pub protection_domain: Option<Handle>,
    pub bytes: &'a [u8],
}

#[derive(Default)]
pub struct Transformed {
    /// `None` if no agent changed the file.
    pub bytes: Option<Vec<u8>>,
    /// What a retransformation must start from, if that is not the file that is used.
    pub untransformed: Option<Vec<u8>>,
}

/// What a native method is bound to.
#[derive(Default)]
pub struct Native {
    /// A [`NativeCall`], or 0. Released after `target` is written.
    call: AtomicUsize,
    target: AtomicUsize,
}

impl Native {
    /// `target` is for `call` to use: a JNI function's address, say.
    pub fn bind(&self, call: NativeCall, target: usize) {
        self.target.store(target, Relaxed);
        self.call.store(call as usize, Release);
    }

    pub fn unbind(&self) {
        self.call.store(0, Release);
    }

    #[inline]
    pub fn target(&self) -> usize {
        self.target.load(Relaxed)
    }

    #[inline]
    pub fn call(&self) -> Option<NativeCall> {
        // SAFETY: the word is 0 or was made from a `NativeCall`.
        unsafe { std::mem::transmute(self.call.load(Acquire)) }
    }
}

/// A native method's arguments, by slot: the receiver is slot 0, and a long or double takes two.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub method: MethodRef,
    slots: *mut u64,
}

impl Arguments {
    /// The slot's address. For a reference it is a root, and so a valid JNI handle unless it holds null.
    #[inline]
    pub fn slot(self, index: usize) -> *mut u64 {
        debug_assert!(index < usize::from(self.method.argument_slots), "{:?} has no slot {index}", self.method);
        self.slots.wrapping_add(index)
    }

    #[inline]
    pub fn long(self, index: usize) -> i64 {
        // SAFETY: the caller passed this many slots.
        unsafe { self.slot(index).read() as i64 }
    }

    /// Also for bytes, chars and shorts.
    #[inline]
    pub fn int(self, index: usize) -> i32 {
        self.long(index) as i32
    }

    #[inline]
    pub fn boolean(self, index: usize) -> bool {
        self.int(index) != 0
    }

    #[inline]
    pub fn float(self, index: usize) -> f32 {
        f32::from_bits(self.int(index) as u32)
    }

    #[inline]
    pub fn double(self, index: usize) -> f64 {
        f64::from_bits(self.long(index) as u64)
    }

    #[inline]
    pub fn object(self, index: usize) -> Option<Handle> {
        // SAFETY: the native frame reports its reference arguments as roots.
        unsafe { Handle::of_root(self.slot(index).cast()) }
    }

    /// Throws `NullPointerException` for null.
    #[inline]
    pub fn non_null(self, thread: &Thread, index: usize) -> Result<Handle> {
        self.object(index).map_or_else(|| thread.throw_bare(java::NULL_POINTER), Ok)
    }
}

/// # Safety
/// `slots` holds arguments that fit `method`'s descriptor, and no frame reports them.
#[inline]
pub(crate) unsafe fn call(thread: &Thread, method: MethodRef, slots: *mut u64) -> u64 {
    let arguments = Arguments { method, slots };
    let mut frame = Frame::outside_interpreter(FrameKind::Native, method, slots);
    let scope = thread.open_scope();
    let result = thread.within_frame(&mut frame, || match method.native.call() {
        Some(call) if !method.is(access::SYNCHRONIZED) => call(thread, arguments),
        _ => link_lock_and_call(thread, arguments),
    });
    // SAFETY: no safepoint comes before the caller stores the result.
    let result = result.map_or(0, |value| unsafe { value.to_slot() });
    thread.close_scope(scope);
    result
}

#[cold]
fn link_lock_and_call(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let method = arguments.method;
    let call = loop {
        match method.native.call() {
            Some(call) => break call,
            None => vm().natives.link(thread, method)?,
        }
    };
    if !method.is(access::SYNCHRONIZED) {
        return call(thread, arguments);
    }
    let object = if method.is_static() { method.class.mirror() } else { arguments.non_null(thread, 0)? };
    thread.enter_for_top_frame(object);
    let result = call(thread, arguments);
    thread.exit_all_for(thread.top_frame.get());
    result
}

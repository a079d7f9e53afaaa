//! Functions that C code calls: JNI, the `JVM_*` interface and the management interface.
//!
//! The argument types here cannot be made from thin air by safe Rust. The C caller vouches for what they point at.

use crate::handles::{Global, Scope};
use crate::{Class, ClassRef, Handle, Result, Thread, java};
use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ptr;
use vmd_heap::ObjRef;

/// What JNI keeps for each thread.
#[derive(Default)]
pub struct JniState {
    /// The scopes that `PushLocalFrame` opened.
    pub local_frames: RefCell<Vec<Scope>>,
    /// One entry for each `MonitorEnter` that is still in force.
    pub monitors: RefCell<Vec<Global>>,
}

/// A `jobject`: null, or the address of a root.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct JObject(*mut Option<ObjRef>);

impl JObject {
    pub const NULL: JObject = JObject(ptr::null_mut());

    /// # Safety
    /// `slot` is null or a root.
    #[inline]
    pub unsafe fn of_slot(slot: *mut Option<ObjRef>) -> JObject {
        JObject(slot)
    }

    pub fn slot(self) -> *mut Option<ObjRef> {
        self.0
    }

    /// `None` for null and for a cleared weak reference. The thread must be running.
    #[inline]
    pub fn get(self) -> Option<Handle> {
        // SAFETY: the slot is a root. A weak one may be cleared later, so its object gets a strong handle.
        let handle = unsafe { Handle::of_root(self.0) }?;
        Some(if crate::vm().weak_globals.contains(self.0) { Thread::current().strengthen(handle) } else { handle })
    }

    /// Throws `NullPointerException` for null.
    #[inline]
    pub fn non_null(self, thread: &Thread) -> Result<Handle> {
        self.get().map_or_else(|| thread.throw_bare(java::NULL_POINTER), Ok)
    }

    /// The class that a `jclass` stands for. Throws `NullPointerException` for null.
    #[inline]
    pub fn class(self, thread: &Thread) -> Result<ClassRef> {
        self.non_null(thread).map(Class::of_mirror)
    }
}

/// A `jboolean`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct JBoolean(pub u8);

impl JBoolean {
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

/// A `const char*`, usually in modified UTF-8.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct CText(*const c_char);

impl CText {
    /// `None` for null.
    pub fn get(&self) -> Option<&[u8]> {
        // SAFETY: the caller passed a terminated string, which lasts for the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn as_ptr(self) -> *const c_char {
        self.0
    }
}

/// What an [`entry!`](crate::entry) may return, and how C sees it.
pub trait Returned {
    type C;
    /// What C gets when an exception is thrown.
    const ZERO: Self::C;

    /// `close` ends the handle scope in which `self` was made.
    fn hand_over(self, thread: &Thread, close: impl FnOnce()) -> Self::C;
}

macro_rules! returned_as_they_are {
    ($($name:ty $(where $parameter:ident)? = $zero:expr),*) => {$(
        impl$(<$parameter>)? Returned for $name {
            type C = Self;
            const ZERO: Self = $zero;

            #[inline]
            fn hand_over(self, _: &Thread, close: impl FnOnce()) -> Self {
                close();
                self
            }
        }
    )*};
}
returned_as_they_are!(() = (), bool = false, u8 = 0, i8 = 0, u16 = 0, i16 = 0, i32 = 0, u32 = 0, i64 = 0, usize = 0);
returned_as_they_are!(f32 = 0.0, f64 = 0.0, JObject = JObject::NULL);
returned_as_they_are!(*const T where T = ptr::null(), *mut T where T = ptr::null_mut());

/// An object becomes a local reference in the caller's scope.
impl Returned for Option<Handle> {
    type C = JObject;
    const ZERO: JObject = JObject::NULL;

    #[inline]
    fn hand_over(self, thread: &Thread, close: impl FnOnce()) -> JObject {
        // SAFETY: closing a scope reaches no safepoint.
        let object = self.map(|handle| unsafe { handle.raw() });
        close();
        object.map_or(JObject::NULL, |object| JObject(thread.jni_local(object).slot()))
    }
}

impl Returned for Handle {
    type C = JObject;
    const ZERO: JObject = JObject::NULL;

    #[inline]
    fn hand_over(self, thread: &Thread, close: impl FnOnce()) -> JObject {
        Some(self).hand_over(thread, close)
    }
}

impl Thread {
    /// Serves a call from C: runs `body` as a running thread, in a handle scope, with no exception pending.
    /// One that was pending before is pending again afterwards, unless `body` throws its own.
    #[inline]
    pub fn serve<T: Returned>(&self, body: impl FnOnce() -> Result<T>) -> T::C {
        self.running(|| {
            let scope = self.open_scope();
            let earlier = self.take_exception();
            let result = body();
            if let (Some(earlier), false) = (earlier, self.has_exception()) {
                let _ = self.throw_object::<()>(earlier);
            }
            match result {
                Ok(value) => value.hand_over(self, || self.close_scope(scope)),
                Err(_) => {
                    self.close_scope(scope);
                    T::ZERO
                }
            }
        })
    }
}

/// Defines `extern "C"` functions whose first parameter is the `JNIEnv*`, through [`Thread::serve`].
///
/// The declared type is a [`Returned`], and the body gives a `Result` of it. Further parameters have C's types.
/// A leading `exported:` exports every function of the block under its name.
///
/// ```text
/// entry! { exported:
///     fn JVM_InternString(thread, string: JObject) -> Handle {
///         Ok(strings::intern(thread, string.non_null(thread)?))
///     }
/// }
/// ```
#[macro_export]
macro_rules! entry {
    (exported: $($(#[$note:meta])* fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {
        $crate::entry! { $($(#[$note])* #[unsafe(no_mangle)] fn $name $parameters $(-> $result)? $body)* }
    };
    ($(
        $(#[$note:meta])* $visibility:vis
        fn $name:ident($thread:ident $(, $parameter:tt: $type:ty)* $(,)?) $(-> $result:ty)? $body:block
    )*) => {$(
        $(#[$note])*
        #[allow(unused_parens, improper_ctypes_definitions, clippy::double_parens)]
        $visibility extern "C" fn $name($thread: &'static $crate::Thread $(, $parameter: $type)*)
        $(-> <$result as $crate::foreign::Returned>::C)?
        {
            $thread.serve::<($($result)?)>(|| $body)
        }
    )*};
}

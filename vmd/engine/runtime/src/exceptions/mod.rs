//! Throwing. An exception waits in its thread while Rust code returns `Err(Thrown)`; nothing ever unwinds.

pub mod backtrace;
pub mod java;
mod shortage;

pub use shortage::Shortage;
pub(crate) use shortage::prepare_for_shortages;

use crate::jdk::throwable as fields;
use crate::{ClassRef, Handle, Thread, mutf8, strings, vm};

/// An exception is pending in the current thread.
#[derive(Clone, Copy, Debug)]
pub struct Thrown;

pub type Result<T> = std::result::Result<T, Thrown>;

/// A throwable's class and message, without running Java code.
pub fn describe(thread: &Thread, throwable: Handle) -> String {
    match throwable.object(thread, &fields::MESSAGE) {
        Some(message) => format!("{:?}: {}", throwable.class(), strings::to_string(message)),
        None => throwable.class().external_name(),
    }
}

impl Thread {
    #[inline(always)]
    pub fn has_exception(&self) -> bool {
        self.pending_exception.get().is_some()
    }

    /// `Err` if an exception is pending.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_exception() { Err(Thrown) } else { Ok(()) }
    }

    /// The pending exception, which stays pending.
    pub fn exception(&self) -> Option<Handle> {
        self.pending_exception.get().map(|exception| self.handle(exception))
    }

    pub fn take_exception(&self) -> Option<Handle> {
        self.pending_exception.take().map(|exception| self.handle(exception))
    }

    pub fn clear_exception(&self) {
        self.pending_exception.set(None);
    }

    /// Whether the pending exception is an instance of the boot class of this name.
    pub fn exception_is(&self, class: &str) -> bool {
        let named = |ancestor: ClassRef| ancestor.name == class.as_bytes();
        self.pending_exception.get().is_some_and(|exception| crate::Class::of_object(exception).ancestry().any(named))
    }

    pub fn throw_object<T>(&self, throwable: Handle) -> Result<T> {
        // SAFETY: the reference goes straight into a root.
        self.pending_exception.set(Some(unsafe { throwable.raw() }));
        Err(Thrown)
    }

    /// Throws a new instance of the boot class of this name, in place of any pending exception.
    #[cold]
    pub fn throw<T>(&self, class: &str, message: impl AsRef<str>) -> Result<T> {
        self.throw_caused(class, Some(message.as_ref()), None)
    }

    /// Without a message.
    #[cold]
    pub fn throw_bare<T>(&self, class: &str) -> Result<T> {
        self.throw_caused(class, None, None)
    }

    #[cold]
    pub fn throw_caused<T>(&self, class: &str, message: Option<&str>, cause: Option<Handle>) -> Result<T> {
        self.raise(class, message, cause);
        Err(Thrown)
    }

    fn raise(&self, class: &str, message: Option<&str>, cause: Option<Handle>) {
        self.clear_exception();
        assert!(vm().roots.memory_errors.get().is_some(), "{class} while the VM starts: {}", message.unwrap_or(""));
        // Should making it fail, that failure is what stays pending.
        let _ = self.scope(|| self.throw_object::<()>(self.new_throwable(class, message, cause)?));
    }

    pub fn new_throwable(&self, class: &str, message: Option<&str>, cause: Option<Handle>) -> Result<Handle> {
        let class = vm().boot_loader.load(self, class.as_bytes())?;
        let throwable = match message {
            Some(message) => {
                self.construct(class, "(Ljava/lang/String;)V", &[strings::from_str(self, message)?.into()])?
            }
            None => self.construct(class, "()V", &[])?,
        };
        if cause.is_some() {
            throwable.set_object(&fields::CAUSE, cause);
        }
        Ok(throwable)
    }

    pub fn throw_format_error<T>(&self, error: &vmd_classfile::FormatError) -> Result<T> {
        self.throw(error.kind.class_name(), &error.message)
    }

    #[cold]
    pub fn throw_out_of_bounds<T>(&self, index: i32, length: usize) -> Result<T> {
        self.throw(java::ARRAY_INDEX_OUT_OF_BOUNDS, format!("Index {index} out of bounds for length {length}"))
    }

    #[cold]
    pub fn throw_class_cast<T>(&self, from: ClassRef, to: ClassRef) -> Result<T> {
        self.throw(
            java::CLASS_CAST,
            format!("class {from:?} cannot be cast to class {to:?} ({})", from.places(self, to)),
        )
    }

    /// Prints the pending exception's stack trace to standard error, and clears it.
    pub fn print_exception(&self) {
        let Some(exception) = self.take_exception() else { return };
        if fields::PRINT_STACK_TRACE.call_virtual(self, &[exception.into()]).is_err() {
            self.clear_exception();
            eprintln!("{}", self.describe_fully(exception));
        }
    }

    /// A throwable with its frames and causes, for when Java code cannot print it.
    pub fn describe_fully(&self, throwable: Handle) -> String {
        const MOST_CAUSES: usize = 8;
        let cause = |throwable: &Handle| throwable.object(self, &fields::CAUSE).filter(|cause| cause != throwable);
        let paragraphs = std::iter::successors(Some(throwable), cause).take(MOST_CAUSES).map(|throwable| {
            let frames = backtrace::frames(self, throwable).into_iter().map(|(method, bci)| {
                let line = bci.and_then(|bci| method.line_at(bci)).map_or(String::new(), |line| format!(":{line}"));
                let file = mutf8::text(method.file.source_file().unwrap_or(b"Unknown Source"));
                format!("\n\tat {:?}.{}({file}{line})", method.class, mutf8::text(method.name))
            });
            describe(self, throwable) + &frames.collect::<String>()
        });
        paragraphs.collect::<Vec<_>>().join("\nCaused by: ")
    }
}

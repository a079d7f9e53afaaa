//! Throwing when there is no stack or no memory to throw with. No Java code runs here.

use super::{backtrace, java};
use crate::jdk::{KnownClass, throwable as fields};
use crate::{Handle, Result, Thread, jdk, strings, vm};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static OUT_OF_MEMORY: KnownClass = KnownClass::new(java::OUT_OF_MEMORY);
static STACK_OVERFLOW: KnownClass = KnownClass::new(java::STACK_OVERFLOW);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Heap,
    ArraySize,
    Metaspace,
    OverheadLimit,
}

/// By `Shortage`.
const MESSAGES: [&str; 4] =
    ["Java heap space", "Requested array size exceeds VM limit", "Metaspace", "GC overhead limit exceeded"];
/// How many errors can still get a stack trace when the heap is full to the last byte, and how deep a one.
const SPARES: usize = 4;
const SPARE_DEPTH: usize = 32;

static SPARES_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Makes a shared error for each shortage, followed by the spares.
pub(crate) fn prepare_for_shortages(thread: &Thread) -> Result<()> {
    STACK_OVERFLOW.load(thread)?;
    let class = OUT_OF_MEMORY.load(thread)?;
    let errors = thread.new_array_from(class, 0..MESSAGES.len() + SPARES, |index| {
        let error = thread.new_instance(class)?;
        if let Some(message) = MESSAGES.get(index) {
            error.set_object(&fields::MESSAGE, Some(strings::from_str(thread, message)?));
        } else {
            let backtrace = thread.new_array(jdk::OBJECT_ARRAY.load(thread)?, SPARE_DEPTH as i32 + 1)?;
            backtrace.set_element(0, Some(thread.new_primitive_array(&[0i64; SPARE_DEPTH])?));
            error.set_object(&fields::BACKTRACE, Some(backtrace));
        }
        Ok(Some(error))
    })?;
    vm().roots.memory_errors.set(errors);
    Ok(())
}

impl Thread {
    /// For the VM's own recursions, whose depth a class file decides.
    pub(crate) fn check_native_stack(&self) -> Result<()> {
        if self.native_stack_is_low() {
            self.throw_stack_overflow();
            return Err(crate::Thrown);
        }
        Ok(())
    }

    #[cold]
    pub fn throw_stack_overflow(&self) {
        self.clear_exception();
        let _ = self.scope(|| {
            let error = self.new_instance(STACK_OVERFLOW.get())?;
            backtrace::fill_in(self, error);
            self.throw_object::<()>(error)
        });
    }

    #[cold]
    pub fn throw_out_of_memory<T>(&self, shortage: Shortage) -> Result<T> {
        let message = MESSAGES[shortage as usize];
        let Some(errors) = vm().roots.memory_errors.get() else {
            println!("Error occurred during initialization of VM\njava.lang.OutOfMemoryError: {message}");
            std::process::exit(1);
        };
        let shared = errors.element(self, shortage as usize).expect("made at boot");
        if self.short_of_memory.replace(true) {
            return self.throw_object(shared);
        }
        vm().events.out_of_memory(self, message);
        let error = self.fresh_memory_error().or_else(|| self.spare_memory_error(errors)).unwrap_or(shared);
        self.short_of_memory.set(false);
        error.set_object(&fields::MESSAGE, shared.object(self, &fields::MESSAGE));
        self.throw_object(error)
    }

    fn fresh_memory_error(&self) -> Option<Handle> {
        let error = self.new_instance(OUT_OF_MEMORY.get()).ok()?;
        backtrace::fill_in(self, error);
        error.object(self, &fields::BACKTRACE).map(|_| error)
    }

    fn spare_memory_error(&self, errors: Handle) -> Option<Handle> {
        let index = MESSAGES.len() + Some(SPARES_TAKEN.fetch_add(1, Relaxed)).filter(|taken| *taken < SPARES)?;
        let error = errors.element(self, index)?;
        errors.set_element(index, None);
        let (entries, unloadable) = backtrace::capture(self, error.class(), SPARE_DEPTH);
        let parts = error.object(self, &fields::BACKTRACE)?;
        parts.element(self, 0)?.with_elements(|stored| stored[..entries.len()].copy_from_slice(&entries));
        (1..).zip(unloadable).for_each(|(index, class)| parts.set_element(index, Some(class.mirror())));
        error.set(&fields::DEPTH, entries.len() as i32);
        Some(error)
    }
}

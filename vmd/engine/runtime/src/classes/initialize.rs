//! Linking and initialising a class (JVMS 5.4, 5.5).

use super::{Class, Constraints, Method, State};
use crate::jdk::{self, KnownClass};
use crate::{Handle, Result, Thread, Thrown, Value, exceptions, java, linking, mutf8, strings, vm};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::Ordering::{Relaxed, Release};
use vmd_classfile::{Constant, access};

static INITIALIZER_ERROR: KnownClass = KnownClass::new(java::EXCEPTION_IN_INITIALIZER);

/// One lock for every class's state: it is held only to read or change one.
#[derive(Default)]
pub(crate) struct InitializationLock {
    lock: Mutex<()>,
    finished: Condvar,
}

impl Class {
    fn set_state(&self, state: State) {
        self.state.store(state as u8, Release);
    }

    /// Verifies the class and its supertypes, and enters them in the class hierarchy.
    pub fn link(&'static self, thread: &Thread) -> Result<()> {
        if self.state() != State::Loaded {
            return Ok(());
        }
        thread.check_native_stack()?;
        let supertypes = || self.super_class.iter().chain(&self.interfaces);
        supertypes().try_for_each(|supertype| supertype.link(thread))?;
        // Threads may race through these checks; they all reach the same verdict.
        thread.scope(|| self.verify(thread))?;
        self.constrain_overrides(thread)?;
        self.listed.call_once(|| supertypes().for_each(|supertype| supertype.subtypes.lock().push(self)));
        if let Some(compiler) = vm().compiler {
            compiler.class_linked(thread, self);
        }
        let _ = self.state.compare_exchange(State::Loaded as u8, State::Linked as u8, Release, Relaxed);
        Ok(())
    }

    /// A method and the one that it overrides must mean the same classes by their descriptor.
    fn constrain_overrides(&'static self, thread: &Thread) -> Result<()> {
        let Some(parent) = self.super_class.filter(|_| !self.loader.is_boot() && !self.is_interface()) else {
            return Ok(());
        };
        let by_vtable = parent.vtable().iter().zip(self.vtable()).map(|(old, new)| (old.get(), new.get()));
        let mut pairs: Vec<_> = by_vtable.filter(|(old, new)| old != new).collect();
        let added = self.all_interfaces.iter().filter(|interface| !parent.is_subtype_of(interface));
        for inherited in added.filter(|interface| interface.loader != self.loader).flat_map(|each| each.methods) {
            let own = self.vtable().iter().map(|entry| entry.get()).find(|own| own.has_signature_of(inherited));
            pairs.extend(own.filter(|_| !inherited.is(access::STATIC | access::PRIVATE)).map(|own| (inherited, own)));
        }
        for (old, new) in pairs {
            if let Some(name) = Constraints::violated_by(new.descriptor, old.class.loader, new.class.loader) {
                return self.throw_override_violation(thread, old, new, &mutf8::dotted(name));
            }
        }
        Ok(())
    }

    fn throw_override_violation(&self, thread: &Thread, old: &Method, new: &Method, name: &str) -> Result<()> {
        let (base, own) = (old.class, new.class);
        let (base_loader, own_loader) = (base.loader.name_and_id(thread), own.loader.name_and_id(thread));
        let (base_place, own_place) = (base.place_with_parent(thread), own.place_with_parent(thread));
        let message = match base.is_interface() {
            true => format!(
                "loader constraint violation in interface itable initialization for class {self:?}: when selecting \
                 method '{}' the class loader {base_loader} for super interface {base:?}, and the class loader \
                 {own_loader} of the selected method's {}, {own:?} have different Class objects for the type {name} \
                 used in the signature ({base_place}; {own_place})",
                old.external_name(),
                own.kind_name(),
            ),
            false => format!(
                "loader constraint violation for class {self:?}: when selecting overriding method '{}' the class \
                 loader {own_loader} of the selected method's type {own:?}, and the class loader {base_loader} for \
                 its super type {base:?} have different Class objects for the type {name} used in the signature \
                 ({own_place}; {base_place})",
                new.external_name(),
            ),
        };
        thread.throw(java::LINKAGE, message)
    }

    /// Returns once the class is initialised, or at once if this very thread is initialising it.
    #[inline]
    pub fn initialize(&'static self, thread: &Thread) -> Result<()> {
        if self.is_initialized() { Ok(()) } else { self.initialize_slowly(thread) }
    }

    pub fn is_being_initialized_by(&self, thread: &Thread) -> bool {
        self.state() == State::Initializing && self.initializer.load(Relaxed) == thread.id()
    }

    fn initialize_slowly(&'static self, thread: &Thread) -> Result<()> {
        if self.is_being_initialized_by(thread) {
            return Ok(());
        }
        self.link(thread)?;
        thread.check_native_stack()?;
        let InitializationLock { lock, finished } = &vm().initialization;
        loop {
            let guard = lock.lock();
            match self.state() {
                State::Initialized => return Ok(()),
                State::Failed => {
                    drop(guard);
                    let message = format!("Could not initialize class {self:?}");
                    let cause = self.first_file().remembered(thread, linking::Key::Initialization);
                    return thread.throw_caused(java::NO_CLASS_DEF_FOUND, Some(&message), cause);
                }
                State::Initializing => {
                    drop(guard);
                    thread.awaited_class.set(Some(self));
                    thread.blocked(|| finished.wait_while(&mut lock.lock(), |()| self.state() == State::Initializing));
                    thread.awaited_class.set(None);
                }
                State::Loaded | State::Linked => {
                    self.initializer.store(thread.id(), Relaxed);
                    self.set_state(State::Initializing);
                    break;
                }
            }
        }
        let outcome = thread.scope(|| self.run_initializers(thread).map_err(|_| self.note_failure(thread)));
        vm().class_counts.initialized.fetch_add(outcome.is_ok().into(), Relaxed);
        let _guard = lock.lock();
        self.set_state(if outcome.is_ok() { State::Initialized } else { State::Failed });
        finished.notify_all();
        outcome
    }

    fn run_initializers(&'static self, thread: &Thread) -> Result<()> {
        self.assign_constant_values(thread)?;
        if let Some(parent) = self.super_class.filter(|_| !self.is_interface()) {
            parent.initialize(thread)?;
            self.initialize_interfaces_with_bodies(thread)?;
        }
        match self.declared_method(b"<clinit>", b"()V") {
            Some(initializer) => thread.call(initializer, &[]).map(drop),
            None => Ok(()),
        }
    }

    fn initialize_interfaces_with_bodies(&self, thread: &Thread) -> Result<()> {
        self.interfaces.iter().try_for_each(|interface| {
            interface.initialize_interfaces_with_bodies(thread)?;
            let has_body = || interface.methods.iter().any(|method| !method.is(access::ABSTRACT | access::STATIC));
            if !interface.is_initialized() && has_body() { interface.initialize(thread) } else { Ok(()) }
        })
    }

    fn assign_constant_values(&self, thread: &Thread) -> Result<()> {
        let pool = self.pool();
        for field in self.fields.iter().filter(|field| field.is_static()) {
            let Some(index) = field.attributes.constant_value(pool) else { continue };
            let value: Value = match pool.get(index) {
                Constant::Integer(value) => value.into(),
                Constant::Long(value) => value.into(),
                Constant::Float(value) => value.into(),
                Constant::Double(value) => value.into(),
                _ => pool.string(index).map(|text| strings::intern_mutf8(thread, text)).transpose()?.into(),
            };
            self.mirror().set_value(field, value);
        }
        Ok(())
    }

    /// Keeps a summary of the pending exception for later users of the class, and wraps it unless it is an `Error`.
    fn note_failure(&'static self, thread: &Thread) -> Thrown {
        let is_error = thread.exception_is(java::ERROR);
        let exception = thread.take_exception().expect("the initialiser threw");
        // The summary is a courtesy: a shortage of stack or memory must not hide the first failure.
        let _ = self.remember_summary(thread, exception);
        thread.clear_exception();
        let wrapped =
            || thread.construct(INITIALIZER_ERROR.load(thread)?, "(Ljava/lang/Throwable;)V", &[exception.into()]);
        let _ = if is_error { Ok(exception) } else { wrapped() }.and_then(|error| thread.throw_object::<()>(error));
        Thrown
    }

    fn remember_summary(&'static self, thread: &Thread, exception: Handle) -> Result<()> {
        let name = thread.object().and_then(|object| object.object(thread, &jdk::thread::NAME)).map(strings::to_string);
        let what = exceptions::describe(thread, exception);
        let message = format!("Exception {what} [in thread \"{}\"]", name.unwrap_or_default());
        let summary = thread.new_throwable(java::EXCEPTION_IN_INITIALIZER, Some(&message), None)?;
        summary.set_object(&jdk::throwable::BACKTRACE, exception.object(thread, &jdk::throwable::BACKTRACE));
        summary.set(&jdk::throwable::DEPTH, exception.get::<i32>(&jdk::throwable::DEPTH));
        self.first_file().remember(thread, linking::Key::Initialization, summary).map(drop)
    }
}

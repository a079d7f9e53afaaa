//! Resolving symbolic references (JVMS 5.4.3), and remembering the outcome.

mod access;
mod constants;
mod dynamic;
mod members;

pub(crate) use access::check_supertype_access;
pub use access::{can_access_class, can_access_member, check_class_access, check_package_access};
pub use dynamic::{CallSite, linker_method, method_type};
pub(crate) use dynamic::{Linkers, linker_target};
pub use members::{
    check_field_loaders, check_method_kind, find_field, find_method, is_signature_polymorphic, lookup_field,
    lookup_method, select_special,
};

use crate::classes::File;
use crate::jdk::{self, mirror};
use crate::{Class, ClassRef, FieldRef, Handle, MethodRef, Result, Thread, Thrown, java, metaspace, strings};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::num::NonZeroU32;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use vmd_classfile::{MemberRef, opcode};

/// A position in the array of objects that a class keeps for its constants and call sites.
pub type ConstantIndex = NonZeroU32;

/// What a remembered object belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// The error of this pool entry.
    Entry(u16),
    /// The outcome of the `invokedynamic` in this method at this bci: an error, or its adapter and appendix.
    CallSite(u16, u16),
    /// Likewise for every call of this signature-polymorphic method reference.
    Polymorphic(u16),
    /// Why the class could not be initialised.
    Initialization,
}

#[derive(Default)]
pub(crate) struct Resolved {
    /// By pool index: 0, or the address of a class, field or method, or a [`ConstantIndex`]. Each is set once.
    entries: OnceLock<Box<[AtomicU32]>>,
    remembered: Mutex<FxHashMap<Key, ConstantIndex>>,
}

impl Class {
    /// One of the objects that the class keeps.
    #[inline]
    pub fn constant(&self, thread: &Thread, index: ConstantIndex) -> Option<Handle> {
        self.mirror().object(thread, &mirror::CONSTANTS)?.element(thread, index.get() as usize)
    }

    /// Keeps `object` for as long as the class lives.
    pub fn keep_constant(&self, thread: &Thread, object: Option<Handle>) -> Result<ConstantIndex> {
        let mut spare: Option<Handle> = None;
        loop {
            let mut count = self.constant_count.lock();
            let index = *count as usize + 1;
            let mut array = self.mirror().object(thread, &mirror::CONSTANTS);
            let length = array.map_or(0, Handle::length);
            if let Some(larger) = spare.filter(|spare| spare.length() > length) {
                if let Some(old) = array {
                    // SAFETY: both are object arrays of at least this length.
                    unsafe { vmd_heap::access::copy_array(old.raw(), 0, larger.raw(), 0, length) };
                }
                array = Some(larger);
                self.mirror().set_object(&mirror::CONSTANTS, array);
            }
            if let Some(array) = array.filter(|array| index < array.length()) {
                array.set_element(index, object);
                *count += 1;
                return Ok(ConstantIndex::new(*count).expect("counted from 1"));
            }
            drop(count);
            spare = Some(thread.new_array(jdk::OBJECT_ARRAY.load(thread)?, (index * 2).max(4) as i32)?);
        }
    }

    /// Resolves an entry of the [first file](Class::first_file), which reflection describes.
    pub fn resolve_class(&self, thread: &Thread, index: u16) -> Result<ClassRef> {
        self.first_file().resolve_class(thread, index)
    }
}

impl File {
    #[inline]
    fn entry(&self, index: u16) -> &AtomicU32 {
        let entries = self.resolved.entries.get_or_init(|| (0..self.pool.len()).map(|_| AtomicU32::new(0)).collect());
        &entries[usize::from(index)]
    }

    /// The entry's value, from `resolve` the first time. A `LinkageError` is thrown again at every later attempt.
    #[inline]
    fn resolve_once(&self, thread: &Thread, index: u16, resolve: impl FnOnce() -> Result<u32>) -> Result<u32> {
        if let known @ 1.. = self.entry(index).load(Acquire) {
            return Ok(known);
        }
        thread.scope(|| {
            if let Some(error) = self.remembered(thread, Key::Entry(index)) {
                return Err(throw_again(thread, error, true));
            }
            let value = resolve().inspect_err(|_| self.remember_error(thread, Key::Entry(index)))?;
            Ok(self.entry(index).compare_exchange(0, value, AcqRel, Acquire).err().unwrap_or(value))
        })
    }

    fn remember_error(&self, thread: &Thread, key: Key) {
        if thread.exception_is(java::LINKAGE) {
            let error = thread.take_exception().expect("just seen");
            // Without memory to remember it, the next attempt resolves afresh.
            let _ = self.remember(thread, key, error);
            let _ = thread.throw_object::<()>(error);
        }
    }

    /// Keeps `object` under `key`, unless another came first. Returns the one that is kept.
    pub(crate) fn remember(&self, thread: &Thread, key: Key, object: Handle) -> Result<Handle> {
        let index = self.class().keep_constant(thread, Some(object))?;
        let index = *self.resolved.remembered.lock().entry(key).or_insert(index);
        Ok(self.class().constant(thread, index).expect("not null"))
    }

    pub(crate) fn remembered(&self, thread: &Thread, key: Key) -> Option<Handle> {
        let index = *self.resolved.remembered.lock().get(&key)?;
        self.class().constant(thread, index)
    }

    /// What a class, field or method entry has resolved to.
    ///
    /// # Safety
    /// `T` is what the entry's kind resolves to.
    #[inline]
    unsafe fn resolved<T>(&self, index: u16) -> Option<&'static T> {
        let address = self.entry(index).load(Acquire);
        // SAFETY: by the contract; the class's loader keeps alive whatever the class has resolved.
        (address != 0).then(|| unsafe { metaspace::at(address) })
    }

    /// The class of a `Class` entry, if it is resolved.
    pub fn resolved_class(&self, index: u16) -> Option<ClassRef> {
        // SAFETY: the entry is a class.
        self.pool.class_name(index).and_then(|_| unsafe { self.resolved(index) })
    }

    /// The field of a `Fieldref`, if it is resolved.
    pub fn resolved_field(&self, index: u16) -> Option<FieldRef> {
        let is_field = matches!(self.pool.get(index), vmd_classfile::Constant::FieldRef { .. });
        // SAFETY: the entry is a field.
        is_field.then(|| unsafe { self.resolved(index) })?
    }

    /// The method of a `Methodref` or `InterfaceMethodref`, if it is resolved.
    #[inline]
    pub fn resolved_method(&self, index: u16) -> Option<MethodRef> {
        use vmd_classfile::Constant::{InterfaceMethodRef, MethodRef};
        let is_method = matches!(self.pool.get(index), MethodRef { .. } | InterfaceMethodRef { .. });
        // SAFETY: the entry is a method.
        is_method.then(|| unsafe { self.resolved(index) })?
    }

    fn throw_bad_entry<T>(&self, thread: &Thread, index: u16) -> Result<T> {
        thread
            .throw(java::CLASS_FORMAT, format!("Invalid constant pool index {index} in class file {:?}", self.class()))
    }

    pub fn resolve_class(&self, thread: &Thread, index: u16) -> Result<ClassRef> {
        let Some(name) = self.pool.class_name(index) else { return self.throw_bad_entry(thread, index) };
        let user = self.class();
        let address = self.resolve_once(thread, index, || {
            if self.this_class == index {
                return Ok(user.address());
            }
            let class = user.loader.load(thread, name)?;
            check_package_access(thread, user, user.loader, class)?;
            check_class_access(thread, user, class).map(|()| class.address())
        })?;
        // SAFETY: the loader keeps alive every class that it has been asked for.
        Ok(unsafe { metaspace::at(address) })
    }

    fn member_entry(&self, thread: &Thread, index: u16) -> Result<MemberRef<'static>> {
        self.pool.member(index).map_or_else(|| self.throw_bad_entry(thread, index), Ok)
    }

    pub fn resolve_field(&self, thread: &Thread, index: u16) -> Result<FieldRef> {
        self.resolve_once(thread, index, || {
            let member = self.member_entry(thread, index)?;
            let holder = self.resolve_class(thread, member.class_index)?;
            find_field(thread, Some(self.class()), holder, member.name, member.descriptor).map(metaspace::address)
        })?;
        self.resolved_field(index).map_or_else(|| self.throw_bad_entry(thread, index), Ok)
    }

    /// Resolves the method of the instruction `invoke`, and gives it with the class that the reference names.
    pub fn resolve_call(&self, thread: &Thread, invoke: u8, index: u16) -> Result<(ClassRef, MethodRef)> {
        let member = self.member_entry(thread, index)?;
        let holder = self.resolve_class(thread, member.class_index)?;
        if matches!(invoke, opcode::INVOKESTATIC | opcode::INVOKESPECIAL)
            && member.is_interface != holder.is_interface()
        {
            let name = holder.external_method(member.name, member.descriptor);
            let kind = if holder.is_interface() { "InterfaceMethodref" } else { "Methodref" };
            return thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, format!("Method '{name}' must be {kind} constant"));
        }
        let method = self.resolve_method(thread, index)?;
        check_method_kind(thread, invoke, holder, method).map(|()| (holder, method))
    }

    pub fn resolve_method(&self, thread: &Thread, index: u16) -> Result<MethodRef> {
        self.resolve_once(thread, index, || {
            let MemberRef { class_index, name, descriptor, is_interface, .. } = self.member_entry(thread, index)?;
            let holder = self.resolve_class(thread, class_index)?;
            find_method(thread, Some(self.class()), holder, name, descriptor, is_interface).map(metaspace::address)
        })?;
        self.resolved_method(index).map_or_else(|| self.throw_bad_entry(thread, index), Ok)
    }
}

/// Throws an error like one that was thrown before, with a new stack trace.
fn throw_again(thread: &Thread, error: Handle, with_cause: bool) -> Thrown {
    let message = error.object(thread, &jdk::throwable::MESSAGE).map(strings::to_string);
    let cause = error.object(thread, &jdk::throwable::CAUSE).filter(|cause| with_cause && *cause != error);
    let _: Result<()> = match error.class() {
        class if class.loader.is_boot() => {
            thread.throw_caused(&crate::mutf8::text(class.name), message.as_deref(), cause)
        }
        _ => thread.throw_object(error),
    };
    Thrown
}

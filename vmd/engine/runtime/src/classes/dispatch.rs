//! Virtual and interface dispatch (JVMS 5.4.5, 5.4.6).
//!
//! The vtable has a slot for each method that a *class* declares. Methods of interfaces, default ones included, are
//! selected at their first call on each receiver class and remembered in its itable.

use super::{Class, ClassRef, Method, MethodRef, VTABLE_OFFSET};
use crate::exceptions::java;
use crate::{Result, Thread, metaspace, mutf8};
use parking_lot::Mutex;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use vmd_classfile::{access, descriptor, opcode};

pub const NO_VTABLE_INDEX: u16 = u16::MAX;

/// An open-addressed table from interface method to implementation.
///
/// `words` points at a mask, followed by `mask + 1` entries of `interface method << 32 | target`, or 0. A method's
/// first probe is `Itable::hash(method) & mask`. Readers take no lock; an outgrown table stays until the class goes.
#[repr(C)]
pub struct Itable {
    pub words: AtomicPtr<AtomicU64>,
    tables: Mutex<Vec<Box<[AtomicU64]>>>,
}

static EMPTY: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

impl Default for Itable {
    fn default() -> Itable {
        Itable { words: AtomicPtr::new(EMPTY.as_ptr().cast_mut()), tables: Mutex::default() }
    }
}

impl Itable {
    #[inline(always)]
    pub fn hash(method: u32) -> u32 {
        method.wrapping_mul(0x9e37_79b9) >> 16
    }

    #[inline(always)]
    pub fn find(&self, method: &Method) -> Option<MethodRef> {
        let words = self.words.load(Acquire);
        // SAFETY: the table has the documented form and always an empty entry; targets live as long as the class.
        unsafe {
            let mask = (*words).load(Relaxed) as usize;
            let mut index = Itable::hash(method.address()) as usize;
            loop {
                let entry = (*words.add(1 + (index & mask))).load(Acquire);
                if (entry >> 32) as u32 == method.address() {
                    return Some(metaspace::at(entry as u32));
                } else if entry == 0 {
                    return None;
                }
                index += 1;
            }
        }
    }

    fn insert(&self, method: &Method, target: &Method) {
        let place = |table: &[AtomicU64], entry: u64| {
            let (first, entries) = (Itable::hash((entry >> 32) as u32) as usize, &table[1..]);
            let mut probes = (first..).map(|index| &entries[index % entries.len()]);
            probes.find(|slot| slot.load(Relaxed) == 0).expect("never full").store(entry, Release);
        };
        let mut tables = self.tables.lock();
        let current = tables.last().map_or(&EMPTY[..], |table| table);
        let entries = || current[1..].iter().map(|entry| entry.load(Relaxed)).filter(|entry| *entry != 0);
        let entry = u64::from(method.address()) << 32 | u64::from(target.address());
        // At most a third full, so that the first probe nearly always decides.
        if (entries().count() + 1) * 3 < current.len() {
            return place(current, entry);
        }
        let capacity = ((current.len() - 1) * 2).max(8);
        let grown: Box<[AtomicU64]> = (0..=capacity).map(|_| AtomicU64::new(0)).collect();
        grown[0].store(capacity as u64 - 1, Relaxed);
        entries().chain([entry]).for_each(|entry| place(&grown, entry));
        self.words.store(grown.as_ptr().cast_mut(), Release);
        tables.push(grown);
    }
}

/// Whether a method of a class in `package` can override `inherited`, given the same signature.
pub(super) fn can_override(package: &super::Package, inherited: &Method) -> bool {
    inherited.is(access::PUBLIC | access::PROTECTED)
        || !inherited.is(access::PRIVATE) && inherited.class.package == package
}

/// Whether the top frame is at an `invokeinterface`, or at a method handle's equivalent.
fn is_in_interface_call(thread: &Thread) -> bool {
    let mut current = None;
    thread.walk(|frame| {
        current = frame.bci.zip(frame.method.existing_body()).map(|(bci, body)| body.code.bytes[bci]);
        ControlFlow::Break(())
    });
    matches!(current, Some(opcode::INVOKEINTERFACE | opcode::INVOKESTATIC))
}

impl Class {
    pub fn vtable(&self) -> &[MethodAddress] {
        // SAFETY: the block holds the vtable straight after the class.
        unsafe { std::slice::from_raw_parts(self.vtable_start(), self.vtable_length as usize) }
    }

    #[inline(always)]
    pub(crate) fn vtable_start(&self) -> *mut MethodAddress {
        (self.address() as usize + VTABLE_OFFSET) as *mut MethodAddress
    }

    /// The method that a virtual or interface call of `method` runs on an instance of this class. A class's abstract
    /// method is returned as it is, and fails when called. Reaches a safepoint only to throw.
    #[inline]
    pub fn select(&'static self, thread: &Thread, method: MethodRef) -> Result<MethodRef> {
        if method.vtable_index != NO_VTABLE_INDEX {
            return Ok(self.vtable()[usize::from(method.vtable_index)].get());
        }
        self.itable.find(method).map_or_else(|| self.select_and_remember(thread, method), Ok)
    }

    /// [`Class::select`] for the compiler: `None` where a call would throw.
    pub fn try_select(&'static self, method: MethodRef) -> Option<MethodRef> {
        let target = match method.vtable_index {
            _ if !self.is_subtype_of(method.class) => return None,
            _ if method.is_statically_bound() => method,
            NO_VTABLE_INDEX => match self.implementations(method)[..] {
                [target] if target.is(access::PUBLIC) => target,
                _ => return None,
            },
            index => self.vtable()[usize::from(index)].get(),
        };
        (!target.is(access::ABSTRACT)).then_some(target)
    }

    /// The nearest method of a class that overrides the interface's `method`, or else the best default methods.
    fn implementations(&'static self, method: &Method) -> Vec<MethodRef> {
        let overrides =
            |other: &MethodRef| other.has_signature_of(method) && !other.is(access::PRIVATE | access::STATIC);
        if let Some(target) = self.ancestry().find_map(|class| class.methods.iter().find(overrides)) {
            return vec![target];
        }
        let mut defaults = self.maximally_specific(method.name, method.descriptor);
        defaults.retain(|candidate| !candidate.is(access::ABSTRACT));
        defaults
    }

    /// Whether a superinterface has an instance method with a body.
    pub(crate) fn inherits_default_methods(&self) -> bool {
        let mut methods = self.all_interfaces.iter().flat_map(|interface| interface.methods);
        methods.any(|method| !method.is(access::ABSTRACT | access::STATIC))
    }

    /// The superinterfaces' methods of this signature that no other superinterface overrides (JVMS 5.4.3.3).
    pub fn maximally_specific(&self, name: &[u8], descriptor: &[u8]) -> Vec<MethodRef> {
        let declared = self.all_interfaces.iter().filter_map(|interface| interface.declared_method(name, descriptor));
        let all: Vec<MethodRef> = declared.filter(|method| !method.is(access::PRIVATE | access::STATIC)).collect();
        let overridden =
            |method: &Method| all.iter().any(|other| *other != method && other.class.is_subtype_of(method.class));
        all.iter().copied().filter(|method| !overridden(method)).collect()
    }

    #[cold]
    pub fn select_and_remember(&'static self, thread: &Thread, method: MethodRef) -> Result<MethodRef> {
        if !self.is_subtype_of(method.class) {
            return self.throw_not_implementing(thread, method.class);
        }
        if let Some(target) = self.try_select(method) {
            self.itable.insert(method, target);
            return Ok(target);
        }
        self.throw_unselectable(thread, method)
    }

    /// HotSpot gives a class that inherits default methods a throwing stand-in for each interface method that it lacks.
    /// An interface call passes those by, and so fails with other words than a virtual one.
    fn throw_unselectable<T>(&'static self, thread: &Thread, method: MethodRef) -> Result<T> {
        let stands_in = |class: &ClassRef| class.is_subtype_of(method.class) && class.inherits_default_methods();
        let stand_in = self.ancestry().filter(stands_in).last().filter(|_| !is_in_interface_call(thread));
        match (&self.implementations(method)[..], stand_in) {
            ([target], _) if !target.is(access::PUBLIC) => thread.throw(
                java::ILLEGAL_ACCESS_ERROR,
                format!("'{}'", self.external_method(target.name, target.descriptor)),
            ),
            ([target], _) => self.throw_abstract(thread, method, Some(target)),
            (_, None) => self.throw_abstract(thread, method, None),
            ([], Some(class)) => {
                let [class, name, descriptor] = [class.name, method.name, method.descriptor].map(mutf8::text);
                thread.throw(java::ABSTRACT_METHOD, format!("Method {class}.{name}{descriptor} is abstract"))
            }
            (conflicting, Some(_)) => {
                let name =
                    |method: &MethodRef| format!(" {}.{}", mutf8::text(method.class.name), mutf8::text(method.name));
                let names: String = conflicting.iter().map(name).collect();
                thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, format!("Conflicting default methods:{names}"))
            }
        }
    }

    pub fn throw_not_implementing<T>(&self, thread: &Thread, interface: ClassRef) -> Result<T> {
        let message = format!("Class {self:?} does not implement the requested interface {interface:?}");
        thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, message)
    }

    /// Throws the `AbstractMethodError` of a call of `resolved` on an instance of this class.
    pub fn throw_abstract<T>(&self, thread: &Thread, resolved: &Method, selected: Option<&Method>) -> Result<T> {
        let modifier = |method: &Method| if method.is(access::ABSTRACT) { "abstract " } else { "" };
        let mut message = format!(
            "Receiver class {self:?} does not define or inherit an implementation of the resolved method \
             '{}{} {}({})' of {} {:?}.",
            modifier(resolved),
            descriptor::external_name(descriptor::return_descriptor(resolved.descriptor)),
            mutf8::text(resolved.name),
            descriptor::external_parameters(resolved.descriptor),
            resolved.class.kind_name(),
            resolved.class,
        );
        if let Some(selected) = selected.filter(|selected| *selected != resolved) {
            message += &format!(" Selected method is '{}{}'.", modifier(selected), selected.external_name());
        }
        thread.throw(java::ABSTRACT_METHOD, message)
    }

    /// For messages.
    pub fn kind_name(&self) -> &'static str {
        match self.is_interface() {
            true => "interface",
            false if self.is(access::ABSTRACT) => "abstract class",
            false => "class",
        }
    }
}

/// A vtable entry.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct MethodAddress(pub(super) u32);

impl MethodAddress {
    #[inline(always)]
    pub fn get(self) -> MethodRef {
        // SAFETY: a vtable names methods of its class and superclasses, which live as long as it does.
        unsafe { metaspace::at(self.0) }
    }
}

//! Classes, fields and methods of the class library that the VM uses by name. Each is looked up at its first use.

use crate::{ClassRef, FieldRef, MethodRef, Result, Thread, Value, metaspace, vm};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct KnownClass {
    name: &'static str,
    address: AtomicU32,
}

impl KnownClass {
    /// `name` has slashes, or is an array descriptor.
    pub const fn new(name: &'static str) -> KnownClass {
        KnownClass { name, address: AtomicU32::new(0) }
    }

    /// A field that this very class declares, or that the VM injects in it.
    pub const fn field(&'static self, name: &'static str) -> KnownField {
        KnownField { class: self, name, offset: AtomicU32::new(0) }
    }

    /// A method that this very class declares.
    pub const fn method(&'static self, name: &'static str, descriptor: &'static str) -> KnownMethod {
        KnownMethod { class: self, name, descriptor, address: AtomicU32::new(0) }
    }

    /// Never reaches a safepoint. Not for arrays.
    #[inline]
    pub fn if_loaded(&self) -> Option<ClassRef> {
        match self.address.load(Acquire) {
            0 => vm().boot_loader.find_loaded(self.name.as_bytes()).inspect(|class| self.remember(class)),
            // SAFETY: the boot loader's named classes are never unloaded.
            address => Some(unsafe { metaspace::at(address) }),
        }
    }

    fn remember(&self, class: ClassRef) {
        self.address.store(class.address(), Release);
    }

    #[inline]
    pub fn load(&self, thread: &Thread) -> Result<ClassRef> {
        match self.if_loaded() {
            Some(class) => Ok(class),
            None => vm().boot_loader.load(thread, self.name.as_bytes()).inspect(|class| self.remember(class)),
        }
    }

    #[inline]
    pub fn initialized(&self, thread: &Thread) -> Result<ClassRef> {
        let class = self.load(thread)?;
        class.initialize(thread).map(|()| class)
    }

    /// For a class that must be loaded already: one that boot loads, or one with an instance at hand.
    #[inline]
    pub fn get(&self) -> ClassRef {
        self.if_loaded().unwrap_or_else(|| panic!("{} is not loaded yet", self.name))
    }

    /// Whether `class` is this one or a subtype.
    pub fn includes(&self, class: ClassRef) -> bool {
        self.if_loaded().is_some_and(|known| class.is_subtype_of(known))
    }
}

pub struct KnownField {
    class: &'static KnownClass,
    name: &'static str,
    offset: AtomicU32,
}

impl KnownField {
    /// The class must be loaded.
    #[cold]
    pub fn get(&self) -> FieldRef {
        let field = self.class.get().fields.iter().find(|field| field.name == self.name.as_bytes());
        let field = field.unwrap_or_else(|| panic!("this JDK's {} has no field {}", self.class.name, self.name));
        self.offset.store(field.offset, Relaxed);
        field
    }

    /// The class must be loaded. Never reaches a safepoint.
    #[inline(always)]
    pub fn offset(&self) -> usize {
        match self.offset.load(Relaxed) {
            0 => self.get().offset as usize,
            offset => offset as usize,
        }
    }
}

pub struct KnownMethod {
    class: &'static KnownClass,
    name: &'static str,
    descriptor: &'static str,
    address: AtomicU32,
}

impl KnownMethod {
    pub fn load(&self, thread: &Thread) -> Result<MethodRef> {
        if let address @ 1.. = self.address.load(Acquire) {
            // SAFETY: the boot loader's named classes are never unloaded.
            return Ok(unsafe { metaspace::at(address) });
        }
        let method = self.class.load(thread)?.declared_method(self.name.as_bytes(), self.descriptor.as_bytes());
        let method = method.unwrap_or_else(|| panic!("this JDK's {} has no method {}", self.class.name, self.name));
        self.address.store(method.address(), Release);
        Ok(method)
    }

    /// Initialises the class and runs exactly this method.
    pub fn call(&self, thread: &Thread, arguments: &[Value]) -> Result<Value> {
        let method = self.load(thread)?;
        method.class.initialize(thread)?;
        thread.call(method, arguments)
    }

    pub fn call_virtual(&self, thread: &Thread, arguments: &[Value]) -> Result<Value> {
        thread.call_virtual(self.load(thread)?, arguments)
    }
}

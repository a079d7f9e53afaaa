//! Shows the loaded classes to the verifier.

use super::{Class, ClassRef};
use crate::{Result, Thread, Thrown, vm};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use vmd_classfile::verify::{self, Classes};
use vmd_classfile::{Checks, ClassFile};

struct Surroundings<'a> {
    thread: &'a Thread,
    current: ClassRef,
    /// As the class file has it, which for a hidden class is not its real name.
    current_name: &'a [u8],
}

impl Classes for Surroundings<'_> {
    type Class = ClassRef;
    type Error = Thrown;

    fn current(&self) -> ClassRef {
        self.current
    }

    fn load(&mut self, name: &[u8]) -> Result<ClassRef> {
        if name == self.current_name { Ok(self.current) } else { self.current.loader.load(self.thread, name) }
    }

    fn name(&self, class: ClassRef) -> &[u8] {
        if class == self.current { self.current_name } else { class.name }
    }

    fn is_interface(&self, class: ClassRef) -> bool {
        class.is_interface()
    }

    fn superclass(&self, class: ClassRef) -> Option<ClassRef> {
        class.super_class
    }

    fn declared_access(&self, class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<u16> {
        match descriptor.first() {
            Some(b'(') => class.declared_method(name, descriptor).map(|method| method.access),
            _ => class.declared_field(name, descriptor).map(|field| field.access),
        }
    }

    fn is_in_current_package(&self, class: ClassRef) -> bool {
        class.package == self.current.package
    }
}

impl Class {
    pub(super) fn is_verified_when_linked(&self) -> bool {
        self.file.is_some() && self.loader.verifies() && !self.is_magic_accessor
    }

    pub(super) fn verify(&'static self, thread: &Thread) -> Result<()> {
        if !self.is_verified_when_linked() {
            return Ok(());
        }
        let parsed = vmd_classfile::parse(self.first_file().bytes, Checks::Trusted);
        self.verify_file(thread, &parsed.expect("it was parsed when it was defined"))
    }

    /// `parsed` has this class's supertypes and members.
    pub(super) fn verify_file(&'static self, thread: &Thread, parsed: &ClassFile) -> Result<()> {
        let started = Instant::now();
        let verdict = verify::verify(parsed, &mut Surroundings { thread, current: self, current_name: parsed.name });
        vm().class_counts.nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        verdict.or_else(|error| match error {
            verify::Error::Rejected(error) => thread.throw_format_error(&error),
            verify::Error::Loading(thrown) => Err(thrown),
        })
    }
}

//! Giving loaded classes new method bodies.
//!
//! 1. Each new class file goes through the agents' transformers, and is compared with the old one and verified.
//! 2. Only if all pass is the world stopped, and each method given a [successor](super::versions).

use super::versions::{self, LaterMethod};
use super::{Class, ClassRef, File, Method, compatibility};
use crate::natives::{Occasion, Transformation};
use crate::{Thread, World, exceptions, gc, java, jdk, probes, vm};
use std::sync::atomic::Ordering::Relaxed;
use vmd_classfile::{Checks, ErrorKind};

pub struct Replacement {
    /// The caller keeps it alive.
    pub class: ClassRef,
    /// `None` to run the agents' transformers again on what the class has.
    pub bytes: Option<Vec<u8>>,
}

/// Which classes' new files are verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verify {
    All,
    /// Those that would be if they were being loaded.
    AsWhenLoaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    Unmodifiable,
    Format,
    Version,
    Name,
    Verification,
    Hierarchy,
    ClassModifiers,
    ClassAttribute,
    Fields,
    MethodAdded,
    MethodRemoved,
    MethodModifiers,
    Memory,
}

#[derive(Debug)]
pub struct Refusal {
    pub objection: Objection,
    pub reason: String,
}

impl Refusal {
    pub(super) fn new(objection: Objection, reason: impl Into<String>) -> Refusal {
        Refusal { objection, reason: reason.into() }
    }

    /// Takes the pending exception as the reason.
    fn thrown(thread: &Thread) -> Refusal {
        let objection =
            if thread.exception_is(java::OUT_OF_MEMORY) { Objection::Memory } else { Objection::Verification };
        Refusal::new(objection, exceptions::describe(thread, thread.take_exception().expect("thrown")))
    }
}

/// A class file that is ready to be put in force.
struct Revision {
    methods: Vec<LaterMethod>,
    file: Box<File>,
    /// How often the class had been redefined when this was begun.
    after: usize,
}

impl Class {
    pub fn is_modifiable(&self) -> bool {
        self.file.is_some() && !self.is_hidden
    }

    /// The bytes to put in force, and those that a later retransformation starts from if they are others.
    fn transformed(&'static self, thread: &Thread, given: Option<&[u8]>) -> (Vec<u8>, Option<Vec<u8>>) {
        let file = self.file_in_force();
        let (occasion, bytes) = match given {
            Some(bytes) => (Occasion::Redefinition(self), bytes),
            None => (Occasion::Retransformation(self), file.untransformed.as_deref().unwrap_or(file.bytes)),
        };
        let protection_domain = self.mirror().object(thread, &jdk::mirror::PROTECTION_DOMAIN);
        let transformation =
            Transformation { occasion, loader: self.loader, name: Some(self.name), protection_domain, bytes };
        let transformed = vm().natives.transform(thread, &transformation);
        (transformed.bytes.unwrap_or_else(|| bytes.to_vec()), transformed.untransformed)
    }

    fn revise(&'static self, thread: &Thread, given: Option<&[u8]>, verify: Verify) -> Result<Revision, Refusal> {
        if !self.is_modifiable() {
            return Err(Refusal::new(
                Objection::Unmodifiable,
                "arrays, primitive types and hidden classes never change",
            ));
        }
        self.link(thread).map_err(|_| Refusal::thrown(thread))?;
        let after = self.redefinitions();
        let (owned, untransformed) = self.transformed(thread, given);
        gc::reserve_metaspace(thread, owned.len() * 2).map_err(|_| Refusal::thrown(thread))?;
        // SAFETY: the bytes do not move when their owner moves into the file, and no borrower outlives that.
        let bytes: &'static [u8] = unsafe { &*std::ptr::from_ref(&*owned) };
        let verifies = verify == Verify::All || self.is_verified_when_linked();
        let checks = if verifies { Checks::RelaxedNames } else { Checks::Trusted };
        let mut new = vmd_classfile::parse_named(bytes, checks, Some(self.name)).map_err(|error| {
            let objection = match error.kind {
                ErrorKind::UnsupportedClassVersion => Objection::Version,
                ErrorKind::NoClassDefFound => Objection::Name,
                ErrorKind::ClassFormat | ErrorKind::Verify => Objection::Format,
            };
            Refusal::new(objection, error.message)
        })?;
        if new.needs_preview() && !vm().options.enable_preview {
            return Err(Refusal::new(Objection::Version, "the new class file needs --enable-preview"));
        }
        let old = vmd_classfile::parse(self.first_file().bytes, Checks::Trusted).expect("it was parsed before");
        compatibility::check(&old, &new)?;
        if verifies {
            self.verify_file(thread, &new).map_err(|_| Refusal::thrown(thread))?;
        }

        let members = std::mem::take(&mut new.methods);
        // SAFETY: the only other borrowers are the methods, which are dropped first.
        let mut file = Box::new(unsafe { File::new(new, owned.into(), untransformed) });
        file.class = self.address();
        // SAFETY: the box outlives the methods, in the revision and then in the class.
        let lasting: &'static File = unsafe { &*std::ptr::from_ref(&*file) };
        let mut methods = Vec::new();
        for (position, member) in (0..).zip(&members) {
            let original = self.declared_method(member.name, member.descriptor).expect("the files were compared");
            if original.is_replaceable() {
                let mut method = Method::new(lasting, original.index, member, None);
                method.position = position;
                methods
                    .push(LaterMethod::new(method).ok_or(Refusal::new(Objection::Memory, "the class space is full"))?);
            }
        }
        Ok(Revision { methods, file, after })
    }
}

/// False if another thread has redefined one of the classes meanwhile.
fn put_in_force(world: &World, revisions: Vec<Revision>) -> bool {
    if revisions.iter().any(|revision| revision.file.class().redefinitions() != revision.after) {
        return false;
    }
    let mut originals = Vec::new();
    for Revision { methods, file, .. } in revisions {
        for &LaterMethod(method) in &methods {
            method.original().successor.store(method.address(), Relaxed);
            originals.push(method.original());
        }
        let mut versions = file.class().versions.lock();
        versions.methods.extend(methods);
        versions.files.push(file);
    }
    probes::update_twins(world, &originals);
    versions::divert(world, &originals);
    true
}

/// Replaces all the classes at once, or none. The thread must be able to run Java code.
pub fn redefine(thread: &Thread, replacements: &[Replacement], verify: Verify) -> Result<(), Refusal> {
    let revise = |Replacement { class, bytes }: &Replacement| {
        let revision = thread.scope(|| class.revise(thread, bytes.as_deref(), verify));
        revision.map_err(|refusal| Refusal { reason: format!("{class:?}: {}", refusal.reason), ..refusal })
    };
    loop {
        let revisions: Vec<Revision> = replacements.iter().map(revise).collect::<Result<_, _>>()?;
        if revisions.is_empty() || thread.stop_the_world("RedefineClasses", |world| put_in_force(world, revisions)) {
            return Ok(());
        }
    }
}

//! The versions of a method.
//!
//! The *original* is the one in its class's block. It is what vtables, resolved references, method handles and JNI
//! name, so none of those ever changes. Once it has a *successor* from a later class file, or a *twin* for a
//! [probe](crate::probes), it is *diverted*: its entry sends every call on. A frame keeps the version that it began
//! with, and stack traces name that one, so a version stays for as long as its class does.

use super::{Class, File, Method, MethodRef};
use crate::{World, compiled, metaspace};
use std::sync::atomic::Ordering::{Relaxed, Release};

/// A method outside its class's block.
pub(super) struct LaterMethod(pub MethodRef);

impl LaterMethod {
    /// `None` if the class space is full.
    pub fn new(method: Method) -> Option<LaterMethod> {
        let block = metaspace::allocate(size_of::<Method>())?.cast::<Method>();
        // SAFETY: the block is large enough and aligned, and is freed only by `drop`.
        unsafe {
            block.write(method);
            Some(LaterMethod(&*block))
        }
    }
}

impl Drop for LaterMethod {
    fn drop(&mut self) {
        let block = self.0.address() as usize as *mut Method;
        // SAFETY: its class is being freed, or it was never put in force.
        unsafe {
            block.drop_in_place();
            metaspace::free(block.cast(), size_of::<Method>());
        }
    }
}

/// What a class has gained since it was defined, oldest first. It grows only while the world is stopped.
#[derive(Default)]
pub(super) struct Versions {
    pub methods: Vec<LaterMethod>,
    #[expect(clippy::vec_box, reason = "methods point at their file")]
    pub files: Vec<Box<File>>,
}

impl Class {
    /// The file of the latest redefinition, or else the first. Not for arrays and primitives.
    pub fn file_in_force(&self) -> &File {
        // SAFETY: the box lives as long as the class.
        let latest = self.versions.lock().files.last().map(|file| unsafe { &*std::ptr::from_ref(&**file) });
        latest.unwrap_or_else(|| self.first_file())
    }

    pub fn redefinitions(&self) -> usize {
        self.versions.lock().files.len()
    }

    /// Every version of every method.
    pub(crate) fn method_versions(&self) -> impl Iterator<Item = MethodRef> + use<> {
        let later: Vec<MethodRef> = self.versions.lock().methods.iter().map(|method| method.0).collect();
        self.methods.iter().chain(later)
    }
}

/// The links between versions are relaxed, since they are written only while the world is stopped.
impl Method {
    fn linked(address: u32) -> Option<MethodRef> {
        // SAFETY: a link names a version of the same method, which lives as long as their class.
        (address != 0).then(|| unsafe { metaspace::at(address) })
    }

    pub fn original(&self) -> MethodRef {
        &self.class.methods[usize::from(self.index)]
    }

    /// For an original, the version whose code a call runs now.
    #[inline]
    pub fn current(&'static self) -> MethodRef {
        Method::linked(self.successor.load(Relaxed)).unwrap_or(self)
    }

    #[inline]
    pub(crate) fn twin(&self) -> Option<MethodRef> {
        Method::linked(self.twin.load(Relaxed))
    }

    #[inline]
    pub fn is_probed(&self) -> bool {
        self.twin().is_some()
    }

    #[inline]
    pub fn is_diverted(&self) -> bool {
        self.successor.load(Relaxed) | self.twin.load(Relaxed) != 0
    }

    /// Whether this is the twin of a method that is being traced. Such a twin is never compiled.
    #[inline]
    pub fn times_callees(&self) -> bool {
        self.times_callees.load(Relaxed)
    }

    /// Whether running this version's code is all that a call of the method does.
    pub fn is_in_force(&self) -> bool {
        !self.original().is_probed() && self.original().current() == self
    }

    /// Whether its calls can be diverted: it has bytecode, and the VM does not stand in for that.
    pub fn is_replaceable(&self) -> bool {
        self.declared_code().is_some() && !self.compilation.is_built_in.load(Relaxed)
    }

    /// Gives an original a twin of its current version, or with `None` takes it away.
    pub(crate) fn set_twin(&'static self, _: &World, times_callees: Option<bool>) {
        if let Some(old) = self.twin() {
            if std::ptr::eq(old.file, self.current().file) && times_callees == Some(old.times_callees()) {
                return;
            }
            crate::interpreter::stop_timing(old);
        }
        let twin = times_callees.map(|times_callees| {
            let twin = LaterMethod::new(self.current().copy()).expect("the class space is full");
            twin.0.times_callees.store(times_callees, Relaxed);
            let address = twin.0.address();
            self.class.versions.lock().methods.push(twin);
            address
        });
        self.twin.store(twin.unwrap_or(0), Relaxed);
    }
}

/// Makes calls of these originals follow their new successors and twins.
pub(crate) fn divert(world: &World, originals: &[MethodRef]) {
    compiled::drop_stale_code(world);
    originals.iter().for_each(|method| method.entry.store(compiled::entry_without_code(method), Release));
}

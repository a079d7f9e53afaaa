//! Modules and run-time packages: who may read whom, and what is exported to whom.

use super::{Loader, LoaderRef};
use crate::jdk::{self, module as fields};
use crate::{Handle, Name, Result, Thread, vm};
use parking_lot::RwLock;
use rustc_hash::FxHashSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct ModuleName {
    pub name: String,
    pub version: OnceLock<String>,
    pub location: OnceLock<String>,
}

impl ModuleName {
    pub fn new(name: String) -> ModuleName {
        ModuleName { name, version: OnceLock::new(), location: OnceLock::new() }
    }

    /// Messages leave out the version of the JDK's own modules.
    pub fn shown_version(&self) -> Option<&String> {
        let in_image = self.location.get().is_some_and(|location| location.starts_with("jrt:/"));
        self.version.get().filter(|_| !(in_image && (self.name.starts_with("java.") || self.name.starts_with("jdk."))))
    }
}

/// A set of modules. It holds ids, so that a member may be unloaded without notice.
#[derive(Default)]
pub struct Audience {
    pub everyone: bool,
    pub all_unnamed: bool,
    listed: FxHashSet<u64>,
}

impl Audience {
    pub fn add(&mut self, module: &Module) {
        self.listed.insert(module.id);
    }

    fn includes(&self, module: &Module) -> bool {
        self.everyone || self.all_unnamed && module.name.is_none() || self.listed.contains(&module.id)
    }
}

pub struct Module {
    id: u64,
    /// `None` for a loader's unnamed module.
    pub name: Option<ModuleName>,
    pub loader: LoaderRef,
    /// Exports every package to everyone.
    pub is_open: bool,
    pub reads: RwLock<Audience>,
    /// A weak global handle; the loader keeps the object alive.
    pub(super) object_slot: OnceLock<usize>,
}

pub struct Package {
    /// With slashes; empty for the unnamed package.
    pub name: Box<[u8]>,
    pub module: &'static Module,
    pub exported_to: RwLock<Audience>,
    /// Set once a class of the package is defined; for the boot loader, to where that class came from.
    pub origin: OnceLock<String>,
}

impl Package {
    pub fn is_exported_to(&self, module: &Module) -> bool {
        self.module == module || self.module.is_open || self.exported_to.read().includes(module)
    }

    /// The package part of a class name.
    pub fn name_of(class_name: &[u8]) -> &[u8] {
        &class_name[..class_name.iter().rposition(|byte| *byte == b'/').unwrap_or(0)]
    }
}

impl Module {
    /// The module behind a `java.lang.Module`. One that was never defined to the VM counts as unnamed.
    pub fn of(thread: &Thread, object: Handle) -> &'static Module {
        // SAFETY: only `bind` writes the field, and the record lives as long as the object's loader.
        let bound = unsafe { (object.get::<i64>(&fields::RECORD) as *const Module).as_ref() };
        bound.unwrap_or_else(|| Loader::of(object.object(thread, &fields::LOADER)).unnamed_module())
    }

    /// Ties the record to its `java.lang.Module`. Classes defined before that, as `java.base`'s are, get it now.
    pub fn bind(&'static self, thread: &Thread, object: Handle) -> Result<()> {
        match self.loader.object(thread) {
            Some(loader) => jdk::keep_alive(thread, loader, &jdk::loader::KEPT, object)?,
            None => drop(vm().globals.add(Some(object))),
        }
        object.set(&fields::RECORD, std::ptr::from_ref(self) as i64);
        self.object_slot.get_or_init(|| vm().weak_globals.add(Some(object)) as usize);
        if self == vm().java_base || self == vm().boot_loader.unnamed_module() {
            for class in vm().all_classes().into_iter().filter(|class| class.module() == self) {
                class.mirror().set_object(&jdk::mirror::MODULE, Some(object));
            }
        }
        Ok(())
    }

    pub fn is_bound(&self) -> bool {
        self.object_slot.get().is_some()
    }

    /// The `java.lang.Module`; `None` for the boot loader's modules until they are bound.
    pub fn object(&self, thread: &Thread) -> Option<Handle> {
        match self.object_slot.get() {
            // SAFETY: the slot is a weak global handle of the module's own, and is copied at once.
            Some(&slot) => unsafe { Handle::of_root(slot as *mut _) }.map(|object| thread.strengthen(object)),
            None => self.loader.object(thread)?.object(thread, &jdk::loader::UNNAMED_MODULE),
        }
    }

    pub fn can_read(&self, other: &Module) -> bool {
        self.name.is_none() || self == other || other == vm().java_base || self.reads.read().includes(other)
    }
}

impl Loader {
    pub fn add_module(&'static self, name: Option<ModuleName>, is_open: bool) -> &'static Module {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let module = Module { id, name, loader: self, is_open, reads: RwLock::default(), object_slot: OnceLock::new() };
        let module = Box::new(module);
        let address = std::ptr::from_ref(&*module);
        self.modules.lock().push(module);
        // SAFETY: the box lives as long as the loader.
        unsafe { &*address }
    }

    pub fn unnamed_module(&self) -> &'static Module {
        self.unnamed_module.get().expect("made with the loader")
    }

    pub fn has_module(&self, name: &str) -> bool {
        self.modules.lock().iter().any(|module| module.name.as_ref().is_some_and(|own| own.name == name))
    }

    pub fn package(&self, name: &[u8]) -> Option<&'static Package> {
        // SAFETY: the box lives as long as the loader.
        self.packages.read().get(name).map(|package| unsafe { &*std::ptr::from_ref(&**package) })
    }

    pub fn packages(&self) -> Vec<&'static Package> {
        // SAFETY: the boxes live as long as the loader.
        self.packages.read().values().map(|package| unsafe { &*std::ptr::from_ref(&**package) }).collect()
    }

    /// The package of this name, which is put in `module` if it is new.
    pub fn add_package(&self, name: &[u8], module: &'static Module) -> &'static Package {
        if let Some(package) = self.package(name) {
            return package;
        }
        let package = Package { name: name.into(), module, exported_to: RwLock::default(), origin: OnceLock::new() };
        // SAFETY: the key borrows from a box inside its own value; the two stay or go together.
        let key: Name = unsafe { &*std::ptr::from_ref(&*package.name) };
        let mut packages = self.packages.write();
        let package = packages.entry(key).or_insert_with(|| Box::new(package));
        // SAFETY: the box lives as long as the loader.
        unsafe { &*std::ptr::from_ref(&**package) }
    }
}

//! Class loaders, and finding a class by name (JVMS 5.3).

use super::arrays::MAX_DIMENSIONS;
use super::{Class, ClassRef, LoaderRef, Module, Package};
use crate::exceptions::java;
use crate::jdk::{self, loader as fields};
use crate::{Handle, Name, Result, Thread, mutf8, strings, vm};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;
use vmd_classfile::BasicType;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Boot,
    Platform,
    Application,
    Custom,
}

pub struct Loader {
    kind: Kind,
    /// A weak global handle, or 0 for the boot loader. The loader is dead once it is cleared.
    object_slot: usize,
    /// The classes that the loader defined or has been asked for, without arrays and hidden classes.
    pub(super) classes: RwLock<FxHashMap<Name, ClassRef>>,
    pub(super) packages: RwLock<FxHashMap<Name, Box<Package>>>,
    #[expect(clippy::vec_box, reason = "classes point at their module")]
    pub(super) modules: Mutex<Vec<Box<Module>>>,
    pub(super) unnamed_module: OnceLock<&'static Module>,
}

impl Loader {
    fn create(kind: Kind, object_slot: usize) -> LoaderRef {
        let loader = Box::leak(Box::new(Loader {
            kind,
            object_slot,
            classes: RwLock::default(),
            packages: RwLock::default(),
            modules: Mutex::default(),
            unnamed_module: OnceLock::new(),
        }));
        loader.unnamed_module.get_or_init(|| loader.add_module(None, true));
        loader
    }

    pub(crate) fn create_boot() -> LoaderRef {
        Loader::create(Kind::Boot, 0)
    }

    /// The loader behind a `java.lang.ClassLoader`, or the boot loader for null.
    pub fn of(object: Option<Handle>) -> LoaderRef {
        let Some(object) = object else { return vm().boot_loader };
        // SAFETY: only this function writes the field, and the record lives as long as the object.
        let existing = || unsafe { (object.get::<i64>(&fields::RECORD) as *const Loader).as_ref() };
        if let Some(loader) = existing() {
            return loader;
        }
        let mut loaders = vm().loaders.lock();
        existing().unwrap_or_else(|| {
            let kind = match object.class().name {
                _ if !object.class().loader.is_boot() => Kind::Custom,
                b"jdk/internal/loader/ClassLoaders$PlatformClassLoader" => Kind::Platform,
                b"jdk/internal/loader/ClassLoaders$AppClassLoader" => Kind::Application,
                _ => Kind::Custom,
            };
            let loader = Loader::create(kind, vm().weak_globals.add(Some(object)) as usize);
            loaders.push(loader);
            object.set(&fields::RECORD, std::ptr::from_ref(loader) as i64);
            loader
        })
    }

    pub fn is_boot(&self) -> bool {
        self.kind == Kind::Boot
    }

    /// Whether the JDK's internal annotations count in its classes.
    pub fn is_privileged(&self) -> bool {
        matches!(self.kind, Kind::Boot | Kind::Platform)
    }

    pub fn is_built_in(&self) -> bool {
        self.kind != Kind::Custom
    }

    pub(super) fn object_slot(&self) -> *mut Option<vmd_heap::ObjRef> {
        self.object_slot as *mut _
    }

    /// The `java.lang.ClassLoader`; `None` for the boot loader.
    pub fn object(&self, thread: &Thread) -> Option<Handle> {
        // SAFETY: the slot is a weak global handle of the loader's own, and is copied at once.
        unsafe { Handle::of_root(self.object_slot()) }.map(|object| thread.strengthen(object))
    }

    /// As messages name it: `'bootstrap'`, `'app'` or `com.example.Loader @1b6d3586`.
    pub fn name_and_id(&self, thread: &Thread) -> String {
        let Some(object) = self.object(thread) else { return "'bootstrap'".into() };
        object.object(thread, &fields::NAME_AND_ID).map_or_else(|| object.class().external_name(), strings::to_string)
    }

    /// The class of this name that the loader has defined or been asked for. Not for arrays.
    pub fn find_loaded(&self, name: &[u8]) -> Option<ClassRef> {
        self.classes.read().get(name).copied()
    }

    /// The classes that the loader has defined or been asked for.
    pub fn recorded_classes(&self) -> Vec<ClassRef> {
        self.classes.read().values().copied().collect()
    }

    /// Loads a class or array class, without linking it. A missing one is a `NoClassDefFoundError`.
    pub fn load(&'static self, thread: &Thread, name: &[u8]) -> Result<ClassRef> {
        match self.find(thread, name) {
            Ok(Some(class)) => Ok(class),
            Ok(None) => thread.throw(java::NO_CLASS_DEF_FOUND, mutf8::text(name)),
            Err(_) if thread.exception_is(java::CLASS_NOT_FOUND) => {
                let cause = thread.take_exception();
                thread.throw_caused(java::NO_CLASS_DEF_FOUND, Some(&mutf8::text(name)), cause)
            }
            Err(thrown) => Err(thrown),
        }
    }

    /// Like [`Loader::load`], but what a Java loader throws passes through, and `None` is a miss without a throwable.
    pub fn find(&'static self, thread: &Thread, name: &[u8]) -> Result<Option<ClassRef>> {
        if name.first() == Some(&b'[') {
            return self.find_array(thread, name);
        } else if let Some(class) = self.find_loaded(name) {
            return Ok(Some(class));
        } else if thread.defining.borrow().contains(&(self, name)) {
            return thread.throw(java::CLASS_CIRCULARITY, mutf8::text(name));
        }
        thread.scope(|| match self.object(thread) {
            None => vm().boot_path.load(thread, name),
            Some(object) if object.object(thread, &fields::PARALLEL_LOCKS).is_some() => self.ask(thread, object, name),
            Some(object) => thread.synchronized(object, || match self.find_loaded(name) {
                None => self.ask(thread, object, name),
                found => Ok(found),
            }),
        })
    }

    /// The class of a field or return descriptor.
    pub fn load_type(&'static self, thread: &Thread, descriptor: &[u8]) -> Result<ClassRef> {
        match vmd_classfile::descriptor::class_name(descriptor) {
            Some(name) => self.load(thread, name),
            None => Ok(Class::primitive(BasicType::of(descriptor))),
        }
    }

    fn find_array(&'static self, thread: &Thread, name: &[u8]) -> Result<Option<ClassRef>> {
        let dimensions = name.iter().take_while(|byte| **byte == b'[').count();
        let element = match &name[dimensions..] {
            _ if dimensions > MAX_DIMENSIONS => None,
            [b'L', b'[', ..] | [b'V' | b'L'] => None,
            [b'L', element @ .., b';'] => self.find(thread, element)?,
            [letter] => BasicType::from_letter(*letter).map(Class::primitive),
            _ => None,
        };
        element.map(|element| (0..dimensions).try_fold(element, |class, _| class.array_class(thread))).transpose()
    }

    fn ask(&'static self, thread: &Thread, object: Handle, name: &[u8]) -> Result<Option<ClassRef>> {
        let dotted: Vec<u8> = name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        let dotted = strings::from_mutf8(thread, &dotted)?;
        let answer = fields::LOAD_CLASS.call_virtual(thread, &[object.into(), dotted.into()])?.object();
        let Some(class) = answer.map(Class::of_mirror).filter(|class| class.name == name) else { return Ok(None) };
        if class.loader == self {
            return Ok(Some(class));
        } else if !class.is_permanent {
            jdk::keep_alive(thread, object, &fields::KEPT, class.mirror())?;
        }
        match self.record(thread, class)? {
            recorded if recorded == class => Ok(Some(class)),
            _ => self.throw_duplicate(thread, class),
        }
    }

    /// Enters `class` under its name, unless one is there already, and returns the one that is.
    /// Reaches a safepoint only to throw.
    pub(super) fn record(&'static self, thread: &Thread, class: ClassRef) -> Result<ClassRef> {
        let mut constraints = vm().constraints.lock();
        if let Some(existing) = self.find_loaded(class.name) {
            return Ok(existing);
        }
        if let Err(other) = constraints.admit(self, class) {
            drop(constraints);
            let message = format!(
                "loader constraint violation: loader {} wants to load {} {class:?}. A different {} with the same name \
                 was previously loaded by {}. ({})",
                self.name_and_id(thread),
                class.kind_name(),
                other.kind_name(),
                other.loader.name_and_id(thread),
                other.place_with_parent(thread),
            );
            return thread.throw(java::LINKAGE, message);
        }
        self.classes.write().insert(class.name, class);
        Ok(class)
    }

    pub(super) fn throw_duplicate<T>(&self, thread: &Thread, class: &Class) -> Result<T> {
        let existing = self.find_loaded(class.name).expect("a duplicate has an original");
        let message = format!(
            "loader {} attempted duplicate {} definition for {existing:?}. ({})",
            self.name_and_id(thread),
            class.kind_name(),
            existing.place_with_parent(thread),
        );
        thread.throw(java::LINKAGE, message)
    }
}

impl Class {
    /// For messages: `module java.base of loader 'bootstrap'`.
    fn home(&self, thread: &Thread) -> String {
        let module = self.module().name.as_ref().map_or("unnamed module".into(), |name| match name.shown_version() {
            Some(version) => format!("module {}@{version}", name.name),
            None => format!("module {}", name.name),
        });
        format!("{module} of loader {}", self.loader.name_and_id(thread))
    }

    /// For messages: `A is in module m of loader 'app'`.
    pub fn place(&self, thread: &Thread) -> String {
        format!("{self:?} is in {}", self.home(thread))
    }

    pub(crate) fn place_with_parent(&self, thread: &Thread) -> String {
        match self.loader.object(thread).filter(|_| !self.loader.is_built_in()) {
            Some(object) => {
                let parent = Loader::of(object.object(thread, &fields::PARENT));
                format!("{}, parent loader {}", self.place(thread), parent.name_and_id(thread))
            }
            None => self.place(thread),
        }
    }

    /// For messages: where two classes are, in one clause if they share a module.
    pub fn places(&self, thread: &Thread, other: &Class) -> String {
        match self.module() == other.module() {
            true => format!("{self:?} and {other:?} are in {}", self.home(thread)),
            false => format!("{}; {}", self.place(thread), other.place(thread)),
        }
    }
}

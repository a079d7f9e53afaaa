//! A stand-in for the runtime: real classes, found by name.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use vmd_classfile::verify::{Classes, Error, verify};
use vmd_classfile::{Checks, ClassFile, parse};

use crate::hotspot::{self, Verdict};

pub struct World<'a> {
    pub files: &'a [Vec<u8>],
    classes: HashMap<&'a [u8], ClassFile<'a>>,
}

/// `java.base` and a few jars.
pub static COMMON: LazyLock<World<'static>> =
    LazyLock::new(|| World::of(hotspot::class_files(&[&["jrt:/java.base"], &hotspot::JARS[..]].concat()).leak()));

impl<'a> World<'a> {
    pub fn of(files: &'a [Vec<u8>]) -> Self {
        let classes = files.iter().rev().filter_map(|file| parse(file, Checks::Trusted).ok());
        Self { files, classes: classes.map(|class| (class.name, class)).collect() }
    }

    /// Puts `files` first on the class path, and makes them the ones to test.
    pub fn focus_on(&mut self, files: &'a [Vec<u8>]) {
        self.classes.extend(Self::of(files).classes);
        self.files = files;
    }

    /// Our verdict. With `own_loader` the class shares its package with no other, as in `hotspot::judge`.
    pub fn judge(&self, file: &[u8], own_loader: bool) -> Verdict {
        let mut loaded = BTreeSet::new();
        let outcome = parse(file, Checks::Full).map_err(Error::Rejected).and_then(|class| {
            let mut loader = Loader { world: self, current: &class, own_loader, loaded: &mut loaded };
            class
                .super_name
                .iter()
                .chain(&class.interfaces)
                .try_for_each(|name| loader.load(name).map(drop))
                .map_err(Error::Loading)?;
            verify(&class, &mut loader)
        });
        let (error, message) = match outcome {
            Ok(()) => ("", String::new()),
            Err(Error::Rejected(error)) => (error.kind.class_name(), error.message),
            Err(Error::Loading(name)) => ("java/lang/NoClassDefFoundError", name),
        };
        Verdict { error: error.into(), message, loaded }
    }
}

struct Loader<'a> {
    world: &'a World<'a>,
    current: &'a ClassFile<'a>,
    own_loader: bool,
    loaded: &'a mut BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct Loaded<'a>(&'a ClassFile<'a>);

impl PartialEq for Loaded<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

fn package(name: &[u8]) -> &[u8] {
    &name[..name.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

impl<'a> Classes for Loader<'a> {
    type Class = Loaded<'a>;
    type Error = String;

    fn current(&self) -> Loaded<'a> {
        Loaded(self.current)
    }

    fn load(&mut self, name: &[u8]) -> Result<Loaded<'a>, String> {
        let text = String::from_utf8_lossy(name).into_owned();
        self.loaded.insert(text.clone());
        let class = Loaded(self.world.classes.get(name).ok_or(text)?);
        let root = std::iter::successors(Some(class), |&class| self.superclass(class)).last().unwrap();
        root.0.super_name.map_or(Ok(class), |missing| Err(String::from_utf8_lossy(missing).into_owned()))
    }

    fn name(&self, class: Loaded<'a>) -> &[u8] {
        class.0.name
    }

    fn is_interface(&self, class: Loaded<'a>) -> bool {
        class.0.is_interface()
    }

    fn superclass(&self, class: Loaded<'a>) -> Option<Loaded<'a>> {
        match class.0.super_name? {
            name if name == self.current.name && !self.own_loader => Some(self.current()),
            name => self.world.classes.get(name).map(Loaded),
        }
    }

    fn declared_access(&self, class: Loaded<'a>, name: &[u8], descriptor: &[u8]) -> Option<u16> {
        let mut members = class.0.fields.iter().chain(&class.0.methods);
        members.find(|member| member.name == name && member.descriptor == descriptor).map(|member| member.access)
    }

    fn is_in_current_package(&self, class: Loaded<'a>) -> bool {
        !self.own_loader && package(class.0.name) == package(self.current.name)
    }
}

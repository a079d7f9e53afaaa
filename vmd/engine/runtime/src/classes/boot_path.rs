//! Where the boot loader finds class files: patches, the JDK's run-time image, then `-Xbootclasspath/a`.

use super::{ClassRef, Definition, Package};
use crate::options::Options;
use crate::{Result, Thread, mutf8, vm};
use parking_lot::{Mutex, RwLock};
use std::borrow::Cow;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::OnceLock;
use zip::ZipArchive;

/// A directory or a jar. As on a class path, one that cannot be read has no classes.
struct Entry {
    path: PathBuf,
    jar: OnceLock<Option<Mutex<ZipArchive<fs::File>>>>,
}

impl Entry {
    fn all(paths: &[PathBuf]) -> Vec<Entry> {
        paths.iter().map(|path| Entry { path: path.clone(), jar: OnceLock::new() }).collect()
    }

    fn read(&self, file: &str) -> Option<Vec<u8>> {
        if self.path.is_dir() {
            return fs::read(self.path.join(file)).ok();
        }
        let jar = self.jar.get_or_init(|| ZipArchive::new(fs::File::open(&self.path).ok()?).ok().map(Mutex::new));
        let mut bytes = Vec::new();
        jar.as_ref()?.lock().by_name(file).ok()?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}

pub(crate) struct BootPath {
    patches: Vec<(String, Vec<Entry>)>,
    appended: RwLock<Vec<Entry>>,
}

impl BootPath {
    pub fn new(options: &Options) -> BootPath {
        BootPath {
            patches: options.module_patches.iter().map(|(name, paths)| (name.clone(), Entry::all(paths))).collect(),
            appended: Entry::all(&options.boot_class_path_append).into(),
        }
    }

    pub fn append(&self, path: PathBuf) {
        self.appended.write().extend(Entry::all(&[path]));
    }

    /// The class file, and where it came from.
    fn read(&'static self, name: &[u8]) -> Option<(Cow<'static, [u8]>, String)> {
        let file = format!("{}.class", mutf8::text(name));
        let search = |entries: &[Entry]| {
            entries.iter().find_map(|entry| Some((entry.read(&file)?.into(), entry.path.display().to_string())))
        };
        let module = match vm().boot_loader.package(Package::name_of(name)) {
            Some(package) => package.module,
            None if vm().java_base.is_bound() => vm().boot_loader.unnamed_module(),
            None => vm().java_base,
        };
        let Some(module) = module.name.as_ref().map(|name| &name.name) else { return search(&self.appended.read()) };
        self.patches
            .iter()
            .filter(|(patched, _)| patched == module)
            .find_map(|(_, entries)| search(entries))
            .or_else(|| Some((vm().image.class_file(module, &file)?, format!("jrt:/{module}"))))
    }

    pub fn load(&'static self, thread: &Thread, name: &[u8]) -> Result<Option<ClassRef>> {
        let Some((bytes, source)) = self.read(name) else { return Ok(None) };
        let definition = Definition { name: Some(name), source: Some(&source), ..Definition::new(bytes) };
        vm().boot_loader.define_or_share(thread, definition, true).map(Some)
    }
}

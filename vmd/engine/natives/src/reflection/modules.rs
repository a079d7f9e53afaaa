//! Telling the VM about modules, and asking it about the boot loader's packages.

use super::loading::internal_name;
use parking_lot::Mutex;
use vmd_runtime::classes::{Audience, Module, ModuleName};
use vmd_runtime::jdk::{self, module as fields};
use vmd_runtime::{Handle, Loader, LoaderRef, Result, Thread, java, mutf8, strings, vm};

/// Makes checking for clashes and adding a module one step. Never held across a safepoint.
static DEFINING: Mutex<()> = Mutex::new(());

/// Why a loader cannot have a new module of this name with these packages.
fn clash(loader: LoaderRef, name: &str, packages: &[Vec<u8>]) -> Option<String> {
    if loader.has_module(name) {
        return Some(format!("Module {name} is already defined"));
    }
    let taken = packages.iter().find_map(|package| loader.package(package))?;
    let owner = match &taken.module.name {
        Some(other) => format!("another module, {},", other.name),
        None => "the unnamed module".into(),
    };
    Some(format!(
        "Package {} for module {name} is already in {owner} defined to the class loader",
        mutf8::text(&taken.name)
    ))
}

pub fn define(
    thread: &Thread,
    object: Handle,
    is_open: bool,
    version: Option<Handle>,
    location: Option<Handle>,
    packages: Option<Handle>,
) -> Result<()> {
    let Some(name) = object.object(thread, &fields::NAME).map(strings::to_string) else {
        return thread.throw(java::ILLEGAL_ARGUMENT, "Module name cannot be null");
    };
    let loader_object = object.object(thread, &fields::LOADER);
    let loader = Loader::of(loader_object);
    let package = |index| thread.scope(|| packages?.element(thread, index).map(internal_name));
    let Some(packages) = (0..packages.map_or(0, Handle::length)).map(package).collect::<Option<Vec<_>>>() else {
        return thread.throw(java::ILLEGAL_ARGUMENT, "Bad package name");
    };
    let reserved = packages.iter().find(|package| *package == b"java" || package.starts_with(b"java/"));
    if let (Some(reserved), Some(loader), false) = (reserved, loader_object, loader.is_privileged()) {
        let (loader, package) = (loader.class(), mutf8::dotted(reserved));
        let message =
            format!("Class loader (instance of): {loader:?} tried to define prohibited package name: {package}");
        return thread.throw(java::ILLEGAL_ARGUMENT, message);
    }

    let defining = DEFINING.lock();
    let module = if loader.is_boot() && name == "java.base" && !vm().java_base.is_bound() {
        vm().java_base
    } else if let Some(message) = clash(loader, &name, &packages) {
        drop(defining);
        return thread.throw(java::ILLEGAL_STATE, message);
    } else {
        loader.add_module(Some(ModuleName::new(name)), is_open)
    };
    for package in &packages {
        loader.add_package(package, module);
    }
    drop(defining);

    let described = module.name.as_ref().expect("a defined module has a name");
    for (cell, text) in [(&described.version, version), (&described.location, location)] {
        if let Some(text) = text {
            cell.get_or_init(|| strings::to_string(text));
        }
    }
    module.bind(thread, object)
}

/// Without `to`, the module is to read every unnamed one.
pub fn add_reads(thread: &Thread, from: Handle, to: Option<Handle>) {
    let to = to.map(|to| Module::of(thread, to));
    let mut reads = Module::of(thread, from).reads.write();
    match to {
        Some(to) => reads.add(to),
        None => reads.all_unnamed = true,
    }
}

/// Lets `widen` add to those who may use a package.
pub fn export(thread: &Thread, from: Handle, package: Handle, widen: impl FnOnce(&mut Audience)) -> Result<()> {
    let (module, name) = (Module::of(thread, from), internal_name(package));
    let Some(described) = module.name.as_ref().filter(|_| !module.is_open) else { return Ok(()) };
    let Some(package) = module.loader.package(&name).filter(|package| package.module == module) else {
        let message = format!("Package {} not found in from_module {}", mutf8::text(&name), described.name);
        return thread.throw(java::ILLEGAL_ARGUMENT, message);
    };
    widen(&mut package.exported_to.write());
    Ok(())
}

/// Where the boot loader found a package's classes; `None` if it has loaded none.
pub fn system_package(thread: &Thread, name: Handle) -> Result<Option<Handle>> {
    let location = vm().boot_loader.package(&strings::to_mutf8(name)).and_then(|package| {
        let origin = package.origin.get()?;
        Some(package.module.name.as_ref().and_then(|name| name.location.get()).unwrap_or(origin))
    });
    location.map(|location| strings::from_str(thread, location)).transpose()
}

/// The packages in which the boot loader has loaded a class, with slashes.
pub fn system_packages(thread: &Thread) -> Result<Handle> {
    let mut packages = vm().boot_loader.packages();
    packages.retain(|package| package.origin.get().is_some() && !package.name.is_empty());
    thread.new_array_from(jdk::STRING.get(), packages, |package| strings::from_mutf8(thread, &package.name).map(Some))
}

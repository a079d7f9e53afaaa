//! Finding and defining classes and modules.

use crate::reflection::{loading, modules};
use std::borrow::Cow;
use vmd_runtime::classes::{Definition, Module};
use vmd_runtime::foreign::{CText, JBoolean, JObject};
use vmd_runtime::{Class, Handle, Loader, entry, mutf8, vm};

/// The start of a class file, whose length is the next argument.
#[repr(transparent)]
pub struct ClassBytes(*const u8);

impl ClassBytes {
    fn definition<'a>(self, length: i32, name: &'a CText, domain: JObject) -> Definition<'a> {
        let bytes = match usize::try_from(length) {
            // SAFETY: only C code makes one of these, and it passes the buffer's length with it.
            Ok(length @ 1..) => unsafe { std::slice::from_raw_parts(self.0, length) },
            _ => &[],
        };
        // The platform and application loaders pass the JDK's classes where they lie in the image, which needs no copy.
        let bytes = vm().image.adopt(bytes).map_or_else(|| Cow::Owned(bytes.to_vec()), Cow::Borrowed);
        Definition { name: name.get(), protection_domain: domain.get(), ..Definition::new(bytes) }
    }
}

entry! { exported:
    fn JVM_FindPrimitiveClass(thread, name: CText) -> Handle {
        Ok(loading::primitive(thread, name.get().unwrap_or_default())?.mirror())
    }

    fn JVM_FindClassFromBootLoader(thread, name: CText) -> Option<Handle> {
        Ok(vm().boot_loader.find(thread, name.get().unwrap_or_default())?.map(|class| class.mirror()))
    }

    fn JVM_FindClassFromCaller(thread, name: CText, initialize: JBoolean, loader: JObject, caller: JObject) -> Handle {
        let (loader, caller) = (Loader::of(loader.get()), caller.get().map(Class::of_mirror));
        Ok(loading::for_name(thread, name.get().unwrap_or_default(), loader, caller, initialize.get())?.mirror())
    }

    fn JVM_FindLoadedClass(thread, loader: JObject, name: JObject) -> Option<Handle> {
        let found = name.get().and_then(|name| Loader::of(loader.get()).find_loaded(&loading::internal_name(name)));
        Ok(found.map(|class| thread.copy_handle(class.mirror())))
    }

    fn JVM_DefineClassWithSource(
        thread,
        name: CText,
        loader: JObject,
        bytes: ClassBytes,
        length: i32,
        domain: JObject,
        source: CText,
    ) -> Handle {
        let source = source.get().map(mutf8::text);
        let definition = Definition { source: source.as_deref(), ..bytes.definition(length, &name, domain) };
        Ok(Loader::of(loader.get()).define(thread, definition)?.mirror())
    }

    fn JVM_LookupDefineClass(
        thread,
        lookup: JObject,
        name: CText,
        bytes: ClassBytes,
        length: i32,
        domain: JObject,
        initialize: JBoolean,
        flags: i32,
        class_data: JObject,
    ) -> Handle {
        let definition = Definition { class_data: class_data.get(), ..bytes.definition(length, &name, domain) };
        Ok(loading::define_beside(thread, lookup.class(thread)?, definition, flags, initialize.get())?.mirror())
    }

    fn JVM_DefineModule(
        thread,
        module: JObject,
        is_open: JBoolean,
        version: JObject,
        location: JObject,
        packages: JObject,
    ) {
        modules::define(thread, module.non_null(thread)?, is_open.get(), version.get(), location.get(), packages.get())
    }

    fn JVM_SetBootLoaderUnnamedModule(thread, module: JObject) {
        vm().boot_loader.unnamed_module().bind(thread, module.non_null(thread)?)
    }

    fn JVM_AddReadsModule(thread, from: JObject, to: JObject) {
        modules::add_reads(thread, from.non_null(thread)?, to.get());
        Ok(())
    }

    fn JVM_AddModuleExports(thread, from: JObject, package: JObject, to: JObject) {
        let to = Module::of(thread, to.non_null(thread)?);
        modules::export(thread, from.non_null(thread)?, package.non_null(thread)?, |audience| audience.add(to))
    }

    fn JVM_AddModuleExportsToAll(thread, from: JObject, package: JObject) {
        modules::export(thread, from.non_null(thread)?, package.non_null(thread)?, |audience| audience.everyone = true)
    }

    fn JVM_AddModuleExportsToAllUnnamed(thread, from: JObject, package: JObject) {
        let (from, package) = (from.non_null(thread)?, package.non_null(thread)?);
        modules::export(thread, from, package, |audience| audience.all_unnamed = true)
    }

    fn JVM_GetSystemPackage(thread, name: JObject) -> Option<Handle> {
        modules::system_package(thread, name.non_null(thread)?)
    }

    fn JVM_GetSystemPackages(thread) -> Handle {
        modules::system_packages(thread)
    }
}

//! The JVMTI functions that concern classes and their loaders.

use super::environment::{CAN_REDEFINE, CAN_RETRANSFORM, CAN_SET_NATIVE_PREFIX, Environment, Items, Out, Status};
use super::{EARLY_BOOT_PATH, has_started, reference};
use crate::{jni, linking};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use vmd_runtime::classes::{self, Objection, Replacement, Verify};
use vmd_runtime::foreign::{CText, JObject};
use vmd_runtime::linking::lookup_method;
use vmd_runtime::{Class, ClassRef, Loader, Result, Thread, jdk, strings, vm};

/// A `jvmtiClassDefinition`.
#[repr(C)]
pub struct ClassDefinition {
    class: JObject,
    length: i32,
    bytes: Items<u8>,
}

/// Serves a call on an attached thread. The handles that `body` makes are the caller's local references.
fn in_vm(body: impl FnOnce(&Thread) -> Status) -> Status {
    Thread::try_current().map_or(Status::WrongPhase, |thread| thread.running(|| body(thread)))
}

/// Serves a call that runs Java code. JVMTI's functions throw nothing.
fn in_java(body: impl FnOnce(&Thread) -> Result<Status>) -> Status {
    let Some(thread) = Thread::try_current() else { return Status::WrongPhase };
    let mut status = Status::Internal;
    thread.serve(|| {
        status = body(thread).inspect_err(|_| thread.clear_exception()).unwrap_or(Status::Internal);
        Ok(())
    });
    status
}

pub extern "C" fn named_module(_: &Environment, loader: JObject, package: CText, out: Out<JObject>) -> Status {
    in_vm(|thread| {
        let module = Loader::of(loader.get()).package(package.get().unwrap_or_default()).map(|package| package.module);
        out.give(reference(module.filter(|module| module.name.is_some()).and_then(|module| module.object(thread))))
    })
}

pub extern "C" fn is_modifiable(_: &Environment, class: JObject, out: Out<bool>) -> Status {
    in_vm(|_| class.get().map_or(Status::InvalidClass, |class| out.give(Class::of_mirror(class).is_modifiable())))
}

pub extern "C" fn object_size(_: &Environment, object: JObject, out: Out<i64>) -> Status {
    in_vm(|_| object.get().map_or(Status::InvalidObject, |object| out.give(object.size() as i64)))
}

fn give_classes(thread: &Thread, classes: Vec<ClassRef>, count: Out<i32>, list: Out<*mut JObject>) -> Status {
    let mirrors: Vec<_> = classes.iter().map(|class| reference(Some(thread.strengthen(class.mirror())))).collect();
    let copy = jni::copy_for_c(&mirrors);
    if copy.is_null() {
        return Status::OutOfMemory;
    }
    count.give(mirrors.len() as i32);
    list.give(copy)
}

fn with_arrays(classes: impl IntoIterator<Item = ClassRef>) -> Vec<ClassRef> {
    let with_own = |class| std::iter::successors(Some(class), |class: &ClassRef| class.existing_array_class());
    classes.into_iter().flat_map(with_own).filter(|class| class.primitive.is_none()).collect()
}

fn primitives() -> impl Iterator<Item = ClassRef> {
    b"ZBCSIJFD".iter().map(|letter| Class::primitive(vmd_classfile::BasicType::of(&[*letter])))
}

pub extern "C" fn loaded(_: &Environment, count: Out<i32>, list: Out<*mut JObject>) -> Status {
    in_vm(|thread| {
        give_classes(thread, with_arrays(vm().defined_classes().into_iter().chain(primitives())), count, list)
    })
}

pub extern "C" fn initiated(_: &Environment, loader: JObject, count: Out<i32>, list: Out<*mut JObject>) -> Status {
    in_vm(|thread| {
        let classes = Loader::of(loader.get()).recorded_classes().into_iter().chain(primitives());
        give_classes(thread, with_arrays(classes), count, list)
    })
}

fn replace<'a>(wanted: impl Iterator<Item = (JObject, Option<&'a [u8]>)>) -> Status {
    in_java(|thread| {
        let replacement = |(class, bytes): (JObject, Option<&[u8]>)| {
            Some(Replacement { class: Class::of_mirror(class.get()?), bytes: bytes.map(Vec::from) })
        };
        let Some(replacements) = wanted.map(replacement).collect::<Option<Vec<_>>>() else {
            return Ok(Status::InvalidClass);
        };
        let Err(refusal) = classes::redefine(thread, &replacements, Verify::AsWhenLoaded) else {
            return Ok(Status::Ok);
        };
        Ok(match refusal.objection {
            Objection::Unmodifiable => Status::UnmodifiableClass,
            Objection::Format => Status::InvalidClassFormat,
            Objection::Version => Status::UnsupportedVersion,
            Objection::Name => Status::NamesDontMatch,
            Objection::Verification => Status::FailsVerification,
            Objection::Hierarchy => Status::HierarchyChanged,
            Objection::ClassModifiers => Status::ClassModifiersChanged,
            Objection::ClassAttribute => Status::ClassAttributeChanged,
            Objection::Fields => Status::SchemaChanged,
            Objection::MethodAdded => Status::MethodAdded,
            Objection::MethodRemoved => Status::MethodDeleted,
            Objection::MethodModifiers => Status::MethodModifiersChanged,
            Objection::Memory => Status::OutOfMemory,
        })
    })
}

pub extern "C" fn redefine(environment: &Environment, count: i32, definitions: Items<ClassDefinition>) -> Status {
    let wanted = definitions.first(count).iter().map(|each| (each.class, Some(each.bytes.first(each.length))));
    if environment.has(CAN_REDEFINE) { replace(wanted) } else { Status::MustPossessCapability }
}

pub extern "C" fn retransform(environment: &Environment, count: i32, classes: Items<JObject>) -> Status {
    let wanted = classes.first(count).iter().map(|&class| (class, None));
    if environment.has(CAN_RETRANSFORM) { replace(wanted) } else { Status::MustPossessCapability }
}

pub extern "C" fn add_to_boot_path(_: &Environment, path: CText) -> Status {
    let path = PathBuf::from(OsStr::from_bytes(path.get().unwrap_or_default()));
    match has_started() {
        false => EARLY_BOOT_PATH.lock().push(path),
        true if path.is_file() => vm().append_to_boot_path(path),
        true => return Status::IllegalArgument,
    }
    Status::Ok
}

pub extern "C" fn add_to_class_path(_: &Environment, path: CText) -> Status {
    in_java(|thread| {
        let loader = jdk::loader::SYSTEM_LOADER.call(thread, &[])?.object().expect("the VM has started");
        let append = lookup_method(loader.class(), b"appendToClassPathForInstrumentation", b"(Ljava/lang/String;)V");
        let Some(append) = append.filter(|method| !method.is_static()) else {
            return Ok(Status::ClassLoaderUnsupported);
        };
        let path = strings::from_str(thread, &String::from_utf8_lossy(path.get().unwrap_or_default()))?;
        thread.call(append, &[loader.into(), path.into()]).map(|_| Status::Ok)
    })
}

pub extern "C" fn set_native_prefixes(environment: &Environment, count: i32, prefixes: Items<CText>) -> Status {
    if !environment.has(CAN_SET_NATIVE_PREFIX) {
        return Status::MustPossessCapability;
    }
    let prefixes = prefixes.first(count).iter().filter_map(CText::get).filter(|prefix| !prefix.is_empty());
    linking::set_prefixes(environment.address(), prefixes.map(Vec::from).collect());
    Status::Ok
}

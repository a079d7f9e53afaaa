//! What `java.lang.Class` asks about a class by itself.

use super::jdk::{CLASS_NAME, directives};
use super::nesting;
use vmd_classfile::{Attributes, access};
use vmd_runtime::jdk::{self, mirror};
use vmd_runtime::{ClassRef, Handle, Result, Thread, strings, vm};

const OF_PRIMITIVES: u16 = access::PUBLIC | access::FINAL | access::ABSTRACT;

/// A `Class[]`.
pub fn mirrors(thread: &Thread, classes: &[ClassRef]) -> Result<Handle> {
    thread.new_array_from(jdk::CLASS.get(), classes, |class| Ok(Some(class.mirror())))
}

/// The body of one of `attributes`, which belong to `class` or to a member of it, as a `byte[]`.
pub fn attribute_bytes(thread: &Thread, class: ClassRef, attributes: Attributes, name: &str) -> Result<Option<Handle>> {
    attributes.find(class.pool(), name.as_bytes()).map(|body| thread.new_primitive_array(body)).transpose()
}

pub fn generic_signature(thread: &Thread, class: ClassRef, attributes: Attributes<'static>) -> Result<Option<Handle>> {
    attributes.signature(class.pool()).map(|signature| strings::from_mutf8(thread, signature)).transpose()
}

/// Before version 49 an attribute stood for the synthetic flag.
pub fn with_synthetic(class: ClassRef, attributes: Attributes, flags: u16) -> u16 {
    flags | attributes.find(class.pool(), b"Synthetic").map_or(0, |_| access::SYNTHETIC)
}

/// `Class.getName`, which the mirror remembers.
pub fn name(thread: &Thread, class: ClassRef) -> Result<Handle> {
    if let Some(name) = class.mirror().object(thread, &CLASS_NAME) {
        return Ok(name);
    }
    let mut dotted: Vec<u8> = class.name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
    if let Some(plus) = dotted.iter_mut().rfind(|byte| **byte == b'+').filter(|_| class.bottom().is_hidden) {
        *plus = b'/';
    }
    let name = strings::intern_mutf8(thread, &dotted)?;
    class.mirror().set_object(&CLASS_NAME, Some(name));
    Ok(name)
}

pub fn superclass(class: ClassRef) -> Option<Handle> {
    class.super_class.filter(|_| !class.is_interface()).map(|parent| parent.mirror())
}

/// The modifiers as the source had them.
pub fn modifiers(class: ClassRef) -> i32 {
    const VISIBILITY: u16 = access::PUBLIC | access::PROTECTED | access::PRIVATE;
    *class.modifiers.get_or_init(|| match (&class.file, class.component) {
        (Some(file), _) => {
            let flags = nesting::own_entry(class)
                .map_or_else(|| with_synthetic(class, file.attributes, class.access), |entry| entry.access);
            (flags & access::INNER_CLASS_FLAGS & !access::SUPER).into()
        }
        (_, Some(element)) => modifiers(element) & i32::from(VISIBILITY) | i32::from(access::FINAL | access::ABSTRACT),
        _ => OF_PRIMITIVES.into(),
    })
}

/// The flags that the VM's access checks use.
pub fn access_flags(class: ClassRef) -> i32 {
    match class.file {
        Some(_) => class.access.into(),
        None if class.is_array() => 0,
        None => OF_PRIMITIVES.into(),
    }
}

pub fn signature(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    class.file.as_ref().map_or(Ok(None), |file| generic_signature(thread, class, file.attributes))
}

pub fn attribute(thread: &Thread, class: ClassRef, name: &str) -> Result<Option<Handle>> {
    class.file.as_ref().map_or(Ok(None), |file| attribute_bytes(thread, class, file.attributes, name))
}

pub fn signers(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    class.mirror().object(thread, &mirror::SIGNERS).map(|signers| thread.clone_object(signers)).transpose()
}

pub fn set_signers(class: ClassRef, signers: Option<Handle>) {
    if class.file.is_some() {
        class.mirror().set_object(&mirror::SIGNERS, signers);
    }
}

pub fn protection_domain(thread: &Thread, class: ClassRef) -> Option<Handle> {
    class.mirror().object(thread, &mirror::PROTECTION_DOMAIN)
}

pub fn wants_assertions(class: ClassRef) -> bool {
    class.file.is_some() && vm().options.assertions.enabled(&class.external_name(), class.loader.is_boot())
}

/// The command line's assertion options, for a `ClassLoader` that is about to change them.
pub fn assertion_directives(thread: &Thread) -> Result<Handle> {
    let options = &vm().options.assertions;
    let object = thread.new_instance(directives::CLASS.initialized(thread)?)?;
    for (rules, names_field, enabled_field) in [
        (&options.classes, &directives::CLASSES, &directives::CLASS_ENABLED),
        (&options.packages, &directives::PACKAGES, &directives::PACKAGE_ENABLED),
    ] {
        let names =
            thread.new_array_from(jdk::STRING.get(), rules, |(name, _)| strings::from_str(thread, name).map(Some))?;
        object.set_object(names_field, Some(names));
        let enabled: Vec<bool> = rules.iter().map(|(_, enabled)| *enabled).collect();
        object.set_object(enabled_field, Some(thread.new_primitive_array(&enabled)?));
    }
    object.set(&directives::DEFAULT, options.user_default);
    Ok(object)
}

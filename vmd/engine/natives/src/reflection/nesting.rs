//! How a class relates to others: inner and enclosing classes, nests, and permitted subclasses.

use super::classes::mirrors;
use vmd_classfile::{EnclosingMethod, InnerClass};
use vmd_runtime::{ClassRef, Handle, Result, Thread, Thrown, java, strings};

const FIRST_VERSION_WITH_NESTS: u16 = 55;
const FIRST_VERSION_WITH_SEALING: u16 = 61;

fn entries(class: ClassRef) -> impl Iterator<Item = InnerClass> {
    class.file.iter().flat_map(|file| file.attributes.inner_classes(&file.pool))
}

/// Whether an entry of the class's pool is the class itself, also if that is hidden and so was renamed.
fn is_itself(class: ClassRef, index: u16) -> bool {
    class.file.as_ref().is_some_and(|file| index == file.this_class || file.pool.class_name(index) == Some(class.name))
}

/// What `InnerClasses` says about the class itself.
pub fn own_entry(class: ClassRef) -> Option<InnerClass> {
    entries(class).find(|entry| is_itself(class, entry.inner))
}

fn enclosing(class: ClassRef) -> Option<EnclosingMethod> {
    class.file.as_ref().and_then(|file| file.attributes.enclosing_method(&file.pool))
}

/// The pool indexes of the member classes.
fn members(class: ClassRef) -> impl Iterator<Item = u16> {
    entries(class).filter(move |entry| entry.inner != 0 && is_itself(class, entry.outer)).map(|entry| entry.inner)
}

pub fn member_classes(thread: &Thread, class: ClassRef) -> Result<Handle> {
    let classes: Vec<ClassRef> =
        members(class).map(|index| class.resolve_class(thread, index)).collect::<Result<_>>()?;
    mirrors(thread, &classes)
}

/// `None` unless the class is a member. The class around a local one is still loaded and checked, as on HotSpot.
pub fn declaring_class(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    let Some(own) = own_entry(class) else { return Ok(None) };
    let is_member = own.outer != 0;
    let Some(index) = (if is_member { Some(own.outer) } else { enclosing(class).map(|around| around.class) }) else {
        return Ok(None);
    };
    let outer = class.resolve_class(thread, index)?;
    let agrees = |entry: &InnerClass| if is_member { is_itself(outer, entry.outer) } else { entry.outer == 0 };
    for entry in entries(outer).filter(agrees).filter(|entry| outer.pool().class_name(entry.inner) == Some(class.name))
    {
        if outer.resolve_class(thread, entry.inner)? == class {
            return Ok(is_member.then(|| outer.mirror()));
        }
    }
    thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, format!("{outer:?} and {class:?} disagree on InnerClasses attribute"))
}

pub fn simple_name(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    let name = own_entry(class).and_then(|entry| class.pool().utf8(entry.name));
    name.map(|name| strings::intern_mutf8(thread, name)).transpose()
}

/// The class, name and descriptor of the method around a local class. The last two are null in an initialiser.
pub fn enclosing_method(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    let Some(enclosing) = enclosing(class) else { return Ok(None) };
    let mut parts = [Some(class.resolve_class(thread, enclosing.class)?.mirror()), None, None];
    if let Some((name, descriptor)) = class.pool().name_and_type(enclosing.method) {
        parts[1] = Some(strings::from_mutf8(thread, name)?);
        parts[2] = Some(strings::from_mutf8(thread, descriptor)?);
    }
    thread.new_object_array(&parts).map(Some)
}

/// The classes at these pool indexes that can be loaded. Only the VM's own errors get through.
fn loadable(thread: &Thread, class: ClassRef, indexes: impl Iterator<Item = u16>) -> Result<Vec<ClassRef>> {
    let mut found = Vec::new();
    for index in indexes {
        match class.resolve_class(thread, index) {
            Ok(other) => found.extend(Some(other).filter(|other| !other.is_array())),
            Err(Thrown) if thread.exception_is("java/lang/VirtualMachineError") => return Err(Thrown),
            Err(Thrown) => thread.clear_exception(),
        }
    }
    Ok(found)
}

/// The host, then the members that agree that they are.
pub fn nest_members(thread: &Thread, class: ClassRef) -> Result<Handle> {
    let host = class.nest_host(thread)?;
    let file = host.file.iter().filter(|file| file.major >= FIRST_VERSION_WITH_NESTS);
    let mut nest = vec![host];
    for member in loadable(thread, host, file.flat_map(|file| file.attributes.nest_members(&file.pool)))? {
        if member.nest_host(thread)? == host {
            nest.push(member);
        }
    }
    mirrors(thread, &nest)
}

pub fn are_nestmates(thread: &Thread, first: ClassRef, second: ClassRef) -> Result<bool> {
    Ok(first.nest_host(thread)? == second.nest_host(thread)?)
}

/// `None` unless the class is sealed.
pub fn permitted_subclasses(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    let file = class.file.as_ref().filter(|file| file.major >= FIRST_VERSION_WITH_SEALING);
    let indexes = file.and_then(|file| file.attributes.permitted_subclasses(&file.pool));
    indexes.map(|indexes| mirrors(thread, &loadable(thread, class, indexes)?)).transpose()
}

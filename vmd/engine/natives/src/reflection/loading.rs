//! Finding classes by name, and defining them from bytes.

use vmd_classfile::BasicType;
use vmd_runtime::classes::{Definition, Hidden};
use vmd_runtime::{Class, ClassRef, Handle, Loader, LoaderRef, Result, Thread, java, linking, mutf8, strings};

/// The flags of `ClassLoader.defineClass0`.
const NESTMATE: i32 = 1;
const HIDDEN: i32 = 2;
const STRONG: i32 = 4;

/// A class or package name, with slashes for its dots.
pub fn internal_name(name: Handle) -> Vec<u8> {
    strings::to_mutf8(name).into_iter().map(|byte| if byte == b'.' { b'/' } else { byte }).collect()
}

/// `Class.forName`.
pub fn for_name(
    thread: &Thread,
    name: &[u8],
    loader: LoaderRef,
    caller: Option<ClassRef>,
    initialize: bool,
) -> Result<ClassRef> {
    let Some(class) = loader.find(thread, name)? else {
        return thread.throw(java::CLASS_NOT_FOUND, mutf8::text(name));
    };
    if let Some(caller) = caller {
        linking::check_package_access(thread, caller, loader, class)?;
    }
    if initialize {
        class.initialize(thread)?;
    }
    Ok(class)
}

/// The class of a keyword such as `int`.
pub fn primitive(thread: &Thread, keyword: &[u8]) -> Result<ClassRef> {
    let mut types = b"ZBCSIJFDV".iter().filter_map(|letter| BasicType::from_letter(*letter));
    match types.find(|basic_type| basic_type.name().as_bytes() == keyword) {
        Some(basic_type) => Ok(Class::primitive(basic_type)),
        None => thread.throw(java::CLASS_NOT_FOUND, mutf8::text(keyword)),
    }
}

/// JNI's `DefineClass`.
pub fn define_class(thread: &Thread, name: Option<&[u8]>, loader: Option<Handle>, bytes: &[u8]) -> Result<ClassRef> {
    Loader::of(loader).define(thread, Definition { name, ..Definition::new(bytes.to_vec()) })
}

/// Defines a class, hidden or not, beside `lookup`, and links or initialises it.
pub fn define_beside(
    thread: &Thread,
    lookup: ClassRef,
    mut definition: Definition,
    flags: i32,
    initialize: bool,
) -> Result<ClassRef> {
    if flags & HIDDEN != 0 {
        let nest_host = (flags & NESTMATE != 0).then(|| lookup.nest_host(thread)).transpose()?;
        definition.hidden = Some(Hidden { nest_host, strong: flags & STRONG != 0 });
    }
    let source = lookup.external_name();
    let class = lookup.loader.define(thread, Definition { source: Some(&source), ..definition })?;
    if class.package != lookup.package {
        return thread.throw(java::ILLEGAL_ARGUMENT, "Lookup class and defined class are in different packages");
    }
    if initialize { class.initialize(thread) } else { class.link(thread) }.map(|()| class)
}

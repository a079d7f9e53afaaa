//! Classes and their members. A `jmethodID` is a `MethodRef`, and a `jfieldID` a `FieldRef`.

use super::{ERROR, OK};
use crate::{built_in, linking, reflection};
use std::ops::ControlFlow;
use std::ptr::from_ref;
use vmd_classfile::{access, descriptor};
use vmd_runtime::foreign::{CText, JObject};
use vmd_runtime::jdk::{self, KnownClass, KnownMethod};
use vmd_runtime::{
    Class, ClassRef, Field, FieldRef, Handle, Loader, LoaderRef, Method, MethodRef, Result, Thread, entry, java, mutf8,
};

static NATIVE_LIBRARIES: KnownClass = KnownClass::new("jdk/internal/loader/NativeLibraries");
static LOADING_CLASS: KnownMethod = NATIVE_LIBRARIES.method("getFromClass", "()Ljava/lang/Class;");

/// The loader of the native method that is running, or of the class for which a library is being loaded.
fn context_loader(thread: &Thread) -> Result<LoaderRef> {
    let mut caller = None;
    thread.walk(|frame| {
        caller = Some(frame.method.class);
        ControlFlow::Break(())
    });
    if caller.is_some() && caller == NATIVE_LIBRARIES.if_loaded() {
        caller = LOADING_CLASS.call(thread, &[])?.object().map(Class::of_mirror);
    }
    match caller {
        Some(caller) => Ok(caller.loader),
        None => Ok(Loader::of(jdk::loader::SYSTEM_LOADER.call(thread, &[])?.object())),
    }
}

fn find_method(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<MethodRef> {
    if name.starts_with(b"<") {
        return class.declared_method(name, descriptor);
    }
    class.ancestry().find_map(|ancestor| ancestor.declared_method(name, descriptor)).or_else(|| {
        let inherited = class.maximally_specific(name, descriptor);
        inherited.iter().find(|method| !method.is(access::ABSTRACT)).or(inherited.first()).copied()
    })
}

/// HotSpot words its errors differently for a name that it has never seen.
fn has_method_named(class: ClassRef, name: &[u8]) -> bool {
    class.ancestry().flat_map(|class| class.methods).any(|method| method.name == name)
}

fn method(thread: &Thread, class: JObject, name: CText, descriptor: CText, is_static: bool) -> Result<*const Method> {
    let class = class.class(thread)?;
    class.initialize(thread)?;
    let (name, descriptor) = (name.get().unwrap_or(b"<init>"), descriptor.get().unwrap_or_default());
    if let Some(method) = find_method(class, name, descriptor).filter(|method| method.is_static() == is_static) {
        return Ok(method);
    }
    let message = match has_method_named(class, name) {
        true => [if is_static { b"static " } else { &[][..] }, &class.descriptor(), b".", name, descriptor].concat(),
        false => name.to_vec(),
    };
    thread.throw(java::NO_SUCH_METHOD, mutf8::text(&message))
}

fn field(thread: &Thread, class: JObject, name: CText, descriptor: CText, is_static: bool) -> Result<*const Field> {
    let class = class.class(thread)?;
    class.initialize(thread)?;
    let (name, descriptor) = (name.get().unwrap_or_default(), descriptor.get().unwrap_or_default());
    let holders = class.ancestry().chain(class.all_interfaces.iter().copied());
    let mut candidates = holders.filter_map(|holder| holder.declared_field(name, descriptor));
    let (name, descriptor) = (mutf8::text(name), mutf8::text(descriptor));
    match candidates.find(|field| field.is_static() == is_static) {
        Some(field) => Ok(field),
        None if is_static => thread.throw(java::NO_SUCH_FIELD, name),
        None => thread.throw(java::NO_SUCH_FIELD, format!("{class:?}.{name} {descriptor}")),
    }
}

#[repr(C)]
pub struct NativeMethod {
    name: CText,
    descriptor: CText,
    function: usize,
}

fn register(thread: &Thread, class: ClassRef, native: &NativeMethod) -> Result<()> {
    let (name, descriptor) = (native.name.get().unwrap_or_default(), native.descriptor.get().unwrap_or_default());
    let fault = match class.ancestry().find_map(|ancestor| ancestor.declared_method(name, descriptor)) {
        Some(method) if method.is(access::NATIVE) => {
            match native.function {
                _ if built_in::find(method).is_some() => {}
                0 => method.native.unbind(),
                function => linking::bind(method, function),
            }
            return Ok(());
        }
        Some(_) => "is not declared as native",
        None if has_method_named(class, name) => "name or signature does not match",
        None => {
            let (name, descriptor) = (mutf8::text(name), mutf8::text(descriptor));
            return thread.throw(java::NO_SUCH_METHOD, format!("Method {class:?}.{name}{descriptor} not found"));
        }
    };
    let method = descriptor::external_method(class.name, name, descriptor);
    thread.throw(java::NO_SUCH_METHOD, format!("Method '{method}' {fault}"))
}

entry! {
    pub fn define(thread, name: CText, loader: JObject, bytes: *const u8, length: i32) -> Handle {
        let bytes = match usize::try_from(length) {
            // SAFETY: the caller passed this many bytes.
            Ok(length @ 1..) => unsafe { std::slice::from_raw_parts(bytes, length) },
            _ => &[],
        };
        Ok(reflection::define_class(thread, name.get(), loader.get(), bytes)?.mirror())
    }

    pub fn find(thread, name: CText) -> Handle {
        let Some(name) = name.get() else { return thread.throw(java::NO_CLASS_DEF_FOUND, "No class name given") };
        // HotSpot also takes a class's descriptor, and libraries rely on it.
        let name = name.strip_prefix(b"L").and_then(|rest| rest.strip_suffix(b";")).unwrap_or(name);
        let class = context_loader(thread)?.load(thread, name)?;
        class.initialize(thread).map(|()| class.mirror())
    }

    pub fn superclass(thread, class: JObject) -> Option<Handle> {
        let class = class.class(thread)?;
        Ok(class.super_class.filter(|_| !class.is_interface()).map(|parent| parent.mirror()))
    }

    pub fn is_assignable(thread, from: JObject, to: JObject) -> bool {
        let (from, to) = (from.class(thread)?, to.class(thread)?);
        Ok(if from.primitive.is_some() || to.primitive.is_some() { from == to } else { from.is_subtype_of(to) })
    }

    pub fn module(thread, class: JObject) -> Option<Handle> {
        let Some(mirror) = class.get() else { return thread.throw(java::NULL_POINTER, "class is null") };
        if mirror.class() != jdk::CLASS.get() {
            return thread.throw(java::ILLEGAL_ARGUMENT, "Invalid class");
        }
        Ok(mirror.object(thread, &jdk::mirror::MODULE))
    }

    pub fn method_id(thread, class: JObject, name: CText, descriptor: CText) -> *const Method {
        method(thread, class, name, descriptor, false)
    }

    pub fn static_method_id(thread, class: JObject, name: CText, descriptor: CText) -> *const Method {
        method(thread, class, name, descriptor, true)
    }

    pub fn field_id(thread, class: JObject, name: CText, descriptor: CText) -> *const Field {
        field(thread, class, name, descriptor, false)
    }

    pub fn static_field_id(thread, class: JObject, name: CText, descriptor: CText) -> *const Field {
        field(thread, class, name, descriptor, true)
    }

    pub fn method_id_of(thread, reflected: JObject) -> *const Method {
        let method = reflection::method_of(thread, reflected.non_null(thread)?);
        method.class.initialize(thread).map(|()| from_ref(method))
    }

    pub fn field_id_of(thread, reflected: JObject) -> *const Field {
        let field = reflection::field_of(thread, reflected.non_null(thread)?);
        field.class.initialize(thread).map(|()| from_ref(field))
    }

    pub fn reflect_method(thread, _class: JObject, method: MethodRef) -> Handle {
        reflection::method_object(thread, method)
    }

    pub fn reflect_field(thread, _class: JObject, field: FieldRef) -> Handle {
        reflection::field_object(thread, field)
    }

    pub fn register_natives(thread, class: JObject, natives: *const NativeMethod, count: i32) -> i32 {
        let class = class.class(thread)?;
        // SAFETY: the caller passed this many entries.
        let mut natives = (0..count).map(|index| unsafe { &*natives.add(index as usize) });
        Ok(natives.try_for_each(|native| register(thread, class, native)).map_or(ERROR, |()| OK))
    }

    pub fn unregister_natives(thread, class: JObject) -> i32 {
        class.class(thread)?.methods.iter().for_each(|method| method.native.unbind());
        Ok(OK)
    }
}

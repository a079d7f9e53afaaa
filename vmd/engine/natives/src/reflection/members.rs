//! `Field`, `Method`, `Constructor`, `Parameter` and `RecordComponent` objects.
//!
//! An object's `slot` is the member's index in its class, which is the way back from Java.

use super::classes::{attribute_bytes, generic_signature, mirrors, with_synthetic};
use super::jdk::{constructor, field, method, parameter, record_component};
use vmd_classfile::{RecordComponent, access, descriptor};
use vmd_runtime::jdk::{KnownClass, KnownField};
use vmd_runtime::{Class, ClassRef, FieldRef, Handle, MethodRef, Result, Thread, strings};

pub const ANNOTATIONS: &str = "RuntimeVisibleAnnotations";
pub const TYPE_ANNOTATIONS: &str = "RuntimeVisibleTypeAnnotations";
const PARAMETER_ANNOTATIONS: &str = "RuntimeVisibleParameterAnnotations";
const FIRST_VERSION_WITH_RECORDS: u16 = 60;

/// The fields that `Method` and `Constructor` each declare for themselves.
pub struct Executable {
    class: &'static KnownClass,
    holder: &'static KnownField,
    slot: &'static KnownField,
    pub parameters: &'static KnownField,
    exceptions: &'static KnownField,
    modifiers: &'static KnownField,
    signature: &'static KnownField,
    annotations: &'static KnownField,
    parameter_annotations: &'static KnownField,
}

macro_rules! executable {
    ($fields:ident) => {
        Executable {
            class: &$fields::CLASS,
            holder: &$fields::HOLDER,
            slot: &$fields::SLOT,
            parameters: &$fields::PARAMETERS,
            exceptions: &$fields::EXCEPTIONS,
            modifiers: &$fields::MODIFIERS,
            signature: &$fields::SIGNATURE,
            annotations: &$fields::ANNOTATIONS,
            parameter_annotations: &$fields::PARAMETER_ANNOTATIONS,
        }
    };
}
pub static METHOD: Executable = executable!(method);
pub static CONSTRUCTOR: Executable = executable!(constructor);

fn holder(thread: &Thread, member: Handle, field: &KnownField) -> ClassRef {
    Class::of_mirror(member.object(thread, field).expect("a member has a class"))
}

/// The method behind a `Method` or `Constructor`.
pub fn method_of(thread: &Thread, object: Handle) -> MethodRef {
    let fields = if method::CLASS.includes(object.class()) { &METHOD } else { &CONSTRUCTOR };
    &holder(thread, object, fields.holder).methods[object.get::<i32>(fields.slot) as usize]
}

/// The field behind a `Field`.
pub fn field_of(thread: &Thread, object: Handle) -> FieldRef {
    &holder(thread, object, &field::HOLDER).fields[object.get::<i32>(&field::SLOT) as usize]
}

/// A new `Method`, or for `<init>` a `Constructor`.
pub fn method_object(thread: &Thread, method: MethodRef) -> Result<Handle> {
    let (class, attributes) = (method.class, method.original().attributes);
    let fields = if method.is_constructor() { &CONSTRUCTOR } else { &METHOD };
    let load = |descriptor| class.loader.load_type(thread, descriptor);
    let parameters: Vec<_> = descriptor::parameters(method.descriptor).map(load).collect::<Result<_>>()?;
    let result = load(descriptor::return_descriptor(method.descriptor))?;
    let exceptions = attributes.exceptions(class.pool()).filter_map(|index| class.pool().class_name(index));
    let exceptions: Vec<_> = exceptions.map(|name| class.loader.load(thread, name)).collect::<Result<_>>()?;

    let object = thread.new_instance(fields.class.initialized(thread)?)?;
    let bytes = |name| attribute_bytes(thread, class, attributes, name);
    object.set_object(fields.holder, Some(class.mirror()));
    object.set(fields.slot, i32::from(method.index));
    object.set(fields.modifiers, i32::from(with_synthetic(class, attributes, method.access)));
    object.set_object(fields.parameters, Some(mirrors(thread, &parameters)?));
    object.set_object(fields.exceptions, Some(mirrors(thread, &exceptions)?));
    object.set_object(fields.signature, generic_signature(thread, class, attributes)?);
    object.set_object(fields.annotations, bytes(ANNOTATIONS)?);
    object.set_object(fields.parameter_annotations, bytes(PARAMETER_ANNOTATIONS)?);
    if !method.is_constructor() {
        object.set_object(&method::NAME, Some(strings::intern_mutf8(thread, method.name)?));
        object.set_object(&method::RESULT, Some(result.mirror()));
        object.set_object(&method::DEFAULT, bytes("AnnotationDefault")?);
    }
    Ok(object)
}

/// A new `Field`.
pub fn field_object(thread: &Thread, field: FieldRef) -> Result<Handle> {
    let (class, attributes) = (field.class, field.attributes);
    let field_type = class.loader.load_type(thread, field.descriptor)?;
    let object = thread.new_instance(field::CLASS.initialized(thread)?)?;
    object.set_object(&field::HOLDER, Some(class.mirror()));
    object.set(&field::SLOT, i32::from(field.index));
    object.set(&field::MODIFIERS, i32::from(with_synthetic(class, attributes, field.access)));
    object.set(&field::TRUSTED_FINAL, field.is_trusted_final());
    object.set_object(&field::NAME, Some(strings::intern_mutf8(thread, field.name)?));
    object.set_object(&field::TYPE, Some(field_type.mirror()));
    object.set_object(&field::SIGNATURE, generic_signature(thread, class, attributes)?);
    object.set_object(&field::ANNOTATIONS, attribute_bytes(thread, class, attributes, ANNOTATIONS)?);
    Ok(object)
}

pub fn declared_fields(thread: &Thread, class: ClassRef, public_only: bool) -> Result<Handle> {
    class.link(thread)?;
    let fields: Vec<_> = class.declared_fields().filter(|field| !public_only || field.is(access::PUBLIC)).collect();
    thread.new_array_from(field::CLASS.load(thread)?, fields, |field| field_object(thread, field).map(Some))
}

/// The methods or the constructors, as `kind` says.
pub fn declared_executables(thread: &Thread, class: ClassRef, kind: &Executable, public_only: bool) -> Result<Handle> {
    class.link(thread)?;
    let of_kind = |method: MethodRef| match std::ptr::eq(kind, &CONSTRUCTOR) {
        true => method.is_constructor(),
        false => !method.name.starts_with(b"<"),
    };
    let wanted = |method: &MethodRef| of_kind(method) && (!public_only || method.is(access::PUBLIC));
    let methods: Vec<_> = class.methods.iter().filter(wanted).collect();
    thread.new_array_from(kind.class.load(thread)?, methods, |method| method_object(thread, method).map(Some))
}

/// `None` unless the class file names the parameters.
pub fn parameters(thread: &Thread, executable: Handle) -> Result<Option<Handle>> {
    let method = method_of(thread, executable);
    let pool = method.class.pool();
    let Some(declared) = method.attributes.method_parameters(pool) else { return Ok(None) };
    let class = parameter::CLASS.initialized(thread)?;
    let make = |(index, declared): (usize, vmd_classfile::MethodParameter)| {
        let name = match pool.utf8(declared.name) {
            Some(name) => Some(strings::from_mutf8(thread, name)?),
            None if declared.name == 0 => None,
            None => return super::constant_pool::throw_unusable(thread, method.class, declared.name.into()),
        };
        let object = thread.new_instance(class)?;
        object.set_object(&parameter::NAME, name);
        object.set(&parameter::MODIFIERS, i32::from(declared.access));
        object.set_object(&parameter::EXECUTABLE, Some(executable));
        object.set(&parameter::INDEX, index as i32);
        Ok(Some(object))
    };
    thread.new_array_from(class, declared.enumerate(), make).map(Some)
}

fn declared_components(class: ClassRef) -> Option<Vec<RecordComponent<'static>>> {
    let file = class.file.as_ref().filter(|file| file.major >= FIRST_VERSION_WITH_RECORDS)?;
    file.attributes.record(&file.pool)
}

pub fn is_record(class: ClassRef) -> bool {
    let extends_record = class.super_class.is_some_and(|parent| parent.name == b"java/lang/Record");
    extends_record && class.is(access::FINAL) && declared_components(class).is_some()
}

pub fn record_components(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    let Some(components) = declared_components(class) else { return Ok(None) };
    let component_class = record_component::CLASS.initialized(thread)?;
    let make = |RecordComponent { name, descriptor, attributes }| {
        let accessor = class.declared_method(name, &[b"()", descriptor].concat());
        let object = thread.new_instance(component_class)?;
        for (field, value) in [
            (&record_component::HOLDER, Some(class.mirror())),
            (&record_component::NAME, Some(strings::intern_mutf8(thread, name)?)),
            (&record_component::TYPE, Some(class.loader.load_type(thread, descriptor)?.mirror())),
            (&record_component::ACCESSOR, accessor.map(|accessor| method_object(thread, accessor)).transpose()?),
            (&record_component::SIGNATURE, generic_signature(thread, class, attributes)?),
            (&record_component::ANNOTATIONS, attribute_bytes(thread, class, attributes, ANNOTATIONS)?),
            (&record_component::TYPE_ANNOTATIONS, attribute_bytes(thread, class, attributes, TYPE_ANNOTATIONS)?),
        ] {
            object.set_object(field, value);
        }
        Ok(Some(object))
    };
    thread.new_array_from(component_class, components, make).map(Some)
}

pub fn method_type_annotations(thread: &Thread, executable: Handle) -> Result<Option<Handle>> {
    let method = method_of(thread, executable);
    attribute_bytes(thread, method.class, method.attributes, TYPE_ANNOTATIONS)
}

pub fn field_type_annotations(thread: &Thread, object: Handle) -> Result<Option<Handle>> {
    let field = field_of(thread, object);
    attribute_bytes(thread, field.class, field.attributes, TYPE_ANNOTATIONS)
}

//! `MethodHandleNatives`: ties a `MemberName` to a method or field, and retargets call sites.
//!
//! A resolved name holds its member's address in an injected field. Its `clazz` keeps that member loaded.

use super::jdk::{call_site, member_name as fields, method_type};
use super::{jdk, members};
use std::sync::atomic::{Ordering, fence};
use vmd_classfile::{BasicType, access, opcode};
use vmd_runtime::objects::boxing;
use vmd_runtime::{Class, ClassRef, FieldRef, Handle, MethodRef, Result, Thread, Thrown, Value};
use vmd_runtime::{java, linking, metaspace, strings, vm};

const IS_METHOD: i32 = 0x1_0000;
const IS_CONSTRUCTOR: i32 = 0x2_0000;
const IS_FIELD: i32 = 0x4_0000;
const CALLER_SENSITIVE: i32 = 0x10_0000;
const TRUSTED_FINAL: i32 = 0x20_0000;
const KIND_SHIFT: i32 = 24;

/// Reference kinds (JVMS 5.4.3.5).
const GET_FIELD: i32 = 1;
const GET_STATIC: i32 = 2;
const PUT_FIELD: i32 = 3;
const PUT_STATIC: i32 = 4;
const INVOKE_VIRTUAL: i32 = 5;
const INVOKE_STATIC: i32 = 6;
const INVOKE_SPECIAL: i32 = 7;
const NEW_INVOKE_SPECIAL: i32 = 8;
const INVOKE_INTERFACE: i32 = 9;

/// The mode of the public lookup, which stands for no loader and so imposes no constraints.
const UNCONDITIONAL: i32 = 0x20;

fn kind(member: Handle) -> i32 {
    member.get::<i32>(&fields::FLAGS) >> KIND_SHIFT & 0xf
}

/// The address of the member, if the name is resolved and has one of these flags.
fn target(member: Handle, flags: i32) -> Option<u32> {
    let address = member.get::<i32>(&fields::TARGET) as u32;
    (address != 0 && member.get::<i32>(&fields::FLAGS) & flags != 0).then_some(address)
}

pub fn method(member: Handle) -> Option<MethodRef> {
    // SAFETY: `bind` stored a method with these flags, and the name keeps it loaded.
    target(member, IS_METHOD | IS_CONSTRUCTOR).map(|address| unsafe { metaspace::at(address) })
}

fn field(member: Handle) -> Option<FieldRef> {
    // SAFETY: `bind` stored a field with this flag, and the name keeps it loaded.
    target(member, IS_FIELD).map(|address| unsafe { metaspace::at(address) })
}

fn bind(member: Handle, holder: ClassRef, flags: i32, kind: i32, address: u32) {
    member.set_object(&fields::HOLDER, Some(holder.mirror()));
    member.set(&fields::FLAGS, flags | kind << KIND_SHIFT);
    member.set(&fields::TARGET, address as i32);
}

/// `named` is the class in which `method` was looked up. Without `dispatches`, exactly this method is to run.
fn bind_method(member: Handle, method: MethodRef, named: ClassRef, dispatches: bool) {
    let (holder, kind) = match method.class {
        holder if method.is_static() => (holder, INVOKE_STATIC),
        holder if !dispatches || method.is_statically_bound() => (holder, INVOKE_SPECIAL),
        holder if !holder.is_interface() => (holder, INVOKE_VIRTUAL),
        holder if named.is_interface() => (holder, INVOKE_INTERFACE),
        // The class library expects a virtual method to be a class's, also where that inherits it from an interface.
        _ => (named, INVOKE_VIRTUAL),
    };
    let sort = if method.is_constructor() { IS_CONSTRUCTOR } else { IS_METHOD };
    let sensitivity = if method.is_caller_sensitive() { CALLER_SENSITIVE } else { 0 };
    bind(member, holder, i32::from(method.access) | sort | sensitivity, kind, method.address());
}

/// Makes `member` stand for `method` as reflection would call it.
pub fn bind_reflected(member: Handle, method: MethodRef) {
    bind_method(member, method, method.class, true);
}

fn bind_field(member: Handle, field: FieldRef, is_setter: bool) {
    let kind = match (field.is_static(), is_setter) {
        (false, false) => GET_FIELD,
        (true, false) => GET_STATIC,
        (false, true) => PUT_FIELD,
        (true, true) => PUT_STATIC,
    };
    let trust = if field.is_trusted_final() { TRUSTED_FINAL } else { 0 };
    bind(member, field.class, i32::from(field.access) | IS_FIELD | trust, kind, metaspace::address(field));
}

/// Fills in `member` from a `Field`, `Method` or `Constructor`. A signature-polymorphic method is left to Java.
pub fn init(thread: &Thread, member: Handle, reflected: Handle) {
    if jdk::field::CLASS.includes(reflected.class()) {
        return bind_field(member, members::field_of(thread, reflected), false);
    }
    let method = members::method_of(thread, reflected);
    if !linking::is_signature_polymorphic(method) {
        bind_reflected(member, method);
    }
}

/// Fills in the name and type of a resolved member. The type is a descriptor, which Java parses when it must.
pub fn expand(thread: &Thread, member: Handle) -> Result<()> {
    let of_field = || field(member).map(|field| (field.name, field.descriptor));
    let Some((name, descriptor)) = method(member).map(|method| (method.name, method.descriptor)).or_else(of_field)
    else {
        return thread.throw(java::INTERNAL, "nothing to expand");
    };
    for (place, text) in [(&fields::NAME, name), (&fields::TYPE, descriptor)] {
        if member.object(thread, place).is_none() {
            member.set_object(place, Some(strings::intern_mutf8(thread, text)?));
        }
    }
    Ok(())
}

/// The descriptor of a `Class`, `MethodType` or `String`.
fn descriptor_of(thread: &Thread, described: Handle) -> Option<Vec<u8>> {
    let of_class = |mirror: Handle| Class::of_mirror(mirror).descriptor();
    match described.class().name {
        b"java/lang/Class" => Some(of_class(described)),
        b"java/lang/String" => Some(strings::to_mutf8(described)),
        b"java/lang/invoke/MethodType" => {
            let parameters = described.object(thread, &method_type::PARAMETERS)?;
            let mut descriptor = vec![b'('];
            for index in 0..parameters.length() {
                descriptor.extend(of_class(parameters.element(thread, index)?));
            }
            descriptor.push(b')');
            descriptor.extend(of_class(described.object(thread, &method_type::RESULT)?));
            Some(descriptor)
        }
        _ => None,
    }
}

/// What an unresolved name says, and who is asking.
struct Query {
    holder: ClassRef,
    name: Vec<u8>,
    descriptor: Vec<u8>,
    kind: i32,
    caller: Option<ClassRef>,
}

impl Query {
    fn resolve_field(&self, thread: &Thread, member: Handle) -> Result<()> {
        // The class library checks access to fields itself.
        let field = linking::find_field(thread, None, self.holder, &self.name, &self.descriptor)?;
        if let Some(caller) = self.caller {
            linking::check_field_loaders(thread, caller, field)?;
        }
        bind_field(member, field, self.kind >= PUT_FIELD);
        Ok(())
    }

    fn resolve_method(&self, thread: &Thread, member: Handle) -> Result<()> {
        let Query { holder, kind, caller, .. } = *self;
        let dispatches = matches!(kind, INVOKE_VIRTUAL | INVOKE_INTERFACE);
        let is_interface = if dispatches { kind == INVOKE_INTERFACE } else { holder.is_interface() };
        let fail = || thread.throw(java::NO_SUCH_METHOD, "method resolution failed");
        if holder.primitive.is_some() {
            return fail();
        }
        let mut method = linking::find_method(thread, caller, holder, &self.name, &self.descriptor, is_interface)?;
        if method.name == b"<clinit>" || linking::is_signature_polymorphic(method) {
            return fail();
        }
        let invoke = match kind {
            INVOKE_STATIC => opcode::INVOKESTATIC,
            INVOKE_VIRTUAL => opcode::INVOKEVIRTUAL,
            INVOKE_INTERFACE => opcode::INVOKEINTERFACE,
            _ => opcode::INVOKESPECIAL,
        };
        linking::check_method_kind(thread, invoke, holder, method)?;
        if kind == INVOKE_SPECIAL {
            method = linking::select_special(thread, caller.unwrap_or(holder), holder, method)?;
        }
        bind_method(member, method, holder, dispatches);
        Ok(())
    }
}

/// Looks up the member that `member` names, as the matching instruction in `caller` would. A `speculative` look-up
/// gives null for a member that is not there.
pub fn resolve(
    thread: &Thread,
    member: Handle,
    caller: Option<ClassRef>,
    mode: i32,
    speculative: bool,
) -> Result<Option<Handle>> {
    if member.get::<i32>(&fields::TARGET) != 0 {
        return Ok(Some(member));
    }
    let (Some(holder), Some(name), Some(descriptor)) = (
        member.object(thread, &fields::HOLDER).map(Class::of_mirror),
        member.object(thread, &fields::NAME).map(strings::to_mutf8),
        member.object(thread, &fields::TYPE).and_then(|described| descriptor_of(thread, described)),
    ) else {
        return thread.throw(java::ILLEGAL_ARGUMENT, "nothing to resolve");
    };
    let holder = if holder.is_array() { vmd_runtime::jdk::OBJECT.get() } else { holder };
    holder.link(thread)?;
    if speculative && kind(member) > PUT_STATIC && linking::lookup_method(holder, &name, &descriptor).is_none() {
        // Common while lambda forms are made, so not worth an exception.
        return Ok(None);
    }
    let caller = caller.filter(|_| mode < 0 || mode & UNCONDITIONAL == 0);
    let query = Query { holder, name, descriptor, kind: kind(member), caller };
    let outcome = match query.kind {
        GET_FIELD..=PUT_STATIC => query.resolve_field(thread, member),
        INVOKE_VIRTUAL | INVOKE_STATIC | INVOKE_SPECIAL | NEW_INVOKE_SPECIAL | INVOKE_INTERFACE => {
            query.resolve_method(thread, member)
        }
        _ => thread.throw(java::INTERNAL, "obsolete MemberName format"),
    };
    match outcome {
        Err(Thrown) if speculative && thread.exception_is(java::LINKAGE) => {
            thread.clear_exception();
            Ok(None)
        }
        outcome => outcome.map(|()| Some(member)),
    }
}

/// The field of a resolved name, which must be static or not as `is_static` says.
pub fn resolved_field(thread: &Thread, member: Handle, is_static: bool) -> Result<FieldRef> {
    let required = if is_static { "static field required" } else { "non-static field required" };
    let found = field(member).filter(|field| field.is(access::STATIC) == is_static);
    found.map_or_else(|| thread.throw(java::INTERNAL, required), Ok)
}

/// For the class library's assertions: a field's offset and class, or a method's dispatch index and name.
pub fn describe(thread: &Thread, member: Handle) -> Result<Handle> {
    let (index, target) = match (field(member), method(member)) {
        (Some(field), _) => (field.offset.into(), field.class.mirror()),
        (_, Some(method)) if matches!(kind(member), INVOKE_VIRTUAL | INVOKE_INTERFACE) => (method.index.into(), member),
        _ => (-1, member),
    };
    thread.new_object_array(&[boxing::boxed(thread, BasicType::Long, Value::Long(index))?, Some(target)])
}

pub fn set_call_site_target(thread: &Thread, site: Handle, target: Option<Handle>) {
    site.set_object(&call_site::TARGET, target);
    fence(Ordering::SeqCst);
    if let Some(compiler) = vm().compiler {
        compiler.call_site_changed(thread, site);
    }
}

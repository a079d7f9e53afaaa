//! Finding fields and methods by name (JVMS 5.4.3.2 to 5.4.3.4).

use super::{can_access_member, dynamic};
use crate::classes::Constraints;
use crate::{ClassRef, FieldRef, Method, MethodRef, Result, Thread, java, jdk, mutf8};
use vmd_classfile::{access, opcode};

/// The search alone, with no checks.
pub fn lookup_field(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<FieldRef> {
    class.ancestry().find_map(|class| {
        let inherited = || class.interfaces.iter().find_map(|interface| lookup_field(interface, name, descriptor));
        class.declared_field(name, descriptor).or_else(inherited)
    })
}

/// Declared as `native Object m(Object...)` in `MethodHandle` or `VarHandle`, and callable with any descriptor.
pub fn is_signature_polymorphic(method: &Method) -> bool {
    const FLAGS: u16 = access::NATIVE | access::VARARGS;
    method.access & FLAGS == FLAGS
        && method.class.loader.is_boot()
        && matches!(method.class.name, b"java/lang/invoke/MethodHandle" | b"java/lang/invoke/VarHandle")
}

/// The search alone, with no checks. `invokeBasic` and the `linkTo` methods are made for the descriptor; the other
/// signature-polymorphic methods are returned as declared.
pub fn lookup_method(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<MethodRef> {
    let declared = |class: ClassRef| {
        let has_polymorphic = class.name.starts_with(b"java/lang/invoke/") && class.name.ends_with(b"Handle");
        let methods = if has_polymorphic { class.methods } else { &[] };
        match methods.iter().find(|method| method.name == name && is_signature_polymorphic(method)) {
            Some(method) => Some(dynamic::linker_method(method, descriptor).unwrap_or(method)),
            None => class.declared_method(name, descriptor),
        }
    };
    let found = match class.is_interface() {
        true => class
            .declared_method(name, descriptor)
            .or_else(|| jdk::OBJECT.get().declared_method(name, descriptor).filter(|method| method.is(access::PUBLIC))),
        false => class.ancestry().find_map(declared),
    };
    found.or_else(|| {
        let candidates = class.maximally_specific(name, descriptor);
        candidates.iter().find(|method| !method.is(access::ABSTRACT)).or(candidates.first()).copied()
    })
}

fn visibility(flags: u16) -> &'static str {
    match flags & (access::PRIVATE | access::PROTECTED) {
        access::PRIVATE => "private ",
        access::PROTECTED => "protected ",
        _ => "",
    }
}

/// The end of a refusal: where the two classes are and, for a private member, what is wrong with their nests.
fn whereabouts(thread: &Thread, from: ClassRef, declarer: ClassRef, flags: u16) -> Result<String> {
    let mut problems = Vec::new();
    if flags & access::PRIVATE != 0 {
        problems.extend(from.nest_problem(thread)?);
        problems.extend(declarer.nest_problem(thread)?);
    }
    let places = from.places(thread, declarer);
    Ok(if problems.is_empty() { format!("({places})") } else { format!("({places}), ({})", problems.join(", ")) })
}

/// Resolves a field. With `from`, that class's access and loader constraints are checked.
pub fn find_field(
    thread: &Thread,
    from: Option<ClassRef>,
    holder: ClassRef,
    name: &[u8],
    descriptor: &[u8],
) -> Result<FieldRef> {
    let Some(field) = lookup_field(holder, name, descriptor) else {
        return thread.throw(java::NO_SUCH_FIELD, mutf8::text(name));
    };
    let (Some(from), declarer, name) = (from, field.class, mutf8::text(name)) else { return Ok(field) };
    if !can_access_member(thread, from, holder, declarer, field.access)? {
        let (visibility, places) = (visibility(field.access), whereabouts(thread, from, declarer, field.access)?);
        let message = format!("class {from:?} tried to access {visibility}field {declarer:?}.{name} {places}");
        return thread.throw(java::ILLEGAL_ACCESS_ERROR, message);
    }
    check_field_loaders(thread, from, field).map(|()| field)
}

/// Makes `from` and the field's class mean the same by the field's type, or throws.
pub fn check_field_loaders(thread: &Thread, from: ClassRef, field: FieldRef) -> Result<()> {
    let (declarer, name) = (field.class, mutf8::text(field.name));
    if let Some(disputed) = Constraints::violated_by(field.descriptor, from.loader, declarer.loader) {
        let disputed = mutf8::dotted(disputed);
        let message = format!(
            "loader constraint violation: when resolving field \"{name}\" of type {disputed}, the class loader {} of \
             the current class, {from:?}, and the class loader {} for the field's defining {}, {declarer:?}, have \
             different Class objects for type {disputed} ({}; {})",
            from.loader.name_and_id(thread),
            declarer.loader.name_and_id(thread),
            declarer.kind_name(),
            from.place_with_parent(thread),
            declarer.place_with_parent(thread),
        );
        return thread.throw(java::LINKAGE, message);
    }
    Ok(())
}

/// Resolves a method or, with `is_interface`, an interface method. With `from`, that class's access and loader
/// constraints are checked.
pub fn find_method(
    thread: &Thread,
    from: Option<ClassRef>,
    holder: ClassRef,
    name: &[u8],
    descriptor: &[u8],
    is_interface: bool,
) -> Result<MethodRef> {
    if holder.is_interface() != is_interface {
        let (found, expected) = if is_interface { ("class", "interface") } else { ("interface", "class") };
        return thread
            .throw(java::INCOMPATIBLE_CLASS_CHANGE, format!("Found {found} {holder:?}, but {expected} was expected"));
    }
    let missing = || thread.throw(java::NO_SUCH_METHOD, format!("'{}'", holder.external_method(name, descriptor)));
    let Some(method) = lookup_method(holder, name, descriptor) else { return missing() };
    if let Some(from) = from {
        check_method_access(thread, from, holder, method)?;
    }
    if method.is_constructor() && method.class != holder { missing() } else { Ok(method) }
}

fn check_method_access(thread: &Thread, from: ClassRef, holder: ClassRef, method: MethodRef) -> Result<()> {
    let (declarer, name) = (method.class, method.name);
    let flags = if holder.is_array() && name == b"clone" { access::PUBLIC } else { method.access };
    if !can_access_member(thread, from, holder, declarer, flags)? {
        let modifiers = [if method.is(access::ABSTRACT) { "abstract " } else { "" }, visibility(flags)].concat();
        let (method, places) = (method.external_name(), whereabouts(thread, from, declarer, flags)?);
        let message = format!("class {from:?} tried to access {modifiers}method '{method}' {places}");
        return thread.throw(java::ILLEGAL_ACCESS_ERROR, message);
    }
    if let Some(disputed) = Constraints::violated_by(method.descriptor, from.loader, declarer.loader) {
        let message = format!(
            "loader constraint violation: when resolving {}method '{}' the class loader {} of the current class, {}, \
             and the class loader {} for the method's defining class, {}, have different Class objects for the type \
             {} used in the signature ({}; {})",
            if holder.is_interface() { "interface " } else { "" },
            holder.external_method(name, method.descriptor),
            from.loader.name_and_id(thread),
            mutf8::text(from.name),
            declarer.loader.name_and_id(thread),
            mutf8::text(declarer.name),
            mutf8::text(disputed),
            from.place_with_parent(thread),
            declarer.place_with_parent(thread),
        );
        return thread.throw(java::LINKAGE, message);
    }
    Ok(())
}

/// Throws unless `method`, found in `holder`, is static or not as the instruction `invoke` needs it to be.
pub fn check_method_kind(thread: &Thread, invoke: u8, holder: ClassRef, method: MethodRef) -> Result<()> {
    let (expected, named) = match invoke {
        _ if method.is_static() == (invoke == opcode::INVOKESTATIC) => return Ok(()),
        opcode::INVOKESTATIC => ("Expected static", method.class),
        opcode::INVOKESPECIAL => ("Expected instance not static", method.class),
        opcode::INVOKEVIRTUAL => ("Expecting non-static", holder),
        _ => ("Expected instance not static", holder),
    };
    let name = named.external_method(method.name, method.descriptor);
    thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, format!("{expected} method '{name}'"))
}

/// The method that an `invokespecial` in `from` runs, given the `method` that its reference to `holder` resolved to.
pub fn select_special(thread: &Thread, from: ClassRef, holder: ClassRef, method: MethodRef) -> Result<MethodRef> {
    let is_super_call =
        !method.is_constructor() && !holder.is_interface() && from != holder && from.is_subtype_of(holder);
    let start = from.super_class.filter(|_| is_super_call).unwrap_or(holder);
    // A static method of the same signature hides nothing from a super call.
    let nearest = |class| lookup_method(class, method.name, method.descriptor).filter(|found| !found.is_static());
    let selected = start.ancestry().take_while(|class| *class != holder).find_map(nearest).unwrap_or(method);
    if selected.class.is_interface() && selected.class != start && start.inherits_default_methods() {
        // Several of them may conflict, or be made abstract again.
        return start.select(thread, selected);
    } else if selected.is(access::ABSTRACT) {
        return thread.throw(java::ABSTRACT_METHOD, format!("'{}'", method.external_name()));
    }
    Ok(selected)
}

//! Classes and their members.

use crate::reflection::{classes, members, nesting};
use vmd_runtime::foreign::{JBoolean, JObject};
use vmd_runtime::{Handle, entry};

entry! { exported:
    fn JVM_InitClassName(thread, class: JObject) -> Handle {
        classes::name(thread, class.class(thread)?)
    }

    fn JVM_IsArrayClass(thread, class: JObject) -> bool {
        Ok(class.class(thread)?.is_array())
    }

    fn JVM_IsInterface(thread, class: JObject) -> bool {
        Ok(class.class(thread)?.is_interface())
    }

    fn JVM_IsPrimitiveClass(thread, class: JObject) -> bool {
        Ok(class.class(thread)?.primitive.is_some())
    }

    fn JVM_IsHiddenClass(thread, class: JObject) -> bool {
        Ok(class.class(thread)?.is_hidden)
    }

    fn JVM_IsRecord(thread, class: JObject) -> bool {
        Ok(members::is_record(class.class(thread)?))
    }

    fn JVM_GetClassModifiers(thread, class: JObject) -> i32 {
        Ok(classes::modifiers(class.class(thread)?))
    }

    fn JVM_GetClassAccessFlags(thread, class: JObject) -> i32 {
        Ok(classes::access_flags(class.class(thread)?))
    }

    fn JVM_GetClassInterfaces(thread, class: JObject) -> Handle {
        classes::mirrors(thread, &class.class(thread)?.interfaces)
    }

    fn JVM_GetClassSignature(thread, class: JObject) -> Option<Handle> {
        classes::signature(thread, class.class(thread)?)
    }

    fn JVM_GetClassAnnotations(thread, class: JObject) -> Option<Handle> {
        classes::attribute(thread, class.class(thread)?, members::ANNOTATIONS)
    }

    fn JVM_GetClassTypeAnnotations(thread, class: JObject) -> Option<Handle> {
        classes::attribute(thread, class.class(thread)?, members::TYPE_ANNOTATIONS)
    }

    fn JVM_GetClassSigners(thread, class: JObject) -> Option<Handle> {
        classes::signers(thread, class.class(thread)?)
    }

    fn JVM_SetClassSigners(thread, class: JObject, signers: JObject) {
        classes::set_signers(class.class(thread)?, signers.get());
        Ok(())
    }

    fn JVM_GetProtectionDomain(thread, class: JObject) -> Option<Handle> {
        Ok(classes::protection_domain(thread, class.class(thread)?))
    }

    fn JVM_DesiredAssertionStatus(thread, _: JObject, class: JObject) -> bool {
        Ok(classes::wants_assertions(class.class(thread)?))
    }

    fn JVM_AssertionStatusDirectives(thread, _: JObject) -> Handle {
        classes::assertion_directives(thread)
    }

    fn JVM_GetDeclaredClasses(thread, class: JObject) -> Handle {
        nesting::member_classes(thread, class.class(thread)?)
    }

    fn JVM_GetDeclaringClass(thread, class: JObject) -> Option<Handle> {
        nesting::declaring_class(thread, class.class(thread)?)
    }

    fn JVM_GetSimpleBinaryName(thread, class: JObject) -> Option<Handle> {
        nesting::simple_name(thread, class.class(thread)?)
    }

    fn JVM_GetEnclosingMethodInfo(thread, class: JObject) -> Option<Handle> {
        nesting::enclosing_method(thread, class.class(thread)?)
    }

    fn JVM_GetNestHost(thread, class: JObject) -> Handle {
        Ok(class.class(thread)?.nest_host(thread)?.mirror())
    }

    fn JVM_GetNestMembers(thread, class: JObject) -> Handle {
        nesting::nest_members(thread, class.class(thread)?)
    }

    fn JVM_AreNestMates(thread, class: JObject, other: JObject) -> bool {
        nesting::are_nestmates(thread, class.class(thread)?, other.class(thread)?)
    }

    fn JVM_GetPermittedSubclasses(thread, class: JObject) -> Option<Handle> {
        nesting::permitted_subclasses(thread, class.class(thread)?)
    }

    fn JVM_GetRecordComponents(thread, class: JObject) -> Option<Handle> {
        members::record_components(thread, class.class(thread)?)
    }

    fn JVM_GetClassDeclaredFields(thread, class: JObject, public_only: JBoolean) -> Handle {
        members::declared_fields(thread, class.class(thread)?, public_only.get())
    }

    fn JVM_GetClassDeclaredMethods(thread, class: JObject, public_only: JBoolean) -> Handle {
        members::declared_executables(thread, class.class(thread)?, &members::METHOD, public_only.get())
    }

    fn JVM_GetClassDeclaredConstructors(thread, class: JObject, public_only: JBoolean) -> Handle {
        members::declared_executables(thread, class.class(thread)?, &members::CONSTRUCTOR, public_only.get())
    }

    fn JVM_GetMethodParameters(thread, executable: JObject) -> Option<Handle> {
        members::parameters(thread, executable.non_null(thread)?)
    }

    fn JVM_GetMethodTypeAnnotations(thread, executable: JObject) -> Option<Handle> {
        members::method_type_annotations(thread, executable.non_null(thread)?)
    }

    fn JVM_GetFieldTypeAnnotations(thread, field: JObject) -> Option<Handle> {
        members::field_type_annotations(thread, field.non_null(thread)?)
    }
}

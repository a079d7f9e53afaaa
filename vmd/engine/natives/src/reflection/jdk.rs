//! The fields and methods of JDK 17's class library that reflection reads, fills in or calls.

use vmd_runtime::jdk::{CLASS, KnownClass, KnownField, KnownMethod, MEMBER_NAME, THREAD};

/// A module with a class as `CLASS`, and some of its fields.
macro_rules! known {
    ($($module:ident = $class:literal { $($constant:ident: $field:literal),* $(,)? })*) => {$(
        pub mod $module {
            use super::*;

            pub static CLASS: KnownClass = KnownClass::new($class);
            $(pub static $constant: KnownField = CLASS.field($field);)*
        }
    )*};
}

known! {
    field = "java/lang/reflect/Field" {
        HOLDER: "clazz", SLOT: "slot", NAME: "name", TYPE: "type", MODIFIERS: "modifiers", SIGNATURE: "signature",
        TRUSTED_FINAL: "trustedFinal", ANNOTATIONS: "annotations",
    }
    method = "java/lang/reflect/Method" {
        HOLDER: "clazz", SLOT: "slot", PARAMETERS: "parameterTypes", EXCEPTIONS: "exceptionTypes",
        MODIFIERS: "modifiers", SIGNATURE: "signature", ANNOTATIONS: "annotations",
        PARAMETER_ANNOTATIONS: "parameterAnnotations", NAME: "name", RESULT: "returnType", DEFAULT: "annotationDefault",
    }
    constructor = "java/lang/reflect/Constructor" {
        HOLDER: "clazz", SLOT: "slot", PARAMETERS: "parameterTypes", EXCEPTIONS: "exceptionTypes",
        MODIFIERS: "modifiers", SIGNATURE: "signature", ANNOTATIONS: "annotations",
        PARAMETER_ANNOTATIONS: "parameterAnnotations",
    }
    parameter = "java/lang/reflect/Parameter" {
        NAME: "name", MODIFIERS: "modifiers", EXECUTABLE: "executable", INDEX: "index",
    }
    record_component = "java/lang/reflect/RecordComponent" {
        HOLDER: "clazz", NAME: "name", TYPE: "type", ACCESSOR: "accessor", SIGNATURE: "signature",
        ANNOTATIONS: "annotations", TYPE_ANNOTATIONS: "typeAnnotations",
    }
    constant_pool = "jdk/internal/reflect/ConstantPool" { OWNER: "constantPoolOop" }
    trace_element = "java/lang/StackTraceElement" {
        HOLDER: "declaringClassObject", LOADER_NAME: "classLoaderName", MODULE_NAME: "moduleName",
        MODULE_VERSION: "moduleVersion", CLASS_NAME: "declaringClass", METHOD_NAME: "methodName",
        FILE_NAME: "fileName", LINE: "lineNumber",
    }
    frame_info = "java/lang/StackFrameInfo" { MEMBER: "memberName", BCI: "bci" }
    access_context = "java/security/AccessControlContext" {
        DOMAINS: "context", IS_PRIVILEGED: "isPrivileged", IS_AUTHORIZED: "isAuthorized",
        PRIVILEGED_CONTEXT: "privilegedContext",
    }
    directives = "java/lang/AssertionStatusDirectives" {
        CLASSES: "classes", CLASS_ENABLED: "classEnabled", PACKAGES: "packages", PACKAGE_ENABLED: "packageEnabled",
        DEFAULT: "deflt",
    }
    method_type = "java/lang/invoke/MethodType" { RESULT: "rtype", PARAMETERS: "ptypes" }
    call_site = "java/lang/invoke/CallSite" { TARGET: "target" }
}

pub mod member_name {
    use super::*;

    pub use vmd_runtime::jdk::invoke::MEMBER_TARGET as TARGET;
    pub static HOLDER: KnownField = MEMBER_NAME.field("clazz");
    pub static NAME: KnownField = MEMBER_NAME.field("name");
    pub static TYPE: KnownField = MEMBER_NAME.field("type");
    pub static FLAGS: KnownField = MEMBER_NAME.field("flags");
}

pub static CLASS_NAME: KnownField = CLASS.field("name");
pub static INHERITED_ACCESS_CONTEXT: KnownField = THREAD.field("inheritedAccessControlContext");
pub static PROTECTION_DOMAIN: KnownClass = KnownClass::new("java/security/ProtectionDomain");
pub static INVOCATION_TARGET: KnownClass = KnownClass::new("java/lang/reflect/InvocationTargetException");
pub static ABSTRACT_WALKER: KnownClass = KnownClass::new("java/lang/StackStreamFactory$AbstractStackWalker");
pub static DO_STACK_WALK: KnownMethod = ABSTRACT_WALKER.method("doStackWalk", "(JIIII)Ljava/lang/Object;");

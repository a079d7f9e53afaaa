//! The natives that run without a JNI transition: those that no library has, and those that are called most.

use super::{arrays, callers, classes, member_names};
use vmd_runtime::exceptions::backtrace;
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Arguments, Class, ClassRef, Result, Thread, Value, java, mutf8};

#[inline]
fn class_at(thread: &Thread, arguments: Arguments, slot: usize) -> Result<ClassRef> {
    arguments.non_null(thread, slot).map(Class::of_mirror)
}

pub fn find(class: &str, name: &str, _descriptor: &str) -> Option<NativeCall> {
    Some(match (class, name) {
        ("java/lang/Class", _) => return of_class(name),
        ("java/lang/invoke/MethodHandleNatives", _) => return of_method_handles(name),
        ("java/lang/invoke/MethodHandle", "invoke" | "invokeExact") => |thread, arguments| {
            let name = mutf8::text(arguments.method.name);
            thread.throw(java::UNSUPPORTED_OPERATION, format!("MethodHandle.{name} cannot be invoked reflectively"))
        },
        ("java/lang/Throwable", "fillInStackTrace") => |thread, arguments| {
            let throwable = arguments.non_null(thread, 0)?;
            backtrace::fill_in(thread, throwable);
            Ok(throwable.into())
        },
        ("java/lang/reflect/Array", "getLength") => {
            |thread, arguments| arrays::length(thread, arguments.non_null(thread, 0)?).map(Value::from)
        }
        ("java/lang/reflect/Array", "newArray") => {
            |thread, arguments| arrays::new(thread, class_at(thread, arguments, 0)?, arguments.int(1)).map(Value::from)
        }
        ("jdk/internal/reflect/Reflection", "getCallerClass") => {
            |thread, _| callers::caller_class(thread).map(Value::from)
        }
        ("jdk/internal/reflect/Reflection", "getClassAccessFlags") => {
            |thread, arguments| Ok(classes::access_flags(class_at(thread, arguments, 0)?).into())
        }
        ("java/security/AccessController", "getStackAccessControlContext") => {
            |thread, _| callers::stack_access_context(thread).map(Value::from)
        }
        ("java/security/AccessController", "getProtectionDomain") => {
            |thread, arguments| Ok(classes::protection_domain(thread, class_at(thread, arguments, 0)?).into())
        }
        // Being an argument is all that it takes to stay visible in the caller's frame.
        ("java/security/AccessController", "ensureMaterializedForStackWalk") => |_, _| Ok(Value::Void),
        _ => return None,
    })
}

fn of_class(name: &str) -> Option<NativeCall> {
    Some(match name {
        "isInstance" => |thread, arguments| {
            let class = class_at(thread, arguments, 0)?;
            Ok(arguments.object(1).is_some_and(|object| object.is_instance_of(class)).into())
        },
        "isAssignableFrom" => |thread, arguments| {
            Ok(class_at(thread, arguments, 1)?.is_subtype_of(class_at(thread, arguments, 0)?).into())
        },
        "isArray" => |thread, arguments| Ok(class_at(thread, arguments, 0)?.is_array().into()),
        "isInterface" => |thread, arguments| Ok(class_at(thread, arguments, 0)?.is_interface().into()),
        "isPrimitive" => |thread, arguments| Ok(class_at(thread, arguments, 0)?.primitive.is_some().into()),
        "isHidden" => |thread, arguments| Ok(class_at(thread, arguments, 0)?.is_hidden.into()),
        "getSuperclass" => |thread, arguments| Ok(classes::superclass(class_at(thread, arguments, 0)?).into()),
        "getModifiers" => |thread, arguments| Ok(classes::modifiers(class_at(thread, arguments, 0)?).into()),
        _ => return None,
    })
}

fn of_method_handles(name: &str) -> Option<NativeCall> {
    Some(match name {
        // These natives are found by name, and nothing is kept in a call site's context.
        "registerNatives" | "clearCallSiteContext" => |_, _| Ok(Value::Void),
        // Leaving the name empty tells the class library that there are no more constants to compare.
        "getNamedCon" => |_, _| Ok(Value::Int(0)),
        "init" => |thread, arguments| {
            member_names::init(thread, arguments.non_null(thread, 0)?, arguments.non_null(thread, 1)?);
            Ok(Value::Void)
        },
        "expand" => |thread, arguments| member_names::expand(thread, arguments.non_null(thread, 0)?).map(Value::from),
        "resolve" => |thread, arguments| {
            let (member, caller) = (arguments.non_null(thread, 0)?, arguments.object(1).map(Class::of_mirror));
            member_names::resolve(thread, member, caller, arguments.int(2), arguments.boolean(3)).map(Value::from)
        },
        "objectFieldOffset" => |thread, arguments| {
            Ok(Value::Long(member_names::resolved_field(thread, arguments.non_null(thread, 0)?, false)?.offset.into()))
        },
        "staticFieldOffset" => |thread, arguments| {
            Ok(Value::Long(member_names::resolved_field(thread, arguments.non_null(thread, 0)?, true)?.offset.into()))
        },
        "staticFieldBase" => |thread, arguments| {
            Ok(member_names::resolved_field(thread, arguments.non_null(thread, 0)?, true)?.class.mirror().into())
        },
        "getMemberVMInfo" => {
            |thread, arguments| member_names::describe(thread, arguments.non_null(thread, 0)?).map(Value::from)
        }
        "setCallSiteTargetNormal" | "setCallSiteTargetVolatile" => |thread, arguments| {
            member_names::set_call_site_target(thread, arguments.non_null(thread, 0)?, arguments.object(1));
            Ok(Value::Void)
        },
        _ => return None,
    })
}

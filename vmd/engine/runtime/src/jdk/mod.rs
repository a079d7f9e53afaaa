//! What the runtime knows of JDK 17's class library: names of its classes and members, and the fields we add.

mod known;

pub use known::{KnownClass, KnownField, KnownMethod};

use crate::{Handle, Result, Thread};

pub static OBJECT: KnownClass = KnownClass::new("java/lang/Object");
pub static OBJECT_ARRAY: KnownClass = KnownClass::new("[Ljava/lang/Object;");
pub static CLASS: KnownClass = KnownClass::new("java/lang/Class");
pub static STRING: KnownClass = KnownClass::new("java/lang/String");
pub static CLONEABLE: KnownClass = KnownClass::new("java/lang/Cloneable");
pub static SERIALIZABLE: KnownClass = KnownClass::new("java/io/Serializable");
pub static SYSTEM: KnownClass = KnownClass::new("java/lang/System");
pub static THREAD: KnownClass = KnownClass::new("java/lang/Thread");
pub static THREAD_GROUP: KnownClass = KnownClass::new("java/lang/ThreadGroup");
pub static THROWABLE: KnownClass = KnownClass::new("java/lang/Throwable");
pub static CLASS_LOADER: KnownClass = KnownClass::new("java/lang/ClassLoader");
pub static MODULE: KnownClass = KnownClass::new("java/lang/Module");
pub static REFERENCE: KnownClass = KnownClass::new("java/lang/ref/Reference");
pub static SOFT_REFERENCE: KnownClass = KnownClass::new("java/lang/ref/SoftReference");
pub static FINALIZER: KnownClass = KnownClass::new("java/lang/ref/Finalizer");
pub static METHOD_HANDLE: KnownClass = KnownClass::new("java/lang/invoke/MethodHandle");
pub static MEMBER_NAME: KnownClass = KnownClass::new("java/lang/invoke/MemberName");
pub static METHOD_HANDLE_NATIVES: KnownClass = KnownClass::new("java/lang/invoke/MethodHandleNatives");
static LAMBDA_FORM: KnownClass = KnownClass::new("java/lang/invoke/LambdaForm");
static SHUTDOWN: KnownClass = KnownClass::new("java/lang/Shutdown");

pub(crate) static SECURITY_MANAGER: KnownField = SYSTEM.field("security");
pub(crate) static SHUT_DOWN: KnownMethod = SHUTDOWN.method("shutdown", "()V");

/// The fields that the VM adds to a class of the boot loader, as names and descriptors.
pub(crate) fn injected_fields(class: &[u8]) -> &'static [(&'static str, &'static str)] {
    const ANY: &str = "Ljava/lang/Object;";
    match class {
        b"java/lang/Class" => {
            &[("<class>", "I"), ("<protection_domain>", ANY), ("<signers>", ANY), ("<constants>", ANY), ("<kept>", ANY)]
        }
        b"java/lang/ClassLoader" => &[("<loader>", "J"), ("<kept>", ANY)],
        b"java/lang/Module" => &[("<module>", "J")],
        b"java/lang/invoke/MemberName" => &[("<target>", "I")],
        _ => &[],
    }
}

/// Makes `holder` keep `object` alive, in a list of two-element arrays that starts at an injected field.
pub(crate) fn keep_alive(thread: &Thread, holder: Handle, list: &KnownField, object: Handle) -> Result<()> {
    thread.scope(|| {
        let node = thread.new_object_array(&[Some(object), None])?;
        loop {
            let head = holder.object(thread, list);
            node.set_element(1, head);
            if holder.replace_object(list, head, Some(node)) {
                return Ok(());
            }
        }
    })
}

pub mod string {
    use super::*;

    pub static VALUE: KnownField = STRING.field("value");
    pub static CODER: KnownField = STRING.field("coder");
}

pub mod mirror {
    use super::*;

    /// The address of the [`crate::Class`].
    pub static RECORD: KnownField = CLASS.field("<class>");
    pub static PROTECTION_DOMAIN: KnownField = CLASS.field("<protection_domain>");
    pub static SIGNERS: KnownField = CLASS.field("<signers>");
    /// An `Object[]` of what the constant pool and call sites resolved to.
    pub static CONSTANTS: KnownField = CLASS.field("<constants>");
    pub static KEPT: KnownField = CLASS.field("<kept>");
    pub static LOADER: KnownField = CLASS.field("classLoader");
    pub static MODULE: KnownField = CLASS.field("module");
    pub static COMPONENT: KnownField = CLASS.field("componentType");
    pub static CLASS_DATA: KnownField = CLASS.field("classData");
}

pub mod loader {
    use super::*;

    pub static RECORD: KnownField = CLASS_LOADER.field("<loader>");
    pub static KEPT: KnownField = CLASS_LOADER.field("<kept>");
    pub static PARENT: KnownField = CLASS_LOADER.field("parent");
    pub static NAME: KnownField = CLASS_LOADER.field("name");
    pub static NAME_AND_ID: KnownField = CLASS_LOADER.field("nameAndId");
    pub static UNNAMED_MODULE: KnownField = CLASS_LOADER.field("unnamedModule");
    pub static PARALLEL_LOCKS: KnownField = CLASS_LOADER.field("parallelLockMap");
    pub static LOAD_CLASS: KnownMethod = CLASS_LOADER.method("loadClass", "(Ljava/lang/String;)Ljava/lang/Class;");
    pub static CHECK_PACKAGE_ACCESS: KnownMethod =
        CLASS_LOADER.method("checkPackageAccess", "(Ljava/lang/Class;Ljava/security/ProtectionDomain;)V");
    pub static ADD_CLASS: KnownMethod = CLASS_LOADER.method("addClass", "(Ljava/lang/Class;)V");
    pub static SYSTEM_LOADER: KnownMethod = CLASS_LOADER.method("getSystemClassLoader", "()Ljava/lang/ClassLoader;");
}

pub mod module {
    use super::*;

    pub static RECORD: KnownField = MODULE.field("<module>");
    pub static NAME: KnownField = MODULE.field("name");
    pub static LOADER: KnownField = MODULE.field("loader");
}

pub mod thread {
    use super::*;

    /// The address of the [`crate::Thread`], while it is alive.
    pub static RECORD: KnownField = THREAD.field("eetop");
    pub static NAME: KnownField = THREAD.field("name");
    pub static ID: KnownField = THREAD.field("tid");
    pub static PRIORITY: KnownField = THREAD.field("priority");
    pub static DAEMON: KnownField = THREAD.field("daemon");
    pub static STATUS: KnownField = THREAD.field("threadStatus");
    pub static INTERRUPTED: KnownField = THREAD.field("interrupted");
    pub static STILLBORN: KnownField = THREAD.field("stillborn");
    pub static STACK_SIZE: KnownField = THREAD.field("stackSize");
    pub static PARK_BLOCKER: KnownField = THREAD.field("parkBlocker");
    pub static NEW_NAMED: KnownMethod = THREAD.method("<init>", "(Ljava/lang/ThreadGroup;Ljava/lang/String;)V");
    pub static NEW_UNNAMED: KnownMethod = THREAD.method("<init>", "(Ljava/lang/ThreadGroup;Ljava/lang/Runnable;)V");
    pub static RUN: KnownMethod = THREAD.method("run", "()V");
    pub static EXIT: KnownMethod = THREAD.method("exit", "()V");
    pub static DISPATCH_UNCAUGHT: KnownMethod = THREAD.method("dispatchUncaughtException", "(Ljava/lang/Throwable;)V");
    pub static GROUP_ADD: KnownMethod = THREAD_GROUP.method("add", "(Ljava/lang/Thread;)V");
}

pub mod throwable {
    use super::*;

    pub static BACKTRACE: KnownField = THROWABLE.field("backtrace");
    pub static DEPTH: KnownField = THROWABLE.field("depth");
    pub static MESSAGE: KnownField = THROWABLE.field("detailMessage");
    pub static CAUSE: KnownField = THROWABLE.field("cause");
    pub static STACK_TRACE: KnownField = THROWABLE.field("stackTrace");
    pub static PRINT_STACK_TRACE: KnownMethod = THROWABLE.method("printStackTrace", "()V");
}

pub mod reference {
    use super::*;

    pub static REFERENT: KnownField = REFERENCE.field("referent");
    pub static DISCOVERED: KnownField = REFERENCE.field("discovered");
    pub static NEXT: KnownField = REFERENCE.field("next");
    pub static SOFT_CLOCK: KnownField = SOFT_REFERENCE.field("clock");
    pub static SOFT_TIMESTAMP: KnownField = SOFT_REFERENCE.field("timestamp");
    pub static REGISTER_FINALIZER: KnownMethod = FINALIZER.method("register", "(Ljava/lang/Object;)V");
}

pub mod invoke {
    use super::*;

    pub static FORM: KnownField = METHOD_HANDLE.field("form");
    pub static FORM_ENTRY: KnownField = LAMBDA_FORM.field("vmentry");
    /// The address of a resolved `MemberName`'s [`crate::Method`] or [`crate::Field`].
    pub static MEMBER_TARGET: KnownField = MEMBER_NAME.field("<target>");
    pub static FIND_METHOD_TYPE: KnownMethod = METHOD_HANDLE_NATIVES
        .method("findMethodHandleType", "(Ljava/lang/Class;[Ljava/lang/Class;)Ljava/lang/invoke/MethodType;");
    pub static LINK_HANDLE_CONSTANT: KnownMethod = METHOD_HANDLE_NATIVES.method(
        "linkMethodHandleConstant",
        "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;)Ljava/lang/invoke/MethodHandle;",
    );
    pub static LINK_METHOD: KnownMethod = METHOD_HANDLE_NATIVES.method(
        "linkMethod",
        "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;[Ljava/lang/Object;)\
         Ljava/lang/invoke/MemberName;",
    );
    pub static LINK_CALL_SITE: KnownMethod = METHOD_HANDLE_NATIVES.method(
        "linkCallSite",
        "(Ljava/lang/Object;ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;\
         [Ljava/lang/Object;)Ljava/lang/invoke/MemberName;",
    );
    pub static LINK_DYNAMIC_CONSTANT: KnownMethod = METHOD_HANDLE_NATIVES.method(
        "linkDynamicConstant",
        "(Ljava/lang/Object;ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)\
         Ljava/lang/Object;",
    );
}

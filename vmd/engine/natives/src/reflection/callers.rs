//! Questions about who is calling: the caller's class, and the loaders and protection domains on the stack.

use super::classes::{mirrors, protection_domain};
use super::jdk::{INHERITED_ACCESS_CONTEXT, PROTECTION_DOMAIN, access_context};
use std::ops::ControlFlow::{Break, Continue};
use vmd_classfile::access;
use vmd_runtime::frames::JavaFrame;
use vmd_runtime::{Class, Handle, MethodRef, Result, Thread, java, jdk};

/// Whether the method only passes on a call for reflection or for a method handle.
fn is_go_between(method: MethodRef) -> bool {
    let class = method.class;
    let is_accessor = || class.ancestry().any(|class| class.name == b"jdk/internal/reflect/MethodAccessorImpl");
    method.is_lambda_form()
        || method.name == b"invoke"
            && (class.name == b"java/lang/reflect/Method" || class.is_magic_accessor && is_accessor())
        || method.name == b"invoke0" && class.loader.is_boot() && is_accessor()
}

/// `Reflection.getCallerClass`, which is the top frame. `None` if native code made the call.
pub fn caller_class(thread: &Thread) -> Result<Option<Handle>> {
    let (mut depth, mut caller, mut misused) = (0, None, false);
    thread.walk(|frame| {
        match depth {
            0 => {}
            1 => misused = !frame.method.is_caller_sensitive(),
            _ if is_go_between(frame.method) => {}
            _ => caller = Some(frame.method.class),
        }
        depth += 1;
        if misused || caller.is_some() { Break(()) } else { Continue(()) }
    });
    match misused {
        true => thread.throw(java::INTERNAL, "CallerSensitive annotation expected at frame 1"),
        false => Ok(caller.map(|class| class.mirror())),
    }
}

pub fn class_context(thread: &Thread) -> Result<Handle> {
    let methods = thread.stack_trace().into_iter().map(|(method, _)| method);
    let callers = methods.filter(|method| !method.is(access::NATIVE) && !is_go_between(method));
    mirrors(thread, &callers.map(|method| method.class).collect::<Vec<_>>())
}

/// The loader of the newest frame that is not the JDK's.
pub fn latest_user_loader(thread: &Thread) -> Option<Handle> {
    let mut found = None;
    thread.walk(|frame| {
        let class = frame.method.class;
        if class.loader.is_privileged() || class.is_magic_accessor {
            return Continue(());
        }
        found = class.loader.object(thread);
        Break(())
    });
    found
}

/// The context and the caller that `AccessController.executePrivileged` was given. It keeps both alive for this
/// purpose, and holds no other object of either class, so they can be told by their types in any kind of frame.
fn privileged_arguments(thread: &Thread, frame: &JavaFrame) -> (Option<Handle>, Option<Handle>) {
    let references = frame.references();
    let find = |class: &jdk::KnownClass| {
        references.iter().find(|object| class.includes(Class::of_object(**object))).map(|object| thread.handle(*object))
    };
    (find(&access_context::CLASS), find(&jdk::CLASS))
}

/// The protection domains down to the newest `doPrivileged`. `None` stands for privileged system code.
pub fn stack_access_context(thread: &Thread) -> Result<Option<Handle>> {
    let (mut domains, mut is_privileged, mut privileged_context) = (Vec::new(), false, None);
    thread.walk(|frame| {
        let mut class = Some(frame.method.class);
        if frame.method.name == b"executePrivileged" && frame.method.class.name == b"java/security/AccessController" {
            let (context, caller) = privileged_arguments(thread, frame);
            (is_privileged, privileged_context, class) = (true, context, caller.map(Class::of_mirror));
        }
        let domain = class.and_then(|class| protection_domain(thread, class));
        domains.extend(domain.filter(|domain| domains.last() != Some(domain)));
        if is_privileged { Break(()) } else { Continue(()) }
    });
    if domains.is_empty() && is_privileged && privileged_context.is_none() {
        return Ok(None);
    }
    let context = thread.new_instance(access_context::CLASS.initialized(thread)?)?;
    if !domains.is_empty() {
        let domains = thread.new_array_from(PROTECTION_DOMAIN.load(thread)?, domains, |domain| Ok(Some(domain)))?;
        context.set_object(&access_context::DOMAINS, Some(domains));
    }
    context.set_object(&access_context::PRIVILEGED_CONTEXT, privileged_context);
    context.set(&access_context::IS_PRIVILEGED, is_privileged);
    context.set(&access_context::IS_AUTHORIZED, true);
    Ok(Some(context))
}

pub fn inherited_access_context(thread: &Thread) -> Option<Handle> {
    thread.object()?.object(thread, &INHERITED_ACCESS_CONTEXT)
}

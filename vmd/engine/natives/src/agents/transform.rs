//! Passing a class file through the agents' transformers.

use super::environment::{self, CAN_RETRANSFORM, Environment};
use super::{in_native, reference};
use std::ffi::CString;
use vmd_runtime::Thread;
use vmd_runtime::classes::Package;
use vmd_runtime::jdk::{KnownClass, KnownMethod};
use vmd_runtime::natives::{Occasion, Transformation, Transformed};

static MODULES: KnownClass = KnownClass::new("jdk/internal/module/Modules");
static TRANSFORMED_BY_AGENT: KnownMethod = MODULES.method("transformedByAgent", "(Ljava/lang/Module;)V");

/// The agents that cannot retransform come first, and what they make is what a retransformation starts from.
pub fn transform(thread: &Thread, subject: &Transformation) -> Transformed {
    let (mut environments, mut result) = (environment::all(), Transformed::default());
    // Java code cannot run on the VM's own threads.
    if environments.is_empty() || thread.object().is_none() {
        return result;
    }
    environments.sort_by_key(|environment| environment.has(CAN_RETRANSFORM));
    for environment in environments {
        let retransforms = environment.has(CAN_RETRANSFORM);
        if !retransforms && matches!(subject.occasion, Occasion::Retransformation(_)) {
            continue;
        }
        let bytes = result.bytes.as_deref().unwrap_or(subject.bytes);
        let Some(changed) = thread.scope(|| offer(thread, environment, subject, bytes)) else { continue };
        if retransforms && result.untransformed.is_none() {
            result.untransformed = Some(bytes.to_vec());
        }
        result.bytes = Some(changed);
    }
    if result.bytes.is_some() {
        thread.scope(|| let_module_read_agents(thread, subject));
    }
    result
}

/// What one environment makes of the bytes, if it changes them.
fn offer(thread: &Thread, environment: &Environment, subject: &Transformation, bytes: &[u8]) -> Option<Vec<u8>> {
    let callback = environment.on_class_file()?;
    let class = match subject.occasion {
        Occasion::Load => None,
        Occasion::Redefinition(class) | Occasion::Retransformation(class) => Some(thread.copy_handle(class.mirror())),
    };
    let domain = subject.protection_domain.map(|domain| thread.copy_handle(domain));
    let [class, loader, domain] = [class, subject.loader.object(thread), domain].map(reference);
    let name = subject.name.and_then(|name| CString::new(name).ok());
    let name = name.as_deref().map_or(std::ptr::null(), |name| name.as_ptr());
    let (length, mut new_length, mut new_bytes) = (bytes.len() as i32, 0, std::ptr::null_mut());
    // SAFETY: the agent gave this function for this event. What it returns is ours, and came from `Allocate`.
    in_native(thread, || unsafe {
        callback(
            environment,
            thread,
            class,
            loader,
            name,
            domain,
            length,
            bytes.as_ptr(),
            &mut new_length,
            &mut new_bytes,
        );
        let changed =
            (!new_bytes.is_null()).then(|| std::slice::from_raw_parts(new_bytes, new_length as usize).to_vec());
        libc::free(new_bytes.cast());
        changed
    })
}

/// The code that an agent adds to a named module calls into the unnamed ones.
fn let_module_read_agents(thread: &Thread, subject: &Transformation) {
    let module =
        subject.name.and_then(|name| subject.loader.package(Package::name_of(name))).map(|package| package.module);
    let Some(module) = module.filter(|module| module.name.is_some()) else { return };
    // Marked first, since the call loads classes, which are transformed in turn.
    let was_reading = std::mem::replace(&mut module.reads.write().all_unnamed, true);
    if let Some(module) = module.object(thread).filter(|_| !was_reading) {
        // This only tells reflection the same, so the class is usable even if it fails.
        let _ = TRANSFORMED_BY_AGENT.call(thread, &[module.into()]);
        thread.clear_exception();
    }
}

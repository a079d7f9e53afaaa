//! Java agents. The JDK's own `libinstrument` runs them, over the part of the tool interface (JVMTI) that it needs.

mod classes;
mod environment;
mod transform;

pub(crate) use environment::{create_environment, is_tool_version};
pub(crate) use transform::transform;

use crate::jni::{self, JavaVm};
use crate::libraries;
use parking_lot::Mutex;
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Thread, try_vm, vm};

type AgentEntry = unsafe extern "C" fn(JavaVm, *const c_char, *mut c_void) -> i32;

/// What agents add to the boot class path before there is a VM.
static EARLY_BOOT_PATH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn has_started() -> bool {
    try_vm().is_some()
}

/// Calls one of `libinstrument`'s entry points. `agent` is a jar's path, optionally followed by `=` and options.
fn call_library(java_home: &Path, entry: &CStr, agent: &str) -> Result<i32, String> {
    let library = libraries::open_in_jdk(java_home, "libinstrument.so")?;
    let agent = CString::new(agent).map_err(|error| error.to_string())?;
    // SAFETY: the library is open, and JVMTI gives both entry points this type.
    unsafe {
        let function = std::mem::transmute::<*mut c_void, Option<AgentEntry>>(libc::dlsym(library, entry.as_ptr()));
        let function = function.ok_or_else(|| format!("libinstrument.so has no {}", entry.to_string_lossy()))?;
        Ok(function(&jni::JAVA_VM, agent.as_ptr(), std::ptr::null_mut()))
    }
}

/// Reads the manifests of the `-javaagent`s, before the VM is created. Gives what they add to the boot class path.
pub fn load(java_home: &Path, agents: &[String]) -> Result<Vec<PathBuf>, String> {
    for agent in agents {
        if call_library(java_home, c"Agent_OnLoad", agent)? != 0 {
            return Err(format!("the agent {agent} could not be loaded"));
        }
    }
    Ok(std::mem::take(&mut *EARLY_BOOT_PATH.lock()))
}

/// Runs the `premain` of each agent that [`load`] was given. One that fails ends the process.
pub fn start(thread: &Thread) {
    for environment in environment::all() {
        let Some(callback) = environment.on_start() else { continue };
        thread.scope(|| {
            let object = reference(thread.object());
            // SAFETY: the agent gave this function for this event.
            in_native(thread, || unsafe { callback(environment, thread, object) });
        });
    }
}

/// Runs an agent's `agentmain`, and gives the library's status. The module `java.instrument` must be loaded.
pub fn attach(thread: &Thread, agent: &str) -> Result<i32, String> {
    thread.scope(|| in_native(thread, || call_library(&vm().options.java_home, c"Agent_OnAttach", agent)))
}

/// Runs an agent's C code. An exception that it leaves has nobody to catch it.
fn in_native<R>(thread: &Thread, call: impl FnOnce() -> R) -> R {
    let result = jni::keeping_local_frames(thread, || thread.blocked(call));
    thread.clear_exception();
    result
}

fn reference(object: Option<vmd_runtime::Handle>) -> JObject {
    // SAFETY: a handle is the address of a root.
    object.map_or(JObject::NULL, |object| unsafe { JObject::of_slot(object.slot()) })
}

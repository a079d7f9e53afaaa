//! Commands whose answers come from the class library.

use std::fmt::Write;

use vmd_runtime::jdk::{self, KnownClass, KnownField, KnownMethod};
use vmd_runtime::{Handle, Loader, Result, Thread, exceptions, java, strings};

use super::Reply;

static SUPPORT: KnownClass = KnownClass::new("jdk/internal/vm/VMSupport");
static PROPERTIES: KnownMethod = SUPPORT.method("serializePropertiesToByteArray", "()[B");
static AGENT_PROPERTIES: KnownMethod = SUPPORT.method("serializeAgentPropertiesToByteArray", "()[B");
static RUN_FINALIZATION: KnownMethod = jdk::SYSTEM.method("runFinalization", "()V");
static HISTOGRAM: KnownClass = KnownClass::new("java/lang/ref/FinalizerHistogram");
static QUEUED: KnownMethod = HISTOGRAM.method("getFinalizerHistogram", "()[Ljava/lang/ref/FinalizerHistogram$Entry;");
static ENTRY: KnownClass = KnownClass::new("java/lang/ref/FinalizerHistogram$Entry");
static ENTRY_COUNT: KnownField = ENTRY.field("instanceCount");
static ENTRY_CLASS: KnownField = ENTRY.field("className");
static MODULES: KnownClass = KnownClass::new("jdk/internal/module/Modules");
static LOAD_MODULE: KnownMethod = MODULES.method("loadModule", "(Ljava/lang/String;)Ljava/lang/Module;");

/// Runs Java code for a command. Only now does an attach thread become one that the program can see.
fn in_java(thread: &Thread, work: impl FnOnce() -> Result<String>) -> Reply {
    thread.scope(|| {
        let visible = match thread.object() {
            Some(_) => Ok(()),
            None => thread.create_object(thread.system_name(), None, true),
        };
        visible.and_then(|()| work()).map_err(|_| {
            thread.take_exception().map(|exception| exceptions::describe(thread, exception)).unwrap_or_default()
        })
    })
}

/// Lets an attach thread run Java code from now on.
pub fn become_visible(thread: &Thread) -> std::result::Result<(), String> {
    in_java(thread, || Ok(String::new())).map(drop)
}

/// The bytes are ASCII, with escapes for everything else.
fn properties(thread: &Thread, serialize: &KnownMethod) -> Reply {
    in_java(thread, || {
        let bytes = serialize.call(thread, &[])?.object().map(Handle::to_vec::<i8>).unwrap_or_default();
        Ok(bytes.into_iter().map(|byte| char::from(byte.cast_unsigned())).collect())
    })
}

pub fn system_properties(thread: &Thread) -> Reply {
    properties(thread, &PROPERTIES)
}

pub fn agent_properties(thread: &Thread) -> Reply {
    properties(thread, &AGENT_PROPERTIES)
}

pub fn run_finalization(thread: &Thread) -> Reply {
    in_java(thread, || RUN_FINALIZATION.call(thread, &[]).map(|_| String::new()))
}

pub fn finalizer_queue(thread: &Thread) -> Reply {
    in_java(thread, || {
        let Some(entries) = QUEUED.call(thread, &[])?.object().filter(|entries| entries.length() > 0) else {
            return Ok("No instances waiting for finalization found\n".into());
        };
        let mut text = format!("Unreachable instances waiting for finalization\n#instances  class name\n{:-<23}\n", "");
        for entry in (0..entries.length()).filter_map(|index| entries.element(thread, index)) {
            let class = entry.object(thread, &ENTRY_CLASS).map(strings::to_string).unwrap_or_default();
            let _ = writeln!(text, "{:10}  {class}", entry.get::<i32>(&ENTRY_COUNT));
        }
        Ok(text)
    })
}

/// `agent` is a jar's path, optionally followed by `=` and options.
pub fn load_agent(thread: &Thread, agent: &str) -> Reply {
    if !vmd_runtime::flags::ENABLE_DYNAMIC_AGENT_LOADING.get() {
        return Err("The agent was not loaded, since the VM runs with -XX:-EnableDynamicAgentLoading.".into());
    }
    in_java(thread, || load_module(thread, "java.instrument").map(|()| String::new()))?;
    Ok(format!("return code: {}\n", vmd_natives::agents::attach(thread, agent)?))
}

fn load_module(thread: &Thread, name: &str) -> Result<()> {
    LOAD_MODULE.call(thread, &[strings::from_str(thread, name)?.into()]).map(drop)
}

pub fn start_local_agent(thread: &Thread) -> Reply {
    in_java(thread, || call_agent(thread, "startLocalManagementAgent").map(|()| String::new()))
}

/// Starts the JMX agent that `-Dcom.sun.management` properties ask for.
pub fn start_management_agent(thread: &Thread) -> Result<()> {
    call_agent(thread, "startAgent")
}

fn call_agent(thread: &Thread, method: &str) -> Result<()> {
    load_module(thread, "jdk.management.agent")?;
    let loader = Loader::of(jdk::loader::SYSTEM_LOADER.call(thread, &[])?.object());
    let agent = loader.load(thread, b"jdk/internal/agent/Agent")?;
    agent.initialize(thread)?;
    match agent.declared_method(method.as_bytes(), b"()V") {
        Some(method) => thread.call(method, &[]).map(drop),
        None => thread.throw(java::NO_SUCH_METHOD, method),
    }
}

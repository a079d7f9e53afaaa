//! `jstack`: prints thread stacks.

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use vmd_attach::Inspection;
use vmd_proto::v1::{BusyThread, Frame, GetBusyThreadsRequest, GetThreadDumpRequest, Lock, Thread};

use crate::cli::{self, Arguments, Result, usage};
use crate::manual::Manual;
use crate::session::{Session, for_each_vm};

const DEFAULT_TOP: u32 = 5;

const MANUAL: Manual = Manual {
    name: "jstack",
    summary: "print the thread stacks of a Java virtual machine",
    synopses: &["[-l] [-e] [--top[=N]] VMID", "-F|-m [-l] VMID", "[-m] [-l] EXECUTABLE CORE"],
    options: &[
        ("-l", "add the java.util.concurrent locks that each thread owns"),
        ("-e", "add what each thread has allocated and loaded"),
        ("--top[=N]", "only the N (5) threads that use most CPU in the next half second, with their shares"),
        ("-F", "read a hung or stopped VM from outside"),
        ("-m", "as -F, with native frames too"),
    ],
};

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let json = arguments.json;
    let mut request = GetThreadDumpRequest::default();
    let (mut top, mut operands) = (None, Vec::new());
    for word in &arguments.words {
        match (word.as_str(), word.strip_prefix("--top=").map(str::parse)) {
            ("-l", _) => request.locks = true,
            ("-e", _) => request.extended = true,
            ("-F", _) => request.force = true,
            ("-m", _) => request.mixed = true,
            ("--top", _) => top = Some(DEFAULT_TOP),
            (_, Some(Ok(limit @ 1..))) => top = Some(limit),
            (option, _) if option.starts_with('-') => return usage(format_args!("illegal argument: {option}")),
            (operand, _) => operands.push(operand),
        }
    }
    if (request.force || request.mixed || operands.len() == 2) && (top.is_some() || request.extended) {
        return usage("--top and -e need the VM's help, so they do not go with -F, -m or a core file");
    }
    match (&operands[..], top) {
        ([vmid], None) => for_each_vm(vmid, !json, async |session, pid| dump(session, pid, &request, json).await).await,
        ([vmid], Some(limit)) => {
            for_each_vm(vmid, !json, async |session, pid| busiest(session, pid, &request, limit, json).await).await
        }
        ([executable, core], _) => {
            let inspection = Inspection::Stacks { locks: request.locks, mixed: request.mixed };
            cli::print_text(json, None, &vmd_attach::inspect_core(Path::new(executable), Path::new(core), &inspection)?)
        }
        _ => usage("name one VM, or an executable and its core file"),
    }
}

async fn dump(session: &mut Session, pid: u32, options: &GetThreadDumpRequest, json: bool) -> Result {
    let request = GetThreadDumpRequest { vm: pid.to_string(), ..*options };
    let reply = session.client.get_thread_dump(request).await?.into_inner();
    if !json || options.force || options.mixed {
        return cli::print_text(json, Some(pid), &reply.text);
    }
    cli::print_json(json!({
        "pid": pid,
        "threads": reply.threads.iter().map(thread_to_json).collect::<Value>(),
        "deadlocks": reply.deadlocks.into_iter().map(|deadlock| deadlock.thread_names).collect::<Value>(),
    }))
}

async fn busiest(session: &mut Session, pid: u32, options: &GetThreadDumpRequest, limit: u32, json: bool) -> Result {
    let GetThreadDumpRequest { locks, extended, .. } = *options;
    let request = GetBusyThreadsRequest { vm: pid.to_string(), limit, interval_ms: 0, locks, extended };
    let (mut objects, mut text) = (Vec::new(), String::new());
    for BusyThread { host_thread_id, cpu_percent, thread } in
        session.client.get_busy_threads(request).await?.into_inner().threads
    {
        let thread = thread.unwrap_or_default();
        text += &format!("{cpu_percent:.1}% CPU, thread {host_thread_id}\n{}\n", thread.text);
        let mut object = thread_to_json(&thread);
        object["cpu_percent"] = cpu_percent.into();
        object["host_thread_id"] = host_thread_id.into();
        objects.push(object);
    }
    if json { cli::print_json(json!({"pid": pid, "threads": objects})) } else { cli::print(text) }
}

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn thread_to_json(thread: &Thread) -> Value {
    json!({
        "name": thread.name,
        "id": thread.id,
        "native_id": thread.native_id,
        "daemon": thread.daemon,
        "priority": thread.priority,
        "state": unless_empty(&thread.state),
        "cpu_ms": thread.cpu_ms,
        "frames": thread.frames.iter().map(frame_to_json).collect::<Value>(),
        "owned_synchronizers": thread.owned_synchronizers.iter().map(lock_to_json).collect::<Value>(),
    })
}

fn frame_to_json(frame: &Frame) -> Value {
    json!({
        "class": frame.class_name,
        "method": frame.method,
        "module": unless_empty(&frame.module),
        "file": unless_empty(&frame.file),
        "line": frame.line,
        "native": frame.native,
        "locks": frame.locks.iter().map(lock_to_json).collect::<Value>(),
    })
}

fn lock_to_json(lock: &Lock) -> Value {
    json!({
        "relation": lock.relation().as_str_name().trim_start_matches("RELATION_").to_lowercase(),
        // As text, since many JSON readers cannot hold 64 bits.
        "address": (lock.address != 0).then(|| format!("{:#018x}", lock.address)),
        "class": unless_empty(&lock.class_name),
    })
}

//! `jcmd`: runs diagnostic commands.

use std::process::ExitCode;

use serde_json::json;
use vmd_proto::v1::{RunCommandRequest, StreamCountersRequest};

use crate::cli::{self, Arguments, Failure, Result, usage};
use crate::manual::Manual;
use crate::session::{Session, for_each_vm};
use crate::{jps, jstat};

const MANUAL: Manual = Manual {
    name: "jcmd",
    summary: "send diagnostic commands to a Java virtual machine",
    synopses: &["VMID [COMMAND [ARGUMENT...]]", "VMID PerfCounter.print", "VMID -f FILE", "[-l [HOST:PORT]]"],
    options: &[
        ("-l", "list the JVMs that take commands"),
        ("-f FILE", "run each line of FILE, up to one that says stop"),
        ("COMMAND", "`help` lists the VM's commands; files that a command names are on the VM's host"),
        ("PerfCounter.print", "print every counter"),
        ("0", "as the VMID: every JVM"),
    ],
};

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let json = arguments.json;
    let words: Vec<_> = arguments.words.iter().map(String::as_str).collect();
    let (vmid, script) = match words[..] {
        [] | ["-l"] => return list(None, json).await,
        ["-l", host] => return list(Some(host), json).await,
        [option, ..] if option.starts_with('-') => return usage(format_args!("illegal argument: {option}")),
        [vmid] | [vmid, "-h"] => (vmid, "help".to_owned()),
        [vmid, "-f", path] => {
            let script = std::fs::read_to_string(path);
            (vmid, script.map_err(|error| Failure::Message(format!("cannot read {path}: {error}")))?)
        }
        [_, "-f", ..] => return usage("-f takes one file"),
        [vmid, ref command @ ..] => (vmid, command.join(" ")),
    };
    let lines = script.trim_start_matches('\u{feff}').lines().map(str::trim).take_while(|line| *line != "stop");
    let commands: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    for_each_vm(vmid, false, async |session, pid| {
        if !json {
            cli::print(format!("{pid}:\n"))?;
        }
        for command in &commands {
            execute(session, pid, command, json).await?;
        }
        Ok(())
    })
    .await
}

async fn execute(session: &mut Session, pid: u32, command: &str, json: bool) -> Result {
    let vm = pid.to_string();
    if command == "PerfCounter.print" {
        let request = StreamCountersRequest { vm, ..StreamCountersRequest::default() };
        let sample = session.client.stream_counters(request).await?.into_inner().message().await?;
        return jstat::print_snapshot(sample.ok_or(vmd_attach::Error::NoProcess(pid))?, true, json);
    }
    let reply = session.client.run_command(RunCommandRequest { vm, command: command.to_owned() }).await?.into_inner();
    if json {
        cli::print_json(json!({"pid": pid, "command": command, "text": String::from_utf8_lossy(&reply.text)}))?;
    } else {
        cli::print(if reply.text.is_empty() { b"Command executed successfully\n" } else { &reply.text[..] })?;
    }
    if reply.failure.is_empty() { Ok(()) } else { Err(Failure::Message(reply.failure)) }
}

async fn list(host: Option<&str>, json: bool) -> Result {
    let host = host.map(str::parse).transpose()?;
    for vm in Session::open(host.as_ref()).await?.list(false, "").await?.iter().filter(|vm| vm.attachable) {
        if json {
            cli::print_json(jps::to_json(vm, host.as_ref()))?;
        } else {
            let space = if vm.arguments.is_empty() { "" } else { " " };
            cli::print(jps::one_line(&format!("{} {}{space}{}", vm.pid, vm.main, vm.arguments)) + "\n")?;
        }
    }
    Ok(())
}

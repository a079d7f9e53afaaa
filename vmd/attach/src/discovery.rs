//! Finds JVMs by what processes map, not by the files in `/tmp`. So stale files mislead nothing, and a container or a
//! private `/tmp` needs no special case.

use std::fs;
use std::os::unix::fs::MetadataExt;

use tonic::Status;
use vmd_proto::v1::Vm;

use crate::counters::{self, CounterFile};
use crate::error::Error;
use crate::process::Process;
use crate::{Caller, Host};

/// The JVMs that the caller may inspect, in order of pid. `all` adds those that publish no counters.
pub fn list_vms(all: bool, caller: &Caller) -> Vec<Vm> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut pids: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    pids.sort_unstable();
    // A task directory has two links more than the process has threads, and every JVM has several.
    let is_threaded = |pid: &u32| fs::metadata(format!("/proc/{pid}/task")).is_ok_and(|tasks| tasks.nlink() > 3);
    pids.into_iter()
        .filter(is_threaded)
        .filter_map(|pid| describe(&Process::open(pid, caller).ok()?, all, caller))
        .collect()
}

fn describe(process: &Process, all: bool, caller: &Caller) -> Option<Vm> {
    let mappings = process.mappings().ok()?;
    if mappings.counters.is_none() && !(all && process.is_jvm(&mappings)) {
        return None;
    }
    let published = mappings.counters.and_then(|mapping| {
        let read = |snapshot: &vmd_perfdata::Snapshot<'_>| {
            let text = |name| snapshot.text(name).unwrap_or_default();
            let command = snapshot.text(counters::COMMAND)?;
            let (main, arguments) = command.split_once(' ').unwrap_or((&command, ""));
            Some(Vm {
                main: main.to_owned(),
                arguments: arguments.to_owned(),
                jvm_arguments: text(counters::VM_ARGUMENTS),
                jvm_flags: text(counters::VM_FLAGS),
                has_counters: true,
                attachable: counters::allows_attach(snapshot),
                java_version: text("java.property.java.version"),
                vm_name: text("java.property.java.vm.name"),
                ..Vm::default()
            })
        };
        CounterFile::open_mapping(process, &mapping).ok()?.with_snapshot(read).ok()?
    });
    let mut vm = published.unwrap_or_else(|| from_command_line(&process.strings("cmdline")));
    if caller.hide_arguments {
        vm = Vm { arguments: String::new(), jvm_arguments: String::new(), jvm_flags: String::new(), ..vm };
    }
    Some(Vm { pid: process.pid, uid: process.owner.uid, user: process.owner.name(), ..vm })
}

/// Splits a `java` command line much as the launcher does.
fn from_command_line(words: &[String]) -> Vm {
    const PATH_OPTIONS: [&str; 3] = ["-cp", "-classpath", "--class-path"];
    const WITH_VALUE: [&str; 10] = [
        "-p",
        "--module-path",
        "--upgrade-module-path",
        "--add-modules",
        "--add-opens",
        "--add-exports",
        "--add-reads",
        "--patch-module",
        "--limit-modules",
        "--enable-native-access",
    ];
    let mut options = Vec::new();
    let mut words = words.iter().skip(1).map(String::as_str);
    let main = loop {
        match words.next() {
            Some("-jar" | "-m" | "--module") => break words.next(),
            Some(word) if word.starts_with("--module=") => break word.strip_prefix("--module="),
            Some(word) if PATH_OPTIONS.contains(&word) => drop(words.next()),
            Some(word) if WITH_VALUE.contains(&word) => options.push(format!("{word}={}", words.next().unwrap_or(""))),
            Some(word) if word.starts_with(['-', '@']) => options.push(word.to_owned()),
            main => break main,
        }
    };
    Vm {
        main: main.unwrap_or_default().to_owned(),
        arguments: words.collect::<Vec<_>>().join(" "),
        attachable: !options.iter().any(|option| option == "-XX:+DisableAttachMechanism"),
        jvm_arguments: options.join(" "),
        ..Vm::default()
    }
}

/// The pid that `name` is, or that the service of this name has.
fn exact_pid(name: &str, host: &dyn Host, caller: &Caller) -> Result<Option<u32>, Status> {
    if name.is_empty() {
        return Err(Error::Invalid("name a VM: a pid, a service or a main class".to_owned()).into());
    }
    name.parse().ok().map(Ok).or_else(|| host.service_pid(name, caller)).transpose()
}

/// The JVMs that a pid, a service's name or a part of a main class names. Never empty.
pub(crate) fn matching(name: &str, host: &dyn Host, caller: &Caller) -> Result<Vec<Vm>, Status> {
    if let Some(pid) = exact_pid(name, host, caller)? {
        let process = Process::open(pid, caller)?;
        let starting = || {
            let vm = Vm { pid, uid: process.owner.uid, user: process.owner.name(), ..Vm::default() };
            process.may_be_starting(&process.mappings().ok()?).then_some(vm)
        };
        return Ok(vec![describe(&process, true, caller).or_else(starting).ok_or_else(|| process.not_java())?]);
    }
    let mut vms = list_vms(true, caller);
    vms.retain(|vm| vm.main.contains(name));
    if vms.is_empty() { Err(Error::NoMatch(name.to_owned()).into()) } else { Ok(vms) }
}

/// The one process that `name` names.
pub(crate) fn resolve(name: &str, host: &dyn Host, caller: &Caller) -> Result<Process, Status> {
    let pid = match exact_pid(name, host, caller)? {
        Some(pid) => pid,
        None => match &matching(name, host, caller)?[..] {
            [only] => only.pid,
            several => {
                let pids = several.iter().map(|vm| vm.pid.to_string()).collect::<Vec<_>>().join(", ");
                return Err(Error::Ambiguous { name: name.to_owned(), pids }.into());
            }
        },
    };
    Ok(Process::open(pid, caller)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn command_lines_split_into_options_main_and_arguments() {
        for (line, expected) in [
            ("java -Xmx1g -cp a.jar x.Main one -two", ["-Xmx1g", "x.Main", "one -two"]),
            ("java --add-opens a/b=c -jar app.jar", ["--add-opens=a/b=c", "app.jar", ""]),
            ("java --module=m/x.Main 1", ["", "m/x.Main", "1"]),
            ("java -cp", ["", "", ""]),
        ] {
            let vm = super::from_command_line(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
            assert_eq!([vm.jvm_arguments, vm.main, vm.arguments], expected);
        }
    }
}

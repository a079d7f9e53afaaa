//! `jps`: lists JVMs.

use std::process::ExitCode;

use serde_json::json;
use vmd_proto::v1::Vm;

use crate::cli::{self, Arguments, Failure, Result, usage};
use crate::client::Address;
use crate::manual::Manual;
use crate::session::{Session, carry_on};

const MANUAL: Manual = Manual {
    name: "jps",
    summary: "list Java virtual machines",
    synopses: &["[-q] [-mlvV] [--all] [HOST:PORT...]"],
    options: &[
        ("-q", "print only pids"),
        ("-m", "add the program's arguments"),
        ("-l", "print the main class with its package, or the jar with its path"),
        ("-v", "add the VM's options"),
        ("-V", "add the flags from a flags file"),
        ("--all", "include JVMs that publish no counters"),
    ],
};

#[derive(Default)]
struct Options {
    letters: String,
    all: bool,
    json: bool,
}

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let mut options = Options { json: arguments.json, ..Options::default() };
    let mut hosts = Vec::new();
    for word in &arguments.words {
        match word.strip_prefix('-') {
            Some("-all") => options.all = true,
            Some(letters) if !letters.is_empty() && letters.chars().all(|letter| "qmlvV".contains(letter)) => {
                options.letters += letters;
            }
            Some(_) => return usage(format_args!("illegal argument: {word}")),
            // The JDK's name for this machine.
            None if word == "localhost" => hosts.push(None),
            None => hosts.push(Some(word.parse::<Address>()?)),
        }
    }
    if hosts.is_empty() {
        hosts.push(None);
    }
    let all = options.all;
    // All hosts are asked at once, so that dead ones cost one time-out in all.
    let ask =
        |host: Option<Address>| tokio::spawn(async move { Session::open(host.as_ref()).await?.list(all, "").await });
    let answers: Vec<_> = hosts.iter().cloned().map(ask).collect();
    let mut outcome = Ok(());
    for (host, answer) in hosts.iter().zip(answers) {
        let vms = answer.await.map_err(|error| Failure::Message(error.to_string()))?;
        let show = |vm: &Vm| options.show(vm, host.as_ref(), hosts.len() > 1);
        carry_on(vms.and_then(|vms| vms.iter().try_for_each(show)), &mut outcome)?;
    }
    outcome
}

impl Options {
    fn show(&self, vm: &Vm, host: Option<&Address>, name_host: bool) -> Result {
        if self.json {
            return cli::print_json(to_json(vm, host));
        }
        let has = |letter| self.letters.contains(letter);
        let mut line = vm.pid.to_string();
        line.extend(host.filter(|_| name_host).map(|host| format!("@{host}")));
        if !has('q') {
            line.extend([" ", if has('l') { &vm.main } else { short_name(&vm.main) }]);
            for (letter, text) in [('m', &vm.arguments), ('v', &vm.jvm_arguments), ('V', &vm.jvm_flags)] {
                if has(letter) && !text.is_empty() {
                    line.extend([" ", text]);
                }
            }
        }
        cli::print(one_line(&line) + "\n")
    }
}

/// A command line is its owner's text: it must not forge a line of the list, or steer the terminal.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if character.is_control() && character != '\t' {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

pub(crate) fn to_json(vm: &Vm, host: Option<&Address>) -> serde_json::Value {
    json!({
        "pid": vm.pid,
        "host": host.map(Address::to_string),
        "uid": vm.uid,
        "user": vm.user,
        "service": Some(&vm.service).filter(|name| !name.is_empty()),
        "main": vm.main,
        "arguments": vm.arguments,
        "jvm_arguments": vm.jvm_arguments,
        "jvm_flags": vm.jvm_flags,
        "has_counters": vm.has_counters,
        "attachable": vm.attachable,
        "java_version": vm.java_version,
        "vm_name": vm.vm_name,
    })
}

/// Drops the directories or the module, and then the package.
pub(crate) fn short_name(main: &str) -> &str {
    let file = main.rfind(['/', '\\']).filter(|slash| *slash > 0).map_or(main, |slash| &main[slash + 1..]);
    match file.rsplit_once('.') {
        Some((package, class)) if !package.is_empty() && class != "jar" => class,
        _ => file,
    }
}

//! `jinfo`: reads properties and flags, and sets flags.

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use vmd_attach::Inspection;
use vmd_proto::v1::get_report_request::Kind;
use vmd_proto::v1::{Flag, GetFlagsRequest, GetPropertiesRequest, GetReportRequest, SetFlagRequest};

use crate::cli::{self, Arguments, Result, usage};
use crate::manual::Manual;
use crate::session::{Session, for_each_vm};

const MANUAL: Manual = Manual {
    name: "jinfo",
    summary: "show and change the configuration of a Java virtual machine",
    synopses: &[
        "[-flags | -sysprops] VMID",
        "-flag NAME|+NAME|-NAME|NAME=VALUE VMID",
        "[-flags | -sysprops] EXECUTABLE CORE",
    ],
    options: &[
        ("-flags", "print the flags that differ from their defaults"),
        ("-sysprops", "print the system properties"),
        ("-flag NAME", "print one flag"),
        ("-flag +NAME", "turn a manageable flag on; -NAME turns it off"),
        ("-flag NAME=VALUE", "set a manageable flag"),
    ],
};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Properties,
    Flags,
    CommandLine,
}

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    use Section::*;
    let json = arguments.json;
    let words: Vec<_> = arguments.words.iter().map(String::as_str).collect();
    let (sections, inspection, operands): (&[_], _, _) = match &words[..] {
        ["-flag", flag, vmid] if !flag.is_empty() => {
            return for_each_vm(vmid, !json, async |session, pid| one_flag(session, pid, flag, json).await).await;
        }
        ["-flag", ..] => return usage("-flag takes a flag and a VMID"),
        ["-flags", operands @ ..] => (&[Flags], Inspection::Flags, operands),
        ["-sysprops", operands @ ..] => (&[Properties], Inspection::Properties, operands),
        operands => (&[Properties, Flags, CommandLine], Inspection::FlagsAndProperties, operands),
    };
    match operands {
        [option, ..] if option.starts_with('-') => usage(format_args!("illegal argument: {option}")),
        [vmid] => for_each_vm(vmid, !json, async |session, pid| show(session, pid, sections, json).await).await,
        [executable, core] => {
            cli::print_text(json, None, &vmd_attach::inspect_core(Path::new(executable), Path::new(core), &inspection)?)
        }
        _ => usage("name one VM, or an executable and its core file"),
    }
}

fn flags_to_json(flags: Vec<Flag>) -> Value {
    flags.into_iter().map(|flag| (flag.name, flag.value)).collect()
}

async fn show(session: &mut Session, pid: u32, sections: &[Section], json: bool) -> Result {
    let mut object = json!({"pid": pid});
    let mut texts = Vec::new();
    for section in sections {
        let vm = pid.to_string();
        match section {
            Section::Properties => {
                let reply = session.client.get_properties(GetPropertiesRequest { vm }).await?.into_inner();
                object["properties"] = reply.properties.into_iter().map(|found| (found.name, found.value)).collect();
                texts.push([b"Java System Properties:\n", &reply.text[..]].concat());
            }
            Section::Flags => {
                let reply = session.client.get_flags(GetFlagsRequest { vm, ..Default::default() }).await?.into_inner();
                object["flags"] = flags_to_json(reply.flags);
                texts.push([b"VM Flags:\n", &reply.text[..]].concat());
            }
            Section::CommandLine => {
                let request = GetReportRequest { vm, kind: Kind::CommandLine.into(), force: false };
                let text = session.client.get_report(request).await?.into_inner().text;
                object["command_line"] = String::from_utf8_lossy(&text).into();
                texts.push(text);
            }
        }
    }
    if json { cli::print_json(object) } else { cli::print(texts.join(&b'\n')) }
}

async fn one_flag(session: &mut Session, pid: u32, flag: &str, json: bool) -> Result {
    let vm = pid.to_string();
    let assignment = flag
        .split_once('=')
        .or_else(|| Some((flag.strip_prefix('+')?, "1")))
        .or_else(|| Some((flag.strip_prefix('-')?, "0")));
    let name = assignment.map_or(flag, |(name, _)| name).to_owned();
    if let Some((_, value)) = assignment {
        session.client.set_flag(SetFlagRequest { vm: vm.clone(), name: name.clone(), value: value.to_owned() }).await?;
        if !json {
            return Ok(());
        }
    }
    let reply = session.client.get_flags(GetFlagsRequest { vm, name, all: false }).await?.into_inner();
    if json {
        cli::print_json(json!({"pid": pid, "flags": flags_to_json(reply.flags)}))
    } else {
        cli::print(reply.text)
    }
}

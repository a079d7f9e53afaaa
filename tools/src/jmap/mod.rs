//! `jmap`: shows and dumps the heap.

mod dump;
mod heap;
mod histogram;
mod leaks;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use vmd_attach::Inspection;
use vmd_proto::v1::GetReportRequest;
use vmd_proto::v1::get_report_request::Kind;

use crate::cli::{self, Arguments, Failure, Result, usage};
use crate::manual::Manual;
use crate::session::for_each_vm;

const MANUAL: Manual = Manual {
    name: "jmap",
    summary: "show or dump the heap of a Java virtual machine",
    synopses: &["[-F] -OPTION[:SETTING,...] VMID", "-OPTION[:SETTING,...] EXECUTABLE CORE"],
    options: &[
        ("-histo", "count objects by class"),
        ("-histo:live", "collect first, and so count only reachable objects; `all` does not"),
        ("-histo:file=FILE", "write the table to FILE, on this machine"),
        ("-histo:parallel=N", "count with N threads"),
        ("-histo:diff=INTERVAL", "count twice, and show the classes that grew"),
        ("-dump:file=FILE", "write an HPROF dump to FILE, on this machine; also takes live, all and format=b"),
        ("-dump:gz=LEVEL", "compress it with gzip, from 1 (fast) to 9 (small)"),
        ("-dump:redact", "zero all primitive fields and arrays before the dump leaves its host"),
        ("-leaks", "collect, dump and analyse on the VM's host, and print what jhat --report would"),
        ("-heap", "the heap's configuration and use"),
        ("-finalizerinfo", "the objects that await finalization"),
        ("-clstats", "statistics of each class loader"),
        ("-permstat", "the old name of -clstats"),
        ("-F", "read a hung or stopped VM from outside"),
    ],
};

/// What to look at.
enum Subject<'a> {
    Vm { vmid: &'a str, force: bool },
    Core { executable: &'a Path, core: &'a Path },
}

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let json = arguments.json;
    let (mut options, operands): (Vec<_>, Vec<_>) =
        arguments.words.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    let force = options.contains(&"-F");
    options.retain(|option| *option != "-F");
    let [option] = options[..] else {
        return usage("choose one of -histo, -dump, -leaks, -heap, -finalizerinfo and -clstats");
    };
    let subject = match operands[..] {
        [vmid] => Subject::Vm { vmid, force },
        [executable, core] => Subject::Core { executable: Path::new(executable), core: Path::new(core) },
        _ => return usage("name one VM, or an executable and its core file"),
    };
    let (name, settings) = option.split_once(':').unwrap_or((option, ""));
    let settings = settings.split(',').filter(|setting| !setting.is_empty());
    let settings =
        settings.map(|setting| setting.split_once('=').map_or((setting, None), |(name, value)| (name, Some(value))));
    let (kind, inspection) = match (name, option) {
        ("-histo", _) => return histogram::run(histogram::Options::parse(settings)?, subject, json).await,
        ("-dump", _) => return dump::run(dump::Options::parse(settings)?, subject, json).await,
        (_, "-leaks") => return leaks::run(subject, json).await,
        (_, "-heap") => (Kind::HeapSummary, Inspection::HeapSummary),
        (_, "-finalizerinfo") => (Kind::Finalizers, Inspection::Finalizers),
        (_, "-clstats" | "-permstat") => (Kind::ClassLoaders, Inspection::ClassLoaders),
        _ => return usage(format_args!("illegal argument: {option}")),
    };
    match subject {
        Subject::Core { executable, core } => {
            cli::print_text(json, None, &vmd_attach::inspect_core(executable, core, &inspection)?)
        }
        Subject::Vm { vmid, force: false } if kind == Kind::HeapSummary => {
            for_each_vm(vmid, !json, async |session, pid| heap::show(session, pid, json).await).await
        }
        Subject::Vm { vmid, force } => {
            for_each_vm(vmid, !json, async |session, pid| {
                let request = GetReportRequest { vm: pid.to_string(), kind: kind.into(), force };
                cli::print_text(json, Some(pid), &session.client.get_report(request).await?.into_inner().text)
            })
            .await
        }
    }
}

/// One of the comma-separated words after an option's colon: a name, and a value if it has one.
type Setting<'a> = (&'a str, Option<&'a str>);

fn invalid<T>((name, value): Setting<'_>) -> Result<T> {
    usage(format_args!("invalid option: '{name}{}'", value.map(|value| format!("={value}")).unwrap_or_default()))
}

fn absolute(path: &str) -> Result<PathBuf> {
    std::path::absolute(path).or_else(|_| usage("file= needs a file name"))
}

fn unable_to_create(path: &Path, error: &std::io::Error) -> Failure {
    Failure::Message(format!("Unable to create {}: {error}", path.display()))
}

//! The vmd-java command: arguments, and wiring the engine's parts together.

mod collector;
mod command_line;
mod ergonomics;
mod error;
mod hotspot_flags;
mod jdk;
mod machine;
mod run;
mod vm_options;
mod words;

use std::process::exit;

use vmd_diagnostics::{log, print, settings, warn};
use vmd_runtime::Thread;
use vmd_runtime::flags::{self, Origin};

use command_line::{Action, CommandLine, Mode, Stream};
use error::{Error, Result};
use vm_options::VmOptions;

const HELP: &str = include_str!("help.txt");

/// Runs the process's command line, and exits.
pub fn main() -> ! {
    vmd_diagnostics::clock::start();
    vmd_diagnostics::crash::install();
    match launch() {
        Ok(status) => exit(status),
        Err(error) => {
            eprintln!("{error}");
            exit(1)
        }
    }
}

/// Returns only if no VM was started.
fn launch() -> Result<i32> {
    let launcher_options = options_in("JDK_JAVA_OPTIONS", "NOTE: ")?;
    let line = CommandLine::parse(launcher_options, std::env::args_os().skip(1).collect())?;
    if let Action::Help(stream) = line.action {
        write_to(stream, HELP);
        return Ok(0);
    }
    let mut given = apply_vm_options(&line)?;
    if given.logs.iter().any(|log| log == "help") {
        print(&log::help());
        return Ok(0);
    }
    vmd_diagnostics::prepare();
    match &line.program {
        None if line.action == Action::Run && line.show_settings.is_none() && !flags::PRINT_FLAGS_FINAL.get() => {
            write_to(Stream::Stderr, HELP);
            return Ok(1);
        }
        Some(jar) if jar.mode == Mode::Jar => check_jar(&jar.name)?,
        _ => {}
    }
    let jdk = jdk::find()?;
    if let Action::FullVersion(stream) = line.action {
        write_to(stream, &format!("openjdk full version \"{}\"\n", jdk.runtime_version));
        return Ok(0);
    }
    given.boot_class_path_append.extend(vmd_natives::agents::load(&jdk.home, &given.agents).map_err(Error::Option)?);
    let options = ergonomics::settle(&given, &jdk, line.program.as_ref())?;
    open_logs(&given)?;
    if flags::PRINT_COMMAND_LINE_FLAGS.get() {
        print(&settings::changed_flags());
    }
    if flags::PRINT_FLAGS_FINAL.get() {
        print(&settings::all_flags());
    }
    // The first thread's stack is the shell's to size, so Java's main thread is a new one.
    let main = std::thread::Builder::new().stack_size(Thread::native_stack_bytes());
    let main = main.spawn(move || run::run(options, &line, given.management_agent));
    let main = main.map_err(|error| Error::Launcher(format!("cannot start the main thread: {error}")))?;
    Ok(main.join().unwrap_or(1))
}

fn write_to(stream: Stream, text: &str) {
    match stream {
        Stream::Stdout => print(text),
        Stream::Stderr => eprint!("{text}"),
    }
}

/// The options in an environment variable. Their use is announced, since they do not show on the command line.
fn options_in(variable: &str, prefix: &str) -> Result<Vec<String>> {
    let Some(text) = std::env::var_os(variable).filter(|text| !text.is_empty()) else { return Ok(Vec::new()) };
    eprintln!("{prefix}Picked up {variable}: {}", text.display());
    words::split_variable(&text.to_string_lossy())
        .ok_or_else(|| Error::Launcher(format!("Unmatched quote in environment variable {variable}")))
}

fn apply_vm_options(line: &CommandLine) -> Result<VmOptions> {
    let sources = [
        (options_in("JAVA_TOOL_OPTIONS", "")?, Origin::Environment),
        (line.vm_options.clone(), Origin::CommandLine),
        (options_in("_JAVA_OPTIONS", "")?, Origin::Environment),
    ];
    let all = sources.into_iter().flat_map(|(options, origin)| options.into_iter().map(move |option| (option, origin)));
    let mut given = VmOptions::default();
    given.apply_all(&all.collect::<Vec<_>>())?;
    given.ignored.iter().for_each(|option| warn(&format!("ignoring {option}, which has no effect on this VM")));
    Ok(given)
}

/// The class library would report a missing or damaged jar only as "an unexpected error".
fn check_jar(path: &str) -> Result<()> {
    use std::os::unix::fs::FileExt;
    /// A zip file ends with a record that starts with this, and a comment of up to 64 KiB.
    const END_RECORD: &[u8] = b"PK\x05\x06";
    let tail = std::fs::File::open(path).and_then(|file| {
        let size = file.metadata()?.len();
        let mut tail = vec![0; size.min(65_536 + 22) as usize];
        let start = size - tail.len() as u64;
        file.read_exact_at(&mut tail, start).map(|()| tail)
    });
    match tail {
        Ok(tail) if tail.windows(END_RECORD.len()).rev().any(|bytes| bytes == END_RECORD) => Ok(()),
        Ok(_) => Err(Error::Launcher(format!("Invalid or corrupt jarfile {path}"))),
        Err(_) => Err(Error::Launcher(format!("Unable to access jarfile {path}"))),
    }
}

fn open_logs(given: &VmOptions) -> Result<()> {
    for option in &given.logs {
        let warnings = log::configure(option).map_err(|why| Error::Option(format!("Invalid -Xlog:{option}: {why}")))?;
        warnings.iter().for_each(|warning| warn(warning));
    }
    given.gc_log_file.as_deref().map_or(Ok(()), vmd_diagnostics::redirect_gc_log).map_err(Error::Option)
}

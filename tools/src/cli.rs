//! What every tool does alike: common options, output, and turning a failure into one line and an exit code.
//!
//! The JDK's options (`-gcutil`, `-histo:live`, `-flag -Name`) fit no option parser, so each tool matches its own.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use crate::client::{self, ClientError};
use crate::manual::Manual;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The command line is wrong.
    Usage(String),
    Message(String),
    /// Already printed.
    Reported,
    /// Whoever read our output has seen enough.
    OutputClosed,
}

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

impl Failure {
    /// For callers outside the tools, which report it themselves.
    pub fn into_message(self) -> String {
        match self {
            Self::Usage(message) | Self::Message(message) => message,
            Self::Reported | Self::OutputClosed => String::new(),
        }
    }
}

impl From<tonic::Status> for Failure {
    fn from(status: tonic::Status) -> Self {
        Self::Message(client::describe(&status))
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<vmd_attach::Error> for Failure {
    fn from(error: vmd_attach::Error) -> Self {
        Self::Message(error.to_string())
    }
}

pub(crate) fn usage<T>(message: impl Display) -> Result<T> {
    Err(Failure::Usage(message.to_string()))
}

/// A command line without the options that every tool has.
#[derive(Default)]
pub(crate) struct Arguments {
    pub words: Vec<String>,
    pub json: bool,
    /// What followed each `-J`. The JDK's tools hand these to their own JVM; ours have none.
    pub java_options: Vec<String>,
}

pub(crate) fn main(manual: &Manual, run: impl AsyncFnOnce(Arguments) -> Result) -> ExitCode {
    let name = manual.name;
    match start(manual, run) {
        Ok(()) | Err(Failure::OutputClosed) => return ExitCode::SUCCESS,
        Err(Failure::Usage(message)) => report(&format!("{message} (see `{name} --help`)")),
        Err(Failure::Message(message)) => report(&message),
        Err(Failure::Reported) => {}
    }
    ExitCode::FAILURE
}

fn start(manual: &Manual, run: impl AsyncFnOnce(Arguments) -> Result) -> Result {
    let mut arguments = Arguments::default();
    for word in std::env::args_os().skip(1) {
        match word.into_string() {
            Ok(word) if word == "--json" => arguments.json = true,
            Ok(word) if word.starts_with("-J") => arguments.java_options.push(word[2..].to_owned()),
            Ok(word) => arguments.words.push(word),
            Err(word) => return usage(format_args!("the argument {word:?} is not UTF-8")),
        }
    }
    match arguments.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["-h"] | ["-?" | "-help" | "--help", ..] => return print(manual.help()),
        ["--version"] => return print(format!("{} (vmd) {}\n", manual.name, env!("CARGO_PKG_VERSION"))),
        ["--man"] => return print(manual.man_page()),
        ["--completions", shell] => return print(manual.completions(shell)?),
        _ => {}
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Failure::Message(format!("cannot start: {error}")))?.block_on(run(arguments))
}

/// Writes one line to standard error.
pub(crate) fn report(message: &str) {
    // With standard error gone, the exit code is all that is left.
    let _ = writeln!(io::stderr(), "{}", message.trim().replace(char::is_control, " "));
}

/// Writes to standard output at once, so that a pipe sees each sample as it is taken.
pub(crate) fn print(text: impl AsRef<[u8]>) -> Result {
    let mut output = io::stdout().lock();
    output.write_all(text.as_ref()).and_then(|()| output.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::Message(format!("cannot write the output: {error}")),
    })
}

/// Writes one JSON object on one line.
pub(crate) fn print_json(value: serde_json::Value) -> Result {
    print(format!("{value}\n"))
}

/// Prints a report that has no structure of its own. A core file has no pid.
pub(crate) fn print_text(json: bool, pid: Option<u32>, text: &[u8]) -> Result {
    if json { print_json(serde_json::json!({"pid": pid, "text": String::from_utf8_lossy(text)})) } else { print(text) }
}

/// Reads a whole number with a unit of `ms`, `s`, `m` or `h`. With none it is milliseconds, as in jstat.
pub(crate) fn parse_interval(text: &str) -> Result<Duration> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("", 1)];
    let parse = |(unit, millis)| Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * millis);
    match units.into_iter().find_map(parse) {
        Some(millis) => Ok(Duration::from_millis(millis)),
        None => usage(format_args!("Could not convert interval: {text}")),
    }
}

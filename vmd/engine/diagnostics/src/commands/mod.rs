//! The diagnostic commands of `jcmd` and of the `DiagnosticCommand` bean.

pub mod java;
mod metadata;
pub mod syntax;

use vmd_heap::Cause;
use vmd_runtime::flags::Origin;
use vmd_runtime::{Thread, gc, vm};

use crate::{clock, heap_dump, histogram, log, memory, property, regions, settings, threads};
use syntax::Kind::{Number, Optional, Required, Switch, Text};
use syntax::{Arguments, Parameter};

/// A command's output, or why it was refused.
pub type Reply = Result<String, String>;

pub struct Command {
    pub name: &'static str,
    pub description: &'static str,
    pub impact: &'static str,
    pub parameters: &'static [Parameter],
    pub access: Access,
    run: fn(&Thread, &Arguments) -> Reply,
}

/// What a caller of the management bean needs in order to run a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Monitor,
    Control,
    /// Not offered by the bean, whose callers may be remote.
    AttachOnly,
}

macro_rules! commands {
    ($($name:literal, $access:ident, $impact:literal, $description:literal,
        [$($parameter:literal: $kind:ident $meaning:literal),*], $run:expr;)*) => {
        pub static COMMANDS: &[Command] = &[$(Command {
            name: $name,
            description: $description,
            impact: $impact,
            parameters: &[$(Parameter { name: $parameter, kind: $kind, description: $meaning }),*],
            access: Access::$access,
            run: $run,
        }),*];
    };
}

commands! {
    "Compiler.codecache", Monitor, "Low", "Prints how full the code cache is.", [], |_, _| Ok(memory::code_cache_summary());
    "Compiler.perfmap", Monitor, "Low", "Names all compiled code in /tmp/perf-PID.map, for Linux's perf.", [],
        |_, _| vmd_runtime::compiled::write_perf_map().map(|()| String::new());
    "GC.class_histogram", Monitor, "High: stops the program for a full collection and a walk of the heap.",
        "Counts the objects and bytes of each class.",
        [
            "-all": Switch "Count unreachable objects too, and do not collect",
            "-parallel": Number "The most threads to count with; this VM needs one"
        ],
        |thread, arguments| Ok(histogram::take(thread, !arguments.switch("-all")));
    "GC.finalizer_info", Monitor, "Medium", "Counts the objects that wait for their finalizers.", [],
        |thread, _| java::finalizer_queue(thread);
    "GC.heap_dump", AttachOnly, "Medium: stops the program for a fork, or with little memory to spare for the whole dump.",
        "Writes the heap to a file in the HPROF format.",
        [
            "filename": Required "The file to write",
            "-all": Switch "Include unreachable objects",
            "-gz": Number "Compress with gzip, at a level from 1 (fastest) to 9",
            "-overwrite": Switch "Write to the file even if it exists"
        ],
        dump_heap;
    "GC.heap_info", Monitor, "Low", "Prints the size and use of each space.", [], |_, _| Ok(memory::summary());
    "GC.region_map", Monitor, "Low", "Prints the role and use of each of G1's regions.", [], |_, _| regions::map();
    "GC.run", Monitor, "Medium: stops the program.", "Runs a full collection.", [], |thread, _| {
        gc::collect(thread, Cause::DiagnosticCommand);
        Ok(String::new())
    };
    "GC.run_finalization", Monitor, "Medium", "Runs the finalizers that are due.", [],
        |thread, _| java::run_finalization(thread);
    "JVMTI.agent_load", AttachOnly, "Low", "Loads a Java agent.",
        ["library path": Required "The agent's jar", "agent option": Optional "What its agentmain is given"],
        load_agent;
    "ManagementAgent.start_local", AttachOnly, "Low", "Starts the JMX agent for local clients such as jconsole.", [],
        |thread, _| java::start_local_agent(thread);
    "Thread.print", Monitor, "Medium: stops the program while the stacks are read.",
        "Prints every thread's stack, and any deadlocks.",
        [
            "-l": Switch "Add the java.util.concurrent locks that each thread owns",
            "-e": Switch "Add the bytes that each thread has allocated"
        ],
        |thread, arguments| {
            let style = threads::Style { synchronizers: arguments.switch("-l"), extended: arguments.switch("-e") };
            Ok(threads::dump(thread, style))
        };
    "VM.classloader_stats", Monitor, "Low", "Prints the classes and metadata of each class loader.", [],
        |thread, _| Ok(metadata::loader_statistics(thread));
    "VM.command_line", Monitor, "Low", "Prints the command line that started the VM.", [], |_, _| Ok(command_line());
    "VM.dynlibs", Monitor, "Low", "Prints the process's memory map.", [], |_, _| {
        let map = std::fs::read("/proc/self/maps").map_err(|error| error.to_string())?;
        Ok(format!("Dynamic libraries:\n{}", String::from_utf8_lossy(&map)))
    };
    "VM.flags", Monitor, "Low", "Prints the flags that have been set.", ["-all": Switch "Print every flag"],
        |_, arguments| Ok(if arguments.switch("-all") { settings::all_flags() } else { settings::changed_flags() });
    "VM.log", Control, "Low", "Shows or changes what is logged, as -Xlog does.",
        [
            "output": Text "The name or #index of the output",
            "output_options": Text "Options for a new file",
            "what": Text "The tags and levels",
            "decorators": Text "What starts each line, or none",
            "disable": Switch "Turn every log off",
            "list": Switch "Show the configuration",
            "rotate": Switch "Start a new file for each log"
        ],
        configure_log;
    "VM.metaspace", Monitor, "Low", "Prints the memory that class metadata takes.",
        [
            "basic": Switch "Print the totals alone, whatever else is asked for",
            "show-loaders": Switch "Add each class loader's share",
            "show-classes": Switch "With show-loaders, name each loader's classes",
            "scale": Text "The unit: 1, KB, MB or GB"
        ],
        metadata::usage;
    "VM.set_flag", Control, "Low", "Sets a manageable flag.",
        ["flag name": Required "The flag", "string value": Optional "Its new value"],
        set_flag;
    "VM.system_properties", Monitor, "Low", "Prints the system properties.", [],
        |thread, _| java::system_properties(thread);
    "VM.uptime", Monitor, "Low", "Prints the time since the VM started.", ["-date": Switch "Start with the date"],
        |_, arguments| {
            let date = clock::iso_8601(std::time::SystemTime::now(), clock::Zone::Local) + ": ";
            Ok(format!("{}{:.3} s\n", if arguments.switch("-date") { &date } else { "" }, clock::uptime().as_secs_f64()))
        };
    "VM.version", Monitor, "Low", "Prints the versions of the VM and of its class library.", [], |_, _| {
        let version = property("java.vm.version");
        let library = version.split(['+', '-']).next().unwrap_or_default();
        Ok(format!("{} version {version}\nJDK {library}\n", property("java.vm.name")))
    };
    "help", Monitor, "Low", "Lists the commands, or describes one.",
        ["command name": Optional "The command", "-all": Switch "Say what each command does"], help;
}

pub fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name == name)
}

/// Runs the command on each line.
pub fn execute(thread: &Thread, lines: &str) -> Reply {
    let mut output = String::new();
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        let command = find(name).ok_or("Unknown diagnostic command")?;
        output += &thread.scope(|| (command.run)(thread, &Arguments::parse(command.parameters, rest)?))?;
    }
    Ok(output)
}

fn help(_: &Thread, arguments: &Arguments) -> Reply {
    let Some(name) = arguments.text("command name") else {
        let entry = |Command { name, description, .. }: &Command| match arguments.switch("-all") {
            true => format!("{name}\n\t{description}\n\n"),
            false => format!("{name}\n"),
        };
        let names: String = COMMANDS.iter().map(entry).collect();
        return Ok(format!(
            "The following commands are available:\n{names}\nUse 'help <command>' to learn about one.\n"
        ));
    };
    let Command { description, impact, parameters, .. } = find(name).ok_or("Unknown diagnostic command")?;
    Ok(format!("{name}\n{description}\n\nImpact: {impact}\n\n{}", syntax::describe(name, parameters)))
}

fn dump_heap(thread: &Thread, arguments: &Arguments) -> Reply {
    let request = heap_dump::Request {
        path: arguments.text("filename").unwrap_or_default(),
        live: !arguments.switch("-all"),
        gzip_level: arguments.number("-gz").map(heap_dump::check_gzip_level).transpose()?,
        overwrite: arguments.switch("-overwrite"),
    };
    Ok(request.narrate(thread))
}

fn load_agent(thread: &Thread, arguments: &Arguments) -> Reply {
    match (arguments.text("library path").unwrap_or_default(), arguments.text("agent option")) {
        (library, _) if !library.ends_with(".jar") => Err(crate::attach::refuse_native_agent(library)),
        (jar, Some(options)) => java::load_agent(thread, &format!("{jar}={options}")),
        (jar, None) => java::load_agent(thread, jar),
    }
}

fn command_line() -> String {
    let arguments: String = vm().options.vm_arguments.iter().flat_map(|argument| [argument, " "]).collect();
    let arguments = if arguments.is_empty() { arguments } else { format!("jvm_args: {arguments}\n") };
    let or = |text: &'static str, absent| if text.is_empty() { absent } else { text };
    format!(
        "VM Arguments:\n{arguments}java_command: {}\njava_class_path (initial): {}\nLauncher Type: {}\n",
        or(property("sun.java.command"), "<unknown>"),
        or(property("java.class.path"), "<not set>"),
        property("sun.java.launcher")
    )
}

fn set_flag(_: &Thread, arguments: &Arguments) -> Reply {
    let [name, value] = ["flag name", "string value"].map(|name| arguments.text(name).unwrap_or_default());
    settings::set_flag(name, value, Origin::Management).map(|()| String::new())
}

fn configure_log(_: &Thread, arguments: &Arguments) -> Reply {
    let mut output = String::new();
    if arguments.switch("disable") {
        log::disable();
    }
    let parts = ["what", "output", "decorators", "output_options"].map(|name| arguments.text(name));
    if parts.iter().any(Option::is_some) {
        let [what, name, decorators, options] = parts.map(Option::unwrap_or_default);
        output
            .extend(log::configure_output(what, name, decorators, options)?.into_iter().map(|warning| warning + "\n"));
    } else if !["disable", "rotate", "list"].iter().any(|name| arguments.switch(name)) {
        return Ok(syntax::describe("VM.log", find("VM.log").map_or(&[], |command| command.parameters)));
    }
    if arguments.switch("rotate") {
        log::rotate().map_err(|error| error.to_string())?;
    }
    if arguments.switch("list") {
        output += &log::describe();
    }
    Ok(output)
}

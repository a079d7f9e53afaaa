//! Applies the options meant for the VM, wherever they were written: sets flags, and collects what is not a flag.

use std::path::PathBuf;

use vmd_runtime::flags::{self, Flag, Kind, Origin};
use vmd_runtime::options::Assertions;

use crate::error::{Error, Result};
use crate::{hotspot_flags, words};

/// Module options that may be repeated, and the prefix of the numbered properties that carry them.
const NUMBERED_PROPERTIES: [(&str, &str); 6] = [
    ("--add-modules", "jdk.module.addmods."),
    ("--add-exports", "jdk.module.addexports."),
    ("--add-opens", "jdk.module.addopens."),
    ("--add-reads", "jdk.module.addreads."),
    ("--patch-module", "jdk.module.patch."),
    ("--enable-native-access", "jdk.module.enable.native.access."),
];

/// Options that the class library reads, and that `getInputArguments` leaves out.
const LAUNCHER_PROPERTIES: [&str; 3] = ["-Djava.class.path=", "-Dsun.java.command=", "-Dsun.java.launcher"];

#[derive(Debug, Default)]
pub struct VmOptions {
    pub properties: Vec<(String, String)>,
    pub arguments: Vec<String>,
    pub boot_class_path_append: Vec<PathBuf>,
    pub module_patches: Vec<(String, Vec<PathBuf>)>,
    pub assertions: Assertions,
    pub enable_preview: bool,
    /// What follows each `-Xlog`.
    pub logs: Vec<String>,
    /// The file of `-Xloggc`.
    pub gc_log_file: Option<String>,
    /// Whether a `-Dcom.sun.management` property asks for the JMX agent.
    pub management_agent: bool,
    /// What follows each `-javaagent:`.
    pub agents: Vec<String>,
    /// The options that have no effect here.
    pub ignored: Vec<String>,
}

impl VmOptions {
    /// Applies options in order, so that of two the later wins.
    pub fn apply_all(&mut self, options: &[(String, Origin)]) -> Result<()> {
        // This one also covers the options before it.
        let lenient = options.iter().rev().find_map(|(option, _)| match option.as_str() {
            "-XX:+IgnoreUnrecognizedVMOptions" => Some(true),
            "-XX:-IgnoreUnrecognizedVMOptions" => Some(false),
            _ => None,
        });
        if let Some(lenient) = lenient {
            flags::IGNORE_UNRECOGNIZED_VM_OPTIONS.set(lenient, Origin::CommandLine);
        }
        for (option, origin) in options {
            if let Some(path) = option.strip_prefix("-XX:VMOptionsFile=") {
                self.apply_file(path, "", *origin)?;
            } else if let Some(path) = option.strip_prefix("-XX:Flags=") {
                self.apply_file(path, "-XX:", Origin::ConfigFile)?;
            } else {
                self.apply(option, *origin)?;
            }
        }
        if self.management_agent {
            self.apply_module_option("--add-modules=jdk.management.agent");
        }
        Ok(())
    }

    pub fn set_property(&mut self, key: &str, value: &str) {
        match self.properties.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => value.clone_into(old),
            None => self.properties.push((key.to_owned(), value.to_owned())),
        }
    }

    fn apply_file(&mut self, path: &str, prefix: &str, origin: Origin) -> Result<()> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::Option(format!("Could not open options file '{path}': {error}")))?;
        words::split_file(&text).iter().try_for_each(|word| self.apply(&format!("{prefix}{word}"), origin))
    }

    fn apply(&mut self, option: &str, origin: Origin) -> Result<()> {
        if !LAUNCHER_PROPERTIES.iter().any(|prefix| option.starts_with(prefix)) {
            self.arguments.push(option.to_owned());
        }
        if let Some(property) = option.strip_prefix("-D") {
            let (key, value) = property.split_once('=').unwrap_or((property, ""));
            self.management_agent |= key.starts_with("com.sun.management");
            if matches!(key, "java.ext.dirs" | "java.endorsed.dirs") && !value.is_empty() {
                return Err(Error::Option(format!("{option} is not supported. Use -classpath instead.")));
            }
            self.set_property(key, value);
        } else if let Some(setting) = option.strip_prefix("-XX:") {
            self.apply_flag(setting, origin)?;
        } else if !(self.apply_module_option(option) || self.apply_assertion(option) || apply_size(option, origin)?) {
            self.apply_named(option, origin)?;
        }
        Ok(())
    }

    fn apply_named(&mut self, option: &str, origin: Origin) -> Result<()> {
        let execution = |interpreter, compiler| {
            flags::USE_INTERPRETER.set(interpreter, origin);
            flags::USE_COMPILER.set(compiler, origin);
        };
        let verification = |boot, others| {
            flags::BYTECODE_VERIFICATION_LOCAL.set(boot, origin);
            flags::BYTECODE_VERIFICATION_REMOTE.set(others, origin);
        };
        let (name, value) = option.split_once([':', '=']).unwrap_or((option, ""));
        match (name, value) {
            ("-Xint", "") => execution(true, false),
            ("-Xmixed", "") => execution(true, true),
            ("-Xcomp", "") => {
                execution(false, true);
                flags::BACKGROUND_COMPILATION.set(false, origin);
            }
            ("-Xbatch", "") => flags::BACKGROUND_COMPILATION.set(false, origin),
            ("-Xrs", "") => flags::REDUCE_SIGNAL_USAGE.set(true, origin),
            ("-Xconcgc" | "-Xnoconcgc", "") => flags::USE_CONC_MARK_SWEEP_GC.set(name == "-Xconcgc", origin),
            ("-Xnoclassgc" | "-noclassgc", "") => flags::CLASS_UNLOADING.set(false, origin),
            ("-Xverify", "" | "all") | ("-verify" | "-Xfuture", "") => verification(true, true),
            ("-Xverify", "remote") | ("-verifyremote", "") => verification(false, true),
            ("-Xverify", "none") | ("-noverify", "") => verification(false, false),
            ("-verbose", "gc") | ("-verbosegc", "") => flags::PRINT_GC.set(true, origin),
            ("-verbose", "" | "class") => self.logs.push("class+load,class+unload".into()),
            ("-Xlog", _) => self.logs.push(value.to_owned()),
            ("-Xloggc", path) if !path.is_empty() => {
                self.gc_log_file = Some(path.to_owned());
                flags::PRINT_GC.set(true, origin);
                flags::PRINT_GC_TIME_STAMPS.set(true, origin);
            }
            ("-Xbootclasspath/a", paths) => self.boot_class_path_append.extend(std::env::split_paths(paths)),
            ("-Xbootclasspath" | "-Xbootclasspath/p", _) => {
                return Err(Error::Option(format!("{name} is no longer a supported option. Use --patch-module.")));
            }
            ("--enable-preview", "") => self.enable_preview = true,
            // These ask for what is so anyway.
            ("-server" | "-d64", "") | ("-Xshare", "off" | "auto") => {}
            ("-Xshare", "on" | "dump") => return Err(Error::needs_hotspot(option, "class data sharing")),
            ("-javaagent", agent) => {
                self.agents.push(agent.to_owned());
                self.apply_module_option("--add-modules=java.instrument");
            }
            ("-agentlib" | "-agentpath", _) => return Err(Error::needs_hotspot(option, NO_AGENTS)),
            _ if name.starts_with("-Xrun") => return Err(Error::needs_hotspot(option, NO_AGENTS)),
            ("-client" | "-Xdebug" | "-Xnoagent" | "-Xincgc" | "-Xprof", "")
            | ("-verbose", "jni" | "module")
            | ("-Xcheck", "jni")
            | ("--illegal-access" | "-splash", _) => self.ignore(option),
            _ if name.starts_with("-Xoss") => self.ignore(option),
            _ => return self.unrecognized(option, format!("Unrecognized option: {option}")),
        }
        Ok(())
    }

    fn apply_module_option(&mut self, option: &str) -> bool {
        let Some((name, value)) = option.split_once('=') else { return false };
        let key = match name {
            "--module-path" => "jdk.module.path".to_owned(),
            "--upgrade-module-path" => "jdk.module.upgrade.path".to_owned(),
            "--limit-modules" => "jdk.module.limitmods".to_owned(),
            _ => {
                let Some((_, prefix)) = NUMBERED_PROPERTIES.iter().find(|row| row.0 == name) else { return false };
                format!("{prefix}{}", self.properties.iter().filter(|(key, _)| key.starts_with(prefix)).count())
            }
        };
        if let ("--patch-module", Some((module, paths))) = (name, value.split_once('=')) {
            self.module_patches.push((module.to_owned(), std::env::split_paths(paths).collect()));
        }
        self.set_property(&key, value);
        true
    }

    fn apply_assertion(&mut self, option: &str) -> bool {
        let (name, scope) = option.split_once(':').unwrap_or((option, ""));
        let enable = name.starts_with("-e");
        let rules = &mut self.assertions;
        match name {
            "-esa" | "-enablesystemassertions" | "-dsa" | "-disablesystemassertions" => rules.system_default = enable,
            "-ea" | "-enableassertions" | "-da" | "-disableassertions" => match scope.strip_suffix("...") {
                Some(package) => rules.packages.push((package.to_owned(), enable)),
                None if scope.is_empty() => rules.user_default = enable,
                None => rules.classes.push((scope.to_owned(), enable)),
            },
            _ => return false,
        }
        true
    }

    /// Applies what follows `-XX:`.
    fn apply_flag(&mut self, setting: &str, origin: Origin) -> Result<()> {
        let switch = setting.starts_with(['+', '-']).then(|| setting.starts_with('+'));
        let assignment = &setting[usize::from(switch.is_some())..];
        let (name, value) = assignment.split_once(['=', ':']).map_or((assignment, None), |(n, v)| (n, Some(v)));
        let Some(flag) = flags::find(name) else { return self.apply_foreign_flag(setting, name, value, origin) };
        let problem = |text: &str| Err(Error::Option(format!("{text} VM option '{assignment}'")));
        match (flag.kind == Kind::Bool, switch, value) {
            (true, Some(on), None) => set(flag, if on { "true" } else { "false" }, origin),
            (true, None, _) => problem("Missing +/- setting for"),
            (false, Some(_), _) => problem("Unexpected +/- setting in"),
            (false, None, Some(value)) if matches!(name, "OnError" | "OnOutOfMemoryError") => {
                set(flag, format!("{}\n{value}", flag.value()).trim_start(), origin)
            }
            (false, None, Some(value)) => set(flag, value, origin),
            _ => problem("Improperly specified"),
        }
    }

    /// A flag that is not in our table: another name for one that is, or one of HotSpot's, or a mistake.
    fn apply_foreign_flag(&mut self, setting: &str, name: &str, value: Option<&str>, origin: Origin) -> Result<()> {
        let option = format!("-XX:{setting}");
        let on = setting.starts_with('+');
        match name {
            "MaxRAMFraction" | "MinRAMFraction" | "InitialRAMFraction" => {
                let fraction = value.and_then(flags::parse_size).filter(|fraction| *fraction > 0);
                let fraction =
                    fraction.ok_or_else(|| Error::Option(format!("Improperly specified VM option '{setting}'")))?;
                let percentage = name.replace("Fraction", "Percentage");
                return self.apply_flag(&format!("{percentage}={}", 100.0 / fraction as f64), origin);
            }
            "TraceClassLoading" if on => self.logs.push("class+load".into()),
            "TraceClassUnloading" if on => self.logs.push("class+unload".into()),
            // No flag is locked here.
            "UnlockDiagnosticVMOptions" | "UnlockExperimentalVMOptions" if on => {}
            _ => match hotspot_flags::missing_feature(name) {
                Some(feature) if !setting.starts_with('-') => return Err(Error::needs_hotspot(&option, feature)),
                _ if hotspot_flags::exists(name) => self.ignore(&option),
                _ => {
                    let hint = hotspot_flags::suggestion(name).map(|near| format!("\nDid you mean '{near}'?"));
                    let written = setting.trim_start_matches(['+', '-']);
                    let message = format!("Unrecognized VM option '{written}'{}", hint.unwrap_or_default());
                    return self.unrecognized(&option, message);
                }
            },
        }
        Ok(())
    }

    fn unrecognized(&mut self, option: &str, message: String) -> Result<()> {
        if !flags::IGNORE_UNRECOGNIZED_VM_OPTIONS.get() {
            return Err(Error::Option(message));
        }
        self.ignore(option);
        Ok(())
    }

    fn ignore(&mut self, option: &str) {
        if !self.ignored.iter().any(|earlier| earlier == option) {
            self.ignored.push(option.to_owned());
        }
    }
}

const NO_AGENTS: &str = "full tool interface (JVMTI), which debuggers and native agents need";

fn set(flag: &Flag, value: &str, origin: Origin) -> Result<()> {
    flag.parse_and_set(value, origin)
        .map_err(|error| Error::Option(format!("Improperly specified VM option '{}={value}': {error}", flag.name)))
}

/// Applies `-Xmx` and its relatives, if `option` is one.
fn apply_size(option: &str, origin: Origin) -> Result<bool> {
    if let Some(size) = option.strip_prefix("-Xmaxjitcodesize") {
        return set(&flags::RESERVED_CODE_CACHE_SIZE, size, origin).map(|()| true);
    }
    for (name, flag) in [("-Xminf", &flags::MIN_HEAP_FREE_RATIO), ("-Xmaxf", &flags::MAX_HEAP_FREE_RATIO)] {
        if let Some(Ok(fraction)) = option.strip_prefix(name).map(str::parse::<f64>) {
            return set(flag, &(fraction * 100.0).round().to_string(), origin).map(|()| true);
        }
    }
    let Some((name, text)) = option.split_at_checked(4) else { return Ok(false) };
    let (what, targets): (_, &[&Flag]) = match name {
        "-Xmx" => ("maximum heap", &[&flags::MAX_HEAP_SIZE]),
        "-Xms" => ("initial heap", &[&flags::INITIAL_HEAP_SIZE]),
        "-Xmn" => ("initial young generation", &[&flags::NEW_SIZE, &flags::MAX_NEW_SIZE]),
        "-Xss" => ("thread stack", &[&flags::THREAD_STACK_SIZE]),
        _ => return Ok(false),
    };
    let invalid = || Error::Option(format!("Invalid {what} size: {option}"));
    let size = match flags::parse_size(text).ok_or_else(invalid)? {
        bytes if name == "-Xss" => bytes.div_ceil(1024),
        0 if name != "-Xms" => return Err(invalid()),
        bytes => bytes,
    };
    targets.iter().try_for_each(|flag| flag.parse_and_set(&size.to_string(), origin)).map_err(|_| invalid())?;
    Ok(true)
}

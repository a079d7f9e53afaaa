//! The shape of the command line: what to run, and which arguments are the launcher's, the VM's and the program's.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;

use crate::error::{Error, Result};
use crate::words;

const SOURCE_LAUNCHER: &str = "jdk.compiler/com.sun.tools.javac.launcher.Main";

/// Options for the VM whose value may be the next argument.
const MODULE_OPTIONS: [&str; 10] = [
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "-p",
];

/// The values are the modes of `sun.launcher.LauncherHelper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Class = 1,
    Jar = 2,
    Module = 3,
    Source = 4,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Program {
    pub mode: Mode,
    /// The class, jar or module.
    pub name: String,
    pub arguments: Vec<OsString>,
}

/// The older spellings (`-version`) write to stderr, the newer ones (`--version`) to stdout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Run,
    /// Loads the main class without running it.
    DryRun,
    Help(Stream),
    Version(Stream),
    FullVersion(Stream),
    ListModules,
    DescribeModule(String),
    ValidateModules,
}

#[derive(Debug, Default)]
pub struct CommandLine {
    pub action: Action,
    pub program: Option<Program>,
    pub vm_options: Vec<String>,
    pub show_version: Option<Stream>,
    /// The whole `-XshowSettings` option.
    pub show_settings: Option<String>,
}

/// The arguments still to read, with `@files` expanded as they are reached: those after the main class are the program's.
struct Arguments {
    /// Each with whether it came from a file. Files do not nest.
    pending: VecDeque<(OsString, bool)>,
    expand_files: bool,
}

impl Arguments {
    fn next(&mut self) -> Result<Option<String>> {
        while let Some((argument, from_file)) = self.pending.pop_front() {
            let argument = argument.to_string_lossy().into_owned();
            match argument.strip_prefix('@').filter(|path| self.expand_files && !from_file && !path.is_empty()) {
                None => return Ok(Some(argument)),
                Some(escaped) if escaped.starts_with('@') => return Ok(Some(escaped.to_owned())),
                Some(path) => {
                    let bytes = std::fs::read(path)
                        .map_err(|error| Error::Launcher(format!("could not open `{path}': {error}")))?;
                    for word in words::split_file(&String::from_utf8_lossy(&bytes)).into_iter().rev() {
                        self.pending.push_front((word.into(), true));
                    }
                }
            }
        }
        Ok(None)
    }

    fn value(&mut self, option: &str, attached: Option<&str>, what: &str) -> Result<String> {
        let value = match attached {
            Some(value) => Some(value.to_owned()),
            None => self.next()?,
        };
        value.ok_or_else(|| Error::Launcher(format!("{option} requires {what}")))
    }
}

impl CommandLine {
    /// Reads the words of `JDK_JAVA_OPTIONS`, then the arguments.
    pub fn parse(from_variable: Vec<String>, arguments: Vec<OsString>) -> Result<CommandLine> {
        let mut line = CommandLine::default();
        let mut source_version = None;
        let queue = |words: Vec<OsString>| words.into_iter().map(|word| (word, false)).collect();
        let mut words =
            Arguments { pending: queue(from_variable.into_iter().map(OsString::from).collect()), expand_files: true };
        if line.read_options(&mut words, &mut source_version)?.is_some() || line.action != Action::Run {
            return Err(Error::Launcher("JDK_JAVA_OPTIONS may hold options only, and cannot say what to run".into()));
        }
        words.pending = queue(arguments);
        let Some((mode, name)) = line.read_options(&mut words, &mut source_version)? else { return Ok(line) };
        let mut program = Program { mode, name, arguments: words.pending.into_iter().map(|(word, _)| word).collect() };
        let is_source = program.name.ends_with(".java") && Path::new(&program.name).exists();
        match mode {
            Mode::Class if is_source || source_version.is_some() => {
                line.vm_options.extend(source_version.map(|version| format!("-Djdk.internal.javac.source={version}")));
                line.vm_options.push("--add-modules=ALL-DEFAULT".into());
                program.arguments.insert(0, std::mem::replace(&mut program.name, SOURCE_LAUNCHER.into()).into());
                program.mode = Mode::Source;
            }
            _ if source_version.is_some() => {
                return Err(Error::Launcher("option --source cannot be used with -jar or --module".into()));
            }
            Mode::Jar => line.vm_options.push(format!("-Djava.class.path={}", program.name)),
            Mode::Module => {
                let module = program.name.split('/').next().unwrap_or_default();
                line.vm_options.push(format!("-Djdk.module.main={module}"));
            }
            Mode::Class | Mode::Source => {}
        }
        line.program = Some(program);
        Ok(line)
    }

    /// Reads up to and including the name of what to run, or an option that ends the command line.
    fn read_options(&mut self, words: &mut Arguments, source: &mut Option<String>) -> Result<Option<(Mode, String)>> {
        let mut mode = Mode::Class;
        while let Some(word) = words.next()? {
            if !word.starts_with('-') {
                return Ok(Some((mode, word)));
            }
            let (option, attached) = match word.split_once('=') {
                Some((option, value)) if word.starts_with("--") => (option, Some(value)),
                _ => (word.as_str(), None),
            };
            let stream = if option.starts_with("--") { Stream::Stdout } else { Stream::Stderr };
            match option {
                "-jar" => mode = Mode::Jar,
                "-m" | "--module" => return Ok(Some((Mode::Module, words.value(option, attached, "module id")?))),
                "-cp" | "-classpath" | "--class-path" => {
                    let path = words.value(option, attached, "class path specification")?;
                    self.vm_options.push(format!("-Djava.class.path={}", expand_wildcards(&path)));
                }
                "--source" => *source = Some(words.value(option, attached, "source version")?),
                "-d" | "--describe-module" => {
                    self.action = Action::DescribeModule(words.value(option, attached, "module name")?);
                }
                "--list-modules" => self.action = Action::ListModules,
                "--validate-modules" => {
                    self.vm_options.push("-Djdk.module.validation=true".into());
                    self.action = Action::ValidateModules;
                }
                "--show-module-resolution" => self.vm_options.push("-Djdk.module.showModuleResolution=true".into()),
                "--dry-run" => self.action = Action::DryRun,
                "--disable-@files" => words.expand_files = false,
                "-showversion" | "--show-version" => self.show_version = Some(stream),
                "-Xdiag" => self.vm_options.push("-Dsun.java.launcher.diag=true".into()),
                "-h" | "-?" | "-help" | "--help" | "-X" | "--help-extra" => return self.end(Action::Help(stream)),
                "-version" | "--version" => return self.end(Action::Version(stream)),
                "-fullversion" | "--full-version" => return self.end(Action::FullVersion(stream)),
                _ if option == "-XshowSettings" || option.starts_with("-XshowSettings:") => {
                    self.show_settings = Some(word.clone());
                }
                _ if MODULE_OPTIONS.contains(&option) => {
                    let value = words.value(option, attached, "a value")?;
                    let option = if option == "-p" { "--module-path" } else { option };
                    self.vm_options.push(format!("{option}={value}"));
                }
                _ => self.vm_options.push(word.clone()),
            }
        }
        match mode {
            Mode::Jar => Err(Error::Launcher("-jar requires jar file specification".into())),
            _ => Ok(None),
        }
    }

    fn end(&mut self, action: Action) -> Result<Option<(Mode, String)>> {
        self.action = action;
        Ok(None)
    }
}

/// Replaces each `dir/*` of a class path with that directory's jars, in the directory's own order as `java` does.
pub fn expand_wildcards(class_path: &str) -> String {
    let expand = |entry: &str| {
        let directory = entry.strip_suffix('*').filter(|directory| directory.is_empty() || directory.ends_with('/'))?;
        let jars: Vec<String> = std::fs::read_dir(Path::new(".").join(directory))
            .ok()?
            .filter_map(|file| file.ok()?.file_name().into_string().ok())
            .filter(|name| (name.ends_with(".jar") || name.ends_with(".JAR")) && !name.contains(':'))
            .map(|name| format!("{directory}{name}"))
            .collect();
        (!jars.is_empty()).then(|| jars.join(":"))
    };
    class_path.split(':').map(|entry| expand(entry).unwrap_or_else(|| entry.to_owned())).collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(variable: &str, arguments: &str) -> Result<CommandLine> {
        let variable = words::split_variable(variable).unwrap();
        CommandLine::parse(variable, arguments.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn everything_after_the_main_class_is_the_programs() {
        let line = parse("-Xss1m", "-cp a:b --add-opens m/p=n -p mods Main -version @file").unwrap();
        assert_eq!(line.vm_options, ["-Xss1m", "-Djava.class.path=a:b", "--add-opens=m/p=n", "--module-path=mods"]);
        let arguments = vec!["-version".into(), "@file".into()];
        assert_eq!(line.program, Some(Program { mode: Mode::Class, name: "Main".into(), arguments }));
    }

    #[test]
    fn options_may_stand_between_jar_and_its_file() {
        let line = parse("", "-cp ignored -jar -Xmx1g app.jar").unwrap();
        assert_eq!(line.vm_options.last().unwrap(), "-Djava.class.path=app.jar");
        assert_eq!(line.program.unwrap().mode, Mode::Jar);
    }

    #[test]
    fn missing_values_and_a_main_class_in_the_variable_are_errors() {
        for (variable, arguments) in [("", "-cp"), ("", "-jar"), ("", "@/no/such"), ("Main", "X"), ("-version", "X")] {
            assert!(parse(variable, arguments).is_err(), "{variable} {arguments}");
        }
    }
}

//! The main thread: boots the VM, and does what the command line asks through the JDK's `LauncherHelper`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use vmd_diagnostics::Diagnostics;
use vmd_runtime::jdk::{self, KnownClass, KnownMethod};
use vmd_runtime::options::Options;
use vmd_runtime::{BootError, Class, Handle, Parts, Result, Thread, Value, flags, java, strings, vm};

use crate::command_line::{Action, CommandLine, Program, Stream};

static HELPER: KnownClass = KnownClass::new("sun/launcher/LauncherHelper");
static LOAD_MAIN: KnownMethod = HELPER.method("checkAndLoadMain", "(ZILjava/lang/String;)Ljava/lang/Class;");
static PLATFORM_STRING: KnownMethod = HELPER.method("makePlatformString", "(Z[B)Ljava/lang/String;");
static SHOW_SETTINGS: KnownMethod = HELPER.method("showSettings", "(ZLjava/lang/String;JJJ)V");
static LIST_MODULES: KnownMethod = HELPER.method("listModules", "()V");
static DESCRIBE_MODULE: KnownMethod = HELPER.method("describeModule", "(Ljava/lang/String;)V");
static VERSION: KnownClass = KnownClass::new("java/lang/VersionProps");
static PRINT_VERSION: KnownMethod = VERSION.method("print", "(Z)V");

/// Returns an exit status only if the VM did not start.
pub fn run(options: Options, line: &CommandLine, management_agent: bool) -> i32 {
    let parts = Parts { natives: &vmd_natives::NATIVES, events: &Diagnostics, compiler: vmd_jit::Jit::if_enabled() };
    let started = vmd_runtime::boot(options, parts).and_then(|thread| {
        vmd_diagnostics::start().map(|()| thread).map_err(|error| BootError::Failed(error.to_string()))
    });
    let thread = match started {
        Ok(thread) => thread,
        Err(error) => {
            if let BootError::Failed(cause) = error {
                eprintln!("Error occurred during initialization of VM\n{cause}");
            }
            vmd_diagnostics::remove_files();
            return 1;
        }
    };
    vmd_natives::agents::start(thread);
    let agent = if management_agent { vmd_diagnostics::start_management_agent(thread) } else { Ok(()) };
    let status = agent.and_then(|()| perform(thread, line)).unwrap_or(1);
    vm().shut_down(thread);
    vm().halt(thread, status)
}

fn perform(thread: &Thread, line: &CommandLine) -> Result<i32> {
    if let Some(option) = &line.show_settings {
        let size = |flag: &flags::Typed<usize>| Value::Long(flag.explicit().unwrap_or(0) as i64);
        let (initial, max) = (size(&flags::INITIAL_HEAP_SIZE), size(&flags::MAX_HEAP_SIZE));
        let stack = Value::Long(flags::THREAD_STACK_SIZE.get() << 10);
        SHOW_SETTINGS.call(thread, &[true.into(), strings::from_str(thread, option)?.into(), initial, max, stack])?;
    }
    let print_version = |stream| PRINT_VERSION.call(thread, &[(stream == Stream::Stderr).into()]);
    if let Some(stream) = line.show_version {
        print_version(stream)?;
    }
    match (&line.action, &line.program) {
        (Action::Version(stream), _) => print_version(*stream).map(|_| 0),
        (Action::ListModules, _) => LIST_MODULES.call(thread, &[]).map(|_| 0),
        (Action::DescribeModule(name), _) => {
            DESCRIBE_MODULE.call(thread, &[strings::from_str(thread, name)?.into()]).map(|_| 0)
        }
        // The module system has done that while it started.
        (Action::ValidateModules, _) => Ok(0),
        (action, Some(program)) => run_program(thread, program, *action == Action::DryRun).map(|()| 0),
        (_, None) => {
            eprint!("{}", crate::HELP);
            Ok(1)
        }
    }
}

fn run_program(thread: &Thread, program: &Program, dry_run: bool) -> Result<()> {
    let name = platform_string(thread, program.name.as_ref())?;
    let mirror = LOAD_MAIN.call(thread, &[true.into(), (program.mode as i32).into(), name.into()])?.object();
    let class = Class::of_mirror(mirror.expect("the helper exits rather than return null"));
    let arguments =
        thread.new_array_from(jdk::STRING.get(), &program.arguments, |text| platform_string(thread, text))?;
    if dry_run {
        return Ok(());
    }
    class.initialize(thread)?;
    match class.ancestry().find_map(|class| class.declared_method(b"main", b"([Ljava/lang/String;)V")) {
        Some(main) => thread.call(main, &[arguments.into()]).map(drop),
        None => thread.throw(java::NO_SUCH_METHOD, "main"),
    }
}

/// Decodes an argument by the locale's charset.
fn platform_string(thread: &Thread, text: &OsStr) -> Result<Option<Handle>> {
    if let Some(ascii) = text.to_str().filter(|text| text.is_ascii()) {
        return strings::from_str(thread, ascii).map(Some);
    }
    let bytes: Vec<i8> = text.as_bytes().iter().map(|byte| byte.cast_signed()).collect();
    Ok(PLATFORM_STRING.call(thread, &[true.into(), thread.new_primitive_array(&bytes)?.into()])?.object())
}

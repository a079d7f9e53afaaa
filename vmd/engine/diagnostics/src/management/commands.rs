//! The diagnostic commands, as the `DiagnosticCommand` bean sees them.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vmd_runtime::foreign::{JBoolean, JObject};
use vmd_runtime::{Handle, Result, Thread, entry, java, jdk, strings};

use crate::commands::syntax::Kind;
use crate::commands::{self, Access, COMMANDS, Command};

/// `dcmdInfo`
#[repr(C)]
pub struct CommandInfo {
    name: *const c_char,
    description: *const c_char,
    impact: *const c_char,
    /// Its class, name and action.
    permission: [*const c_char; 3],
    parameter_count: i32,
    enabled: bool,
}

/// `dcmdArgInfo`
#[repr(C)]
pub struct ParameterInfo {
    name: *const c_char,
    description: *const c_char,
    type_name: *const c_char,
    default: *const c_char,
    required: bool,
    option: bool,
    repeatable: bool,
    position: i32,
}

/// A C string that lasts for good.
fn c_text(text: &'static str) -> *const c_char {
    static COPIES: LazyLock<Mutex<FxHashMap<&str, CString>>> = LazyLock::new(Mutex::default);
    COPIES.lock().entry(text).or_insert_with(|| CString::new(text).unwrap_or_default()).as_ptr()
}

fn offered(thread: &Thread, name: &str) -> Result<&'static Command> {
    let command = commands::find(name).filter(|command| command.access != Access::AttachOnly);
    command.map_or_else(|| thread.throw(java::ILLEGAL_ARGUMENT, "Unknown diagnostic command"), Ok)
}

entry! {
    pub fn names(thread) -> Handle {
        let all: Vec<_> = COMMANDS.iter().filter(|command| command.access != Access::AttachOnly).collect();
        thread.new_array_from(jdk::STRING.get(), all, |command| strings::from_str(thread, command.name).map(Some))
    }

    pub fn describe(thread, names: JObject, infos: *mut CommandInfo) {
        let names = names.non_null(thread)?;
        for index in 0..names.length() {
            let command = offered(thread, &names.element(thread, index).map(strings::to_string).unwrap_or_default())?;
            let (class, right, action) = match command.access {
                _ if command.name == "VM.system_properties" => ("java.util.PropertyPermission", "*", c"read".as_ptr()),
                Access::Monitor => ("java.lang.management.ManagementPermission", "monitor", std::ptr::null()),
                _ => ("java.lang.management.ManagementPermission", "control", std::ptr::null()),
            };
            let info = CommandInfo {
                name: c_text(command.name),
                description: c_text(command.description),
                impact: c_text(command.impact),
                permission: [c_text(class), c_text(right), action],
                parameter_count: command.parameters.len() as i32,
                enabled: true,
            };
            // SAFETY: the caller has room for an entry for each name.
            unsafe { infos.add(index).write(info) };
        }
        Ok(())
    }

    pub fn describe_parameters(thread, name: JObject, infos: *mut ParameterInfo) {
        let parameters = offered(thread, &strings::to_string(name.non_null(thread)?))?.parameters;
        for (index, parameter) in parameters.iter().enumerate() {
            let earlier = parameters[..index].iter().filter(|earlier| earlier.is_positional()).count();
            let info = ParameterInfo {
                name: c_text(parameter.name),
                description: c_text(parameter.description),
                type_name: c_text(parameter.type_name()),
                default: if parameter.kind == Kind::Switch { c"false".as_ptr() } else { std::ptr::null() },
                required: parameter.kind == Kind::Required,
                option: !parameter.is_positional(),
                repeatable: false,
                position: if parameter.is_positional() { earlier as i32 } else { -1 },
            };
            // SAFETY: the caller has room for as many entries as `describe` announced.
            unsafe { infos.add(index).write(info) };
        }
        Ok(())
    }

    pub fn execute(thread, line: JObject) -> Handle {
        // The bean has checked the caller's right to one command, so a line break must not start another.
        let line = strings::to_string(line.non_null(thread)?).replace(['\n', '\r'], " ");
        offered(thread, line.split(' ').next().unwrap_or_default())?;
        let output = commands::execute(thread, &line).or_else(|why| thread.throw(java::ILLEGAL_ARGUMENT, why))?;
        strings::from_str(thread, &output)
    }

    /// The set of commands never changes, so there is nothing to announce.
    pub fn announce_changes(_thread, _on: JBoolean) {
        Ok(())
    }
}

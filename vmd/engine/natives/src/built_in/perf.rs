//! `jdk.internal.perf.Perf`: counters that the class library publishes, and the counters of other JVMs.

use super::clocks::NANOS_PER_SECOND;
use crate::jni::new_direct_buffer;
use memmap2::Mmap;
use parking_lot::Mutex;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use vmd_runtime::events::CounterValue;
use vmd_runtime::jdk::{KnownClass, KnownField};
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Arguments, Result, Thread, Value, java, strings, vm};

pub const TOOL_DIRECTORY: &str = "/tmp";
const STRING_UNIT: i32 = 5;

static BUFFER: KnownClass = KnownClass::new("java/nio/Buffer");
static ADDRESS: KnownField = BUFFER.field("address");
static ATTACHED: Mutex<Vec<Mmap>> = Mutex::new(Vec::new());
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn find(name: &str) -> Option<NativeCall> {
    Some(match name {
        "createLong" => |thread, arguments| create(thread, arguments, CounterValue::Long(arguments.long(4))),
        "createByteArray" => |thread, arguments| {
            let mut text = arguments.non_null(thread, 4)?.to_vec::<u8>();
            if arguments.int(3) != STRING_UNIT {
                return thread.throw_bare(java::ILLEGAL_ARGUMENT);
            }
            let capacity = arguments.int(5).max(0) as usize;
            text.truncate(text.iter().take(capacity).take_while(|byte| **byte != 0).count());
            create(thread, arguments, CounterValue::Text { text: &text, capacity })
        },
        "attach" => attach,
        "detach" => |thread, arguments| {
            let address = arguments.non_null(thread, 1)?.get::<i64>(&ADDRESS);
            ATTACHED.lock().retain(|mapping| mapping.as_ptr() as i64 != address);
            Ok(Value::Void)
        },
        "highResCounter" => |_, _| Ok((vm().started.elapsed().as_nanos() as i64).into()),
        "highResFrequency" => |_, _| Ok(NANOS_PER_SECOND.into()),
        _ => return None,
    })
}

fn buffer_over(thread: &Thread, memory: *const [u8]) -> Result<Value> {
    new_direct_buffer(thread, memory.addr(), memory.len() as i32).map(Value::from)
}

fn create(thread: &Thread, arguments: Arguments, value: CounterValue) -> Result<Value> {
    let name = strings::to_string(arguments.non_null(thread, 1)?);
    let (variability @ 1..=3, unit @ 1..=6) = (arguments.int(2), arguments.int(3)) else {
        return thread.throw_bare(java::ILLEGAL_ARGUMENT);
    };
    if NAMES.lock().contains(&name) {
        return thread.throw(java::ILLEGAL_ARGUMENT, "PerfLong name already exists");
    }
    let published = vm().events.create_counter(&name, variability as u8, unit as u8, value);
    NAMES.lock().push(name);
    let private = || -> *mut [u8] {
        match value {
            CounterValue::Long(value) => Vec::leak(value.to_ne_bytes().to_vec()),
            CounterValue::Text { text, capacity } => Vec::leak([text, &vec![0; capacity + 1 - text.len()]].concat()),
        }
    };
    buffer_over(thread, published.unwrap_or_else(private))
}

fn map_counters(user: Option<&str>, process: i32) -> Option<Mmap> {
    let owned = |directory: &fs::DirEntry| {
        let name = directory.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix("hsperfdata_"));
        owner.is_some_and(|owner| user.is_none_or(|user| user == owner))
    };
    fs::read_dir(TOOL_DIRECTORY).ok()?.flatten().filter(owned).find_map(|directory| {
        let path = directory.path().join(process.to_string());
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()?;
        // SAFETY: Rust never reads the mapping, and Java's reads survive its truncation.
        unsafe { Mmap::map(&file) }.ok()
    })
}

fn attach(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let (user, process) = (arguments.object(1).map(strings::to_string), arguments.int(2));
    if let (true, Some(own)) = (process == 0 || process as u32 == std::process::id(), vm().events.counters()) {
        return buffer_over(thread, own);
    } else if arguments.int(3) != 0 {
        return thread.throw(java::ILLEGAL_ARGUMENT, "Unsupported access mode");
    }
    let Some(mapping) = thread.blocked(|| map_counters(user.as_deref(), process)) else {
        return thread.throw(java::ILLEGAL_ARGUMENT, "Process not found");
    };
    let memory = &raw const *mapping;
    ATTACHED.lock().push(mapping);
    buffer_over(thread, memory)
}

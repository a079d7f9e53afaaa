//! The interface behind the management beans: the table of functions that JDK 17's `libmanagement` calls `jmm`.

mod commands;
mod notifications;
mod options;
mod pools;
mod threads;

pub use notifications::{check_usage_thresholds, collection_finished};

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use vmd_runtime::compiler_counts::COMPILER_COUNTS;
use vmd_runtime::flags::{self, Origin};
use vmd_runtime::foreign::{JBoolean, JObject};
use vmd_runtime::{Result, Thread, entry, java, strings, vm};

use crate::events::{self, PAUSES};
use crate::log::{self, Level, Topic};
use crate::{clock, heap_dump, memory};
use pools::Manager;

const VERSION: i32 = 0x2003_0000;
/// One bit for each optional feature, all nine of which are there.
const OPTIONAL_SUPPORT: u32 = 0x1ff;

/// Switches that only the beans read. The figures behind them are always kept.
static CONTENTION_MONITORING: AtomicBool = AtomicBool::new(false);
static CPU_TIME: AtomicBool = AtomicBool::new(true);
static ALLOCATION_COUNTING: AtomicBool = AtomicBool::new(true);

struct Table([*const (); 40]);

// SAFETY: the pointers are to functions.
unsafe impl Sync for Table {}

/// Lists each slot's function, or `(_)` where the JDK's libraries never call it.
macro_rules! table {
    ($($($module:ident)::* $(($unused:tt))?),*) => { Table([$(table!(@slot $($module)::*)),*]) };
    (@slot) => { std::ptr::null() };
    (@slot $function:path) => { $function as *const () };
}

static TABLE: Table = table![
    (_),
    (_),
    version,
    optional_support,
    threads::thread_info,
    pools::pools,
    pools::managers,
    pools::pool_usage,
    pools::peak_usage,
    threads::allocated_bytes,
    threads::allocated_bytes_of_each,
    pools::total_usage,
    long_attribute,
    switch,
    set_switch,
    (_),
    threads::monitor_deadlocks,
    (_),
    options::names,
    options::values,
    threads::internal_thread_times,
    reset_statistic,
    notifications::set_sensor,
    notifications::set_threshold,
    pools::collection_usage,
    pools::extra_attributes,
    pools::last_collection,
    threads::cpu_time,
    threads::cpu_time_of_each,
    dump_heap,
    threads::find_deadlocks,
    options::set,
    threads::total_allocated_bytes,
    threads::dump_threads,
    notifications::announce_collections,
    commands::names,
    commands::describe,
    commands::describe_parameters,
    commands::execute,
    commands::announce_changes
];

#[unsafe(no_mangle)]
extern "C" fn JVM_GetManagement(version: i32) -> *const c_void {
    if version == VERSION { TABLE.0.as_ptr().cast() } else { std::ptr::null() }
}

fn switch_of(thread: &Thread, attribute: i32) -> Result<&'static AtomicBool> {
    match attribute {
        23 => Ok(&CONTENTION_MONITORING),
        24 => Ok(&CPU_TIME),
        25 => Ok(&ALLOCATION_COUNTING),
        _ => thread.throw(java::ILLEGAL_ARGUMENT, format!("unknown attribute {attribute}")),
    }
}

const VERBOSE_GC: i32 = 21;
const VERBOSE_CLASS: i32 = 22;

entry! {
    fn version(_thread) -> i32 {
        Ok(VERSION)
    }

    fn optional_support(_thread, support: &mut u32) -> i32 {
        *support = OPTIONAL_SUPPORT;
        Ok(0)
    }

    /// Gives -1 for what is not measured.
    fn long_attribute(thread, subject: JObject, attribute: i32) -> i64 {
        let count = |counter: &AtomicU64| counter.load(Relaxed).cast_signed();
        let millis = |nanos: &AtomicU64| count(nanos) / 1_000_000;
        let history = || Manager::collector(thread, subject).map(memory::history);
        let (classes, threads) = (&vm().class_counts, &vm().threads.counts);
        Ok(match attribute {
            1 => count(&classes.loaded),
            2 => count(&classes.unloaded),
            3 => count(&threads.started),
            4 => count(&threads.live),
            5 => count(&threads.peak),
            6 => count(&threads.daemons),
            7 => clock::epoch_millis(clock::start_time()),
            8 => millis(&COMPILER_COUNTS.nanos),
            9 => history()?.time.as_millis() as i64,
            10 => history()?.count.cast_signed(),
            11 => clock::uptime().as_millis() as i64,
            101 => count(&classes.loaded_bytes),
            102 => count(&classes.unloaded_bytes),
            103 => millis(&classes.nanos),
            104 => flags::ALL.len() as i64,
            105 => count(&PAUSES.count),
            106 => millis(&PAUSES.stopping_nanos),
            107 => millis(&PAUSES.nanos),
            108 => (events::application_nanos() / 1_000_000).cast_signed(),
            109 => threads::internal_threads(thread).len() as i64,
            110 => count(&classes.initialized),
            201 => std::process::id().into(),
            401 => pools::EXTRA_ATTRIBUTES.into(),
            _ => -1,
        })
    }

    fn switch(thread, attribute: i32) -> bool {
        Ok(match attribute {
            VERBOSE_GC => flags::PRINT_GC.get() || flags::PRINT_GC_DETAILS.get() || log::enabled(Topic::Gc, Level::Info),
            VERBOSE_CLASS => log::enabled(Topic::ClassLoad, Level::Info),
            _ => switch_of(thread, attribute)?.load(Relaxed),
        })
    }

    fn set_switch(thread, attribute: i32, on: JBoolean) -> bool {
        match attribute {
            VERBOSE_GC => flags::PRINT_GC.set(on.get(), Origin::Management),
            VERBOSE_CLASS => {
                let level = if on.get() { "info" } else { "off" };
                log::configure(&format!("class+load={level},class+unload={level}"))
                    .or_else(|problem| thread.throw(java::INTERNAL, problem))?;
            }
            _ => switch_of(thread, attribute)?.store(on.get(), Relaxed),
        }
        Ok(true)
    }

    /// `subject` is a `jvalue`: a thread's id, or a pool.
    fn reset_statistic(thread, subject: i64, statistic: i32) -> bool {
        let counts = &vm().threads.counts;
        match statistic {
            801 => counts.peak.store(counts.live.load(Relaxed), Relaxed),
            803 => threads::reset_contention_times(thread, subject),
            // SAFETY: for this statistic the caller passes a `jobject`.
            805 => pools::Pool::of(thread, unsafe { JObject::of_slot(subject as *mut _) })?.reset_peak(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn dump_heap(thread, path: JObject, live: JBoolean) -> i32 {
        let path = strings::to_string(path.non_null(thread)?);
        let request = heap_dump::Request { path: &path, live: live.get(), gzip_level: None, overwrite: false };
        request.write(thread).map(|_| 0).or_else(|problem| thread.throw("java/io/IOException", problem))
    }
}

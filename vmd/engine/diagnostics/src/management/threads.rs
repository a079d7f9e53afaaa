//! What `ThreadMXBean` asks about threads, which it names by `Thread.getId`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashMap;
use vmd_classfile::access;
use vmd_runtime::foreign::{JBoolean, JObject};
use vmd_runtime::jdk::{self, KnownClass};
use vmd_runtime::threads::Status;
use vmd_runtime::{Handle, Result, Thread, Value, entry, java, strings, vm};

use super::CONTENTION_MONITORING;
use crate::memory;
use crate::threads::{Snapshot, add_synchronizers, deadlocks};

static THREAD_INFO: KnownClass = KnownClass::new("java/lang/management/ThreadInfo");
const NEW_THREAD_INFO: &str = "(Ljava/lang/Thread;ILjava/lang/Object;Ljava/lang/Thread;JJJJ\
                               [Ljava/lang/StackTraceElement;[Ljava/lang/Object;[I[Ljava/lang/Object;)V";
const SUSPENDED: i32 = 0x10_0000;
const IN_NATIVE: i32 = 0x40_0000;

fn java_id(thread: &Thread) -> Option<i64> {
    Some(thread.object()?.get(&jdk::thread::ID))
}

fn by_id(live: &[&'static Thread]) -> FxHashMap<i64, &'static Thread> {
    live.iter().filter_map(|thread| Some((java_id(thread)?, *thread))).collect()
}

/// A figure for each id, or -1 where there is no such thread. The id 0 is the caller.
fn measure(caller: &Thread, ids: &[i64], figure: impl Fn(&Thread) -> Option<i64>) -> Vec<i64> {
    if ids == [0] {
        return vec![figure(caller).unwrap_or(-1)];
    }
    vm().threads.with_live(caller, |live| {
        let threads = by_id(live);
        ids.iter().map(|id| threads.get(id).and_then(|thread| figure(thread)).unwrap_or(-1)).collect()
    })
}

fn measure_each(
    caller: &Thread,
    ids: JObject,
    results: JObject,
    figure: impl Fn(&Thread) -> Option<i64>,
) -> Result<()> {
    let (figures, results) = (measure(caller, &ids.non_null(caller)?.to_vec(), figure), results.non_null(caller)?);
    results.with_elements(|slots: &mut [i64]| slots.iter_mut().zip(figures).for_each(|(slot, figure)| *slot = figure));
    Ok(())
}

fn cpu_nanos(thread: &Thread, with_system: bool) -> Option<i64> {
    thread.cpu_time(with_system).map(|time| time.as_nanos() as i64)
}

fn allocated(thread: &Thread) -> Option<i64> {
    Some(thread.allocated_bytes().cast_signed())
}

/// The names and processor times of the threads that Java code cannot see.
pub fn internal_threads(caller: &Thread) -> Vec<(&'static str, i64)> {
    vm().threads.with_live(caller, |live| {
        let internal = live.iter().filter(|thread| thread.object().is_none());
        internal.filter_map(|thread| Some((thread.system_name()?, cpu_nanos(thread, true)?))).collect()
    })
}

/// The id 0 stands for every thread.
pub fn reset_contention_times(caller: &Thread, id: i64) {
    vm().threads.with_live(caller, |live| {
        for thread in live.iter().filter(|thread| id == 0 || java_id(thread) == Some(id)) {
            [&thread.blocked_on_monitors, &thread.waited].iter().for_each(|delays| delays.nanos.store(0, Relaxed));
        }
    });
}

struct Query {
    /// `None` for every thread.
    ids: Option<Vec<i64>>,
    /// Negative for the whole stack.
    max_depth: i32,
    monitors: bool,
    synchronizers: bool,
}

/// How often and for how many milliseconds a thread was blocked, and the same for waiting.
type Delays = [i64; 4];

impl Query {
    /// An array of `ThreadInfo`, with null for an id that no live thread has.
    fn answer(&self, caller: &Thread) -> Result<Handle> {
        let depth = usize::try_from(self.max_depth).unwrap_or(usize::MAX);
        let found: Vec<Option<(Snapshot, Delays)>> = caller.stop_the_world("ThreadDump", |world| {
            let known = by_id(world.threads);
            let chosen: Vec<Option<&Thread>> = match &self.ids {
                Some(ids) => ids.iter().map(|id| known.get(id).copied()).collect(),
                None => world.threads.iter().filter(|thread| thread.object().is_some()).map(|t| Some(*t)).collect(),
            };
            let take = |thread: &&'static Thread| Snapshot::take(caller, world, thread, depth);
            let mut snapshots: Vec<_> = chosen.iter().flatten().map(take).collect();
            if self.synchronizers {
                add_synchronizers(caller, world, &mut snapshots);
            }
            let mut snapshots = snapshots.into_iter();
            let delays = |thread: &Thread| {
                let timed = CONTENTION_MONITORING.load(Relaxed);
                let millis = |time: Duration| if timed { time.as_millis() as i64 } else { -1 };
                let [blocked, waited] = thread.delay_times(world).map(millis);
                let [blocks, waits] = [&thread.blocked_on_monitors, &thread.waited].map(|d| d.count.load(Relaxed));
                [blocks.cast_signed(), blocked, waits.cast_signed(), waited]
            };
            chosen
                .into_iter()
                .map(|thread| thread.and_then(|thread| Some((snapshots.next()?, delays(thread)))))
                .collect()
        });
        let describe = |(snapshot, delays)| self.describe(caller, &snapshot, delays);
        caller.new_array_from(THREAD_INFO.load(caller)?, found, |found| found.map(describe).transpose())
    }

    fn describe(&self, caller: &Thread, snapshot: &Snapshot, delays: Delays) -> Result<Handle> {
        let Snapshot { frames, obstacle, status, .. } = snapshot;
        let (lock, owner) = (obstacle.map(|obstacle| obstacle.object), obstacle.and_then(|obstacle| obstacle.owner));
        let in_native = *status == Status::Runnable
            && !std::ptr::eq(snapshot.thread, caller)
            && frames.first().is_some_and(|top| top.method.is(access::NATIVE));
        let state =
            *status as i32 | if in_native { IN_NATIVE } else { 0 } | if snapshot.is_suspended { SUSPENDED } else { 0 };
        let places: Vec<_> = frames.iter().map(|frame| (frame.method, frame.bci)).collect();
        let trace = vmd_natives::stack_trace_elements(caller, &places)?;
        let entered =
            (0..).zip(frames).flat_map(|(depth, frame)| frame.monitors.iter().map(move |held| (Some(*held), depth)));
        let (monitors, depths): (Vec<_>, Vec<i32>) = entered.filter(|(held, _)| self.monitors && *held != lock).unzip();
        let synchronizers: Vec<_> = snapshot.synchronizers.iter().copied().map(Some).collect();
        let mut arguments = vec![snapshot.object.into(), state.into(), lock.into(), owner.into()];
        arguments.extend(delays.map(Value::Long));
        let (monitors, synchronizers) = (caller.new_object_array(&monitors)?, caller.new_object_array(&synchronizers)?);
        arguments.extend([trace, monitors, caller.new_primitive_array(&depths)?, synchronizers].map(Value::from));
        caller.construct(THREAD_INFO.get(), NEW_THREAD_INFO, &arguments)
    }
}

/// An array of the threads in deadlocks, or null.
fn deadlocked(caller: &Thread, monitors_only: bool) -> Result<Option<Handle>> {
    let threads: Vec<_> = caller.stop_the_world("FindDeadlocks", |world| {
        let snapshots = Snapshot::take_all(caller, world, 0);
        deadlocks(&snapshots, monitors_only).into_iter().flatten().map(|index| snapshots[index].object).collect()
    });
    (!threads.is_empty()).then(|| caller.new_array_from(jdk::THREAD.get(), threads, Ok)).transpose()
}

entry! {
    pub fn thread_info(caller, ids: JObject, max_depth: i32, results: JObject) -> i32 {
        let (ids, results) = (Some(ids.non_null(caller)?.to_vec()), results.non_null(caller)?);
        let infos = Query { ids, max_depth, monitors: false, synchronizers: false }.answer(caller)?;
        if infos.length() != results.length() {
            return caller.throw(java::ILLEGAL_ARGUMENT, "the arrays of ids and of results differ in length");
        }
        (0..infos.length()).for_each(|index| results.set_element(index, infos.element(caller, index)));
        Ok(0)
    }

    pub fn dump_threads(caller, ids: JObject, monitors: JBoolean, synchronizers: JBoolean, max_depth: i32) -> Handle {
        let ids = ids.get().map(Handle::to_vec);
        Query { ids, max_depth, monitors: monitors.get(), synchronizers: synchronizers.get() }.answer(caller)
    }

    pub fn monitor_deadlocks(caller) -> Option<Handle> {
        deadlocked(caller, true)
    }

    pub fn find_deadlocks(caller, monitors_only: JBoolean) -> Option<Handle> {
        deadlocked(caller, monitors_only.get())
    }

    pub fn cpu_time(caller, id: i64, with_system: JBoolean) -> i64 {
        Ok(measure(caller, &[id], |thread| cpu_nanos(thread, with_system.get()))[0])
    }

    pub fn cpu_time_of_each(caller, ids: JObject, results: JObject, with_system: JBoolean) {
        measure_each(caller, ids, results, |thread| cpu_nanos(thread, with_system.get()))
    }

    pub fn allocated_bytes(caller, id: i64) -> i64 {
        Ok(measure(caller, &[id], allocated)[0])
    }

    pub fn allocated_bytes_of_each(caller, ids: JObject, results: JObject) {
        measure_each(caller, ids, results, allocated)
    }

    pub fn total_allocated_bytes(_caller) -> i64 {
        Ok(memory::allocated_bytes() as i64)
    }

    /// Returns how many entries it filled.
    pub fn internal_thread_times(caller, names: JObject, times: JObject) -> i32 {
        let (names, times) = (names.non_null(caller)?, times.non_null(caller)?);
        let mut threads = internal_threads(caller);
        threads.truncate(names.length().min(times.length()));
        for (index, (name, nanos)) in threads.iter().enumerate() {
            names.set_element(index, Some(strings::from_str(caller, name)?));
            times.set_element_value(index, Value::Long(*nanos));
        }
        Ok(threads.len() as i32)
    }
}

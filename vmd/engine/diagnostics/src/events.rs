//! Passes what happens in the runtime on to the counters, logs, beans and automatic dumps.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use vmd_heap::{CollectionEvent, CollectionKind, CollectionStart, CollectorKind, ConcurrentPhase, ConcurrentReport};
use vmd_runtime::events::{CounterValue, Pause};
use vmd_runtime::flags::{self, Typed};
use vmd_runtime::{ClassRef, Events, Thread, World, vm};

use crate::log::{self, Level, Topic, g1, gc8, gc17, z};
use crate::names::{is_g1, is_z};
use crate::{clock, counters, heap_dump, histogram, management, memory, out_of_memory, watcher};

/// The runtime's event sink.
pub struct Diagnostics;

/// Stops of the world. Relaxed: the figures are only reported.
pub(crate) struct Pauses {
    pub count: AtomicU64,
    pub nanos: AtomicU64,
    pub stopping_nanos: AtomicU64,
    /// The uptime when the latest one ended.
    last_end: AtomicU64,
}

pub(crate) static PAUSES: Pauses = Pauses {
    count: AtomicU64::new(0),
    nanos: AtomicU64::new(0),
    stopping_nanos: AtomicU64::new(0),
    last_end: AtomicU64::new(0),
};

/// Between a failed promotion and the full collection that follows, the heap cannot be walked.
static PROMOTION_FAILED: AtomicBool = AtomicBool::new(false);

pub(crate) fn application_nanos() -> u64 {
    (clock::uptime().as_nanos() as u64).saturating_sub(PAUSES.nanos.load(Relaxed))
}

fn around_full_collection(thread: &Thread, world: &World, when: &str, dump: &Typed<bool>, count: &Typed<bool>) {
    if dump.get() {
        heap_dump::automatic(|request| request.write_stopped(thread, world));
    }
    if count.get() {
        gc8::write(&format!("[Class Histogram ({when} full gc):\n{}]\n", histogram::take_stopped(thread, world)));
    }
}

impl Events for Diagnostics {
    fn created(&self) {
        counters::create();
        gc8::started_up();
        let log = if is_z() { z::started_up } else { gc17::started_up };
        log(vm().heap.settings(), vm().options.processors);
        if is_g1() {
            g1::started_up(vm().heap.settings());
        }
    }

    fn class_loaded(&self, class: ClassRef, source: Option<&str>) {
        if log::enabled(Topic::ClassLoad, Level::Info) {
            let source = source.map(|source| format!(" source: {source}")).unwrap_or_default();
            log::info(Topic::ClassLoad, format_args!("{}{source}", class.external_name()));
        }
    }

    fn class_unloaded(&self, class: ClassRef) {
        if log::enabled(Topic::ClassUnload, Level::Info) {
            let (name, address) = (class.external_name(), class.address());
            log::info(Topic::ClassUnload, format_args!("unloading class {name} {address:#018x}"));
        }
    }

    fn collection_started(&self, thread: &Thread, world: &World, start: &CollectionStart) {
        if start.kind == CollectionKind::Full && !PROMOTION_FAILED.load(Relaxed) {
            let (dump, count) = (&flags::HEAP_DUMP_BEFORE_FULL_GC, &flags::PRINT_CLASS_HISTOGRAM_BEFORE_FULL_GC);
            around_full_collection(thread, world, "before", dump, count);
        }
        memory::collection_started();
        counters::collection_started(start);
        match vm().heap.settings().collector {
            CollectorKind::G1 => g1::pause_started(start),
            CollectorKind::Z => z::pause_started(start),
            _ => gc17::started(start),
        }
    }

    fn collection_finished(&self, thread: &Thread, world: &World, event: &CollectionEvent) {
        if is_z() {
            let [pause, for_beans] = memory::z_pause_finished(event);
            counters::collection_finished(&pause);
            z::pause_finished(&pause.event);
            return management::collection_finished(&for_beans);
        }
        PROMOTION_FAILED.store(event.promotion_failed, Relaxed);
        let collection = memory::collection_finished(event);
        counters::collection_finished(&collection);
        if is_g1() {
            g1::pause_finished(&collection);
        } else {
            gc8::finished(&collection);
            gc17::finished(&collection);
        }
        if !memory::is_part_of_cycle(event.start.kind) {
            management::collection_finished(&collection);
        }
        if event.start.kind == CollectionKind::Full {
            let (dump, count) = (&flags::HEAP_DUMP_AFTER_FULL_GC, &flags::PRINT_CLASS_HISTOGRAM_AFTER_FULL_GC);
            around_full_collection(thread, world, "after", dump, count);
        }
    }

    fn concurrent_phase_started(&self, phase: ConcurrentPhase) {
        if is_g1() {
            return g1::concurrent_phase_started(phase);
        }
        gc8::concurrent_phase_started(phase);
        gc17::concurrent_phase_started(phase);
    }

    fn concurrent_phase_finished(&self, report: &ConcurrentReport) {
        if is_z() {
            return z::concurrent_phase_finished(report);
        } else if is_g1() {
            return g1::concurrent_phase_finished(report);
        }
        gc8::concurrent_phase_finished(report);
        gc17::concurrent_phase_finished(report);
        if report.phase == ConcurrentPhase::Sweep
            && let Some(cycle) = memory::cycle_finished()
        {
            gc17::cycle_finished(&cycle);
            management::collection_finished(&cycle);
        }
    }

    fn cycle_finished(&self) {
        if let Some(report) = vm().heap.last_cycle() {
            counters::sample();
            z::cycle_finished(&report);
            memory::z_cycle_finished().iter().for_each(management::collection_finished);
        }
    }

    fn allocation_stalled(&self, thread: &Thread, time: Duration, is_satisfied: bool) {
        z::allocation_stalled(thread, time, is_satisfied);
    }

    fn paused(&self, pause: &Pause) {
        let [requested, reached, ended] =
            [pause.requested, pause.reached, pause.ended].map(|moment| clock::uptime_at(moment).as_nanos() as u64);
        PAUSES.count.fetch_add(1, Relaxed);
        PAUSES.nanos.fetch_add(ended - requested, Relaxed);
        PAUSES.stopping_nanos.fetch_add(reached - requested, Relaxed);
        let since_last = requested.saturating_sub(PAUSES.last_end.swap(ended, Relaxed));
        let (name, stopping, stopped, total) = (pause.name, reached - requested, ended - reached, ended - requested);
        log::info(
            Topic::Safepoint,
            format_args!(
                "Safepoint \"{name}\", Time since last: {since_last} ns, Reaching safepoint: {stopping} ns, \
                 At safepoint: {stopped} ns, Total: {total} ns"
            ),
        );
        gc8::paused(pause.ended - pause.requested, pause.reached - pause.requested);
    }

    fn out_of_memory(&self, thread: &Thread, message: &str) {
        out_of_memory::react(thread, message);
    }

    fn create_counter(&self, name: &str, variability: u8, unit: u8, value: CounterValue) -> Option<*mut [u8]> {
        counters::add_for_library(name, variability, unit, value)
    }

    fn counters(&self) -> Option<*mut [u8]> {
        counters::perf_memory().map(|memory| memory.as_ptr())
    }

    fn exiting(&self, _: &Thread) {
        gc8::exiting();
        gc17::exiting();
        watcher::remove_files();
    }
}

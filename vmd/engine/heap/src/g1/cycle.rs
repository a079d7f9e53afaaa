//! The concurrent cycle, as a series of short steps and two pauses.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::candidates::{Candidates, LIVE_THRESHOLD_PERCENT};
use super::mark::Marking;
use super::rebuild::Rebuild;
use super::regions::{Region, RegionRole::*, Regions};
use super::remembered::Interest;
use super::{G1, State, barrier};
use crate::access::{Width, with_width};
use crate::collector::{Outcome, Pause, Phases, Roots, Stopwatch};
use crate::{Cause, CollectionKind, ConcurrentPhase, ConcurrentReport, ConcurrentStep, audit};

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    /// Yet to be announced.
    Starting(ConcurrentPhase),
    /// With the time spent on the work itself.
    Running(ConcurrentPhase, Stopwatch, Duration),
    AwaitingRemark,
    AwaitingCleanup,
}

#[derive(Default)]
pub(super) struct Cycle {
    stage: Stage,
    /// Why a cycle should start without waiting for eden to fill.
    pub requested: Option<Cause>,
    /// From the concurrent start to the remark.
    marking: Option<Marking>,
    rebuild: Rebuild,
    /// The old regions whose remembered sets are being rebuilt, with their living bytes.
    tracked: Vec<(usize, usize)>,
}

impl Cycle {
    pub fn is_idle(&self) -> bool {
        matches!(self.stage, Stage::Idle)
    }

    pub fn finish_root_regions<W: Width>(&mut self, regions: &Regions) {
        while self.marking.as_mut().is_some_and(|marking| !marking.scan_root_regions::<W>(regions)) {}
    }

    /// For a full collection, which gives every old region its role anew. Returns whether a cycle was under way.
    pub fn abandon(&mut self, regions: &Regions) -> bool {
        let was_running = !std::mem::take(self).is_idle();
        if was_running {
            barrier::stop_marking();
            regions.overwritten.drain_into(&mut Vec::new());
            forget_marking(regions);
            // SAFETY: the world is stopped, between two steps.
            unsafe { regions.marks.clear_shared() };
        }
        was_running
    }
}

fn forget_marking(regions: &Regions) {
    regions.is_rebuilding.store(false, Relaxed);
    for region in &regions.all {
        regions.set_mark_limit(region, region.bottom());
        region.set_unscrubbed(region.bottom());
    }
}

impl G1 {
    /// Takes the snapshot, at the end of an evacuation.
    pub(super) fn start_cycle<W: Width>(&self, state: &mut State, roots: Roots) {
        let regions = &*self.regions;
        regions.all.iter().filter(|it| !it.is_young()).for_each(|it| regions.set_mark_limit(it, it.space.top()));
        let survivors = regions.with_role(Survivor).map(|region| region.space.used_range()).collect();
        let mut marking = Marking::new(regions, self.concurrent_gang.size(), &roots.discovery, survivors);
        marking.scan_roots::<W>(regions, roots.host, *roots.pending);
        // SAFETY: the world is stopped, the regions are boxed, and dropping the collector stops the marking.
        unsafe { barrier::start_marking(regions) };
        let stage = Stage::Starting(ConcurrentPhase::ScanRootRegions);
        state.cycle = Cycle { stage, marking: Some(marking), ..Cycle::default() };
        self.cycles_started.fetch_add(1, Relaxed);
    }

    pub(super) fn step(&self, state: &mut State) -> ConcurrentStep {
        let finished = self.cycles_finished.load(Relaxed);
        if std::mem::replace(&mut state.announced_cycles, finished) != finished {
            return ConcurrentStep::CycleFinished;
        }
        match std::mem::take(&mut state.cycle.stage) {
            Stage::Idle => self.idle_step(state),
            Stage::Starting(phase) => {
                state.cycle.stage = Stage::Running(phase, Stopwatch::since(Instant::now()), Duration::ZERO);
                ConcurrentStep::Started(phase)
            }
            Stage::Running(phase, stopwatch, working) => {
                let started = Instant::now();
                let next = with_width!(W => self.advance::<W>(&mut state.cycle, phase));
                let working = working + started.elapsed();
                let Some(next) = next else {
                    state.cycle.stage = Stage::Running(phase, stopwatch, working);
                    return ConcurrentStep::Worked;
                };
                state.cycle.stage = next;
                if state.cycle.is_idle() {
                    self.cycles_finished.store(self.cycles_started.load(Relaxed), Relaxed);
                    self.plan_marking(state);
                }
                ConcurrentStep::Finished(ConcurrentReport { phase, working, times: stopwatch.read() })
            }
            awaiting @ (Stage::AwaitingRemark | Stage::AwaitingCleanup) => {
                state.cycle.stage = awaiting;
                ConcurrentStep::NeedsPause
            }
        }
    }

    fn idle_step(&self, state: &mut State) -> ConcurrentStep {
        let interval = state.periodic_interval;
        let wait = interval.map_or(Duration::MAX, |interval| interval.saturating_sub(state.last_collection.elapsed()));
        if wait.is_zero() {
            state.cycle.requested.get_or_insert(Cause::G1Periodic);
        }
        if state.cycle.requested.is_some() { ConcurrentStep::NeedsPause } else { ConcurrentStep::Wait(wait) }
    }

    /// Returns the next stage once the phase is over.
    fn advance<W: Width>(&self, cycle: &mut Cycle, phase: ConcurrentPhase) -> Option<Stage> {
        let (regions, gang) = (&*self.regions, &self.concurrent_gang);
        match (phase, &mut cycle.marking) {
            (ConcurrentPhase::ScanRootRegions, Some(marking)) => {
                marking.scan_root_regions::<W>(regions).then_some(Stage::Starting(ConcurrentPhase::Mark))
            }
            (_, Some(marking)) => marking.trace::<W>(regions, gang).then_some(Stage::AwaitingRemark),
            (ConcurrentPhase::RebuildRememberedSets, None) => {
                cycle.rebuild.step::<W>(regions, gang).then_some(Stage::AwaitingCleanup)
            }
            (_, None) => {
                // SAFETY: since the cleanup, every limit says that there are no marks to read.
                unsafe { regions.marks.clear_shared() };
                Some(Stage::Idle)
            }
        }
    }

    pub(super) fn pause(&self, pause: &mut Pause, state: &mut State) {
        let free_ratios = pause.heap.free_ratios();
        match (&state.cycle.stage, state.cycle.requested) {
            (Stage::Idle, Some(cause)) => self.collect_young(pause, state, cause),
            (Stage::AwaitingRemark, _) => pause.record(CollectionKind::Remark, Cause::NoGc, false, |roots| {
                let outcome = with_width!(W => self.remark::<W>(state, roots));
                // SAFETY: the pause shows that the world is stopped.
                unsafe { state.policy.resize(&self.settings, &self.regions, free_ratios) };
                self.count_used_bytes();
                self.plan_next_collection(state);
                self.report(state, outcome)
            }),
            (Stage::AwaitingCleanup, _) => pause.record(CollectionKind::Cleanup, Cause::NoGc, false, |_| {
                forget_marking(&self.regions);
                state.candidates = Candidates::choose(&self.regions, &std::mem::take(&mut state.cycle.tracked));
                if state.candidates.is_empty() {
                    state.policy.record_marking_end();
                }
                state.cycle.stage = Stage::Starting(ConcurrentPhase::CleanupForNextMark);
                self.report(state, Outcome::default())
            }),
            _ => {}
        }
    }

    fn remark<W: Width>(&self, state: &mut State, Roots { host, pending, .. }: Roots) -> Outcome {
        let (regions, mut phases) = (&*self.regions, Phases::start());
        let mut marking = state.cycle.marking.take().expect("a marking awaits the remark");
        barrier::stop_marking();
        // Compiled code holds its objects weakly until it runs, and it may have started to since the snapshot.
        marking.scan_roots::<W>(regions, host, *pending);
        while !marking.trace::<W>(regions, &self.concurrent_gang) || marking.scan_unguarded_roots::<W>(regions, host) {}
        if self.settings.verify_before_gc || self.settings.verify_after_gc {
            let is_marked = |object| !regions.is_unmarked(object);
            audit::check::<W>(is_marked, host, CollectionKind::Full, *pending, marking.discovery())
                .unwrap_or_else(|problem| panic!("the audit of a concurrent marking failed: {problem}"));
        }
        phases.finish("Finalize Marking");
        let enqueued_references = marking.process_references::<W>(regions, pending);
        phases.finish("Reference Processing");
        host.visit_weak_roots(CollectionKind::Full, &mut |root| *root = root.filter(|&it| !regions.is_unmarked(it)));
        phases.finish("Weak Processing");
        self.sort_regions(state, &marking.marked_bytes());
        phases.finish("Reclaim Empty Regions");
        regions.is_rebuilding.store(true, Relaxed);
        state.cycle.rebuild = Rebuild::new(regions, !state.cycle.tracked.is_empty());
        state.cycle.stage = Stage::Starting(ConcurrentPhase::RebuildRememberedSets);
        Outcome { phases: phases.finished, enqueued_references, ..Outcome::default() }
    }

    /// Frees the regions with nothing alive, and starts to track those with little.
    fn sort_regions(&self, state: &mut State, marked_bytes: &[usize]) {
        let regions = &*self.regions;
        let humongous = regions.all.iter().filter_map(Region::humongous_start);
        humongous.filter(|&object| regions.is_unmarked(object)).for_each(|object| regions.free_humongous(object));
        for region in regions.all.iter().filter(|region| region.role() == Old) {
            let limit = regions.mark_limit(region.index);
            // A count may be left from a humongous array that a pause has freed, which reset the limit.
            let live = marked_bytes[region.index].min(limit - region.bottom()) + (region.space.top() - limit);
            let is_worthwhile = live * 100 < regions.size() * LIVE_THRESHOLD_PERCENT;
            let is_being_filled = state.promotion_region == Some(region.index);
            region.set_unscrubbed(limit);
            if live == 0 {
                state.promotion_region.take_if(|_| is_being_filled);
                regions.free(region);
            } else if is_worthwhile && !is_being_filled {
                regions.set_interest(region, Interest::TRACKED);
                state.cycle.tracked.push((region.index, live));
            }
        }
    }
}

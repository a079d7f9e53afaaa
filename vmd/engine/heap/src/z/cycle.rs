//! The cycle, as a series of short steps and three pauses.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use super::director::Director;
use super::mark::Marking;
use super::relocate::Relocation;
use super::report::{CycleReport, Occupancy};
use super::space::Phase;
use super::{Z, colour, references};
use crate::collector::{Collector, Outcome, Pause, Roots, Stopwatch};
use crate::{
    Cause, CollectionKind, ConcurrentPhase, ConcurrentReport, ConcurrentStep, Heap, HeapSettings, HeapUsage, ObjRef,
    memory,
};

/// How many objects one step marks. Mark end takes one step too, and if that is not enough the marking continues.
const MARK_STEP: usize = 4096;
const REFERENCE_STEP: usize = 2048;
const UNCOMMIT_STEP: usize = 8 << 20;
const IDLE_WAIT: Duration = Duration::from_millis(100);
/// While a thread is stalled, a page with this percentage of garbage is worth emptying.
const STALLED_FRAGMENTATION_LIMIT: f64 = 5.0;

enum Stage {
    Idle,
    AwaitingMarkStart(Cause),
    AwaitingMarkEnd,
    AwaitingRelocateStart,
    Running { phase: ConcurrentPhase, stopwatch: Option<Stopwatch>, working: Duration },
    Ending,
}

fn running(phase: ConcurrentPhase) -> Stage {
    Stage::Running { phase, stopwatch: None, working: Duration::ZERO }
}

pub(super) struct State {
    stage: Stage,
    marking: Marking,
    discovered: [Vec<ObjRef>; 4],
    relocation: Relocation,
    director: Director,
    report: CycleReport,
    taken_at_start: usize,
    fragmentation_limit: f64,
    /// The memory that the heap can have: a limit beyond the machine's is no reason to put off collecting.
    physical_limit: usize,
    /// When idle memory was last measured, and how much of it has yet to go back to the system.
    idle_since: Instant,
    surplus: usize,
}

impl State {
    pub fn new(settings: &HeapSettings) -> State {
        State {
            stage: Stage::Idle,
            marking: Marking::default(),
            discovered: Default::default(),
            relocation: Relocation::default(),
            director: Director::new(settings.z),
            report: CycleReport::new(0, Cause::Warmup, HeapUsage::default(), 0),
            taken_at_start: 0,
            fragmentation_limit: 0.0,
            physical_limit: settings.z.memory.unwrap_or_else(memory::physical_memory) / 10 * 9,
            idle_since: Instant::now(),
            surplus: 0,
        }
    }
}

impl Z {
    pub(super) fn step(&self, heap: &Heap, state: &mut State) -> ConcurrentStep {
        let (pages, now) = (&self.space.pages, Instant::now());
        state.director.sample(now, pages.allocated());
        let (phase, stopwatch, working) = match &mut state.stage {
            Stage::Idle => return self.idle(state),
            Stage::Ending => return self.end(heap, state),
            Stage::Running { phase, stopwatch, working } => {
                (*phase, stopwatch.take().unwrap_or_else(|| Stopwatch::since(now)), *working)
            }
            _ => return ConcurrentStep::NeedsPause,
        };
        let next = self.advance(heap, state, phase);
        let working = working + now.elapsed();
        if let Some(next) = next {
            state.stage = next;
            return ConcurrentStep::Finished(ConcurrentReport { phase, working, times: stopwatch.read() });
        }
        state.stage = Stage::Running { phase, stopwatch: Some(stopwatch), working };
        let frees = matches!(phase, ConcurrentPhase::SelectRelocationSet | ConcurrentPhase::Relocate);
        if frees && self.is_stalled() { ConcurrentStep::Freed } else { ConcurrentStep::Worked }
    }

    fn is_stalled(&self) -> bool {
        !self.space.pages.with_waiters(|waiters| waiters.is_empty())
    }

    fn idle(&self, state: &mut State) -> ConcurrentStep {
        let pages = &self.space.pages;
        let (used, size) = (pages.used(), self.soft_max_size.load(Relaxed).min(state.physical_limit));
        let free = self.settings.max_size.saturating_sub(used);
        let is_starved = pages.with_waiters(|waiters| waiters.need_cycle(free, self.finished_cycles()));
        let urgent = self.request.lock().or(is_starved.then_some(Cause::AllocationStall));
        match urgent.map_or_else(|| state.director.decide(size, pages.page_size(), used, pages.allocated()), Ok) {
            Ok(cause) => {
                state.stage = Stage::AwaitingMarkStart(cause);
                ConcurrentStep::NeedsPause
            }
            Err(alarm) => {
                self.alarm.store(alarm, Relaxed);
                if self.uncommit(state) { ConcurrentStep::Worked } else { ConcurrentStep::Wait(IDLE_WAIT) }
            }
        }
    }

    /// Returns some of the memory that has been free for a whole delay to the system, and tells whether there was any.
    fn uncommit(&self, state: &mut State) -> bool {
        if self.settings.z.uncommit_delay.is_some_and(|delay| state.idle_since.elapsed() >= delay.max(IDLE_WAIT)) {
            (state.idle_since, state.surplus) = (Instant::now(), self.space.pages.take_idle());
        }
        let Some(range) = self.space.pages.shrink(state.surplus.min(UNCOMMIT_STEP)) else {
            state.surplus = 0;
            return false;
        };
        state.surplus = state.surplus.saturating_sub(range.end - range.start);
        // SAFETY: between cycles every mark is clear.
        [&self.space.marks, &self.space.finalizable].iter().for_each(|marks| unsafe { marks.release(range.clone()) });
        true
    }

    /// Does one step of a phase, and returns what follows if that was the last.
    fn advance(&self, heap: &Heap, state: &mut State, phase: ConcurrentPhase) -> Option<Stage> {
        let State { marking, relocation, report, .. } = state;
        let space = &*self.space;
        match phase {
            ConcurrentPhase::Mark | ConcurrentPhase::MarkContinue => {
                marking.trace(space, MARK_STEP).then_some(Stage::AwaitingMarkEnd)
            }
            ConcurrentPhase::MarkFree => {
                marking.free_stacks();
                state.discovered = marking.discovery.take_found();
                (report.encountered, report.discovered) =
                    (marking.encountered, state.discovered.each_ref().map(Vec::len));
                Some(running(ConcurrentPhase::ProcessReferences))
            }
            ConcurrentPhase::ProcessReferences => {
                references::process(space, heap, &mut state.discovered, &mut report.enqueued, REFERENCE_STEP).then(
                    || {
                        space.enter(Phase::Selecting);
                        state.discovered = Default::default();
                        running(ConcurrentPhase::ResetRelocationSet)
                    },
                )
            }
            ConcurrentPhase::ResetRelocationSet => {
                relocation.reset(space);
                Some(running(ConcurrentPhase::SelectRelocationSet))
            }
            ConcurrentPhase::SelectRelocationSet => relocation
                .select(space, state.fragmentation_limit, marking.has_finalizable, report)
                .then_some(Stage::AwaitingRelocateStart),
            ConcurrentPhase::Relocate => relocation.evacuate(space).then_some(Stage::Ending),
            other => unreachable!("ZGC has no phase {other:?}"),
        }
    }

    fn note_occupancy(&self, state: &mut State, moment: usize) {
        // The counters change together under this lock.
        let (usage, taken) = self.space.pages.with_waiters(|_| (self.space.pages.usage(), self.space.pages.taken()));
        let allocated = taken - state.taken_at_start;
        state.report.occupancy[moment] = Occupancy { capacity: usage.capacity, used: usage.used, allocated };
    }

    fn end(&self, heap: &Heap, state: &mut State) -> ConcurrentStep {
        self.note_occupancy(state, 3);
        state.report.extremes = self.space.pages.extremes();
        state.director.record_end(state.report.started.elapsed(), self.space.pages.used());
        state.stage = Stage::Idle;
        heap.used_after_collection.store(state.report.retained(), Relaxed);
        *self.last_cycle.lock() = Some(state.report);
        self.finished_cycles.fetch_add(1, Release);
        ConcurrentStep::CycleFinished
    }

    pub(super) fn pause(&self, pause: &mut Pause, state: &mut State) {
        let (kind, cause, clears_soft) = match state.stage {
            Stage::AwaitingMarkStart(cause) => {
                let cause = self.request.lock().take().unwrap_or(cause);
                (CollectionKind::InitialMark, cause, self.is_stalled() || cause == Cause::MetadataClearSoftReferences)
            }
            Stage::AwaitingMarkEnd => (CollectionKind::Remark, state.report.cause, false),
            Stage::AwaitingRelocateStart => (CollectionKind::RelocateStart, state.report.cause, false),
            _ => return,
        };
        pause.record(kind, cause, clears_soft, |roots| {
            state.stage = match kind {
                CollectionKind::InitialMark => self.mark_start(state, cause, roots),
                CollectionKind::Remark => self.mark_end(state, roots),
                _ => self.relocate_start(state, roots),
            };
            Outcome::default()
        });
    }

    fn mark_start(&self, state: &mut State, cause: Cause, Roots { host, pending, discovery }: Roots) -> Stage {
        let (pages, limit) = (&self.space.pages, self.settings.z.fragmentation_limit);
        let id = self.started_cycles.fetch_add(1, Relaxed);
        self.alarm.store(usize::MAX, Relaxed);
        state.report = CycleReport::new(id, cause, self.usage(), self.soft_max_size.load(Relaxed));
        state.taken_at_start = pages.taken();
        state.fragmentation_limit = if self.is_stalled() { limit.min(STALLED_FRAGMENTATION_LIMIT) } else { limit };
        state.director.record_start(cause, pages.allocated());
        self.note_occupancy(state, 0);

        state.relocation.start_epoch(&self.space);
        colour::start_marking();
        self.space.enter(Phase::Marking);
        state.marking = Marking::default();
        state.marking.discovery = discovery;
        state.marking.add_root(*pending);
        host.visit_strong_roots(CollectionKind::Full, &mut |root| state.marking.add_root(*root));
        running(ConcurrentPhase::Mark)
    }

    fn mark_end(&self, state: &mut State, Roots { host, pending, .. }: Roots) -> Stage {
        let (space, marking) = (&*self.space, &mut state.marking);
        // Roots that were weak at mark start may be strong now, such as those of code that has frames.
        host.visit_strong_roots(CollectionKind::Full, &mut |root| {
            marking.add_root(root.filter(|&object| !space.is_strongly_live(object)));
        });
        if !marking.trace(space, MARK_STEP) || marking.add_unguarded_roots(space, host) {
            return running(ConcurrentPhase::MarkContinue);
        }
        if (self.settings.verify_before_gc || self.settings.verify_after_gc)
            && let Err(problem) = self.audit_marking(host, *pending, &marking.discovery)
        {
            panic!("the audit of a concurrent marking failed: {problem}");
        }
        space.enter(Phase::Clearing);
        host.visit_weak_roots(CollectionKind::Full, &mut |root| *root = root.filter(|&object| space.is_live(object)));
        self.note_occupancy(state, 1);
        running(ConcurrentPhase::MarkFree)
    }

    fn relocate_start(&self, state: &mut State, Roots { host, pending, .. }: Roots) -> Stage {
        self.note_occupancy(state, 2);
        colour::start_relocating();
        self.space.enter(Phase::Relocating);
        let update = &mut |root: &mut Option<ObjRef>| state.relocation.update_root(&self.space, root);
        update(pending);
        host.visit_strong_roots(CollectionKind::Full, update);
        host.visit_weak_roots(CollectionKind::Full, update);
        running(ConcurrentPhase::Relocate)
    }
}

//! The concurrent cycle, as a series of short steps and two pauses.

use std::time::{Duration, Instant};

use super::mark::{Marker, Marking};
use super::{Cms, State};
use crate::access::{Width, with_width};
use crate::audit;
use crate::collector::{Outcome, Pause, Phases, Roots, Stopwatch};
use crate::references::Tracer;
use crate::{Cause, CollectionKind, ConcurrentPhase, ConcurrentReport, ConcurrentStep, Heap};

/// How many objects one step marks, and how much of the space one step precleans. A pause may have to wait for a step.
const MARK_STEP: usize = 2048;
const PRECLEAN_STEP: usize = 256 << 10;
/// An eden with less than this in it is not worth waiting for a young collection to empty.
const SMALL_EDEN: usize = 2 << 20;

pub(super) enum Stage {
    Idle,
    /// Yet to be announced.
    Starting(ConcurrentPhase),
    Running(Progress),
    AwaitingRemark,
}

pub(super) struct Progress {
    phase: ConcurrentPhase,
    stopwatch: Stopwatch,
    working: Duration,
    /// How far into the old generation the current pass of precleaning is.
    precleaned: usize,
    /// How many collections there had been when the phase began.
    collections: u64,
}

impl Stage {
    fn phase(&self) -> Option<ConcurrentPhase> {
        match *self {
            Stage::Starting(phase) | Stage::Running(Progress { phase, .. }) => Some(phase),
            Stage::Idle | Stage::AwaitingRemark => None,
        }
    }

    pub fn is_marking(&self) -> bool {
        self.is_collecting() && self.phase() != Some(ConcurrentPhase::Sweep)
    }

    /// Whether the cycle has yet to free all that it will.
    pub fn is_collecting(&self) -> bool {
        !matches!(self, Stage::Idle) && self.phase() != Some(ConcurrentPhase::Reset)
    }
}

/// What came of a step within a phase.
enum Advance {
    More,
    Rest,
    To(Stage),
}

impl Cms {
    pub(super) fn step(&self, heap: &Heap, state: &mut State) -> ConcurrentStep {
        let mut progress = match std::mem::replace(&mut state.stage, Stage::Idle) {
            Stage::Idle if self.is_due(state) => return ConcurrentStep::NeedsPause,
            Stage::Idle => return ConcurrentStep::Wait(state.trigger.patience()),
            Stage::AwaitingRemark => {
                state.stage = Stage::AwaitingRemark;
                return ConcurrentStep::NeedsPause;
            }
            Stage::Starting(phase) => {
                let (stopwatch, collections) = (Stopwatch::since(Instant::now()), heap.collections());
                state.stage =
                    Stage::Running(Progress { phase, stopwatch, working: Duration::ZERO, precleaned: 0, collections });
                return ConcurrentStep::Started(phase);
            }
            Stage::Running(progress) => progress,
        };
        let started = Instant::now();
        let advance = with_width!(W => self.advance::<W>(heap, state, &mut progress));
        progress.working += started.elapsed();
        let step = match advance {
            Advance::More => ConcurrentStep::Worked,
            Advance::Rest => ConcurrentStep::Wait(state.trigger.options.abortable_preclean_wait),
            Advance::To(next) => {
                state.stage = next;
                let Progress { phase, working, stopwatch, .. } = progress;
                return ConcurrentStep::Finished(ConcurrentReport { phase, working, times: stopwatch.read() });
            }
        };
        state.stage = Stage::Running(progress);
        step
    }

    fn is_due(&self, state: &State) -> bool {
        state.trigger.is_due(&self.heap.usage().old, state.policy.expected_promotion())
    }

    fn advance<W: Width>(&self, heap: &Heap, state: &mut State, progress: &mut Progress) -> Advance {
        let mut marker = Marker::<W>::new(&self.heap, &mut state.marking);
        match progress.phase {
            ConcurrentPhase::Sweep if self.heap.sweep_step() => {
                self.grow_after_sweep(heap);
                Advance::To(Stage::Starting(ConcurrentPhase::Reset))
            }
            ConcurrentPhase::Sweep => Advance::More,
            ConcurrentPhase::Reset => {
                self.clear_marking(state);
                state.trigger.record_end(true);
                state.finished_cycles = state.started_cycles;
                state.sweeps_in_a_row = 0;
                Advance::To(Stage::Idle)
            }
            _ if !marker.trace(MARK_STEP) => Advance::More,
            ConcurrentPhase::Mark => Advance::To(Stage::Starting(ConcurrentPhase::Preclean)),
            ConcurrentPhase::Preclean | ConcurrentPhase::AbortablePreclean => {
                let old = self.heap.generations.old.used_range();
                let start = old.start + progress.precleaned;
                if start >= old.end {
                    return self.after_precleaning(heap, state, progress);
                }
                marker.rescan(&self.modified, start..old.end.min(start + PRECLEAN_STEP));
                progress.precleaned += PRECLEAN_STEP;
                Advance::More
            }
            other => unreachable!("CMS has no phase {other:?}"),
        }
    }

    /// The remark walks eden, so it is best put off until a young collection has emptied that.
    fn after_precleaning(&self, heap: &Heap, state: &State, progress: &mut Progress) -> Advance {
        let (usage, options) = (self.heap.usage(), &self.settings.cms);
        let can_wait = usage.eden.used > SMALL_EDEN
            && !options.scavenge_before_remark
            && state.awaited_cycle <= state.finished_cycles
            && usage.old.max - usage.old.used > 2 * state.policy.expected_promotion();
        if !can_wait {
            Advance::To(Stage::AwaitingRemark)
        } else if progress.phase == ConcurrentPhase::Preclean {
            Advance::To(Stage::Starting(ConcurrentPhase::AbortablePreclean))
        } else if heap.collections() != progress.collections
            || progress.stopwatch.read().real >= options.max_abortable_preclean_time
        {
            Advance::To(Stage::AwaitingRemark)
        } else {
            progress.precleaned = 0;
            Advance::Rest
        }
    }

    pub(super) fn grow_after_sweep(&self, heap: &Heap) {
        let old = self.heap.usage().old;
        self.heap.generations.old.grow_to((old.used * 100).checked_div(100 - heap.free_ratios().0).unwrap_or(old.max));
    }

    pub(super) fn clear_marking(&self, state: &mut State) {
        state.marking = Marking::default();
        self.modified.clear();
        // SAFETY: no sweep is under way, and markings hold the lock on `state`.
        unsafe { self.heap.marks.clear_shared() };
    }

    pub(super) fn pause(&self, pause: &mut Pause, state: &mut State) {
        if matches!(state.stage, Stage::Idle) && self.is_due(state) {
            // A cycle that stands for `System.gc()` must not take eden's garbage for roots.
            let is_awaited = state.awaited_cycle > state.finished_cycles;
            if is_awaited && !self.empty_eden(pause, state, Cause::SystemGc) {
                self.compact(pause, state, Cause::SystemGc, false, 0);
            }
            pause.record(CollectionKind::InitialMark, Cause::CmsInitialMark, false, |roots| {
                state.trigger.record_start();
                state.started_cycles += 1;
                state.marking.discovery = roots.discovery;
                let kind = self.root_kind();
                with_width!(W => Marker::<W>::new(&self.heap, &mut state.marking).scan_roots(roots.host, kind, *roots.pending));
                state.stage = Stage::Starting(ConcurrentPhase::Mark);
                self.report(state, Outcome::default())
            });
        } else if matches!(state.stage, Stage::AwaitingRemark) {
            let scavenges = self.settings.cms.scavenge_before_remark && self.young_collection_is_safe(state);
            if scavenges && !self.collect_young(pause, state, Cause::CmsFinalRemark) {
                return self.compact(pause, state, Cause::AllocationFailure, false, 0);
            }
            pause.record(CollectionKind::Remark, Cause::CmsFinalRemark, false, |roots| {
                let outcome = with_width!(W => self.remark::<W>(&mut state.marking, roots));
                state.stage = Stage::Starting(ConcurrentPhase::Sweep);
                self.report(state, outcome)
            });
        }
    }

    /// A young collection's roots include every class.
    fn root_kind(&self) -> CollectionKind {
        if self.settings.cms.class_unloading_enabled { CollectionKind::Full } else { CollectionKind::Young }
    }

    fn remark<W: Width>(&self, marking: &mut Marking, Roots { host, pending, .. }: Roots) -> Outcome {
        let (mut phases, kind) = (Phases::start(), self.root_kind());
        let mut marker = Marker::<W>::new(&self.heap, marking);
        marker.rescan(&self.modified, self.heap.generations.old.used_range());
        marker.scan_roots(host, kind, *pending);
        marker.trace(usize::MAX);
        if (self.settings.verify_before_gc || self.settings.verify_after_gc)
            && let Err(problem) = audit::check::<W>(
                |it| self.heap.generations.is_young(it.address()) || self.heap.marks.get(it.address()),
                host,
                kind,
                *pending,
                marker.discovery(),
            )
        {
            panic!("the audit of a concurrent marking failed: {problem}");
        }
        phases.finish("Rescan");
        let enqueued_references = marker.process_references(pending);
        phases.finish("Reference Processing");
        host.visit_weak_roots(kind, &mut |root| *root = root.and_then(|object| marker.survivor(object)));
        self.heap.start_sweep();
        phases.finish("Weak Processing");
        Outcome { phases: phases.finished, enqueued_references, ..Outcome::default() }
    }
}

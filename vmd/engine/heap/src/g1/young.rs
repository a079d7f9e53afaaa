//! An evacuation pause: of all young regions, and in a mixed collection of some old ones too.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::evacuate::{self, Destination};
use super::policy::Evacuated;
use super::regions::{Region, RegionRole::*};
use super::remembered::Interest;
use super::{G1, State, failure};
use crate::access::{Width, with_width};
use crate::collector::{Outcome, Pause, Phases, Roots};
use crate::layout::{CARD_SIZE, MIN_OBJECT_SIZE};
use crate::{Cause, EvacuationKind, ShapeKind};

/// A humongous array that more than this much of the old regions may point to is left for a marking to judge.
const EAGER_RECLAIM_LIMIT: usize = 64 * CARD_SIZE;

impl G1 {
    pub(super) fn collect_young(&self, pause: &mut Pause, state: &mut State, cause: Cause) {
        let is_requested = state.cycle.requested.is_some();
        let kind = if state.cycle.is_idle() && (is_requested || state.policy.wants_marking) {
            state.candidates.abandon(&self.regions);
            EvacuationKind::ConcurrentStart
        } else {
            state.candidates.next_evacuation()
        };
        pause.record_evacuation(kind, cause, |roots| with_width!(W => self.evacuate::<W>(state, kind, roots)));
    }

    fn evacuate<W: Width>(&self, state: &mut State, kind: EvacuationKind, roots: Roots) -> Outcome {
        let (regions, started, mut phases) = (&*self.regions, Instant::now(), Phases::start());
        let Roots { host, pending, discovery } = roots;
        state.cycle.finish_root_regions::<W>(regions);
        let collected = [regions.eden_used(), self.survivor_bytes.load(Relaxed)];
        regions.retire_eden();
        let old = match kind {
            EvacuationKind::Mixed => state.candidates.take(&state.policy, regions, collected),
            _ => Vec::new(),
        };
        let mut condemned = Vec::new();
        for (chosen, interest) in [
            (regions.with_role(Eden).collect(), Interest::CONDEMNED_EDEN),
            (regions.with_role(Survivor).collect(), Interest::CONDEMNED_SURVIVOR),
            (old.iter().map(|&index| &regions.all[index]).collect::<Vec<_>>(), Interest::CONDEMNED_OLD),
        ] {
            chosen.iter().for_each(|region| regions.set_interest(region, interest));
            condemned.extend(chosen);
        }
        let presumed_dead = self.presume_humongous_dead(state);
        let promotion_region = state.promotion_region.take().and_then(|index| self.pad_to_card(&regions.all[index]));
        phases.finish("Pre Evacuate Collection Set");

        let with_sets = old.iter().map(|&index| &regions.all[index]).chain(presumed_dead.iter().copied());
        let with_sets: Vec<_> = with_sets.collect();
        if old.is_empty() {
            with_sets.iter().for_each(|region| regions.merge_remembered(region));
        } else {
            self.gang.for_each(&with_sets, |region| regions.merge_remembered(region));
        }
        let settled = regions.settled_ranges();
        phases.finish("Merge Heap Roots");

        let survivor = Destination::new(regions, Survivor, None, self.survivor_limit.load(Relaxed));
        let tenured = Destination::new(regions, Old, promotion_region, usize::MAX);
        // A cycle takes all survivors for alive, and one that is asked for should judge their classes and referents too.
        let promotes_all = kind == EvacuationKind::ConcurrentStart
            && state.cycle.requested.is_some_and(|cause| cause != Cause::G1Humongous);
        let threshold = if promotes_all { 0 } else { state.policy.tenuring.tenuring_threshold };
        let copying = Instant::now();
        let roots = Roots { host: &mut *host, pending: &mut *pending, discovery: discovery.fork() };
        let mut tally = evacuate::run::<W>(&self.gang, roots, [&survivor, &tenured], threshold, &settled);
        let copying = copying.elapsed();
        state.promotion_region = tenured.last_region().map(|region| region.index);
        phases.finish("Evacuate Collection Set");

        let evacuation_failed = !tally.failed_regions.is_empty();
        if evacuation_failed {
            failure::keep_regions::<W>(regions, &self.gang, &mut tally);
        }
        for region in condemned.into_iter().chain(presumed_dead) {
            match regions.interest(region.bottom()) {
                Interest::PRESUMED_DEAD => {
                    region.humongous_object().into_iter().for_each(|it| regions.free_humongous(it))
                }
                interest if interest.is_condemned() => regions.free(region),
                _ => {}
            }
        }
        if kind == EvacuationKind::ConcurrentStart {
            self.start_cycle::<W>(state, Roots { host, pending, discovery });
        }
        self.count_used_bytes();
        let evacuated = Evacuated { kind, started, copying, collected, tally: &tally };
        state.policy.record(&self.settings, regions, &evacuated, self.survivor_limit.load(Relaxed));
        self.plan_next_collection(state);
        phases.finish("Post Evacuate Collection Set");
        let outcome = Outcome {
            phases: phases.finished,
            promoted_bytes: tally.promoted_bytes,
            evacuation_failed,
            workers: tally.workers,
            enqueued_references: tally.enqueued_references,
            ..Outcome::default()
        };
        self.report(state, outcome)
    }

    /// Returns the first regions of the humongous arrays that this pause can free if it meets no reference to them.
    fn presume_humongous_dead(&self, state: &State) -> Vec<&Region> {
        let (regions, mut presumed_dead) = (&*self.regions, Vec::new());
        for region in regions.with_role(Humongous).filter(|it| regions.interest(it.bottom()) == Interest::TRACKED) {
            let can_go = match region.humongous_start().map(|object| object.shape().kind()) {
                Some(ShapeKind::PrimitiveArray) => true,
                // A cycle may have yet to read its elements.
                Some(ShapeKind::ObjectArray) => state.cycle.is_idle(),
                _ => false,
            };
            if region.remembered.lock().distinct_bytes(regions) > EAGER_RECLAIM_LIMIT {
                regions.untrack(region);
            } else if can_go {
                regions.set_interest(region, Interest::PRESUMED_DEAD);
                presumed_dead.push(region);
            }
        }
        presumed_dead
    }

    /// Promoted objects must not share a card with older ones, which another thread may be cleaning and scanning.
    fn pad_to_card<'a>(&self, region: &'a Region) -> Option<&'a Region> {
        let top = region.space.top().as_usize();
        if !top.is_multiple_of(CARD_SIZE) {
            let bytes = (top + MIN_OBJECT_SIZE).next_multiple_of(CARD_SIZE) - top;
            let padding = region.space.claim(bytes, bytes)?;
            // SAFETY: it was just claimed.
            unsafe { self.regions.fill_old(&padding) };
        }
        Some(region)
    }
}

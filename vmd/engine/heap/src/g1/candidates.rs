//! The old regions that a marking found worth evacuating, and which of them each mixed collection takes.

use super::policy::{Policy, work_of};
use super::regions::{RegionRole, Regions};
use crate::EvacuationKind;

/// A region with more than this percentage alive is not worth evacuating.
pub(super) const LIVE_THRESHOLD_PERCENT: usize = 85;
/// The garbage that is most costly to reclaim is left, up to this percentage of the heap.
pub(super) const WASTE_PERCENT: usize = 5;
/// Whatever the pause goal, this many mixed collections take all candidates.
const MIXED_COUNT_TARGET: usize = 8;
/// One takes no more than this percentage of the heap beyond that.
const MAX_PERCENT_AT_ONCE: usize = 10;

pub(super) struct Candidate {
    pub region: usize,
    pub live_bytes: usize,
    work: usize,
}

#[derive(Default)]
pub(super) struct Candidates {
    /// The most garbage for the least work comes last.
    list: Vec<Candidate>,
    least_at_once: usize,
    /// The pause that the program was already filling eden for has passed.
    is_prepared: bool,
}

impl Candidates {
    /// `tracked` are regions with their living bytes. Stops tracking those that it leaves out.
    pub fn choose(regions: &Regions, tracked: &[(usize, usize)]) -> Candidates {
        let candidate = |&(region, live_bytes): &(usize, usize)| {
            let scanned = regions.all[region].remembered.lock().covered_bytes(regions);
            Candidate { region, live_bytes, work: work_of(live_bytes, scanned) }
        };
        let garbage = |candidate: &Candidate| regions.size() - candidate.live_bytes;
        let efficiency = |candidate: &Candidate| garbage(candidate) as f64 / (candidate.work + 1) as f64;
        let mut list: Vec<_> = tracked.iter().map(candidate).collect();
        list.sort_by(|one, other| efficiency(one).total_cmp(&efficiency(other)));
        let mut allowance = Some(regions.capacity() * regions.size() * WASTE_PERCENT / 100);
        list.retain(|candidate| {
            allowance = allowance.and_then(|bytes| bytes.checked_sub(garbage(candidate)));
            allowance.inspect(|_| regions.untrack(&regions.all[candidate.region])).is_none()
        });
        Candidates { least_at_once: list.len().div_ceil(MIXED_COUNT_TARGET), list, is_prepared: false }
    }

    pub fn abandon(&mut self, regions: &Regions) {
        self.list.drain(..).for_each(|candidate| regions.untrack(&regions.all[candidate.region]));
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn next_evacuation(&mut self) -> EvacuationKind {
        match std::mem::replace(&mut self.is_prepared, true) {
            _ if self.list.is_empty() => EvacuationKind::Normal,
            false => EvacuationKind::PrepareMixed,
            true => EvacuationKind::Mixed,
        }
    }

    /// The living bytes and the work of the regions that the next mixed collection takes at least.
    pub fn next_minimum(&self) -> (usize, usize) {
        let next = self.list.iter().rev().take(self.least_at_once);
        next.fold((0, 0), |(live, work), candidate| (live + candidate.live_bytes, work + candidate.work))
    }

    /// As many regions as fit the pause goal and the free space, beside `young` bytes of eden and survivors.
    pub fn take(&mut self, policy: &Policy, regions: &Regions, young: [usize; 2]) -> Vec<usize> {
        let most = self.least_at_once.max(regions.capacity() * MAX_PERCENT_AT_ONCE / 100);
        let mut work = policy.affordable_work() - policy.young_work(young);
        let mut room = (regions.count(RegionRole::Free) * regions.size()) as f64 - policy.young_survivors(young);
        let mut taken = Vec::new();
        while let Some(candidate) = self.list.pop_if(|next| {
            (work, room) = (work - next.work as f64, room - next.live_bytes as f64);
            taken.is_empty() || room > 0.0 && (taken.len() < self.least_at_once || taken.len() < most && work > 0.0)
        }) {
            taken.push(candidate.region);
        }
        taken
    }
}

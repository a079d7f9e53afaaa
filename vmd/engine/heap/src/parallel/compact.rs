//! The full collection on several threads: sliding compaction, by regions.
//!
//! 1. All threads [`mark`].
//! 2. The leader makes the [`Plan`], cuts the spaces into regions between objects, and adjusts the roots.
//! 3. Threads claim regions in order. A thread corrects the slots of a region's objects where they lie, which needs
//!    only the plan and is most of the work. Then it waits until the regions at its destination have been vacated,
//!    and moves the objects there in runs.
//!
//! A region lands only on itself and on earlier ones, which are claimed already, so the waits end.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::mark::{self, REGION_SIZE};
use crate::access::Width;
use crate::collector::{Outcome, Phases, Roots};
use crate::gang::{Gang, wait_until};
use crate::generational::Generations;
use crate::generational::plan::{Plan, Tables};
use crate::{Address, scan};

struct Region {
    /// The index of its space in the plan.
    space: usize,
    /// Starts with a living object, and cuts through none.
    range: Range<Address>,
    /// Released by the thread that moved the contents, and acquired by those that overwrite them.
    vacated: AtomicBool,
}

pub(super) fn run<W: Width>(generations: &Generations, gang: &Gang, tables: &mut Tables, roots: Roots) -> Outcome {
    let Roots { host, pending, discovery } = roots;
    let mut phases = Phases::start();
    let marked = mark::run::<W>(gang, &tables.live, host, pending, discovery);
    phases.finish("Marking Phase");
    let plan = Plan::new(generations, tables);
    let regions = cut_into_regions(&plan, marked.straddlers);
    phases.finish("Summary Phase");
    plan.adjust_roots(host, pending);
    phases.finish("Adjust Roots");
    generations.cards.clear();
    gang.for_each(&regions, |region| compact_region::<W>(&plan, &regions, region));
    phases.finish("Compaction Phase");
    let promoted_bytes = plan.finish();
    tables.clear();
    phases.finish("Post Compact");
    Outcome {
        phases: phases.finished,
        promoted_bytes,
        enqueued_references: marked.enqueued_references,
        workers: marked.workers,
        ..Outcome::default()
    }
}

/// Leaves out the regions with nothing alive.
fn cut_into_regions(plan: &Plan, mut straddlers: Vec<Range<Address>>) -> Vec<Region> {
    straddlers.sort_unstable_by_key(|object| object.start);
    let mut regions = Vec::new();
    for (index, space) in plan.spaces.into_iter().enumerate() {
        let top = space.top();
        let mut start = plan.live().find(true, space.bottom(), top);
        while start < top {
            let boundary = Address::new((start.as_usize() + 1).next_multiple_of(REGION_SIZE)).min(top);
            let before = &straddlers[..straddlers.partition_point(|object| object.start < boundary)];
            let end = before.last().map_or(boundary, |object| object.end.max(boundary));
            regions.push(Region { space: index, range: start..end, vacated: AtomicBool::new(false) });
            start = plan.live().find(true, end, top);
        }
    }
    regions
}

fn compact_region<W: Width>(plan: &Plan, regions: &[Region], region: &Region) {
    let first = plan.position(region.range.start);
    let mut last = first;
    plan.for_each_live(region.range.start, region.range.end, |object, size| {
        let target = plan.address_at(last);
        plan.adjust_slots::<W>(object, target);
        if target != object.address() {
            plan.record_move(target, size);
        }
        last += size;
    });

    // The objects go to several spaces if one fills up on the way.
    let (mut position, mut source) = (first, region.range.start);
    for (space, end) in plan.ends.into_iter().enumerate() {
        if position < end.min(last) {
            let start = plan.address_at(position);
            let destination = start..start + (end.min(last) - position);
            await_vacancy(regions, region, space, &destination);
            source = slide(plan, source..region.range.end, destination);
            position = end.min(last);
        }
    }
    region.vacated.store(true, Release);
}

fn await_vacancy(regions: &[Region], mover: &Region, space: usize, destination: &Range<Address>) {
    let first = regions.partition_point(|region| (region.space, region.range.end) <= (space, destination.start));
    let is_in_the_way = |region: &&Region| {
        region.space == space && region.range.start < destination.end && !std::ptr::eq(*region, mover)
    };
    for region in regions[first..].iter().take_while(is_in_the_way) {
        wait_until(|| region.vacated.load(Acquire));
    }
}

/// Fills `destination` with the first living objects of `source`, and returns where the last of them ended.
fn slide(plan: &Plan, source: Range<Address>, destination: Range<Address>) -> Address {
    let mut target = destination.start;
    for run in plan.live().runs(true, source.clone()) {
        let bytes = (run.end - run.start).min(destination.end - target);
        if target != run.start {
            // SAFETY: the destination is vacant, or is a lower part of this same region. A run is whole objects.
            unsafe { scan::move_object(run.start, target, bytes) };
        }
        target += bytes;
        if target == destination.end {
            return run.start + bytes;
        }
    }
    unreachable!("{source:?} has too little alive to fill {destination:?}")
}

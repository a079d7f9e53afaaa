//! The full collection: the parallel [`mark`], and then sliding compaction within chains of regions.
//!
//! The regions are dealt out to one chain for each thread, so that each chain ends up at the bottom of the heap. No
//! object may cross a region's end, so the living objects of a region go to at most two others. As in the generational
//! [plan](crate::generational::plan), an object's new address follows from counting marked bits, and no header changes.
//!
//! Humongous objects stay where they are, except in a *thorough* collection. That has one chain, and leaves all free
//! regions in one run.

use std::ops::Range;

use parking_lot::Mutex;

use super::regions::{Region, RegionRole, Regions};
use crate::access::Width;
use crate::bitmap::BLOCK_SIZE;
use crate::collector::{Outcome, Phases, Roots};
use crate::gang::Gang;
use crate::parallel::mark;
use crate::{Address, ObjRef, forwarding, scan};

/// Each chain leaves a region partly filled, so it has to be worth this many.
const MIN_REGIONS_PER_CHAIN: usize = 16;
/// Filling less than this fraction of a region is no reason to move everything behind it.
const IGNORED_ROOM_FRACTION: usize = 64;

/// Where the living objects of one region go.
#[derive(Default)]
struct Route {
    /// The objects below this stay where they are.
    dense_end: Address,
    /// The first `first_bytes` of them go to `first`, and the rest to `second`.
    first: Address,
    first_bytes: usize,
    second: Address,
    /// For each block, the living bytes of the region before it.
    offsets: Vec<u32>,
}

/// What the regions hold afterwards.
#[derive(Default)]
struct Layout {
    /// The end of the objects in each old region.
    tops: Vec<Address>,
    /// The humongous objects that have moved.
    humongous: Vec<Range<Address>>,
}

struct Plan<'a> {
    regions: &'a Regions,
    /// For each region.
    routes: Vec<Route>,
}

pub(super) fn run<W: Width>(regions: &Regions, gang: &Gang, roots: Roots, is_thorough: bool) -> Outcome {
    let Roots { host, pending, discovery } = roots;
    let mut phases = Phases::start();
    let marked = mark::run::<W>(gang, &regions.marks, host, pending, discovery);
    phases.finish("Mark live objects");

    let humongous = regions.all.iter().filter_map(Region::humongous_start);
    let (mut staying, dead): (Vec<_>, Vec<_>) = humongous.partition(|object| regions.marks.get(object.address()));
    dead.into_iter().for_each(|object| regions.free_humongous(object));
    let count = if is_thorough { 1 } else { (regions.in_use() / MIN_REGIONS_PER_CHAIN).clamp(1, gang.size()) };
    let movable: Vec<_> = regions.all.iter().filter(|it| is_thorough || it.role() != RegionRole::Humongous).collect();
    let chains: Vec<Vec<_>> = (0..count).map(|at| movable.iter().copied().skip(at).step_by(count).collect()).collect();
    staying.retain(|_| !is_thorough);
    let stays = |region: &Region| Route { dense_end: region.space.end(), ..Route::default() };
    let planned = Mutex::new((regions.all.iter().map(stays).collect::<Vec<_>>(), Vec::new()));
    gang.for_each(&chains, |chain| {
        let (routes, layout) = plan_chain(regions, chain, is_thorough);
        let (all_routes, layouts) = &mut *planned.lock();
        routes.into_iter().for_each(|(index, route)| all_routes[index] = route);
        layouts.push(layout);
    });
    let (routes, layouts) = planned.into_inner();
    let plan = Plan { regions, routes };
    phases.finish("Prepare for compaction");

    forwarding::adjust_roots(host, pending, |object| plan.forward(object));
    gang.for_each(&staying, |&object| plan.adjust_slots::<W>(object));
    phases.finish("Adjust pointers");

    gang.for_each(&chains, |chain| chain.iter().for_each(|region| plan.compact::<W>(region)));
    movable.iter().filter(|region| region.role() != RegionRole::Free).for_each(|region| regions.free(region));
    layouts.iter().for_each(|layout| layout.apply(regions));
    // Their sets name cards that have moved. The next marking finds those that die.
    staying.iter().for_each(|object| regions.untrack(regions.at(object.address())));
    // SAFETY: the gang has finished, and no cycle is under way.
    unsafe { regions.marks.clear_shared() };
    phases.finish("Compact heap");
    let mark::Marked { enqueued_references, workers, .. } = marked;
    Outcome { phases: phases.finished, enqueued_references, workers, ..Outcome::default() }
}

/// Each region takes at most one more of the chain to fill, so nothing lands on a region that has yet to move.
fn plan_chain(regions: &Regions, chain: &[&Region], is_thorough: bool) -> (Vec<(usize, Route)>, Layout) {
    let (mut routes, mut layout) = (Vec::new(), Layout::default());
    let (mut filled, mut room) = (0, Range::<Address>::default());
    for region in chain {
        let used = region.space.used_range();
        if region.role() == RegionRole::Humongous {
            if let Some(size) = region.humongous_start().map(ObjRef::size) {
                let first = chain[filled].bottom();
                filled += size.div_ceil(regions.size());
                layout.humongous.push(first..first + size);
                routes.push((region.index, Route { first, first_bytes: size, offsets: vec![0], ..Route::default() }));
            }
            continue;
        }
        let mut live = 0;
        let count_block = |offset: usize| {
            let before = live as u32;
            live += regions.marks.set_in_block(used.start + offset);
            before
        };
        let offsets = (0..region.space.used()).step_by(BLOCK_SIZE).map(count_block).collect();
        if live == 0 {
            continue;
        }
        let (spare, could_stay) = (room.end - room.start, chain[filled].index == region.index);
        let first_bytes = match live <= spare {
            true => live,
            false if could_stay && !is_thorough && spare < regions.size() / IGNORED_ROOM_FRACTION => 0,
            false => whole_objects_within(regions, used.clone(), spare),
        };
        let mut route = Route { first: room.start, first_bytes, offsets, ..Route::default() };
        room.start += first_bytes;
        if first_bytes < live {
            layout.tops.extend((room.start != Address::NULL).then_some(room.start));
            route.second = chain[filled].bottom();
            room = route.second + (live - first_bytes)..route.second + regions.size();
            filled += 1;
            if could_stay && first_bytes == 0 {
                route.dense_end = regions.marks.find(false, used.start, used.end);
            }
        }
        routes.push((region.index, route));
    }
    layout.tops.extend((room.start != Address::NULL).then_some(room.start));
    (routes, layout)
}

/// The bytes of as many of the first living objects of `range` as fit in `room`.
fn whole_objects_within(regions: &Regions, range: Range<Address>, room: usize) -> usize {
    let mut taken = 0;
    for run in regions.marks.runs(true, range) {
        if taken + (run.end - run.start) > room {
            let mut at = run.start;
            // SAFETY: a run of marked words is whole objects, and this one has one that does not fit.
            while let size = unsafe { ObjRef::from_address(at) }.size()
                && taken + size <= room
            {
                (at, taken) = (at + size, taken + size);
            }
            break;
        }
        taken += run.end - run.start;
    }
    taken
}

impl Layout {
    fn apply(&self, regions: &Regions) {
        for &top in &self.tops {
            let region = regions.at(top - 1);
            regions.assign(region, RegionRole::Old);
            region.space.set_top(top);
        }
        for object in &self.humongous {
            let size = object.end - object.start;
            regions.assign_humongous(object.start, size);
            regions.span(object.start, size).for_each(|(region, share)| region.space.set_top(region.bottom() + share));
        }
    }
}

impl Plan<'_> {
    #[inline(always)]
    fn forward(&self, object: ObjRef) -> ObjRef {
        let (address, regions) = (object.address(), self.regions);
        let route = &self.routes[regions.grid.index(address)];
        if address < route.dense_end {
            return object;
        }
        let block = (address.as_usize() & (regions.size() - 1)) / BLOCK_SIZE;
        let offset = route.offsets[block] as usize + regions.marks.set_in_block_before(address);
        let target =
            if offset < route.first_bytes { route.first + offset } else { route.second + (offset - route.first_bytes) };
        // SAFETY: the object will be there before anyone follows the result.
        unsafe { ObjRef::from_address(target) }
    }

    #[inline(always)]
    fn adjust_slots<W: Width>(&self, object: ObjRef) {
        scan::for_each_slot::<W>(object, |slot| {
            if let Some((target, moved)) = slot.get::<W>().map(|target| (target, self.forward(target)))
                && moved != target
            {
                slot.set::<W>(Some(moved));
            }
        });
    }

    fn compact<W: Width>(&self, region: &Region) {
        let is_humongous = region.role() == RegionRole::Humongous;
        let relocate = |object: ObjRef| {
            let (target, size) = (self.forward(object).address(), object.size());
            self.adjust_slots::<W>(object);
            if target != object.address() {
                // SAFETY: the target is lower, and what was there has moved already.
                unsafe { scan::move_object(object.address(), target, size) };
            }
            if !is_humongous {
                self.regions.starts.record(target, size);
            }
        };
        if is_humongous {
            return region.humongous_start().into_iter().for_each(relocate);
        }
        // SAFETY: a run of marked words is whole objects, and the walk reads each one's size before it moves.
        self.regions.marks.runs(true, region.space.used_range()).for_each(|run| unsafe { scan::walk(run, relocate) });
    }
}

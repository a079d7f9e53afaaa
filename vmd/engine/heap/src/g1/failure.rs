//! Evacuation failure: a condemned region in which objects had to stay becomes an old region.

use std::sync::atomic::Ordering::Relaxed;

use super::evacuate::Tally;
use super::regions::{Region, RegionRole, Regions};
use crate::access::Width;
use crate::forwarding::SELF_FORWARDED;
use crate::gang::Gang;
use crate::scan;

pub(super) fn keep_regions<W: Width>(regions: &Regions, gang: &Gang, tally: &mut Tally) {
    tally.failed_regions.sort_unstable();
    tally.failed_regions.dedup();
    let kept: Vec<_> = tally.failed_regions.iter().map(|&index| &regions.all[index]).collect();
    kept.iter().for_each(|region| regions.assign(region, RegionRole::Old));
    gang.for_each(&kept, |region| repair::<W>(regions, region));
    for &(object, lock) in &tally.displaced_locks {
        object.lock_word().store(lock, Relaxed);
    }
}

/// Turns what has died or moved into fillers, and records what stays as any old object would be.
fn repair<W: Width>(regions: &Regions, region: &Region) {
    let mut kept_to = region.bottom();
    let visit = |object: crate::ObjRef| {
        if object.lock_word().load(Relaxed) != SELF_FORWARDED {
            return;
        }
        if kept_to < object.address() {
            // SAFETY: the walk has passed these objects, and nothing alive points to them.
            unsafe { regions.fill_old(&(kept_to..object.address())) };
        }
        kept_to = object.field(object.size());
        object.lock_word().store(0, Relaxed);
        regions.starts.record(object.address(), object.size());
        scan::for_each_slot::<W>(object, |slot| _ = slot.get::<W>().inspect(|&target| regions.remember(slot, target)));
    };
    // SAFETY: buffers are retired, condemned old regions are scrubbed, and forwarding leaves sizes alone.
    unsafe { scan::walk(region.space.used_range(), visit) };
    region.space.set_top(kept_to);
}

//! The concurrent pass over the old regions that follows a marking. It *scrubs* them, which turns dead objects into
//! fillers, and fills the remembered sets of the regions that mixed collections may take.
//!
//! A slot that the program writes meanwhile has a dirty card, and a pause remembers the slots of what it promotes.

use std::ops::Range;

use super::regions::Regions;
use super::remembered::Interest;
use crate::Address;
use crate::access::Width;
use crate::gang::Gang;
use crate::layout::OBJECT_ALIGNMENT;

/// How much each thread covers in one step.
const PIECE_SIZE: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Rebuild {
    pieces: Vec<Range<Address>>,
    fills_sets: bool,
}

impl Rebuild {
    /// The world is stopped.
    pub fn new(regions: &Regions, fills_sets: bool) -> Rebuild {
        let cut = |range: Range<Address>| {
            let starts = (0..range.end - range.start).step_by(PIECE_SIZE).map(move |offset| range.start + offset);
            starts.map(move |start| start..range.end.min(start + PIECE_SIZE))
        };
        Rebuild { pieces: regions.settled_ranges().into_iter().flat_map(cut).collect(), fills_sets }
    }

    /// Returns whether nothing is left to do.
    pub fn step<W: Width>(&mut self, regions: &Regions, gang: &Gang) -> bool {
        let pieces = self.pieces.split_off(self.pieces.len().saturating_sub(gang.size()));
        gang.for_each(&pieces, |piece| {
            scrub(regions, piece);
            if self.fills_sets {
                regions.for_each_slot_in::<W>(piece, |slot| {
                    // Other interests are the card table's business, and eden changes under this thread.
                    let target =
                        slot.get::<W>().filter(|target| regions.interest(target.address()) == Interest::TRACKED);
                    target.inspect(|&target| regions.add_to_set(slot, target));
                });
            }
        });
        self.pieces.is_empty()
    }
}

/// Fills the dead stretches that start in the piece.
fn scrub(regions: &Regions, piece: &Range<Address>) {
    let (region, marks) = (regions.at(piece.start), &regions.marks);
    let (limit, mut at) = (region.unscrubbed(), piece.start);
    let end = limit.min(piece.end);
    if at < end && at > region.bottom() && !marks.get(at - OBJECT_ALIGNMENT) {
        at = marks.find(true, at, end);
    }
    while let start = marks.find(false, at, end)
        && start < end
    {
        at = marks.find(true, start, limit);
        // SAFETY: these are whole objects, which the marking found dead. Other threads skip them by the marks.
        unsafe { regions.fill_old(&(start..at)) };
    }
}

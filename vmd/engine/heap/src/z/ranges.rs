//! Sets of free addresses.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Address, memory};

/// A zone becomes part of core files in steps of this size, so that a vast reservation does not.
const DUMP_STEP: usize = 16 << 20;

/// Starts and lengths, with neighbours joined.
#[derive(Default)]
struct Ranges(BTreeMap<Address, usize>);

impl Ranges {
    fn add(&mut self, start: Address, bytes: usize) {
        let length = bytes + self.0.remove(&(start + bytes)).unwrap_or(0);
        match self.0.range_mut(..start).next_back().filter(|(before, size)| **before + **size == start) {
            Some((_, size)) => *size += length,
            None => _ = self.0.insert(start, length),
        }
    }

    fn take_lowest(&mut self, bytes: usize) -> Option<Address> {
        let (&start, &length) = self.0.iter().find(|(_, length)| **length >= bytes)?;
        self.0.remove(&start);
        self.0.extend((length > bytes).then_some((start + bytes, length - bytes)));
        Some(start)
    }

    fn take_highest(&mut self, at_most: usize) -> Option<Range<Address>> {
        let (start, length) = self.0.pop_last()?;
        let kept = length.saturating_sub(at_most);
        self.0.extend((kept > 0).then_some((start, kept)));
        Some(start + kept..start + length)
    }
}

/// The addresses for one kind of page. They are handed out in multiples of a unit.
pub(super) struct Zone {
    unit: usize,
    pre_touches: bool,
    /// Backed by memory, with old contents.
    cached: Ranges,
    /// Unbacked, and so zero.
    vacant: Ranges,
    undumped: Range<Address>,
}

impl Zone {
    pub fn new(start: Address, bytes: usize, unit: usize, pre_touches: bool) -> Zone {
        memory::include_in_core_files(start, bytes, false);
        let vacant = Ranges(BTreeMap::from([(start, bytes)]));
        Zone { unit, pre_touches, cached: Ranges::default(), vacant, undumped: start..start + bytes }
    }

    pub fn take_cached(&mut self, bytes: usize) -> Option<Address> {
        self.cached.take_lowest(bytes)
    }

    pub fn take_vacant(&mut self, bytes: usize) -> Option<Address> {
        let start = self.vacant.take_lowest(bytes)?;
        let Range { start: reached, end } = self.undumped;
        if start + bytes > reached {
            let more = (start + bytes - reached).next_multiple_of(DUMP_STEP).min(end - reached);
            memory::include_in_core_files(reached, more, true);
            self.undumped.start += more;
        }
        if self.pre_touches {
            memory::pre_touch(start, bytes);
        }
        Some(start)
    }

    pub fn give_back(&mut self, start: Address, bytes: usize) {
        self.cached.add(start, bytes);
    }

    /// Returns one stretch of cached memory to the system, of about `bytes` at most.
    pub fn uncommit(&mut self, bytes: usize) -> Option<Range<Address>> {
        let range = self.cached.take_highest(bytes.next_multiple_of(self.unit))?;
        // SAFETY: the range is free, and a unit is a whole number of the system's pages.
        unsafe { memory::release(range.start, range.end - range.start) };
        self.vacant.add(range.start, range.end - range.start);
        Some(range)
    }
}

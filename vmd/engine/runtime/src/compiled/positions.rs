//! Which bytecode each instruction of compiled code came from. Sites say that exactly, but only for calls; this is for
//! the profiler and for `jstack -F`, which meet code anywhere.

use super::{Code, cache};
use crate::MethodRef;

/// An instruction of the compiled method, or of a method that is inlined in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Counts [`Positions::inlinings`] from 1. The compiled method itself is 0.
    pub inlining: u16,
    pub bci: u16,
}

#[derive(Clone, Copy)]
pub struct Inlining {
    pub method: MethodRef,
    pub call: Origin,
}

/// Holds from its offset to that of the next.
pub struct Position {
    pub offset: u32,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Positions {
    /// The offset of the instruction that saves the caller's frame pointer.
    pub frame_start: u32,
    /// From the frame's stack pointer to its frame pointer.
    pub frame_bytes: u32,
    /// In the order of their offsets.
    pub list: Vec<Position>,
    pub inlinings: Vec<Inlining>,
}

/// An address in compiled code.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    code: &'static Code,
    offset: u32,
}

impl Place {
    /// A signal handler may ask.
    ///
    /// # Safety
    /// No other thread can free the code while the place is in use: the caller is running, or has a frame of it.
    pub unsafe fn at(address: usize) -> Option<Place> {
        cache::code_at(address).map(|code| Place { code, offset: address.wrapping_sub(code.start) as u32 })
    }

    /// How far the code is past the instruction that begins its frame; negative before it.
    pub fn past_frame_start(self) -> i64 {
        i64::from(self.offset) - i64::from(self.code.tables.positions.frame_start)
    }

    pub fn frame_bytes(self) -> usize {
        self.code.tables.positions.frame_bytes as usize
    }

    /// The methods that are active here, innermost first, and whether each is inlined.
    pub fn methods(self) -> impl Iterator<Item = (MethodRef, bool)> {
        let Positions { list, inlinings, .. } = &self.code.tables.positions;
        let passed = &list[..list.partition_point(|position| position.offset <= self.offset)];
        let inlining = |origin: Origin| inlinings.get(usize::from(origin.inlining).checked_sub(1)?);
        let innermost = passed.last().and_then(|position| inlining(position.origin));
        let inlined = std::iter::successors(innermost, move |inner| inlining(inner.call));
        inlined.map(|inlining| (inlining.method, true)).chain([(self.code.unit.method, false)])
    }
}

//! The colours of references, in the three low bits that alignment leaves free. Null is zero, and roots have no colour.
//!
//! | Colour | The target |
//! |---|---|
//! | One of the two marking colours, which cycles take in turn | was marked in that cycle, and may have moved since |
//! | Remapped | has not moved since the latest relocate start |
//! | A marking colour and remapped together | was marked for a finalizer's sake; this is never good |

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub const BITS: usize = 0b111;
const MARKING: usize = 0b011;
const REMAPPED: usize = 0b100;

// They change only while the world is stopped, so relaxed loads suffice. Compiled code reads the first two.
pub static GOOD: AtomicUsize = AtomicUsize::new(0);
/// The bits that send a load to the slow path.
pub static BAD: AtomicUsize = AtomicUsize::new(0);
/// The colour of the latest marking.
static MARKED: AtomicUsize = AtomicUsize::new(0);
/// The bit of the references that are older than the latest relocate start.
pub(super) static STALE: AtomicUsize = AtomicUsize::new(0);

fn make_good(colour: usize) {
    GOOD.store(colour, Relaxed);
    BAD.store(BITS & !colour, Relaxed);
}

pub(super) fn reset() {
    MARKED.store(0b010, Relaxed);
    STALE.store(0, Relaxed);
    make_good(REMAPPED);
}

pub(super) fn start_marking() {
    make_good(MARKED.fetch_xor(MARKING, Relaxed) ^ MARKING);
}

pub(super) fn start_relocating() {
    STALE.store(MARKED.load(Relaxed), Relaxed);
    make_good(REMAPPED);
}

#[inline(always)]
pub(super) fn good() -> usize {
    GOOD.load(Relaxed)
}

pub(super) fn finalizable() -> usize {
    MARKED.load(Relaxed) | REMAPPED
}

/// Null is good.
#[inline(always)]
pub(super) fn is_bad(reference: usize) -> bool {
    reference & BAD.load(Relaxed) != 0
}

/// Whether the latest marking has dealt with the reference, be it only for a finalizer.
#[inline(always)]
pub(super) fn is_marked(reference: usize) -> bool {
    reference & MARKED.load(Relaxed) != 0
}

#[inline(always)]
pub(super) fn is_stale(reference: usize) -> bool {
    reference & STALE.load(Relaxed) != 0
}

#[inline(always)]
pub(super) fn strip(reference: usize) -> usize {
    reference & !BITS
}

#[inline(always)]
pub(super) fn paint(address: usize) -> usize {
    if address == 0 { 0 } else { address | good() }
}

/// Checks the colour of a reference that is not null, in a reachable object.
pub(super) fn audit(reference: usize) -> Result<(), String> {
    let (colour, in_use) = (reference & BITS, MARKED.load(Relaxed) | STALE.load(Relaxed) | REMAPPED);
    if colour == 0 || colour & !in_use != 0 || colour & MARKING == MARKING {
        return Err(format!("with the colour {colour:#05b}"));
    }
    Ok(())
}

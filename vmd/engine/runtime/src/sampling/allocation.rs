//! Samples allocation: points fall at random on the bytes that a thread allocates, and the object under each is taken.
//!
//! The thread's buffer is made to end at the next point, so the fast paths know nothing of this. Taking whichever object
//! refills a buffer would be simpler, but a loop can then fall into step with the buffers.

use super::ALLOCATIONS;
use super::tally::{FrameKind, MAX_DEPTH};
use super::walk::{RawFrame, walk};
use crate::{Handle, Thread};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use vmd_classfile::descriptor;

const MIN_SPACING: u64 = 8 << 10;
/// In each interval of upkeep. The spacing of the points adapts to stay near this, which bounds the cost.
const WANTED_SAMPLES: u32 = 64;

// Relaxed: a thread that sees an old value draws one more point by it, and weighs that point accordingly.
/// The mean distance between points, or 0 while nobody records.
static SPACING: AtomicU64 = AtomicU64::new(0);
/// Counts the profiles.
static PROFILE: AtomicU32 = AtomicU32::new(0);
static RECENT_SAMPLES: AtomicU32 = AtomicU32::new(0);

/// A thread's next point.
#[derive(Clone, Copy, Default)]
pub(crate) struct NextSample {
    profile: u32,
    /// As the thread counts its allocated bytes.
    at: u64,
    /// The spacing that it was drawn with.
    weight: u64,
}

/// Above 0, and at most 1.
pub(super) fn random_fraction() -> f64 {
    ((RandomState::new().hash_one(()) >> 11) + 1) as f64 / (1u64 << 53) as f64
}

impl NextSample {
    fn after(bytes: u64, spacing: u64, profile: u32) -> NextSample {
        NextSample { profile, at: bytes + (-random_fraction().ln() * spacing as f64) as u64, weight: spacing }
    }
}

pub(super) fn start() {
    PROFILE.fetch_add(1, Relaxed);
    RECENT_SAMPLES.store(0, Relaxed);
    SPACING.store(MIN_SPACING, Relaxed);
}

pub(super) fn adapt() {
    if RECENT_SAMPLES.swap(0, Relaxed) < WANTED_SAMPLES / 2 {
        SPACING.store((SPACING.load(Relaxed) / 2).max(MIN_SPACING), Relaxed);
    }
}

pub(super) fn stop() {
    SPACING.store(0, Relaxed);
}

/// The thread has just made `object` on the slow path.
#[inline]
pub(crate) fn allocated(thread: &Thread, object: Handle, bytes: usize) {
    if let spacing @ 1.. = SPACING.load(Relaxed) {
        pass_points(thread, object, bytes as u64, spacing);
    }
}

#[cold]
fn pass_points(thread: &Thread, object: Handle, bytes: u64, spacing: u64) {
    let (total, profile) = (thread.allocated_bytes(), PROFILE.load(Relaxed));
    let (mut next, mut weight) = (thread.next_sample.get(), 0);
    if next.profile != profile {
        next = NextSample::after(total.saturating_sub(bytes), spacing, profile);
    }
    while next.at < total {
        weight += next.weight;
        next = NextSample::after(next.at, spacing, profile);
    }
    thread.next_sample.set(next);
    // SAFETY: only this thread uses its buffer while it is running.
    unsafe { (*thread.tlab.get()).hold_back_beyond((next.at - total) as usize) };
    if weight > 0 {
        sample(thread, object, weight);
    }
}

fn sample(thread: &Thread, object: Handle, weight: u64) {
    let mut frames = [RawFrame::NONE; MAX_DEPTH];
    let depth = walk(thread, None, &mut frames);
    let class = object.class();
    let name = if class.is_array() { descriptor::external_name(class.name) } else { class.external_name() };
    if let Some(tally) = &mut *ALLOCATIONS.lock() {
        tally.add(&frames[..depth], Some((FrameKind::Class, name)), weight);
    }
    if RECENT_SAMPLES.fetch_add(1, Relaxed) >= 2 * WANTED_SAMPLES {
        RECENT_SAMPLES.store(WANTED_SAMPLES, Relaxed);
        // Doubling leaves 0 as it is.
        let _ = SPACING.fetch_update(Relaxed, Relaxed, |spacing| spacing.checked_mul(2));
    }
}

//! The old generation of CMS: objects that never move, with free chunks between them.
//!
//! ```text
//! bottom                      unswept.start           unswept.end      top            end
//! | objects and listed chunks | marked objects, debris | newer objects | never used   |
//! ```
//!
//! A sweep starts by forgetting every chunk, and lists each gap between marked objects as it passes, which merges
//! neighbours. It reads only the bitmap. Debris may point to freed chunks and its class may be gone, so nothing ever
//! looks at it. An allocation that finds no chunk sweeps ahead by itself.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::free_lists::FreeLists;
use crate::access::Width;
use crate::bitmap::Bitmap;
use crate::cards;
use crate::gang::Gang;
use crate::generational::Generations;
use crate::lab::{self, ChunkSource, MAX_FILLER_SIZE, fits};
use crate::layout::MIN_OBJECT_SIZE;
use crate::parallel::scavenge::{Remembered, push_if_young};
use crate::{Address, HeapError, HeapSettings, HeapUsage, ObjRef, scan};

/// How much of the space is swept at a time.
const SWEEP_STEP: usize = 256 << 10;
/// A promoting thread takes up to this many small chunks at a time.
const CHUNK_BATCH: usize = 16;

struct Free {
    lists: FreeLists,
    /// Never starts inside a gap.
    unswept: Range<Address>,
    /// What was free when the sweep began, less what the sweep has listed since.
    unlisted: usize,
}

pub(super) struct MarkSweepHeap {
    pub generations: Generations,
    /// A bit for each word of each marked object. Written by one marking at a time, and read by its sweep.
    pub marks: Bitmap,
    /// Also guards the top of the old generation.
    free: Mutex<Free>,
    /// The free bytes below the top: a copy for `usage`, which takes no lock.
    free_bytes: AtomicUsize,
    /// All that sweeps have taken off the used size. Only reported.
    pub swept_bytes: AtomicUsize,
}

impl MarkSweepHeap {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<MarkSweepHeap, HeapError> {
        Ok(MarkSweepHeap {
            generations: Generations::new(start, settings)?,
            marks: Bitmap::new(start, settings.reserved_size())?,
            free: Mutex::new(Free { lists: FreeLists::new(), unswept: Range::default(), unlisted: 0 }),
            free_bytes: AtomicUsize::new(0),
            swept_bytes: AtomicUsize::new(0),
        })
    }

    pub fn usage(&self) -> HeapUsage {
        let mut usage = self.generations.usage();
        usage.old.used = usage.old.used.saturating_sub(self.free_bytes.load(Relaxed));
        usage
    }

    fn with_free<R>(&self, change: impl FnOnce(&mut Free) -> R) -> R {
        let mut free = self.free.lock();
        let result = change(&mut free);
        self.free_bytes.store(free.lists.bytes() + free.unlisted, Relaxed);
        result
    }

    /// Takes zeroed memory for one object, from the top too if it need not or `may_grow`.
    pub fn allocate(&self, bytes: usize, may_grow: bool) -> Option<Address> {
        let Generations { old, starts, .. } = &self.generations;
        let (memory, is_zero) = self.with_free(|free| match self.take_sweeping(free, bytes, bytes) {
            Some(chunk) => Some((chunk.start, false)),
            None => {
                if may_grow && bytes <= old.limit() - old.top() {
                    old.grow_to(old.used() + bytes);
                }
                Some((old.allocate(bytes, bytes)?.0, true))
            }
        })?;
        if !is_zero {
            // SAFETY: the chunk was just taken for this thread alone.
            unsafe { memory.as_ptr::<u8>().write_bytes(0, bytes) };
        }
        starts.record(memory, bytes);
        Some(memory)
    }

    fn take_sweeping(&self, free: &mut Free, needed: usize, wanted: usize) -> Option<Range<Address>> {
        loop {
            let chunk = take_listed(&mut free.lists, needed, wanted);
            if chunk.is_some() || free.unswept.is_empty() {
                return chunk;
            }
            self.sweep_some(free);
        }
    }

    /// From here on, whatever is not marked is debris.
    pub fn start_sweep(&self) {
        self.with_free(|free| {
            free.unlisted += std::mem::replace(&mut free.lists, FreeLists::new()).bytes();
            free.unswept = self.generations.old.used_range();
        });
    }

    /// Returns whether the sweep is over.
    pub fn sweep_step(&self) -> bool {
        self.with_free(|free| {
            self.sweep_some(free);
            free.unswept.is_empty()
        })
    }

    pub fn finish_sweep(&self) {
        while !self.sweep_step() {}
    }

    fn sweep_some(&self, free: &mut Free) {
        let stop = free.unswept.end.min(free.unswept.start + SWEEP_STEP);
        let mut gaps = 0;
        while free.unswept.start < stop {
            let start = self.marks.find(false, free.unswept.start, stop);
            if start == stop {
                // This may be inside an object, which is as good: all that is below is swept or marked.
                free.unswept.start = stop;
                break;
            }
            let gap = start..self.marks.find(true, start, free.unswept.end);
            free.unswept.start = gap.end;
            gaps += gap.end - gap.start;
            // SAFETY: nothing in a gap is alive, and it is made of whole objects.
            unsafe { self.release(&mut free.lists, gap) };
        }
        let were_free = gaps.min(free.unlisted);
        free.unlisted -= were_free;
        self.swept_bytes.fetch_add(gaps - were_free, Relaxed);
    }

    /// # Safety
    /// Nothing in the range is in use, and it has room for an object.
    unsafe fn release(&self, lists: &mut FreeLists, unused: Range<Address>) {
        if !self.generations.old.unclaim(&unused) {
            for chunk in filler_sized(unused) {
                // SAFETY: the caller's contract.
                unsafe { self.generations.fill_old(&chunk) };
                lists.add(chunk);
            }
        }
    }

    /// For a compaction, which leaves no chunks, or a marking that starts afresh. Until the one is done or the other
    /// has started its sweep, the space cannot be walked.
    pub fn abandon_sweep(&self) {
        self.with_free(|free| *free = Free { lists: FreeLists::new(), unswept: Range::default(), unlisted: 0 });
    }

    /// Makes fillers of the unmarked young objects, after a marking of the whole heap that moved nothing.
    pub fn sweep_young(&self) {
        for space in &self.generations.spaces()[1..] {
            // SAFETY: nothing in a gap is alive, and it is made of whole objects.
            self.marks
                .runs(false, space.used_range())
                .flat_map(filler_sized)
                .for_each(|gap| unsafe { lab::fill(&gap) });
        }
    }

    pub fn outline(&self) -> crate::Outline {
        let Range { start, end } = &self.free.lock().unswept;
        let unswept = [start, end].map(|bound| std::ptr::from_ref(bound).addr());
        let marks = self.marks.word_of(self.generations.old.bottom()).as_usize();
        crate::Outline { unswept, marks, ..self.generations.outline() }
    }

    /// The ranges that can be walked, which leave out debris.
    pub fn used_ranges(&self) -> Vec<Range<Address>> {
        let (mut ranges, unswept) = (self.generations.used_ranges(), self.free.lock().unswept.clone());
        let old = ranges.remove(0);
        let mut start = old.start;
        for gap in self.marks.runs(false, unswept) {
            ranges.push(start..gap.start);
            start = gap.end;
        }
        ranges.push(start..old.end);
        ranges
    }

    /// Visits the objects that overlap `cards`. Within `doubtful`, it visits and reads only the marked ones.
    #[inline(always)]
    pub fn for_each_object_on(&self, cards: &Range<Address>, doubtful: &Range<Address>, mut visit: impl FnMut(ObjRef)) {
        let skip_unmarked = |at: Address| {
            if doubtful.contains(&at) { self.marks.find(true, at, doubtful.end.min(cards.end)) } else { at }
        };
        let mut at = skip_unmarked(cards.start);
        if at == cards.start {
            at = self.generations.starts.object_covering(at);
        }
        while at < cards.end {
            // SAFETY: an object starts after each object, and at the first mark after a gap.
            let object = unsafe { ObjRef::from_address(at) };
            visit(object);
            at = skip_unmarked(at + object.size());
        }
    }

    /// Cleans the dirty cards and returns their slots that point to young objects. This has to be complete before any
    /// promotion, which fills the very chunks that a walk steps over.
    pub fn take_remembered<W: Width>(&self, gang: &Gang) -> Vec<Remembered> {
        let Generations { old, cards, .. } = &self.generations;
        let (unswept, all) = (self.free.lock().unswept.clone(), Mutex::new(Vec::new()));
        gang.for_each(&cards::stripes(old.used_range(), gang.size()), |stripe| {
            let (mut at, mut edges) = (stripe.start, Vec::new());
            while let Some(dirty) = cards.take_dirty_run(at..stripe.end) {
                self.for_each_object_on(&dirty, &unswept, |object| {
                    scan::for_each_slot_within::<W>(object, &dirty, |slot| {
                        push_if_young::<W>(slot, old.bottom(), &mut edges)
                    });
                });
                at = dirty.end;
            }
            all.lock().push(Remembered::Edges(edges));
        });
        all.into_inner()
    }
}

/// Cuts a range into pieces that a filler can cover.
fn filler_sized(mut range: Range<Address>) -> impl Iterator<Item = Range<Address>> {
    std::iter::from_fn(move || {
        let end = if range.end - range.start > 2 * MAX_FILLER_SIZE { range.start + MAX_FILLER_SIZE } else { range.end };
        (!range.is_empty()).then(|| std::mem::replace(&mut range.start, end)..end)
    })
}

/// Takes the best-fitting chunk, or `wanted` bytes of it if it is larger.
fn take_listed(lists: &mut FreeLists, needed: usize, wanted: usize) -> Option<Range<Address>> {
    let chunk = lists.take(needed)?;
    if chunk.end - chunk.start < wanted + MIN_OBJECT_SIZE {
        return Some(chunk);
    }
    debug_assert!(fits(needed, wanted), "{wanted} bytes are no use for {needed}");
    // Cutting from the end leaves the table of object starts right for the rest.
    let rest = chunk.start..chunk.end - wanted;
    // SAFETY: the chunk is free, and the rest has room for a filler.
    unsafe { lab::fill(&rest) };
    lists.add(rest);
    Some(chunk.end - wanted..chunk.end)
}

/// Promotion fills the chunks first, and then the top.
impl ChunkSource for MarkSweepHeap {
    fn take(&self, needed: usize, wanted: usize, chunks: &mut Vec<Range<Address>>) {
        self.with_free(|free| {
            let Some(first) = self.take_sweeping(free, needed, wanted) else {
                return chunks.extend(self.generations.claim_old(needed, wanted));
            };
            let mut total = first.end - first.start;
            chunks.push(first);
            for _ in 1..CHUNK_BATCH {
                let Some(chunk) = (total < wanted / 2).then(|| take_listed(&mut free.lists, needed, wanted)).flatten()
                else {
                    break;
                };
                total += chunk.end - chunk.start;
                chunks.push(chunk);
            }
        });
    }

    unsafe fn give_back(&self, unused: Range<Address>) {
        // SAFETY: the caller's contract.
        self.with_free(|free| unsafe { self.release(&mut free.lists, unused) });
    }
}

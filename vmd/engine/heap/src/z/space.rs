//! What the collector shares with the barriers of the program's threads.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, fence};

use parking_lot::Mutex;

use super::colour;
use super::pages::Pages;
use crate::bitmap::Bitmap;
use crate::{Address, HeapError, HeapSettings, ObjRef, memory};

/// Threads that hand objects to the marker spread over this many lists.
const INBOXES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// From relocate start, or the beginning, to mark start.
    Relocating,
    Marking,
    /// From mark end until the references are processed.
    Clearing,
    Selecting,
}

#[derive(Default)]
#[repr(align(128))]
struct Inbox(Mutex<Vec<ObjRef>>);

pub(super) struct Space {
    pub pages: Pages,
    /// A bit at the start of each marked object. Only the collector writes these two.
    pub marks: Bitmap,
    /// Those of the marked objects that only a finalizer can reach.
    pub finalizable: Bitmap,
    phase: AtomicU8,
    inboxes: [Inbox; INBOXES],
    outline: OnceLock<Vec<usize>>,
}

impl Space {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Space, HeapError> {
        let bitmap = || Bitmap::new(start, settings.reserved_size()).inspect(Bitmap::leave_out_of_core_files);
        Ok(Space {
            pages: Pages::new(start, settings)?,
            marks: bitmap()?,
            finalizable: bitmap()?,
            phase: AtomicU8::new(Phase::Relocating as u8),
            inboxes: Default::default(),
            outline: OnceLock::new(),
        })
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        [Phase::Relocating, Phase::Marking, Phase::Clearing, Phase::Selecting]
            [usize::from(self.phase.load(Acquire) & 3)]
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Release);
    }

    /// Where the target of a reference that is not null lies now. It may yet move.
    #[inline(always)]
    pub fn locate(&self, reference: usize) -> ObjRef {
        let address = Address::new(colour::strip(reference));
        let forwarding = if colour::is_stale(reference) { self.pages.entry(address).forwarding() } else { None };
        // SAFETY: an object that has no other address is still at this one.
        forwarding.and_then(|table| table.find(address)).unwrap_or(unsafe { ObjRef::from_address(address) })
    }

    /// Where it stays until the next relocate start. If it has to move there first, this thread moves it.
    #[inline]
    pub fn current(&self, reference: usize, phase: Phase) -> ObjRef {
        let address = Address::new(colour::strip(reference));
        match self.pages.entry(address).forwarding() {
            Some(table) if phase == Phase::Relocating && colour::is_stale(reference) => {
                table.relocate(address, |bytes| self.pages.allocate_copy(bytes))
            }
            _ => self.locate(reference),
        }
    }

    /// Objects in pages that are newer than the marking count as marked.
    #[inline]
    pub fn is_live(&self, object: ObjRef) -> bool {
        self.marks.is_claimed(object.address()) || self.pages.is_new(object.address())
    }

    #[inline]
    pub fn is_strongly_live(&self, object: ObjRef) -> bool {
        if !self.marks.is_claimed(object.address()) {
            return self.pages.is_new(object.address());
        }
        // The marker sets the second bit first.
        fence(Acquire);
        !self.finalizable.is_claimed(object.address())
    }

    /// Hands an object to the marker, unless it has it already.
    #[inline]
    pub fn keep_alive(&self, object: ObjRef) {
        if !self.is_strongly_live(object) {
            self.inboxes[(object.address().as_usize() >> 12) % INBOXES].0.lock().push(object);
        }
    }

    pub fn empty_inboxes(&self, stack: &mut Vec<ObjRef>) {
        self.inboxes.iter().for_each(|inbox| stack.extend(std::mem::take(&mut *inbox.0.lock())));
    }

    /// Checks what should be a reachable object, before anything in it is trusted.
    pub fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        if !self.pages.is_in_use(object.address()) {
            return Err("which is in no page".into());
        }
        let shape = object.class_word() as usize;
        if !memory::metadata().contains(Address::new(shape)) || !shape.is_multiple_of(align_of::<crate::Shape>()) {
            Err("which has no shape".into())
        } else if object.lock_word().load(Relaxed) & 3 == 3 {
            Err("which has a damaged lock word".into())
        } else if self.phase() == Phase::Clearing && !self.is_live(object) {
            Err("which is not marked".into())
        } else {
            Ok(())
        }
    }

    /// See [`Outline::pages`](crate::Outline::pages).
    pub fn outline(&self) -> usize {
        let words = || [&[colour::BITS, colour::STALE.as_ptr().addr()][..], &self.pages.outline()].concat();
        self.outline.get_or_init(words).as_ptr().addr()
    }
}

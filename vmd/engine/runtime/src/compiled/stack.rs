//! Compiled frames on the native stack.
//!
//! ```text
//!   ... | callee's Record |  spill slots, site buffer  | Record | stack arguments | caller's frame ...
//!                         ^ stack pointer              ^ frame pointer                 (higher addresses)
//! ```
//!
//! A frame is found through its callee's record, which holds its frame pointer and the address of its current site.
//! The newest callee is a stub, whose record an anchor in the thread's frame list points at. A run of compiled frames
//! ends at a return address outside the code cache.

use super::code::*;
use super::{CompiledActivation, cache, roots};
use crate::Thread;
use crate::frames::{Frame, FrameKind, JavaFrame, Storage};
use std::ops::ControlFlow;
use std::ptr;
use vmd_heap::ObjRef;

/// What a call and the prologue of its callee push.
#[repr(C)]
pub(super) struct Record {
    pub caller: *mut Record,
    pub return_address: usize,
}

#[derive(Clone, Copy)]
pub(super) struct CompiledFrame {
    pub code: &'static Code,
    pub site: &'static Site,
    pub callee: *mut Record,
}

/// One Java frame of a compiled one.
#[derive(Clone, Copy)]
pub(super) struct Activation {
    frame: CompiledFrame,
    pub scope: &'static Scope,
    pub locals: &'static [Source],
    pub stack: &'static [Source],
    pub locks: &'static [Source],
    /// The last lock is still being waited for.
    is_locking: bool,
}

impl CompiledFrame {
    /// The frame that called `callee`, if it is compiled.
    ///
    /// # Safety
    /// `callee` is a record on the stack of this thread or of a stopped one, and stays there while the frame is used.
    #[inline]
    pub unsafe fn calling(callee: *mut Record) -> Option<CompiledFrame> {
        // SAFETY: by the contract.
        let address = unsafe { (*callee).return_address };
        let code = cache::code_at(address)?;
        let found = code.tables.sites.binary_search_by_key(&(address - code.start), |site| site.return_offset as usize);
        let site = found.unwrap_or_else(|_| panic!("no site at offset {} of {:?}", address - code.start, code.unit));
        Some(CompiledFrame { code, site: &code.tables.sites[site], callee })
    }

    /// The frame's own record.
    pub fn record(&self) -> *mut Record {
        // SAFETY: the callee's record is on the stack.
        unsafe { (*self.callee).caller }
    }

    fn caller(&self) -> Option<CompiledFrame> {
        // SAFETY: a frame's record lies above its callee's.
        unsafe { CompiledFrame::calling(self.record()) }
    }

    fn slot<T>(&self, offset: u32) -> *mut T {
        self.callee.wrapping_add(1).wrapping_byte_add(offset as usize).cast()
    }

    fn references(&self) -> impl Iterator<Item = *mut Option<ObjRef>> {
        let offsets = &self.code.tables.references[self.site.first_reference as usize..][..self.site.references.into()];
        offsets.iter().map(|&offset| self.slot(offset.into()))
    }

    pub fn objects(&self) -> &'static [VirtualPlan] {
        &self.code.tables.objects[self.site.first_object as usize..][..self.site.objects.into()]
    }

    /// The value as an interpreter slot; 0 for a removed object.
    pub fn read(&self, source: Source) -> u64 {
        let words = &self.code.tables.words;
        // SAFETY: the compiler put these values in the frame, and the code's roots live as long as it does.
        unsafe {
            match source {
                Source::Nothing | Source::Virtual(_) => 0,
                Source::Small(value) => i64::from(value).cast_unsigned(),
                Source::Word(index) => words[index as usize],
                Source::Root(index) => (words[index as usize] as *const u64).read(),
                Source::Frame32(offset) => self.slot::<u32>(offset).read().into(),
                Source::Frame64(offset) => self.slot::<u64>(offset).read(),
            }
        }
    }

    /// `source` must be that of a reference.
    pub fn object(&self, source: Source) -> Option<ObjRef> {
        // SAFETY: the frame's references are roots.
        unsafe { ObjRef::from_bits(self.read(source) as usize) }
    }

    pub fn operands(&self) -> &'static [Source] {
        &self.code.tables.sources[self.site.first_source as usize..][..self.site.operands.into()]
    }

    /// Innermost first.
    pub fn activations(self) -> impl Iterator<Item = Activation> {
        let (tables, mut is_locking) = (&self.code.tables, self.site.request == Request::Lock);
        let mut sources = &tables.sources[self.site.first_source as usize + usize::from(self.site.operands)..];
        let scopes = std::iter::successors(Some(self.site.scope), |&scope| tables.scopes[scope as usize].caller);
        scopes.map(move |scope| {
            let scope = &tables.scopes[scope as usize];
            let take = |count: u16| sources.split_off(..count.into()).expect("the site has its scopes' sources");
            let [locals, stack, locks] = [scope.locals, scope.stack, scope.locks].map(take);
            Activation { frame: self, scope, locals, stack, locks, is_locking: std::mem::take(&mut is_locking) }
        })
    }
}

impl CompiledActivation for Activation {
    fn monitors(&self) -> Vec<ObjRef> {
        let held = &self.locks[..self.locks.len() - usize::from(self.is_locking)];
        held.iter().filter_map(|&lock| self.frame.object(lock)).collect()
    }

    /// Inlining blurs whose they are, so the outermost method has them all.
    fn references(&self) -> Vec<ObjRef> {
        // SAFETY: the site lists only slots that hold references.
        let objects = self.frame.references().filter_map(|slot| unsafe { slot.read() });
        objects.filter(|_| self.scope.caller.is_none()).collect()
    }
}

/// Lets stack walks see the compiled frames that called `callee` while `work` runs.
#[inline(always)]
pub(super) fn anchored<R>(thread: &Thread, callee: *mut Record, work: impl FnOnce() -> R) -> R {
    let (previous, pc, sp) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    let (kind, locals) = (FrameKind::Compiled, callee.cast());
    thread.within_frame(&mut Frame { previous, method: 0, kind, advance: 0, has_locks: false, pc, sp, locals }, work)
}

fn frames_behind(anchor: &Frame) -> impl Iterator<Item = CompiledFrame> {
    // SAFETY: the record stays on the stack while its anchor is listed.
    std::iter::successors(unsafe { CompiledFrame::calling(anchor.locals.cast()) }, CompiledFrame::caller)
}

/// Visits the Java frames behind an anchor, newest first.
pub(crate) fn walk(anchor: &Frame, visit: &mut dyn FnMut(&JavaFrame) -> ControlFlow<()>) -> ControlFlow<()> {
    frames_behind(anchor).flat_map(CompiledFrame::activations).try_for_each(|activation| {
        let Scope { method, bci, .. } = *activation.scope;
        visit(&JavaFrame { method, bci: Some(bci.into()), storage: Storage::Compiled(&activation) })
    })
}

/// Reports the references in the frames behind an anchor, and makes their code's own objects strong.
pub(crate) fn visit_frame_roots(anchor: &Frame, visit: &mut dyn FnMut(*mut Option<ObjRef>)) {
    for frame in frames_behind(anchor) {
        roots::note_frame(frame.code);
        frame.references().for_each(&mut *visit);
    }
}

//! Sums samples by stack, under names that outlive their classes.

use super::walk::{RawFrame, Tier};
use crate::{Class, Method, MethodRef, metaspace, mutf8, vm};
use rustc_hash::FxHashMap;
use std::mem::offset_of;

/// A deeper stack keeps its newest frames.
pub(super) const MAX_DEPTH: usize = 1024;
/// Over all distinct stacks. Beyond it, a new stack keeps only its newest frame.
const MAX_STORED_FRAMES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    Interpreted,
    Compiled,
    Inlined,
    Native,
    /// No method: a thread or pause of the VM's own, or a remark.
    Vm,
    /// What was allocated.
    Class,
}

#[derive(Default)]
pub struct Tally {
    pub frames: Vec<(FrameKind, String)>,
    /// Indexes into `frames`, outermost first, with their weight.
    pub stacks: FxHashMap<Box<[u32]>, u64>,
    /// How many threads could not be sampled.
    pub missed_threads: usize,
    by_name: FxHashMap<(FrameKind, String), u32>,
    /// `None` for a frame that is left out.
    by_address: FxHashMap<RawFrame, Option<u32>>,
    stored_frames: usize,
}

/// `None` unless this is the address of a method of a listed class.
fn method_at(address: u32) -> Option<MethodRef> {
    let address = address as usize;
    if !metaspace::has_handed_out(address..address + size_of::<Method>()) {
        return None;
    }
    // SAFETY: that memory stays mapped, and the word is only compared.
    let holder = unsafe { ((address + offset_of!(Method, class)) as *const *const Class).read_unaligned() };
    let class = *vm().classes.lock().iter().rfind(|class| std::ptr::eq(**class, holder))?;
    class.method_versions().find(|method| method.address() as usize == address)
}

impl Tally {
    fn index_of(&mut self, frame: (FrameKind, String)) -> u32 {
        *self.by_name.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            self.frames.len() as u32 - 1
        })
    }

    /// Leaves out what stack traces do, and what the walk took for a frame by mistake.
    fn index_of_method(&mut self, frame: RawFrame) -> Option<u32> {
        if let Some(&known) = self.by_address.get(&frame) {
            return known;
        }
        // What is no method now may be one soon.
        let method = method_at(frame.address())?;
        let kind = match frame.tier() {
            Tier::Interpreted => FrameKind::Interpreted,
            Tier::Compiled => FrameKind::Compiled,
            Tier::Inlined => FrameKind::Inlined,
            Tier::Native => FrameKind::Native,
        };
        let name = || format!("{}.{}", method.class.external_name(), mutf8::text(method.name));
        let index = (!method.is_hidden()).then(|| self.index_of((kind, name())));
        self.by_address.insert(frame, index);
        index
    }

    fn remark(&mut self, text: &str) -> u32 {
        self.index_of((FrameKind::Vm, text.to_owned()))
    }

    /// `frames` are newest first, and `leaf` goes on top of them. The caller must be running.
    pub(super) fn add(&mut self, frames: &[RawFrame], leaf: Option<(FrameKind, String)>, weight: u64) {
        let mut stack = Vec::with_capacity(frames.len() + 2);
        stack.extend((frames.len() == MAX_DEPTH).then(|| self.remark("[truncated]")));
        stack.extend(frames.iter().rev().filter_map(|&frame| self.index_of_method(frame)));
        stack.extend(leaf.map(|leaf| self.index_of(leaf)));
        let newest = stack.last().copied();
        match newest {
            None => stack.push(self.remark("[unknown]")),
            Some(newest) if self.stored_frames > MAX_STORED_FRAMES && !self.stacks.contains_key(&*stack) => {
                stack = vec![self.remark("[too many stacks]"), newest];
            }
            Some(_) => {}
        }
        *self.stacks.entry(stack.into()).or_insert_with_key(|stack| {
            self.stored_frames += stack.len();
            0
        }) += weight;
    }

    pub(super) fn forget_addresses(&mut self) {
        self.by_address.clear();
    }
}

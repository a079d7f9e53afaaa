//! Splits a method into basic blocks. A handler covers a block wholly or not at all.

use std::ops::Range;

use crate::code::Code;
use crate::instruction::{Instruction, Instructions};

/// Straight-line code is cut about this often, in bytes, so that replaying a block stays cheap.
const LONGEST_RUN: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Blocks {
    /// Where each block starts, then where the last whole instruction ends.
    bounds: Box<[u16]>,
}

impl Blocks {
    pub fn of(code: &Code<'_>) -> Self {
        let bytes = &code.bytes[..code.bytes.len().min(u16::MAX.into())];
        let mut is_leader = vec![false; bytes.len()];
        let mut mark = |bci: usize| {
            if let Some(leader) = is_leader.get_mut(bci) {
                *leader = true;
            }
        };
        mark(0);
        for handler in code.handlers {
            [handler.start, handler.end, handler.handler].into_iter().for_each(|bci| mark(bci.into()));
        }
        let mut end = 0;
        for instruction in Instructions::new(bytes) {
            end = instruction.next_bci();
            instruction.targets().for_each(&mut mark);
            let ends_run = instruction.bci / LONGEST_RUN != end / LONGEST_RUN;
            if ends_run || !instruction.falls_through() || instruction.branch_target().is_some() {
                mark(end);
            }
        }
        let starts = Instructions::new(bytes).map(|instruction| instruction.bci).filter(|&bci| is_leader[bci]);
        Self { bounds: starts.chain([end]).map(|bci| bci as u16).collect() }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn range(&self, block: usize) -> Range<usize> {
        self.bounds[block].into()..self.bounds[block + 1].into()
    }

    pub fn starting_at(&self, bci: usize) -> Option<usize> {
        self.containing(bci).filter(|&block| usize::from(self.bounds[block]) == bci)
    }

    pub fn containing(&self, bci: usize) -> Option<usize> {
        let after = self.bounds.partition_point(|&bound| usize::from(bound) <= bci);
        after.checked_sub(1).filter(|&block| block < self.len())
    }

    pub fn instructions<'a>(&self, code: &Code<'a>, block: usize) -> Instructions<'a> {
        let range = self.range(block);
        Instructions::starting_at(&code.bytes[..range.end], range.start)
    }

    pub fn last_instruction<'a>(&self, code: &Code<'a>, block: usize) -> Instruction<'a> {
        self.instructions(code, block).last().expect("a block starts with a whole instruction")
    }

    /// The blocks that control reaches from `block` without an exception. A `jsr` counts as returning.
    pub fn successors(&self, code: &Code<'_>, block: usize) -> impl Iterator<Item = usize> {
        let last = self.last_instruction(code, block);
        let next = (last.falls_through() || last.is_jsr()).then_some(last.next_bci());
        last.targets().chain(next).filter_map(|bci| self.starting_at(bci))
    }

    /// The blocks that handle exceptions thrown in `block`.
    pub fn catchers(&self, code: &Code<'_>, block: usize) -> impl Iterator<Item = usize> {
        let start = self.range(block).start;
        let handlers = code.handlers.filter(move |handler| handler.covers(start));
        handlers.filter_map(|handler| self.starting_at(handler.handler.into()))
    }
}

/// The blocks that a dataflow has yet to visit. It sweeps them in order, which suits code that mostly runs forward.
pub(crate) struct Worklist {
    pending: std::collections::BTreeSet<usize>,
    position: usize,
}

impl Worklist {
    pub fn of(blocks: impl IntoIterator<Item = usize>) -> Self {
        Self { pending: blocks.into_iter().collect(), position: 0 }
    }

    pub fn add(&mut self, block: usize) {
        self.pending.insert(block);
    }

    pub fn take(&mut self) -> Option<usize> {
        self.position = *self.pending.range(self.position..).next().or(self.pending.first())?;
        self.pending.take(&self.position)
    }
}

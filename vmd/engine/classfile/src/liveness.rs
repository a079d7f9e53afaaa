//! Which local variables may still be read: a backward dataflow that follows exception handlers too.

use crate::blocks::{Blocks, Worklist};
use crate::code::Code;
use crate::effect::SlotKind;
use crate::opcode::*;

/// A set of local variable slots. A live long or double has both of its slots in the set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LiveLocals {
    words: Vec<u64>,
}

impl LiveLocals {
    #[inline]
    pub fn contains(&self, slot: usize) -> bool {
        self.words.get(slot / 64).is_some_and(|word| word >> (slot % 64) & 1 != 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.words.len() * 64).filter(|&slot| self.contains(slot))
    }

    fn set(&mut self, slot: usize, live: bool) {
        if let Some(word) = self.words.get_mut(slot / 64) {
            *word = *word & !(1 << (slot % 64)) | u64::from(live) << (slot % 64);
        }
    }

    fn include(&mut self, other: &[u64]) {
        self.words.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
    }
}

#[derive(Clone, Copy, Debug)]
struct Access {
    bci: u16,
    slot: u16,
    width: u8,
    is_read: bool,
}

/// The live locals of one method. It borrows nothing.
#[derive(Clone, Debug)]
pub struct Liveness {
    blocks: Blocks,
    accesses: Box<[Access]>,
    words_per_set: usize,
    /// Per block, what is live at its end.
    at_exit: Vec<u64>,
    /// Per block, what its handlers read, which is live all through it.
    in_handlers: Vec<u64>,
}

impl Liveness {
    /// Only the bytecode counts: keeping the receiver of a synchronized method alive is the caller's job.
    pub fn compute(code: &Code<'_>) -> Self {
        Self::counting_reads(code, |opcode| opcode != RET)
    }

    /// The locals that a `ret` may still read.
    pub(crate) fn of_return_addresses(code: &Code<'_>) -> Self {
        Self::counting_reads(code, |opcode| opcode == RET)
    }

    fn counting_reads(code: &Code<'_>, counts: fn(u8) -> bool) -> Self {
        let blocks = Blocks::of(code);
        let instructions = (0..blocks.len()).flat_map(|block| blocks.instructions(code, block));
        let accesses = instructions.filter_map(|instruction| {
            let (opcode, slot) = instruction.local()?;
            let (width, is_read) = match opcode {
                ILOAD..=ALOAD => (SlotKind::in_family(opcode - ILOAD).slots(), true),
                ISTORE..=ASTORE => (SlotKind::in_family(opcode - ISTORE).slots(), false),
                _ => (1, true),
            };
            let access = Access { bci: instruction.bci as u16, slot, width: width as u8, is_read };
            (!is_read || counts(opcode)).then_some(access)
        });
        let accesses = accesses.collect();
        let words_per_set = usize::from(code.max_locals).div_ceil(64);
        let empty = vec![0; blocks.len() * words_per_set];
        let mut liveness = Self { blocks, accesses, words_per_set, at_exit: empty.clone(), in_handlers: empty };
        liveness.solve(code);
        liveness
    }

    fn solve(&mut self, code: &Code<'_>) {
        let count = self.blocks.len();
        let mut predecessors = vec![Vec::new(); count];
        for block in 0..count {
            self.blocks.successors(code, block).for_each(|next| predecessors[next].push(block));
        }
        let mut guarded = vec![Vec::new(); count];
        for handler in code.handlers {
            let [first, catcher] = [handler.start, handler.handler].map(|bci| self.blocks.starting_at(bci.into()));
            if let (Some(first), Some(catcher)) = (first, catcher) {
                guarded[catcher].push(first..self.blocks.starting_at(handler.end.into()).unwrap_or(count));
            }
        }
        // The worklist runs forward, so it holds blocks numbered from the end.
        let mirror = |block: usize| count - 1 - block;
        let mut worklist = Worklist::of(0..count);
        let mut live = LiveLocals::default();
        while let Some(block) = worklist.take().map(mirror) {
            self.fill(self.blocks.range(block).start, &mut live);
            let mut flow = |sets: &mut [u64], earlier: usize| {
                for (word, incoming) in sets[earlier * self.words_per_set..].iter_mut().zip(&live.words) {
                    if incoming & !*word != 0 {
                        *word |= incoming;
                        worklist.add(mirror(earlier));
                    }
                }
            };
            predecessors[block].iter().for_each(|&earlier| flow(&mut self.at_exit, earlier));
            guarded[block].iter().cloned().flatten().for_each(|earlier| flow(&mut self.in_handlers, earlier));
        }
    }

    /// The locals that the instruction at `bci`, or a later one, may read before they are written.
    pub fn at(&self, bci: usize) -> LiveLocals {
        let mut live = LiveLocals::default();
        self.fill(bci, &mut live);
        live
    }

    /// Like `at`, but reuses the memory of `live`.
    pub fn fill(&self, bci: usize, live: &mut LiveLocals) {
        live.words.clear();
        let Some(block) = self.blocks.containing(bci) else { return };
        let set = block * self.words_per_set..(block + 1) * self.words_per_set;
        live.words.extend_from_slice(&self.at_exit[set.clone()]);
        let position = |bci| self.accesses.partition_point(|access| usize::from(access.bci) < bci);
        for access in self.accesses[position(bci)..position(self.blocks.range(block).end)].iter().rev() {
            (0..access.width).for_each(|half| live.set(usize::from(access.slot) + usize::from(half), access.is_read));
        }
        live.include(&self.in_handlers[set]);
    }
}

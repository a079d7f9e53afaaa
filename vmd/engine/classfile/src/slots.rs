//! What each local variable and stack slot holds before each instruction, for the collector and the compiler.
//!
//! It is our own forward dataflow, since old class files have no stack maps. The code must be free of subroutines.
//! Code that would not verify gives a meaningless answer, never a panic.

use crate::blocks::{Blocks, Worklist};
use crate::code::Code;
use crate::descriptor::{self, BasicType};
use crate::effect::Effect;
pub use crate::effect::SlotKind;
pub use crate::liveness::{LiveLocals, Liveness};
use crate::pool::ConstantPool;

/// The frame before an instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotState {
    /// `max_locals` slots. One that is unset, or differs between paths, is `Unusable`.
    pub locals: Vec<SlotKind>,
    /// The slots in use, from the bottom up.
    pub stack: Vec<SlotKind>,
}

impl SlotState {
    fn apply(&mut self, effect: Effect) {
        effect.apply(&mut self.stack, |kind| [kind, SlotKind::Unusable]);
        if let Effect::Store { slot, kind } = effect {
            self.store(slot.into(), kind);
        }
    }

    fn store(&mut self, slot: usize, kind: SlotKind) {
        let Some(slots) = self.locals.get_mut(slot..slot + kind.slots()) else { return };
        slots.fill(SlotKind::Unusable);
        slots[0] = kind;
        if slot > 0 && self.locals[slot - 1].slots() == 2 {
            self.locals[slot - 1] = SlotKind::Unusable;
        }
    }
}

/// Holds the frame at the start of each block, and replays from there. It borrows nothing.
#[derive(Clone, Debug)]
pub struct SlotMaps {
    blocks: Blocks,
    max_locals: usize,
    /// Per block, the locals and then the stack; `None` if the block is unreachable.
    entries: Box<[Option<Box<[SlotKind]>>]>,
    effects: Box<[(u16, Effect)]>,
}

impl SlotMaps {
    pub fn compute(pool: &ConstantPool<'_>, code: &Code<'_>, descriptor: &[u8], is_static: bool) -> Self {
        let blocks = Blocks::of(code);
        let instructions = (0..blocks.len()).flat_map(|block| blocks.instructions(code, block));
        let effects = instructions.map(|next| (next.bci as u16, Effect::of(&next, pool))).collect();
        let mut entries = vec![None; blocks.len()].into_boxed_slice();
        let mut maps = Self { blocks, max_locals: code.max_locals.into(), entries: Box::default(), effects };

        let mut state = SlotState { locals: vec![SlotKind::Unusable; maps.max_locals], stack: Vec::new() };
        let parameters = descriptor::parameters(descriptor).filter_map(|next| SlotKind::of(BasicType::of(next)));
        let mut slot = 0;
        for kind in (!is_static).then_some(SlotKind::Reference).into_iter().chain(parameters) {
            state.store(slot, kind);
            slot += kind.slots();
        }
        let mut worklist = Worklist::of(entries.first_mut().map(|first| {
            merge(first, &state.locals, &[]);
            0
        }));

        let mut catchers = Vec::new();
        while let Some(block) = worklist.take() {
            maps.load(entries[block].as_deref().expect("only reached blocks are queued"), &mut state);
            catchers.clear();
            catchers.extend(maps.blocks.catchers(code, block));
            let mut flow = |target: usize, locals: &[SlotKind], stack: &[SlotKind]| {
                if merge(&mut entries[target], locals, stack) {
                    worklist.add(target);
                }
            };
            let mut locals_changed = true;
            for &(_, effect) in maps.effects_in(maps.blocks.range(block)) {
                if locals_changed {
                    catchers.iter().for_each(|&catcher| flow(catcher, &state.locals, &[SlotKind::Reference]));
                }
                state.apply(effect);
                locals_changed = matches!(effect, Effect::Store { .. });
            }
            state.stack.truncate(code.max_stack.into());
            maps.blocks.successors(code, block).for_each(|next| flow(next, &state.locals, &state.stack));
        }
        maps.entries = entries;
        maps
    }

    /// The frame before the instruction at `bci`, or `None` if no reachable instruction starts there.
    pub fn at(&self, bci: usize) -> Option<SlotState> {
        let mut state = SlotState::default();
        self.fill(bci, &mut state).then_some(state)
    }

    /// Like `at`, but reuses the memory of `state`. Says whether there is an answer.
    pub fn fill(&self, bci: usize, state: &mut SlotState) -> bool {
        let Some(block) = self.blocks.containing(bci) else { return false };
        let Some(entry) = &self.entries[block] else { return false };
        let Some(((last, _), earlier)) = self.effects_in(self.blocks.range(block).start..bci + 1).split_last() else {
            return false;
        };
        self.load(entry, state);
        earlier.iter().for_each(|&(_, effect)| state.apply(effect));
        usize::from(*last) == bci
    }

    fn load(&self, entry: &[SlotKind], state: &mut SlotState) {
        let (locals, stack) = entry.split_at(self.max_locals);
        locals.clone_into(&mut state.locals);
        stack.clone_into(&mut state.stack);
    }

    fn effects_in(&self, range: std::ops::Range<usize>) -> &[(u16, Effect)] {
        let position = |bci| self.effects.partition_point(|&(start, _)| usize::from(start) < bci);
        &self.effects[position(range.start)..position(range.end)]
    }
}

/// Merges a frame into a block's entry, and says whether that changed it.
fn merge(entry: &mut Option<Box<[SlotKind]>>, locals: &[SlotKind], stack: &[SlotKind]) -> bool {
    let Some(entry) = entry else {
        *entry = Some([locals, stack].concat().into());
        return true;
    };
    let mut changed = false;
    for (known, incoming) in entry.iter_mut().zip(locals.iter().chain(stack)) {
        if known != incoming && *known != SlotKind::Unusable {
            *known = SlotKind::Unusable;
            changed = true;
        }
    }
    changed
}

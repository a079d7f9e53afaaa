//! Finds the copies of blocks that inlining needs, and the edges between them.

use std::collections::HashMap;

use super::{MAX_CODE_LENGTH, TOO_LARGE};
use crate::blocks::Blocks;
use crate::code::Code;
use crate::effect::Effect;
use crate::instruction::Instruction;
use crate::liveness::{LiveLocals, Liveness};
use crate::opcode::{GOTO, GOTO_W, RET};
use crate::pool::ConstantPool;

/// Bounds the time and memory that a hostile method can take.
const MAX_STEPS: usize = 1 << 21;

/// A chain of active calls: an index into `Expander::calls`, or `None` in the method's own body.
type Chain = Option<usize>;

/// One copy of a block. Its edges are indexes of other copies.
#[derive(Default)]
pub(super) struct BlockCopy {
    pub chain: Chain,
    pub block: usize,
    /// In the order of `Instruction::targets`. For a `ret`, where it returns to.
    pub targets: Vec<usize>,
    pub next: Option<usize>,
    /// Positions in the exception table, each with its handler.
    pub catchers: Vec<(usize, usize)>,
}

pub(super) struct Expansion {
    pub blocks: Blocks,
    /// The method's entry comes first.
    pub copies: Vec<BlockCopy>,
}

#[derive(Clone, Copy)]
struct Call {
    caller: Chain,
    entry: usize,
    return_bci: usize,
}

/// How a subroutine puts its return address away.
struct Prologue {
    slot: Option<u16>,
    /// The blocks that start with the address still on the stack.
    blocks: Vec<usize>,
}

struct Expander<'a> {
    pool: &'a ConstantPool<'a>,
    code: &'a Code<'a>,
    blocks: Blocks,
    return_addresses: Liveness,
    live: LiveLocals,
    prologues: HashMap<usize, Prologue>,
    calls: Vec<Call>,
    copies: Vec<BlockCopy>,
    copy_index: HashMap<(Chain, usize), usize>,
    size: usize,
    steps: usize,
}

pub(super) fn expand(pool: &ConstantPool<'_>, code: &Code<'_>) -> Result<Expansion, String> {
    let mut expander = Expander {
        pool,
        code,
        blocks: Blocks::of(code),
        return_addresses: Liveness::of_return_addresses(code),
        live: LiveLocals::default(),
        prologues: HashMap::new(),
        calls: Vec::new(),
        copies: Vec::new(),
        copy_index: HashMap::new(),
        size: 0,
        steps: 0,
    };
    expander.reach(None, 0)?;
    let mut done = 0;
    while done < expander.copies.len() {
        expander.connect(done)?;
        done += 1;
    }
    Ok(Expansion { blocks: expander.blocks, copies: expander.copies })
}

impl Expander<'_> {
    fn step(&mut self) -> Result<(), String> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.size > MAX_CODE_LENGTH { Err(TOO_LARGE.into()) } else { Ok(()) }
    }

    /// The copy that control reaches at `bci`. Calls that can no longer return, because a `break` or an exception
    /// left them, are dropped from the chain: otherwise the rest of the method would be copied for each.
    fn reach(&mut self, mut chain: Chain, bci: usize) -> Result<usize, String> {
        self.step()?;
        let block = match self.blocks.starting_at(bci) {
            Some(block) => block,
            None if bci == self.code.bytes.len() => return Err("Falling off the end of the code".into()),
            None => return Err("Illegal target of jump or branch".into()),
        };
        if chain.is_some() {
            self.return_addresses.fill(bci, &mut self.live);
        }
        while let Some(call) = chain.map(|index| self.calls[index]) {
            let prologue = &self.prologues[&call.entry];
            if prologue.slot.is_some_and(|slot| self.live.contains(slot.into()) || prologue.blocks.contains(&block)) {
                break;
            }
            chain = call.caller;
            self.step()?;
        }
        Ok(*self.copy_index.entry((chain, block)).or_insert_with(|| {
            self.size += self.blocks.range(block).len();
            self.copies.push(BlockCopy { chain, block, ..BlockCopy::default() });
            self.copies.len() - 1
        }))
    }

    fn connect(&mut self, copy: usize) -> Result<(), String> {
        let BlockCopy { chain, block, .. } = self.copies[copy];
        let last = self.blocks.last_instruction(self.code, block);
        let targets = if let Some((RET, slot)) = last.local() {
            let call = self.find_call(chain, |_, prologue| prologue.slot == Some(slot))?;
            let call = call.ok_or_else(|| format!("Register {slot} does not contain return address"))?;
            vec![self.reach(call.caller, call.return_bci)?]
        } else if let Some(entry) = last.branch_target().filter(|_| last.is_jsr()) {
            if self.find_call(chain, |call, _| call.entry == entry)?.is_some() {
                return Err("Recursive call to jsr entry".into());
            }
            if !self.prologues.contains_key(&entry) {
                let prologue = self.trace_prologue(entry)?;
                self.prologues.insert(entry, prologue);
            }
            self.calls.push(Call { caller: chain, entry, return_bci: last.next_bci() });
            vec![self.reach(Some(self.calls.len() - 1), entry)?]
        } else {
            last.targets().map(|target| self.reach(chain, target)).collect::<Result<_, _>>()?
        };
        let next = last.falls_through().then(|| self.reach(chain, last.next_bci())).transpose()?;
        let mut catchers = Vec::new();
        for (position, handler) in self.code.handlers.enumerate().filter(|(_, handler)| handler.covers(last.bci)) {
            catchers.push((position, self.reach(chain, handler.handler.into())?));
        }
        self.copies[copy] = BlockCopy { chain, block, targets, next, catchers };
        Ok(())
    }

    /// The innermost call of `chain` that `matches`.
    fn find_call(
        &mut self,
        mut chain: Chain,
        matches: impl Fn(&Call, &Prologue) -> bool,
    ) -> Result<Option<Call>, String> {
        while let Some(call) = chain.map(|index| self.calls[index]) {
            if matches(&call, &self.prologues[&call.entry]) {
                return Ok(Some(call));
            }
            chain = call.caller;
            self.step()?;
        }
        Ok(None)
    }

    /// Follows the return address from a subroutine's entry until it is stored. Compilers store it at once.
    fn trace_prologue(&mut self, entry: usize) -> Result<Prologue, String> {
        // Room for the deepest `dup2_x2` to work on the caller's values.
        let mut is_address = vec![false, false, false, true];
        let mut prologue = Prologue { slot: None, blocks: Vec::new() };
        let mut bci = entry;
        while let Some(instruction) = Instruction::at(self.code.bytes, bci).filter(|_| is_address.contains(&true)) {
            self.step()?;
            match self.blocks.starting_at(bci) {
                Some(block) if prologue.blocks.contains(&block) => break,
                block => prologue.blocks.extend(block),
            }
            let effect = Effect::of(&instruction, self.pool);
            if let (Effect::Store { slot, .. }, Some(true)) = (effect, is_address.last()) {
                prologue.slot = Some(slot);
                break;
            }
            effect.apply(&mut is_address, |_| [false; 2]);
            bci = match instruction.branch_target() {
                Some(target) if matches!(instruction.opcode, GOTO | GOTO_W) => target,
                _ if instruction.falls_through() || instruction.is_jsr() => instruction.next_bci(),
                _ => break,
            };
        }
        Ok(prologue)
    }
}

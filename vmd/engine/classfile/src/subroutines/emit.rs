//! Lays the copies of blocks out as bytecode.

use std::ops::Range;

use super::expand::{BlockCopy, Expansion};
use super::{Inlined, MAX_CODE_LENGTH, TOO_LARGE};
use crate::code::Code;
use crate::instruction::{Instruction, Switch};
use crate::opcode::*;

/// An offset to fill in once every copy has its place.
struct Patch {
    operand: Range<usize>,
    from: usize,
    target: usize,
}

#[derive(Default)]
struct Emitter {
    bytes: Vec<u8>,
    origins: Vec<u16>,
    patches: Vec<Patch>,
    /// Whether jumps take 32-bit offsets.
    far: bool,
}

pub(super) fn emit(code: &Code<'_>, expansion: &Expansion) -> Result<Inlined, String> {
    let copies = &expansion.copies;
    let mut order: Vec<usize> = (0..copies.len()).collect();
    order.sort_by_key(|&copy| (copies[copy].chain, copies[copy].block));
    for far in [false, true] {
        let mut emitter = Emitter { far, ..Emitter::default() };
        let mut places = vec![0..0; copies.len()];
        for (position, &index) in order.iter().enumerate() {
            let (copy, start) = (&copies[index], emitter.bytes.len());
            let mut origin = 0;
            for instruction in expansion.blocks.instructions(code, copy.block) {
                origin = instruction.bci as u16;
                emitter.instruction(&instruction, copy);
                emitter.origins.resize(emitter.bytes.len(), origin);
            }
            places[index] = start..emitter.bytes.len();
            if let Some(next) = copy.next.filter(|next| order.get(position + 1) != Some(next)) {
                emitter.goto(next);
                emitter.origins.resize(emitter.bytes.len(), origin);
            }
        }
        if emitter.bytes.len() <= MAX_CODE_LENGTH && emitter.patch(&places).is_some() {
            let handlers = handlers(code, copies, &order, &places)?;
            let Emitter { bytes, origins, .. } = emitter;
            return Ok(Inlined { max_stack: code.max_stack, max_locals: code.max_locals, bytes, handlers, origins });
        }
    }
    Err(TOO_LARGE.into())
}

/// The new exception table: each old entry, in order, becomes one for each run of copies that it covers.
fn handlers(
    code: &Code<'_>,
    copies: &[BlockCopy],
    order: &[usize],
    places: &[Range<usize>],
) -> Result<Vec<u8>, String> {
    let mut runs: Vec<Vec<(Range<usize>, usize)>> = vec![Vec::new(); code.handlers.len()];
    for &copy in order {
        for &(position, catcher) in &copies[copy].catchers {
            match runs[position].last_mut() {
                Some((run, same)) if *same == catcher && run.end == places[copy].start => run.end = places[copy].end,
                _ => runs[position].push((places[copy].clone(), catcher)),
            }
        }
    }
    if runs.iter().map(Vec::len).sum::<usize>() > usize::from(u16::MAX) {
        return Err(TOO_LARGE.into());
    }
    let mut table = Vec::new();
    for (handler, runs) in code.handlers.zip(runs) {
        for (run, catcher) in runs {
            let words = [run.start as u16, run.end as u16, places[catcher].start as u16, handler.catch_type];
            table.extend(words.into_iter().flat_map(u16::to_be_bytes));
        }
    }
    Ok(table)
}

impl Emitter {
    fn instruction(&mut self, instruction: &Instruction<'_>, copy: &BlockCopy) {
        match instruction.opcode {
            JSR | JSR_W => {
                self.bytes.push(ACONST_NULL);
                self.goto(copy.targets[0]);
            }
            GOTO | GOTO_W | RET => self.goto(copy.targets[0]),
            opcode @ (IFEQ..=IF_ACMPNE | IFNULL | IFNONNULL) if self.far => {
                // Opposite conditions are neighbours. The opposite one skips itself and the `goto_w`.
                let first = if opcode >= IFNULL { IFNULL } else { IFEQ };
                self.bytes.extend([first + ((opcode - first) ^ 1), 0, 8]);
                self.goto(copy.targets[0]);
            }
            opcode @ (IFEQ..=IF_ACMPNE | IFNULL | IFNONNULL) => self.jump(opcode, 2, copy.targets[0]),
            _ => match instruction.switch() {
                Some(switch) => self.switch(instruction.opcode, switch, &copy.targets),
                None => self.bytes.extend(instruction.bytes),
            },
        }
    }

    fn goto(&mut self, target: usize) {
        if self.far { self.jump(GOTO_W, 4, target) } else { self.jump(GOTO, 2, target) }
    }

    fn jump(&mut self, opcode: u8, width: usize, target: usize) {
        self.bytes.push(opcode);
        self.offset(self.bytes.len() - 1, width, target);
    }

    fn offset(&mut self, from: usize, width: usize, target: usize) {
        let start = self.bytes.len();
        self.patches.push(Patch { operand: start..start + width, from, target });
        self.bytes.resize(start + width, 0);
    }

    fn switch(&mut self, opcode: u8, switch: Switch<'_>, targets: &[usize]) {
        let from = self.bytes.len();
        self.bytes.push(opcode);
        self.bytes.resize(from + 1 + Switch::padding(from), 0);
        self.offset(from, 4, targets[0]);
        let count = switch.cases().len() as i32;
        match switch.low {
            Some(low) => self.bytes.extend([low, low + (count - 1)].into_iter().flat_map(i32::to_be_bytes)),
            None => self.bytes.extend(count.to_be_bytes()),
        }
        for ((key, _), &target) in switch.cases().zip(&targets[1..]) {
            if switch.low.is_none() {
                self.bytes.extend(key.to_be_bytes());
            }
            self.offset(from, 4, target);
        }
    }

    /// `None` if an offset does not fit.
    fn patch(&mut self, places: &[Range<usize>]) -> Option<()> {
        for Patch { operand, from, target } in self.patches.drain(..) {
            let offset = places[target].start as i32 - from as i32;
            match &mut self.bytes[operand] {
                near @ [_, _] => near.copy_from_slice(&i16::try_from(offset).ok()?.to_be_bytes()),
                far => far.copy_from_slice(&offset.to_be_bytes()),
            }
        }
        Some(())
    }
}

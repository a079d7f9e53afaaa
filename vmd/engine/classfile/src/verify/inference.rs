//! Verification by type inference (JVMS 4.10.2), for class files without trustworthy stack maps.
//!
//! Subroutines are inlined first, so the dataflow knows nothing of them. It only checks that each former `ret` goes
//! where the return address in its local variable leads. Each copy is checked with its own caller's types, so a few
//! safe methods pass that HotSpot refuses.

use super::frame::Frame;
use super::types::Type;
use super::{Classes, Verified, Verifier, invalid, require};
use crate::blocks::{Blocks, Worklist};
use crate::code::Code;
use crate::effect::SlotKind;
use crate::instruction::Instruction;
use crate::opcode::*;
use crate::subroutines::{self, Inlined};

/// The code that is verified and run, beside the code that it was made from.
struct Rewrite<'a> {
    inlined: &'a Inlined,
    original: &'a Code<'a>,
}

struct Dataflow {
    blocks: Blocks,
    entries: Vec<Option<Frame>>,
    worklist: Worklist,
}

impl<C: Classes> Verifier<'_, '_, C> {
    pub(super) fn infer_types(&mut self, code: &Code<'_>) -> Verified<C> {
        // The static constraints hold for unreachable code too.
        let starts = self.find_instructions(code)?;
        for instruction in code.instructions() {
            self.check_operands(&instruction)?;
            require(instruction.targets().all(|target| starts.contains(target)), "Illegal target of jump or branch")?;
            if let Some((opcode, slot)) = instruction.local() {
                let width = match opcode {
                    ILOAD..=ALOAD => SlotKind::in_family(opcode - ILOAD).slots(),
                    ISTORE..=ASTORE => SlotKind::in_family(opcode - ISTORE).slots(),
                    _ => 1,
                };
                require(usize::from(slot) + width <= self.max_locals, "Illegal local variable number")?;
            }
        }
        require(code.handlers.is_empty() || self.max_stack > 0, "Stack size too large")?;
        self.check_handlers(code, &starts)?;
        if !subroutines::uses_subroutines(code) {
            return self.solve(code, None);
        }
        let inlined = subroutines::inline(&self.class.pool, code).map_err(|error| invalid(error.message))?;
        self.solve(&inlined.code(), Some(&Rewrite { inlined: &inlined, original: code }))
    }

    fn solve(&mut self, code: &Code<'_>, rewrite: Option<&Rewrite<'_>>) -> Verified<C> {
        let blocks = Blocks::of(code);
        let mut flow = Dataflow { entries: vec![None; blocks.len()], blocks, worklist: Worklist::of([]) };
        self.flow_to(&mut flow, 0, None, self.frame.this_uninitialized)?;
        while let Some(block) = flow.worklist.take() {
            self.frame.clone_from(flow.entries[block].as_ref().expect("only reached blocks are queued"));
            let start = flow.blocks.range(block).start;
            let mut catchers = Vec::new();
            for handler in code.handlers.filter(|handler| handler.covers(start)) {
                catchers.push((usize::from(handler.handler), self.caught_type(&handler)?));
            }
            let mut caught_version = None;
            for instruction in flow.blocks.instructions(code, block) {
                let this_uninitialized = self.frame.this_uninitialized;
                let mut throw = |verifier: &mut Self| {
                    if caught_version.replace(verifier.locals_version) == Some(verifier.locals_version) {
                        return Ok(());
                    }
                    let mut catchers = catchers.iter();
                    catchers.try_for_each(|&(bci, caught)| {
                        verifier.flow_to(&mut flow, bci, Some(caught), this_uninitialized)
                    })
                };
                throw(self)?;
                self.step(&instruction, code, rewrite)?;
                // A constructor that throws leaves its object unusable.
                if instruction.opcode == INVOKESPECIAL {
                    throw(self)?;
                }
                let ends_block = instruction.next_bci() == flow.blocks.range(block).end;
                let next = (ends_block && instruction.falls_through()).then_some(instruction.next_bci());
                for successor in instruction.targets().chain(next) {
                    self.flow_to(&mut flow, successor, None, self.frame.this_uninitialized)?;
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, instruction: &Instruction<'_>, code: &Code<'_>, rewrite: Option<&Rewrite<'_>>) -> Verified<C> {
        if let Some(Rewrite { inlined, original }) = rewrite
            && let Some(origin) = Instruction::at(original.bytes, inlined.original_bci(instruction.bci))
        {
            if origin.is_jsr() && instruction.opcode == ACONST_NULL {
                return self.push(Type::ReturnAddress(origin.next_bci() as u16));
            }
            if let (Some((RET, slot)), Some(target)) = (origin.local(), instruction.branch_target())
                && self.frame.local(slot.into()) != Type::ReturnAddress(inlined.original_bci(target) as u16)
            {
                return Err(invalid(format!("Register {slot} does not contain return address")));
            }
        }
        self.execute(instruction, code)
    }

    /// Merges the current frame into the block at `bci`. With `thrown`, that alone is on the stack.
    fn flow_to(
        &mut self,
        flow: &mut Dataflow,
        bci: usize,
        thrown: Option<Type>,
        this_uninitialized: bool,
    ) -> Verified<C> {
        let block = flow.blocks.starting_at(bci).ok_or_else(|| invalid("Falling off the end of the code"))?;
        let stack = thrown.map_or_else(|| self.frame.stack.clone(), |thrown| vec![thrown]);
        let Some(entry) = &mut flow.entries[block] else {
            self.reserve(self.frame.locals.len() + stack.len())?;
            flow.entries[block] = Some(Frame { locals: self.frame.locals.clone(), stack, this_uninitialized });
            flow.worklist.add(block);
            return Ok(());
        };
        if entry.stack.len() != stack.len() {
            return Err(invalid(format!("Inconsistent stack height {} != {}", stack.len(), entry.stack.len())));
        }
        let mut changed = this_uninitialized && !entry.this_uninitialized;
        entry.this_uninitialized |= this_uninitialized;
        for (known, incoming) in entry.stack.iter_mut().zip(stack) {
            let common = self.common_type(*known, incoming)?;
            require(common != Type::Top, "Mismatched stack types")?;
            changed |= std::mem::replace(known, common) != common;
        }
        for (slot, known) in entry.locals.iter_mut().enumerate() {
            let common = self.common_type(*known, self.frame.local(slot))?;
            changed |= std::mem::replace(known, common) != common;
        }
        if changed {
            flow.worklist.add(block);
        }
        Ok(())
    }
}

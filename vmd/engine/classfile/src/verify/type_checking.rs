//! Verification by type checking (JVMS 4.10.1): one pass, in which every jump must fit a declared frame.

use super::operands::Starts;
use super::stack_map::DeclaredFrame;
use super::types::Type;
use super::{Classes, Failure, Problem, Verified, Verifier, invalid_because, invalid_frame, require};
use crate::code::{Code, Handler};
use crate::opcode::{ASTORE, INVOKESPECIAL, ISTORE};

const NO_FRAME: &str = "Expected stackmap frame at this location.";

struct Catcher {
    handler: Handler,
    caught: Type,
    /// The `locals_version` that last fitted the handler's frame.
    checked: Option<u64>,
}

fn frame_at(frames: &[DeclaredFrame], bci: usize) -> Option<&DeclaredFrame> {
    frames.binary_search_by_key(&bci, |frame| frame.bci).ok().map(|index| &frames[index])
}

impl<C: Classes> Verifier<'_, '_, C> {
    pub(super) fn check_types(&mut self, code: &Code<'_>) -> Verified<C> {
        let starts = self.find_instructions(code)?;
        self.check_handlers(code, &starts)?;
        self.check_variable_scopes(code, &starts)?;
        let frames = self.read_stack_map(code, &starts)?;
        let catcher = |handler| Ok(Catcher { handler, caught: self.caught_type(&handler)?, checked: None });
        let mut catchers = code.handlers.map(catcher).collect::<Verified<C, Vec<_>>>()?;
        let mut upcoming = frames.iter().peekable();
        let mut falls_through = true;
        for instruction in code.instructions() {
            (self.bci, self.instruction_bci) = (instruction.bci, instruction.bci);
            match upcoming.next_if(|frame| frame.bci == instruction.bci) {
                Some(declared) => self.adopt(declared, falls_through)?,
                None if falls_through => {}
                None => return Err(invalid_because("Expecting a stack map frame", NO_FRAME)),
            }
            if self.watched_bci == Some(instruction.bci) {
                self.watched_stack.clone_from(&self.frame.stack);
            }
            // A handler sees the locals from before a store, and from both before and after a constructor call.
            let is_store = matches!(instruction.local(), Some((ISTORE..=ASTORE, _)));
            let this_uninitialized = self.frame.this_uninitialized;
            if is_store || instruction.opcode == INVOKESPECIAL {
                self.check_catchers(&mut catchers, &frames, this_uninitialized)?;
            }
            self.check_operands(&instruction)?;
            self.execute(&instruction, code)?;
            for target in instruction.targets() {
                self.check_jump(&frames, target)?;
            }
            if !is_store {
                self.check_catchers(&mut catchers, &frames, this_uninitialized)?;
            }
            falls_through = instruction.falls_through();
        }
        self.bci = code.bytes.len();
        require(!falls_through, "Control flow falls through code end")
    }

    fn check_variable_scopes(&self, code: &Code<'_>, starts: &Starts) -> Verified<C> {
        for variable in code.local_variables(&self.class.pool) {
            let (start, length) = (usize::from(variable.start), usize::from(variable.length));
            if !starts.contains(start) {
                return Err(Problem::Malformed(format!("Illegal local variable table start_pc {start}")).into());
            }
            if !starts.can_end_range(start + length) {
                return Err(Problem::Malformed(format!("Illegal local variable table length {length}")).into());
            }
        }
        Ok(())
    }

    /// Goes on with a declared frame, which the current one must fit if control falls into it.
    fn adopt(&mut self, declared: &DeclaredFrame, falls_through: bool) -> Verified<C> {
        if falls_through && let Some(reason) = self.misfit(declared, None, self.frame.this_uninitialized)? {
            self.watched_stack.clone_from(&self.frame.stack);
            return Err(self.refuse(declared, "Instruction type does not match stack map".into(), reason));
        }
        declared.locals[..].clone_into(&mut self.frame.locals);
        self.frame.stack.clone_from(&declared.stack);
        self.frame.this_uninitialized = declared.this_uninitialized;
        self.locals_version += 1;
        Ok(())
    }

    fn check_jump(&mut self, frames: &[DeclaredFrame], target: usize) -> Verified<C> {
        let Some(declared) = frame_at(frames, target) else {
            let message = format!("Expecting a stackmap frame at branch target {}", target as i32);
            return Err(invalid_because(message, NO_FRAME));
        };
        match self.misfit(declared, None, self.frame.this_uninitialized)? {
            Some(reason) => {
                Err(self.refuse(declared, format!("Inconsistent stackmap frames at branch target {target}"), reason))
            }
            None => Ok(()),
        }
    }

    fn check_catchers(
        &mut self,
        catchers: &mut [Catcher],
        frames: &[DeclaredFrame],
        this_uninitialized: bool,
    ) -> Verified<C> {
        for catcher in catchers {
            if !catcher.handler.covers(self.bci) || catcher.checked == Some(self.locals_version) {
                continue;
            }
            let target = usize::from(catcher.handler.handler);
            let Some(declared) = frame_at(frames, target) else {
                return Err(invalid_because(format!("Expecting a stackmap frame at branch target {target}"), NO_FRAME));
            };
            if let Some(reason) = self.misfit(declared, Some(catcher.caught), this_uninitialized)? {
                (self.bci, self.watched_stack) = (target, vec![catcher.caught]);
                return Err(self.refuse(
                    declared,
                    format!("Stack map does not match the one at exception handler {target}"),
                    reason,
                ));
            }
            catcher.checked = Some(self.locals_version);
        }
        Ok(())
    }

    /// Why the current frame does not fit `declared`, if it does not. With `thrown`, that alone is on the stack.
    fn misfit(
        &mut self,
        declared: &DeclaredFrame,
        thrown: Option<Type>,
        this_uninitialized: bool,
    ) -> Verified<C, Option<String>> {
        if declared.stack.len() != thrown.map_or(self.frame.stack.len(), |_| 1) {
            return Ok(Some("Current frame's stack size doesn't match stackmap.".into()));
        }
        for (slot, &expected) in declared.locals.iter().enumerate() {
            let found = self.frame.local(slot);
            if !self.is_assignable(found, expected)? {
                return Ok(Some(self.explain_misfit("locals", slot, found, expected)));
            }
        }
        for (slot, &expected) in declared.stack.iter().enumerate() {
            let found = thrown.unwrap_or_else(|| self.frame.stack[slot]);
            if !self.is_assignable(found, expected)? {
                return Ok(Some(self.explain_misfit("stack", slot, found, expected)));
            }
        }
        let loses_flag = this_uninitialized && !declared.this_uninitialized;
        Ok(loses_flag.then(|| "Current frame's flags are not assignable to stack map frame's.".into()))
    }

    #[cold]
    fn refuse(&mut self, declared: &DeclaredFrame, message: String, reason: String) -> Failure<C::Error> {
        self.misfitted = Some(declared.clone());
        invalid_frame(message, reason)
    }

    #[cold]
    fn explain_misfit(&self, part: &str, slot: usize, found: Type, expected: Type) -> String {
        let (found, expected) = (self.names.describe(found), self.names.describe(expected));
        format!(
            "Type {found} (current frame, {part}[{slot}]) is not assignable to {expected} (stack map, {part}[{slot}])"
        )
    }
}

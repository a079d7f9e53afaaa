//! The types in the current frame, and the checked ways to change them.

use super::types::Type;
use super::{Classes, Failure, Verified, Verifier, invalid_because, invalid_frame};

pub(super) const BAD_STACK: &str = "Bad type on operand stack";

#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    /// Locals beyond these are `Top`.
    pub locals: Vec<Type>,
    pub stack: Vec<Type>,
    /// Set in a constructor until it has called another.
    pub this_uninitialized: bool,
}

impl Frame {
    pub fn local(&self, slot: usize) -> Type {
        self.locals.get(slot).copied().unwrap_or(Type::Top)
    }
}

impl<C: Classes> Verifier<'_, '_, C> {
    /// The error for the value that was just popped.
    #[cold]
    pub(super) fn bad_operand(&self, message: impl Into<String>, found: Type, expected: &str) -> Failure<C::Error> {
        let (found, slot) = (self.names.describe(found), self.frame.stack.len());
        invalid_frame(message, format!("Type {found} (current frame, stack[{slot}]) is not assignable to {expected}"))
    }

    pub(super) fn make_room(&self, slots: usize) -> Verified<C> {
        if self.frame.stack.len() + slots > self.max_stack {
            return Err(invalid_frame("Operand stack overflow", "Exceeded max stack size."));
        }
        Ok(())
    }

    pub(super) fn push(&mut self, value: Type) -> Verified<C> {
        self.make_room(if value.second_half().is_some() { 2 } else { 1 })?;
        self.frame.stack.push(value);
        self.frame.stack.extend(value.second_half());
        Ok(())
    }

    pub(super) fn pop_slot(&mut self) -> Verified<C, Type> {
        self.frame.stack.pop().ok_or_else(|| invalid_frame("Operand stack underflow", "Attempt to pop empty stack."))
    }

    /// Pops one slot, which must be `accepted`.
    pub(super) fn pop_if(&mut self, accepted: impl FnOnce(Type) -> bool, expected: &str) -> Verified<C, Type> {
        let found = self.pop_slot()?;
        if accepted(found) { Ok(found) } else { Err(self.bad_operand(BAD_STACK, found, expected)) }
    }

    pub(super) fn pop_reference(&mut self) -> Verified<C, Type> {
        self.pop_if(Type::is_reference, "reference type")
    }

    /// Pops a whole value that is assignable to `expected`.
    pub(super) fn pop(&mut self, expected: Type) -> Verified<C, Type> {
        if let Some(half) = expected.second_half() {
            // Half a value is an underflow, whatever its type.
            self.pop(if self.frame.stack.len() < 2 { Type::Top } else { half })?;
        }
        let found = self.pop_slot()?;
        if self.is_assignable(found, expected)? {
            return Ok(found);
        }
        Err(self.bad_operand(BAD_STACK, found, &self.names.describe(expected)))
    }

    /// The type of a local variable, which must be `expected`, or any reference for `None`.
    pub(super) fn read_local(&self, slot: usize, expected: Option<Type>) -> Verified<C, Type> {
        let (found, half) = (self.frame.local(slot), expected.and_then(Type::second_half));
        if slot + usize::from(half.is_some()) >= self.max_locals {
            let message =
                if half.is_some() { "get long/double overflows locals" } else { "Local variable table overflow" };
            return Err(invalid_because(message, format!("Local index {slot} is invalid")));
        }
        let is_whole = half.is_none_or(|half| self.frame.local(slot + 1) == half);
        if is_whole && expected.map_or(found.is_reference(), |expected| expected == found) {
            return Ok(found);
        }
        let found = self.names.describe(found);
        let expected = expected.map_or_else(|| "reference type".into(), |expected| self.names.describe(expected));
        let reason = format!("Type {found} (current frame, locals[{slot}]) is not assignable to {expected}");
        Err(invalid_frame("Bad local variable type", reason))
    }

    pub(super) fn write_local(&mut self, slot: usize, value: Type) -> Verified<C> {
        let end = slot + value.slots().count();
        if end > self.max_locals {
            return Err(invalid_because("Local variable table overflow", format!("Local index {slot} is invalid")));
        }
        let locals = &mut self.frame.locals;
        locals.resize(end.max(locals.len()), Type::Top);
        // Overwriting half of a long or double spoils its other half.
        if slot > 0 && locals[slot].is_second_half() {
            locals[slot - 1] = Type::Top;
        }
        if end < locals.len() && locals[end - 1].second_half().is_some() {
            locals[end] = Type::Top;
        }
        locals[slot..end].iter_mut().zip(value.slots()).for_each(|(local, value)| *local = value);
        self.locals_version += 1;
        Ok(())
    }

    /// Gives every copy of an uninitialised object its class, once a constructor has run.
    pub(super) fn initialize(&mut self, uninitialized: Type, class: Type) {
        let slots = self.frame.locals.iter_mut().chain(&mut self.frame.stack);
        slots.filter(|slot| **slot == uninitialized).for_each(|slot| *slot = class);
        self.frame.this_uninitialized &= uninitialized != Type::UninitializedThis;
        self.locals_version += 1;
    }
}

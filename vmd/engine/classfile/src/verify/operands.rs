//! The static constraints on code (JVMS 4.9.1): those that need no types.

use super::types::Type;
use super::{Classes, Failure, Problem, Strategy, Verified, Verifier, invalid, invalid_because, require};
use crate::code::{Code, Handler};
use crate::descriptor::{self, BasicType};
use crate::error::text;
use crate::instruction::{Instruction, Switch};
use crate::opcode::*;
use crate::pool::Constant;

const MAX_DIMENSIONS: usize = 255;

/// Where a method's instructions start.
pub(super) struct Starts(Vec<bool>);

impl Starts {
    pub fn contains(&self, bci: usize) -> bool {
        self.0.get(bci) == Some(&true)
    }

    pub fn can_end_range(&self, bci: usize) -> bool {
        bci == self.0.len() || self.contains(bci)
    }
}

impl<'a, C: Classes> Verifier<'a, '_, C> {
    pub(super) fn find_instructions(&mut self, code: &Code<'_>) -> Verified<C, Starts> {
        let mut starts = vec![false; code.bytes.len()];
        for instruction in code.instructions() {
            starts[instruction.bci] = true;
            self.bci = instruction.next_bci();
        }
        require(self.bci == code.bytes.len(), "Bad instruction")?;
        self.bci = 0;
        Ok(Starts(starts))
    }

    pub(super) fn check_handlers(&mut self, code: &Code<'_>, starts: &Starts) -> Verified<C> {
        for handler in code.handlers {
            let bounds = [
                ("start_pc", handler.start, starts.contains(handler.start.into())),
                ("end_pc", handler.end, starts.can_end_range(handler.end.into())),
                ("handler_pc", handler.handler, starts.contains(handler.handler.into())),
            ];
            if let Some((role, bci, _)) = bounds.into_iter().find(|&(.., legal)| !legal) {
                return Err(Problem::Malformed(format!("Illegal exception table {role} {bci}")).into());
            }
            let caught = self.caught_type(&handler)?;
            if !self.is_assignable(caught, self.throwable)? {
                self.bci = handler.handler.into();
                let message = format!("Catch type is not a subclass of Throwable in exception handler {}", self.bci);
                let reason = format!("Type {} is not assignable to 'java/lang/Throwable'", self.names.describe(caught));
                return Err(invalid_because(message, reason));
            }
        }
        Ok(())
    }

    pub(super) fn caught_type(&mut self, handler: &Handler) -> Verified<C, Type> {
        if handler.catch_type == 0 { Ok(self.throwable) } else { self.class_at(handler.catch_type) }
    }

    #[cold]
    pub(super) fn bad_constant(&self, index: u16) -> Failure<C::Error> {
        let class = text(self.class.name).replace('/', ".");
        let problem = if self.class.pool.indexes().contains(&index) {
            "Illegal type at constant pool entry"
        } else {
            "Illegal constant pool index"
        };
        invalid_because(
            format!("{problem} {index} in class {class}"),
            format!("Constant pool index {index} is invalid"),
        )
    }

    fn class_name_at(&self, index: u16) -> Verified<C, &'a [u8]> {
        self.class.pool.class_name(index).ok_or_else(|| self.bad_constant(index))
    }

    pub(super) fn class_at(&mut self, index: u16) -> Verified<C, Type> {
        let name = self.class_name_at(index)?;
        Ok(self.names.class(name))
    }

    pub(super) fn check_operands(&self, instruction: &Instruction<'_>) -> Verified<C> {
        let dimensions = || {
            let name = self.class_name_at(instruction.pool_index())?;
            Ok(name.iter().take_while(|&&byte| byte == b'[').count())
        };
        match instruction.opcode {
            LDC..=LDC2_W | GETSTATIC..=PUTFIELD => self.check_constant(instruction),
            INVOKEVIRTUAL..=INVOKEDYNAMIC => {
                self.check_constant(instruction).and_then(|()| self.check_call(instruction))
            }
            CHECKCAST | INSTANCEOF => dimensions().map(drop),
            NEW => require(dimensions()? == 0, "Illegal new instruction"),
            NEWARRAY => {
                require(BasicType::from_array_code(instruction.bytes[1]).is_some(), "Illegal newarray instruction")
            }
            ANEWARRAY => require(
                dimensions()? < MAX_DIMENSIONS,
                "Illegal anewarray instruction, array has more than 255 dimensions",
            ),
            MULTIANEWARRAY => match (dimensions()?, usize::from(instruction.bytes[3])) {
                (0, _) => Err(invalid("Illegal constant pool index in multianewarray instruction")),
                (declared, given) if (1..=declared).contains(&given) => Ok(()),
                (_, given) => Err(invalid(format!("Illegal dimension in multianewarray instruction: {given}"))),
            },
            TABLESWITCH | LOOKUPSWITCH => {
                let padding = &instruction.bytes[1..=Switch::padding(instruction.bci)];
                let is_padded = self.class.major >= 51 || padding.iter().all(|&byte| byte == 0);
                require(is_padded, "Nonzero padding byte in lookupswitch or tableswitch")?;
                let keys = instruction.switch().into_iter().flat_map(Switch::cases).map(|(key, _)| key);
                require(keys.is_sorted_by(|earlier, later| earlier < later), "Bad lookupswitch instruction")
            }
            _ => Ok(()),
        }
    }

    fn check_constant(&self, instruction: &Instruction<'_>) -> Verified<C> {
        let (index, pool, major) = (instruction.pool_index(), &self.class.pool, self.class.major);
        let fits = match (instruction.opcode, pool.get(index)) {
            (opcode @ LDC..=LDC2_W, Constant::Dynamic { .. }) => {
                let (_, descriptor) = pool.name_and_type_of(index).unwrap_or_default();
                (BasicType::of(descriptor).slots() == 2) == (opcode == LDC2_W)
            }
            (opcode @ LDC..=LDC2_W, Constant::Long(_) | Constant::Double(_)) => opcode == LDC2_W,
            (LDC | LDC_W, Constant::Class(_)) => major >= 49,
            (LDC | LDC_W, constant) => constant.is_loadable(),
            (INVOKESPECIAL | INVOKESTATIC, Constant::InterfaceMethodRef { .. }) => major >= 52,
            (GETSTATIC..=PUTFIELD, Constant::FieldRef { .. })
            | (INVOKEVIRTUAL..=INVOKESTATIC, Constant::MethodRef { .. })
            | (INVOKEINTERFACE, Constant::InterfaceMethodRef { .. })
            | (INVOKEDYNAMIC, Constant::InvokeDynamic { .. }) => true,
            (INVOKEDYNAMIC, _) if major < 51 && self.strategy == Strategy::Inference => {
                return Err(invalid("invokedynamic bytecode is not supported in this class file version"));
            }
            _ => false,
        };
        if fits { Ok(()) } else { Err(self.bad_constant(index)) }
    }

    fn check_call(&self, instruction: &Instruction<'_>) -> Verified<C> {
        let (name, descriptor) = self.class.pool.name_and_type_of(instruction.pool_index()).unwrap_or_default();
        match *instruction.bytes {
            [INVOKEINTERFACE, _, _, count, zero] => {
                let is_consistent = usize::from(count) == 1 + descriptor::parameter_slots(descriptor);
                require(is_consistent, "Inconsistent args count operand in invokeinterface")?;
                require(zero == 0, "Fourth operand byte of invokeinterface must be zero")?;
            }
            [INVOKEDYNAMIC, _, _, third, fourth] => {
                require(third | fourth == 0, "Third and fourth operand bytes of invokedynamic must be zero")?;
            }
            _ => {}
        }
        let is_constructor_call = instruction.opcode == INVOKESPECIAL && name == b"<init>";
        require(is_constructor_call || !name.starts_with(b"<"), "Illegal call to internal method")
    }
}

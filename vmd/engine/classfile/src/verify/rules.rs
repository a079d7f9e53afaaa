//! What each instruction demands of the frame, and does to it (JVMS 4.10.1.9). Its operands are already checked, and
//! where it jumps is the caller's concern.

use super::frame::BAD_STACK;
use super::types::{Element, Type};
use super::{Classes, Strategy, Verified, Verifier, invalid, require};
use crate::code::Code;
use crate::descriptor::{self, BasicType};
use crate::effect::{SlotKind, numeric_signature};
use crate::instruction::Instruction;
use crate::opcode::{self, *};
use crate::pool::Constant;

/// The type at `position` in a family such as `iload` to `aload`; `None` for the reference.
fn in_family(position: u8) -> Option<Type> {
    Some(SlotKind::in_family(position)).filter(|&kind| kind != SlotKind::Reference).map(Type::number)
}

impl<C: Classes> Verifier<'_, '_, C> {
    pub(super) fn execute(&mut self, instruction: &Instruction<'_>, code: &Code<'_>) -> Verified<C> {
        let (opcode, slot) =
            instruction.local().map_or((instruction.opcode, 0), |(opcode, slot)| (opcode, slot.into()));
        match opcode {
            NOP | GOTO | GOTO_W => Ok(()),
            ACONST_NULL => self.push(Type::Null),
            ICONST_M1..=ICONST_5 | BIPUSH | SIPUSH => self.push(Type::Int),
            LCONST_0 | LCONST_1 => self.push(Type::Long),
            FCONST_0..=FCONST_2 => self.push(Type::Float),
            DCONST_0 | DCONST_1 => self.push(Type::Double),
            LDC..=LDC2_W => self.load_constant(instruction.pool_index()),
            ILOAD..=ALOAD => self.push(self.read_local(slot, in_family(opcode - ILOAD))?),
            ISTORE..=ASTORE => {
                let value = match in_family(opcode - ISTORE) {
                    Some(number) => self.pop(number)?,
                    None => self
                        .pop_if(|top| top.is_reference() || matches!(top, Type::ReturnAddress(_)), "reference type")?,
                };
                self.write_local(slot, value)
            }
            IINC => self.read_local(slot, Some(Type::Int)).map(drop),
            IALOAD..=SALOAD => {
                let component = self.pop_array_and_index(opcode, opcode - IALOAD)?;
                self.push(component)
            }
            IASTORE..=SASTORE => {
                self.pop(in_family(opcode - IASTORE).unwrap_or(self.object))?;
                self.pop_array_and_index(opcode, opcode - IASTORE).map(drop)
            }
            POP..=SWAP => self.shuffle(opcode),
            IFEQ..=IFLE | TABLESWITCH | LOOKUPSWITCH => self.pop(Type::Int).map(drop),
            IF_ICMPEQ..=IF_ICMPLE => (0..2).try_for_each(|_| self.pop(Type::Int).map(drop)),
            IF_ACMPEQ | IF_ACMPNE => (0..2).try_for_each(|_| self.pop_reference().map(drop)),
            MONITORENTER | MONITOREXIT if self.strategy == Strategy::Inference => self.pop(self.object).map(drop),
            IFNULL | IFNONNULL | MONITORENTER | MONITOREXIT => self.pop_reference().map(drop),
            IRETURN..=RETURN => self.leave_method(opcode),
            GETSTATIC..=PUTFIELD => self.access_field(instruction),
            INVOKEVIRTUAL..=INVOKEDYNAMIC => self.invoke(instruction, code),
            NEW => self.push(Type::Uninitialized(instruction.bci as u16)),
            NEWARRAY | ANEWARRAY | MULTIANEWARRAY => self.create_array(instruction),
            ARRAYLENGTH => match self.pop_reference()? {
                Type::Null | Type::Array { .. } => self.push(Type::Int),
                other => Err(self.bad_operand(format!("{BAD_STACK} in arraylength"), other, "an array")),
            },
            ATHROW => self.pop(self.throwable).map(drop),
            CHECKCAST | INSTANCEOF => {
                self.pop(self.object)?;
                let result = if opcode == CHECKCAST { self.class_at(instruction.pool_index())? } else { Type::Int };
                self.push(result)
            }
            _ => {
                let signature = numeric_signature(opcode);
                let (left, right, result) =
                    signature.ok_or_else(|| invalid(format!("Bad instruction: {opcode:02x}")))?;
                right.into_iter().chain([left]).try_for_each(|operand| self.pop(Type::number(operand)).map(drop))?;
                self.push(Type::number(result))
            }
        }
    }

    fn load_constant(&mut self, index: u16) -> Verified<C> {
        let value = match self.class.pool.get(index) {
            Constant::Integer(_) => Type::Int,
            Constant::Float(_) => Type::Float,
            Constant::Long(_) => Type::Long,
            Constant::Double(_) => Type::Double,
            Constant::String(_) => self.names.class(b"java/lang/String"),
            Constant::Class(_) => self.names.class(b"java/lang/Class"),
            Constant::MethodHandle { .. } => self.names.class(b"java/lang/invoke/MethodHandle"),
            Constant::MethodType(_) => self.names.class(b"java/lang/invoke/MethodType"),
            _ => self.names.value(self.class.pool.name_and_type_of(index).unwrap_or_default().1),
        };
        self.push(value)
    }

    /// Gives the type of the array's components. `position` is the opcode's place in its family.
    fn pop_array_and_index(&mut self, opcode: u8, position: u8) -> Verified<C, Type> {
        let letter = b"IJFDLBCS"[usize::from(position)];
        self.pop(Type::Int)?;
        let array = self.pop_reference()?;
        let component = match array {
            Type::Null => Some(in_family(position).unwrap_or(Type::Null)),
            Type::Array { dimensions: 1, element: Element::Primitive(basic) } => {
                let matches = basic.letter() == letter || (basic == BasicType::Boolean && letter == b'B');
                in_family(position).filter(|_| matches)
            }
            Type::Array { dimensions, element } if letter == b'L' => Some(Type::array(dimensions - 1, element)),
            _ => None,
        };
        let wrong_array =
            || self.bad_operand(format!("{BAD_STACK} in {}", opcode::name(opcode)), array, "the array's type");
        component.ok_or_else(wrong_array)
    }

    fn create_array(&mut self, instruction: &Instruction<'_>) -> Verified<C> {
        let (lengths, shape) = match instruction.opcode {
            NEWARRAY => {
                (1, BasicType::from_array_code(instruction.bytes[1]).map(|basic| (1, Element::Primitive(basic))))
            }
            ANEWARRAY => {
                let component = self.class_at(instruction.pool_index())?;
                (1, component.shape().map(|(dimensions, element)| (dimensions + 1, element)))
            }
            _ => (instruction.bytes[3], self.class_at(instruction.pool_index())?.shape()),
        };
        (0..lengths).try_for_each(|_| self.pop(Type::Int).map(drop))?;
        self.push(shape.map_or(Type::Top, |(dimensions, element)| Type::array(dimensions, element)))
    }

    /// Pops `width` slots that hold only whole values, and gives them bottom first.
    fn pop_group(&mut self, width: usize, opcode: u8) -> Verified<C, [Type; 2]> {
        const NARROW: &str = "category1 type";
        if width < 2 {
            return Ok([if width == 1 { self.pop_if(Type::is_narrow, NARROW)? } else { Type::Top }; 2]);
        }
        let top = self.pop_slot()?;
        let below = match top {
            _ if top.is_narrow() => self.pop_if(Type::is_narrow, NARROW)?,
            _ if top.is_second_half() => self.pop_if(|below| below.second_half().is_some(), "category2 type")?,
            _ => return Err(self.bad_operand(format!("{BAD_STACK} in {}", opcode::name(opcode)), top, NARROW)),
        };
        Ok([below, top])
    }

    fn shuffle(&mut self, opcode: u8) -> Verified<C> {
        let (top_width, under_width) = match opcode {
            POP | POP2 => return self.pop_group(usize::from(opcode - POP) + 1, opcode).map(drop),
            SWAP => (1, 1),
            _ => (usize::from(opcode - DUP) / 3 + 1, usize::from(opcode - DUP) % 3),
        };
        let top = &self.pop_group(top_width, opcode)?[..top_width];
        let under = &self.pop_group(under_width, opcode)?[..under_width];
        for group in [top, under, if opcode == SWAP { &[] } else { top }] {
            self.make_room(group.len())?;
            self.frame.stack.extend_from_slice(group);
        }
        Ok(())
    }

    fn leave_method(&mut self, opcode: u8) -> Verified<C> {
        let declared = self.names.value(descriptor::return_descriptor(self.method.descriptor));
        if opcode == RETURN {
            require(declared == Type::Top, "Method expects a return value")?;
            let is_unfinished = self.method.name == b"<init>" && self.frame.this_uninitialized;
            return require(!is_unfinished, "Constructor must call super() or this() before return");
        }
        let value = match in_family(opcode - IRETURN) {
            Some(number) => self.pop(number)?,
            None => self.pop_reference()?,
        };
        require(declared != Type::Top, "Method does not expect a return value")?;
        if self.is_assignable(value, declared)? {
            return Ok(());
        }
        let expected = format!("{} (from method signature)", self.names.describe(declared));
        Err(self.bad_operand("Bad return type", value, &expected))
    }
}

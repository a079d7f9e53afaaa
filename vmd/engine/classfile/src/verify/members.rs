//! The rules for instructions that use fields and call methods.

use super::frame::BAD_STACK;
use super::types::Type;
use super::{Classes, Strategy, Verified, Verifier, invalid, require};
use crate::code::Code;
use crate::descriptor::{self, Parameters};
use crate::error::text;
use crate::instruction::Instruction;
use crate::opcode::{self, *};
use crate::pool::MemberRef;

impl<'a, C: Classes> Verifier<'a, '_, C> {
    /// The member at `index`, and the class that it is looked for in.
    fn member_at(&mut self, index: u16) -> Verified<C, (MemberRef<'a>, Type)> {
        let member = self.class.pool.member(index).ok_or_else(|| self.bad_constant(index))?;
        Ok((member, self.names.class(member.class_name)))
    }

    pub(super) fn access_field(&mut self, instruction: &Instruction<'_>) -> Verified<C> {
        let (opcode, index) = (instruction.opcode, instruction.pool_index());
        let (field, holder) = self.member_at(index)?;
        let has_receiver = matches!(opcode, GETFIELD | PUTFIELD);
        if has_receiver && !matches!(holder, Type::Class(_)) {
            let class = text(self.class.name);
            return Err(invalid(format!(
                "Expecting reference to class in class {class} at constant pool index {index}"
            )));
        }
        let value = self.names.value(field.descriptor);
        if matches!(opcode, PUTSTATIC | PUTFIELD) {
            self.pop(value)?;
        }
        if has_receiver {
            let receiver =
                if opcode == GETFIELD { self.pop(holder)? } else { self.pop_assigned_object(&field, holder)? };
            self.check_protected(opcode, &field, holder, receiver)?;
        }
        if matches!(opcode, GETSTATIC | GETFIELD) { self.push(value) } else { Ok(()) }
    }

    fn pop_assigned_object(&mut self, field: &MemberRef<'_>, holder: Type) -> Verified<C, Type> {
        let receiver = self.pop_slot()?;
        // A constructor may set its own class's fields before it calls another constructor.
        let is_own =
            || self.class.fields.iter().any(|own| (own.name, own.descriptor) == (field.name, field.descriptor));
        if receiver == Type::UninitializedThis && holder == self.this && is_own() {
            return Ok(self.this);
        }
        if self.is_assignable(receiver, holder)? {
            return Ok(receiver);
        }
        Err(self.bad_operand(format!("{BAD_STACK} in putfield"), receiver, &self.names.describe(holder)))
    }

    fn check_protected(&mut self, opcode: u8, member: &MemberRef<'_>, holder: Type, receiver: Type) -> Verified<C> {
        // Arrays make `clone` public.
        let clones_array = matches!(receiver, Type::Array { .. }) && holder == self.object && member.name == b"clone";
        if clones_array || self.may_access(member, holder, receiver)? {
            return Ok(());
        }
        let message = match opcode {
            INVOKESPECIAL => "Bad access to protected <init> method".into(),
            _ => format!("Bad access to protected data in {}", opcode::name(opcode)),
        };
        Err(self.bad_operand(message, receiver, &self.names.describe(self.this)))
    }

    pub(super) fn invoke(&mut self, instruction: &Instruction<'_>, code: &Code<'_>) -> Verified<C> {
        let (opcode, index) = (instruction.opcode, instruction.pool_index());
        let (_, descriptor) = self.class.pool.name_and_type_of(index).unwrap_or_default();
        if matches!(opcode, INVOKESTATIC | INVOKEDYNAMIC) {
            self.pop_arguments(descriptor::parameters(descriptor))?;
        } else {
            let (method, holder) = self.member_at(index)?;
            if opcode == INVOKESPECIAL && method.name != b"<init>" {
                self.check_super_call(&method, holder)?;
            }
            self.pop_arguments(descriptor::parameters(descriptor))?;
            match opcode {
                INVOKESPECIAL if method.name == b"<init>" => self.construct(&method, holder, code)?,
                INVOKESPECIAL => self.pop(self.this).map(drop)?,
                INVOKEINTERFACE => self.pop(holder).map(drop)?,
                _ => {
                    let receiver = self.pop(holder)?;
                    self.check_protected(opcode, &method, holder, receiver)?;
                }
            }
        }
        match self.names.value(descriptor::return_descriptor(descriptor)) {
            Type::Top => Ok(()),
            result => self.push(result),
        }
    }

    fn pop_arguments(&mut self, parameters: Parameters<'a>) -> Verified<C> {
        let mut types = std::mem::take(&mut self.arguments);
        types.extend(parameters.map(|parameter| self.names.value(parameter)));
        types.drain(..).rev().try_for_each(|parameter| self.pop(parameter).map(drop))?;
        self.arguments = types;
        Ok(())
    }

    fn check_super_call(&mut self, method: &MemberRef<'_>, holder: Type) -> Verified<C> {
        let name = method.class_name;
        if self.strategy == Strategy::Inference {
            return require(holder == self.this || self.is_superclass(name), "Illegal use of nonvirtual function call");
        }
        if holder == self.this || self.class.super_name == Some(name) || self.class.interfaces.contains(&name) {
            return Ok(());
        }
        let is_inherited = self.is_assignable(self.this, holder)?;
        require(is_inherited, "Bad invokespecial instruction: current class isn't assignable to reference class.")?;
        require(
            !method.is_interface,
            "Bad invokespecial instruction: interface method reference is in an indirect superinterface.",
        )
    }

    fn construct(&mut self, constructor: &MemberRef<'_>, holder: Type, code: &Code<'_>) -> Verified<C> {
        let receiver = self.pop_reference()?;
        let class = match receiver {
            Type::UninitializedThis => {
                let is_allowed = holder == self.this || self.class.super_name == Some(constructor.class_name);
                require(is_allowed, "Bad <init> method call")?;
                self.this
            }
            Type::Uninitialized(bci) => {
                let new = Instruction::at(code.bytes, bci.into()).filter(|new| new.opcode == NEW);
                let class = self.class_at(new.ok_or_else(|| invalid("Expecting new instruction"))?.pool_index())?;
                require(class == holder, "Call to wrong <init> method")?;
                self.check_protected(INVOKESPECIAL, constructor, holder, class)?;
                class
            }
            _ => {
                return Err(self.bad_operand(
                    "Bad operand type when invoking <init>",
                    receiver,
                    "an uninitialized type",
                ));
            }
        };
        self.initialize(receiver, class);
        Ok(())
    }
}

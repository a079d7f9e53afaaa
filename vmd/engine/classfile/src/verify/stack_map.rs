//! Expands a `StackMapTable` attribute into frames (JVMS 4.7.4).

use std::rc::Rc;

use super::operands::Starts;
use super::types::Type;
use super::{Classes, Failure, Problem, Verified, Verifier, invalid_because};
use crate::code::Code;
use crate::opcode::NEW;
use crate::reader::Reader;

#[derive(Clone)]
pub(super) struct DeclaredFrame {
    pub bci: usize,
    /// Shared with the frame before, where they are the same.
    pub locals: Rc<[Type]>,
    pub stack: Vec<Type>,
    pub this_uninitialized: bool,
}

fn present<T, E>(value: Option<T>) -> Result<T, Failure<E>> {
    value.ok_or_else(|| Problem::MalformedStackMap("access beyond the end of attribute").into())
}

fn malformed<E>(problem: &str) -> Failure<E> {
    Problem::Malformed(format!("StackMapTable format error: {problem}")).into()
}

struct Input<'a> {
    reader: Reader<'a>,
    code: &'a Code<'a>,
    starts: &'a Starts,
}

impl<C: Classes> Verifier<'_, '_, C> {
    /// The declared frames, in order of bci. The current frame must be the method's first.
    pub(super) fn read_stack_map(&mut self, code: &Code<'_>, starts: &Starts) -> Verified<C, Vec<DeclaredFrame>> {
        let table = code.attributes.find(&self.class.pool, b"StackMapTable");
        let Some(table) = table.filter(|table| !table.is_empty()) else { return Ok(Vec::new()) };
        let mut input = Input { reader: Reader::new(table), code, starts };
        let (locals, this_uninitialized) = (self.frame.locals[..].into(), self.frame.this_uninitialized);
        let entry = DeclaredFrame { bci: 0, locals, stack: Vec::new(), this_uninitialized };
        let mut frames: Vec<DeclaredFrame> = Vec::new();
        for _ in 0..present(input.reader.u16())? {
            let mut frame = self.read_frame(&mut input, frames.last().unwrap_or(&entry))?;
            frame.bci += frames.last().map_or(0, |previous| previous.bci + 1);
            if !starts.contains(frame.bci) {
                return Err(invalid_because("StackMapTable error: bad offset", "Invalid stackmap specification."));
            }
            frames.push(frame);
        }
        if input.reader.is_empty() {
            Ok(frames)
        } else {
            Err(Problem::MalformedStackMap("wrong attribute size").into())
        }
    }

    /// Reads one frame, and leaves its offset delta in `bci`.
    fn read_frame(&mut self, input: &mut Input<'_>, previous: &DeclaredFrame) -> Verified<C, DeclaredFrame> {
        let kind = present(input.reader.u8())?;
        let delta = if kind < 128 { u16::from(kind % 64) } else { present(input.reader.u16())? };
        let (mut locals, mut stack) = (None, Vec::new());
        let mut inherits_flag = true;
        match kind {
            0..64 | 251 => {}
            64..128 | 247 => self.read_types(input, 1, &mut stack, self.max_stack)?,
            128..247 => return Err(Problem::MalformedStackMap("reserved frame type").into()),
            248..251 => {
                let mut kept = &previous.locals[..];
                for _ in kind..251 {
                    kept = match kept {
                        [rest @ .., _, last] if last.is_second_half() => rest,
                        [rest @ .., _] => rest,
                        [] => return Err(malformed("bad type array size")),
                    };
                }
                (locals, inherits_flag) = (Some(kept.to_vec()), false);
            }
            252..255 => {
                self.read_types(input, u16::from(kind - 251), locals.insert(previous.locals.to_vec()), self.max_locals)?
            }
            255 => {
                let count = present(input.reader.u16())?;
                self.read_types(input, count, locals.insert(Vec::new()), self.max_locals)?;
                let count = present(input.reader.u16())?;
                self.read_types(input, count, &mut stack, self.max_stack)?;
                inherits_flag = false;
            }
        }
        self.reserve(locals.as_ref().map_or(0, Vec::len) + stack.len())?;
        let this_uninitialized = (inherits_flag && previous.this_uninitialized)
            || locals.iter().flatten().chain(&stack).any(|&slot| slot == Type::UninitializedThis);
        let locals = locals.map_or_else(|| previous.locals.clone(), Rc::from);
        Ok(DeclaredFrame { bci: delta.into(), locals, stack, this_uninitialized })
    }

    fn read_types(&mut self, input: &mut Input<'_>, count: u16, slots: &mut Vec<Type>, limit: usize) -> Verified<C> {
        for _ in 0..count {
            slots.extend(self.read_type(input)?.slots());
        }
        if slots.len() <= limit { Ok(()) } else { Err(malformed("bad type array size")) }
    }

    fn read_type(&mut self, input: &mut Input<'_>) -> Verified<C, Type> {
        Ok(match present(input.reader.u8())? {
            0 => Type::Top,
            1 => Type::Int,
            2 => Type::Float,
            3 => Type::Double,
            4 => Type::Long,
            5 => Type::Null,
            6 => Type::UninitializedThis,
            7 => {
                let name = self.class.pool.class_name(present(input.reader.u16())?);
                self.names.class(name.ok_or(Problem::MalformedStackMap("bad class index"))?)
            }
            8 => match present(input.reader.u16())? {
                bci if input.starts.contains(bci.into()) && input.code.bytes[usize::from(bci)] == NEW => {
                    Type::Uninitialized(bci)
                }
                _ => return Err(malformed("bad offset for Uninitialized")),
            },
            _ => return Err(Problem::MalformedStackMap("bad verification type").into()),
        })
    }
}

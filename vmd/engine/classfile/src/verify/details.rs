//! The "Exception Details" of a `VerifyError`, laid out as HotSpot does.

use std::fmt::Write;

use super::types::Type;
use super::{Classes, Verifier};
use crate::code::Code;
use crate::error::text;
use crate::opcode;
use crate::reader::Reader;

impl<C: Classes> Verifier<'_, '_, C> {
    /// `shows_frames` is for a reason that speaks of the current frame.
    pub(super) fn details(&self, reason: &str, shows_frames: bool, code: &Code<'_>) -> String {
        let [class, name, descriptor] = [self.class.name, self.method.name, self.method.descriptor].map(text);
        let mnemonic = code.bytes.get(self.bci).map_or_else(|| "<invalid>".into(), |&byte| opcode::name(byte));
        let location = format!("{class}.{name}{descriptor} @{}: {mnemonic}", self.bci);
        let mut details = format!("Exception Details:\n  Location:\n    {location}\n  Reason:\n    {reason}\n");
        if shows_frames {
            let (frame, stack) = (&self.frame, &self.watched_stack);
            details += "  Current Frame:\n";
            details += &self.show_frame(self.instruction_bci, frame.this_uninitialized, &frame.locals, stack);
        }
        if let Some(frame) = &self.misfitted {
            details += "  Stackmap Frame:\n";
            details += &self.show_frame(frame.bci, frame.this_uninitialized, &frame.locals, &frame.stack);
        }
        details += "  Bytecode:\n";
        // A full last line is followed by an empty one.
        for (line, bytes) in code.bytes.chunks(16).chain([&[][..]]).take(code.bytes.len() / 16 + 1).enumerate() {
            let digits = |(at, byte): (usize, &u8)| format!("{}{byte:02x}", if at % 2 == 0 { " " } else { "" });
            let _ = writeln!(
                details,
                "    {:07x}:{:40}",
                line * 16,
                String::from_iter(bytes.iter().enumerate().map(digits))
            );
        }
        for (index, handler) in code.handlers.enumerate() {
            let heading = if index == 0 { "  Exception Handler Table:\n" } else { "" };
            let _ = writeln!(
                details,
                "{heading}    bci [{}, {}] => handler: {}",
                handler.start, handler.end, handler.handler
            );
        }
        if let Some(table) = code.attributes.find(&self.class.pool, b"StackMapTable") {
            let (mut reader, mut next_bci) = (Reader::new(table), 0);
            let frames = (0..reader.u16().unwrap_or(0)).map_while(|_| show_declared_frame(&mut reader, &mut next_bci));
            details += "  Stackmap Table:\n";
            details.extend(frames.map(|frame| format!("    {frame}\n")));
        }
        details
    }

    fn show_frame(&self, bci: usize, this_uninitialized: bool, locals: &[Type], stack: &[Type]) -> String {
        let list = |types: &[Type]| {
            Vec::from_iter(types.iter().map(|&each| format!(" {}", self.names.describe(each)))).join(",")
        };
        let flags = if this_uninitialized { " flagThisUninit" } else { "" };
        format!(
            "    bci: @{bci}\n    flags: {{{flags} }}\n    locals: {{{} }}\n    stack: {{{} }}\n",
            list(locals),
            list(stack)
        )
    }
}

/// One entry of a `StackMapTable` as it is written; `None` where that is malformed.
fn show_declared_frame(reader: &mut Reader<'_>, next_bci: &mut usize) -> Option<String> {
    let kind = reader.u8()?;
    let bci = *next_bci + usize::from(if kind < 128 { u16::from(kind % 64) } else { reader.u16()? });
    *next_bci = bci + 1;
    Some(match kind {
        0..64 => format!("same_frame(@{bci})"),
        64..128 => format!("same_locals_1_stack_item_frame(@{bci},{})", show_types(reader, 1)?),
        128..247 => return None,
        247 => format!("same_locals_1_stack_item_extended(@{bci},{})", show_types(reader, 1)?),
        248..251 => format!("chop_frame(@{bci},{})", 251 - kind),
        251 => format!("same_frame_extended(@{bci})"),
        252..255 => format!("append_frame(@{bci},{})", show_types(reader, (kind - 251).into())?),
        255 => {
            let mut counted = || reader.u16().and_then(|count| show_types(reader, count));
            format!("full_frame(@{bci},{{{}}},{{{}}})", counted()?, counted()?)
        }
    })
}

fn show_types(reader: &mut Reader<'_>, count: u16) -> Option<String> {
    const PLAIN: [&str; 7] = ["Top", "Integer", "Float", "Double", "Long", "Null", "UninitializedThis"];
    let show = |_| match reader.u8()? {
        7 => Some(format!("Object[#{}]", reader.u16()?)),
        8 => Some(format!("Uninitialized[#{}]", reader.u16()?)),
        tag => PLAIN.get(usize::from(tag)).map(|name| (*name).to_owned()),
    };
    Some((0..count).map(show).collect::<Option<Vec<_>>>()?.join(","))
}

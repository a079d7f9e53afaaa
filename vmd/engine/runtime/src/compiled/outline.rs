//! Compiled code's part of the table for readers outside the process ([`crate::outline`]).

use super::code::{Code, Scope, Site, Source};
use super::{Inlining, Position, cache};
use crate::outline::{Entries, address_of};
use std::mem::offset_of;

pub(crate) fn outline() -> Entries {
    // SAFETY: `repr(u32)` puts the tag first.
    let tag = |source: Source| unsafe { (&raw const source).cast::<u32>().read() } as usize;
    let sample = Source::Word(0);
    let Source::Word(operand) = &sample else { unreachable!() };
    vec![
        ("code_cache", address_of(&cache::EXTENT)),
        ("code_granule", cache::GRANULE),
        ("code_method", offset_of!(Code, unit.method)),
        ("code_start", offset_of!(Code, start)),
        ("code_sites", offset_of!(Code, tables.sites)),
        ("code_scopes", offset_of!(Code, tables.scopes)),
        ("code_sources", offset_of!(Code, tables.sources)),
        ("code_words", offset_of!(Code, tables.words)),
        ("code_frame_start", offset_of!(Code, tables.positions.frame_start)),
        ("code_positions", offset_of!(Code, tables.positions.list)),
        ("code_inlinings", offset_of!(Code, tables.positions.inlinings)),
        ("position_size", size_of::<Position>()),
        ("position_offset", offset_of!(Position, offset)),
        ("position_inlining", offset_of!(Position, origin.inlining)),
        ("position_bci", offset_of!(Position, origin.bci)),
        ("inlining_size", size_of::<Inlining>()),
        ("inlining_method", offset_of!(Inlining, method)),
        ("inlining_caller", offset_of!(Inlining, call.inlining)),
        ("inlining_bci", offset_of!(Inlining, call.bci)),
        ("site_size", size_of::<Site>()),
        ("site_return", offset_of!(Site, return_offset)),
        ("site_scope", offset_of!(Site, scope)),
        ("site_first_source", offset_of!(Site, first_source)),
        ("site_operands", offset_of!(Site, operands)),
        ("scope_size", size_of::<Scope>()),
        ("scope_method", offset_of!(Scope, method)),
        ("scope_caller", offset_of!(Scope, caller)),
        ("scope_bci", offset_of!(Scope, bci)),
        ("scope_locals", offset_of!(Scope, locals)),
        ("scope_stack", offset_of!(Scope, stack)),
        ("scope_locks", offset_of!(Scope, locks)),
        ("source_size", size_of::<Source>()),
        ("source_operand", address_of(operand) - address_of(&sample)),
        ("source_is_root", tag(Source::Root(0))),
        ("source_is_slot", tag(Source::Frame64(0))),
    ]
}

//! What Cranelift's source locations carry through to the machine code.

use crate::ir::Origin;
use cranelift_codegen::ir::SourceLoc;

const IS_ORIGIN: u32 = 1 << 31;
/// One more could make the location that stands for none.
pub const MAX_INLININGS: usize = 0x7ffe;

#[derive(Clone, Copy)]
pub enum Label {
    /// The number of a site's draft, which has an origin too.
    Site(usize),
    Origin(Origin),
}

impl Label {
    pub fn of(location: SourceLoc) -> Option<Label> {
        match location.bits() {
            _ if location.is_default() => None,
            bits if bits & IS_ORIGIN == 0 => Some(Label::Site(bits as usize)),
            bits => Some(Label::Origin(Origin { inlining: ((bits ^ IS_ORIGIN) >> 16) as u16, bci: bits as u16 })),
        }
    }
}

impl From<Label> for SourceLoc {
    fn from(label: Label) -> SourceLoc {
        SourceLoc::new(match label {
            Label::Site(draft) => draft as u32,
            Label::Origin(Origin { inlining, bci }) => IS_ORIGIN | u32::from(inlining) << 16 | u32::from(bci),
        })
    }
}

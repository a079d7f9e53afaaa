//! Which access flags may go together.

use super::{Checked, Checker};
use crate::access::*;
use crate::class::Member;
use crate::error::{FormatError, text};

fn has_one_visibility(flags: u16) -> bool {
    (flags & (PUBLIC | PRIVATE | PROTECTED)).count_ones() <= 1
}

impl Checker<'_> {
    /// `flags`, if the class file is at least of version `major`.
    fn since(&self, major: u16, flags: u16) -> u16 {
        if self.major >= major { flags } else { 0 }
    }

    pub fn class_flags(&self, flags: u16) -> Checked {
        let legal = if flags & INTERFACE != 0 {
            flags & (ABSTRACT | FINAL | self.since(49, SUPER | ENUM)) == ABSTRACT
        } else {
            flags & (ABSTRACT | FINAL) != ABSTRACT | FINAL && flags & self.since(49, ANNOTATION) == 0
        };
        self.modifiers(legal, "class", flags)
    }

    pub(super) fn field_flags(&self, flags: u16, in_interface: bool) -> Checked {
        let legal = if in_interface {
            let required = PUBLIC | STATIC | FINAL;
            flags & (required | PRIVATE | PROTECTED | VOLATILE | TRANSIENT | self.since(49, ENUM)) == required
        } else {
            has_one_visibility(flags) && flags & (FINAL | VOLATILE) != FINAL | VOLATILE
        };
        self.modifiers(legal, "field", flags)
    }

    fn modifiers(&self, legal: bool, kind: &str, flags: u16) -> Checked {
        if legal {
            return Ok(());
        }
        Err(FormatError::format(format!("Illegal {kind} modifiers in class {}: 0x{flags:X}", text(self.class))))
    }

    pub(super) fn method_flags(&self, method: &Member<'_>, in_interface: bool) -> Checked {
        let flags = method.access;
        let none_of = |forbidden: u16| flags & forbidden == 0;
        // Since Java 17 all arithmetic is strict, and the flag means nothing.
        let strict = if self.major < 61 { STRICT } else { 0 };
        let legal = if method.name == b"<clinit>" {
            true
        } else if in_interface && self.major >= 52 {
            (flags & (PUBLIC | PRIVATE)).count_ones() == 1
                && none_of(PROTECTED | FINAL | NATIVE | SYNCHRONIZED)
                && (none_of(ABSTRACT) || none_of(PRIVATE | STATIC | strict))
        } else if in_interface {
            flags & (PUBLIC | ABSTRACT) == PUBLIC | ABSTRACT
                && none_of(STATIC | FINAL | NATIVE | self.since(49, PRIVATE | PROTECTED | SYNCHRONIZED | STRICT))
        } else if method.name == b"<init>" {
            has_one_visibility(flags)
                && none_of(STATIC | FINAL | SYNCHRONIZED | NATIVE | ABSTRACT | self.since(49, BRIDGE))
        } else {
            let needs_code = FINAL | NATIVE | PRIVATE | STATIC | self.since(49, SYNCHRONIZED | strict);
            has_one_visibility(flags) && (none_of(ABSTRACT) || none_of(needs_code))
        };
        if legal {
            return Ok(());
        }
        let (name, class) = (text(method.name), text(self.class));
        Err(FormatError::format(format!("Method {name} in class {class} has illegal modifiers: 0x{flags:X}")))
    }
}

//! Legal strings, names and descriptors (JVMS 4.2, 4.3, 4.4.7).

use super::{Checked, Checker};
use crate::class::Checks;
use crate::error::{FormatError, text};

const MAX_DIMENSIONS: usize = 255;

#[derive(Clone, Copy, PartialEq)]
enum NameKind {
    Class,
    Field,
    Method,
}

/// Before version 49 a name had to be a Java identifier. We let every character beyond ASCII pass for a letter.
fn is_identifier(name: &[u8], kind: NameKind) -> bool {
    let is_legal = |&byte: &u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'_' | b'$' | 0x80..)
            || (byte == b'/' && kind == NameKind::Class)
    };
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(is_legal)
        && !name.windows(2).any(|pair| pair == b"//")
}

fn is_unqualified(name: &[u8], kind: NameKind) -> bool {
    let mut at_start = true;
    for &byte in name {
        match byte {
            b'.' | b';' | b'[' => return false,
            b'/' if at_start || kind != NameKind::Class => return false,
            b'<' | b'>' if kind == NameKind::Method => return false,
            _ => at_start = byte == b'/',
        }
    }
    !at_start
}

impl Checker<'_> {
    pub(super) fn is_modified_utf8(&self, mut bytes: &[u8]) -> bool {
        // No early exit, so that this usual case is vectorised.
        if bytes.iter().fold(true, |plain, byte| plain & matches!(byte, 1..0x80)) {
            return true;
        }
        let may_be_overlong = self.major <= 47;
        loop {
            bytes = match bytes {
                [] => return true,
                [1..0x80, rest @ ..] | [0xc0, 0x80, rest @ ..] => rest,
                [first @ 0xc0..0xe0, 0x80..0xc0, rest @ ..] if may_be_overlong || *first >= 0xc2 => rest,
                [first @ 0xe0..0xf0, second @ 0x80..0xc0, 0x80..0xc0, rest @ ..]
                    if may_be_overlong || (*first, *second) >= (0xe0, 0xa0) =>
                {
                    rest
                }
                _ => return false,
            };
        }
    }

    fn is_name(&self, name: &[u8], kind: NameKind) -> bool {
        if self.major < 49 { is_identifier(name, kind) } else { is_unqualified(name, kind) }
    }

    pub(super) fn class_name(&self, name: &[u8]) -> Checked {
        let legal = match name {
            _ if self.checks == Checks::RelaxedNames => true,
            [b'[', ..] => self.skip_type(name)?.is_some_and(<[u8]>::is_empty),
            _ => self.is_name(name, NameKind::Class),
        };
        if legal { Ok(()) } else { Err(self.error(format_args!("Illegal class name \"{}\"", text(name)))) }
    }

    pub(super) fn field_name(&self, name: &[u8]) -> Checked {
        self.member_name(self.is_name(name, NameKind::Field), "field", name)
    }

    pub(super) fn method_name(&self, name: &[u8]) -> Checked {
        self.member_name(
            matches!(name, b"<init>" | b"<clinit>") || self.is_name(name, NameKind::Method),
            "method",
            name,
        )
    }

    fn member_name(&self, legal: bool, kind: &str, name: &[u8]) -> Checked {
        if legal || self.checks == Checks::RelaxedNames {
            return Ok(());
        }
        Err(FormatError::format(format!("Illegal {kind} name \"{}\" in class {}", text(name), text(self.class))))
    }

    /// What follows the field descriptor that `descriptor` starts with, or `None` if it starts with none.
    fn skip_type<'d>(&self, descriptor: &'d [u8]) -> Checked<Option<&'d [u8]>> {
        let dimensions = descriptor.iter().take_while(|&&byte| byte == b'[').count();
        self.require(dimensions <= MAX_DIMENSIONS, "Array type descriptor has more than 255 dimensions")?;
        Ok(match &descriptor[dimensions..] {
            [b'B' | b'C' | b'D' | b'F' | b'I' | b'J' | b'S' | b'Z', rest @ ..] => Some(rest),
            [b'L', rest @ ..] => {
                let Some(end) = rest.iter().position(|&byte| byte == b';') else { return Ok(None) };
                let legal = self.is_name(&rest[..end], NameKind::Class);
                self.require(
                    legal || self.major < 49,
                    "Class name is empty or contains illegal character in descriptor",
                )?;
                legal.then(|| &rest[end + 1..])
            }
            _ => None,
        })
    }

    pub(super) fn field_descriptor(&self, name: &[u8], descriptor: &[u8]) -> Checked {
        match self.skip_type(descriptor)? {
            Some([]) => Ok(()),
            _ => Err(self.illegal_descriptor("Field", name, descriptor)),
        }
    }

    pub(super) fn method_descriptor(&self, name: &[u8], descriptor: &[u8]) -> Checked {
        let illegal = || self.illegal_descriptor("Method", name, descriptor);
        if name == b"<clinit>" && descriptor != b"()V" && self.major >= 51 {
            return Err(illegal());
        }
        let mut rest = descriptor.strip_prefix(b"(").ok_or_else(illegal)?;
        while let Some(after) = self.skip_type(rest)? {
            rest = after;
        }
        match rest {
            b")V" => Ok(()),
            [b')', result @ ..] if !name.starts_with(b"<") && self.skip_type(result)? == Some(&[]) => Ok(()),
            _ => Err(illegal()),
        }
    }

    pub(super) fn illegal_descriptor(&self, kind: &str, name: &[u8], descriptor: &[u8]) -> FormatError {
        let (name, class, descriptor) = (text(name), text(self.class), text(descriptor));
        FormatError::format(format!("{kind} \"{name}\" in class {class} has illegal signature \"{descriptor}\""))
    }
}

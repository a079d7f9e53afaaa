//! Modified UTF-8, the encoding of class files and JNI. Unlike `str` it can carry lone surrogates.

use std::borrow::Cow;

/// The UTF-16 units of `bytes`. A malformed byte stands for itself, as in HotSpot.
pub fn decode(mut bytes: &[u8]) -> Vec<u16> {
    let mut units = Vec::with_capacity(bytes.len());
    let low = |byte: u8| u16::from(byte & 0x3f);
    loop {
        let (unit, rest) = match *bytes {
            [] => return units,
            [a @ 0xc0..=0xdf, b @ 0x80..=0xbf, ref rest @ ..] => (u16::from(a & 0x1f) << 6 | low(b), rest),
            [a @ 0xe0..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ref rest @ ..] => {
                (u16::from(a & 0x0f) << 12 | low(b) << 6 | low(c), rest)
            }
            [a, ref rest @ ..] => (u16::from(a), rest),
        };
        units.push(unit);
        bytes = rest;
    }
}

pub fn encode(units: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let units = units.into_iter();
    let mut bytes = Vec::with_capacity(units.size_hint().0);
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    for unit in units {
        match unit {
            1..=0x7f => bytes.push(unit as u8),
            0 | 0x80..=0x7ff => bytes.extend([0xc0 | (unit >> 6) as u8, tail(unit)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)]),
        }
    }
    bytes
}

/// For messages: lone surrogates become U+FFFD.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => Cow::Owned(String::from_utf16_lossy(&decode(bytes))),
    }
}

/// An internal name such as `java/lang/String`, for messages: `java.lang.String`.
pub fn dotted(name: &[u8]) -> String {
    text(name).replace('/', ".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_survives_a_round_trip() {
        let units: Vec<u16> = (0..=u16::MAX).collect();
        let bytes = encode(units.iter().copied());
        assert!(!bytes.contains(&0));
        assert_eq!(decode(&bytes), units);
    }

    #[test]
    fn surrogate_pairs_read_as_one_character() {
        assert_eq!(text(&encode("é😀".encode_utf16())), "é😀");
    }
}

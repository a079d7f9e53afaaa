//! Walks a `RuntimeVisibleAnnotations` attribute far enough to name the annotations (JVMS 4.7.16).

use crate::reader::Reader;

/// Deeper nesting ends the walk, so that a class file cannot exhaust the native stack.
const MAX_DEPTH: u32 = 64;

/// The pool index of each annotation's type, up to the first malformed one.
pub(crate) fn type_indexes(mut body: Reader<'_>) -> impl Iterator<Item = u16> {
    let count = body.u16().unwrap_or(0);
    (0..count).map_while(move |_| skip_annotation(&mut body, 0))
}

fn skip_annotation(body: &mut Reader<'_>, depth: u32) -> Option<u16> {
    let type_index = body.u16()?;
    for _ in 0..body.u16()? {
        body.u16()?;
        skip_value(body, depth)?;
    }
    Some(type_index)
}

fn skip_value(body: &mut Reader<'_>, depth: u32) -> Option<()> {
    match body.u8().filter(|_| depth < MAX_DEPTH)? {
        b'B' | b'C' | b'D' | b'F' | b'I' | b'J' | b'S' | b'Z' | b's' | b'c' => body.u16().map(drop),
        b'e' => body.u32().map(drop),
        b'@' => skip_annotation(body, depth + 1).map(drop),
        b'[' => (0..body.u16()?).try_for_each(|_| skip_value(body, depth + 1)),
        _ => None,
    }
}

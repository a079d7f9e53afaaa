//! `java.lang.String`, and the table of interned ones.

use crate::jdk::{self, string as fields};
use crate::{Handle, Result, Thread, mutf8, vm};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::cell::Cell;
use std::hash::BuildHasher;
use vmd_heap::{ObjRef, access};

const LATIN1: u8 = 0;
const UTF16: u8 = 1;

/// A string's coder and bytes.
///
/// # Safety
/// The slice is void after the next safepoint.
unsafe fn contents<'a>(string: ObjRef) -> (u8, &'a [u8]) {
    // SAFETY: a string has these fields, and its value is a byte array.
    unsafe {
        let Some(value) = access::load(string, fields::VALUE.offset()) else { return (LATIN1, &[]) };
        let bytes = std::slice::from_raw_parts(value.array_data().as_ptr(), value.array_length());
        (string.field(fields::CODER.offset()).read(), bytes)
    }
}

/// Shows a string's UTF-16 units to `work`, which must not reach a safepoint.
fn with_units<R>(string: Handle, work: impl FnOnce(&mut dyn ExactSizeIterator<Item = u16>) -> R) -> R {
    // SAFETY: by the contract of `work`.
    match unsafe { contents(string.raw()) } {
        (LATIN1, bytes) => work(&mut bytes.iter().map(|&byte| byte.into())),
        (_, bytes) => work(&mut bytes.as_chunks().0.iter().map(|&pair| u16::from_ne_bytes(pair))),
    }
}

pub fn length(string: Handle) -> usize {
    with_units(string, |units| units.len())
}

pub fn to_utf16(string: Handle) -> Vec<u16> {
    part_to_utf16(string, 0..length(string))
}

/// The range must lie within the string.
pub fn part_to_utf16(string: Handle, range: std::ops::Range<usize>) -> Vec<u16> {
    // SAFETY: the bytes are copied at once.
    match unsafe { contents(string.raw()) } {
        (LATIN1, bytes) => bytes[range].iter().map(|&byte| byte.into()).collect(),
        (_, bytes) => bytes.as_chunks().0[range].iter().map(|&pair| u16::from_ne_bytes(pair)).collect(),
    }
}

pub fn to_mutf8(string: Handle) -> Vec<u8> {
    // SAFETY: the bytes are copied at once.
    match unsafe { contents(string.raw()) } {
        (LATIN1, bytes) if bytes.iter().all(|byte| (1..0x80).contains(byte)) => bytes.to_vec(),
        _ => with_units(string, |units| mutf8::encode(units)),
    }
}

/// Lone surrogates become U+FFFD.
pub fn to_string(string: Handle) -> String {
    String::from_utf16_lossy(&to_utf16(string))
}

fn create(thread: &Thread, coder: u8, bytes: &[u8]) -> Result<Handle> {
    thread.scope_keeping(|| {
        let value = thread.new_primitive_array(bytes)?;
        let string = thread.new_instance(jdk::STRING.get())?;
        string.set_object(&fields::VALUE, Some(value));
        string.set(&fields::CODER, coder);
        Ok(string)
    })
}

fn compact(units: &[u16]) -> (u8, Vec<u8>) {
    match units.iter().all(|unit| *unit <= 0xff) {
        true => (LATIN1, units.iter().map(|&unit| unit as u8).collect()),
        false => (UTF16, units.iter().flat_map(|unit| unit.to_ne_bytes()).collect()),
    }
}

fn with_decoded<R>(text: &[u8], work: impl FnOnce(u8, &[u8]) -> R) -> R {
    if text.is_ascii() {
        return work(LATIN1, text);
    }
    let (coder, bytes) = compact(&mutf8::decode(text));
    work(coder, &bytes)
}

pub fn from_utf16(thread: &Thread, units: &[u16]) -> Result<Handle> {
    let (coder, bytes) = compact(units);
    create(thread, coder, &bytes)
}

pub fn from_mutf8(thread: &Thread, text: &[u8]) -> Result<Handle> {
    with_decoded(text, |coder, bytes| create(thread, coder, bytes))
}

pub fn from_str(thread: &Thread, text: &str) -> Result<Handle> {
    match text.is_ascii() {
        true => create(thread, LATIN1, text.as_bytes()),
        false => from_utf16(thread, &text.encode_utf16().collect::<Vec<_>>()),
    }
}

/// The interned strings, held weakly, each with the hash of its contents.
#[derive(Default)]
pub(crate) struct Table(HashTable<(u64, Cell<Option<ObjRef>>)>);

impl Table {
    pub fn slots(&self) -> impl Iterator<Item = *mut Option<ObjRef>> {
        self.0.iter().map(|(_, string)| string.as_ptr())
    }

    pub fn drop_dead(&mut self) {
        self.0.retain(|(_, string)| string.get().is_some());
    }

    fn find(&self, hash: u64, wanted: (u8, &[u8])) -> Option<ObjRef> {
        // SAFETY: the contents are only compared.
        let equal = |string: Option<ObjRef>| string.is_some_and(|string| unsafe { contents(string) } == wanted);
        self.0.find(hash, |(other, string)| *other == hash && equal(string.get()))?.1.get().map(access::keep_alive)
    }
}

/// `String.intern`.
pub fn intern(thread: &Thread, string: Handle) -> Handle {
    // SAFETY: nothing here reaches a safepoint.
    let (string, wanted) = unsafe { (string.raw(), contents(string.raw())) };
    let hash = FxBuildHasher.hash_one(wanted);
    let mut table = vm().strings.lock();
    thread.handle(table.find(hash, wanted).unwrap_or_else(|| {
        table.0.insert_unique(hash, (hash, Some(string).into()), |(hash, _)| *hash);
        string
    }))
}

pub fn intern_mutf8(thread: &Thread, text: &[u8]) -> Result<Handle> {
    with_decoded(text, |coder, bytes| {
        let existing = vm().strings.lock().find(FxBuildHasher.hash_one((coder, bytes)), (coder, bytes));
        match existing {
            Some(string) => Ok(thread.handle(string)),
            None => Ok(intern(thread, create(thread, coder, bytes)?)),
        }
    })
}

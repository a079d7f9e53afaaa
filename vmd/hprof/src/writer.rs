//! Writes a dump with 8-byte ids to any stream, a pipe included.

use std::io::{Result, Write};
use std::ops::Range;

use crate::{Class, Frame, Id, Root, Trace, Type, tag};

const SEGMENT_SIZE: usize = 1 << 20;

/// Concatenates the big-endian bytes of numbers onto a `Vec<u8>`.
macro_rules! put {
    ($buffer:expr; $($number:expr),+) => {{ $($buffer.extend_from_slice(&$number.to_be_bytes());)+ }};
}

/// Give it strings, loaded classes, frames and traces first, then roots and objects, then call [`Writer::finish`].
pub struct Writer<W> {
    out: W,
    /// A record or segment whose length is not yet known.
    pending: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// The serial number of an empty trace, which stands for the unknown place where each object was allocated.
    pub const EMPTY_TRACE: u32 = 1;

    pub fn new(mut out: W, epoch_millis: u64) -> Result<Self> {
        let mut header = b"JAVA PROFILE 1.0.2\0".to_vec();
        put!(header; 8u32, epoch_millis);
        out.write_all(&header)?;
        let mut writer = Writer { out, pending: Vec::with_capacity(2 * SEGMENT_SIZE) };
        writer.trace(&Trace { serial: Self::EMPTY_TRACE, thread: 0, frames: Vec::new() })?;
        Ok(writer)
    }

    pub fn string(&mut self, id: Id, modified_utf8: &[u8]) -> Result<()> {
        self.record(tag::STRING, |body| {
            put!(body; id);
            body.extend_from_slice(modified_utf8);
        })
    }

    pub fn load_class(&mut self, serial: u32, id: Id, name: Id) -> Result<()> {
        self.record(tag::LOAD_CLASS, |body| put!(body; serial, id, Self::EMPTY_TRACE, name))
    }

    pub fn frame(&mut self, frame: &Frame) -> Result<()> {
        let Frame { id, method_name, signature, source_file, class_serial, line } = frame;
        self.record(tag::FRAME, |body| put!(body; id, method_name, signature, source_file, class_serial, line))
    }

    pub fn trace(&mut self, trace: &Trace) -> Result<()> {
        self.record(tag::TRACE, |body| {
            put!(body; trace.serial, trace.thread, (trace.frames.len() as u32));
            trace.frames.iter().for_each(|frame| put!(body; frame));
        })
    }

    pub fn root(&mut self, id: Id, root: Root) -> Result<()> {
        let entry = &mut self.pending;
        match root {
            Root::Unknown => put!(entry; tag::ROOT_UNKNOWN, id),
            Root::SystemClass => put!(entry; tag::ROOT_SYSTEM_CLASS, id),
            Root::Monitor => put!(entry; tag::ROOT_MONITOR, id),
            Root::JniGlobal => put!(entry; tag::ROOT_JNI_GLOBAL, id, 0u64),
            Root::JniLocal { thread, frame } => put!(entry; tag::ROOT_JNI_LOCAL, id, thread, frame),
            Root::JavaFrame { thread, frame } => put!(entry; tag::ROOT_JAVA_FRAME, id, thread, frame),
            Root::NativeStack { thread } => put!(entry; tag::ROOT_NATIVE_STACK, id, thread),
            Root::ThreadBlock { thread } => put!(entry; tag::ROOT_THREAD_BLOCK, id, thread),
            Root::Thread { thread, trace } => put!(entry; tag::ROOT_THREAD, id, thread, trace),
        }
        self.end_entry()
    }

    pub fn class(&mut self, class: &Class) -> Result<()> {
        let entry = &mut self.pending;
        put!(entry; tag::CLASS, class.id, Self::EMPTY_TRACE, class.superclass, class.loader, class.signers);
        put!(entry; class.protection_domain, 0u64, 0u64, class.instance_size, 0u16, (class.statics.len() as u16));
        for (field, bits) in &class.statics {
            put!(entry; field.name, (field.kind as u8));
            entry.extend_from_slice(&bits.to_be_bytes()[8 - field.kind.size(8)..]);
        }
        put!(entry; (class.fields.len() as u16));
        class.fields.iter().for_each(|field| put!(entry; field.name, (field.kind as u8)));
        self.end_entry()
    }

    /// `values` are the type and bits of each field, in the order that [`Class::fields`] describes.
    pub fn instance(&mut self, id: Id, class: Id, values: impl Iterator<Item = (Type, u64)>) -> Result<()> {
        let entry = &mut self.pending;
        put!(entry; tag::INSTANCE, id, Self::EMPTY_TRACE, class, 0u32);
        let start = entry.len();
        for (kind, bits) in values {
            match kind.size(8) {
                1 => put!(entry; (bits as u8)),
                2 => put!(entry; (bits as u16)),
                4 => put!(entry; (bits as u32)),
                _ => put!(entry; bits),
            }
        }
        let length = (entry.len() - start) as u32;
        entry[start - 4..start].copy_from_slice(&length.to_be_bytes());
        self.end_entry()
    }

    /// An array too long for a record (4 GiB) is cut short.
    pub fn object_array(&mut self, id: Id, class: Id, elements: impl ExactSizeIterator<Item = Id>) -> Result<()> {
        let (count, streamed) = self.begin_array(25, elements.len(), 8)?;
        put!(self.pending; tag::OBJECT_ARRAY, id, Self::EMPTY_TRACE, (count as u32), class);
        for element in elements.take(count) {
            put!(self.pending; element);
            if streamed && self.pending.len() >= SEGMENT_SIZE {
                self.drain()?;
            }
        }
        if streamed { self.drain() } else { self.end_entry() }
    }

    /// `memory` holds the elements in this machine's byte order. An array too long for a record is cut short.
    pub fn primitive_array(&mut self, id: Id, kind: Type, memory: &[u8]) -> Result<()> {
        self.primitive_array_with(id, kind, memory.len() / kind.size(8), |bytes, out| {
            out.extend_from_slice(&memory[bytes]);
            Ok(())
        })
    }

    /// Likewise for elements that are not at hand: `append` adds a range of their bytes to a vector.
    pub fn primitive_array_with(
        &mut self,
        id: Id,
        kind: Type,
        length: usize,
        mut append: impl FnMut(Range<usize>, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let size = kind.size(8);
        let (count, streamed) = self.begin_array(18, length, size)?;
        put!(self.pending; tag::PRIMITIVE_ARRAY, id, Self::EMPTY_TRACE, (count as u32), (kind as u8));
        for first in (0..count * size).step_by(SEGMENT_SIZE) {
            let start = self.pending.len();
            append(first..(first + SEGMENT_SIZE).min(count * size), &mut self.pending)?;
            let copy = &mut self.pending[start..];
            match size {
                2 => copy.as_chunks_mut().0.iter_mut().for_each(|e| *e = u16::from_ne_bytes(*e).to_be_bytes()),
                4 => copy.as_chunks_mut().0.iter_mut().for_each(|e| *e = u32::from_ne_bytes(*e).to_be_bytes()),
                8 => copy.as_chunks_mut().0.iter_mut().for_each(|e| *e = u64::from_ne_bytes(*e).to_be_bytes()),
                _ => {}
            }
            if streamed {
                self.drain()?;
            }
        }
        self.end_entry()
    }

    /// Writes the end record and returns the stream, flushed.
    pub fn finish(mut self) -> Result<W> {
        self.record(tag::END, |_| ())?;
        self.out.flush()?;
        Ok(self.out)
    }

    /// Returns how many elements fit, and whether the array is large enough to be streamed as a segment of its own.
    fn begin_array(&mut self, header: usize, count: usize, element_size: usize) -> Result<(usize, bool)> {
        let count = count.min((u32::MAX as usize - header) / element_size);
        let streamed = count * element_size > SEGMENT_SIZE;
        if streamed {
            self.end_segment()?;
            self.record_header(tag::SEGMENT, header + count * element_size)?;
        }
        Ok((count, streamed))
    }

    fn record(&mut self, tag: u8, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.end_segment()?;
        fill(&mut self.pending);
        self.record_header(tag, self.pending.len())?;
        self.drain()
    }

    fn record_header(&mut self, tag: u8, length: usize) -> Result<()> {
        let mut header = [tag, 0, 0, 0, 0, 0, 0, 0, 0];
        header[5..].copy_from_slice(&(length as u32).to_be_bytes());
        self.out.write_all(&header)
    }

    fn end_entry(&mut self) -> Result<()> {
        if self.pending.len() >= SEGMENT_SIZE { self.end_segment() } else { Ok(()) }
    }

    fn end_segment(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            self.record_header(tag::SEGMENT, self.pending.len())?;
        }
        self.drain()
    }

    fn drain(&mut self) -> Result<()> {
        self.out.write_all(&self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

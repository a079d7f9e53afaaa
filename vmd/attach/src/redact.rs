//! Zeroes every primitive field and array of a dump in place. Objects, references and sizes stay as they are.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use vmd_hprof::{Class, Id, Reader, Record, Type};

use crate::confined::Confinement;
use crate::error::Result;
use crate::socket::Target;

/// Only classes are kept, and this is room for about a million.
const MEMORY_BYTES: u64 = 512 << 20;
const WINDOW_BYTES: u64 = 1 << 20;
/// Ends the walk up a hierarchy that a damaged dump has made circular.
const MAX_DEPTH: usize = 4096;

pub(crate) fn redact(target: &Target, file: &File) -> Result<()> {
    let action = "redact the dump";
    let work = || zero_primitives(file).map(|()| Vec::new()).map_err(|error| format!("cannot {action}: {error}"));
    Confinement { action, memory_bytes: MEMORY_BYTES, descriptors: &[file.as_raw_fd()] }.run(target, work).map(drop)
}

fn zero_primitives(file: &File) -> io::Result<()> {
    // The format lets an instance come before its class.
    let mut classes = HashMap::new();
    let mut reader = read_from_start(file)?;
    while let Some(record) = reader.next_record().map_err(io::Error::other)? {
        if let Record::Class(class) = record {
            classes.insert(class.id, class);
        }
    }
    let mut reader = read_from_start(file)?;
    let id_size = reader.id_size();
    let mut eraser = Eraser { file, size: file.metadata()?.len(), start: 0, window: Vec::new() };
    let mut layouts: HashMap<Id, Layout> = HashMap::new();
    while let Some(record) = reader.next_record().map_err(io::Error::other)? {
        // The reader stands at the end of the record, so positions count back from there.
        match record {
            Record::PrimitiveArray { .. } => eraser.zero(reader.offset() - reader.skipped_bytes()..reader.offset())?,
            Record::Instance { class, values, .. } => {
                let layout = match layouts.entry(class) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(Layout::of_instance(&classes, class, id_size)),
                };
                // Guessing would leave secrets in a file that claims to have none.
                if layout.size != values.len() as u64 {
                    return Err(io::Error::other("an instance does not match its class"));
                }
                eraser.zero_fields(layout, reader.offset())?;
            }
            Record::Class(class) => {
                let field_table = 2 + class.fields.len() * (id_size + 1);
                eraser.zero_fields(&Layout::of_statics(&class, id_size), reader.offset() - field_table as u64)?;
            }
            _ => {}
        }
    }
    eraser.flush()
}

fn read_from_start(mut file: &File) -> io::Result<Reader<BufReader<&File>>> {
    file.rewind()?;
    Reader::new(BufReader::with_capacity(1 << 16, file)).map(Reader::skipping_elements).map_err(io::Error::other)
}

/// Where the primitives lie in a run of values.
#[derive(Default)]
struct Layout {
    size: u64,
    primitives: Vec<Range<u64>>,
}

impl Layout {
    fn of_instance(classes: &HashMap<Id, Class>, class: Id, id_size: usize) -> Self {
        let mut layout = Self::default();
        let hierarchy = std::iter::successors(classes.get(&class), |class| classes.get(&class.superclass));
        hierarchy.take(MAX_DEPTH).flat_map(|class| &class.fields).for_each(|field| layout.push(field.kind, id_size));
        layout
    }

    fn of_statics(class: &Class, id_size: usize) -> Self {
        let mut layout = Self::default();
        for (field, _) in &class.statics {
            // The name and the type come before each value.
            layout.size += id_size as u64 + 1;
            layout.push(field.kind, id_size);
        }
        layout
    }

    fn push(&mut self, kind: Type, id_size: usize) {
        let value = self.size..self.size + kind.size(id_size) as u64;
        self.size = value.end;
        if kind != Type::Object {
            self.primitives.push(value);
        }
    }
}

/// Zeroes ascending ranges of a file, a window at a time.
struct Eraser<'a> {
    file: &'a File,
    size: u64,
    start: u64,
    window: Vec<u8>,
}

impl Eraser<'_> {
    fn zero_fields(&mut self, layout: &Layout, end: u64) -> io::Result<()> {
        let start = end - layout.size;
        layout.primitives.iter().try_for_each(|value| self.zero(start + value.start..start + value.end))
    }

    fn zero(&mut self, mut range: Range<u64>) -> io::Result<()> {
        if range.end > self.size {
            return Err(io::Error::other("the dump is still growing"));
        }
        while !range.is_empty() {
            if range.start >= self.start + self.window.len() as u64 {
                self.flush()?;
                self.start = range.start;
                self.window.resize(WINDOW_BYTES.min(self.size - self.start) as usize, 0);
                self.file.read_exact_at(&mut self.window, self.start)?;
            }
            let end = range.end.min(self.start + self.window.len() as u64);
            self.window[(range.start - self.start) as usize..(end - self.start) as usize].fill(0);
            range.start = end;
        }
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        self.file.write_all_at(&self.window, self.start)
    }
}

//! The dump's bytes, for reading in order or at any offset. Nothing is mapped, so a file that shrinks is only an error.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;

use flate2::read::MultiGzDecoder;
use vmd_hprof::{Reader, Record};

use crate::Result;

const BUFFER_BYTES: usize = 256 << 10;

/// Hears what is being done, and the fraction of it that is done.
pub type Progress<'a> = &'a dyn Fn(&'static str, f64);

pub struct Source {
    file: File,
    size: u64,
}

impl Source {
    /// A gzipped dump is unpacked into a temporary file that has no name.
    pub fn new(file: File, progress: Progress<'_>) -> Result<Self> {
        let source = Self::plain(file)?;
        if source.size >= 2 && source.read(0, 2)? == [0x1f, 0x8b] { source.unpack(progress) } else { Ok(source) }
    }

    /// Takes the bytes as they are.
    pub fn plain(file: File) -> Result<Self> {
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("not a plain file").into());
        }
        Ok(Self { file, size: found.len() })
    }

    fn unpack(&self, progress: Progress<'_>) -> Result<Self> {
        let unwritable = |error| {
            io::Error::other(format!("cannot unpack it in {} (TMPDIR): {error}", std::env::temp_dir().display()))
        };
        let mut plain = Self { file: tempfile::tempfile().map_err(unwritable)?, size: 0 };
        let mut packed = MultiGzDecoder::new(self.cursor("Unpacking", progress));
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = match packed.read(&mut buffer) {
                // What came out so far is a dump that is cut short.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
                result => result?,
            };
            if count == 0 {
                return Ok(plain);
            }
            plain.file.write_all(&buffer[..count]).map_err(unwritable)?;
            plain.size += count as u64;
        }
    }

    /// Without compression.
    pub fn size(&self) -> u64 {
        self.size
    }

    fn cursor<'a>(&'a self, task: &'static str, progress: Progress<'a>) -> Cursor<'a> {
        Cursor { source: self, offset: 0, task, progress }
    }

    pub(crate) fn reader<'a>(&'a self, task: &'static str, progress: Progress<'a>) -> Result<Records<'a>> {
        Reader::new(BufReader::with_capacity(BUFFER_BYTES, self.cursor(task, progress)))
    }

    /// Visits the records up to the offset `end`, which an earlier pass found to be sound. `visit` returns a note about
    /// a record, which `locate` gets together with the offset of that record's end.
    pub(crate) fn scan<T>(
        &self,
        end: u64,
        (task, progress): (&'static str, Progress<'_>),
        mut visit: impl FnMut(Record<'_>) -> Result<Option<T>>,
        mut locate: impl FnMut(T, u64),
    ) -> Result<()> {
        let mut reader = self.reader(task, progress)?;
        while reader.offset() < end {
            let Some(record) = reader.next_record()? else { break };
            if let Some(note) = visit(record)? {
                locate(note, reader.offset());
            }
        }
        Ok(())
    }

    pub(crate) fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

type Records<'a> = Reader<BufReader<Cursor<'a>>>;

/// Has an offset of its own, so that several threads can read at once.
pub(crate) struct Cursor<'a> {
    source: &'a Source,
    offset: u64,
    task: &'static str,
    progress: Progress<'a>,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.progress)(self.task, self.offset as f64 / self.source.size.max(1) as f64);
        let count = self.source.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

//! A stream of bytes kept in a directory of numbered files, of which the oldest are dropped.
//! Files are never renamed, so a reader in another process can follow the writer with no coordination.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::{self, Versioned};

const CHUNK: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rotation {
    pub file_bytes: u64,
    pub files: u64,
}

fn file_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{number:08}.log"))
}

fn numbers(dir: &Path) -> io::Result<Vec<u64>> {
    let mut numbers: Vec<u64> = fs::read_dir(dir)?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.strip_suffix(".log")?.parse().ok())
        .collect();
    numbers.sort_unstable();
    Ok(numbers)
}

pub struct Writer {
    dir: PathBuf,
    rotation: Rotation,
    number: u64,
    file: File,
}

impl Writer {
    pub fn open(dir: &Path, rotation: Rotation) -> io::Result<Self> {
        Self::open_file(dir, rotation, numbers(dir)?.pop().unwrap_or(1))
    }

    fn open_file(dir: &Path, rotation: Rotation, number: u64) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(file_path(dir, number))?;
        Ok(Self { dir: dir.into(), rotation, number, file })
    }

    fn rotate(&mut self) -> io::Result<()> {
        *self = Self::open_file(&self.dir, self.rotation, self.number + 1)?;
        numbers(&self.dir)?
            .into_iter()
            .filter(|number| number.saturating_add(self.rotation.files) <= self.number)
            .try_for_each(|number| fs::remove_file(file_path(&self.dir, number)))
    }

    /// Appends text, changing files at a line end where it can.
    pub fn append(&mut self, mut text: &[u8]) -> io::Result<()> {
        loop {
            let size = self.file.metadata()?.len();
            let room = usize::try_from(self.rotation.file_bytes.saturating_sub(size)).unwrap_or(usize::MAX);
            if text.len() <= room {
                return self.file.write_all(text);
            }
            let whole_lines = text[..room].iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
            let (now, later) = text.split_at(whole_lines.unwrap_or(if size == 0 { room } else { 0 }));
            self.file.write_all(now)?;
            self.rotate()?;
            text = later;
        }
    }
}

/// Appends one line of JSON, whole or not at all. Any number of processes may do so at once.
pub fn append_record<T: Versioned + Serialize>(dir: &Path, rotation: Rotation, record: &T) -> io::Result<()> {
    let line = document::encode(record)?;
    let turn = File::open(dir)?;
    turn.lock()?;
    let mut writer = Writer::open(dir, rotation)?;
    if writer.file.metadata()?.len() + line.len() as u64 > rotation.file_bytes {
        writer.rotate()?;
    }
    let size = writer.file.metadata()?.len();
    writer.file.write_all(&line).or_else(|error| writer.file.set_len(size).and(Err(error)))
}

pub struct Reader {
    dir: PathBuf,
    number: u64,
    file: Option<File>,
}

impl Reader {
    pub fn from_start(dir: &Path) -> Self {
        Self { dir: dir.into(), number: 0, file: None }
    }

    /// Begins `lines` lines before the end.
    pub fn from_tail(dir: &Path, lines: u32) -> io::Result<Self> {
        let mut wanted = lines;
        let mut at_end = true;
        for number in numbers(dir)?.into_iter().rev() {
            let Ok(mut file) = File::open(file_path(dir, number)) else { break };
            let mut end = file.metadata()?.len();
            while end > 0 {
                let start = end.saturating_sub(CHUNK);
                let mut block = Vec::new();
                file.seek(SeekFrom::Start(start))?;
                (&file).take(end - start).read_to_end(&mut block)?;
                for (index, &byte) in block.iter().enumerate().rev() {
                    // The end of the text ends a line, with or without a newline.
                    if std::mem::take(&mut at_end) || byte == b'\n' {
                        if wanted == 0 {
                            file.seek(SeekFrom::Start(start + index as u64 + 1))?;
                            return Ok(Self { dir: dir.into(), number, file: Some(file) });
                        }
                        wanted -= 1;
                    }
                }
                end = start;
            }
        }
        Ok(Self::from_start(dir))
    }

    /// The next bytes of the file that is open, which works even if the directory has been removed.
    pub fn read_open_file(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        if let Some(file) = &self.file {
            file.take(CHUNK).read_to_end(&mut chunk)?;
        }
        Ok(chunk)
    }

    /// The next bytes; empty if there are none for now.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        loop {
            // Look for a successor first: once it exists, the current file is complete.
            let successor = numbers(&self.dir)?.into_iter().find(|&number| number > self.number);
            let chunk = self.read_open_file()?;
            let Some(successor) = successor.filter(|_| chunk.is_empty()) else { return Ok(chunk) };
            self.number = successor;
            self.file = match File::open(file_path(&self.dir, successor)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                opened => Some(opened?),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest(reader: &mut Reader) -> String {
        let chunks = std::iter::from_fn(|| Some(reader.read().unwrap()).filter(|chunk| !chunk.is_empty()));
        String::from_utf8(chunks.flatten().collect()).unwrap()
    }

    #[test]
    fn a_follower_gets_every_byte_while_old_files_go() {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = Writer::open(dir.path(), Rotation { file_bytes: 16, files: 4 }).unwrap();
        let mut reader = Reader::from_start(dir.path());
        for length in 0..40 {
            let line = format!("{}\n", "x".repeat(length));
            writer.append(line.as_bytes()).unwrap();
            assert_eq!(rest(&mut reader), line);
        }
        let sizes: Vec<u64> = fs::read_dir(&dir).unwrap().map(|e| e.unwrap().metadata().unwrap().len()).collect();
        assert!(sizes.len() == 4 && sizes.iter().all(|&size| size <= 16), "{sizes:?}");
    }

    #[test]
    fn a_tail_counts_lines_across_files() {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = Writer::open(dir.path(), Rotation { file_bytes: 8, files: 9 }).unwrap();
        let tail = |lines| rest(&mut Reader::from_tail(dir.path(), lines).unwrap());
        assert_eq!(tail(3), "");
        writer.append(b"one\ntwo\nthree\n\nfive\n").unwrap();
        assert_eq!([tail(0), tail(1), tail(4)], ["", "five\n", "two\nthree\n\nfive\n"]);
        writer.append(b"six").unwrap();
        assert_eq!([tail(2), tail(99)], ["five\nsix", "one\ntwo\nthree\n\nfive\nsix"]);
    }
}

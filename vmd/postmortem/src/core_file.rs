//! An ELF core file, from the kernel or from `gcore`.
//!
//! A core leaves out the files that were mapped but not changed. Of those, only programs, libraries and the JDK's
//! run-time image are read from where they were, so that a forged core cannot have other files printed.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use elf::abi;
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::note::{Note, NoteIterator};
use elf::segment::{ProgramHeader, SegmentTable};

use crate::memory::{Image, MappedFile, OsThread, PAGE, Registers, Source, entry_point, open_plain, words};
use crate::{Error, Result, cannot};

const HEADER_BYTES: u64 = 64;
const SEGMENT_HEADER_BYTES: u64 = 56;
/// With this many segments or more, the count is in the first section header instead.
const MANY_SEGMENTS: u16 = 0xffff;
const SECTION_INFO: u64 = 44;
const MAX_TABLE_BYTES: u64 = 256 << 20;
/// Where a thread's note has its id and its registers.
const STATUS_ID: usize = 32;
const STATUS_REGISTERS: usize = 112;
const TRUSTED_MAGIC: [&[u8]; 2] = [b"\x7fELF", b"\xda\xda\xfe\xca"];

struct Core {
    file: File,
    /// In the order of their addresses.
    segments: Vec<ProgramHeader>,
    mapped: Vec<(Range<u64>, u64, PathBuf)>,
    opened: RefCell<HashMap<PathBuf, File>>,
}

impl Source for Core {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let before = self.segments[..self.segments.partition_point(|segment| segment.p_vaddr <= address)].last();
        let segment = before.filter(|segment| address - segment.p_vaddr < segment.p_memsz);
        if let Some(segment) = segment.filter(|segment| address - segment.p_vaddr < segment.p_filesz) {
            let position = segment.p_offset + (address - segment.p_vaddr);
            return self.file.read_exact_at(buffer, position).map_err(|_| Error::Unreadable(address));
        }
        buffer.fill(0);
        match self.mapped.iter().find(|(range, ..)| range.contains(&address)) {
            Some((range, offset, path)) => self
                .read_mapped(path, offset.saturating_add(address - range.start), buffer)
                .map_err(cannot(format!("read {}, which the core file refers to", path.display()))),
            // Memory that was never touched.
            None => segment.map(drop).ok_or(Error::Unreadable(address)),
        }
    }
}

impl Core {
    fn read_mapped(&self, path: &Path, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut opened = self.opened.borrow_mut();
        if !opened.contains_key(path) {
            let (file, mut magic) = (open_plain(path)?, [0; 4]);
            file.read_exact_at(&mut magic, 0)?;
            if !TRUSTED_MAGIC.contains(&&magic[..]) {
                return Err(io::Error::other("it is neither a library nor a run-time image"));
            }
            opened.insert(path.to_owned(), file);
        }
        // The last page of a file is short.
        opened[path].read_at(buffer, position).map(drop)
    }
}

pub(crate) fn open(executable: &Path, path: &Path) -> Result<Image> {
    let failed = || cannot(format!("read {}", path.display()));
    let file = open_plain(path).map_err(failed())?;
    let actual = file.metadata().map_err(failed())?.len();
    let not_a_core = || Error::Unusable(format!("{} is not a core file of x86-64 Linux", path.display()));
    let part = |offset: u64, length: u64| {
        let expected = offset.saturating_add(length);
        if expected > actual {
            return Err(Error::Truncated { actual, expected });
        }
        let mut bytes =
            vec![0; Some(length).filter(|length| *length <= MAX_TABLE_BYTES).ok_or_else(not_a_core)? as usize];
        file.read_exact_at(&mut bytes, offset).map_err(failed()).map(|()| bytes)
    };
    let header = part(0, HEADER_BYTES).map_err(|_| not_a_core())?;
    let (identity, tail) = header.split_at(abi::EI_NIDENT);
    let header = elf::file::parse_ident::<LittleEndian>(identity).and_then(|found| FileHeader::parse_tail(found, tail));
    let is_ours = |header: &FileHeader<_>| (header.e_type, header.e_machine) == (abi::ET_CORE, abi::EM_X86_64);
    let header = header.ok().filter(is_ours).ok_or_else(not_a_core)?;
    let count = match header.e_phnum {
        MANY_SEGMENTS => words(&part(header.e_shoff.saturating_add(SECTION_INFO), 8)?).sum::<u64>() & 0xffff_ffff,
        count => count.into(),
    };
    let table = part(header.e_phoff, count * SEGMENT_HEADER_BYTES)?;
    let mut segments: Vec<_> = SegmentTable::new(LittleEndian, Class::ELF64, &table).iter().collect();
    let expected = segments.iter().map(|segment| segment.p_offset.saturating_add(segment.p_filesz)).max().unwrap_or(0);
    if expected > actual {
        return Err(Error::Truncated { actual, expected });
    }

    let (mut threads, mut files, mut entry) = (BTreeMap::new(), Vec::new(), None);
    let notes = segments.iter().find(|segment| segment.p_type == abi::PT_NOTE).ok_or_else(not_a_core)?;
    for note in NoteIterator::new(LittleEndian, Class::ELF64, 4, &part(notes.p_offset, notes.p_filesz)?) {
        let Note::Unknown(note) = note else { continue };
        match note.n_type {
            abi::NT_PRSTATUS => threads.extend(thread(note.desc)),
            abi::NT_AUXV => entry = entry_point(note.desc),
            abi::NT_FILE => files = mapped_files(note.desc).ok_or_else(not_a_core)?,
            _ => {}
        }
    }
    let entry = entry.ok_or_else(not_a_core)?;
    let own = files.iter().find(|file| file.range.contains(&entry)).ok_or_else(not_a_core)?.path.clone();
    files.iter_mut().filter(|file| file.path == own).for_each(|file| file.path = executable.to_owned());

    segments.retain(|segment| segment.p_type == abi::PT_LOAD);
    segments.sort_by_key(|segment| segment.p_vaddr);
    let mapped = files.iter().map(|file| (file.range.clone(), file.offset, file.path.clone())).collect();
    let core = Core { file, segments, mapped, opened: RefCell::default() };
    check_executable(&core, executable, &files)?;
    Ok(Image { source: Box::new(core), executable: executable.to_owned(), entry, files, threads })
}

/// A core keeps the first page of each program, which holds its build id.
fn check_executable(core: &Core, executable: &Path, files: &[MappedFile]) -> Result<()> {
    let (mut dumped, mut on_disk) = ([0; PAGE as usize], [0; PAGE as usize]);
    let Some(first) = files.iter().find(|file| file.path == executable && file.offset == 0) else { return Ok(()) };
    core.read(first.range.start, &mut dumped)?;
    core.read_mapped(executable, 0, &mut on_disk).map_err(cannot(format!("read {}", executable.display())))?;
    if dumped == on_disk {
        return Ok(());
    }
    Err(Error::Unusable(format!("the core file is not from this build of {}", executable.display())))
}

fn thread(status: &[u8]) -> Option<(u32, OsThread)> {
    let id = u32::from_le_bytes(*status.get(STATUS_ID..)?.first_chunk()?);
    let registers = words(status.get(STATUS_REGISTERS..)?).take(27).collect::<Vec<_>>().try_into().ok()?;
    Some((id, OsThread { name: None, registers: Some(Registers(registers)) }))
}

/// The note is a count, a page size, three words for each file, and then their paths.
fn mapped_files(note: &[u8]) -> Option<Vec<MappedFile>> {
    let (count, page) = (words(note).next()?, words(note).nth(1)?);
    let (ranges, paths) = note[16..].split_at_checked(usize::try_from(count.checked_mul(24)?).ok()?)?;
    let file = |(range, path): (&[u8], &[u8])| {
        let [start, end, pages] = words(range).collect::<Vec<_>>().try_into().ok()?;
        let path = PathBuf::from(OsStr::from_bytes(path));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Some(MappedFile { range: start..end, offset: u64::checked_mul(pages, page)?, path, name })
    };
    ranges.chunks(24).zip(paths.split(|byte| *byte == 0)).map(file).collect()
}

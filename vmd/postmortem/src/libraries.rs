//! The symbols and unwinding tables of the executable and its libraries.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use elf::endian::LittleEndian;
use elf::{ElfStream, abi};

use crate::memory::{MappedFile, open_plain};

const MAX_SECTION_BYTES: u64 = 256 << 20;

pub(crate) struct Elf(ElfStream<LittleEndian, File>);

/// A section's bytes, and its address in the file's own terms.
#[derive(Default)]
pub(crate) struct Section(pub Vec<u8>, pub u64);

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        let elf = ElfStream::open_stream(open_plain(path).ok()?).ok()?;
        let is_read = |kind| matches!(kind, abi::SHT_SYMTAB | abi::SHT_DYNSYM | abi::SHT_STRTAB);
        let mut tables = elf.section_headers().iter().filter(|section| is_read(section.sh_type));
        tables.all(|section| section.sh_size <= MAX_SECTION_BYTES).then_some(Self(elf))
    }

    pub fn entry(&self) -> u64 {
        self.0.ehdr.e_entry
    }

    pub fn exported(&mut self, name: &str) -> Option<u64> {
        let (symbols, names) = self.0.dynamic_symbol_table().ok()??;
        let found = symbols.iter().find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|own| own == name));
        found.map(|symbol| symbol.st_value)
    }

    fn section(&mut self, name: &str) -> Option<Section> {
        let header = *self.0.section_header_by_name(name).ok()?.filter(|found| found.sh_size <= MAX_SECTION_BYTES)?;
        Some(Section(self.0.section_data(&header).ok()?.0.to_vec(), header.sh_addr))
    }
}

pub(crate) struct Library {
    elf: Elf,
    /// What to add to the file's addresses to get those in memory.
    pub bias: u64,
    pub frames: Section,
    pub frame_index: Section,
    /// The start, size and name's index of each function, in order. Read when the first name is wanted.
    functions: Option<Vec<(u64, u64, u32)>>,
}

impl Library {
    fn open(mapping: &MappedFile, all: &[MappedFile]) -> Option<Self> {
        let mut elf = Elf::open(&mapping.path)?;
        let starts = all.iter().filter(|other| other.path == mapping.path && other.offset == 0);
        let start = starts.map(|other| other.range.start).filter(|start| *start <= mapping.range.start).max()?;
        let first = elf.0.segments().iter().find(|segment| segment.p_type == abi::PT_LOAD)?;
        let bias = start.wrapping_sub(first.p_vaddr.wrapping_sub(first.p_offset));
        let [frames, frame_index] = [".eh_frame", ".eh_frame_hdr"].map(|name| elf.section(name).unwrap_or_default());
        Some(Self { elf, bias, frames, frame_index, functions: None })
    }

    /// The name and start of the function that holds `address`.
    pub fn function_at(&mut self, address: u64) -> Option<(String, u64)> {
        let is_stripped = !self.elf.0.section_headers().iter().any(|section| section.sh_type == abi::SHT_SYMTAB);
        let table = if is_stripped { self.elf.0.dynamic_symbol_table() } else { self.elf.0.symbol_table() };
        let (symbols, names) = table.ok()??;
        let functions = self.functions.get_or_insert_with(|| {
            let functions = symbols.iter().filter(|symbol| symbol.st_symtype() == abi::STT_FUNC);
            let mut functions: Vec<_> =
                functions.map(|symbol| (symbol.st_value, symbol.st_size, symbol.st_name)).collect();
            functions.sort_unstable();
            functions
        });
        let address = address.wrapping_sub(self.bias);
        let &(start, size, name) = functions[..functions.partition_point(|function| function.0 <= address)].last()?;
        let name = names.get(name as usize).ok().filter(|_| address - start < size)?;
        Some((format!("{:#}", rustc_demangle::demangle(name)), start.wrapping_add(self.bias)))
    }
}

/// Opens each library when an address in it is first asked about.
pub(crate) struct Libraries<'a> {
    files: &'a [MappedFile],
    opened: HashMap<&'a Path, Option<Library>>,
}

impl<'a> Libraries<'a> {
    pub fn new(files: &'a [MappedFile]) -> Self {
        Self { files, opened: HashMap::new() }
    }

    pub fn file_at(&self, address: u64) -> Option<&'a MappedFile> {
        self.files.iter().find(|file| file.range.contains(&address))
    }

    pub fn at(&mut self, address: u64) -> Option<&mut Library> {
        let file = self.file_at(address)?;
        self.opened.entry(&file.path).or_insert_with(|| Library::open(file, self.files)).as_mut()
    }
}

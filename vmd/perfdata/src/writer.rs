//! Publishes this process's counters. The memory is never unmapped, so handles are plain `'static` references.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering::Relaxed, Ordering::Release, fence};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{ptr, slice};

use crate::{MAGIC, MAJOR_VERSION, Unit, Variability, entry, prologue};

/// The size of HotSpot's file, enough for about 500 counters.
pub const DEFAULT_SIZE: usize = 32 * 1024;

/// A 64-bit counter. Any thread may write it; readers want no ordering, so every access is relaxed.
#[derive(Clone, Copy, Debug)]
pub struct LongCounter(&'static AtomicI64);

impl LongCounter {
    pub fn get(self) -> i64 {
        self.0.load(Relaxed)
    }

    pub fn set(self, value: i64) {
        self.0.store(value, Relaxed);
    }

    pub fn add(self, amount: i64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// The counter's eight bytes, for a direct `ByteBuffer`. Valid for the life of the process.
    pub fn as_ptr(self) -> *mut i64 {
        self.0.as_ptr()
    }
}

/// A string counter of fixed capacity. A reader may see a mix of the old text and the new, always ended by a NUL.
#[derive(Clone, Copy, Debug)]
pub struct StringCounter(&'static [AtomicU8]);

impl StringCounter {
    /// Stores as many bytes of `text` as fit.
    pub fn set(self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        let length = text.len().min(self.0.len() - 1);
        self.0[length].store(0, Relaxed);
        store(self.0, &text[..length]);
    }

    /// The counter's bytes with their final NUL, for a direct `ByteBuffer`. Valid for the life of the process.
    pub fn as_ptr(self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.0.as_ptr().cast_mut().cast(), self.0.len())
    }
}

/// The counters of this process, in a file that tools can read or in private memory.
#[derive(Debug)]
pub struct PerfMemory {
    memory: &'static [AtomicU8],
    created: Instant,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    used: usize,
    count: usize,
    overflow: usize,
    /// The open file holds the lock that tells other JVMs not to delete it.
    file: Option<(PathBuf, File)>,
}

impl PerfMemory {
    /// Creates `/tmp/hsperfdata_<user>/<pid>`, replacing a stale file. `size` is rounded up to whole pages.
    pub fn create(size: usize) -> io::Result<Self> {
        Self::create_at(&Path::new("/tmp").join(format!("hsperfdata_{}/{}", user_name()?, std::process::id())), size)
    }

    /// Creates the file at `path`, and its directory if need be.
    pub fn create_at(path: &Path, size: usize) -> io::Result<Self> {
        let counters = Self::private(size)?;
        counters.publish(&mut counters.state(), path.to_owned())?;
        Ok(counters)
    }

    /// Counters that no other process can read.
    pub fn private(size: usize) -> io::Result<Self> {
        let size = size.max(1).next_multiple_of(4096);
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the mapping has `size` zeroed bytes and is never unmapped.
        let memory = unsafe { slice::from_raw_parts(base.cast::<AtomicU8>(), size) };
        store(memory, &MAGIC);
        store(&memory[prologue::BYTE_ORDER..], &[u8::from(cfg!(target_endian = "little")), MAJOR_VERSION]);
        store_size(memory, prologue::USED, prologue::SIZE);
        store_size(memory, prologue::FIRST_ENTRY, prologue::SIZE);
        let state = State { used: prologue::SIZE, count: 0, overflow: 0, file: None };
        Ok(Self { memory, created: Instant::now(), state: Mutex::new(state) })
    }

    /// Adds a long. When the file is full the counter still works, unpublished, and the prologue notes the overflow.
    pub fn add_long(&self, name: &str, unit: Unit, variability: Variability, value: i64) -> LongCounter {
        let cell = match self.add(name, unit, variability, 0, &value.to_ne_bytes()) {
            // SAFETY: `add` returns eight aligned bytes that live for ever, and from here on only this writes them.
            Some(data) => unsafe { &*data.as_ptr().cast::<AtomicI64>() },
            None => Box::leak(Box::new(AtomicI64::new(value))),
        };
        LongCounter(cell)
    }

    /// Adds a string with room for `capacity` bytes. A full file is handled as in [`Self::add_long`].
    pub fn add_string(&self, name: &str, variability: Variability, capacity: usize, text: &str) -> StringCounter {
        let mut data = text.as_bytes()[..text.len().min(capacity)].to_vec();
        data.resize(capacity + 1, 0);
        let published = self.add(name, Unit::String, variability, data.len(), &data);
        StringCounter(published.unwrap_or_else(|| data.into_iter().map(AtomicU8::new).collect::<Vec<_>>().leak()))
    }

    /// Adds a constant string, cut at 1024 bytes as HotSpot cuts it.
    pub fn add_constant_string(&self, name: &str, text: &str) {
        self.add_string(name, Variability::Constant, text.len().min(1024), text);
    }

    /// Tells readers that start-up is over. Until then tools neither trust the file nor attach.
    pub fn mark_accessible(&self) {
        self.memory[prologue::ACCESSIBLE].store(1, Release);
    }

    /// A copy of the whole memory, which [`crate::Snapshot::parse`] reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.memory.iter().map(|byte| byte.load(Relaxed)).collect()
    }

    /// The whole memory, for a direct `ByteBuffer`. Valid for the life of the process.
    pub fn as_ptr(&self) -> *mut [u8] {
        StringCounter(self.memory).as_ptr()
    }

    /// Creates the file anew if something deleted it, and says whether it did. Handles stay valid, but an update
    /// made during the few microseconds of the copy is lost.
    pub fn restore(&self) -> io::Result<bool> {
        let mut state = self.state();
        match &state.file {
            Some((path, file)) if file.metadata()?.nlink() == 0 => {
                let path = path.clone();
                self.publish(&mut state, path).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Deletes the file, for a clean exit. Handles stay valid.
    pub fn remove(&self) {
        if let Some((path, _lock)) = self.state().file.take() {
            // A cleaner may have been first, and an exiting VM has nobody to tell.
            let _ = fs::remove_file(path);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Copies the memory into a new file, and maps that file in its place.
    fn publish(&self, state: &mut State, path: PathBuf) -> io::Result<()> {
        let file = create_locked(&path)?;
        // Writing every byte claims the blocks now: on a full disk a store to a hole would raise SIGBUS.
        let mapped = file.write_all_at(&self.to_bytes(), 0).and_then(|()| {
            let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
            let (base, size) = (self.memory.as_ptr().cast_mut().cast(), self.memory.len());
            // SAFETY: this replaces our own mapping, in one step, with one of the same size and contents.
            let result = unsafe { libc::mmap(base, size, access, flags, file.as_raw_fd(), 0) };
            if result == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
        });
        match mapped {
            Ok(()) => state.file = Some((path, file)),
            Err(_) => drop(fs::remove_file(path)),
        }
        mapped
    }

    fn add(
        &self,
        name: &str,
        unit: Unit,
        variability: Variability,
        vector_length: usize,
        data: &[u8],
    ) -> Option<&'static [AtomicU8]> {
        let (kind, alignment) = if vector_length == 0 { (b'J', 8) } else { (b'B', 1) };
        let data_offset = (entry::HEADER_SIZE + name.len() + 1).next_multiple_of(alignment);
        let length = (data_offset + data.len()).next_multiple_of(8);
        let mut state = self.state();
        // The JDK's reader stops at a length of zero, so the last word stays free.
        if state.used + length >= self.memory.len() {
            state.overflow += length;
            store_size(self.memory, prologue::OVERFLOW, state.overflow);
            return None;
        }
        let slot = &self.memory[state.used..state.used + length];
        let supported = name.starts_with("java.") || name.starts_with("com.sun.");
        store_size(slot, entry::NAME_OFFSET, entry::HEADER_SIZE);
        store_size(slot, entry::VECTOR_LENGTH, vector_length);
        store(&slot[entry::TYPE..], &[kind, u8::from(supported), unit as u8, variability as u8]);
        store_size(slot, entry::DATA_OFFSET, data_offset);
        store(&slot[entry::HEADER_SIZE..], name.as_bytes());
        store(&slot[data_offset..], data);
        // Readers take a length or a count as the sign that the entry is whole.
        fence(Release);
        store_size(slot, 0, length);
        fence(Release);
        state.used += length;
        state.count += 1;
        store_size(self.memory, prologue::USED, state.used);
        store_size(self.memory, prologue::COUNT, state.count);
        store(&self.memory[prologue::MODIFIED..], &(self.created.elapsed().as_nanos() as i64).to_ne_bytes());
        Some(&slot[data_offset..data_offset + data.len()])
    }
}

fn store(memory: &[AtomicU8], bytes: &[u8]) {
    memory.iter().zip(bytes).for_each(|(cell, byte)| cell.store(*byte, Relaxed));
}

fn store_size(memory: &[AtomicU8], offset: usize, size: usize) {
    store(&memory[offset..], &i32::try_from(size).unwrap_or(i32::MAX).to_ne_bytes());
}

fn create_locked(path: &Path) -> io::Result<File> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    // Anyone can make a directory of this name in /tmp before we do.
    let found = fs::symlink_metadata(directory)?;
    if !found.is_dir() || found.uid() != effective_uid() || found.mode() & 0o022 != 0 {
        let message = format!("{} is not a directory that only this user can write", directory.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let file = options.open(path)?;
    // A live JVM with the same pid in another namespace may share this /tmp; its lock protects its file.
    file.try_lock()?;
    file.set_len(0)?;
    Ok(file)
}

fn effective_uid() -> u32 {
    // SAFETY: geteuid takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// The login name, or the uid for a user that has none, as is common in containers.
fn user_name() -> io::Result<String> {
    let mut record = std::mem::MaybeUninit::<libc::passwd>::uninit();
    let mut strings = [0; 4096];
    let mut found = ptr::null_mut();
    // SAFETY: every pointer is to a live local, and the length is that of `strings`.
    let error = unsafe {
        libc::getpwuid_r(effective_uid(), record.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found)
    };
    match (error, found.is_null()) {
        // SAFETY: on success `found` is `record`, whose name is a C string in `strings`.
        (0, false) => Ok(unsafe { std::ffi::CStr::from_ptr((*found).pw_name) }.to_string_lossy().into_owned()),
        (0 | libc::ENOENT, _) => Ok(effective_uid().to_string()),
        _ => Err(io::Error::from_raw_os_error(error)),
    }
}

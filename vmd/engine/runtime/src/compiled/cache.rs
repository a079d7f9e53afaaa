//! The code cache: executable memory, and the life of the code in it.
//!
//! 1. Code is *installed*, and is then what calls of its method, or its loop, enter.
//! 2. It is *retired* when better code replaces it or its guesses fail. Its frames go on.
//! 3. It is also *invalidated* if an assumption breaks. With the world stopped, every place that its calls return to
//!    is overwritten with a call that hands the frame to the interpreter.
//! 4. After a collection, retired code that no stack walk met is freed.

use super::code::*;
use super::roots::{self, Roots};
use super::{arch, interpreter_entry, perf_map};
use crate::compiler_counts::COMPILER_COUNTS;
use crate::region::Region;
use crate::{Thread, World, flags};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// The unit of allocation, and of the map from addresses to code.
pub(super) const GRANULE: usize = 128;

struct Cache {
    /// Starts with a jump to each stub, since the stubs themselves are too far away for a direct call.
    memory: Region,
    owners: Region,
    /// Only running threads take this, and never across a safepoint.
    contents: Mutex<Contents>,
}

// SAFETY: the regions are plain memory, handed out under the lock.
unsafe impl Sync for Cache {}

#[derive(Default)]
struct Contents {
    all: BTreeMap<CodeId, Box<Code>>,
    installed: FxHashMap<Unit, CodeId>,
    retired: Vec<CodeId>,
    /// The start and length of each gap.
    free: BTreeMap<usize, usize>,
    /// Freed blocks that the perf map names. It has one name for an address, so they are reused only as a last resort.
    named: Vec<(usize, usize)>,
}

#[derive(Debug)]
pub enum InstallError {
    CacheFull,
    /// Two calls return to places too close together to be overwritten.
    Unpatchable,
    /// The method, or one that it calls, was redefined or probed during the compilation.
    Stale,
}

static CACHE: OnceLock<Cache> = OnceLock::new();
/// For readers outside the process: where the memory starts and ends, and where the owners are.
pub(super) static EXTENT: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Reserves the cache. Until then there is no compiled code.
pub fn reserve() -> std::io::Result<()> {
    let bytes = flags::RESERVED_CODE_CACHE_SIZE.get().min(i32::MAX as u64) as usize / GRANULE * GRANULE;
    let (memory, owners) = (Region::reserve(bytes)?, Region::reserve(bytes / GRANULE * size_of::<usize>())?);
    // SAFETY: the mapping is our own, and its first granule holds all the jumps.
    unsafe {
        if libc::mprotect(memory.start(), bytes, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) != 0 {
            return Err(std::io::Error::last_os_error());
        }
        const { assert!(Stub::ALL.len() * arch::FAR_JUMP_BYTES <= GRANULE) };
        Stub::ALL.into_iter().for_each(|stub| arch::write_far_jump(near_stub(&memory, stub), arch::address(stub)));
    }
    roots::reserve()?;
    let extent: [*mut u8; 3] = [memory.start(), memory.end(), owners.start()];
    EXTENT.iter().zip(extent).for_each(|(word, address)| word.store(address.addr(), Relaxed));
    let free = BTreeMap::from([(memory.start::<u8>() as usize + GRANULE, bytes - GRANULE)]);
    CACHE.get_or_init(|| Cache { memory, owners, contents: Mutex::new(Contents { free, ..Contents::default() }) });
    Ok(())
}

fn near_stub(memory: &Region, stub: Stub) -> usize {
    memory.start::<u8>() as usize + stub as usize * arch::FAR_JUMP_BYTES
}

fn with_contents<R: Default>(work: impl FnOnce(&Cache, &mut Contents) -> R) -> R {
    CACHE.get().map(|cache| work(cache, &mut cache.contents.lock())).unwrap_or_default()
}

impl Cache {
    fn owner(&self, address: usize) -> &AtomicPtr<Code> {
        // SAFETY: callers pass addresses in the cache, and the map has a zeroed entry for each granule of it.
        unsafe {
            &*self.owners.start::<AtomicPtr<Code>>().add((address - self.memory.start::<u8>() as usize) / GRANULE)
        }
    }
}

/// Whether the address lies in compiled code. A signal handler may ask.
pub fn contains(address: usize) -> bool {
    CACHE.get().is_some_and(|cache| cache.memory.contains(address as *const u8))
}

/// The code that a frame returns into, which the frame keeps from being freed.
#[inline]
pub(super) fn code_at(return_address: usize) -> Option<&'static Code> {
    let cache = CACHE.get().filter(|cache| cache.memory.contains(return_address as *const u8))?;
    // SAFETY: the entry was set when the code was installed.
    unsafe { cache.owner(return_address).load(Acquire).as_ref() }
}

impl Contents {
    fn allocate(&mut self, bytes: usize) -> Option<usize> {
        if !self.named.is_empty() && self.free.values().all(|length| *length < bytes) {
            std::mem::take(&mut self.named).into_iter().for_each(|(start, bytes)| self.add_gap(start, bytes));
            perf_map::forget_freed(self.all.values().map(Box::as_ref));
        }
        let (&start, &length) = self.free.iter().find(|(_, length)| **length >= bytes)?;
        self.free.remove(&start);
        self.free.extend((length > bytes).then_some((start + bytes, length - bytes)));
        let used = COMPILER_COUNTS.code_used.fetch_add(bytes, Relaxed) + bytes;
        COMPILER_COUNTS.code_committed.fetch_max(used.next_multiple_of(4096), Relaxed);
        Some(start)
    }

    fn release(&mut self, start: usize, bytes: usize) {
        COMPILER_COUNTS.code_used.fetch_sub(bytes, Relaxed);
        if flags::DUMP_PERF_MAP_AT_EXIT.get() { self.named.push((start, bytes)) } else { self.add_gap(start, bytes) }
    }

    fn add_gap(&mut self, start: usize, bytes: usize) {
        let length = bytes + self.free.remove(&(start + bytes)).unwrap_or(0);
        match self.free.range_mut(..start).next_back().filter(|(before, gap)| **before + **gap == start) {
            Some((_, gap)) => *gap += length,
            None => _ = self.free.insert(start, length),
        }
    }

    fn retire(&mut self, id: CodeId) {
        let Some(code) = self.all.get(&id).filter(|code| self.installed.get(&code.unit) == Some(&id)) else { return };
        self.installed.remove(&code.unit);
        self.retired.push(id);
        // Replacing code has set the entry already.
        let _ = code.unit.method.entry.compare_exchange(code.entry, interpreter_entry(), Release, Relaxed);
        code.unit.log(id, "made not entrant");
    }

    /// The world is stopped.
    fn invalidate(&mut self, cache: &Cache, id: CodeId) {
        self.retire(id);
        let Some(code) = self.all.get(&id).filter(|code| !code.is_invalid.swap(true, Relaxed)) else { return };
        let stub = near_stub(&cache.memory, Stub::Invalidated);
        for site in code.tables.sites.iter().filter(|site| site.request.returns()) {
            // SAFETY: every frame of the code is in a call, nobody enters it, and `install` checked the room.
            unsafe { arch::write_call(code.start + site.return_offset as usize, stub) };
        }
    }

    /// Frees the retired code that has no frames. Every stack has just been walked.
    fn sweep(&mut self, cache: &Cache) {
        for id in self.retired.extract_if(.., |id| !self.all[id].has_frames.load(Relaxed)).collect::<Vec<_>>() {
            let code = self.all.remove(&id).expect("retired code is listed");
            // The profiler looks up addresses that may be stale.
            let granules = (code.start..code.start + code.bytes).step_by(GRANULE);
            granules.for_each(|address| cache.owner(address).store(std::ptr::null_mut(), SeqCst));
            self.release(code.start, code.bytes);
        }
        roots::take_active()
            .into_iter()
            .filter_map(|id| self.all.get(&id))
            .for_each(|code| code.has_frames.store(false, Relaxed));
    }
}

/// Makes the code what its unit enters from now on. The caller must be running.
pub fn install(id: CodeId, unit: Unit, assembly: &mut Assembly, roots: &mut Roots) -> Result<(), InstallError> {
    let returns = || assembly.tables.sites.iter().filter(|site| site.request.returns()).map(|site| site.return_offset);
    if returns().zip(returns().skip(1)).any(|(one, next)| ((next - one) as usize) < arch::CALL_BYTES) {
        return Err(InstallError::Unpatchable);
    } else if assembly.tables.are_stale() || unit.loop_bci.is_none() && unit.method.is_diverted() {
        return Err(InstallError::Stale);
    }
    let cache = CACHE.get().ok_or(InstallError::CacheFull)?;
    let mut contents = cache.contents.lock();
    let bytes = (assembly.bytes.len() + arch::CALL_BYTES).next_multiple_of(GRANULE);
    let start = contents.allocate(bytes).ok_or(InstallError::CacheFull)?;
    // SAFETY: the block is ours and large enough, and the offsets are those of displacements in it.
    unsafe {
        std::ptr::copy_nonoverlapping(assembly.bytes.as_ptr(), start as *mut u8, assembly.bytes.len());
        for &(offset, stub) in &assembly.stub_calls {
            arch::write_displacement(start + offset as usize, near_stub(&cache.memory, stub));
        }
    }
    let (entry, mut tables, roots) =
        (start + assembly.entry as usize, std::mem::take(&mut assembly.tables), roots.settle());
    tables.shrink();
    let (traps_taken, is_invalid, has_frames) = Default::default();
    let mut code = Box::new(Code { id, unit, traps_taken, start, bytes, entry, tables, roots, is_invalid, has_frames });
    (start..start + bytes).step_by(GRANULE).for_each(|address| cache.owner(address).store(&raw mut *code, Release));
    if flags::DUMP_PERF_MAP_AT_EXIT.get() {
        perf_map::append(&code);
    }
    contents.all.insert(id, code);
    if unit.loop_bci.is_none() {
        unit.method.compilation.machine_bytes.store(assembly.bytes.len().try_into().unwrap_or(u16::MAX), Relaxed);
        unit.method.entry.store(entry, Release);
    }
    if let Some(&replaced) = contents.installed.get(&unit) {
        contents.retire(replaced);
    }
    contents.installed.insert(unit, id);
    Ok(())
}

/// Shows all code, retired or not. The caller must be running, and nothing is installed meanwhile.
pub(super) fn with_all_code<R>(inspect: impl FnOnce(&mut dyn Iterator<Item = &Code>) -> R) -> R {
    let contents = CACHE.get().map(|cache| cache.contents.lock());
    inspect(&mut contents.iter().flat_map(|contents| contents.all.values()).map(Box::as_ref))
}

/// The unit's code, which is valid until the next safepoint.
pub fn loop_entry(unit: Unit) -> Option<super::LoopEntry> {
    with_contents(|_, contents| {
        contents.installed.get(&unit).map(|id| super::LoopEntry(contents.all[id].entry, unit.method))
    })
}

pub fn retire(id: CodeId) {
    with_contents(|_, contents| contents.retire(id));
}

/// Whether the code may still run.
pub fn is_valid(id: CodeId) -> bool {
    with_contents(|_, contents| contents.all.get(&id).is_some_and(|code| !code.is_invalid.load(Relaxed)))
}

/// All code that may still run, oldest first.
pub fn valid_code() -> Vec<CodeId> {
    with_contents(|_, contents| {
        contents.all.values().filter(|code| !code.is_invalid.load(Relaxed)).map(|code| code.id).collect()
    })
}

/// Stops the code for good. Its sites must all have full states.
pub fn invalidate(thread: &Thread, ids: &[CodeId]) {
    if ids.is_empty() {
        return;
    }
    thread.stop_the_world("Deoptimize", |_| {
        with_contents(|cache, contents| ids.iter().for_each(|&id| contents.invalidate(cache, id)));
    });
}

/// Some methods have been redefined, probed or released. Frames of their own code go on in it, but no frame may go on
/// in code that inlined them.
pub(crate) fn drop_stale_code(_: &World) {
    with_contents(|cache, contents| {
        let valid = contents.all.values().filter(|code| !code.is_invalid.load(Relaxed));
        for (id, unit, is_stale) in valid.map(|code| (code.id, code.unit, code.tables.are_stale())).collect::<Vec<_>>()
        {
            if is_stale {
                contents.invalidate(cache, id);
            } else if unit.loop_bci.is_none() && !unit.method.is_in_force() {
                contents.retire(id);
            } else {
                continue;
            }
            // No guess of the compiler's has failed, so this does not count towards giving up on the method.
            unit.method.compilation.compilations.store(0, Relaxed);
        }
    });
}

/// Makes room by retiring the older half of the code. What is still hot gets compiled again.
pub fn evict(thread: &Thread) {
    thread.stop_the_world("CodeCacheFlush", |world| {
        world.threads.iter().for_each(|thread| thread.visit_frame_roots(&mut |_| ()));
        with_contents(|cache, contents| {
            let older: Vec<CodeId> = contents.all.keys().take(contents.all.len().div_ceil(2)).copied().collect();
            for id in older {
                contents.all[&id].unit.method.compilation.compilations.store(0, Relaxed);
                contents.retire(id);
            }
            contents.sweep(cache);
        });
    });
}

/// Frees what a collection has shown to be dead. It must come before classes are unloaded.
pub(crate) fn after_collection(_: &World, was_full: bool) {
    with_contents(|cache, contents| {
        if was_full {
            let dead: Vec<CodeId> =
                contents.all.values().filter(|code| code.roots.lost_any()).map(|code| code.id).collect();
            dead.into_iter().for_each(|id| contents.retire(id));
        }
        contents.sweep(cache);
    });
}

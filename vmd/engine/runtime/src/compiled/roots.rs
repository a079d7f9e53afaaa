//! The slots through which compiled code holds objects, and the mirrors of the classes that it names.
//!
//! A full collection treats them as weak, unless their code has frames or is still being compiled. Code that loses an
//! object is thrown away, so it never keeps a class loader alive.

use super::cache::with_all_code;
use super::code::{Code, CodeId};
use crate::Handle;
use crate::region::Region;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use vmd_heap::{CollectionKind, ObjRef};

type Slot = *mut Option<ObjRef>;

const POOL_BYTES: usize = 256 << 20;
const COMPILING: u8 = 1;
const HAS_FRAMES: u8 = 2;

struct Pool {
    region: Option<Region>,
    /// Why each slot that was ever handed out is strong; 0 if it is not.
    holds: Vec<u8>,
    free: Vec<u32>,
    /// The code that stack walks have met since the last sweep.
    active: Vec<CodeId>,
}

/// Only running threads take this, and never across a safepoint.
static POOL: Mutex<Pool> = Mutex::new(Pool { region: None, holds: Vec::new(), free: Vec::new(), active: Vec::new() });

impl Pool {
    fn slot(&self, index: u32) -> Slot {
        self.region.as_ref().expect("the cache is reserved").start::<Option<ObjRef>>().wrapping_add(index as usize)
    }

    fn index(&self, root: Handle) -> u32 {
        ((root.slot().addr() - self.slot(0).addr()) / size_of::<Slot>()) as u32
    }

    fn visit(&self, wanted: impl Fn(u8) -> bool, visit: &mut dyn FnMut(Slot)) {
        (0..).zip(&self.holds).filter(|(_, hold)| wanted(**hold)).for_each(|(index, _)| visit(self.slot(index)));
    }
}

pub(super) fn reserve() -> std::io::Result<()> {
    POOL.lock().region = Some(Region::reserve(POOL_BYTES)?);
    Ok(())
}

/// The objects of one compilation. Only a running thread may use or drop it.
#[derive(Default)]
pub struct Roots {
    slots: Vec<u32>,
    /// Pairs of slots: an object, and what a field of it held when the code was compiled.
    readings: Vec<(u32, u32)>,
}

impl Roots {
    /// A handle that lasts as long as the code. Equal objects get the same one.
    pub fn add(&mut self, object: ObjRef) -> Handle {
        let mut pool = POOL.lock();
        // SAFETY: the slots are in the pool's region, which the collector reports.
        unsafe {
            let known = self.slots.iter().copied().find(|&index| pool.slot(index).read() == Some(object));
            let index = known.unwrap_or_else(|| {
                let index = pool.free.pop().unwrap_or_else(|| {
                    assert!(pool.holds.len() < POOL_BYTES / size_of::<Slot>(), "compiled code holds too many objects");
                    pool.holds.push(0);
                    pool.holds.len() as u32 - 1
                });
                pool.holds[index as usize] = COMPILING;
                pool.slot(index).write(Some(object));
                self.slots.push(index);
                index
            });
            Handle::of_root(pool.slot(index)).expect("the slot holds the object")
        }
    }

    /// Adds an object that was read from `holder`, which is one of these roots.
    pub fn add_read_from(&mut self, holder: Handle, object: ObjRef) -> Handle {
        let (root, pool) = (self.add(object), POOL.lock());
        let reading = (pool.index(holder), pool.index(root));
        if !self.readings.contains(&reading) {
            self.readings.push(reading);
        }
        root
    }

    /// Hands the slots over to installed code.
    pub(super) fn settle(&mut self) -> Roots {
        let mut pool = POOL.lock();
        self.slots.iter().for_each(|&index| pool.holds[index as usize] = 0);
        std::mem::take(self)
    }

    pub(super) fn lost_any(&self) -> bool {
        let pool = POOL.lock();
        // SAFETY: the slots are in the pool's region.
        self.slots.iter().any(|&index| unsafe { pool.slot(index).read() }.is_none())
    }
}

impl Drop for Roots {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        for &index in &self.slots {
            // SAFETY: the slot is in the pool's region.
            unsafe { pool.slot(index).write(None) };
            pool.holds[index as usize] = 0;
        }
        pool.free.extend(&self.slots);
    }
}

/// A stack walk for roots has met a frame of the code.
pub(super) fn note_frame(code: &Code) {
    if !code.has_frames.swap(true, Relaxed) {
        let mut pool = POOL.lock();
        pool.active.push(code.id);
        code.roots.slots.iter().for_each(|&index| pool.holds[index as usize] |= HAS_FRAMES);
    }
}

pub(super) fn take_active() -> Vec<CodeId> {
    let mut pool = POOL.lock();
    pool.holds.iter_mut().for_each(|hold| *hold &= !HAS_FRAMES);
    std::mem::take(&mut pool.active)
}

/// Reports the objects of compiled code that are strong in this kind of collection. Frames must be reported first.
pub(crate) fn visit_strong_roots(kind: CollectionKind, visit: &mut dyn FnMut(Slot)) {
    POOL.lock().visit(|hold| hold != 0 || kind == CollectionKind::Young, visit);
}

/// Reports the rest of them.
pub(crate) fn visit_weak_roots(kind: CollectionKind, visit: &mut dyn FnMut(Slot)) {
    if kind != CollectionKind::Young {
        POOL.lock().visit(|hold| hold == 0, visit);
    }
}

/// Reports each object that code has read from a field ahead of time, after the field's holder. Even a final field may be
/// overwritten, and the code goes on handing out the old value.
pub(crate) fn visit_readings(visit: &mut dyn FnMut(ObjRef, ObjRef)) {
    with_all_code(|all| {
        let pool = POOL.lock();
        for &(holder, value) in all.flat_map(|code| &code.roots.readings) {
            // SAFETY: the slots are in the pool's region.
            if let (Some(holder), Some(value)) = unsafe { (pool.slot(holder).read(), pool.slot(value).read()) } {
                visit(holder, value);
            }
        }
    });
}

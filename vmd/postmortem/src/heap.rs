//! Walks the heap's spaces, in which objects lie end to end.
//!
//! There are three kinds of gap. The unused rest of each thread's allocation buffer is known. So is the garbage that
//! a concurrent sweep has yet to reach, which is whatever is not marked. But a thread may also have been stopped while
//! it prepared memory for an object; there the walk looks for the next header of a known class.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use crate::classes::Class;
use crate::{Error, Result, Vm, ensure};

pub(crate) const ALIGNMENT: u64 = 8;
const MIN_OBJECT_BYTES: u64 = 16;
const MAX_SPACES: u64 = 16;
const MAX_SPACE_BYTES: u64 = 1 << 42;
/// The most that the walk searches through for objects before it gives up.
const MAX_SEARCHED_BYTES: u64 = 16 << 30;

pub(crate) struct Space {
    pub used: Range<u64>,
    pub capacity: u64,
    /// Within this, only marked words belong to objects.
    pub unswept: Range<u64>,
}

impl Vm {
    /// The old generation, eden, and the two survivor spaces; or G1's regions.
    pub(crate) fn spaces(&self) -> Result<Vec<Space>> {
        let (memory, table) = (&self.memory, &self.table);
        if table.heap_regions != 0 {
            return self.region_spaces();
        } else if table.heap_space_count == 0 {
            return Err(Error::Unusable("the heap of this collector cannot be read from outside".to_owned()));
        }
        ensure(table.heap_space_count <= MAX_SPACES, "the heap has too many spaces")?;
        let unswept = match table.heap_marks {
            0 => 0..0,
            _ => memory.u64(table.heap_unswept_start, 0)?..memory.u64(table.heap_unswept_end, 0)?,
        };
        let space = |index: u64| {
            // The bottom, and the addresses of the top and the end.
            let word = |at: u64| memory.pointer(table.heap_spaces, 8 * (3 * index + at));
            let (bottom, top, end) = (word(0)?, memory.pointer(word(1)?, 0)?, memory.pointer(word(2)?, 0)?);
            ensure(bottom <= top && top <= end && end - bottom <= MAX_SPACE_BYTES, "a space has absurd bounds")?;
            Ok(Space { used: bottom..top, capacity: end - bottom, unswept: unswept.clone() })
        };
        (0..table.heap_space_count).map(space).collect()
    }

    /// Visits each object, dead or alive, with its class and size. Returns how many bytes held something else.
    pub(crate) fn for_each_object(&self, mut visit: impl FnMut(u64, &Rc<Class>, u64) -> Result<()>) -> Result<u64> {
        self.check_objects()?;
        if let Some(pages) = &self.pages {
            return self.trace_objects(pages, visit).map(|()| 0);
        }
        let (memory, table, spaces) = (&self.memory, &self.table, self.spaces()?);
        let classes: HashMap<u64, _> = self.all_classes()?.into_iter().map(|class| (class.address, class)).collect();
        let buffers: BTreeMap<_, _> =
            self.threads()?.iter().map(|thread| (thread.unused.start, thread.unused.end)).collect();
        // One bit for each word, from the bottom of the first space on.
        let is_marked = |address: u64| {
            let bit = address.wrapping_sub(spaces[0].used.start) / ALIGNMENT;
            memory.u8(table.heap_marks, bit / 8).map(|byte| byte >> (bit % 8) & 1 != 0)
        };
        let (mut searched, mut unreadable) = (0, 0);
        for space in &spaces {
            let (mut at, top) = (space.used.start, space.used.end);
            while at < top {
                let buffer = buffers.range(at..top).next();
                let stop = buffer.map_or(top, |(start, _)| *start);
                while at < stop {
                    if space.unswept.contains(&at) && !is_marked(at)? {
                        at += ALIGNMENT;
                        continue;
                    }
                    let word = if stop - at < MIN_OBJECT_BYTES { 0 } else { memory.u32(at, table.object_class)? };
                    let class = classes.get(&word);
                    let size = match class {
                        Some(class) => self.object_size(at, class)?,
                        None if word == table.heap_filler => table.array_data + 8 * self.length(at)?,
                        None => 0,
                    };
                    if (MIN_OBJECT_BYTES..=stop - at).contains(&size) {
                        class.map_or(Ok(()), |class| visit(at, class, size))?;
                        at += size;
                    } else {
                        unreadable += if memory.u64(at, 0)? == 0 { 0 } else { ALIGNMENT };
                        (at, searched) = (at + ALIGNMENT, searched + ALIGNMENT);
                        ensure(searched <= MAX_SEARCHED_BYTES, "the heap holds no objects")?;
                    }
                }
                at = buffer.map_or(top, |(_, end)| (*end).max(stop + ALIGNMENT));
            }
        }
        Ok(unreadable)
    }

    pub(crate) fn object_size(&self, object: u64, class: &Class) -> Result<u64> {
        let size = match class.element() {
            Some(kind) => self.table.array_data + self.length(object)? * self.size_of(kind),
            None if class.is_class_class() => self.memory.u32(object, self.table.mirror_size)?,
            None => class.instance_size,
        };
        Ok(size.next_multiple_of(ALIGNMENT))
    }
}

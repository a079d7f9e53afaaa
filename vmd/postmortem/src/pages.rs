//! ZGC's heap. References in it have colours, and may name an object's old address. Its pages cannot be read from end
//! to end, since garbage may have lost its class, so objects are found by tracing.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use vmd_hprof::Type;

use crate::classes::Class;
use crate::heap::ALIGNMENT;
use crate::libraries::Libraries;
use crate::memory::Memory;
use crate::{Result, Vm, ensure};

/// What one word of marks covers, in a forwarding table and here.
const BLOCK: u64 = 64 * ALIGNMENT;
/// A forwarding table has this many words before the two for each block: its marks, and the index of its first address.
const FORWARDING_HEADER: u64 = 3;
const MAX_DEPTH: usize = 1 << 16;
const MAX_ROOT_BYTES: u64 = 1 << 30;

pub(crate) struct Pages {
    colour_bits: u64,
    stale_colour: u64,
    small: Range<u64>,
    end: u64,
    page_shift: u64,
    entries: u64,
    entry_size: u64,
    pub used: u64,
    pub capacity: u64,
}

impl Pages {
    /// `outline` is the address of the words that the heap's `Outline::pages` describes.
    pub fn read(memory: &Memory, outline: u64) -> Result<Pages> {
        let word = |index: u64| memory.pointer(outline, 8 * index);
        let behind = |index: u64| memory.pointer(word(index)?, 0);
        let (small, max) = (word(2)?..word(2)? + word(3)?, word(11)?);
        let used = behind(8)?.min(max);
        let pages = Pages {
            colour_bits: word(0)?,
            stale_colour: behind(1)?,
            end: small.end + word(4)?,
            small,
            page_shift: word(5)?,
            entries: word(6)?,
            entry_size: word(7)?,
            used,
            capacity: behind(9)?.max(word(10)?).clamp(used, max),
        };
        ensure((12..32).contains(&pages.page_shift) && pages.entry_size < 256, "its pages are absurd").map(|()| pages)
    }

    /// Where the target of a reference in the heap is now.
    pub fn locate(&self, memory: &Memory, reference: u64) -> Result<u64> {
        let address = reference & !self.colour_bits;
        if reference & self.stale_colour == 0 || !self.small.contains(&address) {
            return Ok(address);
        }
        let offset = address - self.small.start;
        let table @ 1.. = memory.pointer(self.entries, (offset >> self.page_shift) * self.entry_size)? else {
            return Ok(address);
        };
        let block = 8 * (FORWARDING_HEADER + offset % (1 << self.page_shift) / BLOCK * 2);
        let (marks, bit) = (memory.u64(table, block)?, 1 << (offset % BLOCK / ALIGNMENT));
        if marks & bit == 0 {
            return Ok(address);
        }
        let index = memory.pointer(table, block + 8)? + u64::from((marks & (bit - 1)).count_ones());
        Ok(Some(memory.pointer(table, 8 * index)?).filter(|copy| *copy != 0).unwrap_or(address))
    }
}

/// A set of objects anywhere in the address space.
#[derive(Default)]
pub(crate) struct Objects(HashMap<u64, u64>);

impl Objects {
    /// True if the object is new to the set.
    pub fn insert(&mut self, object: u64) -> bool {
        let (bits, bit) = (self.0.entry(object / BLOCK).or_default(), 1 << (object % BLOCK / ALIGNMENT));
        std::mem::replace(bits, *bits | bit) & bit == 0
    }

    pub fn contains(&self, address: u64) -> bool {
        address.is_multiple_of(ALIGNMENT)
            && self.0.get(&(address / BLOCK)).is_some_and(|bits| bits >> (address % BLOCK / ALIGNMENT) & 1 != 0)
    }
}

impl Vm {
    /// Slots have no tags, so some of these are no objects.
    fn possible_roots(&self) -> Result<Vec<u64>> {
        let (memory, table) = (&self.memory, &self.table);
        let mut roots = Vec::new();
        let globals = table.globals..table.globals + 8 * memory.pointer(table.global_count, 0)?;
        let mut pools = vec![globals];
        let mut libraries = Libraries::new(&memory.image.files);
        for thread in self.threads()?.into_iter().filter(|thread| thread.object != 0) {
            let registers = thread.registers().filter(|_| thread.is_running);
            roots.extend(registers.iter().flat_map(|all| all.general()).chain([&thread.object]));
            let native = registers.map(|all| self.native_frames(all, &mut libraries)).unwrap_or_default();
            for frame in self.stack(&thread, &native, MAX_DEPTH).frames {
                roots.extend(frame.monitors);
                pools.push(frame.slots);
            }
            let start = memory.u64(thread.address, table.thread_handles_end)?.saturating_sub(table.thread_handles_size);
            pools.push(start..memory.u64(thread.address, table.thread_handles_top)?);
        }
        for slots in pools {
            let bytes = slots.end.saturating_sub(slots.start).min(MAX_ROOT_BYTES);
            memory.charge(bytes)?;
            roots.extend((0..bytes).step_by(8).map_while(|offset| memory.u64(slots.start, offset).ok()));
        }
        Ok(roots)
    }

    /// Visits each object that the roots and the classes lead to, with its class and size.
    pub(crate) fn trace_objects(
        &self,
        pages: &Pages,
        mut visit: impl FnMut(u64, &Rc<Class>, u64) -> Result<()>,
    ) -> Result<()> {
        let all = self.all_classes()?;
        let classes: HashMap<u64, _> = all.iter().map(|class| (class.address, class)).collect();
        let mirrors: HashMap<u64, _> = all.iter().map(|class| (class.mirror, class)).collect();
        let (mut seen, mut work) = (Objects::default(), Vec::new());
        let mut reach = |object: u64, work: &mut Vec<u64>| {
            if (pages.small.start..pages.end).contains(&object)
                && object.is_multiple_of(ALIGNMENT)
                && seen.insert(object)
            {
                work.push(object);
            }
        };
        self.possible_roots()?.into_iter().chain(mirrors.keys().copied()).for_each(|root| reach(root, &mut work));
        while let Some(object) = work.pop() {
            let word = self.memory.u32(object, self.table.object_class);
            let Some(&class) = word.ok().and_then(|word| classes.get(&word)) else { continue };
            let size = self.object_size(object, class)?;
            if size > pages.used || self.memory.u8(object, size.saturating_sub(1)).is_err() {
                continue;
            }
            visit(object, class, size)?;
            if class.element() == Some(Type::Object) {
                for index in 0..self.length(object)? {
                    reach(self.element(object, index)?, &mut work);
                }
            }
            let statics = mirrors.get(&object).into_iter().flat_map(|class| &class.statics);
            for field in class.instance_fields().chain(statics).filter(|field| field.kind == Type::Object) {
                reach(self.value(object, field.offset, Type::Object)?, &mut work);
            }
        }
        Ok(())
    }
}

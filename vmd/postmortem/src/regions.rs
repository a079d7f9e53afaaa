//! G1's heap: a table of equal regions, in each of which objects lie end to end.

use crate::heap::Space;
use crate::{Result, Vm, ensure};

const MAX_REGIONS: u64 = 1 << 22;
const MAX_REGION_BYTES: u64 = 1 << 30;
const EDEN: u64 = 1;
const SURVIVOR: u64 = 2;
const OLD: u64 = 3;
const HUMONGOUS: u64 = 4;

impl Vm {
    /// One of the words that the heap's `Outline::regions` describes.
    fn about_regions(&self, index: u64) -> Result<u64> {
        self.memory.pointer(self.table.heap_regions, 8 * index)
    }

    /// Every region from the lowest, with its role.
    fn regions(&self) -> Result<Vec<(u64, Space)>> {
        let words: Vec<_> = (0..8).map(|index| self.about_regions(index)).collect::<Result<_>>()?;
        let [start, size, count, records, record_size, role, top, unscrubbed] = words[..] else { unreachable!() };
        ensure(count <= MAX_REGIONS && size <= MAX_REGION_BYTES && record_size < 1 << 12, "its regions are absurd")?;
        let region = |index: u64| {
            let (record, bottom) = (records + index * record_size, start + index * size);
            let (top, unscrubbed) = (self.memory.pointer(record, top)?, self.memory.pointer(record, unscrubbed)?);
            ensure((bottom..=bottom + size).contains(&top), "a region has absurd bounds")?;
            Ok((
                self.memory.u8(record, role)?,
                Space { used: bottom..top, capacity: size, unswept: bottom..unscrubbed },
            ))
        };
        (0..count).map(region).collect()
    }

    /// The regions as spaces. Those that one object fills become one.
    pub(crate) fn region_spaces(&self) -> Result<Vec<Space>> {
        let mut spaces = self.regions()?;
        spaces.dedup_by(|(role, upper), (lower_role, lower)| {
            let continues = [*role, *lower_role] == [HUMONGOUS; 2] && lower.used.end == upper.used.start;
            if continues {
                lower.used.end = upper.used.end;
            }
            continues
        });
        Ok(spaces.into_iter().map(|(_, space)| space).collect())
    }

    /// The name, capacity and use of the heap and of its parts.
    pub(crate) fn region_usage(&self) -> Result<Vec<(&'static str, u64, u64)>> {
        let regions = self.regions()?;
        let part = |name, roles: &[u64]| {
            let spaces = regions.iter().filter(|(role, _)| roles.contains(role)).map(|(_, space)| space);
            spaces.fold((name, 0, 0), |(_, capacity, used), space| {
                (name, capacity + space.capacity, used + (space.used.end - space.used.start))
            })
        };
        let (name, taken, used) = part("G1 Heap", &[EDEN, SURVIVOR, OLD, HUMONGOUS]);
        let committed = self.memory.pointer(self.about_regions(8)?, 0)?.min(MAX_REGIONS) * self.about_regions(1)?;
        let parts =
            [("Eden Space", &[EDEN][..]), ("Survivor Space", &[SURVIVOR]), ("G1 Old Generation", &[OLD, HUMONGOUS])];
        Ok([(name, committed.max(taken), used)]
            .into_iter()
            .chain(parts.map(|(name, roles)| part(name, roles)))
            .collect())
    }
}

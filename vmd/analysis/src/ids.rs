//! Numbers the objects in order of id, in under five bytes each.

use crate::Id;

const IDS_PER_BUCKET: usize = 16;

pub(crate) struct Ids {
    /// The lower half of each id, in order of the whole.
    lows: Vec<u32>,
    /// Each upper half, and the index of the first id that has it.
    runs: Vec<(u32, u32)>,
    /// The first index for each value of `(id - least) >> shift`, which spares most of a binary search.
    buckets: Vec<u32>,
    least: Id,
    shift: u32,
}

impl Ids {
    pub fn new(mut ids: Vec<Id>) -> Self {
        // The stable sort merges runs, and a dump is a few of them.
        ids.sort();
        ids.dedup();
        // Null is no object.
        let ids = ids.strip_prefix(&[0]).unwrap_or(&ids);
        let least = ids.first().copied().unwrap_or(0);
        let span = ids.last().map_or(0, |last| last - least);
        let shift = (span / (ids.len() / IDS_PER_BUCKET + 1) as u64).max(1).ilog2();
        let (mut runs, mut buckets) = (Vec::<(u32, u32)>::new(), Vec::new());
        for (index, id) in (0..).zip(ids) {
            let high = (id >> 32) as u32;
            if runs.last().is_none_or(|run| run.0 != high) {
                runs.push((high, index));
            }
            buckets.resize(((id - least) >> shift) as usize + 1, index);
        }
        buckets.push(ids.len() as u32);
        Self { lows: ids.iter().map(|id| *id as u32).collect(), runs, buckets, least, shift }
    }

    pub fn len(&self) -> usize {
        self.lows.len()
    }

    pub fn index(&self, id: Id) -> Option<u32> {
        let bucket = (id.checked_sub(self.least)? >> self.shift) as usize;
        let (first, end) = (*self.buckets.get(bucket)?, *self.buckets.get(bucket + 1)?);
        let run = self.runs.binary_search_by_key(&((id >> 32) as u32), |run| run.0).ok()?;
        let first = first.max(self.runs[run].1);
        let end = self.runs.get(run + 1).map_or(end, |next| end.min(next.1));
        let found = self.lows.get(first as usize..end as usize)?.binary_search(&(id as u32)).ok()?;
        Some(first + found as u32)
    }
}

//! Finds strings with equal text by hashing arrays while the references are read.

use std::hash::{DefaultHasher, Hash, Hasher};

use vmd_hprof::{Record, Type};

use crate::ids::Ids;
use crate::{Catalog, ClassId, NONE};

const GROUPS_KEPT: usize = 100;

/// How a string's array holds its text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coding {
    NotText,
    /// `char[]`, or Latin-1 in a `byte[]`.
    Plain,
    Utf16,
}

/// Arrays of equal text.
pub(crate) struct Group {
    pub example: u32,
    pub coding: Coding,
    pub copies: u64,
    pub wasted: u64,
}

pub(crate) struct Finder {
    /// `java.lang.String`, and the offsets of its fields `value` and `coder`.
    string: Option<(ClassId, usize, Option<usize>)>,
    id_size: usize,
    codings: Vec<Coding>,
    /// The hash, object and size in words of each array that might be text.
    arrays: Vec<(u64, u32, u32)>,
}

impl Finder {
    pub fn new(catalog: &Catalog, ids: &Ids) -> Self {
        let string = catalog.class_named("java.lang.String").and_then(|class| {
            let offset =
                |name| Some(catalog[class].slots.iter().find(|slot| catalog.symbol(slot.name) == name)?.offset);
            Some((class, offset("value")?, offset("coder")))
        });
        Self { string, id_size: catalog.id_size, codings: vec![Coding::NotText; ids.len()], arrays: Vec::new() }
    }

    pub fn visit(&mut self, record: &Record<'_>, (object, class, size): (u32, ClassId, u64), ids: &Ids) {
        match (record, self.string) {
            (Record::Instance { values, .. }, Some((string, value, coder))) if class == string => {
                if let Some(array) = values.get(value..value + self.id_size).and_then(|id| ids.index(crate::number(id)))
                {
                    let is_wide = coder.and_then(|coder| values.get(coder)) == Some(&1);
                    self.codings[array as usize] = if is_wide { Coding::Utf16 } else { Coding::Plain };
                }
            }
            (Record::PrimitiveArray { kind: Type::Byte | Type::Char, elements, .. }, Some(_)) => {
                let mut hasher = DefaultHasher::new();
                (class, elements).hash(&mut hasher);
                self.arrays.push((hasher.finish(), object, (size / 8) as u32));
            }
            _ => {}
        }
    }

    /// The groups of reachable arrays that waste the most. `previous` is as from `Graph::shortest_paths`.
    pub fn finish(self, previous: &[u32]) -> Vec<Group> {
        let Self { mut arrays, codings, .. } = self;
        arrays.retain(|&(_, array, _)| codings[array as usize] != Coding::NotText && previous[array as usize] != NONE);
        arrays.iter_mut().for_each(|(hash, array, _)| *hash ^= codings[*array as usize] as u64);
        arrays.sort_unstable();
        let groups = arrays.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1).map(|group| {
            let ((_, example, words), copies) = (group[0], group.len() as u64);
            Group { example, coding: codings[example as usize], copies, wasted: (copies - 1) * 8 * u64::from(words) }
        });
        crate::summaries::largest(groups, GROUPS_KEPT, |group| group.wasted)
    }
}

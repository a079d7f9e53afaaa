//! The second pass: the strong references between objects, which are numbered as in [`Ids`].

use vmd_hprof::Root;

use crate::duplicates::Finder;
use crate::ids::Ids;
use crate::pipe::{self, Pipe};
use crate::{Bits, Catalog, ClassId, Id, Map, NONE, Progress, Result, Source};

/// Marks an object's last reference.
const LAST: u32 = 1 << 31;

/// Why an object is a root.
#[derive(Clone, Copy)]
pub(crate) enum Anchor {
    /// It is a class that is never unloaded.
    Permanent,
    Recorded(Root),
}

/// Paths begin at the roots that explain the most. In a dump taken on `OutOfMemoryError`, a leaking map is also a local
/// variable of its own `put`, which explains nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Lasting,
    ApplicationFrame,
    Passing,
}

impl Anchor {
    fn rank(self, catalog: &Catalog) -> Rank {
        match self {
            Self::Permanent | Self::Recorded(Root::SystemClass | Root::JniGlobal | Root::Thread { .. }) => {
                Rank::Lasting
            }
            Self::Recorded(Root::JavaFrame { thread, frame }) => {
                match catalog.frame(thread, frame).and_then(|frame| catalog.frame_class(frame)) {
                    Some(class) if !class.is_jdk() => Rank::ApplicationFrame,
                    _ => Rank::Passing,
                }
            }
            Self::Recorded(_) => Rank::Passing,
        }
    }
}

/// What the parser hands on: an object's references, and then the object.
enum Step {
    Reference(Id),
    EndOf(u32, ClassId),
}

pub(crate) struct Graph {
    /// Where each object's references begin in `targets`.
    first: Vec<u32>,
    targets: Vec<u32>,
    /// In order of rank.
    pub roots: Vec<(u32, Anchor)>,
    /// A cut dump may lack its roots, which HotSpot writes last. What nothing refers to then counts as one.
    pub assumed_roots: Vec<u32>,
}

impl Graph {
    pub fn read(
        (source, catalog, ids): (&Source, &Catalog, &Ids),
        strings: &mut Finder,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let roots = roots(catalog, ids);
        // A reference to such a root changes neither a path nor a dominator.
        let mut lasting = Bits::new(ids.len());
        for (root, _) in roots.iter().filter(|(_, anchor)| anchor.rank(catalog) == Rank::Lasting) {
            lasting.set(*root);
        }
        let needed = |id| ids.index(id).filter(|target| !lasting.has(*target));
        let mirrors: Vec<_> = catalog.classes.iter().map(|class| needed(class.record.id)).collect();
        let (mut first, mut targets) = (vec![NONE; ids.len()], Vec::new());
        let parse = |pipe: &mut Pipe<Step>| {
            let visit = |record: vmd_hprof::Record<'_>| {
                let Some((id, class, size)) = catalog.identify(&record) else { return Ok(None) };
                let Some(object) = ids.index(id) else { return Ok(None) };
                strings.visit(&record, (object, class, size), ids);
                catalog.references(&record, class, |id, weak| {
                    if id != 0 && !weak {
                        pipe.push(Step::Reference(id));
                    }
                });
                pipe.push(Step::EndOf(object, class));
                pipe.check().map(|()| None)
            };
            source.scan(catalog.end, ("Reading references", progress), visit, |(), _| {})
        };
        let mut start = 0;
        pipe::run(parse, |steps| {
            for step in steps {
                match step {
                    Step::Reference(id) => {
                        targets.extend(needed(id).filter(|target| targets[start..].last() != Some(target)));
                    }
                    Step::EndOf(object, class) => {
                        // An object keeps its class loaded.
                        targets.extend(mirrors[class.0 as usize]);
                        if let Some(last) = targets[start..].last_mut() {
                            *last |= LAST;
                            first[object as usize] = start as u32;
                        }
                        start = targets.len();
                    }
                }
            }
            crate::check_count(targets.len(), "references")
        })?;

        let mut assumed_roots = Vec::new();
        if catalog.cut.is_some() {
            let mut held = lasting;
            let known = targets.iter().map(|target| target & !LAST).chain(roots.iter().map(|(root, _)| *root));
            known.for_each(|object| held.set(object));
            assumed_roots.extend((0..ids.len() as u32).filter(|object| !held.has(*object)));
        }
        Ok(Self { first, targets, roots, assumed_roots })
    }

    pub fn len(&self) -> usize {
        self.first.len()
    }

    pub fn reference_count(&self) -> usize {
        self.targets.len()
    }

    pub fn all_roots(&self) -> impl Iterator<Item = u32> {
        self.roots.iter().map(|(root, _)| *root).chain(self.assumed_roots.iter().copied())
    }

    /// The position of an object's first reference, or [`NONE`].
    pub fn first(&self, object: u32) -> u32 {
        self.first[object as usize]
    }

    /// The target at a position, and the position of the same object's next reference.
    pub fn follow(&self, position: u32) -> (u32, u32) {
        let entry = self.targets[position as usize];
        (entry & !LAST, if entry & LAST == 0 { position + 1 } else { NONE })
    }

    pub fn targets(&self, object: u32) -> impl Iterator<Item = u32> {
        let mut position = self.first(object);
        std::iter::from_fn(move || {
            let target;
            (target, position) = (position != NONE).then(|| self.follow(position))?;
            Some(target)
        })
    }

    /// For each object, the one before it on a shortest path from a root of the best rank that reaches it. A path's
    /// root has itself, and an unreachable object has [`NONE`].
    pub fn shortest_paths(&self, catalog: &Catalog) -> Vec<u32> {
        let mut previous = vec![NONE; self.len()];
        let ranks = self.roots.chunk_by(|a, b| a.1.rank(catalog) == b.1.rank(catalog));
        let ranks = ranks.map(|rank| rank.iter().map(|(root, _)| *root).collect());
        for mut roots in ranks.chain([self.assumed_roots.clone()]) {
            roots.retain(|root| previous[*root as usize] == NONE);
            roots.iter().for_each(|root| previous[*root as usize] = *root);
            let mut queue = std::collections::VecDeque::from(roots);
            while let Some(object) = queue.pop_front() {
                for target in self.targets(object) {
                    if previous[target as usize] == NONE {
                        previous[target as usize] = object;
                        queue.push_back(target);
                    }
                }
            }
        }
        previous
    }
}

/// Each root once, with the best reason for it.
fn roots(catalog: &Catalog, ids: &Ids) -> Vec<(u32, Anchor)> {
    let permanent = catalog.class_ids().filter(|class| catalog.is_permanent(*class));
    let permanent = permanent.map(|class| (catalog[class].record.id, Anchor::Permanent));
    // Later frames are further out, and say more about whose the object is.
    let recorded = catalog.roots.iter().rev().map(|(id, root)| (*id, Anchor::Recorded(*root)));
    let mut roots: Vec<_> = permanent.chain(recorded).filter_map(|(id, why)| Some((ids.index(id)?, why))).collect();
    roots.sort_by_key(|(_, anchor)| anchor.rank(catalog));
    let mut seen = Map::default();
    roots.retain(|(root, _)| seen.insert(*root, ()).is_none());
    roots
}

//! Tables over the whole heap: classes, threads, loaders, duplicate strings and the finalizer queue.

use std::cmp::Reverse;

use vmd_hprof::Root;

use crate::{Catalog, ClassId, Heap, Map, Node, Result};

#[derive(Clone, Copy, Debug)]
pub struct ClassRow {
    pub class: ClassId,
    pub instances: u64,
    pub bytes: u64,
    /// What the instances retain, each alone. One that another of them retains is not counted twice.
    pub retained: u64,
}

/// How the classes of one name differ from a baseline.
pub struct Growth {
    pub name: String,
    pub instances: i64,
    pub bytes: i64,
}

pub struct Thread {
    pub node: Option<Node>,
    pub name: String,
    /// By the thread's object and its local variables.
    pub retained: u64,
    pub frames: Vec<StackFrame>,
}

pub struct StackFrame {
    pub text: String,
    pub locals: Vec<Node>,
}

pub struct Loader {
    /// `None` for the boot loader, or one that is missing from a partial dump.
    pub node: Option<Node>,
    pub name: Option<String>,
    pub classes: u64,
    pub instances: u64,
    /// By the loader and its classes.
    pub retained: u64,
}

pub struct DuplicateString {
    pub text: String,
    /// One of the arrays that hold the text.
    pub example: Node,
    pub copies: u64,
    /// The size of all those arrays but one.
    pub wasted: u64,
}

/// The `limit` items with the largest keys, largest first, in memory for twice as many.
pub(crate) fn largest<T>(items: impl Iterator<Item = T>, limit: usize, key: impl Fn(&T) -> u64) -> Vec<T> {
    let mut kept = Vec::new();
    let prune = |kept: &mut Vec<T>| {
        kept.sort_by_key(|item| Reverse(key(item)));
        kept.truncate(limit);
    };
    for item in items {
        kept.push(item);
        if kept.len() > limit.saturating_mul(2) {
            prune(&mut kept);
        }
    }
    prune(&mut kept);
    kept
}

impl Catalog {
    /// The classes that changed, most grown first. Objects move, so two dumps can be compared only by class.
    pub fn growth(&self, baseline: &Catalog) -> Vec<Growth> {
        let mut changes = std::collections::BTreeMap::<_, (i64, i64)>::new();
        for (catalog, sign) in [(self, 1), (baseline, -1)] {
            for class in &catalog.classes {
                let (instances, bytes) = changes.entry(&class.name).or_default();
                *instances += sign * class.instances.cast_signed();
                *bytes += sign * class.bytes.cast_signed();
            }
        }
        let changed = changes.into_iter().filter(|(_, change)| *change != (0, 0));
        let mut rows: Vec<_> =
            changed.map(|(name, (instances, bytes))| Growth { name: name.clone(), instances, bytes }).collect();
        rows.sort_by_key(|row| Reverse(row.bytes));
        rows
    }
}

impl Heap {
    /// The `limit` objects among these that retain the most.
    pub fn heaviest(&self, nodes: impl Iterator<Item = Node>, limit: usize) -> Vec<Node> {
        let weighed = nodes.map(|node| (node, self.retained_size(node)));
        largest(weighed, limit, |(_, size)| *size).into_iter().map(|(node, _)| node).collect()
    }

    /// Every class that has instances, in order of their own size.
    pub fn histogram(&self) -> Vec<ClassRow> {
        self.tally(self.all())
    }

    /// `nodes` must rise.
    pub(crate) fn tally(&self, nodes: impl Iterator<Item = Node>) -> Vec<ClassRow> {
        let empty = |class| (ClassRow { class, instances: 0, bytes: 0, retained: 0 }, Node::TOP);
        let mut rows: Vec<_> = self.catalog.class_ids().map(empty).collect();
        for node in nodes {
            let (row, counted_until) = &mut rows[self.class_id(node).0 as usize];
            row.instances += 1;
            row.bytes += self.shallow_size(node);
            if node >= *counted_until {
                row.retained += self.retained_size(node);
                *counted_until = self.end(node);
            }
        }
        largest(rows.into_iter().map(|(row, _)| row).filter(|row| row.instances > 0), usize::MAX, |row| row.bytes)
    }

    /// What these objects retain, with nothing counted twice.
    fn retained_by_any(&self, mut nodes: Vec<Node>) -> u64 {
        nodes.sort_unstable();
        nodes.dedup_by(|later, earlier| *later < self.end(*earlier));
        nodes.iter().map(|node| self.retained_size(*node)).sum()
    }

    /// Those that retain the most come first.
    pub fn threads(&self) -> Result<Vec<Thread>> {
        let catalog = &self.catalog;
        let mut locals = Map::<_, Vec<_>>::default();
        for (id, root) in &catalog.roots {
            if let Root::JavaFrame { thread, frame } | Root::JniLocal { thread, frame } = *root {
                locals.entry((thread, frame)).or_default().extend(self.find(*id));
            }
        }
        let (mut threads, mut traces_shown) = (Vec::new(), Map::default());
        for (serial, (id, trace)) in &catalog.threads {
            // Only an empty trace is rightly shared.
            let frames = catalog.traces.get(trace).filter(|_| traces_shown.insert(*trace, ()).is_none());
            let frame = |(depth, id)| StackFrame {
                text: catalog.frames.get(id).map_or("?".to_owned(), |frame| catalog.frame_text(frame)),
                locals: locals.remove(&(*serial, depth)).unwrap_or_default(),
            };
            let frames: Vec<_> = (0..).zip(frames.into_iter().flatten()).map(frame).collect();
            let node = self.find(*id);
            let held = frames.iter().flat_map(|frame| frame.locals.iter().copied()).chain(node).collect();
            threads.push(Thread {
                node,
                name: self.thread_name(*serial)?,
                retained: self.retained_by_any(held),
                frames,
            });
        }
        Ok(largest(threads.into_iter(), usize::MAX, |thread| thread.retained))
    }

    /// Those that have defined a class. The one that retains the most comes first.
    pub fn loaders(&self) -> Result<Vec<Loader>> {
        let mut defined = Map::<_, (Vec<Node>, u64)>::default();
        for (mirror, class) in &self.mirrors {
            let (mirrors, instances) = defined.entry(self.catalog[*class].record.loader).or_default();
            mirrors.push(*mirror);
            *instances += self.catalog[*class].instances;
        }
        let mut loaders = Vec::new();
        for (id, (mut held, instances)) in defined {
            let (node, classes) = (self.find(id), held.len() as u64);
            let name = match node {
                Some(node) => self.given_name(node)?,
                None if id == 0 => Some("boot".to_owned()),
                None => Some(format!("{id:#x}, which is not in the dump")),
            };
            held.extend(node);
            loaders.push(Loader { node, name, classes, instances, retained: self.retained_by_any(held) });
        }
        Ok(largest(loaders.into_iter(), usize::MAX, |loader| loader.retained))
    }

    /// The texts that waste the most.
    pub fn duplicate_strings(&self) -> Result<Vec<DuplicateString>> {
        let rows = self.duplicates.iter().map(|group| {
            let example = Node(group.example);
            let text = self.decode(example, group.coding)?.unwrap_or_default();
            Ok(DuplicateString { text, example, copies: group.copies, wasted: group.wasted })
        });
        rows.collect()
    }

    /// The objects that wait for the finalizer thread.
    pub fn finalizer_queue(&self) -> Result<Vec<ClassRow>> {
        let Some(class) = self.catalog.class_named("java.lang.ref.Finalizer") else { return Ok(Vec::new()) };
        let queue = self.mirror(class).map_or(Ok(None), |mirror| self.field(mirror, "queue"))?;
        let (mut next, mut waiting) = (queue.map_or(Ok(None), |queue| self.field(queue, "head"))?, Vec::new());
        // The last points at itself. The count ends any other circle.
        for _ in 0..self.catalog[class].instances {
            let Some(reference) = next else { break };
            waiting.extend(self.field(reference, "referent")?);
            next = self.field(reference, "next")?.filter(|next| *next != reference);
        }
        waiting.sort_unstable();
        waiting.dedup();
        Ok(self.tally(waiting.into_iter()))
    }
}

//! The third pass, and the result of the analysis.

use std::ops::Range;

use vmd_hprof::Record;

use crate::duplicates::{Finder, Group};
use crate::graph::{Anchor, Graph};
use crate::ids::Ids;
use crate::pipe::{self, Pipe};
use crate::{Catalog, Class, ClassId, Id, Map, NONE, Progress, Result, Source, dominators};

/// An object, by its number in preorder of the dominator tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub(crate) u32);

impl Node {
    /// No object, but what dominates them all.
    pub const TOP: Node = Node(0);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Running totals of sizes. Each is kept in words and modulo 2³².
struct Totals {
    words: Vec<u32>,
    /// The indexes at which the total has wrapped once more.
    wraps: Vec<usize>,
}

impl Totals {
    fn new(mut words: Vec<u32>) -> Self {
        let (mut total, mut wraps) = (0u32, Vec::new());
        for (index, entry) in words.iter_mut().enumerate() {
            let (next, wrapped) = total.overflowing_add(std::mem::replace(entry, total));
            wraps.extend(wrapped.then_some(index + 1));
            total = next;
        }
        Self { words, wraps }
    }

    fn bytes(&self, range: Range<usize>) -> u64 {
        let before = |index: usize| {
            (self.wraps.partition_point(|wrap| *wrap <= index) as u64) << 32 | u64::from(self.words[index])
        };
        8 * (before(range.end) - before(range.start))
    }
}

pub struct Heap {
    pub catalog: Catalog,
    pub(crate) source: Source,
    pub(crate) anchors: Map<Node, Anchor>,
    pub(crate) duplicates: Vec<Group>,
    /// The class that each `java.lang.Class` object stands for.
    pub(crate) mirrors: Map<Node, ClassId>,
    ids: Ids,
    /// By the numbers of `ids`. The arrays below are by node.
    nodes: Vec<u32>,
    ends: Vec<u32>,
    previous: Vec<u32>,
    classes: Vec<ClassId>,
    /// Where each record begins. Six bytes reach 256 TiB.
    offsets: Vec<[u8; 6]>,
    sizes: Totals,
}

impl Heap {
    pub fn analyse(source: Source, progress: Progress<'_>) -> Result<Self> {
        let mut ids = Ids::default();
        let parse = |pipe: &mut Pipe<Id>| Catalog::read(&source, progress, |id| pipe.push(id));
        let catalog = pipe::run(parse, |found| {
            found.into_iter().for_each(|id| ids.add(id));
            Ok(())
        })?;
        ids.number();
        crate::check_count(ids.len(), "objects")?;

        let mut strings = Finder::new(&catalog, &ids);
        let graph = Graph::read((&source, &catalog, &ids), &mut strings, progress)?;
        progress("Finding paths", 0.0);
        let ((search, edges), (mut duplicates, previous_objects)) = std::thread::scope(|scope| {
            let paths = scope.spawn(|| {
                let previous = graph.shortest_paths(&catalog);
                (strings.finish(&previous), previous)
            });
            let search = dominators::Search::new(&graph);
            let edges = dominators::other_edges(&graph, &search);
            ((search, edges), paths.join().expect("finding paths does not panic"))
        });
        let roots = graph.roots.clone();
        drop(graph);
        progress("Finding dominators", 0.0);
        let dominators::Tree { numbers: nodes, ends } = dominators::tree(search, edges);

        let anchors = roots.into_iter().map(|(root, anchor)| (Node(nodes[root as usize]), anchor)).collect();
        duplicates.iter_mut().for_each(|group| group.example = nodes[group.example as usize]);
        let mut previous = vec![NONE; ends.len()];
        for (node, before) in nodes.iter().zip(previous_objects).filter(|(_, before)| *before != NONE) {
            previous[*node as usize] = nodes[before as usize];
        }

        let count = ids.len() + 1;
        let (mut classes, mut offsets, mut words) = (vec![ClassId(0); count], vec![[0; 6]; count], vec![0; count + 1]);
        let mut mirrors = Map::default();
        let parse = |pipe: &mut Pipe<_>| {
            let visit = |record: Record<'_>| {
                let Some((id, class, size)) = catalog.identify(&record) else { return Ok(None) };
                if matches!(record, Record::Class(_)) {
                    let node = ids.index(id).map(|object| Node(nodes[object as usize]));
                    mirrors.extend(node.zip(catalog.class_with_id(id)));
                }
                Ok(Some((id, class, (size / 8) as u32, crate::object::record_length(&record, catalog.id_size))))
            };
            source.scan(catalog.end, ("Reading sizes", progress), visit, |(id, class, size, length), end| {
                pipe.push((id, class, size, length.map_or(0, |length| end - length)));
            })
        };
        pipe::run(parse, |objects| {
            for (id, class, size, offset) in objects {
                let Some(node) = ids.index(id).map(|object| nodes[object as usize] as usize) else { continue };
                (classes[node], words[node]) = (class, size);
                offsets[node].copy_from_slice(&u64::to_be_bytes(offset)[2..]);
            }
            Ok(())
        })?;
        let sizes = Totals::new(words);
        Ok(Self { catalog, source, anchors, duplicates, mirrors, ids, nodes, ends, previous, classes, offsets, sizes })
    }

    pub fn find(&self, id: Id) -> Option<Node> {
        self.ids.index(id).map(|object| Node(self.nodes[object as usize]))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Node> + use<> {
        (1..self.classes.len() as u32).map(Node)
    }

    /// How many objects the dump holds, and their size. Garbage counts too.
    pub fn totals(&self) -> (u64, u64) {
        (self.ids.len() as u64, self.sizes.bytes(0..self.classes.len()))
    }

    /// Whether a chain of strong references leads to it from a root.
    pub fn is_reachable(&self, node: Node) -> bool {
        node.index() < self.ends.len()
    }

    pub fn class_id(&self, node: Node) -> ClassId {
        self.classes[node.index()]
    }

    pub fn class(&self, node: Node) -> &Class {
        &self.catalog[self.class_id(node)]
    }

    /// The class that this object stands for, if it is a `java.lang.Class`.
    pub fn mirrored(&self, node: Node) -> Option<ClassId> {
        self.mirrors.get(&node).copied()
    }

    pub fn mirror(&self, class: ClassId) -> Option<Node> {
        self.find(self.catalog[class].record.id)
    }

    pub(crate) fn offset(&self, node: Node) -> u64 {
        crate::number(&self.offsets[node.index()])
    }

    pub fn shallow_size(&self, node: Node) -> u64 {
        self.sizes.bytes(node.index()..node.index() + 1)
    }

    /// The node after the last that this one retains.
    pub(crate) fn end(&self, node: Node) -> Node {
        Node(self.ends.get(node.index()).copied().unwrap_or(node.0))
    }

    /// The bytes that would become garbage with this object, its own included. Zero if it is unreachable.
    pub fn retained_size(&self, node: Node) -> u64 {
        self.sizes.bytes(node.index()..self.end(node).index())
    }

    pub fn retained_count(&self, node: Node) -> u64 {
        u64::from(self.end(node).0 - node.0.max(1))
    }

    pub(crate) fn retained(&self, node: Node) -> impl Iterator<Item = Node> + use<> {
        (node.0.max(1)..self.end(node).0).map(Node)
    }

    /// The objects whose immediate dominator this is.
    pub fn dominated(&self, node: Node) -> impl Iterator<Item = Node> {
        let inside = move |child: Node| Some(child).filter(|child| *child < self.end(node));
        std::iter::successors(inside(Node(node.0 + 1)), move |child| inside(self.end(*child)))
    }

    /// The nearest object that every path from a root to this one passes, or else [`Node::TOP`].
    pub fn dominator(&self, node: Node) -> Option<Node> {
        self.is_reachable(node)
            .then(|| self.ends[..node.index()].iter().rposition(|end| *end > node.0))?
            .map(|index| Node(index as u32))
    }

    /// The object before this one on its path from a root.
    pub(crate) fn previous(&self, node: Node) -> Option<Node> {
        self.previous.get(node.index()).filter(|before| ![NONE, node.0].contains(before)).map(|before| Node(*before))
    }

    pub fn instances(&self, class: ClassId) -> impl Iterator<Item = Node> {
        self.all().filter(move |node| self.class_id(*node) == class)
    }

    /// The first `limit` objects that refer to this one, strongly or not, and how many do. Reads the whole dump.
    pub fn referrers(&self, node: Node, limit: usize) -> Result<(Vec<Node>, u64)> {
        let (target, mut found, mut count) = (self.id(node)?, Vec::new(), 0);
        let visit = |record: Record<'_>| {
            if let Some((id, class, _)) = self.catalog.identify(&record) {
                let mut refers = false;
                self.catalog.references(&record, class, |id, _| refers |= id == target);
                if refers {
                    count += 1;
                    found.extend(self.find(id).filter(|_| found.len() < limit));
                }
            }
            Ok(None)
        };
        self.source.scan(self.catalog.end, ("", &|_, _| {}), visit, |(), _| {})?;
        Ok((found, count))
    }
}

#[test]
fn running_totals_pass_32_gibibytes() {
    let totals = Totals::new(vec![u32::MAX, 1, u32::MAX, 7, 0]);
    assert_eq!(
        [0..1, 1..2, 1..4, 0..4].map(|range| totals.bytes(range) / 8),
        [(1 << 32) - 1, 1, (1 << 32) + 7, (2 << 32) + 6]
    );
}

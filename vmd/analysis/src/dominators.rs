//! The dominator tree, by the Semi-NCA algorithm of Georgiadis and Tarjan.
//!
//! 1. A depth-first search numbers the reachable objects. Number 0 is a vertex that refers to every root.
//! 2. The references that are not edges of the search tree are listed by target, and the graph is dropped.
//! 3. From the last vertex to the first, each gets its semidominator.
//! 4. From the first to the last, each gets its dominator: its nearest ancestor that is not after its semidominator.
//! 5. The objects are numbered again, in preorder of the dominator tree.

use crate::graph::Graph;
use crate::{Bits, NONE};

pub(crate) struct Tree {
    /// Each object's number in preorder. The unreachable come last.
    pub numbers: Vec<u32>,
    /// By that number, for the reachable: the end of its subtree.
    pub ends: Vec<u32>,
}

/// Steps 3 to 5, given the result of [`other_edges`].
pub(crate) fn tree(search: Search, (starts, sources): (Vec<u32>, Vec<u32>)) -> Tree {
    let Search { vertices: mut numbers, mut parents, followed } = search;
    drop(followed);
    let semidominators = semidominators(&parents, starts, sources);
    dominators(&mut parents, &semidominators);
    let dominators = parents;

    let mut sizes = semidominators;
    sizes.fill(1);
    for vertex in (1..dominators.len()).rev() {
        sizes[dominators[vertex] as usize] += sizes[vertex];
    }
    // Once a vertex has its place, its entries hold that place and the next free one in its subtree.
    let (mut places, mut ends) = (dominators, vec![sizes[0]; sizes.len()]);
    sizes[0] = 1;
    for vertex in 1..places.len() {
        let (dominator, size) = (places[vertex] as usize, sizes[vertex]);
        let place = sizes[dominator];
        sizes[dominator] += size;
        (places[vertex], sizes[vertex], ends[place as usize]) = (place, place + 1, place + size);
    }
    let mut unreachable = ends.len() as u32..;
    for number in &mut numbers {
        *number = places.get(*number as usize).copied().or_else(|| unreachable.next()).unwrap_or(NONE);
    }
    Tree { numbers, ends }
}

pub(crate) struct Search {
    /// By object.
    vertices: Vec<u32>,
    /// By vertex.
    parents: Vec<u32>,
    /// The positions of the references that are edges of the search tree.
    followed: Bits,
}

impl Search {
    pub fn new(graph: &Graph) -> Self {
        let (mut vertices, mut parents) = (vec![NONE; graph.len()], Vec::with_capacity(graph.len() + 1));
        let mut followed = Bits::new(graph.reference_count());
        parents.push(0);
        // Vertices that have references left, and the position of the next.
        let mut stack = Vec::new();
        for root in graph.all_roots() {
            let (mut parent, mut object, mut through) = (0, root, NONE);
            loop {
                if vertices[object as usize] == NONE {
                    vertices[object as usize] = parents.len() as u32;
                    if graph.first(object) != NONE {
                        stack.push((parents.len() as u32, graph.first(object)));
                    }
                    parents.push(parent);
                    if through != NONE {
                        followed.set(through);
                    }
                }
                let Some((vertex, position)) = stack.pop() else { break };
                let (target, next) = graph.follow(position);
                if next != NONE {
                    stack.push((vertex, next));
                }
                (parent, object, through) = (vertex, target, position);
            }
        }
        Self { vertices, parents, followed }
    }

    /// Visits the source and target of every edge from vertex 0, and of every other that is not in the search tree.
    fn for_other_edges(&self, graph: &Graph, mut visit: impl FnMut(u32, usize)) {
        let vertex = |object: u32| self.vertices[object as usize] as usize;
        graph.all_roots().for_each(|root| visit(0, vertex(root)));
        for (object, source) in (0..).zip(&self.vertices).filter(|(_, vertex)| **vertex != NONE) {
            let mut position = graph.first(object);
            while position != NONE {
                let (target, next) = graph.follow(position);
                if !self.followed.has(position) {
                    visit(*source, vertex(target));
                }
                position = next;
            }
        }
    }
}

/// Where the sources of each vertex's edges begin, and those sources.
pub(crate) fn other_edges(graph: &Graph, search: &Search) -> (Vec<u32>, Vec<u32>) {
    let (mut starts, mut total) = (vec![0; search.parents.len()], 0);
    search.for_other_edges(graph, |_, target| starts[target] += 1);
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    let mut sources = vec![0; total as usize];
    search.for_other_edges(graph, |source, target| {
        starts[target] -= 1;
        sources[starts[target] as usize] = source;
    });
    (starts, sources)
}

/// The result takes the place of `starts`.
fn semidominators(parents: &[u32], mut starts: Vec<u32>, mut sources: Vec<u32>) -> Vec<u32> {
    // For each finished vertex: an ancestor, and the least semidominator on the way up to it.
    let mut links: Vec<_> = parents.iter().map(|parent| (*parent, NONE)).collect();
    for vertex in (1..parents.len()).rev() {
        let candidates = sources.drain(starts[vertex] as usize..);
        let least = candidates.map(|source| least_above(&mut links, source, vertex as u32));
        starts[vertex] = least.fold(parents[vertex], u32::min);
        links[vertex].1 = starts[vertex];
    }
    starts
}

/// The least semidominator among `source` and its ancestors after `current`, halving the path on the way.
fn least_above(links: &mut [(u32, u32)], source: u32, current: u32) -> u32 {
    let (mut vertex, mut least) = (source, source);
    while vertex > current {
        let (ancestor, own) = links[vertex as usize];
        if ancestor > current {
            let (further, above) = links[ancestor as usize];
            links[vertex as usize] = (further, own.min(above));
        }
        least = least.min(links[vertex as usize].1);
        vertex = links[vertex as usize].0;
    }
    least
}

/// Replaces each parent with the immediate dominator.
fn dominators(parents: &mut [u32], semidominators: &[u32]) {
    // Each vertex also points at a further dominator, at distances as in a skew binary number. Without that, the nodes
    // of a list whose elements are also in an array would each walk the whole list.
    let (mut jumps, mut levels) = (vec![0; parents.len()], vec![0u8; parents.len()]);
    for vertex in 1..parents.len() {
        let (mut dominator, limit) = (parents[vertex] as usize, semidominators[vertex] as usize);
        while dominator > limit {
            let far = jumps[dominator] as usize;
            dominator = if far > limit { far } else { parents[dominator] as usize };
        }
        let far = jumps[dominator] as usize;
        parents[vertex] = dominator as u32;
        (jumps[vertex], levels[vertex]) = match levels[dominator] {
            level if level == levels[far] && level > 0 => (jumps[far], level + 1),
            _ => (dominator as u32, 1),
        };
    }
}

//! The natural loops of a graph, and what each writes.

use super::{Access, Alias, Block, Constancy, Graph};
use cranelift_codegen::entity::EntitySet;

#[derive(Clone, Debug, Default)]
pub struct Effects(Vec<Alias>);

impl Effects {
    pub fn everything() -> Effects {
        Effects(vec![Alias::Everything])
    }

    /// Whether a load gives the same before and after.
    pub fn spare(&self, load: &Access) -> bool {
        let hits = |&alias: &Alias| match alias {
            Alias::Everything => load.constancy != Constancy::Final,
            _ => alias == load.alias(),
        };
        load.is_movable() && !self.0.iter().any(hits)
    }
}

pub struct Loop {
    pub header: Block,
    /// In ascending order, with those of inner loops.
    pub blocks: Vec<Block>,
    pub members: EntitySet<Block>,
    pub effects: Effects,
}

/// Outer loops come before the loops inside them.
pub struct Loops(pub Vec<Loop>);

impl Loops {
    pub fn of(graph: &Graph) -> Loops {
        Loops(graph.blocks.keys().filter(|&block| graph.is_loop_header(block)).map(|at| Loop::at(graph, at)).collect())
    }

    pub fn headed_by(&self, header: Block) -> Option<&Loop> {
        self.0.binary_search_by_key(&header, |found| found.header).ok().map(|index| &self.0[index])
    }

    pub fn innermost(&self, block: Block) -> Option<&Loop> {
        self.0.iter().rev().find(|found| found.members.contains(block))
    }
}

impl Loop {
    fn at(graph: &Graph, header: Block) -> Loop {
        let mut members = EntitySet::new();
        members.insert(header);
        let mut blocks = vec![header];
        let mut pending = graph[header].predecessors[1..].to_vec();
        while let Some(block) = pending.pop() {
            if members.insert(block) {
                blocks.push(block);
                pending.extend(&graph[block].predecessors);
            }
        }
        blocks.sort_unstable();
        let mut written = Vec::new();
        for alias in blocks.iter().flat_map(|&block| &graph[block].nodes).filter_map(|&at| graph[at].op.clobbers()) {
            if !written.contains(&alias) {
                written.push(alias);
            }
        }
        Loop { header, blocks, members, effects: Effects(written) }
    }
}

//! Which references are live where. The collector must find exactly these at each safepoint.

use crate::ir::*;
use cranelift_codegen::entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub struct Liveness {
    /// Without the block's own phis.
    pub at_entry: SecondaryMap<Block, Vec<Value>>,
    /// For each safepoint, the references that are used after it.
    pub across: FxHashMap<Value, Vec<Value>>,
}

type Set = SmallVec<[u64; 4]>;

struct Analysis<'a> {
    graph: &'a Graph,
    references: Vec<Value>,
    numbers: SecondaryMap<Value, Option<u32>>,
    at_entry: SecondaryMap<Block, Set>,
}

impl Liveness {
    pub fn of(graph: &Graph) -> Liveness {
        let placed = graph.blocks.values().flat_map(|block| block.phis.iter().chain(&block.nodes));
        let references: Vec<Value> = placed.copied().filter(|&value| graph[value].kind == Kind::Ref).collect();
        let mut numbers = SecondaryMap::with_capacity(graph.nodes.len());
        (0..).zip(&references).for_each(|(number, &value)| numbers[value] = Some(number));
        let at_entry = SecondaryMap::with_default(smallvec![0; references.len().div_ceil(64)]);
        let mut analysis = Analysis { graph, references, numbers, at_entry };
        let has_loops = graph.blocks.keys().any(|block| graph.is_loop_header(block));
        while has_loops && analysis.sweep(|_, _, _| ()) {}
        let mut across = FxHashMap::default();
        analysis.sweep(|analysis, safepoint, live| drop(across.insert(safepoint, analysis.members(live))));
        Liveness {
            at_entry: graph.blocks.keys().map(|at| (at, analysis.members(&analysis.at_entry[at]))).collect(),
            across,
        }
    }
}

impl Analysis<'_> {
    fn members(&self, set: &Set) -> Vec<Value> {
        let mut members = Vec::new();
        for (index, mut word) in set.iter().copied().enumerate() {
            while word != 0 {
                members.push(self.references[index * 64 + word.trailing_zeros() as usize]);
                word &= word - 1;
            }
        }
        members
    }

    fn mark(&self, set: &mut Set, value: Value, live: bool) {
        if let Some(number) = self.numbers[value] {
            let (word, bit) = (&mut set[number as usize / 64], number % 64);
            *word = *word & !(1 << bit) | u64::from(live) << bit;
        }
    }

    /// One backward pass. True if it found more at some loop header.
    fn sweep(&mut self, mut at_safepoint: impl FnMut(&Self, Value, &Set)) -> bool {
        let (graph, mut grew) = (self.graph, false);
        for (block, data) in graph.blocks.iter().rev() {
            let mut live: Set = smallvec![0; self.at_entry[block].len()];
            for &next in data.end.successors() {
                live.iter_mut().zip(&self.at_entry[next]).for_each(|(word, more)| *word |= more);
                graph.phi_inputs(block, next).for_each(|input| self.mark(&mut live, input, true));
            }
            data.end.args().iter().for_each(|&arg| self.mark(&mut live, arg, true));
            for &value in data.nodes.iter().rev() {
                let node = &graph[value];
                self.mark(&mut live, value, false);
                if node.op.is_safepoint() {
                    at_safepoint(self, value, &live);
                }
                node.args.iter().for_each(|&arg| self.mark(&mut live, arg, true));
                if let Some(state) = node.state {
                    graph.state_values(state).for_each(|used| self.mark(&mut live, used, true));
                }
            }
            data.phis.iter().for_each(|&phi| self.mark(&mut live, phi, false));
            grew |= graph.is_loop_header(block) && live != self.at_entry[block];
            self.at_entry[block] = live;
        }
        grew
    }
}

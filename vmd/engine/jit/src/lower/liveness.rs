//! Which values are live where. The collector must find exactly the live references at each safepoint.

use crate::ir::*;
use cranelift_codegen::entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};
use vmd_runtime::{Field, metaspace};

/// Follows the references, and the other values that some state mentions.
pub struct Liveness<'a> {
    graph: &'a Graph,
    followed: Vec<Value>,
    numbers: SecondaryMap<Value, Option<u32>>,
    /// Without the block's own phis.
    at_entry: SecondaryMap<Block, Set>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Set(SmallVec<[u64; 4]>);

impl<'a> Liveness<'a> {
    pub fn of(graph: &'a Graph) -> Liveness<'a> {
        let (mut followed, mut numbers) = (Vec::new(), SecondaryMap::with_capacity(graph.nodes.len()));
        let placed = graph.blocks.values().flat_map(|block| block.phis.iter().chain(&block.nodes)).copied();
        let in_states = graph.scheduled().filter_map(|(_, node)| node.state).flat_map(|at| graph.state_values(at));
        for value in placed.filter(|&value| graph[value].kind == Kind::Ref).chain(in_states) {
            if !graph[value].op.floats() && Option::is_none(&numbers[value]) {
                numbers[value] = Some(followed.len() as u32);
                followed.push(value);
            }
        }
        let at_entry = SecondaryMap::with_default(Set(smallvec![0; followed.len().div_ceil(64)]));
        let mut liveness = Liveness { graph, followed, numbers, at_entry };
        let has_loops = graph.blocks.keys().any(|block| graph.is_loop_header(block));
        while has_loops && liveness.sweep(|_, _, _, _| ()) {}
        liveness
    }

    /// Visits each phi and node, last first, with the other values that are live just after it.
    pub fn visit(&mut self, visit: impl FnMut(&Self, Block, Value, &Set)) {
        self.sweep(visit);
    }

    /// Valid after a [`visit`](Self::visit).
    pub fn at_entry(&self, block: Block) -> impl Iterator<Item = Value> {
        self.members(&self.at_entry[block])
    }

    pub fn members(&self, set: &Set) -> impl Iterator<Item = Value> {
        set.0.iter().enumerate().filter(|(_, word)| **word != 0).flat_map(move |(index, &word)| {
            let remaining = std::iter::successors(Some(word), |word| Some(word & (word - 1)).filter(|rest| *rest != 0));
            remaining.map(move |word| self.followed[index * 64 + word.trailing_zeros() as usize])
        })
    }

    fn mark(&self, set: &mut Set, value: Value, live: bool) {
        if let Some(number) = self.numbers[value] {
            let (word, bit) = (&mut set.0[number as usize / 64], number % 64);
            *word = *word & !(1 << bit) | u64::from(live) << bit;
        }
    }

    /// The address of a class or method is a mere number, so it is the object it came from that keeps it loaded.
    fn mark_operand(&self, set: &mut Set, operand: Value) {
        self.mark(set, operand, true);
        let node = &self.graph[operand];
        let is_address = match node.op {
            Op::ClassOf | Op::Metadata(_) => node.kind == Kind::Int,
            Op::Load(Access { place: Place::Field { id, .. }, .. }) => {
                // SAFETY: a field's id is its address.
                let field: &Field = unsafe { metaspace::at(id) };
                field.is_injected
            }
            _ => false,
        };
        if is_address {
            self.mark_operand(set, node.args[0]);
        }
    }

    /// One backward pass. True if it found more at some loop header.
    fn sweep(&mut self, mut visit: impl FnMut(&Self, Block, Value, &Set)) -> bool {
        let (graph, mut grew) = (self.graph, false);
        for (block, data) in graph.blocks.iter().rev() {
            let mut live = Set(smallvec![0; self.at_entry[block].0.len()]);
            for &next in data.end.successors() {
                live.0.iter_mut().zip(&self.at_entry[next].0).for_each(|(word, more)| *word |= more);
                graph.phi_inputs(block, next).for_each(|input| self.mark(&mut live, input, true));
            }
            data.end.args().iter().for_each(|&arg| self.mark_operand(&mut live, arg));
            for &value in data.nodes.iter().rev() {
                let node = &graph[value];
                self.mark(&mut live, value, false);
                visit(self, block, value, &live);
                node.args.iter().for_each(|&arg| self.mark_operand(&mut live, arg));
                if let Some(state) = node.state {
                    graph.state_values(state).for_each(|used| self.mark(&mut live, used, true));
                }
            }
            for &phi in data.phis.iter().rev() {
                self.mark(&mut live, phi, false);
                visit(self, block, phi, &live);
            }
            grew |= graph.is_loop_header(block) && live != self.at_entry[block];
            self.at_entry[block] = live;
        }
        grew
    }
}

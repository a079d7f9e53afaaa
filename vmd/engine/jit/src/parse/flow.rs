//! The control flow of one method's bytecode: its blocks, their order, and its loops.

use crate::{Bailout, Result};
use smallvec::SmallVec;
use std::cell::OnceCell;
use vmd_classfile::Code;
use vmd_classfile::opcode::*;
use vmd_classfile::slots::{LiveLocals, Liveness};

pub struct BytecodeLoop {
    pub header: usize,
    /// By block.
    pub members: Vec<bool>,
    /// By local variable.
    pub assigned: Vec<bool>,
}

pub struct Flow {
    pub code: Code<'static>,
    /// The bci of each block, ascending.
    pub starts: Vec<usize>,
    /// The reachable blocks, each after all its predecessors except those that close a loop.
    pub order: Vec<usize>,
    /// Outer loops first.
    pub loops: Vec<BytecodeLoop>,
    liveness: OnceCell<Liveness>,
}

/// Whether the compiled instruction can go to a handler. Others leave their rare exceptions to the interpreter.
fn may_throw(opcode: u8) -> bool {
    matches!(opcode, IALOAD..=SALOAD | IASTORE..=SASTORE | IDIV | LDIV | IREM | LREM | GETFIELD..=MONITORENTER | MULTIANEWARRAY)
}

impl Flow {
    pub fn of(code: Code<'static>) -> Result<Flow> {
        let mut starts = vec![0];
        starts.extend(code.handlers.into_iter().map(|handler| usize::from(handler.handler)));
        for instruction in code.instructions() {
            let before = starts.len();
            starts.extend(instruction.targets());
            if (starts.len() > before || !instruction.falls_through()) && instruction.next_bci() < code.bytes.len() {
                starts.push(instruction.next_bci());
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let mut flow = Flow { code, starts, order: Vec::new(), loops: Vec::new(), liveness: OnceCell::new() };
        let successors: Vec<_> = (0..flow.starts.len()).map(|block| flow.successors(block)).collect();
        let back_edges = flow.find_order(&successors);
        flow.find_loops(&successors, back_edges)?;
        Ok(flow)
    }

    pub fn block_at(&self, bci: usize) -> Option<usize> {
        self.starts.binary_search(&bci).ok()
    }

    pub fn block(&self, bci: usize) -> usize {
        self.starts.partition_point(|&start| start <= bci) - 1
    }

    pub fn instructions(&self, block: usize) -> impl Iterator<Item = Instruction<'static>> + use<> {
        let end = self.starts.get(block + 1).copied().unwrap_or(usize::MAX);
        Instructions::starting_at(self.code.bytes, self.starts[block]).take_while(move |at| at.bci < end)
    }

    pub fn live_locals(&self, bci: usize) -> LiveLocals {
        self.liveness.get_or_init(|| Liveness::compute(&self.code)).at(bci)
    }

    pub fn innermost_loop(&self, block: usize) -> Option<&BytecodeLoop> {
        self.loops.iter().rev().find(|found| found.members[block])
    }

    fn successors(&self, block: usize) -> SmallVec<[usize; 2]> {
        let (mut targets, mut next) = (SmallVec::<[usize; 2]>::new(), None);
        for instruction in self.instructions(block) {
            if may_throw(instruction.opcode) {
                let handlers = self.code.handlers.into_iter().filter(|handler| handler.covers(instruction.bci));
                targets.extend(handlers.map(|handler| usize::from(handler.handler)));
            }
            targets.extend(instruction.targets());
            next = instruction.falls_through().then(|| instruction.next_bci());
        }
        targets.extend(next);
        targets.sort_unstable_by(|one, other| other.cmp(one));
        targets.dedup();
        targets.into_iter().map(|bci| self.block(bci)).collect()
    }

    /// Reverse postorder. Gives the edges that close loops, as header and latch.
    fn find_order(&mut self, successors: &[SmallVec<[usize; 2]>]) -> Vec<(usize, usize)> {
        let (mut seen, mut open) = (vec![false; successors.len()], vec![false; successors.len()]);
        let (mut path, mut back_edges) = (vec![(0, 0)], Vec::new());
        (seen[0], open[0]) = (true, true);
        while let Some((block, taken)) = path.pop() {
            let Some(&next) = successors[block].get(taken) else {
                open[block] = false;
                self.order.push(block);
                continue;
            };
            path.push((block, taken + 1));
            if open[next] {
                back_edges.push((next, block));
            } else if !seen[next] {
                (seen[next], open[next]) = (true, true);
                path.push((next, 0));
            }
        }
        self.order.reverse();
        back_edges
    }

    fn find_loops(&mut self, successors: &[SmallVec<[usize; 2]>], back_edges: Vec<(usize, usize)>) -> Result<()> {
        if back_edges.is_empty() {
            return Ok(());
        }
        let mut predecessors = vec![Vec::new(); successors.len()];
        for &block in &self.order {
            successors[block].iter().for_each(|&next| predecessors[next].push(block));
        }
        for &header in &self.order {
            let mut pending: Vec<usize> =
                back_edges.iter().filter(|edge| edge.0 == header).map(|edge| edge.1).collect();
            if pending.is_empty() {
                continue;
            }
            let (mut members, mut assigned) = (vec![false; successors.len()], vec![false; self.code.max_locals.into()]);
            members[header] = true;
            while let Some(block) = pending.pop() {
                if !std::mem::replace(&mut members[block], true) {
                    if block == 0 {
                        return Err(Bailout("a loop has several entries"));
                    }
                    pending.extend(&predecessors[block]);
                }
            }
            for instruction in
                (0..members.len()).filter(|&block| members[block]).flat_map(|block| self.instructions(block))
            {
                if let Some((ISTORE..=ASTORE | IINC, local)) = instruction.local() {
                    assigned[usize::from(local)] = true;
                }
            }
            self.loops.push(BytecodeLoop { header, members, assigned });
        }
        Ok(())
    }
}

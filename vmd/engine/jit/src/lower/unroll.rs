//! Runs short loops several iterations at a time, with one poll and one jump back for them all.
//!
//! As with vectors, a second loop is put before the real one. It has no way out of its own. Where an iteration would
//! leave, nothing that it has done can be seen yet, so the real loop starts that iteration afresh. A counted loop is
//! tested once for all copies, and the real loop runs the last few iterations.

use super::{Lowerer, Values};
use crate::ir::*;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};

/// How many copies there are of a loop with up to this many nodes.
const COPIES: [(usize, usize); 3] = [(8, 8), (24, 4), (48, 2)];
/// A loop that usually ends within a few dozen iterations would spend them changing from one loop to the other.
const MAX_LEAVING: f32 = 0.03;

/// A loop that goes on while `counter` is in `relation` to `limit`.
struct Count {
    /// The position among the header's phis.
    counter: usize,
    relation: IntCC,
    limit: Value,
    step: i64,
    body: Block,
}

struct Plan {
    blocks: Vec<Block>,
    exits: Vec<Block>,
    copies: usize,
    count: Option<Count>,
}

fn has_effect(op: Op) -> bool {
    op.is_safepoint() || op.clobbers().is_some() || matches!(op, Op::Unlock | Op::Leaf(_))
}

impl Count {
    fn of(graph: &Graph, found: &Loop) -> Option<Count> {
        let header = &graph[found.header];
        let End::Branch { condition, targets: [yes, no], .. } = header.end else { return None };
        let (stays, body) = match (found.members.contains(yes), found.members.contains(no)) {
            (true, false) => (condition, yes),
            (false, true) => (condition.negated(), no),
            _ => return None,
        };
        let stays = if header.phis.contains(&stays.left) { stays } else { stays.mirrored() };
        let (counter, phi) = (header.phis.iter().position(|&phi| phi == stays.left)?, &graph[stays.left]);
        let step = match *graph.args_of(phi.args[1], Op::Binary(Binary::Add))? {
            [before, step] if before == stays.left => graph.constant(step)?,
            _ => return None,
        };
        let relation = match (stays.test.relation, step > 0) {
            (Relation::Lt, true) => IntCC::SignedLessThan,
            (Relation::Le, true) => IntCC::SignedLessThanOrEqual,
            (Relation::Gt, false) => IntCC::SignedGreaterThan,
            (Relation::Ge, false) => IntCC::SignedGreaterThanOrEqual,
            _ => return None,
        };
        let is_regular = phi.kind == Kind::Int && phi.args[1..].iter().all(|&next| next == phi.args[1]);
        let limit_varies = header.phis.contains(&stays.right) || header.nodes.contains(&stays.right);
        (is_regular && !limit_varies).then_some(Count { counter, relation, limit: stays.right, step, body })
    }
}

impl Plan {
    fn of(graph: &Graph, found: &Loop) -> Option<Plan> {
        let size: usize = found.blocks.iter().map(|&block| graph[block].nodes.len() + 1).sum();
        let &(_, copies) = COPIES.iter().find(|(nodes, _)| size <= *nodes)?;
        let (mut exits, mut after_effect, mut leaving) = (Vec::new(), EntitySet::new(), 0.0);
        for &block in &found.blocks {
            let data = &graph[block];
            let ops = || data.nodes.iter().map(|&value| graph[value].op);
            let is_inner_loop = block != found.header && graph.is_loop_header(block);
            if is_inner_loop || ops().any(|op| matches!(op, Op::Call(_) | Op::Runtime(_) | Op::Lock)) {
                return None;
            }
            let follows_effect = block != found.header && data.predecessors.iter().any(|&at| after_effect.contains(at));
            if follows_effect || ops().any(has_effect) {
                after_effect.insert(block);
            }
            for &exit in data.end.successors().iter().filter(|&&next| !found.members.contains(next)) {
                let End::Branch { likelihood, targets, .. } = data.end else { return None };
                leaving += if exit == targets[0] { likelihood } else { 1.0 - likelihood };
                exits.push(Some(exit).filter(|_| !after_effect.contains(block))?);
            }
        }
        let count = Count::of(graph, found);
        let copies = if count.is_some() { copies } else { copies.min(4) };
        (leaving <= MAX_LEAVING).then(|| Plan { blocks: found.blocks.clone(), exits, copies, count })
    }
}

impl Lowerer<'_> {
    /// Runs most of the loop at `header`, if that pays, and advances `arguments`, those of a jump to it.
    pub(super) fn unroll(&mut self, header: Block, arguments: &mut Values) {
        let Some(plan) = self.loops.headed_by(header).and_then(|found| Plan::of(self.graph, found)) else { return };
        // In 64 bits, where this cannot wrap.
        let bound = plan.count.as_ref().map(|count| {
            let limit = self.value(count.limit);
            let limit = self.out.ins().sextend(types::I64, limit);
            (count, self.out.ins().iadd_imm_s(limit, -count.step * (plan.copies as i64 - 1)))
        });
        let (was_cold, top, done) = (self.cold, self.new_block(), self.new_block());
        self.jump(top, arguments);
        let mut start = top;
        for copy in 0..plan.copies {
            let is_last = copy + 1 == plan.copies;
            let next = if is_last { top } else { self.new_block() };
            self.blocks[header] = Some(start);
            self.enter(header);
            let afresh = Values::from_slice(self.out.func.dfg.block_params(start));
            // Instruction selection would otherwise merge the steps of two copies, and do worse.
            let graph = self.graph;
            for &phi in graph[header].phis.iter().filter(|&&phi| graph[phi].kind == Kind::Int && copy > 0) {
                self.values[phi] = self.values[phi].map(|number| self.cast(types::I32, number));
            }
            let mut ways_out = Vec::new();
            if let Some((count, bound)) = bound.filter(|_| copy == 0) {
                let counter = self.out.ins().sextend(types::I64, afresh[count.counter]);
                let is_near_end = self.out.ins().icmp(count.relation.complement(), counter, bound);
                ways_out.push(self.side_exit(is_near_end));
            }
            self.blocks[header] = Some(next);
            self.copy_blocks(&plan, is_last, &mut ways_out);
            for way_out in ways_out {
                self.switch_to(way_out, true);
                self.jump(done, &afresh);
            }
            start = next;
        }
        self.blocks[header] = None;
        self.cold = was_cold;
        self.switch_to(done, was_cold);
        for argument in arguments {
            *argument = self.parameter(self.out.func.dfg.value_type(*argument));
        }
    }

    /// Lowers one iteration, whose header has been entered. Its exits lead to blocks that are still empty.
    fn copy_blocks(&mut self, plan: &Plan, polls: bool, ways_out: &mut Vec<clif::Block>) {
        let (graph, header) = (self.graph, plan.blocks[0]);
        for &block in &plan.blocks {
            if block != header {
                self.enter(block);
            }
            let nodes = graph[block].nodes.iter().filter(|&&value| polls || graph[value].op != Op::Poll);
            nodes.for_each(|&value| self.lower_node(value));
            self.set_origin(graph[block].end_origin);
            match &plan.count {
                Some(count) if block == header => self.leave(&End::Jump(count.body)),
                _ => self.leave(&graph[block].end),
            }
        }
        ways_out.extend(plan.exits.iter().filter_map(|&exit| self.blocks[exit].take()));
        plan.blocks[1..].iter().for_each(|&block| self.blocks[block] = None);
    }
}

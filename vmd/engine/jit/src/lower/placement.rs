//! Decides which values live in the frame, and which are left to the register allocator.
//!
//! A value that is left to the allocator costs a store in every slow path and exit that it is live at, and a reference
//! a load and a block parameter too. In a large method that is half of the code. So a long-lived value gets a *home*: a
//! slot that is written once where the value is made, and read where it is used. Sites then only name the slot.

use super::COLD;
use super::liveness::Liveness;
use crate::ir::*;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

/// A value that is live at this many sites gets a home.
const MANY_SITES: u32 = 8;
/// A call that is this frequent, relative to a value or a loop, would make the allocator spill anyway.
const USUAL_CALL: f32 = 0.3;
/// A larger loop has more values than there are registers.
const TIGHT_LOOP_NODES: usize = 200;

#[derive(Default)]
pub struct Placement {
    /// Values that are never live at the same time share a slot.
    pub homes: SecondaryMap<Value, Option<u32>>,
    pub slots: u32,
    /// For each safepoint, the references that are used after it.
    pub across: FxHashMap<Value, Vec<Value>>,
    /// References without a home that some slow path stores and loads again.
    reloaded: EntitySet<Value>,
    /// For each block, those of them that are live on entry, without its own phis.
    pub carried: SecondaryMap<Block, Args>,
}

fn is_call(op: Op) -> bool {
    matches!(op, Op::Call(_) | Op::Runtime(_))
}

/// The values that small loops without a usual call make or compute with. Those are worth a register.
fn used_in_tight_loops(graph: &Graph, loops: &Loops) -> EntitySet<Value> {
    let mut used = EntitySet::new();
    for found in &loops.0 {
        let blocks = |share: f32| {
            let least = share * graph[found.header].frequency;
            found.blocks.iter().map(|&block| &graph[block]).filter(move |block| block.frequency >= least)
        };
        let has_call = blocks(USUAL_CALL).flat_map(|block| &block.nodes).any(|&value| is_call(graph[value].op));
        if has_call || blocks(COLD).map(|block| block.nodes.len()).sum::<usize>() > TIGHT_LOOP_NODES {
            continue;
        }
        for block in blocks(COLD) {
            let operands = block.nodes.iter().flat_map(|&value| &graph[value].args);
            used.extend(block.phis.iter().chain(&block.nodes).chain(operands).copied().chain(block.end.args()));
        }
    }
    used
}

impl Placement {
    pub fn of(graph: &Graph, loops: &Loops) -> Placement {
        let (mut placement, mut liveness) = (Placement::default(), Liveness::of(graph));
        let long_lived = placement.survey(graph, &mut liveness);
        if !long_lived.is_empty() {
            let in_registers = used_in_tight_loops(graph, loops);
            let mut homed = EntitySet::new();
            homed.extend(long_lived.into_iter().filter(|&value| !in_registers.contains(value)));
            placement.assign_homes(&homed, &mut liveness);
        }
        for (_, live) in placement.across.iter().filter(|(site, _)| !is_call(graph[**site].op)) {
            let homeless = live.iter().filter(|&&value| placement.homes[value].is_none());
            homeless.for_each(|&value| _ = placement.reloaded.insert(value));
        }
        for block in graph.blocks.keys() {
            let carried = liveness.at_entry(block).filter(|&value| placement.reloaded.contains(value)).collect();
            placement.carried[block] = carried;
        }
        placement
    }

    /// Fills `across`, and finds the values that a home would pay for.
    fn survey(&mut self, graph: &Graph, liveness: &mut Liveness) -> Vec<Value> {
        #[derive(Clone, Copy, Default)]
        struct Crossed {
            sites: u32,
            call_frequency: f32,
        }
        let mut crossed = SecondaryMap::<Value, Crossed>::with_capacity(graph.nodes.len());
        let mut frequencies = Vec::new();
        liveness.visit(|liveness, block, value, live| {
            let (node, frequency) = (&graph[value], graph[block].frequency);
            frequencies.push((value, frequency));
            let mut cross = |held: Value| {
                crossed[held].sites += 1;
                if is_call(node.op) {
                    crossed[held].call_frequency = crossed[held].call_frequency.max(frequency);
                }
            };
            node.state.into_iter().flat_map(|state| graph.state_values(state)).for_each(&mut cross);
            if node.op.is_safepoint() {
                let references: Vec<_> = liveness.members(live).filter(|&held| graph[held].kind == Kind::Ref).collect();
                references.iter().copied().for_each(cross);
                self.across.insert(value, references);
            }
        });
        let pays = |&(value, frequency): &(Value, f32)| {
            crossed[value].sites >= MANY_SITES || crossed[value].call_frequency > USUAL_CALL * frequency
        };
        frequencies.into_iter().filter(pays).map(|(value, _)| value).collect()
    }

    /// Whatever is live where a value is made was made before it, so one pass in that order finds each a free slot.
    fn assign_homes(&mut self, homed: &EntitySet<Value>, liveness: &mut Liveness) {
        let (mut neighbours, mut definitions) = (Vec::new(), Vec::new());
        liveness.visit(|liveness, _, value, live| {
            if homed.contains(value) {
                let first = neighbours.len();
                neighbours.extend(liveness.members(live).filter(|&other| homed.contains(other)));
                definitions.push((value, first..neighbours.len()));
            }
        });
        let mut taken_beside = Vec::new();
        for (value, range) in definitions.into_iter().rev() {
            for &other in &neighbours[range] {
                taken_beside[self.homes[other].expect("it was made earlier") as usize] = value;
            }
            let slot = taken_beside.iter().position(|&beside| beside != value).unwrap_or_else(|| {
                taken_beside.push(value);
                taken_beside.len() - 1
            });
            self.homes[value] = Some(slot as u32);
        }
        self.slots = taken_beside.len() as u32;
    }
}

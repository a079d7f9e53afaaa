//! Removes what has no effect: phis of one value, unused nodes, and states that nothing can resume.

use crate::ir::*;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};

pub fn tidy(graph: &mut Graph) {
    remove_trivial_phis(graph);
    remove_unused(graph);
}

fn remove_trivial_phis(graph: &mut Graph) {
    let mut replaced: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    let resolve = |replaced: &SecondaryMap<Value, Option<Value>>, value| {
        std::iter::successors(Some(value), |&value| replaced[value]).last().unwrap_or(value)
    };
    let (mut changed, mut any) = (true, false);
    while std::mem::take(&mut changed) {
        for block in graph.blocks.values_mut() {
            block.phis.retain(|&phi| {
                let mut others =
                    graph.nodes[phi].args.iter().map(|&arg| resolve(&replaced, arg)).filter(|&arg| arg != phi);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                replaced[phi] = only;
                changed |= only.is_some();
                only.is_none()
            });
        }
        any |= changed;
    }
    if !any {
        return;
    }
    let update = |value: &mut Value| *value = resolve(&replaced, *value);
    graph.nodes.values_mut().flat_map(|node| &mut node.args).for_each(update);
    graph.frames.values_mut().flat_map(|frame| &mut frame.values).for_each(update);
    let objects = graph.states.values_mut().flat_map(|state| &mut state.objects);
    objects.flat_map(|object| &mut object.fields).for_each(|field| update(&mut field.2));
    for block in graph.blocks.values_mut() {
        match &mut block.end {
            End::Branch { condition, .. } => [&mut condition.left, &mut condition.right].into_iter().for_each(update),
            End::Switch { key: value, .. } | End::Return(Some(value)) => update(value),
            _ => {}
        }
    }
}

fn remove_unused(graph: &mut Graph) {
    let mut pending: Vec<Value> =
        graph.scheduled().filter(|(_, node)| !node.op.is_removable()).map(|at| at.0).collect();
    pending.extend(graph.blocks.values().flat_map(|block| block.end.args()));
    let (mut used, mut seen_states) = (EntitySet::with_capacity(graph.nodes.len()), EntitySet::new());
    while let Some(value) = pending.pop() {
        if used.insert(value) {
            pending.extend(&graph[value].args);
            if let Some(state) = graph[value].state.filter(|&state| seen_states.insert(state)) {
                pending.extend(graph.state_values(state));
            }
        }
    }
    for block in graph.blocks.values_mut() {
        block.phis.retain(|&phi| used.contains(phi));
        block.nodes.retain(|&node| used.contains(node));
    }
}

/// Keeps a lock that would be taken again before anything could wait, throw or leave compiled code.
pub fn coarsen_locks(graph: &mut Graph) {
    for block in graph.blocks.values_mut() {
        let (mut released, mut needless): (Option<Value>, Vec<Value>) = (None, Vec::new());
        for &value in &block.nodes {
            let node = &graph.nodes[value];
            released = match (node.op, released) {
                (Op::Lock, Some(unlock)) if graph.nodes[unlock].args[0] == node.args[0] => {
                    needless.extend([unlock, value]);
                    None
                }
                (Op::Unlock, _) => Some(value),
                (op, _) if op.is_pure() => released,
                (Op::Load(access), _) if access.is_movable() => released,
                _ => None,
            };
        }
        block.nodes.retain(|value| !needless.contains(value));
    }
}

/// In code that is never invalidated, a safepoint that no handler or lock covers needs only its position.
pub fn drop_needless_states(graph: &mut Graph, may_be_invalidated: bool) {
    for block in graph.blocks.values_mut() {
        block.nodes.retain(|&node| !matches!(graph.nodes[node].op, Op::LoopEntry(..)));
    }
    if may_be_invalidated {
        return;
    }
    let needless = |node: &Node| node.state.filter(|&state| node.op.is_safepoint() && !graph.states[state].guarded);
    let sites: Vec<_> = graph.scheduled().filter_map(|(value, node)| Some((value, needless(node)?))).collect();
    let mut positions = SecondaryMap::new();
    for (value, state) in sites {
        let frame = position_of(graph, graph.states[state].frame, &mut positions);
        graph[value].state = Some(graph.states.push(State { frame, objects: Vec::new(), guarded: false }));
    }
}

fn position_of(graph: &mut Graph, frame: FrameId, made: &mut SecondaryMap<FrameId, Option<FrameId>>) -> FrameId {
    if let Some(position) = made[frame] {
        return position;
    }
    let Frame { caller, method, bci, .. } = graph.frames[frame];
    let caller = caller.map(|caller| position_of(graph, caller, made));
    *made[frame].insert(graph.frames.push(Frame { caller, method, bci, values: Vec::new(), locals: 0, stack: 0 }))
}

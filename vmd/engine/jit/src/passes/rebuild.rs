//! Copies a graph through the emitter, which simplifies it again. On the way, the fields of removable objects become
//! SSA values, and branches that only choose between values become selects.

use super::escape::Removable;
use crate::emit::{Constants, Emitter, Path};
use crate::ir::*;
use cranelift_codegen::entity::SecondaryMap;

/// A branch that goes each way at least this often is cheaper as a select than mispredicted.
const UNPREDICTABLE: f32 = 0.15;
/// Both ways of such a branch may have this much work between them.
const MAX_SPECULATED_NODES: usize = 4;

/// A way into a block.
struct Edge {
    path: Path,
    inputs: Args,
    variables: Vec<Value>,
}

struct Rebuilder<'a> {
    old: &'a Graph,
    removable: &'a Removable,
    new: Emitter<'a>,
    values: SecondaryMap<Value, Option<Value>>,
    frames: SecondaryMap<FrameId, Option<FrameId>>,
    states: SecondaryMap<StateId, Option<StateId>>,
    edges: Vec<Vec<Edge>>,
    /// For each loop header, its copy and the variables that have phis there.
    headers: SecondaryMap<Block, Option<(Block, Vec<usize>)>>,
    /// The fields of removed objects on the current path; `NONE` before the allocation.
    variables: Vec<Value>,
}

pub fn rebuild(old: &Graph, removable: &Removable, constants: &mut Constants) -> Graph {
    let mut rebuilder = Rebuilder {
        old,
        removable,
        new: Emitter::new(constants),
        values: SecondaryMap::with_capacity(old.nodes.len()),
        frames: SecondaryMap::new(),
        states: SecondaryMap::new(),
        edges: old.blocks.keys().map(|_| Vec::new()).collect(),
        headers: SecondaryMap::new(),
        variables: vec![Value::NONE; removable.variables],
    };
    rebuilder.new.graph.inlinings.clone_from(&old.inlinings);
    let loops = Loops::of(old);
    for (block, data) in &old.blocks {
        if block == Block::ENTRY || rebuilder.enter(block, loops.headed_by(block)) {
            data.nodes.iter().for_each(|&value| rebuilder.copy_node(value));
            rebuilder.leave(block);
        }
    }
    rebuilder.new.graph
}

impl Rebuilder<'_> {
    fn value(&mut self, old: Value) -> Value {
        if old == Value::NONE {
            return old;
        }
        *self.values[old].get_or_insert_with(|| {
            assert!(self.old[old].op.floats(), "{old} is used before it is defined");
            self.new.emit(self.old[old].clone())
        })
    }

    fn condition(&mut self, old: Condition) -> Condition {
        Condition { test: old.test, left: self.value(old.left), right: self.value(old.right) }
    }

    /// False if the block can no longer be reached.
    fn enter(&mut self, block: Block, heads: Option<&Loop>) -> bool {
        let edges = std::mem::take(&mut self.edges[block.as_u32() as usize]);
        if edges.is_empty() {
            return false;
        }
        let (paths, carried): (Vec<_>, Vec<_>) =
            edges.into_iter().map(|at| (at.path, (at.inputs, at.variables))).unzip();
        self.new.merge(paths);
        for index in 0..self.variables.len() {
            self.variables[index] = self.new.phi(&carried.iter().map(|edge| edge.1[index]).collect::<Args>());
        }
        let header = heads.map(|found| self.new.begin_loop(&found.effects, self.old[block].frequency));
        for (index, &phi) in self.old[block].phis.iter().enumerate() {
            let copy = match header {
                Some(_) => self.new.loop_phi(carried[0].0[index], self.old[phi].ty),
                None => self.new.phi(&carried.iter().map(|edge| edge.0[index]).collect::<Args>()),
            };
            self.values[phi] = Some(copy);
        }
        if let Some((header, found)) = header.zip(heads) {
            let varying = self.variables_written_in(found);
            for &index in &varying {
                self.variables[index] = self.new.loop_phi(self.variables[index], RefType::UNKNOWN);
            }
            self.headers[block] = Some((header, varying));
        }
        true
    }

    /// Those of objects made before the loop.
    fn variables_written_in(&self, found: &Loop) -> Vec<usize> {
        let nodes = found.blocks.iter().flat_map(|&block| &self.old[block].nodes).map(|&value| &self.old[value]);
        let written = nodes.filter_map(|node| match node.op {
            Op::Store(access) => self.removable.variable(self.old, access, &node.args),
            _ => None,
        });
        let mut written: Vec<usize> = written.filter(|&index| self.variables[index] != Value::NONE).collect();
        written.sort_unstable();
        written.dedup();
        written
    }

    fn copy_node(&mut self, value: Value) {
        if !self.new.is_dead() {
            self.new.origin = self.old[value].origin;
            self.values[value] = Some(self.replace_scalars(value).unwrap_or_else(|| {
                let old = &self.old[value];
                let args = old.args.iter().map(|&arg| self.value(arg)).collect();
                let state = old.state.map(|state| self.state(state));
                self.new.emit(Node { args, state, ..*old })
            }));
        }
    }

    /// Handles a node that makes or uses a removed object.
    fn replace_scalars(&mut self, value: Value) -> Option<Value> {
        let node = &self.old[value];
        match node.op {
            Op::New(class) | Op::NewArray(class) => {
                for &(_, stored, variable) in &self.removable.objects.get(&value)?.fields {
                    self.variables[variable] = self.new.constant(Kind::of(stored), 0);
                }
                Some(self.new.op(Op::Virtual(class), Kind::Ref, &[]))
            }
            Op::Load(access) => Some(self.variables[self.removable.variable(self.old, access, &node.args)?]),
            Op::Store(access) => {
                let variable = self.removable.variable(self.old, access, &node.args)?;
                self.variables[variable] = self.value(node.args[node.args.len() - 1]);
                Some(Value::NONE)
            }
            Op::Lock | Op::Unlock => self.removable.objects.contains_key(&node.args[0]).then_some(Value::NONE),
            _ => None,
        }
    }

    fn frame(&mut self, old: FrameId) -> FrameId {
        if let Some(copy) = self.frames[old] {
            return copy;
        }
        let frame = &self.old.frames[old];
        let values = frame.values.iter().map(|&value| self.value(value)).collect();
        let copy = Frame { caller: frame.caller.map(|caller| self.frame(caller)), values, ..*frame };
        *self.frames[old].insert(self.new.graph.frames.push(copy))
    }

    /// One copy serves all users, because the parser never carries a state past a store to an object in it.
    fn state(&mut self, old: StateId) -> StateId {
        if let Some(copy) = self.states[old] {
            return copy;
        }
        let (graph, state) = (self.old, &self.old.states[old]);
        let mut objects = state.objects.clone();
        for object in &mut objects {
            object.identity = self.value(object.identity);
            object.fields.iter_mut().for_each(|field| field.2 = self.value(field.2));
        }
        for value in graph.state_values(old).take_while(|_| !self.removable.is_empty()) {
            let Some((removed, identity)) = self.removable.objects.get(&value).zip(self.values[value]) else {
                continue;
            };
            if objects.iter().all(|object| object.identity != identity) {
                let fields = removed.fields.iter().map(|&(offset, stored, at)| (offset, stored, self.variables[at]));
                objects.push(VirtualObject { identity, length: removed.length, fields: fields.collect() });
            }
        }
        let copy = State { frame: self.frame(state.frame), objects, guarded: state.guarded };
        *self.states[old].insert(self.new.graph.states.push(copy))
    }

    fn inputs(&mut self, from: Block, to: Block) -> Args {
        self.old.phi_inputs(from, to).map(|input| self.value(input)).collect()
    }

    fn add_edge(&mut self, path: Option<Path>, to: Block, inputs: Args) {
        let edge = path.map(|path| Edge { path, inputs, variables: self.variables.clone() });
        self.edges[to.as_u32() as usize].extend(edge);
    }

    fn fan_out(&mut self, paths: impl IntoIterator<Item = Option<Path>>, targets: &[Block]) {
        let paths: Vec<_> = paths.into_iter().collect();
        let forks = paths.iter().flatten().count() > 1;
        for (path, &target) in paths.into_iter().zip(targets) {
            if let Some(path) = path.as_ref().filter(|_| forks) {
                self.new.set_frequency(path, self.old[target].frequency);
            }
            self.add_edge(path, target, Args::new());
        }
    }

    fn leave(&mut self, block: Block) {
        if self.new.is_dead() {
            return;
        }
        self.new.origin = self.old[block].end_origin;
        match self.old[block].end {
            End::Unreachable => self.new.finish(End::Unreachable),
            End::Return(value) => {
                let value = value.map(|value| self.value(value));
                self.new.finish(End::Return(value));
            }
            End::Jump(target) => {
                let mut inputs = self.inputs(block, target);
                if let Some((header, varying)) = &self.headers[target] {
                    inputs.extend(varying.iter().map(|&index| self.variables[index]));
                    self.new.back_edge(*header, &inputs);
                } else {
                    let path = self.new.suspend();
                    self.add_edge(path, target, inputs);
                }
            }
            End::Branch { condition, likelihood, targets } => {
                let condition = self.condition(condition);
                if !self.convert_to_selects(condition, likelihood, targets) {
                    let paths = self.new.branch(condition, likelihood);
                    self.fan_out(paths, &targets);
                }
            }
            End::Switch { key, ref cases, ref targets } => {
                let key = self.value(key);
                let paths = self.new.switch(key, cases.clone(), targets.len());
                self.fan_out(paths, targets);
            }
            End::Catch(targets) => {
                let handler = self.new.catch();
                let normal = self.new.suspend();
                self.fan_out([normal, handler], &targets);
            }
        }
    }

    fn convert_to_selects(&mut self, condition: Condition, likelihood: f32, arms: [Block; 2]) -> bool {
        let old = self.old;
        let (&End::Jump(join), &End::Jump(other)) = (&old[arms[0]].end, &old[arms[1]].end) else { return false };
        if join != other || old.is_loop_header(join) {
            return false;
        }
        let is_cheap = |&value: &Value| {
            use Binary::*;
            let node = &old[value];
            match node.op {
                _ if node.kind.is_float() => false,
                Op::Binary(Div) => old.constant(node.args[1]).is_some_and(|by| by > 0 && by.count_ones() == 1),
                Op::Binary(op) => op != Rem,
                Op::Unary(op) => op == Unary::Negate || op == Unary::Convert && !old[node.args[0]].kind.is_float(),
                op => matches!(op, Op::Select(_)) && !old[node.args[0]].kind.is_float(),
            }
        };
        let work: Args = arms.iter().flat_map(|&arm| &old[arm].nodes).copied().collect();
        let pairs = || old.phi_inputs(arms[0], join).zip(old.phi_inputs(arms[1], join));
        let choices: Args = pairs().filter(|(yes, no)| yes != no).flat_map(|(yes, no)| [yes, no]).collect();
        let predictable = likelihood.min(1.0 - likelihood) < UNPREDICTABLE;
        if work.len() > MAX_SPECULATED_NODES
            || choices.len() > 4
            || !work.iter().all(is_cheap)
            || choices.iter().any(|&value| !matches!(old[value].kind, Kind::Int | Kind::Long))
            || predictable && !choices.iter().all(|&value| old.constant(value).is_some())
        {
            return false;
        }
        work.iter().for_each(|&value| self.copy_node(value));
        let (yes, no) = (self.inputs(arms[0], join), self.inputs(arms[1], join));
        let inputs = yes.into_iter().zip(no).map(|(yes, no)| self.new.select(condition, yes, no)).collect();
        let path = self.new.suspend();
        self.add_edge(path, join, inputs);
        true
    }
}

//! Builds a graph, and simplifies each node as it is added.
//!
//! Constant folding, value numbering, and the removal of repeated checks and loads all happen here. The parser feeds
//! it first; passes then copy one graph into the next through it, so that each profits from what the last one found.

mod conditions;
mod constants;
mod fold;
mod memory;

pub use constants::Constants;

use crate::ir::*;
use memory::Known;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vmd_runtime::ClassRef;

/// Each entry holds in the blocks that its block dominates.
type Scoped<T> = SmallVec<[(Block, T); 2]>;

/// A block that is still open, and what memory is known to hold at its end.
#[derive(Clone)]
pub struct Path {
    block: Block,
    memory: Vec<Known>,
}

pub struct Emitter<'a> {
    pub graph: Graph,
    pub constants: &'a mut Constants,
    /// Where the nodes that are added now come from.
    pub origin: Origin,
    /// `None` in dead code, where nodes are dropped and their results are zero.
    current: Option<Path>,
    floating: FxHashMap<(Op, Kind), Value>,
    numbered: FxHashMap<(Op, Kind, Args), Scoped<Value>>,
    /// Each condition holds in the blocks that these dominate.
    proven: FxHashMap<Condition, SmallVec<[Block; 2]>>,
    facts: FxHashMap<Value, Scoped<RefType>>,
}

impl<'a> Emitter<'a> {
    pub fn new(constants: &'a mut Constants) -> Emitter<'a> {
        let (origin, floating, numbered, proven, facts) = Default::default();
        let mut emitter =
            Emitter { graph: Graph::default(), constants, origin, current: None, floating, numbered, proven, facts };
        let block = emitter.new_block(&[], 1.0);
        emitter.current = Some(Path { block, memory: Vec::new() });
        emitter
    }

    pub fn is_dead(&self) -> bool {
        self.current.is_none()
    }

    fn block(&self) -> Block {
        self.current.as_ref().map_or(Block::ENTRY, |path| path.block)
    }

    pub fn frequency(&self) -> f32 {
        self.graph[self.block()].frequency
    }

    pub fn set_frequency(&mut self, path: &Path, frequency: f32) {
        self.graph[path.block].frequency = frequency;
    }

    fn float(&mut self, node: Node) -> Value {
        *self.floating.entry((node.op, node.kind)).or_insert_with(|| self.graph.nodes.push(node))
    }

    pub fn constant(&mut self, kind: Kind, bits: i64) -> Value {
        let bits = if matches!(kind, Kind::Int | Kind::Float) { i64::from(bits as i32) } else { bits };
        self.float(Node::new(Op::Constant(bits), kind, &[]))
    }

    pub fn int(&mut self, value: i32) -> Value {
        self.constant(Kind::Int, value.into())
    }

    pub fn long(&mut self, value: i64) -> Value {
        self.constant(Kind::Long, value)
    }

    pub fn null(&mut self) -> Value {
        self.constant(Kind::Ref, 0)
    }

    pub fn class(&mut self, class: ClassRef) -> Value {
        self.constants.keep_loaded(class);
        self.constant(Kind::Int, vmd_runtime::metaspace::address(class).into())
    }

    pub fn kind(&self, value: Value) -> Kind {
        self.graph[value].kind
    }

    /// Adds a node, or finds a value that makes it needless.
    pub fn emit(&mut self, mut node: Node) -> Value {
        match node.op {
            Op::Virtual(_) => return self.graph.nodes.push(node),
            Op::Constant(_) | Op::Object(_) => {
                let (stable, value) = (node.ty.stable_dimensions, self.float(node));
                let known = &mut self.graph[value].ty.stable_dimensions;
                *known = stable.max(*known);
                return value;
            }
            _ if self.is_dead() => return self.constant(node.kind, 0),
            Op::Guard(test, failure) => return self.emit_guard(test, failure, node),
            Op::Load(access) => return self.emit_load(access, node),
            Op::Store(access) => return self.emit_store(access, node),
            _ => {}
        }
        if !node.op.is_pure() {
            return self.append(node);
        }
        if let Some(simpler) = self.fold(&mut node) {
            return simpler;
        }
        let (key, block) = ((node.op, node.kind, node.args.clone()), self.block());
        let mut earlier = self.numbered.get(&key).into_iter().flatten().rev();
        if let Some(&(_, value)) = earlier.find(|(home, _)| self.graph.dominates(*home, block)) {
            return value;
        }
        let value = self.append(node);
        self.numbered.entry(key).or_default().push((block, value));
        value
    }

    fn append(&mut self, node: Node) -> Value {
        let (op, block) = (node.op, self.block());
        let value = self.graph.nodes.push(Node { origin: self.origin, ..node });
        self.graph[block].nodes.push(value);
        if let Some(alias) = op.clobbers() {
            self.forget(alias, value);
        }
        if matches!(op, Op::Fail(_)) {
            self.current = None;
        }
        value
    }

    pub fn op(&mut self, op: Op, kind: Kind, args: &[Value]) -> Value {
        self.emit(Node::new(op, kind, args))
    }

    pub fn unary(&mut self, op: Unary, kind: Kind, value: Value) -> Value {
        self.op(Op::Unary(op), kind, &[value])
    }

    pub fn binary(&mut self, op: Binary, left: Value, right: Value) -> Value {
        self.op(Op::Binary(op), self.kind(left), &[left, right])
    }

    pub fn binary_with(&mut self, op: Binary, left: Value, right: i64) -> Value {
        let counts = matches!(op, Binary::Shl | Binary::Shr | Binary::Ushr | Binary::RotateLeft);
        let right = self.constant(if counts { Kind::Int } else { self.kind(left) }, right);
        self.binary(op, left, right)
    }

    pub fn select(&mut self, condition: Condition, yes: Value, no: Value) -> Value {
        let node = Node::new(Op::Select(condition.test), self.kind(yes), &[condition.left, condition.right, yes, no]);
        let ty = self.common_type([(self.block(), yes), (self.block(), no)]);
        self.emit(node.typed(ty))
    }

    /// 1 if the condition holds, else 0.
    pub fn boolean(&mut self, condition: Condition) -> Value {
        let (one, zero) = (self.int(1), self.int(0));
        self.select(condition, one, zero)
    }

    /// Compares with a constant of the value's kind.
    pub fn compare_with(&mut self, value: Value, relation: Relation, bits: i64) -> Condition {
        Condition::new(value, relation, self.constant(self.kind(value), bits))
    }

    fn new_block(&mut self, predecessors: &[Block], frequency: f32) -> Block {
        let dominator = predecessors.iter().copied().reduce(|a, b| self.graph.common_dominator(a, b));
        self.graph.blocks.push(BlockData {
            phis: Vec::new(),
            nodes: Vec::new(),
            end: End::Unreachable,
            end_origin: self.origin,
            predecessors: predecessors.into(),
            dominator: dominator.unwrap_or(Block::ENTRY),
            frequency,
        })
    }

    fn successor(&mut self, of: &Path, share: f32) -> Path {
        Path { block: self.new_block(&[of.block], self.graph[of.block].frequency * share), memory: of.memory.clone() }
    }

    /// Sets the current path aside.
    pub fn suspend(&mut self) -> Option<Path> {
        self.current.take().inspect(|path| self.graph[path.block].end_origin = self.origin)
    }

    pub fn resume(&mut self, path: Option<Path>) {
        debug_assert!(self.is_dead(), "{} was left open", self.block());
        self.current = path;
    }

    /// Ends the current path with a return, or with nothing after a node that never returns.
    pub fn finish(&mut self, end: End) {
        if let Some(path) = self.suspend() {
            self.graph[path.block].end = end;
        }
    }

    /// Ends the current path. Gives those on which the condition holds and fails, unless that cannot happen.
    pub fn branch(&mut self, condition: Condition, likelihood: f32) -> [Option<Path>; 2] {
        let decided = self.decide(condition);
        let Some(from) = self.suspend() else { return [None, None] };
        let condition = match decided {
            Ok(true) => return [Some(from), None],
            Ok(false) => return [None, Some(from)],
            Err(open) => open,
        };
        let (yes, no) = (self.successor(&from, likelihood), self.successor(&from, 1.0 - likelihood));
        self.graph[from.block].end = End::Branch { condition, likelihood, targets: [yes.block, no.block] };
        self.learn(yes.block, condition);
        self.learn(no.block, condition.negated());
        [Some(yes), Some(no)]
    }

    /// Ends the current path, and gives one for each of `count` targets. See [`End::Switch`].
    pub fn switch(&mut self, key: Value, cases: Vec<(i32, u32)>, count: usize) -> Vec<Option<Path>> {
        let mut paths = vec![None; count];
        let Some(from) = self.suspend() else { return paths };
        if let Some(key) = self.graph.constant(key) {
            let target = cases.iter().find(|case| i64::from(case.0) == key).map_or(0, |case| case.1);
            paths[target as usize] = Some(from);
            return paths;
        }
        paths.fill_with(|| Some(self.successor(&from, (2.0 / count as f32).min(1.0))));
        let targets = paths.iter().flatten().map(|path| path.block).collect();
        self.graph[from.block].end = End::Switch { key, cases, targets };
        paths
    }

    /// Gives the path on which the call just emitted throws. The current one goes on where it returns.
    pub fn catch(&mut self) -> Option<Path> {
        let from = self.suspend()?;
        let (normal, handler) = (self.successor(&from, 1.0), self.successor(&from, 0.001));
        self.graph[from.block].end = End::Catch([normal.block, handler.block]);
        self.current = Some(normal);
        Some(handler)
    }

    /// Goes on where all of `paths` meet. [`Emitter::phi`] then takes a value for each, in this order.
    pub fn merge(&mut self, mut paths: Vec<Path>) {
        if paths.len() < 2 {
            return self.resume(paths.pop());
        }
        let predecessors: SmallVec<[Block; 4]> = paths.iter().map(|path| path.block).collect();
        let block = self.new_block(&predecessors, predecessors.iter().map(|&from| self.graph[from].frequency).sum());
        for &from in &predecessors {
            self.graph[from].end = End::Jump(block);
        }
        let mut memory = paths.swap_remove(0).memory;
        memory.retain(|known| paths.iter().all(|path| path.memory.contains(known)));
        self.resume(Some(Path { block, memory }));
    }

    pub fn phi(&mut self, inputs: &[Value]) -> Value {
        if inputs.iter().all(|&input| input == inputs[0]) {
            return inputs[0];
        } else if inputs.iter().any(|&input| input == Value::NONE || self.kind(input) != self.kind(inputs[0])) {
            return Value::NONE;
        }
        let block = self.block();
        if let Some(&same) = self.graph[block].phis.iter().find(|&&phi| self.graph[phi].args[..] == *inputs) {
            return same;
        }
        let ty = self.common_type(self.graph[block].predecessors.iter().copied().zip(inputs.iter().copied()));
        let phi = self.graph.nodes.push(Node::new(Op::Phi, self.kind(inputs[0]), inputs).typed(ty));
        self.graph[block].phis.push(phi);
        phi
    }

    /// Goes on in a new loop header.
    pub fn begin_loop(&mut self, effects: &Effects, frequency: f32) -> Block {
        let mut path = self.suspend().expect("a loop is entered");
        let header = self.new_block(&[path.block], frequency);
        self.graph[path.block].end = End::Jump(header);
        path.memory.retain(|known| effects.spare(&known.access));
        self.current = Some(Path { block: header, ..path });
        header
    }

    pub fn loop_phi(&mut self, initial: Value, ty: RefType) -> Value {
        let (header, phi) = (self.block(), Node::new(Op::Phi, self.kind(initial), &[initial]).typed(ty));
        let phi = self.graph.nodes.push(phi);
        self.graph[header].phis.push(phi);
        phi
    }

    /// Ends the current path with a jump back. `inputs` are for the header's phis, in order.
    pub fn back_edge(&mut self, header: Block, inputs: &[Value]) {
        let Some(path) = self.suspend() else { return };
        self.graph[path.block].end = End::Jump(header);
        self.graph[header].predecessors.push(path.block);
        for (index, &input) in inputs.iter().enumerate() {
            let phi = self.graph[header].phis[index];
            self.graph[phi].args.push(input);
        }
    }
}

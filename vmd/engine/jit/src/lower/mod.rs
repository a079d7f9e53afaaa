//! Lowers a graph to Cranelift's IR, and turns the result into code and tables for the runtime.
//!
//! Cranelift only selects instructions and allocates registers. Its optimiser stays off: the graph is optimised
//! already, and an address computed from a reference must never move across a safepoint.
//!
//! Java methods use the `Winch` convention, which saves no registers, so a frame's values are all in that frame. The
//! first argument is the method's address; all others, and the result, travel as integer bits.

mod arithmetic;
mod finish;
mod labels;
mod liveness;
mod memory;
mod placement;
mod sites;
mod unroll;
mod vector;

use crate::ir::*;
use crate::{Bailout, Result, arch};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, MemFlagsData, Type, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use labels::Label;
pub use labels::MAX_INLININGS;
use placement::Placement;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vmd_runtime::compiled::{Assembly, Unit};
use vmd_runtime::metaspace;

const MEMORY: MemFlagsData = MemFlagsData::trusted();
/// Ends blocks that control never leaves.
const UNREACHABLE: clif::TrapCode = clif::TrapCode::unwrap_user(1);
/// A block that runs less often than this, relative to its loop or method, is moved out of line.
const COLD: f32 = 0.04;

type Values = SmallVec<[clif::Value; 8]>;
type AtHand = Vec<(Value, clif::Value)>;

pub struct Backend {
    isa: OwnedTargetIsa,
    context: cranelift_codegen::Context,
}

impl Backend {
    pub fn new() -> Result<Backend> {
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "none"),
            ("enable_verifier", "false"),
            ("enable_pinned_reg", "true"),
            ("preserve_frame_pointers", "true"),
            ("unwind_info", "false"),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let isa = cranelift_native::builder().ok().and_then(|isa| isa.finish(settings::Flags::new(flags)).ok());
        Ok(Backend { isa: isa.ok_or(Bailout("unsupported processor"))?, context: cranelift_codegen::Context::new() })
    }

    /// With `counts`, the code counts the method's countdown down.
    pub fn compile(&mut self, graph: &Graph, unit: Unit, counts: bool) -> Result<Assembly> {
        let (method, result) = (unit.method, Kind::of(unit.method.return_type));
        let mut assembly = Assembly::default();
        self.context.clear();
        if unit.loop_bci.is_some() {
            self.context.func.signature = java_signature([Kind::Long].into_iter(), result);
        } else {
            self.context.func.signature = java_signature(method.argument_types().map(Kind::of), result);
            arch::add_prologue(&mut assembly, counts.then(|| metaspace::address(&method.compilation.countdown)));
        }
        assembly.tables.positions.inlinings.clone_from(&graph.inlinings);
        let tables = Lowerer::new(graph, &mut self.context.func).run();
        let compiled = self.context.compile(&*self.isa, &mut ControlPlane::default());
        finish::assemble(compiled.map_err(|_| Bailout("code generation failed"))?, tables, assembly)
    }
}

fn type_of(kind: Kind) -> Type {
    match kind {
        Kind::Int => types::I32,
        Kind::Float => types::F32,
        Kind::Double => types::F64,
        Kind::Long | Kind::Ref | Kind::Void => types::I64,
    }
}

fn signature(convention: CallConv, parameters: &[Type], result: Option<Type>) -> clif::Signature {
    let params = parameters.iter().copied().map(clif::AbiParam::new).collect();
    clif::Signature { params, returns: result.map(clif::AbiParam::new).into_iter().collect(), call_conv: convention }
}

fn java_signature(parameters: impl Iterator<Item = Kind>, result: Kind) -> clif::Signature {
    let parameters: Vec<Type> = [Kind::Long].into_iter().chain(parameters).map(|kind| type_of(kind).as_int()).collect();
    signature(CallConv::Winch, &parameters, (result != Kind::Void).then(|| type_of(result).as_int()))
}

struct Lowerer<'a> {
    graph: &'a Graph,
    out: FuncCursor<'a>,
    placement: Placement,
    loops: Loops,
    /// For references that slow paths reload, this is the definition on the current path.
    values: SecondaryMap<Value, Option<clif::Value>>,
    /// The address of the first home.
    homes: Option<clif::Value>,
    /// Constant objects and values with a home that the current path has made or loaded since its last safepoint or merge.
    at_hand: AtHand,
    /// What is at hand on entry to each block with one predecessor.
    handed_on: SecondaryMap<Block, AtHand>,
    blocks: SecondaryMap<Block, Option<clif::Block>>,
    /// For a block with one predecessor, the definitions of its live reloaded references.
    inherited: SecondaryMap<Block, Values>,
    block: Block,
    cold: bool,
    origin: Origin,
    /// The object allocated since the last safepoint. Stores into it need no card mark.
    fresh: Option<Value>,
    /// For each subtype test, the two words that it compares.
    supertype_entries: FxHashMap<Value, (clif::Value, clif::Value)>,
    signatures: FxHashMap<clif::Signature, clif::SigRef>,
    sites: sites::Sites,
}

impl<'a> Lowerer<'a> {
    fn new(graph: &'a Graph, function: &'a mut clif::Function) -> Lowerer<'a> {
        let loops = Loops::of(graph);
        let placement = Placement::of(graph, &loops);
        Lowerer {
            graph,
            sites: sites::Sites::new(function, placement.slots),
            out: FuncCursor::new(function),
            placement,
            loops,
            values: SecondaryMap::with_capacity(graph.nodes.len()),
            homes: None,
            at_hand: AtHand::new(),
            handed_on: SecondaryMap::new(),
            blocks: SecondaryMap::new(),
            inherited: SecondaryMap::new(),
            block: Block::ENTRY,
            cold: false,
            origin: Origin::default(),
            fresh: None,
            supertype_entries: FxHashMap::default(),
            signatures: FxHashMap::default(),
        }
    }

    fn run(mut self) -> finish::Tables {
        let graph = self.graph;
        for (block, data) in &graph.blocks {
            self.enter(block);
            data.nodes.iter().for_each(|&value| self.lower_node(value));
            self.set_origin(data.end_origin);
            self.leave(&data.end);
        }
        self.finish_sites()
    }

    fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
        self.out.set_srcloc(Label::Origin(origin).into());
    }

    fn lower_node(&mut self, value: Value) {
        self.set_origin(self.graph[value].origin);
        if let Some(result) = self.node(value) {
            self.define(value, result);
        }
    }

    fn define(&mut self, value: Value, result: clif::Value) {
        match self.placement.homes[value].zip(self.homes) {
            Some((slot, homes)) => {
                self.out.ins().store(MEMORY, result, homes, 8 * slot as i32);
                self.at_hand.push((value, result));
            }
            None => self.values[value] = Some(result),
        }
    }

    /// Loads a value from the base and offset that `place` gives, unless it is at hand.
    fn fetch(&mut self, value: Value, place: impl FnOnce(&mut Self) -> (clif::Value, i32)) -> clif::Value {
        if let Some(&(_, known)) = self.at_hand.iter().rfind(|(held, _)| *held == value) {
            return known;
        }
        let (base, offset) = place(self);
        let loaded = self.out.ins().load(type_of(self.graph[value].kind), MEMORY, base, offset);
        self.at_hand.push((value, loaded));
        loaded
    }

    fn target(&mut self, block: Block) -> clif::Block {
        *self.blocks[block].get_or_insert_with(|| self.out.func.dfg.make_block())
    }

    fn new_block(&mut self) -> clif::Block {
        self.out.func.dfg.make_block()
    }

    fn switch_to(&mut self, block: clif::Block, cold: bool) {
        self.out.func.layout.append_block(block);
        if cold {
            self.out.func.layout.set_cold(block);
        }
        self.out.goto_bottom(block);
        self.at_hand.clear();
    }

    fn parameter(&mut self, ty: Type) -> clif::Value {
        let block = self.out.current_block().expect("a block is open");
        self.out.func.dfg.append_block_param(block, ty)
    }

    fn enter(&mut self, block: Block) {
        let (graph, target) = (self.graph, self.target(block));
        let around = self.loops.innermost(block).map_or(Block::ENTRY, |found| found.header);
        (self.block, self.fresh) = (block, None);
        self.cold = graph[block].frequency < COLD * graph[around].frequency;
        self.switch_to(target, self.cold);
        if block == Block::ENTRY {
            self.out
                .func
                .signature
                .params
                .clone()
                .iter()
                .for_each(|parameter| _ = self.parameter(parameter.value_type));
            self.homes = (self.placement.slots > 0).then(|| self.first_home());
        }
        self.at_hand = std::mem::take(&mut self.handed_on[block]);
        for &phi in &graph[block].phis {
            let parameter = self.parameter(type_of(graph[phi].kind));
            self.define(phi, parameter);
        }
        for (index, value) in self.placement.carried[block].clone().into_iter().enumerate() {
            let merges = graph[block].predecessors.len() > 1;
            self.values[value] = Some(if merges { self.parameter(types::I64) } else { self.inherited[block][index] });
        }
    }

    fn jump(&mut self, target: clif::Block, args: &[clif::Value]) {
        let args: SmallVec<[BlockArg; 8]> = args.iter().copied().map(BlockArg::from).collect();
        self.out.ins().jump(target, &args);
    }

    /// Goes to `rare` if `test` is not zero. Cranelift lays the second target out next.
    fn fork(&mut self, test: clif::Value, rare: clif::Block, usual: clif::Block) {
        self.out.ins().brif(test, rare, &[], usual, &[]);
    }

    /// Leaves for a new block if `test` is not zero, and goes on otherwise.
    fn side_exit(&mut self, test: clif::Value) -> clif::Block {
        let (exit, next) = (self.new_block(), self.new_block());
        self.fork(test, exit, next);
        let at_hand = std::mem::take(&mut self.at_hand);
        self.switch_to(next, self.cold);
        self.at_hand = at_hand;
        exit
    }

    fn leave(&mut self, end: &End) {
        for &next in end.successors() {
            self.inherited[next] =
                self.placement.carried[next].clone().into_iter().map(|value| self.value(value)).collect();
        }
        match *end {
            End::Unreachable if self.out.current_block().is_some() => _ = self.out.ins().trap(UNREACHABLE),
            End::Unreachable => {}
            End::Catch([normal, _]) => {
                let normal = self.target(normal);
                self.jump(normal, &[]);
            }
            End::Jump(next) => {
                let mut args: Values = self.graph.phi_inputs(self.block, next).map(|input| self.value(input)).collect();
                let may_unroll = next > self.block && !self.vectorize(next, &mut args);
                if self.graph[next].predecessors.len() > 1 {
                    args.extend_from_slice(&self.inherited[next]);
                } else {
                    self.handed_on[next] = self.at_hand.clone();
                }
                if may_unroll {
                    self.unroll(next, &mut args);
                }
                let target = self.target(next);
                self.jump(target, &args);
            }
            End::Branch { condition, likelihood, targets } => {
                let [yes, no] = targets.map(|target| self.target(target));
                let (rarely, rare, usual) =
                    if likelihood < 0.5 { (condition, yes, no) } else { (condition.negated(), no, yes) };
                let test = self.condition(rarely);
                targets.into_iter().for_each(|target| self.handed_on[target] = self.at_hand.clone());
                self.fork(test, rare, usual);
            }
            End::Switch { key, ref cases, ref targets } => {
                let cases: Vec<_> = cases.iter().map(|&(key, at)| (key, self.target(targets[at as usize]))).collect();
                let (key, default) = (self.value(key), self.target(targets[0]));
                self.switch(key, &cases, default);
            }
            End::Return(value) => {
                let result = value.map(|value| self.bits(value));
                self.out.ins().return_(result.as_slice());
            }
        }
    }

    /// A table where the keys are dense, and a binary search elsewhere.
    fn switch(&mut self, key: clif::Value, cases: &[(i32, clif::Block)], default: clif::Block) {
        let span = cases.first().zip(cases.last()).map_or(0, |(low, high)| i64::from(high.0) - i64::from(low.0) + 1);
        if cases.len() < 4 {
            for &(case, target) in cases {
                let (matches, next) = (self.out.ins().icmp_imm_s(IntCC::Equal, key, i64::from(case)), self.new_block());
                self.fork(matches, target, next);
                self.switch_to(next, self.cold);
            }
            self.jump(default, &[]);
        } else if span <= 3 * cases.len() as i64 {
            let mut table = vec![default; span as usize];
            cases.iter().for_each(|&(case, target)| table[case.wrapping_sub(cases[0].0) as usize] = target);
            let dfg = &mut self.out.func.dfg;
            let calls: Vec<_> = table.into_iter().map(|target| dfg.block_call(target, &[])).collect();
            let table = clif::JumpTableData::new(dfg.block_call(default, &[]), &calls);
            let table = self.out.func.create_jump_table(table);
            let index = self.out.ins().iadd_imm_s(key, i64::from(cases[0].0.wrapping_neg()));
            self.out.ins().br_table(index, table);
        } else {
            let (low, high) = cases.split_at(cases.len() / 2);
            let is_high = self.out.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, key, i64::from(high[0].0));
            let high_block = self.side_exit(is_high);
            self.switch(key, low, default);
            self.switch_to(high_block, self.cold);
            self.switch(key, high, default);
        }
    }

    fn integer(&mut self, ty: Type, bits: i64) -> clif::Value {
        self.out.ins().iconst(ty, bits & (u64::MAX >> (64 - ty.bits())).cast_signed())
    }

    fn value(&mut self, value: Value) -> clif::Value {
        match (self.graph[value].op, self.graph[value].kind) {
            (Op::Constant(bits), Kind::Float) => self.out.ins().f32const(f32::from_bits(bits as u32)),
            (Op::Constant(bits), Kind::Double) => self.out.ins().f64const(f64::from_bits(bits.cast_unsigned())),
            (Op::Constant(bits), kind) => self.integer(type_of(kind), bits),
            (Op::Object(slot), _) => self.fetch(value, |this| (this.integer(types::I64, slot as i64), 0)),
            _ => match self.placement.homes[value].zip(self.homes) {
                Some((slot, homes)) => self.fetch(value, |_| (homes, 8 * slot as i32)),
                None => self.values[value].unwrap_or_else(|| panic!("{value} is used before it is defined")),
            },
        }
    }

    /// A value as an integer of its size.
    fn bits(&mut self, value: Value) -> clif::Value {
        let (kind, value) = (self.graph[value].kind, self.value(value));
        if kind.is_float() { self.cast(type_of(kind).as_int(), value) } else { value }
    }

    fn with_kind(&mut self, kind: Kind, bits: clif::Value) -> clif::Value {
        if kind.is_float() { self.cast(type_of(kind), bits) } else { bits }
    }

    /// Between equal types this costs nothing, and keeps instruction selection from looking at the value's origin.
    fn cast(&mut self, ty: Type, value: clif::Value) -> clif::Value {
        self.out.ins().bitcast(ty, MemFlagsData::new(), value)
    }

    /// An `int` that is not negative, or the address of metadata, as 64 bits.
    fn address(&mut self, value: Value) -> clif::Value {
        if let Some(constant) = self.graph.constant(value) {
            return self.integer(types::I64, constant);
        }
        let value = self.value(value);
        self.out.ins().uextend(types::I64, value)
    }

    fn thread(&mut self) -> clif::Value {
        self.out.ins().get_pinned_reg(types::I64)
    }

    fn import(&mut self, signature: clif::Signature) -> clif::SigRef {
        let function = &mut *self.out.func;
        *self.signatures.entry(signature).or_insert_with_key(|signature| function.import_signature(signature.clone()))
    }

    fn call_leaf(&mut self, address: usize, args: &[clif::Value], result: Option<Type>) -> Option<clif::Value> {
        let types: SmallVec<[Type; 6]> = args.iter().map(|&arg| self.out.func.dfg.value_type(arg)).collect();
        let signature = self.import(signature(CallConv::SystemV, &types, result));
        let callee = self.integer(types::I64, address as i64);
        let call = self.out.ins().call_indirect(signature, callee, args);
        self.out.func.dfg.inst_results(call).first().copied()
    }

    fn node(&mut self, value: Value) -> Option<clif::Value> {
        let node = &self.graph[value];
        let (args, kind) = (&node.args[..], node.kind);
        if node.op.is_safepoint() {
            self.fresh = None;
        }
        Some(match node.op {
            Op::Parameter(index) => {
                let entry = self.target(Block::ENTRY);
                self.with_kind(kind, self.out.func.dfg.block_params(entry)[usize::from(index) + 1])
            }
            Op::OsrSlot(index) => {
                let entry = self.target(Block::ENTRY);
                let slots = self.out.func.dfg.block_params(entry)[1];
                self.out.ins().load(type_of(kind), MEMORY, slots, 8 * i32::from(index))
            }
            Op::Unary(op) => self.unary(op, kind, args[0]),
            Op::Binary(op) => self.binary(op, kind, args[0], args[1]),
            Op::Compare(unordered) => self.compare(unordered, args[0], args[1]),
            Op::Select(test) => self.select(Condition::of(test, args), args[2], args[3]),
            Op::FusedMultiplyAdd => {
                let [a, b, c] = [0, 1, 2].map(|index| self.value(args[index]));
                self.out.ins().fma(a, b, c)
            }
            Op::Leaf(leaf) => {
                let args: Values = args.iter().map(|&arg| self.value(arg)).collect();
                return self.call_leaf(leaf.address, &args, (kind != Kind::Void).then(|| type_of(kind)));
            }
            Op::Guard(..) | Op::Fail(_) | Op::Call(_) | Op::Runtime(_) | Op::Poll => return self.site(value),
            _ => return self.memory(value),
        })
    }
}

//! Runs simple array loops on 128-bit vectors.
//!
//! Such a loop counts up by one, has no checks or branches left, and does the same to each element. A vector loop is
//! put before it, which leaves the last few iterations, and any poll that falls due, to the loop itself.

use super::{Lowerer, Values, type_of};
use crate::ir::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, Type, types};
use rustc_hash::FxHashMap;
use vmd_classfile::BasicType;
use vmd_heap::layout::ARRAY_DATA_OFFSET;
use vmd_runtime::threads::offsets;

const VECTOR_BYTES: i32 = 16;
/// Vectors for each iteration of the vector loop.
const UNROLLING: i32 = 4;
const MAX_BODY_NODES: usize = 40;
const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The counter, plus something invariant.
    Index,
    /// One value for each element.
    Lanes,
    /// A sum over all iterations, before or after this one's term.
    Sum,
}

struct Plan<'a> {
    graph: &'a Graph,
    header: &'a BlockData,
    body: &'a BlockData,
    counter: Value,
    limit: Value,
    /// The logarithm of each element's size.
    shift: u32,
    roles: FxHashMap<Value, Role>,
    /// Arrays that are used at different indexes, and so must not be the same.
    distinct: Vec<(Value, Value)>,
}

impl<'a> Plan<'a> {
    fn of(graph: &'a Graph, found: &Loop) -> Option<Plan<'a>> {
        let (&[header, body], End::Branch { condition, targets, .. }) = (&found.blocks[..], &graph[found.header].end)
        else {
            return None;
        };
        let stays = if targets[0] == body { *condition } else { condition.negated() };
        let stays = if stays.test.relation == Relation::Gt { stays.mirrored() } else { stays };
        let (header, body, counter) = (&graph[header], &graph[body], stays.left);
        let is_counted =
            stays.test.relation == Relation::Lt && graph[counter].kind == Kind::Int && header.phis.contains(&counter);
        if !is_counted || !header.nodes.is_empty() || body.nodes.len() > MAX_BODY_NODES {
            return None;
        }
        let accesses = body.nodes.iter().filter_map(|&value| match graph[value].op {
            Op::Load(access) | Op::Store(access) => Some((access, &graph[value])),
            _ => None,
        });
        let accesses: Vec<_> = accesses.collect();
        let shift = size_shift(accesses.first()?.0.stored);
        let roles =
            header.phis.iter().map(|&phi| (phi, if phi == counter { Role::Index } else { Role::Sum })).collect();
        let mut plan = Plan { graph, header, body, counter, limit: stays.right, shift, roles, distinct: Vec::new() };
        for &value in body.nodes.iter().filter(|&&value| graph[value].op != Op::Poll) {
            let role = plan.role(&graph[value])?;
            plan.roles.insert(value, role);
        }
        for (access, store) in accesses.iter().filter(|(_, node)| matches!(node.op, Op::Store(_))) {
            let others =
                accesses.iter().filter(|(other, node)| other.stored == access.stored && node.args[1] != store.args[1]);
            plan.distinct.extend(others.map(|(_, other)| (store.args[0], other.args[0])));
        }
        let advances = |&phi: &Value| match graph.args_of(graph[phi].args[1], Op::Binary(Binary::Add)) {
            Some(&[left, right]) if phi == counter => left == phi && graph.constant(right) == Some(1),
            Some(terms) => terms.contains(&phi) && plan.roles.get(&graph[phi].args[1]) == Some(&Role::Sum),
            None => false,
        };
        let is_regular = header.phis.iter().all(advances) && !plan.roles.contains_key(&plan.limit);
        (is_regular && plan.distinct.iter().all(|(one, other)| one != other)).then_some(plan)
    }

    /// `None` if the node cannot be done on vectors.
    fn role(&self, node: &Node) -> Option<Role> {
        use Binary::*;
        let role = |index: usize| self.roles.get(&node.args[index]).copied();
        let has_lanes = |index: usize| matches!(role(index), None | Some(Role::Lanes));
        // In narrower lanes, only operations whose low bits depend on low bits alone will do.
        let is_full = type_of(node.kind).bytes() == 1 << self.shift;
        let is_sum = |sum: usize, term: usize| {
            self.header.phis.contains(&node.args[sum]) && role(sum) == Some(Role::Sum) && has_lanes(term)
        };
        let fits = match node.op {
            Op::Load(access) | Op::Store(access) => {
                let is_element = access.place == Place::Element && access.stored != BasicType::Reference;
                let is_at_index = is_element && role(0).is_none() && role(1) == Some(Role::Index);
                return (is_at_index
                    && size_shift(access.stored) == self.shift
                    && (node.args.len() == 2 || has_lanes(2)))
                .then_some(Role::Lanes);
            }
            Op::Binary(Add) if matches!((role(0), role(1)), (Some(Role::Index), None) | (None, Some(Role::Index))) => {
                return Some(Role::Index);
            }
            Op::Binary(Add) if is_full && !node.kind.is_float() && (is_sum(0, 1) || is_sum(1, 0)) => {
                return Some(Role::Sum);
            }
            Op::Binary(op) if node.kind.is_float() => is_full && matches!(op, Add | Sub | Mul | Div),
            Op::Binary(Add | Sub | And | Or | Xor) => is_full || node.kind == Kind::Int && self.shift < 2,
            Op::Binary(Mul) => node.kind == Kind::Int && matches!(self.shift, 1 | 2),
            Op::Binary(Min | Max) => is_full && node.kind == Kind::Int,
            Op::Binary(op @ (Shl | Shr | Ushr)) => {
                is_full && role(1).is_none() && (op != Shr || node.kind == Kind::Int)
            }
            Op::Unary(Unary::Negate | Unary::Sqrt | Unary::Abs) => is_full && node.kind != Kind::Long,
            Op::Unary(Unary::ToByte) => self.shift == 0,
            Op::Unary(Unary::ToChar | Unary::ToShort) => self.shift == 1,
            _ => false,
        };
        (fits && (0..node.args.len()).all(has_lanes)).then_some(Role::Lanes)
    }

    fn vector_type(&self, kind: Kind) -> Type {
        match kind {
            Kind::Float => types::F32X4,
            Kind::Double => types::F64X2,
            _ => [types::I8X16, types::I16X8, types::I32X4, types::I64X2][self.shift as usize],
        }
    }

    fn sums(&self) -> impl Iterator<Item = (usize, Value)> {
        self.header.phis.iter().copied().enumerate().filter(|&(_, phi)| phi != self.counter)
    }

    /// The invariant values that are used as vectors.
    fn broadcasts(&self) -> impl Iterator<Item = Value> {
        let working =
            self.body.nodes.iter().filter(|value| matches!(self.roles.get(value), Some(Role::Lanes | Role::Sum)));
        let operands = working.map(|&value| &self.graph[value]).flat_map(|node| match node.op {
            Op::Load(_) | Op::Store(_) => &node.args[2..],
            Op::Binary(Binary::Shl | Binary::Shr | Binary::Ushr) => &node.args[..1],
            _ => &node.args[..],
        });
        operands.copied().filter(|operand| !self.roles.contains_key(operand))
    }
}

type Vectors = FxHashMap<Value, clif::Value>;

impl Lowerer<'_> {
    /// Runs most of the loop at `header`, if it is simple enough, and advances the `initial` values of its phis.
    /// Gives whether it did.
    pub(super) fn vectorize(&mut self, header: Block, initial: &mut [clif::Value]) -> bool {
        let Some(plan) = self.loops.headed_by(header).and_then(|found| Plan::of(self.graph, found)) else {
            return false;
        };
        let (graph, step) = (self.graph, i64::from((UNROLLING * VECTOR_BYTES) >> plan.shift));
        let counter_at = plan.header.phis.iter().position(|&phi| phi == plan.counter).expect("the counter is a phi");
        let mut vectors = Vectors::default();
        for value in plan.broadcasts() {
            let (ty, mut scalar) = (plan.vector_type(graph[value].kind), self.value(value));
            if ty.lane_bits() < 32 {
                scalar = self.out.ins().ireduce(ty.lane_type(), scalar);
            }
            vectors.insert(value, self.out.ins().splat(ty, scalar));
        }
        let limit = self.value(plan.limit);
        let limit = self.out.ins().sextend(types::I64, limit);
        let mut last_start = self.out.ins().iadd_imm_s(limit, -step);
        for &(one, other) in &plan.distinct {
            let (overlap, never) =
                (self.condition(Condition::new(one, Relation::Eq, other)), self.integer(types::I64, i64::MIN));
            last_start = self.out.ins().select(overlap, never, last_start);
        }
        let mut entering = Values::from_slice(&[self.out.ins().sextend(types::I64, initial[counter_at])]);
        for (_, phi) in plan.sums() {
            let zero = self.integer(type_of(graph[phi].kind), 0);
            entering.push(self.out.ins().splat(plan.vector_type(graph[phi].kind), zero));
        }
        let (top, done) = (self.new_block(), self.new_block());
        self.jump(top, &entering);

        self.switch_to(top, self.cold);
        let position = self.parameter(types::I64);
        let sums: Values = plan.sums().map(|(_, phi)| self.parameter(plan.vector_type(graph[phi].kind))).collect();
        let (poll, end) = (
            self.thread_field(types::I32, offsets::POLL_WORD),
            self.out.ins().icmp(IntCC::SignedGreaterThan, position, last_start),
        );
        for stops in [poll, end] {
            let next = self.new_block();
            self.fork(stops, done, next);
            self.switch_to(next, self.cold);
        }
        vectors.insert(plan.counter, position);
        vectors.extend(plan.sums().map(|(_, phi)| phi).zip(sums.iter().copied()));
        for copy in 0..UNROLLING {
            plan.body.nodes.iter().for_each(|&value| self.vector_node(&plan, value, copy * VECTOR_BYTES, &mut vectors));
            plan.sums().for_each(|(_, phi)| _ = vectors.insert(phi, vectors[&graph[phi].args[1]]));
        }
        let next = self.out.ins().iadd_imm_s(position, step);
        self.jump(top, &[next].into_iter().chain(plan.sums().map(|(_, phi)| vectors[&phi])).collect::<Values>());

        self.switch_to(done, self.cold);
        initial[counter_at] = self.out.ins().ireduce(types::I32, position);
        for ((at, _), sum) in plan.sums().zip(sums) {
            for lane in 0..self.out.func.dfg.value_type(sum).lane_count() {
                let part = self.out.ins().extractlane(sum, lane as u8);
                initial[at] = self.out.ins().iadd(initial[at], part);
            }
        }
        true
    }

    /// `skipped` is how many bytes earlier copies of the body have dealt with.
    fn vector_node(&mut self, plan: &Plan, value: Value, skipped: i32, vectors: &mut Vectors) {
        let node = &self.graph[value];
        let (args, floating) = (&node.args, node.kind.is_float());
        let result = match (plan.roles.get(&value), node.op) {
            (None, _) => return,
            (Some(Role::Index), _) if skipped > 0 => return,
            (Some(Role::Index), _) => {
                let (index, offset) =
                    if plan.roles.contains_key(&args[0]) { (args[0], args[1]) } else { (args[1], args[0]) };
                let (index, offset) = (self.out.ins().ireduce(types::I32, vectors[&index]), self.value(offset));
                let sum = self.out.ins().iadd(index, offset);
                self.out.ins().sextend(types::I64, sum)
            }
            (_, Op::Load(_) | Op::Store(_)) => {
                let (array, scaled) =
                    (self.value(args[0]), self.out.ins().ishl_imm_u(vectors[&args[1]], i64::from(plan.shift)));
                let (base, offset) = (self.out.ins().iadd(array, scaled), ARRAY_DATA_OFFSET as i32 + skipped);
                match args.get(2) {
                    Some(stored) => {
                        self.out.ins().store(UNALIGNED, vectors[stored], base, offset);
                        return;
                    }
                    None => self.out.ins().load(plan.vector_type(node.kind), UNALIGNED, base, offset),
                }
            }
            (_, Op::Binary(op)) => {
                let is_shift = matches!(op, Binary::Shl | Binary::Shr | Binary::Ushr);
                let right = if is_shift { self.value(args[1]) } else { vectors[&args[1]] };
                self.plain_binary(op, floating, vectors[&args[0]], right)
            }
            (_, Op::Unary(op)) => match (op, vectors[&args[0]]) {
                (Unary::Negate, lanes) if floating => self.out.ins().fneg(lanes),
                (Unary::Negate, lanes) => self.out.ins().ineg(lanes),
                (Unary::Abs, lanes) if floating => self.out.ins().fabs(lanes),
                (Unary::Abs, lanes) => self.out.ins().iabs(lanes),
                (Unary::Sqrt, lanes) => self.out.ins().sqrt(lanes),
                (_, narrowed_already) => narrowed_already,
            },
            (_, op) => unreachable!("{op:?} has no role"),
        };
        vectors.insert(value, result);
    }
}

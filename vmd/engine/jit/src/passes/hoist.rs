//! Moves work out of loops: invariant computations, loads and guards, and the bounds checks of counted loops.
//!
//! Only blocks that run in every iteration give anything up. A guard that is checked before the loop may fail where
//! the loop would have ended first, so it deoptimises, and the next compilation leaves that loop's guards alone.

use crate::ir::*;
use cranelift_codegen::entity::EntitySet;
use vmd_runtime::compiled::{Reason, Trap};

pub fn optimize_loops(graph: &mut Graph, loops: &Loops) {
    for found in loops.0.iter().rev() {
        let preheader = graph[found.header].predecessors[0];
        let latches = graph[found.header].predecessors[1..].iter().copied();
        let last = latches.reduce(|one, other| graph.common_dominator(one, other)).expect("a loop has a latch");
        let speculation = graph[preheader].nodes.last().and_then(|&entry| match graph[entry].op {
            Op::LoopEntry(method, bci) => Some(Trap { method, bci, reason: Reason::Hoisted }).zip(graph[entry].state),
            _ => None,
        });
        let mut varying = EntitySet::new();
        for &value in found.blocks.iter().flat_map(|&block| graph[block].phis.iter().chain(&graph[block].nodes)) {
            varying.insert(value);
        }
        let (tested, counters) = Default::default();
        Hoister { graph, found, preheader, last, speculation, varying, tested, counters }.run();
    }
}

/// A loop variable that is known to lie between two invariant `long`s, from some block on.
#[derive(Clone, Copy)]
struct Counter {
    phi: Value,
    limit: Condition,
    step: Value,
    body: Block,
    range: Option<(Value, Value)>,
}

struct Hoister<'a> {
    graph: &'a mut Graph,
    found: &'a Loop,
    preheader: Block,
    /// The last block that every iteration runs.
    last: Block,
    speculation: Option<(Trap, StateId)>,
    varying: EntitySet<Value>,
    /// References that the loop itself tests. Reading from them may be safe only after the test.
    tested: EntitySet<Value>,
    counters: Vec<Counter>,
}

impl Hoister<'_> {
    fn run(mut self) {
        let mut calls = false;
        for &block in &self.found.blocks {
            let always = self.graph.dominates(block, self.last);
            let mut nodes = std::mem::take(&mut self.graph[block].nodes);
            nodes.retain(|&value| {
                if always && (self.hoist(value) || self.predicate(block, value)) {
                    return false;
                }
                let node = self.graph[value].clone();
                // `Object.hashCode` is built in, and never polls.
                let may_be_hash_code = node.kind == Kind::Int && node.args.len() == 2;
                calls |= always && matches!(node.op, Op::Call(_)) && !may_be_hash_code;
                match node.op {
                    Op::Guard(..) => node.args[..2].iter().for_each(|&arg| self.mark_tested(arg)),
                    // Every method polls on entry.
                    Op::Poll => return !calls,
                    _ => {}
                }
                true
            });
            self.graph[block].nodes = nodes;
            self.graph[block].end.args().iter().for_each(|&arg| self.mark_tested(arg));
            if let (true, End::Branch { condition, targets, .. }) = (always, &self.graph[block].end) {
                let (condition, [yes, no]) = (*condition, *targets);
                match (self.found.members.contains(yes), self.found.members.contains(no)) {
                    (true, false) => self.find_counter(condition, yes),
                    (false, true) => self.find_counter(condition.negated(), no),
                    _ => {}
                }
            }
        }
    }

    fn mark_tested(&mut self, value: Value) {
        let node = &self.graph[value];
        if node.kind == Kind::Ref {
            self.tested.insert(value);
        } else if matches!(node.op, Op::ClassOf | Op::IsSubtype | Op::Select(_)) {
            node.args.clone().iter().for_each(|&arg| self.mark_tested(arg));
        }
    }

    fn is_invariant(&self, value: Value) -> bool {
        !self.varying.contains(value)
    }

    /// Adds a node to the preheader, whose `LoopEntry` stays last.
    fn place(&mut self, value: Value) -> Value {
        let nodes = &mut self.graph[self.preheader].nodes;
        nodes.insert(nodes.len() - usize::from(self.speculation.is_some()), value);
        value
    }

    fn add(&mut self, op: Op, kind: Kind, args: &[Value]) -> Value {
        let value =
            self.graph.nodes.push(Node { origin: self.graph[self.preheader].end_origin, ..Node::new(op, kind, args) });
        if op.floats() { value } else { self.place(value) }
    }

    fn require(&mut self, condition: Condition) {
        let (trap, state) = self.speculation.expect("the loop allows speculation");
        let op = Op::Guard(condition.test, Failure::Deoptimize(trap));
        let guard = self.add(op, Kind::Void, &[condition.left, condition.right]);
        self.graph[guard].state = Some(state);
    }

    fn hoist(&mut self, value: Value) -> bool {
        let Node { op, kind, ref args, .. } = self.graph[value];
        let checked = if matches!(op, Op::Guard(..)) { &args[..2] } else { &args[..] };
        if !checked.iter().all(|&arg| self.is_invariant(arg)) {
            return false;
        }
        let args = args.clone();
        let readable = args.first().is_some_and(|&object| !self.tested.contains(object));
        match op {
            Op::Guard(test, _) if self.speculation.is_some() => {
                self.require(Condition::of(test, &args));
                return true;
            }
            Op::Load(access) if !readable || !self.found.effects.spare(&access) => return false,
            Op::Load(Access { place: Place::Element, .. }) if self.speculation.is_none() => return false,
            Op::Load(Access { place: Place::Element, .. }) => {
                let length = self.add(Op::ArrayLength, Kind::Int, &args[..1]);
                self.require(Condition::new(args[1], Relation::Below, length));
            }
            Op::Load(_) => {}
            Op::ClassOf | Op::ArrayLength if !readable => return false,
            // These are safe only after tests that leave no trace on their arguments.
            Op::Metadata(_) | Op::IsSubtype if !self.is_plain_class(args[0]) => return false,
            Op::IsSubtype if !self.is_plain_class(args[1]) => return false,
            Op::Binary(Binary::Div | Binary::Rem) if !kind.is_float() && !self.is_safe_divisor(args[1]) => {
                return false;
            }
            _ if op.is_pure() => {}
            _ => return false,
        }
        self.varying.remove(value);
        self.place(value);
        true
    }

    fn is_plain_class(&self, class: Value) -> bool {
        let node = &self.graph[class];
        match node.op {
            Op::ClassOf => !self.tested.contains(node.args[0]),
            Op::Metadata(_) => self.is_plain_class(node.args[0]),
            op => op.floats(),
        }
    }

    fn is_safe_divisor(&self, divisor: Value) -> bool {
        self.graph.constant(divisor).is_some_and(|divisor| divisor != 0)
    }

    /// The loop goes on, into `body`, only while `stays` holds.
    fn find_counter(&mut self, stays: Condition, body: Block) {
        let limit = if self.is_invariant(stays.right) { stays } else { stays.mirrored() };
        let (phi, node) = (limit.left, &self.graph[limit.left]);
        if node.kind != Kind::Int
            || !self.is_invariant(limit.right)
            || !self.graph[self.found.header].phis.contains(&phi)
        {
            return;
        }
        let next = node.args[1];
        let step = match self.graph.args_of(next, Op::Binary(Binary::Add)) {
            Some(&[left, right]) if left == phi => right,
            Some(&[left, right]) if right == phi => left,
            _ => return,
        };
        let ordered = matches!(limit.test.relation, Relation::Lt | Relation::Le | Relation::Gt | Relation::Ge);
        if ordered && node.args[1..].iter().all(|&input| input == next) {
            self.counters.push(Counter { phi, limit, step, body, range: None });
        }
    }

    fn widened(&mut self, value: Value) -> Value {
        self.add(Op::Unary(Unary::Convert), Kind::Long, &[value])
    }

    fn long(&mut self, value: i64) -> Value {
        self.add(Op::Constant(value), Kind::Long, &[])
    }

    fn sum(&mut self, left: Value, right: Value) -> Value {
        self.add(Op::Binary(Binary::Add), Kind::Long, &[left, right])
    }

    /// The least and greatest values in the body, with guards that the counter moves the right way and never wraps.
    fn range(&mut self, counter: Counter) -> (Value, Value) {
        let relation = counter.limit.test.relation;
        let (first, limit) = (self.widened(self.graph[counter.phi].args[0]), self.widened(counter.limit.right));
        let inwards = self.long(i64::from(relation == Relation::Gt) - i64::from(relation == Relation::Lt));
        let (last, step, zero) = (self.sum(limit, inwards), self.widened(counter.step), self.long(0));
        let beyond = self.sum(last, step);
        let rising = matches!(relation, Relation::Lt | Relation::Le);
        let (direction, within, extreme) =
            if rising { (Relation::Gt, Relation::Le, i32::MAX) } else { (Relation::Lt, Relation::Ge, i32::MIN) };
        let extreme = self.long(extreme.into());
        self.require(Condition::new(step, direction, zero));
        self.require(Condition::new(beyond, within, extreme));
        if rising { (first, last) } else { (last, first) }
    }

    /// The nodes that lead from `counter` to `index`, each with one invariant operand, if the result is linear.
    fn derivation(&self, index: Value, counter: Value) -> Option<Args> {
        if index == counter {
            return Some(Args::new());
        }
        let (Op::Binary(op), &[left, right]) = (self.graph[index].op, &self.graph[index].args[..]) else { return None };
        let (moving, fixed) = if self.is_invariant(right) { (left, right) } else { (right, left) };
        // Only the counter itself is scaled, so that 64 bits hold the result.
        let is_linear = match op {
            Binary::Add | Binary::Sub => true,
            Binary::Mul => moving == counter,
            Binary::Shl => left == counter && self.graph.constant(right).is_some_and(|count| (0..31).contains(&count)),
            _ => false,
        };
        let mut steps = (is_linear && self.is_invariant(fixed)).then(|| self.derivation(moving, counter))??;
        steps.push(index);
        Some(steps)
    }

    /// Takes the least and greatest value through one step of a derivation.
    fn follow(&mut self, step: Value, (low, high): (Value, Value)) -> (Value, Value) {
        let (op, left, right) = (self.graph[step].op, self.graph[step].args[0], self.graph[step].args[1]);
        if op == Op::Binary(Binary::Sub) && self.is_invariant(left) {
            let from = self.widened(left);
            return [high, low].map(|end| self.add(op, Kind::Long, &[from, end])).into();
        }
        let fixed = if self.is_invariant(right) { right } else { left };
        let fixed = if op == Op::Binary(Binary::Shl) { fixed } else { self.widened(fixed) };
        if op == Op::Binary(Binary::Mul) {
            let zero = self.long(0);
            self.require(Condition::new(fixed, Relation::Ge, zero));
        }
        [low, high].map(|end| self.add(op, Kind::Long, &[end, fixed])).into()
    }

    /// Replaces a guard that bounds a counter by a check of its extremes before the loop.
    fn predicate(&mut self, block: Block, guard: Value) -> bool {
        let (Op::Guard(test, _), Some(_)) = (self.graph[guard].op, self.speculation) else { return false };
        let mut bound = Condition::of(test, &self.graph[guard].args);
        if !self.is_invariant(bound.right) {
            bound = bound.mirrored();
        }
        let relation = bound.test.relation;
        if !self.is_invariant(bound.right) || !matches!(relation, Relation::Below | Relation::Lt | Relation::Ge) {
            return false;
        }
        let usable = |counter: &Counter| self.graph.dominates(counter.body, block) && self.is_invariant(counter.step);
        let mut counters = self.counters.iter().enumerate().filter(|(_, counter)| usable(counter));
        let derived = counters.find_map(|(at, counter)| Some((at, self.derivation(bound.left, counter.phi)?)));
        let Some((at, steps)) = derived else { return false };
        let range = self.counters[at].range.unwrap_or_else(|| self.range(self.counters[at]));
        self.counters[at].range = Some(range);
        let (low, high) = steps.into_iter().fold(range, |range, step| self.follow(step, range));
        let limit = self.widened(bound.right);
        let (floor, ceiling) = match relation {
            Relation::Below => (self.long(0), limit),
            Relation::Lt => (self.long(i32::MIN.into()), limit),
            _ => (limit, self.long(1 << 31)),
        };
        self.require(Condition::new(low, Relation::Ge, floor));
        self.require(Condition::new(high, Relation::Lt, ceiling));
        true
    }
}

//! Branches, merges, loops and returns.

use super::flow::BytecodeLoop;
use super::{Edge, Header, Outcome, Parser};
use crate::emit::Path;
use crate::ir::*;
use crate::{Bailout, Result};
use vmd_classfile::access;
use vmd_classfile::opcode::*;
use vmd_runtime::Class;
use vmd_runtime::compiled::Reason;

/// How often a loop is taken to run each time it is entered.
const TRIPS: f32 = 10.0;
/// A way that was never taken in this many runs is left out.
const MATURE: u32 = 24;

impl Parser<'_> {
    /// Ends the current path at the start of a block that is still to be parsed.
    pub(super) fn add_edge(&mut self, block: usize) {
        if let Some(path) = self.out.suspend() {
            self.scope.edges[block].push(Edge { path, slots: self.scope.slots.clone(), checkpoint: self.checkpoint });
        }
    }

    pub(super) fn jump(&mut self, bci: usize) -> Result<()> {
        if self.out.is_dead() {
            return Ok(());
        }
        // Each result returns on its own, so that the caller can branch on constants without testing them.
        if self.scope.flow.code.bytes[bci] == IRETURN && self.scope.slots.locks.is_empty() && !self.callers.is_empty() {
            return self.leave_method();
        }
        let block = self.scope.flow.block(bci);
        if !self.scope.headers.contains_key(&block) {
            self.add_edge(block);
            return Ok(());
        }
        let poll = Node::new(Op::Poll, Kind::Void, &[]).at(self.state_at(bci, self.scope.slots.depth));
        self.out.emit(poll);
        let (header, slots) = (&self.scope.headers[&block], &self.scope.slots);
        let slot = |&at: &usize| *slots.locals.get(at).unwrap_or_else(|| &slots.stack[at - slots.locals.len()]);
        let inputs: Vec<Value> = header.varying.iter().map(slot).collect();
        let fits =
            |(&input, &phi): (&Value, &Value)| input != Value::NONE && self.out.kind(input) == self.out.kind(phi);
        if header.locks != slots.locks.len() || !inputs.iter().zip(&self.out.graph[header.block].phis).all(fits) {
            return Err(Bailout("a loop changes its frame's shape"));
        }
        self.out.back_edge(header.block, &inputs);
        Ok(())
    }

    pub(super) fn enter_block(&mut self, block: usize, heads: Option<&BytecodeLoop>) -> Result<()> {
        let (mut edges, flow) = (std::mem::take(&mut self.scope.edges[block]), self.scope.flow.clone());
        let Some(first) = edges.first() else { return Ok(()) };
        if edges.iter().any(|edge| edge.slots.locks.len() != first.slots.locks.len()) {
            return Err(Bailout("locks are not balanced"));
        }
        self.checkpoint = first.checkpoint.filter(|_| edges.iter().all(|edge| edge.checkpoint == first.checkpoint));
        (self.scope.bci, self.scope.depth_before) = (flow.starts[block], first.slots.depth);
        if edges.len() == 1 {
            let edge = edges.remove(0);
            self.scope.slots = edge.slots;
            self.out.resume(Some(edge.path));
        } else {
            let (paths, all): (Vec<_>, Vec<_>) = edges.into_iter().map(|edge| (edge.path, edge.slots)).unzip();
            self.out.merge(paths);
            let (live, mut merged) = (flow.live_locals(self.scope.bci), all[0].clone());
            let mut phi = |slot: &dyn Fn(&super::Slots) -> Value| self.out.phi(&all.iter().map(slot).collect::<Args>());
            for (at, local) in merged.locals.iter_mut().enumerate() {
                *local = if live.contains(at) { phi(&|slots| slots.locals[at]) } else { Value::NONE };
            }
            (0..merged.depth).for_each(|at| merged.stack[at] = phi(&|slots| slots.stack[at]));
            (0..merged.locks.len()).for_each(|at| merged.locks[at] = phi(&|slots| slots.locks[at]));
            self.scope.slots = merged;
        }
        if let Some(found) = heads {
            self.enter_loop(block, &found.assigned);
        }
        self.stress();
        Ok(())
    }

    fn enter_loop(&mut self, block: usize, assigned: &[bool]) {
        if self.may_guess(Reason::Hoisted) {
            let entry = Node::new(Op::LoopEntry(self.scope.method, self.scope.bci as u16), Kind::Void, &[])
                .at(self.state_before());
            self.out.emit(entry);
        }
        let header = self.out.begin_loop(&Effects::everything(), self.out.frequency() * TRIPS);
        let (live, slots, mut varying) =
            (self.scope.flow.live_locals(self.scope.bci), &mut self.scope.slots, Vec::new());
        let locals = slots.locals.len();
        for (at, slot) in slots.locals.iter_mut().chain(&mut slots.stack[..slots.depth]).enumerate() {
            if at < locals && !live.contains(at) {
                *slot = Value::NONE;
            } else if *slot != Value::NONE && (at >= locals || assigned.get(at) == Some(&true)) {
                *slot = self.out.loop_phi(*slot, RefType::UNKNOWN);
                varying.push(at);
            }
        }
        self.scope.headers.insert(block, Header { block: header, varying, locks: slots.locks.len() });
        self.checkpoint = None;
    }

    /// Runs `work` on a path that starts from the current frame, and restores that frame.
    pub(super) fn on_path<R>(&mut self, path: Option<Path>, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let saved = (self.scope.slots.clone(), self.checkpoint, self.scope.bci, self.scope.depth_before);
        self.out.resume(path);
        let result = work(self);
        (self.scope.slots, self.checkpoint, self.scope.bci, self.scope.depth_before) = saved;
        result
    }

    /// Compares classes instead of their mirrors, so that the outcome says something about the object.
    fn mirrored_class(&mut self, mirror: Value) -> Option<Value> {
        if let Some(class) = self.class_just_mirrored(mirror) {
            return Some(class);
        }
        let mirror = self.out.known_object(mirror).filter(|object| object.class() == vmd_runtime::jdk::CLASS.get())?;
        Some(self.out.class(Class::of_mirror(mirror)))
    }

    fn pop_condition(&mut self, opcode: u8) -> Condition {
        const RELATIONS: [Relation; 6] =
            [Relation::Eq, Relation::Ne, Relation::Lt, Relation::Ge, Relation::Gt, Relation::Le];
        let relation = RELATIONS[usize::from(if opcode >= IFNULL { opcode - IFNULL } else { opcode - IFEQ }) % 6];
        if !matches!(opcode, IF_ICMPEQ..=IF_ACMPNE) {
            let mut value = self.pop();
            if matches!(relation, Relation::Eq | Relation::Ne) {
                value = self.out.zero_when(value);
            }
            return self.out.compare_with(value, relation, 0);
        }
        let [left, right] = self.pop_many();
        let classes = self.mirrored_class(left).and_then(|left| Some((left, self.mirrored_class(right)?)));
        let (left, right) = classes.unwrap_or((left, right));
        Condition::new(left, relation, right)
    }

    pub(super) fn conditional(&mut self, instruction: Instruction) -> Result<()> {
        let condition = self.pop_condition(instruction.opcode);
        let targets = [instruction.branch_target().expect("a branch has a target"), instruction.next_bci()];
        let (taken, not_taken) = self.profile().at(instruction.bci).branch_counts();
        let one_way = taken.min(not_taken) == 0 && taken.max(not_taken) >= MATURE && self.may_guess(Reason::Branch);
        // Every loop ends some day.
        let exits = targets.map(|target| self.frequency_outside_loop(target));
        if one_way
            && self.out.decide(condition).is_err()
            && !(exits[usize::from(taken > 0)].is_some() && self.ends_cheaply(targets[usize::from(taken > 0)]))
        {
            self.guard(if taken > 0 { condition } else { condition.negated() }, Reason::Branch);
            return self.jump(targets[usize::from(taken == 0)]);
        }
        let likelihood = (taken as f32 + 0.5) / (taken as f32 + not_taken as f32 + 1.0);
        let paths = self.out.branch(condition, likelihood);
        let forks = paths.iter().all(Option::is_some);
        for ((path, target), exit) in paths.into_iter().zip(targets).zip(exits) {
            if let (Some(path), Some(frequency), true) = (&path, exit, forks) {
                self.out.set_frequency(path, frequency);
            }
            self.out.resume(path);
            if self.scope.flow.code.bytes[target] == IRETURN {
                let path = self.out.suspend();
                self.on_path(path, |this| this.jump(target))?;
            }
            self.jump(target)?;
        }
        Ok(())
    }

    /// Whether the block at `bci` only moves values and returns.
    fn ends_cheaply(&self, bci: usize) -> bool {
        let mut instructions = self.scope.flow.instructions(self.scope.flow.block(bci));
        instructions
            .find(|at| !matches!(at.opcode, ACONST_NULL..=SIPUSH | ILOAD..=ALOAD_3))
            .is_some_and(|at| matches!(at.opcode, IRETURN..=RETURN))
    }

    /// If going to `bci` leaves the innermost loop, how often that loop is entered.
    fn frequency_outside_loop(&self, bci: usize) -> Option<f32> {
        let flow = &self.scope.flow;
        let left = flow.innermost_loop(flow.block(self.scope.bci)).filter(|found| !found.members[flow.block(bci)])?;
        Some(self.out.graph[self.scope.headers.get(&left.header)?.block].frequency / TRIPS)
    }

    /// Goes to a switch's case or a handler, which the interpreter keeps if it has never been there.
    pub(super) fn jump_if_reached(&mut self, bci: usize) -> Result<()> {
        (self.scope.bci, self.scope.depth_before) = (bci, self.scope.slots.depth);
        if self.profile().has_run(0) && !self.profile().has_run(bci) && self.may_guess(Reason::Unreached) {
            self.unreached();
        }
        self.jump(bci)
    }

    pub(super) fn switch(&mut self, switch: Switch) -> Result<()> {
        let (key, mut targets) = (self.pop(), vec![switch.default]);
        let mut numbers = rustc_hash::FxHashMap::default();
        let cases = switch.cases().filter(|case| case.1 != switch.default).map(|(key, target)| {
            let number = *numbers.entry(target).or_insert_with(|| {
                targets.push(target);
                targets.len() as u32 - 1
            });
            (key, number)
        });
        let cases = cases.collect();
        for (path, target) in self.out.switch(key, cases, targets.len()).into_iter().zip(targets) {
            self.on_path(path, |this| this.jump_if_reached(target))?;
        }
        Ok(())
    }

    /// Ends the current path with `value`.
    pub(super) fn outcome(&mut self, value: Value) -> Option<Outcome> {
        self.out.suspend().map(|path| Outcome { path, value, checkpoint: self.checkpoint })
    }

    /// Goes on where the outcomes meet, and gives their value.
    pub(super) fn join(&mut self, outcomes: Vec<Outcome>) -> Option<Value> {
        let first = outcomes.first()?.checkpoint;
        self.checkpoint = first.filter(|_| outcomes.iter().all(|outcome| outcome.checkpoint == first));
        let (paths, values): (Vec<_>, Args) = outcomes.into_iter().map(|outcome| (outcome.path, outcome.value)).unzip();
        self.out.merge(paths);
        Some(self.out.phi(&values)).filter(|&value| value != Value::NONE)
    }

    /// Pushes the result of the current instruction. If a branch follows, each outcome takes it separately.
    pub(super) fn proceed(&mut self, instruction: Instruction, outcomes: Vec<Outcome>) -> Result<()> {
        let flow = &self.scope.flow;
        let next =
            Instruction::at(flow.code.bytes, instruction.next_bci()).filter(|next| flow.block_at(next.bci).is_none());
        let is_constant =
            |outcome: &Outcome| outcome.value != Value::NONE && self.out.graph.constant(outcome.value).is_some();
        let worthwhile = (2..=6).contains(&outcomes.len()) && outcomes.iter().any(is_constant);
        let passes_on = self.scope.slots.locks.is_empty() && !self.callers.is_empty();
        match next.filter(|next| {
            worthwhile
                && (matches!(next.opcode, IFEQ..=IFLE | IFNULL | IFNONNULL) || next.opcode == IRETURN && passes_on)
        }) {
            Some(next) => outcomes.into_iter().try_for_each(|outcome| {
                self.checkpoint = outcome.checkpoint;
                self.on_path(Some(outcome.path), |this| {
                    this.push(outcome.value);
                    this.execute(next)
                })
            }),
            None => {
                self.join(outcomes).into_iter().for_each(|value| self.push(value));
                Ok(())
            }
        }
    }

    pub(super) fn leave_method(&mut self) -> Result<()> {
        let method = self.scope.method;
        let result = (Kind::of(method.return_type) != Kind::Void).then(|| self.pop());
        // javac has made sure already, and compiled the JDK.
        let result = result
            .map(|value| if method.class.loader.is_boot() { value } else { self.narrowed(value, method.return_type) });
        if self.scope.slots.locks.len() != usize::from(method.is(access::SYNCHRONIZED)) {
            return Err(Bailout("locks are not balanced"));
        }
        self.release_method_lock();
        if self.callers.is_empty() {
            self.out.finish(End::Return(result));
        } else {
            let outcome = self.outcome(result.unwrap_or(Value::NONE));
            self.scope.returns.extend(outcome);
        }
        Ok(())
    }

    pub(super) fn release_method_lock(&mut self) {
        if let Some(object) = self.scope.slots.locks.pop() {
            self.effect(Node::new(Op::Unlock, Kind::Void, &[object]));
        }
    }
}

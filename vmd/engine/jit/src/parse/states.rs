//! States for deoptimisation, and the guards that use them.

use super::Parser;
use crate::ir::*;
use crate::profile::Profile;
use vmd_runtime::compiled::{Reason, Trap};

/// A state from which the interpreter can repeat everything that the current path has done since.
#[derive(Clone, Copy, PartialEq)]
pub struct Checkpoint {
    state: StateId,
    /// How many nodes there were. Later allocations are repeated too, so writing to them is no side effect.
    nodes: usize,
}

extern "C" fn stays_compiled() -> u32 {
    /// One in this many checkpoints leaves compiled code.
    const INTERVAL: u32 = 61;
    thread_local!(static PASSED: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    PASSED.replace((PASSED.get() + 1) % INTERVAL).min(1)
}

impl Parser<'_> {
    pub(super) fn profile(&self) -> Profile {
        Profile::of(self.scope.method)
    }

    pub(super) fn trap(&self, reason: Reason) -> Trap {
        Trap { method: self.scope.method, bci: self.scope.bci as u16, reason }
    }

    /// Whether this guess has not yet failed at the current instruction.
    pub(super) fn may_guess(&self, reason: Reason) -> bool {
        self.task.speculates && !self.task.history.contains(self.trap(reason))
    }

    pub(super) fn is_guarded(&self) -> bool {
        let scope = &self.scope;
        let has_handler = || scope.flow.code.handlers.into_iter().any(|handler| handler.covers(scope.bci));
        scope.caller_is_guarded || !scope.slots.locks.is_empty() || has_handler()
    }

    /// The current frame at `bci`, with this much of its stack.
    pub(super) fn frame(&mut self, bci: usize, depth: usize) -> FrameId {
        let (scope, live) = (&self.scope, self.scope.flow.live_locals(bci));
        let locals =
            (0..).zip(&scope.slots.locals).map(|(at, &value)| if live.contains(at) { value } else { Value::NONE });
        let mut values: Vec<Value> = locals.collect();
        values.truncate(values.iter().rposition(|&value| value != Value::NONE).map_or(0, |last| last + 1));
        let (locals, stack) = (values.len() as u16, depth as u16);
        values.extend(scope.slots.stack[..depth].iter().chain(&scope.slots.locks));
        self.out.graph.frames.push(Frame {
            caller: scope.caller,
            method: scope.method,
            bci: bci as u16,
            values,
            locals,
            stack,
        })
    }

    pub(super) fn position(&mut self) -> FrameId {
        let (caller, method, bci) = (self.scope.caller_position, self.scope.method, self.scope.bci as u16);
        self.out.graph.frames.push(Frame { caller, method, bci, values: Vec::new(), locals: 0, stack: 0 })
    }

    pub(super) fn state_at(&mut self, bci: usize, depth: usize) -> StateId {
        let current = std::mem::replace(&mut self.scope.bci, bci);
        let state = State { frame: self.frame(bci, depth), objects: Vec::new(), guarded: self.is_guarded() };
        self.scope.bci = current;
        self.out.graph.states.push(state)
    }

    /// From which the current instruction is repeated.
    pub(super) fn state_before(&mut self) -> StateId {
        self.state_at(self.scope.bci, self.scope.depth_before)
    }

    /// In which the current instruction has popped its operands, and is about to give a result or throw.
    pub(super) fn state_during(&mut self) -> StateId {
        self.state_at(self.scope.bci, self.scope.slots.depth)
    }

    /// For an exception that leaves the whole compiled frame.
    pub(super) fn bare_state(&mut self) -> StateId {
        let frame = self.position();
        self.out.graph.states.push(State { frame, objects: Vec::new(), guarded: false })
    }

    pub(super) fn checkpoint(&mut self) -> StateId {
        if self.checkpoint.is_none() {
            self.checkpoint = Some(Checkpoint { state: self.state_before(), nodes: self.out.graph.nodes.len() });
        }
        self.checkpoint.expect("just set").state
    }

    /// Adds a node that the interpreter must not repeat.
    pub(super) fn effect(&mut self, node: Node) -> Value {
        let is_repeatable = |checkpoint: &Checkpoint| {
            let is_new = |object: Value| matches!(self.out.graph[object].op, Op::New(_) | Op::NewArray(_));
            matches!(node.op, Op::Store(_))
                && is_new(node.args[0])
                && node.args[0].as_u32() as usize >= checkpoint.nodes
        };
        self.checkpoint = self.checkpoint.filter(is_repeatable);
        self.out.emit(node)
    }

    /// Leaves the rest to the interpreter unless the condition holds.
    pub(super) fn guard(&mut self, condition: Condition, reason: Reason) {
        if self.out.decide(condition) != Ok(true) {
            let op = Op::Guard(condition.test, Failure::Deoptimize(self.trap(reason)));
            let node = Node::new(op, Kind::Void, &[condition.left, condition.right]).at(self.checkpoint());
            self.out.emit(node);
        }
    }

    /// Leaves the current instruction to the interpreter, which will resolve what it needs.
    pub(super) fn unreached(&mut self) {
        let fail = Node::new(Op::Fail(Failure::Deoptimize(self.trap(Reason::Unreached))), Kind::Void, &[]);
        let fail = fail.at(self.state_before());
        self.out.emit(fail);
    }

    /// With `DeoptimizeALot`, adds a guard that fails now and then.
    pub(super) fn stress(&mut self) {
        if self.task.stresses {
            let stays = self.out.op(
                Op::Leaf(Leaf { address: stays_compiled as *const () as usize, writes: false }),
                Kind::Int,
                &[],
            );
            let stays = self.out.compare_with(stays, Relation::Ne, 0);
            self.guard(stays, Reason::Stress);
        }
    }
}

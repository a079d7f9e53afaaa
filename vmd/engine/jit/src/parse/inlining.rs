//! Decides which calls to inline, and parses their targets in place.

use super::flow::Flow;
use super::{Outcome, Parser, Scope};
use crate::ir::*;
use crate::profile::Profile;
use crate::{Result, policy};
use std::rc::Rc;
use vmd_classfile::access;
use vmd_runtime::MethodRef;

/// Sizes are in bytes of bytecode. A method this small is no more code than its call.
const TRIVIAL_SIZE: usize = 12;
const SMALL_SIZE: usize = 35;
const HOT_SIZE: usize = 325;
/// A method up to this size is inlined to keep a new object from escaping.
const KEEPING_SIZE: usize = 100;
/// Runs per call of the compiled method from which a site is warm, and from which it is hot.
const WARM: f32 = 0.02;
const HOT: f32 = 0.2;
/// A hot method whose own machine code is larger than this is called, not compiled again.
const HOT_MACHINE_BYTES: usize = 2500;
const MAX_DEPTH: usize = 12;
/// Method handles and accessors go this deep, since they leave little behind.
const MAX_FORCED_DEPTH: usize = 80;
/// From how many nodes on hot methods, then small ones, then all are no longer inlined.
const NODE_BUDGETS: [usize; 3] = [2500, 5000, 15_000];

/// Unless the compilation is thorough, only small methods are inlined, and up to this many nodes.
const MODEST_BUDGET: usize = 400;

fn is_forced(method: MethodRef) -> bool {
    method.is_force_inline() || method.is_lambda_form()
}

impl Parser<'_> {
    /// Whether a call of exactly `method` would do better than an indirect one.
    pub(super) fn is_worth_knowing(&mut self, method: MethodRef) -> bool {
        method.is(access::NATIVE)
            || self.version_to_inline(method).is_some_and(|version| self.wants_inlined(version, &[]))
    }

    /// `None` while the method is probed, since every call of it must then be seen.
    fn version_to_inline(&mut self, method: MethodRef) -> Option<MethodRef> {
        if method.is_probed() {
            self.out.constants.keep_loaded(method.class);
            self.probed_callees.push(method);
        }
        (!method.is_probed()).then(|| method.current())
    }

    fn wants_inlined(&mut self, method: MethodRef, args: &[Value]) -> bool {
        let Some(body) = method.existing_body().filter(|_| !method.is_dont_inline()) else { return false };
        let (size, frequency, nodes) = (body.code.bytes.len(), self.out.frequency(), self.out.graph.nodes.len());
        let scopes = || self.callers.iter().chain([&self.scope]);
        if is_forced(method) || size <= TRIVIAL_SIZE && scopes().all(|scope| scope.method != method) {
            return self.callers.len() < MAX_FORCED_DEPTH && nodes < NODE_BUDGETS[2];
        }
        let depth = scopes().filter(|scope| !is_forced(scope.method) && !scope.method.class.is_hidden).count();
        let recursions = scopes().filter(|scope| scope.method == method).count();
        let is_throwable = method.is_constructor() && vmd_runtime::jdk::THROWABLE.includes(method.class);
        if depth > MAX_DEPTH || recursions > 1 || is_throwable || !Profile::of(method).has_run(0) {
            return false;
        }
        let machine_bytes = usize::from(method.compilation.machine_bytes.load(std::sync::atomic::Ordering::Relaxed));
        let pays = match size {
            ..=SMALL_SIZE => frequency >= WARM && nodes < NODE_BUDGETS[1] && machine_bytes < 2 * HOT_MACHINE_BYTES,
            _ => size <= HOT_SIZE && frequency >= HOT && nodes < NODE_BUDGETS[0] && machine_bytes < HOT_MACHINE_BYTES,
        };
        // One call, however rare, would keep an object from being removed with all its locks and stores.
        let is_removable = |&arg: &Value| matches!(self.out.graph[arg].op, Op::New(_)) && !self.passed_on.contains(arg);
        let pays = pays || size <= KEEPING_SIZE && nodes < NODE_BUDGETS[0] && args.iter().any(is_removable);
        let is_affordable = self.task.is_thorough || size <= SMALL_SIZE && nodes < MODEST_BUDGET;
        self.held_back |= pays && !is_affordable;
        pays && is_affordable
    }

    pub(super) fn can_note_inlining(&self) -> bool {
        self.out.graph.inlinings.len() < crate::lower::MAX_INLININGS
    }

    /// Also makes the code depend on this version of the method.
    pub(super) fn note_inlining(&mut self, method: MethodRef) -> u16 {
        let call = self.origin();
        self.out.graph.inlinings.push(Inlining { method, call });
        self.out.graph.inlinings.len() as u16
    }

    pub(super) fn try_inline(&mut self, method: MethodRef, args: &[Value]) -> Result<Option<Vec<Outcome>>> {
        let Some(method) = self.version_to_inline(method) else { return Ok(None) };
        // These may never have been interpreted.
        if is_forced(method) || method.class.super_class.is_none() {
            method.body();
        }
        if !self.wants_inlined(method, args)
            || !self.can_note_inlining()
            || policy::has_flag(method, policy::FAILED)
            || policy::must_be_interpreted(method)
        {
            return Ok(None);
        }
        let flow = self.flows.entry(method).or_insert_with(|| Flow::of(method.body()?.code).ok().map(Rc::new));
        let Some(flow) = flow.clone() else { return Ok(None) };
        self.out.constants.keep_loaded(method.class);
        self.thread.safepoint();
        let callee = Scope {
            inlining: self.note_inlining(method),
            caller: Some(self.frame(self.scope.bci, self.scope.slots.depth)),
            caller_position: Some(self.position()),
            caller_is_guarded: self.is_guarded(),
            ..Scope::new(method, flow)
        };
        self.callers.push(std::mem::replace(&mut self.scope, callee));
        self.out.origin = self.origin();
        self.enter_method(args);
        self.parse_blocks(0)?;
        let callee = std::mem::replace(&mut self.scope, self.callers.pop().expect("just pushed"));
        self.out.origin = self.origin();
        if let Some(exception) = self.join(callee.throws) {
            let path = self.out.suspend();
            self.on_path(path, |this| this.dispatch(exception))?;
        }
        Ok(Some(callee.returns))
    }
}

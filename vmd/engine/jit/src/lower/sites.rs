//! Lowers the places where control leaves compiled code, and records where the frame's values are at each.
//!
//! A value with a [home](super::placement) is there already. The others get there in one of two ways:
//! - At a call that may clobber every register, they are *context operands* of Cranelift's `try_call`. That costs no
//!   instruction, and Cranelift reports their spill slots. Its allocator keeps a value in one place at a block's end,
//!   so the collector can update references right there.
//! - On a slow path, which must not disturb the fast one's registers, they are stored to a buffer in the frame. The stub
//!   preserves all registers, and references are loaded again afterwards.

use super::finish::{AT_HOME, Draft, Tables};
use super::{Label, Lowerer, MEMORY, UNREACHABLE, Values, java_signature, signature, type_of};
use crate::ir::*;
use cranelift_codegen::cursor::{Cursor, CursorPosition};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self as clif, BlockArg, ExceptionTableItem, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use rustc_hash::FxHashMap;
use std::mem::offset_of;
use vmd_runtime::classes::Method;
use vmd_runtime::compiled::{Request, Scope, Source, Stub, THREAD_RESULT, Trap, VirtualPlan};
use vmd_runtime::threads::offsets;

/// A check with nothing to pass on. Cranelift makes it one jump, which `finish` points at a call.
pub(super) const CHECK: clif::TrapCode = clif::TrapCode::unwrap_user(2);

/// A way out that never comes back. Guards with the same state share one.
struct Exit {
    draft: usize,
    values: Values,
    /// Each guard's block, and the number of its trap.
    entries: Vec<(clif::Block, Option<u32>)>,
}

pub(super) struct Sites {
    tables: Tables,
    scopes: SecondaryMap<FrameId, Option<u32>>,
    exits: Vec<Exit>,
    shared_exits: FxHashMap<StateId, usize>,
    stubs: FxHashMap<(Stub, CallConv, usize), clif::FuncRef>,
}

impl Sites {
    pub fn new(function: &mut clif::Function, homes: u32) -> Sites {
        // Locations are kept relative to the first, and one less than that would read as none.
        function.params.ensure_base_srcloc(clif::SourceLoc::new(0));
        let [buffer, homes] = [0, 8 * homes].map(|bytes| {
            function.create_sized_stack_slot(clif::StackSlotData::new(clif::StackSlotKind::ExplicitSlot, bytes, 3))
        });
        let (scopes, exits, shared_exits, stubs) = Default::default();
        Sites { tables: Tables::new(buffer, homes), scopes, exits, shared_exits, stubs }
    }
}

impl Lowerer<'_> {
    fn buffer_of(&mut self, slots: usize) -> clif::Value {
        let buffer = self.sites.tables.buffer;
        let size = &mut self.out.func.sized_stack_slots[buffer].size;
        *size = (8 * slots as u32).max(*size);
        self.out.ins().stack_addr(types::I64, buffer, 0)
    }

    pub(super) fn first_home(&mut self) -> clif::Value {
        self.out.ins().stack_addr(types::I64, self.sites.tables.homes, 0)
    }

    /// Eight bytes of the frame that hold nothing between sites.
    pub(super) fn site_buffer(&mut self) -> clif::Value {
        self.buffer_of(1)
    }

    fn function(&mut self, stub: Stub, signature: clif::SigRef) -> clif::FuncRef {
        let name = clif::ExternalName::User(clif::UserExternalNameRef::from_u32(stub as u32));
        self.out.func.import_function(clif::ExtFuncData { name, signature, colocated: true, patchable: false })
    }

    fn stub(&mut self, stub: Stub, convention: CallConv, arguments: usize) -> clif::FuncRef {
        if let Some(&known) = self.sites.stubs.get(&(stub, convention, arguments)) {
            return known;
        }
        let signature = self.import(signature(convention, &[types::I64][..arguments], None));
        let function = self.function(stub, signature);
        self.sites.stubs.insert((stub, convention, arguments), function);
        function
    }

    pub(super) fn preserving_stub(&mut self, stub: Stub, arguments: usize) -> clif::FuncRef {
        self.stub(stub, CallConv::PreserveAll, arguments)
    }

    fn scope(&mut self, frame: FrameId) -> u32 {
        if let Some(known) = self.sites.scopes[frame] {
            return known;
        }
        let Frame { caller, method, bci, ref values, locals, stack } = self.graph.frames[frame];
        let (caller, locks) = (caller.map(|caller| self.scope(caller)), values.len() as u16 - locals - stack);
        self.sites.tables.scopes.push(Scope { method, caller, bci, locals, stack, locks });
        *self.sites.scopes[frame].insert(self.sites.tables.scopes.len() as u32 - 1)
    }

    /// Describes a site. Gives its number and the values that must be brought to the frame there, `live` first.
    /// Until `finish`, a source in the frame holds an index into those values, or a home.
    fn describe(
        &mut self,
        state: StateId,
        request: Request,
        operands: &[Value],
        live: &[Value],
    ) -> (usize, Vec<Value>) {
        let (graph, scope) = (self.graph, self.scope(self.graph.states[state].frame));
        let (objects, homes) = (&graph.states[state].objects, &self.placement.homes);
        let (mut held, mut references) = (Vec::new(), Vec::new());
        let mut place = |value: Value| {
            let place = homes[value].map_or_else(
                || {
                    held.iter().position(|&known| known == value).unwrap_or_else(|| {
                        held.push(value);
                        held.len() - 1
                    }) as u32
                },
                |slot| AT_HOME | slot,
            );
            references.extend((graph[value].kind == Kind::Ref).then_some(place));
            place
        };
        live.iter().for_each(|&value| _ = place(value));
        let mut source = |value: Value| {
            if value == Value::NONE {
                return Source::Nothing;
            }
            match graph[value].op {
                Op::Constant(bits) => i32::try_from(bits)
                    .map_or_else(|_| Source::Word(self.sites.tables.word(bits as u64)), Source::Small),
                Op::Object(slot) => Source::Root(self.sites.tables.word(slot as u64)),
                Op::Virtual(_) => Source::Virtual(
                    objects.iter().position(|at| at.identity == value).expect("its state lists it") as u32,
                ),
                _ if type_of(graph[value].kind).bits() == 32 => Source::Frame32(place(value)),
                _ => Source::Frame64(place(value)),
            }
        };
        let slots = graph.frames_of(state).flat_map(|frame| &frame.values);
        let sources = operands.iter().chain(slots).map(|&value| source(value)).collect();
        let plan = |object: &VirtualObject| {
            let Op::Virtual(class) = graph[object.identity].op else { unreachable!("an identity is virtual") };
            let fields = object.fields.iter().map(|&(offset, stored, value)| (offset, stored, source(value))).collect();
            VirtualPlan { class, length: object.length, fields }
        };
        let objects = objects.iter().map(plan).collect();
        let (operands, guarded) = (operands.len() as u8, graph.states[state].guarded);
        let drafts = &mut self.sites.tables.drafts;
        drafts.push(Draft {
            origin: self.origin,
            request,
            scope,
            operands,
            guarded,
            sources,
            objects,
            references,
            buffered: false,
        });
        (drafts.len() - 1, held)
    }

    fn label(&mut self, instruction: clif::Inst, draft: usize) {
        self.out.func.set_srcloc(instruction, Label::Site(draft).into());
    }

    fn call_buffered(&mut self, draft: usize, values: &[clif::Value], stub: Stub, args: &[clif::Value]) {
        if !values.is_empty() {
            let buffer = self.buffer_of(values.len());
            for (offset, &value) in (0..).step_by(8).zip(values) {
                self.out.ins().store(MEMORY, value, buffer, offset);
            }
        }
        let stub = self.preserving_stub(stub, args.len());
        let call = self.out.ins().call(stub, args);
        self.label(call, draft);
        self.sites.tables.drafts[draft].buffered = true;
    }

    /// The exception table of the call that `value` makes, and the block in which it returns.
    fn context(
        &mut self,
        value: Value,
        held: &[Value],
        signature: clif::SigRef,
    ) -> (clif::ExceptionTable, clif::Block) {
        let mut items: Vec<_> = held.iter().map(|&value| ExceptionTableItem::Context(self.value(value))).collect();
        let data = &self.graph[self.block];
        if let (End::Catch([_, handler]), true) = (&data.end, data.nodes.last() == Some(&value)) {
            let handler = self.target(*handler);
            items.push(ExceptionTableItem::Default(self.out.func.dfg.block_call(handler, &[])));
        }
        let (next, dfg) = (self.new_block(), &mut self.out.func.dfg);
        let results = &[BlockArg::TryCallRet(0)][..dfg.signatures[signature].returns.len()];
        let normal = dfg.block_call(next, results);
        (dfg.exception_tables.push(clif::ExceptionTableData::new(signature, normal, items)), next)
    }

    fn call_runtime(&mut self, value: Value, request: Request) {
        let (draft, held) = self.describe_safepoint(value, request, &self.graph[value].args);
        let stub = self.stub(Stub::Request, CallConv::Winch, 0);
        let (table, next) = self.context(value, &held, self.out.func.dfg.ext_funcs[stub].signature);
        let call = self.out.ins().try_call(stub, &[], table);
        self.label(call, draft);
        self.switch_to(next, self.cold);
    }

    fn describe_safepoint(&mut self, value: Value, request: Request, operands: &[Value]) -> (usize, Vec<Value>) {
        let live = self.placement.across[&value].clone();
        self.describe(self.graph[value].state.expect("a safepoint has a state"), request, operands, &live)
    }

    /// Asks the runtime to do `value` if `test` is not zero, and runs `fast` otherwise.
    pub(super) fn slow_path(
        &mut self,
        test: clif::Value,
        value: Value,
        request: Request,
        fast: impl FnOnce(&mut Self) -> Option<clif::Value>,
    ) -> Option<clif::Value> {
        let (node, slow, join) = (&self.graph[value], self.side_exit(test), self.new_block());
        let live = self.placement.across[&value].iter().copied();
        let reloaded: Vec<Value> = live.filter(|&live| self.placement.homes[live].is_none()).collect();
        let result = fast(self);
        let args: Values = reloaded.iter().map(|&live| self.value(live)).chain(result).collect();
        self.jump(join, &args);

        self.switch_to(slow, true);
        let site = self.describe_safepoint(value, request, &node.args);
        if let Op::New(class) | Op::NewArray(class) = node.op {
            let draft = &mut self.sites.tables.drafts[site.0];
            draft.sources.insert(0, Source::Small(class.address().cast_signed()));
            draft.operands += 1;
        }
        let (stub, object) =
            if request == Request::Lock { (Stub::Lock, Some(self.value(node.args[0]))) } else { (Stub::Request, None) };
        let values: Values = site.1.iter().map(|&held| self.value(held)).collect();
        self.call_buffered(site.0, &values, stub, object.as_slice());
        let buffer = self.buffer_of(reloaded.len());
        let mut args: Values =
            (0..reloaded.len()).map(|at| self.out.ins().load(types::I64, MEMORY, buffer, 8 * at as i32)).collect();
        args.extend(result.map(|_| self.thread_field(types::I64, THREAD_RESULT)));
        self.jump(join, &args);

        self.switch_to(join, self.cold);
        reloaded.iter().for_each(|&live| self.values[live] = Some(self.parameter(types::I64)));
        result.map(|_| self.parameter(types::I64))
    }

    pub(super) fn site(&mut self, value: Value) -> Option<clif::Value> {
        let node = &self.graph[value];
        let state = node.state.expect("a site has a state");
        match node.op {
            Op::Guard(test, failure) => {
                let fails = self.condition(Condition::of(test, &node.args).negated());
                let (draft, held, trap) = self.describe_exit(state, failure, &node.args[2..]);
                // A comparison of floats may take two jumps.
                if held.is_empty() && test.if_unordered.is_none() {
                    let check = self.out.ins().trapnz(fails, CHECK);
                    self.label(check, draft);
                } else {
                    let entry = self.side_exit(fails);
                    self.add_exit(entry, state, draft, &held, trap);
                }
                None
            }
            Op::Fail(failure) => {
                let entry = self.new_block();
                self.jump(entry, &[]);
                self.out.set_position(CursorPosition::Nowhere);
                let (draft, held, trap) = self.describe_exit(state, failure, &node.args);
                self.add_exit(entry, state, draft, &held, trap);
                None
            }
            Op::Poll => {
                let word = self.thread_field(types::I32, offsets::POLL_WORD);
                let requested = self.out.ins().icmp_imm_u(clif::condcodes::IntCC::NotEqual, word, 0);
                self.slow_path(requested, value, Request::Poll, |_| None)
            }
            Op::Runtime(request) => {
                self.call_runtime(value, request);
                (node.kind != Kind::Void).then(|| self.thread_field(type_of(node.kind), THREAD_RESULT))
            }
            Op::Call(callee) => self.call(value, callee),
            op => unreachable!("{op:?} is no site"),
        }
    }

    fn call(&mut self, value: Value, callee: Callee) -> Option<clif::Value> {
        let (graph, node) = (self.graph, &self.graph[value]);
        let request = Request::Call { returns_object: node.kind == Kind::Ref };
        let (draft, held) = self.describe_safepoint(value, request, &[]);
        let mut args = Values::from_slice(&[self.address(node.args[0])]);
        args.extend(node.args[1..].iter().map(|&arg| self.bits(arg)));
        let signature = self.import(java_signature(node.args[1..].iter().map(|&arg| graph[arg].kind), node.kind));
        let (table, next) = self.context(value, &held, signature);
        let call = match callee {
            Callee::Method => {
                let entry = self.out.ins().load(types::I64, MEMORY, args[0], offset_of!(Method, entry) as i32);
                self.out.ins().try_call_indirect(entry, &args, table)
            }
            Callee::Interface => {
                let stub = self.function(Stub::InterfaceCall, signature);
                self.out.ins().try_call(stub, &args, table)
            }
        };
        self.label(call, draft);
        self.switch_to(next, self.cold);
        (node.kind != Kind::Void).then(|| {
            let bits = self.parameter(type_of(node.kind).as_int());
            self.with_kind(node.kind, bits)
        })
    }

    fn trap_number(&mut self, trap: Trap) -> u32 {
        self.sites.tables.traps.push(trap);
        self.sites.tables.traps.len() as u32 - 1
    }

    /// Like `describe`, and also gives the number of the trap, if it is one.
    fn describe_exit(
        &mut self,
        state: StateId,
        failure: Failure,
        operands: &[Value],
    ) -> (usize, Vec<Value>, Option<u32>) {
        let (request, operands, trap) = match failure {
            Failure::Raise(fault) => (Request::Raise(fault), operands, None),
            Failure::Deoptimize(trap) => (Request::Deoptimize, &[Value::NONE][..], Some(self.trap_number(trap))),
        };
        let (draft, held) = self.describe(state, request, operands, &[]);
        if let Some(trap) = trap {
            self.sites.tables.drafts[draft].sources[0] = Source::Small(trap as i32);
        }
        (draft, held, trap)
    }

    fn add_exit(&mut self, entry: clif::Block, state: StateId, draft: usize, held: &[Value], trap: Option<u32>) {
        let values: Values = held.iter().map(|&held| self.value(held)).collect();
        let Sites { exits, shared_exits, tables, .. } = &mut self.sites;
        match shared_exits.get(&state).filter(|&&shared| trap.is_some() && exits[shared].values == values) {
            Some(&shared) => {
                tables.drafts.pop();
                exits[shared].entries.push((entry, trap));
            }
            None => {
                shared_exits.extend(trap.map(|_| (state, exits.len())));
                exits.push(Exit { draft, values, entries: vec![(entry, trap)] });
            }
        }
    }

    pub(super) fn finish_sites(mut self) -> Tables {
        for Exit { draft, mut values, entries } in std::mem::take(&mut self.sites.exits) {
            self.set_origin(self.sites.tables.drafts[draft].origin);
            if let [(entry, _)] = entries[..] {
                self.switch_to(entry, true);
            } else {
                let shared = self.new_block();
                for (entry, trap) in entries {
                    self.switch_to(entry, true);
                    let trap = self.integer(types::I32, trap.unwrap_or_default().into());
                    self.jump(shared, &[trap]);
                }
                self.switch_to(shared, true);
                self.sites.tables.drafts[draft].sources[0] = Source::Frame32(values.len() as u32);
                values.push(self.parameter(types::I32));
            }
            self.call_buffered(draft, &values, Stub::Request, &[]);
            self.out.ins().trap(UNREACHABLE);
        }
        self.sites.tables
    }
}

//! Turns bytecode into a graph in one pass, inlining calls as it meets them.
//!
//! Code that the interpreter never ran is left out, behind a guard. A guard goes back to the last *checkpoint*, the
//! first state after the latest side effect, so that neighbouring guards share one way out.

mod arithmetic;
mod calls;
mod control;
mod exceptions;
mod flow;
mod inlining;
mod intrinsics;
mod linkers;
mod objects;
mod peeling;
mod states;
mod type_tests;

use crate::assumptions::Assumption;
use crate::emit::{Constants, Emitter, Path};
use crate::ir::*;
use crate::{Bailout, Result, Task};
use cranelift_codegen::entity::EntitySet;
use flow::{BytecodeLoop, Flow};
use rustc_hash::FxHashMap;
use states::Checkpoint;
use std::rc::Rc;
use vmd_classfile::opcode::*;
use vmd_classfile::slots::SlotKind;
use vmd_classfile::{access, descriptor};
use vmd_runtime::{ClassRef, MethodRef, Name, Thread};

/// Bounds the time and memory of one compilation.
const MAX_NODES: usize = 60_000;

/// What an interpreter frame would hold.
#[derive(Clone)]
struct Slots {
    locals: Vec<Value>,
    /// Popping leaves the values in place, so that an instruction can still be repeated.
    stack: Vec<Value>,
    depth: usize,
    locks: Vec<Value>,
}

/// A way into a bytecode block.
struct Edge {
    path: Path,
    slots: Slots,
    checkpoint: Option<Checkpoint>,
}

/// One way for an instruction or an inlined method to end, with its result or exception.
struct Outcome {
    path: Path,
    value: Value,
    checkpoint: Option<Checkpoint>,
}

/// A loop header that has been parsed.
struct Header {
    block: Block,
    /// The locals, then the stack slots, that have phis.
    varying: Vec<usize>,
    locks: usize,
}

/// The method being parsed, or one that it is inlined in.
struct Scope {
    method: MethodRef,
    flow: Rc<Flow>,
    /// As in [`Origin`].
    inlining: u16,
    bci: usize,
    /// The stack's depth before the current instruction.
    depth_before: usize,
    slots: Slots,
    caller: Option<FrameId>,
    /// The caller without its values.
    caller_position: Option<FrameId>,
    caller_is_guarded: bool,
    /// By block.
    edges: Vec<Vec<Edge>>,
    headers: FxHashMap<usize, Header>,
    returns: Vec<Outcome>,
    throws: Vec<Outcome>,
}

struct Parser<'a> {
    thread: &'a Thread,
    task: &'a Task,
    out: Emitter<'a>,
    scope: Scope,
    /// Outermost first.
    callers: Vec<Scope>,
    checkpoint: Option<Checkpoint>,
    assumptions: Vec<Assumption>,
    probed_callees: Vec<MethodRef>,
    flows: FxHashMap<MethodRef, Option<Rc<Flow>>>,
    held_back: bool,
    /// What has been passed to a call that is not inlined.
    passed_on: EntitySet<Value>,
    peeled_bytes: u64,
}

pub struct Parsed {
    pub graph: Graph,
    pub assumptions: Vec<Assumption>,
    /// Methods that were not considered for inlining, because they are probed.
    pub probed_callees: Vec<MethodRef>,
    /// A thorough compilation would inline more.
    pub held_back: bool,
}

impl Parsed {
    /// Any method that it inlines may be redefined or probed.
    pub fn rests_on_assumptions(&self) -> bool {
        !(self.assumptions.is_empty() && self.graph.inlinings.is_empty() && self.probed_callees.is_empty())
    }
}

pub fn parse(thread: &Thread, task: &Task, constants: &mut Constants) -> Result<Parsed> {
    let (method, entry) = (task.unit.method, task.unit.loop_bci.map_or(0, usize::from));
    let flow = Flow::of(method.body().ok_or(Bailout("no bytecode"))?.code)?;
    let (callers, checkpoint, assumptions, probed_callees, flows, held_back, passed_on) = Default::default();
    let (out, scope) = (Emitter::new(constants), Scope::new(method, Rc::new(flow)));
    let mut parser = Parser {
        thread,
        task,
        out,
        scope,
        callers,
        checkpoint,
        assumptions,
        probed_callees,
        flows,
        held_back,
        passed_on,
        peeled_bytes: 0,
    };
    if task.unit.loop_bci.is_some() {
        parser.take_interpreter_frame(entry)?;
    } else {
        let arguments = parser.parameters();
        parser.enter_method(&arguments);
    }
    parser.parse_blocks(entry)?;
    let Parser { out, assumptions, probed_callees, held_back, .. } = parser;
    Ok(Parsed { graph: out.graph, assumptions, probed_callees, held_back })
}

impl Scope {
    fn new(method: MethodRef, flow: Rc<Flow>) -> Scope {
        let locals = vec![Value::NONE; flow.code.max_locals.max(method.argument_slots).into()];
        let stack = vec![Value::NONE; usize::from(flow.code.max_stack) + 1];
        Scope {
            method,
            inlining: 0,
            bci: 0,
            depth_before: 0,
            slots: Slots { locals, stack, depth: 0, locks: Vec::new() },
            caller: None,
            caller_position: None,
            caller_is_guarded: false,
            edges: flow.starts.iter().map(|_| Vec::new()).collect(),
            headers: FxHashMap::default(),
            returns: Vec::new(),
            throws: Vec::new(),
            flow,
        }
    }
}

/// The class that `user` means by a descriptor, if it is loaded.
fn loaded_class(user: ClassRef, descriptor: &[u8]) -> Option<ClassRef> {
    match descriptor {
        [b'[', component @ ..] => loaded_class(user, component)?.existing_array_class(),
        [b'L', name @ .., b';'] if name.starts_with(b"java/") => vmd_runtime::vm().boot_loader.find_loaded(name),
        [b'L', name @ .., b';'] => user.loader.find_loaded(name),
        _ => Some(vmd_runtime::Class::primitive(vmd_classfile::BasicType::of(descriptor))),
    }
}

fn declared_type(user: ClassRef, descriptor: Name) -> RefType {
    match descriptor {
        b"Ljava/lang/Object;" | [_] => RefType::UNKNOWN,
        _ => loaded_class(user, descriptor).map_or(RefType::UNKNOWN, RefType::declared),
    }
}

impl Parser<'_> {
    fn parameters(&mut self) -> Args {
        let method = self.scope.method;
        let receiver = (!method.is_static()).then(|| RefType::declared(method.class).not_null());
        let declared =
            descriptor::parameters(method.descriptor).map(|parameter| declared_type(method.class, parameter));
        let types = method.argument_types().zip(receiver.into_iter().chain(declared));
        (0..)
            .zip(types)
            .map(|(index, (basic, ty))| self.out.emit(Node::new(Op::Parameter(index), Kind::of(basic), &[]).typed(ty)))
            .collect()
    }

    /// Fills the locals of a new scope, and takes the lock of a synchronized method.
    fn enter_method(&mut self, arguments: &[Value]) {
        let (method, mut local) = (self.scope.method, 0);
        for &argument in arguments {
            self.scope.slots.locals[local] = argument;
            local += 1 + usize::from(self.out.kind(argument).is_wide());
        }
        if method.is(access::SYNCHRONIZED) {
            let object = if method.is_static() { self.out.object(Some(method.class.mirror())) } else { arguments[0] };
            self.lock(object, 0);
        }
    }

    /// The code gets the frame's locals, followed by the objects that it has locked.
    fn take_interpreter_frame(&mut self, bci: usize) -> Result<()> {
        let method = self.scope.method;
        let state = method.slot_maps().at(bci).filter(|state| state.stack.is_empty());
        for (index, slot) in (0..).zip(state.ok_or(Bailout("operands are live at the loop"))?.locals) {
            let kind = match slot {
                SlotKind::Int => Kind::Int,
                SlotKind::Long => Kind::Long,
                SlotKind::Float => Kind::Float,
                SlotKind::Double => Kind::Double,
                SlotKind::Reference => Kind::Ref,
                _ => continue,
            };
            self.scope.slots.locals[usize::from(index)] = self.out.op(Op::OsrSlot(index), kind, &[]);
        }
        for index in (self.scope.flow.code.max_locals..=u16::MAX).take(self.task.held_locks) {
            let object = self.out.emit(Node::new(Op::OsrSlot(index), Kind::Ref, &[]).typed(RefType::NON_NULL));
            self.scope.slots.locks.push(object);
        }
        Ok(())
    }

    fn parse_blocks(&mut self, entry: usize) -> Result<()> {
        let flow = self.scope.flow.clone();
        let first = flow.block(entry);
        if !flow.order.contains(&first) {
            return Err(Bailout("only a rare exception leads to the loop"));
        }
        self.add_edge(first);
        // Entering inside loops, finish their current iterations first, so that each then starts at its header.
        for around in flow.loops.iter().rev().filter(|found| found.members[first] && found.header != first) {
            self.parse_each(flow.order.iter().filter(|&&block| around.members[block] && block != around.header))?;
            self.scope.headers.clear();
        }
        self.parse_each(flow.order.iter())
    }

    fn parse_each<'b>(&mut self, blocks: impl Iterator<Item = &'b usize>) -> Result<()> {
        let flow = self.scope.flow.clone();
        for &block in blocks {
            let heads = flow.loops.iter().find(|found| found.header == block);
            heads.into_iter().try_for_each(|found| self.peel(found))?;
            self.parse_block(block, heads)?;
        }
        Ok(())
    }

    /// With `heads`, the block starts that loop.
    fn parse_block(&mut self, block: usize, heads: Option<&BytecodeLoop>) -> Result<()> {
        let flow = self.scope.flow.clone();
        if self.out.graph.nodes.len() > MAX_NODES {
            return Err(Bailout("the method is too large"));
        }
        self.out.origin = Origin { bci: flow.starts[block] as u16, ..self.origin() };
        self.enter_block(block, heads)?;
        let mut next = flow.starts[block];
        for instruction in flow.instructions(block) {
            if self.out.is_dead() {
                break;
            }
            self.execute(instruction)?;
            next = instruction.next_bci();
        }
        self.jump(next)
    }

    fn origin(&self) -> Origin {
        Origin { inlining: self.scope.inlining, bci: self.scope.bci as u16 }
    }

    fn push_slot(&mut self, value: Value) {
        let slots = &mut self.scope.slots;
        slots.stack[slots.depth] = value;
        slots.depth += 1;
    }

    fn push(&mut self, value: Value) {
        match self.out.kind(value) {
            Kind::Void => {}
            Kind::Long | Kind::Double => [value, Value::NONE].into_iter().for_each(|slot| self.push_slot(slot)),
            _ => self.push_slot(value),
        }
    }

    fn pop(&mut self) -> Value {
        let slots = &mut self.scope.slots;
        slots.depth -= 1 + usize::from(slots.stack[slots.depth - 1] == Value::NONE);
        slots.stack[slots.depth]
    }

    /// In the order they were pushed.
    fn pop_many<const N: usize>(&mut self) -> [Value; N] {
        let mut values = [(); N].map(|()| self.pop());
        values.reverse();
        values
    }

    /// Replaces the top `count` slots by those that `order` picks from them.
    fn shuffle(&mut self, count: usize, order: &[usize]) {
        let slots = &mut self.scope.slots;
        slots.depth -= count;
        let taken = Args::from_slice(&slots.stack[slots.depth..][..count]);
        order.iter().for_each(|&index| self.push_slot(taken[index]));
    }

    fn local(&self, index: u16) -> Result<Value> {
        Some(self.scope.slots.locals[usize::from(index)])
            .filter(|&value| value != Value::NONE)
            .ok_or(Bailout("a local is undefined"))
    }

    fn execute(&mut self, instruction: Instruction<'static>) -> Result<()> {
        (self.scope.bci, self.scope.depth_before) = (instruction.bci, self.scope.slots.depth);
        self.out.origin = self.origin();
        match (instruction.local(), instruction.opcode) {
            (Some((ILOAD..=ALOAD, index)), _) => self.push(self.local(index)?),
            (Some((ISTORE..=ASTORE, index)), _) => {
                let (value, index) = (self.pop(), usize::from(index));
                self.scope.slots.locals[index] = value;
                if self.out.kind(value).is_wide() {
                    self.scope.slots.locals[index + 1] = Value::NONE;
                }
            }
            (Some((IINC, index)), _) => {
                let sum =
                    self.out.binary_with(Binary::Add, self.local(index)?, instruction.immediate().unwrap_or(0).into());
                self.scope.slots.locals[usize::from(index)] = sum;
            }
            (_, NOP) => {}
            (_, POP) => self.shuffle(1, &[]),
            (_, POP2) => self.shuffle(2, &[]),
            (_, DUP) => self.shuffle(1, &[0, 0]),
            (_, DUP_X1) => self.shuffle(2, &[1, 0, 1]),
            (_, DUP_X2) => self.shuffle(3, &[2, 0, 1, 2]),
            (_, DUP2) => self.shuffle(2, &[0, 1, 0, 1]),
            (_, DUP2_X1) => self.shuffle(3, &[1, 2, 0, 1, 2]),
            (_, DUP2_X2) => self.shuffle(4, &[2, 3, 0, 1, 2, 3]),
            (_, SWAP) => self.shuffle(2, &[1, 0]),
            (_, ACONST_NULL..=SIPUSH | IADD..=DCMPG) => self.arithmetic(instruction)?,
            (_, IFEQ..=IF_ACMPNE | IFNULL | IFNONNULL) => self.conditional(instruction)?,
            (_, GOTO | GOTO_W) => self.jump(instruction.branch_target().expect("a goto has a target"))?,
            (_, TABLESWITCH | LOOKUPSWITCH) => self.switch(instruction.switch().expect("it is a switch"))?,
            (_, IRETURN..=RETURN) => self.leave_method()?,
            (_, INVOKEVIRTUAL..=INVOKEDYNAMIC) => self.invoke(instruction)?,
            (_, CHECKCAST | INSTANCEOF) => self.type_test(instruction)?,
            (_, ATHROW) => self.athrow()?,
            _ => self.object_instruction(instruction)?,
        }
        Ok(())
    }
}

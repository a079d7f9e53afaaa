//! Pool constants, fields, arrays, allocation and monitors.

use super::{Parser, declared_type};
use crate::assumptions::Assumption;
use crate::ir::*;
use crate::{Bailout, Result};
use std::mem::offset_of;
use vmd_classfile::opcode::*;
use vmd_classfile::{BasicType, Constant, access};
use vmd_runtime::classes::State as ClassState;
use vmd_runtime::compiled::{Fault, Reason, Request};
use vmd_runtime::{Class, ClassRef, FieldRef, Thread, jdk, metaspace};

/// In the order of the array instructions. `baload` and `bastore` serve booleans too.
const ELEMENT_TYPES: [BasicType; 8] = {
    use BasicType::*;
    [Int, Long, Float, Double, Reference, Byte, Char, Short]
};

extern "C" fn is_usable(class: u32) -> u32 {
    let class = class_at(class.into());
    (class.is_initialized() || class.is_being_initialized_by(Thread::current())).into()
}

/// Whether the JDK never changes a final field of this class of its own, in any way that matters.
fn keeps_finals(class: ClassRef) -> bool {
    let in_package = |package: &[u8]| class.name.starts_with(package);
    let is_box =
        || class.super_class.is_some_and(|parent| parent.name == b"java/lang/Number") && in_package(b"java/lang/");
    class.loader.is_boot()
        && (in_package(b"java/lang/invoke/")
            || in_package(b"sun/invoke/")
            || in_package(b"java/util/concurrent/atomic/") && class.name.ends_with(b"FieldUpdaterImpl")
            || matches!(
                class.name,
                b"java/lang/String" | b"java/lang/Boolean" | b"java/lang/Character" | b"java/lang/Enum"
            )
            || is_box())
}

pub(super) fn field_access(field: FieldRef) -> Access {
    let class = field.class;
    let is_final = match field.is_static() {
        // `System.setOut` and its kin change final fields.
        true => field.is(access::FINAL) && class.is_initialized() && class.name != b"java/lang/System",
        false if class.name == b"java/lang/Class" => field.name == b"componentType",
        false => {
            field.is_trusted_final() || field.is(access::FINAL) && keeps_finals(class) && !is_call_site_target(field)
        }
    };
    let dimensions = field.descriptor.iter().take_while(|&&letter| letter == b'[').count() as u8;
    let constancy = match (field.is_stable(), is_final) {
        (true, false) => Constancy::Stable(dimensions),
        (true, true) if dimensions > 0 => Constancy::Stable(dimensions),
        (_, true) => Constancy::Final,
        (false, false) => Constancy::Mutable,
    };
    // At any safepoint a collection may clear a referent, and another thread may close a scope and free its memory.
    let volatile = field.is(access::VOLATILE)
        || matches!(
            (class.name, field.name),
            (b"java/lang/ref/Reference", b"referent") | (b"jdk/internal/foreign/SharedScope", b"state")
        );
    let place = Place::Field { offset: field.offset, id: metaspace::address(field) };
    Access { stored: field.basic_type, place, volatile, constancy }
}

fn is_call_site_target(field: FieldRef) -> bool {
    field.class.name == b"java/lang/invoke/CallSite" && field.name == b"target"
}

impl Parser<'_> {
    pub(super) fn object_instruction(&mut self, instruction: Instruction) -> Result<()> {
        let (file, opcode) = (self.scope.method.file, instruction.opcode);
        let result = match opcode {
            LDC..=LDC2_W => self.pool_constant(instruction.pool_index()),
            GETSTATIC..=PUTFIELD => match self.linked_field(instruction) {
                Some(field) => return self.access_field(opcode, field),
                None => None,
            },
            IALOAD..=SALOAD => Some(self.load_element(ELEMENT_TYPES[usize::from(opcode - IALOAD)])?),
            IASTORE..=SASTORE => return self.store_element(ELEMENT_TYPES[usize::from(opcode - IASTORE)]),
            ARRAYLENGTH => {
                let array = self.pop();
                self.check_not_null(array)?;
                Some(self.out.op(Op::ArrayLength, Kind::Int, &[array]))
            }
            NEW => file.resolved_class(instruction.pool_index()).and_then(|class| self.new_instance(class)),
            NEWARRAY | ANEWARRAY => {
                let element = match opcode {
                    NEWARRAY => BasicType::from_array_code(instruction.bytes[1]).map(Class::primitive),
                    _ => file.resolved_class(instruction.pool_index()),
                };
                let length = self.pop();
                element.and_then(Class::existing_array_class).map(|class| self.new_array(class, length))
            }
            MULTIANEWARRAY => {
                file.resolved_class(instruction.pool_index()).filter(|_| instruction.bytes[3] < u8::MAX).map(|class| {
                    let mut operands: Args = (0..instruction.bytes[3]).map(|_| self.pop()).collect();
                    operands.push(self.out.class(class));
                    operands.reverse();
                    let mut outcomes =
                        if operands.len() == 3 { self.try_new_matrix(class, &operands) } else { Vec::new() };
                    let made = self.allocation(Op::Runtime(Request::NewArray), class, &operands);
                    outcomes.extend(self.outcome(made));
                    self.join(outcomes).unwrap_or(made)
                })
            }
            MONITORENTER => {
                let object = self.pop();
                self.check_not_null(object)?;
                self.lock(object, instruction.next_bci());
                return Ok(());
            }
            MONITOREXIT => return self.unlock(),
            _ => return Err(Bailout("unknown instruction")),
        };
        match result {
            Some(value) => self.push(value),
            None => self.unreached(),
        }
        Ok(())
    }

    fn pool_constant(&mut self, index: u16) -> Option<Value> {
        let file = self.scope.method.file;
        let is_resolved = match file.pool.get(index) {
            Constant::Integer(_) | Constant::Float(_) | Constant::Long(_) | Constant::Double(_) => true,
            Constant::Class(_) => file.resolved_class(index).is_some(),
            _ => file.resolved_constant(index).is_some(),
        };
        let (basic, value) = is_resolved.then(|| file.load_constant(self.thread, index))?.ok()?;
        Some(match value {
            vmd_runtime::Value::Object(object) => self.out.object(object),
            // SAFETY: it is no reference.
            primitive => self.out.constant(Kind::of(basic), unsafe { primitive.to_slot() }.cast_signed()),
        })
    }

    /// Makes sure that the class is initialised, or that this thread is initialising it. False if that has not begun.
    pub(super) fn require_initialized(&mut self, class: ClassRef) -> bool {
        let runs_in_it = |scope: &super::Scope| scope.method.is_static() && scope.method.class == class;
        match class.state() {
            ClassState::Initialized => return true,
            ClassState::Initializing if self.callers.iter().chain([&self.scope]).any(runs_in_it) => return true,
            ClassState::Initializing => {}
            _ => return false,
        }
        let place = [self.out.null(), self.out.long(i64::from(class.address()) + offset_of!(Class, state) as i64)];
        let state = self.out.op(
            Op::Load(Access { volatile: true, ..Access::plain(BasicType::Byte, Place::Raw) }),
            Kind::Int,
            &place,
        );
        let (is_done, class) =
            (self.out.compare_with(state, Relation::Eq, ClassState::Initialized as i64), self.out.class(class));
        self.checkpoint();
        let [done, busy] = self.out.branch(is_done, 0.9);
        self.out.resume(busy);
        let usable =
            self.out.op(Op::Leaf(Leaf { address: is_usable as *const () as usize, writes: true }), Kind::Int, &[class]);
        let usable = self.out.compare_with(usable, Relation::Ne, 0);
        self.guard(usable, Reason::Unreached);
        let paths = done.into_iter().chain(self.out.suspend()).collect();
        self.out.merge(paths);
        true
    }

    /// The field, unless the instruction has yet to resolve it or would fail to link.
    fn linked_field(&mut self, instruction: Instruction) -> Option<FieldRef> {
        let (method, opcode) = (self.scope.method, instruction.opcode);
        let field = method.file.resolved_field(instruction.pool_index())?;
        let initializes = method.class == field.class && method.name.starts_with(b"<");
        let may_write = !field.is(access::FINAL) || initializes || self.profile().has_run(instruction.bci);
        let links = field.is_static() == (opcode <= PUTSTATIC) && (may_write || matches!(opcode, GETSTATIC | GETFIELD));
        (links && (!field.is_static() || self.require_initialized(field.class))).then_some(field)
    }

    fn access_field(&mut self, opcode: u8, field: FieldRef) -> Result<()> {
        let stored = matches!(opcode, PUTSTATIC | PUTFIELD).then(|| self.pop());
        let object = if field.is_static() { self.out.object(Some(field.class.mirror())) } else { self.pop() };
        self.check_not_null(object)?;
        let mut access = field_access(field);
        if let Some(value) = stored {
            let value = self.narrowed(value, field.basic_type);
            self.effect(Node::new(Op::Store(access), Kind::Void, &[object, value]));
            return Ok(());
        }
        let call_site = self.out.known_object(object).filter(|_| self.task.speculates && is_call_site_target(field));
        if call_site.is_some() {
            access.constancy = Constancy::Stable(0);
        }
        let load = Node::new(Op::Load(access), Kind::of(field.basic_type), &[object]);
        let value = self.out.emit(load.typed(declared_type(field.class, field.descriptor)));
        if let Some((site, target)) = call_site.zip(self.out.known_object(value)) {
            self.assumptions.push(Assumption::CallSiteTarget { site, field, target });
        }
        self.push(value);
        Ok(())
    }

    fn check_element(&mut self, array: Value, index: Value) -> Result<()> {
        self.check_not_null(array)?;
        let length = self.out.op(Op::ArrayLength, Kind::Int, &[array]);
        self.check(Condition::new(index, Relation::Below, length), Fault::Bounds, &[index, length])
    }

    fn load_element(&mut self, stored: BasicType) -> Result<Value> {
        let [array, index] = self.pop_many();
        self.check_element(array, index)?;
        let component = self.out.type_of(array).class.and_then(|class| class.component);
        let ty = component.filter(|_| stored == BasicType::Reference).map_or(RefType::UNKNOWN, RefType::declared);
        Ok(self.out.emit(
            Node::new(Op::Load(Access::plain(stored, Place::Element)), Kind::of(stored), &[array, index]).typed(ty),
        ))
    }

    fn store_element(&mut self, stored: BasicType) -> Result<()> {
        let [array, index, value] = self.pop_many();
        self.check_element(array, index)?;
        let value = match stored {
            BasicType::Reference => self.check_store(array, value).map(|()| value)?,
            BasicType::Byte if !self.scope.method.class.loader.is_boot() => self.byte_or_boolean(array, value),
            _ => self.narrowed(value, stored),
        };
        self.effect(Node::new(Op::Store(Access::plain(stored, Place::Element)), Kind::Void, &[array, index, value]));
        Ok(())
    }

    fn byte_or_boolean(&mut self, array: Value, value: Value) -> Value {
        let (byte, boolean) = (self.narrowed(value, BasicType::Byte), self.narrowed(value, BasicType::Boolean));
        let Some(booleans) = Class::primitive(BasicType::Boolean).existing_array_class() else { return byte };
        let is_boolean = Condition::new(self.class_of(array), Relation::Eq, self.out.class(booleans));
        self.out.select(is_boolean, boolean, byte)
    }

    pub(super) fn allocation(&mut self, op: Op, class: ClassRef, args: &[Value]) -> Value {
        self.out.constants.keep_loaded(class);
        let node = Node::new(op, Kind::Ref, args).typed(RefType::exactly(class)).at(self.state_before());
        self.out.emit(node)
    }

    /// `None` if the class cannot have instances, or not yet.
    pub(super) fn new_instance(&mut self, class: ClassRef) -> Option<Value> {
        if class.is(access::ABSTRACT | access::INTERFACE)
            || class == jdk::CLASS.get()
            || !self.require_initialized(class)
        {
            return None;
        }
        Some(self.allocation(Op::New(class), class, &[]))
    }

    pub(super) fn new_array(&mut self, class: ClassRef, length: Value) -> Value {
        self.allocation(Op::NewArray(class), class, &[length])
    }

    pub(super) fn lock(&mut self, object: Value, next_bci: usize) {
        self.scope.slots.locks.push(object);
        let lock = Node::new(Op::Lock, Kind::Void, &[object]).at(self.state_at(next_bci, self.scope.slots.depth));
        self.effect(lock);
    }

    fn unlock(&mut self) -> Result<()> {
        let (object, locks) = (self.pop(), &self.scope.slots.locks);
        let entered = &locks[usize::from(self.scope.method.is(access::SYNCHRONIZED)).min(locks.len())..];
        let held = *entered.last().ok_or(Bailout("locks are not balanced"))?;
        self.guard(Condition::new(object, Relation::Eq, held), Reason::Fault);
        self.scope.slots.locks.pop();
        self.effect(Node::new(Op::Unlock, Kind::Void, &[held]));
        Ok(())
    }
}

//! An instruction's first execution: resolving what it names, and choosing its quick operation.

use super::cell::{Cell, HAS_RECEIVER, NULL_SEEN, Op, Pc, SIGNED};
use super::timing;
use crate::classes::{File, NO_VTABLE_INDEX};
use crate::frames::Frame;
use crate::linking::{self, CallSite};
use crate::{Class, ClassRef, FieldRef, MethodRef, Result, Thread, java, jdk, metaspace, mutf8, probes};
use std::sync::atomic::Ordering::Release;
use vmd_classfile::opcode::{self as code, Instruction};
use vmd_classfile::{BasicType, Constant, access};

struct Decoder<'a> {
    thread: &'a Thread,
    method: MethodRef,
    class: ClassRef,
    file: &'a File,
    bytes: &'a [u8],
    instruction: Instruction<'a>,
    pc: Pc,
    /// Cleared when the operation is good for this execution only.
    settled: bool,
}

/// Decodes the top frame's instruction and returns what to execute now. `None` means that there is nothing to do but
/// to go on to the next one.
pub(super) fn decode(thread: &Thread, frame: &Frame) -> Result<Option<Cell>> {
    let method = frame.method();
    let bytes = method.existing_body().expect("it is running").code.bytes;
    let instruction = Instruction::at(bytes, frame.bci()).expect("verified code");
    if method.times_callees() {
        probes::callee_ends(false);
    }
    let (class, file) = (method.class, method.file);
    let mut decoder = Decoder { thread, method, class, file, bytes, instruction, pc: Pc(frame.pc), settled: true };
    if matches!(instruction.opcode, code::CHECKCAST | code::INSTANCEOF) {
        // SAFETY: a cast has an operand.
        if unsafe { frame.sp.sub(1).read() } == 0 && !decoder.resolves_quietly() {
            decoder.store(Op::Unsettled.with(NULL_SEEN));
            return Ok(None);
        }
    }
    let cell = decoder.publish()?;
    if method.times_callees() && timing::is_call(instruction.opcode) {
        probes::callee_begins(instruction.bci);
    }
    Ok(Some(cell))
}

/// The fields that have operations of their own, in the order of those operations.
fn field_form(basic_type: BasicType) -> u8 {
    match basic_type {
        BasicType::Int | BasicType::Float | BasicType::Void => 0,
        BasicType::Long | BasicType::Double => 1,
        BasicType::Reference => 2,
        BasicType::Boolean | BasicType::Byte => 3,
        BasicType::Char => 4,
        BasicType::Short => 5,
    }
}

impl Decoder<'_> {
    fn publish(&mut self) -> Result<Cell> {
        let cell = self.choose()?;
        self.store(if self.settled { cell } else { Op::Unsettled.plain() });
        Ok(cell)
    }

    fn store(&self, cell: Cell) {
        if !timing::is_timed(self.pc.cell()) {
            self.pc.word(0).store(cell.0, Release);
        }
    }

    fn length(&self) -> u32 {
        self.instruction.bytes.len() as u32
    }

    fn distance(&self, target: usize) -> u32 {
        target.wrapping_sub(self.instruction.bci) as u32
    }

    /// A cast of null must neither load its class nor fail.
    fn resolves_quietly(&self) -> bool {
        let index = self.instruction.pool_index();
        let loaded = || self.file.pool.class_name(index).and_then(|name| self.class.loader.find_loaded(name));
        self.file.resolved_class(index).is_some()
            || loaded().is_some_and(|class| linking::can_access_class(self.class, class))
    }

    fn initialize(&mut self, class: ClassRef) -> Result<()> {
        class.initialize(self.thread)?;
        self.settled = class.is_initialized();
        Ok(())
    }

    fn choose(&mut self) -> Result<Cell> {
        let instruction = self.instruction;
        let opcode = instruction.opcode;
        if instruction.is_wide() {
            return Ok(Op::Rare.plain());
        }
        let branch = |op: Op| op.with(self.distance(instruction.branch_target().expect("a branch")));
        Ok(match opcode {
            code::NOP => Op::Nop.plain(),
            code::ACONST_NULL => Op::Int1.plain(),
            code::ICONST_M1..=code::ICONST_5 => Op::Int1.with((i32::from(opcode) - i32::from(code::ICONST_0)) as u32),
            code::LCONST_0 | code::LCONST_1 => Op::Long1.with((opcode - code::LCONST_0).into()),
            code::FCONST_0..=code::FCONST_2 => Op::Float1.with(f32::from(opcode - code::FCONST_0).to_bits() >> 8),
            code::DCONST_0 | code::DCONST_1 => {
                Op::Double1.with((f64::from(opcode - code::DCONST_0).to_bits() >> 40) as u32)
            }
            code::BIPUSH => Op::Int2.with(instruction.bytes[1] as i8 as u32),
            code::SIPUSH => Op::Int3.with(instruction.pool_index() as i16 as u32),
            code::LDC..=code::LDC2_W => self.constant()?,
            code::ILOAD..=code::ALOAD_3 => self.load(),
            code::ISTORE..=code::ASTORE_3 => {
                let (kind, local) = instruction.local().expect("a store");
                let first = if matches!(kind, code::LSTORE | code::DSTORE) { Op::StorePair1 } else { Op::Store1 };
                first.plus(self.length() as u8 - 1).with(local.into())
            }
            code::IINC => {
                Op::Increment.with(u32::from(instruction.bytes[1]) | (instruction.bytes[2] as i8 as u32) << 8)
            }
            code::IALOAD | code::FALOAD => Op::WordAt.plain(),
            code::LALOAD | code::DALOAD => Op::PairAt.plain(),
            code::AALOAD..=code::SALOAD => Op::ReferenceAt.plus(opcode - code::AALOAD).plain(),
            code::IASTORE | code::FASTORE => Op::SetWordAt.plain(),
            code::LASTORE | code::DASTORE => Op::SetPairAt.plain(),
            code::AASTORE => Op::SetReferenceAt.plain(),
            code::BASTORE => Op::SetByteAt.plain(),
            code::CASTORE | code::SASTORE => Op::SetShortAt.plain(),
            code::ARRAYLENGTH => Op::ArrayLength.plain(),
            code::POP..=code::LXOR => Op::Pop.plus(opcode - code::POP).plain(),
            code::I2L..=code::DCMPG => Op::I2L.plus(opcode - code::I2L).plain(),
            code::IFEQ..=code::GOTO => branch(Op::IfEq.plus(opcode - code::IFEQ)),
            code::GOTO_W => branch(Op::Goto),
            code::IFNULL => branch(Op::IfNull),
            code::IFNONNULL => branch(Op::IfNonNull),
            code::TABLESWITCH | code::LOOKUPSWITCH => self.switch(),
            code::IRETURN => match self.method.return_type {
                BasicType::Boolean => Op::ReturnNarrow.with(31),
                BasicType::Byte => Op::ReturnNarrow.with(24 | SIGNED),
                BasicType::Char => Op::ReturnNarrow.with(16),
                BasicType::Short => Op::ReturnNarrow.with(16 | SIGNED),
                _ => Op::ReturnWord.plain(),
            },
            code::FRETURN | code::ARETURN => Op::ReturnWord.plain(),
            code::LRETURN | code::DRETURN => Op::ReturnPair.plain(),
            code::RETURN => Op::ReturnVoid.plain(),
            code::GETSTATIC..=code::PUTFIELD => self.field()?,
            code::INVOKEVIRTUAL..=code::INVOKEINTERFACE => self.call()?,
            code::INVOKEDYNAMIC => {
                let site =
                    self.file.link_call_site(self.thread, self.method, instruction.bci, instruction.pool_index())?;
                self.adapter(site, 0)
            }
            code::NEW => self.instance()?,
            code::NEWARRAY => {
                self.array(Class::primitive(BasicType::from_array_code(instruction.bytes[1]).expect("verified code")))?
            }
            code::ANEWARRAY => self.array(self.named_class()?)?,
            code::CHECKCAST | code::INSTANCEOF => {
                self.pc.set(1, self.named_class()?.address());
                Op::CheckCast.plus(opcode - code::CHECKCAST).with(self.pc.cell().operand() as u32 & NULL_SEEN)
            }
            code::MONITORENTER => Op::MonitorEnter.plain(),
            code::MONITOREXIT => Op::MonitorExit.plain(),
            _ => Op::Rare.plain(),
        })
    }

    fn named_class(&self) -> Result<ClassRef> {
        self.file.resolve_class(self.thread, self.instruction.pool_index())
    }

    fn constant(&self) -> Result<Cell> {
        let index = self.instruction.pool_index();
        let (basic_type, value) = self.file.load_constant(self.thread, index)?;
        let (op, bits) = match self.file.pool.get(index) {
            Constant::Class(_) => (Op::LdcClass, self.named_class()?.address().into()),
            _ if basic_type == BasicType::Reference => {
                (Op::LdcObject, self.file.resolve_constant(self.thread, index)?.get().into())
            }
            // SAFETY: the value is no object.
            _ => (if basic_type.slots() == 2 { Op::LdcPair } else { Op::LdcWord }, unsafe { value.to_slot() }),
        };
        self.pc.set(1, bits as u32);
        if op == Op::LdcPair {
            self.pc.set(2, (bits >> 32) as u32);
        }
        Ok(op.with(self.length()))
    }

    /// Decodes the next instruction too, for an operation that runs both; a jump to it still finds it alone.
    fn fuse_with(&self, next: Instruction) -> Option<Cell> {
        let pc = self.pc.offset(self.length() as isize);
        // If it fails, it fails again when it is reached.
        Decoder { instruction: next, pc, ..*self }.publish().inspect_err(|_| self.thread.clear_exception()).ok()
    }

    fn load(&self) -> Cell {
        let is_pair = |kind: u8| matches!(kind, code::LLOAD | code::DLOAD);
        let (kind, local) = self.instruction.local().expect("a load");
        let (local, form) = (u32::from(local), self.length() as u8 - 1);
        if is_pair(kind) {
            return Op::LoadPair1.plus(form).with(local);
        }
        let fused = Instruction::at(self.bytes, self.instruction.next_bci()).and_then(|next| match next.bytes[0] {
            code::GETFIELD if form == 0 => {
                let get = self.fuse_with(next).filter(|get| get.operand() <= usize::from(u16::MAX))?;
                let op = match get.op() {
                    Op::GetWord => Op::LoadGetWord,
                    Op::GetReference => Op::LoadGetReference,
                    _ => return None,
                };
                Some(op.with(local | (get.operand() as u32) << 8))
            }
            code::ILOAD..=code::ALOAD_3 if self.bytes.get(next.next_bci()) != Some(&code::GETFIELD) => {
                let (_, second) = next.local().filter(|(kind, _)| !is_pair(*kind))?;
                let (length, first) = (next.bytes.len() as u8, Op::Load1.plus(next.bytes.len() as u8 - 1));
                self.pc.offset(self.length() as isize).set(0, first.with(second.into()).0);
                Some(Op::LoadLoad2.plus(form + length - 1).with(local | u32::from(second) << 8))
            }
            _ => None,
        });
        fused.unwrap_or(Op::Load1.plus(form).with(local))
    }

    fn switch(&self) -> Cell {
        let switch = self.instruction.switch().expect("a switch");
        let cases = switch.cases().map(|(key, target)| [key as u32, self.distance(target)]);
        let (op, words): (Op, Vec<u32>) = match switch.low {
            Some(low) => {
                (Op::TableSwitch, std::iter::once(low as u32).chain(cases.map(|[_, distance]| distance)).collect())
            }
            None => (Op::LookupSwitch, cases.flatten().collect()),
        };
        self.pc.set(1, switch.cases().len() as u32);
        (2..).zip(words).for_each(|(index, word)| self.pc.set(index, word));
        op.with(self.distance(switch.default))
    }

    fn check_field(&self, field: FieldRef, wants_static: bool, writes: bool) -> Result<()> {
        let (class, kind) = (self.class, if wants_static { "static" } else { "non-static" });
        let name = || {
            let member = self.file.pool.member(self.instruction.pool_index()).expect("resolved");
            format!("{}.{}", mutf8::dotted(member.class_name), mutf8::text(field.name))
        };
        if field.is_static() != wants_static {
            return self.thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, format!("Expected {kind} field {}", name()));
        } else if !writes || !field.is(access::FINAL) {
            return Ok(());
        }
        let initializer = if wants_static { "<clinit>" } else { "<init>" };
        let is_modern = self.file.major >= 53;
        let whence = if field.class != class {
            format!("class ({class:?}) than the field's declaring class")
        } else if is_modern && self.method.name != initializer.as_bytes() {
            format!("method ({}) than the initializer method {initializer} ", mutf8::text(self.method.name))
        } else {
            return Ok(());
        };
        let message = format!("Update to {kind} final field {} attempted from a different {whence}", name());
        self.thread.throw(java::ILLEGAL_ACCESS_ERROR, message)
    }

    fn field(&mut self) -> Result<Cell> {
        let opcode = self.instruction.opcode;
        let field = self.file.resolve_field(self.thread, self.instruction.pool_index())?;
        self.check_field(field, opcode <= code::PUTSTATIC, matches!(opcode, code::PUTSTATIC | code::PUTFIELD))?;
        if field.is_static() {
            self.initialize(field.class)?;
        }
        let form = field_form(field.basic_type);
        let (op, detail) = match opcode {
            code::GETFIELD if field.is_referent() => (Op::GetReferent, 0),
            code::GETFIELD => (Op::GetWord.plus(form), 0),
            code::GETSTATIC if form <= 3 => (Op::GetStaticWord.plus(form), field.class.address()),
            code::GETSTATIC => (Op::GetStatic, metaspace::address(field)),
            code::PUTSTATIC => (Op::PutStatic, metaspace::address(field)),
            _ if field.is(access::VOLATILE) => (Op::PutVolatile, metaspace::address(field)),
            _ => match field.basic_type {
                BasicType::Byte => (Op::PutByte, 0),
                BasicType::Char | BasicType::Short => (Op::PutShort, 0),
                _ => (Op::PutWord.plus(form), 0),
            },
        };
        self.pc.set(1, detail);
        Ok(op.with(field.offset))
    }

    fn call(&mut self) -> Result<Cell> {
        let (thread, opcode, index) = (self.thread, self.instruction.opcode, self.instruction.pool_index());
        let (holder, method) = self.file.resolve_call(thread, opcode, index)?;
        let slots = u32::from(method.argument_slots);
        let (op, target) = match opcode {
            _ if linking::is_signature_polymorphic(method) => {
                return Ok(self.adapter(self.file.link_polymorphic(thread, method, index)?, HAS_RECEIVER));
            }
            code::INVOKESTATIC => self.initialize(method.class).map(|()| (Op::InvokeStatic, method))?,
            code::INVOKESPECIAL if method.is_constructor() && method.class == jdk::OBJECT.get() => {
                (Op::InvokeNothing, method)
            }
            code::INVOKESPECIAL => (Op::InvokeDirect, linking::select_special(thread, self.class, holder, method)?),
            code::INVOKEINTERFACE => {
                self.pc.set(3, method.address());
                self.pc.set(4, if holder == method.class { 0 } else { holder.address() });
                return Ok(Op::InvokeInterface.with(slots));
            }
            _ if method.is_statically_bound() => (Op::InvokeDirect, method),
            _ if method.vtable_index == NO_VTABLE_INDEX => {
                return Ok(Op::InvokeInherited.with(slots | u32::from(index) << 8));
            }
            _ => return Ok(Op::InvokeVirtual.with(slots | u32::from(method.vtable_index) << 8)),
        };
        self.pc.set(1, target.address());
        Ok(op.with(slots))
    }

    fn adapter(&self, site: CallSite, receiver: u32) -> Cell {
        self.pc.set(1, site.adapter.address());
        self.pc.set(2, site.appendix.map_or(0, |index| index.get()));
        let slots = u32::from(site.adapter.argument_slots) - u32::from(site.appendix.is_some());
        Op::InvokeAdapter.with(slots | self.length() << 8 | receiver)
    }

    fn instance(&mut self) -> Result<Cell> {
        let class = self.named_class()?;
        if class.is(access::ABSTRACT) {
            return self.thread.throw(java::INSTANTIATION_ERROR, class.external_name());
        } else if class == jdk::CLASS.get() {
            return self.thread.throw(java::ILLEGAL_ACCESS_ERROR, class.external_name());
        }
        self.initialize(class)?;
        self.pc.set(1, class.address());
        Ok(Op::New.with(class.instance_size() as u32))
    }

    fn array(&self, element: ClassRef) -> Result<Cell> {
        self.pc.set(1, element.array_class(self.thread)?.address());
        Ok(Op::NewArray.with(self.length()))
    }
}

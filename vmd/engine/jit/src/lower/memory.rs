//! Lowers loads, stores, allocation, locking and type tests.

mod barriers;

use super::{Lowerer, MEMORY, type_of};
use crate::ir::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, Type, types};
use std::mem::offset_of;
use vmd_classfile::BasicType;
use vmd_heap::access;
use vmd_heap::layout::{ARRAY_DATA_OFFSET, ARRAY_LENGTH_OFFSET, CLASS_WORD_OFFSET, OBJECT_ALIGNMENT};
use vmd_runtime::ClassRef;
use vmd_runtime::classes::{Class, NOT_IN_DISPLAY, SHARED_SLOT};
use vmd_runtime::compiled::{MAX_UNMARKED_BYTES, Request, Stub};
use vmd_runtime::threads::offsets;

extern "C" fn supertype_or_zero(class: u32, target: u32) -> u32 {
    if class_at(class.into()).is_subtype_of(class_at(target.into())) { target } else { 0 }
}

/// The integer type of a value in the heap.
fn stored_type(stored: BasicType) -> Type {
    [types::I8, types::I16, types::I32, types::I64][size_shift(stored) as usize]
}

impl Lowerer<'_> {
    pub(super) fn memory(&mut self, value: Value) -> Option<clif::Value> {
        let node = &self.graph[value];
        let args = &node.args[..];
        match node.op {
            Op::ClassOf | Op::ArrayLength => {
                let (object, offset) =
                    (self.value(args[0]), if node.op == Op::ClassOf { CLASS_WORD_OFFSET } else { ARRAY_LENGTH_OFFSET });
                return Some(self.out.ins().load(types::I32, MEMORY, object, offset as i32));
            }
            Op::Metadata(offset) => {
                let record = self.address(args[0]);
                return Some(self.out.ins().load(type_of(node.kind), MEMORY, record, offset as i32));
            }
            Op::ThreadField(offset) => return Some(self.thread_field(type_of(node.kind), offset as usize)),
            Op::IsSubtype => return Some(self.subtype_test(value, args[0], args[1])),
            Op::Load(access) => {
                let loaded = self.load(access, args);
                self.after_load(access, args, loaded);
                return Some(loaded);
            }
            Op::Atomic(op, stored) => return Some(self.atomic(op, stored, args)),
            Op::New(class) | Op::NewArray(class) => return Some(self.allocate(value, class)),
            Op::Caught => {
                let exception = self.thread_field(types::I64, offsets::PENDING_EXCEPTION);
                let (null, thread) = (self.integer(types::I64, 0), self.thread());
                self.out.ins().store(MEMORY, null, thread, offsets::PENDING_EXCEPTION as i32);
                return Some(exception);
            }
            Op::Store(access) => self.store(access, args),
            Op::Fence(true) => {
                // A locked instruction orders as much as `mfence` does here, and is faster.
                let (scratch, zero) = (self.site_buffer(), self.integer(types::I32, 0));
                self.out.ins().atomic_rmw(types::I32, MEMORY, AtomicRmwOp::Add, scratch, zero);
            }
            Op::Fence(false) => {}
            Op::KeepAlive => {
                let (object, scratch) = (self.value(args[0]), self.site_buffer());
                self.out.ins().store(MEMORY, object, scratch, 0);
            }
            Op::Lock => {
                let (object, unlocked) = (self.value(args[0]), self.integer(types::I32, 0));
                let owned = self.thread_field(types::I32, offsets::LOCK_WORD);
                let found = self.out.ins().atomic_cas(MEMORY, object, unlocked, owned);
                self.slow_path(found, value, Request::Lock, |_| None);
            }
            Op::Unlock => {
                let (object, stub) = (self.value(args[0]), self.preserving_stub(Stub::Unlock, 1));
                self.out.ins().call(stub, &[object]);
            }
            op => unreachable!("{op:?} is never scheduled"),
        }
        None
    }

    pub(super) fn thread_field(&mut self, ty: Type, offset: usize) -> clif::Value {
        let thread = self.thread();
        self.out.ins().load(ty, MEMORY, thread, offset as i32)
    }

    /// Gives `entry`, or if `test` is not zero, the outcome of a search of all supertypes.
    fn search_if(
        &mut self,
        test: clif::Value,
        entry: clif::Value,
        class: Value,
        target: Value,
        cold: bool,
    ) -> clif::Value {
        let (search, join) = (self.side_exit(test), self.new_block());
        self.jump(join, &[entry]);
        let at_hand = std::mem::take(&mut self.at_hand);
        self.switch_to(search, cold);
        let args = [self.value(class), self.value(target)];
        let found = self.call_leaf(supertype_or_zero as *const () as usize, &args, Some(types::I32));
        self.jump(join, found.as_slice());
        self.switch_to(join, self.cold);
        self.at_hand = at_hand;
        self.parameter(types::I32)
    }

    /// Finds an entry of the class that equals the target exactly if it is a supertype.
    fn subtype_test(&mut self, test: Value, class: Value, target: Value) -> clif::Value {
        let entry = match self.graph.constant(target).map(class_at) {
            Some(listed) if listed.depth != NOT_IN_DISPLAY => {
                let (record, offset) =
                    (self.address(class), offset_of!(Class, display) + 4 * usize::from(listed.depth));
                self.out.ins().load(types::I32, MEMORY, record, offset as i32)
            }
            Some(interface) if interface.is_interface() => {
                let (record, offset) =
                    (self.address(class), offset_of!(Class, interface_table) + 4 * interface.interface_slot());
                let entry = self.out.ins().load(types::I32, MEMORY, record, offset as i32);
                let is_shared = self.out.ins().icmp_imm_u(IntCC::Equal, entry, i64::from(SHARED_SLOT));
                self.search_if(is_shared, entry, class, target, true)
            }
            _ => {
                let (own, wanted) = (self.value(class), self.value(target));
                let differs = self.out.ins().icmp(IntCC::NotEqual, own, wanted);
                self.search_if(differs, own, class, target, self.cold)
            }
        };
        let target = self.value(target);
        self.supertype_entries.insert(test, (entry, target));
        let matches = self.out.ins().icmp(IntCC::Equal, entry, target);
        self.out.ins().uextend(types::I32, matches)
    }

    fn locate(&mut self, access: Access, args: &[Value]) -> (clif::Value, i32) {
        let (object, shift) = (self.value(args[0]), size_shift(access.stored));
        let near =
            args.get(1).and_then(|&index| self.graph.constant(index)).filter(|index| (0..1 << 24).contains(index));
        match (access.place, near) {
            (Place::Field { offset, .. }, _) => (object, offset as i32),
            (Place::Element, Some(index)) => (object, ARRAY_DATA_OFFSET as i32 + ((index as i32) << shift)),
            (Place::Element, None) => {
                let index = self.address(args[1]);
                let scaled = if shift == 0 { index } else { self.out.ins().ishl_imm_u(index, i64::from(shift)) };
                (self.out.ins().iadd(object, scaled), ARRAY_DATA_OFFSET as i32)
            }
            (Place::Raw | Place::Bytes, _) => {
                let offset = self.value(args[1]);
                (self.out.ins().iadd(object, offset), 0)
            }
        }
    }

    fn decompress(&mut self, narrow: clif::Value) -> clif::Value {
        let object = self.out.ins().ishl_imm_u(narrow, i64::from(access::description().narrow_shift));
        // An addressing mode must not reach back to the narrow form, which no collection updates.
        self.cast(types::I64, object)
    }

    fn encode(&mut self, stored: BasicType, value: Value) -> clif::Value {
        let ty = stored_type(stored);
        if let Some(bits) = self.graph.constant(value) {
            return self.integer(ty, bits);
        }
        let mut bits = self.bits(value);
        if stored == BasicType::Reference && access::is_narrow() {
            bits = self.out.ins().ushr_imm_u(bits, i64::from(access::description().narrow_shift));
        } else if barriers::has_colour(stored) {
            bits = self.paint(value, bits);
        }
        if self.out.func.dfg.value_type(bits) == ty { bits } else { self.out.ins().ireduce(ty, bits) }
    }

    fn load(&mut self, access: Access, args: &[Value]) -> clif::Value {
        let ((base, offset), kind) = (self.locate(access, args), Kind::of(access.stored));
        if barriers::has_colour(access.stored) {
            let good = self.load_healed(base, offset);
            return self.strip_colour(good);
        }
        let out = self.out.ins();
        match access.stored {
            BasicType::Boolean => out.uload8(types::I32, MEMORY, base, offset),
            BasicType::Byte => out.sload8(types::I32, MEMORY, base, offset),
            BasicType::Char => out.uload16(types::I32, MEMORY, base, offset),
            BasicType::Short => out.sload16(types::I32, MEMORY, base, offset),
            BasicType::Reference if access::is_narrow() => {
                let narrow = out.uload32(MEMORY, base, offset);
                self.decompress(narrow)
            }
            _ => out.load(type_of(kind), MEMORY, base, offset),
        }
    }

    fn store(&mut self, access: Access, args: &[Value]) {
        let (value, (base, offset)) = (args[args.len() - 1], self.locate(access, &args[..args.len() - 1]));
        let in_place = self.graph[value].kind.is_float() && !access.volatile;
        let bits = if in_place { self.value(value) } else { self.encode(access.stored, value) };
        let slot = self.out.ins().iadd_imm_s(base, i64::from(offset));
        if self.fresh != Some(args[0]) {
            self.before_write(access.stored, base, offset);
        }
        if access.volatile {
            self.out.ins().atomic_rmw(stored_type(access.stored), MEMORY, AtomicRmwOp::Xchg, slot, bits);
        } else {
            self.out.ins().store(MEMORY, bits, base, offset);
        }
        if self.fresh != Some(args[0]) {
            self.after_write(slot, value);
        }
    }

    fn atomic(&mut self, op: Atomic, stored: BasicType, args: &[Value]) -> clif::Value {
        let (slot, _) = self.locate(Access::plain(stored, Place::Raw), args);
        let (value, ty) = (args[args.len() - 1], stored_type(stored));
        if barriers::has_colour(stored) {
            self.load_healed(slot, 0);
        }
        self.before_write(stored, slot, 0);
        let bits = self.encode(stored, value);
        let found = match op {
            Atomic::CompareExchange => {
                let expected = self.encode(stored, args[2]);
                self.out.ins().atomic_cas(MEMORY, slot, expected, bits)
            }
            Atomic::Exchange => self.out.ins().atomic_rmw(ty, MEMORY, AtomicRmwOp::Xchg, slot, bits),
            Atomic::Add => self.out.ins().atomic_rmw(ty, MEMORY, AtomicRmwOp::Add, slot, bits),
        };
        self.after_write(slot, value);
        if barriers::has_colour(stored) {
            return self.strip_colour(found);
        } else if stored != BasicType::Reference || !access::is_narrow() {
            return found;
        }
        let narrow = self.out.ins().uextend(types::I64, found);
        self.decompress(narrow)
    }

    /// Bumps the thread's buffer, whose memory is zero already.
    fn allocate(&mut self, value: Value, class: ClassRef) -> clif::Value {
        let length = self.graph[value].args.first().copied();
        let known_bytes = match length.map(|length| self.graph.constant(length)) {
            None => Some(class.instance_size()),
            Some(length) => length.and_then(|length| usize::try_from(length).ok()).map(|at| class.shape.array_size(at)),
        };
        let bytes = match (known_bytes, length) {
            (None, Some(length)) => {
                // A negative length comes out as gigabytes, which no buffer has.
                let length = self.value(length);
                let length = self.out.ins().uextend(types::I64, length);
                let data = self.out.ins().ishl_imm_u(length, i64::from(class.shape.element_shift()));
                let padded = self.out.ins().iadd_imm_u(data, (ARRAY_DATA_OFFSET + OBJECT_ALIGNMENT - 1) as i64);
                self.out.ins().band_imm_s(padded, -(OBJECT_ALIGNMENT as i64))
            }
            _ => self.integer(types::I64, known_bytes.unwrap_or_default() as i64),
        };
        let (heap, thread) = (access::description(), self.thread());
        let [top_at, end_at] =
            [heap.tlab_top_offset, heap.tlab_end_offset].map(|offset| (offsets::TLAB + offset) as i32);
        let object = self.out.ins().load(types::I64, MEMORY, thread, top_at);
        let top = self.out.ins().iadd(object, bytes);
        let end = self.out.ins().load(types::I64, MEMORY, thread, end_at);
        let is_full = self.out.ins().icmp(IntCC::UnsignedGreaterThan, top, end);
        let request = if length.is_some() { Request::NewArray } else { Request::New };
        let result = self.slow_path(is_full, value, request, |this| {
            this.out.ins().store(MEMORY, top, thread, top_at);
            let word = this.integer(types::I32, class.address().into());
            this.out.ins().store(MEMORY, word, object, CLASS_WORD_OFFSET as i32);
            if let Some(length) = length.map(|length| this.value(length)) {
                this.out.ins().store(MEMORY, length, object, ARRAY_LENGTH_OFFSET as i32);
            }
            Some(object)
        });
        self.fresh = known_bytes.is_some_and(|bytes| bytes <= MAX_UNMARKED_BYTES).then_some(value);
        result.expect("the fast path has a result")
    }
}

//! The collectors' barriers, as [`BarrierKind`] describes them. None is a safepoint.

use crate::arch;
use crate::ir::*;
use crate::lower::{Lowerer, MEMORY, signature};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use vmd_classfile::BasicType;
use vmd_heap::CollectorKind;
use vmd_heap::access::{self, BarrierKind};
use vmd_runtime::{flags, jdk, metaspace, vm};

pub(super) fn has_colour(stored: BasicType) -> bool {
    stored == BasicType::Reference && access::barrier_kind() == BarrierKind::Coloured
}

fn keeps_snapshot(stored: BasicType) -> bool {
    stored == BasicType::Reference && access::barrier_kind() == BarrierKind::Snapshot
}

impl Lowerer<'_> {
    /// Calls one of [`arch`]'s barrier stubs, which costs the fast path no register.
    fn call_barrier(&mut self, stub: unsafe extern "sysv64" fn(), argument: clif::Value) {
        let signature = self.import(signature(CallConv::PreserveAll, &[types::I64], None));
        let callee = self.integer(types::I64, stub as usize as i64);
        self.out.ins().call_indirect(signature, callee, &[argument]);
    }

    fn global_word(&mut self, address: usize) -> clif::Value {
        let address = self.integer(types::I64, address as i64);
        self.out.ins().load(types::I64, MEMORY, address, 0)
    }

    /// Gives a slot's contents, with the good colour.
    pub(super) fn load_healed(&mut self, base: clif::Value, offset: i32) -> clif::Value {
        let seen = self.out.ins().load(types::I64, MEMORY, base, offset);
        let bad_colours = self.global_word(access::description().bad_colours);
        let bad_bits = self.out.ins().band(seen, bad_colours);
        let (slow, join) = (self.side_exit(bad_bits), self.new_block());
        self.jump(join, &[seen]);
        self.switch_to(slow, true);
        let slot = self.out.ins().iadd_imm_s(base, i64::from(offset));
        self.call_barrier(arch::heal, slot);
        let healed = self.out.ins().load(types::I64, MEMORY, base, offset);
        self.jump(join, &[healed]);
        self.switch_to(join, self.cold);
        self.parameter(types::I64)
    }

    pub(super) fn strip_colour(&mut self, reference: clif::Value) -> clif::Value {
        let object = self.out.ins().band_imm_s(reference, !access::description().colour_bits as i64);
        // An instruction must not reach back to the coloured form, which no collection updates.
        self.cast(types::I64, object)
    }

    pub(super) fn paint(&mut self, value: Value, object: clif::Value) -> clif::Value {
        let colour = self.global_word(access::description().good_colour);
        let painted = self.out.ins().bor(object, colour);
        if matches!(self.graph[value].op, Op::New(_) | Op::NewArray(_) | Op::Object(_)) {
            return painted;
        }
        self.out.ins().select(object, painted, object)
    }

    fn seldom(&mut self, condition: clif::Value, emit: impl FnOnce(&mut Self)) {
        let (slow, join) = (self.side_exit(condition), self.new_block());
        self.jump(join, &[]);
        let at_hand = std::mem::take(&mut self.at_hand);
        self.switch_to(slow, true);
        emit(self);
        self.jump(join, &[]);
        self.switch_to(join, self.cold);
        self.at_hand = at_hand;
    }

    pub(super) fn before_write(&mut self, stored: BasicType, base: clif::Value, offset: i32) {
        if keeps_snapshot(stored) {
            let is_marking = self.global_word(access::description().marking_flag);
            self.seldom(is_marking, |this| {
                let slot = this.out.ins().iadd_imm_s(base, i64::from(offset));
                this.call_barrier(arch::keep_slot, slot);
            });
        }
    }

    /// `Unsafe` may be reading a referent whenever it has the offset of one.
    pub(super) fn after_load(&mut self, load: Access, args: &[Value], loaded: clif::Value) {
        if !keeps_snapshot(load.stored) {
            return;
        }
        let referent = jdk::reference::REFERENT.get();
        let open_offset = match load.place {
            Place::Field { id, .. } if id == metaspace::address(referent) => None,
            Place::Raw => match self.graph.constant(args[1]) {
                None => Some(self.value(args[1])),
                Some(offset) if offset == i64::from(referent.offset) => None,
                Some(_) => return,
            },
            _ => return,
        };
        let is_marking = self.global_word(access::description().marking_flag);
        self.seldom(is_marking, |this| match open_offset {
            None => this.call_barrier(arch::keep_object, loaded),
            Some(offset) => {
                let matches = this.out.ins().icmp_imm_u(IntCC::Equal, offset, i64::from(referent.offset));
                this.seldom(matches, |this| this.call_barrier(arch::keep_object, loaded));
            }
        });
    }

    pub(super) fn after_write(&mut self, slot: clif::Value, value: Value) {
        if self.graph[value].kind != Kind::Ref || self.graph.constant(value).is_some() {
            return;
        }
        let heap = access::description();
        match heap.barrier {
            BarrierKind::Coloured => {}
            BarrierKind::CardMark | BarrierKind::Snapshot => {
                let index = self.out.ins().ushr_imm_u(slot, i64::from(heap.card_shift));
                let table = self.integer(types::I64, heap.card_table_bias as i64);
                let (card, dirty) =
                    (self.out.ins().iadd(table, index), self.integer(types::I8, heap.card_dirty.into()));
                if !flags::USE_COND_CARD_MARK.get() {
                    self.out.ins().store(MEMORY, dirty, card, 0);
                    return;
                }
                // A concurrent marker that cleans the card after this test has to see the store.
                if vm().heap.settings().collector == CollectorKind::Cms {
                    self.out.ins().fence();
                }
                let current = self.out.ins().load(types::I8, MEMORY, card, 0);
                let needs_mark = self.out.ins().icmp(IntCC::NotEqual, current, dirty);
                self.seldom(needs_mark, |this| _ = this.out.ins().store(MEMORY, dirty, card, 0));
            }
        }
    }
}

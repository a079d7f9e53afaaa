//! Boxing.

use super::{Outcome, Parser, field_access};
use crate::ir::*;
use crate::profile::Profile;
use vmd_classfile::BasicType;
use vmd_classfile::opcode::{AALOAD, Instructions, NEW};
use vmd_runtime::{FieldRef, MethodRef, vm};

/// The least value in the caches of `Integer` and `Long`.
const LEAST_CACHED: i64 = -128;

/// The field that holds the argument, if the method is a box class's `valueOf` for its own primitive.
fn boxed_field(method: MethodRef) -> Option<FieldRef> {
    let is_box =
        method.name == b"valueOf" && method.class.loader.is_boot() && method.class.name.starts_with(b"java/lang/");
    let holds_argument = |field: &FieldRef| {
        field.name == b"value" && field.descriptor == &method.descriptor[1..2] && method.descriptor[2] == b')'
    };
    method.class.fields.iter().filter(|_| is_box).find(holds_argument)
}

impl Parser<'_> {
    /// Whichever box `valueOf` gives, unboxing it gives the argument back.
    pub(in crate::parse) fn note_boxing(
        &mut self,
        method: MethodRef,
        args: &[Value],
        outcomes: Vec<Outcome>,
    ) -> Vec<Outcome> {
        let Some(field) = boxed_field(method) else { return outcomes };
        let Some(boxed) = self.join(outcomes) else { return Vec::new() };
        self.out.assume(boxed, RefType::exactly(method.class));
        self.out.assume_field(boxed, field_access(field), args[0]);
        self.outcome(boxed).into_iter().collect()
    }

    /// One test where the method has two and a bounds check, so that an unused box leaves nothing behind. A method that
    /// has only ever gone one way is better inlined.
    pub(super) fn box_intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Option<Vec<Outcome>> {
        let (field, code) = (boxed_field(method).filter(|_| method.is_in_force())?, method.existing_body()?.code.bytes);
        let mut ways = Instructions::new(code).filter(|instruction| matches!(instruction.opcode, AALOAD | NEW));
        if !self.can_note_inlining() || !ways.all(|way| Profile::of(method).has_run(way.bci)) {
            return None;
        }
        let simple_name = method.class.name.strip_prefix(b"java/lang/")?;
        let holder = vm().boot_loader.find_loaded(&[method.class.name, b"$", simple_name, b"Cache"].concat())?;
        let cache = holder.fields.iter().find(|field| field.name == b"cache").filter(|_| holder.is_initialized())?;
        let mirror = self.out.object(Some(holder.mirror()));
        let cache = self.out.op(Op::Load(field_access(cache)), Kind::Ref, &[mirror]);
        let count = self.out.known_object(cache)?.length();
        self.note_inlining(method);
        let index = self.out.binary_with(Binary::Sub, args[0], LEAST_CACHED);
        let is_cached = self.out.compare_with(index, Relation::Below, count as i64);
        let [cached, other] = self.out.branch(is_cached, 0.5);
        self.out.resume(cached);
        let index =
            if self.out.kind(index) == Kind::Int { index } else { self.out.unary(Unary::Convert, Kind::Int, index) };
        let load = Node::new(Op::Load(Access::plain(BasicType::Reference, Place::Element)), Kind::Ref, &[cache, index]);
        let shared = self.out.emit(load.typed(RefType::exactly(method.class)));
        let mut outcomes = Vec::from_iter(self.outcome(shared));
        self.out.resume(other);
        let made = self.allocation(Op::New(method.class), method.class, &[]);
        self.out.emit(Node::new(Op::Store(field_access(field)), Kind::Void, &[made, args[0]]));
        outcomes.extend(self.outcome(made));
        Some(self.note_boxing(method, args, outcomes))
    }
}

//! Intrinsics of `Unsafe` and of the classes behind `String`.

use super::{Parser, leaves};
use crate::ir::*;
use vmd_classfile::{BasicType, descriptor};
use vmd_heap::layout::ARRAY_DATA_OFFSET;
use vmd_runtime::MethodRef;

const TYPE_NAMES: [(&[u8], BasicType); 9] = [
    (b"Reference", BasicType::Reference),
    (b"Int", BasicType::Int),
    (b"Long", BasicType::Long),
    (b"Byte", BasicType::Byte),
    (b"Boolean", BasicType::Boolean),
    (b"Short", BasicType::Short),
    (b"Char", BasicType::Char),
    (b"Float", BasicType::Float),
    (b"Double", BasicType::Double),
];

/// Splits a name such as `getIntVolatile` around its type.
fn split_name(name: &[u8]) -> Option<(&[u8], BasicType, &[u8])> {
    (0..name.len()).find_map(|at| {
        TYPE_NAMES.iter().find_map(|&(word, stored)| Some((&name[..at], stored, name[at..].strip_prefix(word)?)))
    })
}

impl Parser<'_> {
    pub(super) fn unsafe_intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Option<Value> {
        match method.name {
            b"fullFence" => return Some(self.out.op(Op::Fence(true), Kind::Void, &[])),
            b"loadFence" | b"storeFence" => return Some(self.out.op(Op::Fence(false), Kind::Void, &[])),
            b"allocateInstance" => {
                return self.new_instance(self.known_class(args[1]).filter(|class| class.is_initialized())?);
            }
            _ if !method.descriptor.starts_with(b"(Ljava/lang/Object;J") => return None,
            _ => {}
        }
        let ((verb, stored, mode), operands) = (split_name(method.name)?, &args[1..]);
        let (kind, is_word) =
            (Kind::of(stored), matches!(stored, BasicType::Int | BasicType::Long | BasicType::Reference));
        let is_in_bytes = self.out.type_of(args[1]).class.is_some_and(|class| class.name == b"[B");
        let access = |volatile| Access {
            volatile,
            ..Access::plain(stored, if is_in_bytes { Place::Bytes } else { Place::Raw })
        };
        let atomic = |op| Node::new(Op::Atomic(op, stored), kind, operands);
        Some(match (verb, operands.len()) {
            (b"get", 2) => {
                let value = self.out.op(Op::Load(access(!matches!(mode, b"" | b"Unaligned"))), kind, operands);
                let is_set = self.out.compare_with(value, Relation::Ne, 0);
                if stored == BasicType::Boolean { self.out.boolean(is_set) } else { value }
            }
            // The processor keeps stores in order, and so do the passes.
            (b"put", 3) => self.effect(Node::new(Op::Store(access(mode == b"Volatile")), Kind::Void, operands)),
            (b"compareAndExchange", 4) if is_word => self.effect(atomic(Atomic::CompareExchange)),
            (b"compareAndSet" | b"weakCompareAndSet", 4) if is_word => {
                let found = self.effect(atomic(Atomic::CompareExchange));
                self.out.boolean(Condition::new(found, Relation::Eq, operands[2]))
            }
            (b"getAndSet", 3) if is_word => self.effect(atomic(Atomic::Exchange)),
            (b"getAndAdd", 3) if is_word => self.effect(atomic(Atomic::Add)),
            _ => return None,
        })
    }

    /// The function for `System.arraycopy` that has least left to find out about these arrays.
    pub(super) fn array_copier(&self, source: Value, target: Value) -> *const () {
        let [source, target] = [source, target].map(|array| self.out.type_of(array).class);
        match source.filter(|_| source == target).map(|class| class.name) {
            Some(b"[B") => leaves::copy_elements::<u8> as *const (),
            Some(b"[C") => leaves::copy_elements::<u16> as *const (),
            Some(b"[I") => leaves::copy_elements::<u32> as *const (),
            Some(b"[J") => leaves::copy_elements::<u64> as *const (),
            _ => leaves::array_copy as *const (),
        }
    }

    fn char_place(&mut self, bytes: Value, index: Value) -> [Value; 2] {
        let index = self.out.unary(Unary::Convert, Kind::Long, index);
        let scaled = self.out.binary_with(Binary::Shl, index, 1);
        [bytes, self.out.binary_with(Binary::Add, scaled, ARRAY_DATA_OFFSET as i64)]
    }

    /// Most strings differ in their first eight bytes, which every array but an empty one has room for.
    fn compare_latin1(&mut self, arrays: [Value; 2]) -> Option<Value> {
        let [one, other] = arrays.map(|array| self.out.op(Op::ArrayLength, Kind::Int, &[array]));
        let common = self.out.binary(Binary::Min, one, other);
        let has_bytes = self.out.compare_with(common, Relation::Gt, 0);
        let [filled, empty] = self.out.branch(has_bytes, 0.99);
        self.out.resume(filled);
        let (load, start) =
            (Op::Load(Access::plain(BasicType::Long, Place::Bytes)), self.out.long(ARRAY_DATA_OFFSET as i64));
        let words = arrays.map(|array| self.out.op(load, Kind::Long, &[array, start]));
        let differences = self.out.binary(Binary::Xor, words[0], words[1]);
        let equal_bits = self.out.unary(Unary::TrailingZeros, Kind::Int, differences);
        let (equal_bytes, word_bytes) = (self.out.binary_with(Binary::Ushr, equal_bits, 3), self.out.int(8));
        let compared = self.out.binary(Binary::Min, common, word_bytes);
        let [decided, undecided] = self.out.branch(Condition::new(equal_bytes, Relation::Lt, compared), 0.7);
        self.out.resume(decided);
        let shift = self.out.binary_with(Binary::Shl, equal_bytes, 3);
        let [one, other] = words.map(|word| {
            let shifted = self.out.binary(Binary::Ushr, word, shift);
            let low = self.out.unary(Unary::Convert, Kind::Int, shifted);
            self.out.binary_with(Binary::And, low, 0xff)
        });
        let difference = self.out.binary(Binary::Sub, one, other);
        let mut outcomes = Vec::from_iter(self.outcome(difference));
        self.out.merge(empty.into_iter().chain(undecided).collect());
        let order = self.leaf(leaves::compare_latin1 as *const (), false, Kind::Int, &arrays);
        outcomes.extend(self.outcome(order));
        self.join(outcomes)
    }

    pub(super) fn string_intrinsic(&mut self, class: &[u8], method: MethodRef, args: &[Value]) -> Option<Value> {
        let chars = Access::plain(BasicType::Char, Place::Bytes);
        let takes_chars = descriptor::parameters(method.descriptor).any(|parameter| parameter == b"[C");
        // These are only ever called with a string's own arrays, and with indexes that were checked.
        let function = match (class, method.name, args.len()) {
            (b"StringUTF16", b"getChar", _) => {
                let place = self.char_place(args[0], args[1]);
                return Some(self.out.op(Op::Load(chars), Kind::Int, &place));
            }
            (b"StringUTF16", b"putChar", _) => {
                let [bytes, offset] = self.char_place(args[0], args[1]);
                return Some(self.effect(Node::new(Op::Store(chars), Kind::Void, &[bytes, offset, args[2]])));
            }
            (b"StringLatin1", b"inflate", 5) => return self.checked_leaf(leaves::inflate as *const (), args),
            (b"StringUTF16", b"compress", 5) => return self.checked_leaf(leaves::compress as *const (), args),
            (b"StringUTF16", b"getChars", 5) if takes_chars => {
                return self.checked_leaf(leaves::get_chars as *const (), args);
            }
            (b"StringLatin1" | b"StringUTF16", b"equals", 2) => leaves::bytes_equal as *const (),
            (b"StringLatin1", b"compareTo", 2) => return self.compare_latin1([args[0], args[1]]),
            (b"StringLatin1", b"indexOfChar", 4) => leaves::index_of_byte as *const (),
            (b"StringUTF16", b"indexOfChar", 4) => leaves::index_of_char as *const (),
            (b"StringCoding", b"implEncodeAsciiArray", 5) => {
                return self.checked_leaf(leaves::encode_ascii as *const (), args);
            }
            (b"StringLatin1", b"indexOf", 5) => leaves::index_of_bytes as *const (),
            (b"StringCoding", b"hasNegatives", 3) => leaves::has_negatives as *const (),
            _ => return None,
        };
        Some(self.leaf(function, false, Kind::Int, args))
    }
}

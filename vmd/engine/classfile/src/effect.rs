//! What each instruction does to the operand stack and the local variables, counted in slots.

use crate::descriptor::{self, BasicType};
use crate::instruction::Instruction;
use crate::opcode::*;
use crate::pool::{Constant, ConstantPool};

/// What a slot holds. A long or double has its kind in its first slot and `Unusable` in its second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SlotKind {
    Reference,
    Int,
    Long,
    Float,
    Double,
    Unusable,
}

impl SlotKind {
    /// `None` for `void`.
    pub fn of(basic: BasicType) -> Option<Self> {
        Some(match basic {
            BasicType::Void => return None,
            BasicType::Reference => Self::Reference,
            BasicType::Long => Self::Long,
            BasicType::Float => Self::Float,
            BasicType::Double => Self::Double,
            _ => Self::Int,
        })
    }

    #[inline]
    pub fn slots(self) -> usize {
        if matches!(self, Self::Long | Self::Double) { 2 } else { 1 }
    }

    /// The kind at `position` in a family of opcodes such as `iload`, `lload`, `fload`, `dload`, `aload`. The array
    /// families go on with byte, char and short.
    pub(crate) fn in_family(position: u8) -> Self {
        match position {
            1 => Self::Long,
            2 => Self::Float,
            3 => Self::Double,
            4 => Self::Reference,
            _ => Self::Int,
        }
    }
}

/// The operands and result of an instruction that only computes with numbers: arithmetic, conversion or comparison.
pub(crate) fn numeric_signature(opcode: u8) -> Option<(SlotKind, Option<SlotKind>, SlotKind)> {
    use SlotKind::{Double, Float, Int, Long};
    let of_four = |first: u8| SlotKind::in_family((opcode - first) % 4);
    let of_two = |first: u8| SlotKind::in_family((opcode - first) % 2);
    Some(match opcode {
        IADD..=DREM => (of_four(IADD), Some(of_four(IADD)), of_four(IADD)),
        INEG..=DNEG => (of_four(INEG), None, of_four(INEG)),
        ISHL..=LUSHR => (of_two(ISHL), Some(Int), of_two(ISHL)),
        IAND..=LXOR => (of_two(IAND), Some(of_two(IAND)), of_two(IAND)),
        I2L..=D2F => {
            // Each of the four kinds converts to the other three, in order.
            let (from, to) = ((opcode - I2L) / 3, (opcode - I2L) % 3);
            (SlotKind::in_family(from), None, SlotKind::in_family(to + u8::from(to >= from)))
        }
        I2B..=I2S => (Int, None, Int),
        LCMP => (Long, Some(Long), Int),
        FCMPL | FCMPG => (Float, Some(Float), Int),
        DCMPL | DCMPG => (Double, Some(Double), Int),
        _ => return None,
    })
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    Compute {
        pop: u16,
        push: Option<SlotKind>,
    },
    Store {
        slot: u16,
        kind: SlotKind,
    },
    /// Copies the top `count` slots to below the `under` slots beneath them.
    Duplicate {
        count: u8,
        under: u8,
    },
    Swap,
}

impl Effect {
    pub fn of(instruction: &Instruction<'_>, pool: &ConstantPool<'_>) -> Self {
        use SlotKind::{Double, Float, Int, Long, Reference};
        let (opcode, slot) = instruction.local().unwrap_or((instruction.opcode, 0));
        let signature = || pool.name_and_type_of(instruction.pool_index()).map_or(&b""[..], |(_, signature)| signature);
        let field = || BasicType::of(signature());
        let (pop, push) = match opcode {
            ISTORE..=ASTORE => return Self::Store { slot, kind: SlotKind::in_family(opcode - ISTORE) },
            DUP..=DUP2_X2 => return Self::Duplicate { count: 1 + (opcode - DUP) / 3, under: (opcode - DUP) % 3 },
            SWAP => return Self::Swap,
            ACONST_NULL | NEW => (0, Some(Reference)),
            ICONST_M1..=ICONST_5 | BIPUSH | SIPUSH => (0, Some(Int)),
            LCONST_0 | LCONST_1 => (0, Some(Long)),
            FCONST_0..=FCONST_2 => (0, Some(Float)),
            DCONST_0 | DCONST_1 => (0, Some(Double)),
            LDC..=LDC2_W => match pool.get(instruction.pool_index()) {
                Constant::Integer(_) => (0, Some(Int)),
                Constant::Long(_) => (0, Some(Long)),
                Constant::Float(_) => (0, Some(Float)),
                Constant::Double(_) => (0, Some(Double)),
                Constant::Dynamic { .. } => (0, SlotKind::of(field())),
                _ => (0, Some(Reference)),
            },
            ILOAD..=ALOAD => (0, Some(SlotKind::in_family(opcode - ILOAD))),
            IALOAD..=SALOAD => (2, Some(SlotKind::in_family(opcode - IALOAD))),
            IASTORE..=SASTORE => (2 + SlotKind::in_family(opcode - IASTORE).slots(), None),
            POP | IFEQ..=IFLE | IFNULL | IFNONNULL | TABLESWITCH | LOOKUPSWITCH => (1, None),
            ATHROW | MONITORENTER | MONITOREXIT => (1, None),
            POP2 | IF_ICMPEQ..=IF_ACMPNE => (2, None),
            JSR | JSR_W => (0, Some(SlotKind::Unusable)),
            IRETURN..=ARETURN => (SlotKind::in_family(opcode - IRETURN).slots(), None),
            GETSTATIC => (0, SlotKind::of(field())),
            PUTSTATIC => (field().slots(), None),
            GETFIELD => (1, SlotKind::of(field())),
            PUTFIELD => (1 + field().slots(), None),
            INVOKEVIRTUAL..=INVOKEDYNAMIC => {
                let receiver = usize::from(!matches!(opcode, INVOKESTATIC | INVOKEDYNAMIC));
                let signature = signature();
                (receiver + descriptor::parameter_slots(signature), SlotKind::of(descriptor::return_type(signature)))
            }
            NEWARRAY | ANEWARRAY | CHECKCAST => (1, Some(Reference)),
            ARRAYLENGTH | INSTANCEOF => (1, Some(Int)),
            MULTIANEWARRAY => (instruction.bytes[3].into(), Some(Reference)),
            _ => match numeric_signature(opcode) {
                Some((left, right, result)) => (left.slots() + right.map_or(0, SlotKind::slots), Some(result)),
                None => (0, None),
            },
        };
        Self::Compute { pop: pop as u16, push }
    }

    /// Applies the effect to a stack of slots. `result` gives the two slots of a new value, of which a narrow one uses
    /// the first. Underflow, which only unverified code can cause, takes what there is.
    pub fn apply<T: Copy>(self, stack: &mut Vec<T>, result: impl FnOnce(SlotKind) -> [T; 2]) {
        let height = stack.len();
        match self {
            Self::Compute { pop, push } => {
                stack.truncate(height.saturating_sub(pop.into()));
                if let Some(kind) = push {
                    stack.extend_from_slice(&result(kind)[..kind.slots()]);
                }
            }
            Self::Store { kind, .. } => stack.truncate(height.saturating_sub(kind.slots())),
            Self::Duplicate { count, under } => {
                if let Some(bottom) = height.checked_sub(usize::from(count + under)) {
                    stack.extend_from_within(height - usize::from(count)..);
                    stack[bottom..].rotate_right(count.into());
                }
            }
            Self::Swap if height >= 2 => stack.swap(height - 1, height - 2),
            Self::Swap => {}
        }
    }
}

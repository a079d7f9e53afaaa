//! The quick operations, and the form of their cells.
//!
//! ```text
//! first cell   31                          8 7         0
//!              [ operand                    | operation ]
//! ```
//!
//! Below, `[1]` is the instruction's second cell, and so on. The other cells are written before the first is, and
//! racing decoders write the same values. Profiles are updated without synchronisation, and so are approximate.
//! A digit after a name is the length of the bytecode that it stands for.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[rustfmt::skip]
#[expect(dead_code, reason = "many are made only by `Op::plus`")]
pub(super) enum Op {
    /// Never executed.
    Decode = 0,
    /// Executed, but to be decoded again: its class was being initialised, or a cast has seen only null.
    Unsettled,
    /// Left to the slow path every time.
    Rare,
    Nop,
    /// The operand, signed.
    Int1, Int2, Int3, Long1,
    /// The operand is the value's top bits.
    Float1, Double1,
    /// The operand is the length. `[1]` (and `[2]`) hold the bits, a constant's index, or a class.
    LdcWord, LdcPair, LdcObject, LdcClass,
    /// The operand is the local. A pair is a long or double.
    Load1, Load2, LoadPair1, LoadPair2, Store1, Store2, StorePair1, StorePair2,
    /// Two loads; the operand's bytes are the locals.
    LoadLoad2, LoadLoad3, LoadLoad4,
    /// A short `aload` and a `getfield`. Operand: the local in 8 bits, the offset in 16.
    LoadGetWord, LoadGetReference,
    /// Operand: the local in 8 bits, the amount in 16.
    Increment,
    ArrayLength, WordAt, PairAt, ReferenceAt, ByteAt, CharAt, ShortAt,
    SetWordAt, SetPairAt, SetReferenceAt, SetByteAt, SetShortAt,
    Pop, Pop2, Dup, DupX1, DupX2, Dup2, Dup2X1, Dup2X2, Swap,
    // From here to the comparisons, in the order of their bytecodes.
    IAdd, LAdd, FAdd, DAdd, ISub, LSub, FSub, DSub, IMul, LMul, FMul, DMul, IDiv, LDiv, FDiv, DDiv,
    IRem, LRem, FRem, DRem, INeg, LNeg, FNeg, DNeg, IShl, LShl, IShr, LShr, IUshr, LUshr,
    IAnd, LAnd, IOr, LOr, IXor, LXor,
    I2L, I2F, I2D, L2I, L2F, L2D, F2I, F2L, F2D, D2I, D2L, D2F, I2B, I2C, I2S, LCmp, FCmpL, FCmpG, DCmpL, DCmpG,
    /// The operand is the signed distance. `[1]` counts how often it was taken, `[2]` how often not.
    IfEq, IfNe, IfLt, IfGe, IfGt, IfLe, IfCmpEq, IfCmpNe, IfCmpLt, IfCmpGe, IfCmpGt, IfCmpLe, IfSame, IfNotSame,
    Goto, IfNull, IfNonNull,
    /// The operand is the default's distance. `[1]` counts the cases, `[2]` is the lowest key; distances follow.
    TableSwitch,
    /// Likewise, but sorted pairs of key and distance follow from `[2]` on.
    LookupSwitch,
    ReturnVoid, ReturnWord, ReturnPair,
    /// The operand is the offset.
    GetWord, GetPair, GetReference, GetByte, GetChar, GetShort,
    /// Of `Reference.referent`, which a concurrent marking has to hear of.
    GetReferent,
    PutWord, PutPair, PutReference, PutBoolean, PutByte, PutShort,
    /// The operand is the offset in the mirror, and `[1]` the class.
    GetStaticWord, GetStaticPair, GetStaticReference, GetStaticByte,
    /// Any other access. `[1]` is the field.
    GetStatic, PutStatic, PutVolatile,
    /// Narrows an `ireturn`. The operand is the shift that drops the upper bits, plus `SIGNED`.
    ReturnNarrow,
    /// The operand counts the argument slots, and `[1]` is the method.
    InvokeStatic, InvokeDirect,
    /// A call of `Object`'s empty constructor, which at most makes the receiver finalizable.
    InvokeNothing,
    /// Operand: the argument slots in 8 bits, the vtable index in 16. `[1]` and `[2]` are the receivers seen.
    InvokeVirtual,
    /// The same for an inherited interface method, with its pool index in place of a vtable index.
    InvokeInherited,
    /// Receivers as above. `[3]` is the method, and `[4]` the interface named, or 0 if it declares the method.
    InvokeInterface,
    /// Operand: the call's own argument slots in 8 bits, then its length in 8, then `HAS_RECEIVER`.
    /// `[1]` is the adapter, and `[2]` the appendix's index or 0.
    InvokeAdapter,
    /// The operand is the size, and `[1]` the class.
    New,
    /// The operand is the length, and `[1]` the array's class.
    NewArray,
    /// The operand may hold `NULL_SEEN`. `[1]` is the target, and `[2]` the class seen.
    CheckCast, InstanceOf,
    MonitorEnter, MonitorExit,
}

/// In a profile cell that would name a class: there was more than one, or more than there is room for.
pub(super) const MANY: u32 = 1;
pub(super) const NULL_SEEN: u32 = 1;
pub(super) const SIGNED: u32 = 1 << 8;
pub(super) const HAS_RECEIVER: u32 = 1 << 16;

impl Op {
    /// The operation `steps` places after this one.
    pub fn plus(self, steps: u8) -> Op {
        assert!(self as u8 + steps <= Op::MonitorExit as u8);
        // SAFETY: the discriminants have no gaps, and this one is in range.
        unsafe { std::mem::transmute(self as u8 + steps) }
    }

    pub fn with(self, operand: u32) -> Cell {
        Cell(operand << 8 | self as u32)
    }

    pub fn plain(self) -> Cell {
        self.with(0)
    }
}

/// An instruction's first cell.
#[derive(Clone, Copy)]
pub(super) struct Cell(pub u32);

impl Cell {
    #[inline(always)]
    pub fn op(self) -> Op {
        // SAFETY: a first cell is 0 or was made by `Op::with`.
        unsafe { std::mem::transmute(self.0 as u8) }
    }

    #[inline(always)]
    pub fn operand(self) -> usize {
        (self.0 >> 8) as usize
    }

    #[inline(always)]
    pub fn signed(self) -> i32 {
        self.0 as i32 >> 8
    }

    #[inline(always)]
    pub fn low_byte(self) -> usize {
        usize::from((self.0 >> 8) as u8)
    }

    #[inline(always)]
    pub fn high_half(self) -> usize {
        (self.0 >> 16) as usize
    }
}

/// The position of an instruction among its method's cells.
#[derive(Clone, Copy)]
pub(super) struct Pc(pub *mut u32);

impl Pc {
    #[inline(always)]
    pub fn word(self, index: usize) -> &'static AtomicU32 {
        // SAFETY: a `Pc` is made only for an instruction of a live method, and indexed only within that instruction.
        unsafe { AtomicU32::from_ptr(self.0.add(index)) }
    }

    #[inline(always)]
    pub fn cell(self) -> Cell {
        Cell(self.word(0).load(Acquire))
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> u32 {
        self.word(index).load(Relaxed)
    }

    #[inline(always)]
    pub fn set(self, index: usize, value: u32) {
        self.word(index).store(value, Relaxed);
    }

    #[inline(always)]
    pub fn count(self, index: usize) {
        self.set(index, self.get(index).wrapping_add(1));
    }

    #[inline(always)]
    pub fn offset(self, distance: isize) -> Pc {
        Pc(self.0.wrapping_offset(distance))
    }

    #[inline(always)]
    pub fn note_receiver(self, class: u32) {
        match (self.get(1), self.get(2)) {
            (first, _) if first == class => {}
            (0, _) => self.set(1, class),
            (_, 0) => self.set(2, class),
            (_, second) if second != class && second != MANY => self.set(2, MANY),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn note_cast(self, class: u32) {
        match self.get(2) {
            0 => self.set(2, class),
            seen if seen != class && seen != MANY => self.set(2, MANY),
            _ => {}
        }
    }
}

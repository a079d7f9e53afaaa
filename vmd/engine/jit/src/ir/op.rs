//! What a node of the graph can do.

use super::Value;
use vmd_classfile::BasicType;
use vmd_runtime::compiled::{Fault, Request, Trap};
use vmd_runtime::{ClassRef, MethodRef};

/// What a value is in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Void,
    Int,
    Long,
    Float,
    Double,
    Ref,
}

impl Kind {
    pub fn of(basic: BasicType) -> Kind {
        match basic {
            BasicType::Void => Kind::Void,
            BasicType::Long => Kind::Long,
            BasicType::Float => Kind::Float,
            BasicType::Double => Kind::Double,
            BasicType::Reference => Kind::Ref,
            _ => Kind::Int,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Kind::Float | Kind::Double)
    }

    /// Whether the value takes two slots in the interpreter.
    pub fn is_wide(self) -> bool {
        matches!(self, Kind::Long | Kind::Double)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Ge,
    Gt,
    Le,
    /// This and the following are unsigned.
    Below,
    AboveEq,
    Above,
    BelowEq,
}

impl Relation {
    pub fn negated(self) -> Relation {
        use Relation::*;
        [Ne, Eq, Ge, Lt, Le, Gt, AboveEq, Below, BelowEq, Above][self as usize]
    }

    /// The relation with its operands exchanged.
    pub fn mirrored(self) -> Relation {
        use Relation::*;
        [Eq, Ne, Gt, Le, Lt, Ge, Above, BelowEq, Below, AboveEq][self as usize]
    }

    /// Sign extension keeps the unsigned order too, so this serves `int` and `long` alike.
    pub fn holds(self, left: i64, right: i64) -> bool {
        match self {
            Relation::Eq => left == right,
            Relation::Lt => left < right,
            Relation::Gt => left > right,
            Relation::Below => left.cast_unsigned() < right.cast_unsigned(),
            Relation::Above => left.cast_unsigned() > right.cast_unsigned(),
            _ => !self.negated().holds(left, right),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub relation: Relation,
    /// For floating point operands, the outcome when one is NaN.
    pub if_unordered: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub test: Test,
    pub left: Value,
    pub right: Value,
}

impl Condition {
    pub fn new(left: Value, relation: Relation, right: Value) -> Condition {
        Condition { test: Test { relation, if_unordered: None }, left, right }
    }

    /// The condition of a guard or a select.
    pub fn of(test: Test, args: &[Value]) -> Condition {
        Condition { test, left: args[0], right: args[1] }
    }

    pub fn negated(self) -> Condition {
        let if_unordered = self.test.if_unordered.map(|outcome| !outcome);
        Condition { test: Test { relation: self.test.relation.negated(), if_unordered }, ..self }
    }

    pub fn mirrored(self) -> Condition {
        let test = Test { relation: self.test.relation.mirrored(), ..self.test };
        Condition { test, left: self.right, right: self.left }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Rint,
    /// Java's conversion to the node's kind.
    Convert,
    /// The same bits as the node's kind.
    Reinterpret,
    ToByte,
    ToChar,
    ToShort,
    BitCount,
    LeadingZeros,
    TrailingZeros,
    ReverseBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    MulHigh,
    /// For integers, this and `Rem` rely on an earlier check of the divisor.
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Ushr,
    RotateLeft,
    Min,
    Max,
}

impl Binary {
    pub fn commutes(self) -> bool {
        use Binary::*;
        matches!(self, Add | Mul | MulHigh | And | Or | Xor | Min | Max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// Takes the object. Accesses with different `id`s never touch the same memory.
    Field { offset: u32, id: u32 },
    /// Takes the array and an index that a guard has checked.
    Element,
    /// Takes an object or null, and a `long` offset. May be anything, and stays where it is.
    Raw,
    /// Like `Raw`, but in a `byte[]` or outside the heap.
    Bytes,
}

/// How far a loaded value can be relied on to stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constancy {
    Mutable,
    /// Not even reflection changes it.
    Final,
    /// `@Stable`: constant once it is not zero, and so are the elements of this many array dimensions.
    Stable(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub stored: BasicType,
    pub place: Place,
    pub volatile: bool,
    pub constancy: Constancy,
}

/// Accesses with different aliases are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    Field(u32),
    Elements(BasicType),
    Everything,
}

impl Access {
    pub fn plain(stored: BasicType, place: Place) -> Access {
        Access { stored, place, volatile: false, constancy: Constancy::Mutable }
    }

    /// Whether a load may be reused, or made earlier.
    pub fn is_movable(&self) -> bool {
        !self.volatile && matches!(self.place, Place::Field { .. } | Place::Element)
    }

    pub fn alias(&self) -> Alias {
        match self.place {
            _ if self.volatile => Alias::Everything,
            Place::Field { id, .. } => Alias::Field(id),
            Place::Element => Alias::Elements(self.stored),
            Place::Bytes => Alias::Elements(BasicType::Byte),
            Place::Raw => Alias::Everything,
        }
    }
}

/// The logarithm of the bytes that a value takes in the heap.
pub fn size_shift(stored: BasicType) -> u32 {
    match stored {
        BasicType::Boolean | BasicType::Byte | BasicType::Void => 0,
        BasicType::Char | BasicType::Short => 1,
        BasicType::Int | BasicType::Float => 2,
        BasicType::Long | BasicType::Double => 3,
        BasicType::Reference => vmd_heap::access::reference_size().trailing_zeros(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// Takes the expected and the new value.
    CompareExchange,
    Exchange,
    Add,
}

/// What happens when a guard fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// Throws out of the whole compiled frame, which has no handler or lock here. Needs no values in its state.
    Raise(Fault),
    /// The interpreter takes over at the state.
    Deoptimize(Trap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// The first argument is the address of the method.
    Method,
    /// The first argument is the address of an interface method, to be selected for the receiver.
    Interface,
}

/// A function that neither throws nor reaches a safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Leaf {
    pub address: usize,
    pub writes: bool,
}

/// Arguments are in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of a primitive, sign-extended, or null. Like `Object` and `Virtual` it belongs to no block.
    Constant(i64),
    /// The object in the root slot at this address. Different slots hold different objects.
    Object(usize),
    /// An object that escape analysis removed. Only states mention it.
    Virtual(ClassRef),
    Parameter(u16),
    /// A slot of the interpreter's frame, on entry to a loop.
    OsrSlot(u16),
    /// [one value for each predecessor]
    Phi,
    Unary(Unary),
    Binary(Binary),
    /// [left, right] -1, 0 or 1, and this for NaN.
    Compare(i8),
    /// [left, right, if true, if false]
    Select(Test),
    /// [a, b, c] `a * b + c`, rounded once.
    FusedMultiplyAdd,
    /// [object] The address of its class, as an `Int`.
    ClassOf,
    /// [array]
    ArrayLength,
    /// [class, superclass] 0 or 1.
    IsSubtype,
    /// [class or method] What never changes at this offset in it: an `Int`, or a root.
    Metadata(u32),
    /// What the current thread's record holds at this offset.
    ThreadField(u32),
    /// [place...]
    Load(Access),
    /// [place..., value]
    Store(Access),
    /// [object, offset, operands...] Gives what was there.
    Atomic(Atomic, BasicType),
    /// Keeps loads from being moved or reused, and if `true`, also orders earlier stores before later loads.
    Fence(bool),
    /// [value] Keeps an object reachable up to here.
    KeepAlive,
    New(ClassRef),
    /// [length]
    NewArray(ClassRef),
    /// [object] Its state is the one that follows, with the lock held.
    Lock,
    /// [object]
    Unlock,
    Poll,
    /// Ends the block before a loop. Its state and the loop's method and index serve guards that are hoisted.
    LoopEntry(MethodRef, u16),
    /// [left, right, operands of the fault...] Fails unless the test holds.
    Guard(Test, Failure),
    /// [operands of the fault...] Always fails, and ends its block.
    Fail(Failure),
    /// [method, arguments...]
    Call(Callee),
    /// [operands...] Work that is always left to the runtime.
    Runtime(Request),
    /// [arguments...]
    Leaf(Leaf),
    /// Takes the thread's pending exception, at the start of a handler block.
    Caught,
}

impl Op {
    /// Belongs to no block, and is made wherever it is used.
    pub fn floats(&self) -> bool {
        matches!(self, Op::Constant(_) | Op::Object(_) | Op::Virtual(_))
    }

    /// The result depends on the arguments alone.
    pub fn is_pure(&self) -> bool {
        matches!(self, Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select(_) | Op::FusedMultiplyAdd)
            || matches!(self, Op::ClassOf | Op::ArrayLength | Op::IsSubtype | Op::Metadata(_) | Op::ThreadField(_))
    }

    /// May be dropped if nothing uses its result.
    pub fn is_removable(&self) -> bool {
        match self {
            Op::Load(access) => !access.volatile,
            Op::Leaf(leaf) => !leaf.writes,
            Op::Phi | Op::Parameter(_) | Op::OsrSlot(_) | Op::New(_) => true,
            _ => self.is_pure(),
        }
    }

    /// The memory that loads cannot be carried across this operation for.
    pub fn clobbers(&self) -> Option<Alias> {
        match self {
            Op::Store(access) => Some(access.alias()),
            Op::Load(access) if access.volatile => Some(Alias::Everything),
            Op::Leaf(leaf) if leaf.writes => Some(Alias::Everything),
            Op::Atomic(..) | Op::Fence(_) | Op::Lock | Op::Call(_) | Op::Runtime(_) => Some(Alias::Everything),
            _ => None,
        }
    }

    /// A collection can happen here, with the code going on afterwards.
    pub fn is_safepoint(&self) -> bool {
        matches!(self, Op::New(_) | Op::NewArray(_) | Op::Lock | Op::Poll | Op::Call(_) | Op::Runtime(_))
    }
}

//! The compiler's SSA graph.
//!
//! Its rules:
//! - Block numbers are a topological order of the forward edges, so an edge to a lower or equal number closes a loop.
//!   Loops are reducible, and a header's first predecessor is its only way in.
//! - Only a `Jump` leads to a block with several predecessors, so no edge is critical.
//! - A reference is always the start of an object. Addresses inside objects, and barriers, appear only in lowering.
//! - Whatever can leave compiled code has a [`State`]: the interpreter frames that stand for it there.

mod loops;
mod op;
mod types;

pub use loops::{Effects, Loop, Loops};
pub use op::*;
pub use types::{RefType, class_at, has_no_subtypes};

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};
use vmd_classfile::BasicType;
use vmd_runtime::MethodRef;
pub use vmd_runtime::compiled::{Inlining, Origin};

macro_rules! index_types {
    ($($name:ident $prefix:literal),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
    )*};
}
index_types!(Value "v", Block "b", FrameId "frame", StateId "state");

impl Value {
    /// What a dead local, or the second slot of a `long` or `double`, holds.
    pub const NONE: Value = Value(u32::MAX - 1);
}

impl Block {
    pub const ENTRY: Block = Block(0);
}

pub type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub kind: Kind,
    pub args: Args,
    pub state: Option<StateId>,
    /// What holds for a reference wherever it is used.
    pub ty: RefType,
    /// Set when it is added to a block.
    pub origin: Origin,
}

impl Node {
    pub fn new(op: Op, kind: Kind, args: &[Value]) -> Node {
        Node { op, kind, args: Args::from_slice(args), state: None, ty: RefType::UNKNOWN, origin: Origin::default() }
    }

    pub fn at(self, state: StateId) -> Node {
        Node { state: Some(state), ..self }
    }

    pub fn typed(self, ty: RefType) -> Node {
        Node { ty, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub enum End {
    /// Control never gets here.
    #[default]
    Unreachable,
    Jump(Block),
    /// `likelihood` is that of the first target, which is taken if the condition holds.
    Branch {
        condition: Condition,
        likelihood: f32,
        targets: [Block; 2],
    },
    /// `cases` are sorted keys, each with an index into `targets`. The first target is the default.
    Switch {
        key: Value,
        cases: Vec<(i32, u32)>,
        targets: Vec<Block>,
    },
    /// The block's last node goes to the first target if it returns, and to the second if it throws.
    Catch([Block; 2]),
    Return(Option<Value>),
}

impl End {
    pub fn successors(&self) -> &[Block] {
        match self {
            End::Jump(target) => std::slice::from_ref(target),
            End::Branch { targets, .. } | End::Catch(targets) => targets,
            End::Switch { targets, .. } => targets,
            End::Unreachable | End::Return(_) => &[],
        }
    }

    pub fn args(&self) -> Args {
        match *self {
            End::Branch { condition, .. } => Args::from_slice(&[condition.left, condition.right]),
            End::Switch { key: value, .. } | End::Return(Some(value)) => Args::from_slice(&[value]),
            _ => Args::new(),
        }
    }
}

#[derive(Debug)]
pub struct BlockData {
    pub phis: Vec<Value>,
    pub nodes: Vec<Value>,
    pub end: End,
    pub end_origin: Origin,
    pub predecessors: SmallVec<[Block; 2]>,
    /// The entry is its own.
    pub dominator: Block,
    /// An estimate of runs per call of the method.
    pub frequency: f32,
}

/// One interpreter frame. All but the innermost are in a call, with its arguments popped.
#[derive(Clone, Debug)]
pub struct Frame {
    pub caller: Option<FrameId>,
    pub method: MethodRef,
    pub bci: u16,
    /// The locals, then the operand stack, then the locked objects. Empty where only the position matters.
    pub values: Vec<Value>,
    pub locals: u16,
    pub stack: u16,
}

/// What a removed object holds at one point.
#[derive(Clone, Debug)]
pub struct VirtualObject {
    pub identity: Value,
    pub length: u32,
    pub fields: Vec<(u32, BasicType, Value)>,
}

#[derive(Clone, Debug)]
pub struct State {
    pub frame: FrameId,
    pub objects: Vec<VirtualObject>,
    /// Some frame holds a lock or has an exception handler here, so an exception cannot simply pass through.
    pub guarded: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: PrimaryMap<Value, Node>,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub frames: PrimaryMap<FrameId, Frame>,
    pub states: PrimaryMap<StateId, State>,
    /// What the origins refer to.
    pub inlinings: Vec<Inlining>,
}

impl Graph {
    pub fn constant(&self, value: Value) -> Option<i64> {
        match self[value].op {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// The arguments of `value` if it is the result of `op`.
    pub fn args_of(&self, value: Value, op: Op) -> Option<&[Value]> {
        (self[value].op == op).then(|| &self[value].args[..])
    }

    pub fn dominates(&self, dominator: Block, mut block: Block) -> bool {
        while block > dominator {
            block = self[block].dominator;
        }
        block == dominator
    }

    pub fn common_dominator(&self, mut first: Block, mut second: Block) -> Block {
        while first != second {
            let later = if first > second { &mut first } else { &mut second };
            *later = self[*later].dominator;
        }
        first
    }

    pub fn is_loop_header(&self, block: Block) -> bool {
        self[block].predecessors.last().is_some_and(|&latch| latch >= block)
    }

    /// What the phis of `to` take when control comes from `from`.
    pub fn phi_inputs(&self, from: Block, to: Block) -> impl Iterator<Item = Value> {
        let edge = self[to].predecessors.iter().position(|&block| block == from).expect("an edge of the graph");
        self[to].phis.iter().map(move |&phi| self[phi].args[edge])
    }

    /// The frames of a state, innermost first.
    pub fn frames_of(&self, state: StateId) -> impl Iterator<Item = &Frame> {
        let innermost = &self.frames[self.states[state].frame];
        std::iter::successors(Some(innermost), |frame| frame.caller.map(|caller| &self.frames[caller]))
    }

    pub fn state_values(&self, state: StateId) -> impl Iterator<Item = Value> {
        let fields = self.states[state].objects.iter().flat_map(|object| &object.fields).map(|field| field.2);
        let slots = self.frames_of(state).flat_map(|frame| &frame.values).copied();
        slots.chain(fields).filter(|&value| value != Value::NONE)
    }

    /// Every node that is in a block, except phis.
    pub fn scheduled(&self) -> impl Iterator<Item = (Value, &Node)> {
        self.blocks.values().flat_map(|block| &block.nodes).map(|&value| (value, &self[value]))
    }
}

impl std::fmt::Display for Graph {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (block, data) in &self.blocks {
            writeln!(out, "{block} from {:?}, frequency {}", data.predecessors, data.frequency)?;
            for &value in data.phis.iter().chain(&data.nodes) {
                write!(out, "  {value} = {:?} {:?}", self[value].kind, self[value].op)?;
                for &arg in &self[value].args {
                    if self[arg].op.floats() { write!(out, " {:?}", self[arg].op) } else { write!(out, " {arg}") }?;
                }
                writeln!(out)?;
            }
            writeln!(out, "  {:?}", data.end)?;
        }
        Ok(())
    }
}

macro_rules! indexes {
    ($($key:ty => $field:ident: $data:ty),*) => {$(
        impl Index<$key> for Graph {
            type Output = $data;

            fn index(&self, key: $key) -> &$data {
                &self.$field[key]
            }
        }

        impl IndexMut<$key> for Graph {
            fn index_mut(&mut self, key: $key) -> &mut $data {
                &mut self.$field[key]
            }
        }
    )*};
}
indexes!(Value => nodes: Node, Block => blocks: BlockData);

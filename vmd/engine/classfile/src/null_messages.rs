//! HotSpot's helpful `NullPointerException` messages (JEP 358): what failed, and which expression was null.
//!
//! A forward pass notes which instruction produced each stack slot. The expression is then rebuilt backwards.

use std::collections::BTreeMap;

use crate::code::Code;
use crate::descriptor::{self, BasicType};
use crate::effect::Effect;
use crate::error::text;
use crate::instruction::Instruction;
use crate::opcode::*;
use crate::pool::{ConstantPool, MemberRef};

/// How many links of a chain such as `a.b[i].c` are shown.
const MAX_LINKS: u32 = 5;
/// Bounds the whole expression, since index expressions do not count as links.
const MAX_TERMS: u32 = 200;
/// Bounds the time and memory of the forward pass. Past it the message names no cause.
const MAX_WORK: usize = 1_000_000;

/// The message for an exception raised at `bci`, or `None` if that instruction raises none by itself, as where the
/// program constructs the exception.
pub fn describe(
    pool: &ConstantPool<'_>,
    code: &Code<'_>,
    descriptor: &[u8],
    is_static: bool,
    bci: usize,
) -> Option<String> {
    let instruction = Instruction::at(code.bytes, bci)?;
    let action = failed_action(pool, &instruction)?;
    let Effect::Compute { pop, .. } = Effect::of(&instruction, pool) else { return None };
    let states = trace_sources(pool, code, bci);
    let mut namer = Namer { pool, code, descriptor, is_static, states: &states, terms_left: MAX_TERMS };
    // The null reference is always the deepest operand.
    let depth = usize::from(pop).checked_sub(1)?;
    let is_call =
        namer.source(bci, depth).is_some_and(|source| matches!(source.opcode, INVOKEVIRTUAL..=INVOKEINTERFACE));
    Some(match namer.expression(bci, depth, MAX_LINKS) {
        Some(call) if is_call => format!("{action} because the return value of \"{call}\" is null"),
        Some(expression) => format!("{action} because \"{expression}\" is null"),
        None => action,
    })
}

fn failed_action(pool: &ConstantPool<'_>, instruction: &Instruction<'_>) -> Option<String> {
    const ELEMENTS: [&str; 8] = ["int", "long", "float", "double", "object", "byte/boolean", "char", "short"];
    let member = || pool.member(instruction.pool_index());
    Some(match instruction.opcode {
        opcode @ IALOAD..=SALOAD => format!("Cannot load from {} array", ELEMENTS[usize::from(opcode - IALOAD)]),
        opcode @ IASTORE..=SASTORE => format!("Cannot store to {} array", ELEMENTS[usize::from(opcode - IASTORE)]),
        ARRAYLENGTH => "Cannot read the array length".into(),
        ATHROW => "Cannot throw exception".into(),
        MONITORENTER => "Cannot enter synchronized block".into(),
        MONITOREXIT => "Cannot exit synchronized block".into(),
        GETFIELD => format!("Cannot read field \"{}\"", text(member()?.name)),
        PUTFIELD => format!("Cannot assign field \"{}\"", text(member()?.name)),
        INVOKEVIRTUAL | INVOKESPECIAL | INVOKEINTERFACE => {
            format!("Cannot invoke \"{}\"", method_name(&member().filter(|method| method.name != b"<init>")?))
        }
        _ => return None,
    })
}

fn class_name(name: &[u8]) -> String {
    match name {
        b"java/lang/Object" => "Object".into(),
        b"java/lang/String" => "String".into(),
        _ => text(name).replace('/', "."),
    }
}

fn method_name(method: &MemberRef<'_>) -> String {
    // HotSpot shortens parameters by prefix, so `StringBuilder` loses its package too.
    let shorten = |name: String| match name.strip_prefix("java.lang.") {
        Some(short) if short.starts_with("Object") || short.starts_with("String") => short.to_owned(),
        _ => name,
    };
    let parameters: Vec<_> =
        descriptor::parameters(method.descriptor).map(descriptor::external_name).map(shorten).collect();
    format!("{}.{}({})", class_name(method.class_name), text(method.name), parameters.join(", "))
}

#[derive(Clone, Default)]
struct State {
    /// Per stack slot, the bci of the instruction that produced it; `None` if paths disagree.
    sources: Vec<Option<usize>>,
    /// Which of the first 64 locals were assigned, and so no longer hold a parameter.
    assigned: u64,
}

/// The state before each instruction. To give HotSpot's text it sweeps the code in order, lets the latest path
/// decide `assigned`, and stops when a sweep arrives at `goal`, rather than at a fixed point.
fn trace_sources(pool: &ConstantPool<'_>, code: &Code<'_>, goal: usize) -> BTreeMap<usize, State> {
    let mut states = BTreeMap::from([(0, State::default())]);
    for handler in code.handlers {
        states.entry(handler.handler.into()).or_insert(State { sources: vec![None], assigned: 0 });
    }
    let mut work = 0;
    loop {
        let known = states.len();
        for instruction in code.instructions() {
            work += 1;
            if (instruction.bci == goal && states.contains_key(&goal)) || work > MAX_WORK {
                return states;
            }
            let Some(mut state) = states.get(&instruction.bci).cloned() else { continue };
            let effect = Effect::of(&instruction, pool);
            if instruction.opcode != CHECKCAST {
                effect.apply(&mut state.sources, |_| [Some(instruction.bci); 2]);
            }
            if let Effect::Store { slot, kind } = effect {
                let halves = if kind.slots() == 2 { 0b11u64 } else { 0b1 };
                state.assigned |= halves.checked_shl(slot.into()).unwrap_or(0);
            }
            let next = instruction.falls_through().then_some(instruction.next_bci());
            for successor in next.into_iter().chain(instruction.targets()) {
                work += state.sources.len();
                if work > MAX_WORK {
                    return states;
                }
                let earlier = states.get(&successor).map_or(&[][..], |earlier| &earlier.sources);
                for (source, earlier) in state.sources.iter_mut().zip(earlier) {
                    *source = source.filter(|_| source == earlier);
                }
                states.insert(successor, state.clone());
            }
            if instruction.is_jsr() {
                state.sources.pop();
                states.entry(instruction.next_bci()).or_insert(state);
            }
        }
        if states.len() == known {
            return states;
        }
    }
}

struct Namer<'a> {
    pool: &'a ConstantPool<'a>,
    code: &'a Code<'a>,
    descriptor: &'a [u8],
    is_static: bool,
    states: &'a BTreeMap<usize, State>,
    terms_left: u32,
}

impl<'a> Namer<'a> {
    /// The instruction that produced the slot `depth` below the top of the stack at `bci`.
    fn source(&self, bci: usize, depth: usize) -> Option<Instruction<'a>> {
        Instruction::at(self.code.bytes, (*self.states.get(&bci)?.sources.iter().nth_back(depth)?)?)
    }

    fn expression(&mut self, bci: usize, depth: usize, links: u32) -> Option<String> {
        let fewer_links = links.checked_sub(1)?;
        self.terms_left = self.terms_left.checked_sub(1)?;
        let source = self.source(bci, depth)?;
        if let Some((ILOAD | ALOAD, slot)) = source.local() {
            let is_assigned = slot >= 64 || self.states[&bci].assigned >> slot & 1 != 0;
            return Some(self.local(slot, source.bci, is_assigned));
        }
        let pool = self.pool;
        let member = || pool.member(source.pool_index());
        Some(match source.opcode {
            ACONST_NULL => "null".into(),
            ICONST_M1..=ICONST_5 | BIPUSH | SIPUSH => source.immediate()?.to_string(),
            IALOAD | AALOAD => {
                let array = self.expression(source.bci, 1, fewer_links);
                let index = self.expression(source.bci, 0, links);
                format!("{}[{}]", array.as_deref().unwrap_or("<array>"), index.as_deref().unwrap_or("..."))
            }
            GETSTATIC => format!("{}.{}", class_name(member()?.class_name), text(member()?.name)),
            GETFIELD => match self.expression(source.bci, 0, fewer_links) {
                Some(object) => format!("{object}.{}", text(member()?.name)),
                None => text(member()?.name).into_owned(),
            },
            INVOKEVIRTUAL..=INVOKEINTERFACE => method_name(&member()?),
            _ => return None,
        })
    }

    fn local(&self, slot: u16, bci: usize, is_assigned: bool) -> String {
        if let Some(name) = self.code.local_name(self.pool, slot, bci) {
            return text(name).into_owned();
        }
        if is_assigned {
            return format!("<local{slot}>");
        }
        let Some(offset) = usize::from(slot).checked_sub(usize::from(!self.is_static)) else { return "this".into() };
        let widths = descriptor::parameters(self.descriptor).map(|next| BasicType::of(next).slots());
        let mut owners = widths.enumerate().flat_map(|(index, width)| std::iter::repeat_n(index + 1, width));
        match owners.nth(offset) {
            Some(number) => format!("<parameter{number}>"),
            None => format!("<local{slot}>"),
        }
    }
}

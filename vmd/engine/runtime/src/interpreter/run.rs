//! The dispatch loop: every instruction's fast path, and nothing that could reach a safepoint except a call.
//!
//! An operation that cannot finish changes nothing and leaves the loop; [`slow`] then takes the whole instruction.

use super::activation::{self, Next};
use super::cell::{HAS_RECEIVER, NULL_SEEN, Op, Pc, SIGNED};
use super::slow;
use crate::compiled::{self, BACK_EDGE_REPORT_INTERVAL, INVOCATION_REPORT_INTERVAL};
use crate::frames::Frame;
use crate::objects::{load_slot, store_slot};
use crate::{Class, Field, Method, MethodRef, Thread, jdk, metaspace};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;
use vmd_classfile::{BasicType, access};
use vmd_heap::ObjRef;
use vmd_heap::access::Barriers;

/// A value as a slot holds it. A long or double lies whole in the first of its two slots.
trait Operand: Copy {
    const SLOTS: usize;
    fn from_slot(slot: u64) -> Self;
    fn to_slot(self) -> u64;
}

macro_rules! operands {
    ($($type:ty, $slots:literal: |$slot:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Operand for $type {
            const SLOTS: usize = $slots;
            #[inline(always)]
            fn from_slot($slot: u64) -> Self { $from }
            #[inline(always)]
            fn to_slot(self) -> u64 { let $value = self; $to }
        }
    )*};
}
operands! {
    i32, 1: |slot| slot as i32, |value| u64::from(value as u32);
    i64, 2: |slot| slot as i64, |value| value as u64;
    f32, 1: |slot| f32::from_bits(slot as u32), |value| value.to_bits().into();
    f64, 2: |slot| f64::from_bits(slot), |value| value.to_bits();
    u64, 1: |slot| slot, |value| value;
}

/// `fcmpl` and its kin.
#[inline(always)]
fn compare<T: PartialOrd>(left: T, right: T, unordered: i32) -> i32 {
    left.partial_cmp(&right).map_or(unordered, |ordering| ordering as i32)
}

#[inline(always)]
fn bits(object: Option<ObjRef>) -> u64 {
    ObjRef::to_bits(object) as u64
}

/// One of the objects that `method`'s class keeps.
///
/// # Safety
/// The class keeps one at `index`.
#[inline(always)]
unsafe fn constant<B: Barriers>(method: &Method, index: u32) -> u64 {
    // SAFETY: a running method's class has a mirror, and by the contract an array of constants.
    unsafe {
        let constants = B::load(method.class.shape.mirror().unwrap_unchecked(), jdk::mirror::CONSTANTS.offset());
        bits(B::load_element(constants.unwrap_unchecked(), index as usize))
    }
}

fn lookup_switch(pc: Pc, key: i32) -> Option<i32> {
    let (mut low, mut high) = (0, pc.get(1) as usize);
    while low < high {
        let middle = (low + high) / 2;
        match (pc.get(2 + 2 * middle) as i32).cmp(&key) {
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Greater => high = middle,
            std::cmp::Ordering::Equal => return Some(pc.get(3 + 2 * middle) as i32),
        }
    }
    None
}

/// Runs the thread's top frame, and those it returns to, until one that was called from outside has ended.
///
/// # Safety
/// The top frame is an interpreted one, with `pc` and `sp` set, and all code that runs is type-correct.
#[rustfmt::skip]
#[inline(never)]
pub(super) unsafe fn run<B: Barriers>(thread: &Thread) -> u64 {
    // SAFETY: in type-correct code every slot holds what its instruction expects, and the stack stays in its frame.
    // Cells name only live classes, methods and fields. No reference is kept in a Rust variable across a safepoint.
    // Volatile reads need no fence on x86-64.
    unsafe {
    let mut next = Next::Resume;
    'reload: loop {
        let mut frame = thread.top_frame.get();
        let mut cell = match next {
            Next::Resume if !thread.has_exception() => Pc((*frame).pc).cell(),
            Next::Resume => { next = activation::unwind(thread); continue }
            Next::Execute(cell) => cell,
            Next::Finished(result) => return result,
        };
        let (mut pc, mut sp, mut locals) = (Pc((*frame).pc), (*frame).sp, (*frame).locals);

        'dispatch: loop {
            macro_rules! save { () => {{
                ((*frame).pc, (*frame).sp) = (pc.0, sp);
                thread.top_frame.set(frame);
                thread.free_slot.set(sp);
            }}}
            macro_rules! advance { ($length:expr) => {{
                pc = pc.offset($length as isize);
                cell = pc.cell();
                continue 'dispatch;
            }}}
            macro_rules! peek { ($type:ty, $depth:expr) => { <$type>::from_slot(sp.sub($depth).read()) } }
            // Replaces the top slots with a value.
            macro_rules! replace { ($slots:expr, $type:ty, $value:expr) => {{
                let value: $type = $value;
                sp = sp.sub($slots);
                sp.write(value.to_slot());
                sp = sp.add(<$type>::SLOTS);
            }}}
            macro_rules! push { ($type:ty, $value:expr, $length:expr) => {{ replace!(0, $type, $value); advance!($length) }} }
            macro_rules! unary { (|$a:ident: $from:ty| -> $to:ty $result:block) => {{
                let $a = peek!($from, <$from>::SLOTS);
                replace!(<$from>::SLOTS, $to, $result);
                advance!(1)
            }}}
            macro_rules! binary {
                (|$a:ident: $left:ty, $b:ident: $right:ty| -> $to:ty $result:block) => {{
                    let ($a, $b) = (peek!($left, <$left>::SLOTS + <$right>::SLOTS), peek!($right, <$right>::SLOTS));
                    replace!(<$left>::SLOTS + <$right>::SLOTS, $to, $result);
                    advance!(1)
                }};
                ($type:ty, $function:path) => { binary!(|a: $type, b: $type| -> $type { $function(a, b) }) };
            }
            macro_rules! divide { ($type:ty, $function:path) => {
                binary!(|a: $type, b: $type| -> $type { if b == 0 { break 'dispatch } $function(a, b) })
            }}
            macro_rules! reference { ($depth:expr) => { ObjRef::from_bits(sp.sub($depth).read() as usize) } }
            macro_rules! object { ($depth:expr) => { match reference!($depth) { Some(object) => object, None => break 'dispatch } } }
            // The array and the index that lie under a value of this many slots.
            macro_rules! indexed { ($above:expr) => {{
                let (array, index) = (object!($above + 2), peek!(i32, $above + 1) as u32 as usize);
                if index >= array.array_length() { break 'dispatch }
                (array, index)
            }}}
            macro_rules! element { ($stored:ty, $type:ty) => {{
                let (array, index) = indexed!(0);
                replace!(2, $type, array.array_data().as_ptr::<$stored>().add(index).read_volatile().into());
                advance!(1)
            }}}
            macro_rules! set_element { ($stored:ty, $slots:expr) => {{
                let (array, index) = indexed!($slots);
                array.array_data().as_ptr::<$stored>().add(index).write_volatile(peek!(u64, $slots) as $stored);
                sp = sp.sub($slots + 2);
                advance!(1)
            }}}
            macro_rules! field { ($object:expr, $stored:ty) => { $object.field(cell.operand()).as_ptr::<$stored>() } }
            macro_rules! get { ($stored:ty, $type:ty) => {{
                replace!(1, $type, field!(object!(1), $stored).read_volatile().into());
                advance!(3)
            }}}
            macro_rules! put { ($stored:ty, $slots:expr, $mask:expr) => {{
                field!(object!($slots + 1), $stored).write_volatile(peek!(u64, $slots) as $stored & $mask);
                sp = sp.sub($slots + 1);
                advance!(3)
            }}}
            macro_rules! class { () => { metaspace::at::<Class>(pc.get(1)) } }
            macro_rules! mirror { ($class:expr) => { $class.shape.mirror().unwrap_unchecked() } }
            macro_rules! store { ($slots:expr, $length:expr) => {{
                sp = sp.sub($slots);
                locals.add(cell.operand()).write(sp.read());
                advance!($length)
            }}}
            macro_rules! load_two { ($length:expr) => {{
                replace!(0, u64, locals.add(cell.low_byte()).read());
                push!(u64, locals.add(cell.high_half()).read(), $length)
            }}}
            // The top `$count` slots are copied to below the `$under` slots beneath them.
            macro_rules! duplicate { ($count:expr, $under:expr) => {{
                for depth in 1..=$count + $under { sp.sub(depth).add($count).write(sp.sub(depth).read()) }
                for index in 0..$count { sp.sub($count + $under).add(index).write(sp.add(index).read()) }
                sp = sp.add($count);
                advance!(1)
            }}}

            // A jump breaks out of `'jump`, a call out of `'call` and a return out of `'end`.
            let (result, result_slots): (u64, usize) = 'end: {
            let (callee, arguments, length): (MethodRef, *mut u64, u8) = 'call: {
            let distance: i32 = 'jump: {
                macro_rules! branch { ($slots:expr, $condition:expr) => {{
                    let taken = $condition;
                    sp = sp.sub($slots);
                    if !taken { pc.count(2); advance!(3) }
                    pc.count(1);
                    if cell.signed() > 0 { advance!(cell.signed()) }
                    break 'jump cell.signed();
                }}}
                macro_rules! receiver_class { () => {{
                    let class = Class::of_object(object!(cell.low_byte()));
                    pc.note_receiver(class.address());
                    class
                }}}
                macro_rules! invoke { ($method:expr, $length:expr) => { break 'call ($method, sp.sub(cell.low_byte()), $length) } }
                match cell.op() {
                    Op::Decode | Op::Unsettled | Op::Rare => break 'dispatch,
                    Op::Nop => advance!(1),
                    Op::Int1 => push!(i32, cell.signed(), 1),
                    Op::Int2 => push!(i32, cell.signed(), 2),
                    Op::Int3 => push!(i32, cell.signed(), 3),
                    Op::Long1 => push!(i64, cell.signed().into(), 1),
                    Op::Float1 => push!(u64, (cell.0 & !0xff).into(), 1),
                    Op::Double1 => push!(i64, i64::from(cell.0 & !0xff) << 32, 1),
                    Op::LdcWord => push!(u64, pc.get(1).into(), cell.operand()),
                    Op::LdcPair => push!(i64, i64::from(pc.get(1)) | i64::from(pc.get(2)) << 32, 3),
                    Op::LdcObject => push!(u64, constant::<B>((*frame).method(), pc.get(1)), cell.operand()),
                    Op::LdcClass => push!(u64, bits(class!().shape.mirror()), cell.operand()),

                    Op::Load1 => push!(u64, locals.add(cell.operand()).read(), 1),
                    Op::Load2 => push!(u64, locals.add(cell.operand()).read(), 2),
                    Op::LoadPair1 => push!(i64, locals.add(cell.operand()).read() as i64, 1),
                    Op::LoadPair2 => push!(i64, locals.add(cell.operand()).read() as i64, 2),
                    Op::Store1 => store!(1, 1),
                    Op::Store2 => store!(1, 2),
                    Op::StorePair1 => store!(2, 1),
                    Op::StorePair2 => store!(2, 2),
                    Op::LoadLoad2 => load_two!(2),
                    Op::LoadLoad3 => load_two!(3),
                    Op::LoadLoad4 => load_two!(4),
                    Op::LoadGetWord => match ObjRef::from_bits(locals.add(cell.low_byte()).read() as usize) {
                        Some(object) => push!(i32, object.field(cell.high_half()).as_ptr::<i32>().read_volatile(), 4),
                        None => push!(u64, 0, 1),
                    },
                    Op::LoadGetReference => match ObjRef::from_bits(locals.add(cell.low_byte()).read() as usize) {
                        Some(object) => push!(u64, bits(B::load(object, cell.high_half())), 4),
                        None => push!(u64, 0, 1),
                    },
                    Op::Increment => {
                        let local = locals.add(cell.low_byte());
                        local.write(i32::from_slot(local.read()).wrapping_add(cell.signed() >> 8).to_slot());
                        advance!(3)
                    }

                    Op::ArrayLength => { replace!(1, u64, object!(1).array_length() as u64); advance!(1) }
                    Op::WordAt => element!(i32, i32),
                    Op::PairAt => element!(i64, i64),
                    Op::ByteAt => element!(i8, i32),
                    Op::CharAt => element!(u16, i32),
                    Op::ShortAt => element!(i16, i32),
                    Op::ReferenceAt => {
                        let (array, index) = indexed!(0);
                        replace!(2, u64, bits(B::load_element(array, index)));
                        advance!(1)
                    }
                    Op::SetWordAt => set_element!(u32, 1),
                    Op::SetPairAt => set_element!(u64, 2),
                    Op::SetShortAt => set_element!(u16, 1),
                    Op::SetByteAt => {
                        let (array, index) = indexed!(1);
                        let is_boolean = Class::of_object(array).component.unwrap_unchecked().primitive == Some(BasicType::Boolean);
                        let value = peek!(u64, 1) as u8 & if is_boolean { 1 } else { !0 };
                        array.array_data().as_ptr::<u8>().add(index).write_volatile(value);
                        sp = sp.sub(3);
                        advance!(1)
                    }
                    Op::SetReferenceAt => {
                        let ((array, index), value) = (indexed!(1), reference!(1));
                        let component = Class::of_object(array).component.unwrap_unchecked();
                        if value.is_some_and(|value| !Class::of_object(value).is_subtype_of(component)) { break 'dispatch }
                        B::store_element(array, index, value);
                        sp = sp.sub(3);
                        advance!(1)
                    }

                    Op::Pop => { sp = sp.sub(1); advance!(1) }
                    Op::Pop2 => { sp = sp.sub(2); advance!(1) }
                    Op::Dup => push!(u64, peek!(u64, 1), 1),
                    Op::DupX1 => duplicate!(1, 1),
                    Op::DupX2 => duplicate!(1, 2),
                    Op::Dup2 => duplicate!(2, 0),
                    Op::Dup2X1 => duplicate!(2, 1),
                    Op::Dup2X2 => duplicate!(2, 2),
                    Op::Swap => { sp.sub(1).swap(sp.sub(2)); advance!(1) }

                    Op::IAdd => binary!(i32, i32::wrapping_add),
                    Op::LAdd => binary!(i64, i64::wrapping_add),
                    Op::FAdd => binary!(f32, std::ops::Add::add),
                    Op::DAdd => binary!(f64, std::ops::Add::add),
                    Op::ISub => binary!(i32, i32::wrapping_sub),
                    Op::LSub => binary!(i64, i64::wrapping_sub),
                    Op::FSub => binary!(f32, std::ops::Sub::sub),
                    Op::DSub => binary!(f64, std::ops::Sub::sub),
                    Op::IMul => binary!(i32, i32::wrapping_mul),
                    Op::LMul => binary!(i64, i64::wrapping_mul),
                    Op::FMul => binary!(f32, std::ops::Mul::mul),
                    Op::DMul => binary!(f64, std::ops::Mul::mul),
                    Op::IDiv => divide!(i32, i32::wrapping_div),
                    Op::LDiv => divide!(i64, i64::wrapping_div),
                    Op::FDiv => binary!(f32, std::ops::Div::div),
                    Op::DDiv => binary!(f64, std::ops::Div::div),
                    Op::IRem => divide!(i32, i32::wrapping_rem),
                    Op::LRem => divide!(i64, i64::wrapping_rem),
                    Op::FRem => binary!(f32, std::ops::Rem::rem),
                    Op::DRem => binary!(f64, std::ops::Rem::rem),
                    Op::INeg => unary!(|a: i32| -> i32 { a.wrapping_neg() }),
                    Op::LNeg => unary!(|a: i64| -> i64 { a.wrapping_neg() }),
                    Op::FNeg => unary!(|a: f32| -> f32 { -a }),
                    Op::DNeg => unary!(|a: f64| -> f64 { -a }),
                    Op::IShl => binary!(|a: i32, b: i32| -> i32 { a.wrapping_shl(b as u32) }),
                    Op::LShl => binary!(|a: i64, b: i32| -> i64 { a.wrapping_shl(b as u32) }),
                    Op::IShr => binary!(|a: i32, b: i32| -> i32 { a.wrapping_shr(b as u32) }),
                    Op::LShr => binary!(|a: i64, b: i32| -> i64 { a.wrapping_shr(b as u32) }),
                    Op::IUshr => binary!(|a: i32, b: i32| -> i32 { (a as u32).wrapping_shr(b as u32) as i32 }),
                    Op::LUshr => binary!(|a: i64, b: i32| -> i64 { (a as u64).wrapping_shr(b as u32) as i64 }),
                    Op::IAnd => binary!(i32, std::ops::BitAnd::bitand),
                    Op::LAnd => binary!(i64, std::ops::BitAnd::bitand),
                    Op::IOr => binary!(i32, std::ops::BitOr::bitor),
                    Op::LOr => binary!(i64, std::ops::BitOr::bitor),
                    Op::IXor => binary!(i32, std::ops::BitXor::bitxor),
                    Op::LXor => binary!(i64, std::ops::BitXor::bitxor),
                    // Rust's casts saturate and send NaN to 0, exactly as Java's do.
                    Op::I2L => unary!(|a: i32| -> i64 { a.into() }),
                    Op::I2F => unary!(|a: i32| -> f32 { a as f32 }),
                    Op::I2D => unary!(|a: i32| -> f64 { a.into() }),
                    Op::L2I => unary!(|a: i64| -> i32 { a as i32 }),
                    Op::L2F => unary!(|a: i64| -> f32 { a as f32 }),
                    Op::L2D => unary!(|a: i64| -> f64 { a as f64 }),
                    Op::F2I => unary!(|a: f32| -> i32 { a as i32 }),
                    Op::F2L => unary!(|a: f32| -> i64 { a as i64 }),
                    Op::F2D => unary!(|a: f32| -> f64 { a.into() }),
                    Op::D2I => unary!(|a: f64| -> i32 { a as i32 }),
                    Op::D2L => unary!(|a: f64| -> i64 { a as i64 }),
                    Op::D2F => unary!(|a: f64| -> f32 { a as f32 }),
                    Op::I2B => unary!(|a: i32| -> i32 { (a as i8).into() }),
                    Op::I2C => unary!(|a: i32| -> i32 { (a as u16).into() }),
                    Op::I2S => unary!(|a: i32| -> i32 { (a as i16).into() }),
                    Op::LCmp => binary!(|a: i64, b: i64| -> i32 { a.cmp(&b) as i32 }),
                    Op::FCmpL => binary!(|a: f32, b: f32| -> i32 { compare(a, b, -1) }),
                    Op::FCmpG => binary!(|a: f32, b: f32| -> i32 { compare(a, b, 1) }),
                    Op::DCmpL => binary!(|a: f64, b: f64| -> i32 { compare(a, b, -1) }),
                    Op::DCmpG => binary!(|a: f64, b: f64| -> i32 { compare(a, b, 1) }),

                    Op::IfEq => branch!(1, peek!(i32, 1) == 0),
                    Op::IfNe => branch!(1, peek!(i32, 1) != 0),
                    Op::IfLt => branch!(1, peek!(i32, 1) < 0),
                    Op::IfGe => branch!(1, peek!(i32, 1) >= 0),
                    Op::IfGt => branch!(1, peek!(i32, 1) > 0),
                    Op::IfLe => branch!(1, peek!(i32, 1) <= 0),
                    Op::IfCmpEq => branch!(2, peek!(i32, 2) == peek!(i32, 1)),
                    Op::IfCmpNe => branch!(2, peek!(i32, 2) != peek!(i32, 1)),
                    Op::IfCmpLt => branch!(2, peek!(i32, 2) < peek!(i32, 1)),
                    Op::IfCmpGe => branch!(2, peek!(i32, 2) >= peek!(i32, 1)),
                    Op::IfCmpGt => branch!(2, peek!(i32, 2) > peek!(i32, 1)),
                    Op::IfCmpLe => branch!(2, peek!(i32, 2) <= peek!(i32, 1)),
                    Op::IfSame => branch!(2, peek!(u64, 2) == peek!(u64, 1)),
                    Op::IfNotSame => branch!(2, peek!(u64, 2) != peek!(u64, 1)),
                    Op::IfNull => branch!(1, peek!(u64, 1) == 0),
                    Op::IfNonNull => branch!(1, peek!(u64, 1) != 0),
                    Op::Goto => break 'jump cell.signed(),
                    Op::TableSwitch => {
                        let case = (peek!(i32, 1) as u32).wrapping_sub(pc.get(2));
                        sp = sp.sub(1);
                        break 'jump if case < pc.get(1) { pc.get(3 + case as usize) as i32 } else { cell.signed() };
                    }
                    Op::LookupSwitch => {
                        sp = sp.sub(1);
                        break 'jump lookup_switch(pc, sp.read() as i32).unwrap_or(cell.signed());
                    }

                    Op::ReturnVoid => break 'end (0, 0),
                    Op::ReturnWord => break 'end (peek!(u64, 1), 1),
                    Op::ReturnPair => break 'end (peek!(u64, 2), 2),
                    Op::ReturnNarrow => {
                        let shift = cell.low_byte() as u32;
                        let high = peek!(i32, 1).wrapping_shl(shift);
                        let signed = cell.operand() as u32 & SIGNED != 0;
                        replace!(1, i32, if signed { high.wrapping_shr(shift) } else { (high as u32).wrapping_shr(shift) as i32 });
                        break 'end (peek!(u64, 1), 1);
                    }

                    Op::GetWord => get!(i32, i32),
                    Op::GetPair => get!(i64, i64),
                    Op::GetByte => get!(i8, i32),
                    Op::GetChar => get!(u16, i32),
                    Op::GetShort => get!(i16, i32),
                    Op::GetReference => { replace!(1, u64, bits(B::load(object!(1), cell.operand()))); advance!(3) }
                    Op::GetReferent => { replace!(1, u64, bits(B::load_referent(object!(1), cell.operand()))); advance!(3) }
                    Op::PutWord => put!(u32, 1, !0),
                    Op::PutPair => put!(u64, 2, !0),
                    Op::PutBoolean => put!(u8, 1, 1),
                    Op::PutByte => put!(u8, 1, !0),
                    Op::PutShort => put!(u16, 1, !0),
                    Op::PutReference => { B::store(object!(2), cell.operand(), reference!(1)); sp = sp.sub(2); advance!(3) }
                    Op::GetStaticWord => push!(i32, field!(mirror!(class!()), i32).read_volatile(), 3),
                    Op::GetStaticPair => push!(i64, field!(mirror!(class!()), i64).read_volatile(), 3),
                    Op::GetStaticByte => push!(i32, field!(mirror!(class!()), i8).read_volatile().into(), 3),
                    Op::GetStaticReference => push!(u64, bits(B::load(mirror!(class!()), cell.operand())), 3),
                    Op::GetStatic => {
                        let field = metaspace::at::<Field>(pc.get(1));
                        push!(u64, load_slot(mirror!(field.class), cell.operand(), field.basic_type), 3)
                    }
                    Op::PutStatic | Op::PutVolatile => {
                        let field = metaspace::at::<Field>(pc.get(1));
                        let slots = field.basic_type.slots();
                        let holder = if field.is_static() { mirror!(field.class) } else { object!(slots + 1) };
                        store_slot(holder, field.offset as usize, field.basic_type, peek!(u64, slots));
                        if field.is(access::VOLATILE) { fence(SeqCst) }
                        sp = sp.sub(slots + usize::from(!field.is_static()));
                        advance!(3)
                    }

                    Op::InvokeStatic => invoke!(metaspace::at(pc.get(1)), 3),
                    Op::InvokeDirect => { object!(cell.low_byte()); invoke!(metaspace::at(pc.get(1)), 3) }
                    Op::InvokeNothing => {
                        if Class::of_object(object!(1)).has_finalizer { break 'dispatch }
                        sp = sp.sub(1);
                        advance!(3)
                    }
                    Op::InvokeVirtual => invoke!(receiver_class!().vtable_start().add(cell.high_half()).read().get(), 3),
                    Op::InvokeInherited => {
                        let method = (*frame).method().file.resolved_method(cell.high_half() as u16).unwrap_unchecked();
                        let Some(target) = receiver_class!().itable.find(method) else { break 'dispatch };
                        invoke!(target, 3)
                    }
                    Op::InvokeInterface => {
                        let (class, named) = (receiver_class!(), pc.get(4));
                        if named != 0 && !class.is_subtype_of(metaspace::at(named)) { break 'dispatch }
                        let Some(target) = class.itable.find(metaspace::at(pc.get(3))) else { break 'dispatch };
                        invoke!(target, 5)
                    }
                    Op::InvokeAdapter => {
                        if cell.operand() as u32 & HAS_RECEIVER != 0 { object!(cell.low_byte()); }
                        let arguments = sp.sub(cell.low_byte());
                        if pc.get(2) != 0 { replace!(0, u64, constant::<B>((*frame).method(), pc.get(2))) }
                        break 'call (metaspace::at(pc.get(1)), arguments, cell.high_half() as u8);
                    }

                    Op::New => {
                        let Some(memory) = thread.allocate_quickly(cell.operand()) else { break 'dispatch };
                        push!(u64, bits(Some(ObjRef::initialize(memory, &class!().shape))), 3)
                    }
                    Op::NewArray => {
                        // A negative length is too large for any buffer.
                        let (shape, length) = (&class!().shape, peek!(i32, 1) as u32 as usize);
                        let Some(memory) = thread.allocate_quickly(shape.array_size(length)) else { break 'dispatch };
                        replace!(1, u64, bits(Some(ObjRef::initialize_array(memory, shape, length))));
                        advance!(cell.operand())
                    }
                    Op::CheckCast | Op::InstanceOf if peek!(u64, 1) == 0 => {
                        if cell.operand() == 0 { pc.set(0, cell.op().with(NULL_SEEN).0) }
                        advance!(3)
                    }
                    Op::CheckCast => {
                        let class = Class::of_object(object!(1));
                        if class.address() != pc.get(2) {
                            if !class.is_subtype_of(class!()) { break 'dispatch }
                            pc.note_cast(class.address());
                        }
                        advance!(3)
                    }
                    Op::InstanceOf => {
                        let class = Class::of_object(object!(1));
                        pc.note_cast(class.address());
                        replace!(1, i32, class.is_subtype_of(class!()).into());
                        advance!(3)
                    }
                    Op::MonitorEnter => {
                        if !activation::try_enter(thread, frame, object!(1)) { break 'dispatch }
                        sp = sp.sub(1);
                        advance!(1)
                    }
                    Op::MonitorExit => {
                        if !thread.exit_for(frame, object!(1)) { break 'dispatch }
                        sp = sp.sub(1);
                        advance!(1)
                    }
                }
            }; // 'jump

            if distance <= 0 {
                let back_edges = &(*frame).method().back_edges;
                let count = back_edges.load(Relaxed).wrapping_add(1);
                back_edges.store(count, Relaxed);
                let report = count.is_multiple_of(BACK_EDGE_REPORT_INTERVAL);
                if report || thread.poll_requested() {
                    pc = pc.offset(distance as isize);
                    save!();
                    next = activation::at_loop_header(thread, report);
                    continue 'reload;
                }
            }
            advance!(distance)
            }; // 'call

            ((*frame).pc, (*frame).sp) = (pc.0, arguments);
            let count = callee.invocations.load(Relaxed);
            let mut callee = callee;
            // A method that is not prepared has never been counted either.
            if compiled::has_code(callee) || count.is_multiple_of(INVOCATION_REPORT_INTERVAL) {
                thread.top_frame.set(frame);
                thread.free_slot.set(sp);
                match activation::call_out(thread, callee, arguments) {
                    Some(interpreted) => callee = interpreted,
                    None if thread.has_exception() => { next = Next::Resume; continue 'reload }
                    None => { sp = arguments.add(callee.return_type.slots()); advance!(length) }
                }
            } else {
                callee.invocations.store(count.wrapping_add(1), Relaxed);
            }
            let Some(pushed) = activation::push(thread, frame, callee, arguments, length) else {
                sp = arguments;
                save!();
                thread.throw_stack_overflow();
                next = Next::Resume;
                continue 'reload;
            };
            (frame, locals, sp, pc) = (pushed, arguments, Frame::stack_base(pushed), Pc(callee.cells.load(Acquire)));
            // Only `jstack -F` and core files need this before the frame calls out; likewise after a return.
            thread.top_frame.set(frame);
            if callee.is(access::SYNCHRONIZED) {
                save!();
                activation::enter_synchronized(thread);
            }
            advance!(0)
            }; // 'end

            if (*frame).has_locks || thread.poll_requested() { break 'dispatch }
            let length = (*frame).advance;
            frame = (*frame).previous;
            thread.top_frame.set(frame);
            if length == 0 { return result }
            locals.write(result);
            (sp, locals, pc) = (locals.add(result_slots), (*frame).locals, Pc((*frame).pc));
            advance!(length)
        } // 'dispatch

        ((*frame).pc, (*frame).sp) = (pc.0, sp);
        thread.top_frame.set(frame);
        thread.free_slot.set(sp);
        next = slow::step(thread, cell);
    }
    }
}

//! `Unsafe`'s loads, stores and atomic updates. Each takes a base in slot 1 and an offset in slots 2 and 3; with a null
//! base the offset is an address. The Java caller vouches that there is a value of the type there.

use super::memory::{address, guarded};
use std::sync::atomic::Ordering::{self, Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicI64, fence};
use vmd_heap::{ObjRef, access};
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Arguments, Result, Thread, Value};

const BASE: usize = 1;
const OFFSET: usize = 2;
const OPERAND: usize = 4;

pub fn find(name: &str) -> Option<NativeCall> {
    macro_rules! plain_or_volatile {
        ($($java:literal => $rust:ty),*) => {
            match name {
                $(
                    concat!("get", $java) | concat!("get", $java, "Volatile") => return Some(get::<$rust>),
                    concat!("put", $java) => return Some(put::<$rust, false>),
                    concat!("put", $java, "Volatile") => return Some(put::<$rust, true>),
                )*
                _ => {}
            }
        };
    }
    plain_or_volatile!(
        "Boolean" => u8, "Byte" => i8, "Char" => u16, "Short" => i16,
        "Int" => i32, "Long" => i64, "Float" => f32, "Double" => f64
    );
    Some(match name {
        "getReference" | "getReferenceVolatile" => get_reference,
        "putReference" => put_reference::<false>,
        "putReferenceVolatile" => put_reference::<true>,
        "compareAndSetInt" => |thread, arguments| Ok(exchange_int(thread, arguments)?.is_ok().into()),
        "compareAndSetLong" => |thread, arguments| Ok(exchange_long(thread, arguments)?.is_ok().into()),
        "compareAndExchangeInt" => |thread, arguments| Ok(found(exchange_int(thread, arguments)?).into()),
        "compareAndExchangeLong" => |thread, arguments| Ok(found(exchange_long(thread, arguments)?).into()),
        "compareAndSetReference" => {
            |thread, arguments| Ok((exchange_reference(thread, arguments)? == reference(arguments, OPERAND)).into())
        }
        "compareAndExchangeReference" => {
            |thread, arguments| Ok(exchange_reference(thread, arguments)?.map(|found| thread.handle(found)).into())
        }
        "loadFence" => |_, _| order(Acquire),
        "storeFence" => |_, _| order(Release),
        "fullFence" => |_, _| order(SeqCst),
        _ => return None,
    })
}

#[inline(always)]
fn order(ordering: Ordering) -> Result<Value> {
    fence(ordering);
    Ok(Value::Void)
}

/// A primitive as it lies in memory; `u8` stands for `boolean`.
trait Stored: Copy {
    fn from_slot(slot: i64) -> Self;
    fn to_value(self) -> Value;
}

macro_rules! stored {
    ($($name:ty: $from_slot:expr, $to_value:expr;)*) => {$(
        impl Stored for $name {
            fn from_slot(slot: i64) -> Self {
                $from_slot(slot)
            }

            fn to_value(self) -> Value {
                $to_value(self)
            }
        }
    )*};
}
stored! {
    u8: |slot| slot as u8 & 1, |byte| Value::from(byte != 0);
    i8: |slot| slot as i8, Value::from;
    u16: |slot| slot as u16, Value::from;
    i16: |slot| slot as i16, Value::from;
    i32: |slot| slot as i32, Value::from;
    i64: |slot| slot, Value::from;
    f32: |slot| f32::from_bits(slot as u32), Value::from;
    f64: |slot| f64::from_bits(slot as u64), Value::from;
}

/// Only memory outside the heap can be a mapped file, so only that pays for the guard.
#[inline(always)]
fn at<T, R: Copy>(thread: &Thread, arguments: Arguments, access: impl Fn(*mut T) -> R + Copy) -> Result<R> {
    let place = address(arguments, BASE).cast();
    if arguments.object(BASE).is_some() { Ok(access(place)) } else { guarded(thread, move || access(place)) }
}

fn get<T: Stored>(thread: &Thread, arguments: Arguments) -> Result<Value> {
    // SAFETY: the caller's promise.
    let value = at(thread, arguments, |place: *mut T| unsafe { place.read_unaligned() })?;
    fence(Acquire);
    Ok(value.to_value())
}

fn put<T: Stored, const VOLATILE: bool>(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let value = T::from_slot(arguments.long(OPERAND));
    fence(Release);
    // SAFETY: the caller's promise.
    at(thread, arguments, move |place: *mut T| unsafe { place.write_unaligned(value) })?;
    if VOLATILE {
        fence(SeqCst);
    }
    Ok(Value::Void)
}

/// What a compare-and-swap found: `Ok` if that was the expected value.
type Exchange<T> = std::result::Result<T, T>;

fn found<T>((Ok(found) | Err(found)): Exchange<T>) -> T {
    found
}

fn exchange_int(thread: &Thread, arguments: Arguments) -> Result<Exchange<i32>> {
    let (expected, value) = (arguments.int(OPERAND), arguments.int(OPERAND + 1));
    // SAFETY: the caller's promise.
    let exchange = move |place| unsafe { AtomicI32::from_ptr(place) }.compare_exchange(expected, value, SeqCst, SeqCst);
    at(thread, arguments, exchange)
}

fn exchange_long(thread: &Thread, arguments: Arguments) -> Result<Exchange<i64>> {
    let (expected, value) = (arguments.long(OPERAND), arguments.long(OPERAND + 2));
    // SAFETY: the caller's promise.
    let exchange = move |place| unsafe { AtomicI64::from_ptr(place) }.compare_exchange(expected, value, SeqCst, SeqCst);
    at(thread, arguments, exchange)
}

/// Every use here ends before the next safepoint.
fn reference(arguments: Arguments, slot: usize) -> Option<ObjRef> {
    // SAFETY: see above.
    arguments.object(slot).map(|object| unsafe { object.raw() })
}

fn reference_place(thread: &Thread, arguments: Arguments) -> Result<(ObjRef, usize)> {
    // SAFETY: as for `reference`.
    Ok((unsafe { arguments.non_null(thread, BASE)?.raw() }, arguments.long(OFFSET) as usize))
}

fn get_reference(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let (base, offset) = reference_place(thread, arguments)?;
    // SAFETY: the caller's promise.
    let object = unsafe { access::load_volatile(base, offset) };
    // The field may be a referent.
    Ok(object.map(|object| thread.handle(access::keep_alive(object))).into())
}

fn put_reference<const VOLATILE: bool>(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let (base, offset) = reference_place(thread, arguments)?;
    let store = if VOLATILE { access::store_volatile } else { access::store };
    // SAFETY: the caller's promise.
    unsafe { store(base, offset, reference(arguments, OPERAND)) };
    Ok(Value::Void)
}

fn exchange_reference(thread: &Thread, arguments: Arguments) -> Result<Option<ObjRef>> {
    let (base, offset) = reference_place(thread, arguments)?;
    // SAFETY: the caller's promise.
    Ok(unsafe {
        access::compare_exchange(base, offset, reference(arguments, OPERAND), reference(arguments, OPERAND + 1))
    })
}

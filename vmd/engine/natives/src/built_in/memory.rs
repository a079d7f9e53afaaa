//! `Unsafe`'s blocks of memory. The Java caller vouches for each address and size.

use crate::arch;
use std::ops::ControlFlow;
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Arguments, Result, Thread, Value, java};

pub fn find(name: &str) -> Option<NativeCall> {
    Some(match name {
        // SAFETY: `malloc` has no preconditions.
        "allocateMemory0" => |_, arguments| Ok((unsafe { libc::malloc(arguments.long(1) as usize) } as i64).into()),
        "reallocateMemory0" => |_, arguments| {
            // SAFETY: the caller's promise.
            Ok((unsafe { libc::realloc(arguments.long(1) as *mut _, arguments.long(3) as usize) } as i64).into())
        },
        "freeMemory0" => |_, arguments| {
            // SAFETY: the caller's promise.
            unsafe { libc::free(arguments.long(1) as *mut _) };
            Ok(Value::Void)
        },
        "setMemory0" => |thread, arguments| {
            let (start, bytes, value) = (address(arguments, 1), arguments.long(4) as usize, arguments.int(6) as u8);
            // SAFETY: the caller's promise.
            guarded(thread, move || unsafe { start.write_bytes(value, bytes) }).map(Value::from)
        },
        "copyMemory0" => |thread, arguments| copy(thread, arguments, 1),
        "copySwapMemory0" => |thread, arguments| copy(thread, arguments, arguments.long(9) as usize),
        // The class library calls these only when it has been told a cache line size.
        "writeback0" | "writebackPreSync0" | "writebackPostSync0" => {
            |thread, _| thread.throw(java::UNSUPPORTED_OPERATION, "vmd-java cannot write cache lines back")
        }
        _ => return None,
    })
}

/// The address that the base in this slot and the offset after it name. It is void after the next safepoint.
#[inline(always)]
pub fn address(arguments: Arguments, base_slot: usize) -> *mut u8 {
    // A reference's slot holds the object's address, or zero.
    arguments.long(base_slot).wrapping_add(arguments.long(base_slot + 1)) as *mut u8
}

/// Runs an access that may touch a mapped file which has been cut short.
#[inline]
pub fn guarded<R: Copy>(thread: &Thread, access: impl FnOnce() -> R + Copy) -> Result<R> {
    match arch::surviving_bus_errors(access) {
        Some(result) => Ok(result),
        None => thread.throw(java::INTERNAL, "a fault occurred in an unsafe memory access operation"),
    }
}

/// Copies, and reverses the bytes of each element.
fn copy(thread: &Thread, arguments: Arguments, element_size: usize) -> Result<Value> {
    fn swap<const SIZE: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|element| element.reverse());
    }
    let (source, target, bytes) = (address(arguments, 1), address(arguments, 4), arguments.long(7) as usize);
    // SAFETY: the caller's promise.
    let copy = move || unsafe {
        source.copy_to(target, bytes);
        let copied = std::slice::from_raw_parts_mut(target, bytes);
        match element_size {
            2 => swap::<2>(copied),
            4 => swap::<4>(copied),
            8 => swap::<8>(copied),
            _ => {}
        }
    };
    guarded(thread, copy).map(Value::from)
}

/// `ScopedMemoryAccess.closeScope0`: true if no thread is in the middle of an access within the scope.
pub fn close_scope(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let (accessors, scope) = (arguments.method.class, arguments.non_null(thread, 1)?);
    let is_accessing = |other: &&Thread| {
        let mut found = false;
        other.walk(|frame| {
            // SAFETY: the reference is only compared.
            found = frame.method.class == accessors
                && !frame.method.name.starts_with(b"closeScope")
                && frame.references().contains(&unsafe { scope.raw() });
            if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    };
    Ok(thread.stop_the_world("CloseScopedMemory", |world| !world.threads.iter().any(is_accessing)).into())
}

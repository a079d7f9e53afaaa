//! The few x86-64 instructions that are added around Cranelift's code.

use vmd_runtime::compiled::{Assembly, Stub};
use vmd_runtime::threads::offsets;

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const BREAKPOINT: u8 = 0xcc;
/// What Cranelift's code expects its start to be aligned to.
const PROLOGUE_BYTES: usize = 32;

pub fn has_fused_multiply_add() -> bool {
    is_x86_feature_detected!("fma")
}

fn add_stub_transfer(assembly: &mut Assembly, opcode: u8, stub: Stub) {
    assembly.stub_calls.push((assembly.bytes.len() as u32 + 1, stub));
    assembly.bytes.extend([opcode, 0, 0, 0, 0]);
}

/// Sends the call to the runtime instead if the stack is low or a poll is due. The arguments are still in place, so
/// the method needs no frame or safepoint of its own for that.
pub fn add_prologue(assembly: &mut Assembly) {
    const { assert!(offsets::NATIVE_LIMIT < 0x80 && offsets::POLL_WORD < 0x80) };
    let compare_stack = [0x49, 0x3b, 0x67, offsets::NATIVE_LIMIT as u8]; // cmp rsp, [r15 + limit]
    let compare_poll = [0x41, 0x83, 0x7f, offsets::POLL_WORD as u8, 0]; // cmp dword [r15 + poll], 0
    let (if_below, if_not_equal) = (0x72, 0x75);
    add_stub_transfer(assembly, JUMP, Stub::CallRuntime);
    assembly.entry = (PROLOGUE_BYTES - compare_stack.len() - compare_poll.len() - 4) as u32;
    let bytes = &mut assembly.bytes;
    bytes.resize(assembly.entry as usize, BREAKPOINT);
    for (compare, jump) in [(&compare_stack[..], if_below), (&compare_poll, if_not_equal)] {
        bytes.extend(compare);
        bytes.extend([jump, (bytes.len() as u8 + 2).wrapping_neg()]);
    }
}

/// Finds the conditional jump to `trap` within one of `ranges`, and points it at a new call of the runtime.
/// Gives that call's return offset.
pub fn redirect_check(assembly: &mut Assembly, ranges: &[std::ops::Range<u32>], trap: u32) -> Option<u32> {
    let jumps_to_trap = |&end: &usize| match assembly.bytes[..end] {
        [.., 0x0f, 0x80..=0x8f, a, b, c, d] => u32::from_le_bytes([a, b, c, d]).wrapping_add(end as u32) == trap,
        _ => false,
    };
    let end = ranges.iter().flat_map(|range| (range.start as usize..=range.end as usize).rev()).find(jumps_to_trap)?;
    let distance = (assembly.bytes.len() - end) as u32;
    assembly.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    add_stub_transfer(assembly, CALL, Stub::Request);
    Some(assembly.bytes.len() as u32)
}

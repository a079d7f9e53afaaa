//! The few x86-64 instructions that are added around Cranelift's code, or that it has no way to emit.

use std::arch::naked_asm;
use std::arch::x86_64::*;
use std::mem::transmute;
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

/// Sends the call to the runtime instead if the stack is low, a poll is due, or the `countdown` at this address has run
/// out. The arguments are still in place, so the method needs no frame or safepoint of its own for that.
pub fn add_prologue(assembly: &mut Assembly, countdown: Option<u32>) {
    const { assert!(offsets::NATIVE_LIMIT < 0x80 && offsets::POLL_WORD < 0x80) };
    let (if_below, if_not_equal, if_negative) = (0x72, 0x75, 0x78);
    let mut checks = vec![
        (vec![0x49, 0x3b, 0x67, offsets::NATIVE_LIMIT as u8], if_below), // cmp rsp, [r15 + limit]
        (vec![0x41, 0x83, 0x7f, offsets::POLL_WORD as u8, 0], if_not_equal), // cmp dword [r15 + poll], 0
    ];
    if let Some([a, b, c, d]) = countdown.map(u32::to_le_bytes) {
        checks.push((vec![0x83, 0x2c, 0x25, a, b, c, d, 1], if_negative)); // sub dword [countdown], 1
    }
    add_stub_transfer(assembly, JUMP, Stub::CallRuntime);
    assembly.entry = (PROLOGUE_BYTES - checks.iter().map(|check| check.0.len() + 2).sum::<usize>()) as u32;
    let bytes = &mut assembly.bytes;
    bytes.resize(assembly.entry as usize, BREAKPOINT);
    for (compare, jump) in checks {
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

/// Defines a stub that passes rdi to a barrier's slow path, and preserves every register.
macro_rules! barrier_stub {
    ($name:ident, $handler:path) => {
        #[unsafe(naked)]
        pub unsafe extern "sysv64" fn $name() {
            naked_asm!(
                "push rbp; mov rbp, rsp",
                ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n push \\register\n .endr",
                "sub rsp, 16 * 16 + 8",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movaps [rsp + 16 * \\n], xmm\\n\n .endr",
                "call {handler}",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movaps xmm\\n, [rsp + 16 * \\n]\n .endr",
                "add rsp, 16 * 16 + 8",
                ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n pop \\register\n .endr",
                "pop rbp; ret",
                handler = sym $handler,
            )
        }
    };
}
barrier_stub!(heal, vmd_heap::access::heal);
barrier_stub!(keep_slot, vmd_heap::access::keep_slot);
barrier_stub!(keep_object, vmd_heap::access::keep_object);

pub fn has_aes() -> bool {
    is_x86_feature_detected!("aes") && is_x86_feature_detected!("ssse3")
}

pub fn has_crc32c() -> bool {
    is_x86_feature_detected!("sse4.2")
}

/// One block of AES with the JDK's own round keys, which a cipher crate has no way to take. Their words are
/// big-endian, and for decryption the last round's comes first.
pub fn aes_block<const DECRYPTS: bool>(keys: &[[u32; 4]], block: [u8; 16]) -> Option<[u8; 16]> {
    #[target_feature(enable = "aes,ssse3")]
    fn rounds<const DECRYPTS: bool>(first: &[u32; 4], middle: &[[u32; 4]], last: &[u32; 4], block: __m128i) -> __m128i {
        let swap_bytes = _mm_set_epi64x(0x0c0d_0e0f_0809_0a0b, 0x0405_0607_0001_0203);
        let key = |&[a, b, c, d]: &[u32; 4]| {
            _mm_shuffle_epi8(_mm_set_epi32(d as i32, c as i32, b as i32, a as i32), swap_bytes)
        };
        let mut state = _mm_xor_si128(block, key(first));
        for round in middle {
            state = if DECRYPTS { _mm_aesdec_si128(state, key(round)) } else { _mm_aesenc_si128(state, key(round)) };
        }
        if DECRYPTS { _mm_aesdeclast_si128(state, key(last)) } else { _mm_aesenclast_si128(state, key(last)) }
    }
    let (first, middle, last) = match keys {
        [last, first, middle @ ..] if DECRYPTS => (first, middle, last),
        [first, middle @ .., last] => (first, middle, last),
        _ => return None,
    };
    // SAFETY: the processor has the instructions, and any 16 bytes are a vector.
    has_aes().then(|| unsafe {
        transmute::<__m128i, [u8; 16]>(rounds::<DECRYPTS>(first, middle, last, transmute::<[u8; 16], __m128i>(block)))
    })
}

/// Continues a CRC-32C without inverting it.
pub fn crc32c(crc: u32, bytes: &[u8]) -> u32 {
    #[target_feature(enable = "sse4.2")]
    fn update(crc: u32, (words, rest): (&[[u8; 8]], &[u8])) -> u32 {
        let crc = words.iter().fold(crc.into(), |crc, &word| _mm_crc32_u64(crc, u64::from_le_bytes(word)));
        rest.iter().fold(crc as u32, |crc, &byte| _mm_crc32_u8(crc, byte))
    }
    assert!(has_crc32c());
    // SAFETY: the processor has the instruction.
    unsafe { update(crc, bytes.as_chunks()) }
}

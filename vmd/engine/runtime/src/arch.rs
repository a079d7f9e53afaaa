//! What the runtime must know of the processor: x86-64.

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register and nothing else.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

pub const ALLOWS_UNALIGNED_ACCESS: bool = true;

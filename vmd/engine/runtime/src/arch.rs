//! What the runtime must know of the processor: x86-64.

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register and nothing else.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

pub const ALLOWS_UNALIGNED_ACCESS: bool = true;

/// Worked out with 64 significant bits, and so nearly always correctly rounded. The C library's often is not.
pub fn log10(mut value: f64) -> f64 {
    // SAFETY: reads and writes `value`, and leaves the x87 stack empty.
    unsafe {
        std::arch::asm!(
            "fldlg2",
            "fld qword ptr [{0}]",
            "fyl2x",
            "fstp qword ptr [{0}]",
            in(reg) &raw mut value,
            clobber_abi("C"),
            options(nostack),
        );
    }
    value
}

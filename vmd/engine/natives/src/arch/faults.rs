//! Surviving an access to a mapped file that has been cut short, which raises SIGBUS.
//!
//! The VM's own accesses run under a guard, which the handler returns from. Compiled code pays for no guard: the handler
//! skips the instruction, and the thread throws at its next poll, as on HotSpot.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::c_void;
use vmd_runtime::{Thread, compiled};

thread_local! {
    /// The stack pointer with which to resume [`guard`] after a fault, or 0.
    static RESUME_STACK: Cell<usize> = const { Cell::new(0) };
}

/// Runs `access`, and gives `None` if it touched a mapped page that its file no longer backs.
/// It is then abandoned, so it must own nothing and hold no lock.
#[inline]
pub fn surviving_bus_errors<F: FnOnce() -> R + Copy, R: Copy>(access: F) -> Option<R> {
    extern "C" fn run<F: FnOnce() -> R + Copy, R: Copy>(task: *mut c_void) {
        // SAFETY: this is the pair below.
        let (access, result) = unsafe { &mut *task.cast::<(F, Option<R>)>() };
        *result = Some(access());
    }
    let mut task = (access, None::<R>);
    // SAFETY: `run` takes this task, and the cell is this thread's.
    let finished = unsafe { guard((&raw mut task).cast(), run::<F, R>, RESUME_STACK.with(Cell::as_ptr)) };
    RESUME_STACK.set(0);
    task.1.filter(|_| finished)
}

#[unsafe(naked)]
unsafe extern "C" fn guard(task: *mut c_void, run: extern "C" fn(*mut c_void), resume_stack: *mut usize) -> bool {
    naked_asm!(
        ".irp register, rbx, rbp, r12, r13, r14, r15, rax",
        "push \\register",
        ".endr",
        "mov [rdx], rsp",
        "call rsi",
        "mov eax, 1",
        "jmp {leave}",
        leave = sym leave_guard,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn leave_guard() {
    naked_asm!(".irp register, rcx, r15, r14, r13, r12, rbp, rbx", "pop \\register", ".endr", "ret")
}

/// Runs `work` on a new stack of `bytes`, for a signal handler whose own is small. The stack is never freed.
pub fn on_new_stack(bytes: usize, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let (access, mode) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping aliases nothing, and its end is aligned as a stack's must be.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), bytes, access, mode, -1, 0) {
            libc::MAP_FAILED => work(),
            stack => switch_stack(&mut work, run, stack.addr() + bytes.next_multiple_of(16)),
        }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn switch_stack(work: &mut &mut dyn FnMut(), run: extern "C" fn(&mut &mut dyn FnMut()), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// For a SIGBUS handler. If `Unsafe` caused the fault, arranges for an exception and says that the thread can go on.
///
/// # Safety
/// `context` is the handler's third argument.
pub unsafe fn recover_from_bus_error(context: *mut c_void) -> bool {
    // SAFETY: by the contract.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let instruction = registers[libc::REG_RIP as usize] as usize;
    if let stack @ 1.. = RESUME_STACK.get() {
        registers[libc::REG_RSP as usize] = stack as i64;
        registers[libc::REG_RIP as usize] = leave_guard as *const () as i64;
        registers[libc::REG_RAX as usize] = 0;
    } else if let (true, Some(thread)) = (compiled::contains(instruction), Thread::try_current()) {
        // SAFETY: only the bytes of the instruction are read.
        let length = memory_instruction_length(|index| unsafe { (instruction as *const u8).add(index).read() });
        registers[libc::REG_RIP as usize] += length as i64;
        thread.note_memory_fault();
    } else {
        return false;
    }
    true
}

/// The length of an instruction whose ModRM byte names memory.
fn memory_instruction_length(byte: impl Fn(usize) -> u8) -> usize {
    let prefixes = (0..).take_while(|&at| matches!(byte(at), 0x40..=0x4f | 0x66 | 0x67 | 0xf0 | 0xf2 | 0xf3)).count();
    let (map, escape_bytes) = match (byte(prefixes), byte(prefixes + 1)) {
        (0x0f, 0x38) => (2, 2),
        (0x0f, 0x3a) => (3, 2),
        (0x0f, _) => (1, 1),
        (0xc5, _) => (1, 2),
        (0xc4, vex) => (vex & 0x1f, 3),
        (0x62, evex) => (evex & 7, 4),
        _ => (0, 0),
    };
    let opcode_at = prefixes + escape_bytes;
    let modrm = byte(opcode_at + 1);
    let has_index_byte = modrm & 7 == 4;
    let base = if has_index_byte { byte(opcode_at + 2) } else { modrm } & 7;
    let displacement = match (modrm >> 6, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    let word = if (0..prefixes).any(|at| byte(at) == 0x66) { 2 } else { 4 };
    let is_test = modrm >> 3 & 7 < 2;
    let immediate = match (map, byte(opcode_at)) {
        (0, 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6) | (1, 0x70 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4 | 0xc6) | (3, _) => {
            1
        }
        (0, 0x69 | 0x81 | 0xc7) => word,
        (0, 0xf6) if is_test => 1,
        (0, 0xf7) if is_test => word,
        _ => 0,
    };
    opcode_at + 2 + usize::from(has_index_byte) + displacement + immediate
}

#[cfg(test)]
mod tests {
    /// Gives the assembler's bytes for each instruction.
    macro_rules! assembled {
        ($($instruction:literal),*) => {[$({
            let (start, end): (*const u8, *const u8);
            // SAFETY: the instruction is jumped over, and its bytes lie between the two labels.
            unsafe {
                std::arch::asm!("lea {}, [rip + 2f]", "lea {}, [rip + 3f]", "jmp 3f", "2:", $instruction, "3:", out(reg) start, out(reg) end);
                ($instruction, std::slice::from_raw_parts(start, end.offset_from_unsigned(start)))
            }
        }),*]};
    }

    #[test]
    fn instruction_lengths_agree_with_the_assembler() {
        let instructions = assembled!(
            "mov eax, [rdi]",
            "mov [r12 + 8], r9",
            "movzx eax, word ptr [r13]",
            "movsx rax, byte ptr [rax + 4 * rbx + 4096]",
            "mov rax, [8 * rbx]",
            "mov word ptr [rsi], 300",
            "mov qword ptr [rsi + 1], 300",
            "mov byte ptr [rsi], 1",
            "cmp dword ptr [rsi], 1",
            "imul ecx, [rsi], 1000",
            "test byte ptr [rsi], 1",
            "test dword ptr [rsi], 1",
            "idiv dword ptr [rsi]",
            "lock cmpxchg [r8], r9",
            "lock xadd [rsi], eax",
            "movsd xmm9, [rsi]",
            "vmovss xmm1, [rsi]",
            "vaddsd xmm1, xmm2, [r10 + 200]",
            "roundsd xmm1, [rsi], 1",
            "rorx rax, [rsi], 3",
            "movbe eax, [rsi]"
        );
        for (text, bytes) in instructions {
            assert_eq!(super::memory_instruction_length(|index| bytes[index]), bytes.len(), "{text}");
        }
    }
}

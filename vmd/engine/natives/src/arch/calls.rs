//! The C calling convention of x86-64 Linux: calls with any signature, and variadic functions.

use std::arch::naked_asm;
use vmd_classfile::BasicType;

const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;

/// The arguments of a C call, sorted into registers and stack words.
#[derive(Default)]
pub struct Call {
    registers: Registers,
    integers: usize,
    floats: usize,
    stack: Vec<u64>,
}

#[derive(Default)]
#[repr(C)]
struct Registers {
    integers: [u64; INTEGER_REGISTERS],
    floats: [u64; FLOAT_REGISTERS],
}

/// Both registers that may hold a result; C returns such a pair in exactly those.
#[repr(C)]
pub struct Outcome {
    pub integer: u64,
    pub float: f64,
}

impl Call {
    #[inline]
    pub fn push_integer(&mut self, bits: u64) {
        match self.registers.integers.get_mut(self.integers) {
            Some(register) => *register = bits,
            None => self.stack.push(bits),
        }
        self.integers += 1;
    }

    /// A `float` is in the low half.
    #[inline]
    pub fn push_float(&mut self, bits: u64) {
        match self.registers.floats.get_mut(self.floats) {
            Some(register) => *register = bits,
            None => self.stack.push(bits),
        }
        self.floats += 1;
    }

    /// # Safety
    /// `function` is a C function that takes these arguments.
    #[inline]
    pub unsafe fn make(&self, function: usize) -> Outcome {
        // SAFETY: by the contract.
        unsafe { trampoline(function, &self.registers, self.stack.as_ptr(), self.stack.len()) }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn trampoline(function: usize, registers: &Registers, stack: *const u64, words: usize) -> Outcome {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "test rcx, rcx",
        "jz 3f",
        // An odd number of words needs one of padding.
        "test cl, 1",
        "jz 2f",
        "push rax",
        "2: push qword ptr [rdx + 8 * rcx - 8]",
        "dec rcx",
        "jnz 2b",
        "3: mov r11, rdi",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movsd xmm\\n, [rsi + 48 + 8 * \\n]",
        ".endr",
        "mov rdi, [rsi]",
        "mov rdx, [rsi + 16]",
        "mov rcx, [rsi + 24]",
        "mov r8, [rsi + 32]",
        "mov r9, [rsi + 40]",
        "mov rsi, [rsi + 8]",
        "mov eax, 8",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// What a C `va_list` points at.
#[derive(Clone)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const u64,
    saved_registers: *const u8,
}

impl VaList {
    /// The bits of the next argument. C has promoted a `float` to a `double`, which this undoes.
    ///
    /// # Safety
    /// There is a next argument, of this type.
    pub unsafe fn next(&mut self, basic_type: BasicType) -> u64 {
        let (offset, end, step) = match basic_type {
            BasicType::Float | BasicType::Double => (&mut self.float_offset, 176, 16),
            _ => (&mut self.integer_offset, 48, 8),
        };
        let place = if *offset < end {
            *offset += step;
            self.saved_registers.wrapping_add((*offset - step) as usize).cast()
        } else {
            let next = self.stack.wrapping_add(1);
            std::mem::replace(&mut self.stack, next)
        };
        // SAFETY: by the contract.
        let bits = unsafe { place.read() };
        if basic_type == BasicType::Float { (f64::from_bits(bits) as f32).to_bits().into() } else { bits }
    }
}

/// The body of a naked variadic function with 2, 3 or 4 named integer parameters. It calls `target` with those and a
/// [`VaList`] of the rest. Stable Rust cannot define a variadic function in any other way.
macro_rules! forward_variadic {
    (2, $target:path) => { $crate::arch::forward_variadic!(2, "rdx", $target) };
    (3, $target:path) => { $crate::arch::forward_variadic!(3, "rcx", $target) };
    (4, $target:path) => { $crate::arch::forward_variadic!(4, "r8", $target) };
    ($named:literal, $list:literal, $target:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 200",
            ".cfi_def_cfa_offset 208",
            "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx",
            "mov [rsp + 32], r8",
            "mov [rsp + 40], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "movaps [rsp + 48 + 16 * \\n], xmm\\n",
            ".endr",
            "mov dword ptr [rsp + 176], {integer_offset}",
            "mov dword ptr [rsp + 180], 48",
            "lea rax, [rsp + 208]",
            "mov [rsp + 184], rax",
            "mov [rsp + 192], rsp",
            concat!("lea ", $list, ", [rsp + 176]"),
            "call {target}",
            "add rsp, 200",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            integer_offset = const 8 * $named,
            target = sym $target,
        )
    };
}
pub(crate) use forward_variadic;

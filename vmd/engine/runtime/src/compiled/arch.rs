//! The x86-64 code between compiled frames and the runtime.
//!
//! Compiled code keeps the thread in r15 and saves no other register. A call passes the method in rdi and one argument
//! in each of rsi, rdx, rcx, r8 and r9, then on the stack; the result is in rax.
//!
//! A stub that makes no frame pushes at most three words: `vmd-postmortem` looks no further for its return address.

use super::code::Stub;
use super::exits;
use crate::threads::monitor::{self, Monitor};
use crate::threads::offsets;
use crate::{Class, Method, Thread};
use std::arch::naked_asm;
use std::mem::offset_of;
use vmd_heap::layout::CLASS_WORD_OFFSET;

pub const REGISTER_ARGUMENTS: usize = 5;
pub const CALL_BYTES: usize = 5;
pub const FAR_JUMP_BYTES: usize = 16;

pub fn address(stub: Stub) -> usize {
    let code: unsafe extern "sysv64" fn() = match stub {
        Stub::CallRuntime => call_runtime,
        Stub::InterfaceCall => interface_call,
        Stub::Request => request,
        Stub::Lock => lock,
        Stub::Unlock => unlock,
        Stub::Invalidated => invalidated,
    };
    code as usize
}

/// # Safety
/// `at` has room for [`FAR_JUMP_BYTES`] of code.
pub unsafe fn write_far_jump(at: usize, target: usize) {
    // SAFETY: by the contract. The first half is `jmp [rip + 2]`.
    unsafe { (at as *mut [[u8; 8]; 2]).write([[0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc], target.to_le_bytes()]) };
}

/// # Safety
/// `at` is the last four bytes of a call or jump that nobody is running, within 2 GB of `target`.
pub unsafe fn write_displacement(at: usize, target: usize) {
    // SAFETY: by the contract.
    unsafe { (at as *mut u32).write_unaligned(target.wrapping_sub(at + 4) as u32) };
}

/// # Safety
/// `at` has room for [`CALL_BYTES`] of code that nobody is running, within 2 GB of `target`.
pub unsafe fn write_call(at: usize, target: usize) {
    // SAFETY: by the contract.
    unsafe {
        (at as *mut u8).write(0xe8);
        write_displacement(at + 1, target);
    }
}

/// Calls compiled code. It reads [`REGISTER_ARGUMENTS`] words even if `count` is less.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn enter(
    method: &Method,
    thread: &Thread,
    entry: usize,
    arguments: *const u64,
    count: usize,
) -> u64 {
    naked_asm!(
        "push rbp; mov rbp, rsp; push rbx; push r12; push r13; push r14; push r15; push qword ptr [rsi + {newest}]",
        "mov [rsi + {newest}], rbp; mov r15, rsi; mov r10, rdx; mov rax, rcx",
        "cmp r8, 5; ja 3f",
        "2: mov rsi, [rax]; mov rdx, [rax + 8]; mov rcx, [rax + 16]; mov r8, [rax + 24]; mov r9, [rax + 32]",
        "call r10",
        "mov rcx, [rbp - 48]; mov [r15 + {newest}], rcx",
        "lea rsp, [rbp - 40]; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret",
        // An even number of pushes keeps the stack aligned.
        "3: test r8b, 1; jnz 4f; push rax",
        "4: push qword ptr [rax + r8 * 8 - 8]; dec r8; cmp r8, 5; ja 4b; jmp 2b",
        newest = const offset_of!(Thread, compiled_entry),
    )
}

/// Defines a stub that hands a call's arguments to a Rust function, and leaves as its [`exits::Exit`] says.
macro_rules! call_stub {
    ($name:ident, $handler:path) => {
        #[unsafe(naked)]
        pub unsafe extern "sysv64" fn $name() {
            naked_asm!(
                "push rbp; mov rbp, rsp; push rax; push r9; push r8; push rcx; push rdx; push rsi",
                "mov rsi, r15; mov rdx, rbp; mov rcx, rsp; call {handler}",
                "mov rsp, rdx; pop rbp; ret",
                handler = sym $handler,
            )
        }
    };
}
call_stub!(call_runtime, exits::call);
call_stub!(select_and_call, exits::select_and_call);

/// The entry of a method that has been redefined.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn call_successor() {
    naked_asm!(
        "mov edi, [rdi + {successor}]; jmp [rdi + {entry}]",
        successor = const offset_of!(Method, successor),
        entry = const offset_of!(Method, entry),
    )
}

/// The entry of a probed method. It differs from [`call_runtime`] only in its address, which tells the interpreter
/// not to run the method itself.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn call_probed() {
    naked_asm!("jmp {runtime}", runtime = sym call_runtime)
}

/// Probes the receiver's [`Itable`](crate::classes::Itable).
#[unsafe(naked)]
unsafe extern "sysv64" fn interface_call() {
    naked_asm!(
        "mov eax, [rsi + {class}]; mov rax, [rax + {itable}]",
        "imul r10d, edi, -0x61c88647; shr r10d, 16",
        "2: and r10d, [rax]; mov r11, [rax + r10 * 8 + 8]; mov rbx, r11; shr r11, 32",
        "cmp r11d, edi; jne 3f",
        "mov edi, ebx; jmp [rdi + {entry}]",
        "3: inc r10d; test rbx, rbx; jnz 2b; jmp {miss}",
        class = const CLASS_WORD_OFFSET,
        itable = const offset_of!(Class, itable),
        entry = const offset_of!(Method, entry),
        miss = sym select_and_call,
    )
}

/// Defines a stub that passes rdi to a Rust function, and preserves every register unless that leaves by an exit.
macro_rules! preserving_stub {
    ($name:ident, $handler:path) => {
        #[unsafe(naked)]
        unsafe extern "sysv64" fn $name() {
            naked_asm!(
                "push rbp; mov rbp, rsp",
                ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n push \\register\n .endr",
                "sub rsp, 16 * 16 + 8",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movaps [rsp + 16 * \\n], xmm\\n\n .endr",
                "mov rsi, r15; mov rdx, rbp; call {handler}",
                "test rdx, rdx; jnz 2f",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movaps xmm\\n, [rsp + 16 * \\n]\n .endr",
                "add rsp, 16 * 16 + 8",
                ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n pop \\register\n .endr",
                "pop rbp; ret",
                "2: mov rsp, rdx; pop rbp; ret",
                handler = sym $handler,
            )
        }
    };
}
preserving_stub!(request, exits::request);
preserving_stub!(lock_slowly, exits::lock);
preserving_stub!(unlock_slowly, exits::unlock);

/// Defines a stub that works on the lock of the object in rdi. It starts with the lock word in eax, may use rcx and rdx
/// too, and leaves by label 2 when it is done or by label 5 for `$slowly`.
macro_rules! lock_stub {
    ($(#[$doc:meta])* $name:ident, $slowly:ident, thin: [$($thin:literal,)+], inflated: [$($inflated:literal,)+],) => {
        $(#[$doc])*
        #[unsafe(naked)]
        unsafe extern "sysv64" fn $name() {
            naked_asm!(
                "push rax; push rcx; push rdx; mov eax, [rdi]",
                $($thin,)+
                "2: pop rdx; pop rcx; pop rax; ret",
                $($inflated,)+
                "5: pop rdx; pop rcx; pop rax; jmp {slowly}",
                owned = const offsets::LOCK_WORD,
                inflated = const monitor::INFLATED,
                recursions = const monitor::RECURSIONS,
                one = const monitor::ONE_RECURSION,
                contended = const monitor::CONTENDED,
                owner = const offset_of!(Monitor, owner),
                entries = const offset_of!(Monitor, recursions),
                slowly = sym $slowly,
            )
        }
    };
}

lock_stub! {
    /// Does what `Thread::try_lock` does for a lock that this thread holds already, or a free monitor.
    lock, lock_slowly,
    thin: [
        "mov ecx, [r15 + {owned}]; test al, {inflated}; jnz 3f",
        "mov edx, eax; sub edx, ecx; cmp edx, {recursions}; jae 5f",
        "lea edx, [rax + {one}]; lock cmpxchg [rdi], edx; jne 5f",
    ],
    inflated: [
        "3: lea edx, [rax - {inflated}]; mov eax, [rdx + {owner}]; test eax, eax; jnz 4f",
        "lock cmpxchg [rdx + {owner}], ecx; je 2b",
        "4: and eax, ~{contended}; cmp eax, ecx; jne 5f",
        "inc dword ptr [rdx + {entries}]; jmp 2b",
    ],
}

lock_stub! {
    /// Does what `Thread::unlock` does, unless another thread is inflating the lock or must be woken.
    unlock, unlock_slowly,
    thin: [
        "xor ecx, ecx; test al, {inflated}; jnz 3f",
        "mov edx, eax; sub edx, [r15 + {owned}]; cmp edx, {recursions}; ja 5f",
        "lea edx, [rax - {one}]; test eax, {recursions}; cmovnz ecx, edx",
        "lock cmpxchg [rdi], ecx; jne 5f",
    ],
    inflated: [
        "3: lea edx, [rax - {inflated}]; cmp [rdx + {entries}], ecx; jne 4f",
        "mov eax, [r15 + {owned}]; lock cmpxchg [rdx + {owner}], ecx; je 2b; jmp 5f",
        "4: mov eax, [rdx + {owner}]; and eax, ~{contended}; cmp eax, [r15 + {owned}]; jne 5f",
        "dec dword ptr [rdx + {entries}]; jmp 2b",
    ],
}

/// The call that reaches this stands where another has just returned, with its result in rax.
#[unsafe(naked)]
unsafe extern "sysv64" fn invalidated() {
    naked_asm!("mov rdi, rax; pop rax; sub rax, {call}; jmp {next}", call = const CALL_BYTES, next = sym take_over)
}

/// Hands the current frame to the interpreter. rax holds its site's return address, and rdi any result of its call.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn take_over() {
    naked_asm!(
        "push rax; push rbp; mov rbp, rsp",
        "mov rsi, r15; mov rdx, rbp; call {handler}",
        "mov rsp, rdx; pop rbp; ret",
        handler = sym exits::take_over,
    )
}

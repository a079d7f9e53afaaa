//! A thread's Java frames.
//!
//! The engine keeps a list of each thread's interpreted and native frames, and of *anchors*, which stand for the
//! compiled frames that called out through them. Compiled frames that are still running are in no list: they are
//! found by unwinding the native stack from the thread's registers.

use std::collections::HashMap;
use std::ops::Range;

use crate::classes::Method;
use crate::threads::Thread;
use crate::unwind::NativeFrame;
use crate::{Error, Result, Vm, ensure};

const MAX_LOCKS: u64 = 1 << 22;
/// The interpreter has one cell of this size for each byte of code.
const CELL_BYTES: u64 = 4;
/// What a call and its callee's prologue push: the caller's frame pointer, then the return address.
const RECORD_BYTES: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tier {
    /// `ends_run` if the next frame is not in the same call of the interpreter.
    Interpreted {
        ends_run: bool,
    },
    Native,
    Compiled,
    /// Into the next frame.
    Inlined,
}

pub(crate) struct Frame {
    pub method: Method,
    pub line: Option<u16>,
    /// The objects whose monitors it has entered, newest first.
    pub monitors: Vec<u64>,
    pub tier: Tier,
    /// The memory that holds its values, references among them.
    pub slots: Range<u64>,
    /// Where it is on the native stack. An interpreted frame is not there.
    pub position: Option<u64>,
}

pub(crate) struct Stack {
    /// Newest first.
    pub frames: Vec<Frame>,
    /// Why there are no more, if the stack does go on.
    pub problem: Option<Error>,
    max_depth: usize,
}

impl Stack {
    pub fn is_full(&self) -> bool {
        self.frames.len() >= self.max_depth
    }

    pub fn push(&mut self, vm: &Vm, frame: Frame) -> Result<()> {
        vm.memory.charge((size_of::<Frame>() + size_of_val(&*frame.monitors)) as u64)?;
        self.frames.push(frame);
        Ok(())
    }
}

impl Vm {
    /// `native` is needed only for a running thread.
    pub(crate) fn stack(&self, thread: &Thread, native: &[NativeFrame], max_depth: usize) -> Stack {
        let mut stack = Stack { frames: Vec::new(), problem: None, max_depth };
        stack.problem = self.fill(&mut stack, thread, native).err();
        stack
    }

    fn fill(&self, stack: &mut Stack, thread: &Thread, native: &[NativeFrame]) -> Result<()> {
        let (memory, table) = (&self.memory, &self.table);
        let (mut listed, mut next) = (Vec::new(), memory.pointer(thread.address, table.thread_top_frame)?);
        // At most two entries that are no Java frames come with each one that is.
        while next != 0 && listed.len() < 3 * stack.max_depth {
            listed.push((next, memory.u8(next, table.frame_kind)?));
            next = memory.pointer(next, table.frame_previous)?;
        }
        memory.charge(size_of_val(&*listed) as u64)?;
        if thread.is_running {
            let newest_on_native_stack = listed.iter().find(|(_, kind)| *kind != table.kind_interpreted);
            self.add_unlisted(stack, native, newest_on_native_stack.map_or(u64::MAX, |frame| frame.0))?;
        }
        let mut locks = self.listed_locks(thread)?;
        for (frame, kind) in listed {
            let locals = memory.pointer(frame, table.frame_locals)?;
            if stack.is_full() || kind == table.kind_arguments {
                continue;
            } else if kind == table.kind_anchor {
                self.add_anchored(stack, locals)?;
                continue;
            }
            ensure(kind == table.kind_interpreted || kind == table.kind_native, "a frame is of no known kind")?;
            let (method, monitors) = (self.method(memory.u32(frame, table.frame_method)?)?, locks.remove(&frame));
            let monitors = monitors.unwrap_or_default();
            let mut found =
                Frame { method, line: None, monitors, tier: Tier::Native, slots: 0..0, position: Some(frame) };
            if kind == table.kind_interpreted {
                // The interpreter keeps its place in a register, and stores it only when it calls out.
                let in_loop = native.first().is_some_and(|top| top.function == Some(table.interpreter));
                let saved = [memory.u64(frame, table.frame_pc)?];
                let registers = thread.registers().filter(|_| stack.frames.is_empty() && in_loop);
                found.line = self.interpreted_line(&found.method, registers.map_or(&saved, |all| all.general()))?;
                found.tier = Tier::Interpreted { ends_run: memory.u8(frame, table.frame_advance)? == 0 };
                (found.slots, found.position) = (locals..memory.u64(frame, table.frame_sp)?.max(frame), None);
            }
            stack.push(self, found)?;
        }
        Ok(())
    }

    /// The line, if those of `candidates` that point into the method's cells agree on one.
    fn interpreted_line(&self, method: &Method, candidates: &[u64]) -> Result<Option<u16>> {
        let cells = self.memory.u64(method.address, self.table.method_cells)?;
        let Some(lines) = self.lines(method)? else { return Ok(None) };
        let mut found = candidates.iter().filter_map(|pc| lines.at(pc.wrapping_sub(cells) / CELL_BYTES));
        Ok(found.next().filter(|first| found.all(|line| line == *first)))
    }

    /// The compiled frames below `limit` on the native stack.
    fn add_unlisted(&self, stack: &mut Stack, native: &[NativeFrame], limit: u64) -> Result<()> {
        for frame in native.iter().take_while(|frame| frame.stack_pointer < limit) {
            if let Some(code) = self.code_at(frame.pc)? {
                self.add_compiled(
                    stack,
                    code,
                    frame.pc,
                    !frame.is_interrupted,
                    frame.stack_pointer..frame.frame_pointer,
                )?;
            }
        }
        Ok(())
    }

    /// The run of compiled frames that called the stub whose record this is.
    fn add_anchored(&self, stack: &mut Stack, mut record: u64) -> Result<()> {
        while !stack.is_full() {
            let (caller, return_address) = (self.memory.u64(record, 0)?, self.memory.u64(record, 8)?);
            let Some(code) = self.code_at(return_address)? else { break };
            self.add_compiled(stack, code, return_address, true, record + RECORD_BYTES..caller)?;
            record = caller;
        }
        Ok(())
    }

    /// The objects that each listed frame has locked, newest first.
    fn listed_locks(&self, thread: &Thread) -> Result<HashMap<u64, Vec<u64>>> {
        let (memory, table) = (&self.memory, &self.table);
        let (first, count) = self.vector(thread.address, table.thread_locks, MAX_LOCKS)?;
        memory.charge(count * table.held_size)?;
        let mut locks: HashMap<u64, Vec<u64>> = HashMap::new();
        for lock in (0..count).rev().map(|index| first + index * table.held_size) {
            locks.entry(memory.u64(lock, table.held_frame)?).or_default().push(memory.u64(lock, table.held_object)?);
        }
        Ok(locks)
    }
}

//! Timing a method's callees, at no cost to any other method.
//!
//! In the twin of a traced method, each call and the instruction after it stay undecoded. The dispatch loop therefore
//! leaves them to [`decode`](super::decode) every time, which starts and stops the clock.

use super::cell::{Cell, NULL_SEEN, Op};
use crate::Method;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use vmd_classfile::Code;
use vmd_classfile::opcode::{CHECKCAST, INSTANCEOF, INVOKEDYNAMIC, INVOKEINTERFACE, INVOKEVIRTUAL};

/// A cast that has not seen null would write its cell when it does.
const TIMED: Cell = Cell((NULL_SEEN | 2) << 8 | Op::Unsettled as u32);

pub(super) fn is_timed(cell: Cell) -> bool {
    cell.0 == TIMED.0
}

pub(super) fn is_call(opcode: u8) -> bool {
    (INVOKEVIRTUAL..=INVOKEDYNAMIC).contains(&opcode)
}

/// Marks the cells of a body that has not run yet.
pub(crate) fn start_timing(code: &Code, cells: &[AtomicU32]) {
    let calls = code.instructions().filter(|instruction| is_call(instruction.opcode));
    let marked = calls.flat_map(|call| [call.bci, call.next_bci()]).filter_map(|bci| cells.get(bci));
    marked.for_each(|cell| cell.store(TIMED.0, Relaxed));
}

/// Makes a twin an ordinary method, so that a frame of it which goes on for long can be compiled. The world is stopped.
pub(crate) fn stop_timing(twin: &Method) {
    twin.times_callees.store(false, Relaxed);
    let Some(body) = twin.existing_body() else { return };
    for instruction in body.code.instructions().filter(|at| is_timed(Cell(body.cells[at.bci].load(Relaxed)))) {
        // These remember classes, which may have been unloaded since.
        let has_profile = matches!(instruction.opcode, INVOKEVIRTUAL | INVOKEINTERFACE | CHECKCAST | INSTANCEOF);
        body.cells[instruction.bci..][..if has_profile { 3 } else { 1 }].iter().for_each(|cell| cell.store(0, Relaxed));
    }
}

//! Rewrites a method that uses `jsr` and `ret` into an equivalent one that does not.
//!
//! 1. `expand` copies each reachable block once for every chain of calls that it can still return through.
//! 2. `emit` lays the copies out. A `jsr` becomes `aconst_null; goto`, and a `ret` becomes a `goto`.
//!
//! The verifier checks the result, which is also what runs, so type safety does not rest on this module.

mod emit;
mod expand;

use crate::attributes::{Attributes, Table};
use crate::code::Code;
use crate::error::{ErrorKind, FormatError};
use crate::opcode::{JSR, JSR_W, RET};
use crate::pool::ConstantPool;

pub fn uses_subroutines(code: &Code<'_>) -> bool {
    code.instructions().any(|instruction| matches!(instruction.opcode, JSR | JSR_W | RET))
}

/// A method's code with its subroutines inlined.
#[derive(Clone, Debug)]
pub struct Inlined {
    max_stack: u16,
    max_locals: u16,
    bytes: Vec<u8>,
    handlers: Vec<u8>,
    /// For each new byte, the bci of the instruction that it came from.
    origins: Vec<u16>,
}

impl Inlined {
    /// The new code. It has no attributes: look lines and names up in the old code, at `original_bci`.
    pub fn code(&self) -> Code<'_> {
        Code {
            max_stack: self.max_stack,
            max_locals: self.max_locals,
            bytes: &self.bytes,
            handlers: Table::new(&self.handlers),
            attributes: Attributes::default(),
        }
    }

    pub fn original_bci(&self, bci: usize) -> usize {
        self.origins.get(bci).map_or(0, |&origin| origin.into())
    }
}

/// Fails with a `VerifyError` if the subroutines are ill-formed, or if the result would pass the limits of a method:
/// 65,535 bytes and as many handlers.
pub fn inline(pool: &ConstantPool<'_>, code: &Code<'_>) -> Result<Inlined, FormatError> {
    let inlined = expand::expand(pool, code).and_then(|expansion| emit::emit(code, &expansion));
    inlined.map_err(|problem| FormatError::new(ErrorKind::Verify, problem))
}

const TOO_LARGE: &str = "Method is too large to run once its subroutines are inlined";
const MAX_CODE_LENGTH: usize = u16::MAX as usize;

//! Turns a frame of compiled code into the Java frames that it stands for.

use std::ops::Range;

use crate::stacks::{Frame, Stack, Tier};
use crate::{Result, Vm, ensure};

const MAX_TABLE: u64 = 1 << 26;

impl Vm {
    pub(crate) fn code_cache(&self) -> Result<Range<u64>> {
        Ok(self.memory.pointer(self.table.code_cache, 0)?..self.memory.pointer(self.table.code_cache, 8)?)
    }

    /// The record of the compiled code that holds `pc`.
    pub(crate) fn code_at(&self, pc: u64) -> Result<Option<u64>> {
        let cache = self.code_cache()?;
        if !cache.contains(&pc) {
            return Ok(None);
        }
        let owners = self.memory.pointer(self.table.code_cache, 16)?;
        let code = self.memory.pointer(owners, (pc - cache.start) / self.table.code_granule * 8)?;
        Ok(Some(code).filter(|code| *code != 0))
    }

    /// The address of an item in one of the code's tables.
    fn item(&self, code: u64, list: u64, index: u64, size: u64) -> Result<u64> {
        let (first, count) = self.vector(code, list, MAX_TABLE)?;
        ensure(index < count, "compiled code names an entry that it lacks").map(|()| first + index * size)
    }

    /// The last item of a table in the order of offsets whose own is at most `offset`, and that offset.
    fn last_up_to(&self, code: u64, [list, size, key]: [u64; 3], offset: u64) -> Result<Option<(u64, u64)>> {
        let (first, count) = self.vector(code, list, MAX_TABLE)?;
        let (mut low, mut high, mut last) = (0, count, None);
        while low < high {
            let middle = low.midpoint(high);
            match self.memory.u32(first + middle * size, key)? {
                found if found <= offset => (low, last) = (middle + 1, Some((first + middle * size, found))),
                _ => high = middle,
            }
        }
        Ok(last)
    }

    /// Adds the methods of a frame that is in no call, innermost first. Their locks are not known.
    fn add_running(&self, stack: &mut Stack, code: u64, offset: u64, slots: Range<u64>) -> Result<()> {
        let (memory, table, position) = (&self.memory, &self.table, Some(slots.start));
        let positions = [table.code_positions, table.position_size, table.position_offset];
        let (mut inlining, mut bci) = match self.last_up_to(code, positions, offset)? {
            Some((at, _)) => (memory.u16(at, table.position_inlining)?, memory.u16(at, table.position_bci)?),
            None => (0, 0),
        };
        let mut push = |method, bci, tier, slots| {
            let method = self.method(method)?;
            let line = self.lines(&method)?.and_then(|lines| lines.at(bci));
            stack.push(self, Frame { method, line, monitors: Vec::new(), tier, slots, position })
        };
        while inlining != 0 {
            let inlined = self.item(code, table.code_inlinings, inlining - 1, table.inlining_size)?;
            push(memory.pointer(inlined, table.inlining_method)?, bci, Tier::Inlined, 0..0)?;
            let caller = memory.u16(inlined, table.inlining_caller)?;
            ensure(caller < inlining, "a method is inlined in a later one")?;
            (inlining, bci) = (caller, memory.u16(inlined, table.inlining_bci)?);
        }
        push(memory.pointer(code, table.code_method)?, bci, Tier::Compiled, slots)
    }

    /// Adds the methods of one frame, innermost first. `is_call` if a call returns to `pc`.
    pub(crate) fn add_compiled(
        &self,
        stack: &mut Stack,
        code: u64,
        pc: u64,
        is_call: bool,
        slots: Range<u64>,
    ) -> Result<()> {
        let (memory, table, position) = (&self.memory, &self.table, Some(slots.start));
        let offset = pc.wrapping_sub(memory.u64(code, table.code_start)?);
        let site = self.last_up_to(code, [table.code_sites, table.site_size, table.site_return], offset)?;
        let Some((site, _)) = site.filter(|(_, returns_to)| is_call && *returns_to == offset) else {
            return self.add_running(stack, code, offset.saturating_sub(is_call.into()), slots);
        };
        let mut source = memory.u32(site, table.site_first_source)? + memory.u8(site, table.site_operands)?;
        let mut next = Some(memory.u32(site, table.site_scope)?);
        while let Some(index) = next.filter(|_| !stack.is_full()) {
            let scope = self.item(code, table.code_scopes, index, table.scope_size)?;
            let has_caller = memory.u32(scope, table.scope_caller + table.option_is_some)? != 0;
            next = has_caller.then(|| memory.u32(scope, table.scope_caller + table.option_value)).transpose()?;
            let first_lock = source + memory.u16(scope, table.scope_locals)? + memory.u16(scope, table.scope_stack)?;
            source = first_lock + memory.u16(scope, table.scope_locks)?;
            let monitors = (first_lock..source).rev().map(|lock| self.locked_object(code, lock, slots.start));
            let monitors = monitors.filter_map(Result::transpose).collect::<Result<_>>()?;
            let (method, bci) =
                (self.method(memory.pointer(scope, table.scope_method)?)?, memory.u16(scope, table.scope_bci)?);
            let line = self.lines(&method)?.and_then(|lines| lines.at(bci));
            let (tier, slots) = if has_caller { (Tier::Inlined, 0..0) } else { (Tier::Compiled, slots.clone()) };
            stack.push(self, Frame { method, line, monitors, tier, slots, position })?;
        }
        Ok(())
    }

    /// `None` for an object that the compiler removed.
    fn locked_object(&self, code: u64, index: u64, stack_pointer: u64) -> Result<Option<u64>> {
        let (memory, table) = (&self.memory, &self.table);
        let source = self.item(code, table.code_sources, index, table.source_size)?;
        let (tag, operand) = (memory.u32(source, 0)?, memory.u32(source, table.source_operand)?);
        if tag == table.source_is_slot {
            memory.u64(stack_pointer, operand).map(Some)
        } else if tag == table.source_is_root {
            memory.u64(memory.u64(self.item(code, table.code_words, operand, 8)?, 0)?, 0).map(Some)
        } else {
            Ok(None)
        }
    }
}

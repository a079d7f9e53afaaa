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

    fn site(&self, code: u64, return_address: u64) -> Result<Option<u64>> {
        let (memory, table) = (&self.memory, &self.table);
        let wanted = return_address.wrapping_sub(memory.u64(code, table.code_start)?);
        let (first, count) = self.vector(code, table.code_sites, MAX_TABLE)?;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            let site = first + middle * table.site_size;
            match memory.u32(site, table.site_return)?.cmp(&wanted) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Ok(Some(site)),
            }
        }
        Ok(None)
    }

    /// Adds the methods of one frame, innermost first. Only a call says which are inlined there, on what line and with
    /// which locks; anywhere else just the outermost is known.
    pub(crate) fn add_compiled(
        &self,
        stack: &mut Stack,
        code: u64,
        call: Option<u64>,
        slots: Range<u64>,
    ) -> Result<()> {
        let (memory, table, position) = (&self.memory, &self.table, Some(slots.start));
        let Some(site) = call.map_or(Ok(None), |return_address| self.site(code, return_address))? else {
            let method = self.method(memory.pointer(code, table.code_method)?)?;
            return stack
                .push(self, Frame { method, line: None, monitors: Vec::new(), tier: Tier::Compiled, slots, position });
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

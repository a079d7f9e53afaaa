//! The table that the engine exports as the symbol `VMD_POSTMORTEM`.
//!
//! ```text
//! table   | magic (16) | version (8) | count (8) | address of the entries (8) |
//! entry   | name, padded with zeros (32) | value (8) |
//! ```
//!
//! The magic and the version stay in place in every release. Entries that a reader does not know are ignored.

use std::collections::HashMap;

use crate::libraries::Elf;
use crate::memory::Memory;
use crate::{Error, Result, ensure};

pub(crate) const VERSION: u64 = 1;
const SYMBOL: &str = "VMD_POSTMORTEM";
const MAGIC: &[u8] = b"vmd-postmortem\0\0";
const NAME_BYTES: u64 = 32;
const ENTRY_BYTES: u64 = NAME_BYTES + 8;
const MAX_ENTRIES: u64 = 4096;
/// The core files of earlier releases lack these, which then count as 0.
const LATER_ENTRIES: [&str; 1] = ["heap_regions"];

macro_rules! table {
    (addresses: $($address:ident)*; small: $($small:ident)*;) => {
        /// `x_y` is the offset of `y` in an `x`, unless it is an address, a size, a count or the value of a tag.
        pub(crate) struct Table {
            $(pub $address: u64,)*
            $(pub $small: u64,)*
        }

        impl Table {
            fn from_entries(get: impl Fn(&str, u64) -> Result<u64>) -> Result<Self> {
                Ok(Self {
                    $($address: get(stringify!($address), 1 << 56)?,)*
                    $($small: get(stringify!($small), 1 << 28)?,)*
                })
            }
        }
    };
}

table! {
    addresses:
        threads classes flags globals global_count interpreter code_cache
        heap_spaces heap_collecting heap_filler heap_unswept_start heap_unswept_end heap_marks heap_regions;
    small:
        vec_data vec_length slice_data slice_length option_is_some option_value
        reference_size narrow_shift object_lock object_class array_length array_data mirror_size heap_space_count
        lock_inflated lock_owner_shift monitor_owner
        class_name class_super class_fields class_file class_block_size class_is_permanent class_mirror
        class_instance_size
        field_size field_name field_descriptor field_offset field_access field_is_injected
        method_class method_name method_descriptor method_access method_index method_cells method_body body_rewritten
        method_file file_bytes
        thread_poll_word thread_is_safe thread_lock_word thread_top_frame thread_object thread_waiting_on thread_status
        thread_os_id thread_system_name thread_locks thread_buffer_top thread_buffer_end buffer_reserve
        thread_handles_top thread_handles_end thread_handles_size
        held_size held_object held_frame
        frame_previous frame_method frame_kind frame_advance frame_pc frame_sp frame_locals
        kind_interpreted kind_native kind_arguments kind_anchor
        code_granule code_method code_start code_sites code_scopes code_sources code_words
        code_frame_start code_positions code_inlinings position_size position_offset position_inlining position_bci
        inlining_size inlining_method inlining_caller inlining_bci
        site_size site_return site_scope site_first_source site_operands
        scope_size scope_method scope_caller scope_bci scope_locals scope_stack scope_locks
        source_size source_operand source_is_root source_is_slot
        flag_count flag_name flag_kind flag_bits flag_text flag_origin
        flag_is_default flag_is_bool flag_is_signed flag_is_double flag_is_text;
}

impl Table {
    pub fn find(memory: &Memory) -> Result<Self> {
        let locate = || {
            let mut executable = Elf::open(&memory.image.executable)?;
            Some(executable.exported(SYMBOL)?.wrapping_add(memory.image.entry).wrapping_sub(executable.entry()))
        };
        let table = locate().ok_or_else(|| Error::Unusable(format!("this vmd-java does not export {SYMBOL}")))?;
        ensure(memory.bytes(table, MAGIC.len() as u64)? == MAGIC, "its table is not where the executable says")?;
        let (version, count) = (memory.u64(table, 16)?, memory.u64(table, 24)?);
        if version != VERSION {
            return Err(Error::Version(version));
        } else if count == 0 {
            return Err(Error::Unusable("the VM had not started yet".to_owned()));
        }
        ensure(count <= MAX_ENTRIES, "its table is too long")?;
        let (first, mut entries) = (memory.pointer(table, 32)?, HashMap::new());
        for entry in (0..count).map(|index| first + index * ENTRY_BYTES) {
            let mut name = memory.bytes(entry, NAME_BYTES)?;
            name.retain(|byte| *byte != 0);
            entries.insert(name, memory.u64(entry, NAME_BYTES)?);
        }
        let table = Self::from_entries(|name, limit| {
            let value = entries.get(name.as_bytes()).copied().or(LATER_ENTRIES.contains(&name).then_some(0));
            let value = value.filter(|value| *value < limit);
            value.ok_or_else(|| Error::Unusable(format!("the VM's table has no usable entry {name}")))
        })?;
        let shifts_fit = table.narrow_shift < 8 && table.lock_owner_shift < 32;
        ensure(matches!(table.reference_size, 4 | 8) && shifts_fit && table.code_granule > 0, "its table is absurd")?;
        Ok(table)
    }
}

//! The VM's thread records.

use std::ops::Range;

use crate::memory::{OsThread, Registers};
use crate::{Result, Vm};

const MAX_THREADS: u64 = 1 << 20;

pub(crate) struct Thread<'a> {
    pub address: u64,
    /// What lock words call it.
    pub id: u64,
    pub os_id: u32,
    pub os: Option<&'a OsThread>,
    /// Its `java.lang.Thread`; 0 for the VM's own threads.
    pub object: u64,
    /// As in `java.lang.Thread.threadStatus`.
    pub status: u64,
    /// It is neither blocked nor in native code, so its newest frames may not be listed yet.
    pub is_running: bool,
    /// The part of its allocation buffer that holds no objects yet.
    pub unused: Range<u64>,
}

impl Thread<'_> {
    pub fn registers(&self) -> Option<&Registers> {
        self.os?.registers.as_ref()
    }
}

impl Vm {
    /// Oldest first.
    pub(crate) fn threads(&self) -> Result<Vec<Thread<'_>>> {
        let (memory, table) = (&self.memory, &self.table);
        let (list, count) = self.vector(table.threads, 0, MAX_THREADS)?;
        let thread = |index: u64| {
            let address = memory.pointer(list, 8 * index)?;
            let os_id = memory.u32(address, table.thread_os_id)? as u32;
            let top = memory.pointer(address, table.thread_buffer_top)?;
            Ok(Thread {
                address,
                id: memory.u32(address, table.thread_lock_word)? >> table.lock_owner_shift,
                os_id,
                os: memory.image.threads.get(&os_id),
                object: memory.pointer(address, table.thread_object)?,
                status: memory.u32(address, table.thread_status)?,
                is_running: memory.u32(address, table.thread_poll_word)? & table.thread_is_safe == 0,
                unused: top..memory.pointer(address, table.thread_buffer_end)? + table.buffer_reserve,
            })
        };
        (0..count).map(thread).collect()
    }
}

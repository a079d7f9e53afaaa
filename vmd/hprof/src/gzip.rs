//! The compression of `jmap -dump:gz=N`: one gzip member per megabyte, so that a reader can seek.

use std::io::{Result, Write};

use flate2::{Compression, GzBuilder};

const BLOCK_SIZE: usize = 1 << 20;

/// Compresses what is written to it. The last block is written by `flush`.
pub struct BlockGzip<W> {
    out: W,
    level: Compression,
    block: Vec<u8>,
    started: bool,
}

impl<W: Write> BlockGzip<W> {
    /// `level` runs from 1, the fastest, to 9.
    pub fn new(out: W, level: u32) -> Self {
        BlockGzip { out, level: Compression::new(level), block: Vec::with_capacity(BLOCK_SIZE), started: false }
    }

    fn write_block(&mut self) -> Result<()> {
        let mut header = GzBuilder::new();
        if !std::mem::replace(&mut self.started, true) {
            header = header.comment(format!("HPROF BLOCKSIZE={BLOCK_SIZE}"));
        }
        let mut member = header.write(&mut self.out, self.level);
        member.write_all(&self.block)?;
        self.block.clear();
        member.finish().map(drop)
    }
}

impl<W: Write> Write for BlockGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.block.len() == BLOCK_SIZE {
            self.write_block()?;
        }
        let taken = bytes.len().min(BLOCK_SIZE - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.write_block()?;
        }
        self.out.flush()
    }
}

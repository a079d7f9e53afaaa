//! Splits a pass between two threads: one parses records, and the other does the lookups and scattered writes. In a loop
//! that does nothing else, their cache misses also overlap.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::{io, mem, thread};

use crate::Result;

const BATCH: usize = 8192;
const BATCHES_IN_FLIGHT: usize = 8;

pub(crate) struct Pipe<T> {
    batch: Vec<T>,
    sender: SyncSender<Vec<T>>,
    is_open: bool,
}

impl<T> Pipe<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.batch.push(item);
        if self.batch.len() == BATCH {
            self.flush();
        }
    }

    #[cold]
    fn flush(&mut self) {
        self.is_open = self.sender.send(mem::replace(&mut self.batch, Vec::with_capacity(BATCH))).is_ok();
    }

    /// Fails once the consumer has.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_open { Ok(()) } else { Err(io::Error::from(io::ErrorKind::BrokenPipe).into()) }
    }
}

/// Gives `consume` all that `produce` pushes, in order. If both fail, the error is the consumer's.
pub(crate) fn run<T: Send, R>(
    produce: impl FnOnce(&mut Pipe<T>) -> Result<R>,
    mut consume: impl FnMut(Vec<T>) -> Result<()> + Send,
) -> Result<R> {
    let (sender, batches) = sync_channel(BATCHES_IN_FLIGHT);
    thread::scope(|scope| {
        let consumer = scope.spawn(move || batches.into_iter().try_for_each(&mut consume));
        let mut pipe = Pipe { batch: Vec::new(), sender, is_open: true };
        let produced = produce(&mut pipe);
        pipe.flush();
        drop(pipe);
        consumer.join().expect("a consumer does not panic").and(produced)
    })
}

#[test]
fn a_consumer_that_fails_stops_the_producer_and_gives_the_reason() {
    let endless = |pipe: &mut Pipe<u8>| -> Result<()> {
        loop {
            pipe.push(1);
            pipe.check()?;
        }
    };
    let error = run(endless, |_| Err(io::Error::other("too many").into())).unwrap_err();
    assert!(error.to_string().contains("too many"), "{error}");
}

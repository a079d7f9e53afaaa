//! The clocks as Java counts them.

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// Seconds and nanoseconds.
#[inline]
fn read(clock: libc::clockid_t) -> (i64, i64) {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec, time.tv_nsec)
}

pub fn nano_time() -> i64 {
    let (seconds, nanos) = read(libc::CLOCK_MONOTONIC);
    seconds * NANOS_PER_SECOND + nanos
}

pub fn current_time_millis() -> i64 {
    let (seconds, nanos) = read(libc::CLOCK_REALTIME);
    seconds * 1000 + nanos / 1_000_000
}

/// The nanoseconds since a time in seconds from the epoch; -1 if that is 2^32 seconds or more away.
pub fn nanos_since(epoch_seconds: i64) -> i64 {
    let (seconds, nanos) = read(libc::CLOCK_REALTIME);
    let difference = seconds.saturating_sub(epoch_seconds);
    if difference.unsigned_abs() >= 1 << 32 { -1 } else { difference * NANOS_PER_SECOND + nanos }
}

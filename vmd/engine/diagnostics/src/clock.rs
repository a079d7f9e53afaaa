//! The VM's start time, and dates as logs write them.

use std::ffi::CStr;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

static START: LazyLock<(Instant, SystemTime)> = LazyLock::new(|| (Instant::now(), SystemTime::now()));

/// Fixes the moment that uptime counts from.
pub fn start() {
    LazyLock::force(&START);
}

pub fn uptime() -> Duration {
    START.0.elapsed()
}

pub fn uptime_at(moment: Instant) -> Duration {
    moment.saturating_duration_since(START.0)
}

pub fn start_time() -> SystemTime {
    START.1
}

pub fn epoch_millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

#[derive(Clone, Copy)]
pub enum Zone {
    Local,
    Utc,
}

/// Formats a time by `strftime`'s rules.
pub fn format(time: SystemTime, zone: Zone, pattern: &CStr) -> String {
    let seconds = epoch_millis(time) / 1000;
    let mut text = [0u8; 64];
    // SAFETY: a zeroed `tm` is valid, and `strftime` is told the buffer's size.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        match zone {
            Zone::Local => libc::localtime_r(&seconds, &mut parts),
            Zone::Utc => libc::gmtime_r(&seconds, &mut parts),
        };
        libc::strftime(text.as_mut_ptr().cast(), text.len(), pattern.as_ptr(), &parts)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}

/// Such as `2024-03-01T15:32:00.198+0100`.
pub fn iso_8601(time: SystemTime, zone: Zone) -> String {
    format(time, zone, c"%Y-%m-%dT%H:%M:%S.#%z").replace('#', &format!("{:03}", epoch_millis(time) % 1000))
}

//! Processes named so that a reused pid is never mistaken for them.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

static BOOT_ID: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned());

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Clock ticks between the boot and its start.
    pub start_ticks: u64,
    pub boot_id: String,
}

struct Stat {
    process: Process,
    parent: u32,
    session: u32,
}

/// `None` for a process that has ended, reaped or not.
fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    // The second field is the name in brackets, which may hold anything.
    let after_name: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| after_name.get(number - 3).copied();
    // The first thread of a process can be a zombie while others run.
    if matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1") {
        return None;
    }
    let process = Process { pid, start_ticks: field(22)?.parse().ok()?, boot_id: BOOT_ID.clone() };
    Some(Stat { process, parent: field(4)?.parse().ok()?, session: field(6)?.parse().ok()? })
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        Some(stat(pid)?.process)
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).as_ref() == Some(self)
    }

    /// Does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        // SAFETY: pidfd_open takes two integers and touches no memory.
        let handle = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid, 0) })
            // SAFETY: the descriptor is new, so nothing else owns it.
            .map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) });
        // Checked after opening, so that the handle is known to be this process's.
        if !self.is_alive() {
            return;
        }
        match handle {
            // SAFETY: the descriptor is open, and a null siginfo is allowed.
            Ok(handle) => unsafe {
                libc::syscall(libc::SYS_pidfd_send_signal, handle.as_raw_fd(), signal as i32, 0usize, 0);
            },
            // Linux before 5.3.
            Err(_) => drop(kill(Pid::from_raw(self.pid.cast_signed()), signal)),
        }
    }
}

/// This process's descendants, and the members of `session` with theirs.
pub fn dependants(session: u32) -> Vec<Process> {
    let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
    let mut found = Vec::new();
    let entries = fs::read_dir("/proc").into_iter().flatten();
    for stat in entries.filter_map(|entry| stat(entry.ok()?.file_name().to_str()?.parse().ok()?)) {
        if stat.parent == std::process::id() || stat.session == session {
            found.push(stat.process);
        } else {
            children.entry(stat.parent).or_default().push(stat.process);
        }
    }
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Leaves the caller's session, and keeps whatever the caller left open from reaching any program that we run.
/// Safe between fork and exec.
pub fn detach() -> std::io::Result<()> {
    // SAFETY: this only sets a flag on descriptors. Linux before 5.11 refuses, and they stay as they are.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    nix::unistd::setsid()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pid_with_another_start_time_is_another_process() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let process = Process::find(child.id()).unwrap();
        let earlier = Process { start_ticks: process.start_ticks - 1, ..process.clone() };
        let before_reboot = Process { boot_id: "other".into(), ..process.clone() };
        for stranger in [earlier, before_reboot] {
            assert!(!stranger.is_alive());
            stranger.signal(Signal::SIGKILL);
        }
        process.signal(Signal::SIGTERM);
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(libc::SIGTERM));
        assert!(!process.is_alive());
    }
}

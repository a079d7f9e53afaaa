//! Version 1 of HotSpot's attach protocol.
//!
//! 1. Connect to `/tmp/.java_pid<pid>`. If that works, no signal is needed.
//! 2. Otherwise wait until the VM has started, create `/tmp/.attach_pid<pid>`, send SIGQUIT and watch for the socket.
//! 3. Send one command. The reply is a status, a newline and text up to the end of the stream.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::Weak;
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use crate::counters::{self, CounterFile};
use crate::error::{Context, Error, Result};
use crate::process::{Process, descriptor_path};

/// The longest reply that a VM may send.
pub const MAX_REPLY_BYTES: usize = 128 << 20;
/// HotSpot drops the connection at a longer argument.
const MAX_ARGUMENT_BYTES: usize = 1024;
/// For each of: finishing start-up, opening the socket, taking the request.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a wait looks at the process and the caller.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// How long a VM may work on a command that it has taken.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    /// The work is small, so a long silence means that the VM cannot reach a safepoint.
    Brief = 10,
    /// The work grows with the heap.
    Long = 3600,
}

/// A VM, and the request on whose behalf we talk to it.
pub(crate) struct Target {
    pub process: Process,
    /// Dies when the caller goes away.
    pub request: Weak<()>,
}

impl Target {
    pub fn check_wanted(&self) -> Result<()> {
        if self.request.strong_count() == 0 { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Sleeps, unless the caller goes away.
    pub fn pause(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check_wanted()?;
            thread::sleep(left.min(WATCH_INTERVAL));
        }
        self.check_wanted()
    }

    pub fn jcmd(&self, line: &str, patience: Patience) -> Result<Vec<u8>> {
        self.execute("jcmd", [line, "", ""], patience)
    }

    /// Runs one command and returns its text.
    pub fn execute(&self, command: &str, arguments: [&str; 3], patience: Patience) -> Result<Vec<u8>> {
        self.receive(self.send(command, arguments, &[])?, patience)
    }

    /// Only our engine has commands that take a `payload`.
    pub fn send(&self, command: &str, arguments: [&str; 3], payload: &[u8]) -> Result<UnixStream> {
        let pid = self.process.pid;
        if arguments.iter().any(|argument| argument.len() > MAX_ARGUMENT_BYTES || argument.contains('\0')) {
            return Err(Error::Invalid(format!(
                "a VM takes at most {MAX_ARGUMENT_BYTES} bytes in an argument, and no NUL"
            )));
        }
        let mut stream = self.attach()?;
        let request = format!("1\0{command}\0{}\0", arguments.join("\0"));
        let mut write = || {
            stream.set_write_timeout(Some(STEP_TIMEOUT))?;
            stream.write_all(&[request.as_bytes(), payload].concat())
        };
        write().cannot(|| format!("send a command to {pid}"))?;
        Ok(stream)
    }

    /// The text of the reply to what was sent.
    pub fn receive(&self, mut stream: UnixStream, patience: Patience) -> Result<Vec<u8>> {
        let pid = self.process.pid;
        let mut reply = self.read_reply(&mut stream, Duration::from_secs(patience as u64))?;
        let status_end = reply.iter().position(|byte| *byte == b'\n').ok_or(Error::NoAnswer(pid))?;
        let status: Vec<u8> = reply.drain(..=status_end).collect();
        match (status.trim_ascii(), reply.trim_ascii()) {
            (b"0", _) => Ok(reply),
            (status, b"") => Err(Error::Refused(format!("{pid} failed with status {}", status.escape_ascii()))),
            (_, message) => Err(Error::Refused(String::from_utf8_lossy(message).into_owned())),
        }
    }

    fn read_reply(&self, stream: &mut UnixStream, patience: Duration) -> Result<Vec<u8>> {
        let pid = self.process.pid;
        let started = Instant::now();
        let mut was_stopped = false;
        let (mut reply, mut buffer) = (Vec::new(), [0; 16 << 10]);
        loop {
            match stream.read(&mut buffer) {
                Ok(0) => return Ok(reply),
                Ok(length) if reply.len() + length > MAX_REPLY_BYTES => {
                    return Err(Error::Limit(format!("the reply of {pid} exceeds {} MiB", MAX_REPLY_BYTES >> 20)));
                }
                Ok(length) => reply.extend_from_slice(&buffer[..length]),
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    // Seen once, a stop may be a profiler's brief one.
                    let stopped = self.process.status()?.is_stopped();
                    if stopped && was_stopped {
                        return Err(Error::Stopped(pid));
                    }
                    was_stopped = stopped;
                    if started.elapsed() > STEP_TIMEOUT && has_unread_output(stream) {
                        return Err(self.silent("did not take the command", STEP_TIMEOUT));
                    }
                }
                Err(_) => return Err(Error::NoAnswer(pid)),
            }
            self.check_wanted()?;
            if started.elapsed() > patience {
                return Err(self.silent("did not answer", patience));
            }
        }
    }

    fn silent(&self, what: &'static str, timeout: Duration) -> Error {
        Error::Silent { pid: self.process.pid, what, seconds: timeout.as_secs() }
    }

    fn attach(&self) -> Result<UnixStream> {
        let process = &self.process;
        let pid = process.pid;
        if process.status()?.is_stopped() {
            return Err(Error::Stopped(pid));
        }
        let tmp = process
            .open_inside("/tmp", OFlag::O_PATH | OFlag::O_DIRECTORY)
            .cannot(|| format!("open the /tmp of {pid}"))?;
        if let Some(stream) = self.connect(&tmp)? {
            return Ok(stream);
        }
        let mut trigger = None;
        let mut started = false;
        // Whoever holds the trigger's lock sends the one signal. A second would print a thread dump on the VM's output.
        let mut step = || {
            let holding = match trigger {
                None if started => Trigger::take(process, &tmp)?,
                _ => None,
            };
            let stream = self.connect(&tmp)?;
            if stream.is_none() && holding.is_some() {
                process.handle.send_quit().cannot(|| format!("signal {pid}"))?;
                trigger = holding;
            } else if stream.is_none() && !started {
                started = self.is_ready_for_signal()?;
            }
            Ok(stream)
        };
        match self.wait_for(&mut step)? {
            Some(stream) => Ok(stream),
            None if started => Err(self.silent("did not open its attach socket", STEP_TIMEOUT)),
            None => Err(Error::Starting(pid)),
        }
    }

    /// Polls, at first in steps well under a millisecond, since that is all that a healthy VM needs.
    fn wait_for<T>(&self, mut step: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        let started = Instant::now();
        while started.elapsed() < STEP_TIMEOUT {
            if let Some(found) = step()? {
                return Ok(Some(found));
            }
            self.check_wanted()?;
            if self.process.handle.has_exited() {
                return Err(Error::NoProcess(self.process.pid));
            }
            thread::sleep((started.elapsed() / 8).max(Duration::from_micros(100)).min(WATCH_INTERVAL));
        }
        Ok(None)
    }

    /// Whether SIGQUIT would now open the socket; an error if it never will.
    fn is_ready_for_signal(&self) -> Result<bool> {
        let process = &self.process;
        let mappings = process.mappings()?;
        let young = process.may_be_starting(&mappings);
        if !process.is_jvm(&mappings) {
            return if young { Ok(false) } else { Err(process.not_java()) };
        }
        let published = mappings.counters.and_then(|mapping| {
            let read = |snapshot: &vmd_perfdata::Snapshot<'_>| (snapshot.accessible, counters::allows_attach(snapshot));
            CounterFile::open_mapping(process, &mapping).ok()?.with_snapshot(read).ok()
        });
        let (started, allowed) = match published {
            Some(state) => state,
            None => {
                let options = [process.strings("cmdline"), process.strings("environ")].concat();
                let disabled = options.iter().any(|option| option.contains("-XX:+DisableAttachMechanism"));
                (!young || self.has_signal_thread()?, !disabled)
            }
        };
        match (allowed, started, process.status()?.catches_quit()) {
            (false, ..) => Err(Error::AttachDisabled(process.pid)),
            (_, true, true) => Ok(true),
            (_, true, false) if !young => Err(Error::WouldDie(process.pid)),
            _ => Ok(false),
        }
    }

    fn has_signal_thread(&self) -> Result<bool> {
        let name = |directory: &std::path::Path| fs::read(directory.join("comm")).unwrap_or_default();
        Ok(self.process.threads()?.iter().any(|(_, directory)| name(directory).starts_with(b"Signal Dispatch")))
    }

    /// `None` when there is no socket, or only one that an earlier process left.
    fn connect(&self, tmp: &OwnedFd) -> Result<Option<UnixStream>> {
        let Process { pid, inner_pid, owner, .. } = &self.process;
        let connect = || {
            let file = owner.open(tmp.as_fd(), format!(".java_pid{inner_pid}"), OFlag::O_PATH)?;
            let address = UnixAddr::new(&descriptor_path(&file))?;
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let stream = UnixStream::from(socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?);
            owner.run(|| socket::connect(stream.as_raw_fd(), &address).map(|()| 0))?;
            if socket::getsockopt(&stream, sockopt::PeerCredentials)?.pid() != *pid as i32 {
                return Err(io::Error::other("another process listens on it"));
            }
            stream.set_nonblocking(false)?;
            stream.set_read_timeout(Some(WATCH_INTERVAL))?;
            Ok(Some(stream))
        };
        match connect() {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Error::Limit(format!("too many tools wait for {pid}: it is hung or busy")))
            }
            other => other.cannot(|| format!("connect to /tmp/.java_pid{inner_pid}, the attach socket of {pid}")),
        }
    }
}

/// The locked file that tells a VM that SIGQUIT means "open the socket".
struct Trigger<'a> {
    process: &'a Process,
    tmp: &'a OwnedFd,
    name: String,
    _lock: File,
}

impl<'a> Trigger<'a> {
    /// `None` while another tool holds it.
    fn take(process: &'a Process, tmp: &'a OwnedFd) -> Result<Option<Self>> {
        let name = format!(".attach_pid{}", process.inner_pid);
        let take = || {
            let file = File::from(process.owner.open(tmp.as_fd(), &name, OFlag::O_CREAT | OFlag::O_WRONLY)?);
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                other => other?,
            }
            match file.metadata()? {
                found if found.uid() != process.owner.uid => Err(io::Error::other("it belongs to another user")),
                found => Ok((found.nlink() > 0).then_some(file)),
            }
        };
        let lock = take().cannot(|| format!("create /tmp/{name} for {}", process.pid))?;
        Ok(lock.map(|lock| Self { process, tmp, name, _lock: lock }))
    }
}

impl Drop for Trigger<'_> {
    fn drop(&mut self) {
        // The owner may have removed it already.
        let _ = self.process.owner.remove_file(self.tmp.as_fd(), &self.name);
    }
}

/// Whether the other end has yet to read what we sent.
fn has_unread_output(stream: &UnixStream) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int, through a pointer to one.
    unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) == 0 && bytes > 0 }
}

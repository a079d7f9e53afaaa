//! The attach socket, version 1 of HotSpot's protocol. Each connection carries one request and has a thread of its own.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use vmd_runtime::Thread;
use vmd_runtime::flags::{self, Origin};

use crate::commands::{self, Reply};
use crate::{classes, heap_dump, histogram, settings, threads};

/// The protocol's limit on an argument is 1024 bytes, but a path may be longer and nothing is gained by refusing it.
const MAX_FIELD_BYTES: u64 = 8192;
const PATIENCE: Duration = Duration::from_secs(30);
const WRONG_VERSION: &str = "101\n";

fn socket_path() -> PathBuf {
    format!("/tmp/.java_pid{}", std::process::id()).into()
}

fn is_trusted(user: libc::uid_t) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    user == 0 || user == unsafe { libc::geteuid() }
}

/// Removes this process's socket, or the one that an earlier process with the same pid left behind.
pub fn remove_socket() {
    drop(fs::remove_file(socket_path()));
}

/// Whether a tool sent the latest SIGQUIT to ask for the socket.
pub fn is_requested() -> bool {
    let trigger = |directory| fs::metadata(format!("{directory}/.attach_pid{}", std::process::id()));
    [".", "/tmp"].into_iter().flat_map(trigger).any(|file| is_trusted(file.uid()))
}

pub struct Listener(UnixListener);

impl Listener {
    /// The socket gets its name only once it is private, since tools refuse it otherwise.
    pub fn open() -> io::Result<Listener> {
        let unfinished = socket_path().with_added_extension("tmp");
        drop(fs::remove_file(&unfinished));
        let listener = UnixListener::bind(&unfinished)?;
        listener.set_nonblocking(true)?;
        fs::set_permissions(&unfinished, fs::Permissions::from_mode(0o600))?;
        // SAFETY: `getegid` has no preconditions.
        std::os::unix::fs::lchown(&unfinished, None, Some(unsafe { libc::getegid() }))?;
        fs::rename(unfinished, socket_path())?;
        Ok(Listener(listener))
    }

    /// False once a cleaner of `/tmp` has removed the socket.
    pub fn is_reachable(&self) -> bool {
        socket_path().exists()
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Starts serving a waiting client. One that cannot be served sees its connection close.
    pub fn accept(&self) -> io::Result<()> {
        let (stream, _) = self.0.accept()?;
        let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
        let mut size = size_of_val(&peer) as libc::socklen_t;
        // SAFETY: `peer` is writable for `size` bytes. If the call fails, the uid stays one that nobody has.
        unsafe {
            libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
        };
        if is_trusted(peer.uid) {
            Thread::spawn_system("Attach Listener", crate::SERVICE_STACK, move |thread| drop(serve(thread, &stream)))?;
        }
        Ok(())
    }
}

fn serve(thread: &Thread, mut stream: &UnixStream) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut input = BufReader::new(stream);
    let reply = match thread.blocked(|| read_request(&mut input))? {
        None => WRONG_VERSION.into(),
        Some([operation, first, second, third]) => {
            let with_status = |output: Vec<u8>| [b"0\n", &output[..]].concat();
            let outcome = match &*operation {
                "observe" => classes::observe(thread, stream, [&first, &second, &third]).map(|()| Vec::new()),
                "getclass" => classes::bytes(thread, &first, &second).map(with_status),
                "redefine" => classes::redefine(thread, input, &first, &second).map(|text| with_status(text.into())),
                _ => {
                    perform(thread, stream, &operation, [&first, &second, &third]).map(|text| with_status(text.into()))
                }
            };
            outcome.unwrap_or_else(|text| format!("-1\n{text}\n").into())
        }
    };
    thread.blocked(|| stream.write_all(&reply))?;
    // A child process may briefly hold a copy of the descriptor, so closing it would not end the reply.
    stream.shutdown(Shutdown::Both)
}

/// The operation and its three arguments, or `None` for another version of the protocol.
fn read_request(mut input: impl BufRead) -> io::Result<Option<[String; 4]>> {
    let mut field = || -> io::Result<String> {
        let mut bytes = Vec::new();
        input.by_ref().take(MAX_FIELD_BYTES).read_until(0, &mut bytes)?;
        let text = bytes.strip_suffix(&[0]).ok_or(io::ErrorKind::InvalidData)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    };
    Ok(if field()? == "1" { Some([field()?, field()?, field()?, field()?]) } else { None })
}

pub fn hangs_up_within(client: &UnixStream, time: Duration) -> bool {
    let mut watched = libc::pollfd { fd: client.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&mut watched, 1, time.as_micros().div_ceil(1000) as i32) > 0 }
}

pub fn refuse_native_agent(library: &str) -> String {
    format!("{library} was not loaded.\nvmd-java runs Java agents, but no native ones.")
}

fn perform(thread: &Thread, client: &UnixStream, operation: &str, [first, second, third]: [&str; 3]) -> Reply {
    let live = |scope: &str| match scope {
        "" | "-live" => Ok(true),
        "-all" => Ok(false),
        _ => Err(format!("Invalid argument to {operation} operation: {scope}")),
    };
    match operation {
        "threaddump" => {
            let style = threads::Style { synchronizers: first.contains('l'), extended: first.contains('e') };
            Ok(threads::dump(thread, style))
        }
        "datadump" => {
            crate::watcher::print_dump(thread);
            Ok(String::new())
        }
        "inspectheap" if second.is_empty() => Ok(histogram::take(thread, live(first)?)),
        "inspectheap" => {
            let table = histogram::take(thread, live(first)?);
            let written = thread.blocked(|| fs::write(second, table));
            written.map_err(|error| format!("Failed to write {second}: {error}"))?;
            Ok(format!("Heap inspection file created: {second}\n"))
        }
        "dumpheap" if first.is_empty() => Ok("No dump file specified\n".into()),
        "dumpheap" => {
            let level = match third {
                "" => None,
                _ => Some(third.parse().map_err(|_| format!("Invalid compress level: [{third}]"))?),
            };
            let gzip_level = level.map(heap_dump::check_gzip_level).transpose()?;
            Ok(heap_dump::Request { path: first, live: live(second)?, gzip_level, overwrite: false }.narrate(thread))
        }
        "printflag" => {
            Ok(flags::find(first).map_or(format!("no such flag '{first}'"), |flag| flag.as_argument()) + "\n")
        }
        "setflag" => settings::set_flag(first, second, Origin::Attach).map(|()| String::new()),
        "properties" => commands::java::system_properties(thread),
        "agentProperties" => commands::java::agent_properties(thread),
        "jcmd" => {
            commands::execute(thread, first).map_err(|text| format!("java.lang.IllegalArgumentException: {text}"))
        }
        "profile" => crate::profile::record(thread, client, [first, second, third]),
        "listclasses" => Ok(classes::list(thread)),
        "load" if first == "instrument" => commands::java::load_agent(thread, third),
        "load" => Err(refuse_native_agent(first)),
        _ => Err(format!("Operation {operation} not recognized!")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_requests_of_version_one_are_taken() {
        assert_eq!(read_request(&b"1\0jcmd\0help\0\0\0"[..]).unwrap().unwrap(), ["jcmd", "help", "", ""]);
        assert_eq!(read_request(&b"2\x0015\0jcmd\0"[..]).unwrap(), None);
        assert!(read_request(&b""[..]).is_err() && read_request(&b"1\0jcmd\0help\0"[..]).is_err());
        assert!(read_request(BufReader::new(b"1\0".chain(io::repeat(b'x')))).is_err());
    }
}

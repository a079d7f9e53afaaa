//! The thread dump of `jstack` and SIGQUIT, in JDK 17's layout.

use std::fmt::Write;
use std::time::SystemTime;

use vmd_classfile::access;
use vmd_runtime::threads::Status;
use vmd_runtime::{Class, Handle, MethodRef, Thread, jdk, mutf8, strings, vm};

use super::{Obstacle, Snapshot, add_synchronizers, address, deadlocks};
use crate::{clock, property};

#[derive(Clone, Copy)]
pub struct Style {
    pub synchronizers: bool,
    pub extended: bool,
}

/// The most frames shown for one thread.
const MAX_DEPTH: usize = 1024;

pub fn dump(observer: &Thread, style: Style) -> String {
    observer.scope(|| {
        let mut snapshots = observer.stop_the_world("PrintThreads", |world| {
            let mut snapshots = Snapshot::take_all(observer, world, MAX_DEPTH);
            if style.synchronizers {
                add_synchronizers(observer, world, &mut snapshots);
            }
            snapshots
        });
        // The program runs again, but nothing below reaches a safepoint, so no object moves.
        snapshots.sort_by_key(|snapshot| snapshot.object.is_none());
        let date = clock::format(SystemTime::now(), clock::Zone::Local, c"%Y-%m-%d %H:%M:%S");
        let [name, version, mode] = ["java.vm.name", "java.vm.version", "java.vm.info"].map(property);
        let mut report = Report { observer, text: format!("{date}\nFull thread dump {name} ({version} {mode}):\n\n") };
        snapshots.iter().for_each(|snapshot| report.thread(snapshot, style));
        let (strong, weak) = (vm().globals.in_use(), vm().weak_globals.in_use());
        report.text += &format!("JNI global refs: {strong}, weak refs: {weak}\n\n");
        let circles = deadlocks(&snapshots, false);
        circles.iter().for_each(|circle| report.deadlock(circle.iter().map(|index| &snapshots[*index])));
        match circles.len() {
            0 => report.text,
            1 => report.text + "\nFound 1 deadlock.\n\n",
            count => report.text + &format!("\nFound {count} deadlocks.\n\n"),
        }
    })
}

pub fn frame_line(method: MethodRef, bci: Option<usize>) -> String {
    let class = method.class;
    let module = crate::module_label(class).map(|module| module + "/").unwrap_or_default();
    let place = match (method.file.source_file().map(mutf8::text), bci.and_then(|bci| method.line_at(bci))) {
        _ if method.is(access::NATIVE) => "Native Method".into(),
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => file.into_owned(),
        (None, _) => "Unknown Source".into(),
    };
    format!("\tat {}.{}({module}{place})", class.external_name(), mutf8::text(method.name))
}

/// Such as `<0x00000000fc12b178> (a java.lang.Object)`.
fn lock(object: Handle) -> String {
    let class = object.class();
    let mirrored = (class == jdk::CLASS.get()).then(|| format!(" for {}", Class::of_mirror(object).external_name()));
    format!("<{:#018x}> (a {}{})", address(object), class.external_name(), mirrored.unwrap_or_default())
}

struct Report<'a> {
    observer: &'a Thread,
    text: String,
}

impl Report<'_> {
    fn name(&self, object: Option<Handle>) -> String {
        object
            .and_then(|object| object.object(self.observer, &jdk::thread::NAME))
            .map(strings::to_string)
            .unwrap_or_default()
    }

    fn thread(&mut self, snapshot: &Snapshot, style: Style) {
        let thread = snapshot.thread;
        let identity = match snapshot.object {
            Some(object) => format!(
                "\"{}\" #{} {}prio={}",
                self.name(snapshot.object),
                object.get::<i64>(&jdk::thread::ID),
                if object.get(&jdk::thread::DAEMON) { "daemon " } else { "" },
                object.get::<i32>(&jdk::thread::PRIORITY)
            ),
            None => format!("\"{}\"", thread.system_name().unwrap_or("Attaching Thread")),
        };
        let (activity, state) = match snapshot.status {
            Status::New => ("allocated", "NEW"),
            Status::Runnable if snapshot.awaited_class.is_some() => ("in Object.wait()", "RUNNABLE"),
            Status::Runnable => ("runnable", "RUNNABLE"),
            Status::Sleeping => ("waiting on condition", "TIMED_WAITING (sleeping)"),
            Status::Waiting => ("in Object.wait()", "WAITING (on object monitor)"),
            Status::TimedWaiting => ("in Object.wait()", "TIMED_WAITING (on object monitor)"),
            Status::Parked => ("waiting on condition", "WAITING (parking)"),
            Status::TimedParked => ("waiting on condition", "TIMED_WAITING (parking)"),
            Status::Blocked => ("waiting for monitor entry", "BLOCKED (on object monitor)"),
            Status::Terminated => ("zombie", "TERMINATED"),
        };
        // SAFETY: `getpriority` has no preconditions.
        let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, thread.os_id().cast_unsigned()) };
        let cpu = thread.cpu_time(true).unwrap_or_default().as_secs_f64() * 1000.0;
        let _ =
            write!(self.text, "{identity} os_prio={nice} cpu={cpu:.2}ms elapsed={:.2}s ", thread.age().as_secs_f64());
        if style.extended {
            let _ = write!(
                self.text,
                "allocated={}K defined_classes={} ",
                thread.allocated_bytes() >> 10,
                snapshot.defined_classes
            );
        }
        let _ =
            write!(self.text, "tid={:#018x} nid={:#x} {activity}  ", std::ptr::from_ref(thread).addr(), thread.os_id());
        if snapshot.object.is_some() {
            // Parsers expect HotSpot's guess at the stack pointer here, which is 0 when it has none.
            let _ = writeln!(self.text, "[{:#018x}]\n   java.lang.Thread.State: {state}", 0);
            self.stack(snapshot);
            if style.synchronizers {
                self.text += "\n   Locked ownable synchronizers:\n";
                self.text.extend(snapshot.synchronizers.iter().map(|owned| format!("\t- {}\n", lock(*owned))));
                self.text += if snapshot.synchronizers.is_empty() { "\t- None\n" } else { "" };
            }
        } else {
            self.text += "\n";
        }
        self.text += "\n";
    }

    fn stack(&mut self, snapshot: &Snapshot) {
        for (depth, frame) in snapshot.frames.iter().enumerate() {
            let _ = writeln!(self.text, "{}", frame_line(frame.method, frame.bci));
            if let (0, Some(class)) = (depth, &snapshot.awaited_class) {
                let _ = writeln!(self.text, "\t- waiting on the Class initialization monitor for {class}");
            }
            let obstacle = snapshot.obstacle.filter(|_| depth == 0);
            if let Some(Obstacle { object, is_monitor, .. }) = obstacle {
                let in_wait = frame.method.name == b"wait" && frame.method.class.super_class.is_none();
                let verb = match (is_monitor, snapshot.status == Status::Blocked, in_wait) {
                    (false, ..) => "parking to wait for ",
                    (true, false, _) => "waiting on",
                    (true, true, true) => "waiting to re-lock in wait()",
                    (true, true, false) => "waiting to lock",
                };
                let _ = writeln!(self.text, "\t- {verb} {}", lock(object));
            }
            for held in frame.monitors.iter().filter(|held| obstacle.is_none_or(|wanted| wanted.object != **held)) {
                let _ = writeln!(self.text, "\t- locked {}", lock(*held));
            }
        }
    }

    fn deadlock<'a>(&mut self, circle: impl Iterator<Item = &'a Snapshot> + Clone) {
        let _ = writeln!(self.text, "\nFound one Java-level deadlock:\n{:=<29}", "");
        for (snapshot, obstacle) in circle.clone().filter_map(|snapshot| Some((snapshot, snapshot.obstacle?))) {
            let (address, class) = (address(obstacle.object), obstacle.object.class().external_name());
            let wanted = match obstacle.is_monitor {
                // The lock word at the object's start is the monitor.
                true => format!("waiting to lock monitor {address:#018x} (object {address:#018x}, a {class})"),
                false => format!("waiting for ownable synchronizer {address:#018x}, (a {class})"),
            };
            let (name, owner) = (self.name(snapshot.object), self.name(obstacle.owner));
            let _ = writeln!(self.text, "\"{name}\":\n  {wanted},\n  which is held by \"{owner}\"\n");
        }
        let _ = writeln!(self.text, "Java stack information for the threads listed above:\n{:=<51}", "");
        for snapshot in circle {
            self.text += &format!("\"{}\":\n", self.name(snapshot.object));
            self.stack(snapshot);
        }
    }
}

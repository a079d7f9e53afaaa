//! The report of `jstack -F` and `-m`, in the layout of the VM's own thread dump.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::libraries::Libraries;
use crate::stacks::{Frame, Stack, Tier};
use crate::threads::Thread;
use crate::unwind::NativeFrame;
use crate::{Result, Vm, check_size, text};

/// The most Java frames shown for one thread.
const MAX_DEPTH: usize = 1024;
const SYNCHRONIZER: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
const SYNCHRONIZER_OWNER: &str = "exclusiveOwnerThread";
/// Bits of a thread's status.
const BLOCKED: u64 = 0x400;
const PARKED: u64 = 0x200;
const IN_WAIT: u64 = 0x100;

/// What holds a thread up.
#[derive(Clone, Copy)]
struct Obstacle {
    object: u64,
    is_monitor: bool,
    /// The index of the thread that must act first.
    holder: Option<usize>,
}

struct Entry<'a> {
    thread: &'a Thread<'a>,
    name: String,
    obstacle: Option<Obstacle>,
    stack: Stack,
    native: Vec<NativeFrame>,
}

struct Report<'a> {
    vm: &'a Vm,
    libraries: Libraries<'a>,
    text: String,
}

impl Vm {
    /// `locks` adds each thread's ownable synchronizers, and `mixed` its native frames.
    pub fn thread_dump(&self, locks: bool, mixed: bool) -> Result<String> {
        let text = "Full thread dump of vmd-java, read from outside:\n\n".to_owned();
        let mut report = Report { vm: self, libraries: Libraries::new(&self.memory.image.files), text };
        if let Err(reason) = self.check_objects() {
            let _ = writeln!(report.text, "Locks, modules and the threads' Java names are left out: {reason}.\n");
        }
        let mut threads = self.threads()?;
        threads.sort_by_key(|thread| thread.object == 0);
        let by_id: HashMap<_, _> = threads.iter().map(|thread| thread.id).zip(0..).collect();
        let by_object: HashMap<_, _> =
            threads.iter().map(|thread| thread.object).filter(|&it| it != 0).zip(0..).collect();
        let synchronizers = (locks && !self.is_collecting).then(|| self.synchronizers()).transpose()?;
        let mut entries = Vec::new();
        for thread in &threads {
            let registers = thread.registers().filter(|_| mixed || thread.is_running);
            let native = registers.map(|all| self.native_frames(all, &mut report.libraries)).unwrap_or_default();
            self.memory.charge(size_of_val(&*native) as u64)?;
            // One damaged thread must not hide the others.
            let name =
                self.thread_name(thread).unwrap_or_else(|_| os_name(thread.os.and_then(|os| os.name.as_deref())));
            let obstacle = self.obstacle(thread, &by_id, &by_object).unwrap_or_default();
            let entry = Entry { thread, name, obstacle, stack: self.stack(thread, &native, MAX_DEPTH), native };
            report.heading(&entry);
            report.frames(&entry, mixed)?;
            if let Some(all) = synchronizers.as_ref().filter(|_| thread.object != 0) {
                report.synchronizers(all.get(&thread.object).map_or(&[], Vec::as_slice));
            }
            report.text += "\n";
            entries.push(entry);
        }
        if mixed {
            report.other_threads(&threads)?;
        }
        report.deadlocks(&entries)?;
        Ok(report.text)
    }

    fn thread_name(&self, thread: &Thread) -> Result<String> {
        if thread.object != 0 {
            return Ok(self.string(self.get(thread.object, "name")?)?.unwrap_or_default());
        }
        let is_named = self.memory.u64(thread.address, self.table.thread_system_name + self.table.slice_data)? != 0;
        Ok(if is_named {
            text(&self.name(thread.address, self.table.thread_system_name)?)
        } else {
            "Attaching Thread".into()
        })
    }

    fn obstacle(
        &self,
        thread: &Thread,
        by_id: &HashMap<u64, usize>,
        by_object: &HashMap<u64, usize>,
    ) -> Result<Option<Obstacle>> {
        self.check_objects()?;
        let awaited = self.memory.pointer(thread.address, self.table.thread_waiting_on)?;
        if thread.status & (BLOCKED | IN_WAIT) != 0 && awaited != 0 {
            let holder = by_id.get(&self.monitor_owner(awaited)?).copied().filter(|_| thread.status & BLOCKED != 0);
            return Ok(Some(Obstacle { object: awaited, is_monitor: true, holder }));
        }
        let blocker = if thread.status & PARKED != 0 { self.get(thread.object, "parkBlocker")? } else { 0 };
        if blocker == 0 {
            return Ok(None);
        }
        let owner =
            if self.class_of(blocker)?.extends(SYNCHRONIZER) { self.get(blocker, SYNCHRONIZER_OWNER)? } else { 0 };
        Ok(Some(Obstacle { object: blocker, is_monitor: false, holder: by_object.get(&owner).copied() }))
    }

    /// The `java.util.concurrent` locks of each `java.lang.Thread`.
    fn synchronizers(&self) -> Result<HashMap<u64, Vec<u64>>> {
        let mut owned: HashMap<u64, Vec<u64>> = HashMap::new();
        self.for_each_object(|object, class, _| {
            if class.extends(SYNCHRONIZER)
                && let owner @ 1.. = self.get(object, SYNCHRONIZER_OWNER)?
            {
                self.memory.charge(64)?;
                owned.entry(owner).or_default().push(object);
            }
            Ok(())
        })?;
        Ok(owned)
    }

    fn frame_line(&self, frame: &Frame) -> Result<String> {
        let class = &frame.method.class;
        let module = self.module_label(class).unwrap_or_default().map(|module| module + "/").unwrap_or_default();
        let place = match (self.debug_info(class)?.source_file.as_deref().map(text), frame.line) {
            _ if frame.method.is_native => "Native Method".to_owned(),
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (Some(file), None) => file,
            (None, _) => "Unknown Source".to_owned(),
        };
        Ok(format!("\tat {}.{}({module}{place})", class.external_name(), text(&frame.method.name)))
    }

    fn class_label(&self, object: u64) -> String {
        let label = || {
            let class = self.class_of(object)?;
            if class.is_class_class() {
                return Ok(format!(
                    "java.lang.Class for {}",
                    self.class(self.get(object, "<class>")?)?.external_name()
                ));
            }
            Ok(class.external_name())
        };
        label().unwrap_or_else(|_: crate::Error| "damaged object".to_owned())
    }

    /// Such as `<0x00000000fc12b178> (a java.lang.Object)`.
    fn lock(&self, object: u64) -> String {
        format!("<{object:#018x}> (a {})", self.class_label(object))
    }
}

fn os_name(name: Option<&str>) -> String {
    name.unwrap_or("unknown").to_owned()
}

impl Report<'_> {
    fn heading(&mut self, Entry { thread, name, .. }: &Entry) {
        let identity = || {
            let [id, daemon, priority] =
                ["tid", "daemon", "priority"].map(|field| self.vm.get(thread.object, field).ok());
            Some(format!("#{} {}prio={} ", id?, if daemon? != 0 { "daemon " } else { "" }, priority?))
        };
        let identity = identity().filter(|_| thread.object != 0).unwrap_or_default();
        let (activity, state) = match thread.status {
            0 => ("allocated", "NEW"),
            0x2 => ("zombie", "TERMINATED"),
            0x5 => ("runnable", "RUNNABLE"),
            0xe1 => ("waiting on condition", "TIMED_WAITING (sleeping)"),
            0x191 => ("in Object.wait()", "WAITING (on object monitor)"),
            0x1a1 => ("in Object.wait()", "TIMED_WAITING (on object monitor)"),
            0x291 => ("waiting on condition", "WAITING (parking)"),
            0x2a1 => ("waiting on condition", "TIMED_WAITING (parking)"),
            0x401 => ("waiting for monitor entry", "BLOCKED (on object monitor)"),
            _ => ("unknown state", "UNKNOWN"),
        };
        let _ =
            write!(self.text, "\"{name}\" {identity}tid={:#018x} nid={:#x} {activity}  ", thread.address, thread.os_id);
        if thread.object != 0 {
            let stack_pointer = thread.registers().map_or(0, |registers| registers.stack_pointer());
            let _ = write!(self.text, "[{stack_pointer:#018x}]\n   java.lang.Thread.State: {state}");
        }
        self.text += "\n";
    }

    /// With `mixed`, each Java frame comes just before the native frame that holds or interprets it.
    fn frames(&mut self, entry: &Entry, mixed: bool) -> Result<()> {
        let (vm, mut native, mut problem) = (self.vm, if mixed { &entry.native[..] } else { &[] }, None);
        let mut in_run = false;
        for (depth, frame) in entry.stack.frames.iter().enumerate() {
            let is_interpreter = |native: &NativeFrame| native.function == Some(vm.table.interpreter);
            let newer = match frame.position {
                Some(position) => native.iter().skip(1).take_while(|next| next.stack_pointer <= position).count(),
                None if in_run => 0,
                None => native.iter().position(is_interpreter).unwrap_or(0),
            };
            self.native_frames(native.split_off(..newer).unwrap_or_default());
            let Ok(line) = vm.frame_line(frame).map_err(|error| problem = Some(error)) else { break };
            let tier = match frame.tier {
                Tier::Interpreted { .. } if mixed => " [interpreted]",
                Tier::Compiled if mixed => " [compiled]",
                Tier::Inlined if mixed => " [inlined]",
                _ => "",
            };
            let _ = writeln!(self.text, "{line}{tier}");
            self.locks(frame, entry.obstacle.filter(|_| depth == 0), entry.thread.status);
            in_run = frame.tier == Tier::Interpreted { ends_run: false };
            if frame.tier == (Tier::Interpreted { ends_run: true }) && native.first().is_some_and(is_interpreter) {
                self.native_frames(native.split_off(..1).unwrap_or_default());
            }
            check_size(&self.text)?;
        }
        self.native_frames(native);
        if let Some(problem) = problem.as_ref().or(entry.stack.problem.as_ref()) {
            let _ = writeln!(self.text, "\t(the rest of this stack is unknown: {problem})");
        }
        check_size(&self.text)
    }

    fn locks(&mut self, frame: &Frame, obstacle: Option<Obstacle>, status: u64) {
        if let Some(Obstacle { object, is_monitor, .. }) = obstacle {
            let in_wait = frame.method.name == b"wait" && frame.method.class.parent.is_none();
            let verb = match (is_monitor, status & BLOCKED != 0, in_wait) {
                (false, ..) => "parking to wait for ",
                (true, false, _) => "waiting on",
                (true, true, true) => "waiting to re-lock in wait()",
                (true, true, false) => "waiting to lock",
            };
            let _ = writeln!(self.text, "\t- {verb} {}", self.vm.lock(object));
        }
        for &held in frame.monitors.iter().filter(|_| !self.vm.is_collecting) {
            if obstacle.is_none_or(|wanted| wanted.object != held) && check_size(&self.text).is_ok() {
                let _ = writeln!(self.text, "\t- locked {}", self.vm.lock(held));
            }
        }
    }

    /// Leaves out compiled code, which shows as Java frames.
    fn native_frames(&mut self, frames: &[NativeFrame]) {
        for frame in frames.iter().filter(|frame| !matches!(self.vm.code_at(frame.pc), Ok(Some(_)))) {
            let function = self.libraries.at(frame.place()).and_then(|library| library.function_at(frame.place()));
            let function = function.map(|(name, start)| format!("{name:.1000} + {:#x}", frame.pc.wrapping_sub(start)));
            let file =
                self.libraries.file_at(frame.place()).map(|file| format!(" ({})", file.name)).unwrap_or_default();
            let _ = writeln!(self.text, "\t{:#018x} {}{file}", frame.pc, function.as_deref().unwrap_or("??"));
        }
    }

    fn synchronizers(&mut self, owned: &[u64]) {
        self.text += "\n   Locked ownable synchronizers:\n";
        self.text.extend(owned.iter().map(|object| format!("\t- {}\n", self.vm.lock(*object))));
        self.text += if owned.is_empty() { "\t- None\n" } else { "" };
    }

    /// Those that the VM does not list, such as a collector's workers.
    fn other_threads(&mut self, listed: &[Thread]) -> Result<()> {
        let (vm, listed): (_, HashSet<u32>) = (self.vm, listed.iter().map(|thread| thread.os_id).collect());
        for (id, thread) in vm.memory.image.threads.iter().filter(|(id, _)| !listed.contains(id)) {
            let _ = writeln!(self.text, "\"{}\" nid={id:#x}", os_name(thread.name.as_deref()));
            let frames = thread.registers.map(|registers| vm.native_frames(&registers, &mut self.libraries));
            self.native_frames(&frames.unwrap_or_default());
            self.text += "\n";
            check_size(&self.text)?;
        }
        Ok(())
    }

    fn deadlocks(&mut self, entries: &[Entry]) -> Result<()> {
        let (mut seen, mut count) = (vec![false; entries.len()], 0);
        for start in 0..entries.len() {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(index) = next.filter(|index| !std::mem::replace(&mut seen[*index], true)) {
                path.push(index);
                next = entries[index].obstacle.and_then(|obstacle| obstacle.holder);
            }
            if let Some(first) = path.iter().position(|index| Some(*index) == next) {
                self.deadlock(&path[first..].iter().map(|index| &entries[*index]).collect::<Vec<_>>())?;
                count += 1;
            }
        }
        if count > 0 {
            let _ = writeln!(self.text, "\nFound {count} deadlock{}.\n", if count == 1 { "" } else { "s" });
        }
        Ok(())
    }

    fn deadlock(&mut self, circle: &[&Entry]) -> Result<()> {
        let _ = writeln!(self.text, "\nFound one Java-level deadlock:\n{:=<29}", "");
        for (entry, holder) in circle.iter().zip(circle.iter().cycle().skip(1)) {
            let Some(Obstacle { object, is_monitor, .. }) = entry.obstacle else { continue };
            let class = self.vm.class_of(object)?.external_name();
            let wanted = match is_monitor {
                true => format!("waiting to lock monitor {object:#018x} (object {object:#018x}, a {class})"),
                false => format!("waiting for ownable synchronizer {object:#018x}, (a {class})"),
            };
            let _ = writeln!(self.text, "\"{}\":\n  {wanted},\n  which is held by \"{}\"\n", entry.name, holder.name);
        }
        let _ = writeln!(self.text, "Java stack information for the threads listed above:\n{:=<51}", "");
        circle.iter().try_for_each(|entry| {
            let _ = writeln!(self.text, "\"{}\":", entry.name);
            self.frames(entry, false)
        })
    }
}

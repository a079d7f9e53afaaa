//! An HPROF dump of every object. An object's id is its address, and a class's that of its mirror.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::rc::Rc;
use std::time::SystemTime;

use vmd_hprof::{self as hprof, Id, Root, Type, Writer};

use crate::classes::{Class, Field};
use crate::libraries::Libraries;
use crate::pages::Objects;
use crate::stacks::Stack;
use crate::threads::Thread;
use crate::{Error, Result, Vm};

const MAX_DEPTH: usize = 1 << 16;
/// For one frame, and for one pool of handles.
const MAX_FRAME_BYTES: u64 = 1 << 20;
const MAX_POOL_BYTES: u64 = 1 << 30;
/// Serial numbers of traces: 1 is the writer's empty trace, and each thread's follows its own number.
const FIRST_TRACE: u32 = 1;
const NO_FRAME: u32 = u32::MAX;
const UNKNOWN_LINE: i32 = -1;
const NATIVE_LINE: i32 = -3;
/// The fields of a mirror that a class record has places for.
const MIRROR_PARTS: [&[u8]; 3] = [b"classLoader", b"<signers>", b"<protection_domain>"];

/// Where the objects start.
struct Starts(Objects);

impl Starts {
    /// The address if an object starts there, and otherwise null.
    fn id(&self, address: u64) -> Id {
        if self.0.contains(address) { address } else { 0 }
    }
}

struct Dump<'a> {
    vm: &'a Vm,
    writer: Writer<&'a mut dyn Write>,
    starts: Starts,
    names: HashMap<Vec<u8>, Id>,
    /// The serial number of each class, by its mirror.
    serials: HashMap<u64, u32>,
}

fn unwritable(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::Io("write the dump".to_owned(), cause))
}

/// References that the VM added are shown, since they keep objects alive.
fn is_shown(field: &&Field) -> bool {
    !field.is_injected || field.kind == Type::Object
}

impl Vm {
    pub fn dump_heap(&self, out: &mut dyn Write) -> Result<()> {
        let mut starts = Starts(Objects::default());
        self.for_each_object(|object, _, _| {
            starts.0.insert(object);
            Ok(())
        })?;
        let mut classes = self.all_classes()?;
        classes.retain(|class| !class.is_primitive() && starts.id(class.mirror) != 0);
        let serials = classes.iter().map(|class| class.mirror).zip(1..).collect();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let writer = Writer::new(out as &mut dyn Write, now).map_err(unwritable)?;
        let mut dump = Dump { vm: self, writer, starts, names: HashMap::new(), serials };

        let records = classes.iter().map(|class| dump.class_record(class)).collect::<Result<Vec<_>>>()?;
        let (mut libraries, mut stacks) = (Libraries::new(&self.memory.image.files), Vec::new());
        for thread in self.threads()?.into_iter().filter(|thread| thread.object != 0) {
            let registers = thread.registers().filter(|_| thread.is_running);
            let native = registers.map(|all| self.native_frames(all, &mut libraries)).unwrap_or_default();
            stacks.push((self.stack(&thread, &native, MAX_DEPTH), thread));
        }
        (1..).zip(&stacks).try_for_each(|(serial, (stack, _))| dump.trace(serial, stack))?;
        records.iter().try_for_each(|record| dump.writer.class(record)).map_err(unwritable)?;
        (1..).zip(&stacks).try_for_each(|(serial, (stack, thread))| dump.thread_roots(serial, thread, stack))?;
        dump.other_roots(&classes)?;
        self.for_each_object(|object, class, _| dump.object(object, class))?;
        dump.writer.finish().map(drop).map_err(unwritable)
    }
}

impl Dump<'_> {
    fn name(&mut self, text: &[u8]) -> Result<Id> {
        if let Some(id) = self.names.get(text) {
            return Ok(*id);
        }
        let id = self.names.len() as Id + 1;
        self.names.insert(text.to_vec(), id);
        self.writer.string(id, text).map(|()| id).map_err(unwritable)
    }

    /// Garbage may refer to objects that are gone; such a reference reads as null.
    fn value(&self, object: u64, field: &Field) -> Result<u64> {
        let bits = self.vm.value(object, field.offset, field.kind)?;
        Ok(if field.kind == Type::Object { self.starts.id(bits) } else { bits })
    }

    /// Also writes the class's names.
    fn class_record(&mut self, class: &Class) -> Result<hprof::Class> {
        let name = self.name(&class.name)?;
        self.writer.load_class(self.serials[&class.mirror], class.mirror, name).map_err(unwritable)?;
        let (mut statics, mut fields, mut parts) = (Vec::new(), Vec::new(), [0; 3]);
        for field in class.statics.iter().filter(is_shown) {
            statics.push((
                hprof::Field { name: self.name(&field.name)?, kind: field.kind },
                self.value(class.mirror, field)?,
            ));
        }
        // The format has no place for a mirror's own fields, so those that hold objects pass as statics.
        for field in self.vm.class_of(class.mirror)?.instance_fields().filter(|field| field.kind == Type::Object) {
            let held @ 1.. = self.value(class.mirror, field)? else { continue };
            if let Some(part) = MIRROR_PARTS.iter().position(|part| *part == field.name) {
                parts[part] = held;
            } else {
                let bracketed =
                    if field.is_injected { field.name.clone() } else { [b"<", &field.name[..], b">"].concat() };
                statics.push((hprof::Field { name: self.name(&bracketed)?, kind: Type::Object }, held));
            }
        }
        for field in class.fields.iter().filter(is_shown) {
            fields.push(hprof::Field { name: self.name(&field.name)?, kind: field.kind });
        }
        self.vm.memory.charge(size_of_val(&*statics) as u64)?;
        let [loader, signers, protection_domain] = parts;
        Ok(hprof::Class {
            id: class.mirror,
            superclass: class.parent.as_ref().map_or(0, |parent| parent.mirror),
            loader,
            signers,
            protection_domain,
            instance_size: class.instance_fields().filter(is_shown).map(|field| field.kind.size(8) as u32).sum(),
            statics,
            fields,
        })
    }

    fn trace(&mut self, thread: u32, stack: &Stack) -> Result<()> {
        let ids: Vec<Id> = (Id::from(thread) << 32..).take(stack.frames.len()).collect();
        for (&id, frame) in ids.iter().zip(&stack.frames) {
            let (method, class) = (&frame.method, &frame.method.class);
            let source = self.vm.debug_info(class).ok().and_then(|info| info.source_file.as_deref());
            let record = hprof::Frame {
                id,
                method_name: self.name(&method.name)?,
                signature: self.name(&method.descriptor)?,
                source_file: self.name(source.unwrap_or(b"Unknown Source"))?,
                class_serial: self.serials.get(&class.mirror).copied().unwrap_or(0),
                line: if method.is_native { NATIVE_LINE } else { frame.line.map_or(UNKNOWN_LINE, i32::from) },
            };
            self.writer.frame(&record).map_err(unwritable)?;
        }
        self.writer.trace(&hprof::Trace { serial: FIRST_TRACE + thread, thread, frames: ids }).map_err(unwritable)
    }

    fn root(&mut self, address: u64, root: Root) -> Result<()> {
        match self.starts.id(address) {
            0 => Ok(()),
            id => self.writer.root(id, root).map_err(unwritable),
        }
    }

    /// Slots have no tags, so any that holds the address of an object counts.
    fn slot_roots(&mut self, slots: Range<u64>, limit: u64, root: Root) -> Result<()> {
        let slots = slots.start..slots.end.min(slots.start.saturating_add(limit));
        let vm = self.vm;
        vm.memory.charge(slots.end.saturating_sub(slots.start) / 8)?;
        slots.step_by(8).map_while(|slot| vm.memory.u64(slot, 0).ok()).try_for_each(|value| self.root(value, root))
    }

    fn thread_roots(&mut self, serial: u32, thread: &Thread, stack: &Stack) -> Result<()> {
        let (memory, table) = (&self.vm.memory, &self.vm.table);
        self.root(thread.object, Root::Thread { thread: serial, trace: FIRST_TRACE + serial })?;
        for (depth, frame) in (0..).zip(&stack.frames) {
            let root = Root::JavaFrame { thread: serial, frame: depth };
            self.slot_roots(frame.slots.clone(), MAX_FRAME_BYTES, root)?;
            frame.monitors.iter().try_for_each(|object| self.root(*object, Root::Monitor))?;
        }
        let start = memory.u64(thread.address, table.thread_handles_end)?.saturating_sub(table.thread_handles_size);
        let handles = start..memory.u64(thread.address, table.thread_handles_top)?;
        self.slot_roots(handles, MAX_POOL_BYTES, Root::JniLocal { thread: serial, frame: NO_FRAME })
    }

    fn other_roots(&mut self, classes: &[Rc<Class>]) -> Result<()> {
        let (memory, table) = (&self.vm.memory, &self.vm.table);
        for class in classes {
            if memory.u8(class.address, table.class_is_permanent)? != 0 {
                self.root(class.mirror, Root::SystemClass)?;
            }
        }
        let bytes = memory.u64(table.global_count, 0)?.saturating_mul(8);
        self.slot_roots(table.globals..table.globals.saturating_add(bytes), MAX_POOL_BYTES, Root::JniGlobal)
    }

    fn object(&mut self, object: u64, class: &Class) -> Result<()> {
        let (vm, starts) = (self.vm, &self.starts);
        let written = match class.element() {
            None if class.is_class_class() && self.serials.contains_key(&object) => Ok(()),
            None => {
                let values =
                    class.instance_fields().filter(is_shown).map(|field| Ok((field.kind, self.value(object, field)?)));
                let values = values.collect::<Result<Vec<_>>>()?;
                self.writer.instance(object, class.mirror, values.into_iter())
            }
            Some(Type::Object) => {
                let mut outcome = Ok(());
                let elements = (0..vm.length(object)? as usize).map(|index| {
                    starts.id(vm.element(object, index as u64).map_err(|error| outcome = Err(error)).unwrap_or(0))
                });
                let written = self.writer.object_array(object, class.mirror, elements);
                outcome.map(|()| written)?
            }
            Some(kind) => self.writer.primitive_array_with(object, kind, vm.length(object)? as usize, |bytes, out| {
                let start = out.len();
                out.resize(start + bytes.len(), 0);
                vm.memory
                    .read(object + vm.table.array_data + bytes.start as u64, &mut out[start..])
                    .map_err(io::Error::other)
            }),
        };
        written.map_err(unwritable)
    }
}

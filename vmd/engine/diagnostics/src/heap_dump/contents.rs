//! What a dump holds, and writing it as HPROF. An object's id is its address, and a class's that of its mirror.

use std::io::{Result, Write};
use std::ops::ControlFlow;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use vmd_classfile::{BasicType, access as modifiers};
use vmd_heap::layout::ARRAY_DATA_OFFSET;
use vmd_heap::{ObjRef, ReferenceKind, ShapeKind, access};
use vmd_hprof::{self as hprof, Id, Root, Type, Writer};
use vmd_runtime::gc::{self, RootKind};
use vmd_runtime::jdk::{self, KnownField, mirror};
use vmd_runtime::{Class, ClassRef, Field, FieldRef, MethodRef, Thread, World, objects, vm};

use super::marks::Marks;
use crate::clock;
use crate::names::is_z;

/// Serial numbers of traces: 1 is the writer's empty trace, and each thread's follows its own number.
const FIRST_TRACE: u32 = 1;
const NO_FRAME: u32 = u32::MAX;
const UNKNOWN_LINE: i32 = -1;
const NATIVE_LINE: i32 = -3;

/// Valid while the world stays stopped, or in a child forked meanwhile.
pub struct Contents<'a> {
    thread: &'a Thread,
    world: &'a World<'a>,
    /// Each with its mirror.
    classes: Vec<(ClassRef, ObjRef)>,
    roots: Vec<(ObjRef, Root)>,
    /// Methods and lines. A thread's serial number is its index plus one.
    stacks: Vec<Vec<(MethodRef, i32)>>,
    /// Offsets in a mirror of what a class record names: its loader, signers and protection domain.
    mirror_parts: [usize; 3],
    mirror_class: ClassRef,
    referent: usize,
}

fn id(object: ObjRef) -> Id {
    object.address().as_usize() as Id
}

fn class_id(class: ClassRef) -> Id {
    class.shape.mirror().map_or(0, id)
}

fn kind(basic_type: BasicType) -> Type {
    Type::from_descriptor(basic_type.letter())
}

/// A class's own fields of one sort. References that the VM added are shown, since they keep objects alive.
fn own_fields(class: ClassRef, statics: bool) -> impl Iterator<Item = FieldRef> {
    let shown = |field: &Field| !field.is_injected || field.basic_type == BasicType::Reference;
    class.fields.iter().filter(move |field| field.is_static() == statics && shown(field))
}

/// The bits of a field of `object`, which is its class's mirror if the field is static.
fn read(object: ObjRef, field: FieldRef) -> u64 {
    // SAFETY: every caller takes the field from the object's class, or from the class that it mirrors.
    unsafe {
        match field.basic_type {
            BasicType::Reference => ObjRef::to_bits(access::peek(object, field.offset as usize)) as u64,
            primitive => objects::load_slot(object, field.offset as usize, primitive),
        }
    }
}

fn reference(bits: u64) -> Option<ObjRef> {
    // SAFETY: every caller has just read the bits from a reference field.
    unsafe { ObjRef::from_bits(bits as usize) }
}

fn elements(array: ObjRef) -> impl ExactSizeIterator<Item = Option<ObjRef>> {
    let offsets = (0..array.array_length()).map(|index| ARRAY_DATA_OFFSET + index * access::reference_size());
    // SAFETY: the callers pass object arrays, and the indices are within bounds.
    offsets.map(move |offset| unsafe { access::peek(array, offset) })
}

impl<'a> Contents<'a> {
    pub fn gather(thread: &'a Thread, world: &'a World) -> Contents<'a> {
        let classes = vm().all_classes().into_iter().filter(|class| class.primitive.is_none());
        let mut contents = Contents {
            thread,
            world,
            classes: classes.filter_map(|class| Some((class, class.shape.mirror()?))).collect(),
            roots: vm().heap.pending().map(|pending| (pending, Root::Unknown)).into_iter().collect(),
            stacks: Vec::new(),
            mirror_parts: [&mirror::LOADER, &mirror::SIGNERS, &mirror::PROTECTION_DOMAIN].map(KnownField::offset),
            mirror_class: jdk::CLASS.get(),
            referent: jdk::reference::REFERENT.offset(),
        };
        let serials: FxHashMap<u32, u32> =
            world.threads.iter().filter_map(|thread| Some((thread.id(), contents.add_thread(thread)?))).collect();
        gc::visit_plain_roots(world, &mut |kind, slot| {
            let root = match kind {
                RootKind::Global => Root::JniGlobal,
                RootKind::Class => Root::SystemClass,
                RootKind::Monitor => Root::Monitor,
                RootKind::Thread(owner) => {
                    serials.get(&owner.id()).map_or(Root::Unknown, |&thread| Root::JniLocal { thread, frame: NO_FRAME })
                }
            };
            // SAFETY: the slot is a root, and the world is stopped.
            contents.roots.extend(unsafe { slot.read() }.map(|object| (object, root)));
        });
        contents
    }

    /// Returns the serial number that a Java thread gets.
    fn add_thread(&mut self, thread: &Thread) -> Option<u32> {
        // SAFETY: the world stays stopped.
        let object = unsafe { thread.object()?.raw() };
        let serial = self.stacks.len() as u32 + 1;
        self.roots.push((object, Root::Thread { thread: serial, trace: FIRST_TRACE + serial }));
        let mut stack = Vec::new();
        thread.walk(|frame| {
            let (method, root) = (frame.method, Root::JavaFrame { thread: serial, frame: stack.len() as u32 });
            let class = method.class.shape.mirror().filter(|_| !method.class.is_permanent);
            let held = frame.references().into_iter().chain(frame.monitors()).chain(class);
            self.roots.extend(held.map(|object| (object, root)));
            let line = frame.bci.and_then(|bci| method.line_at(bci)).map_or(UNKNOWN_LINE, i32::from);
            stack.push((method, if method.is(modifiers::NATIVE) { NATIVE_LINE } else { line }));
            ControlFlow::Continue(())
        });
        self.stacks.push(stack);
        Some(serial)
    }

    pub fn write(&self, out: &mut dyn Write, live: bool) -> Result<()> {
        let instance_fields = |class: ClassRef| class.ancestry().flat_map(|class| own_fields(class, false)).collect();
        let mut dump = Dump {
            contents: self,
            fields: self.classes.iter().map(|(class, _)| (*class, instance_fields(class))).collect(),
            mirrors: self.classes.iter().map(|(class, mirror)| (id(*mirror), *class)).collect(),
            marks: Marks::default(),
        };
        // ZGC finds objects only by tracing, and its own trace takes locks, which a forked child must not.
        if live || is_z() {
            dump.mark_reachable();
        } else {
            gc::for_each_object(self.thread, self.world, &mut |object| _ = dump.marks.insert(object));
        }
        let mut writer = Writer::new(out, clock::epoch_millis(SystemTime::now()).cast_unsigned())?;
        dump.write_names_and_classes(&mut writer)?;
        self.roots.iter().try_for_each(|(object, root)| writer.root(id(*object), *root))?;
        dump.marks.objects().try_for_each(|object| dump.write_object(&mut writer, object))?;
        writer.finish().map(drop)
    }
}

struct Dump<'a> {
    contents: &'a Contents<'a>,
    /// Every instance field of each class, in the file's order.
    fields: FxHashMap<ClassRef, Vec<FieldRef>>,
    mirrors: FxHashMap<Id, ClassRef>,
    /// The objects to write.
    marks: Marks,
}

impl Dump<'_> {
    fn fields_of(&self, class: ClassRef) -> &[FieldRef] {
        self.fields.get(class).map_or(&[], Vec::as_slice)
    }

    fn mirrored(&self, object: ObjRef) -> Option<ClassRef> {
        (object.shape().kind() == ShapeKind::Mirror).then(|| self.mirrors.get(&id(object)).copied())?
    }

    /// Marks what a full collection would keep: weak and phantom referents are not followed.
    fn mark_reachable(&mut self) {
        let mut marks = std::mem::take(&mut self.marks);
        let roots = self.contents.roots.iter().map(|(object, _)| *object);
        let mut pending: Vec<ObjRef> = roots.filter(|object| marks.insert(*object)).collect();
        while let Some(object) = pending.pop() {
            let mut reach = |next: Option<ObjRef>| pending.extend(next.filter(|next| marks.insert(*next)));
            let class = Class::of_object(object);
            if !class.is_permanent {
                reach(class.shape.mirror());
            }
            let skipped = match class.shape.kind() {
                ShapeKind::PrimitiveArray => continue,
                ShapeKind::ObjectArray => {
                    elements(object).for_each(reach);
                    continue;
                }
                ShapeKind::Reference(ReferenceKind::Weak | ReferenceKind::Phantom) => self.contents.referent,
                _ => 0,
            };
            let mirrored = self.mirrored(object);
            let statics = mirrored.into_iter().flat_map(|class| own_fields(class, true));
            let fields = self.fields_of(class).iter().copied().chain(statics);
            for field in
                fields.filter(|field| field.basic_type == BasicType::Reference && field.offset as usize != skipped)
            {
                reach(reference(read(object, field)));
            }
            mirrored.and_then(|class| class.super_class).into_iter().for_each(|parent| reach(parent.shape.mirror()));
        }
        self.marks = marks;
    }

    /// A field's type and bits. A reference to an object that is left out reads as cleared.
    fn value(&self, object: ObjRef, field: FieldRef) -> (Type, u64) {
        let bits = read(object, field);
        match field.basic_type {
            BasicType::Reference => {
                (Type::Object, reference(bits).filter(|held| self.marks.contains(*held)).map_or(0, id))
            }
            primitive => (kind(primitive), bits),
        }
    }

    fn write_names_and_classes(&self, writer: &mut Writer<&mut dyn Write>) -> Result<()> {
        let mut ids: FxHashMap<Vec<u8>, Id> = FxHashMap::default();
        let mut name = |text: &[u8]| {
            let next = ids.len() as Id + 1;
            ids.get(text).copied().unwrap_or_else(|| *ids.entry(text.to_vec()).or_insert(next))
        };
        let classes = self.contents.classes.iter().filter(|(_, mirror)| self.marks.contains(*mirror));
        let records: Vec<_> = classes
            .map(|&(class, mirror)| (class, name(class.name), self.class_record(class, mirror, &mut name)))
            .collect();
        let serials: FxHashMap<ClassRef, u32> = records.iter().map(|record| record.0).zip(1..).collect();
        let mut frames = Vec::new();
        let mut traces = Vec::new();
        for (thread, stack) in (1..).zip(&self.contents.stacks) {
            let first = frames.len() as Id + 1;
            frames.extend((first..).zip(stack).map(|(id, &(method, line))| hprof::Frame {
                id,
                method_name: name(method.name),
                signature: name(method.descriptor),
                source_file: name(method.file.source_file().unwrap_or(b"Unknown Source")),
                class_serial: serials.get(method.class).copied().unwrap_or(0),
                line,
            }));
            traces.push(hprof::Trace {
                serial: FIRST_TRACE + thread,
                thread,
                frames: (first..).take(stack.len()).collect(),
            });
        }
        ids.iter().try_for_each(|(text, id)| writer.string(*id, text))?;
        records.iter().try_for_each(|(class, name, record)| writer.load_class(serials[class], record.id, *name))?;
        frames.iter().try_for_each(|frame| writer.frame(frame))?;
        traces.iter().try_for_each(|trace| writer.trace(trace))?;
        records.iter().try_for_each(|(_, _, record)| writer.class(record))
    }

    fn class_record(&self, class: ClassRef, mirror: ObjRef, name: &mut dyn FnMut(&[u8]) -> Id) -> hprof::Class {
        let mut parts = [0; 3];
        let mut statics = Vec::new();
        for field in own_fields(class, true) {
            let (kind, bits) = self.value(mirror, field);
            statics.push((hprof::Field { name: name(field.name), kind }, bits));
        }
        // The format has no place for a mirror's own fields, so those that hold objects pass as statics.
        for &field in self.fields_of(self.contents.mirror_class) {
            let (Type::Object, held @ 1..) = self.value(mirror, field) else { continue };
            match self.contents.mirror_parts.iter().position(|offset| *offset == field.offset as usize) {
                Some(part) => parts[part] = held,
                None => {
                    let bracketed =
                        if field.is_injected { field.name.to_vec() } else { [b"<", field.name, b">"].concat() };
                    statics.push((hprof::Field { name: name(&bracketed), kind: Type::Object }, held));
                }
            }
        }
        let [loader, signers, protection_domain] = parts;
        hprof::Class {
            id: id(mirror),
            superclass: class.super_class.map_or(0, class_id),
            loader,
            signers,
            protection_domain,
            instance_size: self.fields_of(class).iter().map(|field| kind(field.basic_type).size(8) as u32).sum(),
            statics,
            fields: (own_fields(class, false))
                .map(|field| hprof::Field { name: name(field.name), kind: kind(field.basic_type) })
                .collect(),
        }
    }

    fn write_object(&self, writer: &mut Writer<&mut dyn Write>, object: ObjRef) -> Result<()> {
        let class = Class::of_object(object);
        match class.component.map(|component| component.basic_type()) {
            None if self.mirrored(object).is_some() => Ok(()),
            None => {
                let values = self.fields_of(class).iter().map(|field| self.value(object, field));
                writer.instance(id(object), class_id(class), values)
            }
            Some(BasicType::Reference) => {
                writer.object_array(id(object), class_id(class), elements(object).map(|element| element.map_or(0, id)))
            }
            Some(primitive) => {
                let bytes = object.array_length() << class.shape.element_shift();
                // SAFETY: these are the array's elements, which nothing changes meanwhile.
                let memory = unsafe { std::slice::from_raw_parts(object.array_data().as_ptr::<u8>(), bytes) };
                writer.primitive_array(id(object), kind(primitive), memory)
            }
        }
    }
}

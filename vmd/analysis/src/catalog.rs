//! The first pass: everything in a dump but the objects' contents. That is enough for a plain histogram.

use vmd_hprof::{Frame, Record, Root, Type};

use crate::{Error, Id, Map, Progress, Result, Source};

/// No compiler produces a deeper hierarchy. A damaged dump may have a circular one.
const MAX_SUPERCLASSES: usize = 256;
const BUILT_IN_LOADERS: [&str; 4] = [
    "jdk.internal.loader.ClassLoaders$AppClassLoader",
    "jdk.internal.loader.ClassLoaders$PlatformClassLoader",
    "sun.misc.Launcher$AppClassLoader",
    "sun.misc.Launcher$ExtClassLoader",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(pub u32);

/// Where and why the sound part of a dump ends.
#[derive(Clone, Debug)]
pub struct Cut {
    pub offset: u64,
    pub problem: &'static str,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Shape {
    #[default]
    Instance,
    Array(Type),
}

/// An instance field, inherited or not.
pub(crate) struct Slot {
    pub declared_in: ClassId,
    pub name: Id,
    pub kind: Type,
    /// Among the values of an instance's record.
    pub offset: usize,
    /// Whether this is the referent of a `java.lang.ref.Reference`.
    pub weak: bool,
}

#[derive(Default)]
pub struct Class {
    /// As in Java source, such as `byte[]` or `java.util.Map$Entry`.
    pub name: String,
    pub instances: u64,
    pub bytes: u64,
    pub(crate) record: vmd_hprof::Class,
    pub(crate) shape: Shape,
    pub(crate) slots: Vec<Slot>,
    pub(crate) instance_size: u64,
    /// How many bytes of values the shortest of its instances' records has.
    pub(crate) value_bytes: Option<usize>,
    last_instance: Id,
    /// The size of its arrays if references take four bytes, and if eight.
    array_bytes: [u64; 2],
}

impl Class {
    pub(crate) fn is_jdk(&self) -> bool {
        ["java.", "javax.", "jdk.", "sun.", "com.sun."].iter().any(|prefix| self.name.starts_with(prefix))
    }
}

#[derive(Default)]
pub struct Catalog {
    pub classes: Vec<Class>,
    pub cut: Option<Cut>,
    pub epoch_millis: u64,
    pub file_bytes: u64,
    /// How many bytes a reference seems to have taken in the VM.
    pub reference_size: usize,
    pub(crate) id_size: usize,
    /// The end of the last sound record.
    pub(crate) end: u64,
    pub(crate) roots: Vec<(Id, Root)>,
    pub(crate) frames: Map<Id, Frame>,
    pub(crate) traces: Map<u32, Vec<Id>>,
    /// By a thread's serial number: its object, and the serial number of its trace.
    pub(crate) threads: Map<u32, (Id, u32)>,
    pub(crate) by_serial: Map<u32, ClassId>,
    /// The application and platform loaders, which live as long as the VM.
    pub(crate) built_in_loaders: Vec<Id>,
    by_id: Map<Id, ClassId>,
    /// By the type's code: the class of its arrays. For `Object`, `java.lang.Class`.
    special: [Option<ClassId>; 12],
    symbols: Map<Id, Box<str>>,
}

impl Catalog {
    /// Calls `each_object` with the id of every object and class.
    pub fn read(source: &Source, progress: Progress<'_>, mut each_object: impl FnMut(Id)) -> Result<Self> {
        let mut reader = source.reader("Reading classes", progress)?;
        let (id_size, epoch_millis, file_bytes) = (reader.id_size(), reader.epoch_millis(), source.size());
        let mut catalog = Self { id_size, epoch_millis, file_bytes, reference_size: id_size, ..Self::default() };
        let (mut names, mut primitives, mut mirrors) = (Map::default(), [(0, 0); 12], Vec::new());
        // Ids are addresses, so references were narrow if an object lies where a wide array before it would reach.
        let mut wide_array = 0..0;
        loop {
            catalog.end = reader.offset();
            let problem = match reader.next_record() {
                Ok(None) => break,
                Err(Error::Truncated) => "the file ends early",
                Err(Error::Malformed { problem, .. }) => problem,
                Err(error) => return Err(error),
                Ok(Some(Record::PrimitiveArray { kind: Type::Object, .. })) => "a primitive array holds objects",
                Ok(Some(record)) => {
                    if let Record::Instance { id, .. }
                    | Record::ObjectArray { id, .. }
                    | Record::PrimitiveArray { id, .. } = record
                    {
                        each_object(id);
                        if wide_array.contains(&id) {
                            catalog.reference_size = 4;
                        }
                    }
                    match record {
                        Record::Instance { id, class, values } => catalog.count_instance(id, class, values.len()),
                        Record::ObjectArray { id, class, elements } => {
                            wide_array = id.saturating_add(1)..id.saturating_add(16 + elements.len() as u64);
                            catalog.count_array(class, (elements.len() / id_size) as u64);
                        }
                        Record::PrimitiveArray { kind, elements, .. } => {
                            let (count, bytes) = &mut primitives[kind as usize];
                            *count += 1;
                            *bytes += catalog.array_size(elements.len() as u64);
                        }
                        Record::Class(record) => {
                            each_object(record.id);
                            let class = catalog.intern(record.id);
                            mirrors.push(class);
                            catalog.classes[class.0 as usize].record = record;
                        }
                        Record::LoadClass { serial, id, name } => {
                            let class = catalog.intern(id);
                            catalog.by_serial.insert(serial, class);
                            names.insert(class, name);
                        }
                        other => catalog.note(other),
                    }
                    continue;
                }
            };
            catalog.cut = Some(Cut { offset: catalog.end, problem });
            break;
        }
        catalog.name_classes(&names);
        catalog.add_special_classes(&primitives);
        catalog.lay_out(&mirrors);
        let built_in = catalog.classes.iter().filter(|class| BUILT_IN_LOADERS.contains(&&*class.name));
        catalog.built_in_loaders = built_in.map(|class| class.last_instance).take(BUILT_IN_LOADERS.len()).collect();
        Ok(catalog)
    }

    fn note(&mut self, record: Record<'_>) {
        match record {
            Record::String { id, modified_utf8 } => {
                self.symbols.insert(id, String::from_utf8_lossy(modified_utf8).into());
            }
            Record::Frame(frame) => drop(self.frames.insert(frame.id, frame)),
            Record::Trace(trace) => drop(self.traces.insert(trace.serial, trace.frames)),
            Record::Root { id, root } => {
                if let Root::Thread { thread, trace } = root {
                    self.threads.insert(thread, (id, trace));
                }
                self.roots.push((id, root));
            }
            _ => {}
        }
    }

    fn intern(&mut self, id: Id) -> ClassId {
        *self.by_id.entry(id).or_insert_with(|| {
            self.classes.push(Class { record: vmd_hprof::Class { id, ..Default::default() }, ..Class::default() });
            ClassId(self.classes.len() as u32 - 1)
        })
    }

    fn count_instance(&mut self, id: Id, class: Id, value_bytes: usize) {
        let class = self.intern(class);
        let class = &mut self.classes[class.0 as usize];
        class.instances += 1;
        class.last_instance = id;
        class.value_bytes = Some(class.value_bytes.map_or(value_bytes, |least| least.min(value_bytes)));
    }

    fn count_array(&mut self, class: Id, length: u64) {
        let (class, sizes) = (self.intern(class), [4, 8].map(|size| self.array_size(length * size)));
        let class = &mut self.classes[class.0 as usize];
        class.instances += 1;
        class.shape = Shape::Array(Type::Object);
        class.array_bytes = [class.array_bytes[0] + sizes[0], class.array_bytes[1] + sizes[1]];
    }

    fn name_classes(&mut self, names: &Map<ClassId, Id>) {
        for (index, class) in (0..).zip(&mut self.classes) {
            class.name = match names.get(&ClassId(index)).and_then(|name| self.symbols.get(name)) {
                Some(name) => source_name(name),
                None => format!("unknown class {:#x}", class.record.id),
            };
        }
    }

    /// Records of primitive arrays and of classes name no class, and the dump need not list one for them.
    fn add_special_classes(&mut self, primitives: &[(u64, u64); 12]) {
        for letter in *b"LZCFDBSIJ" {
            let kind = Type::from_descriptor(letter);
            let name = primitive_name(letter).map_or("java.lang.Class".to_owned(), |name| format!("{name}[]"));
            let index = self.classes.iter().position(|class| class.name == name).unwrap_or_else(|| {
                self.classes.push(Class { name, ..Class::default() });
                self.classes.len() - 1
            });
            self.special[kind as usize] = Some(ClassId(index as u32));
            if kind != Type::Object {
                let class = &mut self.classes[index];
                (class.instances, class.bytes) = primitives[kind as usize];
                class.shape = Shape::Array(kind);
            }
        }
    }

    fn lay_out(&mut self, mirrors: &[ClassId]) {
        for index in 0..self.classes.len() {
            let slots = self.slots(ClassId(index as u32));
            let fields: usize = slots.iter().map(|slot| slot.kind.size(self.reference_size)).sum();
            let instance_size = (self.header_size() + fields as u64).next_multiple_of(8);
            let class = &mut self.classes[index];
            (class.slots, class.instance_size) = (slots, instance_size);
            match class.shape {
                Shape::Instance => class.bytes = class.instances * instance_size,
                Shape::Array(Type::Object) => class.bytes = class.array_bytes[self.reference_size / 8],
                Shape::Array(_) => {}
            }
        }
        let bytes: u64 = mirrors.iter().map(|class| self.mirror_size(*class)).sum();
        let index = self.special(Type::Object).0 as usize;
        self.classes[index].instances += mirrors.len() as u64;
        self.classes[index].bytes += bytes;
    }

    /// Only fields that every instance has a value for, so their number is bounded by the file's size.
    fn slots(&self, class: ClassId) -> Vec<Slot> {
        let (mut slots, mut offset) = (Vec::new(), 0);
        let Some(value_bytes) = self[class].value_bytes else { return slots };
        for declared_in in self.ancestry(class) {
            let is_reference = self[declared_in].name == "java.lang.ref.Reference";
            for field in &self[declared_in].record.fields {
                let end = offset + field.kind.size(self.id_size);
                if end > value_bytes {
                    return slots;
                }
                let weak = is_reference && self.symbol(field.name) == "referent";
                slots.push(Slot { declared_in, name: field.name, kind: field.kind, offset, weak });
                offset = end;
            }
        }
        slots
    }

    /// The class, and then its superclasses.
    pub(crate) fn ancestry(&self, class: ClassId) -> impl Iterator<Item = ClassId> {
        let superclass = |class: &ClassId| self.class_with_id(self[*class].record.superclass);
        std::iter::successors(Some(class), superclass).take(MAX_SUPERCLASSES)
    }

    pub(crate) fn extends(&self, class: ClassId, name: &str) -> bool {
        self.ancestry(class).any(|class| self[class].name == name)
    }

    /// Whether the class's loader is one that the VM never lets go of.
    pub(crate) fn is_permanent(&self, class: ClassId) -> bool {
        let loader = self[class].record.loader;
        loader == 0 || self.built_in_loaders.contains(&loader)
    }

    pub(crate) fn class_with_id(&self, id: Id) -> Option<ClassId> {
        self.by_id.get(&id).copied().filter(|_| id != 0)
    }

    pub(crate) fn class_named(&self, name: &str) -> Option<ClassId> {
        self.class_ids().find(|class| self[*class].name == name)
    }

    pub fn class_ids(&self) -> impl Iterator<Item = ClassId> + use<> {
        (0..self.classes.len() as u32).map(ClassId)
    }

    fn special(&self, kind: Type) -> ClassId {
        self.special[kind as usize].expect("every type was given a class")
    }

    pub(crate) fn symbol(&self, id: Id) -> &str {
        self.symbols.get(&id).map_or("?", |symbol| symbol)
    }

    fn header_size(&self) -> u64 {
        4 + self.id_size as u64
    }

    pub(crate) fn array_size(&self, element_bytes: u64) -> u64 {
        (self.header_size() + 4 + element_bytes).next_multiple_of(8)
    }

    fn mirror_size(&self, class: ClassId) -> u64 {
        // Names in angle brackets are the VM's own references, which it lists as if they were fields.
        let fields = self[class].record.statics.iter().filter(|(field, _)| !self.symbol(field.name).starts_with('<'));
        let statics: usize = fields.map(|(field, _)| field.kind.size(self.reference_size)).sum();
        (self[self.special(Type::Object)].instance_size + statics as u64).next_multiple_of(8)
    }

    /// The id, class and size of the object that a record describes, if any.
    #[inline]
    pub(crate) fn identify(&self, record: &Record<'_>) -> Option<(Id, ClassId, u64)> {
        Some(match *record {
            Record::Instance { id, class, .. } => {
                let class = *self.by_id.get(&class)?;
                (id, class, self[class].instance_size)
            }
            Record::ObjectArray { id, class, elements } => {
                let bytes = elements.len() / self.id_size * self.reference_size;
                (id, *self.by_id.get(&class)?, self.array_size(bytes as u64))
            }
            Record::PrimitiveArray { id, kind, elements } => {
                (id, self.special(kind), self.array_size(elements.len() as u64))
            }
            Record::Class(ref class) => {
                (class.id, self.special(Type::Object), self.mirror_size(*self.by_id.get(&class.id)?))
            }
            _ => return None,
        })
    }

    /// Visits each id that an object of `class` refers to, and says whether the reference is weak. Nulls are included.
    #[inline]
    pub(crate) fn references(&self, record: &Record<'_>, class: ClassId, mut visit: impl FnMut(Id, bool)) {
        match record {
            Record::Instance { values, .. } => {
                for slot in self[class].slots.iter().filter(|slot| slot.kind == Type::Object) {
                    visit(values.get(slot.offset..slot.offset + self.id_size).map_or(0, crate::number), slot.weak);
                }
            }
            Record::ObjectArray { elements, .. } => {
                elements.chunks_exact(self.id_size).for_each(|element| visit(crate::number(element), false));
            }
            Record::Class(class) => {
                let statics = class.statics.iter().filter(|(field, _)| field.kind == Type::Object);
                let own = [class.superclass, class.loader, class.signers, class.protection_domain];
                statics.map(|(_, id)| *id).chain(own).for_each(|id| visit(id, false));
            }
            _ => {}
        }
    }

    /// The frame at this depth of a thread's stack.
    pub(crate) fn frame(&self, thread: u32, depth: u32) -> Option<&Frame> {
        self.frames.get(self.traces.get(&self.threads.get(&thread)?.1)?.get(depth as usize)?)
    }

    pub(crate) fn frame_class(&self, frame: &Frame) -> Option<&Class> {
        self.by_serial.get(&frame.class_serial).map(|class| &self[*class])
    }

    /// As in a stack trace.
    pub(crate) fn frame_text(&self, frame: &Frame) -> String {
        let class = self.frame_class(frame).map_or("?", |class| &class.name);
        let place = match (frame.line, self.symbol(frame.source_file)) {
            (-3, _) => "Native Method".to_owned(),
            (_, "?") => "Unknown Source".to_owned(),
            (line @ 1.., file) => format!("{file}:{line}"),
            (_, file) => file.to_owned(),
        };
        format!("{class}.{}({place})", self.symbol(frame.method_name))
    }
}

impl std::ops::Index<ClassId> for Catalog {
    type Output = Class;

    fn index(&self, class: ClassId) -> &Class {
        &self.classes[class.0 as usize]
    }
}

fn primitive_name(letter: u8) -> Option<&'static str> {
    let index = b"ZCFDBSIJ".iter().position(|known| *known == letter)?;
    Some(["boolean", "char", "float", "double", "byte", "short", "int", "long"][index])
}

/// Turns `[[Ljava/lang/String;` into `java.lang.String[][]`.
fn source_name(internal: &str) -> String {
    let element = internal.trim_start_matches('[');
    let dimensions = internal.len() - element.len();
    let element = match element.as_bytes() {
        [letter] if dimensions > 0 => primitive_name(*letter).unwrap_or(element),
        [b'L', .., b';'] if dimensions > 0 => &element[1..element.len() - 1],
        _ => element,
    };
    element.replace('/', ".") + &"[]".repeat(dimensions)
}

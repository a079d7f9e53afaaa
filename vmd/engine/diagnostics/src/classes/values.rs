//! Describes values by reading their fields, since `toString` is the application's code. Never reaches a safepoint.

use std::fmt::Write;

use vmd_classfile::{BasicType, descriptor};
use vmd_runtime::jdk::{self, KnownClass, KnownField};
use vmd_runtime::objects::boxing;
use vmd_runtime::{Class, ClassRef, Handle, Thread, Value, mutf8, strings};

static ENUM: KnownClass = KnownClass::new("java/lang/Enum");
static ENUM_NAME: KnownField = ENUM.field("name");
static ARRAY_LIST: KnownClass = KnownClass::new("java/util/ArrayList");
static LIST_ELEMENTS: KnownField = ARRAY_LIST.field("elementData");
static LIST_SIZE: KnownField = ARRAY_LIST.field("size");
static HASH_MAP: KnownClass = KnownClass::new("java/util/HashMap");
static MAP_TABLE: KnownField = HASH_MAP.field("table");
static MAP_SIZE: KnownField = HASH_MAP.field("size");
static NODE: KnownClass = KnownClass::new("java/util/HashMap$Node");
static NODE_KEY: KnownField = NODE.field("key");
static NODE_VALUE: KnownField = NODE.field("value");
static NODE_NEXT: KnownField = NODE.field("next");

const MAX_STRING_UNITS: usize = 200;
/// Of an array or a collection; an object's fields may be twice as many.
const MAX_ITEMS: usize = 10;
/// From this length on, a description opens nothing further.
const ENOUGH_BYTES: usize = 2000;
/// How much of a map's table is searched for entries to show.
const MAX_BUCKETS: usize = 1024;

pub fn describe(thread: &Thread, basic_type: BasicType, value: Value, depth: usize) -> String {
    let mut writer = Writer { thread, text: String::new() };
    writer.value(basic_type, value, depth);
    writer.text
}

pub fn shortened(string: Handle) -> String {
    let length = strings::length(string);
    let start = String::from_utf16_lossy(&strings::part_to_utf16(string, 0..length.min(MAX_STRING_UNITS)));
    if length > MAX_STRING_UNITS { start + "..." } else { start }
}

pub fn throwable(thread: &Thread, throwable: Handle) -> String {
    let message = throwable.object(thread, &jdk::throwable::MESSAGE).map(|message| format!(": {}", shortened(message)));
    throwable.class().external_name() + &message.unwrap_or_default()
}

fn simple_name(class: ClassRef) -> String {
    let name = if class.is_array() { descriptor::external_name(class.name) } else { class.external_name() };
    name.rsplit('.').next().unwrap_or_default().to_owned()
}

struct Writer<'a> {
    thread: &'a Thread,
    text: String,
}

impl Writer<'_> {
    fn value(&mut self, basic_type: BasicType, value: Value, depth: usize) {
        let out = &mut self.text;
        let _ = match (basic_type, value) {
            (BasicType::Boolean, Value::Int(value)) => write!(out, "{}", value != 0),
            (BasicType::Char, Value::Int(unit)) => match char::from_u32(u32::from(unit as u16)) {
                Some(character) => write!(out, "{character:?}"),
                None => write!(out, "'\\u{{{unit:x}}}'"),
            },
            (_, Value::Int(value)) => write!(out, "{value}"),
            (_, Value::Long(value)) => write!(out, "{value}"),
            (_, Value::Float(value)) => write!(out, "{value:?}"),
            (_, Value::Double(value)) => write!(out, "{value:?}"),
            (_, Value::Object(Some(object))) => return self.object(object, depth),
            (_, Value::Object(None) | Value::Void) => write!(out, "null"),
        };
    }

    fn reference(&mut self, object: Option<Handle>, depth: usize) {
        self.value(BasicType::Reference, object.into(), depth);
    }

    fn object(&mut self, object: Handle, depth: usize) {
        let (thread, class) = (self.thread, object.class());
        if let Some((basic_type, value)) = boxing::unboxed(thread, object) {
            self.value(basic_type, value, depth);
        } else if class == jdk::STRING.get() {
            let _ = write!(self.text, "{:?}", shortened(object));
        } else if class == jdk::CLASS.get() {
            let _ = write!(self.text, "class {:?}", Class::of_mirror(object));
        } else if ENUM.includes(class) {
            self.text.extend(object.object(thread, &ENUM_NAME).map(shortened));
        } else if jdk::THROWABLE.includes(class) {
            self.text += &throwable(thread, object);
        } else {
            self.text += simple_name(class).trim_end_matches("[]");
            self.contents(object, depth);
        }
    }

    /// Another thread may be changing a collection, so its size is not taken on trust.
    fn contents(&mut self, object: Handle, depth: usize) {
        let (thread, class) = (self.thread, object.class());
        if let Some(component) = class.component {
            let inner = simple_name(component);
            let _ = write!(self.text, "[{}]{}", object.length(), &inner[inner.find('[').unwrap_or(inner.len())..]);
            self.items(0..object.length(), MAX_ITEMS, depth, |this, index, depth| {
                this.value(component.basic_type(), object.element_value(thread, index), depth);
            });
        } else if ARRAY_LIST.includes(class) {
            let (size, array) = (object.get::<i32>(&LIST_SIZE), object.object(thread, &LIST_ELEMENTS));
            let _ = write!(self.text, "({size})");
            let elements = array.into_iter().flat_map(|array| {
                (0..array.length().min(size as usize)).map(move |index| array.element(thread, index))
            });
            self.items(elements, MAX_ITEMS, depth, Writer::reference);
        } else if HASH_MAP.includes(class) {
            let _ = write!(self.text, "({})", object.get::<i32>(&MAP_SIZE));
            let buckets = object
                .object(thread, &MAP_TABLE)
                .into_iter()
                .flat_map(|table| (0..table.length().min(MAX_BUCKETS)).map(move |index| table.element(thread, index)));
            let nodes = buckets.flat_map(|first| std::iter::successors(first, |node| node.object(thread, &NODE_NEXT)));
            self.items(nodes, MAX_ITEMS, depth, |this, node, depth| {
                this.reference(node.object(thread, &NODE_KEY), depth);
                this.text.push('=');
                this.reference(node.object(thread, &NODE_VALUE), depth);
            });
        } else {
            // The collector must not see a weak reference's referent being read like any other field.
            let holders = class.ancestry().filter(|holder| Some(*holder) != jdk::REFERENCE.if_loaded());
            let fields = holders.flat_map(|holder| holder.declared_fields()).filter(|field| !field.is_static());
            self.items(fields, 2 * MAX_ITEMS, depth, |this, field, depth| {
                let _ = write!(this.text, "{}=", mutf8::text(field.name));
                this.value(field.basic_type, object.value(thread, field), depth);
            });
        }
    }

    fn items<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        most: usize,
        depth: usize,
        show: impl Fn(&mut Self, T, usize),
    ) {
        self.text.push('{');
        for (index, item) in items.enumerate() {
            self.text += if index == 0 { "" } else { ", " };
            if depth == 0 || index == most || self.text.len() >= ENOUGH_BYTES {
                self.text += "...";
                break;
            }
            show(self, item, depth - 1);
        }
        self.text.push('}');
    }
}

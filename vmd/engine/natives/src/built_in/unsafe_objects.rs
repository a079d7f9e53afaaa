//! `Unsafe`'s operations on classes, objects and threads. Slot 0 is the `Unsafe` itself.

use super::clocks;
use crate::{jni, reflection};
use std::time::Duration;
use vmd_heap::ObjRef;
use vmd_heap::layout::ARRAY_DATA_OFFSET;
use vmd_runtime::natives::NativeCall;
use vmd_runtime::objects::size_of_type;
use vmd_runtime::{Arguments, Class, ClassRef, FieldRef, Result, Thread, Value, java, jdk, strings};

pub fn find(name: &str) -> Option<NativeCall> {
    Some(match name {
        "objectFieldOffset0" => |thread, arguments| Ok(i64::from(field(thread, arguments, false)?.offset).into()),
        "objectFieldOffset1" => offset_by_name,
        "staticFieldOffset0" => |thread, arguments| Ok(i64::from(field(thread, arguments, true)?.offset).into()),
        "staticFieldBase0" => |thread, arguments| Ok(field(thread, arguments, true)?.class.mirror().into()),
        "arrayBaseOffset0" => {
            |thread, arguments| component(thread, arguments).map(|_| (ARRAY_DATA_OFFSET as i32).into())
        }
        "arrayIndexScale0" => {
            |thread, arguments| Ok((size_of_type(component(thread, arguments)?.basic_type()) as i32).into())
        }
        "shouldBeInitialized0" => |thread, arguments| {
            let class = class(thread, arguments)?;
            Ok((class.file.is_some() && !class.is_initialized()).into())
        },
        "ensureClassInitialized0" => |thread, arguments| class(thread, arguments)?.initialize(thread).map(Value::from),
        "allocateInstance" => {
            |thread, arguments| jni::allocate_instance(thread, class(thread, arguments)?).map(Value::from)
        }
        "defineClass0" => define_class,
        "throwException" => |thread, arguments| thread.throw_object(arguments.non_null(thread, 1)?),
        "getUncompressedObject" => |thread, arguments| {
            // SAFETY: the caller vouches that the address holds a full-width reference.
            let object = unsafe { (arguments.long(1) as *const Option<ObjRef>).read() };
            Ok(object.map(|object| thread.handle(object)).into())
        },
        "park" => park,
        "unpark" => |_, arguments| {
            let target = arguments.object(1).filter(|object| object.is_instance_of(jdk::THREAD.get()));
            target.and_then(Thread::of).inspect(|thread| thread.unpark());
            Ok(Value::Void)
        },
        "getLoadAverage0" => |thread, arguments| {
            let count = arguments.int(2);
            // SAFETY: Java code has checked the count against the array's length.
            let fill = |samples: &mut [f64]| unsafe { libc::getloadavg(samples.as_mut_ptr(), count) };
            Ok(arguments.non_null(thread, 1)?.with_elements(fill).into())
        },
        _ => return None,
    })
}

fn class(thread: &Thread, arguments: Arguments) -> Result<ClassRef> {
    arguments.non_null(thread, 1).map(Class::of_mirror)
}

fn component(thread: &Thread, arguments: Arguments) -> Result<ClassRef> {
    // HotSpot means to throw an `InvalidClassException`, and names the wrong package.
    let missing = || thread.throw(java::NO_CLASS_DEF_FOUND, "java/lang/InvalidClassException");
    class(thread, arguments)?.component.map_or_else(missing, Ok)
}

fn field(thread: &Thread, arguments: Arguments, is_static: bool) -> Result<FieldRef> {
    let field = reflection::field_of(thread, arguments.non_null(thread, 1)?);
    if field.is_static() == is_static { Ok(field) } else { thread.throw_bare(java::ILLEGAL_ARGUMENT) }
}

fn offset_by_name(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let name = strings::to_mutf8(arguments.non_null(thread, 2)?);
    match class(thread, arguments)?.declared_fields().find(|field| field.name == name) {
        Some(field) => Ok(i64::from(field.offset).into()),
        None => thread.throw_bare(java::INTERNAL),
    }
}

fn define_class(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let mut name = arguments.object(1).map(strings::to_mutf8);
    name.iter_mut().flatten().filter(|byte| **byte == b'.').for_each(|dot| *dot = b'/');
    let (start, length) = (arguments.int(3) as u32 as usize, arguments.int(4) as u32 as usize);
    let part = |all: &mut [u8]| all.get(start..start + length).map(<[u8]>::to_vec);
    let Some(bytes) = arguments.non_null(thread, 2)?.with_elements(part) else {
        return thread.throw_bare(java::ARRAY_INDEX_OUT_OF_BOUNDS);
    };
    let mirror = reflection::define_class(thread, name.as_deref(), arguments.object(5), &bytes)?.mirror();
    mirror.set_object(&jdk::mirror::PROTECTION_DOMAIN, arguments.object(6));
    Ok(mirror.into())
}

fn park(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let (is_deadline, time) = (arguments.boolean(1), arguments.long(2));
    thread.park(match (is_deadline, time) {
        (false, 0) => None,
        (false, nanos) => Some(Duration::from_nanos(nanos.max(0) as u64)),
        (true, millis) => {
            Some(Duration::from_millis(millis.saturating_sub(clocks::current_time_millis()).max(0) as u64))
        }
    });
    thread.poll().map(Value::from)
}

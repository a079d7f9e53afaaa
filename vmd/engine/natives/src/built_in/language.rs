//! The small, hot natives of `java.lang`.

use super::{array_copy, clocks};
use std::time::Duration;
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Arguments, Result, Thread, Value, java, jdk, strings};

pub fn find(class: &str, name: &str) -> Option<NativeCall> {
    Some(match (class, name) {
        ("java/lang/Object", "getClass") => |thread, this| Ok(this.non_null(thread, 0)?.class().mirror().into()),
        ("java/lang/Object", "hashCode") | ("java/lang/System", "identityHashCode") => {
            |thread, arguments| Ok(arguments.object(0).map_or(0, |object| object.identity_hash(thread)).into())
        }
        ("java/lang/Object", "clone") => clone,
        ("java/lang/Object", "wait") => wait,
        ("java/lang/Object", "notify") => {
            |thread, this| thread.notify(this.non_null(thread, 0)?, false).map(Value::from)
        }
        ("java/lang/Object", "notifyAll") => {
            |thread, this| thread.notify(this.non_null(thread, 0)?, true).map(Value::from)
        }
        ("java/lang/System", "arraycopy") => |thread, arguments| {
            let (source, target) = (arguments.non_null(thread, 0)?, arguments.non_null(thread, 2)?);
            array_copy::copy(thread, source, arguments.int(1), target, arguments.int(3), arguments.int(4))
                .map(Value::from)
        },
        ("java/lang/System", "nanoTime") => |_, _| Ok(clocks::nano_time().into()),
        ("java/lang/System", "currentTimeMillis") => |_, _| Ok(clocks::current_time_millis().into()),
        ("java/lang/Thread", "currentThread") => |thread, _| Ok(thread.object().into()),
        ("java/lang/Thread", "holdsLock") => {
            |thread, arguments| Ok(thread.holds_lock(arguments.non_null(thread, 0)?).into())
        }
        ("java/lang/String", "intern") => |thread, this| Ok(strings::intern(thread, this.non_null(thread, 0)?).into()),
        ("java/lang/Float", "floatToRawIntBits") => |_, arguments| Ok(arguments.int(0).into()),
        ("java/lang/Float", "intBitsToFloat") => |_, arguments| Ok(arguments.float(0).into()),
        ("java/lang/Double", "doubleToRawLongBits") => |_, arguments| Ok(arguments.long(0).into()),
        ("java/lang/Double", "longBitsToDouble") => |_, arguments| Ok(arguments.double(0).into()),
        ("java/lang/StrictMath", "sqrt") => |_, arguments| Ok(arguments.double(0).sqrt().into()),
        _ => return None,
    })
}

fn clone(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let object = arguments.non_null(thread, 0)?;
    if !object.class().is_array() && !object.is_instance_of(jdk::CLONEABLE.get()) {
        return thread.throw(java::CLONE_NOT_SUPPORTED, object.class().external_name());
    }
    thread.clone_object(object).map(Value::from)
}

fn wait(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let timeout = match u64::try_from(arguments.long(1)) {
        Ok(0) => None,
        Ok(millis) => Some(Duration::from_millis(millis)),
        Err(_) => return thread.throw(java::ILLEGAL_ARGUMENT, "timeout value is negative"),
    };
    thread.wait(arguments.non_null(thread, 0)?, timeout).map(Value::from)
}

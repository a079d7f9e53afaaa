//! A class's constant pool. The `pool` argument is the class itself.

use crate::reflection::constant_pool::{self, Entry, Loading};
use vmd_classfile::Constant;
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, Result, Thread, entry};

fn at(thread: &Thread, pool: JObject, index: i32) -> Result<Entry<'_>> {
    Ok(Entry { thread, class: pool.class(thread)?, index })
}

entry! { exported:
    fn JVM_GetClassConstantPool(thread, class: JObject) -> Option<Handle> {
        constant_pool::of(thread, class.class(thread)?)
    }

    fn JVM_ConstantPoolGetSize(thread, _: JObject, pool: JObject) -> i32 {
        Ok(pool.class(thread)?.pool().len() as i32)
    }

    fn JVM_ConstantPoolGetTagAt(thread, _: JObject, pool: JObject, index: i32) -> u8 {
        at(thread, pool, index)?.tag()
    }

    fn JVM_ConstantPoolGetUTF8At(thread, _: JObject, pool: JObject, index: i32) -> Handle {
        at(thread, pool, index)?.utf8()
    }

    fn JVM_ConstantPoolGetStringAt(thread, _: JObject, pool: JObject, index: i32) -> Handle {
        at(thread, pool, index)?.string()
    }

    fn JVM_ConstantPoolGetIntAt(thread, _: JObject, pool: JObject, index: i32) -> i32 {
        let entry = at(thread, pool, index)?;
        entry.pick(|found| if let Constant::Integer(value) = found { Some(value) } else { None })
    }

    fn JVM_ConstantPoolGetLongAt(thread, _: JObject, pool: JObject, index: i32) -> i64 {
        let entry = at(thread, pool, index)?;
        entry.pick(|found| if let Constant::Long(value) = found { Some(value) } else { None })
    }

    fn JVM_ConstantPoolGetFloatAt(thread, _: JObject, pool: JObject, index: i32) -> f32 {
        let entry = at(thread, pool, index)?;
        entry.pick(|found| if let Constant::Float(value) = found { Some(value) } else { None })
    }

    fn JVM_ConstantPoolGetDoubleAt(thread, _: JObject, pool: JObject, index: i32) -> f64 {
        let entry = at(thread, pool, index)?;
        entry.pick(|found| if let Constant::Double(value) = found { Some(value) } else { None })
    }

    fn JVM_ConstantPoolGetClassAt(thread, _: JObject, pool: JObject, index: i32) -> Option<Handle> {
        Ok(at(thread, pool, index)?.class(Loading::Allowed)?.map(|class| class.mirror()))
    }

    fn JVM_ConstantPoolGetClassAtIfLoaded(thread, _: JObject, pool: JObject, index: i32) -> Option<Handle> {
        Ok(at(thread, pool, index)?.class(Loading::Avoided)?.map(|class| class.mirror()))
    }

    fn JVM_ConstantPoolGetMethodAt(thread, _: JObject, pool: JObject, index: i32) -> Option<Handle> {
        at(thread, pool, index)?.method(Loading::Allowed)
    }

    fn JVM_ConstantPoolGetMethodAtIfLoaded(thread, _: JObject, pool: JObject, index: i32) -> Option<Handle> {
        at(thread, pool, index)?.method(Loading::Avoided)
    }

    fn JVM_ConstantPoolGetFieldAt(thread, _: JObject, pool: JObject, index: i32) -> Option<Handle> {
        at(thread, pool, index)?.field(Loading::Allowed)
    }

    fn JVM_ConstantPoolGetFieldAtIfLoaded(thread, _: JObject, pool: JObject, index: i32) -> Option<Handle> {
        at(thread, pool, index)?.field(Loading::Avoided)
    }

    fn JVM_ConstantPoolGetClassRefIndexAt(thread, _: JObject, pool: JObject, index: i32) -> i32 {
        Ok(at(thread, pool, index)?.member()?.class_index.into())
    }

    fn JVM_ConstantPoolGetMemberRefInfoAt(thread, _: JObject, pool: JObject, index: i32) -> Handle {
        at(thread, pool, index)?.member_texts()
    }

    fn JVM_ConstantPoolGetNameAndTypeRefIndexAt(thread, _: JObject, pool: JObject, index: i32) -> i32 {
        at(thread, pool, index)?.name_and_type_index().map(i32::from)
    }

    fn JVM_ConstantPoolGetNameAndTypeRefInfoAt(thread, _: JObject, pool: JObject, index: i32) -> Handle {
        at(thread, pool, index)?.name_and_type_texts()
    }
}

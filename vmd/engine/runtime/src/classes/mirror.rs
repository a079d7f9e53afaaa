//! Mirrors: the `java.lang.Class` objects, which also hold the static fields.

use super::{Class, ClassRef};
use crate::jdk::mirror as fields;
use crate::{Handle, Result, Thread, metaspace, vm};
use vmd_heap::ObjRef;

/// Gives mirrors to the classes that were loaded before `java.lang.Class` could be instantiated.
pub(crate) fn create_early_mirrors(thread: &Thread, mirror_class: ClassRef) -> Result<()> {
    vm().mirror_class.get_or_init(|| mirror_class);
    let early = std::mem::take(&mut *vm().classes.lock());
    early.into_iter().try_for_each(|class| class.create_mirror(thread))
}

impl Class {
    /// The class's `java.lang.Class`. The handle does not itself keep the class alive: a copy would.
    #[inline]
    pub fn mirror(&self) -> Handle {
        // SAFETY: the slot is a root for as long as the class lives.
        unsafe { Handle::of_root(self.shape.mirror_slot()) }.expect("a live class has a mirror")
    }

    /// The class that a `java.lang.Class` stands for.
    #[inline]
    pub fn of_mirror(mirror: Handle) -> ClassRef {
        // SAFETY: the reference is used at once.
        Class::of_raw_mirror(unsafe { mirror.raw() }).expect("this Class object was not made by the VM")
    }

    /// `None` for a `Class` object that the VM did not make.
    #[inline]
    pub fn of_raw_mirror(mirror: ObjRef) -> Option<ClassRef> {
        // SAFETY: a mirror has this field, and keeps the class that it names alive.
        unsafe {
            let address = mirror.field(fields::RECORD.offset()).read::<u32>();
            (address != 0).then(|| metaspace::at(address))
        }
    }

    /// Enters the class in the VM's list. Only a local handle keeps it alive so far.
    pub(super) fn create_mirror(&'static self, thread: &Thread) -> Result<()> {
        if let Some(mirror_class) = vm().mirror_class.get() {
            let size = mirror_class.instance_size() + self.layout.static_bytes as usize;
            let references = self.layout.static_references as usize;
            // SAFETY: the memory has room for the fields and the statics.
            let mirror = thread.allocate(size, |memory| unsafe {
                ObjRef::initialize_mirror(memory, &mirror_class.shape, size, references)
            })?;
            mirror.set(&fields::RECORD, self.address() as i32);
            mirror.set_object(&fields::LOADER, self.loader.object(thread));
            mirror.set_object(&fields::MODULE, self.module().object(thread));
            mirror.set_object(&fields::COMPONENT, self.component.map(|component| component.mirror()));
            // SAFETY: the slot becomes a root below, before any safepoint.
            unsafe { self.shape.mirror_slot().write(Some(mirror.raw())) };
        }
        vm().classes.lock().push(self);
        Ok(())
    }
}

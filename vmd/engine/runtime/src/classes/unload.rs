//! Freeing the classes and loaders that a full collection found unreachable.

use super::{Class, ClassRef, Loader, LoaderRef};
use crate::{World, interpreter, vm};
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::Relaxed;

fn class_is_dead(class: ClassRef) -> bool {
    class.shape.mirror().is_none()
}

fn loader_is_dead(loader: LoaderRef) -> bool {
    // SAFETY: every loader but the boot loader has a weak global handle.
    !loader.is_boot() && unsafe { loader.object_slot().read() }.is_none()
}

pub(crate) fn unload_dead(world: &World) {
    let vm = vm();
    crate::sampling::before_unloading();
    let classes: Vec<ClassRef> = vm.classes.lock().extract_if(.., |class| class_is_dead(class)).collect();
    let loaders: Vec<LoaderRef> = vm.loaders.lock().extract_if(.., |loader| loader_is_dead(loader)).collect();
    if classes.is_empty() && loaders.is_empty() {
        return;
    }
    vm.constraints.lock().forget(loader_is_dead, class_is_dead);
    if let Some(compiler) = vm.compiler {
        compiler.classes_unloading(world, &classes);
    }
    let addresses: FxHashSet<u32> = classes.iter().map(|class| class.address()).collect();
    for class in vm.classes.lock().iter() {
        class.subtypes.lock().retain(|subtype| !class_is_dead(subtype));
        class.method_versions().for_each(|method| interpreter::forget_classes(method, &addresses));
    }
    for class in classes.iter().filter(|class| class.file.is_some()) {
        vm.class_counts.unloaded.fetch_add(1, Relaxed);
        vm.class_counts.unloaded_bytes.fetch_add(class.metadata_bytes() as u64, Relaxed);
        vm.events.class_unloaded(class);
    }
    // SAFETY: no object, frame, code or live class refers to them any more.
    classes.into_iter().for_each(|class| unsafe { Class::free(class) });
    for loader in loaders {
        let modules =
            loader.modules.lock().iter().filter_map(|module| module.object_slot.get().copied()).collect::<Vec<_>>();
        modules.into_iter().for_each(|slot| vm.weak_globals.remove(slot as *mut _));
        vm.weak_globals.remove(loader.object_slot());
        // SAFETY: the record was leaked from a box, and its classes went with its object.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(loader) as usize as *mut Loader) });
    }
}

//! Checks the whole heap, trusting as little as it can:
//!
//! - Objects lie end to end, each with a class word that points into the metadata space and no forwarding bits.
//! - Every root, and every reference in an object, is null or the start of an object that is not a filler.
//! - The collector's own tables agree with each object and each reference.

use crate::access::{Width, with_width};
use crate::bitmap::Bitmap;
use crate::collector::Pause;
use crate::layout::OBJECT_ALIGNMENT;
use crate::{Address, CollectionKind, ObjRef, memory, scan};

pub(crate) fn verify(pause: &mut Pause) -> Result<(), String> {
    if let Some(z) = pause.heap.collector.as_z() {
        return z.verify(pause);
    }
    let starts = check_headers(pause)?;
    let heap = pause.heap;
    let is_object = |object: ObjRef| {
        let address = object.address();
        heap.contains(address) && address.as_usize().is_multiple_of(OBJECT_ALIGNMENT) && starts.get(address)
    };

    let mut result = Ok(());
    let mut check_root = |strength: &str, slot: &mut Option<ObjRef>| {
        if let Some(target) = slot.filter(|&target| result.is_ok() && !is_object(target)) {
            result = Err(format!("the {strength} root at {slot:p} points to {target:?}, where no object starts"));
        }
    };
    check_root("pending list", &mut heap.pending());
    pause.host.visit_strong_roots(CollectionKind::Full, &mut |slot| check_root("strong", slot));
    pause.host.visit_weak_roots(CollectionKind::Full, &mut |slot| check_root("weak", slot));
    result?;
    with_width!(W => check_references::<W>(pause, is_object))
}

/// Returns where the objects start.
fn check_headers(pause: &Pause) -> Result<Bitmap, String> {
    let heap = pause.heap;
    let mut starts =
        Bitmap::new(heap.memory.start(), heap.settings().reserved_size()).map_err(|error| error.to_string())?;
    for range in heap.collector.used_ranges() {
        let (mut at, mut previous) = (range.start, None);
        while at < range.end {
            // SAFETY: the header is in the heap, and its class word is checked before it is followed.
            let object = unsafe { ObjRef::from_address(at) };
            let fault = |what: &str| {
                let before = previous.map_or("the bottom of its space".into(), describe);
                Err(format!("{}, after {before}, {what}", describe(object)))
            };
            let shape = object.class_word() as usize;
            if !memory::metadata().contains(Address::new(shape)) || !shape.is_multiple_of(align_of::<crate::Shape>()) {
                return fault("has no shape");
            }
            let size = object.size();
            if size < object.shape().instance_size() || size == 0 || size > range.end - at {
                return fault(&format!("claims {size} bytes with {} left in its space", range.end - at));
            }
            if object.lock_word().load(std::sync::atomic::Ordering::Relaxed) & 3 == 3 {
                return fault("is marked as forwarded");
            }
            if let Err(what) = heap.collector.audit_object(object) {
                return fault(&what);
            }
            if object.class_word() != memory::filler_shape().class_word() {
                starts.set(at);
            }
            (at, previous) = (at + size, Some(object));
        }
    }
    Ok(starts)
}

fn check_references<W: Width>(pause: &Pause, is_object: impl Fn(ObjRef) -> bool) -> Result<(), String> {
    let collector = &pause.heap.collector;
    let mut result = Ok(());
    let mut check = |holder: ObjRef| {
        scan::for_each_slot::<W>(holder, |slot| {
            let Some(target) = slot.get::<W>().filter(|_| result.is_ok()) else { return };
            let checked = if is_object(target) {
                collector.audit_reference(slot.address(), target).map_err(|why| format!("{}, {why}", describe(target)))
            } else {
                Err(format!("{target:?}, where no object starts"))
            };
            let offset = slot.address() - holder.address();
            result = checked.map_err(|what| format!("offset {offset} of {} points to {what}", describe(holder)));
        });
    };
    for range in collector.used_ranges() {
        // SAFETY: `check_headers` has walked the same range.
        unsafe { scan::walk(range, &mut check) };
    }
    result
}

fn describe(object: ObjRef) -> String {
    format!("object {object:?} (class word {:#x})", object.class_word())
}

//! The table through which `vmd-postmortem` reads a stopped VM, or its core file, from outside.
//!
//! It names offsets, constants and addresses. All are measured on the types themselves, so moving a field needs no
//! change here or in the reader. A change in what the data means needs a new [`VERSION`] in both.

use crate::frames::{Frame, FrameKind, HeldLock};
use crate::threads::{Thread, monitor};
use crate::{Class, Field, Method, classes, compiled, flags, interpreter, vm};
use std::cell::RefCell;
use std::mem::{offset_of, transmute_copy};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use vmd_heap::{Shape, Tlab, access, layout};

const VERSION: u64 = 1;

#[repr(C)]
struct Table {
    magic: [u8; 16],
    version: u64,
    /// Written once by the booting thread; 0 until `entries` is set.
    count: AtomicUsize,
    entries: AtomicPtr<Entry>,
}

#[repr(C)]
struct Entry {
    name: [u8; 32],
    value: usize,
}

#[unsafe(no_mangle)]
static VMD_POSTMORTEM: Table = Table {
    magic: *b"vmd-postmortem\0\0",
    version: VERSION,
    count: AtomicUsize::new(0),
    entries: AtomicPtr::new(std::ptr::null_mut()),
};

pub(crate) type Entries = Vec<(&'static str, usize)>;

pub(crate) fn address_of<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

pub(crate) fn publish() {
    let entry = |(text, value): (&str, usize)| {
        let mut name = [0; 32];
        name[..text.len()].copy_from_slice(text.as_bytes());
        Entry { name, value }
    };
    let parts = [library_types(), objects(), heap(), metadata(), threads(), compiled::outline(), flags::outline()];
    let entries = parts.into_iter().flatten().map(entry).collect::<Vec<_>>().leak();
    VMD_POSTMORTEM.entries.store(entries.as_mut_ptr(), Relaxed);
    VMD_POSTMORTEM.count.store(entries.len(), Release);
}

/// Rust does not say in which order the words of these types lie, so they are found by their values.
fn library_types() -> Entries {
    let vector = vec![0u64, 0, 0];
    let (mut shortened, slice) = (vector.clone(), vector.as_slice());
    shortened.truncate(1);
    // SAFETY: a vector is three words and a slice two, without padding; so are the two halves of a present option.
    let (vector_words, slice_words, option): ([usize; 3], [usize; 2], [u32; 2]) =
        unsafe { (transmute_copy(&shortened), transmute_copy(&slice), transmute_copy(&Some(7u32))) };
    let find = |words: &[usize], value| 8 * words.iter().position(|word| *word == value).expect("a word holds it");
    vec![
        ("vec_data", find(&vector_words, shortened.as_ptr().addr())),
        ("vec_length", find(&vector_words, 1)),
        ("slice_data", find(&slice_words, slice.as_ptr().addr())),
        ("slice_length", find(&slice_words, 3)),
        ("option_is_some", if option[0] == 7 { 4 } else { 0 }),
        ("option_value", if option[0] == 7 { 0 } else { 4 }),
    ]
}

fn objects() -> Entries {
    vec![
        ("reference_size", access::reference_size()),
        ("narrow_shift", layout::NARROW_SHIFT as usize),
        ("object_lock", layout::LOCK_WORD_OFFSET),
        ("object_class", layout::CLASS_WORD_OFFSET),
        ("array_length", layout::ARRAY_LENGTH_OFFSET),
        ("array_data", layout::ARRAY_DATA_OFFSET),
        ("mirror_size", layout::MIRROR_SIZE_OFFSET),
        ("lock_inflated", monitor::INFLATED as usize),
        ("lock_owner_shift", monitor::OWNER_SHIFT as usize),
        ("monitor_owner", offset_of!(monitor::Monitor, owner)),
    ]
}

fn heap() -> Entries {
    let (outline, (globals, global_count)) = (vm().heap.outline(), vm().globals.outline());
    let spaces = outline.spaces.leak();
    vec![
        // With a count of 0, it leads to ZGC's pages instead, or nowhere.
        ("heap_spaces", if spaces.is_empty() { outline.pages } else { spaces.as_ptr().addr() }),
        ("heap_space_count", spaces.len()),
        ("heap_unswept_start", outline.unswept[0]),
        ("heap_unswept_end", outline.unswept[1]),
        ("heap_regions", outline.regions.map_or(0, |words| address_of(Box::leak(Box::new(words))))),
        ("heap_marks", outline.marks),
        ("heap_collecting", vm().heap.collecting_flag()),
        ("heap_filler", vmd_heap::Outline::filler_class_word() as usize),
        ("globals", globals),
        ("global_count", global_count),
    ]
}

fn metadata() -> Entries {
    let (body, inlined) = classes::Body::outline();
    vec![
        ("classes", vm().classes.data_ptr().addr()),
        ("class_name", offset_of!(Class, name)),
        ("class_super", offset_of!(Class, super_class)),
        ("class_fields", offset_of!(Class, fields)),
        ("class_file", offset_of!(Class, file_bytes)),
        ("class_block_size", offset_of!(Class, block_bytes)),
        ("class_is_permanent", offset_of!(Class, is_permanent)),
        ("class_mirror", offset_of!(Class, shape) + Shape::MIRROR_OFFSET),
        ("class_instance_size", offset_of!(Class, shape) + Shape::INSTANCE_SIZE_OFFSET),
        ("field_size", size_of::<Field>()),
        ("field_name", offset_of!(Field, name)),
        ("field_descriptor", offset_of!(Field, descriptor)),
        ("field_offset", offset_of!(Field, offset)),
        ("field_access", offset_of!(Field, access)),
        ("field_is_injected", offset_of!(Field, is_injected)),
        ("method_class", offset_of!(Method, class)),
        ("method_name", offset_of!(Method, name)),
        ("method_descriptor", offset_of!(Method, descriptor)),
        ("method_access", offset_of!(Method, access)),
        ("method_index", offset_of!(Method, position)),
        ("method_file", offset_of!(Method, file)),
        ("file_bytes", offset_of!(classes::File, bytes)),
        ("method_cells", offset_of!(Method, cells)),
        ("method_body", body),
        ("body_rewritten", inlined),
    ]
}

fn threads() -> Entries {
    let locks = RefCell::new(Vec::<HeldLock>::new());
    let mut entries = vec![
        ("thread_locks", offset_of!(Thread, locks) + locks.as_ptr().addr() - address_of(&locks)),
        ("thread_buffer_top", offset_of!(Thread, tlab) + Tlab::TOP_OFFSET),
        ("thread_buffer_end", offset_of!(Thread, tlab) + Tlab::END_OFFSET),
        ("buffer_reserve", vmd_heap::Outline::BUFFER_RESERVE),
        ("held_size", size_of::<HeldLock>()),
        ("held_object", offset_of!(HeldLock, object)),
        ("held_frame", offset_of!(HeldLock, frame)),
        ("frame_previous", offset_of!(Frame, previous)),
        ("frame_method", offset_of!(Frame, method)),
        ("frame_kind", offset_of!(Frame, kind)),
        ("frame_advance", offset_of!(Frame, advance)),
        ("frame_pc", offset_of!(Frame, pc)),
        ("frame_sp", offset_of!(Frame, sp)),
        ("frame_locals", offset_of!(Frame, locals)),
        ("kind_interpreted", FrameKind::Interpreted as usize),
        ("kind_native", FrameKind::Native as usize),
        ("kind_arguments", FrameKind::Arguments as usize),
        ("kind_anchor", FrameKind::Compiled as usize),
        ("interpreter", interpreter::loop_address()),
    ];
    entries.extend(Thread::outline());
    entries
}

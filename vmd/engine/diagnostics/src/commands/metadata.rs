//! Reports on class metadata.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use vmd_runtime::{Handle, LoaderRef, Thread, flags, jdk, vm};

use crate::memory::Outside;

pub fn usage() -> String {
    let now = Outside::now();
    let megabytes = |bytes: usize| format!("{:.2} MB", bytes as f64 / f64::from(1 << 20));
    let (loaders, classes) = (vm().all_loaders().len(), vm().all_classes().len());
    let mut text = format!("Total Usage - {loaders} loaders, {classes} classes:\n");
    for (name, (used, committed)) in
        [("Non-class space", now.non_class()), ("Class space", now.classes()), ("Both", now.metaspace())]
    {
        let _ = writeln!(text, "{name:>17}: {:>10} committed, {:>10} used", megabytes(committed), megabytes(used));
    }
    let limit = flags::MAX_METASPACE_SIZE.explicit().map_or("unlimited".into(), megabytes);
    let (reserved, threshold) = (megabytes(now.class_space.reserved), megabytes(flags::METASPACE_SIZE.get()));
    text + &format!(
        "\nMaxMetaspaceSize: {limit}\nCompressedClassSpaceSize: {reserved}\nInitial GC threshold: {threshold}\n"
    )
}

#[derive(Clone, Copy, Default)]
struct Share {
    classes: usize,
    bytes: usize,
}

/// HotSpot's table. Metadata here is not handed out in chunks, so its two sizes are the same.
pub fn loader_statistics(thread: &Thread) -> String {
    // The ordinary classes of each loader, and its hidden ones.
    let mut shares: FxHashMap<LoaderRef, [Share; 2]> = FxHashMap::default();
    for class in vm().all_classes().into_iter().filter(|class| class.primitive.is_none()) {
        let share = &mut shares.entry(class.loader).or_default()[usize::from(class.is_hidden)];
        *share = Share { classes: share.classes + 1, bytes: share.bytes + class.metadata_bytes() };
    }
    let figures = |Share { classes, bytes }| format!("{classes:6}  {bytes:8}  {bytes:8}  ");
    let class_address = |object: Option<Handle>| object.map_or(0, |object| object.class().address());
    let mut text =
        "ClassLoader         Parent              CLD*               Classes   ChunkSz   BlockSz  Type\n".to_owned();
    let loaders = vm().all_loaders();
    for &loader in &loaders {
        let [ordinary, hidden] = shares.get(loader).copied().unwrap_or_default();
        let object = loader.object(thread);
        let parent = object.and_then(|object| object.object(thread, &jdk::loader::PARENT));
        let kind = object.map_or("<boot class loader>".into(), |object| object.class().external_name());
        let (own, parent, record) = (class_address(object), class_address(parent), std::ptr::from_ref(loader).addr());
        let _ = writeln!(text, "{own:#018x}  {parent:#018x}  {record:#018x}  {}{kind}", figures(ordinary));
        if hidden.classes > 0 {
            let _ = writeln!(text, "{:60}{} + hidden classes", "", figures(hidden));
        }
    }
    let sum = |part: fn(&Share) -> usize| shares.values().flatten().map(part).sum();
    let total = figures(Share { classes: sum(|share| share.classes), bytes: sum(|share| share.bytes) });
    text + &format!(
        "Total = {:<52}{total}\nChunkSz, BlockSz: bytes of metadata in the loader's classes\n",
        loaders.len()
    )
}

//! Reports on class metadata.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use vmd_runtime::{ClassRef, Handle, LoaderRef, Thread, flags, jdk, vm};

use super::Reply;
use super::syntax::Arguments;
use crate::memory::Outside;

pub fn usage(thread: &Thread, arguments: &Arguments) -> Reply {
    let (unit, shift) = match arguments.text("scale").unwrap_or("MB").to_ascii_uppercase().as_str() {
        "1" | "B" => ("bytes", 0),
        "K" | "KB" => ("KB", 10),
        "M" | "MB" => ("MB", 20),
        "G" | "GB" => ("GB", 30),
        other => return Err(format!("Invalid scale: \"{other}\"; use 1, KB, MB or GB.")),
    };
    let size = |bytes: usize| format!("{:.*} {unit}", shift.min(2), bytes as f64 / f64::from(1 << shift));
    let mut text = String::new();
    if arguments.switch("show-loaders") && !arguments.switch("basic") {
        text = usage_by_loader(thread, arguments.switch("show-classes"), size);
    }
    let now = Outside::now();
    let (loaders, classes) = (vm().all_loaders().len(), vm().all_classes().len());
    let _ = writeln!(text, "Total Usage - {loaders} loaders, {classes} classes:");
    for (name, (used, committed)) in
        [("Non-class space", now.non_class()), ("Class space", now.classes()), ("Both", now.metaspace())]
    {
        let _ = writeln!(text, "{name:>17}: {:>10} committed, {:>10} used", size(committed), size(used));
    }
    let limit = flags::MAX_METASPACE_SIZE.explicit().map_or("unlimited".into(), size);
    let (reserved, threshold) = (size(now.class_space.reserved), size(flags::METASPACE_SIZE.get()));
    Ok(text
        + &format!(
            "\nMaxMetaspaceSize: {limit}\nCompressedClassSpaceSize: {reserved}\nInitial GC threshold: {threshold}\n"
        ))
}

fn usage_by_loader(thread: &Thread, names_classes: bool, size: impl Fn(usize) -> String) -> String {
    let mut classes: FxHashMap<LoaderRef, Vec<ClassRef>> = FxHashMap::default();
    vm().all_classes().into_iter().for_each(|class| classes.entry(class.loader).or_default().push(class));
    let mut text = "Usage per loader:\n\n".to_owned();
    for (number, loader) in (1..).zip(vm().all_loaders()) {
        let own = classes.remove(loader).unwrap_or_default();
        let used = size(own.iter().map(|class| class.metadata_bytes()).sum());
        let _ = writeln!(text, "{number:4}: {}, {} classes, {used} used", kind(loader.object(thread)), own.len());
        text.extend(own.iter().filter(|_| names_classes).map(|class| format!("        {}\n", class.external_name())));
    }
    text + "\n"
}

fn kind(loader: Option<Handle>) -> String {
    loader.map_or("<boot class loader>".into(), |loader| loader.class().external_name())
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
        let kind = kind(object);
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

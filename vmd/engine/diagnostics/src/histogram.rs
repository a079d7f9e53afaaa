//! The class histogram of `jmap -histo`.

use std::cmp::Reverse;
use std::fmt::Write;

use rustc_hash::FxHashMap;
use vmd_heap::{Cause, CollectionKind};
use vmd_runtime::{Class, ClassRef, Thread, World, gc};

/// With `live`, a full collection comes first.
pub fn take(thread: &Thread, live: bool) -> String {
    let is_collected = live && gc::collect_concurrently(thread, Cause::HeapInspection);
    thread.stop_the_world("GC_HeapInspection", |world| {
        if live && !is_collected {
            gc::collect_stopped(thread, world, CollectionKind::Full, Cause::HeapInspection);
        }
        take_stopped(thread, world)
    })
}

pub fn take_stopped(thread: &Thread, world: &World) -> String {
    let mut totals: FxHashMap<ClassRef, (usize, usize)> = FxHashMap::default();
    gc::for_each_object(thread, world, &mut |object| {
        let (count, bytes) = totals.entry(Class::of_object(object)).or_default();
        *count += 1;
        *bytes += object.size();
    });
    let mut rows: Vec<_> = totals.into_iter().collect();
    rows.sort_unstable_by_key(|(class, (_, bytes))| (Reverse(*bytes), !class.is_array(), class.name));
    let mut table = format!(" num     #instances         #bytes  class name (module)\n{:-<55}\n", "");
    for (rank, (class, (count, bytes))) in (1..).zip(&rows) {
        let module = crate::module_label(class).map(|module| format!(" ({module})")).unwrap_or_default();
        let _ = writeln!(table, "{rank:4}: {count:13}  {bytes:13}  {}{module}", class.external_name());
    }
    let (count, bytes) = rows.iter().fold((0, 0), |sum, (_, row)| (sum.0 + row.0, sum.1 + row.1));
    table + &format!("Total {count:13}  {bytes:13}\n")
}

//! G1's regions, as the diagnostic commands show them.

use vmd_heap::HeapUsage;
use vmd_runtime::vm;

use crate::commands::Reply;

/// The heap's part of `GC.heap_info`.
pub fn summary(heap: &HeapUsage) -> String {
    let (bottom, regions) = (heap.old.bottom.as_usize(), heap.regions);
    let (size, young, survivors) = (regions.size >> 10, regions.eden + regions.survivor, regions.survivor);
    format!(
        " garbage-first heap   total {}K, used {}K [{bottom:#018x}, {:#018x})\n  \
         region size {size}K, {young} young ({}K), {survivors} survivors ({}K)\n",
        heap.capacity() >> 10,
        heap.used() >> 10,
        bottom + heap.max(),
        young * size,
        survivors * size,
    )
}

/// `GC.region_map`
pub fn map() -> Reply {
    let (regions, settings) =
        (vm().heap.region_map().ok_or("GC.region_map needs the G1 collector")?, vm().heap.settings());
    let size = settings.g1.region_size;
    let mut text = format!("Region size: {size} bytes\nRegions: {}\nIndex Role      Used\n", settings.max_size / size);
    text.extend(regions.iter().map(|region| format!("{:5} {:9} {}\n", region.index, region.role.name(), region.used)));
    Ok(text)
}

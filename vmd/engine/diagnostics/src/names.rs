//! What HotSpot calls each collector and its parts. Pairs are young and old.

use vmd_heap::CollectorKind;
use vmd_runtime::vm;

pub struct Names {
    /// In JDK 17's log.
    pub title: &'static str,
    /// In both logs.
    pub generations: [&'static str; 2],
    /// In `GC.heap_info`.
    pub summary_generations: [&'static str; 2],
    /// In the counters.
    pub policy: &'static str,
    /// The third is for the pauses of concurrent cycles. An empty name here or below stands for no such thing.
    pub counter_collectors: [&'static str; 3],
    /// The beans of the collectors, and those of eden, the survivors and the old generation.
    pub managers: [&'static str; 2],
    pub pools: [&'static str; 3],
}

const SERIAL: Names = Names {
    title: "Serial",
    generations: ["DefNew", "Tenured"],
    summary_generations: ["def new generation", "tenured generation"],
    policy: "Copy:MSC",
    counter_collectors: ["Copy", "MSC", ""],
    managers: ["Copy", "MarkSweepCompact"],
    pools: ["Eden Space", "Survivor Space", "Tenured Gen"],
};

const PAR_NEW: Names = Names {
    title: "ParNew",
    generations: ["ParNew", "Tenured"],
    summary_generations: ["par new generation", "tenured generation"],
    policy: "ParNew:MSC",
    counter_collectors: ["PCopy", "MSC", ""],
    managers: ["ParNew", "MarkSweepCompact"],
    pools: ["Par Eden Space", "Par Survivor Space", "Tenured Gen"],
};

const PARALLEL: Names = Names {
    title: "Parallel",
    generations: ["PSYoungGen", "ParOldGen"],
    summary_generations: ["PSYoungGen", "ParOldGen"],
    policy: "ParScav:MSC",
    counter_collectors: ["PSScavenge", "PSParallelCompact", ""],
    managers: ["PS Scavenge", "PS MarkSweep"],
    pools: ["PS Eden Space", "PS Survivor Space", "PS Old Gen"],
};

const PARALLEL_WITH_SERIAL_OLD: Names = Names {
    generations: ["PSYoungGen", "PSOldGen"],
    summary_generations: ["PSYoungGen", "PSOldGen"],
    counter_collectors: ["PSScavenge", "PSMarkSweep", ""],
    ..PARALLEL
};

const CMS: Names = Names {
    title: "Concurrent Mark Sweep",
    generations: ["ParNew", "CMS"],
    summary_generations: ["par new generation", "concurrent mark-sweep generation"],
    policy: "ParNew:CMS",
    counter_collectors: ["PCopy", "CMS", ""],
    managers: ["ParNew", "ConcurrentMarkSweep"],
    pools: ["Par Eden Space", "Par Survivor Space", "CMS Old Gen"],
};

const G1: Names = Names {
    title: "G1",
    generations: ["", ""],
    summary_generations: ["", ""],
    policy: "GarbageFirst",
    counter_collectors: ["G1 young collection pauses", "G1 full collection pauses", "G1 concurrent cycle pauses"],
    managers: ["G1 Young Generation", "G1 Old Generation"],
    pools: ["G1 Eden Space", "G1 Survivor Space", "G1 Old Gen"],
};

/// The beans have its pauses in the place of young collections, and its cycles in that of full ones.
const Z: Names = Names {
    title: "The Z Garbage Collector",
    generations: ["", ""],
    summary_generations: ["", "ZHeap"],
    policy: "",
    counter_collectors: ["", "", "Z concurrent cycle pauses"],
    managers: ["ZGC Pauses", "ZGC Cycles"],
    pools: ["", "", "ZHeap"],
};

pub fn is_g1() -> bool {
    vm().heap.settings().collector == CollectorKind::G1
}

pub fn is_z() -> bool {
    vm().heap.settings().collector == CollectorKind::Z
}

pub fn names() -> &'static Names {
    match vm().heap.settings().collector {
        CollectorKind::Serial => &SERIAL,
        CollectorKind::ParNew => &PAR_NEW,
        CollectorKind::Parallel => &PARALLEL,
        CollectorKind::ParallelWithSerialOld => &PARALLEL_WITH_SERIAL_OLD,
        CollectorKind::Cms => &CMS,
        CollectorKind::G1 => &G1,
        CollectorKind::Z => &Z,
    }
}

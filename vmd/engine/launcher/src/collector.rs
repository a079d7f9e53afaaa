//! Chooses the collector, and reads the flags that only some collectors have.

use std::time::Duration;

use vmd_heap::{CmsOptions, CollectorKind, G1Options, HeapConfig, HeapSettings, ParallelOptions, ZOptions};
use vmd_runtime::flags::{self, Flag, Origin};

use crate::error::{Error, Result};

const MIN_REGION_SIZE: usize = 1 << 20;
/// 2 GB, less what the kernel keeps for itself.
const SERVER_MEMORY: usize = 1792 << 20;

/// A configuration with the collector and its options, and nothing of the heap's sizes.
pub fn config(processors: usize, memory: usize) -> Result<HeapConfig> {
    let collector = choose(processors >= 2 && memory >= SERVER_MEMORY)?;
    warn_of_idle_flags(collector);
    if let size @ 1..MIN_REGION_SIZE = flags::G1_HEAP_REGION_SIZE.get() {
        return Err(Error::Option(format!("G1HeapRegionSize ({size}) must be at least 1m")));
    }
    Ok(HeapConfig {
        collector,
        processors: Some(processors),
        parallel_gc_threads: flags::PARALLEL_GC_THREADS.explicit().map(|count| count as usize),
        conc_gc_threads: flags::CONC_GC_THREADS.explicit().map(|count| count as usize),
        g1: g1_options(),
        parallel: ParallelOptions {
            use_adaptive_size_policy: flags::USE_ADAPTIVE_SIZE_POLICY.get(),
            max_gc_pause: flags::MAX_GC_PAUSE_MILLIS.explicit().map(Duration::from_millis),
            gc_time_ratio: flags::GC_TIME_RATIO.get() as u32,
            scavenge_before_full_gc: flags::SCAVENGE_BEFORE_FULL_GC.get(),
            use_gc_overhead_limit: flags::USE_GC_OVERHEAD_LIMIT.get(),
            gc_time_limit: flags::GC_TIME_LIMIT.get() as usize,
            gc_heap_free_limit: flags::GC_HEAP_FREE_LIMIT.get() as usize,
        },
        cms: CmsOptions {
            initiating_occupancy_fraction: flags::CMS_INITIATING_OCCUPANCY_FRACTION.get().try_into().ok(),
            use_initiating_occupancy_only: flags::USE_CMS_INITIATING_OCCUPANCY_ONLY.get(),
            scavenge_before_remark: flags::CMS_SCAVENGE_BEFORE_REMARK.get(),
            class_unloading_enabled: flags::CMS_CLASS_UNLOADING_ENABLED.get(),
            compact_at_full_collection: flags::USE_CMS_COMPACT_AT_FULL_COLLECTION.get(),
            full_gcs_before_compaction: flags::CMS_FULL_GCS_BEFORE_COMPACTION.get(),
            max_abortable_preclean_time: Duration::from_millis(flags::CMS_MAX_ABORTABLE_PRECLEAN_TIME.get()),
            explicit_gc_invokes_concurrent: flags::EXPLICIT_GC_INVOKES_CONCURRENT.get(),
            ..vmd_runtime::gc::cms_timing(CmsOptions::default())
        },
        z: ZOptions {
            soft_max_size: flags::SOFT_MAX_HEAP_SIZE.explicit(),
            memory: Some(memory),
            allocation_spike_tolerance: flags::Z_ALLOCATION_SPIKE_TOLERANCE.get(),
            fragmentation_limit: flags::Z_FRAGMENTATION_LIMIT.get(),
            collection_interval: Some(Duration::from_secs_f64(flags::Z_COLLECTION_INTERVAL.get()))
                .filter(|interval| !interval.is_zero()),
            proactive: flags::Z_PROACTIVE.get(),
            uncommit_delay: flags::Z_UNCOMMIT.get().then(|| Duration::from_secs(flags::Z_UNCOMMIT_DELAY.get())),
        },
        ..HeapConfig::default()
    })
}

fn g1_options() -> G1Options {
    let defaults = G1Options::default();
    G1Options {
        region_size: flags::G1_HEAP_REGION_SIZE.get(),
        max_gc_pause: flags::MAX_GC_PAUSE_MILLIS.explicit().map_or(defaults.max_gc_pause, Duration::from_millis),
        gc_time_ratio: flags::GC_TIME_RATIO.explicit().map_or(defaults.gc_time_ratio, |ratio| ratio as u32),
        initiating_heap_occupancy_percent: flags::INITIATING_HEAP_OCCUPANCY_PERCENT.get() as usize,
        use_adaptive_ihop: flags::G1_USE_ADAPTIVE_IHOP.get(),
        reserve_percent: flags::G1_RESERVE_PERCENT.get() as usize,
        explicit_gc_invokes_concurrent: flags::EXPLICIT_GC_INVOKES_CONCURRENT.get(),
        periodic_gc_interval: Some(Duration::from_millis(flags::G1_PERIODIC_GC_INTERVAL.get()))
            .filter(|interval| !interval.is_zero()),
        ..defaults
    }
}

fn choose(is_server: bool) -> Result<CollectorKind> {
    let (cms, par_new) = (&flags::USE_CONC_MARK_SWEEP_GC, &flags::USE_PAR_NEW_GC);
    // The flags of one family go together.
    let families = [
        (CollectorKind::Serial, &[&flags::USE_SERIAL_GC][..]),
        (CollectorKind::Parallel, &[&flags::USE_PARALLEL_GC, &flags::USE_PARALLEL_OLD_GC]),
        (CollectorKind::Cms, &[cms, par_new]),
        (CollectorKind::G1, &[&flags::USE_G1_GC]),
        (CollectorKind::Z, &[&flags::USE_ZGC]),
    ];
    let named: Vec<_> = (families.iter())
        .filter_map(|(kind, family)| Some((*kind, family.iter().find(|flag| flag.get())?.name)))
        .collect();
    match named[..] {
        [(CollectorKind::Parallel, _)] if flags::USE_PARALLEL_OLD_GC.explicit() == Some(false) => {
            Ok(CollectorKind::ParallelWithSerialOld)
        }
        [(CollectorKind::Cms, _)] if !cms.get() => Ok(CollectorKind::ParNew),
        [(CollectorKind::Cms, _)] if par_new.explicit() == Some(false) => Err(Error::Option(
            "-XX:+UseConcMarkSweepGC needs ParNew; for young collections on one thread, use -XX:ParallelGCThreads=1"
                .into(),
        )),
        [(kind, _)] => Ok(kind),
        [] if is_server && flags::USE_G1_GC.explicit() != Some(false) => Ok(CollectorKind::G1),
        [] => {
            if flags::USE_SERIAL_GC.explicit() == Some(false) {
                crate::warn("ignoring -XX:-UseSerialGC: no other collector is selected");
            }
            Ok(CollectorKind::Serial)
        }
        _ => {
            let names: Vec<_> = named.iter().map(|(_, name)| format!("-XX:+{name}")).collect();
            Err(Error::Option(format!("Multiple garbage collectors selected: {}", names.join(" and "))))
        }
    }
}

fn warn_of_idle_flags(collector: CollectorKind) {
    let warn_unless = |holds: bool, condition: &str, group: &[&Flag]| {
        for flag in group.iter().filter(|flag| !holds && flag.is_explicit()) {
            crate::warn(&format!("{} has no effect {condition}", flag.as_argument()));
        }
    };
    let (is_parallel, is_g1) = (collector.is_parallel(), collector == CollectorKind::G1);
    warn_unless(collector != CollectorKind::Serial, "under the Serial collector", &[&flags::PARALLEL_GC_THREADS]);
    warn_unless(!is_parallel, "under the Parallel collector", &[&flags::TARGET_SURVIVOR_RATIO]);
    warn_unless(
        is_g1 || is_parallel && flags::USE_ADAPTIVE_SIZE_POLICY.get(),
        "without -XX:+UseParallelGC and its adaptive sizing, or G1",
        &[&flags::MAX_GC_PAUSE_MILLIS, &flags::GC_TIME_RATIO],
    );
    warn_unless(
        is_parallel,
        "without -XX:+UseParallelGC",
        &[
            &flags::USE_ADAPTIVE_SIZE_POLICY,
            &flags::SCAVENGE_BEFORE_FULL_GC,
            &flags::USE_GC_OVERHEAD_LIMIT,
            &flags::GC_TIME_LIMIT,
            &flags::GC_HEAP_FREE_LIMIT,
        ],
    );
    let of_cms: Vec<_> = flags::ALL.iter().copied().filter(|flag| flag.name.contains("CMS")).collect();
    warn_unless(collector == CollectorKind::Cms, "without -XX:+UseConcMarkSweepGC", &of_cms);
    let mut of_g1: Vec<_> = flags::ALL.iter().copied().filter(|flag| flag.name.starts_with("G1")).collect();
    of_g1.extend::<[&Flag; 2]>([&flags::INITIATING_HEAP_OCCUPANCY_PERCENT, &flags::CONC_GC_THREADS]);
    warn_unless(is_g1, "without -XX:+UseG1GC", &of_g1);
    let has_cycles = is_g1 || collector == CollectorKind::Cms;
    warn_unless(has_cycles, "without G1 or CMS", &[&flags::EXPLICIT_GC_INVOKES_CONCURRENT]);
    warn_unless(!is_g1, "under G1", &[&flags::PRETENURE_SIZE_THRESHOLD]);
    let of_z = flags::ALL.iter().copied().filter(|flag| flag.name.starts_with('Z') || flag.name == "SoftMaxHeapSize");
    warn_unless(collector == CollectorKind::Z, "without -XX:+UseZGC", &of_z.collect::<Vec<_>>());
    warn_unless(
        collector != CollectorKind::Z,
        "under ZGC",
        &[
            &flags::NEW_SIZE,
            &flags::MAX_NEW_SIZE,
            &flags::NEW_RATIO,
            &flags::SURVIVOR_RATIO,
            &flags::TARGET_SURVIVOR_RATIO,
            &flags::MAX_TENURING_THRESHOLD,
            &flags::MIN_HEAP_FREE_RATIO,
            &flags::MAX_HEAP_FREE_RATIO,
            &flags::PARALLEL_GC_THREADS,
            &flags::USE_COND_CARD_MARK,
            &flags::HEAP_DUMP_BEFORE_FULL_GC,
            &flags::HEAP_DUMP_AFTER_FULL_GC,
            &flags::PRINT_CLASS_HISTOGRAM_BEFORE_FULL_GC,
            &flags::PRINT_CLASS_HISTOGRAM_AFTER_FULL_GC,
            &flags::PRINT_TENURING_DISTRIBUTION,
            &flags::PRETENURE_SIZE_THRESHOLD,
        ],
    );
}

/// Makes the flags show the collector and the defaults that come with it.
pub fn publish(settings: &HeapSettings) {
    let origin = |flag: &Flag| if flag.is_explicit() { flag.origin() } else { Origin::Ergonomic };
    let collector = settings.collector;
    for (flag, is_on) in [
        (&flags::USE_SERIAL_GC, collector == CollectorKind::Serial),
        (&flags::USE_G1_GC, collector == CollectorKind::G1),
        (&flags::USE_PARALLEL_GC, collector.is_parallel()),
        (&flags::USE_PARALLEL_OLD_GC, collector == CollectorKind::Parallel),
        (&flags::USE_PAR_NEW_GC, matches!(collector, CollectorKind::ParNew | CollectorKind::Cms)),
    ] {
        if is_on {
            flag.set(true, origin(flag));
        }
    }
    if collector == CollectorKind::Z {
        let flag = &flags::SOFT_MAX_HEAP_SIZE;
        flag.set(settings.z.soft_max_size.unwrap_or(settings.max_size), origin(flag));
    }
    let mut values = vec![
        (&flags::PARALLEL_GC_THREADS, settings.parallel_gc_threads as u64),
        (&flags::MAX_TENURING_THRESHOLD, settings.max_tenuring_threshold.into()),
        (&flags::MIN_HEAP_FREE_RATIO, settings.min_heap_free_ratio as u64),
        (&flags::MAX_HEAP_FREE_RATIO, settings.max_heap_free_ratio as u64),
    ];
    if collector == CollectorKind::G1 {
        flags::G1_HEAP_REGION_SIZE.set(settings.g1.region_size, origin(&flags::G1_HEAP_REGION_SIZE));
        values.extend([
            (&flags::CONC_GC_THREADS, settings.conc_gc_threads as u64),
            (&flags::MAX_GC_PAUSE_MILLIS, settings.g1.max_gc_pause.as_millis() as u64),
            (&flags::GC_TIME_RATIO, settings.g1.gc_time_ratio.into()),
        ]);
    }
    for (flag, value) in values {
        if flag.get() != value {
            flag.set(value, origin(flag));
        }
    }
}

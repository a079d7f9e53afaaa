//! Ergonomics. The expected sizes are those that HotSpot 17 picks with -XX:+UseSerialGC.

use vmd_heap::*;

use crate::mock::*;

fn heap(initial: usize, max: usize) -> HeapConfig {
    HeapConfig { initial_size: Some(initial), max_size: Some(max), ..HeapConfig::default() }
}

fn kilobytes(config: HeapConfig) -> [usize; 3] {
    let usage = Vm::new(config).heap.usage();
    [usage.eden, usage.from, usage.old].map(|space| space.capacity / KB)
}

#[test]
fn spaces_follow_the_ratios() {
    let fixed = heap(64 * MB, 64 * MB);
    assert_eq!(kilobytes(fixed.clone()), [17472, 2176, 43712]);
    assert_eq!(kilobytes(HeapConfig { new_ratio: Some(1), survivor_ratio: Some(2), ..fixed }), [16384, 8192, 32768]);
    assert_eq!(kilobytes(HeapConfig { new_size: Some(10 * MB), ..heap(16 * MB, 64 * MB) }), [8192, 1024, 6144]);
    assert_eq!(kilobytes(HeapConfig { max_new_size: Some(10 * MB), ..heap(64 * MB, 64 * MB) }), [8192, 1024, 55296]);
}

#[test]
fn default_sizes_are_fractions_of_memory() {
    let sizes = |megabytes: usize| {
        let settings = HeapConfig { physical_memory: Some(megabytes * MB), ..HeapConfig::default() }.resolve().unwrap();
        (settings.initial_size / MB, settings.max_size / MB)
    };
    assert_eq!([8192, 300, 128].map(sizes), [(128, 2048), (8, 126), (8, 64)]);
}

#[test]
fn each_collector_has_its_own_defaults() {
    let resolve = |collector, processors| {
        HeapConfig { collector, processors: Some(processors), ..heap(2048 * MB, 2048 * MB) }.resolve().unwrap()
    };
    assert_eq!([1, 8, 16].map(|count| resolve(CollectorKind::Parallel, count).parallel_gc_threads), [1, 8, 13]);
    let (parallel, cms) = (resolve(CollectorKind::Parallel, 2), resolve(CollectorKind::Cms, 2));
    assert_eq!((parallel.min_heap_free_ratio, parallel.max_heap_free_ratio), (0, 100));
    assert_eq!((cms.max_tenuring_threshold, cms.max_new_size / MB), (6, 166));
    let huge =
        HeapConfig { collector: CollectorKind::Parallel, physical_memory: Some(1 << 40), ..HeapConfig::default() };
    assert!(huge.resolve().unwrap().use_compressed_oops);
}

#[test]
fn an_oversized_young_generation_is_cut_with_a_warning() {
    let settings = HeapConfig { young_size: Some(64 * MB), ..heap(64 * MB, 64 * MB) }.resolve().unwrap();
    assert_eq!(settings.max_new_size, 64 * MB - 64 * KB);
    assert!(settings.warnings.iter().any(|warning| warning.starts_with("MaxNewSize (65536k)")));
}

#[test]
fn bad_options_are_named() {
    let any = HeapConfig::default;
    for (config, start) in [
        (heap(64 * MB, 32 * MB), "Initial heap size set to a larger value"),
        (heap(KB, KB), "Too small maximum heap"),
        (heap(KB, 8 * MB), "Too small initial heap"),
        (heap(8 * MB, usize::MAX), "Could not reserve"),
        (HeapConfig { min_heap_free_ratio: Some(80), ..any() }, "MinHeapFreeRatio (80)"),
        (HeapConfig { max_tenuring_threshold: Some(17), ..any() }, "MaxTenuringThreshold (17)"),
        (HeapConfig { survivor_ratio: Some(0), ..any() }, "SurvivorRatio (0)"),
        (
            HeapConfig { collector: CollectorKind::ParNew, parallel_gc_threads: Some(0), ..any() },
            "A parallel collector",
        ),
        (HeapConfig { tlab_size: Some(8), ..any() }, "TLABSize (8)"),
    ] {
        let message = config.resolve().unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn any_accepted_sizes_make_a_working_heap() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..500 {
        let mut maybe = |limit: usize| random.bool().then(|| random.usize(..limit));
        let config = HeapConfig {
            collector: COLLECTORS[round % COLLECTORS.len()],
            physical_memory: Some(256 * MB),
            initial_size: maybe(12 * MB),
            max_size: maybe(24 * MB),
            young_size: maybe(24 * MB),
            new_size: maybe(8 * MB),
            max_new_size: maybe(24 * MB),
            new_ratio: maybe(5),
            survivor_ratio: maybe(40),
            tlab_size: maybe(24 * MB),
            use_transparent_huge_pages: Some(false),
            ..HeapConfig::default()
        };
        let Ok(settings) = config.resolve() else { continue };
        let mut vm = Vm::new(config);
        let root = vm.hold_node(1);
        vm.young();
        let usage = vm.full().after;
        let spaces = [usage.eden, usage.from, usage.to, usage.old];
        assert_eq!(spaces.iter().map(|space| space.max).sum::<usize>(), settings.max_size);
        assert!(spaces.iter().all(|space| 0 < space.min
            && (settings.adapts() || space.min <= space.capacity)
            && space.capacity <= space.max));
        assert_eq!(tag(vm.root(root)), 1);
    }
}

#[test]
fn only_zgc_does_without_huge_pages_unless_they_are_asked_for() {
    let uses = |collector, use_transparent_huge_pages| {
        let config = HeapConfig { collector, use_transparent_huge_pages, ..heap(64 * MB, 64 * MB) };
        config.resolve().unwrap().use_transparent_huge_pages
    };
    assert!(uses(CollectorKind::G1, None) && !uses(CollectorKind::Z, None) && uses(CollectorKind::Z, Some(true)));
}

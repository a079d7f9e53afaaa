//! What is particular to the Parallel collector.

use std::time::Duration;

use vmd_heap::CollectionKind::{Full, Young};
use vmd_heap::*;

use crate::collection::{check_list, grow_list};
use crate::mock::*;

fn parallel(options: ParallelOptions, config: HeapConfig) -> HeapConfig {
    HeapConfig { collector: CollectorKind::Parallel, parallel_gc_threads: Some(3), parallel: options, ..config }
}

/// A heap that may grow from 8 MB to 96 MB.
fn growing(options: ParallelOptions) -> Vm {
    let config = HeapConfig { initial_size: Some(8 * MB), max_size: Some(96 * MB), ..HeapConfig::default() };
    Vm::new(parallel(options, config))
}

fn churn(vm: &mut Vm, collections: usize) -> HeapUsage {
    let goal = vm.host.events.len() + collections;
    while vm.host.events.len() < goal {
        vm.array(vm.bytes, 16 * KB);
    }
    vm.heap.usage()
}

fn young_size(usage: HeapUsage) -> usize {
    usage.young_capacity() + usage.to.capacity
}

/// Holds an array of short lists, with garbage between them. Returns its root.
fn hold_forest(vm: &mut Vm, trees: usize) -> usize {
    let array = vm.array(vm.objects, trees).unwrap();
    let root = vm.hold(array);
    for index in 0..trees * 4 {
        let node = vm.new_node(index as u32);
        if index % 7 != 0 {
            store(node, LEFT, load(vm.root(root), element(index / 4)));
            store(vm.root(root), element(index / 4), Some(node));
        }
    }
    root
}

#[test]
fn threads_share_the_work_under_a_single_root() {
    for collect in [Vm::young, Vm::full] {
        let mut vm = Vm::new(under(CollectorKind::Parallel, sized(96 * MB, 48 * MB)));
        let shared = (0..50).any(|_| {
            vm.host.roots.clear();
            vm.full();
            let root = hold_forest(&mut vm, 100_000);
            let event = collect(&mut vm);
            for tree in 0..100_000 {
                let tags = std::iter::successors(load(vm.root(root), element(tree as usize)), |&it| load(it, LEFT));
                assert!(tags.map(tag).eq((tree * 4..tree * 4 + 4).rev().filter(|index| index % 7 != 0)));
            }
            assert!(event.workers <= 3);
            event.workers > 1
        });
        assert!(shared);
    }
}

#[test]
fn a_slide_of_one_object_waits_for_each_region_in_turn() {
    with_each_width(under(CollectorKind::Parallel, sized(32 * MB, 16 * MB)), |vm| {
        let (first, list) = (vm.hold_node(1), vm.hold_node(0));
        vm.hold_bytes(300 * KB);
        grow_list(vm, list, 200_000);
        let before = vm.full().after.old.used;
        vm.host.roots[first] = None;
        assert_eq!(vm.full().after.old.used, before - NODE_SIZE);
        check_list(vm, list, 200_000);
    });
}

#[test]
fn the_old_collector_and_the_scavenge_before_it_are_options() {
    let run = |collector, scavenge_before_full_gc| {
        let options = ParallelOptions { scavenge_before_full_gc, ..ParallelOptions::default() };
        let mut vm = Vm::new(HeapConfig { collector, ..parallel(options, sized(8 * MB, 2 * MB)) });
        (vm.full().phases[0].0, vm.kinds())
    };
    assert_eq!(run(CollectorKind::Parallel, true), ("Marking Phase", vec![Young, Full]));
    assert_eq!(run(CollectorKind::ParallelWithSerialOld, false), ("Mark live objects", vec![Full]));
}

#[test]
fn a_full_collection_follows_when_the_next_promotions_would_not_fit() {
    let mut vm = Vm::new(parallel(ParallelOptions::default(), sized(8 * MB, 4 * MB)));
    vm.hold_bytes(2900 * KB);
    assert_eq!(vm.young().start.cause, Cause::Ergonomics);
    assert_eq!(vm.kinds(), [Young, Full]);
}

#[test]
fn the_young_generation_follows_the_first_goal_that_is_missed() {
    let size_after = |options| young_size(churn(&mut growing(options), 20));
    let initial = young_size(growing(ParallelOptions::default()).heap.usage());
    // No collector can meet the one ratio, and none can miss the other.
    let demanding = ParallelOptions { gc_time_ratio: u32::MAX, ..ParallelOptions::default() };
    assert_eq!(size_after(demanding), 32 * MB);
    assert_eq!(size_after(ParallelOptions { gc_time_ratio: 0, ..demanding }), initial);
    assert_eq!(size_after(ParallelOptions { max_gc_pause: Some(Duration::ZERO), ..demanding }), initial);
    assert_eq!(size_after(ParallelOptions { max_gc_pause: Some(Duration::MAX), ..demanding }), 32 * MB);
    assert_eq!(size_after(ParallelOptions { use_adaptive_size_policy: false, ..demanding }), initial);
}

#[test]
fn survivor_spaces_are_sized_for_what_survives() {
    let mut vm = Vm::new(parallel(ParallelOptions::default(), sized(48 * MB, 12 * MB)));
    assert_eq!(vm.heap.usage().to.capacity, 1536 * KB);
    for _ in 0..6 {
        vm.host.roots.clear();
        (0..20).for_each(|_| _ = vm.hold_bytes(100 * KB));
        churn(&mut vm, 1);
    }
    let busy = vm.heap.usage();
    assert!(busy.from.used >= 2000 * KB, "{busy:?}");
    assert_eq!(vm.host.events[0].tenuring_threshold, 6, "an overflow lowers it from 7");
    vm.host.roots.clear();
    let quiet = churn(&mut vm, 40);
    assert_eq!(quiet.to.capacity, 64 * KB);
    assert_eq!([busy, quiet].map(young_size), [12 * MB; 2]);
}

#[test]
fn the_overhead_limit_ends_a_heap_that_is_all_but_full() {
    let run = |options| {
        let mut vm = Vm::new(parallel(options, HeapConfig { verify_before_gc: false, ..sized(4 * MB, MB) }));
        while vm.array(vm.bytes, KB).map(|array| vm.hold(array)).is_some() {}
        // Each collection now frees enough for just one more object.
        vm.host.roots.pop();
        let survived = (0..20).take_while(|_| vm.array(vm.bytes, KB).is_some()).count();
        (survived < 5, vm.heap.overhead_limit_exceeded())
    };
    let strict = ParallelOptions { gc_time_limit: 0, ..ParallelOptions::default() };
    assert_eq!(run(strict), (true, true));
    assert_eq!(run(ParallelOptions { use_gc_overhead_limit: false, ..strict }), (false, false));
    assert_eq!(run(ParallelOptions { gc_time_limit: 100, ..strict }), (false, false));
    assert_eq!(run(ParallelOptions { gc_heap_free_limit: 0, ..strict }), (false, false));
}

#[test]
fn eden_takes_the_whole_young_generation_once_the_old_one_overflows() {
    let mut vm = Vm::new(parallel(ParallelOptions::default(), sized(8 * MB, 4 * MB)));
    vm.hold_bytes(4 * MB);
    vm.hold_bytes(MB);
    assert_eq!(vm.full().after.eden.capacity, 4 * MB - 128 * KB);
}

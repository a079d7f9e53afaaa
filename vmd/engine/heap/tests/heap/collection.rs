//! Young and full collections, and the policy between them.

use std::sync::atomic::Ordering::Relaxed;

use vmd_heap::CollectionKind::{Full, Young};
use vmd_heap::*;

use crate::mock::*;

/// Prepends to the list in `root` until it has `length` nodes or the heap is exhausted. Returns the length.
pub fn grow_list(vm: &mut Vm, root: usize, length: u32) -> u32 {
    for index in tag(vm.root(root)) + 1..length {
        let Some(node) = vm.instance(vm.node) else { return index };
        store(set_tag(node, index), LEFT, vm.host.roots[root].replace(node));
        node.identity_hash(|| index + 1);
        node.lock_word().store(index % 3 * 4, Relaxed);
    }
    length
}

pub fn check_list(vm: &Vm, root: usize, length: u32) {
    let mut next = vm.host.roots[root];
    for index in (0..length).rev() {
        let node = next.unwrap();
        let found = (tag(node), node.identity_hash(|| 0), node.lock_word().load(Relaxed));
        assert_eq!(found, (index, index + 1, index % 3 * 4));
        next = load(node, LEFT);
    }
    assert_eq!(next, None);
}

#[test]
fn objects_age_in_alternating_survivors_until_the_threshold() {
    for threshold in [0, 3, 15] {
        let mut vm = Vm::new(HeapConfig { max_tenuring_threshold: Some(threshold), ..sized(8 * MB, 2 * MB) });
        let root = vm.hold_node(1);
        for age in 1..=threshold {
            vm.new_node(0);
            let event = vm.young();
            assert_eq!((vm.root(root).age(), event.ages[age as usize]), (age, NODE_SIZE));
            assert_eq!((event.after.eden.used, event.after.from.used, event.after.old.used), (0, NODE_SIZE, 0));
            assert_eq!(event.after.from_index, age as usize % 2);
        }
        assert_eq!(vm.young().promoted_bytes, NODE_SIZE);
        assert!(vm.is_old(root));
    }
}

#[test]
fn the_threshold_drops_when_survivors_exceed_their_target() {
    let threshold = |target| {
        let mut vm = Vm::new(HeapConfig { target_survivor_ratio: Some(target), ..sized(32 * MB, 10 * MB) });
        vm.hold_bytes(600 * KB);
        vm.young().tenuring_threshold
    };
    assert_eq!((threshold(50), threshold(90)), (1, 15));
}

#[test]
fn what_overflows_the_survivor_space_is_promoted() {
    let mut vm = Vm::new(sized(32 * MB, 10 * MB));
    (0..3).for_each(|_| _ = vm.hold_bytes(400 * KB));
    let event = vm.young();
    assert_eq!((event.after.from.used, event.promoted_bytes), (800 * KB, 400 * KB));
}

#[test]
fn a_failed_promotion_loses_nothing_and_a_full_collection_follows() {
    with_each_collector(sized(8 * MB, 4 * MB), |vm| {
        let garbage = vm.hold_bytes(3900 * KB);
        vm.host.roots[garbage] = None;
        let list = vm.hold_node(0);
        grow_list(vm, list, 50_000);
        let event = vm.young();
        assert_eq!(vm.kinds(), [Young, Full]);
        assert!(vm.host.events[0].promotion_failed);
        assert_eq!((event.after.young_used(), event.after.old.used), (0, 50_000 * NODE_SIZE));
        check_list(vm, list, 50_000);
    });
}

#[test]
fn what_fits_in_neither_old_nor_eden_stays_in_a_survivor_space() {
    with_each_width(sized(8 * MB, 4 * MB), |vm| {
        vm.hold_bytes(4 * MB);
        let list = vm.hold_node(0);
        grow_list(vm, list, 9000);
        vm.young();
        grow_list(vm, list, 90_000);
        let usage = vm.young().after;
        assert_eq!(vm.kinds(), [Young, Young, Full]);
        assert_eq!(usage.eden.used + usage.from.used, 90_000 * NODE_SIZE);
        assert!(usage.eden.max - usage.eden.used < NODE_SIZE);
        check_list(vm, list, 90_000);
    });
}

#[test]
fn a_young_collection_is_skipped_when_its_promotions_would_not_fit() {
    let mut vm = Vm::new(sized(8 * MB, 4 * MB));
    vm.hold_bytes(3 * MB);
    vm.young();
    vm.hold_bytes(2 * MB);
    vm.young();
    assert_eq!(vm.kinds(), [Young, Full]);
}

#[test]
fn the_heap_fills_to_its_limit_and_recovers() {
    let parallel = ParallelOptions { use_gc_overhead_limit: false, ..ParallelOptions::default() };
    with_each_collector(
        HeapConfig { initial_size: Some(2 * MB), young_size: None, parallel, ..sized(12 * MB, 0) },
        |vm| {
            let list = vm.hold_node(0);
            let length = grow_list(vm, list, u32::MAX);
            let usage = vm.heap.usage();
            assert!(length as usize * NODE_SIZE > usage.old.max + usage.eden.max - KB, "{length} nodes in {usage:?}");
            check_list(vm, list, length);
            vm.host.roots[list] = None;
            assert!(vm.array(vm.bytes, 7 * MB).is_some());
            assert!(vm.array(vm.bytes, 1 << 30).is_none());
        },
    );
}

#[test]
fn the_heap_grows_with_its_contents_and_gives_memory_back() {
    let mut vm = Vm::new(HeapConfig { initial_size: Some(8 * MB), young_size: None, ..sized(256 * MB, 0) });
    let initial = vm.heap.usage();
    for _ in 0..60 {
        let root = vm.hold_bytes(MB);
        // SAFETY: the array is this long.
        unsafe { vm.root(root).array_data().as_ptr::<u8>().write_bytes(1, MB - 16) };
    }
    let grown = vm.full().after;
    assert_eq!(grown.old.capacity, 100 * MB, "MinHeapFreeRatio leaves 40% free");
    assert_eq!(grown.eden.capacity + 2 * grown.from.capacity, 50 * MB, "NewRatio is 2");
    assert!(resident(initial.eden.bottom, 256 * MB) >= 60 * MB);

    vm.host.roots.truncate(30);
    assert_eq!([(); 4].map(|()| vm.full().after.old.capacity), [100 * MB; 4], "MaxHeapFreeRatio allows 70% free");
    vm.heap.set_free_ratios(10, 25).unwrap();
    assert_eq!([(); 4].map(|()| vm.full().after.old.capacity)[3], 40 * MB);

    vm.host.roots.clear();
    assert_eq!(vm.full().after.old.capacity, initial.old.capacity);
    assert!(resident(initial.eden.bottom, 256 * MB) < 9 * MB);
}

#[test]
fn a_class_lives_as_long_as_its_objects() {
    with_each_collector(sized(8 * MB, 2 * MB), |vm| {
        let shape = node_shape(false);
        let (mirror, constant) = (vm.new_mirror(3).unwrap(), vm.new_node(42));
        let last_static = vm.mirror.instance_size() + 2 * access::reference_size();
        store(mirror, last_static, Some(constant));
        // SAFETY: nothing else uses the slot.
        unsafe { *shape.mirror_slot() = Some(mirror) };
        vm.host.unloadable.push(shape);
        vm.young();

        let instance = vm.instance(shape).unwrap();
        vm.hold(instance);
        vm.full();
        assert_eq!(load(shape.mirror().unwrap(), last_static).map(tag), Some(42));
        vm.host.roots.clear();
        assert_eq!(vm.full().after.used(), 0);
        assert_eq!(shape.mirror(), None);
    });
}

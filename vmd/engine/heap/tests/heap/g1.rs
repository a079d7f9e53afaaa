//! G1, with small regions and its cycle taken a step at a time.

use std::time::Duration;

use vmd_heap::CollectionKind::{Cleanup, Full, Remark, Young};
use vmd_heap::ConcurrentPhase::{CleanupForNextMark, Mark, RebuildRememberedSets, ScanRootRegions};
use vmd_heap::EvacuationKind::{ConcurrentStart, Mixed, Normal, PrepareMixed};
use vmd_heap::*;

use crate::cms::{cycle_through, finish};
use crate::collection::{check_list, grow_list};
use crate::mock::*;
use crate::references::{hold_reference, referent};

const REGION: usize = 64 * KB;

/// Only a request starts a cycle.
fn options() -> G1Options {
    G1Options {
        region_size: REGION,
        initiating_heap_occupancy_percent: 100,
        use_adaptive_ihop: false,
        ..G1Options::default()
    }
}

/// A heap of 256 regions, where a young collection promotes all that is alive.
fn g1(g1: G1Options) -> HeapConfig {
    let config = under(CollectorKind::G1, sized(16 * MB, 2 * MB));
    HeapConfig { g1, max_tenuring_threshold: Some(0), conc_gc_threads: Some(2), ..config }
}

fn role(vm: &Vm, root: usize) -> RegionRole {
    let index = (vm.root(root).address() - vm.heap.usage().old.bottom) / REGION;
    vm.heap.region_map().unwrap().iter().find(|region| region.index == index).unwrap().role
}

/// Fills about `count` old regions with nodes that a humongous table points to. Returns the table's root.
fn fill_old_regions(vm: &mut Vm, count: usize) -> usize {
    let length = count * REGION / NODE_SIZE;
    let table = vm.array(vm.objects, length).unwrap();
    let table = vm.hold(table);
    for index in 0..length {
        let node = vm.new_node(index as u32);
        store(vm.root(table), element(index), Some(node));
    }
    vm.full();
    table
}

/// Drops the nodes of a table for which `dies` holds, given their regions and their tags.
fn thin_out(vm: &Vm, table: usize, dies: impl Fn(usize, usize) -> bool) {
    let (table, bottom) = (vm.root(table), vm.heap.usage().old.bottom);
    for index in 0..table.array_length() {
        if dies((load(table, element(index)).unwrap().address() - bottom) / REGION, index) {
            store(table, element(index), None);
        }
    }
}

fn nodes(vm: &Vm, table: usize) -> Vec<Option<ObjRef>> {
    (0..vm.root(table).array_length()).map(|index| load(vm.root(table), element(index))).collect()
}

#[test]
fn objects_pass_through_the_roles() {
    let mut vm = Vm::new(HeapConfig { max_tenuring_threshold: Some(2), ..g1(options()) });
    let [small, half, large] = [KB, REGION / 2, REGION / 2 + 8].map(|size| vm.hold_bytes(size));
    assert_eq!(
        [small, half, large].map(|root| role(&vm, root)),
        [RegionRole::Eden, RegionRole::Eden, RegionRole::Humongous]
    );
    let humongous = vm.root(large);
    for expected in [RegionRole::Survivor, RegionRole::Survivor, RegionRole::Old] {
        assert_eq!(vm.young().start.evacuation, Some(Normal));
        assert_eq!((role(&vm, small), vm.root(large)), (expected, humongous));
    }
    assert_eq!(vm.heap.region_map().unwrap().len(), 256);
}

#[test]
fn mixed_collections_take_the_regions_with_most_garbage_first() {
    with_each_width(g1(options()), |vm| {
        let table = fill_old_regions(vm, 120);
        // In turn: nothing alive, a tenth, a half, and all.
        thin_out(vm, table, |region, index| [true, index % 10 != 0, index % 2 != 0, false][region % 4]);
        let (before, collections, old) = (nodes(vm, table), vm.host.events.len(), vm.heap.usage().regions.old);
        assert_eq!(
            cycle_through(vm, CleanupForNextMark),
            [ScanRootRegions, Mark, RebuildRememberedSets, CleanupForNextMark]
        );
        assert_eq!(vm.kinds()[collections..], [Young, Remark, Cleanup]);
        assert!(vm.heap.usage().regions.old <= old - 28, "the remark frees the empty regions");

        assert_eq!([(); 2].map(|()| vm.young().start.evacuation), [Some(PrepareMixed), Some(Mixed)]);
        let bottom = vm.heap.usage().old.bottom;
        let moved_from = |vm: &Vm| {
            let moved = before.iter().zip(nodes(vm, table)).filter(|(before, after)| *before != after);
            let mut kinds: Vec<_> =
                moved.map(|(before, _)| (before.unwrap().address() - bottom) / REGION % 4).collect();
            kinds.sort_unstable();
            kinds.dedup();
            kinds
        };
        assert_eq!(moved_from(vm), [1]);
        while vm.young().start.evacuation == Some(Mixed) {}
        assert!(moved_from(vm).starts_with(&[1, 2]));
        assert!(vm.heap.usage().regions.old < 65, "{:?}", vm.heap.usage());
        assert!(nodes(vm, table).iter().zip(0..).all(|(node, index)| node.is_none_or(|node| tag(node) == index)));
        assert!(!vm.kinds()[collections..].contains(&Full));
    });
}

/// Takes the only reference to an old node away from the marker, with `remove`, and puts it where it will not look.
fn hide_from_the_marker(remove: impl Fn(&mut Vm, ObjRef)) {
    let mut vm = Vm::new(HeapConfig { use_compressed_oops: Some(false), ..g1(options()) });
    let holder = vm.array(vm.objects, 2).unwrap();
    let (holder, hidden) = (vm.hold(holder), vm.new_node(2));
    store(vm.root(holder), element(0), Some(hidden));
    vm.full();
    cycle_through(&mut vm, ScanRootRegions);
    let (young, hidden) = (vm.hold_node(3), load(vm.root(holder), element(0)));
    store(vm.root(young), LEFT, hidden);
    let holder = vm.root(holder);
    remove(&mut vm, holder);
    finish(&mut vm, CleanupForNextMark);
    assert_eq!(load(vm.root(young), LEFT).map(tag), Some(2));
}

#[test]
fn every_kind_of_write_keeps_the_snapshot() {
    hide_from_the_marker(|_, holder| store(holder, element(0), None));
    hide_from_the_marker(|vm, holder| {
        store(holder, element(0), None);
        vm.young();
    });
    // SAFETY: the array has two elements.
    unsafe {
        hide_from_the_marker(|_, holder| _ = access::swap(holder, element(0), None));
        hide_from_the_marker(|_, holder| {
            _ = access::compare_exchange(holder, element(0), load(holder, element(0)), None)
        });
        hide_from_the_marker(|_, holder| access::copy_array(holder, 1, holder, 0, 1));
    }
}

#[test]
#[should_panic(expected = "the audit of a concurrent marking failed: offset 24 of object")]
fn the_audit_catches_a_write_without_its_barrier() {
    // SAFETY: a wide element.
    hide_from_the_marker(|_, holder| unsafe { holder.field(element(0)).write(0u64) });
}

#[test]
fn the_verifier_catches_a_slot_that_is_not_remembered() {
    let mut vm = Vm::new(HeapConfig { use_compressed_oops: Some(false), ..g1(options()) });
    let holder = vm.hold_node(1);
    vm.full();
    let array = vm.hold_bytes(REGION);
    // SAFETY: a wide reference field.
    unsafe { vm.root(holder).field(LEFT).write(vm.root(array)) };
    assert!(vm.verify().unwrap_err().contains("does not remember the slot"));
}

#[test]
fn the_remark_processes_references_that_the_program_left_alone() {
    with_each_width(g1(options()), |vm| {
        use ReferenceKind::{Final, Weak};
        let objects = [1, 2, 3].map(|tag| vm.hold_node(tag));
        let [dead, fetched, finalized] = [(0, Weak), (1, Weak), (2, Final)].map(|(index, kind)| {
            let object = vm.root(objects[index]);
            hold_reference(vm, kind, object)
        });
        vm.full();
        vm.host.weak_roots = vec![vm.host.roots[0]];
        vm.host.roots[..3].fill(None);
        cycle_through(vm, Mark);
        let young = vm.hold_node(4);
        // SAFETY: a reference's field.
        store(vm.root(young), LEFT, unsafe { access::load_referent(vm.root(fetched), REFERENCE.referent) });
        finish(vm, CleanupForNextMark);
        assert_eq!([dead, fetched, finalized].map(|root| referent(vm, root)), [None, Some(2), Some(3)]);
        assert_eq!((vm.take_pending(), vm.host.weak_roots[0]), (vec![vm.root(finalized), vm.root(dead)], None));
    });
}

#[test]
fn the_objects_of_an_unloaded_class_are_not_looked_at_again() {
    let mut vm = Vm::new(g1(options()));
    let shape = node_shape(false);
    // SAFETY: nothing else uses the slot.
    unsafe { *shape.mirror_slot() = vm.new_mirror(0) };
    vm.host.unloadable.push(shape);
    let [dying, neighbour] = [shape, vm.node].map(|shape| vm.instance(shape).map(|it| vm.hold(it)).unwrap());
    vm.full();
    let dead = vm.host.roots[dying].take().unwrap();
    cycle_through(&mut vm, Mark);
    vm.concurrent_step();
    assert_eq!((vm.kinds().last(), shape.mirror()), (Some(&Remark), None));
    // SAFETY: the object is dead. This stands for its class being freed.
    unsafe { dead.field(layout::CLASS_WORD_OFFSET).write(0u32) };
    let young = vm.new_node(7);
    store(vm.root(neighbour), LEFT, Some(young));
    vm.young();
    finish(&mut vm, CleanupForNextMark);
    assert_eq!(load(vm.root(neighbour), LEFT).map(tag), Some(7));
}

#[test]
fn a_young_collection_frees_the_humongous_arrays_that_nothing_points_to() {
    with_each_width(g1(options()), |vm| {
        let holder = vm.hold_node(1);
        vm.full();
        let [dropped, rooted, held] = [3, 2, 1].map(|regions| vm.hold_bytes(regions * REGION));
        vm.array(vm.objects, REGION).unwrap();
        store(vm.root(holder), LEFT, vm.host.roots[held].take());
        vm.host.weak_roots = vec![vm.host.roots[dropped].take(), vm.host.roots[rooted]];
        // The first finds the old slot by its card, and the second by the remembered set.
        assert_eq!([(); 2].map(|()| vm.young().after.regions.humongous), [3, 3]);
        assert_eq!(vm.host.weak_roots, [None, vm.host.roots[rooted]]);
        store(vm.root(holder), LEFT, None);
        assert_eq!(vm.young().after.regions.humongous, 2);
    });
}

#[test]
fn a_failed_evacuation_loses_nothing_and_needs_no_full_collection() {
    with_each_width(g1(options()), |vm| {
        let ballast = vm.hold_bytes(226 * REGION);
        let list = vm.hold_node(0);
        grow_list(vm, list, 35_000);
        let event = vm.young();
        assert!(event.evacuation_failed && event.after.young_used() == 0, "{event:?}");
        check_list(vm, list, 35_000);
        vm.host.roots[ballast] = None;
        grow_list(vm, list, 100_000);
        check_list(vm, list, 100_000);
        assert!(!vm.kinds().contains(&Full));
    });
}

#[test]
fn humongous_objects_are_moved_when_the_gaps_between_them_are_too_small() {
    with_each_width(g1(options()), |vm| {
        let arrays: Vec<_> = (0..120).map(|_| vm.hold_bytes(2 * REGION)).collect();
        arrays.iter().for_each(|&root| _ = set_tag(vm.root(root), root as u32));
        arrays.iter().step_by(2).for_each(|&root| vm.host.roots[root] = None);
        let before = vm.host.roots.clone();
        assert_eq!(vm.full().after.regions.humongous, 120);
        assert_eq!(vm.host.roots, before, "an ordinary full collection leaves them");

        vm.hold_bytes(130 * REGION);
        let last = vm.host.events.last().unwrap();
        assert_eq!((last.start.kind, last.start.cause), (Full, Cause::G1Compaction));
        assert!(arrays.iter().skip(1).step_by(2).all(|&root| tag(vm.root(root)) == root as u32));
        assert!(vm.array(vm.bytes, 7 * REGION).is_none());
    });
}

#[test]
fn the_heap_fills_to_its_limit_and_recovers() {
    with_each_width(HeapConfig { verify_before_gc: false, verify_after_gc: false, ..g1(options()) }, |vm| {
        let list = vm.hold_node(0);
        let length = grow_list(vm, list, u32::MAX);
        assert!(length as usize * NODE_SIZE > 254 * REGION, "{length} nodes");
        check_list(vm, list, length);
        vm.verify().unwrap();
        vm.host.roots[list] = None;
        assert!(vm.array(vm.bytes, 15 * MB).is_some());
    });
}

#[test]
fn occupancy_starts_a_cycle_and_a_full_collection_ends_it() {
    let mut vm = Vm::new(g1(G1Options { initiating_heap_occupancy_percent: 25, ..options() }));
    let list = vm.hold_node(0);
    grow_list(&mut vm, list, 90_000);
    assert_eq!([(); 2].map(|()| vm.young().start.evacuation), [Some(Normal); 2]);
    grow_list(&mut vm, list, 120_000);
    assert_eq!([(); 2].map(|()| vm.young().start.evacuation), [Some(Normal), Some(ConcurrentStart)]);
    finish(&mut vm, ScanRootRegions);
    assert!(vm.full().interrupted_cycle);
    assert!(matches!([(); 2].map(|()| vm.concurrent_step()), [ConcurrentStep::CycleFinished, ConcurrentStep::Wait(_)]));

    vm.hold_bytes(REGION);
    vm.concurrent_step();
    let start = vm.host.events.last().unwrap().start;
    assert_eq!((start.evacuation, start.cause), (Some(ConcurrentStart), Cause::G1Humongous));
    check_list(&vm, list, 120_000);
}

#[test]
fn a_remark_gives_unused_regions_back() {
    let options = G1Options { periodic_gc_interval: Some(Duration::from_nanos(1)), ..options() };
    let mut vm = Vm::new(HeapConfig { initial_size: Some(4 * MB), max_size: Some(64 * MB), ..g1(options) });
    let table = fill_old_regions(&mut vm, 300);
    let bottom = vm.heap.usage().old.bottom;
    assert!(vm.heap.usage().capacity() > 30 * MB && resident(bottom, 64 * MB) > 18 * MB);
    vm.host.roots[table] = None;
    finish(&mut vm, CleanupForNextMark);
    assert!(vm.host.events.iter().any(|event| event.start.cause == Cause::G1Periodic));
    assert_eq!(vm.heap.usage().capacity(), 4 * MB);
    assert!(resident(bottom, 64 * MB) <= 6 * MB);
}

#[test]
fn eden_is_sized_for_the_pause_goal_and_the_reserve() {
    let largest_eden = |options: G1Options| {
        let config = HeapConfig { young_size: None, verify_before_gc: false, verify_after_gc: false, ..g1(options) };
        let mut vm = Vm::new(config);
        vm.hold_bytes(100 * REGION);
        let list = vm.hold_node(0);
        grow_list(&mut vm, list, 100_000);
        vm.host.events.iter().map(|event| event.after.regions.eden_target).max().unwrap()
    };
    let least = 256 * 5 / 100;
    assert!(largest_eden(G1Options { max_gc_pause: Duration::from_secs(1000), ..options() }) > least);
    assert_eq!(largest_eden(G1Options { max_gc_pause: Duration::from_nanos(1), ..options() }), least);
    assert!(
        largest_eden(G1Options { max_gc_pause: Duration::from_secs(1000), reserve_percent: 50, ..options() }) <= 16
    );
}

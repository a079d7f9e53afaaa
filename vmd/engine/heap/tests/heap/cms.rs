//! The concurrent cycle, taken a step at a time.

use std::time::Duration;

use vmd_heap::CollectionKind::{Full, InitialMark, Remark, Young};
use vmd_heap::ConcurrentPhase::{AbortablePreclean, Mark, Preclean, Reset, Sweep};
use vmd_heap::*;

use crate::collection::{check_list, grow_list};
use crate::mock::*;
use crate::references::{hold_reference, referent};

/// A heap with 12 MB of old generation, where a young collection promotes all that is alive.
fn cms(options: CmsOptions) -> HeapConfig {
    HeapConfig { cms: options, max_tenuring_threshold: Some(0), ..under(CollectorKind::Cms, sized(16 * MB, 4 * MB)) }
}

/// Returns the phases that finished, up to `last`.
pub fn finish(vm: &mut Vm, last: ConcurrentPhase) -> Vec<ConcurrentPhase> {
    let mut phases = Vec::new();
    while phases.last() != Some(&last) {
        match vm.concurrent_step() {
            ConcurrentStep::Finished(report) => phases.push(report.phase),
            ConcurrentStep::Wait(_) => panic!("the collector is waiting after {phases:?}"),
            _ => {}
        }
    }
    phases
}

pub fn cycle_through(vm: &mut Vm, last: ConcurrentPhase) -> Vec<ConcurrentPhase> {
    assert!(vm.heap.request_concurrent_cycle());
    finish(vm, last)
}

/// Fills the old generation with arrays of `size` bytes, and drops every other one.
fn fragment(vm: &mut Vm, size: usize, count: usize) {
    let first = vm.host.roots.len();
    (0..count).for_each(|_| _ = vm.hold_bytes(size));
    vm.full();
    vm.host.roots[first..].sort();
    vm.host.roots[first..].iter_mut().step_by(2).for_each(|root| *root = None);
}

#[test]
fn a_cycle_frees_old_objects_in_place_and_promotions_fill_the_holes() {
    with_each_width(cms(CmsOptions::default()), |vm| {
        fragment(vm, 200, 40_000);
        let (roots, collections) = (vm.host.roots.clone(), vm.host.events.len());
        assert_eq!(cycle_through(vm, Reset), [Mark, Preclean, Sweep, Reset]);
        assert_eq!(vm.kinds()[collections..], [InitialMark, Remark]);
        assert_eq!((vm.heap.usage().old.used, &vm.host.roots), (20_000 * 200, &roots));

        assert_eq!(vm.heap.swept_bytes(), 20_000 * 200);

        let list = vm.hold_node(0);
        grow_list(vm, list, 50_000);
        assert_eq!(vm.young().after.old.used, 20_000 * 200 + 50_000 * NODE_SIZE);
        assert_eq!(vm.all_objects().last(), roots.iter().flatten().max(), "the top has not risen");
        check_list(vm, list, 50_000);
    });
}

/// Marks `holder` but not `hidden`, which then has no reference but the one that `hide` makes.
fn hide_from_the_marker(hide: impl Fn(&mut Vm, ObjRef, ObjRef)) {
    let mut vm = Vm::new(HeapConfig { use_compressed_oops: Some(false), ..cms(CmsOptions::default()) });
    let (holder, hidden) = (vm.hold_node(1), vm.hold_node(2));
    vm.full();
    let (holder, hidden) = (vm.root(holder), vm.host.roots[hidden].take().unwrap());
    vm.host.weak_roots.push(Some(hidden));
    cycle_through(&mut vm, Preclean);
    hide(&mut vm, holder, hidden);
    finish(&mut vm, Reset);
    assert_eq!(vm.host.weak_roots[0].map(tag), Some(2));
}

#[test]
fn the_marker_finds_what_the_program_moves_behind_its_back() {
    hide_from_the_marker(|vm, _, hidden| _ = vm.hold(hidden));
    hide_from_the_marker(|_, holder, hidden| store(holder, LEFT, Some(hidden)));
    hide_from_the_marker(|vm, holder, hidden| {
        store(holder, LEFT, Some(hidden));
        vm.young();
    });
    for promote in [false, true] {
        hide_from_the_marker(|vm, holder, hidden| {
            let young = vm.new_node(3);
            store(young, LEFT, Some(hidden));
            store(holder, LEFT, Some(young));
            promote.then(|| vm.young());
        });
    }
}

#[test]
#[should_panic(expected = "the audit of a concurrent marking failed: offset 24 of object")]
fn the_audit_catches_a_store_without_its_barrier() {
    // SAFETY: a wide reference field.
    hide_from_the_marker(|_, holder, hidden| unsafe { holder.field(LEFT).write(hidden) });
}

#[test]
fn the_remark_processes_references_that_the_program_left_alone() {
    with_each_width(cms(CmsOptions::default()), |vm| {
        use ReferenceKind::{Final, Weak};
        let objects = [1, 2, 3, 4].map(|tag| vm.hold_node(tag));
        let [dead, fetched, cleared, finalized] = [(0, Weak), (1, Weak), (2, Weak), (3, Final)].map(|(index, kind)| {
            let object = vm.root(objects[index]);
            hold_reference(vm, kind, object)
        });
        vm.full();
        vm.host.roots[..4].fill(None);
        cycle_through(vm, Mark);
        vm.host.roots[0] = load(vm.root(fetched), REFERENCE.referent);
        store(vm.root(cleared), REFERENCE.referent, None);
        finish(vm, Reset);
        assert_eq!([dead, fetched, finalized].map(|root| referent(vm, root)), [None, Some(2), Some(4)]);
        assert_eq!(vm.take_pending(), [vm.root(finalized), vm.root(dead)]);
    });
}

#[test]
fn the_remark_unloads_classes_and_their_objects_are_not_looked_at_again() {
    for class_unloading_enabled in [true, false] {
        let mut vm = Vm::new(cms(CmsOptions { class_unloading_enabled, ..CmsOptions::default() }));
        let shape = node_shape(false);
        // SAFETY: nothing else uses the slot.
        unsafe { *shape.mirror_slot() = vm.new_mirror(0) };
        vm.host.unloadable.push(shape);
        let instance = vm.instance(shape).unwrap();
        let (instance, neighbour) = (vm.hold(instance), vm.hold_node(1));
        vm.full();
        let debris = vm.host.roots[instance].take().unwrap();
        cycle_through(&mut vm, Preclean);
        vm.concurrent_step();
        assert_eq!(shape.mirror().is_none(), class_unloading_enabled);

        // SAFETY: the object is dead, and this stands for freeing its class.
        unsafe { debris.field(layout::CLASS_WORD_OFFSET).write(0u32) };
        assert!(!vm.all_objects().contains(&debris));
        let young = vm.new_node(2);
        store(vm.root(neighbour), LEFT, Some(young));
        vm.young();
        finish(&mut vm, Reset);
        assert_eq!(load(vm.root(neighbour), LEFT).map(tag), Some(2));
    }
}

#[test]
fn occupancy_starts_a_cycle() {
    let megabytes_at_start = |initiating_occupancy_fraction, use_initiating_occupancy_only| {
        let options =
            CmsOptions { initiating_occupancy_fraction, use_initiating_occupancy_only, ..CmsOptions::default() };
        let mut vm = Vm::new(cms(options));
        while !matches!(vm.concurrent_step(), ConcurrentStep::NeedsPause) {
            vm.hold_bytes(256 * KB);
            vm.young();
        }
        vm.heap.usage().old.used as f64 / MB as f64
    };
    assert_eq!(megabytes_at_start(Some(25), true), 3.25);
    assert_eq!(megabytes_at_start(Some(75), true), 9.25);
    assert_eq!(megabytes_at_start(None, true), 11.25, "92% by default");
    assert_eq!(megabytes_at_start(Some(75), false), 6.25, "the first cycle starts at half");
}

#[test]
fn the_remark_waits_for_an_empty_eden_or_makes_one() {
    let with_full_eden = |options| {
        let mut vm = Vm::new(cms(options));
        vm.array(vm.bytes, 3 * MB);
        cycle_through(&mut vm, Preclean);
        vm
    };
    let mut vm = with_full_eden(CmsOptions { max_abortable_preclean_time: Duration::MAX, ..CmsOptions::default() });
    assert!((0..10).map(|_| vm.concurrent_step()).any(|step| matches!(step, ConcurrentStep::Wait(_))));
    vm.young();
    assert_eq!(finish(&mut vm, Sweep), [AbortablePreclean, Sweep]);
    drop(vm);

    let mut vm = with_full_eden(CmsOptions { max_abortable_preclean_time: Duration::ZERO, ..CmsOptions::default() });
    assert_eq!((finish(&mut vm, Sweep), vm.kinds()), (vec![AbortablePreclean, Sweep], vec![InitialMark, Remark]));
    drop(vm);

    let mut vm = with_full_eden(CmsOptions { scavenge_before_remark: true, ..CmsOptions::default() });
    assert_eq!((finish(&mut vm, Sweep), vm.kinds()), (vec![Sweep], vec![InitialMark, Young, Remark]));
}

#[test]
fn a_concurrent_mode_failure_drops_the_cycle() {
    let mut vm = Vm::new(cms(CmsOptions::default()));
    fragment(&mut vm, KB, 10_000);
    cycle_through(&mut vm, Mark);
    vm.hold_bytes(5 * MB);
    let event = vm.host.events.last().unwrap();
    assert!(event.start.kind == Full && event.interrupted_cycle);
    assert_eq!(cycle_through(&mut vm, Reset), [Mark, Preclean, Sweep, Reset]);
    assert_eq!(vm.heap.usage().old.used, 5000 * KB + 5 * MB);
}

#[test]
fn fragmentation_fails_a_promotion_and_a_compaction_cures_it() {
    let mut vm = Vm::new(cms(CmsOptions::default()));
    fragment(&mut vm, KB, 12 * 1024);
    cycle_through(&mut vm, Reset);
    let (root, collections) = (vm.hold_bytes(2 * KB), vm.host.events.len());
    vm.young();
    let [young, full] = &vm.host.events[collections..] else { panic!("{:?}", vm.kinds()) };
    assert!(young.promotion_failed && young.start.before.old.used == 6 * MB);
    assert!(full.start.kind == Full && !full.interrupted_cycle && vm.is_old(root));
}

#[test]
fn full_collections_only_sweep_while_the_options_allow() {
    let last_phases = |options| {
        let mut vm = Vm::new(cms(options));
        (0..5).for_each(|_| _ = vm.array(vm.bytes, 7 * MB).unwrap());
        vm.full();
        vm.host.events.iter().map(|event| event.phases.last().unwrap().0 == "Sweep").collect::<Vec<_>>()
    };
    let defaults = CmsOptions::default();
    assert_eq!(last_phases(defaults), [false; 5]);
    assert_eq!(last_phases(CmsOptions { full_gcs_before_compaction: 2, ..defaults }), [true, true, false, true, false]);
    assert_eq!(
        last_phases(CmsOptions { compact_at_full_collection: false, ..defaults }),
        [true, true, true, true, false]
    );
}

#[test]
fn objects_that_compiled_code_fills_without_barriers_are_not_pretenured() {
    let mut vm = Vm::new(HeapConfig { pretenure_size_threshold: Some(16), ..cms(CmsOptions::default()) });
    let [larger, small] = [8, 0].map(|extra| vm.hold_bytes(access::MAX_UNMARKED_BYTES + extra));
    assert!(!vm.is_old(small) && vm.is_old(larger));
}

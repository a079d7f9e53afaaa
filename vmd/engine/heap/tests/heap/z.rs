//! ZGC, a step at a time: what the program can do in each phase, stalls, and the use of memory.

use std::time::Duration;

use vmd_heap::ReferenceKind::{Final, Phantom, Soft, Weak};
use vmd_heap::*;

use crate::mock::*;
use crate::references::{hold_reference, referent};

fn z_with(size: usize, z: ZOptions) -> Vm {
    Vm::new(HeapConfig { collector: CollectorKind::Z, initial_size: Some(2 * MB), z, ..sized(size, 0) })
}

fn z(size: usize) -> Vm {
    z_with(size, ZOptions::default())
}

fn step_past(vm: &mut Vm, kind: CollectionKind) {
    if kind == CollectionKind::InitialMark {
        vm.heap.request_cycle(Cause::SystemGc);
    }
    let seen = vm.host.events.len();
    while !vm.kinds()[seen..].contains(&kind) {
        vm.concurrent_step();
    }
}

fn finish(vm: &mut Vm) -> CycleReport {
    while !matches!(vm.concurrent_step(), ConcurrentStep::CycleFinished) {}
    vm.heap.last_cycle().unwrap()
}

/// A list whose tags count down to 0, with `gap` bytes of garbage after each node.
fn hold_list(vm: &mut Vm, length: u32, gap: usize) -> usize {
    let root = vm.hold_node(0);
    for tag in 1..length {
        vm.array(vm.bytes, gap).unwrap();
        let node = vm.new_node(tag);
        store(node, LEFT, vm.host.roots[root].replace(node));
    }
    root
}

fn nodes(vm: &Vm, root: usize) -> Vec<ObjRef> {
    let list: Vec<_> = std::iter::successors(vm.host.roots[root], |&node| load(node, LEFT)).collect();
    assert!(list.iter().rev().map(|&node| tag(node)).eq(0..list.len() as u32));
    list
}

#[test]
fn a_load_moves_what_the_collector_has_yet_to_and_both_agree() {
    let vm = &mut z(32 * MB);
    let root = hold_list(vm, 10_000, 800);
    let before = nodes(vm, root);
    step_past(vm, CollectionKind::InitialMark);
    step_past(vm, CollectionKind::RelocateStart);
    (0..5).for_each(|_| _ = vm.concurrent_step());
    let moved = nodes(vm, root);
    assert!(before.iter().zip(&moved).all(|(before, moved)| before != moved));

    let cycle = finish(vm);
    assert_eq!((nodes(vm, root), cycle.live), (moved, 10_000 * NODE_SIZE));
    assert!(cycle.occupancy[0].used > 8 * MB && vm.heap.usage().used() <= MB);
}

#[test]
fn references_outlast_the_reuse_of_the_pages_that_they_name() {
    let vm = &mut z(16 * MB);
    let root = hold_list(vm, 10_000, 800);
    vm.full();
    while vm.heap.usage().used() < 14 * MB {
        vm.array(vm.bytes, 1000);
    }
    assert_eq!((vm.heap.finished_cycles(), nodes(vm, root).len()), (1, 10_000));
}

#[test]
fn an_object_cannot_hide_from_the_marker() {
    let vm = &mut z(16 * MB);
    let (holder, array) = (vm.hold_node(0), vm.array(vm.objects, 2).unwrap());
    let (array, children) = (vm.hold(array), [1, 2, 3, 4].map(|tag| vm.new_node(tag)));
    store(vm.root(holder), LEFT, Some(children[0]));
    store(vm.root(holder), RIGHT, Some(children[1]));
    store(vm.root(array), element(1), Some(children[2]));
    vm.host.weak_roots.push(Some(children[3]));
    step_past(vm, CollectionKind::InitialMark);

    // New objects are never scanned.
    let (hideout, memory) = (vm.array(vm.objects, 4).unwrap(), vm.allocate(NODE_SIZE).unwrap());
    // SAFETY: the objects are current, and the places within them.
    unsafe {
        store(hideout, element(0), access::swap(vm.root(holder), LEFT, None));
        store(hideout, element(1), Some(access::clone_object(vm.root(holder), memory)));
        access::copy_array(vm.root(array), 1, hideout, 2, 1);
        store(hideout, element(3), vm.host.weak_roots[0].map(access::keep_alive));
    }
    store(vm.root(holder), RIGHT, None);
    store(vm.root(array), element(1), None);
    let hideout = vm.hold(hideout);
    finish(vm);
    vm.full();
    let found = [0, 1, 2, 3].map(|index| load(vm.root(hideout), element(index)).unwrap());
    assert_eq!([found[0], load(found[1], RIGHT).unwrap(), found[2], found[3]].map(tag), [1, 2, 3, 4]);
}

#[test]
#[should_panic(expected = "audit of a concurrent marking failed: offset 24")]
fn the_audit_finds_an_object_that_passed_no_barrier() {
    let vm = &mut z(16 * MB);
    let object = vm.new_node(1);
    vm.host.weak_roots.push(Some(object));
    step_past(vm, CollectionKind::InitialMark);
    let holder = vm.hold_node(0);
    store(vm.root(holder), LEFT, vm.host.weak_roots[0]);
    finish(vm);
}

#[test]
fn a_referent_can_be_saved_until_mark_end_and_no_later() {
    let vm = &mut z(16 * MB);
    let [early, compared, late, cleared] = [1, 2, 3, 4].map(|tag| {
        let object = vm.new_node(tag);
        hold_reference(vm, Weak, object)
    });
    // SAFETY: the roots hold references.
    let peek = |vm: &Vm, root| unsafe { access::peek(vm.root(root), REFERENCE.referent) }.map(tag);
    step_past(vm, CollectionKind::InitialMark);
    while !matches!(vm.concurrent_step(), ConcurrentStep::Finished(_)) {}
    assert_eq!((referent(vm, early), peek(vm, compared)), (Some(1), Some(2)));
    store(vm.root(cleared), REFERENCE.referent, None);
    step_past(vm, CollectionKind::Remark);
    assert_eq!((referent(vm, early), peek(vm, compared), referent(vm, late)), (Some(1), None, None));

    assert_eq!(finish(vm).enqueued, [0, 2, 0, 0]);
    let pending = vm.take_pending();
    assert!(pending.contains(&vm.root(compared)) && pending.contains(&vm.root(late)));
}

#[test]
fn a_finalizable_object_is_revived_once_between_weak_and_phantom() {
    let vm = &mut z(16 * MB);
    let (object, part) = (vm.new_node(1), vm.new_node(2));
    store(object, LEFT, Some(part));
    let [weak, phantom, last] =
        [(Weak, part), (Phantom, part), (Final, object)].map(|it| hold_reference(vm, it.0, it.1));
    vm.host.weak_roots.push(Some(part));
    vm.full();
    assert_eq!([weak, phantom, last].map(|root| referent(vm, root)), [None, Some(2), Some(1)]);
    assert_eq!((vm.take_pending().len(), vm.host.weak_roots[0].map(tag)), (2, Some(2)));
    vm.full();
    assert!(!vm.heap.has_pending());

    store(vm.root(last), REFERENCE.referent, None);
    vm.full();
    assert_eq!((vm.take_pending(), vm.host.weak_roots[0]), (vec![vm.root(phantom)], None));
}

#[test]
fn a_finalizable_object_that_the_program_finds_again_is_not_finalized() {
    let vm = &mut z(16 * MB);
    let (object, part) = (vm.new_node(1), vm.new_node(2));
    store(object, LEFT, Some(part));
    let [found, of_part, _] = [(Weak, object), (Weak, part), (Final, object)].map(|it| hold_reference(vm, it.0, it.1));
    step_past(vm, CollectionKind::InitialMark);
    while !matches!(vm.concurrent_step(), ConcurrentStep::Finished(_)) {}
    assert_eq!(referent(vm, found), Some(1));
    let cycle = finish(vm);
    assert_eq!((cycle.discovered, cycle.enqueued, referent(vm, of_part)), ([0, 2, 1, 0], [0; 4], Some(2)));
}

#[test]
fn a_stall_clears_soft_references_and_ends_when_memory_is_free() {
    let vm = &mut z(16 * MB);
    let cache = vm.array(vm.bytes, 10 * MB).unwrap();
    let soft = hold_reference(vm, Soft, set_tag(cache, 1));
    vm.full();
    assert_eq!((referent(vm, soft), vm.heap.allocate(&mut vm.host.tlab, 8 * MB)), (Some(1), None));

    let mut stall = vm.heap.stall(8 * MB).unwrap();
    assert_eq!(stall.attempt(), Attempt::Wait);
    assert_eq!(vm.heap.allocate(&mut vm.host.tlab, MB), None, "the stalled thread comes first");
    while stall.attempt() == Attempt::Wait {
        // SAFETY: there is one thread, whose objects are in roots.
        unsafe {
            if matches!(vm.heap.concurrent_step(), ConcurrentStep::NeedsPause) {
                vm.heap.concurrent_pause(&mut vm.host);
            }
        }
    }
    assert!(vm.heap.usage().used() > 8 * MB && referent(vm, soft).is_none());
    assert_eq!((vm.host.events.last().unwrap().start.cause, vm.heap.finished_cycles()), (Cause::AllocationStall, 1));
}

#[test]
fn memory_runs_out_only_when_the_heap_is_nearly_all_alive() {
    let vm = &mut z(8 * MB);
    let (root, mut live) = (vm.hold_node(0), 0);
    while let Some(node) = vm.array(vm.bytes, 100).and_then(|_| vm.instance(vm.node)) {
        store(node, LEFT, vm.host.roots[root].replace(node));
        live += NODE_SIZE;
    }
    assert!(live > 7 * MB, "{live}");
    vm.host.roots.clear();
    assert!(vm.array(vm.bytes, 9 * MB).is_none() && vm.array(vm.bytes, 7 * MB).is_some());
}

#[test]
fn scattered_large_objects_leave_room_for_a_larger_one() {
    let vm = &mut z(16 * MB);
    let roots: Vec<_> = (0..30).map(|_| vm.hold_bytes(512 * KB)).collect();
    roots.iter().step_by(2).for_each(|&root| vm.host.roots[root] = None);
    vm.hold_bytes(8 * MB);
    assert!(vm.heap.usage().capacity() <= 16 * MB);
}

#[test]
fn a_terabyte_costs_what_is_used_and_idle_memory_goes_back() {
    let vm = &mut z_with(1 << 40, ZOptions { uncommit_delay: Some(Duration::ZERO), ..ZOptions::default() });
    let root = hold_list(vm, 10_000, 4000);
    let backed = |vm: &Vm| resident(vm.heap.usage().old.bottom, 1024 * MB);
    assert!((38 * MB..48 * MB).contains(&backed(vm)) && vm.heap.usage().max() == 1 << 40);
    vm.full();
    while vm.heap.usage().capacity() > 4 * MB {
        if let ConcurrentStep::Wait(time) = vm.concurrent_step() {
            std::thread::sleep(time);
        }
    }
    assert!(backed(vm) <= 4 * MB && nodes(vm, root).len() == 10_000);
}

#[test]
fn cycles_keep_the_heap_within_its_soft_limit() {
    let vm = &mut z_with(256 * MB, ZOptions { soft_max_size: Some(20 * MB), ..ZOptions::default() });
    for _ in 0..200 {
        vm.array(vm.bytes, MB).unwrap();
        while !matches!(vm.concurrent_step(), ConcurrentStep::Wait(_)) {}
    }
    let causes: Vec<_> = vm.host.events.iter().map(|event| event.start.cause).collect();
    assert!(causes[0] == Cause::Warmup && causes.contains(&Cause::AllocationRate), "{causes:?}");
    assert!(vm.heap.usage().capacity() <= 22 * MB);
    assert!(vm.heap.set_soft_max_size(257 * MB).is_err());
}

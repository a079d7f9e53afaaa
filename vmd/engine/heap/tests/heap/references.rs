//! Soft, weak, final and phantom references, and weak roots.

use vmd_heap::ReferenceKind::{Final, Phantom, Soft, Weak};
use vmd_heap::*;

use crate::mock::*;

pub fn hold_reference(vm: &mut Vm, kind: ReferenceKind, referent: ObjRef) -> usize {
    let reference = vm.instance(reference_shape(kind)).unwrap();
    store(reference, REFERENCE.referent, Some(referent));
    vm.hold(reference)
}

pub fn referent(vm: &Vm, root: usize) -> Option<u32> {
    load(vm.root(root), REFERENCE.referent).map(tag)
}

fn with_each_collection(test: impl Fn(&mut Vm, fn(&mut Vm) -> CollectionEvent)) {
    for collect in [Vm::young, Vm::full] {
        with_each_collector(sized(16 * MB, 4 * MB), |vm| test(vm, collect));
    }
}

#[test]
fn only_references_to_dead_objects_are_cleared_and_pending() {
    with_each_collection(|vm, collect| {
        let (dead, alive) = (vm.new_node(1), vm.new_node(2));
        let [weak, phantom] = [Weak, Phantom].map(|kind| hold_reference(vm, kind, dead));
        let kept = [Weak, Final, Phantom].map(|kind| hold_reference(vm, kind, alive));
        let unreachable = hold_reference(vm, Weak, dead);
        vm.host.roots[unreachable] = None;
        vm.hold(alive);
        vm.host.weak_roots = vec![Some(dead), Some(alive)];

        assert_eq!(collect(vm).enqueued_references, [0, 1, 0, 1]);
        assert_eq!([weak, phantom].map(|root| referent(vm, root)), [None; 2]);
        assert_eq!(kept.map(|root| referent(vm, root)), [Some(2); 3]);
        assert_eq!(vm.host.weak_roots.iter().map(|root| root.map(tag)).collect::<Vec<_>>(), [None, Some(2)]);
        // The list keeps its members, and follows them as they move.
        vm.host.roots[weak] = None;
        collect(vm);
        assert_eq!(vm.take_pending().len(), 2);
        assert!(!vm.heap.has_pending());
    });
}

#[test]
fn a_finalizable_object_is_revived_once_between_weak_and_phantom() {
    with_each_collection(|vm, collect| {
        let (object, part) = (vm.new_node(1), vm.new_node(2));
        store(object, LEFT, Some(part));
        let [weak, phantom] = [Weak, Phantom].map(|kind| hold_reference(vm, kind, part));
        let finals = [object, part].map(|it| hold_reference(vm, Final, it));
        vm.host.weak_roots.push(Some(part));

        assert_eq!(collect(vm).enqueued_references, [0, 1, 2, 0]);
        assert_eq!([weak, finals[0], phantom].map(|root| referent(vm, root)), [None, Some(1), Some(2)]);
        assert_eq!(vm.host.weak_roots[0].map(tag), Some(2));
        assert_eq!(vm.take_pending().len(), 3);
        assert_eq!(collect(vm).enqueued_references, [0; 4]);

        finals.into_iter().for_each(|root| store(vm.root(root), REFERENCE.referent, None));
        assert_eq!(collect(vm).enqueued_references, [0, 0, 0, 1]);
        assert_eq!((vm.take_pending(), vm.host.weak_roots[0]), (vec![vm.root(phantom)], None));
    });
}

#[test]
fn a_soft_reference_lasts_a_second_for_each_free_megabyte() {
    with_each_collection(|vm, collect| {
        let object = vm.new_node(1);
        let [soft, weak] = [Soft, Weak].map(|kind| hold_reference(vm, kind, object));
        vm.host.clock = 15_000;
        collect(vm);
        assert_eq!([soft, weak].map(|root| referent(vm, root)), [Some(1); 2]);
        vm.host.clock = 15_001;
        assert_eq!(collect(vm).enqueued_references, [1, 1, 0, 0]);
        assert_eq!([soft, weak].map(|root| referent(vm, root)), [None; 2]);
    });
}

#[test]
fn soft_references_are_cleared_before_memory_runs_out() {
    with_each_collector(sized(16 * MB, 4 * MB), |vm| {
        let cache = vm.array(vm.bytes, 8 * MB).unwrap();
        let soft = hold_reference(vm, Soft, cache);
        vm.hold_bytes(8 * MB);
        assert_eq!(vm.kinds(), [CollectionKind::Full; 2]);
        assert_eq!(referent(vm, soft), None);
    });
}

#[test]
fn a_young_collection_leaves_old_referents_alone() {
    let mut vm = Vm::new(sized(16 * MB, 4 * MB));
    let old = vm.hold_node(1);
    vm.full();
    let object = vm.host.roots[old].take().unwrap();
    let weak = hold_reference(&mut vm, Weak, object);
    vm.young();
    assert_eq!(referent(&vm, weak), Some(1));
    vm.full();
    assert_eq!(referent(&vm, weak), None);
}

//! Allocation, object headers and accesses.

use vmd_heap::*;

use crate::mock::*;

#[test]
fn a_new_heap_is_not_resident() {
    let mut vm = Vm::new(sized(1024 * MB, 256 * MB));
    vm.new_node(1);
    assert!(resident(vm.heap.usage().eden.bottom, 1024 * MB) <= 2 * MB);
    assert!(matches!(Heap::new(&sized(8 * MB, MB)), Err(HeapError::AlreadyExists)));
}

#[test]
fn a_heap_beyond_narrow_reach_uses_wide_references() {
    let mut vm = Vm::new(HeapConfig { max_size: Some(40 * 1024 * MB), ..HeapConfig::default() });
    assert!(!access::is_narrow() && !vm.heap.settings().use_compressed_oops);
    let root = vm.hold_node(7);
    vm.full();
    assert_eq!(tag(vm.root(root)), 7);
}

#[test]
fn threads_allocate_side_by_side_and_the_walk_finds_exactly_their_objects() {
    let mut vm = Vm::new(HeapConfig { pretenure_size_threshold: Some(KB), ..sized(64 * MB, 32 * MB) });
    let (heap, shape) = (&vm.heap, vm.bytes);
    let allocate = || {
        let mut tlab = Tlab::new();
        let objects: Vec<_> = (0..5000)
            .map(|i| i % 1500)
            // SAFETY: new memory of the right size.
            .map(|n| unsafe {
                ObjRef::initialize_array(heap.allocate(&mut tlab, shape.array_size(n)).unwrap(), shape, n)
            })
            .collect();
        tlab.retire();
        assert_eq!(tlab.allocated_bytes(), objects.iter().map(|object| object.size() as u64).sum());
        objects
    };
    let mut made =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(allocate)).map(|t| t.join().unwrap())).concat();
    let mut found = vm.all_objects();
    made.sort();
    found.sort();
    assert!(made == found);
    vm.verify().unwrap();
}

#[test]
fn buffer_options_decide_how_much_of_eden_one_object_takes() {
    let taken = |use_tlab, tlab_size| {
        let mut vm = Vm::new(HeapConfig { use_tlab, tlab_size, ..sized(32 * MB, 16 * MB) });
        vm.new_node(0);
        vm.heap.usage().eden.used
    };
    assert_eq!(taken(None, None), 2 * KB);
    assert_eq!(taken(None, Some(MB)), MB);
    assert_eq!(taken(Some(false), None), NODE_SIZE);
}

#[test]
fn large_objects_go_straight_to_the_old_generation() {
    let mut vm = Vm::new(sized(16 * MB, 2 * MB));
    let (fits, too_large) = (vm.hold_bytes(MB), vm.hold_bytes(2 * MB));
    assert!(!vm.is_old(fits) && vm.is_old(too_large));
    drop(vm);
    let mut vm = Vm::new(HeapConfig { pretenure_size_threshold: Some(100 * KB), ..sized(16 * MB, 2 * MB) });
    let (below, above) = (vm.hold_bytes(99 * KB), vm.hold_bytes(100 * KB));
    assert!(!vm.is_old(below) && vm.is_old(above));
}

#[test]
fn an_identity_hash_has_28_bits_is_never_zero_and_is_not_cloned() {
    let mut vm = Vm::new(sized(8 * MB, 2 * MB));
    let (first, second) = (vm.new_node(1), vm.new_node(2));
    assert_eq!(first.identity_hash(|| u32::MAX), (1 << 28) - 1);
    assert_eq!(first.identity_hash(|| 5), (1 << 28) - 1);
    assert_eq!(second.identity_hash(|| 1 << 28), 1);
    // SAFETY: new memory of the right size.
    let clone = unsafe { access::clone_object(first, vm.allocate(NODE_SIZE).unwrap()) };
    assert_eq!((tag(clone), clone.identity_hash(|| 9)), (1, 9));
}

#[test]
fn every_kind_of_write_tells_the_collector() {
    with_each_collector(HeapConfig { pretenure_size_threshold: Some(4 * KB), ..sized(8 * MB, 2 * MB) }, |vm| {
        let old = vm.array(vm.objects, 2000).unwrap();
        let source = vm.array(vm.objects, 200).unwrap();
        let node = Some(vm.new_node(5));
        (0..200).for_each(|i| store(source, element(i), node));
        // SAFETY: the indexes are in bounds, and the clone's memory is new.
        let clone = unsafe {
            access::store_volatile(old, element(0), node);
            assert_eq!(access::swap(old, element(300), node), None);
            assert_eq!(access::compare_exchange(old, element(600), None, node), None);
            assert_eq!(access::compare_exchange(old, element(600), None, Some(old)), node);
            access::copy_array(source, 0, old, 1000, 200);
            access::clone_object(old, vm.allocate(old.size()).unwrap())
        };
        let roots = [vm.hold(old), vm.hold(clone)];
        vm.young();
        for root in roots {
            assert!(vm.is_old(root));
            let filled: Vec<_> = (0..2000).filter_map(|i| load(vm.root(root), element(i))).map(tag).collect();
            assert_eq!(filled, [5; 203]);
        }
    });
}

//! The verifier catches what it is there for, and names both ends.

use vmd_heap::*;

use crate::mock::*;

#[test]
fn a_store_without_its_barrier() {
    let mut vm = Vm::new(HeapConfig { use_compressed_oops: Some(false), ..sized(8 * MB, 2 * MB) });
    let root = vm.hold_node(1);
    vm.full();
    let (old, young) = (vm.root(root), vm.new_node(2));
    // SAFETY: a wide reference field.
    unsafe { old.field(RIGHT).write(young) };
    let message = vm.verify().unwrap_err();
    for part in [&format!("offset {RIGHT} of object {old:?}"), &format!("{young:?}"), "is clean"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_reference_kept_across_a_collection() {
    let mut vm = Vm::new(sized(8 * MB, 2 * MB));
    let (root, stale) = (vm.hold_node(1), vm.new_node(2));
    vm.young();
    store(vm.root(root), LEFT, Some(stale));
    assert!(vm.verify().unwrap_err().ends_with(&format!("points to {stale:?}, where no object starts")));
    vm.hold(stale);
    assert!(vm.verify().unwrap_err().starts_with("the strong root"));
}

#[test]
#[should_panic(expected = "has no shape")]
fn an_allocation_left_without_a_header() {
    let mut vm = Vm::new(sized(8 * MB, 2 * MB));
    vm.allocate(NODE_SIZE);
    vm.young();
}

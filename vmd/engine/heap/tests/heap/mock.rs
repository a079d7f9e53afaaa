//! A runtime in miniature: a few shapes, and root slots named by index.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use vmd_heap::layout::{ARRAY_DATA_OFFSET, align_size};
use vmd_heap::*;

pub const KB: usize = 1 << 10;
pub const MB: usize = 1 << 20;

/// Nodes, references and mirrors have a `u32` here, for tests to tell them apart.
pub const TAG: usize = 20;
pub const LEFT: usize = 24;
pub const RIGHT: usize = 32;
pub const NODE_SIZE: usize = 40;
pub const REFERENCE: ReferenceLayout = ReferenceLayout { referent: 24, discovered: 32, next: 40, soft_timestamp: 48 };

/// Puts a shape in the metadata space, for good.
pub fn define(shape: Shape) -> &'static Shape {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let at = reserve_metadata_space().unwrap().start + USED.fetch_add(size_of::<Shape>(), Relaxed);
    // SAFETY: the place is unused, aligned and never freed.
    unsafe {
        at.as_ptr::<Shape>().write(shape);
        &*at.as_ptr()
    }
}

pub fn node_shape(permanent: bool) -> &'static Shape {
    define(Shape::instance(ShapeKind::Instance, NODE_SIZE, &[LEFT as u32, RIGHT as u32], permanent))
}

pub fn reference_shape(kind: ReferenceKind) -> &'static Shape {
    define(Shape::instance(ShapeKind::Reference(kind), 56, &[24, 32, 40], true))
}

pub fn load(object: ObjRef, offset: usize) -> Option<ObjRef> {
    // SAFETY: tests pass current objects and the offsets of their reference fields.
    unsafe { access::load(object, offset) }
}

pub fn store(object: ObjRef, offset: usize, value: Option<ObjRef>) {
    // SAFETY: as for `load`.
    unsafe { access::store(object, offset, value) }
}

pub fn element(index: usize) -> usize {
    ARRAY_DATA_OFFSET + index * access::reference_size()
}

pub fn tag(object: ObjRef) -> u32 {
    // SAFETY: tests pass current objects that have a tag.
    unsafe { object.field(TAG).read() }
}

pub fn set_tag(object: ObjRef, tag: u32) -> ObjRef {
    // SAFETY: as for `tag`.
    unsafe { object.field(TAG).write(tag) };
    object
}

#[derive(Default)]
pub struct MockHost {
    pub roots: Vec<Option<ObjRef>>,
    pub weak_roots: Vec<Option<ObjRef>>,
    pub unloadable: Vec<&'static Shape>,
    pub tlab: Tlab,
    pub clock: i64,
    pub events: Vec<CollectionEvent>,
}

impl MockHost {
    fn visit_mirrors(&self, visit: &mut RootVisitor<'_>) {
        for shape in &self.unloadable {
            // SAFETY: nothing else uses the slot during the call.
            visit(unsafe { &mut *shape.mirror_slot() });
        }
    }
}

// Every slot is reported twice, which the heap has to tolerate.
impl Host for MockHost {
    fn visit_strong_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>) {
        for _ in 0..2 {
            self.roots.iter_mut().for_each(&mut *visit);
            if kind == CollectionKind::Young {
                self.visit_mirrors(visit);
            }
        }
    }

    fn visit_weak_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>) {
        for _ in 0..2 {
            self.weak_roots.iter_mut().for_each(&mut *visit);
            if kind == CollectionKind::Full {
                self.visit_mirrors(visit);
            }
        }
    }

    fn visit_tlabs(&mut self, visit: &mut dyn FnMut(&mut Tlab)) {
        visit(&mut self.tlab);
    }

    fn soft_reference_clock(&mut self) -> i64 {
        self.clock
    }

    fn collection_started(&mut self, start: &CollectionStart) {
        assert_eq!(start.id, self.events.len() as u64);
    }

    fn collection_finished(&mut self, event: &CollectionEvent) {
        self.events.push(event.clone());
    }
}

pub struct Vm {
    pub heap: Heap,
    pub host: MockHost,
    pub node: &'static Shape,
    pub objects: &'static Shape,
    pub bytes: &'static Shape,
    pub mirror: &'static Shape,
    /// A process has one heap at a time, so tests take turns.
    _turn: MutexGuard<'static, ()>,
}

/// A heap of fixed size that verifies itself around every collection.
pub fn sized(total: usize, young: usize) -> HeapConfig {
    HeapConfig {
        initial_size: Some(total),
        max_size: Some(total),
        young_size: Some(young),
        verify_before_gc: true,
        verify_after_gc: true,
        ..HeapConfig::default()
    }
}

pub const COLLECTORS: [CollectorKind; 5] = {
    use CollectorKind::*;
    [Serial, ParNew, Parallel, ParallelWithSerialOld, Cms]
};

/// With three threads, and with requests for full collections answered by just that.
pub fn under(collector: CollectorKind, config: HeapConfig) -> HeapConfig {
    let parallel = ParallelOptions { scavenge_before_full_gc: false, ..config.parallel };
    HeapConfig { collector, parallel_gc_threads: Some(3), parallel, ..config }
}

pub fn with_each_collector(config: HeapConfig, test: impl Fn(&mut Vm)) {
    for collector in COLLECTORS {
        println!("{collector:?}");
        with_each_width(under(collector, config.clone()), &test);
    }
}

pub fn with_each_width(config: HeapConfig, test: impl Fn(&mut Vm)) {
    for narrow in [true, false] {
        let mut vm = Vm::new(HeapConfig { use_compressed_oops: Some(narrow), ..config.clone() });
        assert_eq!(access::reference_size(), if narrow { 4 } else { 8 });
        test(&mut vm);
    }
}

impl Vm {
    pub fn new(config: HeapConfig) -> Vm {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        let heap = Heap::new(&config).unwrap();
        heap.set_reference_layout(REFERENCE);
        Vm {
            heap,
            host: MockHost::default(),
            node: node_shape(true),
            objects: define(Shape::object_array(true)),
            bytes: define(Shape::primitive_array(0)),
            mirror: define(Shape::instance(ShapeKind::Mirror, 32, &[LEFT as u32], true)),
            _turn: turn,
        }
    }

    /// Collects if need be, and checks that the memory is zero.
    pub fn allocate(&mut self, bytes: usize) -> Option<Address> {
        let memory = self.heap.allocate(&mut self.host.tlab, bytes);
        // SAFETY: there is one thread, and tests keep what they need in roots.
        let memory = memory.or_else(|| unsafe { self.heap.collect_for_allocation(&mut self.host, bytes) })?;
        // SAFETY: it was just allocated.
        let words = unsafe { std::slice::from_raw_parts(memory.as_ptr::<u64>(), bytes / 8) };
        assert_eq!(words.iter().fold(0, |all, word| all | word), 0, "{bytes} bytes at {memory:?} are not zero");
        Some(memory)
    }

    pub fn instance(&mut self, shape: &Shape) -> Option<ObjRef> {
        // SAFETY: new memory of the right size.
        self.allocate(shape.instance_size()).map(|memory| unsafe { ObjRef::initialize(memory, shape) })
    }

    pub fn array(&mut self, shape: &Shape, length: usize) -> Option<ObjRef> {
        // SAFETY: new memory of the right size.
        self.allocate(shape.array_size(length)).map(|memory| unsafe { ObjRef::initialize_array(memory, shape, length) })
    }

    pub fn new_mirror(&mut self, statics: usize) -> Option<ObjRef> {
        let size = align_size(self.mirror.instance_size() + statics * access::reference_size());
        // SAFETY: new memory of the right size.
        self.allocate(size).map(|memory| unsafe { ObjRef::initialize_mirror(memory, self.mirror, size, statics) })
    }

    pub fn new_node(&mut self, tag: u32) -> ObjRef {
        set_tag(self.instance(self.node).unwrap(), tag)
    }

    /// Returns the index of a new root.
    pub fn hold(&mut self, object: ObjRef) -> usize {
        self.host.roots.push(Some(object));
        self.host.roots.len() - 1
    }

    pub fn hold_node(&mut self, tag: u32) -> usize {
        let node = self.new_node(tag);
        self.hold(node)
    }

    /// Holds a byte array whose whole size is `size`.
    pub fn hold_bytes(&mut self, size: usize) -> usize {
        let array = self.array(self.bytes, size - ARRAY_DATA_OFFSET).unwrap();
        self.hold(array)
    }

    pub fn root(&self, index: usize) -> ObjRef {
        self.host.roots[index].unwrap()
    }

    pub fn is_old(&self, root: usize) -> bool {
        self.root(root).address() >= self.heap.usage().old.bottom
    }

    pub fn collect(&mut self, kind: CollectionKind, cause: Cause) -> CollectionEvent {
        // SAFETY: as in `allocate`.
        unsafe { self.heap.collect(&mut self.host, kind, cause) };
        self.host.events.last().unwrap().clone()
    }

    pub fn young(&mut self) -> CollectionEvent {
        self.collect(CollectionKind::Young, Cause::ScavengeAlot)
    }

    pub fn full(&mut self) -> CollectionEvent {
        self.collect(CollectionKind::Full, Cause::SystemGc)
    }

    /// Takes one step of a concurrent collector, or the pause that it asks for.
    pub fn concurrent_step(&mut self) -> ConcurrentStep {
        // SAFETY: as in `allocate`.
        unsafe {
            let step = self.heap.concurrent_step();
            if matches!(step, ConcurrentStep::NeedsPause) {
                self.heap.concurrent_pause(&mut self.host);
            }
            step
        }
    }

    pub fn kinds(&self) -> Vec<CollectionKind> {
        self.host.events.iter().map(|event| event.start.kind).collect()
    }

    pub fn verify(&mut self) -> Result<(), String> {
        // SAFETY: as in `allocate`.
        unsafe { self.heap.verify(&mut self.host) }
    }

    pub fn all_objects(&mut self) -> Vec<ObjRef> {
        let mut objects = Vec::new();
        // SAFETY: as in `allocate`.
        unsafe { self.heap.for_each_object(&mut self.host, &mut |object| objects.push(object)) };
        objects
    }

    /// Empties the pending list as the reference handler would.
    pub fn take_pending(&mut self) -> Vec<ObjRef> {
        let list: Vec<_> =
            std::iter::successors(self.heap.take_pending(), |&it| load(it, REFERENCE.discovered)).collect();
        list.iter().for_each(|&reference| store(reference, REFERENCE.discovered, None));
        list
    }
}

/// How many bytes of a page-aligned range are backed by memory.
pub fn resident(start: Address, bytes: usize) -> usize {
    let mut pages = vec![0u8; bytes / (4 * KB)];
    // SAFETY: `pages` has one byte for each page of the range.
    assert_eq!(unsafe { libc::mincore(start.as_ptr(), bytes, pages.as_mut_ptr()) }, 0);
    pages.iter().filter(|&&page| page & 1 != 0).count() * 4 * KB
}

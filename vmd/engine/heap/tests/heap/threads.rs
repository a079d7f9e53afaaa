//! Several threads change graphs in one heap, beside the collector's own, and check them against models.
//!
//! Each thread has a graph of its own. They also trade immutable chains through a shared array, so that objects change
//! hands and cards are dirtied from all sides.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use vmd_heap::*;

use crate::mock::*;

const THREADS: usize = 4;
const STEPS: usize = 60_000;
const ROOTS: usize = 500;
/// After a thread's own roots come the shared array and a chain in the making.
const MARKET: usize = ROOTS;
const CHAIN: usize = ROOTS + 1;
const STALLS: usize = 2000;

/// A thread holds the lock on its host while it runs, so whoever holds all of them has stopped the world.
struct World<'a> {
    heap: &'a Heap,
    node: &'static Shape,
    bytes: &'static Shape,
    hosts: Vec<Mutex<MockHost>>,
    events: Mutex<Vec<CollectionEvent>>,
}

struct Stopped<'a> {
    hosts: Vec<MutexGuard<'a, MockHost>>,
    events: MutexGuard<'a, Vec<CollectionEvent>>,
}

impl Host for Stopped<'_> {
    fn visit_strong_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>) {
        self.hosts.iter_mut().for_each(|host| host.visit_strong_roots(kind, visit));
    }

    fn visit_weak_roots(&mut self, _: CollectionKind, _: &mut RootVisitor<'_>) {}

    fn visit_tlabs(&mut self, visit: &mut dyn FnMut(&mut Tlab)) {
        self.hosts.iter_mut().for_each(|host| host.visit_tlabs(visit));
    }

    fn soft_reference_clock(&mut self) -> i64 {
        0
    }

    fn collection_started(&mut self, _: &CollectionStart) {}

    fn collection_finished(&mut self, event: &CollectionEvent) {
        self.events.push(event.clone());
    }
}

impl World<'_> {
    fn stop(&self) -> Stopped<'_> {
        Stopped { events: self.events.lock(), hosts: self.hosts.iter().map(Mutex::lock).collect() }
    }

    fn collect_concurrently(&self, finished: &AtomicBool) {
        while !finished.load(Relaxed) {
            let running = self.hosts[THREADS].lock();
            // SAFETY: the lock holds collections back.
            let step = unsafe { self.heap.concurrent_step() };
            MutexGuard::unlock_fair(running);
            match step {
                // SAFETY: the world is stopped, and the hosts have every root.
                ConcurrentStep::NeedsPause => unsafe { self.heap.concurrent_pause(&mut self.stop()) },
                ConcurrentStep::Wait(_) => std::thread::sleep(Duration::from_micros(200)),
                _ => {}
            }
        }
    }
}

struct Mutator<'a> {
    world: &'a World<'a>,
    index: usize,
    host: MutexGuard<'a, MockHost>,
    random: Rng,
    /// The tags of each node's children, indexed by its own tag.
    children: Vec<[Option<u32>; 2]>,
    roots: Vec<Option<u32>>,
}

impl Mutator<'_> {
    /// Leaves the new object in the root `CHAIN`, where it takes the place of the one that it returns.
    fn allocate(&mut self, bytes: usize, format: impl Fn(Address) -> ObjRef) -> Option<ObjRef> {
        let (world, index) = (self.world, self.index);
        let hold = |host: &mut MockHost, memory| host.roots.push(Some(format(memory)));
        match world.heap.allocate(&mut self.host.tlab, bytes) {
            Some(memory) => hold(&mut self.host, memory),
            None => MutexGuard::unlocked(&mut self.host, || {
                let mut stopped = world.stop();
                // SAFETY: the world is stopped, and the hosts have every root.
                let memory = unsafe { world.heap.collect_for_allocation(&mut stopped, bytes) };
                hold(&mut stopped.hosts[index], memory.unwrap());
            }),
        }
        self.host.roots.swap_remove(CHAIN)
    }

    fn new_node(&mut self, tag: u32) -> (ObjRef, Option<ObjRef>) {
        let shape = self.world.node;
        // SAFETY: new memory of the right size.
        let previous = self.allocate(NODE_SIZE, |memory| set_tag(unsafe { ObjRef::initialize(memory, shape) }, tag));
        (self.host.roots[CHAIN].unwrap(), previous)
    }

    fn pick(&mut self) -> Option<ObjRef> {
        let mut node = self.host.roots[self.random.usize(..ROOTS)]?;
        for _ in 0..self.random.usize(..8) {
            node = load(node, [LEFT, RIGHT][self.random.usize(..2)]).unwrap_or(node);
        }
        Some(node)
    }

    fn link(&mut self, holder: ObjRef, target: Option<ObjRef>) {
        let side = self.random.usize(..2);
        store(holder, [LEFT, RIGHT][side], target);
        self.children[tag(holder) as usize][side] = target.map(tag);
    }

    /// A chain counts down to zero, and ends in a byte array whose size is random.
    fn trade(&mut self) {
        let scale = self.random.u32(1..13);
        let (shape, length) = (self.world.bytes, self.random.usize(..1 << scale));
        // SAFETY: new memory of the right size.
        self.allocate(shape.array_size(length), |memory| unsafe { ObjRef::initialize_array(memory, shape, length) });
        for count in 0..self.random.u32(1..10) {
            let (node, rest) = self.new_node(count);
            store(node, LEFT, rest);
        }
        let (market, stall) = (self.host.roots[MARKET].unwrap(), element(self.random.usize(..STALLS)));
        // SAFETY: the index is in bounds.
        let Some(mut link) = (unsafe { access::swap(market, stall, self.host.roots[CHAIN]) }) else { return };
        for count in (0..=tag(link)).rev() {
            assert_eq!((link.class_word(), tag(link)), (self.world.node.class_word(), count));
            link = load(link, LEFT).unwrap();
        }
        assert_eq!(link.class_word(), shape.class_word());
    }

    fn step(&mut self) {
        match self.random.u8(..10) {
            0..2 => self.trade(),
            2..5 => {
                let (holder, target) = (self.pick(), self.pick());
                holder.inspect(|&holder| self.link(holder, target));
            }
            kind => {
                let (node, _) = self.new_node(self.children.len() as u32);
                self.children.push([None; 2]);
                match self.pick() {
                    Some(holder) if kind > 5 => self.link(holder, Some(node)),
                    other => {
                        self.link(node, other);
                        let root = self.random.usize(..ROOTS);
                        (self.host.roots[root], self.roots[root]) = (Some(node), Some(tag(node)));
                    }
                }
            }
        }
    }

    fn check(&self) {
        let mut reached = vec![None; self.children.len()];
        let mut work: Vec<_> = self.roots.iter().copied().zip(self.host.roots.iter().copied()).collect();
        while let Some((expected, node)) = work.pop() {
            assert_eq!(expected, node.map(tag));
            let Some(node) = node else { continue };
            match reached[tag(node) as usize].replace(node) {
                Some(earlier) => assert_eq!(earlier, node, "node {expected:?} exists twice"),
                None => work
                    .extend(self.children[tag(node) as usize].into_iter().zip([load(node, LEFT), load(node, RIGHT)])),
            }
        }
    }

    fn run(mut self) {
        let mut checked = 0;
        for _ in 0..STEPS {
            self.step();
            MutexGuard::bump(&mut self.host);
            if std::mem::replace(&mut checked, self.world.heap.collections()) != checked {
                self.check();
            }
        }
    }
}

fn run(collector: CollectorKind, seed: u64) -> Vec<CollectionEvent> {
    println!("{collector:?}, seed {seed}");
    let mut vm = Vm::new(HeapConfig {
        use_compressed_oops: Some(seed.is_multiple_of(2)),
        max_tenuring_threshold: Some(seed as u32 % 3),
        pretenure_size_threshold: Some(2 * KB),
        cms: CmsOptions { initiating_occupancy_fraction: Some(0), ..CmsOptions::default() },
        g1: G1Options {
            region_size: 64 * KB,
            initiating_heap_occupancy_percent: 0,
            use_adaptive_ihop: false,
            ..G1Options::default()
        },
        verify_before_gc: false,
        ..under(collector, sized(8 * MB, MB))
    });
    let market = vm.array(vm.objects, STALLS);
    vm.host.tlab.retire();
    let host =
        |_| Mutex::new(MockHost { roots: [vec![None; ROOTS], vec![market, None]].concat(), ..MockHost::default() });
    let hosts = (0..=THREADS).map(host).collect();
    let world = &World { heap: &vm.heap, node: vm.node, bytes: vm.bytes, hosts, events: Mutex::default() };
    let mutate = |index: usize| {
        let (host, random) = (world.hosts[index].lock(), Rng::with_seed(seed << 8 | index as u64));
        Mutator { world, index, host, random, children: Vec::new(), roots: vec![None; ROOTS] }.run();
    };
    let finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        if collector.is_concurrent() {
            scope.spawn(|| world.collect_concurrently(&finished));
        }
        let mutators: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || mutate(index))).collect();
        let results: Vec<_> = mutators.into_iter().map(|thread| thread.join().is_ok()).collect();
        finished.store(true, Relaxed);
        assert_eq!(results, [true; THREADS]);
    });
    std::mem::take(&mut world.events.lock())
}

#[test]
fn threads_keep_their_graphs_under_every_collector() {
    let seeds = std::env::var("HEAP_SEEDS").map_or(2, |count| count.parse().unwrap());
    for collector in COLLECTORS.into_iter().chain([CollectorKind::G1, CollectorKind::Z]) {
        let events: Vec<_> = (0..seeds).flat_map(|seed| run(collector, seed)).collect();
        let old_collection = if collector.is_concurrent() { CollectionKind::Remark } else { CollectionKind::Full };
        assert!(events.iter().any(|event| event.start.kind == old_collection));
    }
}

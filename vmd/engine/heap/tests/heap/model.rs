//! Random changes to a graph in a tight heap, mirrored in a plain model and compared after every collection.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use vmd_heap::*;

use crate::mock::*;

const ROOTS: usize = 200;
const STEPS: usize = 40_000;

/// An index into `Model::objects`. An object's identity hash is its id plus one.
type Id = usize;

struct Object {
    class_word: u32,
    size: usize,
    lock_word: u32,
    /// Strong references, by offset.
    slots: Vec<(usize, Option<Id>)>,
    /// For a weak reference, what it was made with.
    referent: Option<Id>,
}

struct Model {
    vm: Vm,
    random: Rng,
    objects: Vec<Object>,
    roots: Vec<Option<Id>>,
    wide_instance: &'static Shape,
    weak: &'static Shape,
    /// How many new objects there are for each that replaces a root.
    root_lifetime: u32,
    checked_collections: usize,
}

fn id_of(object: ObjRef) -> Id {
    object.identity_hash(|| panic!("{object:?} lost its hash")) as Id - 1
}

fn only_swept(event: &CollectionEvent) -> bool {
    event.phases.iter().any(|&(name, _)| name == "Sweep")
}

/// A check must not do the marker's work for it.
fn peek(object: ObjRef, offset: usize) -> Option<ObjRef> {
    // SAFETY: a current object, and the offset of one of its reference fields.
    unsafe { access::peek(object, offset) }
}

fn contents<'a>(bytes: ObjRef) -> &'a mut [u8] {
    // SAFETY: a current byte array, which the caller does not keep.
    unsafe { std::slice::from_raw_parts_mut(bytes.array_data().as_ptr(), bytes.array_length()) }
}

impl Model {
    /// Some object that is a short walk from a root.
    fn pick(&mut self) -> Option<ObjRef> {
        let mut object = self.vm.host.roots[self.random.usize(..ROOTS)]?;
        for _ in 0..self.random.usize(..6) {
            let slot = self.random.choice(&self.objects[id_of(object)].slots);
            object = slot.and_then(|&(offset, _)| load(object, offset)).unwrap_or(object);
        }
        Some(object)
    }

    fn set_root(&mut self, object: Option<ObjRef>) {
        let root = self.random.usize(..ROOTS);
        (self.vm.host.roots[root], self.roots[root]) = (object, object.map(id_of));
    }

    fn link(&mut self, holder: ObjRef, target: Option<ObjRef>) {
        if let Some((offset, id)) = self.random.choice(&mut self.objects[id_of(holder)].slots) {
            store(holder, *offset, target);
            *id = target.map(id_of);
        }
    }

    fn create(&mut self) -> Option<ObjRef> {
        let (vm, id, scale) = (&mut self.vm, self.objects.len(), self.random.u32(1..12));
        let length = self.random.usize(..1 << scale);
        let (object, offsets) = match self.random.u8(..10) {
            0..3 => (vm.instance(vm.node)?, vec![LEFT, RIGHT]),
            3 => (vm.instance(self.wide_instance)?, self.wide_instance.reference_offsets().map(|at| at as _).collect()),
            4..6 => (vm.array(vm.objects, length / 4)?, (0..length / 4).map(element).collect()),
            6 => (vm.new_mirror(length / 8)?, (0..length / 8).map(|i| 16 + element(i)).chain([LEFT]).collect()),
            7 => (vm.instance(self.weak)?, vec![]),
            _ => (vm.array(vm.bytes, length * 24 + id % 8)?, vec![]),
        };
        self.check_if_collected();
        let lock_word = if self.random.bool() { 0 } else { self.random.u32(..) & !2 };
        object.lock_word().store(lock_word, Relaxed);
        object.identity_hash(|| id as u32 + 1);
        let mut referent = None;
        if object.class_word() == self.weak.class_word() {
            referent = self.pick();
            store(object, REFERENCE.referent, referent);
        } else if object.shape().kind() == ShapeKind::PrimitiveArray {
            contents(object).fill(id as u8);
        }
        let (slots, referent) = (offsets.into_iter().map(|offset| (offset, None)).collect(), referent.map(id_of));
        self.objects.push(Object { class_word: object.class_word(), size: object.size(), lock_word, slots, referent });
        Some(object)
    }

    fn step(&mut self) {
        // Seldom dropping a root lets the graph outgrow the heap.
        let replaces_root = self.random.u32(..self.root_lifetime) == 0;
        match self.random.u32(..2000) {
            0 => _ = self.vm.full(),
            1..4 => _ = self.vm.young(),
            4..6 => _ = self.vm.heap.request_concurrent_cycle(),
            6..30 => _ = self.vm.concurrent_step(),
            30..400 => {
                let (holder, target) = (self.pick(), self.pick());
                holder.inspect(|&holder| self.link(holder, target));
            }
            _ => match (self.create(), self.pick()) {
                (None, _) => {
                    self.check_if_collected();
                    (0..ROOTS * 2).for_each(|_| self.set_root(None));
                }
                (Some(object), Some(holder)) if !replaces_root => self.link(holder, Some(object)),
                (Some(object), other) => {
                    self.link(object, other);
                    self.set_root(Some(object));
                }
            },
        }
        self.check_if_collected();
    }

    fn check_if_collected(&mut self) {
        if std::mem::replace(&mut self.checked_collections, self.vm.host.events.len()) == self.checked_collections {
            return;
        }
        // A check would also move every object before the collector could.
        if self.vm.host.events.last().unwrap().start.kind == CollectionKind::RelocateStart && self.random.bool() {
            return;
        }
        let mut reached = HashMap::new();
        let mut work: Vec<_> = self.roots.iter().copied().zip(self.vm.host.roots.iter().copied()).collect();
        while let Some((id, object)) = work.pop() {
            assert_eq!(id, object.map(id_of));
            let (Some(id), Some(object)) = (id, object) else { continue };
            if let Some(earlier) = reached.insert(id, object) {
                assert_eq!(earlier, object, "object {id} exists twice");
                continue;
            }
            let expected = &self.objects[id];
            let header = (object.class_word(), object.size(), object.lock_word().load(Relaxed));
            assert_eq!(header, (expected.class_word, expected.size, expected.lock_word));
            if object.shape().kind() == ShapeKind::PrimitiveArray {
                assert_eq!(contents(object).iter().fold(0, |wrong, byte| wrong | byte ^ id as u8), 0);
            }
            work.extend(expected.slots.iter().map(|&(offset, id)| (id, peek(object, offset))));
        }

        for reference in self.vm.take_pending() {
            assert_eq!(load(reference, REFERENCE.referent), None);
            reached.insert(id_of(reference), reference);
        }
        let event = self.vm.host.events.last().unwrap();
        let was_full = event.start.kind == CollectionKind::Full;
        for (&id, &reference) in &reached {
            let Some(referent) = self.objects[id].referent else { continue };
            let found = peek(reference, REFERENCE.referent);
            if was_full || reached.contains_key(&referent) {
                assert_eq!(found, reached.get(&referent).copied());
            } else {
                assert!(found.is_none_or(|object| id_of(object) == referent));
            }
        }
        // A full collection that only sweeps leaves fillers in the young generation.
        if was_full && !only_swept(event) {
            let region = event.after.regions.size;
            let room =
                |size: usize| if region != 0 && size > region / 2 { size.next_multiple_of(region) } else { size };
            assert_eq!(event.after.used(), reached.values().map(|it| room(it.size())).sum(), "garbage was kept");
        }
    }
}

fn run(collector: CollectorKind, seed: u64) -> Vec<CollectionEvent> {
    println!("{collector:?}, seed {seed}");
    let mut random = Rng::with_seed(seed);
    let mut vm = Vm::new(HeapConfig {
        collector,
        parallel_gc_threads: Some(seed as usize % 4 + 1),
        parallel: ParallelOptions { use_adaptive_size_policy: seed % 5 != 4, ..ParallelOptions::default() },
        cms: CmsOptions {
            scavenge_before_remark: seed % 5 == 4,
            full_gcs_before_compaction: seed % 4 / 2 * 3,
            ..CmsOptions::default()
        },
        // The largest arrays are then humongous.
        g1: G1Options { region_size: 64 * KB, ..G1Options::default() },
        conc_gc_threads: Some(seed as usize % 3 + 1),
        use_compressed_oops: Some(seed.is_multiple_of(2)),
        initial_size: Some(2 * MB),
        young_size: None,
        max_new_size: Some(random.usize(256 * KB..1800 * KB)),
        survivor_ratio: Some(random.usize(1..9)),
        max_tenuring_threshold: Some(random.u32(..17)),
        pretenure_size_threshold: random.bool().then_some(3 * KB),
        use_tlab: Some(random.u8(..4) != 0),
        ..sized(random.usize(1..3) * 2 * MB, 0)
    });
    vm.host.roots = vec![None; ROOTS];
    let mut model = Model {
        vm,
        random,
        objects: Vec::new(),
        roots: vec![None; ROOTS],
        wide_instance: define(Shape::instance(ShapeKind::Instance, 1200, &[16, 248, 256, 600, 1192], true)),
        weak: reference_shape(ReferenceKind::Weak),
        root_lifetime: [3, 30, 300][seed as usize % 3],
        checked_collections: 0,
    };
    (0..STEPS).for_each(|_| model.step());
    model.vm.host.events
}

/// `HEAP_SEEDS=1000` runs more of them.
fn run_seeds(collector: CollectorKind) -> Vec<CollectionEvent> {
    let seeds = std::env::var("HEAP_SEEDS").map_or(12, |count| count.parse().unwrap());
    let events: Vec<_> = (0..seeds).flat_map(|seed| run(collector, seed)).collect();
    if matches!(collector, CollectorKind::G1 | CollectorKind::Z) {
        return events;
    }
    let full = || events.iter().filter(|event| event.start.kind == CollectionKind::Full);
    // The runs are only worth something if they reach the hard cases.
    assert!(events.iter().any(|event| event.promotion_failed));
    assert!(full().any(|event| event.after.eden.used > 0));
    events
}

#[test]
fn random_graphs_survive_serial() {
    run_seeds(CollectorKind::Serial);
}

#[test]
fn random_graphs_survive_par_new() {
    run_seeds(CollectorKind::ParNew);
}

#[test]
fn random_graphs_survive_parallel() {
    run_seeds(CollectorKind::Parallel);
}

#[test]
fn random_graphs_survive_cms() {
    let events = run_seeds(CollectorKind::Cms);
    assert!(events.iter().any(|event| event.start.kind == CollectionKind::Remark));
    assert!(events.iter().any(|event| event.interrupted_cycle) && events.iter().any(only_swept));
}

#[test]
fn random_graphs_survive_g1() {
    let events = run_seeds(CollectorKind::G1);
    assert!(events.iter().any(|event| event.start.evacuation == Some(EvacuationKind::Mixed)));
    assert!(events.iter().any(|event| event.evacuation_failed) && events.iter().any(|event| event.interrupted_cycle));
}

#[test]
fn random_graphs_survive_z() {
    let events = run_seeds(CollectorKind::Z);
    assert!(events.iter().any(|event| event.start.cause == Cause::AllocationStall));
}

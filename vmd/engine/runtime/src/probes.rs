//! Observing the calls of chosen methods, for `vmd trace` and `vmd watch`.
//!
//! A probed method is [diverted](crate::classes::versions) to [`call`], which times a run of its twin. Nothing inlines
//! it meanwhile. No bytecode is changed and no Java code is added, and a method without a probe pays nothing.

use crate::classes::versions;
use crate::frames::{Frame, FrameKind};
use crate::{Global, Handle, MethodRef, Thread, Value, World, invoke};
use parking_lot::RwLock;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Runs on the thread that made the call, and must not reach a safepoint.
pub type Observer = Box<dyn Fn(&Thread, &Call) + Send + Sync>;

pub struct Probe {
    /// Originals that are [replaceable](crate::Method::is_replaceable).
    pub methods: FxHashSet<MethodRef>,
    pub times_callees: bool,
    /// Quicker calls are not reported.
    pub threshold: Duration,
    pub observer: Observer,
}

/// A call that has just ended.
pub struct Call<'a> {
    /// The version that ran.
    pub method: MethodRef,
    /// The receiver first.
    pub arguments: &'a [Value],
    /// The result, or what was thrown.
    pub outcome: Result<Value, Handle>,
    pub elapsed: Duration,
    /// By the bci of the instruction that made them. Empty unless some probe times them.
    pub callees: &'a BTreeMap<usize, CalleeTimes>,
}

#[derive(Clone, Copy, Default)]
pub struct CalleeTimes {
    pub count: u64,
    pub exceptions: u64,
    pub total: Duration,
    pub longest: Duration,
}

#[derive(Default)]
struct Stopwatch {
    /// The bci and start of the call that is under way.
    running: Option<(usize, Instant)>,
    callees: BTreeMap<usize, CalleeTimes>,
}

/// Written only while the world is stopped, and never held across a safepoint.
static PROBES: RwLock<Vec<Arc<Probe>>> = RwLock::new(Vec::new());

thread_local! {
    /// One for each of the thread's calls that are inside [`call`], oldest first.
    static STOPWATCHES: RefCell<Vec<Stopwatch>> = const { RefCell::new(Vec::new()) };
}

impl Probe {
    /// Reports the calls that begin while `work` runs. One that ends later is still reported then.
    pub fn observe<R>(self, thread: &Thread, work: impl FnOnce() -> R) -> R {
        let methods: Vec<MethodRef> = self.methods.iter().copied().collect();
        let keep = |method: &MethodRef| thread.scope(|| Global::new(Some(thread.strengthen(method.class.mirror()))));
        let _kept_loaded: Vec<Global> = methods.iter().map(keep).collect();
        let change = |edit: &dyn Fn(&mut Vec<Arc<Probe>>)| {
            thread.stop_the_world("ChangeProbes", |world| {
                edit(&mut PROBES.write());
                update_twins(world, &methods);
                versions::divert(world, &methods);
            });
        };
        let probe = Arc::new(self);
        change(&|probes| probes.push(Arc::clone(&probe)));
        let result = work();
        change(&|probes| probes.retain(|other| !Arc::ptr_eq(other, &probe)));
        result
    }
}

fn probes_of(method: MethodRef) -> SmallVec<[Arc<Probe>; 2]> {
    PROBES.read().iter().filter(|probe| probe.methods.contains(method)).cloned().collect()
}

/// Gives each of these originals the twin that its probes need, or none.
pub(crate) fn update_twins(world: &World, originals: &[MethodRef]) {
    for method in originals {
        method.set_twin(world, probes_of(method).iter().map(|probe| probe.times_callees).max());
    }
}

/// Runs the probed `method`.
///
/// # Safety
/// As for [`invoke`], and no safepoint has come since the method was found to be probed.
#[cold]
pub(crate) unsafe fn call(thread: &Thread, method: MethodRef, arguments: *mut u64) -> u64 {
    let (twin, probes) = (method.twin().expect("it is probed"), probes_of(method));
    // The callee may overwrite its slots, so it gets a copy, and a frame keeps these for the report.
    // SAFETY: by the contract.
    let mut copy: SmallVec<[u64; 16]> =
        (0..method.argument_slots.into()).map(|index| unsafe { arguments.add(index).read() }).collect();
    STOPWATCHES.with_borrow_mut(|all| all.push(Stopwatch::default()));
    let started = Instant::now();
    let mut frame = Frame::outside_interpreter(FrameKind::Arguments, method, arguments);
    // SAFETY: the copy fits the twin, and nothing else reports it.
    let result = thread.within_frame(&mut frame, || unsafe { invoke(thread, twin, copy.as_mut_ptr()) });
    let elapsed = started.elapsed();
    let callees = STOPWATCHES.with_borrow_mut(Vec::pop).expect("pushed above").callees;
    // A twin that was replaced during the call has stopped timing.
    let is_wanted = |probe: &&Arc<Probe>| elapsed >= probe.threshold && (twin.times_callees() || !probe.times_callees);
    for probe in probes.iter().filter(is_wanted) {
        thread.scope(|| {
            // SAFETY: no safepoint has come since the frame reported the arguments and the twin gave its result.
            let (values, outcome) = unsafe {
                let outcome =
                    thread.exception().map_or_else(|| Ok(Value::from_slot(thread, method.return_type, result)), Err);
                (values(thread, method, arguments), outcome)
            };
            (probe.observer)(thread, &Call { method: twin, arguments: &values, outcome, elapsed, callees: &callees });
        });
    }
    result
}

/// # Safety
/// `slots` fit the method's descriptor, and their references are current.
unsafe fn values(thread: &Thread, method: MethodRef, mut slots: *const u64) -> Vec<Value> {
    // SAFETY: by the contract.
    let take = |basic_type| unsafe {
        let value = Value::from_slot(thread, basic_type, slots.read());
        slots = slots.add(basic_type.slots());
        value
    };
    method.argument_types().map(take).collect()
}

/// The top frame, that of a twin which times its callees, is about to make the call at `bci`.
pub(crate) fn callee_begins(bci: usize) {
    STOPWATCHES
        .with_borrow_mut(|all| all.last_mut().expect("a twin runs in `call`").running = Some((bci, Instant::now())));
}

/// Such a frame goes on, after a call or not.
pub(crate) fn callee_ends(threw: bool) {
    STOPWATCHES.with_borrow_mut(|all| {
        let stopwatch = all.last_mut().expect("a twin runs in `call`");
        if let Some((bci, started)) = stopwatch.running.take() {
            let (elapsed, times) = (started.elapsed(), stopwatch.callees.entry(bci).or_default());
            times.count += 1;
            times.exceptions += u64::from(threw);
            times.total += elapsed;
            times.longest = times.longest.max(elapsed);
        }
    });
}

//! The compiler's thread, and the queue that feeds it.

use crate::emit::Constants;
use crate::lower::Backend;
use crate::parse::Parsed;
use crate::policy::{self, FAILED, Jit, LOOP_QUEUED, QUEUED, TOO_LARGE, TRAPPED};
use crate::{Bailout, Result, Task, parse, passes};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};
use vmd_runtime::compiled::{self, CodeId, InstallError, Unit};
use vmd_runtime::compiler_counts::{COMPILER_COUNTS, Compilation};
use vmd_runtime::{ClassRef, Thread, flags, mutf8};

/// Inlining recurses.
const STACK_BYTES: usize = 8 << 20;
/// A method that was compiled this often gets code that guesses nothing.
const MAX_SPECULATIONS: u8 = 16;
/// After a compilation or a pause this long, giving memory back costs little in comparison.
const LONG_COMPILATION: Duration = Duration::from_millis(8);
const IDLE_TIME: Duration = Duration::from_secs(2);
/// With `DeoptimizeALot`, all code is invalidated whenever the compiler has been idle this long.
const STRESS_INTERVAL: Duration = Duration::from_millis(20);

pub fn jit() -> &'static Jit {
    static JIT: LazyLock<Jit> = LazyLock::new(Jit::default);
    &JIT
}

struct Request {
    unit: Unit,
    held_locks: usize,
    since: Instant,
    heat_then: u32,
}

impl Request {
    /// How fast the interpreter is running it. Code that is trapping does not count its calls, so it gets a lead.
    fn urgency(&self, now: Instant) -> f32 {
        let gained = policy::heat(self.unit.method).saturating_sub(self.heat_then);
        let is_trapping = policy::has_flag(self.unit.method, TRAPPED);
        let assumed = if is_trapping { 500.0 } else { 10.0 };
        (gained as f32 + assumed) / (now.duration_since(self.since).as_secs_f32() + 0.005)
    }
}

fn queued_flag(unit: Unit) -> u8 {
    if unit.loop_bci.is_some() { LOOP_QUEUED } else { QUEUED }
}

#[derive(Default)]
struct Waiting {
    requests: Vec<Request>,
    failed_loops: FxHashSet<Unit>,
    /// The loop that was last found interpreted although its method has code, and how often in a row.
    last_loop: Option<(Unit, u32)>,
}

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Waiting>,
    added: Condvar,
    finished: Condvar,
    /// Whether the thread could be started.
    has_worker: OnceLock<bool>,
}

impl Queue {
    /// Does nothing if the method is waiting already. Never reaches a safepoint.
    pub fn add(&self, unit: Unit, held_locks: usize) {
        let flags = &unit.method.compilation.flags;
        if policy::has_flag(unit.method, queued_flag(unit)) || !*self.has_worker.get_or_init(start_worker) {
            return;
        }
        if flags.fetch_or(queued_flag(unit), Relaxed) & queued_flag(unit) == 0 {
            let request = Request { unit, held_locks, since: Instant::now(), heat_then: policy::heat(unit.method) };
            self.waiting.lock().requests.push(request);
            self.added.notify_one();
        }
    }

    /// The caller keeps the method's class alive.
    pub fn wait_for(&self, thread: &Thread, unit: Unit) {
        thread.blocked(|| {
            self.finished.wait_while(&mut self.waiting.lock(), |_| policy::has_flag(unit.method, queued_flag(unit)))
        });
    }

    pub fn has_failed(&self, unit: Unit) -> bool {
        self.waiting.lock().failed_loops.contains(&unit)
    }

    /// Counts a report of the loop, and tells whether there have been enough for code of its own to pay.
    pub fn loops_again(&self, unit: Unit) -> bool {
        const ENOUGH: u32 = 16;
        let last = &mut self.waiting.lock().last_loop;
        let count = last.filter(|last| last.0.method == unit.method).map_or(1, |last| last.1 + 1);
        *last = Some((unit, count));
        count >= ENOUGH
    }

    pub fn forget(&self, is_dead: &dyn Fn(ClassRef) -> bool) {
        let mut waiting = self.waiting.lock();
        waiting.requests.retain(|request| !is_dead(request.unit.method.class));
        waiting.failed_loops.retain(|unit| !is_dead(unit.method.class));
        waiting.last_loop = None;
    }

    /// The most urgent request, or none after `patience`. Its method is valid until the next safepoint.
    fn take(&self, thread: &Thread, patience: Duration) -> Option<Request> {
        thread.blocked(|| {
            self.added.wait_while_for(&mut self.waiting.lock(), |waiting| waiting.requests.is_empty(), patience)
        });
        let (requests, now) = (&mut self.waiting.lock().requests, Instant::now());
        let urgencies = requests.iter().map(|request| request.urgency(now)).enumerate();
        urgencies.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(index, _)| requests.swap_remove(index))
    }

    fn finish(&self, unit: Unit, has_failed: bool) {
        let (mut waiting, flags) = (self.waiting.lock(), &unit.method.compilation.flags);
        match unit.loop_bci {
            Some(_) => waiting.failed_loops.extend(has_failed.then_some(unit)),
            None if has_failed => _ = flags.fetch_or(FAILED, Relaxed),
            None => _ = flags.fetch_and(!TRAPPED, Relaxed),
        }
        flags.fetch_and(!queued_flag(unit), Relaxed);
        self.finished.notify_all();
    }
}

/// Waits for the first hot method, so that short programs pay for neither the thread nor the cache.
fn start_worker() -> bool {
    let started = compiled::reserve().and_then(|()| Thread::spawn_system("C2 CompilerThread0", STACK_BYTES, work));
    started
        .inspect_err(|error| {
            eprintln!("vmd-java: warning: cannot start the compiler, so all code is interpreted: {error}")
        })
        .is_ok()
}

/// Cranelift keeps the buffers of its largest function, and the allocator keeps whatever was freed.
fn release_memory(thread: &Thread, backend: &mut Result<Backend>) {
    thread.blocked(|| {
        *backend = Backend::new();
        // SAFETY: it only returns free memory to the kernel.
        unsafe { libc::malloc_trim(0) };
    });
}

/// Waits for a request. A pause in the work is the time to give memory back, or to invalidate code under stress.
fn next_request(thread: &Thread, backend: &mut Result<Backend>) -> Request {
    let stresses = flags::DEOPTIMIZE_A_LOT.get();
    if let Some(request) = jit().queue.take(thread, if stresses { STRESS_INTERVAL } else { IDLE_TIME }) {
        return request;
    }
    if stresses {
        compiled::invalidate(thread, &compiled::valid_code());
    } else {
        release_memory(thread, backend);
    }
    std::iter::repeat_with(|| jit().queue.take(thread, Duration::MAX)).flatten().next().expect("it never ends")
}

fn work(thread: &'static Thread) {
    let mut backend = Backend::new();
    for id in (1..).map(CodeId) {
        let Request { unit, held_locks, .. } = next_request(thread, &mut backend);
        let (started, mut constants, state) = (Instant::now(), Constants::default(), &unit.method.compilation);
        constants.keep_loaded(unit.method.class);
        let task = Task {
            unit,
            held_locks,
            history: &jit().history,
            is_thorough: policy::deserves_thorough_compilation(unit),
            speculates: state.compilations.fetch_add(1, Relaxed) < MAX_SPECULATIONS,
            stresses: flags::DEOPTIMIZE_A_LOT.get(),
        };
        unit.log(id, if task.is_thorough { "thorough" } else { "" });
        let outcome = match &mut backend {
            Ok(backend) => thread.scope(|| compile(thread, id, &task, backend, &mut constants)),
            Err(bailout) => Err(*bailout),
        };
        record(unit, outcome, started.elapsed());
        if let Err(Bailout(reason)) = outcome {
            unit.log(id, &format!("COMPILE SKIPPED: {reason}"));
            state.flags.fetch_or(if task.is_thorough { TOO_LARGE } else { 0 }, Relaxed);
        }
        jit().queue.finish(unit, outcome.is_err() && !task.is_thorough);
        if started.elapsed() >= LONG_COMPILATION {
            release_memory(thread, &mut backend);
        }
    }
}

/// A fault in the compiler leaves one method interpreted.
fn contained<T>(phase: AssertUnwindSafe<impl FnOnce() -> Result<T>>) -> Result<T> {
    compiled::SURVIVES_PANIC.set(true);
    let outcome = catch_unwind(phase);
    compiled::SURVIVES_PANIC.set(false);
    outcome.unwrap_or(Err(Bailout("internal error")))
}

/// Gives whether the code was installed. If not, it may be tried again.
fn compile(thread: &Thread, id: CodeId, task: &Task, backend: &mut Backend, constants: &mut Constants) -> Result<bool> {
    let front_end = AssertUnwindSafe(|| {
        let parsed = parse::parse(thread, task, constants)?;
        thread.safepoint();
        let options = passes::Options {
            remove_allocations: flags::DO_ESCAPE_ANALYSIS.get() && flags::ELIMINATE_ALLOCATIONS.get(),
            may_be_invalidated: task.stresses || parsed.rests_on_assumptions(),
        };
        Ok(Parsed { graph: passes::optimize(thread, parsed.graph, constants, &options), ..parsed })
    });
    let Parsed { graph, assumptions, probed_callees, held_back } = contained(front_end)?;
    if flags::PRINT_IDEAL.get() {
        println!("{graph}");
    }
    let counts = held_back && !policy::has_flag(task.unit.method, TOO_LARGE);
    if counts {
        policy::start_countdown(task.unit.method);
    }
    let mut assembly = thread.blocked(|| contained(AssertUnwindSafe(|| backend.compile(&graph, task.unit, counts))))?;
    assembly.tables.probed_callees = probed_callees;

    let mut dependents = jit().dependents.lock();
    if !assumptions.iter().all(|assumption| assumption.holds(thread)) {
        task.unit.log(id, "COMPILE SKIPPED: a class was loaded meanwhile");
        return Ok(false);
    }
    match compiled::install(id, task.unit, &mut assembly, &mut constants.roots) {
        Ok(()) => assumptions.into_iter().for_each(|assumption| dependents.add(thread, assumption, id)),
        Err(InstallError::Unpatchable) => return Err(Bailout("two calls are too close together")),
        Err(InstallError::Stale) => {
            task.unit.log(id, "COMPILE SKIPPED: a method was redefined or probed meanwhile");
            return Ok(false);
        }
        Err(InstallError::CacheFull) => {
            drop(dependents);
            task.unit.log(id, "COMPILE SKIPPED: the code cache is full");
            compiled::evict(thread);
            return Ok(false);
        }
    }
    Ok(true)
}

fn record(unit: Unit, outcome: Result<bool>, time: Duration) {
    let compilation = Compilation {
        method: format!("{} {}", mutf8::text(unit.method.class.name), mutf8::text(unit.method.name)),
        bytecode_size: unit.bytecode_size(),
        on_stack_replacement: unit.loop_bci.is_some(),
    };
    if matches!(outcome, Ok(false)) {
        COMPILER_COUNTS.invalidated.fetch_add(1, Relaxed);
        COMPILER_COUNTS.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    } else {
        COMPILER_COUNTS.record(compilation, time, outcome.is_ok());
    }
}

//! Creating the VM and starting the class library, in the order that JDK 17 needs.

use crate::classes::{self, BootPath, Image, ModuleName};
use crate::compiled::Compiler;
use crate::handles::GlobalPool;
use crate::jdk::{self, KnownClass, KnownMethod, reference};
use crate::options::Options;
use crate::vm::VM;
use crate::{Events, Loader, Natives, Result, Thread, Value, Vm, exceptions, flags, java, strings, vm};
use parking_lot::Mutex;
use std::time::{Instant, SystemTime};
use vmd_heap::{Heap, ReferenceLayout};

static UNSAFE_CONSTANTS: KnownClass = KnownClass::new("jdk/internal/misc/UnsafeConstants");
static INIT_PHASE_1: KnownMethod = jdk::SYSTEM.method("initPhase1", "()V");
static INIT_PHASE_2: KnownMethod = jdk::SYSTEM.method("initPhase2", "(ZZ)I");
static INIT_PHASE_3: KnownMethod = jdk::SYSTEM.method("initPhase3", "()V");

/// The parts of the engine that the runtime does not know by name.
pub struct Parts {
    pub natives: &'static dyn Natives,
    pub events: &'static dyn Events,
    /// `None` to interpret everything.
    pub compiler: Option<&'static dyn Compiler>,
}

/// What to print after "Error occurred during initialization of VM".
#[derive(Debug)]
pub enum BootError {
    Failed(String),
    /// The class library has printed the cause itself.
    Reported,
}

fn failed(cause: impl ToString) -> BootError {
    BootError::Failed(cause.to_string())
}

/// Creates the VM, with the calling OS thread as its running `main` thread. That thread should have been started with
/// a stack of [`Thread::native_stack_bytes`].
pub fn boot(options: Options, parts: Parts) -> std::result::Result<&'static Thread, BootError> {
    let created = create(options, parts)?;
    VM.set(created).map_err(|_| failed("a process can hold only one VM"))?;
    crate::outline::publish();
    vm().events.created();
    let thread = Thread::attach().map_err(failed)?;
    vm().natives.start(thread).map_err(failed)?;
    match thread
        .scope(|| start_library(thread).and_then(|started| crate::compiled::install_builtins(thread).map(|()| started)))
    {
        Ok(true) => {}
        Ok(false) => return Err(BootError::Reported),
        Err(_) => return Err(failed(thread.describe_fully(thread.take_exception().expect("thrown")))),
    }
    if let Some(compiler) = vm().compiler {
        compiler.start(thread);
    }
    Ok(thread)
}

fn create(mut options: Options, parts: Parts) -> std::result::Result<Vm, BootError> {
    let (started, started_at) = (Instant::now(), SystemTime::now());
    if flags::COLLECT_EVERY_NTH_ALLOCATION.get() != 0 {
        options.heap.use_tlab = Some(false);
    }
    let boot_loader = Loader::create_boot();
    Ok(Vm {
        heap: Heap::new(&options.heap).map_err(failed)?,
        image: Image::open(&options.java_home).map_err(failed)?,
        boot_path: BootPath::new(&options),
        options,
        threads: Default::default(),
        boot_loader,
        java_base: boot_loader.add_module(Some(ModuleName::new("java.base".into())), false),
        globals: GlobalPool::new().map_err(failed)?,
        weak_globals: GlobalPool::new().map_err(failed)?,
        roots: Default::default(),
        class_counts: Default::default(),
        started,
        started_at,
        natives: parts.natives,
        events: parts.events,
        compiler: parts.compiler,
        collections: Default::default(),
        classes: Default::default(),
        loaders: Mutex::new(vec![boot_loader]),
        primitives: Default::default(),
        mirror_class: Default::default(),
        constraints: Default::default(),
        initialization: Default::default(),
        monitors: Default::default(),
        strings: Default::default(),
        linkers: Default::default(),
    })
}

fn initialize_all(thread: &Thread, names: &[&str]) -> Result<()> {
    names.iter().try_for_each(|name| vm().boot_loader.load(thread, name.as_bytes())?.initialize(thread))
}

/// False if the module system refused to start.
fn start_library(thread: &Thread) -> Result<bool> {
    load_foundations(thread)?;
    initialize_all(thread, &["java/lang/String", "java/lang/System", "java/lang/Class"])?;
    create_main_thread(thread)?;
    describe_machine(thread)?;
    initialize_all(thread, &["java/lang/Module", "java/lang/reflect/Method", "java/lang/ref/Finalizer"])?;
    INIT_PHASE_1.call(thread, &[])?;
    initialize_all(thread, &[java::OUT_OF_MEMORY, java::STACK_OVERFLOW])?;
    // These three need each other, so two threads that began with different ones would deadlock.
    for class in [&jdk::METHOD_HANDLE, &jdk::MEMBER_NAME, &jdk::METHOD_HANDLE_NATIVES] {
        class.initialized(thread)?;
    }
    if INIT_PHASE_2.call(thread, &[false.into(), false.into()])?.int() != 0 {
        return Ok(false);
    }
    INIT_PHASE_3.call(thread, &[]).map(|_| true)
}

/// Loads what the runtime takes for granted, without running any Java code.
fn load_foundations(thread: &Thread) -> Result<()> {
    classes::create_early_mirrors(thread, jdk::CLASS.load(thread)?)?;
    for class in [&jdk::CLONEABLE, &jdk::STRING, &jdk::THREAD, &jdk::CLASS_LOADER, &jdk::MODULE, &jdk::SOFT_REFERENCE] {
        class.load(thread)?;
    }
    classes::create_primitives(thread)?;
    vm().heap.set_reference_layout(ReferenceLayout {
        referent: reference::REFERENT.offset(),
        discovered: reference::DISCOVERED.offset(),
        next: reference::NEXT.offset(),
        soft_timestamp: reference::SOFT_TIMESTAMP.offset(),
    });
    exceptions::prepare_for_shortages(thread)?;
    crate::gc::start_concurrent_collector(thread)
}

fn create_main_thread(thread: &Thread) -> Result<()> {
    let class = jdk::THREAD_GROUP.load(thread)?;
    let system = thread.construct(class, "()V", &[])?;
    let arguments = [Value::NULL, system.into(), strings::from_str(thread, "main")?.into()];
    let main = thread.construct(class, "(Ljava/lang/Void;Ljava/lang/ThreadGroup;Ljava/lang/String;)V", &arguments)?;
    vm().roots.system_group.set(system);
    vm().roots.main_group.set(main);
    // The first phase adds it to its group.
    thread.construct_object(Some("main"), Some(main), false)
}

/// Overwrites the placeholders that `UnsafeConstants` gives itself.
fn describe_machine(thread: &Thread) -> Result<()> {
    let mirror = UNSAFE_CONSTANTS.initialized(thread)?.mirror();
    // SAFETY: `sysconf` has no preconditions.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    mirror.set(&UNSAFE_CONSTANTS.field("ADDRESS_SIZE0"), size_of::<usize>() as i32);
    mirror.set(&UNSAFE_CONSTANTS.field("PAGE_SIZE"), page_size as i32);
    mirror.set(&UNSAFE_CONSTANTS.field("BIG_ENDIAN"), cfg!(target_endian = "big"));
    mirror.set(&UNSAFE_CONSTANTS.field("UNALIGNED_ACCESS"), crate::arch::ALLOWS_UNALIGNED_ACCESS);
    Ok(())
}

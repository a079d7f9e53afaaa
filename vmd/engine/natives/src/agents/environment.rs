//! A `jvmtiEnv`: its table of functions, its capabilities, its two events and its storage.

use super::{classes, has_started};
use parking_lot::{Mutex, RwLock};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::sync::LazyLock;
use vmd_runtime::Thread;
use vmd_runtime::foreign::JObject;

/// A `jvmtiError`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Status {
    Ok = 0,
    InvalidObject = 20,
    InvalidClass = 21,
    InvalidClassFormat = 60,
    FailsVerification = 62,
    MethodAdded = 63,
    SchemaChanged = 64,
    HierarchyChanged = 66,
    MethodDeleted = 67,
    UnsupportedVersion = 68,
    NamesDontMatch = 69,
    ClassModifiersChanged = 70,
    MethodModifiersChanged = 71,
    ClassAttributeChanged = 72,
    UnmodifiableClass = 79,
    NotAvailable = 98,
    MustPossessCapability = 99,
    IllegalArgument = 103,
    ClassLoaderUnsupported = 106,
    OutOfMemory = 110,
    WrongPhase = 112,
    Internal = 113,
}

/// The bits of a `jvmtiCapabilities`.
pub const CAN_REDEFINE: u128 = 1 << 9;
const CAN_KEEP_METHOD_ORDER: u128 = 1 << 15;
pub const CAN_SET_NATIVE_PREFIX: u128 = 1 << 36;
pub const CAN_RETRANSFORM: u128 = 1 << 37;
const POSSIBLE: u128 = CAN_REDEFINE | CAN_KEEP_METHOD_ORDER | CAN_SET_NATIVE_PREFIX | CAN_RETRANSFORM;

const FIRST_EVENT: usize = 50;
const VM_INIT: usize = 50;
const CLASS_FILE_LOAD_HOOK: usize = 54;
const FUNCTIONS: usize = 156;

type Capabilities = [u8; 16];
type StartCallback = unsafe extern "C" fn(&Environment, &Thread, JObject);
pub type ClassFileCallback = unsafe extern "C" fn(
    environment: &Environment,
    thread: &Thread,
    redefined: JObject,
    loader: JObject,
    name: *const c_char,
    protection_domain: JObject,
    length: i32,
    bytes: *const u8,
    new_length: &mut i32,
    new_bytes: &mut *mut u8,
);

/// Never freed, since another thread may be in one of its callbacks.
#[repr(C)]
pub struct Environment {
    functions: &'static [usize; FUNCTIONS],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    capabilities: u128,
    /// By event, up to the last that is ever sent: the callback, and whether it is enabled.
    events: [(usize, bool); CLASS_FILE_LOAD_HOOK - FIRST_EVENT + 1],
    storage: usize,
}

/// Oldest first.
static ENVIRONMENTS: RwLock<Vec<&Environment>> = RwLock::new(Vec::new());

thread_local! {
    /// By the address of the environment.
    static THREAD_STORAGE: RefCell<BTreeMap<usize, usize>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn all() -> Vec<&'static Environment> {
    ENVIRONMENTS.read().clone()
}

/// Whether `GetEnv` is being asked for JVMTI, in a version up to that of Java 17.
pub fn is_tool_version(version: i32) -> bool {
    (0x3001_0000..=0x3011_0000).contains(&version)
}

pub fn create_environment() -> *const c_void {
    static TABLE: LazyLock<[usize; FUNCTIONS]> = LazyLock::new(functions);
    let environment = Box::leak(Box::new(Environment { functions: &TABLE, state: Mutex::default() }));
    ENVIRONMENTS.write().push(environment);
    std::ptr::from_ref(environment).cast()
}

impl Environment {
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn has(&self, capability: u128) -> bool {
        self.state.lock().capabilities & capability != 0
    }

    fn callback(&self, event: usize) -> usize {
        let (callback, is_enabled) = self.state.lock().events[event - FIRST_EVENT];
        if is_enabled { callback } else { 0 }
    }

    pub fn on_start(&self) -> Option<StartCallback> {
        // SAFETY: the word is 0, or the function that the agent gave for this event.
        unsafe { std::mem::transmute::<usize, Option<StartCallback>>(self.callback(VM_INIT)) }
    }

    pub fn on_class_file(&self) -> Option<ClassFileCallback> {
        // SAFETY: as above.
        unsafe { std::mem::transmute::<usize, Option<ClassFileCallback>>(self.callback(CLASS_FILE_LOAD_HOOK)) }
    }
}

/// Where the caller wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn give(self, value: T) -> Status {
        // SAFETY: only C code makes one of these, and it passes a place for a `T`.
        unsafe { self.0.write(value) };
        Status::Ok
    }
}

/// The start of an array, whose length is another argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Items<T>(*const T);

impl<T> Items<T> {
    pub fn first(&self, count: i32) -> &[T] {
        match usize::try_from(count) {
            // SAFETY: only C code makes one of these, and it passes the array's length with it.
            Ok(count @ 1..) => unsafe { std::slice::from_raw_parts(self.0, count) },
            _ => &[],
        }
    }
}

/// By their numbers in `jvmti.h`.
fn functions() -> [usize; FUNCTIONS] {
    let mut table = [not_available as *const () as usize; FUNCTIONS];
    macro_rules! set {
        ($($number:literal: $function:path),*) => { $(table[$number - 1] = $function as *const () as usize;)* };
    }
    set!(2: set_event_mode, 122: set_event_callbacks, 127: dispose, 133: phase, 46: allocate, 47: deallocate);
    set!(89: capabilities, 140: possible_capabilities, 142: add_capabilities);
    set!(102: thread_storage, 103: set_thread_storage, 147: storage, 148: set_storage);
    set!(40: classes::named_module, 45: classes::is_modifiable, 154: classes::object_size);
    set!(78: classes::loaded, 79: classes::initiated, 87: classes::redefine, 152: classes::retransform);
    set!(149: classes::add_to_boot_path, 151: classes::add_to_class_path, 74: classes::set_native_prefixes);
    table
}

extern "C" fn not_available() -> Status {
    Status::NotAvailable
}

extern "C" fn set_event_mode(environment: &Environment, mode: i32, event: u32, thread: JObject) -> Status {
    if !matches!(event as usize, VM_INIT | CLASS_FILE_LOAD_HOOK) || !thread.slot().is_null() {
        return Status::NotAvailable;
    }
    environment.state.lock().events[event as usize - FIRST_EVENT].1 = mode != 0;
    Status::Ok
}

extern "C" fn set_event_callbacks(environment: &Environment, callbacks: Items<usize>, bytes: i32) -> Status {
    let given = callbacks.first(if callbacks.0.is_null() { 0 } else { bytes / size_of::<usize>() as i32 });
    for (index, event) in environment.state.lock().events.iter_mut().enumerate() {
        event.0 = given.get(index).copied().unwrap_or(0);
    }
    Status::Ok
}

extern "C" fn dispose(environment: &Environment) -> Status {
    ENVIRONMENTS.write().retain(|other| other.address() != environment.address());
    Status::Ok
}

extern "C" fn phase(_: &Environment, out: Out<u32>) -> Status {
    const ON_LOAD: u32 = 1;
    const LIVE: u32 = 4;
    out.give(if has_started() { LIVE } else { ON_LOAD })
}

extern "C" fn allocate(_: &Environment, bytes: i64, out: Out<*mut c_void>) -> Status {
    let Ok(bytes) = usize::try_from(bytes) else { return Status::IllegalArgument };
    // SAFETY: `malloc` has no preconditions.
    let block = unsafe { libc::malloc(bytes) };
    if block.is_null() { Status::OutOfMemory } else { out.give(block) }
}

extern "C" fn deallocate(_: &Environment, block: *mut c_void) -> Status {
    // SAFETY: all memory that this interface hands out comes from `malloc`.
    unsafe { libc::free(block) };
    Status::Ok
}

extern "C" fn capabilities(environment: &Environment, out: Out<Capabilities>) -> Status {
    out.give(environment.state.lock().capabilities.to_le_bytes())
}

extern "C" fn possible_capabilities(_: &Environment, out: Out<Capabilities>) -> Status {
    out.give(POSSIBLE.to_le_bytes())
}

extern "C" fn add_capabilities(environment: &Environment, wanted: &Capabilities) -> Status {
    let wanted = u128::from_le_bytes(*wanted);
    if wanted & !POSSIBLE != 0 {
        return Status::NotAvailable;
    }
    environment.state.lock().capabilities |= wanted;
    Status::Ok
}

extern "C" fn storage(environment: &Environment, out: Out<usize>) -> Status {
    out.give(environment.state.lock().storage)
}

extern "C" fn set_storage(environment: &Environment, value: usize) -> Status {
    environment.state.lock().storage = value;
    Status::Ok
}

/// Only a thread's own is offered, which is asked for with a null `thread`.
extern "C" fn thread_storage(environment: &Environment, thread: JObject, out: Out<usize>) -> Status {
    let stored = THREAD_STORAGE.with_borrow(|all| all.get(&environment.address()).copied());
    if thread.slot().is_null() { out.give(stored.unwrap_or(0)) } else { Status::NotAvailable }
}

extern "C" fn set_thread_storage(environment: &Environment, thread: JObject, value: usize) -> Status {
    if !thread.slot().is_null() {
        return Status::NotAvailable;
    }
    THREAD_STORAGE.with_borrow_mut(|all| all.insert(environment.address(), value));
    Status::Ok
}

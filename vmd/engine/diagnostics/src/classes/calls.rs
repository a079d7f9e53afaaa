//! `vmd trace` and `vmd watch`: a probe that lasts as long as its client's connection.
//!
//! The reply's first row names the probed methods, and each later one is a call:
//!
//! ```text
//! skipped  end_ms  thread  method  nanos  exception  result  receiver  count
//!     count × (name  value)  then any number of (callee  line  calls  exceptions  total_nanos  longest_nanos)
//! ```

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;
use vmd_classfile::opcode::Instruction;
use vmd_classfile::{access, descriptor};
use vmd_runtime::probes::{Call, CalleeTimes, Probe};
use vmd_runtime::{ClassRef, Method, MethodRef, Thread, Value, jdk, mutf8, vm};

use super::{find_all, row, values};
use crate::attach::hangs_up_within;

/// While this many calls wait for a slow client, others are only counted.
const MAX_WAITING: usize = 256;
const HANG_UP_CHECK: Duration = Duration::from_millis(100);
const MAX_DEPTH: u64 = 4;

#[derive(Clone, Copy)]
enum Detail {
    Callees,
    Values { depth: usize },
}

struct Queue {
    state: Mutex<Waiting>,
    filled: Condvar,
}

#[derive(Default)]
struct Waiting {
    rows: Vec<String>,
    /// Since the last row.
    skipped: u64,
    /// How many more rows are wanted.
    wanted: u64,
}

impl Queue {
    fn offer(&self, describe: impl FnOnce() -> String) {
        let mut state = self.state.lock();
        if state.wanted == 0 || state.rows.len() >= MAX_WAITING {
            state.skipped += 1;
            return;
        }
        let row = format!("{}\t{}", std::mem::take(&mut state.skipped), describe());
        state.rows.push(row);
        state.wanted -= 1;
        self.filled.notify_one();
    }

    /// Returns once enough calls have been sent, or the client has gone.
    fn send_to(&self, mut client: &UnixStream) -> io::Result<()> {
        while !hangs_up_within(client, Duration::ZERO) {
            let mut state = self.state.lock();
            self.filled.wait_while_for(&mut state, |state| state.rows.is_empty(), HANG_UP_CHECK);
            let (rows, is_last) = (std::mem::take(&mut state.rows), state.wanted == 0);
            drop(state);
            client.write_all(rows.concat().as_bytes())?;
            if is_last {
                break;
            }
        }
        Ok(())
    }
}

fn signature(class: &str, name: &[u8], method_descriptor: &[u8]) -> String {
    format!("{class}.{}({})", mutf8::text(name), descriptor::external_parameters(method_descriptor))
}

fn method_name(method: &Method) -> String {
    signature(&method.class.external_name(), method.name, method.descriptor)
}

/// The methods of this name that `class` declares, and the loaded ones that override them.
fn with_overrides(class: ClassRef, name: &str) -> Vec<MethodRef> {
    let mut methods: Vec<MethodRef> = class.methods.iter().filter(|method| mutf8::text(method.name) == name).collect();
    let open: Vec<MethodRef> = methods.iter().copied().filter(|method| !method.is_statically_bound()).collect();
    let overrides = |method: &MethodRef| {
        !method.is(access::STATIC | access::PRIVATE) && open.iter().any(|other| other.has_signature_of(method))
    };
    let subtypes = vm().defined_classes().into_iter().filter(|other| *other != class && other.is_subtype_of(class));
    methods.extend(subtypes.flat_map(|subtype| subtype.methods).filter(overrides));
    methods
}

/// The methods are valid until the next safepoint.
fn choose(thread: &Thread, target: &str, loader: &str) -> Result<FxHashSet<MethodRef>, String> {
    let (class_name, name) = target.rsplit_once('.').ok_or_else(|| format!("{target} is not CLASS.METHOD"))?;
    let classes = find_all(thread, class_name, loader)?;
    let mut methods: FxHashSet<MethodRef> = classes.iter().flat_map(|class| with_overrides(class, name)).collect();
    if methods.is_empty() {
        let mut supertypes = classes[0].ancestry().chain(classes[0].all_interfaces.iter().copied()).skip(1);
        let declares = |class: &ClassRef| class.methods.iter().any(|method| mutf8::text(method.name) == name);
        let hint = supertypes.find(declares).map(|declarer| format!(", but {declarer:?} does")).unwrap_or_default();
        return Err(format!("{class_name} declares no method {name}{hint}"));
    }
    // Calls of `Object`'s constructor are left out when code is first run.
    methods
        .retain(|method| method.is_replaceable() && !(method.is_constructor() && method.class.super_class.is_none()));
    if methods.is_empty() {
        return Err(format!("{target} runs no bytecode: it is native or built in, or nothing loaded implements it"));
    }
    Ok(methods)
}

fn callee_fields(caller: &Method, bci: usize, times: &CalleeTimes) -> [String; 6] {
    let (pool, code) = (&caller.file.pool, caller.existing_body().expect("it has run").code);
    let index = Instruction::at(code.bytes, bci).expect("a call was made there").pool_index();
    let (name, descriptor) = pool.name_and_type_of(index).expect("a call names a method");
    let class = pool.member(index).map_or("invokedynamic".to_owned(), |member| mutf8::dotted(member.class_name));
    [
        signature(&class, name, descriptor),
        caller.line_at(bci).unwrap_or(0).to_string(),
        times.count.to_string(),
        times.exceptions.to_string(),
        times.total.as_nanos().to_string(),
        times.longest.as_nanos().to_string(),
    ]
}

/// The result, the receiver, and the count, names and values of the other arguments.
fn value_fields(thread: &Thread, call: &Call, depth: usize) -> Vec<String> {
    let method = call.method;
    let show = |basic_type, value| values::describe(thread, basic_type, value, depth);
    let result = call.outcome.ok().filter(|result| !matches!(result, Value::Void));
    let mut fields = vec![result.map(|result| show(method.return_type, result)).unwrap_or_default(), String::new()];
    fields.push(descriptor::parameters(method.descriptor).count().to_string());
    let mut slot = 0;
    for (basic_type, &value) in method.argument_types().zip(call.arguments) {
        if slot == 0 && !method.is_static() {
            fields[1] = show(basic_type, value);
        } else {
            let name = method.declared_code().and_then(|code| code.local_name(&method.file.pool, slot, 0));
            fields.extend([mutf8::text(name.unwrap_or_default()).into_owned(), show(basic_type, value)]);
        }
        slot += basic_type.slots() as u16;
    }
    fields
}

fn describe(thread: &Thread, call: &Call, detail: Detail) -> String {
    let thread_name = thread.object().and_then(|object| object.object(thread, &jdk::thread::NAME));
    let mut fields = vec![
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis().to_string(),
        thread_name.map(values::shortened).unwrap_or_default(),
        method_name(call.method),
        call.elapsed.as_nanos().to_string(),
        call.outcome.err().map(|exception| values::throwable(thread, exception)).unwrap_or_default(),
    ];
    match detail {
        Detail::Values { depth } => fields.extend(value_fields(thread, call, depth)),
        Detail::Callees => {
            fields.extend(["", "", "0"].map(String::from));
            fields.extend(call.callees.iter().flat_map(|(&bci, times)| callee_fields(call.method, bci, times)));
        }
    }
    row(fields)
}

/// `options` are `trace COUNT NANOS` or `watch COUNT NANOS DEPTH`, where a count of 0 is no limit.
/// Unless it refuses, this writes the whole reply itself.
pub fn observe(thread: &Thread, mut client: &UnixStream, [target, loader, options]: [&str; 3]) -> Result<(), String> {
    let (kind, numbers) = options.split_once(' ').unwrap_or_default();
    let numbers: Result<Vec<u64>, _> = numbers.split(' ').map(str::parse).collect();
    let (detail, count, nanos) = match (kind, numbers.as_deref()) {
        ("trace", Ok(&[count, nanos])) => (Detail::Callees, count, nanos),
        ("watch", Ok(&[count, nanos, depth @ ..=MAX_DEPTH])) => {
            (Detail::Values { depth: depth as usize }, count, nanos)
        }
        _ => return Err(format!("Invalid options: {options}")),
    };
    let methods = thread.scope(|| choose(thread, target, loader))?;
    let mut names: Vec<String> = methods.iter().map(|method| method_name(method)).collect();
    names.sort();
    let waiting = Waiting { wanted: if count == 0 { u64::MAX } else { count }, ..Waiting::default() };
    let queue = Arc::new(Queue { state: Mutex::new(waiting), filled: Condvar::new() });
    let filled = Arc::clone(&queue);
    let probe = Probe {
        methods,
        times_callees: matches!(detail, Detail::Callees),
        threshold: Duration::from_nanos(nanos),
        observer: Box::new(move |thread, call| filled.offer(|| describe(thread, call, detail))),
    };
    // An error only means that the client has gone.
    let _ = probe.observe(thread, || {
        thread
            .blocked(|| client.write_all(format!("0\n{}", row(names)).as_bytes()).and_then(|()| queue.send_to(client)))
    });
    queue.state.lock().wanted = 0;
    Ok(())
}

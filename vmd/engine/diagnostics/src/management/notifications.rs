//! Tells listeners of collections and of crossed thresholds. Events are noticed where no Java code may run, so they
//! are queued for a thread that starts when the first listener or threshold is set.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};

use parking_lot::Mutex;
use vmd_classfile::BasicType;
use vmd_heap::CollectionKind;
use vmd_runtime::foreign::{JBoolean, JObject};
use vmd_runtime::jdk::{KnownClass, KnownMethod};
use vmd_runtime::objects::boxing;
use vmd_runtime::{Global, Result, Thread, Value, entry, java, strings};

use super::pools::{self, EXTENDED_COLLECTOR, Manager, POOLS, Pool, Usage};
use crate::clock;
use crate::memory::Collection;
use crate::names::is_z;

static SENSOR: KnownClass = KnownClass::new("sun/management/Sensor");
static TRIGGER: KnownMethod = SENSOR.method("trigger", "(ILjava/lang/management/MemoryUsage;)V");
static CLEAR: KnownMethod = SENSOR.method("clear", "()V");
static GC_INFO: KnownClass = KnownClass::new("com/sun/management/GcInfo");
const NEW_GC_INFO: &str = "(Lcom/sun/management/internal/GcInfoBuilder;JJJ\
                           [Ljava/lang/management/MemoryUsage;[Ljava/lang/management/MemoryUsage;[Ljava/lang/Object;)V";
static BUILDER: KnownMethod =
    EXTENDED_COLLECTOR.method("getGcInfoBuilder", "()Lcom/sun/management/internal/GcInfoBuilder;");
static ANNOUNCE: KnownMethod = EXTENDED_COLLECTOR.method(
    "createGCNotification",
    "(JLjava/lang/String;Ljava/lang/String;Ljava/lang/String;Lcom/sun/management/GcInfo;)V",
);

/// A listener that never returns must not make the queue grow without end.
const QUEUE_LENGTH: usize = 4096;

enum Notice {
    Collected(Box<Collection>),
    /// `None` when use has fallen below the threshold again.
    Sensor(Pool, Watch, Option<Usage>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    /// Signals each crossing of the threshold.
    Usage,
    /// Signals each collection that ends above it.
    AfterCollection,
}

struct Sensor {
    object: Option<Global>,
    /// 0 for off.
    threshold: usize,
    is_on: bool,
}

static QUEUE: OnceLock<mpsc::SyncSender<Notice>> = OnceLock::new();
static SENSORS: Mutex<[[Sensor; 2]; POOLS.len()]> =
    Mutex::new([const { [const { Sensor { object: None, threshold: 0, is_on: false } }; 2] }; POOLS.len()]);
/// For young and full collections.
static ANNOUNCED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

fn start(thread: &Thread) -> Result<()> {
    let (sender, notices) = mpsc::sync_channel(QUEUE_LENGTH);
    if QUEUE.set(sender).is_err() {
        return Ok(());
    }
    let work = move |thread: &'static Thread| {
        if thread.create_object(thread.system_name(), None, true).is_ok() {
            while let Ok(notice) = thread.blocked(|| notices.recv()) {
                // What one listener throws is no reason to stop.
                let _ = thread.scope(|| deliver(thread, notice));
                thread.clear_exception();
            }
        }
    };
    Thread::spawn_system("Notification Thread", crate::SERVICE_STACK, work)
        .or_else(|error| thread.throw(java::OUT_OF_MEMORY, format!("unable to create native thread: {error}")))
}

fn post(notice: Notice) {
    drop(QUEUE.get().map(|queue| queue.try_send(notice)));
}

fn observe(pool: Pool, watch: Watch, usage: Usage) {
    let sensor = &mut SENSORS.lock()[pool as usize][watch as usize];
    let is_above = (1..=usage.used).contains(&sensor.threshold);
    if std::mem::replace(&mut sensor.is_on, is_above) != is_above || is_above && watch == Watch::AfterCollection {
        post(Notice::Sensor(pool, watch, is_above.then_some(usage)));
    }
}

pub fn check_usage_thresholds() {
    if QUEUE.get().is_some() {
        Pool::present().into_iter().for_each(|pool| observe(pool, Watch::Usage, pool.usage()));
    }
}

pub fn collection_finished(collection: &Collection) {
    let kind = collection.event.start.kind;
    let [before, after] = pools::usages_around(collection);
    for (index, pool) in Pool::present().into_iter().enumerate() {
        for usage in [before[index], after[index]] {
            pool.note_peak(usage);
            observe(pool, Watch::Usage, usage);
        }
        if pool.is_collected_by(kind) || pool == Pool::Tenured && collection.is_mixed() {
            observe(pool, Watch::AfterCollection, after[index]);
        }
    }
    if ANNOUNCED[kind as usize].load(Relaxed) {
        post(Notice::Collected(Box::new(collection.clone())));
    }
}

fn deliver(thread: &Thread, notice: Notice) -> Result<Value> {
    match notice {
        Notice::Collected(collection) => announce(thread, &collection),
        Notice::Sensor(pool, watch, usage) => {
            let sensor =
                SENSORS.lock()[pool as usize][watch as usize].object.as_ref().and_then(|held| held.get(thread));
            match (sensor, usage) {
                (None, _) => Ok(Value::Void),
                (Some(_), None) => CLEAR.call(thread, &[sensor.into()]),
                (Some(_), Some(usage)) => {
                    TRIGGER.call(thread, &[sensor.into(), 1.into(), usage.to_java(thread)?.into()])
                }
            }
        }
    }
}

fn announce(thread: &Thread, collection: &Collection) -> Result<Value> {
    let start = &collection.event.start;
    let manager = Manager::for_kind(start.kind);
    let bean = manager.bean(thread)?.into();
    let class = pools::USAGE.load(thread)?;
    let to_java = |usages| thread.new_array_from(class, usages, |usage: Usage| usage.to_java(thread).map(Some));
    let ([before, after], [began, ended]) = (pools::usages_around(collection), pools::span(collection));
    let extras =
        thread.new_object_array(&[boxing::boxed(thread, BasicType::Int, pools::collecting_threads().into())?])?;
    let (builder, number) = (BUILDER.call(thread, &[bean])?, collection.number.cast_signed().into());
    let parts =
        [builder, number, began.into(), ended.into(), to_java(before)?.into(), to_java(after)?.into(), extras.into()];
    let info = thread.construct(GC_INFO.load(thread)?, NEW_GC_INFO, &parts)?;
    let text = |text| strings::from_str(thread, text).map(Value::from);
    let action = match (is_z(), start.kind == CollectionKind::Young) {
        (false, true) => "end of minor GC",
        (false, false) => "end of major GC",
        (true, true) => "end of GC pause",
        (true, false) => "end of GC cycle",
    };
    let time = clock::epoch_millis(clock::start_time()) + ended;
    ANNOUNCE.call(
        thread,
        &[bean, time.into(), text(manager.name())?, text(action)?, text(start.cause.name())?, info.into()],
    )
}

/// The interface has a high and a low threshold of each kind, to which the class library gives the same value.
fn watch_of(threshold_type: i32) -> Watch {
    if matches!(threshold_type, 901 | 902) { Watch::Usage } else { Watch::AfterCollection }
}

entry! {
    pub fn set_sensor(thread, pool: JObject, threshold_type: i32, sensor: JObject) {
        let (pool, object) = (Pool::of(thread, pool)?, Some(Global::new(sensor.get())));
        SENSORS.lock()[pool as usize][watch_of(threshold_type) as usize].object = object;
        Ok(())
    }

    /// Returns the previous threshold.
    pub fn set_threshold(thread, pool: JObject, threshold_type: i32, bytes: i64) -> i64 {
        let pool = Pool::of(thread, pool)?;
        start(thread)?;
        let sensor = &mut SENSORS.lock()[pool as usize][watch_of(threshold_type) as usize];
        Ok(std::mem::replace(&mut sensor.threshold, bytes.max(0) as usize) as i64)
    }

    pub fn announce_collections(thread, collector: JObject, on: JBoolean) {
        ANNOUNCED[Manager::collector(thread, collector)? as usize].store(on.get(), Relaxed);
        start(thread)
    }
}

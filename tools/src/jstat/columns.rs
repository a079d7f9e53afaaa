//! The columns of each jstat option, with JDK 17's headings and widths.

use super::Counters;

/// What a column shows. A name is that of a counter.
#[derive(Clone)]
pub(super) enum Source {
    /// The sum of these counters, divided by a constant.
    Sum(Vec<String>, f64),
    /// Ticks, as seconds.
    Seconds(String),
    /// `.used` over `.capacity` of the space with this prefix.
    Percent(&'static str),
    /// The time of all collectors that the VM has.
    CollectionTime,
    Uptime,
    Text(&'static str),
    /// Worked out from two samples by [`super::rates`].
    Rate(fn(&Counters, &Counters) -> Option<f64>),
}

#[derive(Clone)]
pub(super) struct Column {
    pub heading: &'static str,
    /// The heading, unless the option has that twice or it would be awkward as a key.
    pub json_key: &'static str,
    pub heading_left: bool,
    pub width: usize,
    pub decimals: usize,
    pub source: Source,
}

pub(super) const EDEN: &str = "sun.gc.generation.0.space.0";
const SURVIVOR_0: &str = "sun.gc.generation.0.space.1";
const SURVIVOR_1: &str = "sun.gc.generation.0.space.2";
pub(super) const OLD: &str = "sun.gc.generation.1.space.0";
const YOUNG_GENERATION: &str = "sun.gc.generation.0";
const OLD_GENERATION: &str = "sun.gc.generation.1";
const METASPACE: &str = "sun.gc.metaspace";
const CLASS_SPACE: &str = "sun.gc.compressedclassspace";

/// Each option's columns, by JSON key.
pub(super) const OPTIONS: &[(&str, &str)] = &[
    ("-class", "Loaded LoadedBytes Unloaded UnloadedBytes ClassTime"),
    ("-compiler", "Compiled Failed Invalid CompileTime FailedType FailedMethod"),
    ("-gc", "S0C S1C S0U S1U EC EU OC OU MC MU CCSC CCSU YGC YGCT FGC FGCT CGC CGCT GCT"),
    ("-gccapacity", "NGCMN NGCMX NGC S0C S1C EC OGCMN OGCMX OGC OC MCMN MCMX MC CCSMN CCSMX CCSC YGC FGC CGC"),
    ("-gccause", "S0 S1 E O M CCS YGC YGCT FGC FGCT CGC CGCT GCT LGCC GCC"),
    ("-gcmetacapacity", "MCMN MCMX MC CCSMN CCSMX CCSC YGC FGC FGCT CGC CGCT GCT"),
    ("-gcnew", "S0C S1C S0U S1U TT MTT DSS EC EU YGC YGCT"),
    ("-gcnewcapacity", "NGCMN NGCMX NGC S0CMX S0C S1CMX S1C ECMX EC YGC FGC CGC"),
    ("-gcold", "MC MU CCSC CCSU OC OU YGC FGC FGCT CGC CGCT GCT"),
    ("-gcoldcapacity", "OGCMN OGCMX OGC OC YGC FGC FGCT CGC CGCT GCT"),
    ("-gcrate", "AllocRate PromoRate YGCRate FGCRate PausePercent"),
    ("-gcutil", "S0 S1 E O M CCS YGC YGCT FGC FGCT CGC CGCT GCT"),
    ("-printcompilation", "Compiled Size Type Method"),
];

pub(super) fn of_option(option: &str, timestamp: bool) -> Option<Vec<Column>> {
    let (_, keys) = OPTIONS.iter().find(|(name, _)| *name == option)?;
    let place = |key| {
        let column = column(key)?;
        // The JDK has this one heading off centre.
        Some(Column { heading_left: column.heading_left || (option, key) == ("-gccapacity", "S1C"), ..column })
    };
    timestamp.then_some("Timestamp").into_iter().chain(keys.split(' ')).map(place).collect()
}

fn column(key: &'static str) -> Option<Column> {
    let new =
        |width, decimals, source| Column { heading: key, json_key: key, heading_left: false, width, decimals, source };
    let kilobytes = |width, prefix, name| new(width, 1, Source::Sum(vec![format!("{prefix}.{name}")], 1024.0));
    let count = |width, name: &str| new(width, 0, Source::Sum(vec![name.to_owned()], 1.0));
    let percent = |space| new(6, 2, Source::Percent(space));
    let collections = |width, collector| count(width, &format!("sun.gc.collector.{collector}.invocations"));
    let collection_time = |collector| new(9, 3, Source::Seconds(format!("sun.gc.collector.{collector}.time")));
    let text = |width, name| Column { heading_left: true, ..new(width, 0, Source::Text(name)) };
    let classes = |own: &str, shared: &str, divisor| Source::Sum(vec![own.to_owned(), shared.to_owned()], divisor);
    let headed = |heading, column| Column { heading, ..column };
    let rate = |heading, decimals, rate| headed(heading, new(10, decimals, Source::Rate(rate)));
    Some(match key {
        "Timestamp" => Column { heading_left: true, ..new(15, 1, Source::Uptime) },

        "Loaded" => new(5, 0, classes("java.cls.loadedClasses", "java.cls.sharedLoadedClasses", 1.0)),
        "Unloaded" => new(5, 0, classes("java.cls.unloadedClasses", "java.cls.sharedUnloadedClasses", 1.0)),
        "LoadedBytes" => {
            headed("Bytes", new(7, 1, classes("sun.cls.loadedBytes", "sun.cls.sharedLoadedBytes", 1024.0)))
        }
        "UnloadedBytes" => {
            headed("Bytes", new(7, 1, classes("sun.cls.unloadedBytes", "sun.cls.sharedUnloadedBytes", 1024.0)))
        }
        "ClassTime" => headed("Time", new(10, 2, Source::Seconds("sun.cls.time".to_owned()))),

        "Compiled" => count(6, "sun.ci.totalCompiles"),
        "Failed" => count(6, "sun.ci.totalBailouts"),
        "Invalid" => count(6, "sun.ci.totalInvalidates"),
        "CompileTime" => headed("Time", new(8, 2, Source::Seconds("java.ci.totalTime".to_owned()))),
        "FailedType" => count(4, "sun.ci.lastFailedType"),
        "FailedMethod" => text(1, "sun.ci.lastFailedMethod"),
        "Size" => count(6, "sun.ci.lastSize"),
        "Type" => count(4, "sun.ci.lastType"),
        "Method" => text(1, "sun.ci.lastMethod"),

        "S0" => percent(SURVIVOR_0),
        "S0C" => kilobytes(11, SURVIVOR_0, "capacity"),
        "S0CMX" => kilobytes(11, SURVIVOR_0, "maxCapacity"),
        "S0U" => kilobytes(11, SURVIVOR_0, "used"),
        "S1" => percent(SURVIVOR_1),
        "S1C" => kilobytes(11, SURVIVOR_1, "capacity"),
        "S1CMX" => kilobytes(11, SURVIVOR_1, "maxCapacity"),
        "S1U" => kilobytes(11, SURVIVOR_1, "used"),
        "E" => percent(EDEN),
        "EC" => kilobytes(12, EDEN, "capacity"),
        "ECMX" => kilobytes(12, EDEN, "maxCapacity"),
        "EU" => kilobytes(12, EDEN, "used"),
        "O" => percent(OLD),
        "OC" => kilobytes(12, OLD, "capacity"),
        "OU" => kilobytes(12, OLD, "used"),
        "NGC" => kilobytes(12, YOUNG_GENERATION, "capacity"),
        "NGCMN" => kilobytes(12, YOUNG_GENERATION, "minCapacity"),
        "NGCMX" => kilobytes(12, YOUNG_GENERATION, "maxCapacity"),
        "OGC" => kilobytes(12, OLD_GENERATION, "capacity"),
        "OGCMN" => kilobytes(12, OLD_GENERATION, "minCapacity"),
        "OGCMX" => kilobytes(12, OLD_GENERATION, "maxCapacity"),
        "M" => percent(METASPACE),
        "MC" => kilobytes(10, METASPACE, "capacity"),
        "MCMN" => kilobytes(10, METASPACE, "minCapacity"),
        "MCMX" => kilobytes(10, METASPACE, "maxCapacity"),
        "MU" => kilobytes(10, METASPACE, "used"),
        "CCS" => percent(CLASS_SPACE),
        "CCSC" => kilobytes(9, CLASS_SPACE, "capacity"),
        "CCSMN" => kilobytes(9, CLASS_SPACE, "minCapacity"),
        "CCSMX" => kilobytes(9, CLASS_SPACE, "maxCapacity"),
        "CCSU" => kilobytes(9, CLASS_SPACE, "used"),

        "TT" => count(2, "sun.gc.policy.tenuringThreshold"),
        "MTT" => count(2, "sun.gc.policy.maxTenuringThreshold"),
        "DSS" => kilobytes(11, "sun.gc.policy", "desiredSurvivorSize"),
        "YGC" => collections(6, 0),
        "YGCT" => collection_time(0),
        "FGC" => collections(5, 1),
        "FGCT" => collection_time(1),
        "CGC" => collections(5, 2),
        "CGCT" => collection_time(2),
        "GCT" => new(9, 3, Source::CollectionTime),
        "LGCC" => text(20, "sun.gc.lastCause"),
        "GCC" => text(20, "sun.gc.cause"),

        "AllocRate" => rate("AllocMB/s", 2, super::rates::allocation),
        "PromoRate" => rate("PromoMB/s", 2, super::rates::promotion),
        "YGCRate" => rate("YGC/s", 2, super::rates::young_collections),
        "FGCRate" => rate("FGC/s", 2, super::rates::full_collections),
        "PausePercent" => rate("Pause%", 2, super::rates::pause_percent),
        _ => return None,
    })
}

const FREQUENCY: &str = "sun.os.hrt.frequency";
const TICKS: &str = "sun.os.hrt.ticks";
const START_TIME: &str = "sun.rt.createVmBeginTime";
const COLLECTOR_TIMES: [&str; 3] = ["sun.gc.collector.0.time", "sun.gc.collector.1.time", "sun.gc.collector.2.time"];

pub(super) fn collection_seconds(counters: &Counters) -> Option<f64> {
    let ticks = COLLECTOR_TIMES.iter().filter_map(|name| counters.number(name)).fold(0.0, |sum, time| sum + time);
    Some(ticks / counters.number(FREQUENCY)?)
}

impl Source {
    /// The counters to ask for, as in `StreamCountersRequest`.
    pub fn names(&self) -> Vec<String> {
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        match self {
            Self::Sum(names, _) => names.clone(),
            Self::Seconds(name) => owned(&[name, FREQUENCY]),
            Self::Percent(space) => vec![format!("{space}.used"), format!("{space}.capacity")],
            Self::CollectionTime => owned(&[&COLLECTOR_TIMES[..], &[FREQUENCY]].concat()),
            Self::Uptime => owned(&[TICKS, FREQUENCY, START_TIME]),
            Self::Text(name) => owned(&[name]),
            Self::Rate(_) => owned(&["sun.gc.generation.", "sun.gc.collector.", FREQUENCY]),
        }
    }

    /// `None` where jstat prints a dash.
    pub fn number(&self, previous: Option<&Counters>, now: &Counters) -> Option<f64> {
        let value = match self {
            Self::Sum(names, divisor) => names.iter().map(|name| now.number(name)).sum::<Option<f64>>()? / divisor,
            Self::Seconds(name) => now.number(name)? / now.number(FREQUENCY)?,
            Self::Percent(space) => {
                let capacity = now.number(&format!("{space}.capacity"))?;
                // In this order, so that halves round as they do in the JDK.
                (1.0 - (capacity - now.number(&format!("{space}.used"))?) / capacity) * 100.0
            }
            Self::CollectionTime => collection_seconds(now)?,
            Self::Uptime => match now.number(TICKS) {
                Some(ticks) => ticks / now.number(FREQUENCY)?,
                // JDK 25 no longer publishes its clock.
                None => (now.time_ms as f64 - now.number(START_TIME)?) / 1000.0,
            },
            Self::Text(_) => return None,
            Self::Rate(rate) => rate(previous?, now)?,
        };
        value.is_finite().then_some(value)
    }
}

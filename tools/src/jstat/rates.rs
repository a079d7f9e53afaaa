//! The columns of `-gcrate`, which jtop shows too, each from two samples.

use super::Counters;
use super::columns::{EDEN, OLD, collection_seconds};

pub(crate) const MEGABYTE: f64 = 1024.0 * 1024.0;

pub(crate) fn seconds(before: &Counters, now: &Counters) -> f64 {
    (now.time_ms - before.time_ms) as f64 / 1000.0
}

/// `None` also when the counter went back, as it does across a restart.
fn growth(before: &Counters, now: &Counters, name: &str) -> Option<f64> {
    Some(now.number(name)? - before.number(name)?).filter(|growth| *growth >= 0.0)
}

fn collections(before: &Counters, now: &Counters, collector: u8) -> Option<f64> {
    growth(before, now, &format!("sun.gc.collector.{collector}.invocations"))
}

/// No counter totals allocation, so this takes eden to have been full at each young collection.
pub(crate) fn allocation(before: &Counters, now: &Counters) -> Option<f64> {
    let eden = |counters: &Counters, name| counters.number(&format!("{EDEN}.{name}"));
    let bytes = match (collections(before, now, 0)?, collections(before, now, 1).unwrap_or(0.0)) {
        (0.0, 0.0) => growth(before, now, &format!("{EDEN}.used"))?,
        // How full eden was at a full collection is not known.
        (0.0, _) => return None,
        (young, _) => {
            let first = eden(before, "capacity")? - eden(before, "used")?;
            first + (young - 1.0) * eden(now, "capacity")? + eden(now, "used")?
        }
    };
    Some(bytes / MEGABYTE / seconds(before, now))
}

/// The growth of the old generation, which says nothing when that was collected meanwhile.
pub(super) fn promotion(before: &Counters, now: &Counters) -> Option<f64> {
    if collections(before, now, 1)? > 0.0 {
        return None;
    }
    Some(growth(before, now, &format!("{OLD}.used"))? / MEGABYTE / seconds(before, now))
}

pub(super) fn young_collections(before: &Counters, now: &Counters) -> Option<f64> {
    Some(collections(before, now, 0)? / seconds(before, now))
}

pub(super) fn full_collections(before: &Counters, now: &Counters) -> Option<f64> {
    Some(collections(before, now, 1)? / seconds(before, now))
}

/// A pause counts in the interval where it ends, so a long one can give more than 100.
pub(crate) fn pause_percent(before: &Counters, now: &Counters) -> Option<f64> {
    let paused = collection_seconds(now)? - collection_seconds(before)?;
    (paused >= 0.0).then(|| 100.0 * paused / seconds(before, now))
}

#[cfg(test)]
mod tests {
    use vmd_proto::v1::counter::Value;

    use super::*;

    /// Sizes in megabytes, with an eden of 10.
    fn sample(seconds: i64, eden: i64, old: i64, young: i64, full: i64, paused_ms: i64) -> Counters {
        let values = [
            (format!("{EDEN}.capacity"), 10 << 20),
            (format!("{EDEN}.used"), eden << 20),
            (format!("{OLD}.used"), old << 20),
            ("sun.gc.collector.0.invocations".to_owned(), young),
            ("sun.gc.collector.1.invocations".to_owned(), full),
            ("sun.gc.collector.0.time".to_owned(), paused_ms),
            ("sun.os.hrt.frequency".to_owned(), 1000),
        ];
        Counters {
            time_ms: seconds * 1000,
            cpu_ms: None,
            values: values.map(|(name, value)| (name, Value::Number(value))).into(),
        }
    }

    #[test]
    fn rates_span_collections_and_admit_what_they_cannot_know() {
        let start = sample(0, 4, 20, 5, 0, 0);
        let rates =
            |now: Counters| [allocation, promotion, young_collections, pause_percent].map(|rate| rate(&start, &now));
        assert_eq!(rates(sample(2, 8, 20, 5, 0, 0)), [2.0, 0.0, 0.0, 0.0].map(Some));
        assert_eq!(rates(sample(2, 2, 26, 8, 0, 500)), [14.0, 3.0, 1.5, 25.0].map(Some));
        assert_eq!(rates(sample(2, 1, 30, 5, 1, 0)), [None, None, Some(0.0), Some(0.0)]);
    }
}

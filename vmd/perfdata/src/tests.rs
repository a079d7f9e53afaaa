use std::fs;

use crate::*;

fn sample() -> PerfMemory {
    let memory = PerfMemory::private(4096).unwrap();
    memory.add_long("java.threads.live", Unit::None, Variability::Variable, 3).add(4);
    memory.add_string("sun.gc.cause", Variability::Variable, 8, "Allocation Failure").set("No GC");
    memory.add_constant_string("sun.rt.javaCommand", "Café a b");
    memory
}

#[test]
fn written_counters_read_back() {
    let memory = sample();
    assert!(!Snapshot::parse(&memory.to_bytes()).unwrap().accessible);
    memory.mark_accessible();
    let bytes = memory.to_bytes();
    let snapshot = Snapshot::parse(&bytes).unwrap();
    assert!(snapshot.accessible);
    assert_eq!(snapshot.long("java.threads.live"), Some(7));
    assert_eq!(snapshot.text("sun.gc.cause").unwrap(), "No GC");
    assert_eq!(snapshot.text("sun.rt.javaCommand").unwrap(), "Café a b");
    assert_eq!(snapshot.counters.iter().map(|counter| counter.supported).collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn a_selection_follows_values_and_added_counters() {
    let memory = sample();
    let mut selection = Selection::default();
    let mut read = || {
        let bytes = memory.to_bytes();
        let snapshot = selection.parse(&bytes, |name| name.starts_with("java.")).unwrap();
        snapshot.counters.iter().map(|counter| format!("{} {:?}", counter.name, counter.value)).collect::<Vec<_>>()
    };
    assert_eq!(read(), ["java.threads.live Long(7)"]);
    let added = memory.add_long("java.cls.loadedClasses", Unit::Events, Variability::Monotonic, 1);
    assert_eq!(read()[1..], ["java.cls.loadedClasses Long(1)"]);
    added.add(1);
    assert_eq!(read()[1..], ["java.cls.loadedClasses Long(2)"]);
}

#[test]
fn counters_past_the_end_work_unpublished() {
    let memory = PerfMemory::private(4096).unwrap();
    let add = |index| memory.add_long(&format!("n{index:03}"), Unit::Events, Variability::Monotonic, index);
    let counters: Vec<_> = (0..200).map(add).collect();
    counters[199].add(1);
    assert_eq!(counters[199].get(), 200);
    assert_eq!(Snapshot::parse(&memory.to_bytes()).unwrap().counters.len(), (4096 - 32) / 40);
}

#[test]
fn the_file_is_locked_restored_and_removed() {
    let directory = std::env::temp_dir().join(format!("vmd-perfdata-test-{}", std::process::id()));
    let path = directory.join("1");
    let memory = PerfMemory::create_at(&path, DEFAULT_SIZE).unwrap();
    let counter = memory.add_long("n", Unit::Events, Variability::Monotonic, 1);
    assert!(PerfMemory::create_at(&path, DEFAULT_SIZE).is_err());
    assert!(!memory.restore().unwrap());
    fs::remove_dir_all(&directory).unwrap();
    assert!(memory.restore().unwrap());
    counter.add(1);
    assert_eq!(Snapshot::parse(&fs::read(&path).unwrap()).unwrap().long("n"), Some(2));
    memory.remove();
    fs::remove_dir(directory).unwrap();
}

#[test]
fn damage_is_an_error_or_loses_counters_but_never_panics() {
    let good = sample().to_bytes();
    assert_eq!(Snapshot::parse(&good[..31]).unwrap_err(), FormatError::NotACounterFile);
    assert_eq!(Snapshot::parse(&good[..40]).unwrap_err(), FormatError::BadEntry { offset: 32 });
    for offset in 0..256 {
        for value in [0, 1, 0x7f, 0xff] {
            let mut bytes = good.clone();
            bytes[offset] = value;
            assert!(Snapshot::parse(&bytes).map_or(true, |snapshot| snapshot.counters.len() <= 3));
        }
    }
}

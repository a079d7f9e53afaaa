//! Changing and listing flags while the VM runs.

use vmd_runtime::flags::{self, Origin};
use vmd_runtime::{gc, vm};

/// Sets a manageable flag. Their users read them afresh each time, except the heap, which is told.
pub fn set_flag(name: &str, value: &str, origin: Origin) -> Result<(), String> {
    let flag = flags::find(name).ok_or_else(|| format!("flag {name} does not exist"))?;
    if !flag.manageable {
        return Err(format!("flag '{name}' cannot be changed"));
    }
    if let Some(number) = flags::parse_size(value).map(|number| number as usize) {
        let heap = &vm().heap;
        let (min, max) = heap.free_ratios();
        match name {
            "MinHeapFreeRatio" => heap.set_free_ratios(number, max).map_err(|error| error.to_string())?,
            "MaxHeapFreeRatio" => heap.set_free_ratios(min, number).map_err(|error| error.to_string())?,
            "SoftMaxHeapSize" => heap.set_soft_max_size(number).map_err(|error| error.to_string())?,
            _ => {}
        }
    }
    flag.parse_and_set(value, origin).map_err(|error| format!("{name} error: {error}"))?;
    if name.starts_with("CMS") {
        gc::retime_cms();
    } else if name == "G1PeriodicGCInterval" {
        gc::retime_g1();
    }
    Ok(())
}

/// One line with every flag that the user or the launcher has set.
pub fn changed_flags() -> String {
    let changed = flags::sorted().into_iter().filter(|flag| flag.origin() != Origin::Default);
    changed.map(|flag| flag.as_argument() + " ").collect::<String>() + "\n"
}

/// A table of every flag.
pub fn all_flags() -> String {
    flags::sorted().into_iter().fold("[Global flags]\n".to_owned(), |table, flag| table + &flag.table_row() + "\n")
}

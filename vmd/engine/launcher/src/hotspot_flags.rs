//! HotSpot's flags that are not in our table, so that a real one can be told from a misspelt one.

use vmd_runtime::flags::{self, Kind};

/// The names that HotSpot 8 and 17 print for `-XX:+PrintFlagsFinal`, and the obsolete ones that they still accept.
const NAMES: &str = include_str!("hotspot_flags.txt");

pub fn exists(name: &str) -> bool {
    NAMES.split_ascii_whitespace().any(|known| known == name)
}

/// What a flag asks for, if starting without that would mislead the user.
pub fn missing_feature(name: &str) -> Option<&'static str> {
    Some(match name {
        "UseShenandoahGC" => "Shenandoah collector",
        "UseEpsilonGC" => "Epsilon collector",
        "FlightRecorder" | "StartFlightRecording" | "FlightRecorderOptions" => "flight recorder",
        "EnableJVMCI" | "UseJVMCICompiler" => "compiler interface (JVMCI)",
        "ArchiveClassesAtExit" | "DumpLoadedClassList" | "DumpSharedSpaces" => "class data sharing",
        _ => return None,
    })
}

/// The flag that `name` most resembles, written as it is used. Ours win a tie.
pub fn suggestion(name: &str) -> Option<String> {
    let wanted = name.to_ascii_lowercase();
    let (distance, nearest) = (flags::ALL.iter().map(|flag| flag.name).chain(NAMES.split_ascii_whitespace()))
        .map(|known| (strsim::osa_distance(&wanted, &known.to_ascii_lowercase()), known))
        .min_by_key(|(distance, _)| *distance)?;
    (distance <= name.len() / 3).then(|| match flags::find(nearest).map(|flag| flag.kind) {
        Some(Kind::Bool) => format!("(+/-){nearest}"),
        Some(_) => format!("{nearest}=<value>"),
        None => nearest.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_get_a_suggestion_and_nonsense_gets_none() {
        assert_eq!(suggestion("UseSerailGC").unwrap(), "(+/-)UseSerialGC");
        assert_eq!(suggestion("maxheapsize").unwrap(), "MaxHeapSize=<value>");
        assert_eq!(suggestion("MaxPermSiz").unwrap(), "MaxPermSize");
        assert_eq!(suggestion("Qwertyuiop"), None);
    }
}

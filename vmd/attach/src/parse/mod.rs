//! Turns what VMs print into typed messages. Lines that fit no known form are skipped: the text goes along anyway.
#![forbid(unsafe_code)]

mod threads;

use vmd_proto::v1::{Flag, HistogramRow, Property};

pub(crate) use threads::thread_dump;

/// Reads `-XX:` options, as `VM.flags` and `printflag` print them.
pub(crate) fn flag_options(text: &str) -> Vec<Flag> {
    let flag = |option: &str| {
        let (name, value) = match option.split_at_checked(1)? {
            ("+", name) => (name, "true"),
            ("-", name) => (name, "false"),
            _ => option.split_once('=')?,
        };
        Some(Flag { name: name.to_owned(), value: value.to_owned(), ..Flag::default() })
    };
    // Values may hold spaces.
    format!(" {}", text.trim()).split(" -XX:").filter_map(flag).collect()
}

/// Reads the table of `VM.flags -all`: `type name = value {kind} {origin}`, where JDK 8 may write `:=`.
pub(crate) fn flag_table(text: &str) -> Vec<Flag> {
    let flag = |line: &str| {
        let (left, mut value) = line.split_once('=')?;
        let mut notes = Vec::new();
        while notes.len() < 2
            && let Some((rest, note)) = value.trim_end().strip_suffix('}').and_then(|rest| rest.rsplit_once('{'))
        {
            value = rest;
            notes.push(note);
        }
        let name = left.split_whitespace().nth(1)?.trim_end_matches(':');
        let manageable = notes.last().is_some_and(|kind| kind.contains("manageable"));
        let changed = left.ends_with(':') || matches!(notes[..], [origin, _] if origin != "default");
        Some(Flag { name: name.to_owned(), value: value.trim().to_owned(), manageable, changed })
    };
    text.lines().filter_map(flag).collect()
}

/// Reads what `Properties.store` writes.
pub(crate) fn properties(text: &str) -> Vec<Property> {
    let property = |line: &str| {
        let (mut name, mut units) = (None, Vec::new());
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            let character = match character {
                '=' if name.is_none() => {
                    name = Some(String::from_utf16_lossy(&std::mem::take(&mut units)));
                    continue;
                }
                '\\' => match characters.next()? {
                    'u' => {
                        units.push(u16::from_str_radix(&characters.by_ref().take(4).collect::<String>(), 16).ok()?);
                        continue;
                    }
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'f' => '\x0c',
                    other => other,
                },
                other => other,
            };
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
        }
        Some(Property { name: name?, value: String::from_utf16_lossy(&units) })
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(property).collect()
}

/// Reads rows of the form `1: instances bytes class (module)`, with tabs where the serviceability agent wrote them.
pub(crate) fn histogram(text: &str) -> Vec<HistogramRow> {
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        words.next()?.strip_suffix(':')?.parse::<u32>().ok()?;
        let (instances, bytes) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let class = words.collect::<Vec<_>>().join(" ");
        let (class_name, module) =
            class.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).unwrap_or((&class, ""));
        Some(HistogramRow { class_name: class_name.to_owned(), module: module.to_owned(), instances, bytes })
    };
    text.lines().filter_map(row).collect()
}

/// The line that says why a heap dump failed, which a VM reports with a status of success.
pub(crate) fn heap_dump_failure(reply: &str) -> Option<&str> {
    let last = reply.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it gave no reason");
    (!reply.lines().any(|line| line.starts_with("Heap dump file created"))).then_some(last)
}

/// The same for the diagnostic commands that are known to fail quietly.
pub(crate) fn command_failure<'a>(command: &str, reply: &'a str) -> Option<&'a str> {
    let mut words = command.split_whitespace();
    let name = words.next()?;
    if words.any(|word| matches!(word, "-h" | "-help" | "--help")) {
        return None;
    }
    match name {
        "GC.heap_dump" => heap_dump_failure(reply),
        "VM.set_flag" => reply.lines().find(|line| !line.trim().is_empty()),
        "VM.log" => reply.lines().find(|line| line.contains("[error]")),
        "help" => reply.lines().find(|line| line.starts_with("Help unavailable")),
        _ => None,
    }
}

#[cfg(test)]
mod tests;

//! Keeps `docs/flags.md` the same as the table.

use std::fmt::Write;

use super::{ALL, Value};

const INTRODUCTION: &str = "\
# The flags of vmd-java

Write a switch as `-XX:+Name` or `-XX:-Name`, and any other flag as `-XX:Name=value`. Sizes take `k`, `m`, `g` or `t`.
A manageable flag can also be set while the VM runs, with `jinfo -flag` or `jcmd PID VM.set_flag`.
`-XX:+PrintFlagsFinal` shows the values in effect. [engine.md](engine.md) says what becomes of HotSpot's other flags.

| Flag | Default | Manageable | Meaning |
|---|---|---|---|
";

#[test]
fn the_page_lists_the_table() {
    let mut page = INTRODUCTION.to_owned();
    for flag in ALL {
        let default = match flag.default_value() {
            Value::Bool(on) => if on { "on" } else { "off" }.to_owned(),
            Value::Unsigned(u64::MAX) => "no limit".to_owned(),
            Value::Unsigned(0) if flag.description.contains("By default") => String::new(),
            Value::Unsigned(size @ 1..) if size % (1 << 20) == 0 => format!("{}m", size >> 20),
            Value::Double(number) => number.to_string(),
            other => other.to_string(),
        };
        let manageable = if flag.manageable { "yes" } else { "" };
        writeln!(page, "| `{}` | {default} | {manageable} | {} |", flag.name, flag.description).unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/flags.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap() == page;
    assert!(current, "docs/flags.md is out of date: run `UPDATE_DOCS=1 cargo test -p vmd-runtime flags`");
}

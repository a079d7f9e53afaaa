//! The file in which Linux's `perf` finds the names of compiled code.

use std::fs;
use std::ops::Range;
use std::process::Command;

use super::Subject;
use crate::support::*;

fn path(subject: &Subject) -> String {
    format!("/tmp/perf-{}.map", subject.process.pid())
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

/// In the order of their addresses.
fn blocks(map: &str) -> Vec<Range<u64>> {
    let block = |line: &str| {
        let [start, bytes, _name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        hex(start)..hex(start) + hex(bytes)
    };
    let mut blocks: Vec<_> = map.lines().map(block).collect();
    blocks.sort_by_key(|block| block.start);
    blocks
}

fn assert_one_name_for_each_address(map: &str) {
    assert!(blocks(map).is_sorted_by(|one, next| one.end <= next.start), "{map}");
}

#[test]
fn the_command_names_executable_memory() {
    let subject = Subject::start(Engine::Builtin, "Split cpu");
    let (pid, mut map) = (subject.process.pid(), String::new());
    wait_until("the loop is compiled", || {
        ours(&format!("jcmd {pid} Compiler.perfmap"));
        map = fs::read_to_string(path(&subject)).unwrap();
        map.contains("Split.compute")
    });
    fs::remove_file(path(&subject)).unwrap();
    let regions = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let cache = regions.lines().find(|line| line.contains(" rwxp ")).unwrap();
    let (low, high) = cache.split(' ').next().unwrap().split_once('-').unwrap();
    assert!(blocks(&map).iter().all(|block| hex(low) <= block.start && block.end <= hex(high)), "{cache}: {map}");
    assert_one_name_for_each_address(&map);
}

/// Runs a program whose code keeps being freed, under a pid that has left a map behind. Gives the map at its exit.
fn map_after(options: &str, mut is_enough: impl FnMut(&str) -> bool) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"echo 0 10 earlier > /tmp/perf-$$.map; exec "$0" "$@""#]).arg(Engine::Builtin.java());
    let subject = Subject::start_with(shell, &format!("-XX:+DumpPerfMapAtExit -Xbatch -Xss256k {options} Turmoil"));
    let path = path(&subject);
    wait_until("enough is compiled", || is_enough(&fs::read_to_string(&path).unwrap()));
    drop(subject);
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    map
}

#[test]
fn freed_code_keeps_its_name_and_its_address() {
    let map = map_after("-XX:+UseSerialGC", |map| map.matches("Turmoil$Brief.getAsInt").count() > 12);
    assert!(!map.contains("earlier"), "{map}");
    assert_one_name_for_each_address(&map);
}

#[test]
fn a_full_cache_drops_the_names_of_what_it_reuses() {
    let (mut most, mut has_shrunk) = (0, false);
    let map = map_after("-XX:ReservedCodeCacheSize=64k", |map| {
        let count = map.matches("Turmoil$Brief.getAsInt").count();
        (most, has_shrunk) = (most.max(count), has_shrunk || count < most);
        has_shrunk && count > 4
    });
    assert_one_name_for_each_address(&map);
}

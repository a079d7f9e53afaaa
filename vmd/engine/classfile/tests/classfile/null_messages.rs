//! Our messages for null pointers are HotSpot's.

use vmd_classfile::null_messages::describe;
use vmd_classfile::{Checks, parse};

use crate::hotspot::{run, scratch, source};

fn agrees_when_compiled_with(debugging: &str) {
    let folder = scratch(&format!("nulls{debugging}"));
    run("javac", &folder, &[debugging, "-d", ".", &source("Nulls")]);
    let output = run("java", &folder, &["--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", ".", "Nulls"]);
    let output = String::from_utf8(output).unwrap();
    let file = std::fs::read(folder.join("Nulls.class")).unwrap();
    let class = parse(&file, Checks::Full).unwrap();
    assert_eq!(output.lines().count(), class.methods.iter().filter(|method| method.name.starts_with(b"case")).count());
    let differs = |line: &str| {
        let [name, bci, theirs] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("bad line {line}") };
        let method = class.methods.iter().find(|method| method.name == name.as_bytes()).unwrap();
        let code = method.code(&class.pool).unwrap();
        let ours = describe(&class.pool, &code, method.descriptor, method.is_static(), bci.parse().unwrap());
        (ours.as_deref().unwrap_or("null") != theirs).then(|| format!("{name}: HotSpot says {theirs}, we say {ours:?}"))
    };
    let differences: Vec<_> = output.lines().filter_map(differs).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn with_names_of_locals() {
    agrees_when_compiled_with("-g");
}

#[test]
fn without_names_of_locals() {
    agrees_when_compiled_with("-g:none");
}

//! A C library that uses every family of JNI functions behaves as on HotSpot, and the JDK's libraries find their imports.

use crate::support::{self, ENGINE, HOTSPOT};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

fn java_home() -> PathBuf {
    let settings = support::run(HOTSPOT, ["-XshowSettings:properties", "-version"]).stderr;
    settings.lines().find_map(|line| line.trim().strip_prefix("java.home = ")).expect("java.home is listed").into()
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_family_of_functions() {
    let (classes, include) = (support::compile("engine/jni"), java_home().join("include"));
    let library = classes.join("libjni.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"]);
    cc.arg("-I").arg(&include).arg("-I").arg(include.join("linux"));
    output_of(cc.arg(support::source_path("engine/jni/jni.c")).arg("-o").arg(&library));

    let program = ["-cp", classes.to_str().unwrap(), "Jni", library.to_str().unwrap()];
    let expected = support::run(HOTSPOT, program);
    assert_eq!(expected.status, Some(0), "{expected:?}");
    let stress = ["-XX:+VerifyAfterGC", "-XX:CollectEveryNthAllocation=101"];
    let [serial, parallel, cms, z] =
        ["-XX:+UseSerialGC", "-XX:+UseParallelGC", "-XX:+UseConcMarkSweepGC", "-XX:+UseZGC"]
            .map(|collector| [collector, stress[1]]);
    for options in
        [&[][..], &["-Xint"], &["-Xcomp"], &["-XX:-UseCompressedOops"], &stress, &serial, &parallel, &cms, &z]
    {
        let outcome = support::run(ENGINE, options.iter().chain(&program));
        assert_eq!(outcome.difference_from(&expected), None, "with {options:?}");
        assert_eq!(outcome.stderr.lines().next(), expected.stderr.lines().next(), "ExceptionDescribe");
    }

    let report = format!("-XX:ErrorFile={}", classes.join("crash.log").display());
    let overflow = support::run(ENGINE, [&*report].iter().chain(&program).chain(&["overflow"]));
    for part in ["SIGSEGV", "libjni.so+", "at Jni.descend(Native Method)"] {
        assert!(overflow.stderr.contains(part), "C code that ran out of stack left no report: {overflow:?}");
    }
}

/// The dynamic symbols of the VM's interface, without their versions.
fn vm_symbols(selection: &str, file: &Path) -> BTreeSet<String> {
    let listing = output_of(Command::new("nm").args(["-D", "--format=just-symbols", selection]).arg(file));
    let names = listing.lines().filter_map(|symbol| symbol.split('@').next());
    names.filter(|name| name.starts_with("JVM_") || name.starts_with("jio_")).map(String::from).collect()
}

#[test]
fn the_executable_exports_what_the_jdk_imports() {
    let files = std::fs::read_dir(java_home().join("lib")).unwrap().map(|entry| entry.unwrap().path());
    let libraries = files.filter(|path| path.extension() == Some("so".as_ref()) && path.exists());
    // The engine verifies old class files itself, and never loads this one.
    let libraries = libraries.filter(|path| !path.ends_with("libverify.so"));
    let imported: BTreeSet<String> = libraries.flat_map(|library| vm_symbols("--undefined-only", &library)).collect();
    assert!(imported.contains("JVM_StartThread"), "{imported:?}");
    assert_eq!(&imported - &vm_symbols("--defined-only", Path::new(ENGINE)), BTreeSet::new());
}

//! Flags whose effect no other test sees.

use crate::support::*;

const CHURN: &str = "-XX:+UseSerialGC -Xms32m -Xmx32m Actions churn gc";

#[test]
fn shares_of_the_memory_size_the_heap_as_on_hotspot() {
    for options in [
        "-XX:MaxRAM=1g -XX:InitialRAMPercentage=12.5",
        "-XX:MaxRAM=128m -XX:MinRAMPercentage=75",
        "-XX:MaxRAM=1001m -XX:InitialRAMPercentage=50 -XX:MaxRAMPercentage=25",
    ] {
        let arguments = format!("-XX:+UseSerialGC {options} Actions flag:InitialHeapSize flag:MaxHeapSize");
        assert_eq!(run(&mut engine(&arguments)).success(), run(&mut hotspot(&arguments)).success(), "{options}");
    }
}

#[test]
fn traces_can_be_cut_short_and_null_pointers_left_unexplained() {
    let trace = |options: &str| run(&mut engine(&format!("{options} Actions null"))).stderr;
    assert_contains(&trace(""), &["NullPointerException: Cannot invoke \"String.length()\""]);
    assert_contains(&trace("-XX:-ShowCodeDetailsInExceptionMessages"), &["NullPointerException\n"]);
    assert_eq!(["", "-XX:MaxJavaStackTraceDepth=1"].map(|options| trace(options).matches("\tat ").count()), [2, 1]);
}

#[test]
fn a_soft_reference_lasts_as_long_as_the_policy_says() {
    let kept = |time| run(&mut engine(&format!("-XX:SoftRefLRUPolicyMSPerMB={time} Actions soft"))).success();
    assert_eq!([0, 1_000_000].map(kept), ["false\n", "true\n"]);
}

#[test]
fn entries_of_the_old_log_can_carry_a_date_and_a_number_and_no_cause() {
    let options = "-XX:+PrintGC -XX:+PrintGCDateStamps -XX:+PrintGCID -XX:-PrintGCCause";
    let log = run(&mut engine(&format!("{options} -XX:+PrintGCApplicationStoppedTime {CHURN}"))).success();
    assert_contains(&log, &[": #0: [GC ", ": #1: [", "Total time for which application threads were stopped: "]);
    assert!(without_numbers(&log).starts_with("N-N-NTN:N:N.N") && !log.contains("Allocation Failure"), "{log}");
}

#[test]
fn both_kinds_of_log_rotate() {
    let scratch = tempfile::tempdir().unwrap();
    let old = "-Xloggc:old -XX:+PrintGCDetails -XX:+UseGCLogFileRotation -XX:NumberOfGCLogFiles=2 -XX:GCLogFileSize=8k";
    let line = format!("{old} -Xlog:gc*:file=new::filecount=2,filesize=8k -Xmx16m Actions {}", "gc ".repeat(100));
    run(engine(&line).current_dir(&scratch)).success();
    let files = scratch.path().read_dir().unwrap().map(Result::unwrap);
    let mut names: Vec<_> = (files.inspect(|file| assert!(file.metadata().unwrap().len() < 10_000, "{file:?}")))
        .map(|file| file.file_name().to_str().unwrap().replace(".current", ""))
        .collect();
    names.sort();
    assert_eq!(names, ["new", "new.0", "new.1", "old.0", "old.1"]);
}

#[test]
fn running_out_of_memory_can_dump_compressed_and_crash() {
    let scratch = tempfile::tempdir().unwrap();
    let options = "-XX:+HeapDumpOnOutOfMemoryError -XX:HeapDumpPath=dump -XX:HeapDumpGzipLevel=1 -XX:ErrorFile=report";
    let line = format!("-Xmx8m {options} -XX:+CrashOnOutOfMemoryError Actions exhaust");
    assert_eq!(run(engine(&line).current_dir(&scratch)).status, None);
    let read = |name| std::fs::read(scratch.path().join(name)).unwrap();
    assert!(read("dump").starts_with(b"\x1f\x8b"));
    assert_contains(&String::from_utf8_lossy(&read("report")), &["OutOfMemoryError: Java heap", "Actions.exhaust"]);
}

#[test]
fn commands_run_after_a_crash() {
    let scratch = tempfile::tempdir().unwrap();
    let commands = ["-XX:OnError=cp hs_err_pid%p.log copy", "-XX:OnError=echo second"];
    let outcome = run(engine("").args(commands).args(["Actions", "crash"]).current_dir(&scratch));
    assert_eq!((outcome.status, outcome.stdout.lines().last()), (None, Some("second")));
    assert_contains(&std::fs::read_to_string(scratch.path().join("copy")).unwrap(), &["SIGSEGV", "Native frames"]);
}

use std::collections::BTreeSet;

use crate::support::*;

const PROGRAM: &str = "-XX:+UseSerialGC -Xms32m -Xmx32m Actions churn gc";

fn shapes(log: &str) -> BTreeSet<String> {
    log.lines().map(|line| without_numbers(line).split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn unified_logs_have_hotspots_lines() {
    let arguments = format!("-Xlog:gc,gc+start,gc+heap,gc+metaspace,gc+cpu::uptime,level {PROGRAM}");
    let (ours, theirs) = (run(&mut engine(&arguments)).success(), run(&mut hotspot(&arguments)).success());
    let (ours, theirs) = (shapes(&ours), shapes(&theirs));
    assert!(ours.is_subset(&theirs) && ours.len() >= 9, "{ours:#?}\n{theirs:#?}");
}

#[test]
fn jdk_8_logs_have_its_lines() {
    let brief = run(&mut engine(&format!("-verbose:gc {PROGRAM}"))).success();
    let expected = ["[Full GC (System.gc()) NK->NK(NK), N.N secs]", "[GC (Allocation Failure) NK->NK(NK), N.N secs]"];
    assert_eq!(Vec::from_iter(shapes(&brief)), expected);
    let detailed = run(&mut engine(&format!("-XX:+PrintGCDetails -XX:+PrintGCTimeStamps {PROGRAM}"))).success();
    assert_contains(
        &without_numbers(&detailed),
        &[
            "N.N: [GC (Allocation Failure) N.N: [DefNew: NK->NK(NK), N.N secs] NK->NK(NK), N.N secs] [Times: user=N.N sys=N.N, real=N.N secs] \n",
            "N.N: [Full GC (System.gc()) N.N: [Tenured: NK->NK(NK), N.N secs] NK->NK(NK), [Metaspace: NK->NK(NK)], N.N secs] [Times",
            "Heap\n def new generation   total NK, used NK [N, N, N)",
        ],
    );
}

#[test]
fn logs_go_to_files() {
    let scratch = tempfile::tempdir().unwrap();
    let options = "-Xloggc:old.log -XX:+PrintTenuringDistribution -Xlog:safepoint,class+load:file=new.log:tags";
    assert_eq!(run(engine(&format!("{options} {PROGRAM}")).current_dir(scratch.path())).success(), "");
    let read = |name| std::fs::read_to_string(scratch.path().join(name)).unwrap();
    assert_contains(&read("old.log"), &["CommandLine flags:", "Desired survivor size", "- age   1:", "[Full GC"]);
    let loads = ["[class,load] java.lang.Object source: jrt:/java.base", "[class,load] Actions source: file:"];
    assert_contains(&read("new.log"), &loads);
    assert_contains(&read("new.log"), &["Safepoint \"", "Reaching safepoint: "]);
}

use vmd_proto::v1::lock::Relation;

use super::*;

const DUMP: &str = r#"Full thread dump:

"say "hi"
twice" #21 [35] daemon prio=5 os_prio=0 cpu=0.71ms elapsed=30.41s tid=0x01 nid=35 waiting for monitor entry  [0x02]
   java.lang.Thread.State: BLOCKED (on object monitor)
	at java.lang.Object.wait(java.base@25/Native Method)
	- waiting on <no object reference available>
	at a.B$$Lambda/0x0a.run(B.java:12)
	- waiting to lock <0x00000000000000f8> (a java.lang.Class for a.B)

   Locked ownable synchronizers:
	- <0x10> (a a.Sync)

"VM Thread" os_prio=0 tid=0x03 nid=0x1f runnable

JNI global refs: 4

Found one Java-level deadlock:
=============================
"a":
  which is held by "b"
"b":

Java stack information for the threads listed above:
"a":
"#;

fn pairs(flags: Vec<Flag>) -> Vec<String> {
    flags.into_iter().map(|flag| format!("{}={}", flag.name, flag.value)).collect()
}

#[test]
fn thread_dumps_give_threads_frames_locks_and_deadlocks() {
    let (threads, deadlocks) = thread_dump(DUMP);
    let [java, vm] = &threads[..] else { panic!("{threads:?}") };
    assert_eq!((&*java.name, java.id, java.native_id, java.daemon), ("say \"hi\"\ntwice", Some(21), 35, true));
    assert_eq!((&*java.state, java.priority, java.cpu_ms), ("BLOCKED", Some(5), Some(0.71)));
    let [wait, run] = &java.frames[..] else { panic!("{java:?}") };
    assert_eq!((wait.native, &*wait.module, wait.locks[0].address), (true, "java.base@25", 0));
    assert_eq!((&*run.class_name, &*run.method, &*run.file, run.line), ("a.B$$Lambda/0x0a", "run", "B.java", Some(12)));
    assert_eq!((run.locks[0].relation(), run.locks[0].address), (Relation::Entering, 0xf8));
    assert_eq!(java.owned_synchronizers[0].class_name, "a.Sync");
    assert_eq!((vm.id, vm.native_id, &*vm.text), (None, 31, "\"VM Thread\" os_prio=0 tid=0x03 nid=0x1f runnable\n"));
    assert_eq!(deadlocks[0].thread_names, ["a", "b"]);
}

#[test]
fn a_dump_cut_anywhere_loses_only_what_was_cut() {
    for end in 0..DUMP.len() {
        let expected = DUMP[..end].matches("nid=3").count() + DUMP[..end].matches("nid=0").count();
        assert!(thread_dump(&DUMP[..end]).0.len() <= expected);
    }
}

#[test]
fn flags_keep_spaces_and_empty_values() {
    assert_eq!(pairs(flag_options("-XX:+A -XX:-B -XX:C=x y -XX:D= \n")), ["A=true", "B=false", "C=x y", "D="]);
    let table = "[Global flags]\n bool A := true {product}\n ccstr B =   {manageable} {default}\n ccstr C = a=b c {pd product} {ergonomic}\n";
    assert_eq!(pairs(flag_table(table)), ["A=true", "B=", "C=a=b c"]);
    let marks: Vec<_> = flag_table(table).iter().map(|flag| (flag.manageable, flag.changed)).collect();
    assert_eq!(marks, [(false, true), (true, false), (false, true)]);
}

#[test]
fn properties_are_unescaped() {
    let found = properties("#date\na\\=b=c\\:d=\\n\\u00E9\\uD83D\\uDE00\nempty=\n");
    let found: Vec<_> = found.iter().map(|property| (&*property.name, &*property.value)).collect();
    assert_eq!(found, [("a=b", "c:d=\né😀"), ("empty", "")]);
}

#[test]
fn histograms_split_class_and_module() {
    let rows =
        histogram(" num #instances #bytes\n----\n   1:  2  48  [B (java.base@17)\n2:\t\t1\t16\ta.B\nTotal 3 64\n");
    let rows: Vec<_> = rows.iter().map(|row| (&*row.class_name, &*row.module, row.instances, row.bytes)).collect();
    assert_eq!(rows, [("[B", "java.base@17", 2, 48), ("a.B", "", 1, 16)]);
}

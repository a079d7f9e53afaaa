use std::fs;

use crate::support::*;

/// Runs on both VMs, and returns the output that they agree on.
#[track_caller]
fn same_as_hotspot(directory: &std::path::Path, arguments: &str) -> String {
    let [ours, theirs] = [engine(arguments), hotspot(arguments)].map(|mut java| run(java.current_dir(directory)));
    assert_eq!(
        (ours.status, &ours.stdout, &ours.stderr),
        (theirs.status, &theirs.stdout, &theirs.stderr),
        "{arguments}"
    );
    ours.stdout + &ours.stderr
}

#[test]
fn programs_start_and_end_as_on_hotspot() {
    for (arguments, expected) in [
        ("Actions hook outlive print:é", "é\noutlived main\nhook\n"),
        ("Actions hook outlive throw", "Exception in thread \"main\" java.lang.IllegalStateException: thrown"),
        ("Actions hook exit:42", "hook"),
        ("-ea:Actions -Da=b=c -Dempty Actions assertions property:a property:empty", "true\nb=c\n\n"),
        ("--add-opens java.base/java.lang=ALL-UNNAMED Actions open property:sun.java.command", "true\nActions open"),
        (
            "-XX:+UseSerialGC -XX:MaxRAM=1g -XX:MaxRAMPercentage=50 -XX:ActiveProcessorCount=7 Actions heap processors",
            "7",
        ),
        ("-Xminf0.1 -Xmaxf.9 -Xmaxjitcodesize64m Actions flag:MinHeapFreeRatio flag:MaxHeapFreeRatio", "10\n90\n"),
        ("--dry-run Actions throw", ""),
        ("Missing", "Could not find or load main class Missing"),
        ("Target$Node", "Main method not found"),
        ("-jar missing.jar", "Unable to access jarfile missing.jar"),
        ("-m no.such/Main", "Module no.such not found"),
        ("--describe-module java.transaction.xa", "exports javax.transaction.xa"),
        ("--limit-modules java.sql --list-modules", "java.xml@17"),
    ] {
        assert_contains(&same_as_hotspot(&CLASSES, arguments), &[expected]);
    }
}

#[test]
fn jars_wildcards_argument_files_and_sources_work() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path();
    fs::create_dir(directory.join("my lib")).unwrap();
    let jar = ["--create", "--file", "my lib/app.jar", "--main-class", "Actions", "-C"];
    run(jdk_tool("jar").current_dir(directory).args(jar).arg(&*CLASSES).arg(".")).success();
    fs::write(directory.join("jar"), "# comment\r\n-jar \"my lib/app.jar\"\r\n").unwrap();
    fs::write(directory.join("wild"), "-cp 'my lib/*' Actions").unwrap();
    fs::write(directory.join("bad.jar"), "not a zip file, and long enough to be searched for one").unwrap();
    let source = "class Hi { public static void main(String[] a) { System.out.println(a[0]); } }";
    fs::write(directory.join("Hi.java"), source).unwrap();
    assert_eq!(same_as_hotspot(directory, "@jar property:java.class.path"), "my lib/app.jar\n");
    assert_eq!(same_as_hotspot(directory, "@wild property:java.class.path"), "my lib/app.jar\n");
    assert_eq!(same_as_hotspot(directory, "Hi.java there"), "there\n");
    let bad = run(engine("-jar bad.jar").current_dir(directory));
    assert_eq!(bad.status, Some(1));
    assert_contains(&bad.stderr, &["Error:", "bad.jar"]);
}

#[test]
fn modules_patches_and_manifests_work() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path();
    let main = "package app; public class Main { public static void main(String[] a) {
        Module own = Main.class.getModule();
        System.out.println(own.getName() + ' ' + lib.Word.get() + ' ' + (lib.Word.class.getClassLoader() == null)
            + ' ' + Object.class.getModule().isOpen(\"java.lang\", own)); } }";
    let word =
        |text| format!("package lib; public class Word {{ public static String get() {{ return \"{text}\"; }} }}");
    for (path, text) in [
        ("src/app/module-info.java", "module app { requires lib; }"),
        ("src/app/app/Main.java", main),
        ("src/lib/module-info.java", "module lib { exports lib; }"),
        ("src/lib/lib/Word.java", &word("plain")),
        ("patch/lib/Word.java", &word("patched")),
        ("reader/lib/Word.java", &word("\" + java.sql.Types.class.getSimpleName() + \"")),
        ("manifest", "Main-Class: app.Main\nClass-Path: mods/lib/\nAdd-Opens: java.base/java.lang\n"),
    ] {
        fs::create_dir_all(directory.join(path).parent().unwrap()).unwrap();
        fs::write(directory.join(path), text).unwrap();
    }
    for (tool, arguments) in [
        ("javac", "-d mods --module-source-path src -m app,lib"),
        ("javac", "patch/lib/Word.java"),
        ("javac", "reader/lib/Word.java"),
        ("jar", "--create --file app.jar --manifest manifest -C mods/app app"),
    ] {
        run(jdk_tool(tool).current_dir(directory).args(arguments.split(' '))).success();
    }
    let reader = "-p mods --patch-module lib=reader --add-modules java.sql";
    assert_contains(
        &same_as_hotspot(directory, &format!("{reader} -m app/app.Main")),
        &["does not read module java.sql"],
    );
    for (arguments, expected) in [
        ("-p mods -m app/app.Main", "app plain false false\n"),
        ("-p mods --add-opens java.base/java.lang=app -m app/app.Main", "app plain false true\n"),
        ("-p mods --patch-module lib=patch -m app/app.Main", "app patched false false\n"),
        ("-p mods/lib --add-modules lib -cp mods/app app.Main", "null plain false false\n"),
        (&format!("{reader} --add-reads lib=java.sql -m app/app.Main"), "app Types false false\n"),
        ("-jar app.jar", "null plain false true\n"),
        ("-Xbootclasspath/a:patch -jar app.jar", "null patched true true\n"),
    ] {
        assert_eq!(same_as_hotspot(directory, arguments), expected, "{arguments}");
    }
    let log = run(engine("-verbose:class -jar app.jar").current_dir(directory)).success();
    assert_contains(&log, &["java.lang.Object source: jrt:/java.base", "app.Main source: file:"]);
}

#[test]
fn preview_features_run_only_when_enabled() {
    let scratch = tempfile::tempdir().unwrap();
    let source = "public class New { public static void main(String[] a) {
        System.out.println(switch ((Object) a.length) { case Integer i -> i + 1; default -> 0; }); } }";
    fs::write(scratch.path().join("New.java"), source).unwrap();
    run(jdk_tool("javac").current_dir(&scratch).args(["--enable-preview", "--release", "17", "New.java"])).success();
    assert_eq!(same_as_hotspot(scratch.path(), "--enable-preview -cp . New"), "1\n");
    assert_contains(&same_as_hotspot(scratch.path(), "-cp . New"), &["Preview features are not enabled for New"]);
}

#[test]
fn the_three_variables_are_read_in_order() {
    let mut command = engine("-Dc=line -Dd=line Actions property:a property:b property:c property:d");
    command.env("JAVA_TOOL_OPTIONS", "-Da='tool options' -Db=tool").env("JDK_JAVA_OPTIONS", "-Db=jdk -Dc=jdk");
    let outcome = run(command.env("_JAVA_OPTIONS", "-Dd=last"));
    assert_contains(&outcome.stderr, &["NOTE: Picked up JDK_JAVA_OPTIONS", "Picked up JAVA_TOOL_OPTIONS"]);
    assert_eq!(outcome.success(), "tool options\njdk\nline\nlast\n");
}

#[test]
fn hotspots_other_flags_get_one_warning_each() {
    let options = ["-XX:MaxPermSize=256m", "-XX:+UseBiasedLocking", "--illegal-access=permit"];
    let outcome = run(&mut engine(&format!("-server {0} {0} Actions print:ran", options.join(" "))));
    assert_contains(&outcome.stderr, &options);
    assert_eq!(outcome.stderr.lines().count(), options.len(), "{}", outcome.stderr);
    assert_eq!(outcome.success(), "ran\n");
}

#[test]
fn mistakes_and_missing_features_stop_the_start() {
    for (option, message) in [
        ("-XX:+UseSerailGC", "Did you mean '(+/-)UseSerialGC'?"),
        ("-XX:PrintGC", "Missing +/- setting"),
        ("-XX:+MaxHeapSize", "Unexpected +/- setting"),
        ("-XX:MaxTenuringThreshold=17", "[ 0 ... 16 ]"),
        ("-Xmx1.5g", "Invalid maximum heap size"),
        ("-Xms2g -Xmx1g", "larger value than the maximum"),
        ("-Xss1k", "at least 136k"),
        ("-Xnm8m", "Unrecognized option: -Xnm8m"),
        ("-Xlog:gc=loud", "gc=loud"),
        ("-Xloggc:/no/such/gc.log", "/no/such/gc.log"),
        ("-agentlib:jdwp=transport=dt_socket", "--engine hotspot"),
        ("-XX:StartFlightRecording=duration=1s", "--engine hotspot"),
        ("-XX:+UseShenandoahGC", "--engine hotspot"),
    ] {
        let outcome = run(&mut engine(&format!("{option} Actions print:ran")));
        assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(1), ""), "{option}");
        assert_contains(&outcome.stderr, &[message]);
    }
}

#[test]
fn version_help_and_flags_are_printed() {
    assert_contains(&run(&mut engine("--version")).success(), &["openjdk 17", "vmd 64-Bit Server VM"]);
    assert_contains(&run(&mut engine("-Xint -version")).stderr, &["openjdk version \"17", "interpreted mode"]);
    assert_contains(&run(&mut engine("--help")).success(), &["Usage: vmd-java"]);
    assert_eq!(run(&mut engine("")).status, Some(1));
    let row = |mut java| {
        let table = run(&mut java).success();
        table.lines().find(|row| row.contains(" MaxHeapSize ")).map(str::to_owned)
    };
    let arguments = "-Xmx64m -XX:+PrintFlagsFinal -version";
    assert_eq!(row(engine(arguments)).unwrap(), row(hotspot(arguments)).unwrap());
}

#[test]
fn a_crash_leaves_a_report_with_the_java_stack_and_dies_by_a_signal() {
    let scratch = tempfile::tempdir().unwrap();
    let outcome = run(engine("-XX:ErrorFile=crash.log Actions crash").current_dir(scratch.path()));
    assert_eq!(outcome.status, None, "{outcome:?}");
    assert_contains(&outcome.stderr, &["SIGSEGV", "Actions.crash", "crash.log"]);
    assert_contains(&fs::read_to_string(scratch.path().join("crash.log")).unwrap(), &["SIGSEGV", "Actions.crash"]);
}

mod needs_root {
    use std::process::Command;

    use super::*;

    #[test]
    fn without_a_jdk_it_says_what_to_install() {
        let hide =
            "for d in /usr/lib/jvm /usr/lib64/jvm /usr/java /opt; do [ ! -d $d ] || mount -t tmpfs none $d; done";
        // The engine itself may lie below one of those folders, so it is opened first.
        let script = format!("exec 3<\"$0\"; {hide}; PATH= JAVA_HOME= exec /proc/self/fd/3 -version");
        let outcome = run(Command::new("unshare").args(["--mount", "sh", "-c", &script, ENGINE]));
        assert_eq!(outcome.status, Some(1));
        assert_contains(&outcome.stderr, &["no JDK was found", "apt install openjdk-17"]);
    }
}

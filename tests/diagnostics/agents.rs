//! Java agents, which must do on the engine just what they do on HotSpot.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

const BYTE_BUDDY: &str = "/usr/share/java/byte-buddy.jar";
const ASM: &str = "--add-exports=java.base/jdk.internal.org.objectweb.asm=ALL-UNNAMED \
    --add-exports=java.base/jdk.internal.org.objectweb.asm.tree=ALL-UNNAMED";

/// Holds the classes, the jars and a native library.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agents à test");
    fs::create_dir_all(&folder).unwrap();
    let source = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/diagnostics/agents").join(name);
    let mut javac = jdk_tool("javac");
    javac.args(ASM.split(' ')).args(["-cp", BYTE_BUDDY, "-d"]).arg(&folder);
    run(javac.args(["Bank.java", "BuddyAgent.java", "Surgeon.java"].map(source))).success();
    run(Command::new("cc").args(["-shared", "-o", "wrapped.so"]).arg(source("wrapped.c")).current_dir(&folder))
        .success();
    let jar = |arguments: &[&str]| run(jdk_tool("jar").args(arguments).current_dir(&folder)).success();
    jar(&["cf", "early.jar", "Bank$Audited.class"]);
    jar(&["cf", "late.jar", "Bank$Latecomer.class"]);
    for (agent, path) in
        [("BuddyAgent", format!("Class-Path: ./ {BYTE_BUDDY}")), ("Surgeon", "Boot-Class-Path: early.jar".into())]
    {
        let manifest = format!(
            "Premain-Class: {agent}\nAgent-Class: {agent}\nLauncher-Agent-Class: {agent}\nMain-Class: Bank\n{path}\n\
             Can-Redefine-Classes: true\nCan-Retransform-Classes: true\nCan-Set-Native-Method-Prefix: true\n"
        );
        fs::write(folder.join("manifest"), manifest).unwrap();
        jar(&["cfm", &format!("{agent}.jar"), "manifest"]);
    }
    folder
});

fn output(mut jvm: Command) -> String {
    let outcome = run(jvm.current_dir(&*FOLDER).env("CLASSPATH", format!(".:{BYTE_BUDDY}")));
    assert!(!outcome.stderr.contains("ASSERTION FAILED"), "{}", outcome.stderr);
    outcome.success()
}

#[test]
fn a_byte_buddy_agent_does_the_same_at_start_up_and_by_attach() {
    for (arguments, greeting) in [
        ("-javaagent:BuddyAgent.jar=early Bank", "premain early"),
        ("-Djdk.attach.allowAttachSelf=true Bank BuddyAgent.jar", "agentmain late"),
        ("-jar BuddyAgent.jar", "agentmain \n"),
    ] {
        let expected = output(hotspot(arguments));
        let woven =
            ["> Bank$Account.withdraw[10, rent]", "> java.util.Stack.search[needle]", "fees 3000000", "removed: true"];
        assert_contains(&expected, &[&[greeting][..], &woven].concat());
        assert_eq!(output(engine(arguments)), expected, "{arguments}");
    }
}

#[test]
fn instrumentation_does_the_same_however_code_is_run() {
    let program = |jvm: fn(&str) -> Command, options: &str| {
        let mut command = jvm(&format!("{options} {ASM} -javaagent:Surgeon.jar Surgeon"));
        command.arg(FOLDER.join("wrapped.so")).arg("late.jar");
        output(command)
    };
    // HotSpot 17 forgets a redefinition at the next retransformation, against the specification.
    let expected =
        program(hotspot, "").replace("without transformers: v0 once", "without transformers: v0 by hand once");
    assert_contains(
        &expected,
        &["the loop has v0.3", "v0 then v0.3", "v0 once again", "unloaded: true", "-42", "boxed as 1\n"],
    );
    for options in ["", "-Xint -Xmn1m -XX:+VerifyAfterGC", "-Xbatch", "-XX:+DeoptimizeALot -XX:+UseZGC"] {
        assert_eq!(program(engine, options), expected, "{options}");
    }
}

#[test]
fn an_agent_that_cannot_be_loaded_is_named() {
    let missing = run(&mut engine("-javaagent:missing.jar -version"));
    assert_eq!(missing.status, Some(1));
    assert_contains(
        &missing.stderr,
        &["JAR manifest missing : missing.jar", "Could not create the Java Virtual Machine"],
    );

    let target = Target::start(engine("Target"));
    assert_contains(&target.tool("jcmd PID JVMTI.agent_load missing.jar"), &["return code: 100"]);
    let native = target.try_tool("jcmd PID JVMTI.agent_load libprofiler.so");
    assert_contains(&(native.stdout + &native.stderr), &["libprofiler.so was not loaded", "no native ones"]);

    let closed = Target::start(engine("-XX:-EnableDynamicAgentLoading Target"));
    let refused = closed.try_tool("jcmd PID JVMTI.agent_load missing.jar");
    assert_contains(&(refused.stdout + &refused.stderr), &["not loaded", "-XX:-EnableDynamicAgentLoading"]);
}

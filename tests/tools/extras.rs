//! What our tools do beyond the JDK's.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::*;

const TOOLS: [&str; 8] = ["jps", "jstat", "jinfo", "jmap", "jstack", "jcmd", "jhat", "jtop"];

#[test]
fn gcrate_sees_allocation_only_while_there_is_some() {
    let mut jvm = Jvm::start(HOTSPOT, &["-XX:PerfDataSamplingInterval=10"]);
    let line = format!("jstat -gcrate {} 200ms 1", jvm.pid);
    wait_until("an idle VM allocates nothing", || ours_json(&line)[0]["AllocRate"] == 0.0);
    jvm.tell("churn");
    wait_until("a collection is seen", || {
        let row = &ours_json(&line)[0];
        ["AllocRate", "YGCRate", "PausePercent"].iter().all(|key| row[key].as_f64().unwrap() > 0.0)
    });
    assert!(ours(&line).starts_with("AllocMB/s  PromoMB/s    YGC/s      FGC/s      Pause%  \n"));
}

#[test]
fn histo_diff_names_the_class_that_grows() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    jvm.tell("leak");
    let line = format!("jmap -histo:live,diff=300ms {}", jvm.pid);
    let classes = &ours_json(&line)[0]["classes"];
    let leak = find(classes, "class", "Target$Leak");
    assert_eq!(leak["bytes_added"], 16 * leak["instances_added"].as_i64().unwrap());
    let table = ours(&line);
    assert!(table.contains("Target$Leak") && !table.contains("Target$Node"), "{table}");
}

#[test]
fn top_prints_shares_and_stacks() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    jvm.tell("spin");
    let text = ours(&format!("jstack --top {}", jvm.pid));
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[0].contains("% CPU, thread ") && lines[1].starts_with("\"spinner\""), "{text}");
    assert!(lines[3].starts_with("\tat Target.spin(") && text.matches("% CPU").count() == 5, "{text}");
}

#[test]
fn a_part_of_the_main_class_names_vms() {
    let first = Jvm::start(HOTSPOT, &[]);
    let jar = first.path("target.jar");
    assert_eq!(ours(&format!("jinfo -flag MaxHeapSize {jar}")), "-XX:MaxHeapSize=67108864\n");
    assert_eq!(ours_json(&format!("jstat -gc {jar}"))[0]["pid"].to_string(), first.pid);
    assert_eq!(ours_json(&format!("jstat -gc //{}", first.pid))[0]["pid"].to_string(), first.pid);
    assert!(line_of(&ours("jps localhost"), &first.pid).is_some());

    let mut java = Command::new(HOTSPOT.java());
    let mut second = Running::start(java.args(["-Xmx32m", "-jar", &jar]).stdin(Stdio::piped()).stdout(Stdio::piped()));
    BufReader::new(second.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let both = ours(&format!("jinfo -flag MaxHeapSize {jar}"));
    for (pid, size) in [(&first.pid, 64 << 20), (&second.pid(), 32 << 20)] {
        assert!(both.contains(&format!("Pid:{pid}\n-XX:MaxHeapSize={size}\n")), "{both}");
    }
    ours_fails(&format!("jstat -gc {jar}"), "matches several JVMs");
    second.0.wait().unwrap();
}

#[test]
fn jstat_ends_with_its_vm_or_its_reader() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let follow = || {
        let mut jstat = Running::start(tool(&format!("jstat -gcutil {} 10", jvm.pid)).stdout(Stdio::piped()));
        let mut lines = BufReader::new(jstat.0.stdout.take().unwrap()).lines();
        lines.nth(2).unwrap().unwrap();
        (jstat, lines)
    };
    let (mut jstat, lines) = follow();
    drop(lines);
    assert!(jstat.0.wait().unwrap().success());
    let (mut jstat, _lines) = follow();
    drop(jvm);
    assert!(jstat.0.wait().unwrap().success());
}

#[test]
fn jcmd_runs_a_file_as_an_editor_saves_it() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let script = jvm.path("my commands");
    std::fs::write(&script, "\u{feff}GC.run\r\n\r\nVM.uptime\r\nstop\r\nNo.such\r\n").unwrap();
    let output = succeed(tool(&format!("jcmd {} -f", jvm.pid)).arg(script));
    assert!(
        output.starts_with(&format!("{}:\nCommand executed successfully\n", jvm.pid)) && output.ends_with(" s\n"),
        "{output}"
    );
}

#[test]
fn a_command_line_cannot_forge_a_line_of_jps() {
    let jvm = Jvm::start(HOTSPOT, &["-Dx=\n1 Forged\x1b"]);
    assert!(line_of(&ours("jps -v"), &jvm.pid).unwrap().ends_with(r"-Dx=\n1 Forged\u{1b}"));
}

#[test]
fn every_tool_has_help_a_man_page_and_completions() {
    for name in TOOLS {
        assert!(ours(&format!("{name} -J-Xmx8m -h")).contains(&format!("Usage:\n  {name} ")));
        assert!(ours(&format!("{name} --man")).starts_with(&format!(".TH {} 1", name.to_uppercase())));
        for shell in ["zsh", "fish"] {
            assert!(ours(&format!("{name} --completions {shell}")).contains("--json"));
        }
    }
    let complete = |name: &str, word: &str| {
        let script = ours(&format!("{name} --completions bash"));
        let call =
            format!("{script}\nCOMP_WORDS=({name} {word}); COMP_CWORD=1; _vmd_{name}; echo \"${{COMPREPLY[@]}}\"");
        succeed(Command::new("bash").args(["-c", &call]))
    };
    assert_eq!(complete("jstat", "-gcn"), "-gcnew -gcnewcapacity\n");
    assert_eq!(complete("jstack", "--t"), "--top\n");
    assert_eq!(complete("jinfo", "-fl"), "-flags -flag\n");
}

//! `vmd class`, `vmd trace` and `vmd watch`, on VMs that keep running.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use vmd_proto::v1;
use vmd_proto::v1::profile::frame::Kind;

use crate::rpc;
use crate::sandbox::{Background, PROJECT, Run, Sandbox, until};

const TCP: &str = "--listen 127.0.0.1:0";
const TOMCAT: &str = "/usr/share/java/tomcat10-embed-core.jar:/usr/share/java/tomcat10-annotations-api.jar";

/// `sources` are under `tests`.
fn compile(sandbox: &Sandbox, sources: &[&str]) {
    let sources = sources.iter().map(|source| format!("{PROJECT}/tests/{source}"));
    sandbox.command("javac").args(["-g", "-cp", TOMCAT, "-d", "."]).args(sources).succeeds();
}

/// Compiles a changed copy of one source into a folder of its own.
fn compile_changed(sandbox: &Sandbox, source: &str, folder: &str, changes: &[(&str, &str)]) {
    let text = fs::read_to_string(format!("{PROJECT}/tests/{source}")).unwrap();
    let copy = sandbox.path(folder).join(Path::new(source).file_name().unwrap());
    fs::create_dir(sandbox.path(folder)).unwrap();
    fs::write(&copy, changes.iter().fold(text, |text, (old, new)| text.replace(old, new))).unwrap();
    sandbox.command("javac").arg(copy).succeeds();
}

fn await_inlining(sandbox: &Sandbox, vm: &str, caller: &str, callee: &str) {
    let token = sandbox.token("");
    until(&format!("{callee} to be inlined in a running frame of {caller}"), || {
        let request = v1::RecordProfileRequest { vm: vm.into(), duration_ms: 300, frequency_hz: 500, event: 0 };
        let profile: v1::Profile = rpc::block_on(async {
            rpc::first(&rpc::connect(sandbox).await, &token, "vmd.v1.Attach/RecordProfile", request).await.unwrap()
        });
        let frame = |index: u32| (&*profile.frames[index as usize].name, profile.frames[index as usize].kind());
        let mut pairs = profile.stacks.iter().flat_map(|stack| stack.frames.windows(2));
        pairs
            .find(|pair| [frame(pair[0]), frame(pair[1])] == [(caller, Kind::Compiled), (callee, Kind::Inlined)])
            .map(drop)
    });
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The total and the discount in Tomcat's reply, which must be a success.
fn ask(address: &str) -> (u32, u32) {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /price HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    let (total, discount) = reply.split_once("\r\n\r\n").unwrap().1.split_once(' ').unwrap();
    (total.parse().unwrap(), discount.parse().unwrap())
}

/// Ends the load also when an assertion fails.
struct Lower<'a>(&'a AtomicBool);

impl Drop for Lower<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

#[test]
fn a_slow_method_in_tomcat_is_found_fetched_and_replaced_under_load() {
    const PRICING: &str = "daemon/java/shop/Pricing.java";
    const OLD_TOTAL: u32 = 200 * 90;
    const NEW_TOTAL: u32 = 200 * 75;
    let sandbox = Sandbox::serving(TCP);
    compile(&sandbox, &["workloads/apps/tomcat/TomcatCase.java", "daemon/java/shop/Shop.java", PRICING]);
    compile_changed(&sandbox, PRICING, "mended", &[("5000", "1"), ("0 : 10", "0 : 25")]);
    sandbox.vmd(&format!("start shop -- -Xmx128m -cp .:{TOMCAT} TomcatCase serve 0")).succeeds();
    let log = sandbox.output_with("shop", "listening on ");
    let address = format!("127.0.0.1:{}", log.split_once("listening on ").unwrap().1.lines().next().unwrap());
    let token = sandbox.token("");
    let remote = |line: &str| sandbox.remote(&token, &format!("vmd {line}")).succeeds();

    let (is_loaded, is_mended) = (AtomicBool::new(true), AtomicBool::new(false));
    let client = || {
        let mut requests = 0;
        while is_loaded.load(SeqCst) {
            // A request that is under way may add up old and new discounts.
            let highest = if is_mended.load(SeqCst) { NEW_TOTAL } else { OLD_TOTAL };
            let (total, _) = ask(&address);
            assert!((NEW_TOTAL..=highest).contains(&total), "{total}");
            requests += 1;
        }
        requests
    };
    std::thread::scope(|scope| {
        let (clients, load) = ([scope.spawn(client), scope.spawn(client)], Lower(&is_loaded));
        assert_eq!(ask(&address), (OLD_TOTAL, 10));

        let slowest = until("the warm-up to be over", || {
            remote("profile shop --duration 1s -o cpu.txt");
            let stacks = sandbox.read("cpu.txt");
            let of_requests = stacks.lines().filter(|line| line.contains("Shop.doGet"));
            let weighed = of_requests.map(|line| line.rsplit_once(' ').unwrap());
            let (stack, weight) = weighed.max_by_key(|(_, weight)| weight.parse::<u32>().unwrap())?;
            (weight.parse::<u32>().unwrap() >= 10).then(|| stack.to_owned())
        });
        assert!(slowest.ends_with("Shop.doGet;Pricing.total;Pricing.discount"), "{slowest}");

        let calls = json_lines(&remote("trace shop Pricing.total -n 9 --json"));
        let is_slow_in_discount = |call: &&Value| {
            let [quick, slow] = &call["callees"].as_array().unwrap()[..] else { panic!("{call}") };
            assert!(quick["method"] == "Pricing.listPrice(int)" && slow["method"] == "Pricing.discount(int)", "{call}");
            assert!(slow["count"] == 200 && slow["line"] == 6, "{call}");
            2 * slow["total_nanos"].as_u64().unwrap() > call["duration_nanos"].as_u64().unwrap()
        };
        assert!(calls.len() == 9 && calls.iter().filter(is_slow_in_discount).count() > 4, "{calls:?}");

        remote("class get shop Pricing -o fetched.class");
        let bytes = |name| fs::read(sandbox.path(name)).unwrap();
        assert_eq!(bytes("fetched.class"), bytes("Pricing.class"));
        assert!(remote("class get shop Pricing --source").contains("round < 5000"));

        await_inlining(&sandbox, "shop", "Shop.reprice", "Pricing.discount");
        assert_eq!(remote("class redefine shop mended/Pricing.class"), "redefined Pricing\n");
        is_mended.store(true, SeqCst);
        until("the running loop to use the new method", || (ask(&address) == (NEW_TOTAL, 25)).then_some(()));
        remote("class get shop Pricing -o fetched.class");
        assert_eq!(bytes("fetched.class"), bytes("mended/Pricing.class"));
        assert!(remote("watch shop Pricing.total -n 1").contains(&format!("arg0 = 200\n  returned {NEW_TOTAL}\n")));

        drop(load);
        assert!(clients.into_iter().all(|client| client.join().unwrap() > 0));
    });
    assert_eq!(sandbox.service("shop")["restarts"], 0);
}

const DOSE: &str = "daemon/java/patient/Dose.java";

fn start_patient(sandbox: &Sandbox, engine: &str) {
    compile(sandbox, &["daemon/java/patient/Patient.java", DOSE]);
    sandbox.vmd(&format!("start ward --engine {engine} -- -Xmx32m -cp . Patient")).succeeds();
    sandbox.output_with("ward", "take one\n");
}

/// Returns once its probe is in place.
fn observer(sandbox: &Sandbox, line: &str, file: &str) -> Background {
    let observer = sandbox.background(&mut sandbox.vmd(line), file);
    until(line, || sandbox.read(file).contains("waiting for calls").then_some(()));
    observer
}

#[test]
fn calls_are_shown_without_running_the_applications_code_or_leaving_a_cost() {
    let sandbox = Sandbox::serving(TCP);
    start_patient(&sandbox, "builtin");

    let mut visits = json_lines(&sandbox.vmd("watch ward Patient$Visitor.visit -n 2 --depth 2 --json").succeeds());
    visits.sort_by_key(|visit| visit["result"].is_null());
    let chart = "Patient$Chart{name=\"Zoë\\tK\", ward=NORTH, pulses=ArrayList(2){60, 72}, tests=HashMap(1){\"blood\"=true}, \
        itself=Patient$Chart{name=\"Zoë\\tK\", ward=NORTH, pulses=ArrayList(2){...}, tests=HashMap(1){...}, \
        itself=Patient$Chart{...}}}";
    let row = "int[12]{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ...}";
    let arguments =
        [("chart", chart), ("hour", "9.5"), ("wing", "'w'"), ("beds", &format!("int[2][]{{{row}, {row}}}"))]
            .map(|(name, value)| json!({ "name": name, "value": value }));
    for visit in &visits {
        assert_eq!(visit["arguments"], json!(arguments));
        assert_eq!(visit["method"], "Patient$Doctor.visit(Patient$Chart, double, char, int[][])");
        assert!(visit["thread"] == "main" && visit["receiver"].as_str().unwrap().starts_with("Patient$Doctor{visits="));
    }
    assert_eq!(visits[0]["result"], (1u64 << 40).to_string());
    assert_eq!(visits[1]["exception"], "java.lang.IllegalStateException: called?away");

    // Two clients share the method, and one of them wants none of its calls.
    let mut patient = observer(&sandbox, "watch ward Patient.round --threshold 1h", "none");
    let trace = sandbox.vmd("trace ward Patient.round -n 1 --threshold 30ms").succeeds();
    let [heading, visit, sleep, own] = &trace.lines().collect::<Vec<_>>()[..] else { panic!("{trace}") };
    assert!(heading.contains("\"main\" Patient.round(Patient$Visitor, Patient$Chart) "), "{trace}");
    assert!(visit.contains("int[][]) at line 48, 2 calls, the longest ") && visit.ends_with(", 1 threw"), "{trace}");
    assert!(sleep.ends_with("java.lang.Thread.sleep(long) at line 50") && own.ends_with("its own code"), "{trace}");
    assert!(sleep.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() >= 30.0, "{trace}");

    await_inlining(&sandbox, "ward", "Patient.keepStirring", "Patient.stir");
    let flooded = observer(&sandbox, "trace ward Patient.stir", "flood");
    until("calls to be left out", || sandbox.read("flood").contains("came too fast").then_some(()));
    drop(flooded);
    await_inlining(&sandbox, "ward", "Patient.keepStirring", "Patient.stir");

    sandbox.vmd("trace ward Patient").fails_with("is not CLASS.METHOD");
    sandbox.vmd("trace ward Nobody.run").fails_with("no class Nobody is loaded");
    sandbox.vmd("watch ward Patient.notify").fails_with("declares no method notify, but java.lang.Object does");
    sandbox.vmd("watch ward java.lang.System.nanoTime").fails_with("runs no bytecode");
    sandbox
        .remote(&sandbox.token("--role diagnose"), "vmd watch ward Patient.round")
        .fails_with("needs the admin role");

    assert_eq!(sandbox.vmd("logs ward").succeeds(), "take one\n");
    sandbox.vmd("stop ward").succeeds();
    assert_eq!(patient.0.wait().unwrap().code(), Some(1));
    assert_eq!(sandbox.read("none").lines().skip(1).collect::<Vec<_>>(), ["vmd: the VM has ended"]);
}

#[test]
fn a_class_that_differs_in_more_than_its_code_is_refused_whole() {
    let sandbox = Sandbox::serving("");
    start_patient(&sandbox, "builtin");
    compile_changed(&sandbox, DOSE, "two", &[("take one", "take two")]);
    compile_changed(&sandbox, DOSE, "field", &[("int taken", "long taken")]);
    compile_changed(&sandbox, DOSE, "method", &[("advice()", "advice(int age)")]);
    let mut bytes = fs::read(sandbox.path("two/Dose.class")).unwrap();
    fs::write(sandbox.path("short.class"), &bytes[..bytes.len() - 9]).unwrap();
    // From `ldc; areturn` to `ldc; ireturn`.
    let code = bytes.windows(3).position(|code| code[0] == 0x12 && code[2] == 0xb0).unwrap();
    bytes[code + 2] = 0xac;
    fs::write(sandbox.path("unsound.class"), bytes).unwrap();

    let redefine = |files: &str| sandbox.vmd(&format!("class redefine ward --loader app {files}"));
    redefine("Patient.class field/Dose.class").fails_with("adds the field long taken, and removes the field int taken");
    redefine("method/Dose.class").fails_with("adds the method java.lang.String advice(int)");
    redefine("unsound.class").fails_with("nothing was changed: Dose: java.lang.VerifyError");
    redefine("two/Dose.class short.class").fails_with("file 2 of 2 cannot be used: Truncated class file");
    redefine("two/Dose.class Dose.class").fails_with("two of the files are for Dose");
    redefine("two/Dose.java").fails_with("two/Dose.java is not a class file");
    redefine("absent.class").fails_with("cannot read absent.class");
    redefine("Subject.class").fails_with("no class Subject is loaded");
    sandbox.vmd("class redefine ward two/Dose.class").fails_with("several loaders have a Dose");
    sandbox.vmd("class get ward Dose --loader platform -o x").fails_with("is not from the loader platform");
    sandbox.vmd("class get ward Patient --source").env("PATH", "/nowhere").fails_with("needs procyon on PATH");
    let listed = |pattern: &str| -> Vec<Value> {
        serde_json::from_str(&sandbox.vmd(&format!("class ls ward {pattern} --json")).succeeds()).unwrap()
    };
    assert!(listed("").iter().all(|class| class["redefinitions"] == 0));

    let _watching = observer(&sandbox, "watch ward Dose.advice", "advice");
    redefine("two/Dose.class").succeeds();
    assert_eq!(sandbox.output_with("ward", "take two\n"), "take one\ntake two\n");
    until("the watch to follow", || sandbox.read("advice").contains("returned \"take two\"").then_some(()));
    let [annex, app] = &listed("Dos*")[..] else { panic!() };
    assert!(annex["loader"].as_str().unwrap().starts_with("'annex' @") && annex["redefinitions"] == 0, "{annex}");
    assert!(app["loader"] == "app" && app["redefinitions"] == 1, "{app}");
    assert!(app["origin"].as_str().unwrap().starts_with("file:/tmp/vmd%20t"), "{app}");

    // With no daemon to ask.
    let mut alone = sandbox.vmd(&format!("class ls {} *lang.Object", sandbox.service("ward")["pid"]));
    let table = alone.env("VMD_STATE_DIR", sandbox.path("unused")).succeeds();
    assert_eq!(
        table,
        "CLASS             LOADER     REDEFINED  ORIGIN\njava.lang.Object  bootstrap  0          jrt:/java.base\n"
    );
}

#[test]
fn hotspot_lists_its_classes_and_says_that_it_can_do_no_more() {
    let sandbox = Sandbox::serving("");
    start_patient(&sandbox, "hotspot");
    let table = sandbox.vmd("class ls ward Dose").succeeds();
    assert_eq!(
        table,
        "CLASS  LOADER   REDEFINED  ORIGIN\nDose   'annex'  -          -\nDose   app      -          -\n"
    );
    assert!(sandbox.vmd("class ls ward *lang.Object").succeeds().contains("java.lang.Object  bootstrap"));
    for line in [
        "class get ward Dose -o x",
        "class redefine ward Dose.class",
        "trace ward Dose.advice",
        "watch ward Dose.advice",
    ] {
        sandbox.vmd(line).fails_with("runs HotSpot, and only vmd-java can");
    }
}

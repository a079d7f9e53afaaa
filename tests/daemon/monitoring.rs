//! Metrics, history, health, reflection and clients in other languages.

use std::fs::{self, File};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::sandbox::{PROJECT, Run, Sandbox, signal, until};

fn curl(sandbox: &Sandbox, options: &str, url: &str) -> Command {
    let mut command = sandbox.command("curl");
    command.args(["--silent", "--noproxy", "*"]).args(options.split_whitespace()).arg(url);
    command
}

#[track_caller]
fn figure(page: &str, name: &str, labels: &[&str]) -> f64 {
    let is_it = |line: &&str| line.starts_with(&format!("{name}{{")) && labels.iter().all(|label| line.contains(label));
    page.lines()
        .find(is_it)
        .unwrap_or_else(|| panic!("no {name} {labels:?}"))
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn metrics_match_the_management_beans_and_pass_promtool() {
    let sandbox = Sandbox::serving("--http 127.0.0.1:0");
    let token = sandbox.token("--role monitor");
    let url = format!("http://{}/metrics", sandbox.logged("serving metrics on "));
    assert_eq!(curl(&sandbox, "-o /dev/null -w %{http_code}", &url).succeeds(), "401");
    assert_eq!(curl(&sandbox, "-o /dev/null -w %{http_code} --oauth2-bearer wrong", &url).succeeds(), "401");

    // These VMs are not hosted, and their jar's name needs escaping.
    let jar = "a\"b\\c.jar";
    sandbox.command("jar").args(["cfe", jar, "Subject", "Subject.class"]).succeeds();
    let collectors = ["Serial", "Parallel", "G1", "Z"];
    let vms = collectors.map(|collector| {
        let options =
            [&format!("-XX:+Use{collector}GC"), "-Xmx64m", "-Dpassword=hunter2", "-jar", jar, "beans", "hunter2"];
        sandbox.background(sandbox.command("java").args(options), collector)
    });
    sandbox.start("hosted", "idle");
    for collector in collectors {
        until(collector, || sandbox.read(collector).contains("ready").then_some(()));
    }
    let page = curl(&sandbox, &format!("--fail --oauth2-bearer {token}"), &url).succeeds();
    fs::write(sandbox.path("page"), &page).unwrap();
    sandbox.command("promtool").args(["check", "metrics"]).stdin(File::open(sandbox.path("page")).unwrap()).succeeds();
    assert!(!page.contains("hunter2") && page.contains(r#"main="a\"b\\c.jar""#), "{page}");
    assert_eq!(figure(&page, "vmd_service_up", &["service=\"hosted\""]), 1.0);
    assert!(figure(&page, "jvm_threads_current", &["service=\"hosted\""]) >= 1.0);
    for (vm, collector) in vms.iter().zip(collectors) {
        let (pid, beans) = (format!("pid=\"{}\"", vm.0.id()), sandbox.read(collector));
        assert!(beans.lines().count() > 4, "{beans}");
        for line in beans.lines().filter(|&line| line != "ready") {
            let [name, label, value] = line.split('|').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let found = figure(&page, name, &[&pid, label]);
            assert!(value.is_empty() || value.parse() == Ok(found), "{collector}: {line} is {found}");
        }
    }
}

#[test]
fn prometheus_scrapes_over_tls_and_answers_every_dashboard_query() {
    // Any address but loopback gets TLS. A daemon that is told 0.0.0.0 is reached here on loopback all the same.
    let sandbox = Sandbox::serving("--http 0.0.0.0:0");
    let target = sandbox.logged("serving metrics on ").replace("0.0.0.0", "127.0.0.1");
    fs::write(sandbox.path("token"), sandbox.token("--role monitor")).unwrap();
    assert!(!curl(&sandbox, "--fail", &format!("http://{target}/metrics")).status().unwrap().success());
    sandbox.start_ready("web", "churn");
    let config = format!(
        "scrape_configs: [{{job_name: vmd, scheme: https, scrape_interval: 1s, tls_config: {{ca_file: state/ca.pem}}, \
         authorization: {{credentials_file: token}}, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    fs::write(sandbox.path("prometheus.yml"), config).unwrap();
    let options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0"];
    let _prometheus = sandbox.background(sandbox.command("prometheus").args(options), "prometheus.log");
    let address = until("Prometheus", || {
        let log = sandbox.read("prometheus.log");
        Some(log.split_once("msg=\"Listening on\"")?.1.split_once("address=")?.1.split_once('\n')?.0.to_owned())
    });

    let dashboard: Value =
        serde_json::from_slice(&fs::read(format!("{PROJECT}/deploy/grafana.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<&str> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() >= 8);
    for query in queries {
        let query = query.replace("$instance", ".*").replace("$service", "web").replace("$__rate_interval", "1m");
        let mut ask = curl(&sandbox, "", &format!("http://{address}/api/v1/query"));
        ask.args(["--data-urlencode", &format!("query={query}")]);
        until(&query, || serde_json::from_str::<Value>(&ask.succeeds()).ok()?["data"]["result"].get(0).cloned());
    }
}

#[test]
fn history_outlasts_the_vm_and_the_daemon() {
    let mut sandbox = Sandbox::serving("");
    let pid = sandbox.start_ready("web", "churn");
    let collections = |sandbox: &Sandbox, vm: &str| -> Vec<u64> {
        let table = sandbox.tool(&format!("jstat -gcutil --since 10m {vm}")).succeeds();
        let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
        let column = rows[0].iter().position(|&name| name == "YGC").unwrap();
        rows[1..].iter().map(|row| row[column].parse().unwrap()).collect()
    };
    until("three recorded samples", || (collections(&sandbox, "web").len() > 3).then_some(()));
    signal(pid, Signal::SIGKILL);
    sandbox.wait("web");
    sandbox.kill_daemon();
    sandbox.serve("");
    let recorded = collections(&sandbox, "web");
    assert!(recorded.len() >= 3 && recorded.is_sorted() && recorded.first() < recorded.last(), "{recorded:?}");
    assert_eq!(collections(&sandbox, &pid.to_string()), recorded);
    sandbox.tool("jstat -gcutil web").fails_with("web is not running");
}

#[test]
fn python_clients_use_the_api_health_and_reflection() {
    let sandbox = Sandbox::serving("--listen 127.0.0.1:0");
    sandbox.command(format!("{PROJECT}/tests/daemon/generate-python")).arg("generated").succeeds();
    let token = sandbox.token("--role diagnose");
    let pid = sandbox.start_ready("web", "idle");
    let python = |script: &str| {
        let mut command = sandbox.command("python3");
        command.arg(format!("{PROJECT}/{script}")).env("PYTHONPATH", format!("generated:{PROJECT}/proto/examples"));
        command.env("VMD_ADDR", sandbox.address()).env("VMD_TOKEN", &token).env("VMD_CA", "state/ca.pem");
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("no_proxy", "127.0.0.1");
        command
    };
    let output = python("proto/examples/client.py").arg("web").succeeds();
    assert!(output.starts_with(&format!("web: STATE_RUNNING, pid {pid}\n")), "{output}");
    assert!(
        output.contains("collections: 0\n") && output.contains("main: TIMED_WAITING in java.lang.Thread.sleep"),
        "{output}"
    );
    python("proto/examples/client.py").arg("web").env("VMD_TOKEN", "wrong").fails_with("the token is wrong");
    let found = python("tests/daemon/discover.py").succeeds();
    assert!(
        found.contains("vmd.v1.Attach SERVING ListVms") && found.contains("vmd.v1.Services SERVING CreateService"),
        "{found}"
    );
}

#[test]
fn jps_lists_several_hosts_and_reports_a_dead_one() {
    let (first, second) = (Sandbox::serving(""), Sandbox::serving(""));
    let pid = first.start_ready("shop", "idle");
    let [one, two] = [&first, &second].map(|sandbox| format!("unix:{}", sandbox.logged("listening on unix:")));
    let dead = format!("unix:{}", first.path("nobody.sock").display());
    let output = first.tool("jps -q").args([&one, &dead, &two]).output().unwrap();
    let (listing, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let own: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix(&format!("{pid}@"))).collect();
    assert_eq!(own, [&one, &two]);
    assert!(output.status.code() == Some(1) && errors.lines().count() == 1 && errors.contains(&dead), "{errors}");

    let objects = first.tool("jps --json").args([&one, &two]).succeeds();
    let objects =
        objects.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|vm| vm["pid"] == pid);
    let services: Vec<_> = objects.map(|vm| (vm["host"].clone(), vm["service"].clone())).collect();
    assert_eq!(services, [(one.clone().into(), "shop".into()), (two.into(), Value::Null)]);
    assert!(first.tool("jps -q").arg(&one).succeeds().lines().any(|line| line == pid.to_string()));
}

//! The web console: its guards, `vmd console`, and the pages in a browser.

use std::fs;

use crate::sandbox::{PROJECT, Run, Sandbox};

/// The address of the page, and the token.
fn link(printed: &str) -> (&str, &str) {
    printed.trim().split_once("#token=").unwrap()
}

/// The body, then the status code.
fn fetch(sandbox: &Sandbox, url: &str, options: &[&str]) -> String {
    sandbox.command("curl").args(["--silent", "--noproxy", "*", "-w", "%{http_code}", url]).args(options).succeeds()
}

#[test]
fn calls_pass_the_gate_and_other_sites_are_refused() {
    let sandbox = Sandbox::serving("");
    let printed = sandbox.vmd("console --role monitor").succeeds();
    let (page, token) = link(&printed);
    assert_eq!(link(&sandbox.vmd("console").succeeds()).0, page, "the port that was opened stays");
    let bearer = format!("Authorization: Bearer {token}");
    let long = format!("{{\"name\": \"{}\"}}", "x".repeat(70_000));
    let (list, stop) = ("call/vmd.v1.Services/ListServices", "call/vmd.v1.Services/StopService");
    let stolen = format!("token={token}&service=web&name=x");
    let cases: [(&str, &[&str], &str, u16); 13] = [
        ("", &["-i"], "content-security-policy: default-src 'none'", 200),
        ("", &["-H", "Host: rebound.example"], "only to localhost", 403),
        ("", &["-H", "Sec-Fetch-Site: cross-site", "-H", "Sec-Fetch-Dest: iframe"], "other sites", 403),
        ("../state/tls/ca.key", &["--path-as-is"], "try /", 404),
        (list, &["-H", &bearer, "-d", "{}"], "{\"message\":{\"services\":[]}}\n{\"end\":true}\n", 200),
        (list, &["-d", "{}"], "needs a bearer token", 401),
        (list, &["-H", &bearer], "use POST", 405),
        (list, &["-H", &bearer, "-H", "Sec-Fetch-Site: same-site", "-d", "{}"], "other sites", 403),
        (list, &["-H", &bearer, "-d", "{"], "the request is wrong", 400),
        (stop, &["-H", &bearer, "-d", &long], "65536 bytes", 400),
        (stop, &["-H", &bearer, "-d", r#"{"name": "web"}"#], "needs the admin role", 403),
        ("download", &["-d", &stolen], "needs the diagnose role", 403),
        ("download", &["-d", "id=1"], "needs a bearer token", 401),
    ];
    for (path, options, text, status) in cases {
        let answer = fetch(&sandbox, &format!("{page}{path}"), options);
        assert!(answer.contains(text) && answer.ends_with(&status.to_string()), "/{path} for {text}: {answer}");
    }
    let audit = sandbox.read("state/audit/00000001.log");
    assert!(audit.contains(r#""call":"vmd.v1.Services/StopService","target":"web","outcome":"denied""#), "{audit}");
    assert!(!audit.contains(token) && sandbox.vmd("token list").succeeds().contains("vmd console"));
}

#[test]
fn a_remote_link_uses_tls_and_downloads_a_kept_dump() {
    let sandbox = Sandbox::serving("--listen 127.0.0.1:0 --http 0.0.0.0:0");
    let token = sandbox.token("--role diagnose");
    sandbox.remote(&token, "vmd console --role admin").fails_with("carries VMD_TOKEN as it is");
    let printed = sandbox.remote(&token, "vmd console").succeeds();
    let (page, carried) = link(&printed);
    assert!(page.starts_with("https://127.0.0.1:") && carried == token, "{printed}");

    sandbox.start("web", "leak");
    sandbox.wait("web");
    let listed = || serde_json::from_str::<serde_json::Value>(&sandbox.vmd("dumps ls --json").succeeds()).unwrap();
    let name = crate::sandbox::until("the dump", || Some(listed()[0]["name"].as_str()?.to_owned()));
    sandbox.vmd(&format!("dumps get web {name} -o expected")).succeeds();
    let form = format!("token={token}&service=web&name={name}");
    let options = ["--cacert", "state/ca.pem", "--http2", "-d", &form, "-o", "downloaded"];
    assert_eq!(fetch(&sandbox, &format!("{page}download"), &options), "200");
    assert!(fs::read(sandbox.path("downloaded")).unwrap() == fs::read(sandbox.path("expected")).unwrap());
}

#[test]
fn chromium_drives_the_console_and_jhat_on_both_engines() {
    let sandbox = Sandbox::new();
    sandbox.command("javac").args(["-d", ".", &format!("{PROJECT}/tests/browser/Store.java")]).succeeds();
    let mut node = sandbox.command("node");
    let output = node.arg(format!("{PROJECT}/tests/browser/pages.js")).env("VMD_BIN", &sandbox.bin).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

//! Who may do what.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use prost::Message;
use serde_json::Value;
use tonic::Code;
use vmd_proto::v1;

use crate::rpc;
use crate::sandbox::{Run, Sandbox, until};

const TCP: &str = "--listen 127.0.0.1:0";

/// Written out again here, so that a slip in the daemon's table cannot pass.
fn least_role(method: &str) -> usize {
    const MONITOR: &str = "ListVms StreamCounters GetService ListServices WaitService StreamEvents GetSession Check \
        Watch ServerReflectionInfo";
    const DIAGNOSE: &str = "GetFlags GetProperties GetHistogram GetThreadDump GetBusyThreads GetReport DumpHeap \
        ResumeHeapDump ReleaseHeapDump FindLeaks RecordProfile ListClasses GetClass StreamLogs ListKeptDumps ReadKeptDump";
    [MONITOR, DIAGNOSE].iter().position(|names| names.split_whitespace().any(|name| name == method)).unwrap_or(2)
}

#[test]
fn every_call_needs_a_token_and_its_role() {
    let sandbox = Sandbox::configured("limits.failed_logins = 1000", TCP);
    let tokens = ["monitor", "diagnose", "admin"].map(|role| sandbox.token(&format!("--role {role}")));
    let api = prost_types::FileDescriptorSet::decode(vmd_proto::FILE_DESCRIPTOR_SET).unwrap();
    let mut paths: Vec<String> = ["Check", "Watch"].map(|method| format!("grpc.health.v1.Health/{method}")).into();
    paths.extend(
        ["v1", "v1alpha"].map(|version| format!("grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")),
    );
    for service in api.file.iter().flat_map(|file| &file.service) {
        paths.extend(service.method.iter().map(|method| format!("vmd.v1.{}/{}", service.name(), method.name())));
    }
    assert!(paths.len() >= 29, "{paths:?}");
    rpc::block_on(async {
        let channel = rpc::connect(&sandbox).await;
        let code = async |token, path| {
            rpc::call::<()>(&channel, token, path, ()).await.map_or_else(|s| s.code(), |_| Code::Ok)
        };
        for path in &paths {
            assert_eq!(code(None, path).await, Code::Unauthenticated, "{path}");
            assert_eq!(code(Some("wrong"), path).await, Code::Unauthenticated, "{path}");
            for (role, token) in tokens.iter().enumerate() {
                // An empty request names no VM and no service, so one that is let through changes nothing.
                let expected: &[Code] = match role >= least_role(path.split_once('/').unwrap().1) {
                    true => &[Code::Ok, Code::InvalidArgument, Code::NotFound],
                    false => &[Code::PermissionDenied],
                };
                let found = code(Some(token), path).await;
                assert!(expected.contains(&found), "{path} with role {role}: {found:?}");
            }
        }
        assert_eq!(code(Some(&tokens[2]), "vmd.v1.Services/NotInTheTable").await, Code::Unimplemented);
    });
}

#[test]
fn tokens_are_hashed_expire_and_can_be_revoked() {
    let sandbox = Sandbox::serving(TCP);
    let (good, brief) = (sandbox.token("--label ci"), sandbox.token("--role monitor --expires 1ms"));
    let listed: Value = serde_json::from_str(&sandbox.vmd("token list --json").succeeds()).unwrap();
    assert!(listed[0]["role"] == "admin" && listed[0]["label"] == "ci" && listed[1]["expired"] == true, "{listed}");
    let id = listed[0]["id"].as_str().unwrap();
    let random_part = good.rsplit('_').next().unwrap();
    let stored = sandbox.read(&format!("state/tokens/{id}.json"));
    assert!(stored.contains("sha256") && !stored.contains(random_part), "{stored}");

    sandbox.remote(&good, "vmd ls").succeeds();
    sandbox.remote(&brief, "vmd ls").fails_with("the token has expired");
    sandbox.remote(&format!("{good}0"), "vmd ls").fails_with("the token is wrong");
    sandbox.remote(&good, "vmd ls").env_remove("VMD_TOKEN").fails_with("VMD_TOKEN");

    sandbox.start("job", "exit 0");
    let mut stream = sandbox.background(&mut sandbox.remote(&good, "vmd events --since 1h"), "events");
    until("an event", || sandbox.read("events").contains("job  started").then_some(()));
    sandbox.vmd(&format!("token revoke {id}")).succeeds();
    assert!(!stream.0.wait().unwrap().success());
    assert!(sandbox.read("events").ends_with("vmd: the token has expired or been revoked\n"));
    sandbox.remote(&good, "vmd ls").fails_with("revoked");
    sandbox.vmd(&format!("token revoke {id}")).fails_with("no such token");
}

#[test]
fn secrets_reach_neither_the_monitor_role_nor_the_audit_log() {
    let sandbox = Sandbox::serving(TCP);
    let (admin, monitor) = (sandbox.token(""), sandbox.token("--role monitor"));
    let start = "vmd start bank --engine hotspot --env KEY=hunter2 -- -Dpassword=hunter2 -cp";
    sandbox.remote(&admin, start).arg(sandbox.path("")).args(["Subject", "idle", "hunter2"]).succeeds();
    sandbox.output_with("bank", "ready");
    sandbox.remote(&monitor, "vmd stop bank").fails_with("StopService needs the admin role; this token has monitor");
    rpc::block_on(async {
        let channel = rpc::connect(&sandbox).await;
        for (token, sees) in [(&admin, true), (&monitor, false)] {
            let counters = v1::StreamCountersRequest { vm: "bank".into(), ..Default::default() };
            let vms = v1::ListVmsRequest { matching: "bank".into(), ..Default::default() };
            let counters: v1::CounterSample =
                rpc::first(&channel, token, "vmd.v1.Attach/StreamCounters", counters).await.unwrap();
            let vms: v1::ListVmsResponse = rpc::first(&channel, token, "vmd.v1.Attach/ListVms", vms).await.unwrap();
            let services: v1::ListServicesResponse =
                rpc::first(&channel, token, "vmd.v1.Services/ListServices", ()).await.unwrap();
            for answer in [format!("{counters:?}"), format!("{vms:?}"), format!("{services:?}")] {
                assert_eq!(answer.contains("hunter2"), sees, "{answer}");
            }
        }
        let command = v1::RunCommandRequest { vm: "bank".into(), command: "VM.set_flag HeapDumpPath hunter2".into() };
        rpc::first::<()>(&channel, &admin, "vmd.v1.Attach/RunCommand", command).await.unwrap();
    });
    sandbox.remote("hunter2", "vmd ls").fails_with("wrong");

    let audit = sandbox.read("state/audit/00000001.log");
    let lines: Vec<Value> = audit.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let who = |token: &str| format!("token {}", token.split('_').nth(1).unwrap());
    for (who, call, target, outcome) in [
        (who(&admin), "vmd.v1.Services/CreateService", Some("bank"), "allowed"),
        (who(&monitor), "vmd.v1.Services/StopService", Some("bank"), "denied"),
        (who(&admin), "vmd.v1.Attach/RunCommand", Some("bank VM.set_flag"), "allowed"),
        ("unknown".into(), "vmd.v1.Services/ListServices", None, "unauthenticated"),
    ] {
        let is_it = |line: &Value| {
            line["who"] == who
                && line["call"] == call
                && line["target"].as_str() == target
                && line["outcome"] == outcome
        };
        assert!(lines.iter().any(is_it), "no {call} in {audit}");
    }
    let logs = audit + &sandbox.read("daemon.log");
    assert!(["hunter2", &admin, &monitor].iter().all(|secret| !logs.contains(secret)), "{logs}");
}

#[test]
fn the_daemons_own_authority_lasts_across_restarts() {
    let mut sandbox = Sandbox::serving(TCP);
    let (token, authority) = (sandbox.token(""), sandbox.read("state/ca.pem"));
    sandbox.kill_daemon();
    sandbox.serve("--listen localhost:0");
    assert_eq!(sandbox.read("state/ca.pem"), authority);
    assert_eq!(sandbox.path("state/tls/ca.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.remote(&token, "vmd ls").succeeds();
    sandbox.remote(&token, "vmd ls").env("VMD_ADDR", sandbox.address().replace("127.0.0.1", "localhost")).succeeds();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let check = [
        "s_client",
        "-verify_return_error",
        "-x509_strict",
        "-CAfile",
        "state/ca.pem",
        "-verify_hostname",
        host.trim(),
    ];
    sandbox.command("openssl").args(check).args(["-connect", &sandbox.address()]).succeeds();
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart() {
    let mut sandbox = Sandbox::new();
    for name in ["old", "new"] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        sandbox.command("openssl").args(request.split_whitespace()).succeeds();
    }
    sandbox
        .vmd(&format!("serve {TCP} --tls-cert old.pem --tls-key new.key"))
        .fails_with("cannot use old.pem with new.key");
    let root = sandbox.path("");
    let install = |from: &str, to: &str| fs::copy(root.join(from), root.join(to)).unwrap();
    install("old.pem", "cert");
    install("old.key", "key");
    sandbox.serve(&format!("{TCP} --tls-cert cert --tls-key key"));
    let token = sandbox.token("");
    let trusting = |name: &str| {
        let mut command = sandbox.remote(&token, "vmd ls");
        command.env("VMD_CA", name);
        command
    };
    trusting("new.pem").fails_with("certificate");
    install("new.pem", "cert");
    trusting("old.pem").succeeds();
    install("new.key", "key");
    trusting("new.pem").succeeds();
}

mod needs_root {
    use super::*;
    use crate::sandbox::proc_status;

    const GROUP: u32 = 64_100;
    /// `nobody`: HotSpot publishes no counters for a user who has no name.
    const MEMBER: u32 = 65_534;
    const OTHER_MEMBER: u32 = 64_102;

    fn ids(pid: &str, field: &str) -> Vec<u32> {
        let ids = proc_status(pid.trim().parse().unwrap(), field).unwrap();
        ids.split_whitespace().map(|id| id.parse().unwrap()).collect()
    }

    #[test]
    fn the_socket_admits_only_its_owner_whatever_its_mode() {
        let sandbox = Sandbox::serving("");
        sandbox.as_user(MEMBER, GROUP, "vmd ls").fails_with("Permission denied");
        fs::set_permissions(sandbox.path("state/vmd.sock"), fs::Permissions::from_mode(0o666)).unwrap();
        sandbox.as_user(MEMBER, GROUP, "vmd ls").fails_with("admits only its owner and root");
    }

    #[test]
    fn a_member_of_the_group_borrows_no_rights() {
        let sandbox = Sandbox::serving(&format!("--socket-group {GROUP}"));
        let member = |line: &str| sandbox.as_user(MEMBER, GROUP, line);
        let start = |options| member(&format!("vmd {}", sandbox.start_line(options, "idle")));
        let roots = sandbox.start("roots", "idle");
        let own = start("own").succeeds();
        assert_eq!(
            [ids(&own, "Uid"), ids(&own, "Gid"), ids(&own, "Groups")],
            [vec![MEMBER; 4], vec![GROUP; 4], vec![GROUP]]
        );

        start("up --user root").fails_with("can run only as");
        start("in --dir state/tokens").fails_with("Permission denied");
        start("more --max-open-files 99999999999").fails_with("only the daemon's operator");
        sandbox.as_user(MEMBER, MEMBER, "vmd ls").fails_with("Permission denied");
        assert_eq!(sandbox.as_user(OTHER_MEMBER, GROUP, "vmd ls --json").succeeds(), "[]\n");
        for verb in ["logs", "wait", "stop", "restart", "rm", "dumps ls"] {
            member(&format!("vmd {verb} roots")).fails_with("no service named roots");
        }
        let seen = member("jps -q").succeeds();
        assert!(seen.contains(&own) && !seen.lines().any(|pid| pid == roots.to_string()), "{seen}");
        assert!(member("jstack own").succeeds().contains("Subject.main"));
        member(&format!("jstack {roots}")).fails_with("root");
        let _events = sandbox.background(&mut member("vmd events --since 1h"), "events");
        until("an event", || sandbox.read("events").contains("own  started").then_some(()));
        assert!(!sandbox.read("events").contains("roots"));
        member("vmd rm -f own").succeeds();
    }

    #[test]
    fn a_token_starts_services_as_the_service_user() {
        let sandbox = Sandbox::serving(&format!("{TCP} --service-user {MEMBER}"));
        let token = sandbox.token("");
        let start = "vmd start remote --engine hotspot -- -cp";
        let pid = sandbox.remote(&token, start).arg(sandbox.path("")).args(["Subject", "idle"]).succeeds();
        assert_eq!(ids(&pid, "Uid"), [MEMBER; 4]);
        assert_eq!(
            fs::read_link(format!("/proc/{}/cwd", pid.trim())).unwrap(),
            sandbox.path("state/services/remote/work")
        );
        sandbox.remote(&token, "vmd start up --user root -- A").fails_with("can run only as");
        assert_eq!(
            ids(&sandbox.start(&format!("local --user {OTHER_MEMBER}"), "idle").to_string(), "Uid"),
            [OTHER_MEMBER; 4]
        );
    }
}

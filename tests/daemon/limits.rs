//! The stated limits, and clients or VMs that stall.

use std::time::Duration;

use nix::sys::signal::Signal;
use tonic::{Code, Status};
use vmd_proto::v1;

use crate::rpc;
use crate::sandbox::{Run, Sandbox, signal, until};

const TCP: &str = "--listen 127.0.0.1:0";
const EVENTS: &str = "vmd.v1.Services/StreamEvents";
const LIST: &str = "vmd.v1.Services/ListServices";

#[track_caller]
fn assert_exhausted<T>(outcome: Result<T, Status>, reason: &str) {
    let status = outcome.err().expect("the call was let through");
    assert!(status.code() == Code::ResourceExhausted && status.message().contains(reason), "{status:?}");
}

#[test]
fn each_limit_refuses_with_its_number() {
    let sandbox = Sandbox::configured("[limits]\nconnections = 2\nstreams = 3\nfailed_logins = 2\nservices = 1", TCP);
    let (token, other) = (sandbox.token(""), sandbox.token(""));
    sandbox.start("only", "exit 0");
    sandbox.vmd(&sandbox.start_line("second", "idle")).fails_with("limit of 1 services");
    rpc::block_on(async {
        let channel = rpc::connect(&sandbox).await;
        let huge = v1::GetServiceRequest { name: "x".repeat(1 << 20) };
        assert_exhausted(rpc::first::<()>(&channel, &token, "vmd.v1.Services/GetService", huge).await, "1048576 bytes");

        for _ in 0..2 {
            assert_eq!(rpc::first::<()>(&channel, "wrong", LIST, ()).await.unwrap_err().code(), Code::Unauthenticated);
        }
        assert_exhausted(rpc::first::<()>(&channel, "wrong", LIST, ()).await, "2 wrong tokens a minute");

        let mut streams = Vec::new();
        for _ in 0..3 {
            streams.push(rpc::call::<()>(&channel, Some(&token), EVENTS, ()).await.unwrap());
        }
        assert_exhausted(rpc::first::<()>(&channel, &token, LIST, ()).await, "limit of 3 calls");
        let second = rpc::connect(&sandbox).await;
        rpc::first::<()>(&second, &other, LIST, ()).await.unwrap();
        sandbox.remote(&other, "vmd ls").fails_with("limit of 2 connections");
        sandbox.vmd("ls").succeeds();

        drop((streams, second));
        until("room again", || sandbox.remote(&token, "vmd ls").output().unwrap().status.success().then_some(()));
    });
}

#[test]
fn a_stuck_vm_and_a_client_that_stops_reading_hold_up_nobody() {
    let sandbox = Sandbox::serving(TCP);
    let token = sandbox.token("");
    let stuck = sandbox.start_ready("stuck --stop-timeout 100ms", "idle");
    sandbox.start_ready("heavy", "hold 20");
    rpc::block_on(async {
        let channel = rpc::connect(&sandbox).await;
        let threads = async |channel, vm: &str| {
            let request = v1::GetThreadDumpRequest { vm: vm.into(), ..Default::default() };
            rpc::first::<v1::GetThreadDumpResponse>(channel, &token, "vmd.v1.Attach/GetThreadDump", request).await
        };
        threads(&channel, "stuck").await.unwrap();
        signal(stuck, Signal::SIGSTOP);
        let stalled = rpc::connect(&sandbox).await;
        let dump = v1::DumpHeapRequest { vm: "heavy".into(), ..Default::default() };
        let _unread = rpc::call::<()>(&stalled, Some(&token), "vmd.v1.Attach/DumpHeap", dump).await.unwrap();
        let others = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            assert!(!threads(&channel, "heavy").await.unwrap().threads.is_empty());
            assert_eq!(sandbox.services().len(), 2);
            sandbox.vmd("stop stuck").succeeds();
        };
        let (of_stuck, ()) = tokio::join!(threads(&channel, "stuck"), others);
        assert!(of_stuck.is_err());
    });
}

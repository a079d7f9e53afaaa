//! The one table that says which role each call needs. A call that is not in it is refused.

use prost::Message;

use super::Role::{self, Admin, Diagnose, Monitor};

/// What the audit log takes from a call's request. Never more, since the rest may be secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Noted {
    Nothing,
    /// The first field, which names a service or a VM.
    Target,
    /// That, and the first word of the second field: the name of a flag, command, dump, class or method.
    TargetAndWord,
}

use Noted::{Nothing, Target, TargetAndWord};

const RULES: &[(&str, Role, Noted)] = &[
    ("/grpc.health.v1.Health/Check", Monitor, Nothing),
    ("/grpc.health.v1.Health/Watch", Monitor, Nothing),
    ("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Monitor, Nothing),
    ("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Monitor, Nothing),
    ("/vmd.v1.Attach/ListVms", Monitor, Nothing),
    ("/vmd.v1.Attach/StreamCounters", Monitor, Target),
    ("/vmd.v1.Attach/GetFlags", Diagnose, Target),
    ("/vmd.v1.Attach/GetProperties", Diagnose, Target),
    ("/vmd.v1.Attach/GetHistogram", Diagnose, Target),
    ("/vmd.v1.Attach/GetThreadDump", Diagnose, Target),
    ("/vmd.v1.Attach/GetBusyThreads", Diagnose, Target),
    ("/vmd.v1.Attach/RecordProfile", Diagnose, Target),
    ("/vmd.v1.Attach/GetReport", Diagnose, Target),
    ("/vmd.v1.Attach/DumpHeap", Diagnose, Target),
    ("/vmd.v1.Attach/ResumeHeapDump", Diagnose, Nothing),
    ("/vmd.v1.Attach/ReleaseHeapDump", Diagnose, Nothing),
    ("/vmd.v1.Attach/FindLeaks", Diagnose, Target),
    ("/vmd.v1.Attach/ListClasses", Diagnose, Target),
    ("/vmd.v1.Attach/GetClass", Diagnose, TargetAndWord),
    ("/vmd.v1.Attach/RedefineClasses", Admin, Target),
    ("/vmd.v1.Attach/TraceCalls", Admin, TargetAndWord),
    ("/vmd.v1.Attach/WatchCalls", Admin, TargetAndWord),
    ("/vmd.v1.Attach/SetFlag", Admin, TargetAndWord),
    ("/vmd.v1.Attach/RunCommand", Admin, TargetAndWord),
    ("/vmd.v1.Console/GetSession", Monitor, Nothing),
    ("/vmd.v1.Console/OpenHttpPort", Admin, Nothing),
    ("/vmd.v1.Services/GetService", Monitor, Target),
    ("/vmd.v1.Services/ListServices", Monitor, Nothing),
    ("/vmd.v1.Services/WaitService", Monitor, Target),
    ("/vmd.v1.Services/StreamEvents", Monitor, Target),
    ("/vmd.v1.Services/StreamLogs", Diagnose, Target),
    ("/vmd.v1.Services/ListKeptDumps", Diagnose, Target),
    ("/vmd.v1.Services/ReadKeptDump", Diagnose, TargetAndWord),
    ("/vmd.v1.Services/CreateService", Admin, Target),
    ("/vmd.v1.Services/StopService", Admin, Target),
    ("/vmd.v1.Services/RestartService", Admin, Target),
    ("/vmd.v1.Services/DeleteService", Admin, Target),
    ("/vmd.v1.Services/DeleteKeptDump", Admin, TargetAndWord),
];

pub fn rule(path: &str) -> Option<(Role, Noted)> {
    RULES.iter().find(|(call, ..)| *call == path).map(|&(_, role, noted)| (role, noted))
}

/// The calls of this API that a role may make, such as `vmd.v1.Attach/ListVms`.
pub fn calls_of(role: Role) -> impl Iterator<Item = &'static str> {
    let allowed = RULES.iter().filter(move |(call, needed, _)| call.starts_with("/vmd.") && *needed <= role);
    allowed.map(|(call, ..)| &call[1..])
}

#[derive(Message)]
struct FirstField {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Message)]
struct SecondField {
    #[prost(string, tag = "2")]
    text: String,
}

impl Noted {
    /// `body` is a whole request: gRPC's five-byte prefix, then the message.
    pub fn extract(self, body: &[u8]) -> Option<String> {
        let length = u32::from_be_bytes(body.get(1..5)?.try_into().ok()?);
        let message = body.get(5..)?.get(..length as usize).filter(|_| self != Nothing)?;
        let mut noted = FirstField::decode(message).ok()?.text;
        if self == TargetAndWord {
            let second = SecondField::decode(message).ok()?.text;
            // A VM runs each line as a command, so none may hide behind the first.
            for line in second.lines() {
                noted.push(' ');
                noted.extend(line.trim_start().chars().take_while(|&c| c.is_alphanumeric() || "._-$".contains(c)));
            }
        }
        Some(noted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_of_the_api_has_a_rule() {
        let api = prost_types::FileDescriptorSet::decode(vmd_proto::FILE_DESCRIPTOR_SET).unwrap();
        for service in api.file.iter().flat_map(|file| &file.service) {
            for method in &service.method {
                let path = format!("/vmd.v1.{}/{}", service.name(), method.name());
                assert!(rule(&path).is_some(), "{path} has no rule, so nobody can call it");
            }
        }
    }
}

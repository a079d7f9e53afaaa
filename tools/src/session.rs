//! Reaches the attach service, in a daemon or in this process.

use std::path::Path;
use std::sync::Arc;

use tower::ServiceExt;
use vmd_attach::{AttachService, DumpLimits, MAX_REPLY_BYTES, NoServices};
use vmd_proto::v1::attach_client::AttachClient;
use vmd_proto::v1::{ListVmsRequest, Vm};

use crate::cli::{self, Failure, Result};
use crate::client::{self, Address, Connection, VmId};

#[derive(Clone)]
pub(crate) struct Session {
    pub client: AttachClient<Connection>,
    pub over_tcp: bool,
    pub crosses_network: bool,
}

/// Where on this machine a dump is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub directory: &'a Path,
    /// A file there that the dump may simply replace.
    pub replaceable: Option<&'a Path>,
}

impl Session {
    pub async fn open(address: Option<&Address>) -> Result<Self> {
        Self::open_for_dump(address, None).await
    }

    /// With no daemon, a VM that has no room in the usual places may spool its dump in the destination's directory.
    pub async fn open_for_dump(address: Option<&Address>, destination: Option<Destination<'_>>) -> Result<Self> {
        let address = if address.is_some() { address.cloned() } else { Address::from_env()? };
        let connection = client::connect_default(address.as_ref()).await?.unwrap_or_else(|| in_process(destination));
        // A reply holds the VM's text and, about twice more, what was parsed from it.
        let client = AttachClient::new(connection).max_decoding_message_size(4 * MAX_REPLY_BYTES);
        let crosses_network = address.as_ref().is_some_and(Address::crosses_network);
        Ok(Self { client, over_tcp: matches!(address, Some(Address::Tcp { .. })), crosses_network })
    }

    pub async fn list(&mut self, all: bool, matching: &str) -> Result<Vec<Vm>> {
        Ok(self.client.list_vms(ListVmsRequest { all, matching: matching.to_owned() }).await?.into_inner().vms)
    }

    /// The pids that a VMID names. As in the JDK, 0 names every JVM.
    pub async fn pids(&mut self, id: &VmId) -> Result<Vec<u32>> {
        let vms = match id.vm.parse() {
            Ok(0) => self.list(false, "").await?.into_iter().filter(|vm| vm.attachable).collect(),
            Ok(pid) => return Ok(vec![pid]),
            Err(_) => self.list(true, &id.vm).await?,
        };
        if vms.is_empty() {
            return Err(vmd_attach::Error::NoMatch(id.vm.clone()).into());
        }
        Ok(vms.iter().map(|vm| vm.pid).collect())
    }
}

/// The attach service of the daemon at `address`, of the default one, or else of this process. An error is one line.
pub async fn attach_client(address: Option<&Address>) -> std::result::Result<AttachClient<Connection>, String> {
    Session::open(address).await.map(|session| session.client).map_err(Failure::into_message)
}

fn in_process(destination: Option<Destination<'_>>) -> Connection {
    let service =
        AttachService::new(Arc::new(NoServices), DumpLimits { quota_bytes: u64::MAX, ..DumpLimits::default() });
    let last_resort = destination.map(|destination| destination.directory.to_owned());
    let directories = service.spool_directories().iter().cloned().chain(last_resort).collect();
    let replaceable = destination.and_then(|destination| destination.replaceable.map(Path::to_owned));
    let server = service.with_spool_directories(directories).with_destination(replaceable).into_server();
    Connection::new(ServiceExt::<http::Request<tonic::body::Body>>::map_err(server, |never| match never {}))
}

/// Runs `action` on each JVM that `vmid` names. Where there are several, `heading` puts `Pid:N` before each.
pub(crate) async fn for_each_vm(
    vmid: &str,
    heading: bool,
    action: impl AsyncFn(&mut Session, u32) -> Result,
) -> Result {
    let id: VmId = vmid.parse()?;
    let mut session = Session::open(id.address.as_ref()).await?;
    let pids = session.pids(&id).await?;
    let mut outcome = Ok(());
    for pid in &pids {
        if heading && pids.len() > 1 {
            cli::print(format!("Pid:{pid}\n"))?;
        }
        carry_on(action(&mut session, *pid).await, &mut outcome)?;
    }
    outcome
}

/// Reports the failure of one VM or host among several, and notes it in `outcome`.
pub(crate) fn carry_on(result: Result, outcome: &mut Result) -> Result {
    let Err(Failure::Message(message)) = result else { return result };
    cli::report(&message);
    *outcome = Err(Failure::Reported);
    Ok(())
}

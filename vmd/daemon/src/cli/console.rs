//! `vmd console`, which prints a link that logs in.

use std::env;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use vmd_proto::v1::console_client::ConsoleClient;
use vmd_proto::v1::{GetSessionRequest, OpenHttpPortRequest};
use vmd_tools::client::{Address, default_state_dir};

use super::{daemon, tokens};
use crate::access::Role;
use crate::store::{StateDir, lock};
use crate::units::Span;

const DEFAULT_LIFE: Span = Span(std::time::Duration::from_secs(12 * 3600));

#[derive(clap::Args)]
pub struct Command {
    /// What the link's holder may do [default: admin]
    #[arg(long, value_enum)]
    role: Option<Role>,
    /// How long the link is good for [default: 12h]
    #[arg(long, value_name = "DURATION")]
    expires: Option<Span>,
    /// The daemon's state directory, if VMD_ADDR names a socket that is not in the usual one
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let remote_host = match Address::from_env()? {
            Some(Address::Tcp { host, .. }) => Some(host),
            Some(Address::Unix(_)) | None => None,
        };
        ensure!(
            remote_host.is_none() || (self.role.is_none() && self.expires.is_none() && self.state_dir.is_none()),
            "a link to a remote daemon carries VMD_TOKEN as it is; tokens are made on the daemon's host"
        );
        let mut client = ConsoleClient::new(daemon::reach_or_start().await?);
        let session = client.get_session(GetSessionRequest {}).await?.into_inner();
        let port = match session.http_port {
            Some(port) => port,
            None => client.open_http_port(OpenHttpPortRequest {}).await?.into_inner(),
        };
        let secret = match remote_host {
            Some(_) => env::var("VMD_TOKEN")?.trim().to_owned(),
            None => self.new_token()?,
        };
        let host = match remote_host {
            // This name is known to reach the host, and to be in its certificate.
            Some(host) if port.tls => host,
            Some(host) => {
                let tunnel = format!("ssh -L {0}:{1}:{0} {host}", port.port, port.host);
                eprintln!("vmd: the console is on that host's loopback; reach it with `{tunnel}`");
                port.host
            }
            None => port.host,
        };
        let scheme = if port.tls { "https" } else { "http" };
        // A browser sends the fragment to no server and no proxy.
        Ok(writeln!(stdout(), "{scheme}://{host}:{}/#token={secret}", port.port)?)
    }

    fn new_token(self) -> Result<String> {
        let path = self.state_dir.map_or_else(default_state_dir, Ok)?;
        let state = path.exists().then(|| StateDir::open(&path)).transpose().context("cannot make a token")?;
        // A token in any other directory would look good and admit nobody.
        let state = state
            .filter(|state| lock::is_held(&state.daemon_lock()))
            .with_context(|| format!("no daemon uses {}; name its state directory with --state-dir", path.display()))?;
        let (role, life) = (self.role.unwrap_or(Role::Admin), self.expires.unwrap_or(DEFAULT_LIFE));
        tokens::create(&state, role, Some("vmd console".into()), Some(life))
    }
}

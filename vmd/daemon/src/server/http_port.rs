//! The one port of the console and the metrics: that of `--http`, or one that is opened on request.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, anyhow};
use tokio::sync::mpsc;
use vmd_proto::v1;

use super::listen::Listener;

/// Tried first, so that bookmarks outlast the daemon.
const USUAL_PORT: u16 = 7879;

pub struct HttpPort {
    current: Mutex<Option<v1::HttpPort>>,
    /// Leads to whoever accepts connections.
    opened: mpsc::UnboundedSender<Listener>,
}

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// `written` is the host as the operator wrote it, which is the name that a certificate has.
pub(super) fn describe(listener: &Listener, written: &str) -> Option<v1::HttpPort> {
    let Listener::Tcp(socket, tls) = listener else { return None };
    let address = socket.local_addr().ok()?;
    let host = match address {
        _ if address.ip().is_unspecified() => host_name(),
        _ if tls.is_some() => written.to_owned(),
        SocketAddr::V4(address) => address.ip().to_string(),
        SocketAddr::V6(address) => format!("[{}]", address.ip()),
    };
    Some(v1::HttpPort { host, port: address.port().into(), tls: tls.is_some() })
}

impl HttpPort {
    pub(super) fn new(configured: Option<v1::HttpPort>) -> (Self, mpsc::UnboundedReceiver<Listener>) {
        let (opened, listeners) = mpsc::unbounded_channel();
        (Self { current: Mutex::new(configured), opened }, listeners)
    }

    pub fn get(&self) -> Option<v1::HttpPort> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the port that is open already, if there is one.
    pub fn open(&self) -> Result<v1::HttpPort> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.is_none() {
            let bind = |port| Listener::tcp((Ipv4Addr::LOCALHOST, port).into(), None);
            let listener = bind(USUAL_PORT).or_else(|_| bind(0))?;
            let port = describe(&listener, "");
            self.opened.send(listener).map_err(|_| anyhow!("the daemon is ending"))?;
            *current = port;
        }
        current.clone().ok_or_else(|| anyhow!("the new port has no address"))
    }
}

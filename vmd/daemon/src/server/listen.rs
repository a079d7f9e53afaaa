//! The sockets that the daemon listens on.

use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use anyhow::{Context, Result, ensure};
use nix::unistd::Gid;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixSocket};
use tokio_rustls::TlsAcceptor;
use vmd_tools::client::Address;

use super::tls::Tls;
use crate::access::Peer;
use crate::service::Account;

const BACKLOG: u32 = 1024;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Accepted {
    pub stream: Box<dyn Stream>,
    pub peer: Peer,
    /// The handshake that is still to be done.
    pub tls: Option<TlsAcceptor>,
}

pub enum Listener {
    Unix(UnixListener, PathBuf),
    Tcp(TcpListener, Option<Arc<Tls>>),
}

/// A name with several addresses means the first one of IPv4, if it has any.
pub async fn resolve(address: &Address) -> Result<SocketAddr> {
    let found = tokio::net::lookup_host(address.to_string()).await;
    let found = found.with_context(|| format!("cannot listen on {address}"))?.min_by_key(SocketAddr::is_ipv6);
    found.with_context(|| format!("{address} has no address"))
}

impl Listener {
    pub fn tcp(address: SocketAddr, tls: Option<Arc<Tls>>) -> Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        Ok(Self::Tcp(bind().with_context(|| format!("cannot listen on {address}"))?, tls))
    }

    pub fn unix(path: &Path, group: Option<Gid>) -> Result<Self> {
        let bind = || {
            if let Ok(found) = fs::symlink_metadata(path) {
                ensure!(found.file_type().is_socket(), "something that is not a socket is there");
                let refused = std::os::unix::net::UnixStream::connect(path).err().map(|error| error.kind());
                ensure!(refused == Some(io::ErrorKind::ConnectionRefused), "it is already in use");
                fs::remove_file(path)?;
            }
            let socket = UnixSocket::new_stream()?;
            socket.bind(path)?;
            // Nobody can connect before `listen`, so there is no moment with the wrong permissions.
            lchown(path, None, group.map(Gid::as_raw)).context("cannot give it to the group")?;
            fs::set_permissions(path, fs::Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))?;
            Ok(socket.listen(BACKLOG)?)
        };
        Ok(Self::Unix(bind().with_context(|| format!("cannot listen on unix:{}", path.display()))?, path.into()))
    }

    pub async fn accept(&self) -> io::Result<Accepted> {
        match self {
            Self::Unix(listener, _) => {
                let (stream, _) = listener.accept().await?;
                let ids = stream.peer_cred()?;
                let account = Account { uid: ids.uid(), gid: ids.gid() };
                let peer = Peer::Local { account, pid: ids.pid().unwrap_or(0) };
                Ok(Accepted { stream: Box::new(stream), peer, tls: None })
            }
            Self::Tcp(listener, tls) => {
                let (stream, address) = listener.accept().await?;
                stream.set_nodelay(true)?;
                let tls = tls.as_ref().map(|tls| tls.acceptor());
                Ok(Accepted { stream: Box::new(stream), peer: Peer::Remote(address), tls })
            }
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(_, path) => write!(out, "unix:{}", path.display()),
            Self::Tcp(listener, _) => listener.local_addr().map_err(|_| fmt::Error)?.fmt(out),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            // If this fails, the next daemon replaces the file.
            fs::remove_file(path).ok();
        }
    }
}

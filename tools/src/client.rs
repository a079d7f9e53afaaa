//! Where a daemon is, and how to connect to it.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt, fs, io};

use http::header::{AUTHORIZATION, HeaderValue};
use tonic::body::Body;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tower::{ServiceExt, util::BoxCloneSyncService};

/// A connection that any generated client can use, as in `AttachClient::new(connection)`. Clones share it.
pub type Connection = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::Status>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// HTTP/2's default of 16 KB would cut each chunk of a heap dump into dozens of writes.
const MAX_FRAME_BYTES: u32 = 512 << 10;

/// The user's state directory: `$VMD_STATE_DIR`, else `/var/lib/vmd` for root, else `$XDG_STATE_HOME/vmd`, else
/// `~/.local/state/vmd`.
pub fn default_state_dir() -> Result<PathBuf, ClientError> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("VMD_STATE_DIR")
        .or_else(|| nix::unistd::geteuid().is_root().then(|| PathBuf::from("/var/lib/vmd")))
        .or_else(|| Some(variable("XDG_STATE_HOME")?.join("vmd")))
        .or_else(|| Some(env::home_dir()?.join(".local/state/vmd")))
        .ok_or(ClientError::NoStateDir)
}

/// The socket of the daemon that uses this state directory.
pub fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("vmd.sock")
}

/// Where a daemon listens: `unix:PATH` or `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    /// An IPv6 host keeps its brackets.
    Tcp {
        host: String,
        port: u16,
    },
}

impl Address {
    /// The address in `VMD_ADDR`, if that is set.
    pub fn from_env() -> Result<Option<Self>, ClientError> {
        variable("VMD_ADDR").map(|text| text.parse()).transpose()
    }

    /// The socket of the user's local daemon, which may not be running.
    pub fn local() -> Result<Self, ClientError> {
        Ok(Self::Unix(socket_path(&default_state_dir()?)))
    }

    /// Whether bytes sent there may leave this machine.
    pub(crate) fn crosses_network(&self) -> bool {
        let Self::Tcp { host, .. } = self else { return false };
        host != "localhost" && !host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl FromStr for Address {
    type Err = ClientError;

    fn from_str(text: &str) -> Result<Self, ClientError> {
        let tcp = || {
            let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
            Some(Self::Tcp { host: host.to_owned(), port: port.parse().ok()? })
        };
        match text.strip_prefix("unix:") {
            Some(path) => (!path.is_empty()).then(|| Self::Unix(path.into())),
            None => tcp(),
        }
        .ok_or_else(|| ClientError::BadAddress(text.to_owned()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

/// A pid or a name, optionally followed by `@` and an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmId {
    pub vm: String,
    pub address: Option<Address>,
}

impl FromStr for VmId {
    type Err = ClientError;

    fn from_str(text: &str) -> Result<Self, ClientError> {
        let (vm, address) = text.split_once('@').map_or((text, None), |(vm, address)| (vm, Some(address)));
        // `jstat` in the JDK also takes a pid as a URI.
        let vm = ["local://", "//"].iter().find_map(|scheme| vm.strip_prefix(scheme)).unwrap_or(vm);
        if vm.is_empty() {
            return Err(ClientError::BadVmId(text.to_owned()));
        }
        Ok(Self { vm: vm.to_owned(), address: address.map(str::parse).transpose()? })
    }
}

/// Why there is no connection. Each prints as one line.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("'{0}' is not an address: write HOST:PORT or unix:PATH")]
    BadAddress(String),
    #[error("'{0}' is not a VMID: write a pid or a name, optionally followed by @HOST:PORT")]
    BadVmId(String),
    #[error("cannot find a home directory: set VMD_STATE_DIR")]
    NoStateDir,
    #[error("{0} needs a token: set VMD_TOKEN to one from `vmd token create`")]
    NoToken(Address),
    #[error("VMD_TOKEN holds characters that no token has")]
    BadToken,
    #[error("{0} needs a certificate to trust: set VMD_CA to the daemon's ca.pem")]
    NoAuthority(Address),
    #[error("cannot read VMD_CA ({}): {cause}", path.display())]
    UnreadableAuthority { path: PathBuf, cause: io::Error },
    /// Nothing listens there.
    #[error("cannot reach the daemon at {address}: {cause}")]
    NotRunning { address: Address, cause: String },
    #[error("cannot reach the daemon at {address}: {cause}")]
    Unreachable { address: Address, cause: String },
}

/// Connects to a daemon. TCP is always TLS, trusts `VMD_CA` and sends `VMD_TOKEN` as a bearer token.
pub async fn connect(address: &Address) -> Result<Connection, ClientError> {
    let failed = |error: tonic::transport::Error| connect_error(address, &error);
    let (endpoint, token) = match address {
        Address::Unix(path) => (Endpoint::from_shared(format!("unix://{}", path.display())).map_err(failed)?, None),
        Address::Tcp { host, .. } => {
            let token = variable("VMD_TOKEN").ok_or_else(|| ClientError::NoToken(address.clone()))?;
            let token = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| ClientError::BadToken)?;
            let path = PathBuf::from(variable("VMD_CA").ok_or_else(|| ClientError::NoAuthority(address.clone()))?);
            let pem = fs::read(&path).map_err(|cause| ClientError::UnreadableAuthority { path, cause })?;
            let tls = ClientTlsConfig::new()
                .ca_certificate(Certificate::from_pem(pem))
                .domain_name(host.trim_matches(['[', ']']));
            let endpoint = Endpoint::from_shared(format!("https://{address}"))
                .map_err(|_| ClientError::BadAddress(address.to_string()))?
                .http2_keep_alive_interval(KEEP_ALIVE)
                .keep_alive_timeout(KEEP_ALIVE);
            (endpoint.tls_config(tls).map_err(failed)?, Some(token))
        }
    };
    let channel = tokio::time::timeout(CONNECT_TIMEOUT, endpoint.max_frame_size(MAX_FRAME_BYTES).connect())
        .await
        .map_err(|_| connect_error(address, &io::Error::from(io::ErrorKind::TimedOut)))?
        .map_err(failed)?;
    let authorize = move |mut request: http::Request<Body>| {
        request.headers_mut().extend(token.clone().map(|token| (AUTHORIZATION, token)));
        request
    };
    let address = address.clone();
    let lost = move |error: tonic::transport::Error| {
        tonic::Status::unavailable(format!("lost the daemon at {address}: {}", root_cause(&error)))
    };
    Ok(Connection::new(channel.map_request(authorize).map_err(lost)))
}

/// Connects to `address`, else to `VMD_ADDR`, else to the user's local daemon. `None` means that no address was
/// given and no local daemon runs.
pub async fn connect_default(address: Option<&Address>) -> Result<Option<Connection>, ClientError> {
    if let Some(address) = address.cloned().map_or_else(Address::from_env, |address| Ok(Some(address)))? {
        return connect(&address).await.map(Some);
    }
    let socket = default_state_dir().map(|directory| socket_path(&directory));
    let Some(socket) = socket.ok().filter(|socket| socket.exists()) else { return Ok(None) };
    match connect(&Address::Unix(socket)).await {
        Err(ClientError::NotRunning { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// One line that says why a call failed.
pub fn describe(status: &tonic::Status) -> String {
    match (status.source(), status.message()) {
        (Some(source), _) => format!("lost the daemon: {}", root_cause(source)),
        (None, "") => status.code().description().to_owned(),
        (None, message) => message.to_owned(),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

fn connect_error(address: &Address, error: &(dyn Error + 'static)) -> ClientError {
    let cause = root_cause(error);
    let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
    let (address, cause) = (address.clone(), cause.to_string());
    match kind {
        Some(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => ClientError::NotRunning { address, cause },
        _ => ClientError::Unreachable { address, cause },
    }
}

//! The daemon's certificate: the operator's, read again when its files change, or one of its own making.

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::store::{StateDir, document};

/// A file's inode, size and change time, which differ after any way of replacing it.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Tls {
    /// The chain and its key.
    files: Option<[PathBuf; 2]>,
    current: Mutex<([Stamp; 2], TlsAcceptor)>,
}

fn stamp(path: &PathBuf) -> Stamp {
    fs::metadata(path).ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

fn acceptor(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<TlsAcceptor> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but a C compiler")]
    let provider = crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn load([chain_file, key_file]: &[PathBuf; 2]) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read PEM certificates from {}", chain_file.display()))?;
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| format!("cannot read a PEM private key from {}", key_file.display()))?;
    acceptor(chain, key).with_context(|| format!("cannot use {} with {}", chain_file.display(), key_file.display()))
}

impl Tls {
    pub fn from_files(chain: &Path, key: &Path) -> Result<Self> {
        let files = [chain.to_owned(), key.to_owned()];
        let current = Mutex::new((files.each_ref().map(stamp), load(&files)?));
        Ok(Self { files: Some(files), current })
    }

    /// Signs a fresh certificate with the state directory's lasting authority, so that clients' copies
    /// of `ca.pem` stay good when the host's names or addresses change.
    pub fn own(state: &StateDir, listening: &[(&str, IpAddr)]) -> Result<Self> {
        let mut params = CertificateParams::new(Vec::from_iter(names(listening)?))?;
        params.distinguished_name.push(DnType::CommonName, "vmd");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &authority(state)?)?;
        let acceptor = acceptor(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        Ok(Self { files: None, current: Mutex::new(([None; 2], acceptor)) })
    }

    /// A pair of files that cannot be used, as in the middle of a renewal, leaves the last good one in place.
    pub fn acceptor(&self) -> TlsAcceptor {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(files) = &self.files {
            let stamps = files.each_ref().map(stamp);
            if std::mem::replace(&mut current.0, stamps) != stamps {
                match load(files) {
                    Ok(renewed) => current.1 = renewed,
                    Err(error) => tracing::error!("{error:#}; the previous certificate stays in use"),
                }
            }
        }
        current.1.clone()
    }
}

fn names(listening: &[(&str, IpAddr)]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
    names.extend(nix::unistd::gethostname()?.into_string().ok().filter(|name| name.is_ascii()));
    for (host, address) in listening {
        names.extend([host.trim_matches(['[', ']']).to_owned(), address.to_string()]);
        if address.is_unspecified() {
            names.extend(nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
                let address = interface.address?;
                let v4 = address.as_sockaddr_in().map(|v4| v4.ip().to_string());
                v4.or_else(|| Some(address.as_sockaddr_in6()?.ip().to_string()))
            }));
        }
    }
    Ok(names)
}

fn authority(state: &StateDir) -> Result<Issuer<'static, KeyPair>> {
    let key_file = state.tls().join("ca.key");
    let is_new = !key_file.exists();
    let key = match is_new {
        true => KeyPair::generate()?,
        false => KeyPair::from_pem(&fs::read_to_string(&key_file)?).context("tls/ca.key is damaged")?,
    };
    let mut params = CertificateParams::default();
    // Certificates name their issuer, so this must stay as it is in every `ca.pem` already handed out.
    params.distinguished_name.push(DnType::CommonName, "vmd authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    if is_new || !state.ca_certificate().exists() {
        document::replace(&state.ca_certificate(), params.self_signed(&key)?.pem().as_bytes(), 0o644)?;
    }
    if is_new {
        document::replace(&key_file, key.serialize_pem().as_bytes(), 0o600)?;
    }
    Ok(Issuer::new(params, key))
}

//! The daemon's settings and declared services, from its flags and its TOML file.

use std::collections::BTreeMap;
use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{Gid, Group};
use serde::Deserialize;
use toml::Spanned;
use vmd_tools::client::Address;

use crate::keeper::cgroup;
use crate::service::{self, Account, DEFAULT_STOP_TIMEOUT, Engine, Restart, Spec};
use crate::store::journal::Rotation;
use crate::store::millis;
use crate::units::{Size, Span};

const VERSION: u32 = 1;

/// The options of `vmd serve`. Each overrides the file's setting of the same name.
#[derive(Clone, Default, clap::Args)]
pub struct Flags {
    /// Where services, logs and tokens are kept
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// unix:PATH or HOST:PORT; repeatable. With no unix: address, vmd.sock in the state directory is one too
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,
    /// Serve the web console, and Prometheus metrics at /metrics
    #[arg(long, value_name = "HOST:PORT", value_parser = tcp_address)]
    http: Option<Address>,
    /// A TOML file of settings and services, read again on SIGHUP
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A PEM certificate chain, in place of the daemon's own
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Open the Unix socket to this group, whose members reach only their own VMs
    #[arg(long, value_name = "GROUP", value_parser = |name: &str| find_group(name))]
    socket_group: Option<Gid>,
    /// The user of services that are started with a token or declared in the file
    #[arg(long, value_name = "USER", value_parser = |name: &str| Account::find(name))]
    service_user: Option<Account>,
}

/// What takes effect only when the daemon starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Fixed {
    pub state_dir: Option<PathBuf>,
    pub listen: Vec<Address>,
    pub http: Option<Address>,
    /// A certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub socket_group: Option<Gid>,
    pub spool_dirs: Vec<PathBuf>,
    pub spool_quota: Option<u64>,
    pub concurrent_dumps: Option<usize>,
}

/// What a reload can change.
#[derive(Clone, Debug)]
pub struct Settings {
    pub service_user: Option<Account>,
    pub cgroup_root: PathBuf,
    pub logs: Rotation,
    pub kept_dumps: usize,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub connections: usize,
    /// Calls in progress, for each token or user.
    pub streams: usize,
    /// For each address, in a minute.
    pub failed_logins: u32,
    pub services: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { connections: 2048, streams: 2048, failed_logins: 10, services: 1000 }
    }
}

#[derive(Debug)]
pub struct Config {
    pub fixed: Fixed,
    pub settings: Settings,
    /// `None` if there is no file, which is not the same as a file that declares nothing.
    pub services: Option<BTreeMap<String, Spec>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    version: Option<Spanned<u32>>,
    state_dir: Option<PathBuf>,
    listen: Vec<Spanned<String>>,
    http: Option<Spanned<String>>,
    tls_cert: Option<Spanned<PathBuf>>,
    tls_key: Option<Spanned<PathBuf>>,
    socket_group: Option<Spanned<String>>,
    service_user: Option<Spanned<String>>,
    cgroup_root: Option<PathBuf>,
    logs: Logs,
    dumps: Dumps,
    limits: Limits,
    services: BTreeMap<Spanned<String>, Declared>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Logs {
    file_size: Option<Spanned<Size>>,
    files: Option<NonZeroU64>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Dumps {
    kept: Option<NonZeroUsize>,
    #[serde(default)]
    spool_dirs: Vec<PathBuf>,
    spool_quota: Option<Size>,
    concurrent: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Declared {
    engine: Engine,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    dir: Option<PathBuf>,
    user: Option<Spanned<String>>,
    java_home: Option<PathBuf>,
    restart: Restart,
    stop_timeout: Option<Span>,
    max_open_files: Option<u64>,
    max_core_size: Option<Size>,
    max_memory: Option<Size>,
    max_cpus: Option<f64>,
}

fn tcp_address(text: &str) -> Result<Address> {
    text.parse().ok().filter(|address| matches!(address, Address::Tcp { .. })).context("write HOST:PORT")
}

fn find_group(group: &str) -> Result<Gid> {
    match group.parse() {
        Ok(gid) => Ok(Gid::from_raw(gid)),
        Err(_) => Ok(Group::from_name(group)?.with_context(|| format!("there is no group {group:?}"))?.gid),
    }
}

/// The file's text, for saying where a mistake is.
#[derive(Default)]
struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    fn place(&self, span: &Range<usize>) -> String {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", self.path.display())
    }

    fn check<T, U>(&self, value: &Spanned<T>, check: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        check(value.get_ref()).with_context(|| self.place(&value.span()))
    }

    fn optional<T, U>(&self, value: &Option<Spanned<T>>, check: impl FnOnce(&T) -> Result<U>) -> Result<Option<U>> {
        value.as_ref().map(|value| self.check(value, check)).transpose()
    }

    /// Paths in the file count from the file's directory.
    fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(path)
    }

    fn parse(&self) -> Result<File> {
        let file: File = toml::from_str(&self.text)
            .map_err(|error| anyhow!("{}: {}", self.place(&error.span().unwrap_or_default()), error.message()))?;
        self.optional(&file.version, |&version| {
            ensure!(version == VERSION, "this vmd reads version {VERSION} of the format, not {version}");
            Ok(())
        })?;
        Ok(file)
    }

    fn fixed(&self, file: &File, flags: &Flags) -> Result<Fixed> {
        let address = |text: &String| match text.parse()? {
            Address::Unix(path) => Ok(Address::Unix(self.resolve(&path))),
            tcp => Ok(tcp),
        };
        let listen = file.listen.iter().map(|text| self.check(text, address)).collect::<Result<_>>()?;
        let tls = match (&file.tls_cert, &file.tls_key) {
            (Some(chain), Some(key)) => Some((self.resolve(chain.get_ref()), self.resolve(key.get_ref()))),
            (one, other) => {
                self.optional(&one.clone().or(other.clone()), |_| Err(anyhow!("tls_cert and tls_key go together")))?
            }
        };
        Ok(Fixed {
            state_dir: flags.state_dir.clone().or(file.state_dir.as_ref().map(|dir| self.resolve(dir))),
            listen: if flags.listen.is_empty() { listen } else { flags.listen.clone() },
            http: flags.http.clone().or(self.optional(&file.http, |text| tcp_address(text))?),
            tls: flags.tls_cert.clone().zip(flags.tls_key.clone()).or(tls),
            socket_group: flags.socket_group.or(self.optional(&file.socket_group, |name| find_group(name))?),
            spool_dirs: file.dumps.spool_dirs.iter().map(|dir| self.resolve(dir)).collect(),
            spool_quota: file.dumps.spool_quota.map(|size| size.0),
            concurrent_dumps: file.dumps.concurrent.map(NonZeroUsize::get),
        })
    }

    fn settings(&self, file: &File, flags: &Flags) -> Result<Settings> {
        let file_bytes = self.optional(&file.logs.file_size, |size| {
            ensure!(size.0 >= 1024, "a log file's size is at least 1k");
            Ok(size.0)
        })?;
        Ok(Settings {
            service_user: flags.service_user.or(self.optional(&file.service_user, |name| Account::find(name))?),
            cgroup_root: file.cgroup_root.as_ref().map_or("/sys/fs/cgroup/vmd".into(), |root| self.resolve(root)),
            logs: Rotation {
                file_bytes: file_bytes.unwrap_or(10 << 20),
                files: file.logs.files.map_or(5, NonZeroU64::get),
            },
            kept_dumps: file.dumps.kept.map_or(3, NonZeroUsize::get),
            limits: file.limits,
        })
    }

    fn service(&self, name: Spanned<String>, declared: Declared, settings: &Settings) -> Result<(String, Spec)> {
        let user = self.optional(&declared.user, |name| Account::find(name))?;
        let spec = Spec {
            engine: declared.engine,
            args: declared.args,
            env: declared.env,
            dir: declared.dir.map(|dir| self.resolve(&dir)),
            account: user.or(settings.service_user).unwrap_or_else(Account::current),
            java_home: declared.java_home.map(|home| self.resolve(&home)),
            restart: declared.restart,
            stop_timeout_ms: millis(declared.stop_timeout.map_or(DEFAULT_STOP_TIMEOUT, |span| span.0)),
            limits: service::Limits {
                open_files: declared.max_open_files,
                core_bytes: declared.max_core_size.map(|size| size.0),
                memory_bytes: declared.max_memory.map(|size| size.0),
                cpus: declared.max_cpus,
            },
        };
        self.check(&name, |name| {
            service::check_name(name)?;
            spec.check()?;
            cgroup::prepare(&settings.cgroup_root, &spec.limits)
        })?;
        Ok((name.into_inner(), spec))
    }
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        let source = match &flags.config {
            Some(path) => Source {
                text: fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
                path: std::path::absolute(path)?,
            },
            None => Source::default(),
        };
        Self::from_source(&source, flags)
    }

    fn from_source(source: &Source, flags: &Flags) -> Result<Self> {
        let file = source.parse()?;
        let (fixed, settings) = (source.fixed(&file, flags)?, source.settings(&file, flags)?);
        let services = file.services.into_iter().map(|(name, declared)| source.service(name, declared, &settings));
        let services = services.collect::<Result<_>>()?;
        Ok(Self { fixed, settings, services: flags.config.is_some().then_some(services) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Config> {
        let source = Source { path: "/etc/my vmd/vmd.toml".into(), text: text.into() };
        Config::from_source(&source, &Flags { config: Some(source.path.clone()), ..Flags::default() })
    }

    #[test]
    fn a_file_from_windows_loads_with_paths_counted_from_its_directory() {
        let text =
            "\u{feff}version = 1\r\n\r\n[services.shop]\r\nargs = [\"Café\"]\r\ndir = \"a b\"\r\nmax_core_size = 0\r\n";
        let spec = &load(text).unwrap().services.unwrap()["shop"];
        assert_eq!(spec.args, ["Café"]);
        assert_eq!(spec.dir.as_deref(), Some(Path::new("/etc/my vmd/a b")));
        assert_eq!(spec.limits.core_bytes, Some(0));
    }

    #[test]
    fn every_kind_of_mistake_names_its_line() {
        for (text, line, cause) in [
            ("\nlisten = [\n'nowhere']", 3, "not an address"),
            ("\nlisen = []", 2, "unknown field"),
            ("version = 2", 1, "version 1"),
            ("\n\ntls_key = 'k'", 3, "go together"),
            ("http = 'unix:x'", 1, "HOST:PORT"),
            ("[logs]\nfile_size = 0", 2, "at least 1k"),
            ("[logs]\nfiles = 0", 2, "nonzero"),
            ("\n[services.9lives]\nargs = ['A']", 2, "not a service name"),
            ("\n[services.a]", 2, "no Java arguments"),
            ("[services.a]\nargs = ['A']\nrestart = 'often'", 3, "on-failure"),
            ("[services.a]\nargs = ['A']\nuser = 'no-such-user'", 3, "no user"),
            ("[services.a]\nargs = ['A']\nstop_timeout = 'soon'", 3, "not a duration"),
            ("[services.a]\nargs = ['A']\n[services.a]", 3, "duplicate"),
            ("\nstate_dir = \"unclosed", 2, "string"),
        ] {
            let message = format!("{:#}", load(text).unwrap_err());
            assert!(message.contains(&format!("vmd.toml, line {line}: ")) && message.contains(cause), "{message}");
        }
    }
}

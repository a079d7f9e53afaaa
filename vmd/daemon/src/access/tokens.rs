//! Bearer tokens. Each is a file that holds its hash, read on every call, so that creating and revoking
//! need no daemon and take effect at once. A secret has 256 random bits, so a plain hash is enough.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use super::Role;
use crate::store::document::{self, Versioned};
use crate::store::{Moment, StateDir};

const ID_BYTES: usize = 6;

#[derive(Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub label: Option<String>,
    pub role: Role,
    pub created_ms: Moment,
    pub expires_ms: Option<Moment>,
    sha256: String,
}

impl Versioned for Token {
    const VERSION: u32 = 1;
}

impl Token {
    pub fn has_expired(&self) -> bool {
        self.expires_ms.is_some_and(|end| end <= Moment::now())
    }
}

fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system has no source of random numbers"))?;
    Ok(hex::encode(bytes))
}

fn hash(secret: &str) -> String {
    hex::encode(digest(&SHA256, secret.as_bytes()))
}

/// The id inside a secret, which has the form `vmd_ID_RANDOM`.
pub fn id_of(secret: &str) -> Option<&str> {
    Some(secret.strip_prefix("vmd_")?.split_once('_')?.0)
}

fn path(state: &StateDir, id: &str) -> Option<PathBuf> {
    let well_formed = id.len() == 2 * ID_BYTES && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    well_formed.then(|| state.tokens().join(format!("{id}.json")))
}

/// Returns the token and its secret, which is stored nowhere.
pub fn create(state: &StateDir, role: Role, label: Option<String>, expires: Option<Moment>) -> Result<(Token, String)> {
    let id = random_hex::<ID_BYTES>()?;
    let secret = format!("vmd_{id}_{}", random_hex::<32>()?);
    let file = path(state, &id).context("made a malformed id")?;
    let token = Token { id, label, role, created_ms: Moment::now(), expires_ms: expires, sha256: hash(&secret) };
    document::write(&file, &token)?;
    Ok((token, secret))
}

pub fn find(state: &StateDir, id: &str) -> Result<Option<Token>> {
    path(state, id).map_or(Ok(None), |path| document::read(&path))
}

/// The token that this secret belongs to, expired or not.
pub fn verify(state: &StateDir, secret: &str) -> Result<Option<Token>> {
    let token = id_of(secret).map_or(Ok(None), |id| find(state, id))?;
    // How long it takes to compare two hashes says nothing useful about the secret.
    Ok(token.filter(|token| token.sha256 == hash(secret)))
}

/// Oldest first.
pub fn list(state: &StateDir) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    for entry in fs::read_dir(state.tokens())? {
        if let Some(id) = entry?.file_name().to_string_lossy().strip_suffix(".json") {
            tokens.extend(find(state, id)?);
        }
    }
    tokens.sort_by_key(|token| token.created_ms);
    Ok(tokens)
}

pub fn revoke(state: &StateDir, id: &str) -> Result<()> {
    let file = path(state, id).filter(|file| file.exists());
    fs::remove_file(file.context("there is no such token; `vmd token list` shows their ids")?)?;
    Ok(File::open(state.tokens())?.sync_all()?)
}

//! `vmd token`, which works on the state directory itself and needs no daemon.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use vmd_tools::client::default_state_dir;

use super::output;
use crate::access::audit::Action;
use crate::access::tokens::{self, Token};
use crate::access::{Principal, Role};
use crate::service::Account;
use crate::store::{Moment, StateDir};
use crate::units::Span;

#[derive(clap::Args)]
pub struct Command {
    /// The daemon's state directory
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print a new secret, once
    Create {
        /// monitor lists VMs and reads counters; diagnose also reads stacks, logs and dumps; admin also runs code
        #[arg(long, value_enum, default_value_t = Role::Admin)]
        role: Role,
        /// How long it is good for, such as 12h or 30d [default: until revoked]
        #[arg(long, value_name = "DURATION")]
        expires: Option<Span>,
        /// A note of whose it is
        #[arg(long)]
        label: Option<String>,
    },
    /// List tokens, without their secrets
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a token and the streams that use it
    Revoke {
        /// Its id, or the secret itself
        id: String,
    },
}

fn audit(state: &StateDir, call: &str, target: String) {
    let who = Principal::Operator { uid: Account::current().uid }.to_string();
    let from = format!("pid {}", std::process::id());
    Action { who, from, call: call.into(), target: Some(target) }.record(state, "allowed");
}

/// Returns the secret.
pub fn create(state: &StateDir, role: Role, label: Option<String>, life: Option<Span>) -> Result<String> {
    let (token, secret) = tokens::create(state, role, label, life.map(|span| Moment::now().later_by(span.0)))?;
    audit(state, "token create", format!("{} {role}", token.id));
    Ok(secret)
}

fn row(token: &Token) -> [String; 5] {
    let expires = token.expires_ms.map_or("never".into(), output::time);
    [
        token.id.clone(),
        token.role.to_string(),
        output::time(token.created_ms),
        if token.has_expired() { "expired".into() } else { expires },
        output::or_dash(token.label.as_deref().map(output::printable)),
    ]
}

fn object(token: &Token) -> serde_json::Value {
    json!({
        "id": token.id,
        "role": token.role,
        "created": output::time(token.created_ms),
        "expires": token.expires_ms.map(output::time),
        "expired": token.has_expired(),
        "label": token.label,
    })
}

impl Command {
    pub fn run(self) -> Result<()> {
        let path = self.state_dir.map_or_else(default_state_dir, Ok)?;
        // A mistyped directory must not look like one without tokens.
        ensure!(path.exists() || matches!(self.verb, Verb::Create { .. }), "{} does not exist", path.display());
        let state = StateDir::open(&path)?;
        match self.verb {
            Verb::Create { role, expires, label } => {
                Ok(writeln!(stdout(), "{}", create(&state, role, label, expires)?)?)
            }
            Verb::List { json: true } => output::print_json(tokens::list(&state)?.iter().map(object)),
            Verb::List { json: false } => output::print_table(
                ["ID", "ROLE", "CREATED", "EXPIRES", "LABEL"],
                tokens::list(&state)?.iter().map(row),
            ),
            Verb::Revoke { id } => {
                let id = tokens::id_of(&id).unwrap_or(&id);
                tokens::revoke(&state, id)?;
                audit(&state, "token revoke", id.into());
                Ok(())
            }
        }
    }
}

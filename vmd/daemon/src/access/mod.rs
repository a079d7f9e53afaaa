//! Who is calling, what they may do, how much of it at once, and the record of what they did.

pub mod audit;
mod gate;
mod policy;
mod quota;
pub mod tokens;

pub use gate::{Gate, Peer, Routes};
pub use policy::calls_of;
pub use quota::Quota;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::service::Account;

/// Each role may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Monitor,
    Diagnose,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Monitor => "monitor",
            Self::Diagnose => "diagnose",
            Self::Admin => "admin",
        })
    }
}

/// A caller who has been let in.
#[derive(Clone, Debug)]
pub enum Principal {
    /// The daemon's own user or root, on the Unix socket.
    Operator {
        uid: u32,
    },
    /// A member of the socket's group, who has every role but only over their own VMs.
    Member(Account),
    Token {
        id: String,
        role: Role,
    },
}

impl Principal {
    pub fn role(&self) -> Role {
        match self {
            Self::Operator { .. } | Self::Member(_) => Role::Admin,
            Self::Token { role, .. } => *role,
        }
    }

    pub fn only_uid(&self) -> Option<u32> {
        match self {
            Self::Member(account) => Some(account.uid),
            Self::Operator { .. } | Self::Token { .. } => None,
        }
    }

    /// Command lines and environments often hold passwords.
    pub fn sees_arguments(&self) -> bool {
        self.role() > Role::Monitor
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Operator { uid } | Self::Member(Account { uid, .. }) => write!(out, "uid {uid}"),
            Self::Token { id, .. } => write!(out, "token {id}"),
        }
    }
}

//! The record of who did what.

use std::time::SystemTime;

use serde::Serialize;

use crate::store::StateDir;
use crate::store::document::Versioned;
use crate::store::journal::{self, Rotation};

const ROTATION: Rotation = Rotation { file_bytes: 10 << 20, files: 10 };
/// Callers choose the call and the target, so their length is bounded here.
const MAX_TEXT: usize = 200;

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    who: &'a str,
    from: &'a str,
    call: &'a str,
    target: Option<&'a str>,
    outcome: &'a str,
}

impl Versioned for Line<'_> {
    const VERSION: u32 = 1;
}

pub struct Action {
    pub who: String,
    pub from: String,
    pub call: String,
    pub target: Option<String>,
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}

impl Action {
    /// A failure to record stops nothing: it takes calls to clear a full disk.
    pub fn record(&self, state: &StateDir, outcome: &str) {
        let line = Line {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            who: &self.who,
            from: &self.from,
            call: shorten(&self.call),
            target: self.target.as_deref().map(shorten),
            outcome,
        };
        if let Err(error) = journal::append_record(&state.audit(), ROTATION, &line) {
            tracing::error!("cannot write the audit log: {error}; {} called {:?}: {outcome}", line.who, line.call);
        }
    }
}

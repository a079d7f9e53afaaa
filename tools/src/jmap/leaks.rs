//! `jmap -leaks`: asks the VM's host for the findings of `jhat --report`.

use std::time::Duration;

use indicatif::ProgressBar;
use vmd_proto::v1::FindLeaksRequest;

use super::Subject;
use crate::cli::{self, Result, usage};
use crate::client::VmId;
use crate::heap_report;
use crate::session::Session;

pub(super) async fn run(subject: Subject<'_>, json: bool) -> Result {
    let Subject::Vm { vmid, force: false } = subject else {
        return usage("-leaks needs a VM that answers: otherwise use -dump, and then jhat --report");
    };
    let id: VmId = vmid.parse()?;
    let mut session = Session::open(id.address.as_ref()).await?;
    let spinner = ProgressBar::new_spinner().with_message("Dumping and analysing the heap on its host");
    spinner.enable_steady_tick(Duration::from_millis(200));
    let report = session.client.find_leaks(FindLeaksRequest { vm: id.vm }).await;
    spinner.finish_and_clear();
    let report = report?.into_inner();
    if json { cli::print_json(heap_report::json(&report)) } else { cli::print(heap_report::text(&report)) }
}

//! `jmap -histo`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use vmd_attach::Inspection;
use vmd_proto::v1::{GetHistogramRequest, HistogramRow};

use super::{Setting, Subject, absolute, invalid, unable_to_create};
use crate::cli::{self, Failure, Result, usage};
use crate::client::VmId;
use crate::session::{Session, for_each_vm};

#[derive(Default)]
pub(super) struct Options {
    live: bool,
    parallel: Option<u32>,
    file: Option<PathBuf>,
    diff: Option<Duration>,
}

impl Options {
    pub fn parse<'a>(settings: impl Iterator<Item = Setting<'a>>) -> Result<Self> {
        let mut options = Self::default();
        for setting in settings {
            match setting {
                ("all", None) => {}
                ("live", None) => options.live = true,
                ("file", Some(path)) => options.file = Some(absolute(path)?),
                ("parallel", Some(threads)) => options.parallel = Some(threads.parse().or_else(|_| invalid(setting))?),
                ("diff", Some(interval)) => options.diff = Some(cli::parse_interval(interval)?),
                _ => return invalid(setting),
            }
        }
        Ok(options)
    }

    fn deliver(&self, text: &[u8], json: bool) -> Result {
        let Some(path) = &self.file else { return cli::print(text) };
        std::fs::write(path, text).map_err(|error| unable_to_create(path, &error))?;
        if json { Ok(()) } else { cli::print(format!("Heap inspection file created: {}\n", path.display())) }
    }

    async fn count(&self, session: &mut Session, pid: u32, force: bool, json: bool) -> Result {
        let request = GetHistogramRequest { vm: pid.to_string(), live: self.live, parallel: self.parallel, force };
        let first = session.client.get_histogram(request.clone()).await?.into_inner();
        let (text, classes): (_, Value) = match self.diff {
            None => (first.text, first.rows.iter().map(row_to_json).collect()),
            Some(interval) => {
                tokio::time::sleep(interval).await;
                let grown = growth(&first.rows, &session.client.get_histogram(request).await?.into_inner().rows);
                (growth_table(&grown).into_bytes(), grown.iter().map(Growth::to_json).collect())
            }
        };
        let text = if json { format!("{}\n", json!({"pid": pid, "classes": classes})).into_bytes() } else { text };
        self.deliver(&text, json)
    }
}

pub(super) async fn run(options: Options, subject: Subject<'_>, json: bool) -> Result {
    match subject {
        Subject::Vm { vmid, force } if options.file.is_some() => {
            let id: VmId = vmid.parse()?;
            let mut session = Session::open(id.address.as_ref()).await?;
            match session.pids(&id).await?[..] {
                [pid] => options.count(&mut session, pid, force, json).await,
                _ => Err(Failure::Message(format!("'{vmid}' matches several JVMs, and there is only one file"))),
            }
        }
        Subject::Vm { vmid, force } => {
            for_each_vm(vmid, !json, async |session, pid| options.count(session, pid, force, json).await).await
        }
        Subject::Core { .. } if options.live || options.diff.is_some() || options.parallel.is_some() => {
            usage("live, diff and parallel need a running VM")
        }
        Subject::Core { executable, core } => {
            let text = vmd_attach::inspect_core(executable, core, &Inspection::Histogram)?;
            let object = || format!("{}\n", json!({"pid": null, "text": String::from_utf8_lossy(&text)})).into_bytes();
            options.deliver(&if json { object() } else { text.clone() }, json)
        }
    }
}

fn row_to_json(row: &HistogramRow) -> Value {
    let module = Some(&row.module).filter(|module| !module.is_empty());
    json!({"class": row.class_name, "module": module, "instances": row.instances, "bytes": row.bytes})
}

#[derive(Default)]
struct Growth {
    now: HistogramRow,
    instances: i64,
    bytes: i64,
}

impl Growth {
    fn to_json(&self) -> Value {
        let mut object = row_to_json(&self.now);
        object["instances_added"] = self.instances.into();
        object["bytes_added"] = self.bytes.into();
        object
    }
}

/// The classes that take more bytes than before, most first. Classes of one name from several loaders count as one.
fn growth(before: &[HistogramRow], now: &[HistogramRow]) -> Vec<Growth> {
    let mut classes: BTreeMap<_, Growth> = BTreeMap::new();
    for row in now {
        let class = classes.entry((&row.class_name, &row.module)).or_default();
        let (instances, bytes) =
            (class.now.instances.saturating_add(row.instances), class.now.bytes.saturating_add(row.bytes));
        *class = Growth {
            now: HistogramRow { instances, bytes, ..row.clone() },
            instances: instances as i64,
            bytes: bytes as i64,
        };
    }
    for row in before {
        if let Some(class) = classes.get_mut(&(&row.class_name, &row.module)) {
            class.instances = class.instances.saturating_sub_unsigned(row.instances);
            class.bytes = class.bytes.saturating_sub_unsigned(row.bytes);
        }
    }
    let mut grown: Vec<_> = classes.into_values().filter(|class| class.bytes > 0).collect();
    grown.sort_by_key(|class| -class.bytes);
    grown
}

fn growth_table(grown: &[Growth]) -> String {
    let heading = " num     +instances         +bytes     #instances         #bytes  class name (module)";
    let mut table = format!("{heading}\n{}\n", "-".repeat(heading.len()));
    for (rank, Growth { now, instances, bytes }) in (1..).zip(grown) {
        let module = if now.module.is_empty() { String::new() } else { format!(" ({})", now.module) };
        let (count, size, name) = (now.instances, now.bytes, &now.class_name);
        table += &format!("{rank:4}: {instances:+13} {bytes:+14} {count:14} {size:14}  {name}{module}\n");
    }
    let total = |part: fn(&Growth) -> i64| grown.iter().map(part).fold(0, i64::saturating_add);
    table + &format!("Total {:+13} {:+14}\n", total(|class| class.instances), total(|class| class.bytes))
}

//! Analyses a VM's heap where the VM runs.

use std::os::fd::AsRawFd;

use prost::Message;
use vmd_analysis::{ClassRow, Heap, Node, Source, Step, Suspect};
use vmd_proto::v1::{DumpHeapRequest, HeapReport, heap_report};

use crate::Caller;
use crate::confined::Confinement;
use crate::error::{Context, Error, Result};
use crate::socket::Target;
use crate::spool::{Dump, Spool};

const CLASS_ROWS: usize = 20;
const STRING_ROWS: usize = 10;
/// On top of three times the dump's size. Growing arrays reserve more than they touch.
const BASE_MEMORY_BYTES: u64 = 256 << 20;

pub(crate) fn find(spool: &Spool, target: &Target) -> Result<HeapReport> {
    let id = spool.create(target, &DumpHeapRequest { live: true, ..DumpHeapRequest::default() })?;
    // The dump stays in the spool meanwhile, and so counts against its quota.
    let report =
        spool.get(&id, &Caller::default()).map_err(|_| Error::Cancelled).and_then(|dump| analyse(target, &dump));
    spool.release(&id);
    report
}

fn analyse(target: &Target, dump: &Dump) -> Result<HeapReport> {
    let action = "analyse the heap dump";
    let file = dump.file.try_clone().cannot(|| action.to_owned())?;
    let memory_bytes = BASE_MEMORY_BYTES + 3 * dump.size;
    let encoded = Confinement { action, memory_bytes, descriptors: &[file.as_raw_fd()] }.run(target, || {
        let heap = Source::plain(file).and_then(|source| Heap::analyse(source, &|_, _| {}));
        let report = heap.and_then(|heap| heap_report(&heap)).map_err(|error| format!("cannot {action}: {error}"))?;
        Ok(report.encode_to_vec())
    })?;
    HeapReport::decode(&encoded[..]).cannot(|| action.to_owned())
}

/// The findings, as the API gives them.
pub fn heap_report(heap: &Heap) -> vmd_analysis::Result<HeapReport> {
    let classes = |rows: Vec<ClassRow>| {
        let class = |row: ClassRow| heap_report::Class {
            name: heap.catalog[row.class].name.clone(),
            instances: row.instances,
            bytes: row.bytes,
            retained_bytes: row.retained,
        };
        rows.into_iter().take(CLASS_ROWS).map(class).collect()
    };
    let step = |Step { node, via, skipped, .. }| {
        Ok(heap_report::Step { via, class_name: heap.type_name(node), id: heap.id(node)?, skipped })
    };
    let suspect = |Suspect { holder, description, retained, objects, contents, path, .. }| {
        let path = path.steps.into_iter().map(step).collect::<vmd_analysis::Result<_>>()?;
        let contents = classes(contents);
        Ok(heap_report::Suspect { holder, description, retained_bytes: retained, objects, contents, path })
    };
    let strings = heap.duplicate_strings()?.into_iter().take(STRING_ROWS);
    let (objects, bytes) = heap.totals();
    Ok(HeapReport {
        objects,
        bytes,
        reachable_objects: heap.retained_count(Node::TOP),
        reachable_bytes: heap.retained_size(Node::TOP),
        cut: heap.catalog.cut.as_ref().map(|cut| heap_report::Cut { offset: cut.offset, problem: cut.problem.into() }),
        suspects: heap.suspects()?.into_iter().map(suspect).collect::<vmd_analysis::Result<_>>()?,
        classes: classes(heap.histogram()),
        duplicate_strings: strings
            .map(|row| heap_report::DuplicateString { text: row.text, copies: row.copies, wasted_bytes: row.wasted })
            .collect(),
        finalizer_queue: classes(heap.finalizer_queue()?),
    })
}

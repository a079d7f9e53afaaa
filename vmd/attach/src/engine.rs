//! Reads a `vmd-java` that cannot answer, or its core file.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use nix::fcntl::OFlag;
use vmd_postmortem::Vm;

use crate::confined::Confinement;
use crate::error::{Context, Error, Result};
use crate::outside::Inspection;
use crate::socket::Target;

/// How long a VM that is not stopped gets to finish a collection.
const COLLECTION_PATIENCE: Duration = Duration::from_secs(3);
/// A dump needs a bit for each word of the heap in use, so this is enough for about 200 GB.
const MEMORY_BYTES: u64 = 4 << 30;

pub(crate) fn inspect_core(executable: &Path, core: &Path, inspection: &Inspection) -> Result<Vec<u8>> {
    let refused = |error: vmd_postmortem::Error| Error::Refused(error.to_string());
    let vm = Vm::of_core(executable, core).map_err(refused)?;
    let dump = create_dump(inspection, |path| File::create_new(path))?;
    report(&vm, inspection, dump.as_ref()).map_err(refused)
}

pub(crate) fn inspect_process(target: &Target, inspection: &Inspection) -> Result<Vec<u8>> {
    let process = &target.process;
    let create = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let dump = create_dump(inspection, |path| process.open_inside(path, create).map(File::from))?;
    let patience = if process.status()?.is_stopped() { Duration::ZERO } else { COLLECTION_PATIENCE };
    let descriptors: Vec<_> = dump.iter().chain([&process.directory]).map(File::as_raw_fd).collect();
    let action = &format!("read {} from outside", process.pid);
    Confinement { action, memory_bytes: MEMORY_BYTES, descriptors: &descriptors }.run(target, || {
        let text = Vm::of_process(&process.path(""), patience).and_then(|vm| report(&vm, inspection, dump.as_ref()));
        text.map_err(|error| format!("{}: {error}", process.pid))
    })
}

fn create_dump(inspection: &Inspection, create: impl Fn(&Path) -> std::io::Result<File>) -> Result<Option<File>> {
    let Inspection::HeapDump(path) = inspection else { return Ok(None) };
    create(path).map(Some).cannot(|| format!("create {}", path.display()))
}

fn report(vm: &Vm, inspection: &Inspection, dump: Option<&File>) -> vmd_postmortem::Result<Vec<u8>> {
    let text = match inspection {
        Inspection::Stacks { locks, mixed } => vm.thread_dump(*locks, *mixed)?,
        Inspection::Histogram => vm.histogram()?,
        Inspection::HeapSummary => vm.heap_summary()?,
        Inspection::Finalizers => vm.finalizers()?,
        Inspection::ClassLoaders => vm.class_loaders()?,
        Inspection::Flags => vm.flags()?,
        Inspection::Properties => vm.properties()?,
        Inspection::FlagsAndProperties => vm.properties()? + "\n" + &vm.flags()?,
        Inspection::HeapDump(_) => {
            dump.map_or(Ok(()), |file| vm.dump_heap(&mut std::io::BufWriter::new(file)))?;
            String::new()
        }
    };
    Ok(text.into_bytes())
}

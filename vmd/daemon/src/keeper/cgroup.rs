//! Memory and CPU limits, through one version 2 cgroup for each service that has them.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};

use super::Orders;
use crate::service::Limits;
use crate::store::make_dir;

const CPU_PERIOD_MICROS: f64 = 100_000.0;

/// The prefix keeps a service's name apart from the kernel's files.
fn group(orders: &Orders) -> PathBuf {
    orders.cgroup_root.join(format!("service-{}", orders.name))
}

/// Each controller that the limits need, with its file and value.
fn settings(limits: &Limits) -> Vec<(&'static str, &'static str, String)> {
    let memory = limits.memory_bytes.map(|bytes| ("memory", "memory.max", bytes.to_string()));
    let cpu =
        limits.cpus.map(|cpus| ("cpu", "cpu.max", format!("{:.0} {CPU_PERIOD_MICROS}", cpus * CPU_PERIOD_MICROS)));
    memory.into_iter().chain(cpu).collect()
}

/// Makes `root` ready to hold a group with these limits, or says why it cannot be.
pub fn prepare(root: &Path, limits: &Limits) -> Result<()> {
    if !limits.need_cgroup() {
        return Ok(());
    }
    let attempt = || {
        let nearest = if root.exists() { root } else { root.parent().unwrap_or(root) };
        let is_cgroup = statfs(nearest).is_ok_and(|found| found.filesystem_type() == CGROUP2_SUPER_MAGIC);
        ensure!(is_cgroup, "it is not in a cgroup version 2 file system");
        make_dir(root, 0o755)?;
        for (controller, ..) in settings(limits) {
            let pass_down = |group: &Path| {
                let mut control = OpenOptions::new().write(true).open(group.join("cgroup.subtree_control"))?;
                control.write_all(format!("+{controller}").as_bytes())
            };
            // systemd passes a controller down only once some unit needs it, so the parent may have to as well.
            pass_down(root)
                .or_else(|first| pass_down(&root.join("..")).or(Err(first)).and_then(|()| pass_down(root)))
                .with_context(|| format!("cannot enable its {controller} controller"))?;
        }
        Ok(())
    };
    attempt().with_context(|| format!("memory and CPU limits need cgroups, and {} cannot be used", root.display()))
}

/// Moves the calling process into the service's group.
pub fn join(orders: &Orders, limits: &Limits) -> Result<()> {
    if !limits.need_cgroup() {
        return Ok(());
    }
    prepare(&orders.cgroup_root, limits)?;
    let group = group(orders);
    // A killed keeper may have left the group behind, with other limits.
    remove(orders, limits);
    let attempt = || {
        make_dir(&group, 0o755)?;
        settings(limits).into_iter().try_for_each(|(_, file, value)| fs::write(group.join(file), value))?;
        fs::write(group.join("cgroup.procs"), "0")
    };
    attempt().with_context(|| format!("cannot enter the cgroup {}", group.display()))
}

pub fn remove(orders: &Orders, limits: &Limits) {
    if limits.need_cgroup() {
        // It may never have been made, and an empty group that stays does no harm.
        fs::remove_dir(group(orders)).ok();
    }
}

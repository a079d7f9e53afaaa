//! How much memory and how many processors the process may use, control groups (v1 and v2) included.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    pub memory: u64,
    pub processors: usize,
}

impl Machine {
    pub fn measure(respect_container: bool) -> Machine {
        // SAFETY: these calls only read system settings. A zeroed `cpu_set_t` is valid, and its size is passed.
        let host = unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            let processors = match libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) {
                0 => libc::CPU_COUNT(&allowed).into(),
                _ => libc::sysconf(libc::_SC_NPROCESSORS_ONLN),
            };
            let memory = libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE);
            Machine { memory: memory.cast_unsigned(), processors: processors.max(1) as usize }
        };
        if !respect_container {
            return host;
        }
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        host.within(&Groups { memberships: read("/proc/self/cgroup"), mounts: read("/proc/self/mountinfo") })
    }

    fn within(self, groups: &Groups) -> Machine {
        // "max" and "-1" mean no limit, and do not parse.
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let read = |directory: &Path, file| read_to_string(directory.join(file)).ok();
        let memory = groups.directories("memory").into_iter().filter_map(|directory| {
            number(&read(&directory, "memory.max").or_else(|| read(&directory, "memory.limit_in_bytes"))?)
        });
        let processors = groups.directories("cpu").into_iter().filter_map(|directory| {
            let (quota, period) = match read(&directory, "cpu.max") {
                Some(both) => both.split_once(' ').map(|(quota, period)| (quota.to_owned(), period.to_owned()))?,
                None => (read(&directory, "cpu.cfs_quota_us")?, read(&directory, "cpu.cfs_period_us")?),
            };
            usize::try_from(number(&quota)?.div_ceil(number(&period)?.max(1)).max(1)).ok()
        });
        Machine { memory: memory.fold(self.memory, u64::min), processors: processors.fold(self.processors, usize::min) }
    }
}

/// The text of `/proc/self/cgroup` and `/proc/self/mountinfo`.
struct Groups {
    memberships: String,
    mounts: String,
}

impl Groups {
    /// The process's group for a controller, and its ancestors: the tightest limit among them holds.
    fn directories(&self, controller: &str) -> Vec<PathBuf> {
        let Some((mount_point, group)) = self.locate(Some(controller)).or_else(|| self.locate(None)) else {
            return Vec::new();
        };
        group.ancestors().map(|ancestor| mount_point.join(ancestor)).collect()
    }

    /// Where a v1 controller (or with `None` the v2 hierarchy) is mounted, and the process's group below that.
    fn locate(&self, controller: Option<&str>) -> Option<(&Path, &Path)> {
        let lists = |list: &str| list.split(',').any(|name| name == controller.unwrap_or_default());
        let group = self.memberships.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            lists(controllers).then_some(Path::new(group))
        })?;
        self.mounts.lines().find_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let wanted = match controller {
                Some(_) => filesystem.starts_with("cgroup ") && lists(filesystem.rsplit(' ').next()?),
                None => filesystem.starts_with("cgroup2 "),
            };
            let mut fields = mount.split(' ').skip(3);
            let (root, mount_point) = (fields.next()?, fields.next()?);
            wanted.then(|| (Path::new(mount_point), group.strip_prefix(root).unwrap_or(Path::new(""))))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> Machine {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mounts = mounts.replace("ROOT", root.path().to_str().unwrap());
        Machine { memory: 1 << 34, processors: 8 }.within(&Groups { memberships: memberships.into(), mounts })
    }

    #[test]
    fn v2_takes_the_tightest_ancestor_and_rounds_processors_up() {
        let files = [("a/memory.max", "1048576\n"), ("a/b/memory.max", "max\n"), ("a/b/cpu.max", "150000 100000\n")];
        let found = limits("0::/a/b\n", "30 20 0:26 / ROOT rw - cgroup2 cgroup2 rw\n", &files);
        assert_eq!(found, Machine { memory: 1 << 20, processors: 2 });
    }

    #[test]
    fn v1_in_a_container_sees_its_group_at_the_mount_point() {
        let mounts = "1 0 0:1 /docker/x ROOT/memory ro - cgroup cgroup rw,memory\n\
                      2 0 0:2 /docker/x ROOT/cpu ro - cgroup cgroup rw,cpu,cpuacct\n";
        let files = [
            ("memory/memory.limit_in_bytes", "2097152\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
        ];
        let found = limits("5:memory:/docker/x\n4:cpu,cpuacct:/docker/x\n0::/\n", mounts, &files);
        assert_eq!(found, Machine { memory: 2 << 20, processors: 8 });
    }
}

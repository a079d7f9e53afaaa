//! The scripts in `deploy/`, run on the executables that were built for these tests.

use std::fs;

use crate::sandbox::{PROJECT, Run, Sandbox};

const ENGINE: &str = if cfg!(feature = "engine") { "builtin" } else { "hotspot" };

#[test]
fn quickstart_shows_every_tool_and_cleans_up() {
    let sandbox = Sandbox::new();
    // The sandbox counts every process whose command line has this path.
    let scratch = sandbox.path("state");
    fs::create_dir(&scratch).unwrap();
    let mut quickstart = sandbox.command(format!("{PROJECT}/deploy/quickstart"));
    let output = quickstart.args(["--engine", ENGINE, "--bin"]).arg(&sandbox.bin).env("TMPDIR", &scratch).succeeds();
    for expected in [" Sample\n", "YGC", "\"orders\"", "Sample.takeOrders", "Heap dump file created", "closing"] {
        assert!(output.contains(expected), "no {expected:?} in {output}");
    }
    assert_eq!(sandbox.processes(), []);
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

mod needs_root {
    use super::*;

    #[test]
    fn the_packages_install_and_do_the_main_job() {
        let mut sandbox = Sandbox::new();
        let mut package = sandbox.command(format!("{PROJECT}/deploy/package"));
        let paths = package.args(["--out", "packages", "--bin"]).arg(&sandbox.bin).succeeds();
        let [deb, tarball] = paths.lines().collect::<Vec<_>>()[..] else { panic!("{paths}") };

        let mut install = sandbox.command("unshare");
        install.args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        let output = install.arg(format!("{PROJECT}/tests/daemon/install-deb")).args([deb, ENGINE]).succeeds();
        for expected in ["user vmd\n", "YGC", "Subject.main"] {
            assert!(output.contains(expected), "no {expected:?} in {output}");
        }
        assert!(sandbox.read("web.hprof").starts_with("JAVA PROFILE 1.0.2"));

        sandbox.command("tar").args(["xf", tarball]).succeeds();
        (sandbox.bin, sandbox.engine) = (sandbox.path(&format!("vmd-{}/bin", env!("CARGO_PKG_VERSION"))), ENGINE);
        sandbox.start_ready("web", "idle");
        assert!(sandbox.tool("jstack web").succeeds().contains("Subject.main"));
        assert!(sandbox.tool("jtop --json -d 100ms -n 1 web").succeeds().contains(r#""service":"web""#));
        sandbox.tool("vmd profile web -d 100ms -o web.svg").succeeds();
        assert!(sandbox.read("web.svg").contains("of processor time"));
    }
}

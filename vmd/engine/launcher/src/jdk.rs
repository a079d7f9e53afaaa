//! Finds the JDK whose class library the engine runs.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub const FEATURE_VERSION: &str = "17";

/// Directories whose children are JDKs.
const USUAL_FOLDERS: [&str; 5] = ["/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java", "/opt/java", "/opt"];

#[derive(Debug)]
pub struct Jdk {
    pub home: PathBuf,
    /// Such as `17.0.9+9`.
    pub runtime_version: String,
}

/// Looks in `JAVA_HOME`, then behind each `java` on `PATH`, then in the usual folders.
pub fn find() -> Result<Jdk> {
    let java_home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|directory| directory.join("java")).filter(|java| java.exists());
    let on_path = on_path.filter_map(|java| Some(java.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let usual = USUAL_FOLDERS.iter().flat_map(|folder| {
        let mut homes: Vec<_> =
            Path::new(folder).read_dir().into_iter().flatten().flatten().map(|e| e.path()).collect();
        homes.sort();
        homes
    });
    first_suitable(java_home.into_iter().chain(on_path).chain(usual))
}

fn first_suitable(homes: impl Iterator<Item = PathBuf>) -> Result<Jdk> {
    let mut other_version = None;
    for home in homes {
        let Ok(release) = std::fs::read_to_string(home.join("release")) else { continue };
        let field = |key| release.lines().find_map(|line| line.strip_prefix(key)).map(|text| text.trim_matches('"'));
        let Some(version) = field("JAVA_VERSION=") else { continue };
        if version.split(['.', '-']).next() != Some(FEATURE_VERSION) {
            other_version.get_or_insert_with(|| format!("{} is version {version}", home.display()));
        } else if let (true, Ok(home)) = (home.join("lib/modules").exists(), home.canonicalize()) {
            return Ok(Jdk { home, runtime_version: field("JAVA_RUNTIME_VERSION=").unwrap_or(version).to_owned() });
        }
    }
    Err(Error::Launcher(format!(
        "vmd-java runs the class library of OpenJDK {FEATURE_VERSION}, and {}.\n\
         Install it (on Debian or Ubuntu: apt install openjdk-{FEATURE_VERSION}-jdk-headless), or point JAVA_HOME at it.",
        other_version.unwrap_or_else(|| "no JDK was found".into())
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_versions_are_passed_over_and_named() {
        let root = tempfile::tempdir().unwrap();
        let jdk = |version: &str| {
            let home = root.path().join(version);
            std::fs::create_dir_all(home.join("lib")).unwrap();
            std::fs::write(home.join("lib/modules"), "").unwrap();
            std::fs::write(home.join("release"), format!("JAVA_VERSION=\"{version}\"\r\n")).unwrap();
            home
        };
        assert_eq!(first_suitable([jdk("21.0.1"), jdk("17.0.2")].into_iter()).unwrap().runtime_version, "17.0.2");
        let message = first_suitable([jdk("171")].into_iter()).unwrap_err().to_string();
        assert!(message.contains("is version 171") && message.contains("apt install openjdk-17"), "{message}");
        let message = first_suitable([root.path().to_owned()].into_iter()).unwrap_err().to_string();
        assert!(message.contains("no JDK was found"), "{message}");
    }
}

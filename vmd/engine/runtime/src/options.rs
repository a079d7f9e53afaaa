//! What the launcher hands to the runtime besides the flags.

use std::path::PathBuf;

/// Everything that the command line and the environment decided.
#[derive(Clone, Debug)]
pub struct Options {
    pub java_home: PathBuf,
    /// The system properties that the VM gives the class library, each key once.
    pub properties: Vec<(String, String)>,
    /// The VM's own arguments, as `RuntimeMXBean.getInputArguments` shows them.
    pub vm_arguments: Vec<String>,
    /// Directories and jars that the boot loader searches after the run-time image (`-Xbootclasspath/a`).
    pub boot_class_path_append: Vec<PathBuf>,
    /// Modules and the directories and jars whose classes replace theirs (`--patch-module`).
    pub module_patches: Vec<(String, Vec<PathBuf>)>,
    pub assertions: Assertions,
    /// Whether classes that use preview features may load.
    pub enable_preview: bool,
    pub heap: vmd_heap::HeapConfig,
    /// How many processors the VM may use.
    pub processors: usize,
}

impl Options {
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// The `-ea`, `-da`, `-esa` and `-dsa` options. Names are written with dots; of two equal ones the later wins.
#[derive(Clone, Debug, Default)]
pub struct Assertions {
    /// The default for classes that have a loader.
    pub user_default: bool,
    /// The default for the boot loader's classes.
    pub system_default: bool,
    pub classes: Vec<(String, bool)>,
    /// A rule covers subpackages too. The empty name is the unnamed package.
    pub packages: Vec<(String, bool)>,
}

impl Assertions {
    /// Whether assertions are on in a class, named with dots or slashes.
    pub fn enabled(&self, class_name: &str, boot_loader: bool) -> bool {
        let default = if boot_loader { self.system_default } else { self.user_default };
        if self.classes.is_empty() && self.packages.is_empty() {
            return default;
        }
        let rule = |rules: &[(String, bool)], name: &str| rules.iter().rfind(|rule| rule.0 == name).map(|rule| rule.1);
        let name = class_name.replace('/', ".");
        let for_package = || match name.contains('.') {
            true => name.rmatch_indices('.').find_map(|(end, _)| rule(&self.packages, &name[..end])),
            false => rule(&self.packages, ""),
        };
        rule(&self.classes, &name).or_else(for_package).unwrap_or(default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_assertion_rule_wins() {
        let rules = Assertions {
            user_default: true,
            system_default: false,
            classes: vec![("a.b.On".into(), false), ("a.b.On".into(), true)],
            packages: vec![("a.b".into(), false), ("a".into(), true), (String::new(), false)],
        };
        assert!(rules.enabled("a/b/On", false));
        assert!(!rules.enabled("a.b.c.Other", false));
        assert!(rules.enabled("a.bc.Other", true));
        assert!(!rules.enabled("Unnamed", false));
        assert!(rules.enabled("x.Y", false) && !rules.enabled("x.Y", true));
    }
}

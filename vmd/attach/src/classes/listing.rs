//! The loaded classes, from our engine's table or from HotSpot's tree of loaders.

use vmd_proto::v1::LoadedClass;

use crate::error::{Error, Result};
use crate::process::is_engine;
use crate::socket::{Patience, Target};

pub(crate) fn list(target: &Target, pattern: &str) -> Result<Vec<LoadedClass>> {
    let mut classes = if is_engine(&target.process.path("exe")) {
        from_engine(&String::from_utf8_lossy(&target.execute("listclasses", ["", "", ""], Patience::Brief)?))
    } else {
        match target.jcmd("VM.classloaders show-classes=true fold=false", Patience::Brief) {
            Err(Error::Refused(reason)) if reason.contains("Unknown diagnostic command") => {
                let pid = target.process.pid;
                return Err(Error::Unsupported(format!("{pid} cannot list its classes: HotSpot does from JDK 11 on")));
            }
            reply => from_hotspot(&String::from_utf8_lossy(&reply?)),
        }
    };
    classes.retain(|class| matches(pattern, &class.name));
    classes.sort_by(|one, other| (&one.name, &one.loader).cmp(&(&other.name, &other.loader)));
    Ok(classes)
}

fn matches(pattern: &str, name: &str) -> bool {
    let parts: Vec<&str> = pattern.split('*').collect();
    let [first, middle @ .., last] = &parts[..] else { return name.contains(pattern) };
    let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

pub(super) fn from_engine(table: &str) -> Vec<LoadedClass> {
    let class = |line: &str| {
        let mut fields = line.split('\t').map(String::from);
        let (name, loader, origin) = (fields.next()?, fields.next()?, fields.next()?);
        Some(LoadedClass { name, loader, origin, redefinitions: fields.next()?.parse().ok() })
    };
    table.lines().filter_map(class).collect()
}

/// `heading` is `<bootstrap>`, a loader's class, or its name in quotes and then its class.
fn hotspot_loader(heading: &str) -> String {
    match heading.strip_prefix('"').and_then(|named| named.rsplit_once("\", ")) {
        Some((name, class)) if class.starts_with("jdk.internal.loader.ClassLoaders$") => name.to_owned(),
        Some((name, _)) => format!("'{name}'"),
        None => heading.trim_matches(['<', '>']).to_owned(),
    }
}

fn from_hotspot(tree: &str) -> Vec<LoadedClass> {
    let (mut classes, mut loader) = (Vec::new(), String::new());
    for line in tree.lines().map(|line| line.trim_start_matches([' ', '|']).trim_end()) {
        if let Some(heading) = line.strip_prefix("+-- ") {
            loader = hotspot_loader(heading);
        } else if !line.starts_with('(') {
            // The first of a list follows a label such as `Hidden Classes:`.
            let name = line.split_once("Classes: ").map_or(line, |(_, name)| name);
            if !name.is_empty() && !name.starts_with('[') {
                classes.push(LoadedClass { name: name.to_owned(), loader: loader.clone(), ..LoadedClass::default() });
            }
        }
    }
    classes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_any_part_of_a_name_or_all_of_it_with_stars() {
        for pattern in ["", "*", "util.Hash", "java.*", "*Map", "java.*.Hash*p", "java.util.HashMap*"] {
            assert!(matches(pattern, "java.util.HashMap"), "{pattern}");
        }
        for pattern in ["hashmap", "util.*", "*Hash", "*Map*Hash*", "java.util.Hash*HashMap"] {
            assert!(!matches(pattern, "java.util.HashMap"), "{pattern}");
        }
    }
}

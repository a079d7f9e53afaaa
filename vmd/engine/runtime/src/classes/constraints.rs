//! Loader constraints (JVMS 5.3.4): promises that two loaders mean the same class by one name.

use super::{ClassRef, LoaderRef};
use crate::vm;
use rustc_hash::FxHashMap;
use vmd_classfile::descriptor;

/// Loaders that must agree, and on what, once one of them has loaded it.
struct Agreement {
    loaders: Vec<LoaderRef>,
    class: Option<ClassRef>,
}

#[derive(Default)]
pub(crate) struct Constraints(FxHashMap<Box<[u8]>, Vec<Agreement>>);

impl Constraints {
    /// Notes that `loader` is about to record `class`; fails with the class that it has promised instead.
    pub(super) fn admit(&mut self, loader: LoaderRef, class: ClassRef) -> Result<(), ClassRef> {
        let mut agreements = self.0.get_mut(class.name).into_iter().flatten();
        match agreements.find(|agreement| agreement.loaders.contains(&loader)) {
            Some(Agreement { class: Some(promised), .. }) if *promised != class => Err(promised),
            Some(agreement) => {
                agreement.class = Some(class);
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn impose(&mut self, name: &[u8], loaders: [LoaderRef; 2]) -> bool {
        let loaded = loaders.map(|loader| loader.find_loaded(name));
        if let [Some(first), Some(second)] = loaded {
            return first == second;
        }
        let agreements = self.0.entry(name.into()).or_default();
        let concerned = |agreement: &Agreement| loaders.iter().any(|loader| agreement.loaders.contains(loader));
        let promised = agreements.iter().filter(|agreement| concerned(agreement)).map(|agreement| agreement.class);
        let mut classes = promised.chain(loaded).flatten();
        let class = classes.next();
        if classes.any(|other| Some(other) != class) {
            return false;
        }
        let mut merged: Vec<_> =
            agreements.extract_if(.., |each| concerned(each)).flat_map(|each| each.loaders).collect();
        merged.retain(|loader| !loaders.contains(loader));
        merged.extend(loaders);
        agreements.push(Agreement { loaders: merged, class });
        true
    }

    pub(super) fn forget(&mut self, dead_loader: impl Fn(LoaderRef) -> bool, dead_class: impl Fn(ClassRef) -> bool) {
        self.0.retain(|_, agreements| {
            agreements.retain_mut(|agreement| {
                agreement.loaders.retain(|loader| !dead_loader(loader));
                agreement.class.take_if(|class| dead_class(class));
                agreement.loaders.len() > 1
            });
            !agreements.is_empty()
        });
    }

    /// Constrains every class that a field or method descriptor names. Returns the first name that cannot be.
    pub fn violated_by(descriptor: &[u8], first: LoaderRef, second: LoaderRef) -> Option<&[u8]> {
        if first == second {
            return None;
        }
        let types: Vec<&[u8]> = match descriptor.first() {
            Some(b'(') => {
                descriptor::parameters(descriptor).chain([descriptor::return_descriptor(descriptor)]).collect()
            }
            _ => vec![descriptor],
        };
        let names = types.into_iter().filter_map(|name| {
            name[name.iter().take_while(|byte| **byte == b'[').count()..].strip_prefix(b"L")?.strip_suffix(b";")
        });
        // Only the JDK's own loaders can define these, and they agree.
        let mut names = names.filter(|name| !name.starts_with(b"java/"));
        names.find(|name| !vm().constraints.lock().impose(name, [first, second]))
    }
}

//! The attach operations that only this engine has for its classes: listing, fetching and redefining them, and
//! observing their calls. Tables travel as lines of fields between tabs.

mod calls;
mod values;

pub use calls::observe;

use std::io::Read;

use vmd_runtime::classes::{self, Replacement, Verify};
use vmd_runtime::{ClassRef, LoaderRef, Thread, mutf8, vm};

use crate::commands::{Reply, java};

/// Class files come through the daemon's API, whose requests are far smaller.
const MAX_PAYLOAD_BYTES: u64 = 64 << 20;

/// A name may hold anything, tabs and line ends too.
fn row(fields: impl IntoIterator<Item = String>) -> String {
    let fields: Vec<String> = fields.into_iter().map(|field| field.replace(char::is_control, "?")).collect();
    fields.join("\t") + "\n"
}

/// `app`, or `com.example.Loader @1b6d3586`, or `'name' @1b6d3586`.
fn loader_label(thread: &Thread, loader: LoaderRef) -> String {
    let label = thread.scope(|| loader.name_and_id(thread));
    if loader.is_built_in() { label.replace('\'', "") } else { label }
}

fn describe(thread: &Thread, class: ClassRef) -> String {
    let (loader, origin) = (loader_label(thread, class.loader), class.origin().to_owned());
    row([class.external_name(), loader, origin, class.redefinitions().to_string()])
}

pub fn list(thread: &Thread) -> String {
    vm().defined_classes().into_iter().map(|class| describe(thread, class)).collect()
}

/// The classes of this name, which local handles keep loaded. `loader` is empty, or a loader's label or a word of it.
fn find_all(thread: &Thread, name: &str, loader: &str) -> Result<Vec<ClassRef>, String> {
    let mut found = vm().defined_classes();
    found.retain(|class| class.external_name() == name);
    if found.is_empty() {
        return Err(format!("no class {name} is loaded: `vmd class ls` shows those that are"));
    }
    let all = labels(thread, &found);
    let bare = |word: &str| word.trim_matches(['\'', '@']).to_owned();
    found.retain(|class| {
        let label = loader_label(thread, class.loader);
        loader.is_empty() || label == loader || label.split(' ').any(|word| bare(word) == bare(loader))
    });
    for class in &found {
        thread.strengthen(class.mirror());
    }
    if found.is_empty() { Err(format!("{name} is not from the loader {loader}, but from {all}")) } else { Ok(found) }
}

fn labels(thread: &Thread, classes: &[ClassRef]) -> String {
    classes.iter().map(|class| loader_label(thread, class.loader)).collect::<Vec<_>>().join(", ")
}

fn find_one(thread: &Thread, name: &str, loader: &str) -> Result<ClassRef, String> {
    match &find_all(thread, name, loader)?[..] {
        [class] => Ok(class),
        several => {
            Err(format!("several loaders have a {name}: choose with --loader among {}", labels(thread, several)))
        }
    }
}

pub fn bytes(thread: &Thread, name: &str, loader: &str) -> Result<Vec<u8>, String> {
    thread.scope(|| Ok(find_one(thread, name, loader)?.file_in_force().bytes.to_vec()))
}

/// Each file follows its length, which has four bytes, the highest first.
fn read_files(mut input: impl Read, count: usize) -> std::io::Result<Vec<Vec<u8>>> {
    let mut input = input.by_ref().take(MAX_PAYLOAD_BYTES);
    let next = |_| {
        let (mut length, mut file) = ([0; 4], Vec::new());
        input.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        let is_whole = input.by_ref().take(length.into()).read_to_end(&mut file)? == length as usize;
        if is_whole { Ok(file) } else { Err(std::io::ErrorKind::UnexpectedEof.into()) }
    };
    (0..count).map(next).collect()
}

/// Answers with the classes that were replaced, as [`list`] has them.
pub fn redefine(thread: &Thread, input: impl Read, count: &str, loader: &str) -> Reply {
    let count = count.parse().map_err(|_| format!("Invalid number of class files: {count}"))?;
    let files =
        thread.blocked(|| read_files(input, count)).map_err(|error| format!("cannot read the files: {error}"))?;
    // Verifying loads classes, and agents' transformers see the new files.
    java::become_visible(thread)?;
    thread.scope(|| {
        let mut replacements = Vec::<Replacement>::new();
        for (number, bytes) in (1..).zip(files) {
            let outline = vmd_classfile::parse(&bytes, vmd_classfile::Checks::Trusted);
            let name = outline.map_err(|error| format!("file {number} of {count} cannot be used: {error}"))?.name;
            let class = find_one(thread, &mutf8::dotted(name), loader)?;
            if replacements.iter().any(|earlier| earlier.class == class) {
                return Err(format!("two of the files are for {class:?}"));
            }
            replacements.push(Replacement { class, bytes: Some(bytes) });
        }
        classes::redefine(thread, &replacements, Verify::All)
            .map_err(|refusal| format!("nothing was changed: {}", refusal.reason))?;
        Ok(replacements.iter().map(|replacement| describe(thread, replacement.class)).collect())
    })
}

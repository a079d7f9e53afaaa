//! Prints the findings of a heap analysis, for `jhat --report` and `jmap -leaks`.

use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};
use vmd_proto::v1::HeapReport;
use vmd_proto::v1::heap_report::{Class, Step, Suspect};

/// A name from a dump must not move a terminal's cursor, or pass for another line.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|char| if char.is_control() { char.escape_default().to_string() } else { char.into() }).collect()
}

pub(crate) fn partial_note(offset: u64, problem: &str) -> String {
    format!("This dump is partial: it is sound up to byte {offset}, where {}.", printable(problem))
}

/// `{:>12}` does not pad these types themselves.
fn cells(count: u64, bytes: u64) -> String {
    format!("{:>14} {:>12}", HumanCount(count).to_string(), HumanBytes(bytes).to_string())
}

fn suspect_text(number: usize, suspect: &Suspect) -> String {
    let (size, objects) = (HumanBytes(suspect.retained_bytes), HumanCount(suspect.objects));
    let mut text = format!("\nSuspect {number}: {}, {size} in {objects} objects\n", printable(&suspect.holder));
    text += &format!("  {}\n  Mostly:\n", printable(&suspect.description));
    let row = |class: &Class| format!("  {}  {}\n", cells(class.instances, class.bytes), printable(&class.name));
    text.extend(suspect.contents.iter().map(row));
    text += "  Path from a root:\n";
    for step in &suspect.path {
        if step.skipped > 0 {
            text += &format!("    ... {} more objects\n", HumanCount(step.skipped));
        }
        text += &format!("    {} -> {}\n", printable(&step.via), printable(&step.class_name));
    }
    text
}

pub(crate) fn text(report: &HeapReport) -> String {
    let mut text = report.cut.as_ref().map(|cut| partial_note(cut.offset, &cut.problem) + "\n").unwrap_or_default();
    text += &format!(
        "{} objects take {}. {} of them, with {}, are strongly reachable.\n",
        HumanCount(report.objects),
        HumanBytes(report.bytes),
        HumanCount(report.reachable_objects),
        HumanBytes(report.reachable_bytes)
    );
    if report.suspects.is_empty() {
        text += "\nNo suspect: nothing retains a tenth of the reachable heap.\n";
    }
    text.extend((1..).zip(&report.suspects).map(|(number, suspect)| suspect_text(number, suspect)));
    for (title, classes) in
        [("Largest classes", &report.classes), ("Waiting for finalization", &report.finalizer_queue)]
    {
        if !classes.is_empty() {
            text += &format!("\n{title}:\n{:>14} {:>12} {:>12}  class\n", "instances", "shallow", "retained");
        }
        for class in classes {
            let (own, retained) = (cells(class.instances, class.bytes), HumanBytes(class.retained_bytes).to_string());
            text += &format!("{own} {retained:>12}  {}\n", printable(&class.name));
        }
    }
    if !report.duplicate_strings.is_empty() {
        text += &format!("\nDuplicate strings:\n{:>14} {:>12}  text\n", "copies", "wasted");
    }
    for string in &report.duplicate_strings {
        text += &format!("{}  \"{}\"\n", cells(string.copies, string.wasted_bytes), printable(&string.text));
    }
    text
}

pub(crate) fn json(report: &HeapReport) -> Value {
    let classes = |classes: &[Class]| {
        Value::from_iter(classes.iter().map(|Class { name, instances, bytes, retained_bytes }| {
            json!({"class": name, "instances": instances, "bytes": bytes, "retained_bytes": retained_bytes})
        }))
    };
    let step = |Step { via, class_name, id, skipped }: &Step| json!({"via": via, "class": class_name, "id": format!("{id:#x}"), "skipped": skipped});
    let suspects = report.suspects.iter().map(|suspect| {
        json!({
            "holder": suspect.holder,
            "description": suspect.description,
            "retained_bytes": suspect.retained_bytes,
            "objects": suspect.objects,
            "contents": classes(&suspect.contents),
            "path": Value::from_iter(suspect.path.iter().map(step)),
        })
    });
    let strings = report.duplicate_strings.iter();
    let strings = strings.map(|row| json!({"text": row.text, "copies": row.copies, "wasted_bytes": row.wasted_bytes}));
    json!({
        "objects": report.objects,
        "bytes": report.bytes,
        "reachable_objects": report.reachable_objects,
        "reachable_bytes": report.reachable_bytes,
        "partial": report.cut.as_ref().map(|cut| json!({"offset": cut.offset, "problem": cut.problem})),
        "suspects": Value::from_iter(suspects),
        "classes": classes(&report.classes),
        "duplicate_strings": Value::from_iter(strings),
        "finalizer_queue": classes(&report.finalizer_queue),
    })
}

//! `jhat`: analyses a heap dump, and prints the findings or serves them as pages.

mod html;
mod huge_pages;
mod objects;
mod pages;
mod server;

use std::fs::File;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use vmd_analysis::{Catalog, Growth, Heap, Progress, Source};

pub use self::huge_pages::HugePages;
use crate::cli::{self, Arguments, Failure, Result, usage};
use crate::heap_report::{self, partial_note, printable};
use crate::manual::Manual;

const DEFAULT_PORT: u16 = 7000;
const GROWTH_ROWS: usize = 20;

const MANUAL: Manual = Manual {
    name: "jhat",
    summary: "find what keeps the objects of a heap dump alive",
    synopses: &["[-port N] [-baseline FILE] FILE", "--report [-baseline FILE] FILE", "--histo FILE"],
    options: &[
        ("-port N", "serve the pages on this port of 127.0.0.1; the default is 7000, and 0 takes a free one"),
        ("-baseline FILE", "also show how each class has grown since this earlier dump"),
        ("--report", "print the leak suspects and the largest classes, and serve nothing"),
        ("--histo", "only count objects by class, which needs one pass and little memory"),
    ],
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Serve(u16),
    Report,
    Histogram,
}

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let (mut modes, mut baseline, mut files) = (Vec::new(), None, Vec::new());
    let mut words = arguments.words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value = || words.next().map_or_else(|| usage(format_args!("{word} needs a value")), Ok);
        match word {
            "-port" => modes.push(Mode::Serve(value()?.parse().or_else(|_| usage("a port is from 0 to 65535"))?)),
            "-baseline" => baseline = Some(value()?),
            "--report" => modes.push(Mode::Report),
            "--histo" => modes.push(Mode::Histogram),
            _ if word.starts_with('-') => return usage(format_args!("illegal argument: {word}")),
            _ => files.push(word),
        }
    }
    let [file] = files[..] else { return usage("name one heap dump") };
    let mode = match modes[..] {
        [] => Mode::Serve(DEFAULT_PORT),
        [mode] => mode,
        _ => return usage("choose one of -port, --report and --histo"),
    };
    match mode {
        Mode::Histogram if baseline.is_some() => usage("-baseline does not go with --histo"),
        Mode::Histogram => histogram(&read(file, catalog)?, arguments.json),
        Mode::Report => report(file, &analyse(file, baseline)?, arguments.json),
        Mode::Serve(_) if arguments.json => usage("--json needs --report or --histo"),
        Mode::Serve(port) => {
            // Before the long part, so that a port in use wastes no time.
            let listener = server::listen(port).await?;
            server::serve(listener, analyse(file, baseline)?).await
        }
    }
}

struct Analysis {
    file: String,
    heap: Heap,
    /// The earlier dump's name, and the changes since.
    baseline: Option<(String, Vec<Growth>)>,
}

fn analyse(file: &str, baseline: Option<&str>) -> Result<Analysis> {
    let earlier = baseline.map(|file| read(file, catalog)).transpose()?;
    if let Some(cut) = earlier.as_ref().and_then(|earlier| earlier.cut.as_ref()) {
        cli::report(&format!("The baseline overstates growth. {}", partial_note(cut.offset, cut.problem)));
    }
    let heap = read(file, Heap::analyse)?;
    let baseline = baseline.zip(earlier).map(|(name, earlier)| (name.to_owned(), heap.catalog.growth(&earlier)));
    Ok(Analysis { file: file.to_owned(), heap, baseline })
}

fn catalog(source: Source, progress: Progress<'_>) -> vmd_analysis::Result<Catalog> {
    Catalog::read(&source, progress, |_| {})
}

/// Shows the progress if standard error is a terminal.
fn read<T>(file: &str, work: impl FnOnce(Source, Progress<'_>) -> vmd_analysis::Result<T>) -> Result<T> {
    let style = ProgressStyle::with_template("{msg:20} {wide_bar} {elapsed}").expect("the template is valid");
    let bar = ProgressBar::new(1000).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(std::time::Duration::from_millis(250));
    let progress = |task: &'static str, done: f64| {
        bar.set_message(task);
        bar.set_position((done * 1000.0) as u64);
    };
    let source = File::open(file).map_err(Into::into).and_then(|file| Source::new(file, &progress));
    source.and_then(|source| work(source, &progress)).map_err(|error| unreadable(file, &error))
}

fn unreadable(file: &str, error: &vmd_analysis::Error) -> Failure {
    Failure::Message(format!("cannot read {file}: {error}"))
}

fn report(file: &str, analysis: &Analysis, json: bool) -> Result {
    let report = vmd_attach::heap_report(&analysis.heap).map_err(|error| unreadable(file, &error))?;
    let growth = analysis.baseline.as_ref().map(|(_, growth)| growth);
    if json {
        let row = |row: &Growth| json!({"class": row.name, "instances_added": row.instances, "bytes_added": row.bytes});
        let mut object = heap_report::json(&report);
        object["growth"] = growth.map(|growth| Value::from_iter(growth.iter().map(row))).into();
        return cli::print_json(object);
    }
    let mut text = heap_report::text(&report);
    if let Some(growth) = growth {
        text += &format!("\nGrowth since the baseline:\n{:>14} {:>12}  class\n", "instances", "bytes");
        let grown = growth.iter().filter(|row| row.bytes > 0).take(GROWTH_ROWS);
        text.extend(grown.map(|row| format!("{:>+14} {:>+12}  {}\n", row.instances, row.bytes, printable(&row.name))));
    }
    cli::print(text)
}

fn histogram(catalog: &Catalog, json: bool) -> Result {
    let mut classes: Vec<_> = catalog.classes.iter().filter(|class| class.instances > 0).collect();
    classes.sort_by_key(|class| std::cmp::Reverse(class.bytes));
    if json {
        let rows = classes.iter().map(|row| json!({"class": row.name, "instances": row.instances, "bytes": row.bytes}));
        let partial = catalog.cut.as_ref().map(|cut| json!({"offset": cut.offset, "problem": cut.problem}));
        return cli::print_json(json!({"partial": partial, "classes": Value::from_iter(rows)}));
    }
    let mut text = catalog.cut.as_ref().map(|cut| partial_note(cut.offset, cut.problem) + "\n").unwrap_or_default();
    text += &format!("{:>14} {:>14}  class\n", "instances", "bytes");
    text.extend(
        classes.iter().map(|row| format!("{:>14} {:>14}  {}\n", row.instances, row.bytes, printable(&row.name))),
    );
    cli::print(text)
}

//! The pages about the whole heap. They need no script.

use http::{StatusCode, Uri};
use vmd_analysis::{ClassId, ClassRow, Heap, Node, Result, Suspect};

use super::Analysis;
use super::html::{Html, count, figures, html, note, section, size, table};
use crate::heap_report::partial_note;

/// How many rows of a long list a page shows.
pub(super) const ROWS: usize = 200;
const MENU: [(&str, &str); 8] = [
    ("/", "Suspects"),
    ("/histo", "Classes"),
    ("/dominators", "Dominators"),
    ("/threads", "Threads"),
    ("/loaders", "Class loaders"),
    ("/strings", "Duplicate strings"),
    ("/finalizers", "Finalizer queue"),
    ("/growth", "Growth"),
];

/// A title and what comes under it.
pub(super) type Page = (String, Html);

pub(super) struct Site {
    analysis: Analysis,
    suspects: Vec<Suspect>,
    pub histogram: Vec<ClassRow>,
}

impl Site {
    pub fn new(analysis: Analysis) -> Result<Self> {
        Ok(Self { suspects: analysis.heap.suspects()?, histogram: analysis.heap.histogram(), analysis })
    }

    pub fn heap(&self) -> &Heap {
        &self.analysis.heap
    }

    pub fn page(&self, uri: &Uri) -> (StatusCode, String) {
        let (status, (title, body)) = match self.route(uri) {
            Some(Ok(page)) => (StatusCode::OK, page),
            Some(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, ("Cannot read the dump".into(), note(error))),
            None => (StatusCode::NOT_FOUND, ("Not found".into(), note("This dump has no such page or object."))),
        };
        let link = |(path, name): (&str, &str)| match path == uri.path() {
            true => html!(r#"<a href="{}" aria-current="page">{}</a>"#, path, name),
            false => html!(r#"<a href="{}">{}</a>"#, path, name),
        };
        let warning = self.heap().catalog.cut.iter().map(|cut| {
            let consequence = "Objects that nothing refers to are taken for roots.";
            html!(r#"<p class="notice" role="alert">{} {}</p>"#, partial_note(cut.offset, cut.problem), consequence)
        });
        let page = html!(
            r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{0} · jhat</title><link rel="stylesheet" href="/style.css">
<header><a class="brand" href="/">jhat</a><nav>{1}</nav><span class="quiet">{2}</span></header>
<main><h1>{0}</h1>{3}{4}</main></html>"#,
            title,
            Html::from_iter(MENU.map(link)),
            &self.analysis.file,
            Html::from_iter(warning),
            body
        );
        (status, page.0)
    }

    fn route(&self, uri: &Uri) -> Option<Result<Page>> {
        let parameter = |name| uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let from = parameter("from").map_or(Some(0), |from| from.parse::<u32>().ok())?.into();
        let object = |id: &str| self.heap().find(u64::from_str_radix(id.strip_prefix("0x")?, 16).ok()?);
        Some(match uri.path().trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            [""] => self.overview(),
            ["histo"] => Ok(self.classes(parameter("sort").unwrap_or_default())),
            ["dominators"] => self.dominated(Node::TOP).map(|table| {
                let meaning = "No one object keeps these alive. Each retains what would become garbage with it.";
                ("Dominators".into(), html!("{}<section>{}</section>", note(meaning), table))
            }),
            ["threads"] => self.threads(),
            ["loaders"] => self.loaders(),
            ["strings"] => self.strings(),
            ["finalizers"] => self.heap().finalizer_queue().map(|rows| {
                let meaning = "These objects are garbage, and wait for their finalize method to be called.";
                ("Finalizer queue".into(), html!("{}<section>{}</section>", note(meaning), self.class_table(&rows)))
            }),
            ["growth"] => Ok(self.growth()),
            ["class", number] => {
                let number = number.parse().ok()?;
                self.class(self.heap().catalog.class_ids().find(|class| *class == ClassId(number))?)
            }
            ["object", id] => self.object(object(id)?, from),
            ["referrers", id] => self.referrers(object(id)?),
            _ => return None,
        })
    }

    fn overview(&self) -> Result<Page> {
        let heap = self.heap();
        let (objects, bytes) = heap.totals();
        let mut parts = vec![figures([
            ("Objects", count(objects)),
            ("Their size", size(bytes)),
            ("Strongly reachable", size(heap.retained_size(Node::TOP))),
            ("Classes with instances", count(self.histogram.len() as u64)),
            ("File, unpacked", size(heap.catalog.file_bytes)),
        ])];
        if self.suspects.is_empty() {
            parts.push(section("No suspect", note("Nothing retains a tenth of the reachable heap.")));
        }
        for (number, suspect) in (1..).zip(&self.suspects) {
            let contents = suspect.contents.iter();
            let contents = contents.map(|row| [self.class_link(row.class), count(row.instances), size(row.bytes)]);
            let body = html!(
                "<p>{} <b>{}</b> in {} objects</p><p>{}</p><h3>Mostly</h3>{}<h3>Path from a root</h3>{}",
                self.share(suspect.retained),
                size(suspect.retained),
                count(suspect.objects),
                &suspect.description,
                table(["Class", "#Instances", "#Shallow"], contents),
                self.path_table(&suspect.path)?
            );
            parts.push(section(format!("{number}. {}", suspect.holder), body));
        }
        Ok(("Leak suspects".into(), Html::from_iter(parts)))
    }

    /// A bar that is full at the size of the reachable heap.
    pub fn share(&self, bytes: u64) -> Html {
        let total = self.heap().retained_size(Node::TOP);
        html!(r#"<progress aria-label="Share of the heap" value="{}" max="{}"></progress>"#, bytes, total)
    }

    pub fn class_link(&self, class: ClassId) -> Html {
        html!(r#"<a href="/class/{}">{}</a>"#, class.0, &self.heap().catalog[class].name)
    }

    fn class_table(&self, rows: &[ClassRow]) -> Html {
        let row = |row: &ClassRow| {
            [
                self.class_link(row.class),
                count(row.instances),
                size(row.bytes),
                size(row.retained),
                self.share(row.retained),
            ]
        };
        table(["Class", "#Instances", "#Shallow", "#Retained", "#Share"], rows.iter().map(row))
    }

    fn classes(&self, order: &str) -> Page {
        let mut rows = self.histogram.clone();
        match order {
            "name" => rows.sort_by_key(|row| &self.heap().catalog[row.class].name),
            "instances" => rows.sort_by_key(|row| std::cmp::Reverse(row.instances)),
            "retained" => rows.sort_by_key(|row| std::cmp::Reverse(row.retained)),
            _ => {}
        }
        let orders =
            ["shallow", "retained", "instances", "name"].map(|key| html!(r#" · <a href="?sort={0}">{0}</a>"#, key));
        let body = html!("<p>Sort by{}</p><section>{}</section>", Html::from_iter(orders), self.class_table(&rows));
        ("Classes".into(), body)
    }

    fn threads(&self) -> Result<Page> {
        let mut parts = Vec::new();
        for thread in self.heap().threads()? {
            let mut frames = Vec::new();
            for frame in &thread.frames {
                let local = |node: &Node| {
                    Ok(html!("<li>{} retains {}</li>", self.link(*node)?, size(self.heap().retained_size(*node))))
                };
                let locals: Html = frame.locals.iter().map(local).collect::<Result<_>>()?;
                frames.push(html!("<li><code>at {}</code><ul>{}</ul></li>", &frame.text, locals));
            }
            let object = thread.node.map(|node| self.link(node)).transpose()?.unwrap_or_default();
            let body = html!(
                r#"<p>{} and its local variables retain {}.</p><ol class="stack">{}</ol>"#,
                object,
                size(thread.retained),
                Html::from_iter(frames)
            );
            parts.push(section(thread.name, body));
        }
        if parts.is_empty() {
            parts.push(note("The dump records no thread."));
        }
        Ok(("Threads".into(), Html::from_iter(parts)))
    }

    fn loaders(&self) -> Result<Page> {
        let mut rows = Vec::new();
        for loader in self.heap().loaders()? {
            let object = loader.node.map(|node| self.link(node)).transpose()?.unwrap_or_default();
            let name = loader.name.unwrap_or_default().into();
            rows.push([object, name, count(loader.classes), count(loader.instances), size(loader.retained)]);
        }
        let table = table(["Loader", "Name", "#Classes", "#Instances", "#Retained with its classes"], rows);
        Ok(("Class loaders".into(), html!("<section>{}</section>", table)))
    }

    fn strings(&self) -> Result<Page> {
        let mut rows = Vec::new();
        for string in self.heap().duplicate_strings()? {
            let text = html!(r#"<a href="/object/{}">"{}"</a>"#, self.address(string.example)?, string.text);
            rows.push([text, count(string.copies), size(string.wasted)]);
        }
        let meaning = note("Reachable strings that have equal text in separate arrays.");
        let table = table(["Text", "#Copies", "#Wasted"], rows);
        Ok(("Duplicate strings".into(), html!("{}<section>{}</section>", meaning, table)))
    }

    fn growth(&self) -> Page {
        let Some((file, growth)) = &self.analysis.baseline else {
            return ("Growth".into(), note("Start jhat with -baseline and an earlier dump to see which classes grew."));
        };
        let signed = |change: i64, unsigned: fn(u64) -> Html| {
            html!("{}{}", if change < 0 { "−" } else { "+" }, unsigned(change.unsigned_abs()))
        };
        let rows = growth.iter().map(|row| [(&row.name).into(), signed(row.instances, count), signed(row.bytes, size)]);
        (
            format!("Growth since {file}"),
            html!("<section>{}</section>", table(["Class", "#Instances", "#Shallow"], rows)),
        )
    }
}

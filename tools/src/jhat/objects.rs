//! The pages about one object or class.

use vmd_analysis::{ClassId, Node, Path, Result, Value};

use super::html::{Html, count, figures, html, note, section, size, table};
use super::pages::{Page, ROWS, Site};

impl Site {
    pub(super) fn address(&self, node: Node) -> Result<String> {
        Ok(format!("{:#x}", self.heap().id(node)?))
    }

    pub(super) fn link(&self, node: Node) -> Result<Html> {
        let heap = self.heap();
        let detail = match (heap.text(node)?, heap.length(node)?) {
            (Some(text), _) => format!(" \"{text}\""),
            (None, Some(length)) => format!(" of {length}"),
            (None, None) => String::new(),
        };
        let (address, name) = (self.address(node)?, heap.type_name(node));
        Ok(html!(r#"<a href="/object/{0}">{1}</a>{2} <code class="quiet">{0}</code>"#, address, name, detail))
    }

    fn value(&self, value: Value) -> Result<[Html; 2]> {
        let text = match value {
            Value::Object(node) => return Ok([self.link(node)?, size(self.heap().retained_size(node))]),
            Value::Null => "null".to_owned(),
            Value::Missing(id) => format!("{id:#x}, which is not in the dump"),
            Value::Primitive(text) => text,
        };
        Ok([text.into(), Html::default()])
    }

    pub(super) fn path_table(&self, path: &Path) -> Result<Html> {
        let mut rows = Vec::new();
        for step in &path.steps {
            if step.skipped > 0 {
                rows.push(["…".into(), html!("{} more objects", count(step.skipped)), Html::default()]);
            }
            rows.push([(&step.via).into(), self.link(step.node)?, size(self.heap().retained_size(step.node))]);
        }
        Ok(table(["Held as or by", "Object", "#Retained"], rows))
    }

    /// The objects that retain the most, out of `total`.
    fn object_table(&self, nodes: impl Iterator<Item = Node>, total: u64) -> Result<Html> {
        let heap = self.heap();
        let row = |node| {
            let retained = heap.retained_size(node);
            Ok([self.link(node)?, size(heap.shallow_size(node)), size(retained), self.share(retained)])
        };
        let rows = heap.heaviest(nodes, ROWS).into_iter().map(row).collect::<Result<Vec<_>>>()?;
        Ok(html!("{}{}", table(["Object", "#Shallow", "#Retained", "#Share"], rows), more(total)))
    }

    pub(super) fn dominated(&self, node: Node) -> Result<Html> {
        self.object_table(self.heap().dominated(node), self.heap().dominated(node).count() as u64)
    }

    pub(super) fn class(&self, class: ClassId) -> Result<Page> {
        let heap = self.heap();
        let row = self.histogram.iter().find(|row| row.class == class);
        let (instances, bytes, retained) = row.map_or((0, 0, 0), |row| (row.instances, row.bytes, row.retained));
        let mut parts =
            vec![figures([("Instances", count(instances)), ("Shallow", size(bytes)), ("Retained", size(retained))])];
        if let Some(mirror) = heap.mirror(class) {
            parts.push(html!("<p>Its static fields and its loader are in {}.</p>", self.link(mirror)?));
        }
        parts.push(section("Instances", self.object_table(heap.instances(class), instances)?));
        Ok((heap.catalog[class].name.clone(), Html::from_iter(parts)))
    }

    /// `from` is the first element of an array to show.
    pub(super) fn object(&self, node: Node, from: u64) -> Result<Page> {
        let (heap, address) = (self.heap(), self.address(node)?);
        let mut parts = vec![figures([
            ("Shallow", size(heap.shallow_size(node))),
            ("Retained", size(heap.retained_size(node))),
            ("Objects retained", count(heap.retained_count(node))),
        ])];
        parts.extend(heap.text(node)?.map(|text| html!(r#"<p><code>"{}"</code></p>"#, text)));
        let class = self.class_link(heap.mirrored(node).unwrap_or(heap.class_id(node)));
        parts.push(html!(r#"<p><a href="/referrers/{}">Referrers</a> · instances of {}</p>"#, &address, class));
        parts.extend(heap.root_reason(node)?.map(|reason| html!("<p>It is a root: {}.</p>", reason)));
        if let Some(dominator) = heap.dominator(node).filter(|dominator| *dominator != Node::TOP) {
            parts.push(html!("<p>Its dominator is {}.</p>", self.link(dominator)?));
        }
        let path = match heap.path(node)? {
            Some(path) => self.path_table(&path)?,
            None => note("No strong reference leads here: it is garbage, or held only softly or weakly."),
        };
        parts.push(section("Path from a root", path));
        parts.push(match heap.length(node)? {
            Some(length) => section("Elements", self.elements(node, from, length)?),
            None => section("Fields", self.fields(node)?),
        });
        parts.push(section("What it dominates", self.dominated(node)?));
        Ok((format!("{} {address}", heap.type_name(node)), Html::from_iter(parts)))
    }

    fn fields(&self, node: Node) -> Result<Html> {
        let mut rows = Vec::new();
        for member in self.heap().members(node)? {
            let name = html!("{}{}", member.name, if member.weak { " (weak)" } else { "" });
            let class = member.declared_in.map(|class| self.class_link(class)).unwrap_or_default();
            let [value, retained] = self.value(member.value)?;
            rows.push([name, value, class, retained]);
        }
        Ok(table(["Name", "Value", "Declared in", "#Retained"], rows))
    }

    fn elements(&self, node: Node, from: u64, length: u64) -> Result<Html> {
        let (end, mut rows) = (from + ROWS as u64, Vec::new());
        for (index, element) in (from..).zip(self.heap().elements(node, from..end)?) {
            let [value, retained] = self.value(element)?;
            rows.push([index.into(), value, retained]);
        }
        let next = (end < length).then(|| html!(r#"<p><a href="?from={}">Next</a> of {}</p>"#, end, count(length)));
        Ok(html!("{}{}", table(["#Index", "Value", "#Retained"], rows), next.unwrap_or_default()))
    }

    pub(super) fn referrers(&self, node: Node) -> Result<Page> {
        let heap = self.heap();
        let (referrers, total) = heap.referrers(node, ROWS)?;
        let row = |referrer| Ok([self.link(referrer)?, heap.reference(referrer, node)?.into()]);
        let table = table(["Object", "Through"], referrers.into_iter().map(row).collect::<Result<Vec<_>>>()?);
        Ok(("Referrers".into(), html!("<p>Of {}</p><section>{}{}</section>", self.link(node)?, table, more(total))))
    }
}

fn more(total: u64) -> Html {
    match total.saturating_sub(ROWS as u64) {
        0 => Html::default(),
        rest => html!(r#"<p class="quiet">And {} more.</p>"#, count(rest)),
    }
}

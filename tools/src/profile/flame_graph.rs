//! Draws a profile as a flame graph, in one SVG file.
//!
//! Each box is a viewport of its own, placed in percent. So the picture fills any window, and labels clip themselves.

use std::collections::BTreeMap;

use vmd_proto::v1::Profile;
use vmd_proto::v1::profile::frame::Kind;

use super::{amount, frames_of, summary};
use crate::markup::{Html, html};

const ROW_PIXELS: usize = 17;
/// Narrower boxes are left out, which bounds the size of the picture.
const LEAST_SHARE: f64 = 0.0002;
const STYLE: &str = "text { font: 12px sans-serif; fill: #1b1b1b } .heading { font-size: 16px } \
    .box { cursor: pointer } .box rect { stroke: white } .box:hover rect { stroke: black }";

/// A method, as called along one path.
#[derive(Default)]
struct Node<'a> {
    weight: f64,
    weight_by_kind: BTreeMap<Kind, f64>,
    /// Indexes into the list of nodes, which spares deep stacks any recursion.
    callees: BTreeMap<&'a str, usize>,
}

struct Placed<'a> {
    name: &'a str,
    kind: Kind,
    depth: usize,
    start: f64,
    weight: f64,
}

fn word_and_colour(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Unspecified => ("", "#d9d9d9"),
        Kind::Java => ("Java", "#fbb46c"),
        Kind::Interpreted => ("interpreted", "#f9dc7c"),
        Kind::Compiled => ("compiled", "#f79d5c"),
        Kind::Inlined => ("inlined", "#f8c4a0"),
        Kind::Native => ("native", "#e79aa8"),
        Kind::Vm => ("the VM's own", "#b9c7dd"),
        Kind::Class => ("allocated", "#9fd3b4"),
    }
}

/// The first node is the root.
fn call_tree(profile: &Profile) -> Vec<Node<'_>> {
    let mut nodes = vec![Node::default()];
    for stack in &profile.stacks {
        let (mut at, weight) = (0, stack.weight as f64);
        nodes[at].weight += weight;
        for frame in frames_of(profile, stack) {
            let next = nodes.len();
            at = *nodes[at].callees.entry(&frame.name).or_insert(next);
            if at == next {
                nodes.push(Node::default());
            }
            nodes[at].weight += weight;
            *nodes[at].weight_by_kind.entry(frame.kind()).or_default() += weight;
        }
    }
    nodes
}

/// Callees stand on their caller in the order of their names. A box has the kind that it mostly ran as.
fn place<'a>(nodes: &[Node<'a>]) -> Vec<Placed<'a>> {
    let (mut placed, mut waiting) = (Vec::new(), vec![("all", &nodes[0], 0, 0.0)]);
    while let Some((name, node, depth, mut start)) = waiting.pop() {
        if node.weight <= nodes[0].weight * LEAST_SHARE {
            continue;
        }
        let kind = node.weight_by_kind.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(kind, _)| *kind);
        placed.push(Placed { name, kind: kind.unwrap_or_default(), depth, start, weight: node.weight });
        for (name, &callee) in &node.callees {
            waiting.push((name, &nodes[callee], depth + 1, start));
            start += nodes[callee].weight;
        }
    }
    placed
}

impl Placed<'_> {
    /// A method without its package, which would often fill the box.
    fn label(&self) -> &str {
        let package_end = self.name.rmatch_indices('.').nth(1).filter(|_| !matches!(self.kind, Kind::Vm | Kind::Class));
        package_end.map_or(self.name, |(dot, _)| &self.name[dot + 1..])
    }

    fn draw(&self, profile: &Profile, total: f64, top: usize) -> Html {
        let (word, colour) = word_and_colour(self.kind);
        let (left, width) = (100.0 * self.start / total, 100.0 * self.weight / total);
        let title = format!("{}: {}, {width:.1}%, {word}", self.name, amount(profile, self.weight));
        html!(
            "<svg class=\"box\" x=\"{}%\" y=\"{}\" width=\"{}%\" height=\"{}\"><title>{}</title>\
             <rect width=\"100%\" height=\"100%\" fill=\"{}\"/><text x=\"4\" y=\"13\">{}</text></svg>\n",
            format_args!("{left:.4}"),
            top,
            format_args!("{width:.4}"),
            ROW_PIXELS,
            title.trim_end_matches(", "),
            colour,
            self.label(),
        )
    }
}

fn legend(boxes: &[Placed]) -> Html {
    let mut kinds: Vec<_> = boxes.iter().map(|placed| placed.kind).filter(|kind| *kind != Kind::Unspecified).collect();
    kinds.sort();
    kinds.dedup();
    let entry = |(word, colour)| html!("<tspan fill=\"{}\">■</tspan> {} ", colour, word);
    let hint =
        if boxes.is_empty() { "Nothing was sampled." } else { "· Click a box to zoom in, and “all” to zoom out." };
    html!("{}{}", Html::from_iter(kinds.into_iter().map(word_and_colour).map(entry)), hint)
}

pub fn flame_graph(profile: &Profile) -> String {
    let nodes = call_tree(profile);
    let boxes = place(&nodes);
    let notes: Vec<_> = [legend(&boxes)].into_iter().chain(profile.warnings.iter().map(Html::from)).collect();
    let depth = boxes.iter().map(|placed| placed.depth).max().unwrap_or(0);
    let height = (notes.len() + depth + 4) * ROW_PIXELS;
    let note = |(row, note): (usize, Html)| html!("<text x=\"4\" y=\"{}\">{}</text>\n", row * ROW_PIXELS + 8, note);
    let draw = |placed: &Placed| placed.draw(profile, nodes[0].weight, height - (placed.depth + 1) * ROW_PIXELS);
    let picture = html!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%\" height=\"{}\">\n<style>{}</style>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n<text class=\"heading\" x=\"4\" y=\"22\">{}</text>\n\
         {}{}<script><![CDATA[\n{}]]></script>\n</svg>\n",
        height,
        STYLE,
        summary(profile),
        Html::from_iter((2..).zip(notes).map(note)),
        Html::from_iter(boxes.iter().map(draw)),
        Html(include_str!("zoom.js").to_owned()),
    );
    // XML has no way to write these two.
    picture.0.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

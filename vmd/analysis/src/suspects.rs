//! Names the places where memory piles up.
//!
//! From the top of the dominator tree, the search goes down for as long as a few objects hold nearly everything. It
//! stops where the size spreads over many, which is usually a collection's array. The last field of the application on
//! the path there is the one to blame.

use std::cmp::Reverse;

use crate::catalog::Shape;
use crate::{ClassRow, Heap, Node, Path, Result, Step};

/// A suspect retains at least one part in this many of the reachable heap.
const SHARE: u64 = 10;
const MAX_DESCENT: usize = 64;
/// This many objects of one class, each retaining the next, are a list or a tree.
const CHAIN_LENGTH: usize = 8;
const CONTENT_ROWS: usize = 5;
const THREAD_LOCAL_ENTRY: &str = "java.lang.ThreadLocal$ThreadLocalMap$Entry";

pub struct Suspect {
    /// Where the memory piles up. For a group, that place in its largest member.
    pub node: Node,
    /// What holds it, such as `static field shop.Cart.ALL`.
    pub holder: String,
    /// The finding, in sentences.
    pub description: String,
    pub retained: u64,
    pub objects: u64,
    /// The classes that take most of it.
    pub contents: Vec<ClassRow>,
    pub path: Path,
}

impl Heap {
    /// Largest first.
    pub fn suspects(&self) -> Result<Vec<Suspect>> {
        let threshold = (self.retained_size(Node::TOP) / SHARE).max(1);
        let is_large = |node: &Node| self.retained_size(*node) >= threshold;
        let mut suspects = Vec::new();
        for top in self.dominated(Node::TOP).filter(is_large) {
            for node in self.piles(top, threshold) {
                suspects.push(self.suspect(node, &|| Box::new(std::iter::once(node)))?);
            }
        }
        // Objects that two collections share, or one for each thread, have no dominator but the top.
        let small = || self.dominated(Node::TOP).filter(|node| !is_large(node) && self.mirrored(*node).is_none());
        for row in self.tally(small()).into_iter().filter(|row| row.retained >= threshold) {
            let members = || small().filter(move |node| self.class_id(*node) == row.class);
            let mut example = self.heaviest(members(), 1)[0];
            if self.previous(example).is_none() {
                example = self.piles(example, self.retained_size(example) / 2)[0];
            }
            suspects.push(self.suspect(example, &|| Box::new(members()))?);
        }
        suspects.sort_by_key(|suspect| Reverse(suspect.retained));
        Ok(suspects)
    }

    /// The objects under `top` where the size spreads out. There is at least one.
    fn piles(&self, top: Node, threshold: u64) -> Vec<Node> {
        let (mut piles, mut pending) = (Vec::new(), vec![(top, 0)]);
        while let Some((node, depth)) = pending.pop() {
            let mut large = self.heaviest(self.dominated(node), SHARE as usize);
            large.retain(|child| self.retained_size(*child) >= threshold);
            let in_large: u64 = large.iter().map(|child| self.retained_size(*child)).sum();
            let is_nearly_all = in_large >= self.retained_size(node) / 4 * 3;
            let goes_on = match self.class(node).shape {
                _ if large.is_empty() || depth == MAX_DESCENT => false,
                // A class's static fields have nothing to do with each other.
                _ if self.mirrored(node).is_some() => true,
                Shape::Array(_) => is_nearly_all && large.len() == 1,
                Shape::Instance => is_nearly_all && !self.begins_chain(node),
            };
            if goes_on {
                pending.extend(large.into_iter().map(|child| (child, depth + 1)));
            } else {
                piles.push(node);
            }
        }
        piles
    }

    fn begins_chain(&self, node: Node) -> bool {
        let heaviest_child = |node: &Node| self.dominated(*node).max_by_key(|child| self.retained_size(*child));
        let chain = std::iter::successors(Some(node), heaviest_child).take(CHAIN_LENGTH);
        chain.take_while(|link| self.class_id(*link) == self.class_id(node)).count() == CHAIN_LENGTH
    }

    fn suspect<'a>(&self, node: Node, members: &dyn Fn() -> Box<dyn Iterator<Item = Node> + 'a>) -> Result<Suspect> {
        let path = self.path(node)?.expect("what has a dominator is reachable");
        let (blamed, holder) = self.holder(&path.steps)?;
        let mut contents = self.tally(members().flat_map(|member| self.retained(member)));
        let (objects, retained) = contents.iter().fold((0, 0), |sum, row| (sum.0 + row.instances, sum.1 + row.bytes));
        let share = 100.0 * retained as f64 / self.retained_size(Node::TOP) as f64;
        let amount = format!("{share:.0}% of the reachable heap");
        let mut description = match (members().count(), members().next()) {
            (count @ 2.., Some(member)) => format!(
                "{count} instances of {} together retain {amount}. The largest part is held by {holder}.",
                self.type_name(member)
            ),
            _ => format!("The {} held by {holder} retains {amount}.", self.type_name(path.steps[blamed].node)),
        };
        for row in contents.iter().filter(|row| self.catalog.extends(row.class, "java.lang.ClassLoader")).take(1) {
            let name = &self.catalog[row.class].name;
            description += &format!(" That keeps class loaders alive: {} of {name}.", row.instances);
        }
        description.extend(self.outer_holder(&path.steps[..blamed])?);
        contents.truncate(CONTENT_ROWS);
        Ok(Suspect { node, holder, description, retained, objects, contents, path })
    }

    /// The step to blame, and the words for it.
    fn holder(&self, steps: &[Step]) -> Result<(usize, String)> {
        let last = |is_wanted: &dyn Fn(&Step) -> bool| steps.iter().rposition(is_wanted);
        let application = last(&|step| step.declared_in.is_some_and(|class| !self.catalog[class].is_jdk()));
        match application.max(last(&|step| self.is_thread_local_value(step))) {
            Some(index) if self.is_thread_local_value(&steps[index]) => {
                Ok((index, self.thread_local(&steps[..=index])?))
            }
            index => {
                let index = index.or_else(|| last(&|step| step.via.starts_with("static "))).unwrap_or(0);
                Ok((index, steps[index].via.clone()))
            }
        }
    }

    fn is_thread_local_value(&self, step: &Step) -> bool {
        step.declared_in.is_some_and(|class| self.catalog[class].name == THREAD_LOCAL_ENTRY)
    }

    /// `steps` end at a thread's value of a `ThreadLocal`.
    fn thread_local(&self, steps: &[Step]) -> Result<String> {
        let entry = steps.last().and_then(|value| self.previous(value.node));
        let key = entry.map_or(Ok(None), |entry| self.field(entry, "referent"))?;
        let mut words = match key.and_then(|key| Some((self.previous(key)?, key))) {
            Some((referrer, key)) => format!("the ThreadLocal in {}", self.reference(referrer, key)?),
            None => "a ThreadLocal that no field refers to".to_owned(),
        };
        let thread = steps.iter().rfind(|step| self.catalog.extends(self.class_id(step.node), "java.lang.Thread"));
        if let Some(name) = thread.map_or(Ok(None), |thread| self.given_name(thread.node))? {
            words += &format!(" for thread \"{name}\"");
        }
        Ok(words)
    }

    /// The field to blame may itself lie in something that should have gone: a class loader, or a thread's value.
    fn outer_holder(&self, steps: &[Step]) -> Result<Option<String>> {
        let is_unloadable = |step: &Step| match self.mirrored(step.node) {
            Some(class) => !self.catalog.is_permanent(class),
            None => false,
        };
        if let Some(index) = steps.iter().position(is_unloadable) {
            let class = self.mirrored(steps[index].node).map(|class| self.catalog[class].record.loader);
            let Some(loader) = class.and_then(|id| self.find(id)) else { return Ok(None) };
            let (name, (_, holder)) = (self.type_name(loader), self.holder(&steps[..=index])?);
            return Ok(Some(format!(" It belongs to a class loader, a {name}, that is kept alive by {holder}.")));
        }
        let Some(index) = steps.iter().rposition(|step| self.is_thread_local_value(step)) else { return Ok(None) };
        Ok(Some(format!(" It is reached through {}.", self.thread_local(&steps[..=index])?)))
    }
}

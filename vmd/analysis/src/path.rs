//! The chain of references from a root to an object, in words.

use std::collections::VecDeque;

use vmd_hprof::Root;

use crate::graph::Anchor;
use crate::{ClassId, Heap, Node, Result, Value};

/// How many steps are kept at each end of a long path.
const END_STEPS: usize = 24;

pub struct Path {
    /// The first is a root.
    pub steps: Vec<Step>,
}

pub struct Step {
    pub node: Node,
    /// What refers to the object: `static field a.B.c`, `field a.B.c`, `element 3`, or for a root the reason.
    pub via: String,
    /// How many objects are left out before this one.
    pub skipped: u64,
    /// The class that declares the field, if `via` is one.
    pub(crate) declared_in: Option<ClassId>,
}

impl Heap {
    /// `None` if the object is unreachable.
    pub fn path(&self, target: Node) -> Result<Option<Path>> {
        if !self.is_reachable(target) {
            return Ok(None);
        }
        let mut backwards = std::iter::successors(Some(target), |node| self.previous(*node));
        let near_target: Vec<_> = backwards.by_ref().take(END_STEPS).collect();
        let (mut near_root, mut skipped) = (VecDeque::new(), 0);
        for node in backwards {
            if near_root.len() == END_STEPS {
                near_root.pop_back();
                skipped += 1;
            }
            near_root.push_front(node);
        }
        let step = |(index, node)| {
            let (via, declared_in) = match self.previous(node) {
                Some(referrer) => self.edge(referrer, node)?,
                None => (self.root_reason(node)?.unwrap_or_else(|| "nothing in this partial dump".to_owned()), None),
            };
            Ok(Step { node, via, declared_in, skipped: if index == END_STEPS { skipped } else { 0 } })
        };
        let nodes = near_root.into_iter().chain(near_target.into_iter().rev());
        Ok(Some(Path { steps: nodes.enumerate().map(step).collect::<Result<_>>()? }))
    }

    /// How one object refers to another.
    pub fn reference(&self, from: Node, to: Node) -> Result<String> {
        Ok(self.edge(from, to)?.0)
    }

    fn edge(&self, from: Node, to: Node) -> Result<(String, Option<ClassId>)> {
        let members = self.members(from)?.into_iter().filter(|member| member.value == Value::Object(to));
        if let Some(member) = members.min_by_key(|member| member.weak) {
            let Some(class) = member.declared_in else { return Ok((member.name, None)) };
            let kind = match (self.mirrored(from), member.weak) {
                (Some(_), _) => "static field",
                (None, true) => "weak field",
                (None, false) => "field",
            };
            return Ok((format!("{kind} {}.{}", self.catalog[class].name, member.name), Some(class)));
        }
        Ok((self.position(from, to)?.map_or("<class>".to_owned(), |index| format!("element {index}")), None))
    }

    /// What makes this object a root, if it is one.
    pub fn root_reason(&self, node: Node) -> Result<Option<String>> {
        let root = match self.anchors.get(&node) {
            None => return Ok(None),
            Some(Anchor::Permanent) => Root::SystemClass,
            Some(Anchor::Recorded(root)) => *root,
        };
        Ok(Some(match root {
            Root::SystemClass => "a class that is never unloaded".to_owned(),
            Root::Unknown => "the VM".to_owned(),
            Root::Monitor => "a lock that is held".to_owned(),
            Root::JniGlobal => "a JNI global reference".to_owned(),
            Root::Thread { thread, .. } => format!("the running thread \"{}\"", self.thread_name(thread)?),
            Root::JavaFrame { thread, frame } => {
                let frame = self.catalog.frame(thread, frame);
                let place = frame.map(|frame| format!(" of {}", self.catalog.frame_text(frame))).unwrap_or_default();
                format!("a local variable{place} in thread \"{}\"", self.thread_name(thread)?)
            }
            Root::JniLocal { thread, .. } | Root::NativeStack { thread } | Root::ThreadBlock { thread } => {
                format!("native code in thread \"{}\"", self.thread_name(thread)?)
            }
        }))
    }

    pub(crate) fn thread_name(&self, serial: u32) -> Result<String> {
        let node = self.catalog.threads.get(&serial).and_then(|(id, _)| self.find(*id));
        Ok(node.map_or(Ok(None), |node| self.given_name(node))?.unwrap_or_else(|| format!("#{serial}")))
    }
}

//! Reuses values that were just loaded or stored.

use super::Emitter;
use crate::ir::*;

/// Bounds the work at each access and merge.
const MAX_KNOWN: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Known {
    pub access: Access,
    object: Value,
    index: Value,
    value: Value,
}

impl Known {
    fn new(access: Access, args: &[Value], value: Value) -> Known {
        let index = if access.place == Place::Element { args[1] } else { Value::NONE };
        Known { access, object: args[0], index, value }
    }

    fn same_place(&self, other: &Known) -> bool {
        other.access.is_movable()
            && (self.object, self.index, self.access.alias()) == (other.object, other.index, other.access.alias())
    }
}

impl Emitter<'_> {
    fn remember(&mut self, known: Known) {
        if let Some(path) = self.current.as_mut().filter(|_| known.access.is_movable()) {
            if path.memory.len() == MAX_KNOWN {
                path.memory.remove(0);
            }
            path.memory.push(known);
        }
    }

    pub fn assume_field(&mut self, object: Value, access: Access, value: Value) {
        self.remember(Known::new(access, &[object], value));
    }

    /// Drops what `writer` may have changed.
    pub(super) fn forget(&mut self, alias: Alias, writer: Value) {
        let Some(mut memory) = self.current.as_mut().map(|path| std::mem::take(&mut path.memory)) else { return };
        match self.graph[writer].op {
            Op::Store(Access { place: Place::Bytes, volatile: false, .. }) => {
                memory.retain(|known| known.access.alias() != alias)
            }
            Op::Store(access) if alias != Alias::Everything => {
                let stored = Known::new(access, &self.graph[writer].args, Value::NONE);
                let apart = |one: Value, other: Value| one != other && self.differ(one, other);
                memory.retain(|known| {
                    known.access.alias() != alias
                        || apart(known.object, stored.object)
                        || apart(known.index, stored.index)
                });
            }
            _ => memory.retain(|known| known.access.constancy == Constancy::Final),
        }
        if let Some(path) = &mut self.current {
            path.memory = memory;
        }
    }

    pub(super) fn emit_load(&mut self, access: Access, node: Node) -> Value {
        if let Some(constant) = self.constant_load(access, &node.args) {
            return constant;
        }
        let wanted = Known::new(access, &node.args, Value::NONE);
        if let Some(known) = self.current.iter().flat_map(|path| &path.memory).find(|known| known.same_place(&wanted)) {
            let value = known.value;
            if node.ty.class.is_some() && self.graph[value].ty.class.is_none() {
                self.assume(value, node.ty);
            }
            return value;
        }
        let value = self.append(node);
        self.remember(Known { value, ..wanted });
        value
    }

    /// The stored value must already be in the range of its type.
    pub(super) fn emit_store(&mut self, access: Access, node: Node) -> Value {
        let known = Known::new(access, &node.args, node.args[node.args.len() - 1]);
        let store = self.append(node);
        self.remember(known);
        store
    }
}

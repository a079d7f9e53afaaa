//! The questions that may load classes: assignability, common superclasses and protected access.

use std::iter::successors;

use super::types::{Element, Name, Type};
use super::{Classes, Failure, Strategy, Verified, Verifier};
use crate::access;
use crate::pool::MemberRef;

impl<C: Classes> Verifier<'_, '_, C> {
    fn load(&mut self, name: Name) -> Verified<C, C::Class> {
        // A hidden class cannot be found by its name.
        if Type::Class(name) == self.this {
            return Ok(self.classes.current());
        }
        if let Some(class) = *self.names.loaded(name) {
            return Ok(class);
        }
        let class = self.classes.load(self.names.spelling(name)).map_err(Failure::Loading)?;
        Ok(*self.names.loaded(name).insert(class))
    }

    /// `class` and its superclasses.
    fn lineage(&self, class: C::Class) -> impl Iterator<Item = C::Class> {
        successors(Some(class), |&class| self.classes.superclass(class))
    }

    /// Whether a superclass of the current class has this name.
    pub(super) fn is_superclass(&self, name: &[u8]) -> bool {
        self.lineage(self.classes.current()).skip(1).any(|class| self.classes.name(class) == name)
    }

    #[inline]
    pub(super) fn is_assignable(&mut self, from: Type, to: Type) -> Verified<C, bool> {
        if from == to || to == Type::Top {
            return Ok(true);
        }
        self.is_subtype(from, to)
    }

    fn is_subtype(&mut self, from: Type, to: Type) -> Verified<C, bool> {
        let Some((to_dimensions, to_element)) = to.shape() else { return Ok(false) };
        let Some((from_dimensions, from_element)) = from.shape() else { return Ok(from == Type::Null) };
        let (Some(extra_dimensions), Element::Class(to)) = (from_dimensions.checked_sub(to_dimensions), to_element)
        else {
            return Ok(false);
        };
        let from = Type::array(extra_dimensions, from_element);
        if from.shape().is_none() || Type::Class(to) == self.object {
            return Ok(from.shape().is_some());
        }
        let target = self.load(to)?;
        match from {
            // Interfaces are checked when they are called, not here.
            Type::Class(_) if self.classes.is_interface(target) => Ok(true),
            Type::Class(from) => {
                let source = self.load(from)?;
                Ok(self.lineage(source).any(|class| class == target))
            }
            // HotSpot's old verifier lets an array of primitives pass for any interface.
            Type::Array { dimensions: 1, element: Element::Primitive(_) } if self.strategy == Strategy::Inference => {
                Ok(self.classes.is_interface(target))
            }
            _ => Ok(matches!(self.names.spelling(to), b"java/lang/Cloneable" | b"java/io/Serializable")),
        }
    }

    /// The most specific type of both; `Top` if they have nothing in common.
    pub(super) fn common_type(&mut self, known: Type, incoming: Type) -> Verified<C, Type> {
        if known == incoming || (incoming == Type::Null && known.is_initialized_reference()) {
            return Ok(known);
        }
        let (Some(left), Some(right), Type::Class(object)) = (known.shape(), incoming.shape(), self.object) else {
            return Ok(if known == Type::Null && incoming.is_initialized_reference() { incoming } else { Type::Top });
        };
        // An array of primitives is, to other arrays, just an object.
        let [left, right] = [left, right].map(|(dimensions, element)| match element {
            Element::Class(name) => (dimensions, name),
            Element::Primitive(_) => (dimensions - 1, object),
        });
        let is_related = left.0 == right.0 && left.1 != object && right.1 != object;
        let element = if is_related { self.common_superclass(left.1, right.1)?.unwrap_or(object) } else { object };
        Ok(Type::array(left.0.min(right.0), Element::Class(element)))
    }

    fn common_superclass(&mut self, left: Name, right: Name) -> Verified<C, Option<Name>> {
        let (left, right) = (self.load(left)?, self.load(right)?);
        let Some(common) = self.lineage(left).find(|&class| self.lineage(right).any(|other| other == class)) else {
            return Ok(None);
        };
        if common == self.classes.current() {
            return Ok(Some(self.names.intern(self.class.name.into())));
        }
        let name = self.names.intern(self.classes.name(common).to_vec().into());
        // The superclass may be one that the current loader cannot see by name.
        self.names.loaded(name).get_or_insert(common);
        Ok(Some(name))
    }

    /// The rule of JVMS 4.10.1.8: a protected member of a superclass in another package may be used only on
    /// instances of the current class.
    pub(super) fn may_access(&mut self, member: &MemberRef<'_>, holder: Type, receiver: Type) -> Verified<C, bool> {
        let Type::Class(holder) = holder else { return Ok(true) };
        let current = self.classes.current();
        if receiver == self.this || !self.is_superclass(member.class_name) {
            return Ok(true);
        }
        let holder = self.load(holder)?;
        let declaration = self.lineage(holder).find_map(|class| {
            self.classes.declared_access(class, member.name, member.descriptor).map(|flags| (class, flags))
        });
        let is_guarded = declaration
            .is_some_and(|(class, flags)| flags & access::PROTECTED != 0 && !self.classes.is_in_current_package(class));
        if !is_guarded || !self.lineage(current).any(|class| class == holder) {
            return Ok(true);
        }
        // Even in an interface, a plain `Object` does not pass for the current class here.
        Ok(receiver != self.object && self.is_assignable(receiver, self.this)?)
    }
}

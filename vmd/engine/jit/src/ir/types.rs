//! What is known about a reference.

use vmd_runtime::{ClassRef, metaspace};

#[derive(Clone, Copy, Debug)]
pub struct RefType {
    /// The object, unless null, is an instance of this.
    pub class: Option<ClassRef>,
    /// It is of that very class.
    pub exact: bool,
    pub non_null: bool,
    /// For a constant array, through how many dimensions elements that are not zero are constant too.
    pub stable_dimensions: u8,
}

/// The class whose address is a constant in the graph, or is passed to a leaf function.
pub fn class_at(address: i64) -> ClassRef {
    // SAFETY: the compilation keeps its constants from being unloaded, and running code the objects of its classes.
    unsafe { metaspace::at(address as u32) }
}

pub fn has_no_subtypes(class: ClassRef) -> bool {
    class.bottom().primitive.is_some() || class.bottom().is(vmd_classfile::access::FINAL)
}

impl RefType {
    pub const UNKNOWN: RefType = RefType { class: None, exact: false, non_null: false, stable_dimensions: 0 };
    pub const NON_NULL: RefType = RefType { non_null: true, ..RefType::UNKNOWN };

    pub fn exactly(class: ClassRef) -> RefType {
        RefType { class: Some(class), exact: true, ..RefType::NON_NULL }
    }

    /// What a successful type test shows.
    pub fn instance_of(class: ClassRef) -> RefType {
        RefType { class: Some(class), exact: has_no_subtypes(class), ..RefType::UNKNOWN }
    }

    /// What a descriptor promises. The verifier lets anything pass for an interface.
    pub fn declared(class: ClassRef) -> RefType {
        if class.bottom().is_interface() { RefType::UNKNOWN } else { RefType::instance_of(class) }
    }

    pub fn not_null(self) -> RefType {
        RefType { non_null: true, ..self }
    }

    pub fn exact_class(&self) -> Option<ClassRef> {
        self.class.filter(|_| self.exact)
    }

    /// Both hold. Of two unrelated classes, one that is no interface says more.
    pub fn and(self, other: RefType) -> RefType {
        let prefer_other = match (self.class, other.class) {
            (_, None) => false,
            (None, _) => true,
            _ if self.exact || other.exact => !self.exact,
            (Some(own), Some(theirs)) => {
                !own.is_subtype_of(theirs) && (theirs.is_subtype_of(own) || !theirs.is_interface())
            }
        };
        RefType {
            non_null: self.non_null || other.non_null,
            stable_dimensions: self.stable_dimensions.max(other.stable_dimensions),
            ..if prefer_other { other } else { self }
        }
    }

    /// One of them holds.
    pub fn or(self, other: RefType) -> RefType {
        let class = self.class.zip(other.class).and_then(|(own, theirs)| {
            if own.is_subtype_of(theirs) {
                return Some(theirs);
            }
            own.ancestry().find(|&above| theirs.is_subtype_of(above))
        });
        let exact = self.exact && other.exact && self.class == other.class;
        RefType { class, exact, non_null: self.non_null && other.non_null, stable_dimensions: 0 }
    }

    /// Whether an object of this type is an instance of `target`, if the type alone tells.
    pub fn is_instance_of(&self, target: ClassRef) -> Option<bool> {
        let class = self.class?;
        if class.is_subtype_of(target) {
            return Some(true);
        }
        let in_one_tree = |class: ClassRef| !class.is_interface() && !class.is_array();
        (self.exact || in_one_tree(class) && in_one_tree(target) && !target.is_subtype_of(class)).then_some(false)
    }
}

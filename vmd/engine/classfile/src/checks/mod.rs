//! The format checks of JVMS 4.8, as HotSpot 17 makes them. Those that need other classes are the runtime's.

mod attributes;
mod code;
mod flags;
mod names;
mod pool;

use std::fmt::Display;
use std::hash::Hash;

use rustc_hash::FxHashSet;

use crate::class::{Checks, ClassFile, Member};
use crate::descriptor;
use crate::error::{FormatError, text};
use crate::pool::ConstantPool;

type Checked<T = ()> = Result<T, FormatError>;

const MAX_ARGUMENT_SLOTS: usize = 255;
const OBJECT: &[u8] = b"java/lang/Object";

pub(crate) struct Checker<'a> {
    pub pool: &'a ConstantPool<'a>,
    pub major: u16,
    /// What messages call the class.
    pub class: &'a [u8],
    pub checks: Checks,
}

impl<'a> Checker<'a> {
    /// Checks all that follows the class's own name.
    pub fn declarations(&self, class: &ClassFile<'a>) -> Checked {
        let extends_object = class.super_name == Some(OBJECT);
        self.require(!class.is_interface() || extends_object, "Interfaces must have java.lang.Object as superclass")?;
        self.require(
            class.name != OBJECT || class.interfaces.is_empty(),
            "java.lang.Object cannot implement an interface",
        )?;
        if let Some(name) = first_duplicate(class.interfaces.iter()) {
            return Err(self.error(format_args!("Duplicate interface name \"{}\"", text(name))));
        }
        for field in &class.fields {
            self.field_flags(field.access, class.is_interface())?;
            self.field_name(field.name)?;
            self.field_descriptor(field.name, field.descriptor)?;
            self.field_attributes(field)?;
        }
        self.distinct_members("field", &class.fields)?;
        class.methods.iter().try_for_each(|method| self.method(method, class.is_interface()))?;
        self.distinct_members("method", &class.methods)?;
        self.class_attributes(class)
    }

    fn method(&self, method: &Member<'a>, in_interface: bool) -> Checked {
        self.method_name(method.name)?;
        self.method_flags(method, in_interface)?;
        if in_interface && method.name == b"<init>" {
            let message = format!("Interface cannot have a method named <init>, class file {}", text(self.class));
            return Err(FormatError::format(message));
        }
        self.method_descriptor(method.name, method.descriptor)?;
        let argument_slots = usize::from(!method.is_static()) + descriptor::parameter_slots(method.descriptor);
        self.require(argument_slots <= MAX_ARGUMENT_SLOTS, "Too many arguments in method signature")?;
        self.method_attributes(method, argument_slots)
    }

    fn distinct_members(&self, kind: &str, members: &[Member<'_>]) -> Checked {
        let Some((name, descriptor)) = first_duplicate(members.iter().map(|member| (member.name, member.descriptor)))
        else {
            return Ok(());
        };
        Err(self.error(format_args!(
            "Duplicate {kind} name \"{}\" with signature \"{}\"",
            text(name),
            text(descriptor)
        )))
    }

    fn error(&self, problem: impl Display) -> FormatError {
        FormatError::in_class(problem, self.class)
    }

    #[inline]
    fn require(&self, holds: bool, problem: impl Display) -> Checked {
        if holds { Ok(()) } else { Err(self.error(problem)) }
    }

    #[inline]
    fn present<T>(&self, value: Option<T>, problem: impl Display) -> Checked<T> {
        value.ok_or_else(|| self.error(problem))
    }
}

fn first_duplicate<T: Copy + Eq + Hash>(mut items: impl ExactSizeIterator<Item = T>) -> Option<T> {
    if items.len() < 2 {
        return None;
    }
    let mut seen = FxHashSet::with_capacity_and_hasher(items.len(), Default::default());
    items.find(|&item| !seen.insert(item))
}

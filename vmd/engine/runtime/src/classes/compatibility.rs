//! Whether one class file can take the place of another in a running VM: they may differ in method bodies alone.

use super::redefine::{Objection, Refusal};
use crate::mutf8;
use std::collections::{BTreeMap, BTreeSet};
use vmd_classfile::{ClassFile, Member, access, descriptor};

type Names<'a> = BTreeSet<&'a [u8]>;

fn field_name(field: &Member) -> String {
    format!("the field {} {}", descriptor::external_name(field.descriptor), mutf8::text(field.name))
}

fn method_name(method: &Member) -> String {
    let result = descriptor::external_name(descriptor::return_descriptor(method.descriptor));
    let parameters = descriptor::external_parameters(method.descriptor);
    let remark = if method.name.starts_with(b"lambda$") { ", which is the body of a lambda" } else { "" };
    format!("the method {result} {}({parameters}){remark}", mutf8::text(method.name))
}

/// The first member that is added, removed or has other modifiers; `objections` are in that order.
fn compare_members<'a>(
    old: &'a [Member<'a>],
    new: &'a [Member<'a>],
    name: fn(&Member) -> String,
    [added, removed, modified]: [Objection; 3],
) -> Result<(), Refusal> {
    let by_signature = |members: &'a [Member<'a>]| -> BTreeMap<_, _> {
        members.iter().map(|member| ((member.name, member.descriptor), member)).collect()
    };
    let (old, new) = (by_signature(old), by_signature(new));
    let first_extra = |among: &BTreeMap<_, &Member>, others: &BTreeMap<_, &Member>| {
        among.iter().find(|(signature, _)| !others.contains_key(*signature)).map(|(_, member)| name(member))
    };
    let (objection, reason) = match (first_extra(&new, &old), first_extra(&old, &new)) {
        (Some(extra), Some(missing)) => (added, format!("adds {extra}, and removes {missing}")),
        (Some(extra), None) => (added, format!("adds {extra}")),
        (None, Some(missing)) => (removed, format!("removes {missing}")),
        (None, None) => match old.values().zip(new.values()).find(|(old, new)| old.access != new.access) {
            Some((member, _)) => (modified, format!("changes the modifiers of {}", name(member))),
            None => return Ok(()),
        },
    };
    Err(Refusal::new(objection, format!("the new class file {reason}")))
}

fn class_names<'a>(file: &ClassFile<'a>, indexes: impl IntoIterator<Item = u16>) -> Names<'a> {
    indexes.into_iter().filter_map(|index| file.pool.class_name(index)).collect()
}

fn nest<'a>(file: &ClassFile<'a>) -> [Names<'a>; 2] {
    let (host, members) = (file.attributes.nest_host(&file.pool), file.attributes.nest_members(&file.pool));
    if file.major < 55 { Default::default() } else { [class_names(file, host), class_names(file, members)] }
}

fn permitted_subclasses<'a>(file: &ClassFile<'a>) -> Option<Names<'a>> {
    file.attributes.permitted_subclasses(&file.pool).filter(|_| file.major >= 61).map(|all| class_names(file, all))
}

fn record_components<'a>(file: &ClassFile<'a>) -> Option<Vec<[&'a [u8]; 2]>> {
    let components = file.attributes.record(&file.pool).filter(|_| file.major >= 60)?;
    Some(components.iter().map(|component| [component.name, component.descriptor]).collect())
}

pub(super) fn check<'a>(old: &'a ClassFile<'a>, new: &'a ClassFile<'a>) -> Result<(), Refusal> {
    use Objection::*;
    let interfaces = |file: &ClassFile<'a>| file.interfaces.iter().copied().collect::<Names>();
    let differences = [
        (old.super_name != new.super_name, Hierarchy, "superclass"),
        (interfaces(old) != interfaces(new), Hierarchy, "interfaces"),
        ((old.access ^ new.access) & !access::SUPER != 0, ClassModifiers, "modifiers"),
        (nest(old) != nest(new), ClassAttribute, "nest: its inner classes, or the class around it"),
        (permitted_subclasses(old) != permitted_subclasses(new), ClassAttribute, "permitted subclasses"),
        (record_components(old) != record_components(new), ClassAttribute, "record components"),
    ];
    if let Some((_, objection, part)) = differences.into_iter().find(|(differs, ..)| *differs) {
        return Err(Refusal::new(objection, format!("the new class file changes its {part}")));
    }
    compare_members(&old.fields, &new.fields, field_name, [Fields; 3])?;
    compare_members(&old.methods, &new.methods, method_name, [MethodAdded, MethodRemoved, MethodModifiers])
}

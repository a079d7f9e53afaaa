//! What compiled code takes for granted without checking, and which code must go when that changes.
//!
//! A class is listed under its supertypes before [`Dependents::broken_by_class`] takes the lock, and code is checked
//! and installed under the same lock. So one of the two always notices the other.

use rustc_hash::FxHashMap;
use vmd_classfile::access;
use vmd_runtime::compiled::{self, CodeId};
use vmd_runtime::{ClassRef, FieldRef, Handle, MethodRef, Thread};

/// A larger hierarchy is not searched.
const MAX_SUBCLASSES: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Assumption {
    /// On every instance of `context`, a call of `method` runs `target`.
    UniqueTarget { context: ClassRef, method: MethodRef, target: MethodRef },
    /// The handles are the compilation's own roots.
    CallSiteTarget { site: Handle, field: FieldRef, target: Handle },
}

fn has_instances(class: ClassRef) -> bool {
    !class.is(access::ABSTRACT | access::INTERFACE)
}

/// What `method` selects in `context` and all its linked subclasses, if that is one method.
pub fn unique_target(context: ClassRef, method: MethodRef) -> Option<MethodRef> {
    // Arrays are listed under no class.
    context.super_class?;
    let (mut pending, mut found) = (vec![context], None);
    for _ in 0..MAX_SUBCLASSES {
        let Some(class) = pending.pop() else { return found };
        if has_instances(class) {
            let target = class.try_select(method)?;
            if *found.get_or_insert(target) != target {
                return None;
            }
        }
        pending.extend(class.subtypes.lock().iter());
    }
    None
}

impl Assumption {
    pub fn holds(&self, thread: &Thread) -> bool {
        match *self {
            Assumption::UniqueTarget { context, method, target } => unique_target(context, method) == Some(target),
            Assumption::CallSiteTarget { site, field, target } => site.value(thread, field).object() == Some(target),
        }
    }
}

#[derive(Default)]
pub struct Dependents {
    /// By context: each method and its only target, with the code that relies on that.
    calls: FxHashMap<ClassRef, FxHashMap<(MethodRef, MethodRef), Vec<CodeId>>>,
    /// By the call site's identity hash.
    call_sites: FxHashMap<i32, Vec<CodeId>>,
}

fn add_to(users: &mut Vec<CodeId>, code: CodeId) {
    if users.len() == users.capacity() {
        users.retain(|&user| compiled::is_valid(user));
    }
    if users.last() != Some(&code) {
        users.push(code);
    }
}

impl Dependents {
    pub fn add(&mut self, thread: &Thread, assumption: Assumption, code: CodeId) {
        let users = match assumption {
            Assumption::UniqueTarget { context, method, target } => {
                self.calls.entry(context).or_default().entry((method, target)).or_default()
            }
            Assumption::CallSiteTarget { site, .. } => self.call_sites.entry(site.identity_hash(thread)).or_default(),
        };
        add_to(users, code);
    }

    /// Code stays listed until it is invalid, since another thread may break the same assumption meanwhile.
    pub fn broken_by_class(&mut self, class: ClassRef) -> Vec<CodeId> {
        let mut broken = Vec::new();
        for context in class.ancestry().filter(|_| has_instances(class)) {
            let Some(calls) = self.calls.get_mut(&context) else { continue };
            calls.retain(|&(method, target), users| {
                if class.try_select(method) != Some(target) {
                    users.retain(|&user| compiled::is_valid(user));
                    broken.extend(users.iter());
                }
                !users.is_empty()
            });
        }
        broken
    }

    pub fn broken_by_call_site(&mut self, thread: &Thread, site: Handle) -> Vec<CodeId> {
        let Some(users) = self.call_sites.get_mut(&site.identity_hash(thread)) else { return Vec::new() };
        users.retain(|&user| compiled::is_valid(user));
        users.clone()
    }

    /// The code that named these classes is gone already.
    pub fn forget(&mut self, is_dead: &dyn Fn(ClassRef) -> bool) {
        self.calls.retain(|context, calls| {
            calls.retain(|(method, target), _| !is_dead(method.class) && !is_dead(target.class));
            !is_dead(context)
        });
        self.call_sites.retain(|_, users| users.iter().any(|&user| compiled::is_valid(user)));
    }
}

//! Access control (JVMS 5.4.4).

use crate::classes::Module;
use crate::{Class, ClassRef, Loader, Result, Thread, java, jdk, mutf8};
use std::cell::Cell;
use vmd_classfile::access;

enum Refusal {
    NonPublic,
    Unread,
    Unexported,
}

fn refusal(from: &Class, class: ClassRef) -> Option<Refusal> {
    let class = class.bottom();
    if from.package == class.package || from.is_magic_accessor || class.primitive.is_some() {
        None
    } else if !class.is(access::PUBLIC) {
        Some(Refusal::NonPublic)
    } else if !from.module().can_read(class.module()) {
        Some(Refusal::Unread)
    } else {
        (!class.package.is_exported_to(from.module())).then_some(Refusal::Unexported)
    }
}

pub fn can_access_class(from: &Class, class: ClassRef) -> bool {
    refusal(from, class).is_none()
}

fn module_name(thread: &Thread, module: &Module) -> String {
    match &module.name {
        Some(name) => format!("module {}", name.name),
        None => {
            format!("unnamed module @{:#x}", module.object(thread).map_or(0, |object| object.identity_hash(thread)))
        }
    }
}

fn module_refusal(thread: &Thread, from: &Class, class: &Class, refusal: Refusal) -> String {
    let (ours, theirs) = (module_name(thread, from.module()), module_name(thread, class.module()));
    let reason = match refusal {
        Refusal::Unread => format!("{ours} does not read {theirs}"),
        _ => format!("{theirs} does not export {} to {ours}", mutf8::dotted(&class.package.name)),
    };
    format!("class {from:?} (in {ours}) cannot access class {class:?} (in {theirs}) because {reason}")
}

/// Throws `IllegalAccessError` unless `from` may name `class`.
pub fn check_class_access(thread: &Thread, from: &Class, class: ClassRef) -> Result<()> {
    let class = class.bottom();
    let message = match refusal(from, class) {
        None => return Ok(()),
        Some(Refusal::NonPublic) => {
            format!("failed to access class {class:?} from class {from:?} ({})", class.places(thread, from))
        }
        Some(refusal) => module_refusal(thread, from, class, refusal),
    };
    thread.throw(java::ILLEGAL_ACCESS_ERROR, message)
}

/// Asks the security manager, if there is one, whether code of `from` may have `class` from `loader`.
pub fn check_package_access(thread: &Thread, from: &Class, loader: &Loader, class: ClassRef) -> Result<()> {
    thread_local! {
        /// The manager's own code resolves classes too, and must not be asked about those.
        static ASKING: Cell<bool> = const { Cell::new(false) };
    }
    if loader.is_boot() || jdk::SYSTEM.get().mirror().object(thread, &jdk::SECURITY_MANAGER).is_none() || ASKING.get() {
        return Ok(());
    }
    let domain = from.mirror().object(thread, &jdk::mirror::PROTECTION_DOMAIN);
    let (Some(loader), Some(domain)) = (loader.object(thread), domain) else { return Ok(()) };
    // Code may always use the classes of its own domain, as the JDK's modules do with their internal packages.
    if class.bottom().mirror().object(thread, &jdk::mirror::PROTECTION_DOMAIN) == Some(domain) {
        return Ok(());
    }
    ASKING.set(true);
    let arguments = [loader.into(), class.bottom().mirror().into(), domain.into()];
    let verdict = jdk::loader::CHECK_PACKAGE_ACCESS.call(thread, &arguments);
    ASKING.set(false);
    verdict.map(drop)
}

pub(crate) fn check_supertype_access(thread: &Thread, class: &Class, supertype: ClassRef) -> Result<()> {
    let role = if supertype.is_interface() { "superinterface" } else { "superclass" };
    // Extending reflection's accessors lifts all checks, so only reflection's own loader may.
    let is_reflection = || {
        let loader = class.loader.object(thread).map(|loader| loader.class());
        loader.is_none_or(|loader| {
            loader.loader.is_boot() && loader.name == b"jdk/internal/reflect/DelegatingClassLoader"
        })
    };
    let message = match refusal(class, supertype) {
        _ if supertype.is_magic_accessor && !is_reflection() => format!(
            "class {class:?} loaded by {} cannot access jdk/internal/reflect superclass {supertype:?}",
            class.loader.name_and_id(thread)
        ),
        None => return Ok(()),
        Some(Refusal::NonPublic) => {
            let modifier = if supertype.is(access::ABSTRACT) && !supertype.is_interface() { "abstract " } else { "" };
            format!(
                "class {class:?} cannot access its {modifier}{role} {supertype:?} ({})",
                class.places(thread, supertype)
            )
        }
        Some(refusal) => {
            let check = if supertype.is_interface() { "superinterface check" } else { "superclass access check" };
            format!("{check} failed: {}", module_refusal(thread, class, supertype, refusal))
        }
    };
    thread.throw(java::ILLEGAL_ACCESS_ERROR, message)
}

/// Whether `from` may use a member with these flags that `declarer` declares, through a reference to `holder`.
pub fn can_access_member(
    thread: &Thread,
    from: ClassRef,
    holder: ClassRef,
    declarer: ClassRef,
    flags: u16,
) -> Result<bool> {
    if flags & access::PUBLIC != 0 || from == declarer || from.is_magic_accessor {
        return Ok(true);
    } else if flags & access::PRIVATE != 0 {
        return Ok(from.nest_host(thread)? == declarer.nest_host(thread)?);
    }
    let related = flags & access::STATIC != 0 || holder.is_subtype_of(from) || from.is_subtype_of(holder);
    let inherits = flags & access::PROTECTED != 0 && from.is_subtype_of(declarer) && related;
    Ok(inherits || from.package == declarer.package)
}

//! `invokedynamic` and method handles.
//!
//! The class library does the real work. For each dynamic call it gives a static *adapter* method and an *appendix*,
//! an object to pass after the arguments. Adapters reach their targets through the [`Linker`] methods.

use super::{ConstantIndex, Key, check_class_access, throw_again};
use crate::classes::{File, Linker};
use crate::jdk::{self, invoke};
use crate::{Class, ClassRef, Handle, Method, MethodRef, Result, Thread, java, metaspace, strings, vm};
use rustc_hash::FxHashMap;
use vmd_classfile::{BasicType, Constant, Member, access, descriptor};
use vmd_heap::{ObjRef, access as heap};

const REF_INVOKE_VIRTUAL: i32 = 5;

/// A linked dynamic call.
#[derive(Clone, Copy)]
pub struct CallSite {
    pub adapter: MethodRef,
    /// Among the calling class's constants.
    pub appendix: Option<ConstantIndex>,
}

pub(crate) type Linkers = FxHashMap<(Linker, Vec<u8>), MethodRef>;

/// The method that stands for `declared`, one of `MethodHandle`'s linkers, when called with this descriptor.
pub fn linker_method(declared: MethodRef, descriptor: &[u8]) -> Option<MethodRef> {
    let linker = match declared.name {
        b"invokeBasic" => Linker::InvokeBasic,
        b"linkToStatic" => Linker::LinkToStatic,
        b"linkToSpecial" => Linker::LinkToSpecial,
        b"linkToVirtual" => Linker::LinkToVirtual,
        b"linkToInterface" => Linker::LinkToInterface,
        _ => return None,
    };
    let erase = |descriptor: &[u8]| -> &[u8] {
        match BasicType::of(descriptor) {
            BasicType::Reference => b"Ljava/lang/Object;",
            BasicType::Long => b"J",
            BasicType::Float => b"F",
            BasicType::Double => b"D",
            BasicType::Void => b"V",
            _ => b"I",
        }
    };
    let parameters = descriptor::parameters(descriptor).map(erase).collect::<Vec<_>>().concat();
    let erased = [b"(", &parameters[..], b")", erase(descriptor::return_descriptor(descriptor))].concat();
    Some(*vm().linkers.lock().entry((linker, erased)).or_insert_with_key(|(_, erased)| {
        let member = Member {
            access: declared.access & !access::VARARGS | access::SYNTHETIC,
            name: declared.name,
            descriptor: erased.clone().leak(),
            attributes: Default::default(),
        };
        metaspace::forever(Method::new(declared.file, declared.index, &member, Some(linker)))
    }))
}

/// The method that a call of the linker `method` goes to. It takes the same arguments, less any `MemberName`.
/// Reaches a safepoint only to throw.
///
/// # Safety
/// `arguments` fit `method`, and come from the JDK's own lambda forms.
#[inline]
pub(crate) unsafe fn linker_target(
    thread: &Thread,
    linker: Linker,
    method: MethodRef,
    arguments: *mut u64,
) -> Result<MethodRef> {
    // SAFETY: by the contract, each object has the class that is assumed, and each `MemberName` is a resolved method.
    unsafe {
        let argument = |index: usize| ObjRef::from_bits(arguments.add(index).read() as usize);
        let member = match linker {
            Linker::InvokeBasic => argument(0)
                .and_then(|handle| heap::load(handle, invoke::FORM.offset()))
                .and_then(|form| heap::load(form, invoke::FORM_ENTRY.offset())),
            _ => argument(usize::from(method.argument_slots) - 1),
        };
        let Some(member) = member else { return thread.throw_bare(java::NULL_POINTER) };
        let target: MethodRef = metaspace::at(member.field(invoke::MEMBER_TARGET.offset()).read());
        match linker {
            Linker::InvokeBasic | Linker::LinkToStatic => Ok(target),
            _ => match argument(0) {
                None => thread.throw_bare(java::NULL_POINTER),
                Some(_) if linker == Linker::LinkToSpecial => Ok(target),
                Some(receiver) => Class::of_object(receiver).select(thread, target),
            },
        }
    }
}

/// The `MethodType` that `class` means by a method descriptor.
pub fn method_type(thread: &Thread, class: ClassRef, descriptor: &[u8]) -> Result<Handle> {
    let mirror = |descriptor| {
        let named = class.loader.load_type(thread, descriptor)?;
        check_class_access(thread, class, named).map(|()| Some(named.mirror()))
    };
    let parameters =
        thread.new_array_from(jdk::CLASS.get(), descriptor::parameters(descriptor).collect::<Vec<_>>(), mirror)?;
    let result = mirror(descriptor::return_descriptor(descriptor))?;
    Ok(invoke::FIND_METHOD_TYPE.call(thread, &[result.into(), parameters.into()])?.object().expect("never null"))
}

impl File {
    /// Links the `invokedynamic` of pool entry `index` at `bci` in `method`, one of this file's.
    pub(crate) fn link_call_site(&self, thread: &Thread, method: &Method, bci: usize, index: u16) -> Result<CallSite> {
        self.link_once(thread, Key::CallSite(method.index, bci as u16), |appendix| {
            let (Constant::InvokeDynamic { bootstrap, .. }, Some((name, descriptor))) =
                (self.pool.get(index), self.pool.name_and_type_of(index))
            else {
                return self.throw_bad_entry(thread, index);
            };
            let (bootstrap, arguments) = self.bootstrap_specifier(thread, bootstrap)?;
            let (name, call_type) =
                (strings::intern_mutf8(thread, name)?, method_type(thread, self.class(), descriptor)?);
            let caller = self.class().mirror().into();
            let arguments =
                [caller, i32::from(index).into(), bootstrap, name.into(), call_type.into(), arguments, appendix.into()];
            invoke::LINK_CALL_SITE.call(thread, &arguments)
        })
    }

    /// Links the calls of pool entry `index`, a reference to the signature-polymorphic `method`.
    pub(crate) fn link_polymorphic(&self, thread: &Thread, method: &Method, index: u16) -> Result<CallSite> {
        self.link_once(thread, Key::Polymorphic(index), |appendix| {
            let call_type = method_type(thread, self.class(), self.member_entry(thread, index)?.descriptor)?;
            let (caller, holder) = (self.class().mirror().into(), method.class.mirror().into());
            let name = strings::intern_mutf8(thread, method.name)?;
            let arguments = [caller, REF_INVOKE_VIRTUAL.into(), holder, name.into(), call_type.into(), appendix.into()];
            invoke::LINK_METHOD.call(thread, &arguments)
        })
    }

    /// Racing threads may each run `link`; the first outcome to be remembered is everyone's.
    ///
    /// A success is remembered as an `int[]` of the adapter's address and the appendix's index.
    fn link_once(
        &self,
        thread: &Thread,
        key: Key,
        link: impl FnOnce(Handle) -> Result<crate::Value>,
    ) -> Result<CallSite> {
        let outcome = match self.remembered(thread, key) {
            Some(outcome) => outcome,
            None => {
                let result = thread.new_object_array(&[None])?;
                let member =
                    link(result).inspect_err(|_| self.remember_error(thread, key))?.object().expect("an adapter");
                // The `MemberName` keeps the adapter's class loaded.
                self.class().keep_constant(thread, Some(member))?;
                let appendix = result
                    .element(thread, 0)
                    .map(|object| self.class().keep_constant(thread, Some(object)))
                    .transpose()?;
                let words = [member.get::<i32>(&invoke::MEMBER_TARGET), appendix.map_or(0, |index| index.get() as i32)];
                self.remember(thread, key, thread.new_primitive_array(&words)?)?
            }
        };
        if !outcome.class().is_array() {
            return Err(throw_again(thread, outcome, matches!(key, Key::Polymorphic(_))));
        }
        let words = outcome.to_vec::<i32>();
        // SAFETY: the class keeps the adapter alive.
        let adapter: MethodRef = unsafe { metaspace::at(words[0] as u32) };
        adapter.class.initialize(thread)?;
        Ok(CallSite { adapter, appendix: ConstantIndex::new(words[1] as u32) })
    }
}

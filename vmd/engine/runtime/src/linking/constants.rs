//! The loadable constants: what `ldc` pushes and bootstrap methods receive.

use super::{ConstantIndex, dynamic};
use crate::classes::File;
use crate::jdk::invoke;
use crate::objects::boxing;
use crate::{Handle, Result, Thread, Value, java, strings};
use std::sync::atomic::Ordering::Acquire;
use vmd_classfile::{BasicType, Constant};

/// The last `MethodHandle` reference kind that names a field.
const PUT_STATIC: u8 = 4;

impl File {
    /// Where a string, method type, method handle or dynamic constant is kept, if it is resolved. A primitive is boxed.
    pub fn resolved_constant(&self, index: u16) -> Option<ConstantIndex> {
        ConstantIndex::new(self.entry(index).load(Acquire))
    }

    /// Resolves one of the constants that [`File::resolved_constant`] lists.
    pub fn resolve_constant(&self, thread: &Thread, index: u16) -> Result<ConstantIndex> {
        let kept = self.resolve_once(thread, index, || {
            let object = self.create_constant(thread, index)?;
            self.class().keep_constant(thread, object).map(ConstantIndex::get)
        })?;
        Ok(ConstantIndex::new(kept).expect("resolved"))
    }

    /// Any loadable constant, with its type.
    pub fn load_constant(&self, thread: &Thread, index: u16) -> Result<(BasicType, Value)> {
        Ok(match self.pool.get(index) {
            Constant::Integer(value) => (BasicType::Int, value.into()),
            Constant::Float(value) => (BasicType::Float, value.into()),
            Constant::Long(value) => (BasicType::Long, value.into()),
            Constant::Double(value) => (BasicType::Double, value.into()),
            Constant::Class(_) => (BasicType::Reference, self.resolve_class(thread, index)?.mirror().into()),
            _ => {
                let object = self.class().constant(thread, self.resolve_constant(thread, index)?);
                let declared = self.pool.name_and_type_of(index).map(|(_, descriptor)| BasicType::of(descriptor));
                let is_primitive = declared.is_some_and(|declared| declared != BasicType::Reference);
                let unboxed = object.filter(|_| is_primitive).and_then(|object| boxing::unboxed(thread, object));
                unboxed.unwrap_or((BasicType::Reference, object.into()))
            }
        })
    }

    fn create_constant(&self, thread: &Thread, index: u16) -> Result<Option<Handle>> {
        let (pool, user) = (&self.pool, self.class());
        let malformed = || self.throw_bad_entry(thread, index);
        match pool.get(index) {
            Constant::String(text) => match pool.utf8(text) {
                Some(text) => strings::intern_mutf8(thread, text).map(Some),
                None => malformed(),
            },
            Constant::MethodType(descriptor) => match pool.utf8(descriptor) {
                Some(descriptor) => dynamic::method_type(thread, self.class(), descriptor).map(Some),
                None => malformed(),
            },
            Constant::MethodHandle { kind, reference } => self.create_method_handle(thread, kind, reference),
            Constant::Dynamic { bootstrap, name_and_type } => {
                let Some((name, descriptor)) = pool.name_and_type(name_and_type) else { return malformed() };
                let (method, arguments) = self.bootstrap_specifier(thread, bootstrap)?;
                let class = self.class().loader.load_type(thread, descriptor)?;
                super::check_class_access(thread, user, class)?;
                let (caller, name) = (self.class().mirror().into(), strings::intern_mutf8(thread, name)?.into());
                let arguments = [caller, i32::from(index).into(), method, name, class.mirror().into(), arguments];
                Ok(invoke::LINK_DYNAMIC_CONSTANT.call(thread, &arguments)?.object())
            }
            _ => malformed(),
        }
    }

    fn create_method_handle(&self, thread: &Thread, kind: u8, reference: u16) -> Result<Option<Handle>> {
        let member = self.member_entry(thread, reference)?;
        let holder = self.resolve_class(thread, member.class_index)?;
        let member_type = if kind <= PUT_STATIC {
            self.class().loader.load_type(thread, member.descriptor)?.mirror()
        } else if member.is_interface == holder.is_interface() {
            dynamic::method_type(thread, self.class(), member.descriptor)?
        } else {
            let (found, wanted) = if member.is_interface { ("Interface", "") } else { ("", "Interface") };
            let (name, descriptor) = (crate::mutf8::text(member.name), crate::mutf8::text(member.descriptor));
            let message = format!(
                "Inconsistent constant pool data in classfile for class {holder:?}. Method '{name}{descriptor}' at index \
                 {reference} is CONSTANT_{found}MethodRef and should be CONSTANT_{wanted}MethodRef"
            );
            return thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, message);
        };
        let name = strings::intern_mutf8(thread, member.name)?;
        let arguments = [
            self.class().mirror().into(),
            i32::from(kind).into(),
            holder.mirror().into(),
            name.into(),
            member_type.into(),
        ];
        Ok(invoke::LINK_HANDLE_CONSTANT.call(thread, &arguments)?.object())
    }

    /// A bootstrap method's handle, and its static arguments as an `Object[]`.
    pub(super) fn bootstrap_specifier(&self, thread: &Thread, index: u16) -> Result<(Value, Value)> {
        let specifier = self.attributes.bootstrap_methods(&self.pool).nth(index.into());
        let Some(specifier) = specifier else { return self.throw_bad_entry(thread, index) };
        if thread.native_stack_is_low() {
            // A dynamic constant that needs itself ends here.
            thread.throw_stack_overflow();
            thread.check()?;
        }
        let (_, method) = self.load_constant(thread, specifier.method_handle)?;
        let arguments = thread.new_array_from(crate::jdk::OBJECT.get(), specifier.arguments, |index| {
            let (basic_type, value) = self.load_constant(thread, index)?;
            boxing::boxed(thread, basic_type, value)
        })?;
        Ok((method, arguments.into()))
    }
}

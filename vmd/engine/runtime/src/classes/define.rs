//! Turning a class file into a class (JVMS 5.3.5).

use super::block::{Blueprint, Members};
use super::{Class, ClassRef, File, Loader, Package, layout};
use crate::jdk::{self, loader as fields};
use crate::natives::{Occasion, Transformation};
use crate::{Handle, Name, Result, Thread, flags, gc, java, linking, mutf8, vm};
use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use vmd_classfile::{Checks, ClassFile, Member, access, opcode};
use vmd_heap::{ReferenceKind, Shape, ShapeKind};

/// A class file to define.
pub struct Definition<'a> {
    pub bytes: Cow<'static, [u8]>,
    /// The name that the file must have, with slashes. A hidden class gets this name whatever its file says.
    pub name: Option<&'a [u8]>,
    /// Where it came from, for the log.
    pub source: Option<&'a str>,
    pub protection_domain: Option<Handle>,
    pub class_data: Option<Handle>,
    pub hidden: Option<Hidden>,
}

#[derive(Clone, Copy)]
pub struct Hidden {
    /// The nest to join.
    pub nest_host: Option<ClassRef>,
    /// Lives as long as its loader, and not just while it is in use.
    pub strong: bool,
}

impl Definition<'_> {
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        let bytes = bytes.into();
        Definition { bytes, name: None, source: None, protection_domain: None, class_data: None, hidden: None }
    }
}

fn shape_kind(loader: &Loader, name: &[u8], parent: Option<ClassRef>) -> ShapeKind {
    match name {
        b"java/lang/Class" if loader.is_boot() => ShapeKind::Mirror,
        b"java/lang/ref/SoftReference" if loader.is_boot() => ShapeKind::Reference(ReferenceKind::Soft),
        b"java/lang/ref/WeakReference" if loader.is_boot() => ShapeKind::Reference(ReferenceKind::Weak),
        b"java/lang/ref/FinalReference" if loader.is_boot() => ShapeKind::Reference(ReferenceKind::Final),
        b"java/lang/ref/PhantomReference" if loader.is_boot() => ShapeKind::Reference(ReferenceKind::Phantom),
        _ => parent.map_or(ShapeKind::Instance, |parent| parent.shape.kind()),
    }
}

/// An empty `finalize` does not count, and so cancels an inherited one.
fn has_finalizer(file: &ClassFile, parent: Option<ClassRef>) -> bool {
    let is_finalizer =
        |method: &&Member| method.name == b"finalize" && method.descriptor == b"()V" && !method.is_static();
    match file.methods.iter().find(is_finalizer) {
        Some(method) => method.code(&file.pool).is_none_or(|code| code.bytes != [opcode::RETURN]),
        None => parent.is_some_and(|parent| parent.has_finalizer),
    }
}

impl Loader {
    pub fn verifies(&self) -> bool {
        if self.is_boot() {
            flags::BYTECODE_VERIFICATION_LOCAL.get()
        } else {
            flags::BYTECODE_VERIFICATION_REMOTE.get()
        }
    }

    /// Defines a class, without linking it. Its mirror stays in a local handle of the caller's scope.
    pub fn define(&'static self, thread: &Thread, definition: Definition) -> Result<ClassRef> {
        match self.object(thread) {
            Some(object) if object.object(thread, &fields::PARALLEL_LOCKS).is_none() => {
                thread.synchronized(object, || self.define_or_share(thread, definition, false))
            }
            _ => self.define_or_share(thread, definition, false),
        }
    }

    /// With `share`, losing a race for the name is no error: the winner's class is the result.
    pub(super) fn define_or_share(
        &'static self,
        thread: &Thread,
        mut definition: Definition,
        share: bool,
    ) -> Result<ClassRef> {
        let Definition { source, protection_domain, class_data, hidden, .. } = definition;
        let untransformed = if hidden.is_none() { self.transform(thread, &mut definition) } else { None };
        // Methods take about as much again as the file itself.
        gc::reserve_metaspace(thread, definition.bytes.len() * 2)?;
        let class = self.derive(thread, definition, untransformed)?;
        let existing = self.find_loaded(class.name);
        let accepted = match existing {
            Some(_) if share => Ok(()),
            Some(_) => self.throw_duplicate(thread, class),
            None => class.check_supertypes(thread).and_then(|()| class.create_mirror(thread)),
        };
        if accepted.is_err() || existing.is_some() {
            // SAFETY: nothing knows of the class.
            unsafe { Class::free(class) };
            return accepted.map(|()| existing.expect("shared"));
        }
        let counts = &vm().class_counts;
        counts.loaded.fetch_add(1, Relaxed);
        thread.defined_classes.update(|count| count + 1);
        counts.loaded_bytes.fetch_add(class.metadata_bytes() as u64, Relaxed);
        if protection_domain.is_some() || class_data.is_some() {
            class.mirror().set_object(&jdk::mirror::PROTECTION_DOMAIN, protection_domain);
            class.mirror().set_object(&jdk::mirror::CLASS_DATA, class_data);
        }
        let origin = source.unwrap_or_default();
        if class.package.origin.get_or_init(|| origin.into()) != origin {
            class.own_origin.get_or_init(|| origin.into());
        }
        let published = match hidden {
            Some(hidden) => self.adopt_hidden(thread, class, hidden).map(|()| class)?,
            None => self.publish(thread, class)?,
        };
        if published == class {
            vm().events.class_loaded(class, source);
        } else if !share {
            return self.throw_duplicate(thread, class);
        }
        Ok(published)
    }

    /// Lets agents change the bytes. Gives those that a retransformation starts from, if they are others.
    fn transform(&'static self, thread: &Thread, definition: &mut Definition) -> Option<Vec<u8>> {
        let Definition { name, protection_domain, ref bytes, .. } = *definition;
        let subject = Transformation { occasion: Occasion::Load, loader: self, name, protection_domain, bytes };
        let transformed = vm().natives.transform(thread, &subject);
        if let Some(bytes) = transformed.bytes {
            definition.bytes = bytes.into();
        }
        transformed.untransformed
    }

    fn publish(&'static self, thread: &Thread, class: ClassRef) -> Result<ClassRef> {
        if let Some(object) = self.object(thread) {
            fields::ADD_CLASS.call(thread, &[object.into(), class.mirror().into()])?;
        }
        self.record(thread, class)
    }

    fn adopt_hidden(&self, thread: &Thread, class: ClassRef, hidden: Hidden) -> Result<()> {
        let host = *class.nest_host.get_or_init(|| hidden.nest_host.unwrap_or(class));
        if host != class && host.is_hidden && !host.is_permanent {
            jdk::keep_alive(thread, class.mirror(), &jdk::mirror::KEPT, host.mirror())?;
        }
        match self.object(thread).filter(|_| hidden.strong && !class.is_permanent) {
            Some(object) => jdk::keep_alive(thread, object, &fields::KEPT, class.mirror()),
            None => Ok(()),
        }
    }

    fn parse(&self, thread: &Thread, bytes: &'static [u8], definition: &Definition) -> Result<ClassFile<'static>> {
        let started = Instant::now();
        let checks = match self.verifies() {
            false => Checks::Trusted,
            true if self.is_built_in() && !flags::BYTECODE_VERIFICATION_LOCAL.get() => Checks::RelaxedNames,
            true => Checks::Full,
        };
        let expected = definition.name.filter(|_| definition.hidden.is_none());
        let file =
            vmd_classfile::parse_named(bytes, checks, expected).or_else(|error| thread.throw_format_error(&error))?;
        vm().class_counts.nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        if file.needs_preview() && !vm().options.enable_preview {
            let (name, major, minor) = (mutf8::text(file.name), file.major, file.minor);
            let message = format!(
                "Preview features are not enabled for {name} (class file version {major}.{minor}). \
                 Try running with '--enable-preview'"
            );
            return thread.throw(java::UNSUPPORTED_CLASS_VERSION, message);
        }
        if file.name.starts_with(b"java/") && !self.is_privileged() {
            let package = mutf8::dotted(Package::name_of(file.name));
            let loader = self.name_and_id(thread);
            let message =
                format!("Class loader (instance of): {loader} tried to load prohibited package name: {package}");
            return thread.throw(java::SECURITY, message);
        }
        Ok(file)
    }

    /// The superclass and the interfaces.
    fn load_supertypes(
        &'static self,
        thread: &Thread,
        file: &ClassFile<'static>,
    ) -> Result<(Option<ClassRef>, Vec<ClassRef>)> {
        let interfaces = file.interfaces.iter().map(|name| self.load(thread, name)).collect::<Result<_>>()?;
        Ok((file.super_name.map(|name| self.load(thread, name)).transpose()?, interfaces))
    }

    fn package_for(&'static self, class_name: &[u8]) -> &'static Package {
        let early = self.is_boot() && !vm().java_base.is_bound();
        self.add_package(Package::name_of(class_name), if early { vm().java_base } else { self.unnamed_module() })
    }

    fn derive(
        &'static self,
        thread: &Thread,
        definition: Definition,
        untransformed: Option<Vec<u8>>,
    ) -> Result<ClassRef> {
        // SAFETY: the bytes do not move when their owner moves into the class, and no borrower outlives that.
        let bytes: &'static [u8] = unsafe { &*std::ptr::from_ref(&*definition.bytes) };
        let mut file = self.parse(thread, bytes, &definition)?;
        if thread.native_stack_is_low() {
            thread.throw_stack_overflow();
            thread.check()?;
        }
        let is_hidden = definition.hidden.is_some();
        if file.super_name == Some(file.name) {
            return thread.throw(java::CLASS_CIRCULARITY, mutf8::text(file.name));
        }
        thread.defining.borrow_mut().push((self, if is_hidden { b"" } else { file.name }));
        let supertypes = self.load_supertypes(thread, &file);
        thread.defining.borrow_mut().pop();
        let (super_class, interfaces) = supertypes?;

        let declared_fields = file.fields.len();
        let injected = if self.is_boot() { jdk::injected_fields(file.name) } else { &[] };
        file.fields.extend(injected.iter().map(|(name, descriptor)| Member {
            access: access::PRIVATE,
            name: name.as_bytes(),
            descriptor: descriptor.as_bytes(),
            attributes: Default::default(),
        }));
        let kind = shape_kind(self, file.name, super_class);
        let layout = layout::compute(super_class, &file.fields, kind == ShapeKind::Mirror);
        let lasting = self.is_built_in() && definition.hidden.is_none_or(|hidden| hidden.strong);
        let permanent = lasting || !flags::CLASS_UNLOADING.get();
        let owned_name: Option<Box<[u8]>> =
            definition.name.filter(|name| is_hidden && *name != file.name).map(Box::from);
        // SAFETY: `build` reads the name before it replaces the box.
        let name: Name = owned_name.as_deref().map_or(file.name, |name| unsafe { &*std::ptr::from_ref(name) });
        let has_finalizer = has_finalizer(&file, super_class);
        let (methods, fields) = (std::mem::take(&mut file.methods), std::mem::take(&mut file.fields));
        let blueprint = Blueprint {
            shape: Shape::instance(kind, layout.extent.instance_size as usize, &layout.references, permanent),
            name,
            owned_name,
            access: file.access,
            loader: self,
            package: self.package_for(name),
            super_class,
            interfaces,
            component: None,
            primitive: None,
            // SAFETY: the other borrowers are the class and its members.
            file: Some(unsafe { File::new(file, definition.bytes, untransformed) }),
            extent: layout.extent,
            is_hidden,
            has_finalizer,
        };
        let members = Members { methods: &methods, fields: &fields, field_offsets: &layout.offsets, declared_fields };
        Class::build(thread, blueprint, &members)
    }
}

impl Class {
    fn check_supertypes(&'static self, thread: &Thread) -> Result<()> {
        let incompatible = |message: String| thread.throw(java::INCOMPATIBLE_CLASS_CHANGE, message);
        let Some(parent) = self.super_class else { return Ok(()) };
        if let Some(other) = self.interfaces.iter().find(|other| !other.is_interface()) {
            let place = other.place(thread);
            return incompatible(format!(
                "class {self:?} can not implement {other:?}, because it is not an interface ({place})"
            ));
        } else if parent.is_interface() {
            return incompatible(format!("class {self:?} has interface {parent:?} as super class"));
        } else if parent.is(access::FINAL) {
            return incompatible(format!("class {self:?} cannot inherit from final class {parent:?}"));
        } else if !parent.permits(self) {
            return incompatible(format!("class {self:?} cannot inherit from sealed class {parent:?}"));
        } else if let Some(other) = self.interfaces.iter().find(|other| !other.permits(self)) {
            let verb = if self.is_interface() { "extend" } else { "implement" };
            return incompatible(format!("class {self:?} cannot {verb} sealed interface {other:?}"));
        }
        linking::check_supertype_access(thread, self, parent)?;
        self.interfaces.iter().try_for_each(|interface| linking::check_supertype_access(thread, self, interface))?;
        let overridden = parent.vtable().iter().zip(self.vtable()).map(|(old, new)| (old.get(), new.get()));
        let overridden = overridden.filter(|(old, new)| old != new).map(|(old, _)| old);
        // An interface's methods take no vtable slots, but may not stand for the final ones of `Object` either.
        let of_interface =
            self.methods.iter().filter(|own| self.is_interface() && !own.is(access::STATIC | access::PRIVATE));
        let redeclared = of_interface.filter_map(|own| parent.methods.iter().find(|old| old.has_signature_of(own)));
        match overridden.chain(redeclared).find(|old| old.is(access::FINAL) && !old.is(access::PRIVATE)) {
            Some(old) => incompatible(format!("class {self:?} overrides final method {old:?}")),
            None => Ok(()),
        }
    }

    fn permits(&self, subtype: &Class) -> bool {
        let Some(file) = self.file.as_ref().filter(|file| file.major >= 61) else { return true };
        file.attributes.permitted_subclasses(&file.pool).is_none_or(|mut permitted| {
            self.module() == subtype.module()
                && (subtype.is(access::PUBLIC) || self.package == subtype.package)
                && permitted.any(|index| file.pool.class_name(index) == Some(subtype.name))
        })
    }
}

//! The classes that have no class file: primitives and arrays.

use super::block::{Blueprint, Members};
use super::{Class, ClassRef};
use crate::objects::size_of_type;
use crate::{Result, Thread, java, jdk, metaspace, vm};
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use vmd_classfile::{BasicType, access};
use vmd_heap::{Shape, ShapeKind};

pub(super) const MAX_DIMENSIONS: usize = 255;

/// In the order of `BasicType`.
const PRIMITIVES: &[u8] = b"ZBCSIJFDV";

fn blueprint(shape: Shape, like: ClassRef) -> Blueprint {
    Blueprint {
        shape,
        name: b"",
        owned_name: None,
        access: like.access & access::PUBLIC | access::ABSTRACT | access::FINAL,
        loader: like.loader,
        package: like.package,
        super_class: None,
        interfaces: Vec::new(),
        component: None,
        primitive: None,
        file: None,
        extent: Default::default(),
        is_hidden: false,
        has_finalizer: false,
    }
}

/// Also makes `Object[]`, which every other array of references lists as a supertype.
pub(crate) fn create_primitives(thread: &Thread) -> Result<()> {
    let object = jdk::OBJECT.get();
    let create = |basic_type: BasicType| {
        let shape = Shape::instance(ShapeKind::Instance, object.instance_size(), &[], true);
        let plan =
            Blueprint { name: basic_type.name().as_bytes(), primitive: Some(basic_type), ..blueprint(shape, object) };
        let class = Class::build(thread, plan, &Members::default())?;
        class.create_mirror(thread).map(|()| class)
    };
    let primitives = PRIMITIVES.iter().filter_map(|letter| BasicType::from_letter(*letter)).map(create);
    let primitives = primitives.collect::<Result<_>>()?;
    vm().primitives.get_or_init(|| primitives);
    object.array_class(thread).map(drop)
}

impl Class {
    /// `int.class` and its kin, `void.class` included.
    pub fn primitive(basic_type: BasicType) -> ClassRef {
        let primitives = vm().primitives.get().expect("made at boot");
        let class = primitives[(basic_type as usize).min(primitives.len() - 1)];
        assert_eq!(class.primitive, Some(basic_type));
        class
    }

    #[inline]
    pub fn existing_array_class(&self) -> Option<ClassRef> {
        let address = self.array_class.load(Acquire);
        // SAFETY: a class keeps its array class alive.
        (address != 0).then(|| unsafe { metaspace::at(address) })
    }

    /// The class of arrays of this one.
    #[inline]
    pub fn array_class(&'static self, thread: &Thread) -> Result<ClassRef> {
        self.existing_array_class().map_or_else(|| thread.scope(|| self.create_array_class(thread)), Ok)
    }

    #[cold]
    fn create_array_class(&'static self, thread: &Thread) -> Result<ClassRef> {
        if self.primitive == Some(BasicType::Void) || self.name.get(MAX_DIMENSIONS - 1) == Some(&b'[') {
            return thread.throw_bare(java::ILLEGAL_ARGUMENT);
        }
        let shape = match self.primitive {
            Some(primitive) => Shape::primitive_array(size_of_type(primitive).ilog2() as u8),
            None => Shape::object_array(self.is_permanent),
        };
        let plan = Blueprint {
            owned_name: Some([b"[", &self.descriptor()[..]].concat().into()),
            super_class: Some(jdk::OBJECT.get()),
            interfaces: vec![jdk::CLONEABLE.get(), jdk::SERIALIZABLE.get()],
            component: Some(self),
            ..blueprint(shape, self)
        };
        let class = Class::build(thread, plan, &Members::default())?;
        // SAFETY: without a mirror, nothing knows of the class.
        class.create_mirror(thread).inspect_err(|_| unsafe { Class::free(class) })?;
        if !self.is_permanent {
            jdk::keep_alive(thread, self.mirror(), &jdk::mirror::KEPT, class.mirror())?;
        }
        // A racing thread's class may win; then this one is never used.
        let _ = self.array_class.compare_exchange(0, class.address(), AcqRel, Acquire);
        Ok(self.existing_array_class().expect("just set"))
    }
}

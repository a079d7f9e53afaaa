//! Classes as the running VM knows them.
//!
//! A class, its vtable, methods and fields share one block of the low metadata space:
//!
//! ```text
//! [ Class (starts with the heap's Shape) | vtable: u32 method addresses | Method ... | Field ... ]
//! ```
//!
//! References to them are `'static` only while the class is alive, which is while its mirror (the
//! `java.lang.Class`) is reachable. An instance, a running method and a recording loader each keep it so.

mod arrays;
mod block;
mod boot_path;
mod compatibility;
mod constraints;
mod define;
mod dispatch;
mod field;
mod file;
mod image;
mod initialize;
mod layout;
mod loader;
mod method;
mod mirror;
mod modules;
mod nest;
mod redefine;
mod unload;
mod verification;
pub(crate) mod versions;

pub(crate) use arrays::create_primitives;
pub(crate) use boot_path::BootPath;
pub(crate) use constraints::Constraints;
pub use define::{Definition, Hidden};
pub use dispatch::{Itable, NO_VTABLE_INDEX};
pub use field::Field;
pub use file::File;
pub use image::Image;
pub(crate) use initialize::InitializationLock;
pub use loader::Loader;
pub use method::{Body, Linker, Method};
pub(crate) use mirror::create_early_mirrors;
pub use modules::{Audience, Module, ModuleName, Package};
pub use redefine::{Objection, Refusal, Replacement, Verify, redefine};
pub(crate) use unload::unload_dead;

use crate::{Name, mutf8};
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU8, AtomicU32};
use vmd_classfile::{BasicType, ConstantPool, access, descriptor};
use vmd_heap::{ObjRef, Shape};

pub type ClassRef = &'static Class;
pub type MethodRef = &'static Method;
pub type FieldRef = &'static Field;
pub type LoaderRef = &'static Loader;

/// How many superclasses, from `Object` down, a class lists for the quick subtype test.
pub const DISPLAY_SIZE: usize = 8;
/// The `depth` of interfaces, most array classes and very deep classes, which no display lists.
pub const NOT_IN_DISPLAY: u8 = u8::MAX;
const INTERFACE_SLOTS: usize = 32;
/// In a class's interface table: several of its interfaces belong here.
pub const SHARED_SLOT: u32 = 1;

#[inline]
fn interface_slot(address: u32) -> usize {
    (address.wrapping_mul(0x9e37_79b9) >> (u32::BITS - INTERFACE_SLOTS.ilog2())) as usize
}

fn interface_table(addresses: impl Iterator<Item = u32>) -> [u32; INTERFACE_SLOTS] {
    let mut table = [0; INTERFACE_SLOTS];
    for address in addresses {
        let slot = &mut table[interface_slot(address)];
        *slot = if *slot == 0 { address } else { SHARED_SLOT };
    }
    table
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum State {
    Loaded,
    Linked,
    Initializing,
    Failed,
    Initialized,
}

#[repr(C)]
pub struct Class {
    pub shape: Shape,
    /// `display[d]` is the address of the superclass of depth `d`, or 0.
    pub display: [u32; DISPLAY_SIZE],
    pub itable: Itable,
    pub depth: u8,
    /// A [`State`]. Written under the initialisation lock; releasing, so that `Initialized` publishes the statics.
    pub state: AtomicU8,
    pub access: u16,
    /// Set for `int.class` and its kin.
    pub primitive: Option<BasicType>,
    pub is_hidden: bool,
    pub has_finalizer: bool,
    /// Never unloaded.
    pub is_permanent: bool,
    /// Reflection's generated accessors, which are exempt from access checks and verification.
    pub is_magic_accessor: bool,
    /// Each of `all_interfaces` has its address at its [`Class::interface_slot`], unless that is a [`SHARED_SLOT`].
    /// An interface lists itself too.
    pub interface_table: [u32; INTERFACE_SLOTS],
    /// With slashes, or a descriptor for arrays. A hidden class's ends in `+0x...`.
    pub name: Name,
    pub loader: LoaderRef,
    /// For an array, that of its innermost element type.
    pub package: &'static Package,
    pub super_class: Option<ClassRef>,
    pub interfaces: Box<[ClassRef]>,
    /// Direct and inherited.
    pub all_interfaces: Box<[ClassRef]>,
    pub component: Option<ClassRef>,
    pub methods: &'static [Method],
    /// The declared fields in class file order, then the injected ones.
    pub fields: &'static [Field],
    /// The one that it was defined from. `None` for arrays and primitives.
    pub file: Option<File>,
    /// The bytes of `file`, where a reader outside the process can find them.
    pub(crate) file_bytes: &'static [u8],
    /// Linked classes that name this one as superclass or as a direct interface.
    pub subtypes: Mutex<Vec<ClassRef>>,
    /// How many objects its code keeps. Also guards the array of them against growing.
    pub(crate) constant_count: Mutex<u32>,
    versions: Mutex<versions::Versions>,
    /// Set if it came from elsewhere than the first class of its package.
    own_origin: OnceLock<String>,
    pub(crate) nest_host: OnceLock<ClassRef>,
    /// What `Class.getModifiers` gives, which takes a search of the `InnerClasses` attribute.
    pub modifiers: OnceLock<i32>,
    /// Guards its entry in its supertypes' `subtypes`.
    listed: std::sync::Once,
    array_class: AtomicU32,
    /// The id of the thread that runs the static initialiser.
    initializer: AtomicU32,
    vtable_length: u32,
    layout: layout::Extent,
    pub(crate) block_bytes: usize,
    /// Backs `name` when the class file does not.
    _owned_name: Option<Box<[u8]>>,
}

// SAFETY: the shape's mirror slot is written before the class is published, then only while the world is stopped.
unsafe impl Sync for Class {}

/// The vtable follows the class directly.
pub const VTABLE_OFFSET: usize = size_of::<Class>();

/// Compares and hashes by address.
macro_rules! identity {
    ($($name:ident),*) => {$(
        impl PartialEq for $name {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self, other)
            }
        }
        impl Eq for $name {}
        impl std::hash::Hash for $name {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::ptr::hash(self, state);
            }
        }
    )*};
}
identity!(Class, Method, Field, Loader, Module, Package);

impl std::fmt::Debug for Class {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.external_name())
    }
}

impl Class {
    #[inline(always)]
    pub fn of_object(object: ObjRef) -> ClassRef {
        // SAFETY: an object's shape is the first field of its class, which the object keeps alive.
        unsafe { &*std::ptr::from_ref(object.shape()).cast() }
    }

    /// The class word of its instances.
    #[inline(always)]
    pub fn address(&self) -> u32 {
        crate::metaspace::address(self)
    }

    #[inline]
    pub fn state(&self) -> State {
        // SAFETY: the byte is only ever written from a `State`.
        unsafe { std::mem::transmute(self.state.load(Acquire)) }
    }

    #[inline]
    pub fn is_initialized(&self) -> bool {
        self.state() == State::Initialized
    }

    pub fn is(&self, flag: u16) -> bool {
        self.access & flag != 0
    }

    pub fn is_interface(&self) -> bool {
        self.is(access::INTERFACE)
    }

    pub fn is_array(&self) -> bool {
        self.component.is_some()
    }

    /// How a field or array element of this type is stored.
    pub fn basic_type(&self) -> BasicType {
        self.primitive.unwrap_or(BasicType::Reference)
    }

    /// The innermost element type of an array; any other class itself.
    pub fn bottom(&'static self) -> ClassRef {
        self.component.map_or(self, Class::bottom)
    }

    pub fn module(&self) -> &'static Module {
        self.package.module
    }

    /// The constant pool of the [first file](Class::first_file). Code must use that of its method's own file.
    pub fn pool(&self) -> &ConstantPool<'static> {
        &self.first_file().pool
    }

    /// What `Class.getName` returns.
    pub fn external_name(&self) -> String {
        let mut name = mutf8::dotted(self.name);
        if let (true, Some(plus)) =
            (self.is_hidden || self.component.is_some_and(|c| c.bottom().is_hidden), name.rfind('+'))
        {
            name.replace_range(plus..=plus, "/");
        }
        name
    }

    /// As messages name a method that is looked up in this class: `int java.lang.String.indexOf(int)`.
    pub fn external_method(&self, name: &[u8], descriptor: &[u8]) -> String {
        let result = descriptor::external_name(descriptor::return_descriptor(descriptor));
        format!("{result} {self:?}.{}({})", mutf8::text(name), descriptor::external_parameters(descriptor))
    }

    /// As in a field descriptor: `I`, `Ljava/lang/String;` or `[I`.
    pub fn descriptor(&self) -> Vec<u8> {
        match self.primitive {
            Some(primitive) => vec![primitive.letter()],
            None if self.is_array() => self.name.to_vec(),
            None => [b"L", self.name, b";"].concat(),
        }
    }

    /// A URL or a path, as its loader gave it; empty if that gave none.
    pub fn origin(&self) -> &str {
        self.own_origin.get().or(self.package.origin.get()).map_or("", String::as_str)
    }

    /// This class, then each superclass.
    pub fn ancestry(&'static self) -> impl Iterator<Item = ClassRef> {
        std::iter::successors(Some(self), |class| class.super_class)
    }

    /// Whether an instance of this class is an instance of `other`.
    #[inline]
    pub fn is_subtype_of(&self, other: &Class) -> bool {
        match self.display.get(usize::from(other.depth)) {
            Some(&listed) => listed == other.address(),
            None => self == other || self.is_unlisted_subtype_of(other),
        }
    }

    #[inline]
    pub fn interface_slot(&self) -> usize {
        interface_slot(self.address())
    }

    #[inline]
    fn is_unlisted_subtype_of(&self, other: &Class) -> bool {
        if other.is_interface() {
            let listed = self.interface_table[other.interface_slot()];
            return listed == other.address() || listed == SHARED_SLOT && self.all_interfaces.contains(&other);
        }
        match (self.component, other.component) {
            (Some(own), Some(others)) => own.is_subtype_of(others),
            _ => self.super_class.is_some_and(|parent| parent.ancestry().any(|class| class == other)),
        }
    }

    pub fn declared_method(&self, name: &[u8], descriptor: &[u8]) -> Option<MethodRef> {
        let hash = method::signature_hash(name, descriptor);
        self.methods.iter().find(|method| method.matches(hash, name, descriptor))
    }

    pub fn declared_field(&self, name: &[u8], descriptor: &[u8]) -> Option<FieldRef> {
        self.declared_fields().find(|field| field.name == name && field.descriptor == descriptor)
    }

    /// The fields that Java code can see.
    pub fn declared_fields(&self) -> impl Iterator<Item = FieldRef> + use<> {
        self.fields.iter().filter(|field| !field.is_injected)
    }

    /// The bytes that an instance takes; for `java.lang.Class`, without statics.
    #[inline]
    pub fn instance_size(&self) -> usize {
        self.layout.instance_size as usize
    }

    /// The metadata that the class accounts for, apart from its methods' cells.
    pub fn metadata_bytes(&self) -> usize {
        self.block_bytes + self.file.as_ref().map_or(0, File::owned_bytes)
    }
}

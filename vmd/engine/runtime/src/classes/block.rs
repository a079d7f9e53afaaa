//! Building a class's block of metadata, and freeing it.

use super::dispatch::{MethodAddress, can_override};
use super::layout::Extent;
use super::method::signature_hash;
use super::{
    Class, ClassRef, DISPLAY_SIZE, Field, File, LoaderRef, Method, NOT_IN_DISPLAY, Package, State, VTABLE_OFFSET,
};
use crate::exceptions::Shortage;
use crate::{Name, Result, Thread, metaspace};
use std::{ptr, slice};
use vmd_classfile::{BasicType, Member, access};
use vmd_heap::Shape;

/// Everything that decides a class, apart from its members.
pub(super) struct Blueprint {
    pub shape: Shape,
    pub name: Name,
    pub owned_name: Option<Box<[u8]>>,
    pub access: u16,
    pub loader: LoaderRef,
    pub package: &'static Package,
    pub super_class: Option<ClassRef>,
    pub interfaces: Vec<ClassRef>,
    pub component: Option<ClassRef>,
    pub primitive: Option<BasicType>,
    pub file: Option<File>,
    pub extent: Extent,
    pub is_hidden: bool,
    pub has_finalizer: bool,
}

#[derive(Default)]
pub(super) struct Members<'a> {
    pub methods: &'a [Member<'static>],
    pub fields: &'a [Member<'static>],
    pub field_offsets: &'a [u32],
    /// The fields from this index on are injected.
    pub declared_fields: usize,
}

/// For each method, the vtable slots that it fills; the first is its own. Also returns the vtable's length.
fn assign_slots(blueprint: &Blueprint, methods: &[Member]) -> (Vec<(usize, usize)>, usize) {
    let inherited = blueprint.super_class.map_or(&[][..], |parent| parent.vtable());
    let is_class = blueprint.access & access::INTERFACE == 0;
    let is_virtual =
        |method: &Member| method.access & (access::STATIC | access::PRIVATE) == 0 && method.name != b"<init>";
    let virtuals = || methods.iter().enumerate().filter(|(_, method)| is_class && is_virtual(method));
    let mut by_hash: Vec<(u32, usize)> =
        virtuals().map(|(index, method)| (signature_hash(method.name, method.descriptor), index)).collect();
    by_hash.sort_unstable();
    let (mut assignments, mut overrides) = (Vec::with_capacity(by_hash.len()), vec![false; methods.len()]);
    for (slot, other) in inherited.iter().map(|other| other.get()).enumerate() {
        let candidates = &by_hash[by_hash.partition_point(|(hash, _)| *hash < other.signature_hash)..];
        for &(hash, index) in candidates.iter().take_while(|(hash, _)| *hash == other.signature_hash) {
            if other.matches(hash, methods[index].name, methods[index].descriptor)
                && can_override(blueprint.package, other)
            {
                assignments.push((index, slot));
                overrides[index] = true;
            }
        }
    }
    let mut length = inherited.len();
    for (index, _) in virtuals().filter(|(index, _)| !overrides[*index]) {
        assignments.push((index, length));
        length += 1;
    }
    (assignments, length)
}

fn all_interfaces(blueprint: &Blueprint) -> Box<[ClassRef]> {
    let mut all = blueprint.interfaces.clone();
    for interface in blueprint.interfaces.iter().chain(&blueprint.super_class).flat_map(|each| &each.all_interfaces) {
        if !all.contains(interface) {
            all.push(interface);
        }
    }
    all.into()
}

/// Of the array classes only `Object[]` and the primitive ones are listed, directly below `Object`.
fn display(blueprint: &Blueprint, address: u32) -> ([u32; DISPLAY_SIZE], u8) {
    let mut display = blueprint.super_class.map_or([0; DISPLAY_SIZE], |parent| parent.display);
    let listed = match blueprint.component {
        Some(component) if component.primitive.is_none() && component.super_class.is_some() => {
            display[1] = crate::jdk::OBJECT.get().existing_array_class().expect("made at boot").address();
            false
        }
        _ => blueprint.access & access::INTERFACE == 0,
    };
    match display.iter().position(|ancestor| *ancestor == 0).filter(|_| listed) {
        Some(depth) => {
            display[depth] = address;
            (display, depth as u8)
        }
        None => (display, NOT_IN_DISPLAY),
    }
}

impl Class {
    /// The class has no mirror yet, and nothing knows of it.
    pub(super) fn build(thread: &Thread, mut blueprint: Blueprint, members: &Members) -> Result<ClassRef> {
        let (assignments, vtable_length) = assign_slots(&blueprint, members.methods);
        let methods_at = (VTABLE_OFFSET + vtable_length * size_of::<MethodAddress>()).next_multiple_of(8);
        let fields_at = methods_at + members.methods.len() * size_of::<Method>();
        let block_bytes = fields_at + members.fields.len() * size_of::<Field>();
        let block = (vtable_length < usize::from(super::NO_VTABLE_INDEX)).then(|| metaspace::allocate(block_bytes));
        let Some(block) = block.flatten() else { return thread.throw_out_of_memory(Shortage::Metaspace) };
        if blueprint.is_hidden {
            let suffix = format!("+{:#018x}", block as usize);
            blueprint.owned_name = Some([blueprint.name, suffix.as_bytes()].concat().into());
        }
        // SAFETY: the box moves into the class, which the name does not outlive.
        let name = blueprint.owned_name.as_deref().map_or(blueprint.name, |name| unsafe { &*ptr::from_ref(name) });
        let (display, depth) = display(&blueprint, block as usize as u32);
        let all_interfaces = all_interfaces(&blueprint);
        let itself = (blueprint.access & access::INTERFACE != 0).then_some(block as usize as u32);
        let parent = blueprint.super_class;
        blueprint.file.iter_mut().for_each(|file| file.class = block as usize as u32);
        let class = Class {
            is_permanent: blueprint.shape.is_permanent(),
            shape: blueprint.shape,
            display,
            itable: Default::default(),
            depth,
            state: (if blueprint.file.is_some() { State::Loaded } else { State::Initialized } as u8).into(),
            access: blueprint.access,
            primitive: blueprint.primitive,
            is_hidden: blueprint.is_hidden,
            has_finalizer: blueprint.has_finalizer,
            is_magic_accessor: parent.is_some_and(|parent| parent.is_magic_accessor)
                || blueprint.loader.is_boot() && name == b"jdk/internal/reflect/MagicAccessorImpl",
            interface_table: super::interface_table(all_interfaces.iter().map(|each| each.address()).chain(itself)),
            name,
            loader: blueprint.loader,
            package: blueprint.package,
            super_class: parent,
            interfaces: blueprint.interfaces.into(),
            all_interfaces,
            component: blueprint.component,
            methods: &[],
            fields: &[],
            file_bytes: blueprint.file.as_ref().map_or(&[], |file| file.bytes),
            file: blueprint.file,
            subtypes: Default::default(),
            constant_count: Default::default(),
            versions: Default::default(),
            own_origin: Default::default(),
            nest_host: Default::default(),
            modifiers: Default::default(),
            listed: std::sync::Once::new(),
            array_class: Default::default(),
            initializer: Default::default(),
            vtable_length: vtable_length as u32,
            layout: blueprint.extent,
            block_bytes,
            _owned_name: blueprint.owned_name,
        };
        // SAFETY: each part is written within the block, aligned, before anything reads it.
        unsafe {
            let (record, methods, fields) = (block.cast::<Class>(), block.add(methods_at), block.add(fields_at));
            let (methods, fields) = (methods.cast::<Method>(), fields.cast::<Field>());
            record.write(class);
            let class = metaspace::at::<Class>(block as usize as u32);
            for (index, member) in members.methods.iter().enumerate() {
                methods.add(index).write(Method::new(class.first_file(), index as u16, member, None));
            }
            for (index, (member, &offset)) in members.fields.iter().zip(members.field_offsets).enumerate() {
                let Member { access, name, descriptor, attributes } = *member;
                let (basic_type, is_injected) = (BasicType::of(descriptor), index >= members.declared_fields);
                let field = Field {
                    class,
                    name,
                    descriptor,
                    attributes,
                    offset,
                    access,
                    index: index as u16,
                    basic_type,
                    is_injected,
                };
                fields.add(index).write(field);
            }
            let inherited = parent.map_or(&[][..], |parent| parent.vtable());
            class.vtable_start().copy_from(inherited.as_ptr(), inherited.len());
            for &(index, slot) in assignments.iter().rev() {
                (*methods.add(index)).vtable_index = slot as u16;
                class.vtable_start().add(slot).write(MethodAddress(methods.add(index) as usize as u32));
            }
            (*record).methods = slice::from_raw_parts(methods, members.methods.len());
            (*record).fields = slice::from_raw_parts(fields, members.fields.len());
            Ok(&*record)
        }
    }

    /// # Safety
    /// Nothing uses the class or its members afterwards.
    pub(super) unsafe fn free(class: *const Class) {
        // SAFETY: by the contract; `build` made the block.
        unsafe {
            let bytes = (*class).block_bytes;
            let methods = (*class).methods;
            ptr::slice_from_raw_parts_mut(methods.as_ptr() as usize as *mut Method, methods.len()).drop_in_place();
            (class as usize as *mut Class).drop_in_place();
            metaspace::free(class as usize as *mut u8, bytes);
        }
    }
}

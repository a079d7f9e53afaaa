//! The outline of a class file: its header, fields and methods.

use crate::access;
use crate::attributes::Attributes;
use crate::checks::Checker;
use crate::code::Code;
use crate::error::{ErrorKind, FormatError, text};
use crate::pool::ConstantPool;
use crate::reader::Reader;

/// Java 17.
pub const MAX_MAJOR_VERSION: u16 = 61;
const MIN_MAJOR_VERSION: u16 = 45;
const PREVIEW_MINOR_VERSION: u16 = 0xffff;
const MAGIC: u32 = 0xcafe_babe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Only what reading the outline needs. For the JDK's own classes.
    Trusted,
    /// Like `Full`, but classes, fields and methods may have any names. HotSpot allows the platform and application
    /// loaders this much, unless it runs with `-Xverify:all`.
    RelaxedNames,
    /// All the format checks of JVMS 4.8.
    Full,
}

#[derive(Clone, Debug)]
pub struct ClassFile<'a> {
    pub minor: u16,
    pub major: u16,
    /// Without meaningless bits. An interface is always abstract, also where an old compiler did not say so.
    pub access: u16,
    pub name: &'a [u8],
    /// The pool index of this class.
    pub this_class: u16,
    /// `None` only for `java/lang/Object`.
    pub super_name: Option<&'a [u8]>,
    pub interfaces: Vec<&'a [u8]>,
    pub pool: ConstantPool<'a>,
    pub fields: Vec<Member<'a>>,
    pub methods: Vec<Member<'a>>,
    pub attributes: Attributes<'a>,
}

/// A field or a method.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Without meaningless bits. `<clinit>` is always static.
    pub access: u16,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub attributes: Attributes<'a>,
}

impl<'a> Member<'a> {
    #[inline]
    pub fn is_static(&self) -> bool {
        self.access & access::STATIC != 0
    }

    pub fn code(&self, pool: &ConstantPool<'a>) -> Option<Code<'a>> {
        Code::read(self.attributes.find(pool, b"Code")?)
    }
}

impl ClassFile<'_> {
    pub fn is_interface(&self) -> bool {
        self.access & access::INTERFACE != 0
    }

    /// Whether the class may be loaded only with `--enable-preview`. Asking is the runtime's job.
    pub fn needs_preview(&self) -> bool {
        self.major == MAX_MAJOR_VERSION && self.minor == PREVIEW_MINOR_VERSION
    }
}

/// Parses a class whose name the caller does not know.
pub fn parse(bytes: &[u8], checks: Checks) -> Result<ClassFile<'_>, FormatError> {
    parse_named(bytes, checks, None)
}

/// Parses a class that must be called `expected`. Messages use that name until the file has given its own.
pub fn parse_named<'a>(bytes: &'a [u8], checks: Checks, expected: Option<&[u8]>) -> Result<ClassFile<'a>, FormatError> {
    let label = expected.unwrap_or(b"<Unknown>");
    let mut reader = Reader::new(bytes);
    let (Some(magic), Some(minor), Some(major)) = (reader.u32(), reader.u16(), reader.u16()) else {
        return Err(FormatError::truncated());
    };
    if magic != MAGIC {
        return Err(FormatError::in_class(format_args!("Incompatible magic value {magic}"), label));
    }
    check_version(major, minor, label)?;
    let (pool, module_tag) = ConstantPool::read(bytes, &mut reader, major, label)?;
    let (Some(flags), Some(this_class), Some(super_class)) = (reader.u16(), reader.u16(), reader.u16()) else {
        return Err(FormatError::truncated());
    };
    if major >= 53 && flags & access::MODULE != 0 {
        let message = format!("{} is not a class because access_flag ACC_MODULE is set", text(label));
        return Err(FormatError::new(ErrorKind::NoClassDefFound, message));
    }
    if let Some(tag) = module_tag {
        return Err(FormatError::in_class(format_args!("Unknown constant tag {tag}"), label));
    }
    let mut access = flags & access::CLASS_FLAGS;
    if major < 50 && access & access::INTERFACE != 0 {
        access |= access::ABSTRACT;
    }
    if checks != Checks::Trusted {
        let checker = Checker { pool: &pool, major, class: label, checks };
        checker.pool_entries()?;
        checker.class_flags(access)?;
    }
    let Some(name) = pool.class_name(this_class) else {
        return Err(FormatError::in_class(
            format_args!("Invalid this class index {this_class} in constant pool"),
            label,
        ));
    };
    if name.starts_with(b"[") {
        return Err(FormatError::in_class("Bad class name", label));
    }
    if expected.is_some_and(|expected| expected != name) {
        let message = format!("{} (wrong name: {})", text(label), text(name));
        return Err(FormatError::new(ErrorKind::NoClassDefFound, message));
    }
    let super_name = read_super_name(&pool, super_class, name)?;
    let interfaces = read_interfaces(&mut reader, &pool, name)?;
    let fields = read_members(&mut reader, &pool, name, MemberKind::Field)?;
    let mut methods = read_members(&mut reader, &pool, name, MemberKind::Method)?;
    for initializer in methods.iter_mut().filter(|method| method.name == b"<clinit>") {
        if major >= 51 && !initializer.is_static() {
            return Err(FormatError::in_class("Method <clinit> is not static", name));
        }
        initializer.access =
            access::STATIC | if (51..=60).contains(&major) { initializer.access & access::STRICT } else { 0 };
    }
    let attributes = Attributes::read(&mut reader).ok_or_else(FormatError::truncated)?;
    let class =
        ClassFile { minor, major, access, name, this_class, super_name, interfaces, pool, fields, methods, attributes };
    if checks != Checks::Trusted {
        Checker { pool: &class.pool, major, class: name, checks }.declarations(&class)?;
    }
    if !reader.is_empty() {
        return Err(FormatError::format(format!("Extra bytes at the end of class file {}", text(name))));
    }
    Ok(class)
}

fn check_version(major: u16, minor: u16, class: &[u8]) -> Result<(), FormatError> {
    let version = format_args!("(class file version {major}.{minor})");
    let problem = if major < MIN_MAJOR_VERSION {
        format!("{version} was compiled with an invalid major version")
    } else if major > MAX_MAJOR_VERSION {
        format!(
            "has been compiled by a more recent version of the Java Runtime {version}, this version of the Java \
             Runtime only recognizes class file versions up to {MAX_MAJOR_VERSION}.0"
        )
    } else if major < 56 || minor == 0 || (major, minor) == (MAX_MAJOR_VERSION, PREVIEW_MINOR_VERSION) {
        return Ok(());
    } else if minor == PREVIEW_MINOR_VERSION {
        format!(
            "{version} was compiled with preview features that are unsupported. This version of the Java Runtime \
             only recognizes preview features for class file version {MAX_MAJOR_VERSION}.{PREVIEW_MINOR_VERSION}"
        )
    } else {
        format!("{version} was compiled with an invalid non-zero minor version")
    };
    Err(FormatError::new(ErrorKind::UnsupportedClassVersion, format!("{} {problem}", text(class))))
}

fn read_super_name<'a>(pool: &ConstantPool<'a>, index: u16, class: &[u8]) -> Result<Option<&'a [u8]>, FormatError> {
    match pool.class_name(index) {
        Some([b'[', ..]) => Err(FormatError::in_class("Bad superclass name", class)),
        Some(name) => Ok(Some(name)),
        None if index == 0 && class == b"java/lang/Object" => Ok(None),
        None => Err(FormatError::in_class(format_args!("Invalid superclass index {index}"), class)),
    }
}

fn read_interfaces<'a>(
    reader: &mut Reader<'a>,
    pool: &ConstantPool<'a>,
    class: &[u8],
) -> Result<Vec<&'a [u8]>, FormatError> {
    let indexes = reader.table::<u16>().ok_or_else(FormatError::truncated)?;
    let name = |index| match pool.class_name(index) {
        Some([b'[', ..]) => Err(FormatError::in_class("Bad interface name", class)),
        Some(name) => Ok(name),
        None => Err(FormatError::in_class(format_args!("Interface name has bad constant pool index {index}"), class)),
    };
    indexes.map(name).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum MemberKind {
    Field,
    Method,
}

fn read_members<'a>(
    reader: &mut Reader<'a>,
    pool: &ConstantPool<'a>,
    class: &[u8],
    kind: MemberKind,
) -> Result<Vec<Member<'a>>, FormatError> {
    const SMALLEST_MEMBER: usize = 8;
    let utf8 = |index, role| {
        pool.utf8(index).ok_or_else(|| match kind {
            MemberKind::Field => {
                FormatError::in_class(format_args!("Invalid constant pool index {index} for field {role}"), class)
            }
            MemberKind::Method => {
                FormatError::in_class(format_args!("Illegal constant pool index {index} for method {role}"), class)
            }
        })
    };
    let known_flags = if kind == MemberKind::Field { access::FIELD_FLAGS } else { access::METHOD_FLAGS };
    let count = usize::from(reader.u16().ok_or_else(FormatError::truncated)?);
    let mut members = Vec::with_capacity(count.min(reader.rest.len() / SMALLEST_MEMBER));
    for _ in 0..count {
        let (Some(flags), Some(name), Some(descriptor)) = (reader.u16(), reader.u16(), reader.u16()) else {
            return Err(FormatError::truncated());
        };
        members.push(Member {
            access: flags & known_flags,
            name: utf8(name, "name")?,
            descriptor: utf8(descriptor, "signature")?,
            attributes: Attributes::read(reader).ok_or_else(FormatError::truncated)?,
        });
    }
    Ok(members)
}

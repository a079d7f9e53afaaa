//! Why a class file was refused.

use std::borrow::Cow;

/// The Java error to throw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    ClassFormat,
    UnsupportedClassVersion,
    NoClassDefFound,
    Verify,
}

impl ErrorKind {
    /// The error's class, in internal form.
    pub fn class_name(self) -> &'static str {
        match self {
            Self::ClassFormat => "java/lang/ClassFormatError",
            Self::UnsupportedClassVersion => "java/lang/UnsupportedClassVersionError",
            Self::NoClassDefFound => "java/lang/NoClassDefFoundError",
            Self::Verify => "java/lang/VerifyError",
        }
    }
}

/// A `LinkageError` with HotSpot's message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct FormatError {
    pub kind: ErrorKind,
    pub message: String,
}

impl FormatError {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    #[cold]
    pub(crate) fn format(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::ClassFormat, message)
    }

    #[cold]
    pub(crate) fn truncated() -> Self {
        Self::format("Truncated class file")
    }

    /// The usual form of a format error, which ends by naming the class.
    #[cold]
    pub(crate) fn in_class(problem: impl std::fmt::Display, class: &[u8]) -> Self {
        Self::format(format!("{problem} in class file {}", text(class)))
    }
}

/// A name as it appears in a message.
pub(crate) fn text(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(name)
}

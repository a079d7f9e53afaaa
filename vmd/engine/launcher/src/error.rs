//! Why the VM does not start.

use std::fmt;

/// A message for stderr. Every one ends the process with status 1.
#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    /// The command line's shape is wrong, or there is nothing to run it with.
    Launcher(String),
    /// An option for the VM is wrong.
    Option(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For what only HotSpot can do. Starting without it would leave the user believing that it works.
    pub fn needs_hotspot(option: &str, feature: &str) -> Error {
        Error::Option(format!(
            "vmd-java cannot honour {option}: it has no {feature}.\n\
             Remove the option, or run the program on HotSpot with `vmd start --engine hotspot`."
        ))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Launcher(message) => write!(f, "Error: {message}"),
            Error::Option(message) => write!(f, "{message}\nError: Could not create the Java Virtual Machine."),
        }
    }
}

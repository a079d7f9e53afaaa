//! Nests: the classes that may use each other's private members (JVMS 5.4.4).

use super::{Class, ClassRef, File};
use crate::{Result, Thread, exceptions, mutf8};

const FIRST_VERSION: u16 = 55;

impl Class {
    /// The host of the class's nest; the class itself if its claim does not hold.
    pub fn nest_host(&'static self, thread: &Thread) -> Result<ClassRef> {
        if let Some(host) = self.nest_host.get() {
            return Ok(host);
        }
        let host = self.claimed_host(thread)?.unwrap_or(self);
        Ok(self.nest_host.get_or_init(|| host))
    }

    /// For messages: why the class is not in the nest that it claims.
    pub(crate) fn nest_problem(&'static self, thread: &Thread) -> Result<Option<String>> {
        Ok(self.claimed_host(thread)?.err())
    }

    fn file_with_nests(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| file.major >= FIRST_VERSION && !self.is_hidden)
    }

    fn claimed_host(&'static self, thread: &Thread) -> Result<std::result::Result<ClassRef, String>> {
        let Some(index) = self.file_with_nests().and_then(|file| file.attributes.nest_host(&file.pool)) else {
            return Ok(Ok(self));
        };
        let host = match self.resolve_class(thread, index) {
            Ok(host) => host,
            Err(thrown) if thread.exception_is("java/lang/VirtualMachineError") => return Err(thrown),
            Err(_) => {
                let error = exceptions::describe(thread, thread.take_exception().expect("thrown"));
                let host = mutf8::text(self.pool().class_name(index).unwrap_or_default());
                return Ok(Err(format!("Nest host resolution of {self:?} with host {host} failed: {error}")));
            }
        };
        let is_listed = host.file_with_nests().is_some_and(|file| {
            file.attributes.nest_members(&file.pool).any(|index| file.pool.class_name(index) == Some(self.name))
        });
        let reason = match (host.package == self.package, is_listed) {
            (true, true) => return Ok(Ok(host)),
            (true, false) => "current type is not listed as a nest member",
            (false, _) => "types are in different packages",
        };
        let (own, hosts) = (self.loader.name_and_id(thread), host.loader.name_and_id(thread));
        Ok(Err(format!(
            "Type {self:?} (loader: {own}) is not a nest member of type {host:?} (loader: {hosts}): {reason}"
        )))
    }
}

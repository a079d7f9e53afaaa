//! What the heap asks of the runtime.

use crate::{CollectionEvent, CollectionKind, CollectionStart, ObjRef, Tlab};

/// Reads and updates one root slot.
pub type RootVisitor<'a> = dyn FnMut(&mut Option<ObjRef>) + 'a;

/// The runtime, as seen while the world is stopped.
///
/// A collection may ask for the roots several times and must get the same slots each time. A slot may be reported
/// twice. Between `collection_started` and `collection_finished` the values in slots and the objects behind them are
/// in flux: the host may test a slot for null, and must not look further. Every call comes from the thread that
/// stopped the world, and roots are only ever asked for as `Young` or `Full`.
pub trait Host {
    /// Reports every slot that keeps its object alive. That includes the mirror slots of permanent shapes always, and
    /// those of the other shapes when `kind` is `Young`.
    fn visit_strong_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>);

    /// Reports the slots that the heap clears once their object is gone for good (phantom strength). When `kind` is
    /// `Full`, that includes the mirror slots of shapes that are not permanent. A shape whose slot was cleared has no
    /// objects left, and may be freed from `collection_finished` on.
    fn visit_weak_roots(&mut self, kind: CollectionKind, visit: &mut RootVisitor<'_>);

    /// Reports pairs of an owner and the object of a weak root that the program may read without a barrier while the
    /// owner lives. A marking that does not watch what is stored must then keep the object.
    fn visit_unguarded_roots(&mut self, _visit: &mut dyn FnMut(ObjRef, ObjRef)) {}

    /// Reports the allocation buffer of every thread.
    fn visit_tlabs(&mut self, visit: &mut dyn FnMut(&mut Tlab));

    /// The value of `SoftReference.clock` in milliseconds, which the host advances in `collection_finished`. It is read
    /// while the heap is still intact.
    fn soft_reference_clock(&mut self) -> i64;

    fn collection_started(&mut self, start: &CollectionStart);

    fn collection_finished(&mut self, event: &CollectionEvent);
}

/// The offsets of the fields of `java.lang.ref.Reference`, and of `SoftReference.timestamp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReferenceLayout {
    pub referent: usize,
    pub discovered: usize,
    pub next: usize,
    pub soft_timestamp: usize,
}

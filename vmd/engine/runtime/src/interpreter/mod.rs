use crate::*;
pub(crate) unsafe fn interpret(_: &Thread, _: MethodRef, _: *mut u64) -> u64 {
    0
}
pub(crate) fn method_being_called(_: &Thread) -> Option<MethodRef> {
    None
}
pub(crate) fn forget_classes(_: &Method, _: &rustc_hash::FxHashSet<u32>) {}

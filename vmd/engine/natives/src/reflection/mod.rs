//! Classes, their members and the stack, as Java code sees them.
//!
//! The work is done by plain functions, one file for each subject. [`exports`] offers them to the JDK's `libjava` as
//! `JVM_*` functions, and [`built_ins`] binds some of them to their native methods directly.

mod arrays;
mod built_ins;
mod callers;
mod classes;
mod constant_pool;
mod conversion;
mod exports;
mod invocation;
mod jdk;
mod loading;
mod member_names;
mod members;
mod modules;
mod nesting;
mod stack_walker;
mod traces;

pub(crate) use built_ins::find;
pub(crate) use loading::define_class;
pub(crate) use members::{field_object, field_of, method_object, method_of};
pub use traces::stack_trace_elements;

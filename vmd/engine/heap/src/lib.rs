//! Object layout, spaces, allocation, barriers and collectors.
//!
//! The heap knows nothing of classes, frames or threads. It learns an object's form from its [`Shape`], asks the
//! [`Host`] for roots, and never stops a thread itself: when [`Heap::allocate`] fails, the runtime stops the world and
//! calls [`Heap::collect_for_allocation`].

pub mod access;
pub mod layout;

mod address;
mod audit;
mod bitmap;
mod cards;
mod choice;
mod cms;
mod collector;
mod config;
mod event;
mod forwarding;
mod g1;
mod gang;
mod generational;
mod heap;
mod host;
mod lab;
mod memory;
mod object;
mod outline;
mod parallel;
mod references;
mod scan;
mod serial;
mod shape;
mod space;
mod stealing;
mod tlab;
mod verify;
mod z;

pub use address::Address;
pub use choice::{CmsOptions, CollectorKind, ParallelOptions, ZOptions};
pub use config::{HeapConfig, HeapError, HeapSettings};
pub use event::{
    AgeTable, Cause, CollectionEvent, CollectionKind, CollectionStart, ConcurrentPhase, ConcurrentReport,
    ConcurrentStep, EvacuationKind, HeapUsage, RegionCounts, SpaceUsage, Times,
};
pub use g1::options::G1Options;
pub use g1::regions::{RegionRole, RegionUsage};
pub use heap::Heap;
pub use host::{Host, ReferenceLayout, RootVisitor};
pub use memory::{MetadataSpace, reserve_metadata_space};
pub use object::ObjRef;
pub use outline::Outline;
pub use shape::{ReferenceKind, Shape, ShapeKind};
pub use tlab::Tlab;
pub use z::{Attempt, CycleReport, Occupancy, PageCounts, Stall};

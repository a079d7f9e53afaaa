//! The `vmd.v1` API, generated from the `.proto` files beside this crate.

/// Messages, clients and servers.
#[allow(clippy::all, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("vmd.v1");
}

/// The encoded `FileDescriptorSet` of the whole API, for reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

//! Tests of the class file crate. HotSpot 17 is the judge, and the JDK and Debian's jars are the input.

mod assembler;
mod bad_classes;
mod corpus;
mod exercise;
mod hotspot;
mod mutations;
mod null_messages;
mod subroutines;
mod world;

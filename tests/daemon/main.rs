//! The `vmd` command, end to end: real daemons, sockets and VMs, each test in a directory of its own.

mod access;
mod config;
mod console;
mod deploy;
mod dumps;
mod hosting;
mod limits;
mod mending;
mod monitoring;
mod rpc;
mod sandbox;
mod stored;
mod survival;

//! The command line.

mod calls;
mod classes;
mod console;
mod daemon;
mod dumps;
mod output;
mod profile;
mod services;
mod tokens;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::units::Span;
use crate::{config, keeper, server};

/// Hosts Java virtual machines as services.
///
/// Commands go to the daemon at VMD_ADDR (unix:PATH or HOST:PORT), else to your local one.
/// HOST:PORT also needs a token in VMD_TOKEN, and in VMD_CA the path of the daemon's ca.pem.
#[derive(Parser)]
#[command(name = "vmd", version)]
enum Command {
    /// Run the daemon in the foreground
    Serve(config::Flags),
    #[command(flatten)]
    Call(Call),
    /// Manage the tokens that admit callers over TCP
    Token(tokens::Command),
    #[command(hide = true)]
    Keeper { orders: String },
}

#[derive(Subcommand)]
enum Call {
    /// Start a service and print its VM's pid; starts a local daemon if none runs
    Start(Box<services::Start>),
    /// List services
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a service's output
    Logs {
        /// Keep printing until the service has ended for good
        #[arg(short, long)]
        follow: bool,
        /// Begin this many lines before the end
        #[arg(short = 'n', long, value_name = "LINES")]
        tail: Option<u32>,
        name: String,
    },
    /// Wait until a service's VM ends, print its exit status and exit with the same
    Wait { name: String },
    /// Stop a service: SIGTERM, then SIGKILL after its stop timeout
    Stop { name: String },
    /// Stop a service if it runs, start it again and print the new pid
    Restart { name: String },
    /// Remove a service that is not running, with its logs and dumps
    Rm {
        /// Stop it first
        #[arg(short, long)]
        force: bool,
        name: String,
    },
    /// Print starts, exits, restarts and dumps as they happen
    Events {
        /// Begin this long ago, such as 10m
        #[arg(long, value_name = "DURATION")]
        since: Option<Span>,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        /// Only this service's
        name: Option<String>,
    },
    /// Sample a running JVM, and write a flame graph or collapsed stacks
    Profile(profile::Command),
    /// List, fetch and redefine the classes of a running JVM
    #[command(subcommand)]
    Class(classes::Command),
    /// Show how long each call of a method spends in its callees
    Trace(calls::Options),
    /// Show the arguments and outcome of each call of a method
    Watch {
        #[command(flatten)]
        options: calls::Options,
        /// How many levels of fields and elements to show, at most 4
        #[arg(long, value_name = "N", default_value_t = 1)]
        depth: u32,
    },
    /// Reach the heap dumps and crash reports that VMs left behind
    #[command(subcommand)]
    Dumps(dumps::Command),
    /// Print a link that logs in to the web console; starts a local daemon if none runs
    Console(console::Command),
}

impl Call {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Start(start) => services::start(*start).await,
            Self::Ls { json } => services::list(json).await,
            Self::Logs { follow, tail, name } => services::logs(name, follow, tail).await,
            Self::Wait { name } => return services::wait(name).await,
            Self::Stop { name } => services::stop(name).await,
            Self::Restart { name } => services::restart(name).await,
            Self::Rm { force, name } => services::remove(name, force).await,
            Self::Events { since, json, name } => services::events(name, since, json).await,
            Self::Profile(command) => command.run().await,
            Self::Class(command) => command.run().await,
            Self::Trace(options) => calls::observe(options, calls::Detail::Callees).await,
            Self::Watch { options, depth } => calls::observe(options, calls::Detail::Values { depth }).await,
            Self::Dumps(command) => command.run().await,
            Self::Console(command) => command.run().await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Serve(flags) => server::serve(&flags),
        Command::Token(command) => command.run(),
        Command::Keeper { orders } => keeper::run(&orders),
        Command::Call(call) => {
            return tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(call.run());
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The whole of the `vmd` executable.
pub fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        // As in `vmd logs web | head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        match error.downcast_ref::<tonic::Status>() {
            Some(status) => eprintln!("vmd: {}", vmd_tools::client::describe(status)),
            None => eprintln!("vmd: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

//! The commands that act on services.

use std::env;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use vmd_proto::v1;
use vmd_proto::v1::service_exit::Cause;

use super::daemon::{self, Client};
use super::output;
use crate::service::{Engine, Restart, check_name};
use crate::units::{Size, Span};

#[derive(clap::Args)]
pub struct Start {
    /// A letter, then letters, digits, - and _
    name: String,
    /// Which JVM runs it
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// When to start it again, after a pause that grows
    #[arg(long, value_enum, default_value_t)]
    restart: Restart,
    /// Set a variable, or pass on your own if there is no =; repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// The working directory [default: the current one, if the daemon is local]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run as this user
    #[arg(long)]
    user: Option<String>,
    /// The JDK to use [default: the daemon's JAVA_HOME, then its PATH]
    #[arg(long, value_name = "DIR")]
    java_home: Option<PathBuf>,
    /// The time between SIGTERM and SIGKILL [default: 10s]
    #[arg(long, value_name = "DURATION")]
    stop_timeout: Option<Span>,
    /// Limit open files
    #[arg(long, value_name = "COUNT")]
    max_open_files: Option<u64>,
    /// Limit the size of core files
    #[arg(long, value_name = "SIZE")]
    max_core_size: Option<Size>,
    /// Limit the memory of the VM and its children, such as 512m; needs cgroups
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<Size>,
    /// Limit their processor time, such as 1.5; needs cgroups
    #[arg(long, value_name = "CORES")]
    max_cpus: Option<f64>,
    /// What would follow `java`
    #[arg(last = true, required = true, value_name = "JAVA-ARGS")]
    args: Vec<String>,
}

fn variable(setting: String) -> Result<(String, String)> {
    match setting.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => env::var(&setting).with_context(|| format!("cannot pass on {setting}")).map(|value| (setting, value)),
    }
}

impl Start {
    fn into_request(self) -> Result<v1::CreateServiceRequest> {
        check_name(&self.name)?;
        let is_local = daemon::is_local()?;
        let path = |path: Option<&Path>| -> Result<String> {
            let Some(path) = path else { return Ok(String::new()) };
            let path =
                if is_local { std::path::absolute(path).context("cannot find the directory")? } else { path.into() };
            path.to_str().map(String::from).with_context(|| format!("{} is not UTF-8", path.display()))
        };
        let spec = v1::ServiceSpec {
            engine: v1::Engine::from(self.engine).into(),
            dir: path(self.dir.as_deref().or(is_local.then_some(Path::new("."))))?,
            java_home: path(self.java_home.as_deref())?,
            args: self.args,
            env: self.env.into_iter().map(variable).collect::<Result<_>>()?,
            user: self.user.unwrap_or_default(),
            restart: v1::RestartPolicy::from(self.restart).into(),
            stop_timeout: self.stop_timeout.map(|span| span.0.try_into()).transpose()?,
            max_open_files: self.max_open_files,
            max_core_bytes: self.max_core_size.map(|size| size.0),
            max_memory_bytes: self.max_memory.map(|size| size.0),
            max_cpus: self.max_cpus,
        };
        Ok(v1::CreateServiceRequest { name: self.name, spec: Some(spec) })
    }
}

/// Why the `java` launcher ran no program, if the end of the log says so. Its exit status, 1, could be any program's.
fn launcher_complaint(log: &str) -> Option<String> {
    const CAUSE_ABOVE: &str = "Error: Could not create the Java Virtual Machine";
    const CAUSE_BELOW: [&str; 4] = [
        "Error occurred during initialization of ",
        "Error: LinkageError occurred while loading main class ",
        "Error: Unable to initialize main class ",
        "Error: vmd-java runs the class library of ",
    ];
    const CAUSE: [&str; 6] = [
        "Error: Could not find or load main class ",
        "Error: Main method ",
        "Error: Invalid or corrupt jarfile ",
        "Error: Unable to access jarfile ",
        "Error: could not open `",
        "no main manifest attribute, in ",
    ];
    const NO_CAUSE: [&str; 5] = ["Error: ", "Picked up ", "NOTE: ", "vmd: ", "vmd-java warning: "];
    let starts = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let lines: Vec<_> = log.lines().map(str::trim).collect();
    let cause = lines.iter().enumerate().rev().find_map(|(at, line)| match line {
        _ if starts(line, &CAUSE) => Some(&lines[at..=at]),
        _ if starts(line, &CAUSE_BELOW) => Some(&lines[at..lines.len().min(at + 2)]),
        _ if line.starts_with(CAUSE_ABOVE) => {
            let above = lines[..at].iter().rev().take(2).take_while(|line| !starts(line, &NO_CAUSE)).count();
            Some(if above == 0 { &lines[at..=at] } else { &lines[at - above..at] })
        }
        _ => None,
    })?;
    Some(cause.join(" ").trim().to_owned())
}

/// A program that ran and has failed already is no failure of the command, but it should not go unseen.
async fn announce(daemon: &mut Client, service: v1::Service) -> Result<()> {
    let name = service.name;
    let failure = service.last_exit.filter(|exit| service.uptime.is_none() && exit.cause != Some(Cause::Code(0)));
    let Some(exit) = failure else { return Ok(writeln!(stdout(), "{}", service.pid)?) };
    let mut log = Vec::new();
    let request = v1::StreamLogsRequest { name: name.clone(), follow: false, tail_lines: Some(5) };
    copy_logs(daemon, request, &mut log).await?;
    if exit.cause == Some(Cause::Code(1))
        && let Some(complaint) = launcher_complaint(&String::from_utf8_lossy(&log))
    {
        bail!("{name} did not start: {complaint} (see `vmd logs {name}`; `vmd rm -f {name}` frees the name)");
    }
    writeln!(stdout(), "{}", service.pid)?;
    eprintln!("vmd: {name} has already ended ({}); this is the end of its log:", output::exit(&exit));
    Ok(stderr().write_all(&log)?)
}

async fn copy_logs(daemon: &mut Client, request: v1::StreamLogsRequest, mut out: impl Write) -> Result<()> {
    let mut chunks = daemon.stream_logs(request).await?.into_inner();
    while let Some(chunk) = chunks.message().await? {
        out.write_all(&chunk.data)?;
        out.flush()?;
    }
    Ok(())
}

pub async fn start(start: Start) -> Result<()> {
    let request = start.into_request()?;
    let mut daemon = daemon::connect_or_start().await?;
    let service = daemon.create_service(request).await?.into_inner();
    announce(&mut daemon, service).await
}

pub async fn restart(name: String) -> Result<()> {
    let mut daemon = daemon::connect().await?;
    let service = daemon.restart_service(v1::RestartServiceRequest { name }).await?.into_inner();
    announce(&mut daemon, service).await
}

pub async fn stop(name: String) -> Result<()> {
    daemon::connect().await?.stop_service(v1::StopServiceRequest { name }).await?;
    Ok(())
}

pub async fn remove(name: String, force: bool) -> Result<()> {
    let mut daemon = daemon::connect().await?;
    if force {
        daemon.stop_service(v1::StopServiceRequest { name: name.clone() }).await?;
    }
    daemon.delete_service(v1::DeleteServiceRequest { name }).await?;
    Ok(())
}

pub async fn wait(name: String) -> Result<ExitCode> {
    let service = daemon::connect().await?.wait_service(v1::WaitServiceRequest { name }).await?.into_inner();
    let status = match service.last_exit.map(|exit| exit.cause) {
        _ if !service.launch_error.is_empty() => bail!(service.launch_error),
        Some(Some(Cause::Code(code))) => code,
        Some(Some(Cause::Signal(signal))) => 128 + signal,
        Some(None) => bail!("{} ended while its keeper was gone, so its exit status is unknown", service.name),
        None => bail!("{} was stopped before it ran", service.name),
    };
    writeln!(stdout(), "{status}")?;
    Ok(u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from))
}

pub async fn list(json: bool) -> Result<()> {
    let services = daemon::connect().await?.list_services(v1::ListServicesRequest {}).await?.into_inner().services;
    if json {
        output::print_json(services.iter().map(output::service_json))
    } else {
        output::print_table(output::SERVICE_COLUMNS, services.iter().map(output::service_row))
    }
}

pub async fn logs(name: String, follow: bool, tail_lines: Option<u32>) -> Result<()> {
    copy_logs(&mut daemon::connect().await?, v1::StreamLogsRequest { name, follow, tail_lines }, stdout()).await
}

pub async fn events(name: Option<String>, since: Option<Span>, json: bool) -> Result<()> {
    let since = since.map(|span| span.0.try_into()).transpose()?;
    let request = v1::StreamEventsRequest { name: name.unwrap_or_default(), since };
    let mut events = daemon::connect().await?.stream_events(request).await?.into_inner();
    while let Some(event) = events.message().await? {
        writeln!(
            stdout(),
            "{}",
            if json { output::event_json(&event).to_string() } else { output::event_line(&event) }
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::launcher_complaint;

    #[test]
    fn the_cause_is_found_above_or_below_the_launchers_summary() {
        let refused = "Error: Could not create the Java Virtual Machine.\n";
        for (log, cause) in [
            (format!("Earlier.\n{refused}Cannot.\nUse HotSpot.\n{refused}"), "Cannot. Use HotSpot."),
            (format!("Picked up X: y\nInvalid size\n{refused}Error: A fatal exception\n"), "Invalid size"),
            (
                "Error occurred during initialization of VM\nToo small\n".into(),
                "Error occurred during initialization of VM Too small",
            ),
            (
                "Error: Could not find or load main class A\nCaused by: B\n".into(),
                "Error: Could not find or load main class A",
            ),
        ] {
            assert_eq!(launcher_complaint(&log).unwrap(), cause);
        }
        assert_eq!(launcher_complaint("Error: the program's own\n"), None);
    }
}

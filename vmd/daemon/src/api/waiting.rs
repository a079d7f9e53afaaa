//! Asks the supervisor for a change, and waits until the keeper has made it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tonic::Status;

use crate::monitor;
use crate::service::{Intent, Phase, Spec};
use crate::supervisor::{self, Service, Supervisor};

const QUICK_POLL: Duration = Duration::from_millis(10);
pub const SLOW_POLL: Duration = Duration::from_millis(100);
/// How long a keeper may take over and above the service's stop timeout.
const KEEPER_PATIENCE: Duration = Duration::from_secs(30);
/// A start lingers this long, so that it can usually report a VM that does not find its main class.
const FIRST_MOMENTS: Duration = Duration::from_millis(150);

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))
}

/// One service, as one caller may see it.
#[derive(Clone)]
pub struct Handle {
    pub supervisor: Arc<Supervisor>,
    pub name: String,
    pub only_uid: Option<u32>,
}

impl Handle {
    pub fn get(&self) -> Result<Service, Status> {
        Ok(self.supervisor.get(&self.name, self.only_uid)?)
    }

    async fn edit<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&Supervisor, &str, Option<u32>) -> supervisor::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let this = self.clone();
        Ok(blocking(move || edit(&this.supervisor, &this.name, this.only_uid)).await??)
    }

    async fn until(&self, what: &str, done: impl Fn(&Service) -> bool) -> Result<Service, Status> {
        let began = Instant::now();
        loop {
            let service = self.get()?;
            if done(&service) {
                return Ok(service);
            }
            if began.elapsed() > service.record.spec.stop_timeout() + KEEPER_PATIENCE {
                let name = &self.name;
                return Err(Status::deadline_exceeded(format!(
                    "{name} has not yet been seen to {what}; is the disk full?"
                )));
            }
            if service.lacks_keeper() {
                self.edit(|supervisor, name, _| supervisor.revive(name)).await?;
            }
            sleep(if began.elapsed() < Duration::from_secs(2) { QUICK_POLL } else { SLOW_POLL }).await;
        }
    }

    /// Returns the service as it was when its VM had been launched, or had failed to be.
    async fn launched(&self, intent: Intent) -> Result<Service, Status> {
        let answered = |service: &Service| {
            let status = &service.status;
            status.generation == intent.generation && status.phase != Phase::Starting
        };
        let service = self.until("start", |service| answered(service) || service.record.intent != intent).await?;
        if service.record.intent != intent {
            return Err(Status::aborted(format!("{} was stopped or restarted while it started", self.name)));
        }
        Ok(service)
    }

    async fn booted(&self, service: Service) -> Result<Service, Status> {
        if let Some(reason) = &service.status.launch_error {
            return Err(Status::failed_precondition(reason));
        }
        // Reading the counters waits for them, so that a tool which is run straight afterwards finds the VM.
        let (_, service) = blocking(move || (monitor::heap_used(&service), service)).await?;
        let up = Instant::now();
        let is_settled = |now: &Service| match service.status.live_vm() {
            Some(_) => up.elapsed() >= FIRST_MOMENTS,
            None => now.status.exits >= service.status.starts || now.status.phase == Phase::Stopping,
        };
        self.until("start", is_settled).await
    }

    pub async fn create(self, spec: Spec) -> Result<Service, Status> {
        let intent = self.edit(|supervisor, name, _| supervisor.create(name, spec)).await?;
        let service = self.launched(intent).await?;
        if service.status.launch_error.is_some() && service.status.starts == 0 {
            self.stop().await?;
            self.delete().await?;
        }
        self.booted(service).await
    }

    pub async fn restart(&self) -> Result<Service, Status> {
        let record = self.edit(Supervisor::restart).await?;
        self.booted(self.launched(record.intent).await?).await
    }

    pub async fn stop(&self) -> Result<Service, Status> {
        let generation = self.edit(Supervisor::stop).await?.record.intent.generation;
        // The keeper's last act is to write the status, so that is read again once the keeper is gone.
        let is_over = |service: &Service| !service.status.phase.is_active() && !service.has_keeper();
        self.until("stop", |service| is_over(service) || service.status.generation > generation).await?;
        self.get()
    }

    pub async fn delete(&self) -> Result<(), Status> {
        // A keeper lingers for a moment after it has recorded the end.
        self.until("stop", |service| service.phase().is_active() || !service.has_keeper()).await?;
        self.edit(Supervisor::delete).await
    }

    pub async fn wait(&self) -> Result<Service, Status> {
        let mut service = self.get()?;
        let exits = service.status.exits;
        while service.status.exits == exits && service.phase().has_processes() {
            sleep(SLOW_POLL).await;
            service = self.get()?;
        }
        Ok(service)
    }
}

//! Listens to one Machine's serial console for a person.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use ibmcloud_provider::Time;
use ibmcloud_provider::boot::{ConsoleLog, Diagnosis};
use ibmcloud_provider::cloud::{Cloud, CloudError, Console, ErrorKind, InstanceStatus};
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::{Machine, Settings};
use secrecy::SecretString;

use super::inspector::{Inspector, VpcLocation, vsi_id};
use super::samples::Samples;
use super::source::{Source, Target};
use super::stored_machine::{Manager, StoredMachine};
use crate::manifests::{API_KEY_VARIABLE, api_key_from_environment};
use crate::output::spooled;
use crate::program;

/// A connection that ends sooner was not ended by one of IBM's limits, and is not opened again.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_secs(2);

/// A Machine's present VSI, and what is stored of its console.
pub(crate) struct Subject {
    pub machine: Arc<Machine>,
    pub manager: Manager,
    pub vsi: String,
    pub diagnosis: Option<Diagnosis>,
    pub evidence: Option<Evidence>,
}

/// Why a console is not, or no longer, heard.
#[derive(Debug)]
pub(crate) enum Obstacle {
    Taken,
    NoRole,
    /// `None` if the VSI is gone.
    NotRunning(Option<InstanceStatus>),
    Cloud(CloudError),
}

pub(crate) struct Listener {
    pub subject: Subject,
    /// `None` until the console has been open.
    pub log: Option<ConsoleLog>,
    /// When the VSI was created, once that has been read.
    pub created_at: Time,
    inspector: Inspector,
    connection: Option<Box<dyn Console>>,
}

impl Listener {
    /// Finds the Machine. IBM Cloud is not asked yet.
    pub(crate) async fn find(target: &Target, name: &str, samples: Option<Samples>) -> anyhow::Result<Self> {
        let source = target.source()?;
        Self::new(target, &*source, &source.stored_machine(name, samples).await?)
    }

    pub(super) fn new(target: &Target, source: &dyn Source, stored: &StoredMachine) -> anyhow::Result<Self> {
        let (name, diagnosis) = (&stored.key.name, stored.diagnosis());
        let lacks = |what: &str| {
            anyhow!("machine/{name} {what}; `{} explain {name}` shows what is known of it", program::name())
        };
        let machine = stored.machine.clone().ok_or_else(|| lacks("has been deleted"))?;
        let vsi = vsi_id(&machine).ok_or_else(|| lacks("has no VSI"))?;
        ensure!(
            stored.manager != Manager::Standalone || !target.paths.is_empty() || api_key_from_environment().is_some(),
            "a state holds no API key; name the manifests with -f, or set {API_KEY_VARIABLE}"
        );
        let evidence =
            stored.evidence.iter().rfind(|kept| kept.instance_id == vsi && !kept.console.is_empty()).cloned();
        let inspector = source.inspector(Settings::default()).context("cannot ask IBM Cloud")?;
        let subject = Subject { machine, manager: stored.manager, vsi, diagnosis, evidence };
        Ok(Self { subject, log: None, created_at: Time::default(), inspector, connection: None })
    }

    /// Passes on each line until the console ends. It may be dropped at any point, and [`close`](Self::close) follows.
    pub(crate) async fn listen(&mut self, force: bool, each_line: impl FnMut(&str)) -> Result<(), Obstacle> {
        self.listen_until(force, each_line, |_| false).await
    }

    /// The same, but it also ends once the log `is_enough`.
    pub(super) async fn listen_until(
        &mut self,
        mut force: bool,
        mut each_line: impl FnMut(&str),
        is_enough: impl Fn(&ConsoleLog) -> bool,
    ) -> Result<(), Obstacle> {
        let (clock, location) = (self.inspector.clock.clone(), VpcLocation::of(&self.subject.machine));
        let (cloud, vpc_id) = self.inspector.vpc_client(&location).await.map_err(Obstacle::Cloud)?;
        let (created_at, user_data) = (self.until_running(&*cloud, &vpc_id).await?, self.user_data().await);
        self.created_at = created_at;
        loop {
            // Only the first connection is forced: whoever takes the console after that keeps it.
            let mut opened = cloud.open_console(&self.subject.vsi, std::mem::take(&mut force)).await;
            if opened.is_err() && self.log.is_some() {
                // IBM may not have let go of our last connection yet, or the VSI may have stopped.
                clock.sleep(PAUSE).await;
                self.until_running(&*cloud, &vpc_id).await?;
                opened = cloud.open_console(&self.subject.vsi, false).await;
            }
            let connection = self.connection.insert(opened.map_err(Obstacle::of_console)?);
            let log = self.log.get_or_insert_with(|| {
                let vsi = &self.subject.vsi;
                spooled::note(format_args!("listening to VSI {vsi}, which shows only what is printed from now on"));
                ConsoleLog::new(Some(created_at), user_data.clone())
            });
            let began = clock.monotonic();
            let end = loop {
                match connection.read().await {
                    Ok(Some(bytes)) => log.push_with(&bytes, &mut each_line),
                    end => break end,
                }
                if is_enough(log) {
                    return Ok(());
                }
            };
            log.disconnected();
            let is_short = clock.monotonic().since(began) < SHORTEST_SESSION;
            self.close().await;
            if is_short {
                return end.map(drop).map_err(Obstacle::of_console);
            }
        }
    }

    /// Frees the console for the next listener.
    pub(crate) async fn close(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            connection.close().await;
        }
    }

    /// Waits for a VSI that is starting, and returns when it was created.
    async fn until_running(&self, cloud: &dyn Cloud, vpc_id: &str) -> Result<Time, Obstacle> {
        let mut has_waited = false;
        loop {
            let found = cloud.instance(vpc_id, &self.subject.vsi, Duration::ZERO).await.map_err(Obstacle::Cloud)?;
            let vsi = found.ok_or(Obstacle::NotRunning(None))?;
            match vsi.status {
                InstanceStatus::Running | InstanceStatus::Restarting => return Ok(vsi.created_at),
                InstanceStatus::Pending | InstanceStatus::Starting => {}
                status => return Err(Obstacle::NotRunning(Some(status))),
            }
            if !std::mem::replace(&mut has_waited, true) {
                spooled::note(format_args!("VSI {} is {}; waiting for it to run", vsi.id, vsi.status));
            }
            self.inspector.clock.sleep(PAUSE).await;
        }
    }

    async fn user_data(&self) -> Arc<SecretString> {
        let read = self.inspector.host.user_data(&self.subject.machine).await.transpose();
        let warn =
            |error: &_| spooled::warning(format_args!("the user data is not hidden if the guest prints it: {error}"));
        Arc::new(read.inspect_err(warn).ok().flatten().unwrap_or_default())
    }
}

impl Obstacle {
    /// The key has just read the VSI, so a refusal is about the console alone.
    fn of_console(error: CloudError) -> Self {
        match error.kind {
            ErrorKind::Conflict => Self::Taken,
            ErrorKind::Denied => Self::NoRole,
            _ => Self::Cloud(error),
        }
    }
}

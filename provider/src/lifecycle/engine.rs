//! The way in: a pass over one Machine, for real or as a preview.

use std::sync::Arc;
use std::time::Duration;

use super::cohort::{Admission, Cohorts};
use super::console::Consoles;
use super::facts::{Action, Then};
use super::pass::{Pass, as_cloud_error};
use super::{Host, HostError, Options, Priority};
use crate::clock::later;
use crate::cloud::{Access, Cloud, CloudError, Connector, Instance};
use crate::machine::{Machine, ProviderSpec, Record};
use crate::{Clock, Time};

/// Long enough for a cache to catch up with the write that won.
const AFTER_CONFLICT: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// How a pass ended. The default asks for no further pass.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// When the Machine needs its next pass, if nothing wakes it sooner.
    pub again: Option<Time>,
    /// That pass's priority.
    pub priority: Priority,
}

impl Default for Outcome {
    fn default() -> Self {
        Self { again: None, priority: Priority::Normal }
    }
}

/// What a pass would do first that cannot be taken back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intention {
    /// Create a VSI.
    Create,
    /// Delete this stuck VSI, to create its successor.
    Replace(String),
    /// Change the VSI's tags.
    Retag,
    /// Drain this Node.
    Drain(String),
    /// Delete this VSI, as its Machine is being deleted.
    Delete(String),
    /// Delete this Node, whose VSI is gone.
    DeleteNode(String),
    /// Remove the finalizer.
    Release,
}

/// What a pass would do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Preview {
    /// The Machine as the pass would have stored it by then.
    ///
    /// Its record gains only what was seen, and nothing that was merely intended. A caller that cannot write may
    /// therefore carry that annotation over to its next preview, so that signs of boot are remembered.
    pub machine: Machine,
    /// What it would go on to do. `None` if it would only wait.
    pub intention: Option<Intention>,
    /// The VSI, if one was read.
    pub instance: Option<Instance>,
    /// When to look again.
    pub outcome: Outcome,
}

/// Carries the Machines of one host through their lives. It holds only caches: all that it needs to resume is on the Machines.
///
/// ```
#[doc = include_str!("../../examples/engine.rs")]
/// ```
pub struct Engine {
    connector: Arc<dyn Connector>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) options: Options,
    pub(super) cohorts: Cohorts,
    pub(super) consoles: Consoles,
}

impl Engine {
    /// An engine that reaches the cloud through `connector`.
    pub fn new(connector: Arc<dyn Connector>, clock: Arc<dyn Clock>, options: Options) -> Self {
        Self { connector, clock, options, cohorts: Cohorts::default(), consoles: Consoles::default() }
    }

    /// The options that it was given.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Makes one pass over `machine`, which may be a stale copy. What goes wrong is written to its status, or logged.
    ///
    /// The future may be dropped at any point. Two passes over one Machine must not run at once.
    pub async fn reconcile(&self, host: &dyn Host, machine: &Machine) -> Outcome {
        let mut pass = Pass::new(self, host, machine);
        let result = async {
            loop {
                let (draft, then) = pass.decide().await?;
                pass.store(&draft, &then).await?;
                match then {
                    Then::Act(action) => pass.act(action).await,
                    Then::Reconsider => pass.facts.guest_evidence = None,
                    Then::Wait(time, priority) => return Ok(Outcome { again: Some(time), priority }),
                    Then::Rest | Then::Released => return Ok(Outcome::default()),
                }
            }
        };
        let result = result.await;
        // After a write without an answer, the Machine may be a trial for all we know.
        let reserved = matches!(pass.facts.admission, Some((true, Ok(Admission::Trial))))
            && !matches!(result, Err(HostError::Unavailable(_)));
        if reserved && pass.machine.record().is_ok_and(|record| record.replacement.is_none()) {
            self.cohorts.cancel(&machine.key());
        }
        result.unwrap_or_else(|error| self.retry(machine, &error))
    }

    /// What [`reconcile`](Self::reconcile) would do, from the same decisions, without writing a Machine or changing a VSI.
    ///
    /// With [`Options::sample_consoles`] it does sample a console, and hands the host the evidence. It counts the trials
    /// that earlier previews of the last few minutes would have started.
    pub async fn preview(&self, host: &dyn Host, machine: &Machine) -> Preview {
        let mut pass = Pass::new(self, host, machine);
        let soon = Outcome { again: Some(later(self.clock.now(), AFTER_FAILURE)), ..Outcome::default() };
        let (intention, outcome) = loop {
            let (draft, then) = match pass.decide().await {
                Ok(decision) => decision,
                Err(error) => break (None, self.retry(machine, &error)),
            };
            pass.machine = *draft;
            let intention = match then {
                Then::Act(action @ (Action::Listen { .. } | Action::Keep(_))) => {
                    pass.act(action).await;
                    continue;
                }
                Then::Reconsider => continue,
                Then::Wait(time, priority) => break (None, Outcome { again: Some(time), priority }),
                Then::Rest => break (None, Outcome::default()),
                Then::Act(Action::Create(_)) => Intention::Create,
                Then::Act(Action::Delete { id, .. }) if machine.is_deleting() => Intention::Delete(id),
                Then::Act(Action::Delete { id, .. }) => Intention::Replace(id),
                Then::Act(Action::Retag { .. }) => Intention::Retag,
                Then::Act(Action::Drain(node)) => Intention::Drain(node),
                Then::Act(Action::DeleteNode(node)) => Intention::DeleteNode(node.name),
                Then::Released => Intention::Release,
            };
            break (Some(intention), soon);
        };
        let (instance, mut previewed) = (pass.instance().cloned(), pass.machine);
        if let (Ok(stored), Ok(Record { vsi, boot, joined_at, console, missing_since, .. })) =
            (machine.record(), previewed.record())
        {
            previewed.set_record(&Record { vsi, boot, joined_at, console, missing_since, ..stored });
        }
        Preview { machine: previewed, intention, instance, outcome }
    }

    /// The client that a pass would use for `spec` in `namespace`.
    pub async fn cloud(
        &self,
        host: &dyn Host,
        namespace: &str,
        spec: &ProviderSpec,
    ) -> Result<Arc<dyn Cloud>, CloudError> {
        self.connect(host, namespace, &spec.region, spec.credentials_secret.as_deref()).await
    }

    pub(super) async fn connect(
        &self,
        host: &dyn Host,
        namespace: &str,
        region: &str,
        credentials: Option<&str>,
    ) -> Result<Arc<dyn Cloud>, CloudError> {
        let api_key = host.api_key(namespace, credentials).await.map_err(as_cloud_error)?;
        let endpoints = host.endpoints().await.map_err(as_cloud_error)?;
        self.connector.connect(&Access { namespace: namespace.into(), api_key, region: region.into(), endpoints })
    }

    fn retry(&self, machine: &Machine, error: &HostError) -> Outcome {
        let pause = if *error == HostError::Conflict {
            tracing::debug!(machine = %machine.key(), "the Machine changed during the pass");
            AFTER_CONFLICT
        } else {
            tracing::warn!(machine = %machine.key(), %error, "the pass failed, and is repeated");
            AFTER_FAILURE
        };
        Outcome { again: Some(later(self.clock.now(), pause)), priority: Priority::Urgent }
    }
}

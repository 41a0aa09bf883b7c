//! The way in: a pass over one Machine, for real or as a preview.

use std::sync::Arc;
use std::time::Duration;

use super::action::{Action, Next};
use super::cohort::Admission;
use super::console::Consoles;
use super::host::{Host, HostError};
use super::options::Options;
use super::pass::{Context, OnWrite, Pass, stored_instance};
use super::probes::Probes;
use super::queue::{Outcome, Priority};
use super::report::{Decision, Reasons};
use crate::clock::later;
use crate::cloud::{Cloud, CloudError, Connector, Instance};
use crate::machine::names::condition;
use crate::machine::{Claim, Machine, MachineKey, ProviderSpec, Record};
use crate::probe::GuestProbe;
use crate::{Clock, Time};

/// Long enough for a cache to catch up with the write that won.
const AFTER_CONFLICT: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Carries the Machines of one host through their lives. It holds only caches: all that it needs to resume is on the Machines.
///
/// ```
#[doc = include_str!("../../examples/engine.rs")]
/// ```
pub struct Engine(Context);

impl Engine {
    /// An engine that reaches the cloud through `connector`, and no guest until it is given a [probe](Self::with_probe).
    pub fn new(connector: Arc<dyn Connector>, clock: Arc<dyn Clock>, options: Options) -> Self {
        let (cohorts, neighbours, shortages, balancers) = Default::default();
        let consoles = Consoles::new(clock.clone(), options.poll_interval);
        Self(Context { connector, clock, options, cohorts, consoles, probes: None, neighbours, shortages, balancers })
    }

    /// The same, but it probes guests on the ports of the setting `probe-ports`.
    #[must_use]
    pub fn with_probe(self, probe: Arc<dyn GuestProbe>) -> Self {
        Self(Context { probes: Some(Probes::new(probe)), ..self.0 })
    }

    /// Frees a Machine's console, and drops what was heard and probed. A pass does so itself once they have served.
    pub fn forget(&self, machine: &MachineKey) {
        self.0.consoles.forget(machine);
        self.0.probes.iter().for_each(|probes| probes.forget(machine));
    }

    /// `machine` is as it is stored, so a sign of boot that could not be written is not forgotten.
    fn forget_unless_watched(&self, machine: &Machine, record: &Record) {
        let has_sign = Claim::of(machine, record).is_some_and(|claim| record.has_sign(&claim.id));
        if has_sign || machine.has_joined_by(record) || machine.is_deleting() || machine.has_failed() {
            self.forget(&machine.key());
        }
    }

    /// The options that it was given.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// Makes one pass over `machine`, which may be a stale copy. What goes wrong is written to its status, or logged.
    ///
    /// The future may be dropped at any point. Two passes over one Machine must not run at once.
    pub async fn reconcile(&self, host: &dyn Host, machine: &Machine) -> Outcome {
        self.reconcile_observed(host, machine, &|_, _, _| {}, &mut Reasons::new()).await
    }

    /// The same, but it tells `on_write` of each write, and keeps in `reasons` those behind the stored conditions.
    pub async fn reconcile_observed(
        &self,
        host: &dyn Host,
        machine: &Machine,
        on_write: OnWrite<'_>,
        reasons: &mut Reasons,
    ) -> Outcome {
        let mut pass = Pass::new(&self.0, host, machine, on_write);
        let result = async {
            loop {
                let mut decision = pass.decide().await?;
                pass.store(&decision).await?;
                decision.take_reasons(reasons);
                match decision.next {
                    Next::Wait(time, priority) => return Ok(Outcome { again: Some(time), priority }),
                    Next::Rest | Next::Act(Action::Release) => return Ok(Outcome::default()),
                    Next::Act(action) => pass.act(action).await,
                    Next::Reconsider => pass.facts.forget_signs(),
                }
            }
        };
        let result = result.await;
        // After a write without an answer, the Machine may be a trial for all we know.
        let reserved = matches!(pass.facts.admission, Some((true, Ok(Admission::Trial))))
            && !matches!(result, Err(HostError::Unavailable(_)));
        if let Ok(record) = pass.machine.record() {
            if reserved && record.replacement.is_none() {
                self.0.cohorts.cancel(&machine.key());
            }
            self.forget_unless_watched(&pass.machine, &record);
        }
        result
            .unwrap_or_else(|error| Outcome { again: Some(self.retry_at(machine, &error)), priority: Priority::Urgent })
    }

    /// The decision at which [`reconcile`](Self::reconcile) would first wait or change something outside the Machine.
    /// Nothing is written, and no VSI is changed.
    ///
    /// The decision's record gains only what was seen, and nothing that was merely intended. A caller that cannot write
    /// may therefore carry that annotation over to its next preview, so that signs of boot are remembered.
    ///
    /// With [`Options::sample_consoles`] it does listen to a console, and hands the host the evidence. It counts the trials
    /// that earlier previews of the last few minutes would have started.
    pub async fn preview(&self, host: &dyn Host, machine: &Machine) -> Decision {
        self.preview_with(host, machine, None).await
    }

    /// A [`preview`](Self::preview) that makes no cloud call, and takes the VSI to be as the Machine's status says.
    ///
    /// It judges the boot and the health. A replacement shows as blocked, since no successor can be checked. A Machine
    /// that shows no VSI, or is being deleted, comes back as it is.
    pub async fn preview_offline(&self, host: &dyn Host, machine: &Machine) -> Decision {
        let Some(vsi) = stored_instance(machine).filter(|_| !machine.is_deleting()) else {
            return Decision { machine: machine.clone(), reasons: Reasons::new(), next: Next::Rest, instance: None };
        };
        let mut decision = self.preview_with(host, machine, Some(vsi)).await;
        // These would only say that the cloud was not asked.
        for kind in [condition::POOL_MEMBERS_APPLIED, condition::TAGS_APPLIED] {
            let conditions = &mut decision.machine.status.conditions;
            conditions.retain(|found| found.kind != kind);
            conditions.extend(machine.status.condition(kind).cloned());
            decision.reasons.remove(kind);
        }
        if let Next::Act(Action::Retag { .. }) = decision.next {
            decision.next = Next::Rest;
        }
        decision
    }

    async fn preview_with(&self, host: &dyn Host, machine: &Machine, stored_vsi: Option<Instance>) -> Decision {
        let (mut pass, mut reasons) = (Pass::new(&self.0, host, machine, &|_, _, _| {}), Reasons::new());
        (pass.is_preview, pass.stored_vsi) = (true, stored_vsi);
        let next = loop {
            let mut decision = match pass.decide().await {
                Ok(decision) => decision,
                Err(error) => break Next::Wait(self.retry_at(machine, &error), Priority::Urgent),
            };
            decision.take_reasons(&mut reasons);
            pass.machine = decision.machine;
            match decision.next {
                Next::Act(action @ Action::KeepEvidence(_)) => pass.act(action).await,
                Next::Reconsider => {}
                next => break next,
            }
        };
        let (instance, mut previewed) = (pass.facts.instance().cloned(), pass.machine);
        if let (Ok(stored), Ok(Record { vsi, boot, joined_at, console, probe, user_data, missing_since, .. })) =
            (machine.record(), previewed.record())
        {
            let user_data = if matches!(next, Next::Act(Action::Create(_))) { stored.user_data } else { user_data };
            let record = Record { vsi, boot, joined_at, console, probe, user_data, missing_since, ..stored };
            previewed.set_record(&record);
            self.forget_unless_watched(&previewed, &record);
        }
        Decision { machine: previewed, reasons, next, instance }
    }

    /// The client that a pass would use for `spec` in `namespace`.
    pub async fn cloud(
        &self,
        host: &dyn Host,
        namespace: &str,
        spec: &ProviderSpec,
    ) -> Result<Arc<dyn Cloud>, CloudError> {
        self.0.cloud(host, namespace, spec).await
    }

    fn retry_at(&self, machine: &Machine, error: &HostError) -> Time {
        let pause = if *error == HostError::Conflict {
            tracing::debug!(machine = %machine.key(), "the Machine changed during the pass");
            AFTER_CONFLICT
        } else {
            tracing::warn!(machine = %machine.key(), %error, "the pass failed, and is repeated");
            AFTER_FAILURE
        };
        later(self.0.clock.now(), pause)
    }
}

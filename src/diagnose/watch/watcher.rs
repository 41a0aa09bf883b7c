//! One look at one Machine, and what is printed, counted and recorded of it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound as _;
use ibmcloud_provider::lifecycle::{Engine, Next, Outcome};
use ibmcloud_provider::machine::{Machine, MachineKey, Verdict};
use ibmcloud_provider::{Time, between, later};
use parking_lot::Mutex;

use super::events::Events;
use super::notice::{self, Notice};
use super::readiness::Readiness;
use super::{Line, LineKind};
use crate::diagnose::assessment::Assessment;
use crate::diagnose::go::{self, Forecast, Leader};
use crate::diagnose::inspector::{Inspector, vsi_id};
use crate::diagnose::samples::Samples;
use crate::diagnose::source::ClusterSource;
use crate::diagnose::stored_machine::unreadable_message;
use crate::health::Trouble;
use crate::metrics::Metrics;
use crate::output::spooled;

/// How long before the Go provider's deadline a warning comes. Any earlier, and every healthy boot would get one.
const WARNING_LEAD: Duration = Duration::from_mins(5);
/// How often the state of the cluster's watches is read. It costs no request.
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// What has been reported of one Machine's present VSI.
#[derive(Clone, Default)]
struct Reported {
    vsi: Option<String>,
    /// The verdict, the health, and what would be done.
    decision: Option<(Option<Verdict>, Option<Trouble>, String)>,
    /// The summary of the console.
    console: Option<String>,
    deadline_previewed: bool,
    warned: bool,
}

pub(super) struct Watcher<'a> {
    inspector: Inspector,
    /// For the Go provider's Machines. Our own controller listens to its consoles itself.
    sampling: Engine,
    /// Decides as at the Go provider's deadline, once that is near.
    future: Engine,
    samples: Samples,
    metrics: Arc<Metrics>,
    readiness: Arc<Readiness>,
    events: Option<Events>,
    emit: &'a dyn Fn(Line<'_>),
    leader: Mutex<Option<Leader>>,
    reported: Mutex<HashMap<MachineKey, Reported>>,
}

impl<'w> Watcher<'w> {
    pub(super) fn new(
        inspector: Inspector,
        leader: Option<Leader>,
        samples: Samples,
        metrics: Arc<Metrics>,
        readiness: Arc<Readiness>,
        events: Option<Events>,
        emit: &'w dyn Fn(Line<'_>),
    ) -> Self {
        let (sampling, future) = (inspector.sampling_engine(), inspector.future_engine(WARNING_LEAD));
        let (leader, reported) = (leader.into(), Mutex::default());
        Self { inspector, sampling, future, samples, metrics, readiness, events, emit, leader, reported }
    }

    pub(super) async fn check_watches(&self) -> Infallible {
        loop {
            self.inspector.clock.sleep(CHECK_EVERY).await;
            let broken = self.inspector.host.objects.check().await.err();
            self.readiness.set_obstacle(broken.map(|error| format!("cannot use the cluster: {error:#}")));
        }
    }

    pub(super) async fn refresh_and_prune(&self, source: &ClusterSource) -> Infallible {
        loop {
            for _ in 0..60 {
                self.inspector.clock.sleep(Duration::from_mins(1)).await;
                if let Some(leader) = source.leader().await {
                    *self.leader.lock() = Some(leader);
                }
            }
            self.samples.prune().unwrap_or_else(|error| spooled::warning(format_args!("{error:#}")));
        }
    }

    pub(super) async fn pass(&self, key: MachineKey) -> Outcome {
        let Inspector { host, engine, .. } = &self.inspector;
        let Some(stored) = host.objects.machine(&key) else {
            host.forget(&key);
            [engine, &self.sampling, &self.future].into_iter().for_each(|engine| engine.forget(&key));
            self.metrics.forget(&key);
            self.readiness.forget(&key);
            self.events.iter().for_each(|events| events.forget(&key));
            if self.reported.lock().remove(&key).is_some() {
                self.emit(&key, LineKind::Gone, None, "The Machine is deleted.");
            }
            return Outcome::default();
        };
        let stored = match stored.whole() {
            Ok(stored) => stored,
            Err(unreadable) => return self.report_unreadable(&key, unreadable_message(&unreadable)),
        };
        let go_in_charge = go::is_in_charge(&stored, self.leader.lock().as_ref());
        let assessment = if go_in_charge {
            host.resume(&stored);
            let assessment = Assessment::of(&self.sampling, host, &host.recall(stored.clone())).await;
            let assessment = self.inspector.confirm_loss(assessment).await;
            host.remember(&assessment.machine);
            self.samples
                .annotate(&assessment.machine)
                .unwrap_or_else(|error| spooled::warning(format_args!("{error:#}")));
            assessment
        } else {
            host.forget(&key);
            self.sampling.forget(&key);
            self.inspector.assess(&stored).await
        };
        self.metrics.observe(engine, host, &stored, &assessment.machine).await;
        self.readiness.note(&stored, &assessment);
        let forecast = if go_in_charge { Some(Forecast::after(host, &stored, &assessment).await) } else { None };
        // With events this is a pod, whose log is as public as they are.
        let may_quote = match &self.events {
            Some(events) => events.may_quote(host, &assessment).await,
            None => true,
        };
        let warned = self.report(&stored, &assessment, forecast, may_quote).await;
        // There is no forecast where our own controller is in charge, which records its own events.
        let next_event = match self.events.as_ref().zip(forecast) {
            Some((events, forecast)) => {
                events.tell(Notice { assessment: &assessment, forecast, may_quote }, warned).await
            }
            None => None,
        };

        let mut outcome = Outcome::default();
        match assessment.next {
            Next::Wait(time, priority) => (outcome.again, outcome.priority) = (Some(time), priority),
            // The action is never carried out, and deciding on it takes fresh reads, so wait a whole interval.
            Next::Act(_) => outcome.again = Some(later(self.inspector.clock.now(), engine.options().poll_interval)),
            Next::Reconsider | Next::Rest => {}
        }
        outcome.again = outcome.again.into_iter().chain(next_event).min();
        outcome
    }

    fn report_unreadable(&self, key: &MachineKey, why: String) -> Outcome {
        self.metrics.forget(key);
        self.readiness.forget(key);
        let decision = Some((None, None, why.clone()));
        if std::mem::replace(&mut self.reported.lock().entry(key.clone()).or_default().decision, decision.clone())
            != decision
        {
            self.emit(key, LineKind::Verdict, None, &why);
        }
        Outcome::default()
    }

    /// Prints what is new. Returns whether it has warned that the Go provider will delete the present VSI.
    async fn report(
        &self,
        stored: &Machine,
        assessment: &Assessment,
        forecast: Option<Forecast>,
        may_quote: bool,
    ) -> bool {
        let finding = if may_quote { assessment.finding() } else { notice::cause(assessment, false) };
        let (key, verdict, vsi) = (stored.key(), assessment.machine.verdict(), vsi_id(&assessment.machine));
        let earlier = self.reported.lock().get(&key).cloned();
        let health = Trouble::of(&assessment.machine);
        let is_well = verdict == Some(Verdict::Joined) && health.is_none();
        // Machines that were well before the watch began are not reported.
        let is_new = earlier.is_some() || !is_well || assessment.action().is_some();
        let mut reported =
            earlier.filter(|reported| reported.vsi == vsi).unwrap_or(Reported { vsi, ..Reported::default() });

        let decision = Some((verdict, health, assessment.would()));
        if std::mem::replace(&mut reported.decision, decision.clone()) != decision && is_new {
            let mut message = finding.clone();
            if assessment.action().is_some() {
                message += &format!(" This provider would {}.", assessment.would());
            }
            message.extend(forecast.filter(|_| !is_well).map(|forecast| format!(" {forecast}")));
            (self.emit)(Line { health, ..self.line(&key, LineKind::Verdict, verdict, &message) });
        }
        let note = assessment.machine.record().ok().and_then(|record| record.console);
        if let Some(note) = if may_quote { note } else { note.map(notice::without_lines) }
            && reported.console.replace(note.summary.clone()).as_ref() != Some(&note.summary)
            && is_new
        {
            let diagnosis = note.diagnosis.as_ref();
            (self.emit)(Line { diagnosis, ..self.line(&key, LineKind::Console, verdict, &note.summary) });
        }
        let is_near = |time: Time| between(self.inspector.clock.now(), time) <= WARNING_LEAD;
        if let Some(forecast) = forecast.filter(|forecast| forecast.time().is_some_and(is_near) && !reported.warned)
            && let Some(reason) = self.reason_to_keep(stored, assessment, finding, &mut reported).await
        {
            reported.warned = true;
            self.emit(&key, LineKind::Warning, verdict, &format!("{forecast} This provider would keep it: {reason}"));
        }
        let warned = reported.warned;
        self.reported.lock().insert(key, reported);
        warned
    }

    /// Why this provider would keep the VSI at the Go provider's deadline.
    async fn reason_to_keep(
        &self,
        stored: &Machine,
        assessment: &Assessment,
        finding: String,
        reported: &mut Reported,
    ) -> Option<String> {
        if assessment.machine.verdict() != Some(Verdict::Booting) {
            return assessment.keeps_vsi().then_some(finding);
        }
        // Once is enough: a sign of boot that comes later changes the verdict.
        if std::mem::replace(&mut reported.deadline_previewed, true) {
            return None;
        }
        let host = &self.inspector.host;
        let then = Assessment::of(&self.future, host, &host.recall(stored.clone().into())).await;
        let verdict = then.machine.verdict().filter(|_| then.keeps_vsi())?;
        Some(format!("if nothing changes, its verdict by then is {verdict}."))
    }

    fn emit(&self, key: &MachineKey, kind: LineKind, verdict: Option<Verdict>, message: &str) {
        (self.emit)(self.line(key, kind, verdict, message));
    }

    fn line<'a>(&self, key: &'a MachineKey, kind: LineKind, verdict: Option<Verdict>, message: &'a str) -> Line<'a> {
        let (time, verdict) = (self.inspector.clock.now().trunc_subsecs(0), verdict.map(|verdict| verdict.to_string()));
        Line { time, namespace: &key.namespace, name: &key.name, kind, verdict, health: None, message, diagnosis: None }
    }
}

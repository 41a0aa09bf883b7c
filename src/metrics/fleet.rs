//! The series that describe Machines. They are built at each scrape, so none outlives its Machine.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use ibmcloud_provider::boot::{Cause, Stage};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineKey, ReplaceStage, Unhealthy, Verdict};
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::health;

/// The Go provider's counters, each with the event that it counts.
pub(super) const FAILURES: [(&str, &str); 3] = [
    ("mapi_instance_create_failed", "FailedCreate"),
    ("mapi_instance_update_failed", "FailedUpdate"),
    ("mapi_instance_delete_failed", "FailedDelete"),
];

#[derive(Debug, Default)]
pub(super) struct Fleet {
    pub series: Mutex<BTreeMap<MachineKey, Series>>,
    /// Set for a standalone fleet.
    pub state_dir: Option<String>,
}

/// A gauge that is 1 for some Machines and absent for the others: its name, its help, and which they are.
type Flag = (&'static str, &'static str, fn(&Series) -> bool);

const FLAGS: [Flag; 3] = [
    ("ibmcloud_provider_waiting_for_capacity", "1 for each Machine whose VSI has found no room so far.", |it| {
        it.in_shortage
    }),
    (
        "ibmcloud_provider_pool_members_failing",
        "1 for each Machine whose pool members cannot be changed or read.",
        |it| it.pool_members_fail,
    ),
    ("ibmcloud_provider_deletion_overdue", "1 for each Machine whose VSI should have been deleted by now.", |it| {
        it.deletion_overdue
    }),
];

/// What the metrics say of one Machine.
#[derive(Debug, Default)]
pub(super) struct Series {
    verdict: Option<Verdict>,
    boot_deadline: Option<Duration>,
    /// In Unix time, while a node is awaited.
    deadline: Option<i64>,
    /// What its console shows, while a node is awaited.
    diagnosis: Option<(Stage, Cause)>,
    unhealthy: Option<Unhealthy>,
    in_shortage: bool,
    pool_members_fail: bool,
    deletion_overdue: bool,
    failures: [u64; FAILURES.len()],
    pub progress: Option<Progress>,
}

/// How far a Machine that another program manages has come. Nothing is taken back, so a blind spell counts nothing twice.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub uid: Option<String>,
    pub replaced: bool,
    pub exhausted: bool,
    pub joined: bool,
}

impl Progress {
    pub(super) fn at_first_sight(stored: &Machine, previewed: &Machine) -> Self {
        Self { joined: stored.has_joined(), ..Self::default() }.advanced(stored, previewed)
    }

    /// A replacement counts by what is stored: a preview also shows those that would only be started.
    pub(super) fn advanced(&self, stored: &Machine, previewed: &Machine) -> Self {
        Self {
            uid: stored.metadata.uid.clone(),
            replaced: self.replaced || stored.replace_stage() != ReplaceStage::Unrequested,
            exhausted: self.exhausted || previewed.verdict() == Some(Verdict::ReplacementExhausted),
            joined: self.joined || previewed.verdict() == Some(Verdict::Joined),
        }
    }
}

impl Series {
    pub(super) fn show(&mut self, machine: &Machine, boot_deadline: Option<Duration>) {
        self.boot_deadline = boot_deadline.or(self.boot_deadline);
        let status = &machine.status;
        // Nobody updates the conditions of a paused Machine, so they must not page anyone.
        let ours = !status.is(condition::PAUSED, "True");
        self.verdict = machine.verdict().filter(|_| ours && !machine.is_deleting());
        let awaited = self.verdict.filter(|verdict| *verdict != Verdict::Joined);
        self.diagnosis = awaited.and(status.provider_status.diagnosis.as_ref()).map(|shown| (shown.stage, shown.cause));
        self.deadline = awaited.filter(|_| !health::boot_is_put_off(machine)).and_then(|_| {
            let began = machine.record().ok().and_then(|it| Some(it.boot_began(it.vsi.as_ref()?.created_at)));
            let start = began.or(machine.metadata.creation_timestamp)?;
            Some(start.timestamp().saturating_add_unsigned(self.boot_deadline?.as_secs()))
        });
        self.unhealthy = machine.unhealthy().filter(|_| ours && !machine.is_deleting());
        self.in_shortage = ours && health::awaits_room(machine);
        self.pool_members_fail = ours && health::pool_failure(machine).is_some();
        self.deletion_overdue =
            ours && status.with_reason(condition::INSTANCE_DELETED, condition::DELETION_OVERDUE).is_some();
    }

    pub(super) fn count_event(&mut self, reason: &str) {
        for ((_, counted), count) in FAILURES.iter().zip(&mut self.failures) {
            *count += u64::from(*counted == reason);
        }
    }
}

impl Fleet {
    /// The labels of a gauge that is about one Machine.
    fn labels<'a>(&'a self, key: &'a MachineKey, own: &[(&'static str, &'a str)]) -> Vec<(&'static str, &'a str)> {
        let state = self.state_dir.as_deref().map(|dir| ("state_dir", dir));
        [("name", &*key.name), ("namespace", &key.namespace)]
            .into_iter()
            .chain(own.iter().copied())
            .chain(state)
            .collect()
    }
}

impl Collector for Fleet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let fleet = self.series.lock();

        let help = "Machines that have had a VSI and are not being deleted, by the reason of NodeJoined.";
        let mut metric = encoder.encode_descriptor("ibmcloud_provider_machines", help, None, MetricType::Gauge)?;
        for verdict in Verdict::ALL {
            let count = fleet.values().filter(|series| series.verdict == Some(*verdict)).count();
            metric.encode_family(&[("reason", verdict.to_string())])?.encode_gauge(&(count as u64))?;
        }

        let name = "ibmcloud_provider_boot_deadline_timestamp_seconds";
        let help = "When a Machine that has not joined is or was due to.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (key, series) in fleet.iter() {
            if let (Some(verdict), Some(deadline)) = (series.verdict, series.deadline) {
                metric
                    .encode_family(&self.labels(key, &[("reason", &verdict.to_string())]))?
                    .encode_gauge(&deadline)?;
            }
        }

        let name = "ibmcloud_provider_shortest_boot_deadline_seconds";
        let help = "The shortest boot deadline among the Machines' settings.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        if let Some(shortest) = fleet.values().filter_map(|series| series.boot_deadline).min() {
            metric.encode_gauge(&shortest.as_secs())?;
        }

        let help = "Machines that have not joined and have a diagnosis, by its cause.";
        let mut metric = encoder.encode_descriptor("ibmcloud_provider_boot_causes", help, None, MetricType::Gauge)?;
        for cause in Cause::ALL {
            let count = fleet.values().filter(|series| series.diagnosis.is_some_and(|(_, its)| its == cause)).count();
            metric.encode_family(&[("cause", cause.as_str())])?.encode_gauge(&(count as u64))?;
        }

        let name = "ibmcloud_provider_boot_diagnosis";
        let help = "1 for each Machine that has not joined, with the stage and the cause that its console shows.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (key, (stage, cause)) in fleet.iter().filter_map(|(key, series)| Some((key, series.diagnosis?))) {
            let labels = self.labels(key, &[("stage", stage.as_str()), ("cause", cause.as_str())]);
            metric.encode_family(&labels)?.encode_gauge(&1_i64)?;
        }

        let name = "ibmcloud_provider_unhealthy_machines";
        let help = "Machines whose VSI does not run or whose Node has gone, by the cause.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for cause in Unhealthy::ALL {
            let count = fleet.values().filter(|series| series.unhealthy == Some(*cause)).count();
            metric.encode_family(&[("cause", cause.to_string())])?.encode_gauge(&(count as u64))?;
        }

        let help = "1 for each Machine whose VSI does not run or whose Node has gone, with the cause.";
        let mut metric = encoder.encode_descriptor("ibmcloud_provider_unhealthy", help, None, MetricType::Gauge)?;
        for (key, cause) in fleet.iter().filter_map(|(key, series)| Some((key, series.unhealthy?.to_string()))) {
            metric.encode_family(&self.labels(key, &[("cause", &cause)]))?.encode_gauge(&1_i64)?;
        }

        for (name, help, is_set) in FLAGS {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (key, _) in fleet.iter().filter(|(_, series)| is_set(series)) {
                metric.encode_family(&self.labels(key, &[]))?.encode_gauge(&1_i64)?;
            }
        }

        for (index, (name, reason)) in FAILURES.iter().enumerate() {
            let help = format!("The {reason} events of a Machine.");
            let mut metric = encoder.encode_descriptor(name, &help, None, MetricType::Counter)?;
            for (key, series) in fleet.iter() {
                if let Some(count) = series.failures.get(index).filter(|count| **count > 0) {
                    let labels = [("name", &*key.name), ("namespace", &key.namespace), ("reason", reason)];
                    metric.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
                }
            }
        }
        Ok(())
    }
}

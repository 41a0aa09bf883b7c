//! The series that describe Machines. They are built at each scrape, so none outlives its Machine.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use ibmcloud_provider::boot::{Cause, Stage};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineKey, Verdict};
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// The Go provider's counters, each with the event that it counts.
pub(super) const FAILURES: [(&str, &str); 3] = [
    ("mapi_instance_create_failed", "FailedCreate"),
    ("mapi_instance_update_failed", "FailedUpdate"),
    ("mapi_instance_delete_failed", "FailedDelete"),
];

#[derive(Debug, Default)]
pub(super) struct Fleet(pub Mutex<BTreeMap<MachineKey, Series>>);

/// What the metrics say of one Machine.
#[derive(Debug, Default)]
pub(super) struct Series {
    verdict: Option<Verdict>,
    boot_deadline: Option<Duration>,
    /// In Unix time, while a node is awaited.
    deadline: Option<i64>,
    /// What its console shows, while a node is awaited.
    diagnosis: Option<(Stage, Cause)>,
    deletion_overdue: bool,
    failures: [u64; FAILURES.len()],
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
        self.deadline = awaited.and_then(|_| {
            let vsi = machine.record().ok().and_then(|record| record.vsi);
            let start = vsi.map(|vsi| vsi.created_at).or(machine.metadata.creation_timestamp)?;
            Some(start.timestamp().saturating_add_unsigned(self.boot_deadline?.as_secs()))
        });
        self.deletion_overdue =
            ours && status.with_reason(condition::INSTANCE_DELETED, condition::DELETION_OVERDUE).is_some();
    }

    pub(super) fn count_event(&mut self, reason: &str) {
        for ((_, counted), count) in FAILURES.iter().zip(&mut self.failures) {
            *count += u64::from(*counted == reason);
        }
    }
}

fn labels<'a>(key: &'a MachineKey, reason: &'a str) -> [(&'static str, &'a str); 3] {
    [("name", &key.name), ("namespace", &key.namespace), ("reason", reason)]
}

impl Collector for Fleet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let fleet = self.0.lock();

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
                metric.encode_family(&labels(key, &verdict.to_string()))?.encode_gauge(&deadline)?;
            }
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
            let (stage, cause) = (stage.as_str(), cause.as_str());
            let labels = [("name", &*key.name), ("namespace", &key.namespace), ("stage", stage), ("cause", cause)];
            metric.encode_family(&labels)?.encode_gauge(&1_i64)?;
        }

        let name = "ibmcloud_provider_deletion_overdue";
        let help = "1 for each Machine whose VSI should have been deleted by now.";
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (key, _) in fleet.iter().filter(|(_, series)| series.deletion_overdue) {
            metric.encode_family(&[("name", &key.name), ("namespace", &key.namespace)])?.encode_gauge(&1_i64)?;
        }

        for (index, (name, reason)) in FAILURES.iter().enumerate() {
            let help = format!("The {reason} events of a Machine.");
            let mut metric = encoder.encode_descriptor(name, &help, None, MetricType::Counter)?;
            for (key, series) in fleet.iter() {
                if let Some(count) = series.failures.get(index).filter(|count| **count > 0) {
                    metric.encode_family(&labels(key, reason))?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
                }
            }
        }
        Ok(())
    }
}

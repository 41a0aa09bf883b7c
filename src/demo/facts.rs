//! What a run leaves behind for the checks and the summary.

use std::time::Duration;

use ibmcloud_provider::Time;
use mock_ibmcloud::{Counts, Instance};

use super::incident::{Event, Incident};
use super::rollout::TrackedRollout;
use super::tracker::TrackedMachine;
use crate::standalone::BootCheck;

#[derive(Debug, Clone)]
pub(crate) struct Facts {
    pub incident: Incident,
    pub built_in: bool,
    pub boot_check: BootCheck,
    pub step: Duration,
    pub start: Time,
    pub end: Time,
    pub events: Vec<(Event, Time)>,
    pub machines: Vec<TrackedMachine>,
    pub rollout: Option<TrackedRollout>,
    /// Every VSI that there ever was, oldest first.
    pub history: Vec<Instance>,
    pub counts: Counts,
}

impl Facts {
    /// The VSIs that had `name`, oldest first.
    pub(super) fn vsis(&self, name: &str) -> Vec<&Instance> {
        self.history.iter().filter(|vsi| vsi.name == name).collect()
    }

    pub(super) fn time_of(&self, event: Event) -> Option<Time> {
        self.events.iter().find(|(given, _)| *given == event).map(|(_, time)| *time)
    }
}

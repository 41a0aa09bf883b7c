//! The gathered Nodes and CSRs. A Node that is absent from a gather need not be absent from the cluster.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError};
use ibmcloud_provider::machine::Machine;

use crate::cluster::{SavedGuests, short_name};

/// Why any Node may be absent although the cluster had it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Doubt {
    NoNodes,
    SomeNodes,
    ArchiveCut,
    NodeSkipped,
}

impl Doubt {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::NoNodes => "the gather has no Nodes",
            Self::SomeNodes => "the gather has only some of the Nodes",
            Self::ArchiveCut => "the archive could not be read to its end",
            Self::NodeSkipped => "a Node of unknown name was skipped",
        }
    }
}

#[derive(Default)]
pub(crate) struct Guests {
    pub(super) saved: SavedGuests,
    /// The short names of the Nodes that could not be read.
    pub(super) skipped: BTreeSet<String>,
    pub(super) doubt: Option<Doubt>,
    /// A CSR could not be read, and may have been any Machine's.
    pub(super) lacks_a_request: bool,
    /// When gathering began, if that is known.
    pub(super) began: Option<Time>,
}

impl Guests {
    /// A cluster that answered had most of its control plane, and seldom loses most of its Nodes. Without them, only chosen
    /// Nodes were gathered.
    pub(super) fn lacks_most_nodes<'a>(&self, machines: impl Iterator<Item = &'a Machine> + Clone) -> bool {
        let count = |control_plane_only: bool| {
            let meant = machines.clone().filter(|it| !control_plane_only || it.is_control_plane());
            let links = meant.filter_map(|it| it.status.node_ref.as_ref());
            links.fold((0, 0), |(absent, all), link| (absent + usize::from(!self.saved.has_node(&link.name)), all + 1))
        };
        let ((absent_masters, masters), (absent, all)) = (count(true), count(false));
        absent_masters * 2 > masters || (absent > 1 && absent * 2 > all)
    }

    /// Nodes and Machines are copied minutes apart, and a new Machine may join in between.
    fn may_have_joined_since(&self, machine: &Machine) -> bool {
        let Some((began, created)) = self.began.zip(machine.metadata.creation_timestamp) else { return false };
        began - created < TimeDelta::hours(1) && machine.status.last_updated > Some(began)
    }

    /// An error where "no Node" would be a guess.
    pub(crate) fn evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let (mut evidence, linked) = (self.saved.evidence(query), query.known_node());
        evidence.requests_forbidden |= self.lacks_a_request && evidence.requests.is_empty();
        let name = short_name(linked.as_deref().unwrap_or(query.machine.name()));
        if evidence.nodes.iter().any(|node| short_name(&node.name) == name) {
            return Ok(evidence);
        }
        if self.skipped.contains(&name) {
            return Err(HostError::Unavailable(format!("the gather's copy of Node {name} cannot be read")));
        }
        if linked.is_some() && self.may_have_joined_since(query.machine) {
            return Err(HostError::Unavailable(format!("Node {name} may have joined after the Nodes were gathered")));
        }
        match self.doubt {
            Some(doubt) if linked.is_some() || evidence.nodes.is_empty() => {
                Err(HostError::Unavailable(doubt.describe().into()))
            }
            _ => Ok(evidence),
        }
    }
}

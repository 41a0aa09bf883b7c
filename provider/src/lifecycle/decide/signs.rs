//! The rows of the boot watch that keep a VSI: it has joined, or has shown that it booted.

use super::Draft;
use super::conditions::State;
use super::nodes::{Owner, same_name};
use crate::Time;
use crate::actuator::identity::dns_names;
use crate::clock::stamp;
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::facts::Need;
use crate::lifecycle::{GuestEvidence, Joining, Probe};
use crate::machine::names::{annotation, condition};
use crate::machine::{BootSign, NodeRef, RecordedVsi, Verdict};

/// What is known of a guest. For the first two the verdict has been set.
pub(super) enum Signs {
    Joined,
    Booted,
    /// Nothing was seen. The sentences say what else a reader should know.
    None(Vec<String>),
    /// A source that should answer does not.
    Unavailable(String),
}

/// One that is stopped for no reason of the cloud's was stopped by a person, while we were not looking.
fn has_run(recorded: &RecordedVsi, vsi: Option<&Instance>) -> bool {
    recorded.ran || vsi.is_some_and(|vsi| vsi.status == InstanceStatus::Stopped && vsi.reasons.is_empty())
}

impl Draft<'_> {
    /// Whether [`signs`](Self::signs) will keep the VSI, whatever it goes on to read.
    pub(super) fn has_shown_life(&self, vsi: &Instance) -> bool {
        let ran = self.record.vsi.as_ref().is_some_and(|recorded| has_run(recorded, Some(vsi)));
        self.record.boot.is_some()
            || self.machine.has_joined(&self.record)
            || (ran && self.seen.options.joining == Joining::Unwatched)
    }

    pub(super) fn has_sign(&self, id: &str) -> bool {
        self.record.boot.as_ref().is_some_and(|sign| sign.vsi == id)
    }

    /// Reads the signs of the recorded VSI, and stores the best.
    pub(super) fn signs(&mut self, vsi: Option<&Instance>, fresh: bool) -> Result<Signs, Need> {
        let Some(recorded) = self.record.vsi.clone() else { return Ok(Signs::None(Vec::new())) };
        let nothing = Ok(GuestEvidence::default());
        let guest_evidence = match self.seen.options.joining {
            Joining::Unwatched => &nothing,
            Joining::Probe if self.machine.has_joined(&self.record) => &nothing,
            _ => self.guest_evidence(vsi.and_then(|vsi| vsi.address), fresh)?,
        };
        if let Ok(guest_evidence) = guest_evidence {
            self.note_sightings(&recorded.id, self.earliest_birth(&recorded), guest_evidence);
            self.note_join(&recorded, vsi, guest_evidence);
        }
        if self.machine.has_joined(&self.record) {
            self.show_joined(&recorded, guest_evidence.as_ref().ok());
            return Ok(Signs::Joined);
        }
        let stale = guest_evidence.as_ref().map(|guest_evidence| self.stale_nodes(guest_evidence)).unwrap_or_default();
        if let Some(sign) = self.record.boot.clone().filter(|sign| sign.vsi == recorded.id) {
            let (verdict, message) = self.explain_sign(&sign);
            // The verdict that a sign was recovered from says more than that sign.
            if sign.source != BootSign::STATUS || !self.machine.verdict().is_some_and(Verdict::shows_boot) {
                self.judge(verdict, format!("{message} {}", stale.join(" ")));
            }
            return Ok(Signs::Booted);
        }
        Ok(match guest_evidence {
            Err(error) => Signs::Unavailable(error.to_string()),
            Ok(GuestEvidence { probe: Some(Probe::WitnessesFailedToo(how)), .. }) => Signs::Unavailable(format!(
                "machines that have joined fail the boot check too, so the fault may be on this side of the network ({how})"
            )),
            // The VSI may have started since it was read.
            Ok(GuestEvidence { probe: Some(Probe::Passed), .. }) => {
                Signs::Unavailable("the boot check passes, although the VSI was not seen to run".into())
            }
            Ok(guest_evidence) => Signs::None(stale.into_iter().chain(blind_spots(guest_evidence)).collect()),
        })
    }

    /// Notes the best sign of VSI `id`, which was not created before `born`.
    pub(super) fn note_sightings(&mut self, id: &str, born: Time, guest_evidence: &GuestEvidence) {
        let sign =
            |source: &str, node: &str, at| BootSign { vsi: id.into(), source: source.into(), node: node.into(), at };
        let fits = |name: &str, created_at| self.is_named_like_machine(name) && created_at >= born;
        let nodes = guest_evidence.nodes.iter().filter(|node| match self.owner_of(node) {
            Owner::Present | Owner::Disputed => true,
            Owner::Unknown => fits(&node.name, node.created_at),
            Owner::Predecessor | Owner::Other => false,
        });
        let requests = guest_evidence.requests.iter().filter(|request| fits(&request.node, request.created_at));
        let mut signs: Vec<BootSign> = nodes.map(|node| sign(BootSign::NODE, &node.name, node.created_at)).collect();
        signs.extend(requests.map(|request| sign(BootSign::CSR, &request.node, request.created_at)));
        signs.sort_by_key(|sign| sign.at);
        signs.into_iter().for_each(|sign| self.note_sign(sign));
    }

    /// Keeps the sign that shows the most progress, which is the one whose row comes first.
    pub(super) fn note_sign(&mut self, sign: BootSign) {
        let stored = self.record.boot.as_ref().filter(|stored| stored.vsi == sign.vsi);
        if stored.is_none_or(|stored| self.explain_sign(&sign).0 < self.explain_sign(stored).0) {
            self.record.boot = Some(sign);
        }
    }

    fn note_join(&mut self, recorded: &RecordedVsi, vsi: Option<&Instance>, guest_evidence: &GuestEvidence) {
        let status = vsi.map(|vsi| &vsi.status);
        let joined_at = match self.seen.options.joining {
            Joining::NodeLink => {
                let linked = self.machine.status.node_ref.as_ref();
                let mut own = self.own_nodes(&guest_evidence.nodes).into_iter();
                own.find(|node| linked.is_some_and(|linked| linked.name == node.name)).map(|node| node.created_at)
            }
            Joining::NodeAppears => self.own_nodes(&guest_evidence.nodes).first().map(|node| {
                self.machine.status.node_ref.get_or_insert_with(|| NodeRef::new(&node.name));
                node.created_at
            }),
            // Until the VSI runs, whatever answers at its address is someone else.
            Joining::Probe => (guest_evidence.probe == Some(Probe::Passed) && status == Some(&InstanceStatus::Running))
                .then(|| self.timestamp()),
            Joining::Unwatched => has_run(recorded, vsi).then(|| self.timestamp()),
        };
        self.record.joined_at = self.record.joined_at.or(joined_at);
        if let (Some(linked), None) = (&self.machine.status.node_ref, &self.record.boot) {
            let (vsi, node) = (recorded.id.clone(), linked.name.clone());
            self.record.boot = Some(BootSign { vsi, source: BootSign::NODE.into(), node, at: self.timestamp() });
        }
    }

    fn show_joined(&mut self, vsi: &RecordedVsi, guest_evidence: Option<&GuestEvidence>) {
        let told = self.machine.verdict() == Some(Verdict::Joined);
        let Some(name) = self.machine.status.node_ref.as_ref().map(|node| node.name.clone()) else {
            let message = match self.seen.options.joining {
                _ if told => return,
                Joining::Unwatched => "The VSI has run. Boots are not watched.",
                Joining::Probe => "The boot check has passed.",
                Joining::NodeLink | Joining::NodeAppears => "A node has joined.",
            };
            return self.judge(Verdict::Joined, message);
        };
        let node = guest_evidence.and_then(|guest_evidence| guest_evidence.nodes.iter().find(|node| node.name == name));
        match node {
            Some(node) if self.owner_of(node) == Owner::Present => {
                self.judge(Verdict::Joined, format!("Node {name} has joined."));
            }
            Some(node) => self.set(
                condition::NODE_JOINED,
                State::joined_with_warning(format!(
                    "The Machine refers to Node {name}, but that Node belongs to {} and not to {}. \
                     If that VSI is gone, delete the Node and this Machine.",
                    node.describe_owner(),
                    vsi.id
                )),
            ),
            None if told => {}
            None => self.judge(Verdict::Joined, format!("The Machine refers to Node {name}.")),
        }
    }

    fn explain_sign(&self, sign: &BootSign) -> (Verdict, String) {
        let (node, at, machine) = (&sign.node, stamp(sign.at), self.machine.name());
        let accepted = dns_names(&self.machine, self.settings.node_domain.as_deref());
        match sign.source.as_str() {
            BootSign::NODE => (
                Verdict::NodeNotLinked,
                format!(
                    "Node {node} registered at {at}, and the Machine does not refer to it yet. The VSI is kept. \
                     If this lasts, compare the Node's providerID and address with the Machine's."
                ),
            ),
            BootSign::CSR if accepted.iter().any(|name| same_name(name, node)) => (
                Verdict::AwaitingCertificateApproval,
                format!(
                    "The kubelet asked for a certificate as {node} at {at}, so Ignition ran. The VSI is kept. \
                     If this lasts, look for the request with `oc get csr`, and in the machine approver's log."
                ),
            ),
            BootSign::CSR => (
                Verdict::NodeNameMismatch,
                format!(
                    "The kubelet asked for a certificate as {node} at {at}, but the Machine is called {machine}, so it is \
                     not approved. The VSI is kept, as a new one would do the same. Correct the guest's host name or, \
                     if you trust that domain, set the annotation {}node-domain to it.",
                    annotation::PREFIX
                ),
            ),
            BootSign::STATUS => (
                Verdict::IgnitedButNotJoined,
                format!(
                    "The status showed a sign of boot at {at}, and no node has joined. The VSI is kept, as a new one \
                     would do the same. Look at the kubelet's log on the guest, and at its way to the API server."
                ),
            ),
            _ => (
                Verdict::IgnitedButNotJoined,
                format!(
                    "The console showed at {at} that Ignition ran, and no node has joined. The VSI is kept, as a new one \
                     would do the same. Look at the kubelet's log on the guest, and at its way to the API server."
                ),
            ),
        }
    }

    fn stale_nodes(&self, guest_evidence: &GuestEvidence) -> Vec<String> {
        let mut stale: Vec<String> = (guest_evidence.nodes.iter())
            .filter(|node| matches!(self.owner_of(node), Owner::Predecessor | Owner::Other))
            .map(|node| {
                let owner = node.describe_owner();
                format!(
                    "Node {} has this VSI's name or address but belongs to {owner}: delete it if it is stale.",
                    node.name
                )
            })
            .collect();
        stale.sort();
        stale
    }
}

fn blind_spots(guest_evidence: &GuestEvidence) -> impl Iterator<Item = String> {
    let requests = guest_evidence
        .requests_forbidden
        .then(|| "Certificate requests could not be seen, for want of permission.".into());
    let probe = match &guest_evidence.probe {
        Some(Probe::Failed(how)) => Some(format!("The boot check fails: {}.", how.trim_end_matches('.'))),
        _ => None,
    };
    requests.into_iter().chain(probe)
}

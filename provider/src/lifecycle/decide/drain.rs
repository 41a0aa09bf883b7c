//! Getting a deleted Machine's workloads off its VSI: the pre-drain hooks, the drain, and the volumes' detach.

use std::fmt::Display;
use std::time::Duration;

use super::Draft;
use super::conditions::State;
use super::nodes::Owner;
use super::timing::{BRISK, QUICK};
use crate::Time;
use crate::clock::{between, later, stamp};
use crate::lifecycle::facts::{Action, Need, Then};
use crate::lifecycle::{Drain, HostError, Joining, Node};
use crate::machine::BootSign;
use crate::machine::names::{annotation, condition};

const SKIPPED: &str = "Node drain skipped";
/// A volume whose VSI is deleted under it is slow to reach another Node. One that never detaches must not hold a deletion.
const DETACH_LIMIT: Duration = Duration::from_secs(2 * 60);

fn failed(cause: impl Display) -> State {
    State::warning("DrainError", format!("could not drain machine: {cause}"))
}

impl<'a> Draft<'a> {
    fn sighted_nodes(&self) -> Result<Result<&'a [Node], &'a HostError>, Need> {
        if self.claim().is_none() && self.machine.status.node_ref.is_none() {
            return Ok(Ok(&[]));
        }
        Ok(self.guest_evidence(None, false)?.as_ref().map(|guest_evidence| guest_evidence.nodes.as_slice()))
    }

    /// The Nodes of the Machine's VSI, and of the one that it replaced.
    pub(super) fn nodes_to_delete(&self) -> Result<Result<Vec<&'a Node>, &'a HostError>, Need> {
        let is_ours = |node: &&Node| matches!(self.owner_of(node), Owner::Present | Owner::Predecessor);
        Ok(self.sighted_nodes()?.map(|nodes| nodes.iter().filter(is_ours).collect()))
    }

    fn nodes_to_drain(&self) -> Result<Result<Vec<&'a Node>, &'a HostError>, Need> {
        Ok(self.sighted_nodes()?.map(|nodes| self.own_nodes(nodes)))
    }

    /// Whether a Node carries the id of the Machine's VSI, so that it is known without reading that VSI.
    pub(super) fn has_node_by_id(&self) -> Result<bool, Need> {
        let vouched = self.claim().is_some_and(|claim| claim.vouched);
        Ok(vouched && self.nodes_to_drain()?.is_ok_and(|nodes| nodes.iter().any(|node| node.has_provider_id())))
    }

    fn is_excluded_from_draining(&self) -> bool {
        self.machine.metadata.annotations.contains_key(annotation::EXCLUDE_DRAINING)
    }

    fn drained_at(&self) -> Option<Time> {
        let drained = self.machine.status.condition(condition::DRAINED).filter(|drained| drained.is_true())?;
        Some(drained.last_transition_time.unwrap_or(Time::MIN_UTC))
    }

    /// An earlier one was for a replacement, and may have come to nothing.
    fn delete_was_sent_since(&self, drained: Time) -> bool {
        self.record.deletion.as_ref().is_some_and(|deletion| drained <= deletion.sent_at)
    }

    /// `Drained` is final, except for a Node that registered afterwards, while a hook held the VSI.
    fn is_drained(&self) -> Result<bool, Need> {
        let Some(at) = self.drained_at() else { return Ok(false) };
        // By a clock that is behind the cluster's, every Node would be newer than its drain.
        let is_newer = |node: &&Node| at < node.created_at && node.created_at <= self.timestamp();
        let settled = self.delete_was_sent_since(at) || self.is_excluded_from_draining();
        Ok(settled || !self.nodes_to_drain()?.is_ok_and(|nodes| nodes.iter().any(is_newer)))
    }

    /// OpenShift skips the hooks along with the drain. Elsewhere a Machine may have work to save and no Node.
    fn is_held_by_hook(&self) -> Result<bool, Need> {
        if self.machine.spec.lifecycle_hooks.pre_drain.is_empty() {
            return Ok(false);
        }
        let had_node = self.machine.has_joined(&self.record) || self.nodes_to_drain()?.is_ok_and(|own| !own.is_empty());
        Ok(self.seen.options.joining != Joining::NodeLink || (had_node && !self.is_excluded_from_draining()))
    }

    /// `None` once the Nodes are drained, or need not be.
    pub(super) fn drain(&mut self) -> Result<Option<Then>, Need> {
        if self.is_drained()? {
            return Ok(None);
        }
        if self.is_held_by_hook()? {
            return Ok(Some(self.wait(self.joined_interval())));
        }
        if self.is_excluded_from_draining() {
            self.set(condition::DRAINED, State::holds(SKIPPED));
            return Ok(None);
        }
        let sighted = match self.sighted_nodes()? {
            Ok(sighted) => sighted,
            Err(error) => return Ok(self.still_draining(failed(error), BRISK)),
        };
        let own = self.own_nodes(sighted);
        let link = self.machine.status.node_ref.as_ref().map(|link| link.name.clone());
        let linked = sighted.iter().find(|node| Some(&node.name) == link.as_ref());
        if let (Some(vsi), Some(node), None) = (&self.record.vsi, own.first(), &link) {
            // The events name the Node.
            let (vsi, source) = (vsi.id.clone(), BootSign::NODE.into());
            self.note_sign(BootSign { vsi, source, node: node.name.clone(), at: node.created_at });
        }
        let mut outcome = match linked.filter(|_| own.is_empty()) {
            Some(node) => format!("{SKIPPED}: Node {} belongs to {}", node.name, node.describe_owner()),
            None => SKIPPED.into(),
        };
        // A link outlasts the sight of its Node, as the cache may be behind.
        for name in own.iter().map(|node| node.name.clone()).chain(link.filter(|_| linked.is_none())) {
            match self.seen.facts.drained.get(&name) {
                None => return Ok(Some(Then::Act(Action::Drain(name)))),
                Some(Ok(Drain::Skipped)) => {}
                Some(Ok(Drain::Done)) => outcome = "Drain finished successfully".into(),
                Some(Ok(Drain::Evicting(pods))) => return Ok(self.still_draining(State::info("Draining", pods), QUICK)),
                Some(Ok(Drain::Blocked(cause))) => return Ok(self.still_draining(failed(cause), BRISK)),
                Some(Err(error)) => return Ok(self.still_draining(failed(error), BRISK)),
            }
        }
        self.renew(condition::DRAINED, State::holds(outcome));
        Ok(None)
    }

    fn still_draining(&mut self, state: State, wait: Duration) -> Option<Then> {
        self.set(condition::DRAINED, state);
        Some(self.wait_urgently(wait))
    }

    /// `None` once the drained Nodes' volumes have been detached, or have had their time.
    pub(super) fn await_detach(&mut self) -> Result<Option<Then>, Need> {
        // The pods of a Node that was not drained keep their volumes.
        let applies = |at: &Time| !self.delete_was_sent_since(*at) && !self.is_excluded_from_draining();
        let Some(until) = self.drained_at().filter(applies).map(|at| later(at, DETACH_LIMIT)) else {
            return Ok(None);
        };
        // A drain in the future was stamped by a clock that is ahead of ours.
        let left = between(self.seen.now, until);
        if left.is_zero() || left > DETACH_LIMIT {
            return Ok(None);
        }
        let cause = match self.nodes_to_drain()? {
            Ok(nodes) => match nodes.iter().find(|node| node.has_volumes_attached) {
                Some(node) => format!("Node {} still has volumes attached", node.name),
                None => return Ok(None),
            },
            Err(error) => format!("Whether its Node has volumes attached cannot be seen: {error}"),
        };
        let message = format!("{cause}. The VSI is deleted once they are detached, or else at {}.", stamp(until));
        self.set(condition::INSTANCE_DELETED, State::info("WaitingForVolumeDetach", message));
        Ok(Some(self.wait_urgently(BRISK.min(left))))
    }
}

//! A Machine that is being deleted: drain, wait for the hooks, delete the VSI and the Node, and only then let go.

use std::time::Duration;

use super::conditions::State;
use super::provision::advise;
use super::timing::{BRISK, FRESH, IN_DOUBT, QUICK};
use super::{Decided, Draft};
use crate::actuator::identity;
use crate::clock::stamp;
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::facts::{Action, Need, Then};
use crate::lifecycle::{Drain, HostError, Joining, Node};
use crate::machine::names::{FINALIZER, annotation, condition};
use crate::machine::{Location, NodeRef, Phase, Verdict};

/// What a deleting Machine has in the cloud.
enum Remains<'a> {
    Vsi(&'a Instance, Location),
    Nothing,
    /// It cannot be told yet.
    Unsure {
        failing: bool,
        why: String,
        wait: Duration,
    },
}

impl<'a> Draft<'a> {
    pub(super) fn tear_down(&mut self) -> Decided {
        let status = &mut self.machine.status;
        (status.phase, status.error_reason, status.error_message) = (Some(Phase::Deleting), None, None);
        if self.machine.verdict() != Some(Verdict::Joined) {
            self.clear(condition::NODE_JOINED);
        }
        self.recover_replacement();
        let remains = self.remains()?;
        // Until its VSI is known, a Machine's Node cannot be told from another's.
        let unidentified = self.own_ids().is_empty() && matches!(remains, Remains::Unsure { .. });
        if !(unidentified && self.machine.status.node_ref.is_some()) {
            if let Some(then) = self.drain()? {
                return Ok(then);
            }
            if !self.machine.spec.lifecycle_hooks.pre_terminate.is_empty() {
                return Ok(self.wait(self.joined_interval()));
            }
        }
        match remains {
            Remains::Vsi(vsi, location) => Ok(self.delete(vsi, location, None)),
            Remains::Unsure { failing, why, wait } => {
                self.show_deletion(failing, why);
                Ok(self.wait_urgently(wait))
            }
            Remains::Nothing => self.release(),
        }
    }

    fn remains(&mut self) -> Result<Remains<'a>, Need> {
        let Some(claim) = self.claim() else { return self.stray() };
        let location = match self.vsi_location()? {
            Ok(location) => location,
            Err(error) => return Ok(self.unsure(&error)),
        };
        match self.by_id(&location, &claim.id, self.read_age(&claim.id))? {
            Err(error) => Ok(self.unsure(&error)),
            Ok(Some(vsi)) => match claim.check(&self.machine, &location.vpc_id, vsi) {
                Ok(()) => {
                    self.remember(vsi, location.clone(), self.origin_of(&claim, vsi));
                    identity::show_state(&mut self.machine, vsi);
                    Ok(Remains::Vsi(vsi, location))
                }
                Err(error) if claim.vouched => Ok(self.unsure(&error)),
                Err(_) => self.stray(),
            },
            Ok(None) => match self.doubt_absence(&location, &claim.id, true)? {
                Some(doubt) => Ok(Remains::Unsure { failing: false, why: doubt.why, wait: doubt.wait }),
                None if claim.vouched && self.pending_location().is_none() && !self.is_replacing(&claim.id) => {
                    Ok(Remains::Nothing)
                }
                None => self.stray(),
            },
        }
    }

    /// Looks for a VSI that was created for this Machine and whose id was never stored.
    fn stray(&mut self) -> Result<Remains<'a>, Need> {
        let pending = self.pending_location();
        let location = pending.clone().map_or_else(|| self.vsi_location(), |location| Ok(Ok(location)))?;
        let found = match location {
            Ok(location) => self.by_name(&location, FRESH)?.map(|found| found.map(|vsi| (vsi, location))),
            Err(error) => Err(error),
        };
        let nothing_sent = pending.is_none() && self.claim().is_none();
        match found {
            // There is no place for a VSI to be, or we know that we made none. Neither should hold a Machine for ever.
            Err(error) if nothing_sent && matches!(error.kind, ErrorKind::FixSpec | ErrorKind::Missing) => Ok(Remains::Nothing),
            Err(error) if nothing_sent && self.record.from_birth && error.kind != ErrorKind::RetryLater => Ok(Remains::Nothing),
            Err(error) => Ok(self.unsure(&error)),
            Ok(Some((vsi, _))) if pending.is_none() && self.is_strangers(vsi) => Ok(Remains::Nothing),
            Ok(Some((vsi, location))) => {
                let origin = self.account_for(vsi);
                self.remember(vsi, location.clone(), origin);
                // With the providerID and `instanceId` in agreement on another VSI, the record would be overruled.
                self.machine.spec.provider_id = None;
                identity::show_state(&mut self.machine, vsi);
                Ok(Remains::Vsi(vsi, location))
            }
            Ok(None) if self.requests_have_lapsed() => Ok(Remains::Nothing),
            Ok(None) => Ok(self.absence_in_doubt_until().map_or(Remains::Nothing, |until| Remains::Unsure {
                failing: false,
                why: format!(
                    "A request to create the VSI got no answer. The Machine is released at {}, unless the VSI turns up.",
                    stamp(until)
                ),
                wait: self.retry_interval(),
            })),
        }
    }

    /// A namesake that we neither created nor adopted.
    fn is_strangers(&self, vsi: &Instance) -> bool {
        vsi.status == InstanceStatus::Deleting || (self.record.from_birth && self.predates_machine(vsi))
    }

    /// A request that was still open when the Machine got its VSI, so long ago that its VSI would be listed by now.
    fn requests_have_lapsed(&self) -> bool {
        let outlived = self.record.vsi.as_ref().is_some_and(|vsi| !self.is_replacing(&vsi.id));
        outlived && self.record.creating.as_ref().is_some_and(|intent| self.elapsed(intent.sent_at) > IN_DOUBT * 2)
    }

    fn unsure(&self, error: &CloudError) -> Remains<'a> {
        let why = format!("The Machine is kept until its VSI is known to be gone: {}", advise(error));
        Remains::Unsure { failing: true, why, wait: self.retry_interval() }
    }

    /// The Nodes that are this Machine's. `nodeRef` alone does not make one so: a recycled address links a stranger's.
    fn own_nodes(&self) -> Result<Result<Vec<&'a Node>, &'a HostError>, Need> {
        let (ids, linked) = (self.own_ids(), self.machine.status.node_ref.as_ref());
        if ids.is_empty() && linked.is_none() {
            return Ok(Ok(Vec::new()));
        }
        let is_own = |node: &&Node| match node.instance_id() {
            Some(id) => ids.iter().any(|own| own == id),
            None => linked.is_some_and(|linked| linked.name == node.name),
        };
        Ok(self.sightings(None, false)?.as_ref().map(|sightings| sightings.nodes.iter().filter(is_own).collect()))
    }

    /// `None` once the Node is drained, or need not be.
    fn drain(&mut self) -> Result<Option<Then>, Need> {
        if self.machine.status.condition(condition::DRAINED).is_some_and(|drained| drained.is_true()) {
            return Ok(None);
        }
        let excluded = self.machine.metadata.annotations.contains_key(annotation::EXCLUDE_DRAINING);
        let failed =
            |cause: &dyn std::fmt::Display| State::warning("DrainError", format!("could not drain machine: {cause}"));
        if let Err(error) = self.link_node()? {
            self.set(condition::DRAINED, failed(error));
            return Ok(Some(self.wait_urgently(BRISK)));
        }
        let node = self.machine.status.node_ref.clone().filter(|_| !excluded);
        // OpenShift skips the hooks along with the drain. Elsewhere a Machine may have work to save and no Node.
        let hooks_apply = node.is_some() || self.seen.options.joining != Joining::NodeLink;
        if hooks_apply && !self.machine.spec.lifecycle_hooks.pre_drain.is_empty() {
            return Ok(Some(self.wait(self.joined_interval())));
        }
        let Some(node) = node else {
            self.set(condition::DRAINED, State::holds("Node drain skipped"));
            return Ok(None);
        };
        let (state, wait) = match (self.owner_of(&node.name)?, &self.seen.facts.drained) {
            (Err(error), _) | (_, Some(Err(error))) => (failed(error), Some(BRISK)),
            (Ok(Some(other)), _) => {
                (State::holds(format!("Node drain skipped: Node {} belongs to VSI {other}", node.name)), None)
            }
            (Ok(None), None) => return Ok(Some(Then::Act(Action::Drain(node.name.clone())))),
            (Ok(None), Some(Ok(Drain::Done))) => (State::holds("Drain finished successfully"), None),
            (Ok(None), Some(Ok(Drain::Skipped))) => (State::holds("Node drain skipped"), None),
            (Ok(None), Some(Ok(Drain::Evicting(pods)))) => (State::info("Draining", pods), Some(QUICK)),
            (Ok(None), Some(Ok(Drain::Blocked(cause)))) => (failed(cause), Some(BRISK)),
        };
        self.set(condition::DRAINED, state);
        Ok(wait.map(|wait| self.wait_urgently(wait)))
    }

    /// Without the Machine API nobody else links a Node, and a Machine that joined by another check may have one too.
    fn link_node(&mut self) -> Result<Result<(), &'a HostError>, Need> {
        let unlinked = self.seen.options.joining != Joining::NodeLink && self.machine.status.node_ref.is_none();
        let Some(vsi) = self.record.vsi.as_ref().filter(|_| unlinked) else { return Ok(Ok(())) };
        let node = self.sightings(None, false)?.as_ref().map(|sightings| self.node_to_link(vsi, sightings));
        Ok(node.map(|node| self.machine.status.node_ref = node.map(|node| NodeRef::new(&node.name))))
    }

    /// The VSI that a Node belongs to, if that is none of this Machine's.
    fn owner_of(&self, name: &str) -> Result<Result<Option<&'a str>, &'a HostError>, Need> {
        let ids = self.own_ids();
        Ok(self.sightings(None, false)?.as_ref().map(|sightings| {
            let node = sightings.nodes.iter().find(|node| node.name == name)?;
            node.instance_id().filter(|id| !ids.iter().any(|own| own == id))
        }))
    }

    fn release(&mut self) -> Decided {
        let tried = &self.seen.facts.nodes_deleted;
        let failure = match self.own_nodes()? {
            Err(error) => Some(error),
            Ok(nodes) => match nodes.into_iter().find(|node| !tried.contains_key(&node.name)) {
                Some(node) => return Ok(Then::Act(Action::DeleteNode(node.clone()))),
                None => tried.values().find_map(|result| result.as_ref().err()),
            },
        };
        if let Some(error) = failure {
            self.show_deletion(
                true,
                format!("The VSI is gone, but its Node cannot be deleted: {error}. This is tried again."),
            );
            return Ok(self.wait_urgently(BRISK));
        }
        self.machine.metadata.finalizers.retain(|finalizer| finalizer != FINALIZER);
        Ok(Then::Released)
    }
}

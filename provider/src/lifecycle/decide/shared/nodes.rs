//! The one rule for whose a Node is. The verdict, the drain and a Node's deletion all go by it.

use super::missing::found_gone_at;
use super::timing::Timing;
use super::{Inputs, Update};
use crate::Time;
use crate::lifecycle::Node;
use crate::machine::{Claim, Machine, ProviderId, Record, SignSource};

/// Whose a Node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// The Machine's present VSI.
    Present,
    /// The VSI that the present one replaced.
    Predecessor,
    /// Its name and age fit the present VSI, and its providerID does not. It keeps that VSI, and is never touched.
    Disputed,
    /// Nothing says whose it is: it shares only an address, or the VSI has not been read yet.
    Unknown,
    /// Another VSI, or an earlier or later machine.
    Other,
}

impl Node {
    pub(crate) fn instance_id(&self) -> Option<&str> {
        ProviderId::instance_in(self.provider_id.as_deref())
    }

    /// A kubelet on IBM Cloud registers without one, and the cloud controller adds it later.
    pub(crate) fn has_provider_id(&self) -> bool {
        self.provider_id.as_ref().is_some_and(|id| !id.is_empty())
    }
}

/// As the approver compares them.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.trim_end_matches('.').eq_ignore_ascii_case(b.trim_end_matches('.'))
}

/// Tells whose Nodes are, by what is known of a Machine so far.
pub(crate) struct Owners<'a> {
    machine: &'a Machine,
    record: &'a Record,
    claim: Option<Claim>,
    time: Timing,
}

impl<'a> Owners<'a> {
    pub(crate) fn new(input: &Inputs, out: &'a Update) -> Self {
        Self { machine: &out.machine, record: &out.record, claim: out.claim(), time: input.time }
    }

    pub(crate) fn is_named_like_machine(&self, name: &str) -> bool {
        same_name(name.split('.').next().unwrap_or_default(), self.machine.name())
    }

    pub(crate) fn of(&self, node: &Node) -> Owner {
        if node.has_provider_id() { self.owner_by_id(node) } else { self.owner_by_name(node) }
    }

    /// The present VSI's Nodes.
    pub(crate) fn present<'s>(&self, nodes: &'s [Node]) -> Vec<&'s Node> {
        nodes.iter().filter(|node| self.of(node) == Owner::Present).collect()
    }

    fn owner_by_id(&self, node: &Node) -> Owner {
        let named = self.is_named_like_machine(&node.name);
        // A providerID that nobody has confirmed may have come with a copy of another Machine, which has another name.
        let claimed = self.claim.clone().filter(|claim| claim.confirmed || named).map(|claim| claim.id);
        let present = self.record.vsi.as_ref().map(|vsi| vsi.id.clone()).or(claimed);
        match node.instance_id() {
            Some(id) if present.as_deref() == Some(id) => Owner::Present,
            Some(id) if self.record.is_replacing(id) => Owner::Predecessor,
            _ if named && self.registered_in_lifetime(node) == Some(true) => Owner::Disputed,
            _ => Owner::Other,
        }
    }

    /// Names and addresses are both used again, and a link rests on the address. So it takes two of name, link and age.
    fn owner_by_name(&self, node: &Node) -> Owner {
        let (named, linked) = (self.is_named_like_machine(&node.name), self.is_linked(node));
        match self.registered_in_lifetime(node) {
            _ if self.gone_since().is_some_and(|gone| gone < node.created_at) => Owner::Other,
            _ if named && linked => Owner::Present,
            _ if self.went_before_restore() && !linked && !self.was_seen(node) => Owner::Other,
            Some(true) if named || linked => Owner::Present,
            Some(false) if named && self.registered_for_predecessor(node) => Owner::Predecessor,
            Some(false) => Owner::Other,
            // There is no VSI left to compare it with.
            None if linked => Owner::Present,
            Some(true) | None => Owner::Unknown,
        }
    }

    /// Whether `nodeRef` is to this very Node, or was before the status was lost.
    fn is_linked(&self, node: &Node) -> bool {
        match &self.machine.status.node_ref {
            Some(link) => {
                let uid = link.other.get("uid").and_then(|uid| uid.as_str());
                link.name == node.name && uid.is_none_or(|uid| uid == node.uid)
            }
            None => self.record.boot.as_ref().is_some_and(|sign| {
                let of_present = self.record.vsi.as_ref().is_some_and(|vsi| vsi.id == sign.vsi);
                of_present
                    && sign.source == SignSource::Node
                    && sign.node == node.name
                    && !self.is_named_like_machine(&node.name)
            }),
        }
    }

    /// `None` until the VSI has been read.
    fn registered_in_lifetime(&self, node: &Node) -> Option<bool> {
        let born = self.time.earliest_birth(self.record, self.record.vsi.as_ref()?);
        Some(born <= node.created_at && self.gone_since().is_none_or(|gone| node.created_at <= gone))
    }

    fn registered_for_predecessor(&self, node: &Node) -> bool {
        self.record.replacement.as_ref().is_some_and(|old| {
            old.old_created_at.is_some_and(|born| self.time.earliest(born) <= node.created_at)
                && old.old_gone_at.is_none_or(|gone| node.created_at <= gone)
        })
    }

    /// The Machine has never seen its VSI, which went at some time since the backup. Age then says nothing.
    fn went_before_restore(&self) -> bool {
        self.record.is_adopted()
            && self.record.missing_since.is_some()
            && self.machine.status.provider_status.instance_id.is_none()
    }

    fn was_seen(&self, node: &Node) -> bool {
        let sign = self.record.boot.as_ref().filter(|sign| sign.source == SignSource::Node);
        sign.is_some_and(|sign| sign.node == node.name && node.created_at <= sign.at)
    }

    /// Since when the Machine's VSI is gone. A deletion touches no Node by its name while that is in doubt.
    fn gone_since(&self) -> Option<Time> {
        let is_old = self.record.vsi.as_ref().is_some_and(|vsi| self.record.is_replacing(&vsi.id));
        let replaced = self.record.replacement.as_ref().and_then(|old| old.old_gone_at).filter(|_| is_old);
        let missed = replaced.or(self.record.missing_since).filter(|_| self.machine.is_deleting());
        missed.into_iter().chain(found_gone_at(self.machine)).min()
    }
}

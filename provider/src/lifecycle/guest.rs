//! What a pass asks a host about a guest, and how a drain went.

use std::net::IpAddr;

use crate::machine::{Machine, SignSource};

/// The guest that a pass asks about.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct GuestQuery<'a> {
    /// Its Machine, as it is stored.
    pub machine: &'a Machine,
    /// The ids of the Machine's VSIs, the present one first.
    pub instance_ids: &'a [&'a str],
    /// The present VSI's address. Without one, no probe is wanted.
    pub address: Option<IpAddr>,
    /// A server may be deleted on the answer, so no cache will do.
    pub fresh: bool,
}

impl<'a> GuestQuery<'a> {
    /// A query with these fields.
    pub fn new(machine: &'a Machine, instance_ids: &'a [&'a str], address: Option<IpAddr>, fresh: bool) -> Self {
        Self { machine, instance_ids, address, fresh }
    }

    /// The name of the Node that `nodeRef` is to or, where the status was lost, that the record knows of.
    pub fn known_node(&self) -> Option<String> {
        let recorded = || self.machine.record().ok()?.boot.filter(|sign| sign.source == SignSource::Node);
        self.machine.status.node_ref.as_ref().map(|link| link.name.clone()).or_else(|| Some(recorded()?.node))
    }
}

/// How far a drain has come.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Drain {
    /// No pod is left to evict, or the Node is gone.
    Done,
    /// This host cannot drain.
    Skipped,
    /// Evicted pods are still stopping. The text names them.
    Evicting(String),
    /// A disruption budget or another Node's drain is in the way. The text names it.
    Blocked(String),
}

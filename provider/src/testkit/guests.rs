//! Plays sshd, the kubelet, nodelink and the boot check for the mock's guests.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use chrono::SubsecRound as _;
use mock_ibmcloud::MockCloud;

use super::TestKit;
use crate::boot::Answer;
use crate::lifecycle::{GuestEvidence, Host, Joining, MemoryHost, Node, Probe};
use crate::machine::{Machine, NodeRef};
use crate::probe::GuestProbe;

const KUBELET_PORT: u16 = 10250;

/// Answers from the mock's state and opens no socket, so that no port of this host is probed, whatever the settings.
pub(super) struct MockProbe(pub(super) MockCloud);

#[async_trait]
impl GuestProbe for MockProbe {
    async fn probe(&self, port: SocketAddr) -> io::Result<Answer> {
        let settings = self.0.settings();
        Ok(match self.0.instance_at(port.ip()) {
            _ if settings.guests_silent => Answer::Silent,
            None => Answer::Silent,
            Some(_) if !settings.guests_reachable => Answer::Refused,
            Some(guest) if port.port() == KUBELET_PORT && guest.ready => Answer::Tls,
            Some(guest) if port.port() != KUBELET_PORT && guest.greets => Answer::Ssh,
            Some(_) => Answer::Refused,
        })
    }
}

/// # Guests
impl<H: Host + Borrow<MemoryHost>> TestKit<H> {
    /// Changes what the provider can see of a Machine's guest: its Nodes, its certificate requests, its boot check.
    ///
    /// This may come before the Machine is added, as for a Node that an earlier Machine left behind.
    pub fn edit_guest_evidence(&mut self, name: &str, change: impl FnOnce(&mut GuestEvidence)) {
        self.memory().edit_guest_evidence(&self.key(name), change);
        self.wake(name);
    }

    pub(super) fn join_ready_guests(&mut self) {
        if !self.guests_join {
            return;
        }
        let ready = self.cloud.instances().into_iter().filter(|vsi| vsi.ready && vsi.status == "running");
        let machines = ready.filter_map(|vsi| {
            self.get(&vsi.name)
                .filter(|machine| machine.spec.provider_id.as_ref().is_some_and(|id| id.ends_with(&vsi.id)))
        });
        let machines: Vec<_> = machines.collect();
        match self.engine.options().joining {
            Joining::NodeLink | Joining::NodeAppears => machines.iter().for_each(|machine| self.register_node(machine)),
            Joining::Probe => self.answer_boot_checks(&machines),
            Joining::SignOfBoot | Joining::Unwatched => {}
        }
    }

    fn register_node(&mut self, machine: &Machine) {
        if machine.status.node_ref.is_some() {
            return;
        }
        let (name, provider_id) = (machine.name(), machine.spec.provider_id.clone());
        let node = Node { name: name.into(), provider_id, created_at: self.now().trunc_subsecs(0), ..Node::default() };
        let mut is_new = false;
        self.memory().edit_guest_evidence(&machine.key(), |evidence| {
            is_new = !evidence.nodes.iter().any(|other| other.name == name && other.provider_id == node.provider_id);
            evidence.nodes.extend(is_new.then_some(node));
        });
        if self.engine.options().joining == Joining::NodeLink {
            self.edit(name, |machine| machine.status.node_ref = Some(NodeRef::new(name)));
        } else if is_new {
            self.wake(name);
        }
    }

    /// Only a change is written, so that a result which the test has set stays.
    fn answer_boot_checks(&mut self, ready: &[Machine]) {
        let ready: BTreeSet<_> = ready.iter().map(Machine::key).collect();
        for key in ready.symmetric_difference(&self.answering) {
            let probe = if ready.contains(key) { Probe::Passed } else { Probe::Failed("connection refused".into()) };
            self.memory().edit_guest_evidence(key, |evidence| evidence.probe = Some(probe));
        }
        self.answering = ready;
    }
}

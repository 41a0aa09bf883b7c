//! What a look adds to a verdict: the evidence that is worth getting, and a Node that is not ready.

use std::time::Duration;

use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::later;
use ibmcloud_provider::lifecycle::Node;
use ibmcloud_provider::machine::{Machine, MachineKey, Verdict};

use super::advice::{Headline, Situation};
use super::live::Live;
use super::report::Report;
use crate::diagnose::commands::Commands;
use crate::diagnose::stored_machine::Manager;
use crate::health::Trouble;

/// How long a Node that has just registered may take to get its network.
const USUAL_START: Duration = Duration::from_mins(10);

impl Report {
    pub(super) fn with_hints(mut self, live: &Live, has_listened: bool, commands: &Commands) -> Self {
        let has_fault = self.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.is_fault());
        let is_unheard = match (self.managed_by, self.situation) {
            // This provider and the watcher stop listening at a sign of boot, and an image pull fails after that.
            (Manager::GoProvider | Manager::Controller, Situation::Judged(Verdict::IgnitedButNotJoined)) => true,
            (Manager::GoProvider, situation) => self.is_stuck || situation == Situation::Judged(Verdict::Booting),
            _ => false,
        };
        // A stored `pending` is often out of date.
        let status = self.vsi_status.as_deref().map(InstanceStatus::from);
        let is_on =
            matches!(status, Some(InstanceStatus::Running | InstanceStatus::Starting | InstanceStatus::Pending));
        let is_off = status.is_some() && !is_on && self.managed_by != Manager::OtherProvider;
        if is_unheard && is_on && !has_fault && !has_listened {
            let place = if self.situation == Situation::Judged(Verdict::Booting) { self.advice.len() } else { 0 };
            self.advice.insert(place, listening(&self.machine, live.is_gathered, commands));
        }
        if self.is_stuck && !has_fault && live.guest.as_ref().is_some_and(|guest| guest.requests_forbidden) {
            let look = commands.oc("get csr");
            self.advice
                .insert(0, format!("It may only wait for approval, as CSRs were not seen. Rule that out: `{look}`"));
        }
        match self.linked_node(live).filter(|node| node.is_not_ready) {
            Some(node) if self.situation == Situation::Judged(Verdict::Joined) && !is_off => {
                self.of_unready(node, commands)
            }
            _ => self,
        }
    }

    fn linked_node<'a>(&self, live: &'a Live) -> Option<&'a Node> {
        let link = self.machine.status.node_ref.as_ref()?;
        live.guest.as_ref()?.nodes.iter().find(|node| node.name == link.name)
    }

    fn of_unready(self, node: &Node, commands: &Commands) -> Self {
        let is_new = self.now < later(node.created_at, USUAL_START);
        let look = commands.oc(&format!("describe node {}", crate::program::quoted(&node.name)));
        let when = if is_new { "A new Node takes some minutes. If it lasts, read" } else { "Read" };
        Self {
            advice: vec![format!("{when} its conditions: `{look}`")],
            has_new_node: is_new,
            headline: Headline::of(Trouble::NodeNotReady, "it has joined, and its Node is not ready"),
            health: Some(Trouble::NodeNotReady),
            message: format!("Node {} is not ready.", node.name),
            ..self
        }
    }
}

fn listening(machine: &Machine, is_gathered: bool, commands: &Commands) -> String {
    let MachineKey { namespace, name } = machine.key();
    let [name, namespace] = [name, namespace].map(crate::program::quoted);
    match is_gathered {
        true => format!("Listen to its console on the live cluster: `oc vsi explain {name} -n {namespace} --console`"),
        false => {
            format!("Listen to its console: `{} --console`", commands.vsictl("explain", machine, Manager::Controller))
        }
    }
}

//! What guests do once they run, and what the cluster makes of it: certificate requests, Nodes and `nodeRef`.

use std::time::Duration;

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::{Joining, Node};
use ibmcloud_provider::machine::{NodeRef, ProviderId};

use crate::consoles::Output;
use crate::fleet::{Guest, vsi_id};
use crate::outside::Outage;
use crate::reach::Seen;
use crate::world::{Moment, World};

/// A Node or a certificate request.
pub struct Sign {
    pub machine: usize,
    /// `None` for a Node that a stranger left behind.
    pub vsi: Option<usize>,
    pub is_node: bool,
    pub name: String,
    pub created_at: Time,
    /// When the provider's cache shows it.
    pub cached_from: Moment,
    /// Set once it is removed.
    pub cached_until: Option<Moment>,
    /// A Node registers without one.
    pub has_provider_id: bool,
    pub drained: bool,
    pub volumes_attached: bool,
}

impl Sign {
    pub fn exists(&self) -> bool {
        self.cached_until.is_none()
    }

    pub fn is_cached(&self, now: Moment) -> bool {
        self.cached_from <= now && self.cached_until.is_none_or(|until| now < until)
    }

    pub fn node(&self, uid: usize) -> Node {
        let instance = &self.vsi.map_or("stranger".into(), vsi_id);
        let mut node = Node::default();
        (node.name, node.uid, node.created_at) = (self.name.clone(), uid.to_string(), self.created_at);
        let id = ProviderId { account: "account", cluster: "cluster", instance };
        (node.provider_id, node.has_volumes_attached) =
            (self.has_provider_id.then(|| id.to_string()), self.volumes_attached);
        node
    }
}

impl World {
    pub fn has_nodes(&self) -> bool {
        matches!(self.plan.joining, Joining::NodeLink | Joining::NodeAppears)
    }

    pub fn boot(&mut self, v: usize) {
        let vsi = &self.vsis[v];
        let Some(m) = vsi.owner else { return };
        if !vsi.is(InstanceStatus::Running) || vsi.ignited || vsi.got_no_config {
            return;
        }
        match vsi.guest {
            Guest::Stuck | Guest::Dark | Guest::DistrustsServer => return,
            Guest::GetsNoConfig => {
                self.note(m, format_args!("v{v} goes on without a config"));
                (self.vsis[v].got_no_config, self.vsis[v].guest_changed) = (true, self.now());
                return self.print(v, Output::NoConfig);
            }
            _ => {}
        }
        if self.is_out(Outage::Ignition) {
            let delay = self.takes(20, 120);
            return self.after(delay, move |w| w.boot(v));
        }
        self.ignite(m, v);
        let delay = self.takes(1, 15);
        self.after(delay, move |w| w.register(v));
    }

    pub fn ignite(&mut self, m: usize, v: usize) {
        self.note(m, format_args!("v{v} gets past Ignition"));
        (self.vsis[v].ignited, self.vsis[v].guest_changed) = (true, self.now());
        // One that got no config has been set up by hand.
        if !self.vsis[v].got_no_config {
            self.print(v, Output::Ignited);
        }
        match self.vsis[v].guest {
            Guest::Stuck | Guest::Dark | Guest::DistrustsServer | Guest::GetsNoConfig | Guest::Ignites => {}
            Guest::AsksUnderWrongName => self.add_sign(m, Some(v), false, format!("m{m}.example.com")),
            Guest::Asks | Guest::Registers | Guest::Joins => self.add_sign(m, Some(v), false, format!("m{m}")),
        }
    }

    /// Whether the guest would register, were there no Node of its name.
    pub fn wants_to_register(&self, v: usize) -> bool {
        let vsi = &self.vsis[v];
        let able = vsi.ignited && vsi.is(InstanceStatus::Running);
        self.has_nodes() && able && !vsi.registered && matches!(vsi.guest, Guest::Registers | Guest::Joins)
    }

    pub fn register(&mut self, v: usize) {
        let Some(m) = self.vsis[v].owner.filter(|_| self.wants_to_register(v)) else { return };
        if self.node_of(m).is_none() {
            self.vsis[v].registered = true;
            self.add_sign(m, Some(v), true, format!("m{m}"));
            self.link_soon(m);
        }
    }

    /// For scripts: a guest that was stuck gets all the way at once.
    pub fn join_now(&mut self, v: usize) {
        self.vsis[v].guest = Guest::Joins;
        self.ignite(self.vsis[v].owner.expect("a stranger's guest does not join"), v);
        self.register(v);
    }

    /// RHCOS reboots after its first OS update.
    pub fn reboot(&mut self, v: usize, length: Duration) {
        self.note(self.vsis[v].owner, format_args!("v{v} reboots for {length:.0?}"));
        self.count(Seen::GuestRebooted);
        let until = self.vsis[v].reboots_until.max(self.now() + length);
        (self.vsis[v].reboots_until, self.vsis[v].guest_changed) = (until, until);
        self.after(length, |_| {});
    }

    /// The Node that has the Machine's name.
    pub fn node_of(&self, m: usize) -> Option<&Sign> {
        self.signs.iter().find(|sign| sign.machine == m && sign.is_node && sign.vsi.is_some() && sign.exists())
    }

    pub fn passes_boot_check(&self, v: usize) -> bool {
        let vsi = &self.vsis[v];
        vsi.ignited && vsi.guest == Guest::Joins && self.is_reachable(v)
    }

    pub fn add_sign(&mut self, m: usize, vsi: Option<usize>, is_node: bool, name: String) {
        if self.has_nodes() {
            self.note(m, format_args!("{} {name} of {vsi:?} appears", if is_node { "Node" } else { "CSR" }));
            let (cached_from, created_at) = (self.reaches_cache(m), self.stamp());
            let by_chance = is_node && self.plan.script.is_none();
            let (has_provider_id, volumes_attached) =
                (!by_chance || self.rng.bool(), by_chance && self.rng.u8(..4) == 0);
            self.count_if(!has_provider_id, Seen::NodeWithoutProviderId);
            if !has_provider_id && vsi.is_some() {
                let (s, delay) = (self.signs.len(), self.takes(1, 200));
                self.after(delay, move |w| {
                    w.signs[s].has_provider_id = true;
                    w.lives[m].wake.notify_one();
                });
            }
            self.signs.push(Sign {
                machine: m,
                vsi,
                is_node,
                name,
                created_at,
                cached_from,
                cached_until: None,
                has_provider_id,
                drained: false,
                volumes_attached,
            });
        }
    }

    /// Most volumes are detached soon after the drain.
    pub fn drain_node(&mut self, name: &str) {
        for s in 0..self.signs.len() {
            let node = &mut self.signs[s];
            if node.is_node && node.name == name && node.exists() {
                node.drained = true;
                if node.volumes_attached && self.rng.u8(..4) > 0 {
                    let delay = self.takes(1, 60);
                    self.after(delay, move |w| w.signs[s].volumes_attached = false);
                }
            }
        }
    }

    pub fn remove_sign(&mut self, s: usize) {
        let (m, is_node) = (self.signs[s].machine, self.signs[s].is_node);
        if self.signs[s].exists() {
            self.note(m, format_args!("its {} is removed", if is_node { "Node" } else { "CSR" }));
            self.signs[s].cached_until = Some(self.reaches_cache(m));
            self.live_vsis(m).into_iter().filter(|_| is_node).for_each(|v| self.register(v));
        }
    }

    pub fn remove_signs(&mut self, m: usize) {
        for s in 0..self.signs.len() {
            if self.signs[s].machine == m && self.signs[s].exists() {
                self.count(Seen::SignVanished);
                self.remove_sign(s);
            }
        }
    }

    /// The Node that OpenShift's nodelink would now link the Machine to.
    fn linkable(&self, m: usize) -> Option<&Sign> {
        let (machine, node) = (self.lives[m].stored()?, self.node_of(m)?);
        let vsi = &self.vsis[node.vsi?];
        let matches = ProviderId::instance_in(machine.spec.provider_id.as_deref()) == Some(&vsi.id);
        let wanted = self.plan.joining == Joining::NodeLink && vsi.guest == Guest::Joins;
        (wanted && matches && machine.status.node_ref.is_none()).then_some(node)
    }

    pub fn link_soon(&mut self, m: usize) {
        if self.linkable(m).is_some() {
            let delay = self.takes(1, 5);
            self.after(delay, move |w| {
                if let Some(link) = w.linkable(m).map(|node| NodeRef::new(&node.name)) {
                    w.edit(m, "nodelink", |machine| machine.status.node_ref = Some(link));
                }
            });
        }
    }
}

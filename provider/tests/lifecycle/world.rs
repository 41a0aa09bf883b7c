//! What our stories add to the test kit: a scripted host, shorthands and assertions.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use chrono::SubsecRound as _;
use ibmcloud_provider::lifecycle::{CertificateRequest, Joining, Node, Options};
use ibmcloud_provider::machine::{Condition, Machine, MachineKey, NodeRef, Phase, Verdict};
use ibmcloud_provider::testkit::{Guest, GuestRule, TestKit};
pub use ibmcloud_provider::testkit::{IGNITION_SOURCE, NAMESPACE, machine, network, user_data};
use parking_lot::Mutex;
use serde_json::Value;

use crate::host::ScriptedHost;

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

pub fn key(name: &str) -> MachineKey {
    MachineKey { namespace: NAMESPACE.into(), name: name.into() }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

pub struct World(TestKit<ScriptedHost>);

impl Deref for World {
    type Target = TestKit<ScriptedHost>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl World {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::new(Joining::NodeLink);
        options.sample_consoles = false;
        change(&mut options);
        Self(TestKit::with_host(options, |memory| ScriptedHost { memory, script: Mutex::default() }).unwrap())
    }

    /// A world with one Machine, `a`, whose first VSI has `guest` and has just been created.
    pub async fn with_first_guest(guest: Guest) -> Self {
        Self::new().and_first_guest(guest).await
    }

    pub async fn and_first_guest(mut self, guest: Guest) -> Self {
        self.cloud.add_guest_rule(GuestRule::new(guest).first_of_each_name());
        self.add("a");
        self.advance(Duration::ZERO).await;
        self
    }

    /// A world with one Machine, `a`, that has joined.
    pub async fn joined() -> Self {
        let mut world = Self::with_first_guest(Guest::Healthy).await;
        world.advance(minutes(1)).await;
        assert_eq!(world.phase("a"), Some(Phase::Running));
        world
    }

    pub fn add_with(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        let mut machine = machine(name);
        change(&mut machine);
        self.insert(machine);
    }

    pub fn edit_spec(&mut self, name: &str, field: &str, value: Value) {
        self.edit(name, |machine| machine.spec.provider_spec.value[field] = value);
    }

    pub fn set(&mut self, name: &str, setting: &str, value: &str) {
        let annotation = format!("ibmcloud-provider/{setting}");
        self.edit(name, |machine| drop(machine.metadata.annotations.insert(annotation, value.into())));
    }

    pub fn set_user_data(&self, text: &str) {
        self.host.memory.set_secret(NAMESPACE, "user-data", "userData", text);
    }

    /// One pass now, if the Machine is still there.
    pub async fn pass(&mut self, name: &str) {
        if let Some(machine) = self.host.memory.get(&key(name)) {
            self.reconcile(&machine).await;
        }
    }

    pub fn node(&self, name: &str, instance_id: Option<&str>) -> Node {
        let mut node = Node::default();
        (node.name, node.created_at) = (name.into(), self.now().trunc_subsecs(0));
        node.provider_id = instance_id.map(|id| format!("ibm://account///demo/{id}"));
        node
    }

    pub fn request(&self, node: &str) -> CertificateRequest {
        let mut request = CertificateRequest::default();
        (request.node, request.created_at) = (node.into(), self.now().trunc_subsecs(0));
        request
    }

    pub fn register(&mut self, name: &str, node: Node) {
        self.edit_guest_evidence(name, |guest_evidence| guest_evidence.nodes.push(node));
    }

    pub fn ask_for_certificate(&mut self, name: &str, node: &str) {
        let request = self.request(node);
        self.edit_guest_evidence(name, |guest_evidence| guest_evidence.requests.push(request));
    }

    pub fn link(&mut self, name: &str, node: &str) {
        self.edit(name, |machine| machine.status.node_ref = Some(NodeRef::new(node)));
    }

    pub fn nodes(&self, name: &str) -> Vec<String> {
        let mut names = Vec::new();
        self.host
            .memory
            .edit_guest_evidence(&key(name), |seen| names.extend(seen.nodes.iter().map(|node| node.name.clone())));
        names
    }

    pub fn condition(&self, name: &str, kind: &str) -> Option<Condition> {
        self.machine(name).status.condition(kind).cloned()
    }

    pub fn waiting_for(&self, name: &str) -> String {
        self.machine(name).waiting_for().unwrap_or_default().into()
    }

    pub fn event_reasons(&self, name: &str) -> Vec<String> {
        self.events(name).into_iter().map(|event| event.reason).collect()
    }

    /// The Machine's first VSI is its only one, nobody has asked to delete it, and the verdict says why.
    #[track_caller]
    pub fn assert_kept(&self, name: &str, verdict: Verdict, mentions: &[&str]) {
        assert_eq!(self.verdict(name), Some(verdict), "{}", self.waiting_for(name));
        assert_mentions(&self.condition(name, "NodeJoined").unwrap().message, mentions);
        assert_eq!(self.vsis(name).iter().map(|vsi| vsi.delete_accepted_at).collect::<Vec<_>>(), [None]);
    }

    #[track_caller]
    pub fn assert_replaced_and_joined(&self, name: &str) {
        assert_eq!(self.verdict(name), Some(Verdict::Joined), "{}", self.waiting_for(name));
        assert_eq!(self.vsis(name).iter().map(|vsi| vsi.gone_at.is_some()).collect::<Vec<_>>(), [true, false]);
    }

    pub async fn assert_quiet_for(&mut self, duration: Duration) {
        self.host.script.lock().writes.clear();
        self.restart().await.unwrap();
        self.advance(duration).await;
        assert_eq!(self.host.script.lock().writes, []);
    }
}

//! The fixture: a mock cloud, a host in memory, an engine, and the kubelet's and nodelink's parts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::SubsecRound as _;
use ibmcloud_provider::cloud::{Endpoints, IbmCloud};
use ibmcloud_provider::lifecycle::{
    CertificateRequest, Engine, GuestEvidence, Host, Joining, MemoryHost, Node, Options,
};
use ibmcloud_provider::machine::{Condition, Machine, MachineKey, NodeRef, Phase, Verdict};
use ibmcloud_provider::{Clock, Time};
use mock_ibmcloud::{Guest, GuestRule, Instance, MockCloud, Network};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::host::ScriptedHost;

pub const NAMESPACE: &str = "machines";
pub const SOURCE: &str = "https://api-int.demo.test:22623/config/worker";

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

pub fn key(name: &str) -> MachineKey {
    MachineKey { namespace: NAMESPACE.into(), name: name.into() }
}

pub fn stub() -> String {
    json!({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": SOURCE}]}}}).to_string()
}

pub fn machine(name: &str) -> Machine {
    let spec = json!({
        "region": "us-south", "zone": "us-south-1", "vpc": "vpc", "resourceGroup": "group", "image": "rhcos",
        "profile": "bx2-4x16", "primaryNetworkInterface": {"subnet": "subnet-1", "securityGroups": ["workers"]},
        "credentialsSecret": {"name": "credentials"}, "userDataSecret": {"name": "user-data"},
    });
    Machine::new(NAMESPACE, name, "demo", spec)
}

pub fn network() -> Network {
    let subnets = Network::new("group", "vpc").subnet("subnet-1", "us-south-1").subnet("subnet-2", "us-south-2");
    subnets.security_group("workers").image("rhcos")
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// Stands still, but for the waits of the test's own task, which take no time.
pub struct TestClock(watch::Sender<Time>);

#[async_trait]
impl Clock for TestClock {
    fn now(&self) -> Time {
        *self.0.borrow()
    }

    async fn sleep_until(&self, time: Time) {
        if tokio::task::try_id().is_none() {
            self.0.send_modify(|now| *now = time.max(*now));
        }
        self.0.subscribe().wait_for(|now| *now >= time).await.unwrap();
    }
}

pub struct World {
    pub clock: Arc<TestClock>,
    pub cloud: MockCloud,
    pub host: ScriptedHost,
    pub engine: Engine,
    /// Whether a guest that is ready registers its Node and is linked.
    pub guests_join: bool,
    due: BTreeMap<MachineKey, Time>,
}

fn engine(clock: &Arc<TestClock>, options: Options) -> Engine {
    Engine::new(Arc::new(IbmCloud::new(clock.clone()).unwrap().jitter_seed(1)), clock.clone(), options)
}

impl World {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Options)) -> Self {
        let clock = Arc::new(TestClock(watch::Sender::new("2030-01-01T00:00:00Z".parse().unwrap())));
        let source = clock.clone();
        let cloud = MockCloud::builder().clock(mock_ibmcloud::Clock::external(Arc::new(move || source.now())));
        let cloud = cloud.start().unwrap();
        cloud.stock(network()).unwrap();
        let memory = MemoryHost::new(clock.clone(), Endpoints::from_iter(cloud.endpoints().by_name()));
        memory.set_secret(NAMESPACE, "credentials", "ibmcloud_api_key", cloud.api_key());
        memory.set_secret(NAMESPACE, "user-data", "userData", stub());
        let mut options = Options::new(Joining::NodeLink);
        options.sample_consoles = false;
        change(&mut options);
        let (engine, host) = (engine(&clock, options), ScriptedHost { memory, script: Mutex::default() });
        Self { clock, cloud, host, engine, guests_join: true, due: BTreeMap::new() }
    }

    /// A world with one Machine, `a`, whose first VSI has `guest` and has just been created.
    pub async fn with_first_guest(guest: Guest) -> Self {
        Self::new().and_first_guest(guest).await
    }

    pub async fn and_first_guest(mut self, guest: Guest) -> Self {
        self.cloud.add_guest_rule(GuestRule::new(guest).first_of_each_name());
        self.add("a");
        self.run_for(Duration::ZERO).await;
        self
    }

    /// A world with one Machine, `a`, that has joined.
    pub async fn joined() -> Self {
        let mut world = Self::with_first_guest(Guest::Healthy).await;
        world.run_for(minutes(1)).await;
        assert_eq!(world.phase("a"), Some(Phase::Running));
        world
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn add(&mut self, name: &str) {
        self.add_with(name, |_| {});
    }

    pub fn add_with(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        let mut machine = machine(name);
        change(&mut machine);
        self.host.memory.insert(machine);
        self.wake(name);
    }

    pub fn wake(&mut self, name: &str) {
        self.due.insert(key(name), self.now());
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        assert!(self.host.memory.edit(&key(name), change));
        self.wake(name);
    }

    pub fn edit_spec(&mut self, name: &str, field: &str, value: Value) {
        self.edit(name, |machine| machine.spec.provider_spec.value[field] = value);
    }

    pub fn set(&mut self, name: &str, setting: &str, value: &str) {
        let annotation = format!("ibmcloud-provider/{setting}");
        self.edit(name, |machine| drop(machine.metadata.annotations.insert(annotation, value.into())));
    }

    pub fn delete(&mut self, name: &str) {
        assert!(self.host.memory.delete(&key(name)));
        self.wake(name);
    }

    pub fn set_user_data(&self, text: &str) {
        self.host.memory.set_secret(NAMESPACE, "user-data", "userData", text);
    }

    /// Everything in the engine's memory is lost.
    pub async fn restart(&mut self) {
        self.engine = engine(&self.clock, self.engine.options().clone());
        for machine in self.host.machines().await.unwrap() {
            self.wake(machine.name());
        }
    }

    /// One pass now, whether or not it is due.
    pub async fn pass(&mut self, name: &str) {
        self.due.remove(&key(name));
        let Some(machine) = self.host.memory.get(&key(name)) else { return };
        let outcome = self.engine.reconcile(&self.host, &machine).await;
        self.due.extend(outcome.again.map(|time| (key(name), time)));
    }

    /// Makes each pass at the time that the one before asked for, and no others.
    pub async fn run_for(&mut self, duration: Duration) {
        let end = self.now() + duration;
        for _ in 0..100_000 {
            self.join_ready_guests();
            let next = self.due.iter().min_by_key(|(_, time)| **time).map(|(key, time)| (key.name.clone(), *time));
            let stop = end.min(self.now() + seconds(5));
            match next.filter(|(_, time)| *time <= stop) {
                Some((name, time)) => {
                    self.clock.sleep_until(time).await;
                    self.pass(&name).await;
                }
                None if self.now() >= end => return,
                None => self.clock.sleep_until(stop).await,
            }
        }
        panic!("the passes never pause");
    }

    /// Moves the clock without any pass, as while the provider is down.
    pub async fn skip(&self, duration: Duration) {
        self.clock.sleep(duration).await;
    }

    fn join_ready_guests(&mut self) {
        let ready = self.cloud.instances().into_iter().filter(|vsi| vsi.ready && vsi.status == "running");
        for vsi in ready.filter(|_| self.guests_join).collect::<Vec<_>>() {
            let Some(machine) = self.host.memory.get(&key(&vsi.name)) else { continue };
            if machine.status.node_ref.is_none() && machine.spec.provider_id.is_some_and(|id| id.ends_with(&vsi.id)) {
                self.register(&vsi.name, self.node(&vsi.name, Some(&vsi.id)));
                self.link(&vsi.name, &vsi.name);
            }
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

    pub fn sight(&mut self, name: &str, change: impl FnOnce(&mut GuestEvidence)) {
        self.host.memory.edit_guest_evidence(&key(name), change);
        self.wake(name);
    }

    pub fn register(&mut self, name: &str, node: Node) {
        self.sight(name, |guest_evidence| guest_evidence.nodes.push(node));
    }

    pub fn ask_for_certificate(&mut self, name: &str, node: &str) {
        let request = self.request(node);
        self.sight(name, |guest_evidence| guest_evidence.requests.push(request));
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

    pub fn exists(&self, name: &str) -> bool {
        self.host.memory.get(&key(name)).is_some()
    }

    pub fn machine(&self, name: &str) -> Machine {
        self.host.memory.get(&key(name)).unwrap()
    }

    pub fn phase(&self, name: &str) -> Option<Phase> {
        self.machine(name).status.phase
    }

    pub fn verdict(&self, name: &str) -> Option<Verdict> {
        self.machine(name).verdict()
    }

    pub fn condition(&self, name: &str, kind: &str) -> Option<Condition> {
        self.machine(name).status.condition(kind).cloned()
    }

    pub fn waiting_for(&self, name: &str) -> String {
        self.machine(name).waiting_for().unwrap_or_default().into()
    }

    pub fn event_reasons(&self, name: &str) -> Vec<String> {
        self.host.memory.events(&key(name)).into_iter().map(|event| event.reason).collect()
    }

    /// Every VSI that ever had this name, the oldest first.
    pub fn vsis(&self, name: &str) -> Vec<Instance> {
        self.cloud.history().into_iter().filter(|vsi| vsi.name == name).collect()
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
        self.restart().await;
        self.run_for(duration).await;
        assert_eq!(self.host.script.lock().writes, []);
    }
}

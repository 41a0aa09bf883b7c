//! What our stories add to the test kit: a scripted host, shorthands and assertions.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use chrono::SubsecRound as _;
use ibmcloud_provider::Time;
use ibmcloud_provider::boot::Diagnosis;
pub use ibmcloud_provider::cloud::{CloudError, ErrorKind};
use ibmcloud_provider::lifecycle::{CertificateRequest, Joining, Node, Options};
pub use ibmcloud_provider::lifecycle::{DeletionWait, Disabled, Doubt, Join, KeepReason, NoEvidence, Reason};
use ibmcloud_provider::machine::{Condition, Finding, Machine, MachineKey, NodeRef, Phase, Verdict};
use ibmcloud_provider::testkit::{Guest, GuestRule, TestKit};
pub use ibmcloud_provider::testkit::{IGNITION_SOURCE, NAMESPACE, machine, network, user_data};
use mock_ibmcloud::Console;
use parking_lot::Mutex;
use serde_json::Value;

use crate::host::ScriptedHost;

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

/// A time of the day on which the kit starts, such as `00:15:00`.
pub fn time(of_day: &str) -> Time {
    format!("2030-01-01T{of_day}Z").parse().unwrap()
}

pub fn key(name: &str) -> MachineKey {
    MachineKey { namespace: NAMESPACE.into(), name: name.into() }
}

/// `assert!(matches!(..))` that prints the value.
macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)? $(,)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:#?}\ndoes not match {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
pub(crate) use assert_matches;

/// For text that a reason merely carries. The wording of a reason is for the renderer's tests.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

#[track_caller]
pub fn assert_error(error: &CloudError, kind: ErrorKind, field: Option<&str>, mentions: &[&str]) {
    assert_eq!((error.kind, error.field.as_deref()), (kind, field), "{error:?}");
    assert_mentions(&error.message, mentions);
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

    /// A world that probes guests and listens to consoles, as by default. The others judge by what the test shows them.
    pub fn watching(joining: Joining) -> Self {
        Self::with(|options| *options = Options::new(joining))
    }

    pub fn with(change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::new(Joining::NodeLink);
        (options.sample_consoles, options.settings.probe_ports) = (false, Vec::new());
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

    /// The reason of `NodeJoined`.
    #[track_caller]
    pub fn verdict_reason(&self, name: &str) -> Reason {
        self.reason(name, "NodeJoined").expect("no pass has given a verdict")
    }

    #[track_caller]
    pub fn wait_reason(&self, name: &str) -> Reason {
        self.waiting_reason(name).expect("it waits for nothing")
    }

    /// Why its overdue VSI is kept.
    #[track_caller]
    pub fn keep_reason(&self, name: &str) -> KeepReason {
        match self.verdict_reason(name) {
            Reason::Kept { why, .. } => why,
            other => panic!("it has no overdue VSI that is kept: {other:#?}"),
        }
    }

    /// Why no successor could be built for its overdue VSI.
    #[track_caller]
    pub fn blocking_error(&self, name: &str) -> CloudError {
        match self.keep_reason(name) {
            KeepReason::Blocked(error) => error,
            other => panic!("no error blocks its replacement: {other:#?}"),
        }
    }

    /// What the verdict says of its overdue VSI.
    #[track_caller]
    pub fn finding(&self, name: &str) -> Finding {
        match self.verdict_reason(name) {
            Reason::Kept { finding: Some(finding), .. } | Reason::Replacing { finding: Some(finding), .. } => finding,
            other => panic!("its verdict has no finding: {other:#?}"),
        }
    }

    /// The failure to create a VSI that it waits on.
    #[track_caller]
    pub fn create_error(&self, name: &str) -> CloudError {
        match self.wait_reason(name) {
            Reason::CreateFailed(error) => error,
            other => panic!("it waits on no failed create: {other:#?}"),
        }
    }

    /// The failure to look for its VSI that it waits on.
    #[track_caller]
    pub fn lookup_error(&self, name: &str) -> CloudError {
        match self.wait_reason(name) {
            Reason::Unchecked(Doubt::Cloud(error)) => error,
            Reason::Deleting { wait: DeletionWait::Doubt(Doubt::Cloud(error)), .. } => error,
            other => panic!("it waits on no failed look-up: {other:#?}"),
        }
    }

    #[track_caller]
    pub fn deletion_wait(&self, name: &str) -> DeletionWait {
        match self.wait_reason(name) {
            Reason::Deleting { wait, .. } => wait,
            other => panic!("it waits on no deletion: {other:#?}"),
        }
    }

    /// The diagnosis in its status.
    #[track_caller]
    pub fn diagnosis(&self, name: &str) -> Diagnosis {
        self.machine(name).status.provider_status.diagnosis.expect("its status has no diagnosis")
    }

    pub fn set_console(&self, console: Console) {
        self.cloud.configure(|settings| settings.console = console);
    }

    pub fn take_writes(&self) -> usize {
        std::mem::take(&mut self.host.script.lock().writes).len()
    }

    pub fn event_reasons(&self, name: &str) -> Vec<String> {
        self.events(name).into_iter().map(|event| event.reason).collect()
    }

    /// The Machine's first VSI is its only one, nobody has asked to delete it, and the verdict says why.
    #[track_caller]
    pub fn assert_kept(&self, name: &str, verdict: Verdict) {
        assert_eq!(self.verdict(name), Some(verdict), "{}", self.waiting_for(name));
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

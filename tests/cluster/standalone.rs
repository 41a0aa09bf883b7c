//! The commands of `vsictl` that take a kubeconfig.

use std::process::Output;

use ibmcloud_provider::machine::Phase;
use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Change, Fault, Guest, GuestRule, Network};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::common::words;
use crate::support::*;

/// A directory whose `fleet.json` holds the Machine `a`, and the cluster's Secrets and Infrastructure.
struct Operator<'a> {
    world: &'a World,
    dir: TempDir,
}

impl<'a> Operator<'a> {
    async fn new(world: &'a World) -> Self {
        let operator = Self { world, dir: TempDir::new().unwrap() };
        operator.declare(MACHINE, objects::machine("a")).await;
        operator
    }

    /// Makes `object` the whole fleet.
    async fn declare(&self, kind: Kind, object: Value) {
        let mut items = vec![objects::merged(object, json!({"apiVersion": kind.api_version, "kind": kind.kind}))];
        for (kind, name) in
            [(SECRET, "ibmcloud-credentials"), (SECRET, "worker-user-data"), (INFRASTRUCTURE, "cluster")]
        {
            items.push(self.world.api.get(kind, name).await.unwrap());
        }
        std::fs::write(self.dir.path().join("fleet.json"), json!({"kind": "List", "items": items}).to_string())
            .unwrap();
    }

    /// Declares a set of this many workers.
    async fn scale(&self, replicas: usize) {
        let set = objects::merged(objects::machine_set("workers"), json!({"spec": {"replicas": replicas}}));
        self.declare(MACHINE_SET, set).await;
    }

    /// Starts a loop that goes by Nodes and serves metrics.
    fn keep(&self) -> Controller {
        let line = "reconcile -v -f fleet.json --boot-check nodes --poll-interval 1s --delete-delay 0 \
                    --metrics-bind-address 127.0.0.1:0";
        self.world.start_program(env!("CARGO_BIN_EXE_vsictl"), |command| {
            command
                .args(words(line, &self.world.cloud))
                .arg("--kubeconfig")
                .arg(self.world.kubeconfig("admin"))
                .current_dir(&self.dir)
        })
    }

    /// Runs the words of `line`, with the kubeconfig of `user` if there is one.
    async fn run(&self, user: Option<&str>, line: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vsictl"));
        command.args(words(line, &self.world.cloud)).current_dir(self.dir.path()).env_clear().kill_on_drop(true);
        if let Some(user) = user {
            command.arg("--kubeconfig").arg(self.world.kubeconfig(user));
        }
        command.output().await.unwrap()
    }

    /// What a command that succeeds prints.
    async fn prints(&self, user: Option<&str>, line: &str) -> String {
        let output = self.run(user, line).await;
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

const SETTLE: &str = "reconcile -f fleet.json --boot-check nodes --poll-interval 1s --until-settled --timeout 90s";

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_standalone_machine_joins_by_its_node_and_is_drained_before_it_goes() {
    let world = World::new().await;
    let operator = Operator::new(&world).await;
    let kubelet = async {
        until("the guest has booted", async || world.cloud.instance("a").is_ok_and(|vsi| vsi.ready)).await;
        world.request_certificate("a").await;
        let status = async || operator.prints(None, "status").await;
        until("the request is seen", async || status().await.contains("AwaitingCertificateApproval")).await;
        world.add_node("a", json!({})).await;
    };
    tokio::join!(operator.prints(Some("admin"), SETTLE), kubelet);
    world.add_pod("app", "a", json!({})).await;

    operator.prints(None, "delete machine a").await;
    let kubelet = async {
        until("the pod is evicted", async || world.is_evicted("app").await).await;
        assert_eq!(world.vsi_states(), ["running"], "the VSI outlasts its pods");
        world.stop_once_evicted("app").await;
    };
    tokio::join!(operator.prints(Some("admin"), SETTLE), kubelet);

    assert!(world.cloud.instances().is_empty());
    assert_eq!(world.api.get(NODE, "a").await, None);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_that_joined_by_another_check_is_drained_too_and_only_in_its_own_cluster() {
    let world = World::new().await;
    let operator = Operator::new(&world).await;
    let settle = SETTLE.replace("--boot-check nodes", "");
    operator.prints(Some("admin"), &settle).await;
    world.add_node("a", json!({})).await;
    world.add_pod("app", "a", json!({})).await;
    operator.prints(None, "delete machine a").await;

    let kubeconfig = std::fs::read_to_string(world.kubeconfig("admin")).unwrap();
    std::fs::write(operator.dir.path().join("other"), kubeconfig.replace("127.0.0.1", "localhost")).unwrap();
    for (flag, cause) in [("", "no --kubeconfig is given"), ("--kubeconfig other", "now names localhost")] {
        let refused = operator.run(None, &format!("{settle} {flag}")).await;
        assert!(String::from_utf8_lossy(&refused.stderr).contains(cause), "{refused:?}");
    }
    let kubelet = async {
        until("the pod is evicted", async || world.is_evicted("app").await).await;
        assert_eq!(world.vsi_states(), ["running"], "the VSI outlasts its pods");
        world.stop_once_evicted("app").await;
    };
    tokio::join!(operator.prints(Some("admin"), &settle), kubelet);

    assert!(world.cloud.instances().is_empty());
    assert_eq!(world.api.get(NODE, "a").await, None);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_standalone_set_keeps_a_vsi_for_its_csr_across_a_restart_and_scales_down_through_a_drain() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let operator = Operator::new(&world).await;
    operator.scale(3).await;
    let count = |reason: &str, count: usize| format!(r#"ibmcloud_provider_machines{{reason="{reason}"}} {count}"#);
    let running = operator.keep();
    running.shows(&count("Booting", 3)).await;
    let [joins, asks, stuck] = [0, 1, 2].map(|index| world.cloud.instances()[index].name.clone());

    let request = world.request_certificate(&format!("{asks}.dhcp.test")).await;
    running.shows(&count("NodeNameMismatch", 1)).await;
    drop(running);
    world.api.delete(CSR, name_of(&request)).await;
    for name in [&asks, &stuck] {
        world.cloud.age(name, PAST_THE_DEADLINE).unwrap();
    }
    let running = operator.keep();
    until("the stuck VSI has a successor", async || world.cloud.history().len() == 4).await;
    running.shows(&count("NodeNameMismatch", 1)).await;
    world.add_node(&joins, json!({})).await;
    running.shows(&count("Joined", 1)).await;
    assert_eq!(world.deleted(), [stuck]);

    world.add_pod("app", &joins, json!({})).await;
    operator.scale(1).await;
    until("the two that have not joined are gone", async || world.cloud.instances().len() == 1).await;
    assert!(!world.is_cordoned(&joins).await);
    operator.scale(0).await;
    until("the pod is evicted", async || world.is_evicted("app").await).await;
    assert!(world.is_cordoned(&joins).await && !world.deleted().contains(&joins), "the VSI outlasts its pods");
    world.stop_once_evicted("app").await;
    world.gone(NODE, &joins).await;
    assert!(world.cloud.instances().is_empty());
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_rollout_waits_for_the_newcomers_node_and_then_drains_the_old_one() {
    let world = World::new().await;
    world.cloud.stock(Network::new("test-rg", "test-vpc").image("rhcos-next")).unwrap();
    let operator = Operator::new(&world).await;
    let booted = async |index: usize| {
        eventually(async || world.cloud.history().get(index).filter(|vsi| vsi.ready).cloned().ok_or("no VSI".into()))
            .await
            .name
    };
    let count = |reason: &str| format!(r#"ibmcloud_provider_machines{{reason="{reason}"}} 1"#);
    operator.scale(1).await;
    let running = operator.keep();
    let old = booted(0).await;
    world.add_node(&old, json!({})).await;
    world.add_pod("app", &old, json!({})).await;
    running.shows(&count("Joined")).await;

    let template = json!({"spec": {"providerSpec": {"value": {"image": "rhcos-next"}}}});
    let set = objects::merged(objects::machine_set("workers"), json!({"spec": {"replicas": 1, "template": template}}));
    operator.declare(MACHINE_SET, set).await;
    operator.prints(None, "rollout workers").await;
    let new = booted(1).await;
    world.request_certificate(&new).await;
    running.shows(&count("AwaitingCertificateApproval")).await;

    // The guest has booted, which would be enough for any other check.
    let waited = operator.run(None, "rollout workers --wait --timeout 2s").await;
    assert!(String::from_utf8_lossy(&waited.stderr).contains("is under way, with 0 of 1 replaced"), "{waited:?}");
    assert!(!operator.prints(None, "status").await.contains("Deleting"));
    assert!(!world.is_cordoned(&old).await && !world.is_evicted("app").await);

    world.add_node(&new, json!({})).await;
    until("the pod is evicted", async || world.is_evicted("app").await).await;
    assert!(world.is_cordoned(&old).await);
    assert_eq!(world.vsi_states(), ["running", "running"], "the VSI outlasts its pods");

    let hang = world.cloud.inject(Fault::stay_deleting()).unwrap();
    world.stop_once_evicted("app").await;
    until("the old VSI is being deleted", async || world.vsi_states() == ["deleting", "running"]).await;
    assert!(world.api.get(NODE, &old).await.is_some(), "the Node outlasts its VSI");
    world.cloud.clear_fault(hang);

    running.logs("is done, with 1 of 1 replaced").await;
    assert_eq!(world.vsi_states(), ["gone", "running"]);
    assert_eq!(world.api.get(NODE, &old).await, None);
    assert!(!world.is_cordoned(&new).await);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_nodes_check_refuses_to_start_without_access_to_csrs() {
    let world = World::new().await;

    let output = Operator::new(&world).await.run(Some("controller"), SETTLE).await;

    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("CertificateSigningRequests"), "{output:?}");
    assert!(world.cloud.history().is_empty());
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn status_reads_a_cluster_and_hold_annotates_its_machine() {
    let world = World::new().await;
    let (_controller, operator) = (world.start(&[]), Operator::new(&world).await);
    world.add_machine("a").await;
    world.machine_in("a", Phase::Provisioned).await;
    let is_held = async || world.machine("a").await.metadata.annotations.contains_key(annotation::HOLD_UNTIL);

    assert!(operator.prints(Some("reader"), "status").await.contains("Provisioned"));

    assert_eq!(operator.run(Some("reader"), "hold a --for 2h").await.status.code(), Some(1));
    operator.prints(Some("admin"), "hold a --for 2h").await;
    assert!(is_held().await);
    operator.prints(Some("admin"), "hold a --release").await;
    assert!(!is_held().await);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_set_that_recycles_a_preempted_machine_removes_its_node() {
    let world = World::new().await;
    let operator = Operator::new(&world).await;
    let spot = json!({"spec": {"providerSpec": {"value": {"profile": "bxf-4x16", "availabilityClass": "spot"}}}});
    let set = objects::merged(objects::machine_set("batch"), json!({"spec": {"replicas": 1, "template": spot}}));
    operator.declare(MACHINE_SET, set).await;
    let running = operator.keep();
    let old = eventually(async || world.cloud.instances().pop().filter(|vsi| vsi.ready).ok_or("no VSI".into())).await;
    world.add_node(&old.name, json!({})).await;
    running.shows(r#"ibmcloud_provider_machines{reason="Joined"} 1"#).await;

    world.cloud.change(&old.name, Change::Preempt).unwrap();

    world.gone(NODE, &old.name).await;
    until("a new VSI has its place", async || world.vsi_states() == ["gone", "running"]).await;
}

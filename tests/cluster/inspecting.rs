//! `explain`, `watch`, `plan` and `orphans` on a cluster, mostly beside the Go provider.

#[path = "../standalone/support/process.rs"]
#[allow(dead_code, reason = "the standalone tests use the rest")]
pub mod process;

mod triage;
mod unreadable;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use chrono::Utc;
use ibmcloud_provider::machine::names::{FINALIZER, label};
use ibmcloud_provider::machine::{Phase, Verdict};
use kube::api::PostParams;
use mock_ibmcloud::{Change, Console, ExistingInstance, Guest, GuestRule, Route, Scene};
use process::{Finished, Running};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// Someone with a home directory and a kubeconfig.
pub struct User<'a> {
    world: &'a World,
    pub home: TempDir,
    kubeconfig: PathBuf,
    api_key: Option<&'a str>,
}

impl<'a> User<'a> {
    pub fn new(world: &'a World, account: &str) -> Self {
        Self { world, home: TempDir::new().unwrap(), kubeconfig: world.kubeconfig(account), api_key: None }
    }

    /// One who may read Machines, Nodes and the Infrastructure, and no Secret, CSR or role.
    async fn without_secrets(world: &'a World) -> Self {
        let metadata = json!({"name": "onlooker", "labels": {GRANT_LABEL: ""}});
        let kinds = [MACHINE, MACHINE_SET, NODE, INFRASTRUCTURE].map(|kind| kind.plural);
        let rule = json!({"apiGroups": ["*"], "resources": kinds, "verbs": ["get", "list", "watch"]});
        world.api.create(CLUSTER_ROLE, json!({"metadata": metadata, "rules": [rule]})).await;
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "onlooker"});
        let subjects = json!([{"kind": "User", "name": "onlooker"}]);
        world.api.create(CLUSTER_BINDING, json!({"metadata": metadata, "roleRef": role, "subjects": subjects})).await;

        let mut user = Self::new(world, "admin");
        let mut config = kube::config::Kubeconfig::read_from(&user.kubeconfig).unwrap();
        config.auth_infos[0].auth_info.as_mut().unwrap().impersonate = Some("onlooker".into());
        user.kubeconfig = user.home.path().join("kubeconfig");
        std::fs::write(&user.kubeconfig, serde_json::to_string(&config).unwrap()).unwrap();
        until("the grant applies", async || user.run("status").code == Some(0)).await;
        user
    }

    pub fn start(&self, line: &str) -> Running {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vsictl"));
        command
            .args(crate::common::words(line, &self.world.cloud))
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .stdin(Stdio::null());
        command.current_dir(self.home.path()).env_clear().env("HOME", self.home.path());
        Running::spawn(command.envs(self.api_key.map(|key| ("IBMCLOUD_API_KEY", key))))
    }

    pub fn run(&self, line: &str) -> Finished {
        let finished = self.start(line).finish();
        println!("$ vsictl {line}\n{}{}", finished.stdout, finished.stderr);
        finished
    }

    #[track_caller]
    pub fn report(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} -o json")).exits(0).stdout).unwrap()
    }

    /// Whether `plan` is sure of that weakness. None if it does not list it.
    #[track_caller]
    pub fn confirms(&self, topic: &str) -> Option<bool> {
        let plan = self.report("plan");
        plan["weaknesses"].as_array().unwrap().iter().find(|weakness| weakness["topic"] == topic)?["confirmed"]
            .as_bool()
    }

    #[track_caller]
    fn has_changed_nothing(&self) {
        use Route::*;
        assert!(!self.world.requests().is_empty());
        let mut verbs = self.world.requests().into_iter().map(|request| request.verb);
        assert_eq!(verbs.find(|verb| !["get", "list", "watch"].contains(&verb.as_str())), None);
        let changes = [CreateInstance, DeleteInstance, UpdateInstance, InstanceAction, AttachTags, DetachTags];
        assert_eq!(changes.map(|route| self.world.cloud.count(route)), [0; 6]);
        assert!(!Path::exists(&self.home.path().join(".vsictl")));
    }
}

/// A Machine as the Go provider leaves it once its VSI runs. Returns its providerID.
pub async fn provisioned_by_go(world: &World, name: &str, guest: Guest, minutes_ago: u64) -> String {
    let created = Utc::now() - Duration::from_mins(minutes_ago);
    world.add_machine_with(name, json!({})).await;
    world.backdate(name, created);
    let vsi = world.cloud.add_instance(ExistingInstance::new(name).guest(guest).created_at(created)).unwrap();
    let provider_id = format!("ibm://account///test/{}", vsi.id);
    let stored = json!({
        "metadata": {"finalizers": [FINALIZER]},
        "spec": {"providerID": provider_id},
        "status": {
            "phase": "Provisioned",
            "addresses": [{"type": "InternalDNS", "address": name}, {"type": "InternalIP", "address": vsi.address}],
            "providerStatus": {"instanceId": vsi.id, "instanceState": "running"},
        },
    });
    world.patch_in_etcd(MACHINE, name, stored);
    provider_id
}

async fn joined_under_go(world: &World, name: &str) {
    let provider_id = provisioned_by_go(world, name, Guest::Healthy, 600).await;
    world.link(name, &world.add_node(name, json!({"spec": {"providerID": provider_id}})).await).await;
    world.api.patch_status(MACHINE, name, json!({"phase": "Running"})).await;
}

/// Its Node is new, which would hold an overdue Machine of the same cohort for five minutes.
async fn joined_elsewhere(world: &World, name: &str) {
    joined_under_go(world, name).await;
    world.api.patch(MACHINE, name, json!({"metadata": {"labels": {label::CLUSTER: "other"}}})).await;
}

/// No guest answers the probe and no console can be heard, so only a CSR or a Node shows a boot.
fn unseen(world: &World) {
    world.cloud.configure(|settings| (settings.guests_reachable, settings.console) = (false, Console::Forbidden));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn watch_warns_before_the_go_provider_deletes_a_vsi_that_has_booted_and_remembers_why() {
    let world = World::new().await;
    joined_elsewhere(&world, "fine").await;
    provisioned_by_go(&world, "waiting", Guest::NeverJoins, 11).await;
    unseen(&world);
    let user = User::new(&world, "reader");
    let mut watch = user.start("watch --poll-interval 1s --metrics-bind-address 127.0.0.1:0 -v");
    watch.until_says(1, "machine/waiting Booting");

    let request = world.request_certificate("waiting").await;
    watch.until_says(1, "machine/waiting AwaitingCertificateApproval");
    watch.until_says(1, "machine/waiting WARNING: The Go provider deletes the VSI");

    world.api.delete(CSR, name_of(&request)).await;
    world.cloud.age("waiting", Duration::from_mins(10)).unwrap();
    provisioned_by_go(&world, "stuck", Guest::Stuck, 16).await;
    watch.until_says(1, "This provider would delete VSI");
    let read = world.cloud.count(Route::ListInstances);
    watch.until(|| world.cloud.count(Route::ListInstances) > read + 2);

    let output = watch.output();
    let address = output.split_once("serving metrics address=").unwrap().1.lines().next().unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let metrics = client.get(format!("http://{address}/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(metrics.lines().any(|line| line.contains("\"waiting\"") && line.contains("AwaitingCert")), "{metrics}");

    world.api.patch(MACHINE, "stuck", json!({"metadata": {"finalizers": null}})).await;
    world.api.delete(MACHINE, "stuck").await;
    watch.until_says(1, "machine/stuck gone");
    let printed = watch.stop().exits(0).stdout;
    println!("{printed}");
    assert_eq!(printed.matches("machine/waiting").count(), 3);
    assert!(["machine/fine", "stuck WARNING", "is being replaced"].iter().all(|text| !printed.contains(text)));
    user.has_changed_nothing();
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn watch_foresees_a_hold() {
    let world = World::new().await;
    provisioned_by_go(&world, "stuck", Guest::Stuck, 11).await;
    let user = User::new(&world, "reader");
    let mut watch = user.start("watch --poll-interval 1s --hold-until 2999-01-01T00:00:00Z");
    watch.until_says(1, "its verdict by then is ReplacementHeld");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn what_watch_heard_gives_explain_and_the_next_watch_the_same_verdict() {
    let world = World::new().await;
    world.cloud.configure(|settings| (settings.guests_reachable, settings.console) = (false, Console::Replay));
    provisioned_by_go(&world, "stuck", Guest::Plays(Scene::TlsUnknownAuthority), 16).await;
    provisioned_by_go(&world, "ignited", Guest::NeverJoins, 1).await;
    let user = User::new(&world, "reader");
    let mut watch = user.start("watch --poll-interval 1s");
    watch.until_says(1, "machine/stuck console: Ignition is getting its config, but");
    watch.until_says(1, "machine/stuck ReplacementHeld");
    watch.until_says(1, "machine/ignited IgnitedButNotJoined");
    println!("{}", watch.stop().exits(0).stdout);

    world.cloud.configure(|settings| settings.console = Console::Silent);
    world.cloud.age("ignited", Duration::from_mins(16)).unwrap();
    let mut watch = user.start("watch --poll-interval 1s -o json");
    watch.until_says(1, r#""name":"ignited","type":"verdict","verdict":"IgnitedButNotJoined""#);
    watch.until_says(1, r#""cause":"tls-unknown-authority""#);
    assert!(!watch.stop().exits(0).stdout.contains("would delete"));

    let (ignited, stuck) = (user.report("explain ignited"), user.report("explain stuck"));
    assert_eq!([&ignited["verdict"], &stuck["verdict"]], ["IgnitedButNotJoined", "ReplacementHeld"]);
    assert_eq!((&ignited["diagnosis"]["ignited"], &ignited["evidence"]), (&json!(true), &json!([])));
    assert_eq!(stuck["diagnosis"]["cause"], "tls-unknown-authority");
    world.api.patch(MACHINE, "stuck", json!({"metadata": {"finalizers": null}})).await;
    world.api.delete(MACHINE, "stuck").await;
    user.run("explain stuck").exits(0).prints("it has been deleted").prints("GET error");
    user.has_changed_nothing();
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn explain_computes_the_verdict_under_the_go_provider_and_says_what_that_will_do() {
    let world = World::new().await;
    provisioned_by_go(&world, "worker-a", Guest::Stuck, 2).await;
    let user = User::new(&world, "reader");
    user.run("explain worker-a").exits(0).prints("a: Booting").prints("at its deadline this provider would delete");

    world.cloud.change("worker-a", Change::Ignite).unwrap();
    user.run("explain worker-a").exits(0).prints("a: IgnitedButNotJoined").prints("sshd answered");

    world.request_certificate("worker-a.corp.example").await;
    let explained = user.run("explain worker-a").exits(0).prints("a: NodeNameMismatch");
    explained.prints("The Go provider deletes the VSI").prints("This provider would keep the VSI");
    user.run("explain wroker-a").exits(1).explains("did you mean worker-a?");

    world.cloud.revoke_api_key(world.cloud.api_key()).unwrap();
    user.run("explain worker-a").exits(0).prints("IBM Cloud could not be asked").prints("worker-a.corp.example");
    user.has_changed_nothing();
    assert_eq!(world.cloud.count(Route::ConsoleToken), 0);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn what_our_controller_stored_is_explained_until_the_lease_shows_a_swap_back() {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.console = Console::Forbidden);
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(Duration::from_mins(16)));
    world.add_machine("a").await;
    let mut controller = world.start(&["--poll-interval=1s", "--leader-elect", "--replacement=disabled"]);
    let sampled = world.machine_where("a", |machine| machine.record().unwrap().console.is_some()).await;
    controller.signal("TERM");
    controller.exit().await;

    let user = User::new(&world, "reader");
    let explained = user.report("explain a");
    assert_eq!(explained["managedBy"], "controller");
    assert_eq!(explained["verdict"], Verdict::ReplacementDisabled.to_string());
    assert_eq!(explained["evidence"][0]["consoleDenied"], true);
    user.run("explain a").prints(&sampled.record().unwrap().console.unwrap().summary);
    assert_eq!(user.confirms("console-role"), Some(true));
    user.run("plan").exits(0).prints("was refused a serial console");

    let leases =
        kube::Api::<k8s_openapi::api::coordination::v1::Lease>::namespaced(world.api.client.clone(), NAMESPACE);
    let mut lease = leases.list(&Default::default()).await.unwrap().items.remove(0);
    lease.spec.as_mut().unwrap().renew_time = serde_json::from_value(json!("2999-01-01T00:00:00.000000Z")).unwrap();
    let as_go = PostParams { field_manager: Some("machine-controller-manager".into()), ..PostParams::default() };
    leases.replace(lease.metadata.name.as_ref().unwrap(), &as_go, &lease).await.unwrap();
    assert_eq!(user.report("explain a")["managedBy"], "go-provider");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn plan_decides_as_the_controller_would_with_its_rights_and_lists_what_weakens_it() {
    let world = World::new().await;
    joined_elsewhere(&world, "fine").await;
    provisioned_by_go(&world, "waiting", Guest::NeverJoins, 16).await;
    unseen(&world);
    world.request_certificate("waiting").await;
    world.add_machine("young").await;
    world.api.create(MACHINE_SET, objects::machine_set("workers")).await;
    world.api.create(HEALTH_CHECK, json!({"metadata": {"name": "eager"}, "spec": {"selector": {}}})).await;
    let user = User::new(&world, "reader");
    let summary = || {
        let plan = user.report("plan");
        let pick = |list: &str, [a, b]: [&str; 2]| {
            plan[list].as_array().unwrap().iter().map(|item| json!([item[a], item[b]])).collect::<Value>()
        };
        (pick("steps", ["action", "name"]), pick("weaknesses", ["topic", "confirmed"]))
    };

    user.run("plan").exits(0).prints("1 unchanged").prints("MachineHealthCheck eager acts first");
    let weaknesses = json!([["csr-access", true], ["console-role", false], ["health-check", true]]);
    assert_eq!(summary(), (json!([["replace", "waiting"], ["create", "young"]]), weaknesses));

    world.grant_csrs().await;
    let weaknesses = json!([["console-role", false], ["health-check", true]]);
    assert_eq!(summary(), (json!([["keep", "waiting"], ["create", "young"]]), weaknesses));
    user.has_changed_nothing();
    assert_eq!(world.cloud.count(Route::ConsoleToken), 0);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn plan_names_a_set_that_the_autoscaler_would_shrink_too_soon() {
    let world = World::apart(&[]).await;
    world.api.create(MACHINE_SET, objects::autoscaled_set("workers")).await;
    let confirmed = |user: &str| {
        let plan = User::new(&world, user).report("plan");
        let found = plan["weaknesses"].as_array().unwrap().iter().find(|found| found["topic"] == "autoscaler");
        found.and_then(|found| found["confirmed"].as_bool())
    };
    assert_eq!(["reader", "controller"].map(confirmed), [None, Some(false)]);

    world.add_autoscaler(json!({"maxNodeProvisionTime": "20m"})).await;
    assert_eq!(confirmed("reader"), Some(true));
    User::new(&world, "reader").run("plan").exits(0).prints("machineset/workers: The autoscaler acts first");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_user_who_may_not_read_secrets_is_told_what_is_missing_and_can_bring_a_key() {
    let world = World::new().await;
    provisioned_by_go(&world, "stuck", Guest::Stuck, 16).await;
    let mut user = User::without_secrets(&world).await;

    user.run("watch").exits(1).explains("IBMCLOUD_API_KEY is not set");
    user.run("orphans").exits(1).explains("IBMCLOUD_API_KEY is not set");
    user.run("plan").exits(1).prints("IBMCLOUD_API_KEY is not set").explains("incomplete");
    user.run("explain stuck").exits(0).prints("IBMCLOUD_API_KEY is not set");

    user.api_key = Some(world.cloud.api_key());
    user.run("orphans").exits(0).explains("using IBMCLOUD_API_KEY");
    user.run("plan").exits(1).prints("Whether the service account").prints("without the user data");
    user.run("explain stuck").exits(0).prints("is running now").prints("CSRs: this user may not list them");
    let mut watch = user.start("watch");
    watch.until_says(1, "machine/stuck EvidenceUnavailable");
    assert!(!watch.stop().explains("may not list CSRs").stdout.contains("WARNING"));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn orphans_tells_a_leak_from_a_node_a_new_vsi_and_a_replacement() {
    let world = World::new().await;
    for name in ["test-fine", "test-lost"] {
        joined_under_go(&world, name).await;
    }
    provisioned_by_go(&world, "test-replaced", Guest::Stuck, 16).await;
    world.api.patch(MACHINE, "test-replaced", json!({"spec": {"providerID": null}})).await;
    ["test-lost", "test-replaced"].iter().for_each(|name| world.cloud.change(name, Change::Vanish).unwrap());
    world.add_machine("test-new").await;
    for name in ["test-new", "test-replaced", "test-leaked", "test-by-hand"] {
        world.cloud.add_instance(ExistingInstance::new(name)).unwrap();
    }
    world.add_node("test-by-hand", json!({})).await;
    let user = User::new(&world, "reader");

    user.run("orphans").exits(0).prints("In use: it is Node test-by-hand");
    let found = user.report("orphans");
    let names =
        |list: &str| found[list].as_array().unwrap().iter().map(|item| item["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names("orphans"), ["test-by-hand", "test-leaked"]);
    assert_eq!(names("gone"), ["test-lost"]);
    user.has_changed_nothing();

    let damaged = json!({"metadata": {"annotations": {"ibmcloud-provider/record": "{"}}});
    world.api.patch(MACHINE, "test-new", damaged).await;
    assert_eq!(user.run("orphans").exits(1).explains("nothing is judged").stdout, "");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_go_providers_own_replacement_and_drain_are_followed_and_not_taken_for_ours() {
    let world = World::new().await;
    provisioned_by_go(&world, "a", Guest::Stuck, 16).await;
    let user = User::new(&world, "reader");
    let mut watch = user.start("watch --poll-interval 1s");
    watch.until_says(1, "This provider would delete VSI");

    let stage = |reason| json!([{"type": "MachineReplacement", "status": "True", "reason": reason, "lastTransitionTime": Utc::now()}]);
    world.api.patch(MACHINE, "a", json!({"spec": {"providerID": null}})).await;
    world.cloud.change("a", Change::Status("deleting".into())).unwrap();
    let status = json!({"addresses": null, "providerStatus": {"conditions": stage("MachineReplacementInProgress")}});
    world.api.patch_status(MACHINE, "a", status).await;
    watch.until_says(1, "The Go provider is replacing the VSI");
    user.run("explain a").exits(0).prints("The Go provider is replacing the VSI");

    world.cloud.change("a", Change::Vanish).unwrap();
    let successor = world.cloud.add_instance(ExistingInstance::new("a").guest(Guest::Stuck)).unwrap().id;
    world.api.patch(MACHINE, "a", json!({"spec": {"providerID": format!("ibm://account///test/{successor}")}})).await;
    let status = json!({"instanceId": successor, "conditions": stage("MachineReplacementCompleted")});
    world.api.patch_status(MACHINE, "a", json!({"providerStatus": status})).await;
    watch.until_says(1, &format!("for VSI {successor} to boot"));
    world.cloud.age("a", Duration::from_mins(16)).unwrap();
    watch.until_says(1, "machine/a ReplacementExhausted");
    println!("{}", watch.stop().exits(0).stdout);

    world.api.delete(MACHINE, "a").await;
    let drained = json!({
        "type": "Drained", "status": "False", "reason": "DrainError", "message": "a budget is in the way",
        "lastTransitionTime": Utc::now(),
    });
    world.api.patch_status(MACHINE, "a", json!({"conditions": [drained]})).await;
    user.run("explain a").exits(0).prints("a: it is being deleted\n  a budget is in the way");
    user.has_changed_nothing();
}

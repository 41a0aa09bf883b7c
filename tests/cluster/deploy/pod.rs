//! The watcher as `deploy/watch` runs it.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write as _;
use std::process::Command;

use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Change, Console, Guest, Scene};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{kubectl, monitored_world, rendered};
use crate::common::*;
use crate::inspecting::{User, provisioned_by_go};
use crate::support::*;

/// Gives a command a pod's view: the service account's files in their place, and a read-only root with one volume.
const AS_IN_A_POD: &str = "\
    mount -n -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io && \
    cp -r account /var/run/secrets/kubernetes.io/serviceaccount && \
    mount -n --bind volume volume && mount -n -o remount,bind,ro / && exec \"$@\"";
/// The mounts exist only for that command.
const UNSHARE: [&str; 6] = ["--map-root-user", "--mount", "sh", "-c", AS_IN_A_POD, "sh"];

/// The built binary with the Deployment's arguments, a token of its service account, and an empty volume.
struct Pod {
    process: Controller,
    _files: TempDir,
}

impl Pod {
    fn start(world: &World) -> Self {
        let spec = &rendered("watch", "Deployment")[0]["spec"]["template"]["spec"];
        let (container, files) = (&spec["containers"][0], TempDir::new().unwrap());
        let account = spec["serviceAccountName"].as_str().unwrap();
        let token = kubectl(world, &format!("-n vsictl-watch create token {account}"));
        let mut config = kube::config::Kubeconfig::read_from(world.kubeconfig("admin")).unwrap();
        config.auth_infos[0].auth_info.as_mut().unwrap().token = Some(token.trim().into());
        let cluster = config.clusters[0].cluster.clone().unwrap();
        ["account", "volume"].iter().for_each(|folder| fs::create_dir(files.path().join(folder)).unwrap());
        for (file, text) in [
            ("account/token", token.trim().into()),
            ("account/namespace", "vsictl-watch".into()),
            ("account/ca.crt", fs::read_to_string(cluster.certificate_authority.unwrap()).unwrap()),
            ("kubeconfig", serde_json::to_string(&config).unwrap()),
        ] {
            fs::write(files.path().join(file), text).unwrap();
        }

        let mut line = container["args"]
            .as_array()
            .unwrap()
            .iter()
            .fold(String::new(), |line, argument| line + argument.as_str().unwrap() + " ")
            + "--poll-interval=1s";
        line = line.replace(container["volumeMounts"][0]["mountPath"].as_str().unwrap(), "volume");
        for port in container["ports"].as_array().unwrap() {
            let everywhere = format!("=:{}", port["containerPort"]);
            assert!(line.contains(&everywhere), "{line} does not serve {port}");
            line = line.replace(&everywhere, "=127.0.0.1:0");
        }
        let (vsictl, arguments) = (env!("CARGO_BIN_EXE_vsictl"), words(&line, &world.cloud));
        let trial = Command::new("unshare").args(UNSHARE).arg("true").current_dir(&files).output();
        let process = if trial.is_ok_and(|trial| trial.status.success()) {
            let server = cluster.server.unwrap();
            world.start_program("unshare", |command| {
                command.args(UNSHARE).arg(vsictl).args(arguments).current_dir(&files);
                command.env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", "/nonexistent");
                // It must not take the place of the service account.
                command.env("KUBECONFIG", "/nonexistent");
                command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
                command.env("KUBERNETES_SERVICE_PORT", server.rsplit_once(':').unwrap().1)
            })
        } else {
            // Past the harness, which hides what a passing test prints.
            std::io::stderr()
                .write_all(b"unshare does not work here, so in-cluster configuration is not tested\n")
                .unwrap();
            world.start_program(vsictl, |command| {
                command.args(arguments).arg("--kubeconfig=kubeconfig").current_dir(&files)
            })
        };
        Self { process, _files: files }
    }

    /// Waits for the readiness probe to get this status, with `text` in its answer.
    async fn answers(&self, status: u16, text: &str) {
        let container = &rendered("watch", "Deployment")[0]["spec"]["template"]["spec"]["containers"][0];
        let path = |probe: &str| container[probe]["httpGet"]["path"].as_str().unwrap();
        let address = self.process.logs("serving probes address=").await;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        eventually(async || {
            let reply = client.get(format!("http://{address}{}", path("readinessProbe"))).send().await.unwrap();
            let (got, body) = (reply.status(), reply.text().await.unwrap());
            (got == status && body.contains(text)).then_some(()).ok_or(format!("it answers {got}: {body}"))
        })
        .await;
        assert_eq!(self.process.get("probes", path("livenessProbe")).await, "ok");
    }

    /// Returns its log.
    async fn stop(mut self) -> String {
        self.process.signal("TERM");
        assert!(self.process.exit().await.success());
        self.process.log()
    }
}

async fn deployed() -> World {
    let world = monitored_world().await;
    kubectl(&world, "apply --validate=strict -k watch");
    world
}

pub(super) async fn join_under_go(world: &World, name: &str) {
    let provider_id = world.machine(name).await.spec.provider_id;
    world.link(name, &world.add_node(name, json!({"spec": {"providerID": provider_id}})).await).await;
    world.api.patch_status(MACHINE, name, json!({"phase": "Running"})).await;
}

async fn events_on(world: &World, name: &str) -> Vec<Value> {
    world.api.list(EVENT).await.into_iter().filter(|event| event["involvedObject"]["name"] == name).collect()
}

/// Waits for an event whose message has `text`.
async fn event_saying(world: &World, name: &str, text: &str) -> Value {
    eventually(async || {
        let events = events_on(world, name).await;
        let found = events.iter().find(|event| event["message"].as_str().unwrap().contains(text));
        found.cloned().ok_or(format!("no {text:?} in {:#}", json!(events)))
    })
    .await
}

fn record_in(event: &Value) -> Value {
    serde_json::from_str(event["metadata"]["annotations"][annotation::RECORD].as_str().unwrap()).unwrap()
}

/// Each verb, resource and name that the roles of `deploy/watch` grant. No name means any.
fn granted() -> BTreeSet<[String; 3]> {
    let texts = |list: &Value| serde_json::from_value(list.clone()).unwrap_or(vec![String::new()]);
    let mut rights = BTreeSet::new();
    for role in [rendered("watch", "Role"), rendered("watch", "ClusterRole")].concat() {
        for rule in role["rules"].as_array().unwrap() {
            for (verb, resource) in pairs(texts(&rule["verbs"]), texts(&rule["resources"])) {
                rights.extend(
                    texts(&rule["resourceNames"]).into_iter().map(|name| [verb.clone(), resource.clone(), name]),
                );
            }
        }
    }
    rights
}

fn pairs(left: Vec<String>, right: Vec<String>) -> Vec<(String, String)> {
    left.iter().flat_map(|a| right.iter().map(move |b| (a.clone(), b.clone()))).collect()
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_pod_records_causes_with_the_least_rights_and_its_successor_resumes() {
    let world = deployed().await;
    let template = rendered("watch", "Deployment").remove(0)["spec"]["template"].take();
    let pod = objects::merged(template, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}}));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, pod.to_string()).unwrap();
    // Its namespace enforces the restricted profile.
    kubectl(&world, &format!("-n vsictl-watch create --dry-run=server -f {}", file.path().display()));

    world.cloud.configure(|settings| (settings.guests_reachable, settings.console) = (false, Console::Replay));
    provisioned_by_go(&world, "fine", Guest::Healthy, 600).await;
    join_under_go(&world, "fine").await;
    provisioned_by_go(&world, "stuck", Guest::Plays(Scene::TlsUnknownAuthority), 16).await;
    provisioned_by_go(&world, "waiting", Guest::NeverJoins, 11).await;
    let request = world.request_certificate("waiting").await;
    let pod = Pod::start(&world);
    pod.answers(200, "ok").await;

    let fault = event_saying(&world, "stuck", "is not signed by a CA that it trusts. Put the CA").await;
    assert_eq!((&fault["type"], &fault["source"]["component"]), (&json!("Warning"), &json!("vsictl-watch")));
    assert_eq!(record_in(&fault)["console"]["diagnosis"]["cause"], "tls-unknown-authority");
    world.event("waiting", "AwaitingCertificateApproval").await;
    world.event("waiting", "GoProviderWillReplace").await;
    world.event("stuck", "GoProviderWillReplace").await;
    let described = kubectl(&world, "describe machines.machine.openshift.io stuck");
    println!("{described}");
    assert!(described.contains("Put the CA") && described.contains("`oc vsi explain stuck -n openshift-machine-api`"));
    pod.stop().await;

    // Only the events still know what the console printed, and that a kubelet asked.
    world.cloud.configure(|settings| settings.console = Console::Silent);
    world.api.delete(CSR, name_of(&request)).await;
    let before = world.api.list(EVENT).await;
    let pod = Pod::start(&world);
    pod.process.shows(r#"ibmcloud_provider_boot_causes{cause="tls-unknown-authority"} 1"#).await;
    pod.process.logs("machine/waiting WARNING").await;
    join_under_go(&world, "waiting").await;
    let joined = world.event("waiting", "Joined").await;
    assert_eq!(joined["type"], "Normal");
    pod.stop().await;
    let new: Vec<_> = world.api.list(EVENT).await.into_iter().filter(|event| !before.contains(event)).collect();
    assert!(new.iter().all(|event| *event == joined || event["reason"] == "NodeNotLinked"), "{new:#?}");
    assert_eq!(events_on(&world, "fine").await, [] as [Value; 0]);

    let as_right = |request: Request| {
        let name = if request.verb == "get" { request.name } else { String::new() };
        [request.verb, request.resource, name]
    };
    let rights = |refused: bool| -> BTreeSet<_> {
        world.requests().into_iter().filter(|request| (request.code == 403) == refused).map(as_right).collect()
    };
    let granted = granted();
    eventually(async || (rights(false) == granted).then_some(()).ok_or(format!("it used {:#?}", rights(false)))).await;
    assert_eq!(rights(true), [["get", "secrets", "worker-user-data"].map(String::from)].into());
    assert!(world.writes().iter().all(|write| (&*write.verb, &*write.resource) == ("create", "events")));

    world.api.delete(SECRET, "ibmcloud-credentials").await;
    assert_eq!(User::new(&world, "reader").report("explain stuck")["diagnosis"]["cause"], "tls-unknown-authority");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn no_event_or_log_quotes_the_user_data_whether_or_not_the_pod_may_read_it() {
    let world = deployed().await;
    world.put_secret("worker-user-data", "userData", &marked_user_data()).await;
    world.cloud.configure(|settings| (settings.guests_reachable, settings.console) = (false, Console::Replay));
    let add_telling = async |talker: &str, stopped: &str| {
        provisioned_by_go(&world, talker, Guest::Stuck, 16).await;
        world.cloud.change(talker, telling_console()).unwrap();
        provisioned_by_go(&world, stopped, Guest::Stuck, 1).await;
        world.cloud.change(stopped, telling_status()).unwrap();
        event_saying(&world, stopped, "is stopped").await;
        event_saying(&world, talker, "refuses the connection").await
    };
    let pod = Pod::start(&world);
    world.cloud.configure(|settings| settings.console = Console::Silent);
    provisioned_by_go(&world, "mute", Guest::Stuck, 16).await;
    let mute = event_saying(&world, "mute", "no sign of boot. At the probe, port").await;
    assert_eq!(mute["reason"], "EvidenceUnavailable");
    event_saying(&world, "mute", "The console was silent").await;

    world.cloud.configure(|settings| settings.console = Console::Replay);
    let unquoted = add_telling("a", "b").await;
    assert_eq!(record_in(&unquoted)["console"]["diagnosis"]["lines"], json!([]));

    kubectl(&world, "apply --validate=strict -k user-data-reader");
    until("it reads the user data", async || {
        world.requests().iter().any(|request| request.name == "worker-user-data" && request.code == 200)
    })
    .await;
    let quoted = add_telling("c", "d").await;
    assert!(quoted["message"].as_str().unwrap().contains("connection refused [redacted]"), "{quoted:#}");
    // What was heard before the grant is still not redacted.
    world.request_certificate("a").await;
    event_saying(&world, "a", "The kubelet asked for a certificate").await;
    let log = pod.stop().await;
    assert!(log.contains("machine/a console: ") && log.contains("machine/b "), "{log}");
    assert_hidden([USER_DATA_MARKER, world.cloud.api_key()], &log);

    let events = world.api.list(EVENT).await;
    assert_hidden([USER_DATA_MARKER, world.cloud.api_key()], &json!(events).to_string());
    events.iter().for_each(|event| assert_is_text(event["message"].as_str().unwrap()));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_pod_that_cannot_see_keeps_running_and_says_why_it_is_not_ready() {
    let world = deployed().await;
    provisioned_by_go(&world, "fine", Guest::Healthy, 600).await;
    join_under_go(&world, "fine").await;
    world.api.delete(SECRET, "ibmcloud-credentials").await;
    kubectl(&world, "delete clusterrolebinding vsictl-watch");
    let pod = Pod::start(&world);
    pod.answers(503, "cannot watch nodes").await;

    kubectl(&world, "apply -k watch");
    pod.answers(503, "ibmcloud-credentials does not exist").await;
    pod.process.shows("ibmcloud_provider_watch_ready 0").await;

    world.put_secret("ibmcloud-credentials", "ibmcloud_api_key", world.cloud.api_key()).await;
    pod.answers(200, "ok").await;

    world.put_secret("ibmcloud-credentials", "ibmcloud_api_key", "revoked").await;
    pod.answers(503, "no VSI can be read").await;
    pod.process.shows("ibmcloud_provider_watch_unread_vsis 1").await;

    world.put_secret("ibmcloud-credentials", "ibmcloud_api_key", world.cloud.api_key()).await;
    pod.answers(200, "ok").await;
    assert_eq!(world.writes(), [], "the watcher's own trouble is no Machine's");
    assert!(pod.process.get("metrics", "/metrics").await.contains("time_to_join_seconds_count 0"));

    // An event that is refused is not lost.
    kubectl(&world, r#"patch role vsictl-watch --type json -p [{"op":"remove","path":"/rules/3"}]"#);
    world.cloud.change("fine", Change::Status("stopped".into())).unwrap();
    pod.process.logs("machine/fine: cannot record an event").await;
    kubectl(&world, "apply -k watch");
    assert_eq!(world.event("fine", "InstanceStopped").await["type"], "Warning");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn nothing_is_recorded_where_our_controller_is_in_charge() {
    let world = World::new().await;
    world.cloud.add_guest_rule(mock_ibmcloud::GuestRule::new(Guest::Stuck));
    world.add_machine("a").await;
    let _controller = world.start(&["--poll-interval=1s", "--leader-elect"]);
    world.event("a", "Create").await;
    let user = User::new(&world, "admin");
    let mut running = user.start("watch --events --poll-interval 1s");
    running.until_says(1, "machine/a Booting");
    world.request_certificate("a").await;
    running.until_says(1, "machine/a AwaitingCertificateApproval");
    running.stop().exits(0);
    assert!(world.api.list(EVENT).await.iter().all(|event| event["source"]["component"] != "vsictl-watch"));
}

#[test]
fn outside_a_pod_a_cluster_must_be_named() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsictl"));
    let output = command.args(["watch", "--events"]).env_clear().env("KUBECONFIG", "/nonexistent").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--kubeconfig"));
}

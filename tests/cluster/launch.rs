//! Starting and stopping the built binary.

use std::process::Command;

use ibmcloud_provider::machine::Phase;
use serde_json::{Value, json};

use crate::support::*;

fn run(arguments: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_machine-controller-manager"));
    let output = command.env_clear().args(["--health-addr=0", "--metrics-bind-address=0"]).args(arguments).output();
    let output = output.unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_bad_start_says_why_and_exits_as_go_does() {
    for (flag, status, text) in [
        ("-version", 0, env!("CARGO_PKG_VERSION")),
        ("-h", 0, "--leader-elect-lease-duration DURATION"),
        ("--no-such-flag", 2, "not defined: --no-such-flag"),
        ("--kubeconfig=/nonexistent/config", 1, "/nonexistent/config"),
    ] {
        let (code, output) = run(&[flag]);
        assert!(code == Some(status) && output.contains(text), "{flag}: {code:?} {output}");
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_operators_command_line_brings_a_machine_up_and_sigterm_frees_the_lease() {
    let world = World::new().await;
    let operators = "--logtostderr=true --v=3 --leader-elect=true --leader-elect-lease-duration=120s \
        --namespace=openshift-machine-api --feature-gates=AWSDedicatedHosts=false,MachineAPIMigration=false";
    // What its pod would supply: a network and a namespace of its own.
    let pod = "-health-addr 127.0.0.1:0 -metrics-bind-address 127.0.0.1:0 \
        -leader-elect-resource-namespace openshift-machine-api";
    let mut controller = world.start_with(|command| {
        let words = operators.split_whitespace().chain(pod.split_whitespace());
        command.args(words).arg(format!("-probe-ports={}", world.cloud.ssh_port()));
        command.env("KUBECONFIG", world.kubeconfig("controller"))
    });
    world.add_machine("a").await;
    world.join("a").await;
    assert_eq!(world.lease().await["leaseDurationSeconds"], 120);

    controller.signal("TERM");

    assert_eq!(controller.exit().await.code(), Some(0));
    assert_eq!(world.lease().await["holderIdentity"], "");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn probes_pass_and_sigterm_works_while_the_api_server_is_away() {
    let world = World::new().await;
    // It is held, so that no other server gets the port, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "x"}}],
        "clusters": [{"name": "x", "cluster": {"server": format!("http://{}", silent.local_addr().unwrap())}}],
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let start = |elect| world.start(&[&format!("--kubeconfig={}", kubeconfig.path().display()), elect]);
    for mut controller in ["--leader-elect=true", "--leader-elect=false"].map(start) {
        assert_eq!(controller.get("probes", "/healthz").await, "ok");
        assert_eq!(controller.get("probes", "/readyz").await, "ok");
        controller.signal("TERM");
        assert_eq!(controller.exit().await.code(), Some(0));
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_most_verbose_log_is_json_and_holds_no_secret() {
    let world = World::new().await;
    let mut controller = world.start(&["--v=10", "--log-format=json"]);
    world.add_machine("a").await;
    world.machine_in("a", Phase::Provisioned).await;
    controller.signal("INT");
    assert!(controller.exit().await.success());

    let log = controller.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["message"] == "managing Machines"));
    let stored = |secret: Value, key: &str| secret["data"][key].as_str().unwrap().to_string();
    let key = stored(world.api.get(SECRET, "ibmcloud-credentials").await.unwrap(), "ibmcloud_api_key");
    let user_data = stored(world.api.get(SECRET, "worker-user-data").await.unwrap(), "userData");
    for secret in [world.cloud.api_key(), &key, &user_data, "Bearer", "eyJ"] {
        assert!(!log.contains(secret), "{secret}");
    }
}

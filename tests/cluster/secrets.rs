//! No secret leaves the built controller, and none crosses from one namespace to another.

use std::time::Duration;

use ibmcloud_provider::machine::{ApiKeyError, Machine, Phase};
use kube::api::PostParams;
use kube::core::Request;
use mock_ibmcloud::{Guest, GuestRule, Route};
use serde_json::{Value, json};

use crate::common::*;
use crate::support::*;

/// Waits for the Machine to show `text`, and returns it as it is stored.
async fn showing(world: &World, name: &str, text: &str) -> String {
    json!(world.machine_where(name, |machine| json!(machine).to_string().contains(text)).await).to_string()
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_cloud_that_echoes_every_secret_gets_none_into_logs_status_events_metrics_or_evidence() {
    for format in ["--log-format=text", "--log-format=json"] {
        let world = World::new().await;
        let front = Front::start(&world.cloud).await;
        world.point_at(&front.url).await;
        world.put_secret("ibmcloud-credentials", "ibmcloud_api_key", API_KEY).await;
        world.put_secret("worker-user-data", "userData", &marked_user_data()).await;
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
        let start =
            || world.start(&["--v=10", format, "--replacement=disabled", "--console=off", "--poll-interval=1s"]);
        let mut shown = Vec::new();

        front.echo("POST /identity/token");
        let first = start();
        world.add_machine_with("a", objects::tagged("blue")).await;
        shown.extend([showing(&world, "a", "apikey=[redacted]").await, first.log()]);
        // It would believe the refusal for ten seconds.
        drop(first);

        front.echo("POST /v1/instances?");
        let controller = start();
        controller.logs("FailedCreate").await;
        shown.push(showing(&world, "a", "you sent [redacted]").await);

        front.echo("POST /v3/tags/attach");
        world.add_machine("b").await;
        shown.push(showing(&world, "a", "TaggingFailed").await);
        world.machine_in("b", Phase::Provisioned).await;

        front.echo(&format!("GET /v1/instances/{}/console", world.cloud.instance("a").unwrap().id));
        world.cloud.change("b", telling_console()).unwrap();
        for name in ["a", "b"] {
            world.api.patch(MACHINE, name, setting("console", "on")).await;
            world.cloud.age(name, Duration::from_mins(15)).unwrap();
        }
        shown.push(showing(&world, "a", "The console could not be seen").await);
        shown.push(showing(&world, "b", &format!(r#"{IGNITION_SOURCE}\\\": connection refused [redacted]"#)).await);

        world.cloud.change("b", telling_status()).unwrap();
        shown.push(showing(&world, "b", "is stopped").await);

        front.echo("DELETE /v1/instances/");
        world.api.delete(MACHINE, "a").await;
        shown.push(showing(&world, "a", "DeleteFailed").await);
        shown.push(controller.get("metrics", "/metrics").await);
        front.relent();
        world.gone(MACHINE, "a").await;
        world.event("a", "Delete").await;

        let evidence = world.connect("reader").evidence(Some(NAMESPACE)).await.unwrap();
        assert!(evidence.iter().any(|kept| kept.console.contains("Full config")), "{evidence:#?}");
        shown.extend([json!(evidence).to_string(), json!(world.api.list(EVENT).await).to_string(), controller.log()]);
        front.assert_fit_to_show(&shown.join("\n"));
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_cannot_use_the_secrets_of_another_namespace() {
    let world = World::apart(&[]).await;
    let create_next_door = async |group: &str, plural: &str, object: Value| {
        let request = Request::new(format!("{group}/namespaces/default/{plural}"));
        let request = request.create(&PostParams::default(), object.to_string().into()).unwrap();
        world.api.client.request_text(request).await.unwrap();
    };
    let using = |credentials: &Value, user_data: &Value| json!({"spec": {"providerSpec": {"value": {"credentialsSecret": credentials, "userDataSecret": user_data}}}});
    let data = json!({"ibmcloud_api_key": world.cloud.api_key(), "userData": marked_user_data()});
    let theirs = json!({"name": "theirs"});
    create_next_door("/api/v1", "secrets", json!({"metadata": theirs, "stringData": data})).await;
    let kind = json!({"apiVersion": MACHINE.api_version, "kind": MACHINE.kind});
    let owner = objects::merged(objects::merged(objects::machine("owner"), kind), using(&theirs, &theirs));
    create_next_door("/apis/machine.openshift.io/v1beta1", "machines", owner).await;
    let everywhere = format!("--kubeconfig={}", world.kubeconfig("admin").display());
    let _controller = world.start(&[&everywhere, "--namespace=", "--poll-interval=1s"]);
    // From here on its polls keep its Secret, its token and its look-ups in the controller's memory.
    until("the owner has its VSI", async || world.cloud.instance("owner").is_ok()).await;

    let references = [
        theirs.clone(),
        json!({"name": "theirs", "namespace": "default"}),
        json!({"name": "default/theirs"}),
        json!({"name": "../../default/secrets/theirs"}),
        json!({"name": "..%2F..%2Fdefault%2Fsecrets%2Ftheirs"}),
    ];
    let attempts = references.iter().flat_map(|theirs| [using(theirs, &json!({})), using(&json!({}), theirs)]);
    for (number, attempt) in attempts.enumerate() {
        let name = format!("borrower-{number}");
        world.add_machine_with(&name, attempt).await;
        let refused = |machine: &Machine| machine.waiting_for().is_some_and(|why| why.contains("theirs"));
        world.machine_where(&name, refused).await;
    }

    assert_eq!(world.cloud.count(Route::CreateInstance), 1);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_key_is_found_in_ibms_download_and_in_ccoctls_file_and_a_broken_one_is_not_shown() {
    let world = World::new().await;
    let key = world.cloud.api_key();
    let download = format!("{:#}", json!({"name": "ci", "apikey": key}));
    let controller = world.start(&["--v=10"]);
    for (name, entry, text) in [
        ("download", "ibmcloud_api_key", &*download),
        ("from-file", "apikey.json", &download),
        ("ccoctl", "ibm-credentials.env", &format!("IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY={key}")),
        ("cut", "apikey.json", &format!(r#"{{"apikey": "{key}"#)),
    ] {
        world.put_secret(name, entry, text).await;
        let spec = json!({"providerSpec": {"value": {"credentialsSecret": {"name": name}}}});
        world.add_machine_with(name, json!({"spec": spec})).await;
    }

    for name in ["download", "from-file", "ccoctl"] {
        world.machine_in(name, Phase::Provisioned).await;
    }
    let data = ["apikey.json", "openshift-machine-api/cut", &ApiKeyError::BrokenJson { line: 1 }.to_string()];
    let refused = |machine: &Machine| machine.waiting_for().is_some_and(|why| data.iter().all(|it| carries(why, it)));
    let cut = json!(world.machine_where("cut", refused).await).to_string();
    assert!(![cut, controller.log(), json!(world.api.list(EVENT).await).to_string()].concat().contains(key));
}

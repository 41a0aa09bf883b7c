//! Evidence Secrets as the controller of commit c0fdb6c wrote them, and samples as its `vsictl watch` saved them.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Guest, Kind as Stock, Route};
use serde_json::{Value, json};

use crate::common::Shift;
use crate::inspecting::{User, provisioned_by_go};
use crate::support::*;

const SAMPLED: &str = include_str!("stored/c0fdb6c/secret-sampled.json");
const REFUSED: &str = include_str!("stored/c0fdb6c/secret-refused.json");
const STUCK: &str = include_str!("stored/c0fdb6c/stuck.sample.json");
const IGNITED: &str = include_str!("stored/c0fdb6c/ignited.sample.json");
const WRITTEN: &str = "2026-12-29T16:10:49Z";

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Creates a stored Secret, and returns the JSON of its evidence.
async fn restore_secret(world: &World, shift: &Shift, stored: &str) -> Value {
    let secret = parsed(&shift.apply(stored));
    let evidence = BASE64_STANDARD.decode(secret["data"]["evidence.json"].as_str().unwrap()).unwrap();
    let evidence = shift.apply(str::from_utf8(&evidence).unwrap());
    let changes = json!({
        "metadata": {"uid": null, "resourceVersion": null},
        "data": {"evidence.json": BASE64_STANDARD.encode(&evidence)},
    });
    world.api.create(SECRET, objects::merged(secret, changes)).await;
    parsed(&evidence)
}

/// Puts a stored sample where `watch` would have for this user, and returns the JSON of its evidence.
fn restore_sample(user: &User, stored: &str) -> Value {
    let sample = Shift::since(WRITTEN).apply(stored);
    let evidence = parsed(&sample)["evidence"].take();
    let name = evidence["instanceId"].as_str().unwrap().replace('_', "-");
    let dir = user.home.path().join(".local/state/vsictl/samples");
    fs::create_dir_all(&dir).unwrap();
    fs::write(dir.join(format!("{name}.sample.json")), sample).unwrap();
    evidence
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn evidence_secrets_are_read_whole_and_a_refused_console_confirms_the_missing_role() {
    let (world, shift) = (World::new().await, Shift::since(WRITTEN));
    let user = User::new(&world, "reader");
    assert_eq!(user.confirms("console-role"), Some(false));

    let sampled = restore_secret(&world, &shift, SAMPLED).await;
    assert_eq!(user.report("explain sampled")["evidence"], json!([sampled]));
    assert_eq!(user.confirms("console-role"), None);

    // This one is the later of the two.
    let refused = restore_secret(&world, &shift, REFUSED).await;
    assert_eq!(user.report("explain refused")["evidence"], json!([refused]));
    assert_eq!(user.confirms("console-role"), Some(true));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn explain_shows_the_sample_that_watch_saved_of_a_machine_that_is_gone() {
    let world = World::new().await;
    let user = User::new(&world, "reader");
    let evidence = restore_sample(&user, STUCK);

    assert_eq!(user.report("explain stuck")["evidence"], json!([evidence]));
    user.run("explain stuck").exits(0).prints("A start job is running");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn explain_takes_the_sign_of_boot_from_the_record_that_watch_saved_with_a_sample() {
    let world = World::new().await;
    provisioned_by_go(&world, "ignited", Guest::NeverJoins, 14).await;
    let (user, ignited) = (User::new(&world, "reader"), Verdict::IgnitedButNotJoined.to_string());
    assert_ne!(user.report("explain ignited --probe-ports none")["verdict"], ignited);

    // The API server and the cloud choose their own ids.
    let (uid, vsi) = (world.machine("ignited").await.metadata.uid.unwrap(), world.cloud.instance("ignited").unwrap());
    let sample = IGNITED
        .replace("70bb5236-5875-4dd1-9137-78501e595a2c", &uid)
        .replace("0717_48888cbd-52ec-4051-aadc-16fc4d7109ec", &vsi.id)
        .replace("r006-db590cff-be32-4d23-a5ca-bcdcdddb4732", &world.cloud.resource(Stock::Vpc, &vsi.vpc).unwrap().id);
    let evidence = restore_sample(&user, &sample);

    let explained = user.report("explain ignited --probe-ports none");
    assert_eq!((&explained["verdict"], &explained["evidence"]), (&json!(ignited), &json!([evidence])));
    assert_eq!(world.cloud.count(Route::ConsoleToken), 0);
}

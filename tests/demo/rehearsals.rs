//! The demo with the user's own manifests.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::{Demo, FLEET, column};

/// The example fleet with further lines in its set's metadata.
fn fleet_with(metadata: &str) -> String {
    FLEET.replacen("  name: demo-worker\n", &format!("  name: demo-worker\n  {metadata}\n"), 1)
}

fn quick_fleet() -> String {
    fleet_with("annotations: {ibmcloud-provider/boot-deadline: 2m}")
}

#[test]
fn the_users_endpoints_key_and_proxy_are_never_used() {
    let trap = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", trap.local_addr().unwrap());
    let endpoints = ["IAM", "VPC", "ResourceManager", "GlobalTagging"].map(|name| json!({"name": name, "url": url}));
    let infrastructure = json!({
        "apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": {"name": "cluster"},
        "status": {"platformStatus": {"ibmcloud": {"serviceEndpoints": endpoints}}},
    });
    let proxies = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &*url));
    // The mock would refuse this key.
    let others = [("NO_PROXY", ""), ("no_proxy", ""), ("IBMCLOUD_API_KEY", "the-real-key"), ("VSICTL_STATE", "state")];

    let manifests = format!("{}\n---\n{infrastructure}", quick_fleet());
    let demo = Demo::run_with(&[], Some(&manifests), &[proxies, others].concat()).succeeded();

    demo.says(&[
        "These Secrets have stand-ins: ibmcloud-credentials.",
        "no sign of boot by 2m",
        "created 5, deleted 2",
    ]);
    trap.set_nonblocking(true).unwrap();
    assert_eq!(trap.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_probe_goes_to_the_mocks_port_whatever_the_manifests_name() {
    // Each guest has another of this host's addresses.
    let trap = TcpListener::bind("0.0.0.0:0").unwrap();
    let ports = format!("ibmcloud-provider/probe-ports: '{}'", trap.local_addr().unwrap().port());
    let others = "ibmcloud-provider/boot-deadline: 2m, ibmcloud-provider/console: 'off'";
    let manifests = fleet_with(&format!("annotations: {{{ports}, {others}}}"))
        .replace("\n    metadata:\n", &format!("\n    metadata:\n      annotations: {{{ports}}}\n"));

    let demo = Demo::run_with(&[], Some(&manifests), &[]).succeeded();

    demo.says(&["it answered the probe", "created 5, deleted 2"]);
    trap.set_nonblocking(true).unwrap();
    assert_eq!(trap.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_mended_ca_is_tried_on_a_few_and_then_releases_the_rest() {
    let result = Demo::rehearse("wrong-ca", &quick_fleet().replace("replicas: 3", "replicas: 5"));
    assert_eq!(column(&result, "vsis"), json!([2, 2, 2, 2, 2]));
}

#[test]
fn the_first_set_with_replicas_is_rolled_and_halts_without_the_console_too() {
    let set = |name, replicas| {
        let annotations = "annotations: {ibmcloud-provider/boot-deadline: 2m, ibmcloud-provider/console: 'off'}";
        let set = fleet_with(annotations).split("---").next().unwrap().replace("replicas: 3", replicas);
        set.replace("demo-worker\n", &format!("{name}\n"))
    };
    let result =
        Demo::rehearse("bad-image", &[set("a", "replicas: 0"), set("b", "replicas: 2"), quick_fleet()].join("---\n"));

    assert_eq!(column(&result, "vsis"), json!([1, 1, 1, 1, 1, 2]));
    assert_eq!(column(&result, "gone"), json!([false, false, false, false, false, true]));
    let rollout = &result["rollout"];
    assert_eq!((&rollout["set"], &rollout["haltedBy"]), (&json!("b"), &result["machines"][5]["name"]));
    assert_eq!(["machinesWithBadImage", "oldVsisDeleted", "mostVsis"].map(|count| &rollout[count]), [1, 0, 6]);
}

#[test]
fn a_bad_image_needs_a_set_that_can_be_rolled() {
    for (manifests, cause) in [
        (FLEET.replace("replicas: 3", "replicas: 0"), "hold none with replicas above 0"),
        (fleet_with("annotations: {ibmcloud-provider/hold-until: '2999-01-01T00:00:00Z'}"), "has a hold-until"),
        (FLEET.replace("demo-rhcos", "vsictl-demo-new-image"), "which bad-image needs for itself"),
    ] {
        let demo = Demo::run_with(&["--incident", "bad-image"], Some(&manifests), &[]);
        assert_eq!((demo.code, &*demo.stdout), (Some(1), ""));
        assert!(demo.stderr.contains(cause), "{}", demo.stderr);
    }
}

#[test]
fn a_set_exported_from_a_cluster_is_rehearsed_with_its_own_settings() {
    let annotations = "{ibmcloud-provider/boot-deadline: 2m, ibmcloud-provider/replacement: disabled}";
    let exported = fleet_with(&format!("uid: 6d1c0a52-7c1e-4b0a-9d55-0f6c3e1b2a90\n  annotations: {annotations}"));
    let result = Demo::rehearse("stuck-once", &exported);
    assert_eq!(column(&result, "spared"), json!([true, true, false]));
    assert_eq!(result["cloud"]["deleteCalls"], 0);
}

#[test]
fn resources_may_be_given_by_their_crns() {
    let crn = |kind| {
        format!(
            "crn:v1:bluemix:public:is:us-south:a/1f::{kind}:r006-5b1c7e0a-3d42-4f6b-8a19-c0de0000000{}",
            str::len(kind)
        )
    };
    let manifests = quick_fleet().replace("demo-vpc", &crn("vpc")).replace("demo-rhcos", &crn("image"));
    assert_eq!(column(&Demo::rehearse("stuck-once", &manifests), "vsis"), json!([2, 2, 1]));
}

#[test]
fn a_fleet_smaller_than_the_incident_with_a_long_deadline_keeps_every_promise() {
    let manifests =
        fleet_with("annotations: {ibmcloud-provider/boot-deadline: 24h}").replace("replicas: 3", "replicas: 1");
    assert_eq!(column(&Demo::rehearse("stuck-deleting", &manifests), "gone"), json!([true, false]));
}

#[test]
fn a_set_of_none_creates_nothing() {
    let result = Demo::rehearse("stuck-once", &FLEET.replace("replicas: 3", "replicas: 0"));
    assert_eq!((&result["machines"], &result["cloud"]["created"]), (&json!([]), &json!(0)));
}

#[test]
fn a_fleet_that_cannot_come_up_fails_the_demo() {
    let manifests = quick_fleet().replace("replicas: 3", "replicas: 1").replace("3.2.0", "2.2.0");
    let demo = Demo::run_with(&[], Some(&manifests), &[]);
    assert_eq!(demo.code, Some(1), "{}", demo.stdout);
    demo.says(&["BROKEN Each stuck VSI is replaced once", "VSIs created 0"]);
    assert!(demo.stderr.contains("not every promise was kept: outcome"), "{}", demo.stderr);
}

#[test]
fn manifests_that_cannot_be_rehearsed_are_refused_with_the_cause() {
    for (manifests, cause) in [
        (FLEET.replace("demo-vpc", "<vpc>"), "own.yaml:"),
        (FLEET.replace("replicas: 3", "replicas: 501"), "501 Machines"),
        (fleet_with("annotations: {ibmcloud-provider/boot-deadline: 200h}"), "more than a week"),
    ] {
        let demo = Demo::run_with(&[], Some(&manifests), &[]);
        assert_eq!((demo.code, &*demo.stdout), (Some(1), ""));
        assert!(demo.stderr.contains(cause), "{}", demo.stderr);
    }
}

//! The signs of boot, and what is answered when they cannot be had.

use std::time::Duration;

use futures::future::try_join_all;
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError};
use ibmcloud_provider::machine::{Machine, NodeRef};
use machine_api_provider_ibmcloud::cluster::{Cluster, Nodes};
use serde_json::{Value, json};

use crate::support::*;

fn watch(world: &World) -> Nodes {
    Nodes::start(&world.connect("controller"), world.clock.clone(), |_| {})
}

/// Asks about Machine `a`, whose VSI is `0717_a` at 10.0.0.4 and whose `nodeRef` is `linked`.
async fn ask(nodes: &Nodes, fresh: bool) -> Result<GuestEvidence, HostError> {
    let mut machine = Machine::new(NAMESPACE, "a", objects::CLUSTER, Value::Null);
    machine.status.node_ref = Some(NodeRef::new("linked"));
    nodes.guest_evidence(&GuestQuery::new(&machine, &["0717_a"], "10.0.0.4".parse().ok(), fresh)).await
}

fn names(seen: &GuestEvidence) -> Vec<&str> {
    seen.nodes.iter().map(|node| node.name.as_str()).collect()
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_first_answer_has_every_node_and_csr_that_may_be_the_guests() {
    let world = World::new().await;
    world.grant_csrs().await;
    for name in ["a.example.com", "ab", "linked"] {
        world.add_node(name, json!({})).await;
    }
    world.add_node("by-id", json!({"spec": {"providerID": "ibm://account///test/0717_a"}})).await;
    world.add_node("by-ip", json!({"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.4"}]}})).await;
    world.request_certificate("A.example.com").await;
    world.request_certificate("ab").await;
    world.request_certificate_as("system:node:a", "a").await;
    let nodes = watch(&world);

    let seen = ask(&nodes, false).await.unwrap();
    assert_eq!(names(&seen), ["a.example.com", "by-id", "by-ip", "linked"]);
    assert_eq!(seen.requests.iter().map(|request| &request.node).collect::<Vec<_>>(), ["A.example.com"]);
    assert!(!seen.requests_forbidden);
    assert_eq!(ask(&nodes, true).await.unwrap(), seen);

    let mut restored = Machine::new(NAMESPACE, "b", objects::CLUSTER, Value::Null);
    let sign = json!({"vsi": "0717_b", "source": "node", "node": "linked", "at": "2030-01-01T00:00:00Z"});
    let record = json!({"version": 1, "machine": restored.key().to_string(), "boot": sign});
    restored.metadata.annotations.insert("ibmcloud-provider/record".into(), record.to_string());
    let seen = nodes.guest_evidence(&GuestQuery::new(&restored, &[], None, false)).await.unwrap();
    assert_eq!(names(&seen), ["linked"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn access_to_csrs_takes_effect_without_a_restart() {
    let world = World::new().await;
    world.request_certificate("a").await;
    let nodes = watch(&world);
    for fresh in [false, true] {
        let seen = ask(&nodes, fresh).await.unwrap();
        assert!(seen.requests_forbidden && seen.requests.is_empty());
    }

    world.grant_csrs().await;
    assert_eq!(ask(&nodes, true).await.unwrap().requests.len(), 1);
    world.clock.jump(Duration::from_secs(30));
    until("the watch has the CSR", async || ask(&nodes, false).await.unwrap().requests.len() == 1).await;
    assert!(!nodes.requests_forbidden());
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_broken_watch_is_an_error_and_then_catches_up() {
    let world = World::new().await;
    world.add_node("linked", json!({})).await;
    let relay = world.relay().await;
    let cluster = Cluster::connect(Some(relay.kubeconfig.path()), None).unwrap();
    let nodes = Nodes::start(&cluster, world.clock.clone(), |_| {});
    assert_eq!(names(&ask(&nodes, false).await.unwrap()), ["linked"]);

    relay.cut();
    until("the cache is distrusted", async || ask(&nodes, false).await.is_err()).await;
    assert!(ask(&nodes, true).await.is_err());
    assert!(nodes.drain("linked").await.is_err());
    world.api.delete(NODE, "linked").await;
    world.add_node("a", json!({})).await;

    relay.mend();
    until("the cache has caught up", async || ask(&nodes, false).await.is_ok_and(|seen| names(&seen) == ["a"])).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_thousand_fresh_queries_share_a_listing_that_began_after_they_were_made() {
    let world = World::new().await;
    let nodes = watch(&world);
    nodes.synced().await;
    assert_eq!(ask(&nodes, true).await.unwrap().nodes, []);
    world.add_node("a", json!({})).await;
    world.forget_requests();

    let answers = try_join_all((0..1000).map(|_| ask(&nodes, true))).await.unwrap();

    assert!(answers.iter().all(|seen| names(seen) == ["a"]));
    let listings = world.requests().iter().filter(|request| request.resource == "nodes").count();
    assert!((1..=2).contains(&listings), "{listings} listings");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_fresh_query_in_a_large_cluster_sees_the_last_change_without_listing_whole_nodes() {
    let world = World::new().await;
    for index in 0..101 {
        world.add_node(&format!("other-{index}"), json!({})).await;
    }
    let nodes = watch(&world);
    nodes.synced().await;
    world.add_node("a", json!({})).await;
    // The cluster's version moves on, though no Node changes.
    world.put_secret("unrelated", "key", "value").await;
    world.forget_requests();

    assert_eq!(names(&ask(&nodes, true).await.unwrap()), ["a"]);

    let pages = world.requests().iter().filter(|request| request.resource == "nodes" && request.verb == "list").count();
    assert_eq!(pages, 1, "whole Nodes take three");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_node_that_has_taken_the_name_of_the_one_to_delete_is_kept() {
    let world = World::new().await;
    let nodes = watch(&world);
    world.add_node("a", json!({})).await;
    let old = ask(&nodes, true).await.unwrap().nodes.remove(0);
    world.api.delete(NODE, "a").await;
    assert_eq!(nodes.delete_node(&old).await, Ok(()));

    world.add_node("a", json!({})).await;
    assert_eq!(nodes.delete_node(&old).await, Ok(()));
    assert!(world.api.get(NODE, "a").await.is_some());
}

//! Real Nodes and CSRs as signs of boot. The consoles are silent, so nothing else can save a VSI.

use std::time::Duration;

use ibmcloud_provider::machine::names::condition::NODE_JOINED;
use ibmcloud_provider::machine::{Machine, Note, Phase, Verdict};
use mock_ibmcloud::{Change, Console, ExistingInstance, Fault, Guest, GuestRule};
use serde_json::json;

use crate::support::*;

/// These stories are about CSRs and Nodes, so neither the probe nor the console shows anything.
const UNPROBED: &[&str] = &[BRISK[0], "--probe-ports=none"];

async fn world() -> World {
    let world = World::new().await;
    world.cloud.configure(|settings| (settings.console, settings.reuse_addresses) = (Console::Silent, true));
    world
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_kubelet_that_asks_under_its_fqdn_is_kept_and_node_domain_gives_the_approver_that_name() {
    let world = world().await;
    world.grant_csrs().await;
    let story = async {
        let vsi = world.provision("w1", json!({})).await;
        world.request_certificate("w1.dhcp.test").await;
        world.clock.jump(PAST_THE_DEADLINE);

        let both_names = ["w1.dhcp.test", "w1", "node-domain"];
        let machine = world.assert_kept("w1", Verdict::NodeNameMismatch, &both_names).await;
        assert!(!json!(machine.status.addresses).to_string().contains("dhcp"), "a CSR teaches no name");

        world.api.patch(MACHINE, "w1", setting("node-domain", "dhcp.test")).await;
        let machine = world.assert_kept("w1", Verdict::AwaitingCertificateApproval, &["w1.dhcp.test"]).await;
        let names = machine.status.addresses.iter().filter(|entry| entry.kind == "InternalDNS");
        assert_eq!(names.map(|entry| &entry.address).collect::<Vec<_>>(), ["w1", "w1.dhcp.test"]);

        let node = world.add_node("w1.dhcp.test", json!({"spec": {"providerID": machine.spec.provider_id}})).await;
        world.link("w1", &node).await;
        let machine = world.assert_kept("w1", Verdict::Joined, &["w1.dhcp.test"]).await;
        assert_eq!(machine.status.provider_status.instance_id, Some(vsi.id));
    };
    world.run(UNPROBED, story).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_csr_that_was_garbage_collected_keeps_its_vsi_after_a_restart() {
    let world = world().await;
    world.grant_csrs().await;
    let asking = async {
        world.provision("a", json!({})).await;
        let request = world.request_certificate("a").await;
        world.verdict("a", Verdict::AwaitingCertificateApproval, &[]).await;
        request
    };
    let request = world.run(UNPROBED, asking).await;

    world.api.delete(CSR, name_of(&request)).await;
    world.clock.jump(Duration::from_hours(1));

    let asked_at = request["metadata"]["creationTimestamp"].as_str().unwrap();
    world.run(UNPROBED, world.assert_kept("a", Verdict::AwaitingCertificateApproval, &[asked_at])).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_csr_that_is_older_than_the_vsi_or_not_the_bootstrappers_saves_nothing() {
    let world = world().await;
    world.grant_csrs().await;
    let story = async {
        world.provision("renewing", json!({})).await;
        world.request_certificate_as("system:node:renewing", "renewing").await;
        world.request_certificate("reborn").await;
        world.clock.jump(Duration::from_mins(1));
        world.provision("reborn", json!({})).await;

        world.clock.jump(PAST_THE_DEADLINE);

        tokio::join!(world.successor("reborn"), world.successor("renewing"));
    };
    world.run(UNPROBED, story).await;
    assert_eq!(world.deleted(), ["reborn", "renewing"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_csr_role_is_missed_in_the_verdict_and_takes_effect_without_a_restart() {
    let world = world().await;
    let message = |machine: &Machine| machine.message(NODE_JOINED).unwrap().to_owned();
    let finding = |machine: &Machine| machine.record().unwrap().replacement?.finding;
    let story = async {
        let mut before_the_grant = Vec::new();
        for (name, deadline) in [("unseen", "15m"), ("seen", "30m"), ("silent", "30m")] {
            world.provision(name, setting("boot-deadline", deadline)).await;
            world.judged(name).await;
            before_the_grant.push(message(&world.verdict(name, Verdict::Booting, &[]).await));
        }
        world.request_certificate("unseen").await;
        world.request_certificate("seen").await;
        // The finding is in the record only until there is a successor.
        world.cloud.inject(Fault::stay_deleting()).unwrap();
        world.clock.jump(PAST_THE_DEADLINE);
        let replacing = world.machine_where("unseen", |machine| finding(machine).is_some()).await;
        assert!(finding(&replacing).unwrap().notes.contains(&Note::CsrsForbidden), "{replacing:#?}");
        world.cloud.clear_faults();
        world.successor("unseen").await;
        let event = world.event("unseen", "Replacing").await["message"].as_str().unwrap().to_owned();

        world.grant_csrs().await;
        world.clock.jump(Duration::from_secs(30));

        world.verdict("seen", Verdict::AwaitingCertificateApproval, &[]).await;
        // What the grant takes out of a message is that note, in whatever words.
        let blind = &before_the_grant[2];
        let seeing = message(&world.machine_where("silent", |machine| message(machine) != *blind).await);
        let note = blind.strip_prefix(&seeing).unwrap();
        assert!(before_the_grant.iter().chain([&event]).all(|said| said.contains(note)), "{note}: {event}");
        world.clock.jump(PAST_THE_DEADLINE);
        world.successor("silent").await;
        world.assert_kept("seen", Verdict::AwaitingCertificateApproval, &[]).await;
    };
    world.run(UNPROBED, story).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_node_without_a_node_ref_keeps_its_vsi_from_the_first_pass_and_after_it_has_gone() {
    let world = world().await;
    world
        .run(UNPROBED, async {
            tokio::join!(world.provision("by-id", json!({})), world.provision("by-name", json!({})))
        })
        .await;
    let provider_id = world.machine("by-id").await.spec.provider_id;
    world.add_node("localhost", json!({"spec": {"providerID": provider_id}})).await;
    world.add_node("by-name", json!({})).await;
    world.clock.jump(PAST_THE_DEADLINE);

    for _ in ["with the Nodes", "without them"] {
        let story = async {
            for (name, node) in [("by-id", "localhost"), ("by-name", "by-name")] {
                let machine = world.assert_kept(name, Verdict::NodeNotLinked, &[node]).await;
                assert_eq!(machine.record().unwrap().boot.unwrap().node, node);
                assert_eq!((machine.status.phase, machine.status.node_ref), (Some(Phase::Provisioned), None));
                world.api.delete(NODE, node).await;
            }
        };
        world.run(UNPROBED, story).await;
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_stale_node_at_a_recycled_address_is_reported_and_is_neither_a_sign_nor_ours_to_remove() {
    let world = world().await;
    let former = world.cloud.add_instance(ExistingInstance::new("former")).unwrap();
    let stale = json!({
        "spec": {"providerID": format!("ibm://account///test/{}", former.id)},
        "status": {"addresses": [{"type": "InternalIP", "address": former.address}]},
    });
    let stale = world.add_node("former", stale).await;
    world.cloud.change("former", Change::Vanish).unwrap();
    let story = async {
        assert_eq!(world.provision("a", json!({})).await.address, former.address);
        world.clock.jump(PAST_THE_DEADLINE);
        assert_eq!(world.successor("a").await.address, former.address);
        let machine = world.verdict("a", Verdict::Booting, &["former", &former.id]).await;
        assert_eq!(machine.record().unwrap().boot, None);

        // Nodelink falls back on the address.
        world.link("a", &stale).await;
        let machine = world.verdict("a", Verdict::Joined, &["former", &former.id]).await;
        assert_eq!(machine.status.condition(NODE_JOINED).unwrap().severity, "Warning");
        world.api.delete(MACHINE, "a").await;
        world.gone(MACHINE, "a").await;
    };
    world.run(UNPROBED, story).await;
    assert_eq!(world.api.get(NODE, "former").await, Some(stale));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_node_that_registers_as_its_vsi_is_deleted_is_removed_and_does_not_count_for_the_successor() {
    let world = world().await;
    let story = async {
        let old = world.provision("a", json!({})).await;
        let provider_id = world.machine("a").await.spec.provider_id;
        world.cloud.inject(Fault::stay_deleting()).unwrap();
        world.cloud.age("a", PAST_THE_DEADLINE).unwrap();
        until("the delete is accepted", async || world.vsi_states() == ["deleting"]).await;

        // The successor looks older than the Node, as it does when the API server's clock is ahead of the cloud's.
        let rule = GuestRule::new(Guest::Stuck).aged(Duration::from_mins(1));
        world.cloud.add_guest_rule(rule);
        // The finalizer keeps the Node in sight, as a watch that lags would.
        let slow_to_go = json!({"finalizers": ["example.com/slow"]});
        world.add_node("a", json!({"metadata": slow_to_go, "spec": {"providerID": provider_id}})).await;
        world.cloud.clear_faults();

        let successor = world.successor("a").await;
        let node = async || world.api.get(NODE, "a").await.unwrap();
        until("the Node is being deleted", async || node().await["metadata"]["deletionTimestamp"].is_string()).await;
        world.judged("a").await;
        assert_eq!(world.machine("a").await.record().unwrap().boot, None);
        let machine = world.verdict("a", Verdict::Booting, &[&successor.id, &old.id]).await;
        assert_eq!(machine.record().unwrap().vsi.unwrap().id, successor.id);
    };
    world.run(UNPROBED, story).await;
}

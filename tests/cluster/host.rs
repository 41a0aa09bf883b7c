//! `ClusterHost` by itself: its writes, its wake-ups, and what it keeps.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::try_join_all;
use ibmcloud_provider::Clock as _;
use ibmcloud_provider::lifecycle::{Evidence, Host as _, HostError, Outcome, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey, Phase};
use machine_api_provider_ibmcloud::cluster::ClusterHost;
use secrecy::ExposeSecret as _;
use serde_json::json;

use crate::support::*;

struct Watched {
    host: ClusterHost,
    queue: Arc<WorkQueue>,
}

fn key(name: &str) -> MachineKey {
    MachineKey { namespace: NAMESPACE.into(), name: name.into() }
}

impl Watched {
    async fn start(world: &World, user: &str) -> Self {
        let (queue, clock) = (Arc::new(WorkQueue::new(world.clock.clone())), world.clock.clone());
        let host = ClusterHost::start(&world.connect(user), Some(NAMESPACE), clock, queue.clone(), Arc::new(()));
        host.check().await.unwrap();
        Self { host, queue }
    }

    fn machine(&self, name: &str) -> Machine {
        (*self.host.machine(&key(name)).unwrap().whole().unwrap()).clone()
    }

    /// Waits for `name` to be woken, and returns all that were woken until then.
    async fn woken_with(&self, name: &str) -> Vec<String> {
        let woken = RefCell::new(Vec::new());
        let pass = |key: MachineKey| {
            woken.borrow_mut().push(key.name);
            std::future::ready(Outcome::default())
        };
        until(&format!("{name} is woken"), async || {
            tokio::task::coop::unconstrained(self.queue.run(1, pass)).now_or_never();
            woken.borrow().iter().any(|woken| woken == name)
        })
        .await;
        woken.take()
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn our_own_writes_show_at_once_and_wake_nothing() {
    let world = World::new().await;
    world.add_machine("a").await;
    let watched = Watched::start(&world, "controller").await;
    watched.woken_with("a").await;

    for round in 0..20 {
        let (before, mut after) = (watched.machine("a"), watched.machine("a"));
        after.metadata.labels.insert("round".into(), round.to_string());
        let stored = watched.host.write_spec(&before, &after).await.unwrap();
        assert_eq!(watched.machine("a"), stored);
    }

    // One watch brings both, so every echo has arrived before this does.
    world.add_machine("b").await;
    assert_eq!(watched.woken_with("b").await, ["b"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_write_from_a_stale_copy_is_refused_even_if_it_changes_nothing() {
    let world = World::new().await;
    world.add_machine("a").await;
    let watched = Watched::start(&world, "controller").await;
    let (stale, mut after) = (watched.machine("a"), watched.machine("a"));
    after.status.phase = Some(Phase::Provisioning);

    world.api.patch(MACHINE, "a", json!({"metadata": {"labels": {"theirs": "yes"}}})).await;
    assert_eq!(watched.host.write_status(&stale, &after).await, Err(HostError::Conflict));
    assert_eq!(watched.host.write_status(&stale, &stale).await, Err(HostError::Conflict));
    assert_eq!(watched.host.write_spec(&stale, &stale).await, Err(HostError::Conflict));

    world.api.delete(MACHINE, "a").await;
    assert_eq!(watched.host.write_spec(&stale, &after).await, Err(HostError::Conflict));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_is_woken_by_its_node_its_csr_and_its_sets_settings() {
    let world = World::new().await;
    world.grant_csrs().await;
    let set = world.api.create(MACHINE_SET, objects::machine_set("workers")).await;
    world.add_machine("a").await;
    world.add_machine("b").await;
    world.add_machine_with("c", objects::owned_by(&set)).await;
    world.api.patch_status(MACHINE, "b", json!({"providerStatus": {"instanceId": "0717_b"}})).await;
    let watched = Watched::start(&world, "controller").await;
    watched.woken_with("c").await;

    world.request_certificate("A.example.com").await;
    assert_eq!(watched.woken_with("a").await, ["a"]);

    world.add_node("renamed", json!({"spec": {"providerID": "ibm://account///test/0717_b"}})).await;
    assert_eq!(watched.woken_with("b").await, ["b"]);

    let annotations = json!({"ibmcloud-provider/replacement": "disabled"});
    world.api.patch(MACHINE_SET, "workers", json!({"metadata": {"annotations": annotations}})).await;
    assert_eq!(watched.woken_with("c").await, ["c"]);
    assert_eq!(json!(watched.host.set_annotations(NAMESPACE, "workers").await.unwrap()), annotations);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn many_passes_share_one_read_of_a_secret_for_a_few_seconds() {
    let world = World::new().await;
    world.put_secret("token", "value", "old").await;
    let host = Watched::start(&world, "controller").await.host;
    let read = async |key| host.secret(NAMESPACE, "token", key).await.map(|value| value.expose_secret().to_string());

    assert_eq!(try_join_all((0..50).map(|_| read("value"))).await.unwrap(), ["old"; 50]);
    assert_eq!(world.requests().iter().filter(|request| request.name == "token").count(), 1);
    assert_eq!(read("other").await, Err(HostError::no_secret_key(NAMESPACE, "token", "other")));
    assert_eq!(host.secret(NAMESPACE, "none", "value").await.unwrap_err(), HostError::no_secret(NAMESPACE, "none"));
    let elsewhere = host.secret("default", "token", "value").await;
    assert!(matches!(elsewhere, Err(HostError::Unavailable(why)) if why.contains("forbidden")));

    world.put_secret("token", "value", "new").await;
    world.clock.jump(Duration::from_secs(10));
    assert_eq!(read("value").await.unwrap(), "new");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn without_an_infrastructure_there_are_no_endpoints_rather_than_ibms() {
    let world = World::new().await;
    let cluster = world.connect("controller");
    assert_eq!(cluster.endpoints().await.unwrap().vpc.as_ref(), Some(&world.cloud.endpoints().vpc));

    world.api.patch_status(INFRASTRUCTURE, "cluster", json!({"platformStatus": null})).await;
    assert!(matches!(cluster.endpoints().await, Err(HostError::Missing(why)) if why.contains("platformStatus")));

    world.api.delete(INFRASTRUCTURE, "cluster").await;
    assert!(matches!(cluster.endpoints().await, Err(HostError::Missing(why)) if why.contains("does not exist")));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn evidence_is_kept_for_a_week_and_up_to_the_cap() {
    let world = World::new().await;
    let host = Watched::start(&world, "controller").await.host;
    let (reader, began) = (world.connect("reader"), world.clock.now());
    let piece = |number: usize, console: &str| {
        let mut evidence = Evidence::default();
        (evidence.namespace, evidence.machine) = (NAMESPACE.into(), "a".into());
        (evidence.instance_id, evidence.console) = (format!("0717_{number}"), console.into());
        evidence.taken_at = began + Duration::from_secs(number as u64);
        evidence
    };
    for number in 0..Evidence::CAP + 2 {
        host.keep_evidence(&piece(number, "first")).await.unwrap();
    }
    host.keep_evidence(&piece(2, "second")).await.unwrap();
    let kept = async || reader.evidence(Some(NAMESPACE)).await.unwrap();

    let story = async {
        until("the oldest are pruned", async || kept().await.len() == Evidence::CAP).await;
        assert_eq!(kept().await[..2], [piece(2, "second"), piece(3, "first")]);
        world.clock.jump(Duration::from_hours(7 * 24));
        until("all have expired", async || {
            world.clock.jump(Duration::from_hours(1));
            kept().await.is_empty()
        })
        .await;
    };
    tokio::select! {
        () = story => {}
        never = host.prune_evidence_forever() => match never {},
    }
    assert_eq!(world.api.list(SECRET).await.len(), 2, "the credentials and the user data stay");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_reader_sees_machines_but_not_the_events_of_a_namesake_set_and_writes_nothing() {
    let world = World::new().await;
    let names: Vec<_> = (100..160).map(|number| format!("m{number}")).collect();
    for name in &names {
        world.add_machine(name).await;
    }
    world.api.create(MACHINE_SET, objects::machine_set("m100")).await;
    let writer = Watched::start(&world, "controller").await.host;
    for reason in ["First", "Second"] {
        writer.record_set_event(&writer.machine_set(&key("m100")).unwrap(), "test", reason, "two\nlines");
    }
    writer.flush_events().await;
    world.forget_requests();

    let (watched, reader) = (Watched::start(&world, "reader").await, world.connect("reader"));
    let listed = reader.machines(None).await.unwrap();
    assert_eq!(listed.iter().map(|machine| machine.known().name()).collect::<Vec<_>>(), names);
    assert_eq!(watched.host.machines().await.unwrap().len(), names.len());
    assert_eq!(reader.machine(&key("m100")).await.unwrap(), Some(watched.machine("m100")));
    assert_eq!(reader.machine(&key("none")).await.unwrap(), None);
    assert_eq!(reader.machine_events(NAMESPACE, Some("m100")).await.unwrap(), [], "those are the events of a set");
    let events = world.api.list(EVENT).await;
    let told: Vec<_> = events.iter().map(|event| json!([event["reason"], event["message"]])).collect();
    assert_eq!(told, [json!(["First", "two lines"]), json!(["Second", "two lines"])]);
    assert_eq!(world.writes(), []);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn an_unreadable_machine_stops_no_other_and_is_not_listed_as_absent() {
    let world = World::new().await;
    // The API server takes this for a time.
    world.add_machine_with("a", json!({"status": {"lastUpdated": "2026-01-01T00:00:00,5Z"}})).await;
    world.add_machine("b").await;

    let watched = Watched::start(&world, "controller").await;
    watched.woken_with("b").await;
    let listed = world.connect("reader").machines(None).await.unwrap();
    assert_eq!(listed.iter().map(|machine| machine.unreadable().is_some()).collect::<Vec<_>>(), [true, false]);

    world.api.patch_status(MACHINE, "a", json!({"lastUpdated": null})).await;
    watched.woken_with("a").await;
}

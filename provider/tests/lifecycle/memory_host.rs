//! What `MemoryHost` keeps for a library user.

use ibmcloud_provider::lifecycle::{Evidence, Host as _};

use crate::world::*;

#[tokio::test]
async fn evidence_is_kept_once_for_each_vsi_for_seven_days() {
    let world = World::new();
    let keep = async |id: &str| {
        let mut evidence = Evidence::default();
        (evidence.instance_id, evidence.taken_at) = (id.into(), world.now());
        world.host.keep_evidence(&evidence).await.unwrap();
        world.host.memory.evidence().into_iter().map(|kept| kept.instance_id).collect::<Vec<_>>()
    };

    keep("a").await;
    keep("b").await;
    assert_eq!(keep("a").await, ["b", "a"]);
    world.skip(minutes(7 * 24 * 60));
    assert_eq!(keep("c").await, ["c"]);
}

#[tokio::test]
async fn each_machine_has_its_own_events() {
    let mut world = World::joined().await;
    world.add("b");
    world.pass("b").await;

    assert_eq!(world.event_reasons("b"), ["Create"]);
}

//! Whose a VSI or a Node is, and so what may be replaced, drained or deleted.

use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::{Hook, Verdict};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, Network, Route};
use serde_json::json;

use crate::takeover::{ID, provider_id};
use crate::world::*;

/// Who first saw the Machine.
#[derive(Debug, Clone, Copy)]
enum Born {
    Here,
    UnderGo,
    /// Here, with a providerID in its manifest.
    WithId,
}

/// A Machine that has had no pass, and a stuck VSI of its name that is a minute older or newer.
async fn namesakes(born: Born, older: bool) -> World {
    let mut world = World::new();
    let start = world.now();
    world.skip(minutes(1));
    match born {
        Born::Here => world.add("a"),
        Born::UnderGo => world.add_from_go(None, json!({"phase": "Provisioning"})),
        Born::WithId => world.add_with("a", |machine| machine.spec.provider_id = provider_id(ID)),
    }
    world.skip(minutes(1));
    let vsi = ExistingInstance::new("a").id(ID).guest(Guest::Stuck);
    world.cloud.add_instance(vsi.created_at(if older { start } else { world.now() })).unwrap();
    world
}

fn drained(world: &World) -> Vec<String> {
    world.host.script.lock().drained.clone()
}

#[tokio::test]
async fn a_namesake_is_replaced_only_if_a_provider_can_have_made_it_for_this_machine() {
    for (born, older, replaced) in [
        (Born::Here, false, false),
        (Born::UnderGo, true, false),
        (Born::UnderGo, false, true),
        (Born::WithId, true, false),
        (Born::WithId, false, true),
    ] {
        let mut world = namesakes(born, older).await;
        world.advance(minutes(17)).await;

        match replaced {
            true => world.assert_replaced_and_joined("a"),
            false => {
                world.assert_kept("a", Verdict::ReplacementDisabled);
                assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
            }
        }
    }
}

#[tokio::test]
async fn a_namesake_that_was_never_recorded_goes_with_the_machine_unless_it_is_known_to_be_a_strangers() {
    for (born, older, left) in [(Born::Here, true, 1), (Born::Here, false, 0), (Born::UnderGo, true, 0)] {
        let mut world = namesakes(born, older).await;
        world.cloud.inject(Fault::status(Route::ListInstances, 500)).unwrap();
        world.pass("a").await;
        world.delete("a");
        world.advance(minutes(1)).await;
        assert!(world.exists("a"), "{born:?} goes while the cloud cannot be asked");

        world.cloud.clear_faults();
        world.advance(minutes(1)).await;
        assert_eq!((world.exists("a"), world.cloud.instances().len()), (false, left), "{born:?}, older: {older}");
    }
}

#[tokio::test]
async fn a_namesake_on_its_way_out_holds_a_deleted_machine_only_if_that_asked_for_it() {
    for asked in [false, true] {
        let mut world = World::new();
        world.cloud.configure(|settings| (settings.deletion, settings.list_lag) = (minutes(10), seconds(10)));
        if asked {
            world.cloud.inject(Fault::lose_reply(Route::CreateInstance)).unwrap();
            world.add("a");
            world.pass("a").await;
        } else {
            world.add_from_go(None, json!({"phase": "Provisioning"}));
            world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
        }
        world.cloud.change("a", Change::Delete).unwrap();
        world.skip(minutes(1));
        world.delete("a");
        world.advance(minutes(7)).await;

        assert_eq!(world.exists("a"), asked);
    }
}

#[tokio::test]
async fn a_go_providers_machine_without_an_id_goes_if_it_has_no_vpc_and_stays_if_its_key_is_missing() {
    for (field, value, stays) in [
        ("vpc", json!("no-such"), false),
        ("region", json!([1]), false),
        ("credentialsSecret", json!({"name": "no-such"}), true),
    ] {
        let mut world = World::new();
        world.add_from_go(None, json!({"phase": "Provisioning"}));
        world.edit_spec("a", field, value);
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_eq!(world.exists("a"), stays, "{field}");
    }
}

#[tokio::test]
async fn a_provider_id_that_leads_nowhere_does_not_hide_the_machines_vsi() {
    let mut world = World::new();
    world.add_from_go(provider_id("0717_gone"), json!({"phase": "Provisioning"}));
    world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!((world.exists("a"), world.cloud.instances().len()), (false, 0));
}

#[tokio::test]
async fn a_successor_that_was_never_recorded_is_looked_for_and_deleted() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(15)).await;
    world.skip(minutes(1));
    world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
    world.cloud.inject(Fault::status(Route::ListInstances, 403)).unwrap();
    world.delete("a");
    world.advance(minutes(1)).await;
    assert!(world.exists("a"));

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    assert_eq!((world.exists("a"), world.cloud.instances().len()), (false, 0));
}

#[tokio::test]
async fn a_provider_id_that_is_edited_does_not_hand_over_a_strangers_vsi() {
    let mut world = World::joined().await;
    world.cloud.add_instance(ExistingInstance::new("database").id(ID)).unwrap();
    world.edit("a", |machine| machine.spec.provider_id = provider_id(ID));
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!(world.cloud.instances().into_iter().map(|vsi| vsi.name).collect::<Vec<_>>(), ["database"]);
}

#[tokio::test]
async fn a_vsi_that_the_status_names_in_another_vpc_is_left_alone_and_keeps_its_machine() {
    let mut world = World::new();
    world.cloud.stock(Network::new("group", "other-vpc").subnet("other", "us-south-1")).unwrap();
    world.cloud.add_instance(ExistingInstance::new("a").id(ID).in_vpc("other-vpc")).unwrap();
    world.add_from_go(provider_id(ID), world.go_status(None));
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_error(&world.lookup_error("a"), ErrorKind::NeedsPerson, None, &[ID, "another VPC"]);
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);
}

#[tokio::test]
async fn while_the_cloud_is_away_a_node_is_drained_only_if_the_machines_vsi_is_known() {
    for known in [true, false] {
        let mut world = World::new();
        world.cloud.add_instance(ExistingInstance::new("a").id(ID)).unwrap();
        world.add_from_go(provider_id(ID), if known { world.go_status(None) } else { json!({}) });
        world.register("a", world.node("a", Some(ID)));
        world.link("a", "a");
        world.cloud.inject(Fault::status(Route::AnyVpc, 503)).unwrap();
        world.delete("a");
        world.advance(minutes(1)).await;
        assert_eq!(drained(&world).len(), usize::from(known));

        world.cloud.clear_faults();
        world.advance(minutes(1)).await;
        assert_eq!((world.exists("a"), drained(&world)), (false, vec!["a".into()]), "it is drained once");
    }
}

#[tokio::test]
async fn of_the_nodes_without_a_provider_id_only_the_linked_one_is_drained_and_deleted() {
    let mut world = World::new();
    world.add("a");
    for (name, id) in [("strangers", Some(ID)), ("other", None), ("a", None)] {
        world.register("a", world.node(name, id));
    }
    world.link("a", "a");
    world.pass("a").await;
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!((drained(&world), world.nodes("a")), (vec!["a".into()], vec!["strangers".into(), "other".into()]));
}

#[tokio::test]
async fn a_link_outlasts_the_sight_of_its_node_and_a_hook_holds_a_machine_that_has_none() {
    let mut world = World::with(|options| options.joining = Joining::Probe).and_first_guest(Guest::Stuck).await;
    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_drain.push(Hook::default()));
    world.delete("a");
    world.advance(minutes(1)).await;
    world.link("a", "elsewhere");
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_drain.clear());
    world.advance(minutes(1)).await;
    assert_eq!((world.exists("a"), drained(&world)), (false, vec!["elsewhere".into()]));
}

#[tokio::test]
async fn a_tag_that_an_adopted_vsi_had_already_is_never_removed() {
    let mut world = namesakes(Born::Here, true).await;
    world.cloud.change("a", Change::Tag("team:a".into())).unwrap();
    for tags in [json!([{"name": "team", "value": "a"}]), json!([])] {
        world.edit_spec("a", "tags", tags);
        world.advance(minutes(1)).await;
    }

    assert_eq!(Vec::from_iter(world.cloud.instance("a").unwrap().tags), ["team:a"]);
}

#[tokio::test]
async fn a_create_that_meets_a_namesake_or_loses_its_reply_finds_the_vsi_in_the_same_pass() {
    for namesake in [true, false] {
        let mut world = World::new();
        // This leaves a listing in the cache.
        world.add("b");
        world.pass("b").await;
        world.skip(seconds(1));
        match namesake {
            true => drop(world.cloud.add_instance(ExistingInstance::new("a")).unwrap()),
            false => drop(world.cloud.inject(Fault::lose_reply(Route::CreateInstance)).unwrap()),
        }
        world.add("a");
        world.pass("a").await;

        assert_eq!(world.machine("a").record().unwrap().vsi.unwrap().adopted, namesake);
    }
}

#[tokio::test]
async fn a_vsi_that_turns_up_after_a_refused_create_is_not_taken_for_its_answer() {
    let mut world = World::new();
    world.cloud.inject(Fault::status(Route::CreateInstance, 403)).unwrap();
    world.add("a");
    for _ in 0..2 {
        world.pass("a").await;
        assert_eq!(world.condition("a", "InstanceExists").unwrap().reason, "InstanceNotCreated");
    }
    world.cloud.add_instance(ExistingInstance::new("a").guest(Guest::Stuck)).unwrap();
    world.advance(minutes(17)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
}

#[tokio::test]
async fn a_successor_that_the_go_provider_made_is_not_called_adopted() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(15)).await;
    world.skip(minutes(1));
    let successor = world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
    world.advance(minutes(1)).await;

    let recorded = world.machine("a").record().unwrap().vsi.unwrap();
    assert_eq!((recorded.id, recorded.adopted), (successor.id, false));
}

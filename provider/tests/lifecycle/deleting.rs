//! From a deleted Machine to nothing left behind.

use ibmcloud_provider::lifecycle::Drain;
use ibmcloud_provider::machine::{Hook, Phase, Verdict};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, Route};
use serde_json::json;

use crate::world::*;

impl World {
    #[track_caller]
    fn assert_nothing_left(&self) {
        assert!(!self.exists("a"), "{}", self.waiting_for("a"));
        assert_eq!((self.cloud.instances().len(), self.nodes("a").len()), (0, 0));
    }
}

#[tokio::test]
async fn hooks_and_the_drain_each_hold_the_vsi_in_turn() {
    let mut world = World::joined().await;
    let hook: Hook = serde_json::from_value(json!({"name": "quorum", "owner": "etcd"})).unwrap();
    world.edit("a", |machine| {
        let hooks = &mut machine.spec.lifecycle_hooks;
        (hooks.pre_drain, hooks.pre_terminate) = (vec![hook.clone()], vec![hook.clone()]);
    });
    world.host.script.lock().drain = Some(Drain::Blocked("pod shop/db-0 is protected by a budget".into()));
    world.delete("a");
    world.advance(minutes(1)).await;
    assert_eq!(world.waiting_for("a"), "Drain operation currently blocked by: [{Name:quorum Owner:etcd}]");
    assert_eq!((world.phase("a"), world.host.script.lock().drained.len()), (Some(Phase::Deleting), 0));

    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_drain.clear());
    world.advance(minutes(1)).await;
    assert_eq!(world.wait_reason("a"), Reason::DrainFailed("pod shop/db-0 is protected by a budget".into()));
    world.assert_quiet_for(minutes(20)).await;

    world.host.script.lock().drain = None;
    world.advance(minutes(1)).await;
    assert_eq!(world.wait_reason("a"), Reason::PreTerminateHooks(vec![hook]));
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.clear());
    world.advance(seconds(5)).await;
    world.assert_nothing_left();
    let drain = ["DrainBlocked", "DrainProceeds", "DrainRequeued", "Deleted", "DrainSucceeded", "Delete"];
    assert_eq!(world.event_reasons("a")[2..], drain);
}

#[tokio::test]
async fn an_excluded_node_is_not_drained_and_its_pre_drain_hook_does_not_block() {
    let mut world = World::joined().await;
    world.edit("a", |machine| {
        machine.metadata.annotations.insert("machine.openshift.io/exclude-node-draining".into(), String::new());
        machine.spec.lifecycle_hooks.pre_drain.push(Hook::default());
    });
    world.delete("a");
    world.advance(seconds(5)).await;

    world.assert_nothing_left();
    assert!(world.host.script.lock().drained.is_empty());
    assert_eq!(world.event_reasons("a")[2..], ["DrainSkipped", "Delete"]);
}

#[tokio::test]
async fn a_vsi_that_will_not_go_keeps_its_machine_which_has_the_clouds_reason() {
    for (fault, cause) in [
        (Fault::error(Route::DeleteInstance, 403, "not_authorized", "No Editor role"), Some("No Editor role")),
        (Fault::delete_fails("internal_error", "The volume is stuck"), Some("The volume is stuck")),
        (Fault::stay_deleting(), None),
    ] {
        let mut world = World::joined().await;
        world.cloud.inject(fault).unwrap();
        world.delete("a");
        let assert_shown = |world: &World| {
            let wait = world.deletion_wait("a");
            let DeletionWait::Requested { since, failure, .. } = wait else { panic!("{wait:?}") };
            assert_eq!((since, failure.is_some()), (time("00:01:00"), cause.is_some()), "{failure:?}");
            assert_mentions(&failure.unwrap_or_default(), cause.as_slice());
        };
        for _ in 0..19 {
            world.advance(seconds(31)).await;
            assert_shown(&world);
            assert_ne!(world.condition("a", "InstanceDeleted").unwrap().reason, "DeletionOverdue");
        }
        world.advance(seconds(30)).await;
        assert_eq!(world.condition("a", "InstanceDeleted").unwrap().reason, "DeletionOverdue");
        assert_shown(&world);
        assert_eq!(world.cloud.count(Route::DeleteInstance) > 1, cause.is_some());
        assert!(world.event_reasons("a").len() < 10, "{:?}", world.event_reasons("a"));

        world.cloud.clear_faults();
        world.advance(seconds(45)).await;
        world.assert_nothing_left();
    }
}

#[tokio::test]
async fn an_old_vsi_that_will_not_go_makes_the_replacement_overdue_and_fails_nothing() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.cloud.inject(Fault::stay_deleting()).unwrap();
    world.advance(minutes(26)).await;
    assert_eq!((world.verdict("a"), world.phase("a")), (Some(Verdict::Replacing), Some(Phase::Provisioned)));
    assert_matches!(world.wait_reason("a"), Reason::Deleting { wait: DeletionWait::Requested { .. }, overdue: true });
    world.assert_quiet_for(minutes(5)).await;

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_delete_whose_reply_is_lost_is_read_again_and_not_reported() {
    let mut world = World::joined().await;
    world.cloud.inject(Fault::lose_reply(Route::DeleteInstance)).unwrap();
    world.delete("a");
    world.advance(seconds(5)).await;

    world.assert_nothing_left();
    assert_eq!(world.cloud.count(Route::DeleteInstance), 1);
    assert!(!world.event_reasons("a").contains(&"FailedDelete".into()));
}

#[tokio::test]
async fn a_vsi_that_is_not_listed_yet_when_its_machine_is_deleted_is_found_and_deleted() {
    let mut world = World::new();
    world.cloud.configure(|settings| settings.list_lag = minutes(4));
    world.cloud.inject(Fault::lose_reply(Route::CreateInstance)).unwrap();
    world.add("a");
    world.pass("a").await;
    world.restart().await.unwrap();
    world.delete("a");
    world.advance(minutes(3)).await;
    assert_matches!(world.deletion_wait("a"), DeletionWait::CreateUnanswered { .. });

    world.advance(seconds(90)).await;
    world.assert_nothing_left();
    assert_eq!(world.vsis("a").len(), 1);
}

#[tokio::test]
async fn a_machine_whose_create_was_refused_goes_at_once_and_one_without_an_answer_after_5_minutes() {
    for (status, kept_for) in [(403, None), (500, Some(minutes(5)))] {
        let mut world = World::new();
        world.cloud.inject(Fault::status(Route::CreateInstance, status)).unwrap();
        world.add("a");
        world.advance(minutes(1)).await;
        world.cloud.reset_calls();
        world.delete("a");
        if let Some(kept_for) = kept_for {
            world.advance(kept_for).await;
            assert!(world.exists("a"));
            world.advance(seconds(30)).await;
        }
        world.advance(seconds(0)).await;

        world.assert_nothing_left();
        assert!(world.cloud.count(Route::ListInstances) > 0, "the absence was confirmed");
    }
}

#[tokio::test]
async fn deletion_goes_by_id_wherever_the_spec_or_the_name_has_moved() {
    for spec in [json!({"region": "eu-de", "vpc": "another"}), json!("nonsense"), json!(null)] {
        let mut world = World::joined().await;
        world.cloud.change("a", Change::Rename("renamed".into())).unwrap();
        let namesake = world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
        world.edit("a", |machine| machine.spec.provider_spec.value = spec);
        world.advance(minutes(5)).await;
        assert_eq!(world.phase("a"), Some(Phase::Running));

        world.delete("a");
        world.advance(seconds(5)).await;
        assert!(!world.exists("a"));
        assert_eq!(world.cloud.instances().into_iter().map(|vsi| vsi.id).collect::<Vec<_>>(), [namesake.id]);
    }
}

#[tokio::test]
async fn a_machine_that_never_had_a_vsi_can_be_deleted_whatever_is_wrong_with_it() {
    for (field, value, kind, mention) in [
        ("vpc", json!("no-such"), ErrorKind::Missing, "no-such"),
        ("region", json!([1]), ErrorKind::FixSpec, "must be text"),
        ("credentialsSecret", json!({"name": "no-such"}), ErrorKind::Denied, "no-such"),
    ] {
        let mut world = World::new();
        world.add_with("a", |machine| machine.spec.provider_spec.value[field] = value);
        world.advance(minutes(1)).await;
        assert_matches!(
            world.wait_reason("a"),
            Reason::CreateFailed(error) | Reason::Unchecked(Doubt::Cloud(error))
                if error.kind == kind && error.message.contains(mention)
        );

        world.delete("a");
        world.advance(seconds(5)).await;
        world.assert_nothing_left();
    }
}

#[tokio::test]
async fn a_machine_that_has_a_vsi_stays_while_its_key_is_refused() {
    let mut world = World::joined().await;
    let api_key = world.cloud.api_key().to_owned();
    world.cloud.revoke_api_key(&api_key).unwrap();
    world.restart().await.unwrap();
    world.delete("a");
    world.advance(minutes(11)).await;
    assert_matches!(world.wait_reason("a"), Reason::Deleting { overdue: true, .. });
    assert_eq!(world.lookup_error("a").code.as_deref(), Some("BXNIM0415E"));

    world.cloud.add_api_key(&api_key);
    world.advance(seconds(35)).await;
    world.assert_nothing_left();
}

#[tokio::test]
async fn a_failed_machine_can_be_deleted() {
    let mut world = World::joined().await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(5)).await;
    assert_eq!(world.phase("a"), Some(Phase::Failed));

    world.delete("a");
    world.advance(seconds(1)).await;
    world.assert_nothing_left();
}

#[tokio::test]
async fn another_controllers_finalizer_is_left_on_the_machine() {
    let mut world = World::joined().await;
    world.edit("a", |machine| machine.metadata.finalizers.push("example.test/other".into()));
    world.delete("a");
    world.advance(seconds(5)).await;

    assert_eq!(world.machine("a").metadata.finalizers, ["example.test/other"]);
    world.assert_quiet_for(minutes(1)).await;
}

#[tokio::test]
async fn a_request_that_was_open_when_the_vsi_came_holds_its_machine_only_while_it_is_recent() {
    for (age, held) in [(1, true), (11, false)] {
        let mut world = World::new();
        world.cloud.inject(Fault::status(Route::CreateInstance, 500).times(1)).unwrap();
        world.add("a");
        world.advance(minutes(age)).await;
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_eq!((world.exists("a"), world.cloud.instances().len()), (held, 0), "after {age} minutes");
    }
}

#[tokio::test]
async fn time_in_which_the_provider_was_down_does_not_count_as_the_absence_of_a_vsi() {
    for earlier_creates in [0, 1] {
        let mut world = World::new();
        world.cloud.inject(Fault::status(Route::CreateInstance, 500).after(earlier_creates)).unwrap();
        world = world.and_first_guest(Guest::Stuck).await;
        world.advance(minutes(16)).await;
        world.skip(minutes(11));
        world.delete("a");
        world.advance(minutes(4)).await;

        assert_matches!(world.deletion_wait("a"), DeletionWait::CreateUnanswered { .. });
    }
}

#[tokio::test]
async fn a_404_for_the_delete_of_a_brand_new_vsi_is_doubted() {
    let mut world = World::with_first_guest(Guest::StaysPending).await;
    for route in [Route::DeleteInstance, Route::GetInstance] {
        world.cloud.inject(Fault::status(route, 404)).unwrap();
    }
    world.delete("a");
    world.advance(minutes(2)).await;
    assert_eq!((world.exists("a"), world.cloud.count(Route::DeleteInstance)), (true, 1));

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    world.assert_nothing_left();
}

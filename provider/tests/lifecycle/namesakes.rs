//! Whether a VSI that has the name of one that has gone is the Machine's.

use ibmcloud_provider::machine::Phase;
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, GuestRule, Route};

use crate::restoring::LOSSES;
use crate::world::*;

async fn assert_deletion_spares(mut world: World, vsi: String) {
    world.delete("a");
    world.advance(minutes(1)).await;
    assert_eq!((world.exists("a"), world.live_ids()), (false, vec![vsi]));
}

#[tokio::test]
async fn a_backup_from_before_a_replacement_adopts_the_successor_and_takes_it_along() {
    for (new_uid, deleted_at_once) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut world = World::stuck_for(minutes(1)).await;
        let backup = world.machine("a");
        world.advance(minutes(16)).await;
        world.assert_replaced_and_joined("a");
        world.guests_join = false;
        match new_uid {
            true => world.restore(backup).await,
            false => world.edit("a", |machine| *machine = backup),
        }
        if !deleted_at_once {
            world.advance(minutes(1)).await;
            world.link("a", "a");
            world.advance(seconds(1)).await;
            let vsi = world.machine("a").record().unwrap().vsi.unwrap();
            assert_eq!((world.phase("a"), vec![vsi.id], vsi.adopted), (Some(Phase::Running), world.live_ids(), true));
        }
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_eq!((world.exists("a"), world.live_ids(), world.nodes("a")), (false, vec![], vec![]));
        assert_eq!((world.vsis("a").len(), world.host.script.lock().drained.clone()), (2, vec!["a".into()]));
    }
}

#[tokio::test]
async fn a_backup_of_a_joined_machine_adopts_the_vsi_that_was_rebuilt_since() {
    let mut world = World::new();
    world.add_with("a", |machine| machine.metadata.uid = Some("first".into()));
    world.advance(minutes(1)).await;
    let backup = world.machine("a");
    world.delete("a");
    world.advance(minutes(1)).await;
    world.add("a");
    world.advance(minutes(1)).await;
    world.restore(backup).await;
    world.advance(minutes(1)).await;

    assert_eq!(world.phase("a"), Some(Phase::Running));
    assert_eq!(vec![world.machine("a").record().unwrap().vsi.unwrap().id], world.live_ids());
}

#[tokio::test]
async fn a_failure_to_look_for_the_successor_fails_no_machine() {
    let mut world = World::stuck_for(minutes(1)).await;
    let backup = world.machine("a");
    world.advance(minutes(16)).await;
    world.restore(backup).await;
    world.cloud.inject(Fault::error(Route::ListInstances, 403, "forbidden", "No listing for you")).unwrap();
    world.advance(minutes(1)).await;
    assert_error(&world.lookup_error("a"), ErrorKind::Denied, None, &["No listing for you"]);

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    assert_eq!(world.phase("a"), Some(Phase::Running));
}

#[tokio::test]
async fn a_namesake_is_no_successor_of_a_vsi_that_had_joined_or_was_missed_before_it_came() {
    for joined in [true, false] {
        let mut world = if joined { World::joined().await } else { World::stuck_for(minutes(1)).await };
        world.cloud.change("a", Change::Vanish).unwrap();
        world.advance(minutes(if joined { 0 } else { 3 })).await;
        let namesake = world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
        world.advance(minutes(5)).await;
        assert_eq!(world.phase("a"), Some(Phase::Failed));

        assert_deletion_spares(world, namesake.id).await;
    }
}

#[tokio::test]
async fn a_namesake_is_no_successor_of_a_vsi_that_someone_was_seen_to_delete() {
    let mut world = World::stuck_for(minutes(1)).await;
    world.cloud.change("a", Change::Status("deleting".into())).unwrap();
    world.advance(minutes(1)).await;
    world.cloud.change("a", Change::Vanish).unwrap();
    let namesake = world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
    world.advance(minutes(5)).await;
    assert_eq!(world.phase("a"), Some(Phase::Failed));

    assert_deletion_spares(world, namesake.id).await;
}

#[tokio::test]
async fn a_failed_machine_does_not_take_along_a_vsi_that_was_given_its_name_since() {
    let mut world = World::stuck_for(minutes(1)).await;
    let other = world.cloud.add_instance(ExistingInstance::new("other")).unwrap();
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(5)).await;
    assert_eq!(world.phase("a"), Some(Phase::Failed));
    world.cloud.change("other", Change::Rename("a".into())).unwrap();

    assert_deletion_spares(world, other.id).await;
}

#[tokio::test]
async fn a_machine_that_a_hook_holds_does_not_take_along_a_vsi_that_was_given_its_name_since() {
    let mut world = World::stuck_for(minutes(1)).await;
    let other = world.cloud.add_instance(ExistingInstance::new("other")).unwrap();
    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.push(Default::default()));
    world.cloud.change("a", Change::Vanish).unwrap();
    world.delete("a");
    world.advance(minutes(5)).await;
    world.cloud.change("other", Change::Rename("a".into())).unwrap();
    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.clear());
    world.advance(minutes(1)).await;

    assert_eq!((world.exists("a"), world.live_ids()), (false, vec![other.id]));
}

#[tokio::test]
async fn a_failed_machine_that_loses_its_record_takes_no_namesake_along() {
    for lose in LOSSES {
        let mut world = World::stuck_for(minutes(1)).await;
        world.cloud.change("a", Change::Vanish).unwrap();
        world.advance(minutes(3)).await;
        let namesake = world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
        world.edit("a", lose);
        world.advance(minutes(1)).await;

        assert_deletion_spares(world, namesake.id).await;
    }
}

#[tokio::test]
async fn a_backup_from_a_deletion_does_not_take_along_the_vsi_that_was_built_afterwards() {
    for had_a_vsi in [true, false] {
        let mut world = World::new();
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
        if !had_a_vsi {
            world.cloud.inject(Fault::status(Route::CreateInstance, 403)).unwrap();
        }
        world.add("a");
        world.advance(minutes(1)).await;
        world.cloud.clear_faults();
        world.delete("a");
        let backup = world.machine("a");
        world.advance(minutes(1)).await;
        let rebuilt = world.cloud.add_instance(ExistingInstance::new("a")).unwrap();
        world.host.memory.insert(backup);
        world.restart().await.unwrap();
        world.advance(minutes(1)).await;

        assert_eq!((world.exists("a"), world.live_ids()), (false, vec![rebuilt.id]));
    }
}

#[tokio::test]
async fn a_404_from_the_time_of_a_backup_does_not_hide_the_successor() {
    let mut world = World::stuck_for(minutes(1)).await;
    for route in [Route::GetInstance, Route::ListInstances] {
        world.cloud.inject(Fault::status(route, 404)).unwrap();
    }
    world.restart().await.unwrap();
    world.pass("a").await;
    let backup = world.machine("a");
    assert!(backup.record().unwrap().missing_since.is_some());
    world.cloud.clear_faults();
    world.advance(minutes(16)).await;
    world.restore(backup).await;
    world.advance(minutes(1)).await;

    assert_eq!(vec![world.machine("a").record().unwrap().vsi.unwrap().id], world.live_ids());
}

//! The real guard, between the model's statuses and a mock cloud that has moved on since.

use std::sync::Arc;

use ibmcloud_provider::SystemClock;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Change, ExistingInstance, Fault, Kind, MockCloud, Network, Reason, Route};

use super::cases::{rolling, set};
use super::lives::Stage;
use super::world::World;
use crate::manifests::Manifests;
use crate::standalone::guard::Findings;
use crate::standalone::rollout::Amount::Count;
use crate::standalone::{Guard, Scope, permitted};

/// A cloud in which the VSI of each Machine runs.
fn cloud_of(world: &World) -> MockCloud {
    let cloud = MockCloud::start().unwrap();
    cloud.configure(|settings| {
        settings.instant();
    });
    cloud.stock(Network::new("group", "network").subnet("subnet", "us-south-1").image("rhcos")).unwrap();
    for name in world.lives.keys() {
        cloud.add_instance(ExistingInstance::new(name).id(&format!("vsi-{name}"))).unwrap();
    }
    cloud
}

/// The plan is to delete `m0`. Returns whether the guard lets it, and the Machines that it wants read again.
async fn may_delete(world: &mut World, cloud: &MockCloud) -> (bool, Vec<String>) {
    let changes = world.plan(true).0;
    assert_eq!(Vec::from_iter(changes.iter().map(|it| (it.action.verb(), &*it.subject.key.name))), [("delete", "m0")]);
    let (mut fleet, vpc) = (world.fleet.clone(), cloud.resource(Kind::Vpc, "network").unwrap().id);
    for machine in fleet.machines.values_mut() {
        let record = Arc::make_mut(machine).metadata.annotations.get_mut(annotation::RECORD).unwrap();
        *record = record.replace(r#""vpc""#, &format!("{vpc:?}"));
    }
    let mut manifests = Manifests::default();
    manifests.endpoints = cloud.endpoints().by_name().into_iter().collect();
    assert!(manifests.endpoints.iam.is_some() && manifests.endpoints.vpc.is_some());
    let (connector, key) = (IbmCloud::new(Arc::new(SystemClock)).unwrap(), cloud.api_key().into());
    let (guard, mut found) =
        (Guard { connector: &connector, manifests: &manifests, api_key: Some(&key) }, Findings::default());

    guard.clear(&fleet, &changes, false, Scope::Additions, &mut found).await;

    let deletes = !permitted(changes, &found.cleared).is_empty();
    assert_eq!(found.failed_checks.is_empty(), deletes, "what is held back is said: {found:?}");
    (deletes, found.outdated.into_iter().map(|key| key.name).collect())
}

#[tokio::test]
async fn recovery_keeps_a_vsi_that_was_found_gone_and_is_listed_again() {
    let mut world = set(3);
    let cloud = cloud_of(&world);
    world.put("m0", Stage::Gone);
    assert!(!may_delete(&mut world, &cloud).await.0);

    cloud.change("m0", Change::Vanish).unwrap();
    cloud.inject(Fault::status(Route::ListInstances, 403)).unwrap();
    assert!(!may_delete(&mut world, &cloud).await.0);

    cloud.clear_faults();
    assert!(may_delete(&mut world, &cloud).await.0);
}

#[tokio::test]
async fn recovery_keeps_a_failed_vsi_that_a_person_has_stopped_since() {
    let mut world = set(3);
    let cloud = cloud_of(&world);
    world.put("m0", Stage::Unrestartable);
    cloud.change("m0", Change::Stop).unwrap();
    assert_eq!(may_delete(&mut world, &cloud).await, (false, vec!["m0".into()]));

    let reason = Reason::new("cannot_start_compute", "The host is lost.");
    cloud.change("m0", Change::StatusBecause("failed".into(), reason)).unwrap();
    assert!(may_delete(&mut world, &cloud).await.0);
}

#[tokio::test]
async fn a_rollout_deletes_nothing_while_a_kept_vsi_that_is_believed_to_run_does_not() {
    for mishap in [Change::Stop, Change::Vanish] {
        let mut world = rolling(3, Count(0), Count(1));
        let cloud = cloud_of(&world);
        assert!(may_delete(&mut world, &cloud).await.0);

        cloud.change("m2", mishap).unwrap();

        assert_eq!(may_delete(&mut world, &cloud).await, (false, vec!["m2".into()]));
    }
}

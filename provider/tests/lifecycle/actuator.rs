//! The actuator on its own, as a library user calls it.

use ibmcloud_provider::cloud::ErrorKind;
use ibmcloud_provider::{Actuator, Removal};
use mock_ibmcloud::{Change, Fault, Route};
use serde_json::json;

use crate::world::*;

async fn actuator(world: &World) -> Actuator {
    Actuator::new(world.engine.cloud(&world.host, NAMESPACE, &machine("a").spec.provider().spec).await.unwrap())
}

#[tokio::test]
async fn a_create_can_be_repeated_after_a_lost_reply() {
    let (world, mut machine) = (World::new(), machine("a"));
    let actuator = actuator(&world).await;
    world.cloud.inject(Fault::lose_reply(Route::CreateInstance).times(1)).unwrap();

    assert_eq!(actuator.create(&mut machine, None).await.unwrap_err().kind, ErrorKind::OutcomeUnknown);
    let vsi = actuator.create(&mut machine, None).await.unwrap();

    assert_eq!((world.vsis("a").len(), machine.status.provider_status.instance_id), (1, Some(vsi.id)));
}

#[tokio::test]
async fn an_update_copies_the_address_and_applies_tags_once() {
    let (world, mut machine) = (World::new(), machine("a"));
    let actuator = actuator(&world).await;
    actuator.create(&mut machine, None).await.unwrap();
    world.cloud.change("a", Change::Tag("theirs".into())).unwrap();
    world.skip(minutes(1)).await;

    for tags in [json!([{"name": "ours"}, {"name": "theirs"}]), json!([{"name": "new"}]), json!([{"name": "new"}])] {
        machine.spec.provider_spec.value["tags"] = tags;
        actuator.update(&mut machine).await.unwrap();
    }

    let vsi = world.cloud.instance("a").unwrap();
    assert_eq!(machine.status.internal_ip(), Some(&*vsi.address.to_string()));
    assert_eq!(
        (Vec::from_iter(vsi.tags), world.cloud.count(Route::AttachTags)),
        (vec!["new".into(), "theirs".into()], 2)
    );
}

#[tokio::test]
async fn a_renamed_vsi_is_deleted_by_id_and_is_not_created_again() {
    let (world, mut machine) = (World::new(), machine("a"));
    let actuator = actuator(&world).await;
    actuator.create(&mut machine, None).await.unwrap();
    world.cloud.change("a", Change::Rename("b".into())).unwrap();

    assert_eq!(actuator.delete(&machine).await, Ok(Removal::UnderWay));
    assert_eq!(actuator.delete(&machine).await, Ok(Removal::UnderWay));
    world.skip(minutes(1)).await;
    assert_eq!((actuator.delete(&machine).await, actuator.exists(&machine).await), (Ok(Removal::Gone), Ok(false)));
    assert_eq!(actuator.create(&mut machine, None).await.unwrap_err().kind, ErrorKind::Missing);
    assert_eq!((world.cloud.count(Route::CreateInstance), world.cloud.count(Route::DeleteInstance)), (1, 1));
}

#[tokio::test]
async fn an_error_is_never_taken_for_absence() {
    let (world, mut machine) = (World::new(), machine("a"));
    let actuator = actuator(&world).await;
    actuator.create(&mut machine, None).await.unwrap();
    world.cloud.inject(Fault::status(Route::AnyVpc, 404)).unwrap();

    assert!(actuator.exists(&machine).await.is_err());
    assert!(actuator.delete(&machine).await.is_err());
}

#[tokio::test]
async fn a_spec_that_ibm_would_refuse_is_refused_before_any_create() {
    let (world, mut machine) = (World::new(), machine("a"));
    let spec = &mut machine.spec.provider_spec.value;
    (spec["dedicatedHost"], spec["placementGroup"]) = (json!("host"), json!("spread"));

    let error = actuator(&world).await.create(&mut machine, None).await.unwrap_err();

    assert_eq!((error.kind, world.cloud.count(Route::CreateInstance)), (ErrorKind::FixSpec, 0));
    assert_mentions(&error.to_string(), &["placementGroup", "dedicatedHost"]);
}

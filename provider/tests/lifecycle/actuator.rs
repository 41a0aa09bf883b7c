//! The actuator on its own, as a library user calls it.

use ibmcloud_provider::{Actuator, Removal};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Route};
use serde_json::json;

use crate::takeover::ID;
use crate::world::*;

async fn actuator(world: &World) -> Actuator {
    Actuator::new(world.engine().cloud(&world.host, NAMESPACE, &machine("a").spec.provider().spec).await.unwrap())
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
    world.skip(minutes(1));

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
    world.skip(minutes(1));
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

#[tokio::test]
async fn a_bad_name_or_a_spec_that_names_no_place_is_refused_by_name() {
    let (world, mut nowhere) = (World::new(), machine("a"));
    let actuator = actuator(&world).await;
    nowhere.spec.provider_spec.value["vpc"] = json!([]);

    let error = actuator.exists(&nowhere).await.unwrap_err();
    assert_eq!((error.kind, world.cloud.counts().total), (ErrorKind::FixSpec, 0));
    let error = actuator.create(&mut machine("No.Name"), None).await.unwrap_err();
    assert_eq!((error.kind, world.cloud.count(Route::CreateInstance)), (ErrorKind::FixSpec, 0));
}

#[tokio::test]
async fn a_vsi_counts_as_adopted_unless_the_machine_names_it() {
    for named in [false, true] {
        let (world, mut machine) = (World::new(), machine("a"));
        world.cloud.add_instance(ExistingInstance::new("a").id(ID)).unwrap();
        machine.status.provider_status.instance_id = named.then(|| ID.into());
        actuator(&world).await.update(&mut machine).await.unwrap();

        assert_eq!(machine.record().unwrap().vsi.unwrap().adopted, !named);
    }
}

#[tokio::test]
async fn a_vsi_that_is_being_deleted_is_shown_on_its_own_machine_and_adopted_by_no_other() {
    let (world, mut own) = (World::new(), machine("a"));
    let actuator = actuator(&world).await;
    actuator.create(&mut own, None).await.unwrap();
    actuator.delete(&own).await.unwrap();

    assert_eq!(actuator.update(&mut own).await.unwrap().status.as_str(), "deleting");
    assert_eq!(actuator.create(&mut machine("a"), None).await.unwrap_err().kind, ErrorKind::RetryLater);
}

#[tokio::test]
async fn a_delete_that_gets_a_404_is_done_and_one_that_is_forbidden_is_not_read_again() {
    for (status, result) in [(404, Ok(Removal::Gone)), (403, Err(ErrorKind::Denied))] {
        let (world, mut machine) = (World::new(), machine("a"));
        let actuator = actuator(&world).await;
        actuator.create(&mut machine, None).await.unwrap();
        world.cloud.inject(Fault::status(Route::DeleteInstance, status)).unwrap();

        assert_eq!(actuator.delete(&machine).await.map_err(|error| error.kind), result);
        assert_eq!(world.cloud.count(Route::GetInstance), 1);
    }
}

#[tokio::test]
async fn an_update_undoes_a_change_of_tags_whose_reply_was_lost() {
    let (one, two) = (json!([{"name": "one"}]), json!([{"name": "one"}, {"name": "two"}]));
    for (route, edited) in [(Route::AttachTags, two), (Route::DetachTags, json!([]))] {
        let (world, mut machine) = (World::new(), machine("a"));
        let actuator = actuator(&world).await;
        machine.spec.provider_spec.value["tags"] = one.clone();
        actuator.create(&mut machine, None).await.unwrap();
        actuator.update(&mut machine).await.unwrap();
        assert_eq!(world.cloud.count(Route::ListTags), 0, "nobody else can have tagged a new VSI");

        world.cloud.inject(Fault::lose_reply(route).times(1)).unwrap();
        machine.spec.provider_spec.value["tags"] = edited;
        actuator.update(&mut machine).await.unwrap_err();
        for tags in [one.clone(), json!("unreadable")] {
            machine.spec.provider_spec.value["tags"] = tags;
            actuator.update(&mut machine).await.unwrap();
            assert_eq!(Vec::from_iter(world.cloud.instance("a").unwrap().tags), ["one"]);
        }
    }
}

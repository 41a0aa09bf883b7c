//! From a new Machine to a VSI that runs: exactly one, whatever goes wrong.

mod refusals;

use ibmcloud_provider::lifecycle::{Action, Joining};
use ibmcloud_provider::machine::{Invalid, Phase, Verdict};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, Kind, Network, Resource, Route};
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_machine_goes_through_the_go_providers_phases_and_then_is_left_alone() {
    let mut world = World::joined().await;

    let (machine, vsi) = (world.machine("a"), world.cloud.instance("a").unwrap());
    let mut phases: Vec<_> = world.host.script.lock().writes.iter().filter_map(|write| write.status.phase).collect();
    phases.dedup();
    assert_eq!(phases, [Phase::Provisioning, Phase::Provisioned, Phase::Running]);
    let account = world.cloud.settings().account;
    assert_eq!(machine.spec.provider_id, Some(format!("ibm://{account}///demo/{}", vsi.id)));
    assert_eq!(
        json!(machine.status.addresses),
        json!([{"type": "InternalDNS", "address": "a"}, {"type": "InternalIP", "address": vsi.address}])
    );
    assert_eq!(machine.metadata.finalizers, ["machine.machine.openshift.io"]);
    assert_eq!(machine.metadata.annotations["machine.openshift.io/instance-state"], "running");
    let labels =
        ["region", "zone", "instance-type"].map(|key| &machine.metadata.labels[&format!("machine.openshift.io/{key}")]);
    assert_eq!(labels, ["us-south", "us-south-1", "bx2-4x16"]);
    let conditions: Vec<_> = machine.status.conditions.iter().map(|found| (&*found.kind, found.is_true())).collect();
    assert_eq!(conditions, [("Drainable", true), ("InstanceExists", true), ("NodeJoined", true), ("Terminable", true)]);
    assert_eq!(vsi.request["user_data"], user_data());
    assert_eq!(world.event_reasons("a"), ["Create", "Joined"]);
    world.assert_quiet_for(minutes(30)).await;
}

#[tokio::test]
async fn the_placeholder_address_is_never_published() {
    let mut world = World::with_first_guest(Guest::StaysPending).await;
    world.advance(minutes(1)).await;

    assert_eq!(world.cloud.instance("a").unwrap().address.to_string(), "0.0.0.0");
    assert_eq!((world.phase("a"), world.machine("a").status.addresses), (Some(Phase::Provisioning), vec![]));
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_while_listings_lag_leaves_one_vsi_that_is_ours() {
    let mut world = World::new();
    world.cloud.configure(|settings| settings.list_lag = minutes(2));
    world.cloud.inject(Fault::lose_reply(Route::CreateInstance).times(1)).unwrap();
    world.add("a");
    world.pass("a").await;

    world.restart().await.unwrap();
    world.advance(minutes(3)).await;

    world.assert_kept("a", Verdict::Joined);
    assert!(!world.machine("a").record().unwrap().vsi.unwrap().adopted);
}

#[tokio::test]
async fn token_requests_that_fail_on_and_off_fail_no_machine() {
    let mut world = World::new();
    let names: Vec<String> = (0..10).map(|i| format!("m{i}")).collect();
    names.iter().for_each(|name| world.add(name));
    for _ in 0..4 {
        let outage = world.cloud.inject(Fault::status(Route::Token, 503)).unwrap();
        world.cloud.expire_tokens();
        world.advance(seconds(4)).await;
        assert!(world.cloud.count(Route::Token) > 0);
        world.cloud.clear_fault(outage);
        world.advance(seconds(1)).await;
    }
    world.advance(minutes(1)).await;

    names.iter().for_each(|name| world.assert_kept(name, Verdict::Joined));
}

#[tokio::test]
async fn each_missing_input_is_named_and_is_noticed_within_30_seconds_of_its_arrival() {
    use ErrorKind::{Missing, NeedsPerson};
    type Turn = fn(&World);
    type Case = (Turn, Turn, ErrorKind, Option<&'static str>, &'static [&'static str]);
    let restore_data: Turn = |world| world.set_user_data(&user_data());
    let restock: Turn = |world| drop(world.cloud.stock(network()).unwrap());
    let cases: [Case; 7] = [
        (|world| world.cloud.remove(Kind::Image, "rhcos").unwrap(), restock, Missing, Some("image"), &["rhcos"]),
        (
            |world| world.cloud.remove(Kind::Subnet, "subnet-1").unwrap(),
            restock,
            Missing,
            Some("primaryNetworkInterface.subnet"),
            &["subnet-1"],
        ),
        (
            |world| world.cloud.set_status(Kind::Image, "rhcos", "pending").unwrap(),
            |world| world.cloud.set_status(Kind::Image, "rhcos", "available").unwrap(),
            Missing,
            Some("image"),
            &["rhcos", "pending"],
        ),
        (
            |world| world.host.memory.remove_secret(NAMESPACE, "user-data"),
            restore_data,
            Missing,
            None,
            &["machines/user-data does not exist"],
        ),
        (|world| world.set_user_data(""), restore_data, NeedsPerson, None, &["Secret user-data is empty"]),
        (
            |world| world.set_user_data(r#"{"ignition":{"version":"2.2.0"}}"#),
            restore_data,
            NeedsPerson,
            None,
            &["Ignition spec 2.2.0"],
        ),
        (
            |world| world.host.memory.remove_secret(NAMESPACE, "credentials"),
            |world| world.host.memory.set_secret(NAMESPACE, "credentials", "ibmcloud_api_key", world.cloud.api_key()),
            ErrorKind::Denied,
            None,
            &["machines/credentials does not exist"],
        ),
    ];
    for (take_away, supply, kind, field, mentions) in cases {
        let mut world = World::new();
        take_away(&world);
        world.add("a");
        world.advance(minutes(1)).await;
        assert_eq!((world.phase("a"), world.cloud.count(Route::CreateInstance)), (Some(Phase::Provisioning), 0));
        // Without a key, it cannot even be told whether there is a VSI.
        let error = if kind == ErrorKind::Denied { world.lookup_error("a") } else { world.create_error("a") };
        assert_error(&error, kind, field, mentions);
        world.assert_quiet_for(minutes(2)).await;

        supply(&world);
        world.advance(seconds(30)).await;
        assert_eq!(world.vsis("a").len(), 1, "{mentions:?}");
    }
}

#[tokio::test]
async fn a_stub_whose_ca_has_expired_is_flagged_before_any_create() {
    let stub_with_ca = |expiry_year| {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(expiry_year, 6, 1);
        let pem = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        let source =
            format!("data:text/plain;base64,{}", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem));
        let mut stub: serde_json::Value = user_data().parse().unwrap();
        stub["ignition"]["security"] = json!({"tls": {"certificateAuthorities": [{"source": source}]}});
        stub.to_string()
    };
    let mut world = World::new();
    world.set_user_data(&stub_with_ca(2029));
    world.add("a");
    world.advance(minutes(1)).await;
    assert_error(&world.create_error("a"), ErrorKind::NeedsPerson, None, &["CA that expired at 2029-06-01"]);
    assert_eq!(world.vsis("a").len(), 0);

    world.set_user_data(&stub_with_ca(2030));
    world.advance(seconds(30)).await;
    assert_eq!(world.vsis("a").len(), 1);
}

#[tokio::test]
async fn a_quota_is_reported_once_in_the_clouds_words_and_tried_at_a_steady_pace() {
    let mut world = World::new();
    let quota = world.cloud.inject(Fault::error(Route::CreateInstance, 400, "over_quota", "No vCPUs left")).unwrap();
    world.add("a");
    for _ in 0..60 {
        world.wake("a");
        world.advance(seconds(1)).await;
    }

    let error = world.create_error("a");
    assert_error(&error, ErrorKind::NeedsPerson, None, &["No vCPUs left"]);
    assert_eq!((error.code.as_deref(), error.trace.is_some()), (Some("over_quota"), true));
    assert_eq!((world.cloud.hits(quota), world.event_reasons("a")), (5, vec!["FailedCreate".into()]));
    world.cloud.clear_faults();
    world.advance(seconds(30)).await;
    assert_eq!(world.vsis("a").len(), 1);
}

#[tokio::test]
async fn only_a_spec_that_can_never_work_fails_the_machine() {
    for (name, field, value, mention) in [
        ("a", "profile", json!(""), "is required"),
        ("a", "zone", json!("eu-de-1"), "is not in region us-south"),
        ("a", "bootVolume", json!({"iops": 3000}), "bootVolume.iops"),
        ("a.b", "image", json!("rhcos"), "as a VSI's name"),
    ] {
        let mut world = World::new();
        world.add_with(name, |machine| machine.spec.provider_spec.value[field] = value);
        world.advance(minutes(1)).await;

        let status = world.machine(name).status;
        assert_eq!((status.phase, status.error_reason.as_deref()), (Some(Phase::Failed), Some("InvalidConfiguration")));
        assert_matches!(
            world.wait_reason(name),
            Reason::FailedSpec(error) if error.kind == ErrorKind::FixSpec && error.to_string().contains(mention)
        );
        assert_eq!(world.cloud.count(Route::CreateInstance), 0);
        world.assert_quiet_for(minutes(1)).await;
    }
}

#[tokio::test]
async fn a_machine_without_a_cluster_label_gets_no_finalizer_and_says_why() {
    let mut world = World::new();
    world.add_with("a", |machine| machine.metadata.labels.clear());
    world.advance(minutes(1)).await;

    assert_eq!((world.phase("a"), world.machine("a").metadata.finalizers.len()), (None, 0));
    assert_eq!(world.wait_reason("a"), Reason::Invalid(Invalid::NoClusterLabel));
    assert_eq!((world.event_reasons("a"), world.cloud.counts().total), (vec!["FailedValidate".into()], 0));
}

#[tokio::test]
async fn a_vpc_and_security_groups_on_a_later_page_are_found() {
    let mut world = World::new();
    world.cloud.fill(Resource::new(Kind::Vpc, "other").in_group("group"), 130).unwrap();
    world.cloud.fill(Resource::new(Kind::SecurityGroup, "other").in_vpc("vpc"), 130).unwrap();
    world.add("a");
    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::Joined);
    assert_eq!(world.cloud.count(Route::ListVpcs), 2);
}

#[tokio::test]
async fn a_vsi_of_the_machines_name_is_adopted_and_never_replaced() {
    let mut world = World::new();
    world.cloud.add_instance(ExistingInstance::new("a").guest(Guest::Stuck)).unwrap();
    world.skip(minutes(60));
    world.add("a");
    world.advance(minutes(20)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
    assert_eq!(world.event_reasons("a"), ["Adopted", "ReplacementDisabled"]);
}

#[tokio::test]
async fn a_vsi_on_its_way_out_is_never_adopted() {
    let mut world = World::new();
    world.cloud.configure(|settings| settings.deletion = minutes(5));
    let leaving = world.cloud.add_instance(ExistingInstance::new("a").status("deleting")).unwrap();
    world.add("a");
    world.advance(minutes(4)).await;
    assert_eq!(world.machine("a").spec.provider_id, None);
    assert_eq!(world.wait_reason("a"), Reason::NameInUse { vsi: leaving.id });

    world.advance(minutes(2)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_namesake_in_another_vpc_is_neither_adopted_nor_deleted() {
    let mut world = World::new();
    world.cloud.stock(Network::new("group", "other-vpc").subnet("other", "us-south-1")).unwrap();
    world.cloud.add_instance(ExistingInstance::new("a").in_vpc("other-vpc")).unwrap();
    world.add("a");
    world.advance(minutes(1)).await;
    assert_eq!(world.create_error("a").kind, ErrorKind::NameTaken);

    world.delete("a");
    world.advance(seconds(1)).await;
    assert_eq!((world.exists("a"), world.cloud.count(Route::DeleteInstance)), (false, 0));
}

#[tokio::test]
async fn a_copy_of_a_machines_yaml_cannot_take_the_originals_vsi_or_node() {
    let mut world = World::joined().await;
    let original = world.machine("a");
    world.add_with("copy", |copy| {
        (copy.metadata.annotations, copy.spec) = (original.metadata.annotations, original.spec);
    });
    world.register("copy", world.node("a", Some(&world.vsis("a")[0].id)));
    world.link("copy", "a");
    world.advance(minutes(1)).await;
    assert_error(
        &world.lookup_error("copy"),
        ErrorKind::NeedsPerson,
        None,
        &["is called a", "remove its spec.providerID"],
    );

    world.delete("copy");
    world.advance(minutes(1)).await;
    assert!(!world.exists("copy"));
    world.assert_kept("a", Verdict::Joined);
    assert_eq!((world.nodes("a"), world.host.script.lock().drained.len()), (vec!["a".into()], 0));
}

#[tokio::test]
async fn a_spec_that_moves_to_another_vpc_while_a_create_is_unanswered_makes_no_twin() {
    let mut world = World::new();
    world
        .cloud
        .stock(Network::new("group", "vpc-2").subnet("subnet-1", "us-south-1").security_group("workers"))
        .unwrap();
    world.cloud.inject(Fault::status(Route::CreateInstance, 500).times(1)).unwrap();
    world.add("a");
    world.pass("a").await;

    world.edit_spec("a", "vpc", json!("vpc-2"));
    world.advance(minutes(5)).await;
    assert_eq!(world.cloud.count(Route::CreateInstance), 1);
    assert_eq!(world.wait_reason("a"), Reason::VpcChanged { until: time("00:05:01") });
    world.advance(seconds(30)).await;
    assert_eq!(world.cloud.instance("a").unwrap().vpc, "vpc-2");
}

#[tokio::test]
async fn a_vsi_deleted_from_outside_fails_its_machine_within_5_minutes_and_is_not_rebuilt() {
    let mut world = World::joined().await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(5)).await;

    let machine = world.machine("a");
    assert_eq!((machine.status.phase, machine.status.error_reason), (Some(Phase::Failed), None));
    assert_eq!(machine.status.error_message.unwrap(), "can't find created instance");
    assert_eq!(machine.status.provider_status.instance_state.unwrap(), "Unknown");
    assert_eq!(world.condition("a", "InstanceExists").unwrap().reason, "InstanceMissing");
    assert_eq!(world.vsis("a").len(), 1);
}

#[tokio::test]
async fn a_404_means_nothing_while_the_vpc_cannot_be_read_either() {
    let mut world = World::joined().await;
    world.cloud.inject(Fault::status(Route::GetInstance, 404)).unwrap();
    world.cloud.inject(Fault::status(Route::GetVpc, 404)).unwrap();
    world.cloud.configure(|settings| settings.list_lag = minutes(600));
    world.restart().await.unwrap();
    world.advance(minutes(20)).await;
    assert_eq!(world.phase("a"), Some(Phase::Running));
    let id = world.vsis("a").remove(0).id;
    assert_matches!(world.wait_reason("a"), Reason::Unchecked(Doubt::VpcUnreadable { vsi, .. }) if vsi == id);

    world.cloud.clear_faults();
    world.advance(seconds(30)).await;
    assert_eq!((world.machine("a").waiting_on(), world.machine("a").record().unwrap().missing_since), (None, None));
}

#[tokio::test]
async fn a_new_vsi_that_cannot_be_read_yet_is_given_5_minutes() {
    let mut world = World::with_first_guest(Guest::StaysPending).await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.restart().await.unwrap();
    world.advance(seconds(299)).await;
    assert_eq!(world.phase("a"), Some(Phase::Provisioning));

    world.advance(seconds(1)).await;
    assert_eq!((world.phase("a"), world.verdict("a")), (Some(Phase::Failed), None));
}

#[tokio::test]
async fn a_machine_with_a_node_and_no_trace_of_a_vsi_is_not_given_a_new_one() {
    let mut world = World::new();
    world.add("a");
    world.link("a", "a");
    world.advance(minutes(1)).await;

    assert_error(&world.lookup_error("a"), ErrorKind::NeedsPerson, None, &["no VSI id"]);
    assert_eq!(world.vsis("a").len(), 0);
}

#[tokio::test]
async fn without_a_boot_check_a_vsi_that_has_run_counts_as_joined() {
    let mut world = World::with(|options| options.joining = Joining::Unwatched).and_first_guest(Guest::Stuck).await;
    world.advance(minutes(20)).await;

    world.assert_kept("a", Verdict::Joined);
    assert_eq!(world.verdict_reason("a"), Reason::Joined(Join::Ran));
}

#[tokio::test]
async fn a_machine_is_left_to_cluster_api_while_that_is_authoritative() {
    let mut world = World::with(|options| options.migration_gate = true);
    world.add_with("a", |machine| machine.spec.authoritative_api = Some("ClusterAPI".into()));
    world.advance(minutes(1)).await;
    assert_eq!(world.condition("a", "Paused").unwrap().reason, "AuthoritativeAPINotMachineAPI");
    assert_eq!(world.cloud.counts().total, 0);

    world.edit("a", |machine| machine.status.authoritative_api = Some("MachineAPI".into()));
    world.advance(minutes(1)).await;
    assert_eq!((world.phase("a"), world.condition("a", "Paused").unwrap().is_true()), (Some(Phase::Running), false));
}

#[tokio::test]
async fn a_preview_says_what_would_happen_and_changes_nothing() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.skip(minutes(16));
    world.add("new");
    world.host.script.lock().writes.clear();

    let stuck = world.engine().preview(&world.host, &world.machine("a")).await;
    let new = world.engine().preview(&world.host, &world.machine("new")).await;

    assert!(matches!(stuck.action(), Some(Action::Delete { id, .. }) if *id == world.vsis("a")[0].id));
    assert_eq!(
        (stuck.machine.verdict(), stuck.machine.record().unwrap().replacement),
        (Some(Verdict::Replacing), None)
    );
    assert!(matches!(new.action(), Some(Action::Create(_))));
    assert_eq!(world.host.script.lock().writes, []);
    assert_eq!((world.cloud.count(Route::CreateInstance), world.cloud.count(Route::DeleteInstance)), (1, 0));
}

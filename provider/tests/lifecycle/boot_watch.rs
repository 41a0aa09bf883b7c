//! Each row of the boot watch that keeps a VSI.

use ibmcloud_provider::lifecycle::{HostError, Joining, Probe, SettingsProblem};
use ibmcloud_provider::machine::{MachineSet, Note, OwnerReference, Phase, Verdict};
use mock_ibmcloud::{Change, Fault, Guest, Kind, Route};

use crate::world::*;

async fn stuck_at_minute_2() -> World {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(2)).await;
    world
}

#[tokio::test]
async fn a_booting_machine_shows_its_deadline_and_a_verdict_alone_does_not_restart_a_health_checks_clock() {
    let mut world = stuck_at_minute_2().await;
    world.assert_kept("a", Verdict::Booting);
    assert_matches!(world.verdict_reason("a"), Reason::Booting { deadline, .. } if deadline == time("00:15:00"));
    world.assert_quiet_for(minutes(5)).await;
    let last_updated = world.machine("a").status.last_updated;

    world.ask_for_certificate("a", "a");
    world.advance(seconds(1)).await;

    assert_eq!(world.verdict("a"), Some(Verdict::AwaitingCertificateApproval));
    assert_eq!(world.machine("a").status.last_updated, last_updated);
    assert!(last_updated > world.machine("a").metadata.creation_timestamp);
}

#[tokio::test]
async fn a_node_that_has_registered_is_kept_before_it_is_linked() {
    for (name, by_id) in [("elsewhere", true), ("a", false), ("A.example.test", false)] {
        let mut world = stuck_at_minute_2().await;
        let id = world.vsis("a")[0].id.clone();
        world.register("a", world.node(name, by_id.then_some(&id)));
        world.advance(minutes(20)).await;

        world.assert_kept("a", Verdict::NodeNotLinked);
        assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.node == name);
    }
}

#[tokio::test]
async fn a_csr_that_has_been_garbage_collected_still_keeps_the_vsi() {
    let mut world = stuck_at_minute_2().await;
    world.ask_for_certificate("a", "a");
    world.advance(seconds(1)).await;

    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests.clear());
    world.assert_quiet_for(minutes(30)).await;

    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
    assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.at == time("00:02:00"));
}

#[tokio::test]
async fn a_csr_is_noted_even_while_the_cloud_is_away() {
    let mut world = stuck_at_minute_2().await;
    world.cloud.inject(Fault::status(Route::AnyVpc, 503)).unwrap();
    world.advance(minutes(1)).await;
    world.ask_for_certificate("a", "a");
    world.advance(minutes(1)).await;

    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests.clear());
    world.cloud.clear_faults();
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
}

#[tokio::test]
async fn a_guest_that_takes_its_fqdn_is_kept_and_node_domain_gives_the_approver_that_name() {
    let mut world = stuck_at_minute_2().await;
    world.ask_for_certificate("a", "a.corp.test");
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::NodeNameMismatch);
    assert_matches!(
        world.verdict_reason("a"),
        Reason::Booted { sign, expected: Some(expected), .. } if sign.node == "a.corp.test" && expected == "a"
    );
    assert_eq!(world.machine("a").status.addresses.len(), 2, "a domain is never learnt from a CSR");

    world.set("a", "node-domain", "corp.test");
    world.advance(seconds(1)).await;
    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
    assert!(
        world
            .machine("a")
            .status
            .addresses
            .iter()
            .any(|entry| (&*entry.kind, &*entry.address) == ("InternalDNS", "a.corp.test"))
    );
}

#[tokio::test]
async fn a_node_or_csr_that_is_older_than_the_vsi_or_anothers_is_no_sign() {
    let mut world = World::new();
    world.register("a", world.node("a", None));
    world.ask_for_certificate("a", "a");
    world.skip(seconds(1));
    let mut world = world.and_first_guest(Guest::Stuck).await;
    world.ask_for_certificate("a", "ab.corp.test");
    let earlier = world.node("same-address", Some("0717_earlier"));
    world.register("a", earlier.clone());
    world.advance(minutes(5)).await;
    world.assert_kept("a", Verdict::Booting);
    let stale = [Note::StaleNode("a".into(), None), Note::StaleNode(earlier.name, earlier.provider_id)];
    assert_matches!(world.verdict_reason("a"), Reason::Booting { notes, .. } if notes == stale);

    world.advance(minutes(11)).await;
    assert_eq!(world.vsis("a").len(), 2);
}

#[tokio::test]
async fn a_link_to_a_stale_node_is_reported_and_that_node_is_neither_drained_nor_deleted() {
    let mut world = stuck_at_minute_2().await;
    let node = world.node("stale", Some("0717_earlier"));
    world.register("a", node.clone());
    world.link("a", "stale");
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::Joined);
    assert_eq!(world.verdict_reason("a"), Reason::Joined(Join::StaleLink { node, vsi: world.vsis("a").remove(0).id }));
    assert_eq!(world.event_reasons("a"), ["Create", "StaleNode"]);

    world.delete("a");
    world.advance(minutes(1)).await;
    assert_eq!((world.exists("a"), world.nodes("a")), (false, vec!["stale".into()]));
    assert!(world.host.script.lock().drained.is_empty());
}

#[tokio::test]
async fn a_machine_that_once_had_a_node_is_kept_when_node_and_link_are_gone() {
    let mut world = World::joined().await;
    world.guests_join = false;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.nodes.clear());
    world.edit("a", |machine| (machine.status.node_ref, machine.status.conditions) = (None, vec![]));
    world.cloud.change("a", Change::Stop).unwrap();
    world.advance(minutes(30)).await;

    world.assert_kept("a", Verdict::Joined);
}

#[tokio::test]
async fn nothing_is_judged_while_nodes_cannot_be_read() {
    let mut world = stuck_at_minute_2().await;
    world.host.script.lock().guest_evidence_fails = true;
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::EvidenceUnavailable);
    let error = HostError::Unavailable("the API server does not answer".into());
    assert_eq!(world.keep_reason("a"), KeepReason::NoEvidence(NoEvidence::Host(error)));
    assert_eq!(world.condition("a", "NodeJoined").unwrap().status, "Unknown");

    world.host.script.lock().guest_evidence_fails = false;
    world.advance(seconds(30)).await;
    assert_eq!(world.vsis("a").len(), 2);
}

#[tokio::test]
async fn nothing_is_judged_while_the_vsi_cannot_be_read() {
    let mut world = stuck_at_minute_2().await;
    world.cloud.inject(Fault::status(Route::AnyVpc, 403)).unwrap();
    world.advance(minutes(12)).await;
    assert_eq!(world.verdict("a"), Some(Verdict::Booting));
    world.advance(minutes(8)).await;

    world.assert_kept("a", Verdict::EvidenceUnavailable);
    assert_matches!(world.keep_reason("a"), KeepReason::Unreadable(error) if error.kind == ErrorKind::Denied);
    assert_eq!(world.condition("a", "InstanceExists").unwrap().reason, "ErrorCheckingProvider");
}

#[tokio::test]
async fn without_access_to_csrs_the_rest_decides_and_the_finding_says_so() {
    let mut world = stuck_at_minute_2().await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests_forbidden = true);
    world.advance(minutes(13)).await;

    assert_eq!(world.verdict("a"), Some(Verdict::Replacing));
    assert_eq!(world.finding("a").notes, [Note::CsrsForbidden]);
}

#[tokio::test]
async fn a_status_that_we_have_never_seen_is_shown_and_waited_out() {
    let mut world = stuck_at_minute_2().await;
    world.cloud.change("a", Change::Status("migrating".into())).unwrap();
    world.advance(minutes(20)).await;

    world.assert_kept("a", Verdict::EvidenceUnavailable);
    assert_eq!((world.keep_reason("a"), world.finding("a").state), (KeepReason::Changing, "migrating".into()));
    assert_eq!(world.machine("a").status.provider_status.instance_state.unwrap(), "migrating");
}

#[tokio::test]
async fn a_healthy_machine_that_joins_at_minute_17_is_kept_under_its_sets_25_minute_deadline() {
    let mut world = World::with_first_guest(Guest::IgnitesAfter(minutes(17))).await;
    let set = serde_json::json!({"metadata": {"namespace": NAMESPACE, "name": "set", "annotations": {"ibmcloud-provider/boot-deadline": "25m"}}});
    world.host.memory.insert_set(serde_json::from_value::<MachineSet>(set).unwrap());
    let owner: OwnerReference =
        serde_json::from_value(serde_json::json!({"kind": "MachineSet", "name": "set"})).unwrap();
    world.edit("a", |machine| machine.metadata.owner_references.push(owner));
    world.advance(minutes(16)).await;
    world.assert_kept("a", Verdict::Booting);
    assert_matches!(world.verdict_reason("a"), Reason::Booting { deadline, .. } if deadline == time("00:25:00"));

    world.set("a", "boot-deadline", "20m");
    world.advance(seconds(1)).await;
    world.assert_kept("a", Verdict::Booting);
    assert_matches!(world.verdict_reason("a"), Reason::Booting { deadline, .. } if deadline == time("00:20:00"));
    world.advance(minutes(15)).await;
    world.assert_kept("a", Verdict::Joined);
}

#[tokio::test]
async fn the_control_plane_is_never_replaced() {
    let mut world = stuck_at_minute_2().await;
    world.edit("a", |machine| {
        drop(machine.metadata.labels.insert("machine.openshift.io/cluster-api-machine-role".into(), "master".into()))
    });
    world.set("a", "replacement", "always");
    world.advance(minutes(30)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::ControlPlane));
}

#[tokio::test]
async fn a_setting_that_disables_replacement_or_cannot_be_read_keeps_the_vsi() {
    for (setting, value, problem) in [
        ("replacement", "disabled", None),
        ("replacement", "off", Some("must be auto, always or disabled")),
        ("replacment", "disabled", Some("did you mean replacement?")),
        ("boot-deadline", "59s", Some("1m or more")),
        ("hold-until", "tomorrow", Some("must be a time")),
        ("trial-slots", "0", Some("1 or more")),
    ] {
        let mut world = stuck_at_minute_2().await;
        world.set("a", setting, value);
        world.advance(minutes(14)).await;

        world.assert_kept("a", Verdict::ReplacementDisabled);
        match (world.keep_reason("a"), problem) {
            (KeepReason::Disabled(Disabled::BySetting), None) => {}
            (KeepReason::Disabled(Disabled::InvalidSettings(SettingsProblem::Annotations(found))), Some(problem)) => {
                assert_matches!(&found[..], [only] if only.field.ends_with(setting) && only.message.contains(problem));
            }
            other => panic!("{setting}: {other:?}"),
        }
        assert_eq!(world.condition("a", "SettingsValid").is_some(), problem.is_some());
    }
}

#[tokio::test]
async fn user_data_that_fetches_nothing_is_replaced_only_under_always() {
    let world = World::new();
    world.set_user_data("#cloud-config\n");
    let mut world = world.and_first_guest(Guest::Stuck).await;
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::LocalUserData));

    world.set("a", "replacement", "always");
    world.advance(minutes(1)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn no_successor_is_made_that_the_approver_would_turn_away() {
    for (away, vsis) in [(minutes(105), 2), (minutes(105) + seconds(1), 1)] {
        let mut world = World::with_first_guest(Guest::Stuck).await;
        world.skip(away);
        world.advance(minutes(1)).await;

        assert_eq!(world.vsis("a").len(), vsis);
        if vsis == 1 {
            world.assert_kept("a", Verdict::ApprovalWindowClosed);
            assert_eq!(world.keep_reason("a"), KeepReason::ApprovalWindow { closes: time("02:00:00") });
        }
    }
}

#[tokio::test]
async fn a_hold_keeps_a_stuck_vsi_until_its_time() {
    let mut world = stuck_at_minute_2().await;
    world.set("a", "hold-until", "2030-01-01T00:40:07Z");
    world.advance(minutes(38)).await;
    world.assert_kept("a", Verdict::ReplacementHeld);
    assert_eq!(world.keep_reason("a"), KeepReason::Hold { until: time("00:40:07") });

    world.advance(minutes(1)).await;
    assert_eq!(world.vsis("a")[0].delete_accepted_at, "2030-01-01T00:40:07Z".parse().ok());
}

#[tokio::test]
async fn nothing_is_deleted_while_no_successor_could_be_built() {
    type Turn = fn(&World);
    let cases: [(Turn, Option<&str>, &str); 3] = [
        (|world| world.cloud.remove(Kind::Image, "rhcos").unwrap(), Some("image"), "rhcos"),
        (|world| world.cloud.remove_profile("bx2-4x16").unwrap(), Some("profile"), "bx2-4x16"),
        (|world| world.host.memory.remove_secret(NAMESPACE, "user-data"), None, "user-data does not exist"),
    ];
    for (take_away, field, mention) in cases {
        let mut world = stuck_at_minute_2().await;
        let profile = world.cloud.profiles().into_iter().find(|profile| profile.name == "bx2-4x16").unwrap();
        take_away(&world);
        world.advance(minutes(20)).await;
        world.assert_kept("a", Verdict::ReplacementBlocked);
        assert_error(&world.blocking_error("a"), ErrorKind::Missing, field, &[mention]);
        assert_eq!(world.phase("a"), Some(Phase::Provisioned));

        world.cloud.stock(network()).unwrap();
        world.cloud.add_profile(profile);
        world.set_user_data(&user_data());
        world.advance(seconds(30)).await;
        assert_eq!(world.vsis("a").len(), 2);
    }
}

#[tokio::test]
async fn neither_clock_alone_makes_a_vsi_overdue() {
    for cloud_ahead in [chrono::TimeDelta::minutes(-20), chrono::TimeDelta::minutes(3)] {
        let world = World::new();
        world.cloud.set_time(world.now() + cloud_ahead);
        let mut world = world.and_first_guest(Guest::Stuck).await;
        world.advance(seconds(899)).await;
        world.assert_kept("a", Verdict::Booting);

        world.advance(minutes(4)).await;
        world.assert_replaced_and_joined("a");
    }
}

#[tokio::test]
async fn a_csr_counts_though_the_clouds_clock_makes_it_look_older_than_the_vsi() {
    let world = World::new();
    world.cloud.set_time(world.now() + minutes(10));
    let mut world = world.and_first_guest(Guest::Stuck).await;
    world.advance(minutes(2)).await;
    world.ask_for_certificate("a", "a");
    world.advance(minutes(30)).await;

    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
}

#[tokio::test]
async fn a_probe_that_joined_machines_fail_too_condemns_nobody() {
    let mut world = World::with(|options| options.joining = Joining::Probe).and_first_guest(Guest::Stuck).await;
    world.edit_guest_evidence("a", |guest_evidence| {
        guest_evidence.probe = Some(Probe::PeersFailedToo("timed out".into()))
    });
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::EvidenceUnavailable);
    assert_eq!(world.keep_reason("a"), KeepReason::NoEvidence(NoEvidence::PeersFailToo("timed out".into())));

    world.host.memory.edit_guest_evidence(&key("a"), |guest_evidence| guest_evidence.probe = Some(Probe::Passed));
    world.advance(seconds(5)).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.probe = Some(Probe::Failed("refused".into())));
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::Joined);
    assert_eq!(world.verdict_reason("a"), Reason::Joined(Join::BootCheck));
}

#[tokio::test]
async fn without_nodelink_the_pass_links_the_node_itself() {
    let mut world = World::with(|options| options.joining = Joining::NodeAppears).and_first_guest(Guest::Stuck).await;
    world.advance(minutes(2)).await;
    world.register("a", world.node("a", None));
    world.advance(seconds(1)).await;

    assert_eq!(
        (world.phase("a"), world.machine("a").status.node_ref.unwrap().name),
        (Some(Phase::Running), "a".into())
    );
}

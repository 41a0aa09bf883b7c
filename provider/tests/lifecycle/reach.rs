//! Standalone, a join is found by reaching the guest, so a firewall must not pass for a fleet that never booted.

use ibmcloud_provider::lifecycle::{Joining, Probe};
use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::{Change, Console, Guest, GuestRule, Scene};
use serde_json::json;

use crate::world::*;

const OUT_OF_REACH: KeepReason = KeepReason::NoEvidence(NoEvidence::OutOfReach);

async fn auto(guest: Guest, console: Console, is_silent: bool) -> World {
    let world = World::watching(Joining::SignOfBoot);
    world.cloud.configure(|settings| (settings.console, settings.guests_silent) = (console, is_silent));
    world.and_first_guest(guest).await
}

#[tokio::test]
async fn either_the_probe_or_the_console_shows_a_join_and_a_replacement_is_due() {
    for (console, is_silent) in [(Console::Forbidden, false), (Console::Open, true)] {
        let mut world = auto(Guest::Stuck, console, is_silent).await;
        world.advance(minutes(14)).await;
        assert_eq!((world.verdict("a"), world.phase("a")), (Some(Verdict::Booting), Some(Phase::Provisioned)));

        world.advance(minutes(3)).await;
        world.assert_replaced_and_joined("a");
        assert_eq!(world.phase("a"), Some(Phase::Running));
    }
}

#[tokio::test]
async fn behind_a_firewall_nothing_is_replaced_or_joined_until_it_opens() {
    for console in [Console::Forbidden, Console::Silent] {
        let mut world = auto(Guest::Healthy, console, true).await;
        world.add("b");
        world.advance(minutes(20)).await;
        assert_eq!(world.keep_reason("a"), OUT_OF_REACH);
        world.assert_quiet_for(minutes(1)).await;

        world.cloud.configure(|settings| settings.guests_silent = false);
        world.advance(seconds(30)).await;
        world.assert_kept("a", Verdict::Joined);
    }
}

#[tokio::test]
async fn a_console_that_was_heard_and_then_lost_vouches_for_nothing() {
    let mut world = auto(Guest::Stuck, Console::Open, true).await;
    world.advance(minutes(2)).await;
    world.cloud.change("a", Change::TakeConsole).unwrap();
    world.advance(minutes(1)).await;
    world.cloud.ignite("a").unwrap();
    world.advance(minutes(20)).await;

    assert_eq!(world.keep_reason("a"), OUT_OF_REACH);
}

#[tokio::test]
async fn a_vsi_that_never_ran_needs_no_way_to_it() {
    let mut world = auto(Guest::StaysPending, Console::Forbidden, true).await;
    world.advance(minutes(17)).await;

    assert_eq!(world.vsis("a").len(), 2);
}

#[tokio::test]
async fn a_silent_boot_check_counts_only_if_a_guest_in_the_same_network_is_reached() {
    for (groups, neighbour, is_replaced) in [
        (None, Probe::Failed("refused".into()), true),
        (None, Probe::Passed, true),
        (None, Probe::Silent("no answer".into()), false),
        (Some(json!([])), Probe::Passed, false),
    ] {
        let mut world = World::with(|options| options.joining = Joining::Probe);
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
        world.add("a");
        world.add_with("b", |machine| {
            let interface = &mut machine.spec.provider_spec.value["primaryNetworkInterface"];
            groups.into_iter().for_each(|groups| interface["securityGroups"] = groups);
        });
        world.set("b", "replacement", "disabled");
        world.edit_guest_evidence("a", |seen| seen.probe = Some(Probe::Silent("no answer".into())));
        world.edit_guest_evidence("b", |seen| seen.probe = Some(neighbour));
        world.advance(minutes(16)).await;

        match is_replaced {
            true => assert_eq!(world.vsis("a").len(), 2),
            false => assert_eq!(world.keep_reason("a"), OUT_OF_REACH),
        }
    }
}

#[tokio::test]
async fn sshd_is_no_join_while_the_console_has_yet_to_show_whether_the_config_was_read() {
    for (banner, verdict) in [
        ("Ignition: ran on 2029/05/01 00:00:00 UTC (at least 1 boot ago)\r\na login: ", Verdict::IgnitedButNotJoined),
        ("", Verdict::Joined),
    ] {
        let mut world = auto(Guest::Plays(Scene::PreBooted), Console::Open, false).await;
        world.cloud.change("a", Change::ConsoleText("[  OK  ] Started OpenSSH server daemon.\r\n".into())).unwrap();
        world.advance(minutes(1)).await;
        assert_eq!(world.verdict("a"), Some(Verdict::Booting));

        world.cloud.change("a", Change::ConsoleText(banner.into())).unwrap();
        world.advance(minutes(5)).await;
        world.assert_kept("a", verdict);
    }
}

#[tokio::test]
async fn a_cloud_init_guest_has_not_joined_by_starting_its_kernel() {
    let world = World::watching(Joining::SignOfBoot);
    world.set_user_data("#cloud-config\nruncmd: []\n");
    let mut world = world.and_first_guest(Guest::Plays(Scene::Waiting)).await;
    let kernel = "[    0.000000] Linux version 6.8.0-45-generic (buildd@lcy02) #45-Ubuntu SMP\r\n";
    world.cloud.change("a", Change::ConsoleText(kernel.into())).unwrap();
    world.advance(minutes(1)).await;

    assert_eq!((world.verdict("a"), world.diagnosis("a").stage.as_str()), (Some(Verdict::Booting), "other-os"));
}

#[tokio::test]
async fn a_guest_that_ignored_its_ignition_config_has_not_joined_and_a_cloud_init_guest_has() {
    for scene in [Scene::PreBooted, Scene::OtherOs] {
        let mut world = auto(Guest::Plays(scene), Console::Open, false).await;
        world.advance(minutes(20)).await;
        world.assert_kept("a", Verdict::IgnitedButNotJoined);
        assert_mentions(&world.waiting_for("a"), &[&world.diagnosis("a").finding()]);
    }
    for is_silent in [false, true] {
        let world = World::watching(Joining::SignOfBoot);
        world.cloud.configure(|settings| settings.guests_silent = is_silent);
        world.set_user_data("#cloud-config\nruncmd: []\n");
        let mut world = world.and_first_guest(Guest::Plays(Scene::OtherOs)).await;
        world.advance(minutes(1)).await;
        world.assert_kept("a", Verdict::Joined);
    }
}

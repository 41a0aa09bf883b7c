//! The guest probe, under the controller and with stock permissions.

use ibmcloud_provider::boot::Answer;
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::{Note, SignSource, Verdict};
use mock_ibmcloud::{Change, Console, Guest, Scene};

use crate::world::*;

async fn stock(guest: Guest) -> World {
    let world = World::watching(Joining::NodeLink);
    world.set_console(Console::Forbidden);
    world.and_first_guest(guest).await
}

#[tokio::test]
async fn a_guest_that_booted_and_cannot_register_is_kept_and_becomes_a_warning_at_its_deadline() {
    let mut world = stock(Guest::NeverJoins).await;
    world.advance(minutes(1)).await;
    assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.source == SignSource::Probe);
    assert_mentions(&world.waiting_for("a"), &["sshd answered on port 22", "no kubelet answered"]);
    assert!(world.events("a").iter().all(|event| !event.warning));

    world.cloud.configure(|settings| settings.guests_silent = true);
    world.advance(minutes(15)).await;
    world.assert_quiet_for(minutes(5)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
    let warnings: Vec<_> = world.events("a").into_iter().filter(|event| event.warning).map(|it| it.reason).collect();
    assert_eq!(warnings, ["IgnitedButNotJoined"]);
}

#[tokio::test]
async fn a_kubelet_alone_is_a_sign_and_is_named() {
    let mut world = stock(Guest::Healthy).await;
    world.guests_join = false;
    world.set("a", "probe-ports", "10250");
    world.advance(minutes(20)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
    assert_mentions(&world.waiting_for("a"), &["a kubelet answered on port 10250"]);
}

#[tokio::test]
async fn a_refusal_or_silence_is_told_and_blocks_nothing() {
    for (is_silent, answer) in [(false, Answer::Refused), (true, Answer::Silent)] {
        let mut world = stock(Guest::Stuck).await;
        world.cloud.configure(|settings| settings.guests_silent = is_silent);
        world.advance(minutes(3)).await;
        let tells =
            |note: &Note| matches!(note, Note::Probe(answers) if answers.0.iter().all(|it| it.answer == answer));
        assert_matches!(world.verdict_reason("a"), Reason::Booting { notes, .. } if notes.iter().any(tells));
        world.assert_quiet_for(minutes(5)).await;

        world.advance(minutes(9)).await;
        world.assert_replaced_and_joined("a");
    }
}

#[tokio::test]
async fn the_last_probe_before_a_replacement_is_made_afresh() {
    let mut world = stock(Guest::Stuck).await;
    world.cloud.configure(|settings| settings.guests_silent = true);
    world.guests_join = false;
    world.advance(seconds(899)).await;

    world.cloud.configure(|settings| settings.guests_silent = false);
    world.cloud.ignite("a").unwrap();
    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
}

#[tokio::test]
async fn with_no_ports_nothing_is_probed() {
    let mut world = stock(Guest::NeverJoins).await;
    world.set("a", "probe-ports", "none");
    world.advance(minutes(17)).await;

    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_console_that_shows_no_config_outranks_sshd() {
    let mut world = World::watching(Joining::NodeLink).and_first_guest(Guest::Plays(Scene::NoConfig)).await;
    world.advance(minutes(5)).await;
    world.restart().await.unwrap();
    world.advance(minutes(12)).await;
    world.assert_replaced_and_joined("a");

    let mut world = stock(Guest::Plays(Scene::NoConfig)).await;
    world.advance(minutes(17)).await;
    world.assert_kept("a", Verdict::IgnitedButNotJoined);
}

#[tokio::test]
async fn no_config_does_not_outrank_sshd_once_a_person_may_have_repaired_the_guest() {
    for is_held in [true, false] {
        let mut world = World::watching(Joining::NodeLink).and_first_guest(Guest::Plays(Scene::NoConfig)).await;
        world.guests_join = false;
        world.advance(minutes(2)).await;
        match is_held {
            true => world.set("a", "hold-until", "2030-01-01T00:04:00Z"),
            false => world.cloud.change("a", Change::TakeConsole).unwrap(),
        }
        world.advance(minutes(1)).await;
        world.cloud.change("a", Change::ReleaseConsole).unwrap();
        world.advance(minutes(15)).await;

        world.assert_kept("a", Verdict::IgnitedButNotJoined);
    }
}

#[tokio::test]
async fn a_value_that_is_no_list_of_ports_suspends_the_replacement() {
    for value in ["", "ssh", "22,", "0", "65536", "22 10250", "1,2,3,4,5,6,7,8,9"] {
        let mut world = stock(Guest::Stuck).await;
        world.set("a", "probe-ports", value);
        world.skip(minutes(16));
        world.advance(seconds(5)).await;

        world.assert_kept("a", Verdict::ReplacementDisabled);
    }
}

//! The console sample, and the evidence that outlives a VSI.

use std::time::Duration;

use ibmcloud_provider::machine::{Note, SignSource, Verdict};
use mock_ibmcloud::{Change, Console, Fault, Guest, GuestRule, Route};

use crate::world::*;

/// A world at the moment when the sample begins, 90 seconds before the deadline.
async fn listening(guest: Guest, prepare: impl FnOnce(&World)) -> World {
    let mut world = World::with(|options| options.sample_consoles = true).and_first_guest(guest).await;
    world.cloud.configure(|settings| settings.console = Console::Brief);
    world.advance(seconds(809)).await;
    prepare(&world);
    assert_eq!(world.cloud.count(Route::ConsoleToken), 0);
    world.advance(seconds(1)).await;
    world
}

async fn sampled(guest: Guest, prepare: impl FnOnce(&World)) -> World {
    let mut world = listening(guest, prepare).await;
    world.advance(seconds(90)).await;
    world
}

/// The verdict's note on the console. It is stored as a sentence, so there is no more data to check.
#[track_caller]
fn console_note(world: &World) -> String {
    match &world.finding("a").notes[..] {
        [Note::Console(summary)] => summary.clone(),
        other => panic!("{other:?} is not one note on the console"),
    }
}

#[tokio::test]
async fn ignitions_last_error_is_in_the_verdict_and_the_tail_outlives_vsi_and_machine() {
    let mut world = sampled(Guest::Stuck, |_| {}).await;
    assert_eq!(world.verdict("a"), Some(Verdict::Replacing));
    assert_mentions(&console_note(&world), &["GET error", "network is unreachable"]);

    world.delete("a");
    world.advance(minutes(1)).await;
    let (old, evidence) = (&world.vsis("a")[0], world.host.memory.evidence());
    assert_eq!((evidence.len(), &evidence[0].instance_id, evidence[0].created_at), (1, &old.id, old.created_at));
    assert_mentions(&evidence[0].console, &["Stage: fetch", "A start job is running"]);
    assert_eq!((old.console.opened, old.console.forced, old.console.got_input), (1, false, false));
}

#[tokio::test]
async fn a_guest_whose_console_shows_that_it_ignited_is_kept() {
    let mut world = sampled(Guest::NeverJoins, |_| {}).await;
    world.assert_quiet_for(minutes(20)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
    assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.source == SignSource::Console);
}

#[tokio::test]
async fn tokens_and_control_characters_reach_neither_the_status_nor_the_evidence() {
    let text = "\x1b[31mignition[1]: GET error: Get \"https://me:hunter2@ign.test/c?token=hunter3\": \x07Authorization: Bearer hunter4\r\n";
    let world = sampled(Guest::Stuck, |world| world.cloud.change("a", Change::ConsoleText(text.into())).unwrap()).await;

    for text in [world.condition("a", "NodeJoined").unwrap().message, world.host.memory.evidence()[0].console.clone()] {
        assert_mentions(&text, &["https://ign.test/c"]);
        assert!(!text.contains("hunter") && !text.contains(char::is_control), "{text:?}");
    }
}

#[tokio::test]
async fn a_console_that_is_forbidden_or_busy_is_mentioned_and_stops_nothing() {
    for (console, mention) in [(Console::Forbidden, "Console Administrator"), (Console::Busy, "someone was using it")] {
        let world = sampled(Guest::Stuck, |world| world.cloud.configure(|settings| settings.console = console)).await;

        assert_eq!(world.verdict("a"), Some(Verdict::Replacing));
        assert_mentions(&console_note(&world), &[mention]);
        assert!(!world.vsis("a")[0].console.forced);
    }
}

#[tokio::test]
async fn a_silent_console_proves_nothing() {
    let mut world =
        listening(Guest::Stuck, |world| world.cloud.configure(|settings| settings.console = Console::Silent)).await;
    assert_eq!(world.vsis("a")[0].console.opened, 1);
    world.set("a", "hold-until", "2030-01-01T01:00:00Z");
    world.advance(minutes(2)).await;

    world.assert_kept("a", Verdict::ReplacementHeld);
    assert_mentions(&console_note(&world), &["silent"]);
}

#[tokio::test]
async fn a_console_that_never_answers_does_not_delay_the_replacement() {
    let hang = |world: &World| assert!(world.cloud.inject(Fault::hold(Route::ConsoleToken)).is_ok());
    let mut world = listening(Guest::Stuck, hang).await;
    assert_eq!(world.cloud.count(Route::ConsoleToken), 1);
    world.advance(seconds(90)).await;

    assert_eq!((world.cloud.count(Route::DeleteInstance), world.vsis("a")[0].console.opened), (1, 0));
}

#[tokio::test]
async fn a_sample_that_cannot_be_kept_still_counts() {
    let world = sampled(Guest::Stuck, |world| world.host.script.lock().evidence_fails = true).await;

    assert_mentions(&console_note(&world), &["GET error", "the disk is full"]);
}

#[tokio::test]
async fn any_other_failure_to_open_a_console_is_told_in_the_clouds_words() {
    let fault = Fault::error(Route::ConsoleToken, 400, "no_console", "Not on this host");
    let world = sampled(Guest::Stuck, |world| assert!(world.cloud.inject(fault).is_ok())).await;

    assert_mentions(&console_note(&world), &["Not on this host", "no_console"]);
}

#[tokio::test]
async fn at_most_64_consoles_are_open_at_once() {
    let mut world = World::with(|options| options.sample_consoles = true);
    world.cloud.configure(|settings| settings.console = Console::Silent);
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    (0..80).for_each(|number| world.add(&format!("m{number}")));
    world.advance(seconds(30)).await;
    world.skip(seconds(780));
    world.advance(Duration::ZERO).await;

    let opened = world.cloud.instances().iter().filter(|vsi| vsi.console.opened > 0).count();
    assert_eq!((opened, world.cloud.count(Route::ConsoleToken)), (64, 64));
}

#[tokio::test]
async fn a_second_sample_that_a_stale_pass_began_saves_a_guest_that_has_ignited_since() {
    let mut world = listening(Guest::Stuck, |_| {}).await;
    let stale = world.machine("a");
    world.pass("a").await;
    assert!(world.machine("a").record().unwrap().console.is_some());
    world.cloud.change("a", Change::ConsoleText("ignition[1]: files passed\r\n".into())).unwrap();
    world.reconcile(&stale).await;

    world.advance(minutes(5)).await;
    world.assert_kept("a", Verdict::IgnitedButNotJoined);
}

//! Listening to consoles, the diagnosis, and the evidence that outlives a VSI.

use ibmcloud_provider::boot::{Cause, Stage};
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::{Note, SignSource, Verdict};
use mock_ibmcloud::{Change, Console, Fault, Guest, GuestRule, Route, Scene};

use crate::world::*;

/// A world that has only the console to go by. The VSI of `a` has just been created.
async fn listening(guest: Guest, prepare: impl FnOnce(&World)) -> World {
    let world = World::with(|options| options.sample_consoles = true);
    prepare(&world);
    world.and_first_guest(guest).await
}

async fn at_the_deadline(guest: Guest, prepare: impl FnOnce(&World)) -> World {
    let mut world = listening(guest, prepare).await;
    world.advance(minutes(15)).await;
    world
}

fn is_open(world: &World, name: &str) -> bool {
    world.cloud.instance(name).unwrap().console.open
}

async fn print(world: &mut World, text: &str, then: u64) {
    world.cloud.change("a", Change::ConsoleText(text.into())).unwrap();
    world.advance(seconds(then)).await;
}

/// The verdict's note on the console.
#[track_caller]
fn console_note(world: &World) -> String {
    match &world.finding("a").notes[..] {
        [Note::Console(summary)] => summary.clone(),
        other => panic!("{other:?} is not one note on the console"),
    }
}

#[tokio::test]
async fn each_cause_is_in_the_status_within_30_seconds_and_costs_no_further_write() {
    use {Cause as C, Scene as S};
    for (scene, stage, cause, helps) in [
        (S::NoNetwork, Stage::Network, C::NoNetwork, true),
        (S::Dns, Stage::Fetch, C::Dns, false),
        (S::Refused, Stage::Fetch, C::Refused, false),
        (S::Timeout, Stage::Fetch, C::Timeout, true),
        (S::HttpError, Stage::Fetch, C::HttpError, false),
        (S::TlsUnknownAuthority, Stage::Fetch, C::TlsUnknownAuthority, false),
        (S::TlsExpired, Stage::Fetch, C::TlsExpired, false),
        (S::TlsName, Stage::Fetch, C::TlsName, false),
        (S::Proxy, Stage::Fetch, C::Proxy, false),
        (S::ConfigInvalid, Stage::Fetch, C::ConfigInvalid, false),
        (S::DiskMissing, Stage::Provision, C::Disk, false),
        (S::DiskError, Stage::Provision, C::Disk, true),
        (S::Emergency, Stage::Provision, C::Emergency, false),
        (S::KernelPanic, Stage::Kernel, C::KernelPanic, false),
        (S::Bootloader, Stage::Firmware, C::Bootloader, false),
        (S::Waiting, Stage::Fetch, C::Waiting, true),
        (S::NoConfig, Stage::Booted, C::ConfigInvalid, true),
        (S::PreBooted, Stage::Booted, C::None, false),
        (S::OtherOs, Stage::OtherOs, C::None, false),
    ] {
        let mut world = listening(Guest::Plays(scene), |_| {}).await;
        // The mock's guests have shown their fault 8 seconds after the create.
        world.advance(seconds(8 + 30)).await;
        let found = world.diagnosis("a");
        assert_eq!(
            (found.stage, found.cause, found.new_vsi_helps, found.ignited),
            (stage, cause, helps, false),
            "{scene:?}"
        );
        assert_mentions(&world.waiting_for("a"), &[&found.finding(), found.advice()]);

        world.take_writes();
        world.advance(minutes(2)).await;
        assert_eq!((world.take_writes(), world.verdict("a")), (0, Some(Verdict::Booting)), "{scene:?}");
    }
}

#[tokio::test]
async fn the_head_and_the_tail_outlive_vsi_and_machine() {
    let mut world = at_the_deadline(Guest::Stuck, |_| {}).await;
    assert_eq!(world.verdict("a"), Some(Verdict::Replacing));
    assert_mentions(&console_note(&world), &["network is unreachable"]);
    assert_eq!(world.event_reasons("a").iter().filter(|reason| *reason == "BootFault").count(), 1);

    world.delete("a");
    world.advance(minutes(1)).await;
    let (old, evidence) = (&world.vsis("a")[0], world.host.memory.evidence());
    assert_eq!((evidence.len(), &evidence[0].instance_id, evidence[0].created_at), (1, &old.id, old.created_at));
    assert_mentions(&evidence[0].console, &["Linux version", "attempt #178"]);
    assert_eq!(evidence[0].diagnosis.as_ref().unwrap().cause, Cause::NoNetwork);
    assert_eq!((old.console.opened, old.console.forced, old.console.got_input), (1, false, false));
}

#[tokio::test]
async fn a_guest_that_ignited_in_its_first_minute_is_kept_and_its_console_freed() {
    for guest in [Guest::NeverJoins, Guest::Plays(Scene::ImagePull), Guest::Plays(Scene::OsUpdate)] {
        let mut world = listening(guest, |_| {}).await;
        world.advance(seconds(40)).await;
        assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.source == SignSource::Console);
        assert!(world.diagnosis("a").ignited && !is_open(&world, "a"));

        world.advance(minutes(15)).await;
        world.assert_quiet_for(minutes(5)).await;
        world.assert_kept("a", Verdict::IgnitedButNotJoined);
        assert_eq!(world.vsis("a")[0].console.opened, 1);
    }
}

#[tokio::test]
async fn a_healthy_boot_leaves_no_evidence_no_warning_and_no_open_console() {
    let mut world = World::watching(Joining::NodeLink).and_first_guest(Guest::Healthy).await;
    world.advance(minutes(1)).await;

    assert_eq!((world.verdict("a"), world.host.memory.evidence()), (Some(Verdict::Joined), Vec::new()));
    assert_eq!(world.machine("a").status.provider_status.diagnosis, None);
    assert!(!is_open(&world, "a") && world.events("a").iter().all(|event| !event.warning));
}

#[tokio::test]
async fn a_line_that_comes_just_before_the_deadline_saves_the_vsi() {
    let mut world = listening(Guest::Stuck, |_| {}).await;
    world.advance(seconds(899)).await;
    world.cloud.ignite("a").unwrap();
    world.guests_join = false;
    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
}

#[tokio::test]
async fn a_real_root_that_shows_nothing_of_its_config_counts_at_the_deadline() {
    let mut world = listening(Guest::Plays(Scene::Waiting), |_| {}).await;
    print(&mut world, "[  OK  ] Started OpenSSH server daemon.\r\n", 60).await;
    assert_eq!(world.verdict("a"), Some(Verdict::Booting));

    world.advance(minutes(15)).await;
    world.assert_kept("a", Verdict::IgnitedButNotJoined);
}

#[tokio::test]
async fn a_console_is_opened_again_at_ibms_idle_and_session_limits() {
    for (guest, opened) in [(Guest::Plays(Scene::KernelPanic), 7), (Guest::Plays(Scene::Refused), 2)] {
        let mut world = listening(guest, |_| {}).await;
        world.guests_join = false;
        world.advance(minutes(65)).await;
        assert_eq!((world.vsis("a")[0].console.opened, is_open(&world, "a")), (opened, true));

        world.cloud.ignite("a").unwrap();
        world.advance(seconds(30)).await;
        world.assert_kept("a", Verdict::IgnitedButNotJoined);
    }
}

#[tokio::test]
async fn a_person_who_takes_the_console_keeps_it_and_is_seldom_disturbed() {
    let mut world = listening(Guest::Stuck, |_| {}).await;
    world.advance(minutes(1)).await;
    world.cloud.change("a", Change::TakeConsole).unwrap();
    world.cloud.reset_calls();
    world.advance(minutes(10)).await;
    assert_eq!(world.cloud.count(Route::ConsoleToken), 7, "at once, after 30 s, 1 m, and then every 2 m");

    world.cloud.change("a", Change::ReleaseConsole).unwrap();
    world.advance(minutes(2)).await;
    let used = world.vsis("a")[0].console;
    assert_eq!((used.opened, used.open, used.forced), (2, true, false));
}

#[tokio::test]
async fn a_hold_the_setting_and_a_deletion_each_free_the_console() {
    for (setting, value, undone) in [("hold-until", "2030-01-01T01:00:00Z", "none"), ("console", "off", "on")] {
        let mut world = listening(Guest::Plays(Scene::Dns), |_| {}).await;
        world.advance(minutes(1)).await;
        world.set("a", setting, value);
        world.advance(seconds(5)).await;
        assert_eq!((is_open(&world, "a"), world.diagnosis("a").cause), (false, Cause::Dns));

        world.set("a", setting, undone);
        world.advance(seconds(5)).await;
        assert!(is_open(&world, "a"));

        world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.push(Default::default()));
        world.delete("a");
        world.advance(seconds(5)).await;
        assert!(!is_open(&world, "a"));
    }
}

#[tokio::test]
async fn with_the_console_off_none_is_asked_for() {
    let mut world = World::with(|options| (options.sample_consoles, options.settings.console) = (true, false))
        .and_first_guest(Guest::Stuck)
        .await;
    world.advance(minutes(17)).await;

    world.assert_replaced_and_joined("a");
    assert_eq!(world.cloud.count(Route::ConsoleToken), 0);
}

#[tokio::test]
async fn a_missing_role_is_asked_about_once_for_the_fleet_and_noticed_when_it_is_granted() {
    let mut world = World::with(|options| options.sample_consoles = true);
    world.set_console(Console::Forbidden);
    world.cloud.add_guest_rule(GuestRule::new(Guest::Plays(Scene::Dns)));
    (0..20).for_each(|number| world.add(&format!("m{number}")));
    world.advance(minutes(6)).await;
    assert_eq!(world.cloud.count(Route::ConsoleToken), 2);

    world.set_console(Console::Open);
    world.advance(minutes(6)).await;
    assert!((0..20).all(|number| world.diagnosis(&format!("m{number}")).cause == Cause::Dns));
}

#[tokio::test]
async fn errors_that_take_turns_are_not_written_in_turn() {
    let error =
        |what: &str| format!("ignition[1]: GET error: Get \"{IGNITION_SOURCE}\": dial tcp 10.0.0.4:22623: {what}\r\n");
    let mut world = listening(Guest::Plays(Scene::Waiting), |_| {}).await;
    world.advance(minutes(1)).await;
    for round in 0..8 {
        if round == 1 {
            world.take_writes();
        }
        print(&mut world, &error("connect: connection refused"), 30).await;
        print(&mut world, &error("i/o timeout"), 30).await;
    }
    assert_eq!(world.take_writes(), 0);

    print(&mut world, &error("connect: connection refused"), 140).await;
    assert_eq!(world.diagnosis("a").cause, Cause::Refused);
}

#[tokio::test]
async fn a_restart_loses_neither_a_cause_that_was_printed_once_nor_its_log() {
    let mut world = listening(Guest::Plays(Scene::KernelPanic), |_| {}).await;
    world.advance(minutes(1)).await;
    let before = (world.diagnosis("a"), world.host.memory.evidence());

    world.restart().await.unwrap();
    world.advance(minutes(16)).await;

    world.assert_kept("a", Verdict::ReplacementHeld);
    assert_eq!((world.diagnosis("a"), world.host.memory.evidence()), before);
}

#[tokio::test]
async fn tokens_and_control_characters_reach_neither_the_status_nor_the_evidence() {
    let text = "\x1b[31mignition[1]: GET error: Get \"https://me:hunter2@ign.test/c?token=hunter3\": \x07Authorization: Bearer hunter4: i/o timeout\r\n";
    let mut world = listening(Guest::Plays(Scene::Waiting), |_| {}).await;
    print(&mut world, text, 60).await;

    let stored = serde_json::to_string(&world.machine("a")).unwrap();
    for text in [stored, world.host.memory.evidence()[0].console.clone()] {
        assert_mentions(&text, &["https://ign.test/c"]);
        assert!(!text.contains("hunter") && !text.contains(char::is_control) && !text.contains("\\u00"), "{text:?}");
    }
}

#[tokio::test]
async fn a_console_that_is_forbidden_busy_or_silent_is_mentioned_and_stops_nothing() {
    for (console, mention) in [
        (Console::Forbidden, "Console Administrator"),
        (Console::Busy, "someone was using it"),
        (Console::Silent, "silent"),
    ] {
        let world = at_the_deadline(Guest::Stuck, |world| world.set_console(console)).await;

        assert_eq!(world.verdict("a"), Some(Verdict::Replacing));
        assert_mentions(&console_note(&world), &[mention]);
        assert!(!world.vsis("a")[0].console.forced);
    }
}

#[tokio::test]
async fn a_console_that_never_answers_does_not_delay_the_replacement() {
    let hang = |world: &World| assert!(world.cloud.inject(Fault::hold(Route::ConsoleToken)).is_ok());
    let world = at_the_deadline(Guest::Stuck, hang).await;

    assert_eq!((world.cloud.count(Route::DeleteInstance), world.vsis("a")[0].console.opened), (1, 0));
}

#[tokio::test]
async fn a_log_that_cannot_be_kept_still_counts() {
    let world = at_the_deadline(Guest::Stuck, |world| world.host.script.lock().evidence_fails = true).await;

    assert_mentions(&console_note(&world), &["network is unreachable", "the disk is full"]);
}

#[tokio::test]
async fn any_other_failure_to_open_a_console_is_told_in_the_clouds_words() {
    let fault = Fault::error(Route::ConsoleToken, 400, "no_console", "Not on this host");
    let world = at_the_deadline(Guest::Stuck, |world| assert!(world.cloud.inject(fault).is_ok())).await;

    assert_mentions(&console_note(&world), &["Not on this host", "no_console"]);
}

//! `vsictl rollout`, and the loop that carries it out.

use std::io::{Read as _, Write as _};
use std::net::TcpStream;

use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Guest, GuestRule, Route, Scene};
use serde_json::Value;

use crate::crashes::kill_with_flags_at;
use crate::inspecting::{inspect, steps};
use crate::support::{OVERDUE, Running, Site, Terminal, in_pools, objects, set, with};

fn next(replicas: u32) -> Value {
    with(set("web", replicas), "image", "rhcos-next")
}

/// A site whose set has settled on the first image, and the names of its VSIs.
fn settled(replicas: u32) -> (Site, Vec<String>) {
    let site = Site::new([set("web", replicas)]);
    site.settle("");
    let old = site.vsis();
    (site, old)
}

fn start(site: &Site, flags: &str) -> Running {
    let mut running = site.start(flags);
    running.until_says(1, "Running, Joined");
    running
}

/// The most VSIs that there ever were, and from the first delete on the fewest that had booted and were not going.
fn extremes(site: &Site) -> (usize, usize) {
    let all = site.cloud.history();
    let exist = |at| all.iter().filter(|vsi| vsi.appeared_at <= at && vsi.gone_at.is_none_or(|gone| gone > at)).count();
    let serve = |at| {
        let serves = |booted, going: Option<_>| booted <= at && going.is_none_or(|going| going > at);
        all.iter().filter(|vsi| vsi.ignited_at.is_some_and(|booted| serves(booted, vsi.delete_accepted_at))).count()
    };
    let most = all.iter().map(|vsi| exist(vsi.appeared_at)).max();
    (most.unwrap(), all.iter().filter_map(|vsi| vsi.delete_accepted_at).map(serve).min().unwrap())
}

#[test]
fn a_rollout_straight_after_an_edit_replaces_each_machine_once_its_successor_is_in_the_pool() {
    let site = Site::new([in_pools(set("web", 2), &["blue"])]);
    site.settle("");
    let (old, _running) = (site.vsis(), start(&site, ""));

    site.declare([in_pools(next(2), &["blue"])]);
    site.run("rollout web --wait").exits(0).prints("0 of 2 replaced").prints("is done, with 2 of 2 replaced");

    assert!(site.vsis().iter().all(|name| !old.contains(name)));
    assert_eq!((site.created_and_deleted(), extremes(&site), site.members().len()), ((4, 2), (3, 2), 2));
    let members = site.cloud.member_history();
    let in_pool =
        |at| members.iter().filter(|it| it.added_at <= at && it.removed_at.is_none_or(|gone| gone > at)).count();
    assert_eq!(members.iter().filter_map(|member| member.removed_at).map(in_pool).min(), Some(2));
    site.run("rollout machineset/web --wait").exits(0).prints("no Machine is outdated");
}

#[test]
fn it_waits_in_the_state_for_a_loop_and_survives_its_crashes() {
    let (site, _) = settled(3);
    site.declare([next(3)]);
    site.run("rollout web --max-surge 50% --max-unavailable 1").exits(0).explains("nothing happens until one does");
    site.run("rollout web --wait --timeout 1s").exits(1).explains("is waiting to begin");
    inspect(&site, "plan -f files").exits(0).prints("its next step alone");

    for route in [Route::CreateInstance, Route::DeleteInstance] {
        kill_with_flags_at(&site, "", route);
    }
    site.settle("").prints("is done, with 3 of 3 replaced");

    let (most, fewest) = extremes(&site);
    assert!(most <= 5 && fewest >= 2, "{most} {fewest}");
    assert_eq!(site.created_and_deleted(), (6, 3));
    inspect(&site, "plan -f files").prints("0 to delete, 3 unchanged");
}

#[test]
fn a_bad_image_halts_it_and_the_old_template_removes_only_the_newcomer() {
    let (site, old) = settled(3);
    let address = format!("127.1.0.2:{}", site.port);
    let mut running = start(&site, &format!("--metrics-bind-address {address}"));
    site.cloud.add_guest_rule(GuestRule::new(Guest::Plays(Scene::ConfigInvalid)).aged(OVERDUE));

    site.declare([next(3)]);
    let halted = site.run("rollout web --wait").exits(1).explains("is halted with 0 of 3 replaced");

    let newcomer = site.machines().into_iter().find(|machine| !old.contains(&machine.name().into())).unwrap();
    assert!(newcomer.status.provider_status.diagnosis.is_some(), "{}", running.output());
    halted.explains(newcomer.waiting_for().unwrap()).explains("Put the old template back");
    assert_eq!(site.created_and_deleted(), (4, 0));
    site.run("status").exits(0).explains("is halted");
    site.run(&format!("explain {}", old[0])).exits(0).prints("A rollout deletes the Machine");
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    let series = |start: &str, end: &str| page.lines().filter(|it| it.starts_with(start) && it.ends_with(end)).count();
    assert_eq!(series("ibmcloud_provider_outdated{name=\"web-", " 1"), 3, "{page}");
    assert_eq!(series("ibmcloud_provider_outdated_machines{machineset=\"web\"", " 3"), 1, "{page}");
    assert!(page.contains("state=\"halted\""), "{page}");

    site.declare([set("web", 3)]);
    running.until_says(1, "was given up with 0 of 3 replaced");
    running.until(|| site.vsis() == old);
    assert_eq!(site.created_and_deleted(), (4, 1));
}

#[test]
fn a_halt_fails_a_pipeline_and_a_mended_template_can_be_rolled_at_once() {
    let (site, old) = settled(1);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(OVERDUE));
    site.declare([next(1)]);
    site.run("rollout web").exits(0);
    site.try_settle("").exits(1).explains("has not come into service").explains("ReplacementExhausted");
    assert!(site.vsis().contains(&old[0]));

    site.cloud.clear_guest_rules();
    site.declare([with(set("web", 1), "profile", "bx2-2x8")]);
    site.run("rollout web").exits(0);
    site.settle("");

    assert_eq!((site.created_and_deleted(), extremes(&site)), ((4, 3), (2, 1)));
}

#[test]
fn a_newcomer_that_joins_on_its_one_replacement_halts_nothing() {
    let (site, _) = settled(1);
    site.stick_once("web-*");
    site.declare([next(1)]);
    let _running = start(&site, "");

    site.run("rollout web --wait").exits(0);

    assert_eq!((site.created_and_deleted(), extremes(&site)), ((3, 2), (2, 1)));
}

#[test]
fn a_cancel_removes_the_newcomer_and_ends_the_wait() {
    let (site, old) = settled(2);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let mut running = start(&site, "");
    let waiting = Running::spawn(&mut site.command("rollout web --all --wait"));
    running.until(|| site.count(Verdict::Booting) == 1);

    site.run("rollout web --wait --timeout 1s").exits(1).explains("It waits for web-").explains("Booting");
    site.run("rollout web --cancel").exits(0).prints("was cancelled, with 0 of 2 replaced");

    waiting.finish().exits(1).explains("was cancelled");
    running.until(|| site.vsis() == old);
    site.run("rollout web --cancel").exits(0).prints("has no rollout under way");
}

#[test]
fn a_held_machine_stays_until_it_is_released_and_a_terminal_shows_a_bar() {
    let (site, old) = settled(2);
    let mut running = start(&site, "");
    site.run(&format!("hold {} --for 1h", old[0])).exits(0);

    let mut command = site.command("rollout web --all --wait");
    command.env("TERM", "xterm");
    let mut terminal = Terminal::run(command);
    let shown = terminal.shown();

    assert!(shown.contains("] 0/2") && shown.contains(&format!("machine/{} is held", old[0])), "{shown}");
    assert_eq!((terminal.answer(""), site.created_and_deleted()), (Some(1), (3, 1)));
    site.run(&format!("hold {} --release", old[0])).exits(0);
    running.until_says(1, "is done, with 2 of 2 replaced");
}

#[test]
fn nothing_is_rolled_while_the_files_are_broken() {
    let (site, _) = settled(1);
    let mut running = start(&site, "");
    site.write_text("fleet.yaml", "kind: [MachineSet");
    site.run("rollout web --all --wait").exits(1).explains("has refused the manifests");
    assert_eq!(site.created_and_deleted(), (1, 0));

    site.declare([set("web", 1)]);
    running.until_says(1, "is done, with 1 of 1 replaced");
}

#[test]
fn wrong_names_and_limits_are_refused_and_a_request_goes_with_a_cancel_or_with_its_set() {
    let (site, _) = settled(3);
    site.run("rollout wbe").exits(1).explains("did you mean web?");
    site.run("rollout web --max-surge 0 --max-unavailable 30%").exits(1).explains("both come to 0 of 3 replicas");
    for wrong in ["--max-surge=-1", "--max-surge 1.5", "--max-unavailable 101%", "--cancel --all", "--timeout 1m"] {
        site.run(&format!("rollout web {wrong}")).exits(2);
    }

    site.run("rollout web").exits(0);
    site.settle("").prints("no Machine is outdated");
    let mut waiting = Running::spawn(&mut site.command("rollout web --all --wait"));
    waiting.until_says(1, "nothing happens until one does");
    site.run("rollout web --cancel").exits(0).prints("was cancelled before it began");
    waiting.finish().exits(1);

    site.run("rollout web --all").exits(0);
    site.run("delete machineset web --rebuild").exits(0);
    site.settle("");
    assert_eq!(site.created_and_deleted(), (6, 3));
}

#[test]
fn a_scale_down_that_comes_with_a_rollout_still_has_its_delay() {
    let (site, old) = settled(3);
    let mut running = start(&site, "");

    site.declare([next(1)]);
    site.run("rollout web --max-surge 3 --wait --timeout 4s").exits(1).explains("is waiting to begin");

    running.until_says(1, "delete Machines that have joined");
    assert_eq!(site.vsis(), old);
}

#[test]
fn the_control_plane_is_not_rolled() {
    let mut masters = set("web", 1);
    masters["spec"]["template"]["metadata"]["labels"][objects::ROLE] = "master".into();
    let site = Site::new([masters]);
    site.settle("");
    site.run("rollout web --all").exits(1).explains("is of the control plane");

    let mut running = start(&site, "");
    site.declare([set("web", 1)]);
    running.until_says(1, "its template has changed");
    site.run("rollout web --all --wait").exits(0);
    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn plan_names_the_machine_that_a_scale_down_takes_though_a_guest_has_booted_since_the_last_pass() {
    let (site, old) = settled(1);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    site.declare([next(2)]);
    site.start("").until(|| site.machines().iter().filter(|it| it.status.internal_ip().is_some()).count() == 2);
    site.vsis().iter().for_each(|name| site.cloud.ignite(name).unwrap());
    site.declare([next(1)]);

    assert!(steps(&site, "").contains(&format!("delete {} 1", old[0])));
    site.settle("");
    assert!(!site.vsis().contains(&old[0]), "{:?}", site.vsis());
}

//! `vsictl console`, and the diagnosis in `explain`, on a standalone state.

use std::time::Duration;

use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Change, Console, Guest, GuestRule, Route, Scene};
use serde_json::{Value, json};

use crate::support::{OVERDUE, Running, Site, machine, objects};

/// A site whose loop is listening to the Machine `a`, and has stored its cause.
fn wrong_ca() -> (Site, Running) {
    let site = Site::new([machine("a")]);
    site.cloud.configure(|settings| settings.console = Console::Replay);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Plays(Scene::TlsUnknownAuthority)).aged(Duration::from_mins(1)));
    let mut running = site.start("");
    running.until(|| site.machines().iter().any(|machine| machine.status.provider_status.diagnosis.is_some()));
    (site, running)
}

fn json_of(site: &Site, line: &str, code: i32) -> Value {
    serde_json::from_str(&site.run(&format!("{line} -o json")).exits(code).stdout).unwrap()
}

#[test]
fn a_console_that_is_taken_shows_what_is_stored_until_it_is_forced() {
    let (site, _running) = wrong_ca();
    let console = || site.cloud.instance("a").unwrap().console;

    let taken =
        site.run("console a -f files").exits(1).prints("The log that was stored").prints("tls-unknown-authority");
    taken.explains("--force").explains("`vsictl hold a -n openshift-machine-api --for 2h`");
    assert_eq!(json_of(&site, "console a -f files", 1)["source"], "stored");
    assert!(!console().forced);

    let heard = json_of(&site, "console a -f files --force --for 2s", 0);
    assert_eq!((&heard["source"], &heard["cause"]), (&json!("live"), &json!("tls-unknown-authority")));
    assert_eq!((console().forced, console().got_input), (true, false));
}

#[test]
fn lines_are_cleaned_and_a_limit_is_crossed_but_a_person_keeps_the_console() {
    let (site, running) = wrong_ca();
    running.stop();
    site.cloud
        .configure(|settings| (settings.console, settings.console_session) = (Console::Open, Duration::from_secs(2)));
    site.cloud.reset_calls();

    let mut console = Running::spawn(&mut site.command("console a -f files"));
    console.until(|| site.cloud.count(Route::Console) >= 2);
    let text = format!("\x1b[31mloud\x1b]0;title\x07\r\nAuthorization: {}\r\nlast\r\n", objects::SECRET_MARKER);
    site.cloud.change("a", Change::ConsoleText(text)).unwrap();
    console.until_says(1, "last");
    let printed = console.stop().exits(0).prints("loud").prints("Stage:").stdout;
    assert!(!printed.contains('\x1b') && !printed.contains(objects::SECRET_MARKER), "{printed}");

    let mut console = Running::spawn(&mut site.command("console a -f files --force"));
    console.until_says(1, "listening to VSI");
    std::thread::sleep(Duration::from_millis(1200));
    site.cloud.change("a", Change::TakeConsole).unwrap();
    console.finish().exits(1).explains("is taken");
}

#[test]
fn what_keeps_a_console_from_opening_is_named() {
    let (site, running) = wrong_ca();
    running.stop();
    site.run("console a").exits(1).explains("with -f");
    site.run("console b -f files").exits(1).explains("no Machine called b");

    site.cloud.configure(|settings| settings.console = Console::Brief);
    site.run("console a -f files").exits(0).explains("has closed the console").prints("x509");
    site.cloud.configure(|settings| settings.console = Console::Silent);
    site.run("console a -f files --for 2s").exits(0).explains("was silent").prints("The stored diagnosis");
    site.cloud.configure(|settings| settings.console = Console::Forbidden);
    site.run("console a -f files").exits(1).explains("lacks the Console Administrator role");
    site.cloud.change("a", Change::Stop).unwrap();
    site.run("console a -f files").exits(1).explains("only one that runs has a console");
}

#[test]
fn explain_gives_a_lasting_cause_as_data_with_both_ends_of_the_log() {
    let (site, mut running) = wrong_ca();
    site.cloud.age("a", OVERDUE).unwrap();
    running.until(|| site.count(Verdict::ReplacementHeld) == 1);
    running.stop();

    for line in ["explain a", "explain a -f files"] {
        let explained = json_of(&site, line, 0);
        let diagnosis = &explained["diagnosis"];
        let fields = ["stage", "cause", "ignited", "newVsiHelps"].map(|field| &diagnosis[field]);
        assert_eq!(json!(fields), json!(["fetch", "tls-unknown-authority", false, false]));
        assert!(diagnosis["lines"].to_string().contains("x509"));
        assert_eq!(explained["advice"][1], diagnosis["advice"]);
        assert_eq!(explained["probe"], json!([{"port": site.cloud.ssh_port(), "answer": "refused"}]));
        site.run(line).prints("`vsictl retry a").prints("the replacement saved");
    }

    let explained = json_of(&site, "explain a", 0);
    let log: Vec<&str> = explained["evidence"][0]["console"].as_str().unwrap().lines().collect();
    let ends = site.run("explain a --head 1 --tail 1").prints(&format!("  | {}\n  | [", log[0]));
    ends.prints(&format!("--tail]\n  | {}\n", log[log.len() - 1]));
}

#[test]
fn explain_names_the_ways_out_when_no_guest_can_be_reached() {
    let site = Site::new([machine("a")]);
    site.cloud.configure(|settings| (settings.console, settings.guests_silent) = (Console::Forbidden, true));
    site.stick_once("a");
    let mut running = site.start("");
    running.until(|| {
        site.count(Verdict::EvidenceUnavailable) == 1 && !site.machine("a").record().unwrap().probe.0.is_empty()
    });
    running.stop();

    site.run("explain a").exits(0).prints("- Let this host reach").prints("was silent");
}

//! No secret reaches what `vsictl` prints or stores, and the cloud's text stays text.

use std::fs;
use std::time::Duration;

use mock_ibmcloud::{Guest, GuestRule};
use serde_json::json;

use crate::common::*;
use crate::support::{Running, Site, machine, objects, with};

const COMMANDS: [&str; 11] = [
    "status -o wide",
    "status -o json",
    "status -o yaml",
    "validate -f files",
    "validate -f files -o json",
    "plan -f files",
    "plan -f files -o json",
    "explain b -f files",
    "explain b -f files -o json",
    "orphans -f files",
    "orphans -f files -o json",
];

/// All that the commands which only report have to say, whether or not they succeed.
fn reports(site: &Site) -> String {
    let printed = |command| {
        let run = site.run(&format!("-vvv {command}"));
        assert!(matches!(run.code, Some(0 | 1)), "{command}: {run:?}");
        run.stdout + &run.stderr
    };
    COMMANDS.map(printed).concat()
}

/// The bytes of the state's files, the write-ahead log with its earlier versions included.
fn stored(site: &Site) -> String {
    let files = fs::read_dir(site.path(".vsictl")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into()
}

#[track_caller]
fn until_shown(site: &Site, running: &mut Running, name: &str, text: &str) {
    running.until(|| site.machines().iter().any(|m| m.name() == name && json!(m).to_string().contains(text)));
}

#[test]
fn a_cloud_that_echoes_every_secret_gets_none_into_the_output_or_the_state() {
    let site = Site::new(["a", "b"].map(|name| with(machine(name), "tags", json!([{ "name": "blue" }]))));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let front = runtime.block_on(Front::start(&site.cloud));
    let endpoints = objects::infrastructure(site.cloud.endpoints()).to_string();
    site.write_text("endpoints.yaml", &endpoints.replace(&site.cloud.endpoints().iam, &front.url));
    site.write("user-data.yaml", [objects::secret("user-data", "userData", &marked_user_data())]);
    site.use_key(API_KEY);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let start = |flags: &str| site.start(&format!("-vvv --replacement disabled {} {flags}", site.tcp_check()));
    let mut shown = Vec::new();

    for (request, flags) in [("POST /identity/token", "-o json"), ("GET /v1/", ""), ("POST /v1/instances?", "-o json")]
    {
        front.echo(request);
        let mut running = start(flags);
        running.until_says(1, "you sent");
        shown.extend([running.output(), reports(&site)]);
    }

    front.echo("POST /v3/tags/attach");
    let mut running = start("--console off");
    for name in ["a", "b"] {
        until_shown(&site, &mut running, name, "TaggingFailed");
    }

    shown.push(running.output());
    drop(running);

    front.echo(&format!("GET /v1/instances/{}/console", site.cloud.instance("a").unwrap().id));
    site.cloud.change("b", telling_console()).unwrap();
    for name in ["a", "b"] {
        site.cloud.age(name, Duration::from_mins(15)).unwrap();
    }
    let mut running = start("--console on");
    until_shown(&site, &mut running, "a", "The console could not be seen");
    until_shown(&site, &mut running, "b", "refused [redacted]");

    site.cloud.change("b", telling_status()).unwrap();
    until_shown(&site, &mut running, "b", "is stopped");

    front.echo("DELETE /v1/instances/");
    site.run("delete machine a").exits(0);
    until_shown(&site, &mut running, "a", "DeleteFailed");

    shown.push(reports(&site));
    front.relent();
    running.until_says(1, "it is deleted");

    shown.push(running.output());
    let (shown, stored) = (shown.concat(), stored(&site));
    assert!(shown.contains("Full config") && stored.contains("Full config"), "the console was kept");
    front.assert_fit_to_show(&shown);
    front.assert_no_secret_in(&stored);
}

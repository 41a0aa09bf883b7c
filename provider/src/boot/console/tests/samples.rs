//! Labelled logs from outside the repository.

use std::path::PathBuf;
use std::{env, fs};

use base64::Engine as _;
use serde_json::{Map, Value, json};

use super::*;

fn folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// The user data in the manifests that go with a log.
fn user_data(log: &str) -> String {
    let file = if log.contains("proxy") { "02-proxy-stub.yaml" } else { "01-installer-stub.yaml" };
    let folder = folder("USER_DATA_SAMPLES").expect("CONSOLE_SAMPLES needs USER_DATA_SAMPLES");
    let manifests = fs::read_to_string(folder.join(file)).unwrap();
    let value = manifests.split_once("userData: ").unwrap().1;
    value.strip_prefix('|').map_or_else(
        || String::from_utf8(base64::engine::general_purpose::STANDARD.decode(value.trim()).unwrap()).unwrap(),
        String::from,
    )
}

/// `CONSOLE_SAMPLES` may name a folder of logs with an `expect.json`, and `USER_DATA_SAMPLES` that of their user data.
#[test]
fn each_labelled_log_gets_its_label() {
    let Some(folder) = folder("CONSOLE_SAMPLES") else { return };
    let labels: Map<String, Value> = serde_json::from_slice(&fs::read(folder.join("expect.json")).unwrap()).unwrap();
    assert!(!labels.is_empty(), "CONSOLE_SAMPLES names a folder with no labels");
    let mut wrong = Vec::new();
    for (name, label) in labels {
        let bytes = fs::read(folder.join(&name)).unwrap();
        for (created_at, user_data) in [("2026-03-10T09:00:00Z".parse().ok(), user_data(&name)), (None, String::new())]
        {
            let prefixes = each_prefix(ConsoleLog::new(created_at, Arc::new(user_data.into())), &bytes);
            let last = prefixes.last().unwrap();
            let shown = last.lines.join("\n").to_lowercase();
            let mentions = label["mentions"].as_array().unwrap();
            if ["stage", "cause", "ignited", "newVsiHelps"].iter().any(|field| json!(last)[field] != label[field])
                || mentions.iter().any(|mention| !shown.contains(&mention.as_str().unwrap().to_lowercase()))
                || prefixes.iter().skip_while(|prefix| !prefix.ignited).any(|prefix| !prefix.ignited)
            {
                wrong.push(format!("{name}: {last:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

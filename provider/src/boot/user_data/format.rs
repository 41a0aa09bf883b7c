//! Whether user data is meant for Ignition. The image is not known here, so the text must show it.

use super::{data_url, json, resource};

/// The first words by which cloud-init and its like recognise their own. What follows may well mention Ignition.
const OTHER_HEADERS: [&str; 8] =
    ["#!", "#cloud-", "#include", "#part-handler", "#ps1", "## template:", "content-type:", "mime-version:"];
const BUTANE_VARIANTS: [&str; 6] = ["fcos", "openshift", "rhcos", "flatcar", "r4e", "fiot"];
const QUOTES: [char; 7] = ['"', '\'', '\\', '“', '”', '‘', '’'];

/// Enough of a gzipped text to tell what it is.
const PEEK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// An Ignition config, perhaps a broken one.
    Ignition,
    /// Meant for Ignition, in a form that it does not read. The text says which.
    Mistaken(&'static str),
    OtherJson,
    Other,
}

impl Format {
    pub(super) fn of(text: &str) -> Self {
        match Self::of_plain(text) {
            Self::Other if is_encoded_config(text) => Self::Mistaken(
                "is an Ignition config in base64, and Ignition reads only JSON; it was encoded once too often",
            ),
            format => format,
        }
    }

    fn of_plain(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let starts_with = |header: &&str| text.get(..header.len()).is_some_and(|it| it.eq_ignore_ascii_case(header));
        if OTHER_HEADERS.iter().any(starts_with) {
            Self::Other
        } else if let Some(members) = json::members(text) {
            if members.iter().any(|(key, _)| key.eq_ignore_ascii_case("ignition")) {
                Self::Ignition
            } else {
                Self::OtherJson
            }
        } else if looks_like_json(text) && has_ignition_key(text) {
            if text.starts_with(QUOTES) {
                Self::Mistaken("is an Ignition config inside quotes, and Ignition reads only a JSON object")
            } else {
                Self::Ignition
            }
        } else if yaml_value(text, "variant").is_some_and(|variant| BUTANE_VARIANTS.contains(&variant)) {
            Self::Mistaken("is Butane source, and Ignition reads only the JSON that butane makes from it")
        } else if yaml_value(text, "kind") == Some("MachineConfig") {
            Self::Mistaken("is a MachineConfig, which is for the cluster; Ignition reads only its own JSON")
        } else if yaml_value(text, "ignition").is_some_and(|value| value.is_empty() || value.starts_with('{')) {
            Self::Mistaken("is an Ignition config in YAML, and Ignition reads only JSON")
        } else {
            Self::Other
        }
    }
}

fn looks_like_json(text: &str) -> bool {
    let is_remark =
        |line: &&str| line.is_empty() || ["#", "//", "/*", "---", "```"].iter().any(|it| line.starts_with(it));
    let mut content = text.lines().map(str::trim).filter(|line| !is_remark(line)).flat_map(str::chars);
    content.find(|c| !QUOTES.contains(c) && *c != '[') == Some('{')
}

fn has_ignition_key(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    text.match_indices("ignition").any(|(at, key)| {
        let (before, after) = (&text[..at], &text[at + key.len()..]);
        let starts_member = before.trim_end_matches(QUOTES).trim_end().ends_with(['{', ',', '}']);
        let is_key = after.trim_start_matches(QUOTES).trim_start().starts_with(':');
        (starts_member && (is_key || after.starts_with('"'))) || (before.ends_with(QUOTES) && is_key)
    })
}

/// The value of a key at the top level of YAML.
fn yaml_value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.split('#').next()?.trim().trim_matches(QUOTES))
}

fn is_encoded_config(text: &str) -> bool {
    let mut text = text.to_owned();
    // Each round makes the text shorter, except after gzip, which ends the search.
    while let Some(bytes) = data_url::base64(&text.split_whitespace().collect::<String>()).filter(|it| !it.is_empty()) {
        let unzipped = resource::gunzip(&bytes, PEEK_BYTES);
        text = String::from_utf8_lossy(unzipped.as_ref().unwrap_or(&bytes)).into_owned();
        if matches!(Format::of_plain(&text), Format::Ignition | Format::Mistaken(_)) {
            return true;
        } else if unzipped.is_some() {
            break;
        }
    }
    false
}

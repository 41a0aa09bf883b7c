//! Follows a config and the configs inside it in Ignition's order, as far as that needs no network.

use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::authorities::Authorities;
use super::finding::Findings;
use super::format::Format;
use super::rules::{AUTHORITIES, FILE_CONTENTS, MERGE, REPLACE, each};
use super::{json, resource, rules, schema, version};
use crate::Time;
use crate::text::printable;

/// Gzip can pack far more than is worth reading on every pass. What lies beyond these is not judged.
const MAX_INLINE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 8;

const APPEND: &str = "ignition.config.append";

/// A remote config and its proxy, fit to be shown.
pub(super) struct Remote {
    pub source: String,
    pub proxy: Option<String>,
}

/// The first remote config that `text` names. A broken config has one too, where it can be made out.
pub(super) fn follow(text: &str, now: Time, found: &mut Findings) -> Option<Remote> {
    let authorities = Authorities::default();
    let mut walk = Walk { now, budget: MAX_INLINE_BYTES, authorities, proxies: Value::Null, remote: None };
    walk.config(text, 0, found);
    walk.remote
}

struct Walk {
    now: Time,
    budget: usize,
    authorities: Authorities,
    proxies: Value,
    remote: Option<Remote>,
}

impl Walk {
    fn config(&mut self, text: &str, depth: usize, found: &mut Findings) {
        let Some((config, is_checked)) = parse(text, found) else { return };
        // Further findings would be guesses, or follow from the first. Only the source is still of use.
        let mut discarded = Findings::default();
        let found = if is_checked { found } else { &mut discarded };

        self.trust(&config, found);
        // In a merged config, a CA's header without a value removes the parent's.
        for (path, authority) in each(&config, AUTHORITIES).iter().filter(|_| depth == 0) {
            resource::check_sendable(authority, path, found);
        }
        if config["ignition"]["proxy"].is_object() {
            self.proxies = config["ignition"]["proxy"].clone();
        }
        let (mut references, merged) = (each(&config, REPLACE), each(&config, MERGE));
        references.retain(|(_, replacement)| replacement["source"].is_string());
        if references.is_empty() {
            references = merged;
        } else if !merged.is_empty() {
            found.warning_at(MERGE, "Ignition ignores, because replace is set");
        }
        for (path, reference) in &references {
            self.reference(path, reference, depth, found);
        }
        self.append(&config, depth, found);
        for (path, contents) in FILE_CONTENTS.iter().flat_map(|keys| each(&config, keys)) {
            // Another config may override the file, and then it is never unpacked.
            if let Err(fault) = resource::contents(contents, &mut self.budget) {
                found.warning_at(&path, fault);
            }
        }
    }

    fn trust(&mut self, config: &Value, found: &mut Findings) {
        for (path, authority) in each(config, AUTHORITIES) {
            let added = resource::text(authority, &mut self.budget).and_then(|bundle| {
                match bundle.as_deref() {
                    None => self.authorities.incomplete = true,
                    Some("") => found.warning_at(&path, "is empty, so it adds nothing to the image's own CAs"),
                    Some(bundle) => self.authorities.add(bundle)?,
                }
                Ok(())
            });
            if let Err(fault) = added {
                self.authorities.incomplete = true;
                found.error_at(&path, fault);
            }
        }
    }

    fn reference(&mut self, path: &str, reference: &Value, depth: usize, found: &mut Findings) {
        resource::check_sendable(reference, path, found);
        match resource::text(reference, &mut self.budget) {
            Err(fault) => found.error_at(path, fault),
            Ok(Some(text)) if depth < MAX_DEPTH => {
                let mut inner = Findings::default();
                self.config(&text, depth + 1, &mut inner);
                found.add_embedded(path, inner);
            }
            Ok(_) => {
                self.fetch(path, resource::source(reference), found);
                // That config may bring CAs for the ones after it.
                self.authorities.incomplete = true;
            }
        }
    }

    fn fetch(&mut self, path: &str, source: &str, found: &mut Findings) {
        let scheme = resource::scheme(source);
        if scheme == "data" {
            return found.warning_at(path, "is too large or too deeply nested to be checked");
        }
        let url = Url::parse(source).ok();
        // The url crate supplies missing slashes, and refuses the zone of an IPv6 address. Go does neither.
        let authority = source.get(scheme.len()..).and_then(|rest| rest.strip_prefix("://"));
        let has_host = authority.is_some_and(|it| !it.starts_with('/') && (url.is_some() || it.contains("%25")));
        if !has_host && matches!(&*scheme, "http" | "https" | "tftp") {
            found.error_at(path, "has a source without a usable host and port");
        } else if source.ends_with(' ') {
            found.warning_at(path, "has a source that ends in a space");
        }
        // In a text that is no URL, there is no telling which part is the password.
        let Some(url) = url.filter(|url| url.has_host() || source.starts_with("arn:")) else { return };
        self.authorities.check(&url, self.now, found);
        let proxy = self.proxies[format!("{scheme}Proxy")].as_str().and_then(|proxy| Url::parse(proxy).ok());
        let proxy = proxy.filter(Url::has_host).map(|proxy| shown(&proxy, ""));
        let remote = Remote { source: shown(&url, url.path()), proxy };
        self.remote.get_or_insert(remote);
    }

    /// Spec 2's word for merge, which is left behind when only the version is raised.
    fn append(&mut self, config: &Value, depth: usize, found: &mut Findings) {
        let had_remote = self.remote.is_some();
        let appended = each(config, APPEND);
        for (path, reference) in appended.iter().filter(|(_, it)| !resource::source(it).is_empty()) {
            self.reference(path, reference, depth, &mut Findings::default());
        }
        if depth == 0 && !had_remote && self.remote.is_some() {
            found.error_at(APPEND, "spec 3 ignores, so the guest would boot without that config; it needs merge");
        } else if !appended.is_empty() {
            found.warning_at(APPEND, "spec 3 ignores; it needs merge");
        }
    }
}

/// The config, and whether it is of a known spec and passed Ignition's validation.
fn parse(text: &str, found: &mut Findings) -> Option<(Value, bool)> {
    let unmarked = text.trim_start_matches('\u{feff}');
    if unmarked.len() < text.len() {
        found.error("starts with a byte-order mark, which Ignition refuses; save it as UTF-8 without one");
    }
    let raw = match serde_json::from_str::<&RawValue>(unmarked) {
        Ok(raw) => raw,
        Err(error) => {
            let (line, column) = (error.line(), error.column());
            found.error(match Format::of(text) {
                _ if text.trim().is_empty() => "is empty".into(),
                Format::Mistaken(mistake) => mistake.into(),
                _ => format!("is an Ignition config that is not valid JSON, at its line {line}, column {column}"),
            });
            return None;
        }
    };
    let head = json::read(raw, &schema::VERSION_ONLY, 0, &mut Findings::default());
    let version = head["ignition"]["version"].as_str().unwrap_or_default();
    let Some(minor) = version::minor(version, found) else {
        return Some((json::read(raw, &schema::CONFIG, version::NEWEST, &mut Findings::default()), false));
    };
    let config = json::read(raw, &schema::CONFIG, minor, found);
    if !found.has_errors() {
        rules::check(&config, minor, found);
    }
    Some((config, !found.has_errors()))
}

fn shown(url: &Url, path: &str) -> String {
    let host = url.host_str().map(|host| format!("//{host}")).unwrap_or_default();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    printable(&format!("{}:{host}{port}{path}", url.scheme()), 200)
}

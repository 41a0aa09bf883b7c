//! What a VSI's user data will make Ignition do.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use x509_parser::pem::Pem;

use crate::Time;
use crate::clock::stamp;
use crate::text::printable;

/// IBM says "64 K bytes". This is the larger reading, so that nothing it would take is refused.
const MAX_BYTES: usize = 65_536;

/// The facts about user data that decisions rest on. It holds none of the data's secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserData {
    /// The remote config that Ignition fetches, without credentials or query. `None` if it fetches none.
    pub source: Option<String>,
    /// Why a VSI could never boot from it.
    pub problem: Option<String>,
    /// It is meant for Ignition, whether or not Ignition could use it.
    pub is_ignition: bool,
    /// The first 3 bytes of its SHA-256, in hex: enough to notice a change, and too little to give the data away.
    pub fingerprint: String,
}

impl UserData {
    /// Reads user data, judging certificates as of `now`.
    pub fn read(text: &str, now: Time) -> Self {
        let parsed = serde_json::from_str::<Value>(text);
        // Other user data, such as a cloud-config in YAML's flow style, need not be JSON.
        let is_ignition = text.trim_start().starts_with('{') && text.contains("\"ignition\"");
        let broken_at = parsed.as_ref().err().filter(|_| is_ignition).map(|error| (error.line(), error.column()));
        let config = parsed.unwrap_or_default();
        let ignition = &config["ignition"];
        let source = remote_source(&ignition["config"]);
        let version = ignition["version"].as_str().unwrap_or_default();
        let problem = if text.trim().is_empty() {
            Some("is empty".into())
        } else if text.len() > MAX_BYTES {
            Some(format!("is {} bytes, and IBM Cloud takes at most {MAX_BYTES}", text.len()))
        } else if let Some((line, column)) = broken_at {
            Some(format!("is an Ignition config that is not valid JSON, at its line {line}, column {column}"))
        } else if version.starts_with("2.") {
            Some(format!(
                "is of Ignition spec {}, which current images refuse; it needs spec 3",
                printable(version, 20)
            ))
        } else if source.as_ref().is_some_and(|source| source.starts_with("https:")) {
            last_expiry(&ignition["security"]["tls"]["certificateAuthorities"]).filter(|expiry| *expiry < now).map(
                |expiry| format!("trusts a CA that expired at {}, so Ignition cannot fetch its config", stamp(expiry)),
            )
        } else {
            None
        };
        Self { source, problem, is_ignition, fingerprint: fingerprint(text) }
    }
}

fn fingerprint(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(3).map(|byte| format!("{byte:02x}")).collect()
}

fn remote_source(config: &Value) -> Option<String> {
    let sources: Vec<&str> = match config["replace"]["source"].as_str().filter(|source| !source.is_empty()) {
        Some(replacement) => vec![replacement],
        None => ["merge", "append"].iter().flat_map(|key| sources(&config[key])).collect(),
    };
    let url = sources.into_iter().filter_map(|source| url::Url::parse(source).ok()).find(url::Url::has_host)?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(printable(&format!("{}://{}{port}{}", url.scheme(), url.host_str()?, url.path()), 200))
}

fn sources(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(|entry| entry["source"].as_str())
}

/// When the last of the CAs expires. `None` if any of them cannot be read, as that one may be good.
fn last_expiry(authorities: &Value) -> Option<Time> {
    let mut last = None;
    for source in sources(authorities) {
        let bundle = data_url(source)?;
        let expiries: Option<Vec<Time>> = Pem::iter_from_buffer(&bundle)
            .map(|pem| Time::from_timestamp(pem.ok()?.parse_x509().ok()?.validity().not_after.timestamp(), 0))
            .collect();
        last = last.max(Some(expiries?.into_iter().max()?));
    }
    last
}

fn data_url(source: &str) -> Option<Vec<u8>> {
    let (media_type, payload) = source.strip_prefix("data:")?.split_once(',')?;
    let payload: Vec<u8> = percent_encoding::percent_decode_str(payload).collect();
    if media_type.ends_with(";base64") { STANDARD.decode(payload).ok() } else { Some(payload) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> UserData {
        UserData::read(text, "2026-01-01T00:00:00Z".parse().unwrap())
    }

    fn stub(source: &str, authorities: &[String]) -> String {
        let authorities: Vec<_> = authorities.iter().map(|source| json!({"source": source})).collect();
        let security = json!({"tls": {"certificateAuthorities": authorities}});
        json!({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": source}]}, "security": security}})
            .to_string()
    }

    fn ca_until(year: i32) -> String {
        let mut ca = rcgen::CertificateParams::default();
        ca.not_after = rcgen::date_time_ymd(year, 1, 1);
        let pem = ca.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        format!("data:text/plain;charset=utf-8;base64,{}", STANDARD.encode(pem))
    }

    #[test]
    fn the_source_is_shown_without_its_credentials() {
        let data = read(&stub("https://me:pw@mcs.invalid:22623/config/worker?token=t", &[]));
        assert_eq!((data.source.as_deref(), data.problem), (Some("https://mcs.invalid:22623/config/worker"), None));
    }

    #[test]
    fn scripts_and_inline_configs_fetch_nothing() {
        for text in ["#cloud-config\nruncmd: []", "{runcmd: []}", &stub("data:,%7B%7D", &[])] {
            assert_eq!((read(text).source, read(text).problem), (None, None), "{text}");
        }
    }

    #[test]
    fn an_expired_ca_matters_only_when_it_is_needed_and_no_other_may_be_good() {
        let problem = |source, authorities: &[String]| read(&stub(source, authorities)).problem;
        assert!(problem("https://mcs.invalid", &[ca_until(2020), ca_until(2025)]).unwrap().contains("2025-01-01"));
        assert_eq!(problem("https://mcs.invalid", &[ca_until(2020), ca_until(2030)]), None);
        assert_eq!(problem("https://mcs.invalid", &[ca_until(2020), "https://ca.invalid".into()]), None);
        assert_eq!(problem("http://mcs.invalid", &[ca_until(2020)]), None);
    }

    #[test]
    fn the_size_limit_is_exact() {
        assert_eq!(read(&"x".repeat(MAX_BYTES)).problem, None);
        assert!(read(&"x".repeat(MAX_BYTES + 1)).problem.is_some());
    }

    proptest! {
        #[test]
        fn a_config_that_was_cut_short_is_refused_without_being_quoted(cut in 1..80_usize) {
            let whole = stub("https://mcs.invalid/?hunter2", &[]);
            let problem = read(&whole[..whole.len() - cut]).problem.unwrap();
            prop_assert!(problem.contains("not valid JSON") && !problem.contains("hunter2"));
        }
    }
}

//! What a VSI's user data will make Ignition do.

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
}

impl UserData {
    /// Reads user data, judging certificates as of `now`.
    pub fn read(text: &str, now: Time) -> Self {
        let config: Value = serde_json::from_str(text).unwrap_or_default();
        let ignition = &config["ignition"];
        let source = remote_source(&ignition["config"]);
        let version = ignition["version"].as_str().unwrap_or_default();
        let problem = if text.trim().is_empty() {
            Some("is empty".into())
        } else if text.len() > MAX_BYTES {
            Some(format!("is {} bytes, and IBM Cloud takes at most {MAX_BYTES}", text.len()))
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
        Self { source, problem }
    }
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

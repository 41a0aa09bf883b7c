//! A source with its compression, hash and headers: how a config names another config, a CA or a file's contents.

use std::io::Read as _;

use aws_lc_rs::digest::{Algorithm, SHA256, SHA512};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::finding::Findings;
use super::{data_url, hex_digest};

/// Each with the minor version of spec 3 that brought it.
const SCHEMES: [(&str, u32); 7] =
    [("http", 0), ("https", 0), ("tftp", 0), ("s3", 0), ("data", 0), ("gs", 2), ("arn", 4)];
const HASHES: [(&str, &Algorithm, u32); 2] = [("sha512-", &SHA512, 0), ("sha256-", &SHA256, 1)];

pub(super) fn source(resource: &Value) -> &str {
    resource["source"].as_str().unwrap_or_default()
}

pub(super) fn scheme(url: &str) -> String {
    url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default()
}

/// What Ignition refuses in a resource before it fetches anything.
pub(super) fn check(resource: &Value, path: &str, minor: u32, found: &mut Findings) {
    let mut refuse = |key: &str, fault: &str| found.error_at(&format!("{path}.{key}"), fault);
    let url = source(resource);
    if let Some(fault) = url_fault(url, minor).filter(|_| !url.is_empty()) {
        refuse("source", &fault);
    }
    if !matches!(resource["compression"].as_str(), None | Some("" | "gzip")) {
        refuse("compression", "must be gzip or empty");
    }
    match resource["verification"]["hash"].as_str().map(hash) {
        Some(None) => refuse("verification.hash", "must be sha512- or sha256- and the whole sum in hex"),
        Some(Some((_, _, since))) if since > minor => refuse("verification.hash", "must be sha512 in this spec"),
        _ => {}
    }
    let headers = resource["httpHeaders"].as_array().map(Vec::as_slice).unwrap_or_default();
    if !headers.is_empty() && !matches!(&*scheme(url), "http" | "https") {
        refuse("httpHeaders", "needs an http or https source");
    }
    if headers.iter().any(|header| header["name"].as_str().is_none_or(str::is_empty) || header["value"] == "") {
        refuse("httpHeaders", "holds an empty name or value");
    }
}

/// A header without a value passes validation, and fails when Ignition builds the request.
pub(super) fn check_sendable(resource: &Value, path: &str, found: &mut Findings) {
    if resource["httpHeaders"].as_array().into_iter().flatten().any(|header| header["value"].is_null()) {
        found.error_at(&format!("{path}.httpHeaders"), "holds a header without a value, which Ignition cannot send");
    }
}

fn url_fault(url: &str, minor: u32) -> Option<String> {
    let scheme = scheme(url);
    match SCHEMES.iter().find(|(name, _)| *name == scheme) {
        _ if url.contains(|c: char| c.is_ascii_control()) => Some("holds a line break or a control character".into()),
        None => Some("must start with a scheme that Ignition knows, such as https:// or data:".into()),
        Some((name, since)) if *since > minor => Some(format!("needs spec 3.{since}.0 for the scheme {name}")),
        Some(("data", _)) => data_url::decode(url).err().map(Into::into),
        Some(_) => is_malformed(url).then(|| "is not a valid URL".into()),
    }
}

/// Whether Go refuses the URL. The `url` crate cannot say: it mends some of these, and refuses others that Go takes.
pub(super) fn is_malformed(url: &str) -> bool {
    let Some((_, rest)) = url.split(['?', '#']).next().and_then(|url| url.split_once("://")) else { return false };
    let authority = rest.split('/').next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host.rsplit(']').next().and_then(|host| host.rsplit_once(':')).map_or("", |(_, port)| port);
    url.contains(|c: char| c.is_ascii_control())
        || authority.contains([' ', '{', '}', '|', '\\', '^', '`'])
        || !port.bytes().all(|byte| byte.is_ascii_digit())
        || data_url::has_bad_escape(rest)
}

fn hash(text: &str) -> Option<(&'static Algorithm, &str, u32)> {
    HASHES.into_iter().find_map(|(prefix, algorithm, since)| {
        let sum = text.strip_prefix(prefix).filter(|sum| sum.len() == 2 * algorithm.output_len())?;
        Some((algorithm, sum, since))
    })
}

/// The bytes of an inline resource, as Ignition gets them. They are taken from `budget`.
///
/// `Ok(None)` if they cannot be known: the source is remote or is refused by [`check`], or they exceed the budget.
pub(super) fn contents(resource: &Value, budget: &mut usize) -> Result<Option<Vec<u8>>, &'static str> {
    let Ok(mut bytes) = data_url::decode(source(resource)) else { return Ok(None) };
    if resource["compression"] == "gzip" {
        bytes = gunzip(&bytes, *budget + 1).ok_or("is marked as gzip, and is not valid gzip")?;
    }
    let fits = bytes.len() <= *budget;
    *budget = budget.saturating_sub(bytes.len());
    match resource["verification"]["hash"].as_str().and_then(hash) {
        Some((algorithm, sum, _)) if fits && !hex_digest(algorithm, &bytes).eq_ignore_ascii_case(sum) => {
            Err("does not match its verification.hash, which is of the uncompressed data")
        }
        _ => Ok(fits.then_some(bytes)),
    }
}

/// As [`contents`], for a config or a CA: Ignition must then read it, so it cannot be left compressed.
pub(super) fn text(resource: &Value, budget: &mut usize) -> Result<Option<String>, &'static str> {
    match contents(resource, budget)? {
        _ if source(resource).is_empty() => Err("has no source"),
        Some(bytes) if bytes.starts_with(&[0x1f, 0x8b]) => {
            Err("is gzipped, and needs \"compression\": \"gzip\" and spec 3.1.0 or later")
        }
        bytes => Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())),
    }
}

/// The first `limit` bytes of the uncompressed data.
pub(super) fn gunzip(bytes: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(bytes).take(limit as u64).read_to_end(&mut plain).ok().map(|_| plain)
}

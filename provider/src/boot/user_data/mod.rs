//! What a VSI's user data will make Ignition do.
//!
//! A false block stops a healthy scale-up, so only what no image could boot from is an error. The rest is a warning.

mod authorities;
mod config;
mod data_url;
mod finding;
mod format;
mod json;
mod resource;
mod rules;
mod schema;
#[cfg(test)]
mod tests;
mod version;

use aws_lc_rs::digest::{Algorithm, digest};
use aws_lc_rs::hmac;
use secrecy::{ExposeSecret as _, SecretString};

pub use self::finding::Finding;
use self::finding::Findings;
use self::format::Format;
use crate::Time;

/// IBM says "64 K bytes". This is the larger reading, so that nothing it would take is refused.
const MAX_BYTES: usize = 65_536;

/// The facts about user data that decisions rest on. It holds none of the data's secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserData {
    /// The first remote config that it names, without credentials or query. `None` if it names none.
    pub source: Option<String>,
    /// The proxy that is set for the scheme of `source`, without credentials.
    pub proxy: Option<String>,
    /// Why a VSI could never boot from it.
    pub problem: Option<String>,
    /// What is wrong or doubtful, `problem` included. The list is cut at a few errors and a few warnings.
    pub findings: Vec<Finding>,
    /// It is meant for Ignition, whether or not Ignition could use it.
    pub is_ignition: bool,
}

impl UserData {
    /// Whether a guest can boot from it and fetches no remote Ignition config, as with cloud-init or no user data.
    ///
    /// Under `replacement: auto` a stuck VSI with such user data is kept, unless it never ran.
    pub fn is_local(&self) -> bool {
        self.source.is_none() && self.problem.is_none()
    }

    /// Reads user data, judging certificates as of `now`.
    pub fn read(text: &str, now: Time) -> Self {
        let format = Format::of(text);
        let mut found = Findings::default();
        if text.trim().is_empty() {
            found.error("is empty");
        } else if text.len() > MAX_BYTES {
            found.error(format!("is {} bytes, and IBM Cloud takes at most {MAX_BYTES}", text.len()));
        }
        let mut remote = None;
        match format {
            Format::Ignition => remote = config::follow(text, now, &mut found),
            Format::Mistaken(mistake) => found.error(mistake),
            Format::OtherJson => found.warning("is JSON without an ignition section, so Ignition would refuse it"),
            Format::Other => {}
        }
        let (source, proxy) = remote.map(|remote| (remote.source, remote.proxy)).unzip();
        let findings = found.into_list();
        Self {
            source,
            proxy: proxy.flatten(),
            problem: findings.iter().find(|finding| finding.blocks).map(|finding| finding.message.clone()),
            findings,
            is_ignition: matches!(format, Format::Ignition | Format::Mistaken(_)),
        }
    }

    /// The first 8 bytes of the HMAC-SHA-256 of `text`, in hex. Only who has the key can test a guess at the data. With an
    /// empty key anyone can, so there are only 3 bytes, which a great many wrong guesses fit too.
    pub fn fingerprint(text: &SecretString, key: &SecretString) -> String {
        let length = if key.expose_secret().is_empty() { 3 } else { 8 };
        let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose_secret().as_bytes());
        let tag = hmac::sign(&key, text.expose_secret().as_bytes());
        tag.as_ref().iter().take(length).map(|byte| format!("{byte:02x}")).collect()
    }
}

fn hex_digest(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

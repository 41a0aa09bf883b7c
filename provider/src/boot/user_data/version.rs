//! Which spec a config asks for.

use super::finding::Findings;

/// The newest stable spec that the schema describes, as the minor version of spec 3.
pub(super) const NEWEST: u32 = 6;

/// Ignition takes only the experimental spec of its own day. No image for IBM Cloud had an older one than this.
const OLDEST_EXPERIMENTAL: u32 = 4;

/// The minor version of spec 3 by which the config can be checked. `None` if there is none, and `found` says why.
pub(super) fn minor(version: &str, found: &mut Findings) -> Option<u32> {
    let known = format!("3.0.0 to 3.{NEWEST}.0");
    let (numbers, suffix) = version.strip_suffix("-experimental").map_or((version, ""), |it| (it, "-experimental"));
    let numbers: Vec<u32> = numbers.split('.').map(str::parse).collect::<Result<_, _>>().unwrap_or_default();
    match (numbers.as_slice(), suffix) {
        (&[3, minor @ ..=NEWEST, 0], "") => return Some(minor),
        ([3, minor, 0], "") => found.warning(format!(
            "is of Ignition spec 3.{minor}.0, which is newer than {known}; it is not checked, and may be refused"
        )),
        ([3, minor @ (OLDEST_EXPERIMENTAL..), 0], _) => found.warning(format!(
            "is of Ignition spec 3.{minor}.0{suffix}, which only a few releases of Ignition take; it is not checked"
        )),
        ([major @ 1..=2, minor, patch], _) => found.error(format!(
            "is of Ignition spec {major}.{minor}.{patch}{suffix}, which current images refuse; it needs spec 3"
        )),
        ([major, minor, patch], _) => found.error(format!(
            "has the version {major}.{minor}.{patch}{suffix}, which is no Ignition spec; those are {known}"
        )),
        _ if version.is_empty() => found.error("has no text in ignition.version; it needs a spec such as \"3.2.0\""),
        _ => found.error_at("ignition.version", "must be three numbers, such as 3.2.0"),
    }
    None
}

//! The CAs that a config adds to the image's own, and whether any of them is still good.

use url::Url;

use super::data_url;
use super::finding::Findings;
use crate::Time;
use crate::clock::stamp;

const MACHINE_CONFIG_PORT: u16 = 22623;

#[derive(Default)]
pub(super) struct Authorities {
    /// From when and until when each is valid.
    periods: Vec<(Time, Time)>,
    /// There may be more, as in a bundle that is fetched.
    pub incomplete: bool,
}

impl Authorities {
    /// Ignition stops at any block that is no certificate, and at anything after the last block.
    pub(super) fn add(&mut self, bundle: &str) -> Result<(), &'static str> {
        let lines: Vec<&str> = bundle.lines().map(|line| line.trim_end_matches([' ', '\t'])).collect();
        let mut rest = lines.as_slice();
        while !rest.is_empty() {
            let Some((der, after)) = next_block(rest) else {
                return Err(if rest.len() == lines.len() {
                    "is not PEM: it needs whole lines for BEGIN and END, with base64 between them"
                } else if rest.iter().all(|line| line.is_empty()) {
                    "has an empty line after its last certificate, and Ignition stops at that"
                } else {
                    "has text after its last whole certificate, and Ignition stops at that"
                });
            };
            self.periods.push(period(&der).ok_or("holds a PEM block that is not a certificate")?);
            rest = after;
        }
        Ok(())
    }

    /// Reports it if none of the CAs can vouch for `source` at `now`.
    pub(super) fn check(&self, source: &Url, now: Time, found: &mut Findings) {
        let is_good = |(from, until): &(Time, Time)| (*from..=*until).contains(&now);
        if source.scheme() != "https" || self.incomplete || self.periods.iter().any(is_good) {
            return;
        }
        let Some((from, until)) = self.periods.iter().max_by_key(|(_, until)| *until) else { return };
        let expired = format!("trusts a CA that expired at {}", stamp(*until));
        if *until >= now {
            // Ignition tries again until the time comes.
            found.warning(format!("trusts a CA that is not valid until {}", stamp(*from)));
        } else if source.port() == Some(MACHINE_CONFIG_PORT) && source.path().starts_with("/config/") {
            found.blocking_warning(format!(
                "{expired}; no public CA vouches for a machine config server, so no VSI is created from it"
            ));
        } else {
            found.warning(format!("{expired}, so one of the image's own CAs must vouch for its source"));
        }
    }
}

fn period(der: &[u8]) -> Option<(Time, Time)> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok().filter(|(rest, _)| rest.is_empty())?;
    let validity = certificate.validity();
    let time = |time: x509_parser::time::ASN1Time| Time::from_timestamp(time.timestamp(), 0);
    time(validity.not_before).zip(time(validity.not_after))
}

/// The first whole PEM block, and the lines after it. As in Go, text and damaged blocks before it are passed over.
fn next_block<'a>(lines: &'a [&'a str]) -> Option<(Vec<u8>, &'a [&'a str])> {
    let mut open = None;
    for (i, line) in lines.iter().enumerate() {
        if let Some(label) = line.strip_prefix("-----BEGIN ") {
            open = label.ends_with("-----").then_some((label, i + 1));
        } else if let Some(closed) = line.strip_prefix("-----END ")
            && let Some((_, start)) = open.take().filter(|(label, _)| *label == closed)
        {
            let body = lines[start..i].iter().skip_while(|header| header.contains(':'));
            if let Some(der) = data_url::base64(&body.flat_map(|it| it.split([' ', '\t', '\r'])).collect::<String>()) {
                return Some((der, &lines[i + 1..]));
            }
        }
    }
    None
}

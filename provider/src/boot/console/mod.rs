//! Reads a serial console as it arrives, and says where the boot stands.

mod diagnosis;
mod wording;

use std::sync::Arc;

pub use diagnosis::{Cause, Diagnosis, Stage};
use secrecy::{ExposeSecret, SecretString};

use super::transcript::Transcript;
#[allow(unused_imports)]
pub(crate) use super::transcript::hide_user_data;
use crate::Time;

/// One VSI's console.
#[derive(Debug)]
pub struct ConsoleLog {
    bytes: Vec<u8>,
    user_data: Arc<SecretString>,
}

impl ConsoleLog {
    /// An empty log.
    pub fn new(_created_at: Option<Time>, user_data: Arc<SecretString>) -> Self {
        Self { bytes: Vec::new(), user_data }
    }

    /// Reads more bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// As `push`, and shows each line.
    pub fn push_with(&mut self, bytes: &[u8], each_line: impl FnMut(&str)) {
        self.push(bytes);
        Transcript::read(bytes).without(self.user_data.expose_secret()).tail.lines().for_each(each_line);
    }

    /// Bytes were lost here.
    pub fn disconnected(&mut self) {
        self.bytes.push(b'\n');
    }

    /// Nothing but blanks was heard.
    pub fn is_empty(&self) -> bool {
        self.text().is_empty()
    }

    /// The diagnosis as of now.
    pub fn diagnosis(&self) -> Diagnosis {
        let read = Transcript::read(&self.bytes).without(self.user_data.expose_secret());
        let (stage, cause, new_vsi_helps) = match &read.last_error {
            _ if read.ignited => (Stage::Booted, Cause::None, false),
            Some(error) if error.contains("unknown authority") => (Stage::Fetch, Cause::TlsUnknownAuthority, false),
            Some(error) if error.contains("unreachable") => (Stage::Network, Cause::NoNetwork, true),
            Some(_) => (Stage::Fetch, Cause::Timeout, true),
            None => (Stage::Unknown, Cause::None, true),
        };
        let lines = read.last_error.into_iter().collect();
        Diagnosis { stage, cause, ignited: read.ignited, new_vsi_helps, lines, ..Diagnosis::default() }
    }

    /// The cleaned, redacted text.
    pub fn text(&self) -> String {
        Transcript::read(&self.bytes).without(self.user_data.expose_secret()).tail
    }
}

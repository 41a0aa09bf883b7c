//! Reads a serial console as it arrives, and says where the boot stands.
//!
//! Bytes become plain lines (`clean`), lines become messages (`line`), and a message may be a sign (`signs`). `progress`
//! and `provenance` fold the signs into a [`Diagnosis`]. Text is redacted (`secrets`) on its way out.

mod clean;
mod diagnosis;
mod excerpt;
mod line;
mod progress;
mod provenance;
mod secrets;
mod signs;
#[cfg(test)]
mod tests;
mod wording;

use std::fmt;
use std::sync::Arc;

use clean::{cut_last_word, plain, shorten};
pub use diagnosis::{Cause, Diagnosis, Stage};
use excerpt::Excerpt;
use parking_lot::Mutex;
use progress::Progress;
use secrecy::{ExposeSecret, SecretString};
pub(crate) use secrets::hide_user_data;

use crate::Time;

/// A line with its escapes. The rest of a longer one is dropped.
const RAW_LINE_BYTES: usize = 2048;
const QUOTE_CHARS: usize = 300;

/// What one VSI's console has printed, in about 30 KiB at most.
pub struct ConsoleLog {
    user_data: Arc<SecretString>,
    unfinished: Vec<u8>,
    excerpt: Excerpt,
    progress: Progress,
    /// The last deciding lines, before and after redaction, which takes time in proportion to the user data.
    quoted: Mutex<(Vec<String>, Vec<String>)>,
}

impl ConsoleLog {
    /// `created_at` tells this VSI's run of Ignition from one that its image went through. `user_data`, which may be
    /// empty, is hidden wherever the guest prints it.
    pub fn new(created_at: Option<Time>, user_data: Arc<SecretString>) -> Self {
        let progress = Progress::new(created_at, secrets::names_proxy(user_data.expose_secret()));
        Self { user_data, unfinished: Vec::new(), excerpt: Excerpt::default(), progress, quoted: Mutex::default() }
    }

    /// Reads more of the console. Any split of the same bytes gives the same result.
    pub fn push(&mut self, bytes: &[u8]) {
        self.read(bytes, drop);
    }

    /// As [`push`](Self::push), and passes on each cleaned, redacted line that completes, except a spinner's redraws.
    pub fn push_with(&mut self, bytes: &[u8], mut each_line: impl FnMut(&str)) {
        let mut lines = Vec::new();
        self.read(bytes, |line| lines.push(line));
        if !lines.is_empty() {
            self.redact(&lines.join("\n")).lines().for_each(|line| each_line(&shorten(line, excerpt::LINE_CHARS)));
        }
    }

    /// Bytes were lost here, so half a line is not joined to what follows.
    pub fn disconnected(&mut self) {
        let line = self.unfinished_line();
        self.unfinished.clear();
        see_prompts(&mut self.progress, &line);
        if !line.is_empty() {
            self.excerpt.add(&without_half_a_url(line));
        }
    }

    /// Whether nothing but blanks was heard.
    pub fn is_empty(&self) -> bool {
        self.excerpt.is_empty() && self.unfinished_line().is_empty()
    }

    /// Where the boot stands now. An unfinished last line counts only if it is a prompt.
    pub fn diagnosis(&self) -> Diagnosis {
        let mut progress = self.progress.clone();
        see_prompts(&mut progress, &self.unfinished_line());
        let mut diagnosis = progress.diagnosis();
        let mut quoted = self.quoted.lock();
        if quoted.0 != diagnosis.lines {
            let shown =
                self.redact(&diagnosis.lines.join("\n")).lines().map(|line| shorten(line, QUOTE_CHARS)).collect();
            *quoted = (diagnosis.lines, shown);
        }
        diagnosis.lines = quoted.1.clone();
        diagnosis
    }

    /// The first 6 KiB and the last 10 KiB, cleaned and redacted, with a line between them that says what is left out.
    pub fn text(&self) -> String {
        self.excerpt.text(&without_half_a_url(self.unfinished_line()), |text| self.redact(text))
    }

    fn read(&mut self, bytes: &[u8], mut each_line: impl FnMut(String)) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let ended = piece.strip_suffix(b"\n").or_else(|| piece.strip_suffix(b"\r"));
            let piece = ended.unwrap_or(piece);
            let room = RAW_LINE_BYTES - self.unfinished.len();
            self.unfinished.extend_from_slice(piece.get(..room).unwrap_or(piece));
            if ended.is_some() {
                let line = self.unfinished_line();
                self.unfinished.clear();
                if !line.is_empty() && self.add(&line) {
                    each_line(line);
                }
            }
        }
    }

    /// False if the line only redraws a spinner.
    fn add(&mut self, line: &str) -> bool {
        let mut job = None;
        for message in line::messages(line) {
            job = signs::running_job(&message);
            if let Some(sign) = signs::read(&message) {
                self.progress.see(sign, &message);
            }
        }
        match job {
            Some(job) => return self.excerpt.add_spinner(line, job),
            None => self.excerpt.add(line),
        }
        true
    }

    fn unfinished_line(&self) -> String {
        let mut line = plain(&self.unfinished);
        if self.unfinished.len() == RAW_LINE_BYTES && !line.is_empty() {
            cut_last_word(&mut line);
        }
        line
    }

    fn redact(&self, text: &str) -> String {
        secrets::redact(text, self.user_data.expose_secret())
    }
}

/// The lines are held unredacted, so they are not shown.
impl fmt::Debug for ConsoleLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsoleLog").finish_non_exhaustive()
    }
}

fn see_prompts(progress: &mut Progress, line: &str) {
    for message in line::messages(line) {
        if let Some(sign) = signs::prompt(&message) {
            progress.see(sign, &message);
        }
    }
}

/// A URL that ends before its `@` would show its password as if it were a port.
fn without_half_a_url(mut line: String) -> String {
    if line.rsplit(' ').next().is_some_and(|word| word.contains("://")) {
        cut_last_word(&mut line);
    }
    line
}

//! The first and the last lines of a console, in bounded memory.

use super::clean::shorten;

const HEAD_BYTES: usize = 6 * 1024;
const TAIL_BYTES: usize = 10 * 1024;
/// The longest line that is shown.
pub(super) const LINE_CHARS: usize = 500;
/// systemd's spinner takes turns among the jobs that run.
const JOBS: usize = 4;

/// Each line ends with a line break.
#[derive(Clone, Default)]
pub(super) struct Excerpt {
    head: String,
    tail: String,
    left_out: u64,
    /// The jobs whose spinner has been kept once.
    jobs: Vec<String>,
    /// The latest redraw, if nothing came after it. It shows how long the job has run.
    redraw: Option<String>,
}

impl Excerpt {
    pub(super) fn is_empty(&self) -> bool {
        self.head.is_empty()
    }

    /// Adds a line that shows `job` running. False if it only redraws an earlier one.
    pub(super) fn add_spinner(&mut self, line: &str, job: &str) -> bool {
        let job = shorten(job, 80);
        if self.jobs.contains(&job) {
            self.redraw = Some(line.into());
            return false;
        }
        self.jobs.truncate(JOBS - 1);
        self.jobs.insert(0, job);
        self.add(line);
        true
    }

    pub(super) fn add(&mut self, line: &str) {
        self.redraw = None;
        if self.tail.is_empty() && self.head.len() + line.len() < HEAD_BYTES {
            return append(&mut self.head, line, HEAD_BYTES);
        }
        while self.tail.len() + line.len() >= TAIL_BYTES
            && let Some(end) = self.tail.find('\n')
        {
            self.tail.drain(..=end);
            self.left_out += 1;
        }
        append(&mut self.tail, line, TAIL_BYTES);
    }

    /// The lines and then `unfinished`, as `redact` leaves them.
    pub(super) fn text(&self, unfinished: &str, redact: impl Fn(&str) -> String) -> String {
        let redraw = self.redraw.as_deref().unwrap_or_default();
        let redacted = redact(&format!("{}{}{redraw}\n{unfinished}", self.head, self.tail));
        // Redaction can lengthen a line, so what it leaves is fitted again, on each side of the same gap.
        let mut lines = redacted.lines().filter(|line| !line.is_empty()).map(|line| shorten(line, LINE_CHARS));
        let mut shown = Self { left_out: self.left_out, ..Self::default() };
        if self.left_out > 0 {
            lines.by_ref().take(self.head.lines().count()).for_each(|line| shown.add(&line));
            shown.left_out += shown.tail.lines().count() as u64;
            shown.tail = lines.next().unwrap_or_default() + "\n";
        }
        lines.for_each(|line| shown.add(&line));
        let gap = if shown.left_out > 0 { format!("[lines left out: {}]\n", shown.left_out) } else { String::new() };
        format!("{}{gap}{}", shown.head, shown.tail).trim_end().into()
    }
}

fn append(text: &mut String, line: &str, limit: usize) {
    let needed = text.len() + line.len() + 1;
    if needed > text.capacity() {
        // Left to double by itself, the buffer could take twice the limit.
        text.reserve_exact((needed * 2).min(limit).max(needed) - text.len());
    }
    text.push_str(line);
    text.push('\n');
}

#[cfg(test)]
impl Excerpt {
    pub(super) fn bytes_held(&self) -> usize {
        [&self.head, &self.tail].into_iter().chain(&self.jobs).chain(&self.redraw).map(String::capacity).sum()
    }
}

//! Takes a line apart into who speaks and what is said.

/// One message. A line has several when the kernel or systemd wrote over a prompt or a spinner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Message<'a> {
    /// Seconds since the kernel started, if a timestamp says so.
    pub uptime: Option<u32>,
    /// The program. Empty for the kernel, systemd's status lines, and whatever writes straight to the console.
    pub speaker: &'a str,
    /// The words, without any prefix.
    pub text: &'a str,
    /// The speaker and the words, to be quoted.
    pub quote: &'a str,
}

impl Message<'_> {
    pub(super) fn has(&self, marks: &[&str]) -> bool {
        has(self.text, marks)
    }

    pub(super) fn starts(&self, marks: &[&str]) -> bool {
        marks.iter().any(|mark| self.text.starts_with(mark))
    }
}

pub(super) fn has(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}

/// The messages of a plain line.
pub(super) fn messages(line: &str) -> impl Iterator<Item = Message<'_>> {
    let mut rest = line;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        // What a program quotes is not another message.
        let own = rest.find("]: ").into_iter().chain(rest.find('"')).min().unwrap_or(rest.len());
        let mut brackets = rest.match_indices('[').map(|(at, _)| at).filter(|at| (1..own).contains(at));
        let end = brackets.find(|at| bracket(&rest[*at..]).is_some()).unwrap_or(rest.len());
        let (first, others) = rest.split_at(end);
        rest = others;
        Some(message(first.trim()))
    })
}

/// The uptime, if any, and what follows a leading `[ 12.345678]`, `[ OK ]` or `[** ]`.
fn bracket(text: &str) -> Option<(Option<u32>, &str)> {
    let inside = text.strip_prefix('[')?;
    let (inside, after) = inside.split_at(inside.bytes().take(20).position(|byte| byte == b']')?);
    let (inside, after) = (inside.trim(), after[1..].trim_start());
    if let Some((seconds, fraction)) = inside.split_once('.') {
        return (fraction.len() == 6).then_some((Some(seconds.parse().ok()?), after));
    }
    let is_spinner = inside.starts_with('*') && inside.trim_matches('*').is_empty();
    (is_spinner || ["OK", "FAILED", "DEPEND", "TIME", "!!!!!!"].contains(&inside)).then_some((None, after))
}

fn message(text: &str) -> Message<'_> {
    let (uptime, mut text) = bracket(text).unwrap_or((None, text));
    // A journal puts a date and a host before the speaker.
    let mut start = 0;
    for word in text.split(' ').take(7).take_while(|word| !word.contains('"')) {
        let (quote, said) = (&text[start..], text.get(start + word.len() + 1..).unwrap_or_default());
        if word == "kernel:" {
            return Message { uptime, speaker: "", text: said, quote: said };
        }
        if let Some((speaker, pid)) = word.strip_suffix("]:").and_then(|tag| tag.split_once('['))
            && !speaker.is_empty()
            && pid.parse::<u32>().is_ok()
        {
            return Message { uptime, speaker, text: said, quote };
        }
        start += word.len() + 1;
    }
    // A terminal's own timestamps, and the marks of a quotation.
    while let Some((word, rest)) = text.split_once(' ')
        && word.chars().all(|c| c.is_ascii_digit() || "[]<>|:.+-/TZ".contains(c))
    {
        text = rest;
    }
    Message { uptime, speaker: "", text, quote: text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(line: &str) -> Vec<(&str, &str)> {
        messages(line).map(|message| (message.speaker, message.text)).collect()
    }

    #[test]
    fn each_style_of_prefix_goes() {
        for prefix in ["", "[ 1.000000] ", "[ 1.000000] host ", "Jan 02 03:04:05 host ", "2030-01-02T03:04:05+0000 h "]
        {
            assert_eq!(parts(&format!("{prefix}ignition[7]: Stage: fetch")), [("ignition", "Stage: fetch")]);
        }
    }

    #[test]
    fn glued_messages_are_parted_and_quoted_ones_are_not() {
        assert_eq!(parts("w login: [ 4.000000] tun: up"), [("", "w login:"), ("", "tun: up")]);
        assert_eq!(parts("sh[1]: echo [ OK ] Started x"), [("sh", "echo [ OK ] Started x")]);
    }
}

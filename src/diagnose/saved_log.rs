//! Turns a console log, as someone saved or pasted it, back into what the console printed.

use std::io::{self, BufRead as _, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use ibmcloud_provider::boot::ConsoleLog;

/// How much is held at once.
const BLOCK_BYTES: u64 = 256 * 1024;
/// How `cat -v`, `less`, syslog and programming languages spell an escape.
const ESCAPES: [&str; 9] = ["^[", "\\x1b", "\\x1B", "\\033", "\\u001b", "\\u001B", "#033", "␛", "←"];
const LINE_BREAKS: [&str; 4] = ["^M", "#015", "\\r\\n", "␍"];
const USUAL_WIDTHS: [usize; 4] = [80, 100, 120, 132];

/// `input` as UTF-8. A byte-order mark may say that it is UTF-16.
pub(crate) fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Reads all of `input` into `log`.
pub(crate) fn read(input: impl Read, log: &mut ConsoleLog) -> io::Result<()> {
    let mut input = BufReader::new(decoded(input));
    let mut block = Vec::new();
    while input.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
        input.by_ref().take(BLOCK_BYTES).read_until(b'\n', &mut block)?;
        log.push(unescaped(&unwrapped(&String::from_utf8_lossy(&block))).as_bytes());
        block.clear();
    }
    // An editor may have dropped the last line break.
    log.push(b"\n");
    Ok(())
}

fn unescaped(text: &str) -> String {
    let text = ESCAPES
        .iter()
        .fold(text.replace("\\e[", "\x1b[").replace("ESC[", "\x1b["), |text, it| text.replace(it, "\x1b"));
    let text = LINE_BREAKS.iter().fold(text, |text, spelling| text.replace(spelling, "\n"));
    // A web form drops the escape of a colour code, and keeps the rest.
    let mut parts = text.split('[');
    let mut mended = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let code = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        if (code.len() < part.len() && code.starts_with('m') || part == "K") && !mended.ends_with('\x1b') {
            mended.push('\x1b');
        }
        mended.extend(["[", part]);
    }
    mended
}

/// Joins the lines that a terminal broke at its right edge.
fn unwrapped(text: &str) -> String {
    let lines: Vec<&str> = text.split('\n').map(|line| line.trim_end_matches('\r')).collect();
    let indents = lines
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.bytes().take_while(|byte| b" \t".contains(byte)).count());
    let indent = indents.min().unwrap_or_default();
    let lines: Vec<&str> = lines.iter().map(|line| line.get(indent..).unwrap_or_default()).collect();
    let longest = lines.iter().map(|line| line.chars().count()).max().unwrap_or_default();
    let width = USUAL_WIDTHS.into_iter().find(|usual| *usual == longest + 1).unwrap_or(longest);
    let pairs = || lines.iter().zip(lines.iter().skip(1).chain([&""]));
    let broken = pairs().filter(|(line, next)| line.chars().count() + 1 >= width && !begins_a_line(next)).count();
    // Every log has a longest line, and just one proves little.
    if width < 60 || broken < if USUAL_WIDTHS.contains(&width) { 1 } else { 2 } {
        return text.into();
    }
    let joined = pairs().flat_map(|(line, next)| match width - line.chars().count() {
        0 if !begins_a_line(next) => [*line, ""],
        // The last column held a space, which copying dropped.
        1 if !begins_a_line(next) && !line.ends_with(' ') => [*line, " "],
        _ => [*line, "\n"],
    });
    joined.collect()
}

fn begins_a_line(line: &str) -> bool {
    let has_speaker = line.split(' ').take(6).any(|word| word.ends_with("]:") && word.starts_with(char::is_alphabetic));
    let in_brackets = line.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map(|(inside, _)| inside.len());
    line.is_empty()
        || line.starts_with(['\r', '\x1b'])
        || ["Ignition", "GET ", "         Starting ", "INFO ", "DEBUG ", "CRITICAL "]
            .iter()
            .any(|it| line.starts_with(it))
        || has_speaker
        || line.contains(" login:")
        || in_brackets.is_some_and(|length| length >= 6)
        || line.contains(" kernel: ")
}

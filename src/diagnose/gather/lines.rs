//! A file as lines of a bounded length.

use std::borrow::Cow;
use std::io::{self, BufRead as _, BufReader, Read};

use crate::diagnose::saved_log::decoded;

/// Shows `visit` each line with its line feed. One that is longer than `limit` bytes is cut there.
pub(super) fn each_line(content: &mut dyn Read, limit: usize, mut visit: impl FnMut(Cow<'_, str>)) -> io::Result<()> {
    let mut reader = BufReader::new(decoded(content));
    let mut line = Vec::new();
    while reader.by_ref().take(limit as u64).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        visit(String::from_utf8_lossy(&line));
        line.clear();
    }
    Ok(())
}

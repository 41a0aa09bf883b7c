//! A file as lines of a bounded length.

use std::borrow::Cow;
use std::io::{self, BufRead as _, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Shows `visit` each line with its line feed. One that is longer than `limit` bytes is cut there.
pub(super) fn each_line(content: &mut dyn Read, limit: usize, mut visit: impl FnMut(Cow<'_, str>)) -> io::Result<()> {
    let mut reader = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(content));
    let mut line = Vec::new();
    while reader.by_ref().take(limit as u64).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        // The strict check is much the quicker.
        visit(str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Cow::Borrowed));
        line.clear();
    }
    Ok(())
}

//! The files of a directory or of a tar archive, one after another. Nothing is unpacked, and no link is followed.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::bail;
use flate2::bufread::GzDecoder;
use walkdir::WalkDir;

const BUFFER: usize = 64 << 10;
/// The tar reader holds a file's long name and attributes in memory, whatever size they claim.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "zip"),
    (b"\xfd7zXZ", "xz"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"BZh", "bzip2"),
    (b"7z\xbc\xaf", "7z"),
    (b"Rar!", "rar"),
];

pub(super) trait Visitor {
    /// `path` is relative. Reading `content` fails if the file cannot be had whole. An error ends the walk.
    fn file(&mut self, path: &str, content: &mut dyn Read) -> anyhow::Result<()>;

    /// A directory could not be listed.
    fn unlisted(&mut self, path: &str, cause: &str);
}

/// Returns why an archive could not be read to its end, if so.
pub(super) fn walk(path: &Path, visitor: &mut impl Visitor) -> anyhow::Result<Option<io::Error>> {
    if path.metadata()?.is_dir() {
        return directory(path, visitor).map(|()| None);
    }
    let mut file = BufReader::with_capacity(BUFFER, File::open(path)?);
    let start = file.fill_buf()?;
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is in {format} format, and only a directory, a .tar.gz or a .tar is read; unpack it first");
    }
    if start.starts_with(GZIP) {
        archive(BufReader::with_capacity(BUFFER, Gzip(Some(GzDecoder::new(file)))), visitor)
    } else {
        archive(file, visitor)
    }
}

fn directory(top: &Path, visitor: &mut impl Visitor) -> anyhow::Result<()> {
    let relative = |path: &Path| path.strip_prefix(top).unwrap_or(path).to_string_lossy().into_owned();
    for entry in WalkDir::new(top) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() => {
                visitor.file(&relative(entry.path()), &mut Lazy(entry.path(), None))?;
            }
            Ok(entry) => visitor.file(&relative(entry.path()), &mut NotAFile)?,
            Err(error) => {
                let cause = error.io_error().map(io::Error::to_string).unwrap_or_default();
                match error.path().filter(|_| error.depth() > 0) {
                    Some(path) => visitor.unlisted(&relative(path), &cause),
                    None => bail!(cause),
                }
            }
        }
    }
    Ok(())
}

fn archive(mut stream: impl BufRead, visitor: &mut impl Visitor) -> anyhow::Result<Option<io::Error>> {
    let mut is_tar = false;
    // Archives that were joined with `cat` follow one another. Reading to the end also checks gzip's checksum.
    loop {
        let limit = Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Guarded { stream: &mut stream, position: 0, limit: &limit });
        for entry in archive.entries()? {
            let mut entry = match entry {
                Ok(entry) => entry,
                Err(error) if is_tar => return Ok(Some(error)),
                Err(_) => bail!("it is not a directory, a .tar.gz or a .tar, or it is damaged from its start"),
            };
            is_tar = true;
            let (kind, path) = (entry.header().entry_type(), String::from_utf8_lossy(&entry.path_bytes()).into_owned());
            let stored = if kind.is_gnu_sparse() { entry.header().entry_size()? } else { entry.size() };
            limit.set(entry.raw_file_position().saturating_add(stored).saturating_add(MAX_HEADER_BYTES));
            if kind.is_file() {
                visitor.file(&path, &mut entry)?;
            } else if !kind.is_dir() {
                visitor.file(&path, &mut NotAFile)?;
            }
        }
        match skip_zeros(&mut stream) {
            Ok(true) => {}
            end => return Ok(end.err()),
        }
    }
}

/// Whether anything follows them.
fn skip_zeros(stream: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = stream.fill_buf()?;
        match buffer.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!buffer.is_empty()),
            zeros => stream.consume(zeros),
        }
    }
}

/// A tar's bytes. A whole one ends with a mark, so the stream's end is an error: half a file must not pass for a file.
struct Guarded<'a, R> {
    stream: R,
    position: u64,
    limit: &'a Cell<u64>,
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.limit.get() {
            return Err(io::Error::other("a file's header is larger than the limit of 1 MiB"));
        }
        let count = self.stream.read(buffer)?;
        self.position += count as u64;
        if count == 0 && !buffer.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

/// Every member of a gzip file. `MultiGzDecoder` fails on the zeros with which bsdtar pads what it writes to a pipe.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = skip_zeros(member.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// A file that is opened only if it is read.
struct Lazy<'a>(&'a Path, Option<File>);

impl Read for Lazy<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.1 {
            Some(file) => file.read(buffer),
            None => self.1.insert(File::open(self.0)?).read(buffer),
        }
    }
}

struct NotAFile;

impl Read for NotAFile {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("it is a link or a special file"))
    }
}

//! A backup: one SQLite file without a log, under an application id of its own so that it is never run as a state.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read as _};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use ibmcloud_provider::{Time, stamp};
use rusqlite::{Connection, OptionalExtension as _};
use tempfile::TempDir;

use super::{
    APPLICATION_ID, Access, BACKUP_ID, DATABASE, DRAFT, Edit, Fault, LOCK, State, log_of, pragma, read, verify,
};
use crate::standalone::fleet::Fleet;

/// What the header of a file says that it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    Backup,
    State,
    Other,
}

impl Content {
    /// It must not be asked of a database that this process has open, as closing any descriptor drops SQLite's locks.
    fn of(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Ok(Self::Other);
        }
        let mut header = Vec::new();
        File::open(path)?.take(72).read_to_end(&mut header)?;
        let id = header.strip_prefix(b"SQLite format 3\0").and_then(|rest| rest.get(52..)?.try_into().ok());
        Ok(match id.map(|id| i64::from(u32::from_be_bytes(id))) {
            _ if header.is_empty() => Self::Nothing,
            Some(BACKUP_ID) => Self::Backup,
            Some(APPLICATION_ID) => Self::State,
            _ => Self::Other,
        })
    }
}

/// Writes the state in `dir` to `file`, whole or not at all, and returns the fleet that it holds.
pub(crate) fn back_up(dir: &Path, file: &Path, now: Time) -> anyhow::Result<Fleet> {
    let failed = || format!("no backup was written to {}", file.display());
    let (target, earlier) = destination(dir, file).with_context(failed)?;
    let state = State::read_only(dir)?;
    let fleet = state.fleet()?;
    // A loop that is restarted after its state was lost makes such a one, and cron then comes round.
    let is_blank = fleet.machines.is_empty() && fleet.sets.is_empty() && fleet.boot_watch.is_none();
    ensure!(
        !is_blank || earlier != Content::Backup,
        "{}: no loop has got past its start on the state in {}, which holds nothing, so the earlier backup is kept. \
         If the state was lost, `vsictl restore` brings that backup back.",
        failed(),
        dir.display()
    );
    state.write_backup(&target, now).with_context(failed)
}

/// Where `file` leads, and what is there, if that may be overwritten.
fn destination(dir: &Path, file: &Path) -> anyhow::Result<(PathBuf, Content)> {
    ensure!(file != Path::new("-"), "a backup needs a file, and cannot go to standard output");
    let (target, content) = match fs::symlink_metadata(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let file = std::path::absolute(file)?;
            let (parent, name) = file.parent().zip(file.file_name()).context("it names no file")?;
            (fs::canonicalize(parent).context("its directory")?.join(name), Content::Nothing)
        }
        _ => (fs::canonicalize(file)?, Content::of(file)?),
    };
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let is_reserved = [DATABASE, DRAFT, LOCK].iter().any(|own| name == *own || name.starts_with(&format!("{own}-")));
    ensure!(!is_reserved || target.parent() != fs::canonicalize(dir).ok().as_deref(), "it is the state's own file");
    ensure!(matches!(content, Content::Nothing | Content::Backup), "it exists, and is not an earlier backup");
    Ok((target, content))
}

impl State {
    fn write_backup(&self, target: &Path, now: Time) -> anyhow::Result<Fleet> {
        let parent = target.parent().context("it names no file")?;
        // Its mode is 0600, and it is removed if anything fails.
        let draft = tempfile::Builder::new().prefix(".vsictl-backup-").tempfile_in(parent)?;
        let written = || fs::metadata(&self.path).and_then(|file| file.modified());
        let before = written()?;
        self.copy_to(draft.path())?;
        // Such a reader holds no lock.
        ensure!(self.access != Access::Snapshot || written()? == before, "a loop has started meanwhile; try again");

        let copy = Connection::open(draft.path())?;
        verify(&copy).map_err(|fault| fault.at(&self.path))?;
        let fleet = read::fleet(&copy, &Fleet::default()).map_err(|fault| fault.at(&self.path))?;
        copy.execute_batch(&format!("PRAGMA journal_mode = OFF; PRAGMA application_id = {BACKUP_ID}"))?;
        copy.execute("INSERT OR REPLACE INTO facts VALUES ('backup', ?1)", [stamp(now)])?;
        copy.close().map_err(|(_, error)| error)?;
        draft.as_file().sync_all()?;
        draft.persist(target)?;
        File::open(parent)?.sync_all()?;
        Ok(fleet)
    }

    /// Writes the state at one moment to the empty file `path`. It only reads, so no writer waits for it.
    pub(super) fn copy_to(&self, path: &Path) -> anyhow::Result<()> {
        let name = path.to_str().context("the path is not UTF-8")?;
        self.connection.execute("VACUUM INTO ?1", [name])?;
        Ok(())
    }
}

/// A private copy of a backup, open as a state. The backup itself is only read.
pub(crate) struct Backup {
    pub state: State,
    pub fleet: Fleet,
    /// None for a plain copy of a state.
    pub made_at: Option<Time>,
    _dir: TempDir,
}

impl Backup {
    /// Checks all of `source`, which is a backup, or a plain copy of a state's database or of its directory.
    pub(crate) fn open(source: &Path) -> anyhow::Result<Self> {
        let file = if source.is_dir() { source.join(DATABASE) } else { source.into() };
        let cannot_read = || format!("cannot read {}", file.display());
        let content = Content::of(&file).with_context(cannot_read)?;
        ensure!(content != Content::Nothing, "{} is empty", file.display());
        ensure!(content != Content::Other, "{} is not a backup or a state of vsictl's", file.display());

        let dir =
            tempfile::Builder::new().prefix("vsictl-restore-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let copy = dir.path().join(DATABASE);
        // Not `fs::copy`, which would carry a read-only mode over.
        let copy_file = |from: &Path, to: &Path| io::copy(&mut File::open(from)?, &mut File::create(to)?);
        copy_file(&file, &copy).with_context(|| format!("cannot copy {} to {}", file.display(), copy.display()))?;
        // A backup has no log, so one that lies beside it is another database's.
        if content == Content::State && log_of(&file).is_file() {
            copy_file(&log_of(&file), &log_of(&copy)).context("cannot copy its write-ahead log")?;
        }
        // The usual advice for a damaged state is to restore it.
        match Self::read(dir) {
            Ok(backup) => Ok(backup),
            Err(Fault::Damaged(cause)) => bail!(
                "{} is damaged or cut short ({cause}). Give another backup or, if there is none, run \
                 `vsictl reconcile --adopt` with a new --state.",
                file.display()
            ),
            Err(fault) => bail!("{} {fault}", file.display()),
        }
    }

    fn read(dir: TempDir) -> Result<Self, Fault> {
        let path = std::path::absolute(dir.path().join(DATABASE))?;
        let connection = Connection::open(&path)?;
        // SQLite would fill the rest of the last page with zeros.
        if !fs::metadata(&path)?.len().is_multiple_of(pragma(&connection, "page_size")?.unsigned_abs()) {
            return Err(Fault::Damaged("it ends within a page".into()));
        }
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        verify(&connection)?;
        let take_time = "DELETE FROM facts WHERE name = 'backup' RETURNING value";
        let made_at: Option<String> = connection.query_row(take_time, [], |row| row.get(0)).optional()?;
        connection.close().map_err(|(_, error)| error)?;
        let state = State::open(dir.path()).map_err(|error| error.fault)?;
        let fleet = state.fleet().map_err(|error| error.fault)?;
        Ok(Self { state, fleet, made_at: made_at.and_then(|time| time.parse().ok()), _dir: dir })
    }
}

impl Edit<'_> {
    pub(crate) fn forget_rollouts(&self) -> Result<(), Fault> {
        self.execute("DELETE FROM facts WHERE name GLOB 'rollout/*'", [])
    }
}

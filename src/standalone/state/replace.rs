//! Puts one state in the place of another, whatever shape that is in.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, PermissionsExt as _, lchown};
use std::path::{Path, PathBuf};

use ibmcloud_provider::Time;
use rusqlite::Connection;

use super::{DATABASE, DRAFT, Fault, LOCK, State, StateError, lock, log_of};

/// A state's directory, on which no loop runs or can start.
pub(crate) struct LockedDir {
    dir: PathBuf,
    _lock: File,
}

impl LockedDir {
    /// Makes `dir` if there is none.
    pub(crate) fn new(dir: &Path) -> Result<Self, StateError> {
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let locked = Self { dir: dir.into(), _lock: lock(dir)? };
            locked.hand_over(&dir.join(LOCK))?;
            Ok(locked)
        };
        prepare().map_err(|fault: Fault| fault.at(&dir.join(DATABASE)))
    }

    /// Makes a copy of `new` the state, and returns where the old one is kept, if there was one.
    ///
    /// A crash leaves the old state, the new one, or an empty file that every command refuses.
    pub(crate) fn replace_state(&self, new: &State, now: Time) -> anyhow::Result<Option<PathBuf>> {
        let (database, draft) = (self.dir.join(DATABASE), self.empty_file(DRAFT)?);
        new.copy_to(&draft)?;
        let connection = Connection::open(&draft)?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA journal_mode = WAL")?;
        connection.close().map_err(|(_, error)| error)?;
        File::open(&draft)?.sync_all()?;
        let kept = self.keep_state(now)?;

        // The old database without its log, or the new one with it, could pass for a sound state.
        fs::rename(self.empty_file("draft.db-empty")?, &database)?;
        sync(&self.dir)?;
        remove_companions(&database)?;
        sync(&self.dir)?;
        fs::rename(&draft, &database)?;
        sync(&self.dir)?;
        Ok(kept)
    }

    /// Copies the database and its log, byte for byte, to a new directory within the state's.
    fn keep_state(&self, now: Time) -> io::Result<Option<PathBuf>> {
        let names = [DATABASE.into(), log_of(Path::new(DATABASE))];
        let is_empty = |name: &&PathBuf| match fs::metadata(self.dir.join(name)) {
            Ok(file) => file.len() == 0,
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        let names: Vec<_> = names.iter().filter(|name| !is_empty(name)).collect();
        if names.is_empty() {
            return Ok(None);
        }
        // It gets its name once it is whole.
        let draft = tempfile::Builder::new().prefix(".replaced-").tempdir_in(&self.dir)?;
        for name in names {
            let copy = draft.path().join(name);
            fs::copy(self.dir.join(name), &copy)?;
            self.hand_over(&copy)?;
            sync(&copy)?;
        }
        self.hand_over(draft.path())?;
        sync(draft.path())?;
        let unique = draft.path().to_string_lossy().rsplit('-').next().unwrap_or_default().to_owned();
        let kept = self.dir.join(format!("replaced-{}-{unique}", now.format("%Y%m%dT%H%M%SZ")));
        fs::rename(draft.keep(), &kept)?;
        sync(&self.dir)?;
        Ok(Some(kept))
    }

    /// Its path is absolute, because SQLite takes a name that begins with `file:` for a URI.
    fn empty_file(&self, name: &str) -> io::Result<PathBuf> {
        let path = std::path::absolute(self.dir.join(name))?;
        remove(&path)?;
        remove_companions(&path)?;
        let file = File::create_new(&path)?;
        // Whoever could read the old state, and nobody else, can read the new one.
        if let Ok(old) = fs::metadata(self.dir.join(DATABASE)) {
            file.set_permissions(Permissions::from_mode((old.mode() & 0o666) | 0o600))?;
        }
        self.hand_over(&path)?;
        Ok(path)
    }

    /// A restore under `sudo` must leave a state that the loop's own user can write.
    fn hand_over(&self, path: &Path) -> io::Result<()> {
        let owner = fs::metadata(&self.dir)?;
        if rustix::process::geteuid().is_root() && owner.uid() != 0 {
            lchown(path, Some(owner.uid()), Some(owner.gid()))?;
        }
        Ok(())
    }
}

/// Removes the files that SQLite keeps beside `database`.
fn remove_companions(database: &Path) -> io::Result<()> {
    ["db-wal", "db-shm", "db-journal"].iter().try_for_each(|extension| remove(&database.with_extension(extension)))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

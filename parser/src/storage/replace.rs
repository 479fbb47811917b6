//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::path::{self, Path};

use saber::{Result, ensure};

/// Has `write` fill a new file beside `path`, which then takes its place with its permissions. A link to a file is followed,
/// and a device or a pipe is written to as it is.
pub fn replace_file(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    ensure!(!path.is_dir(), Io, "this is a folder, not a file");
    let old = fs::metadata(path).ok();
    // These names stand for a stream that is open already, which may lead to an ordinary file.
    let is_stream = path.parent().is_some_and(|folder| ["/dev", "/dev/fd"].map(Path::new).contains(&folder));
    if is_stream || old.as_ref().is_some_and(|old| !old.is_file()) {
        return write(&File::create(path)?);
    }
    ensure!(old.as_ref().is_none_or(|old| !old.permissions().readonly()), Io, "the file is read-only");
    let path = if path.is_symlink() && old.is_some() { fs::canonicalize(path)? } else { path::absolute(path)? };
    // The file that `tempfile` would create is readable by its owner only.
    let mut temporary = tempfile::Builder::new().make_in(path.with_file_name(""), |path| File::create_new(path))?;
    if let Some(old) = old
        && old.permissions() != temporary.as_file().metadata()?.permissions()
    {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    write(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    // Unlike `persist`, this replaces a file that is still open on Windows too.
    fs::rename(temporary.path(), path)?;
    temporary.disable_cleanup(true);
    Ok(())
}

//! The bytes of a file or of memory, which many threads can read at any offset.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use saber::{Buffer, Result, ensure, error};

use crate::Bytes;

/// A run of bytes. Clones share it.
#[derive(Clone)]
pub(crate) enum Store {
    File(Arc<OpenFile>),
    Memory(Bytes),
}

/// A file, and its state when it was opened.
pub(crate) struct OpenFile {
    file: File,
    path: PathBuf,
    stamp: Stamp,
}

#[derive(PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self { len: metadata.len(), modified: metadata.modified().ok() })
    }
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // Asked before opening, because opening a pipe can block.
        let metadata = fs::metadata(path)?;
        ensure!(!metadata.is_dir(), Io, "this is a folder, not a file");
        ensure!(metadata.is_file(), Io, "this is not a regular file");
        let file = File::open(path)?;
        Ok(Self::File(Arc::new(OpenFile { stamp: Stamp::of(&file)?, file, path: path.into() })))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File(open) => open.stamp.len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Checks that `len` bytes lie at `offset`.
    pub fn check_holds(&self, offset: u64, len: u64) -> Result<()> {
        let holds = offset.checked_add(len).is_some_and(|end| end <= self.len());
        ensure!(holds, Format, "cut off: it has {} bytes, but {len} are needed at offset {offset}", self.len());
        Ok(())
    }

    /// Fills `target` with the bytes at `offset`.
    pub fn read_into(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        self.check_holds(offset, target.len() as u64)?;
        match self {
            Self::File(open) => {
                let outcome = read_exact_at(&open.file, target, offset);
                // Compared after reading, to catch a change during the read too.
                let unchanged = Stamp::of(&open.file)? == open.stamp;
                ensure!(unchanged, Io, "{self:?} has changed since it was opened; load it again");
                outcome.map_err(|cause| error!(Io, "cannot read {self:?}: {cause}"))
            }
            Self::Memory(bytes) => {
                target.copy_from_slice(&bytes[offset as usize..][..target.len()]);
                Ok(())
            }
        }
    }

    /// A copy of the bytes in `range`.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let len = range.end - range.start;
        self.check_holds(range.start, len)?;
        let mut bytes = Vec::new();
        let reserved = usize::try_from(len).is_ok_and(|len| bytes.try_reserve_exact(len).is_ok());
        ensure!(reserved, Limit, "cannot allocate {len} bytes");
        bytes.resize(len as usize, 0);
        self.read_into(range.start, &mut bytes)?;
        Ok(bytes)
    }

    /// Visits `range` in order, in aligned pieces of an even length but for the last.
    pub fn stream(&self, range: Range<u64>, mut visit: impl FnMut(&[u8])) -> Result<()> {
        /// Long enough to hide the cost of a system call, and short enough to stay in the cache.
        const PIECE: u64 = 256 << 10;
        let piece_len = |offset: u64| (range.end - offset).min(PIECE) as usize;
        let mut buffer = Buffer::zeroed(piece_len(range.start))?;
        for offset in range.clone().step_by(PIECE as usize) {
            let piece = &mut buffer[..piece_len(offset)];
            self.read_into(offset, piece)?;
            visit(piece);
        }
        Ok(())
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(open) => write!(f, "{}", open.path.display()),
            Self::Memory(bytes) => write!(f, "{} bytes in memory", bytes.len()),
        }
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < target.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut target[filled..], offset + filled as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
    }
    Ok(())
}

#[cfg(not(any(unix, windows)))]
fn read_exact_at(mut file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    use std::io::{Read, Seek};
    use std::sync::{Mutex, PoisonError};

    // With no positional read, threads share the file's cursor and must take turns.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(io::SeekFrom::Start(offset))?;
    file.read_exact(target)
}

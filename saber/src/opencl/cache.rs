//! Program binaries on disk. A file is a CRC-32 of the rest, the whole key, and the binary.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The place of one program.
pub(super) struct Entry<'a> {
    folder: &'a Path,
    /// All that the binary depends on. A stale binary would load, and give wrong numbers.
    key: Vec<u8>,
}

impl<'a> Entry<'a> {
    pub fn new(folder: &'a Path, parts: &[&str]) -> Self {
        Self { folder, key: parts.iter().flat_map(|part| part.bytes().chain([0])).collect() }
    }

    fn path(&self) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        self.key.hash(&mut hasher);
        self.folder.join(format!("{:016x}.bin", hasher.finish()))
    }

    /// The binary, unless it is missing, damaged, or of another key.
    pub fn read(&self) -> Option<Vec<u8>> {
        let file = std::fs::read(self.path()).ok()?;
        let (checksum, rest) = file.split_first_chunk()?;
        rest.strip_prefix(&self.key[..])
            .filter(|_| crc32fast::hash(rest) == u32::from_le_bytes(*checksum))
            .map(Vec::from)
    }

    pub fn write(&self, binary: &[u8]) -> io::Result<()> {
        std::fs::create_dir_all(self.folder)?;
        let (mut file, rest) = (tempfile::NamedTempFile::new_in(self.folder)?, [&self.key, binary].concat());
        file.write_all(&crc32fast::hash(&rest).to_le_bytes())?;
        file.write_all(&rest)?;
        file.persist(self.path())?;
        Ok(())
    }
}

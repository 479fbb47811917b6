//! The engine's own `.anakin` format, which [`load`](crate::load) reads like ONNX.
//!
//! | bytes | content, with numbers in little-endian order |
//! |---|---|
//! | 8 | the magic number `\x89ANAKIN\n` |
//! | 4 | the format version |
//! | any | the weights, each at a multiple of 64 bytes, with zeros between |
//! | any | the model, as an ONNX `ModelProto` |
//! | 8 | the offset of that protobuf |
//! | 4 | the CRC-32 of every byte before |
//!
//! Tensors of strings lie in the protobuf. Every other tensor is marked as external data with two entries: `offset`,
//! from the start of the file, and `encoding`, ONNX's number for the element type that it is stored in.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use prost::Message;
use saber::cpu::Team;
use saber::{Context, DataType, Result, ensure};

use crate::onnx::proto::EntryProto;
use crate::onnx::{self, External, Reader};
use crate::storage::{Store, narrow, packing};
use crate::{Model, Weight, replace_file};

const MAGIC: [u8; 8] = *b"\x89ANAKIN\n";
const VERSION: u32 = 1;
const HEADER_LEN: u64 = 12;
const TRAILER_LEN: u64 = 12;
const CHECKSUM_LEN: u64 = 4;
const ALIGNMENT: usize = 64;
/// The bytes that one thread checks at a time. Fewer would not pay for starting it.
const CHECKED_AT_ONCE: usize = 4 << 20;

/// Writes `model` to `path`, with one weight in memory at a time.
///
/// The file appears whole or not at all, and may replace the one that the model was loaded from.
pub fn save(model: &Model, path: &Path) -> Result<()> {
    replace_file(path, |file| write(model, file)).within(|| format!("cannot save {}", path.display()))
}

fn write(model: &Model, file: &File) -> Result<()> {
    let mut output =
        Output { file: BufWriter::new(file), len: 0, checksum: crc32fast::Hasher::new(), places: HashMap::new() };
    output.append(&MAGIC)?;
    output.append(&VERSION.to_le_bytes())?;
    let proto = onnx::write::model(model, |weight| output.place(weight))?;
    let proto_offset = output.len;
    output.append(&proto.encode_to_vec())?;
    output.append(&proto_offset.to_le_bytes())?;
    output.file.write_all(&output.checksum.finalize().to_le_bytes())?;
    Ok(output.file.flush()?)
}

struct Output<'a> {
    file: BufWriter<&'a File>,
    len: u64,
    checksum: crc32fast::Hasher,
    /// The offset and encoding of each weight that was written, by its identity.
    places: HashMap<usize, (u64, DataType)>,
}

impl Output<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        self.checksum.update(bytes);
        Ok(self.file.write_all(bytes)?)
    }

    fn place(&mut self, weight: &Weight) -> Result<Vec<EntryProto>> {
        if !self.places.contains_key(&weight.identity()) {
            let array = narrow::narrowest(weight.load()?)?;
            let padding = self.len.next_multiple_of(ALIGNMENT as u64) - self.len;
            self.append(&[0; ALIGNMENT][..padding as usize])?;
            self.places.insert(weight.identity(), (self.len, array.dtype()));
            self.append(&packing::pack(&array))?;
        }
        let (offset, encoding) = self.places[&weight.identity()];
        Ok(onnx::saved_place(offset, encoding))
    }
}

/// Whether a file starts with the magic number. One wrong byte passes, for the checksum to report as damage.
pub(crate) fn recognizes(start: &[u8]) -> bool {
    start.iter().zip(&MAGIC).filter(|(byte, magic)| byte == magic).count() >= MAGIC.len() - 1
}

pub(crate) fn read(store: Store) -> Result<Model> {
    ensure!(store.len() >= HEADER_LEN + TRAILER_LEN, Format, "the saved model is cut off");
    let version = u32::from_le_bytes(field(&store, MAGIC.len() as u64)?);
    ensure!(
        version <= VERSION,
        Unsupported,
        "the file has format version {version}, but this engine reads up to version {VERSION}; \
         update the engine, or pack the original model again"
    );
    verify(&store)?;
    let end = store.len() - TRAILER_LEN;
    let start = u64::from_le_bytes(field(&store, end)?);
    ensure!((HEADER_LEN..=end).contains(&start), Format, "the saved model's graph lies outside the file");
    let proto = onnx::wire::decode(&store, start..end)?;
    let model = Reader::new(store.clone(), end, External::Saved(store)).model(proto)?;
    Ok(Model { saved: true, ..model })
}

fn verify(store: &Store) -> Result<()> {
    let (end, mut checksum) = (store.len() - CHECKSUM_LEN, crc32fast::Hasher::new());
    let starts: Vec<_> = (0..end).step_by(CHECKED_AT_ONCE).collect();
    let parts = Team::new(Team::cores().min(starts.len()))?.try_map(&starts, |&start, _| {
        let mut part = crc32fast::Hasher::new();
        store.stream(start..end.min(start + CHECKED_AT_ONCE as u64), |piece| part.update(piece)).map(|()| part)
    })?;
    parts.iter().for_each(|part| checksum.combine(part));
    let intact = checksum.finalize() == u32::from_le_bytes(field(store, end)?);
    ensure!(intact, Format, "the saved model is damaged or cut off: its checksum does not match");
    Ok(())
}

fn field<const LEN: usize>(store: &Store, offset: u64) -> Result<[u8; LEN]> {
    let mut bytes = [0; LEN];
    store.read_into(offset, &mut bytes)?;
    Ok(bytes)
}

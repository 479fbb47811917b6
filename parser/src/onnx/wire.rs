//! Decodes protobuf from a [`Store`] without reading the raw bytes of tensors.

use std::ops::Range;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, check_wire_type, decode_varint, skip_field};
use prost::{DecodeError, Message};
use saber::{Error, Result, error};

use super::proto::TensorFields;
use crate::storage::Store;

/// A longer window needs fewer reads for the nodes, but reads further into each weight that is stepped over.
const WINDOW: usize = 8 << 10;

/// Decodes the message that fills `range`.
pub(crate) fn decode<M: Message + Default>(store: &Store, range: Range<u64>) -> Result<M> {
    let remaining = usize::try_from(range.end - range.start);
    let remaining = remaining.map_err(|_| error!(Limit, "the file is too large for this platform"))?;
    let mut cursor = Cursor { store, end: range.end, remaining, window: Vec::new(), used: 0, failure: None };
    cursor.refill();
    let message = M::decode(&mut cursor);
    cursor.failure.map_or_else(|| message.map_err(explain), Err)
}

/// `prost` tells its errors apart only by their text.
fn explain(error: DecodeError) -> Error {
    let text = error.to_string();
    if text.contains("recursion limit") {
        super::nested_too_deep()
    } else if text.contains("buffer underflow") {
        error!(Format, "a field runs past the end of the file")
    } else {
        error!(Format, "{text}")
    }
}

/// A window that slides over a store.
struct Cursor<'a> {
    store: &'a Store,
    end: u64,
    remaining: usize,
    window: Vec<u8>,
    used: usize,
    /// A [`Buf`] cannot fail, so a failed read gives zeros, which end decoding, and is reported afterwards.
    failure: Option<Error>,
}

impl Cursor<'_> {
    fn refill(&mut self) {
        self.used = 0;
        self.window.resize(self.remaining.min(WINDOW), 0);
        if let Err(error) = self.store.read_into(self.end - self.remaining as u64, &mut self.window) {
            self.window.fill(0);
            self.failure = Some(error);
        }
    }
}

impl Buf for Cursor<'_> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        &self.window[self.used..]
    }

    fn advance(&mut self, count: usize) {
        self.remaining -= count;
        self.used += count;
        if self.used >= self.window.len() {
            self.refill();
        }
    }
}

/// Where a tensor's raw bytes lie. A decoder knows only how much input is left, so it counts from the end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawSpan {
    pub before_end: u64,
    pub len: u64,
}

impl RawSpan {
    /// Steps over the bytes of a field, and notes where they lie.
    fn skip(wire_type: WireType, input: &mut impl Buf, context: DecodeContext) -> Result<Self, DecodeError> {
        check_wire_type(WireType::LengthDelimited, wire_type)?;
        let len = decode_varint(input)?;
        let before_end = input.remaining() as u64;
        if len > before_end {
            // `prost` has no public constructor for its errors, so it is made to run out of input itself.
            skip_field(WireType::SixtyFourBit, 1, &mut [].as_slice(), context)?;
        }
        input.advance(len as usize);
        Ok(Self { before_end, len })
    }
}

/// The fields of a tensor's message, but for those that hold its elements as bytes.
pub(crate) trait Header: Message + Default {
    /// The fields that are left out.
    const RAW_TAGS: &[u32];
}

impl Header for TensorFields {
    const RAW_TAGS: &[u32] = &[9];
}

pub(crate) type TensorProto = Lazy<TensorFields>;

/// A tensor that notes the place of its raw bytes in decoding, instead of copying them.
#[derive(Debug, Default)]
pub(crate) struct Lazy<H> {
    pub fields: H,
    pub raw: Option<RawSpan>,
}

impl<H: Header> Message for Lazy<H> {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if !H::RAW_TAGS.contains(&tag) {
            return self.fields.merge_field(tag, wire_type, input, context);
        }
        self.raw = Some(RawSpan::skip(wire_type, input, context)?);
        Ok(())
    }

    fn encode_raw(&self, output: &mut impl BufMut) {
        self.fields.encode_raw(output);
    }

    fn encoded_len(&self) -> usize {
        self.fields.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

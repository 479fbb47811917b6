//! Builds protobuf messages field by field.

use prost::encoding::encode_varint;

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn int(mut self, tag: u64, value: i64) -> Self {
        encode_varint(tag << 3, &mut self.0);
        encode_varint(value as u64, &mut self.0);
        self
    }

    pub fn ints(self, tag: u64, values: &[i64]) -> Self {
        values.iter().fold(self, |message, &value| message.int(tag, value))
    }

    /// Starts a field whose `len` bytes are yet to follow.
    pub fn open(mut self, tag: u64, len: u64) -> Self {
        encode_varint(tag << 3 | 2, &mut self.0);
        encode_varint(len, &mut self.0);
        self
    }

    pub fn with(self, tag: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.open(tag, bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Message {
    Message::default().with(tag, bytes)
}

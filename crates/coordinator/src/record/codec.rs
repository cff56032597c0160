//! This module reads and writes the fields of Kafka's schemas, in the classic and the flexible
//! (KIP-482) encoding.
//!
//! The reader copies what it returns, and never allocates for a length that it has not checked.

use bytes::{BufMut, Bytes};
use clattering_protocol::StrBytes;
use uuid::Uuid;

use super::RecordError;

/// This is the longest string in either encoding. Longer text is refused before it reaches a
/// record.
pub(crate) const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// The keys and values of most offsets fit in this size.
const USUAL_BYTES: usize = 64;

type Result<T> = std::result::Result<T, RecordError>;

pub(super) struct Writer {
    buffer: Vec<u8>,
    flexible: bool,
}

impl Writer {
    /// Starts a key with its record type, or a value with its version.
    pub fn new(prefix: i16, flexible: bool) -> Self {
        let mut buffer = Vec::with_capacity(USUAL_BYTES);
        buffer.put_i16(prefix);
        Self { buffer, flexible }
    }

    pub fn finish(self) -> Bytes {
        self.buffer.into()
    }

    pub fn i8(&mut self, value: i8) {
        self.buffer.put_i8(value);
    }

    pub fn i16(&mut self, value: i16) {
        self.buffer.put_i16(value);
    }

    pub fn i32(&mut self, value: i32) {
        self.buffer.put_i32(value);
    }

    pub fn i64(&mut self, value: i64) {
        self.buffer.put_i64(value);
    }

    pub fn uuid(&mut self, value: Uuid) {
        self.buffer.put_slice(value.as_bytes());
    }

    pub fn string(&mut self, text: &str) {
        self.nullable_string(Some(text));
    }

    pub fn nullable_string(&mut self, text: Option<&str>) {
        let length = text.map_or(Ok(-1), |text| i16::try_from(text.len()));
        let length = length.expect("stored strings are limited to MAX_STRING_BYTES");
        if self.flexible {
            self.varint(text.map_or(0, |text| text.len() + 1));
        } else {
            self.buffer.put_i16(length);
        }
        self.buffer.put_slice(text.unwrap_or_default().as_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.buffer.put_slice(bytes);
    }

    pub fn array<I: IntoIterator<IntoIter: ExactSizeIterator>>(
        &mut self,
        items: I,
        write: impl Fn(I::Item, &mut Self),
    ) {
        let items = items.into_iter();
        self.count(items.len());
        items.for_each(|item| write(item, self));
    }

    /// Ends a struct with these tags and fields, in rising order. Only flexible versions have any.
    pub fn tagged_fields(&mut self, fields: &[(usize, impl AsRef<[u8]>)]) {
        if self.flexible {
            self.varint(fields.len());
            for (tag, field) in fields {
                self.varint(*tag);
                self.varint(field.as_ref().len());
                self.buffer.put_slice(field.as_ref());
            }
        }
    }

    pub fn no_tagged_fields(&mut self) {
        if self.flexible {
            self.varint(0);
        }
    }

    pub fn tagged_field(&mut self, tag: usize, write: impl FnOnce(&mut Self)) {
        self.tagged_fields(&[(tag, Self::field(write))]);
    }

    /// Returns the bytes of a tagged field.
    pub fn field(write: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut field = Self { buffer: Vec::new(), flexible: true };
        write(&mut field);
        field.buffer
    }

    fn count(&mut self, count: usize) {
        if self.flexible {
            self.varint(count + 1);
        } else {
            self.i32(i32::try_from(count).expect("a request is smaller than 2 GiB"));
        }
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.buffer.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.put_u8(value as u8);
    }
}

#[derive(Clone)]
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
}

impl<'a> Reader<'a> {
    /// Opens a key, and returns its record type.
    pub fn key(bytes: &'a [u8]) -> Result<(i16, Self)> {
        let mut reader = Self { rest: bytes, flexible: false };
        Ok((reader.i16()?, reader))
    }

    /// Opens a value whose schema goes up to version `newest`, and returns its version.
    pub fn value(bytes: &'a [u8], newest: i16, first_flexible: i16) -> Result<(i16, Self)> {
        let (version, reader) = Self::key(bytes)?;
        if !(0..=newest).contains(&version) {
            return Err(RecordError::UnknownVersion(version));
        }
        Ok((version, Self { flexible: version >= first_flexible, ..reader }))
    }

    pub fn i8(&mut self) -> Result<i8> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Result<Uuid> {
        self.fixed().map(Uuid::from_bytes)
    }

    pub fn string(&mut self) -> Result<StrBytes> {
        self.nullable_string()?.ok_or(RecordError::InvalidLength)
    }

    pub fn nullable_string(&mut self) -> Result<Option<StrBytes>> {
        let length = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(self.i16()?).ok()
        };
        let Some(length) = length else { return Ok(None) };
        if length > MAX_STRING_BYTES {
            return Err(RecordError::InvalidLength);
        }
        let text = str::from_utf8(self.take(length)?).map_err(|_| RecordError::InvalidString)?;
        Ok(Some(text.to_owned().into()))
    }

    pub fn bytes(&mut self) -> Result<Bytes> {
        let length = self.count()?;
        self.take(length).map(Bytes::copy_from_slice)
    }

    pub fn array<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| read(self)).collect()
    }

    /// Ends a struct, and reads its tagged field `wanted`, if it has that one.
    pub fn tagged_field<T>(
        &mut self,
        wanted: usize,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let count = if self.flexible { self.varint()? } else { 0 };
        let mut found = None;
        for _ in 0..count {
            let (tag, length) = (self.varint()?, self.varint()?);
            let field = Self { rest: self.take(length)?, flexible: true };
            found = found.or((tag == wanted).then_some(field));
        }
        found.as_mut().map(read).transpose()
    }

    /// Ends a struct.
    pub fn skip_tagged_fields(&mut self) -> Result<()> {
        self.tagged_field(0, |_| Ok(())).map(drop)
    }

    pub fn i16(&mut self) -> Result<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    fn count(&mut self) -> Result<usize> {
        let count = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(self.i32()?).ok()
        };
        count.ok_or(RecordError::InvalidLength)
    }

    fn varint(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(RecordError::InvalidLength)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (field, rest) = self.rest.split_first_chunk().ok_or(RecordError::Truncated)?;
        self.rest = rest;
        Ok(*field)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or(RecordError::Truncated)
    }
}

//! Steps over wire fields without allocating.

use crate::DecodeError;

/// No real request has this many topics, partitions or tagged fields.
const MAX_PARTS: usize = 1 << 19;

pub(crate) struct Scanner<'a> {
    rest: &'a [u8],
    parts_left: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, parts_left: MAX_PARTS }
    }

    pub(crate) fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        self.take(N)?.try_into().map_err(|_| cut_short())
    }

    pub(crate) fn i16(&mut self) -> Result<i16, DecodeError> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Result<i32, DecodeError> {
        self.fixed().map(i32::from_be_bytes)
    }

    fn varint(&mut self) -> Result<usize, DecodeError> {
        let mut value = 0u32;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value as usize);
            }
        }
        Err(DecodeError::Malformed("a varint is longer than five bytes".into()))
    }

    /// Reads the length of a byte string or an array. Null counts as 0.
    fn length(&mut self, flexible: bool) -> Result<usize, DecodeError> {
        if flexible {
            Ok(self.varint()?.saturating_sub(1))
        } else {
            Ok(usize::try_from(self.i32()?).unwrap_or(0))
        }
    }

    pub(crate) fn bytes(&mut self, flexible: bool) -> Result<&'a [u8], DecodeError> {
        let length = self.length(flexible)?;
        self.take(length)
    }

    pub(crate) fn string(&mut self, flexible: bool) -> Result<&'a [u8], DecodeError> {
        if flexible {
            return self.bytes(true);
        }
        let length = usize::try_from(self.i16()?).unwrap_or(0);
        self.take(length)
    }

    pub(crate) fn array_length(&mut self, flexible: bool) -> Result<usize, DecodeError> {
        let length = self.length(flexible)?;
        self.count_parts(length)
    }

    pub(crate) fn tagged_fields(&mut self, flexible: bool) -> Result<(), DecodeError> {
        let fields = if flexible { self.varint()? } else { 0 };
        for _ in 0..self.count_parts(fields)? {
            self.varint()?;
            let size = self.varint()?;
            self.take(size)?;
        }
        Ok(())
    }

    fn count_parts(&mut self, parts: usize) -> Result<usize, DecodeError> {
        self.parts_left = self.parts_left.checked_sub(parts).ok_or(DecodeError::TooManyParts)?;
        Ok(parts)
    }
}

fn cut_short() -> DecodeError {
    DecodeError::Malformed("it ends inside a field".into())
}

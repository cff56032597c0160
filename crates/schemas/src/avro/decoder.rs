//! This module converts Avro's binary encoding to plain JSON. A union's value stands by itself,
//! logical types are text, and bytes are a string with one character for each byte.
//!
//! No length or count in the input is trusted. Every value adds to the output, even one that takes
//! no bytes, so the limit on the output also bounds the time.

use std::fmt::{Debug, Display};

use super::document::{non_finite_name, write_string};
use super::model::{Branch, Kind, Model, Type, TypeId};
use super::path::Path;
use crate::error::DecodeError;
use crate::limits::{MAX_DECODED_BYTES, MAX_NESTING};

type Decoded<T = ()> = Result<T, DecodeError>;

pub(super) fn decode(model: &Model, payload: &[u8]) -> Decoded<String> {
    let mut decoder = Decoder { model, input: payload, output: String::new(), depth: 0 };
    let (root, path) = (&model[model.root], model.root_path());
    if matches!(root.kind, Kind::Bytes) {
        // Confluent's serializers leave out the length when the whole schema is `bytes`.
        decoder.bytes(root, payload.len(), &path)?;
    } else {
        decoder.value(model.root, &path)?;
    }
    decoder.check_size(0)?;
    match decoder.input.len() {
        0 => Ok(decoder.output),
        left => Err(malformed(&path, format!("{left} bytes are left after the value"))),
    }
}

struct Decoder<'a> {
    model: &'a Model,
    input: &'a [u8],
    output: String,
    depth: usize,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, id: TypeId, path: &Path) -> Decoded {
        self.check_size(0)?;
        let this = &self.model[id];
        match &this.kind {
            Kind::Record { fields, .. } => {
                self.open('{')?;
                for (index, (name, field)) in fields.iter().enumerate() {
                    self.key(index, name)?;
                    self.value(field.id, &Path::Field(path, name))?;
                }
                self.close('}');
            }
            Kind::Array(items) => {
                self.open('[')?;
                self.blocks(path, |decoder, index| {
                    decoder.separate(index);
                    decoder.value(*items, &Path::Index(path, index))
                })?;
                self.close(']');
            }
            Kind::Map(values) => {
                self.open('{')?;
                self.blocks(path, |decoder, index| {
                    let length = decoder.length(path)?;
                    let key = String::from_utf8_lossy(decoder.take(length, path)?);
                    decoder.key(index, &key)?;
                    decoder.value(*values, &Path::Key(path, &key))
                })?;
                self.close('}');
            }
            Kind::Union(branches) => match branches[self.index(branches.len(), "branch", path)?] {
                Branch { id, needs_name: false } => self.value(id, path)?,
                Branch { id, needs_name: true } => {
                    self.open('{')?;
                    self.key(0, &self.model[id].full_name())?;
                    self.value(id, path)?;
                    self.close('}');
                }
            },
            _ => self.scalar(this, path)?,
        }
        Ok(())
    }

    fn scalar(&mut self, this: &Type, path: &Path) -> Decoded {
        match &this.kind {
            Kind::Boolean => match self.array(path)? {
                [0] => self.output.push_str("false"),
                [1] => self.output.push_str("true"),
                [other] => return Err(malformed(path, format!("{other} is not a boolean"))),
            },
            Kind::Int | Kind::Long => {
                let number = self.long(path)?;
                if matches!(this.kind, Kind::Int) && i32::try_from(number).is_err() {
                    return Err(malformed(path, format!("{number} is too large for an int")));
                }
                match this.logical.and_then(|logical| logical.number_to_text(number)) {
                    Some(text) => self.string(&text)?,
                    None => self.output.push_str(&number.to_string()),
                }
            }
            Kind::Float => {
                let number = f32::from_le_bytes(self.array(path)?);
                self.float(number)?;
            }
            Kind::Double => {
                let number = f64::from_le_bytes(self.array(path)?);
                self.float(number)?;
            }
            Kind::String => {
                let length = self.length(path)?;
                let bytes = self.take(length, path)?;
                self.string(&String::from_utf8_lossy(bytes))?;
            }
            Kind::Bytes => {
                let length = self.length(path)?;
                self.bytes(this, length, path)?;
            }
            Kind::Fixed(size) => self.bytes(this, *size, path)?,
            Kind::Enum { symbols, .. } => {
                let index = self.index(symbols.len(), "symbol", path)?;
                self.string(&symbols[index])?;
            }
            _ => self.output.push_str("null"),
        }
        Ok(())
    }

    /// Arrays and maps come in blocks, and an empty block ends them. A negative count is followed
    /// by the block's size in bytes.
    fn blocks(&mut self, path: &Path, item: impl Fn(&mut Self, usize) -> Decoded) -> Decoded {
        let mut index = 0;
        loop {
            let count = self.long(path)?;
            match count {
                0 => return Ok(()),
                ..0 => _ = self.length(path)?,
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                item(self, index)?;
                index += 1;
            }
        }
    }

    fn bytes(&mut self, this: &Type, length: usize, path: &Path) -> Decoded {
        let bytes = self.take(length, path)?;
        let text = match this.logical {
            Some(logical) => logical.bytes_to_text(bytes).ok_or_else(|| {
                malformed(path, format!("{length} bytes are too many for the logical type"))
            })?,
            None => bytes.iter().copied().map(char::from).collect(),
        };
        self.string(&text)
    }

    fn float(&mut self, number: impl Into<f64> + Debug + Copy) -> Decoded {
        match non_finite_name(number.into()) {
            Some(name) => self.string(name)?,
            None => self.output.push_str(&format!("{number:?}")),
        }
        Ok(())
    }

    /// Every control character is escaped, because the JSON may go to a terminal.
    fn string(&mut self, text: &str) -> Decoded {
        self.check_size(text.len())?;
        write_string(&mut self.output, text, char::is_control).map_err(|_| DecodeError::TooLarge)
    }

    fn key(&mut self, index: usize, key: &str) -> Decoded {
        self.separate(index);
        self.string(key)?;
        self.output.push(':');
        Ok(())
    }

    fn separate(&mut self, index: usize) {
        if index > 0 {
            self.output.push(',');
        }
    }

    fn open(&mut self, bracket: char) -> Decoded {
        self.depth += 1;
        self.output.push(bracket);
        if self.depth > MAX_NESTING { Err(DecodeError::TooDeep) } else { Ok(()) }
    }

    fn close(&mut self, bracket: char) {
        self.depth -= 1;
        self.output.push(bracket);
    }

    fn check_size(&self, more: usize) -> Decoded {
        if self.output.len() + more > MAX_DECODED_BYTES {
            return Err(DecodeError::TooLarge);
        }
        Ok(())
    }

    fn take(&mut self, length: usize, path: &Path) -> Decoded<&'a [u8]> {
        self.input.split_off(..length).ok_or_else(|| ends_early(path))
    }

    fn array<const N: usize>(&mut self, path: &Path) -> Decoded<[u8; N]> {
        let (bytes, rest) = self.input.split_first_chunk().ok_or_else(|| ends_early(path))?;
        self.input = rest;
        Ok(*bytes)
    }

    /// Reads a number in the zigzag encoding, which has seven bits in each byte.
    fn long(&mut self, path: &Path) -> Decoded<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array(path)?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err(malformed(path, "a number has more than 10 bytes"))
    }

    fn length(&mut self, path: &Path) -> Decoded<usize> {
        let length = self.long(path)?;
        usize::try_from(length).map_err(|_| malformed(path, format!("{length} is not a length")))
    }

    fn index(&mut self, count: usize, what: &str, path: &Path) -> Decoded<usize> {
        let index = self.long(path)?;
        let valid = usize::try_from(index).ok().filter(|index| *index < count);
        valid.ok_or_else(|| malformed(path, format!("there is no {what} number {index}")))
    }
}

fn ends_early(path: &Path) -> DecodeError {
    malformed(path, "the bytes end before the value does")
}

fn malformed(path: &Path, reason: impl Display) -> DecodeError {
    DecodeError::Malformed(format!("{path}: {reason}"))
}

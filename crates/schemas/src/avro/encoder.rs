//! This module converts JSON to Avro's binary encoding. It takes what the decoder prints. It also
//! takes numbers for dates and times, fills in defaults, and lets a value name its union's branch
//! as Avro's own JSON encoding does: `{"string": "text"}`.

use std::fmt::Display;

use indexmap::IndexMap;

use super::document::{Json, Object, quote};
use super::logical::Logical;
use super::model::{Branch, Field, Kind, Model, Type, TypeId};
use super::path::Path;
use crate::error::EncodeError;
use crate::limits::{MAX_DECODED_BYTES, MAX_NESTING};

/// Unions are tried branch by branch, and defaults can hold other defaults. Both can multiply the
/// work, so it is bounded. A value costs `WORK_PER_VALUE`, and each byte that is written costs 1.
const BASE_WORK: usize = MAX_DECODED_BYTES;
const WORK_PER_INPUT_BYTE: usize = 200;
const WORK_PER_VALUE: usize = 20;

pub(super) fn encode(model: &Model, json: &str) -> Result<Vec<u8>, EncodeError> {
    let value = serde_json::from_str(json).map_err(|e| EncodeError::NotJson(e.to_string()))?;
    let work_left = BASE_WORK.saturating_add(json.len().saturating_mul(WORK_PER_INPUT_BYTE));
    let mut encoder = Encoder { model, output: Vec::new(), depth: 0, work_left };
    match encoder.value(model.root, &value, Mode::Lenient, &model.root_path()) {
        Ok(()) => Ok(encoder.output),
        Err(Failure::Mismatch { message, .. }) => Err(EncodeError::Mismatch(message)),
        Err(Failure::Limit(error)) => Err(error),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Only the spelling that the decoder prints is taken. A union tries this first, so that `1`
    /// is a long and `1.0` a double, whichever branch comes first.
    Exact,
    Lenient,
    /// The value is a default from the schema, where logical types are spelled as their base types.
    Default,
}

enum Failure {
    /// Of a union's branches, the one that fails deepest gives the most useful message.
    Mismatch {
        message: String,
        depth: usize,
    },
    Limit(EncodeError),
}

type Encoded = Result<(), Failure>;

struct Encoder<'a> {
    model: &'a Model,
    output: Vec<u8>,
    depth: usize,
    work_left: usize,
}

impl Encoder<'_> {
    fn value(&mut self, id: TypeId, value: &Json, mode: Mode, path: &Path) -> Encoded {
        self.spend(WORK_PER_VALUE)?;
        if self.depth > MAX_NESTING {
            return Err(Failure::Limit(EncodeError::TooDeep));
        }
        let this = &self.model[id];
        if let Kind::Union(branches) = &this.kind {
            return self.union(id, branches, value, mode, path);
        }
        self.depth += 1;
        let result = match (&this.kind, value) {
            (Kind::Record { fields, .. }, Json::Object(object)) => {
                self.record(fields, object, mode, path)
            }
            (Kind::Array(id), Json::Array(items)) => self
                .block(items.iter(), |this, index, item| {
                    this.value(*id, item, mode, &Path::Index(path, index))
                }),
            (Kind::Map(id), Json::Object(object)) => {
                self.block(object.iter(), |this, _, (key, value)| {
                    this.write(&with_length(key.as_bytes()))?;
                    this.value(*id, value, mode, &Path::Key(path, key))
                })
            }
            _ => {
                self.depth -= 1;
                return self.scalar(id, value, mode, path);
            }
        };
        self.depth -= 1;
        result
    }

    fn scalar(&mut self, id: TypeId, value: &Json, mode: Mode, path: &Path) -> Encoded {
        let this = &self.model[id];
        self.spend(value.as_str().map_or(0, str::len))?;
        match scalar(this, value, mode) {
            // Confluent's serializers leave out the length when the whole schema is `bytes`.
            Some(bytes) if matches!(this.kind, Kind::Bytes) && id == self.model.root => {
                self.write(&bytes)
            }
            Some(bytes) if matches!(this.kind, Kind::Bytes | Kind::String) => {
                self.write(&with_length(&bytes))
            }
            Some(bytes) => self.write(&bytes),
            None => Err(self.unexpected(id, value, mode, path)),
        }
    }

    fn record(
        &mut self,
        fields: &IndexMap<String, Field>,
        object: &Object,
        mode: Mode,
        path: &Path,
    ) -> Encoded {
        self.spend(object.len())?;
        let unknown = object.keys().find(|key| !fields.contains_key(*key));
        if let Some(key) = unknown.filter(|_| mode != Mode::Default) {
            return Err(self.mismatch(mode, path, || format!("there is no field {}", quote(key))));
        }
        if mode == Mode::Exact && !fields.keys().eq(object.keys()) {
            return Err(self.mismatch(mode, path, String::new));
        }
        for (name, field) in fields {
            let path = Path::Field(path, name);
            match (object.get(name), &field.default) {
                (Some(value), _) => self.value(field.id, value, mode, &path)?,
                (None, Some(default)) => self.value(field.id, default, Mode::Default, &path)?,
                (None, None) => {
                    return Err(self.mismatch(mode, &path, || "it is missing, and has no default"));
                }
            }
        }
        Ok(())
    }

    fn block<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        encode: impl Fn(&mut Self, usize, T) -> Encoded,
    ) -> Encoded {
        if items.len() > 0 {
            self.write(&long(items.len() as i64))?;
        }
        for (index, item) in items.enumerate() {
            encode(self, index, item)?;
        }
        self.write(&[0])
    }

    fn union(
        &mut self,
        id: TypeId,
        branches: &[Branch],
        value: &Json,
        mode: Mode,
        path: &Path,
    ) -> Encoded {
        let passes: &[Mode] = if mode == Mode::Lenient { &[Mode::Exact, mode] } else { &[mode] };
        let start = self.output.len();
        let mut deepest = None;
        for &pass in passes {
            self.spend(branches.len())?;
            for (index, value) in candidates(self.model, branches, value, pass) {
                self.write(&long(index as i64))?;
                match self.value(branches[index].id, value, pass, path) {
                    Err(Failure::Mismatch { message, depth }) => {
                        let to_beat = deepest.as_ref().map_or(self.depth, |(_, depth)| *depth);
                        if pass == mode && depth > to_beat {
                            deepest = Some((message, depth));
                        }
                        self.output.truncate(start);
                    }
                    done => return done,
                }
            }
        }
        let similar = branches.iter().find(|branch| branch.needs_name);
        Err(match (deepest, similar, value) {
            (Some((message, depth)), ..) => Failure::Mismatch { message, depth },
            (None, Some(branch), Json::Object(_)) => {
                let name = self.model[branch.id].full_name();
                let advice = || format!("name the union's branch, as in {{\"{name}\": {{...}}}}");
                self.mismatch(mode, path, advice)
            }
            _ => self.unexpected(id, value, mode, path),
        })
    }

    fn write(&mut self, bytes: &[u8]) -> Encoded {
        self.spend(bytes.len())?;
        self.output.extend_from_slice(bytes);
        Ok(())
    }

    fn spend(&mut self, work: usize) -> Encoded {
        self.work_left = self.work_left.saturating_sub(work);
        if self.work_left == 0 {
            let reason = "its unions or defaults take too much work to encode".to_owned();
            return Err(Failure::Limit(EncodeError::Mismatch(reason)));
        }
        Ok(())
    }

    fn unexpected(&mut self, id: TypeId, value: &Json, mode: Mode, path: &Path) -> Failure {
        let model = self.model;
        self.mismatch(mode, path, || {
            let found = if mode == Mode::Default { "the schema's default is" } else { "found" };
            format!("expected {}, but {found} {}", expectation(model, id), value.summary())
        })
    }

    /// A failure in the exact mode is never shown, so it gets no message.
    fn mismatch<T: Display>(
        &mut self,
        mode: Mode,
        path: &Path,
        reason: impl FnOnce() -> T,
    ) -> Failure {
        let message = match mode {
            Mode::Exact => String::new(),
            _ => format!("{path}: {}", reason()),
        };
        self.work_left = self.work_left.saturating_sub(message.len());
        Failure::Mismatch { message, depth: self.depth }
    }
}

/// Lists the branches to try, each with its value: first the plain value in every branch, and then
/// the inner value of an object whose only key names a branch.
fn candidates<'a>(
    model: &'a Model,
    branches: &'a [Branch],
    value: &'a Json,
    mode: Mode,
) -> impl Iterator<Item = (usize, &'a Json)> {
    let wrapped = match value {
        Json::Object(object) if object.len() == 1 && mode != Mode::Default => object.first(),
        _ => None,
    };
    let plain = branches.iter().enumerate().filter_map(move |(index, branch)| {
        (!branch.needs_name || mode == Mode::Default).then_some((index, value))
    });
    let named = branches.iter().enumerate().filter_map(move |(index, branch)| {
        let (key, inner) = wrapped.filter(|_| branch.needs_name || mode == Mode::Lenient)?;
        let this = &model[branch.id];
        let is_named = key.ends_with(this.simple_name())
            && (*key == this.full_name() || mode == Mode::Lenient && key == this.simple_name());
        is_named.then_some((index, inner))
    });
    plain.chain(named)
}

/// Encodes a value that holds no others. Strings and bytes still lack their length.
fn scalar(this: &Type, value: &Json, mode: Mode) -> Option<Vec<u8>> {
    let logical = this.logical.filter(|_| mode != Mode::Default);
    match (&this.kind, value) {
        (Kind::Null, Json::Null) => Some(Vec::new()),
        (Kind::Boolean, Json::Bool(value)) => Some(vec![u8::from(*value)]),
        (Kind::Int, _) => {
            integer(value, logical, mode).filter(|n| i32::try_from(*n).is_ok()).map(long)
        }
        (Kind::Long, _) => integer(value, logical, mode).map(long),
        (Kind::Float, _) => {
            let wide = float(value, mode)?;
            // Rounding the shortest digits, and not the double, gives back the float that was printed.
            let narrow: f32 = wide.to_string().parse().ok()?;
            let is_exact = !wide.is_finite() || narrow.to_string().parse() == Ok(wide);
            let fits = narrow.is_finite() == wide.is_finite() && (is_exact || mode != Mode::Exact);
            fits.then(|| narrow.to_le_bytes().to_vec())
        }
        (Kind::Double, _) => Some(float(value, mode)?.to_le_bytes().to_vec()),
        (Kind::String, Json::String(text)) => Some(text.as_bytes().to_vec()),
        (Kind::Bytes, _) => bytes(value, logical, None, mode),
        (Kind::Fixed(size), _) => bytes(value, logical, Some(*size), mode),
        (Kind::Enum { symbols, .. }, Json::String(symbol)) => {
            Some(long(symbols.get_index_of(symbol)? as i64))
        }
        _ => None,
    }
}

fn integer(value: &Json, logical: Option<Logical>, mode: Mode) -> Option<i64> {
    let number = match value {
        Json::Integer(number) => i64::try_from(*number).ok()?,
        Json::String(text) => logical?.text_to_number(text)?,
        _ => return None,
    };
    let printed = || logical.and_then(|logical| logical.number_to_text(number));
    (mode != Mode::Exact || printed().as_deref() == value.as_str()).then_some(number)
}

fn float(value: &Json, mode: Mode) -> Option<f64> {
    match value {
        Json::Float(number) => Some(*number),
        Json::Integer(number) if mode != Mode::Exact => Some(*number as f64),
        Json::String(text) if ["NaN", "Infinity", "-Infinity"].contains(&text.as_str()) => {
            text.parse().ok()
        }
        _ => None,
    }
}

fn bytes(
    value: &Json,
    logical: Option<Logical>,
    size: Option<usize>,
    mode: Mode,
) -> Option<Vec<u8>> {
    let Some(logical) = logical else {
        let bytes = value.as_str()?.chars().map(|character| u8::try_from(character).ok());
        let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
        return size.is_none_or(|size| size == bytes.len()).then_some(bytes);
    };
    let text = match value {
        Json::String(text) => text.clone(),
        Json::Integer(number) => number.to_string(),
        // A double keeps 15 digits, so a longer number may already have been rounded.
        Json::Float(number) if format!("{number:.14e}").parse() == Ok(*number) => {
            number.to_string()
        }
        _ => return None,
    };
    let bytes = logical.text_to_bytes(&text, size)?;
    let is_exact = || logical.bytes_to_text(&bytes).as_deref() == value.as_str();
    (mode != Mode::Exact || is_exact()).then_some(bytes)
}

fn long(number: i64) -> Vec<u8> {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    let mut bytes = Vec::new();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
    bytes
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

fn expectation(model: &Model, id: TypeId) -> String {
    const BYTES: &str = "characters from \\u0000 to \\u00FF, one for each byte";
    const MAX_SYMBOLS: usize = 20;
    match (&model[id].kind, model[id].logical) {
        (_, Some(logical)) => logical.expectation(),
        (Kind::Bytes, _) => format!("a string of {BYTES}"),
        (Kind::Fixed(size), _) => format!("a string of {size} {BYTES}"),
        (Kind::Enum { symbols, .. }, _) if symbols.len() <= MAX_SYMBOLS => {
            format!("one of {}", Vec::from_iter(symbols.iter().map(String::as_str)).join(", "))
        }
        (Kind::Union(branches), _) if branches.len() == 2 => {
            let [first, second] = [0, 1].map(|index| expectation(model, branches[index].id));
            format!("{first} or {second}")
        }
        _ => model.describe(id),
    }
}

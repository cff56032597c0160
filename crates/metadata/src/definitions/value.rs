//! This module parses and checks one setting's value, with Kafka's error messages.

use std::fmt::{self, Display};
use std::sync::LazyLock;
use std::time::Duration;

use indexmap::IndexSet;
use regex::bytes::Regex;

use super::definition::{Definition, Kind, Rule};

/// Every version of DescribeConfigs can carry a string of this length.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

static OFFSET_RESET: LazyLock<Regex> = LazyLock::new(|| {
    let seconds = r"\d+([.,]\d{0,9})?S";
    let time = format!(r"T(\d+H(\d+M)?({seconds})?|\d+M({seconds})?|{seconds})");
    let pattern = format!(r"(?-u)^(earliest|latest|by_duration:(?i)\+?P(\d+D({time})?|{time}))$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A value has been checked against its definition. It displays as Kafka prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Boolean(bool),
    Number(i64),
    /// Text also holds fractions, and lists joined by commas without spaces.
    Text(String),
}

/// This error says why a value does not fit its setting. Each variant holds the setting's name.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("Invalid value {value} for configuration {name}: {reason}")]
    Invalid { name: &'static str, value: String, reason: String },
    #[error("Configuration '{0}' is longer than {MAX_VALUE_BYTES} bytes.")]
    TooLong(&'static str),
    #[error("Configuration '{0}' values must not be empty.")]
    EmptyItem(&'static str),
    #[error("{0} must not contain duplicate tag keys.")]
    DuplicateTags(&'static str),
    #[error("{0}: DLQ topic name must not start with '__'")]
    ReservedTopic(&'static str),
}

impl Value {
    pub fn as_number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn as_millis(&self) -> Option<Duration> {
        self.as_number()?.try_into().ok().map(Duration::from_millis)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Definition {
    pub fn default_value(&self) -> Option<Value> {
        self.parse(self.default?).ok()
    }

    /// Parses `text`, and checks it against this setting's type and rule.
    pub fn parse(&self, text: &str) -> Result<Value, ValueError> {
        if text.len() > MAX_VALUE_BYTES {
            return Err(ValueError::TooLong(self.name));
        }
        let trimmed = text.trim();
        let not_a = |kind| self.invalid(text, format_args!("Not a number of type {kind}"));
        match self.kind {
            Kind::Boolean => match trimmed.to_ascii_lowercase().parse() {
                Ok(flag) => Ok(Value::Boolean(flag)),
                Err(_) => Err(self.invalid(text, "Expected value to be either true or false")),
            },
            Kind::Short => self.number(trimmed.parse::<i16>().map_err(|_| not_a("SHORT"))?.into()),
            Kind::Int => self.number(trimmed.parse::<i32>().map_err(|_| not_a("INT"))?.into()),
            Kind::Long => self.number(trimmed.parse().map_err(|_| not_a("LONG"))?),
            Kind::Double => {
                let number = trimmed.parse().ok().filter(|number: &f64| number.is_finite());
                self.double(number.ok_or_else(|| not_a("DOUBLE"))?)
            }
            Kind::List => self.list(trimmed),
            Kind::String | Kind::Class | Kind::Password => {
                self.check_text(trimmed).map(|()| Value::Text(trimmed.to_owned()))
            }
        }
    }

    /// Returns `text` with each of this setting's choices in the letter case of the definition.
    pub fn normalize_case(&self, text: &str) -> String {
        let Rule::OneOf(choices) = self.rule else { return text.to_owned() };
        let items = text.split(',').map(str::trim).map(|item| {
            choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(item)).unwrap_or(item)
        });
        items.collect::<Vec<_>>().join(",")
    }

    fn number(&self, number: i64) -> Result<Value, ValueError> {
        let bound = match self.rule {
            Rule::Between(min, _) if number < min => format!("at least {min}"),
            Rule::Between(_, max) if number > max => format!("no more than {max}"),
            Rule::GzipLevel if !matches!(number, -1 | 1..=9) => {
                "between 1 and 9 or equal to -1".to_owned()
            }
            _ => return Ok(Value::Number(number)),
        };
        Err(self.invalid(number, format_args!("Value must be {bound}")))
    }

    fn double(&self, number: f64) -> Result<Value, ValueError> {
        let text = java_double(number);
        match self.rule {
            Rule::Fraction if number < 0.0 => Err(self.invalid(text, "Value must be at least 0")),
            Rule::Fraction if number > 1.0 => {
                Err(self.invalid(text, "Value must be no more than 1"))
            }
            _ => Ok(Value::Text(text)),
        }
    }

    fn list(&self, text: &str) -> Result<Value, ValueError> {
        if text.is_empty() {
            return Ok(Value::Text(String::new()));
        }
        let name = self.name;
        let items = Vec::from_iter(text.split(',').map(str::trim).collect::<IndexSet<_>>());
        if matches!(self.rule, Rule::DistinctTags) && items.len() < text.split(',').count() {
            return Err(ValueError::DuplicateTags(name));
        }
        if matches!(self.rule, Rule::Replicas) {
            if items != ["*"] && !items.iter().copied().all(is_replica) {
                let reason = format!(
                    "{name} must be the literal '*' or a list of replicas in the following format: \
                     [partitionId]:[brokerId],[partitionId]:[brokerId],..."
                );
                return Err(self.invalid(format_args!("[{}]", items.join(", ")), reason));
            }
        } else if items.contains(&"") {
            return Err(ValueError::EmptyItem(name));
        }
        items.iter().try_for_each(|item| self.check_text(item))?;
        Ok(Value::Text(items.join(",")))
    }

    fn check_text(&self, text: &str) -> Result<(), ValueError> {
        let name = self.name;
        match self.rule {
            Rule::OneOf(choices) if !choices.contains(&text) => {
                Err(self.invalid(text, format!("String must be one of: {}", choices.join(", "))))
            }
            Rule::OffsetReset if !OFFSET_RESET.is_match(text.as_bytes()) => {
                let reason = format!(
                    "Invalid value `{text}` for configuration {name}. The value must be either \
                     'earliest', 'latest' or of the format 'by_duration:<PnDTnHnMn.nS>'."
                );
                Err(self.invalid(text, reason))
            }
            Rule::DeadLetterTopic if text.starts_with("__") => Err(ValueError::ReservedTopic(name)),
            _ => Ok(()),
        }
    }

    fn invalid(&self, value: impl Display, reason: impl Display) -> ValueError {
        ValueError::Invalid {
            name: self.name,
            value: value.to_string(),
            reason: reason.to_string(),
        }
    }
}

fn is_replica(item: &str) -> bool {
    let is_id = |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit());
    item.is_empty() || item.split_once(':').is_some_and(|(left, right)| is_id(left) && is_id(right))
}

/// Formats a double as Java does: `1.0`, `0.001`, `1.0E-4`, `1.5E7`.
fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

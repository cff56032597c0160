//! A logical type gives a meaning to a number or to bytes. This module converts such values to and
//! from the text that people write, such as `2024-05-01T12:00:00Z` or `19.99`.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use num_bigint::{BigInt, Sign};
use uuid::Uuid;

use super::document::{Json, Object};
use super::model::Kind;

const MILLISECOND: i128 = 1_000_000;
const MICROSECOND: i128 = 1_000;
const DAY: i128 = 86_400_000 * MILLISECOND;
/// The time to convert a decimal grows with the square of its length. A decimal type with a higher
/// precision is treated as plain bytes.
const MAX_DIGITS: usize = 1000;

/// Each unit is in nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Logical {
    Date,
    Time { unit: i128 },
    Timestamp { unit: i128 },
    LocalTimestamp { unit: i128 },
    Decimal { precision: usize, scale: usize },
    Uuid,
}

impl Logical {
    /// The specification says to ignore a logical type that is unknown or invalid.
    pub(super) fn of(kind: &Kind, properties: &Object) -> Option<Self> {
        let digits = |key: &str| match properties.get(key) {
            Some(Json::Integer(digits)) => usize::try_from(*digits).ok(),
            Some(_) => None,
            None => Some(0),
        };
        Some(match (properties.get("logicalType")?.as_str()?, kind) {
            ("date", Kind::Int) => Self::Date,
            ("time-millis", Kind::Int) => Self::Time { unit: MILLISECOND },
            ("time-micros", Kind::Long) => Self::Time { unit: MICROSECOND },
            ("timestamp-millis", Kind::Long) => Self::Timestamp { unit: MILLISECOND },
            ("timestamp-micros", Kind::Long) => Self::Timestamp { unit: MICROSECOND },
            ("timestamp-nanos", Kind::Long) => Self::Timestamp { unit: 1 },
            ("local-timestamp-millis", Kind::Long) => Self::LocalTimestamp { unit: MILLISECOND },
            ("local-timestamp-micros", Kind::Long) => Self::LocalTimestamp { unit: MICROSECOND },
            ("local-timestamp-nanos", Kind::Long) => Self::LocalTimestamp { unit: 1 },
            ("uuid", Kind::Fixed(16)) => Self::Uuid,
            ("decimal", Kind::Bytes | Kind::Fixed(1..=MAX_DIGITS)) => {
                let (precision, scale) = (digits("precision")?, digits("scale")?);
                let is_valid = (1..=MAX_DIGITS).contains(&precision) && scale <= precision;
                is_valid.then_some(Self::Decimal { precision, scale })?
            }
            _ => return None,
        })
    }

    /// Says what the text of such a value looks like.
    pub(super) fn expectation(self) -> String {
        match self {
            Self::Date => "a date such as \"2024-05-01\"".to_owned(),
            Self::Time { .. } => "a time such as \"12:30:00\"".to_owned(),
            Self::Timestamp { .. } => "a timestamp such as \"2024-05-01T12:30:00Z\"".to_owned(),
            Self::LocalTimestamp { .. } => "a timestamp such as \"2024-05-01T12:30:00\"".to_owned(),
            Self::Decimal { precision, scale } => format!(
                "a decimal in quotes, with at most {} digits before the point and {scale} after it",
                precision - scale
            ),
            Self::Uuid => "a UUID".to_owned(),
        }
    }

    /// Returns `None` for a number that lies outside of the calendar or the day.
    pub(super) fn number_to_text(self, number: i64) -> Option<String> {
        let instant = |unit: i128| {
            let nanoseconds = i128::from(number) * unit;
            let calendar = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
            Timestamp::from_nanosecond(calendar.contains(&nanoseconds).then_some(nanoseconds)?).ok()
        };
        let civil = |unit: i128| instant(unit).map(|instant| Offset::UTC.to_datetime(instant));
        Some(match self {
            Self::Date => civil(DAY)?.date().to_string(),
            Self::Time { unit } if (0..DAY / unit).contains(&number.into()) => {
                civil(unit)?.time().to_string()
            }
            Self::Timestamp { unit } => instant(unit)?.to_string(),
            Self::LocalTimestamp { unit } => civil(unit)?.to_string(),
            _ => return None,
        })
    }

    /// Returns `None` also for a text that is more precise than the type.
    pub(super) fn text_to_number(self, text: &str) -> Option<i64> {
        let since_epoch = |civil: DateTime| civil.duration_since(Date::constant(1970, 1, 1).into());
        let (duration, unit): (SignedDuration, _) = match self {
            Self::Date => (since_epoch(text.parse().ok()?), DAY),
            Self::Time { unit } => (text.parse::<Time>().ok()?.duration_since(Time::MIN), unit),
            Self::Timestamp { unit } => (text.parse::<Timestamp>().ok()?.as_duration(), unit),
            Self::LocalTimestamp { unit } => (since_epoch(text.parse().ok()?), unit),
            Self::Decimal { .. } | Self::Uuid => return None,
        };
        let nanoseconds = duration.as_nanos();
        i64::try_from(nanoseconds / unit).ok().filter(|_| nanoseconds % unit == 0)
    }

    /// Returns `None` for a decimal that is too long to convert.
    pub(super) fn bytes_to_text(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Uuid => Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string()),
            Self::Decimal { scale, .. } if bytes.len() <= MAX_DIGITS => {
                let number = BigInt::from_signed_bytes_be(bytes);
                let sign = if number.sign() == Sign::Minus { "-" } else { "" };
                let digits = format!("{:0>1$}", number.magnitude().to_string(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                Some(format!("{sign}{whole}{}{fraction}", if scale == 0 { "" } else { "." }))
            }
            _ => None,
        }
    }

    /// `size` is the length of a fixed type.
    pub(super) fn text_to_bytes(self, text: &str, size: Option<usize>) -> Option<Vec<u8>> {
        let Self::Decimal { precision, scale } = self else {
            return Uuid::try_parse(text).ok().map(|uuid| uuid.as_bytes().to_vec());
        };
        let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return None;
        }
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        if fraction.len() > scale || whole.len() > precision - scale {
            return None;
        }
        let number: BigInt = format!("{sign}0{whole}{fraction:0<scale$}").parse().ok()?;
        let bytes = number.to_signed_bytes_be();
        let padding = size.unwrap_or(bytes.len()).checked_sub(bytes.len())?;
        let sign_byte = if number.sign() == Sign::Minus { 0xff } else { 0 };
        Some([vec![sign_byte; padding], bytes].concat())
    }
}

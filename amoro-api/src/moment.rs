use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use crate::units::{parse_age, unless_months};
use crate::{Error, Result};

/// A point in time, fixed or counted back from now.
///
/// It parses from an age such as `3d`, or from a date or a timestamp, which is UTC unless it has
/// an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Moment {
    /// This long before it is used.
    Ago(Duration),
    /// Milliseconds since the Unix epoch.
    At(i64),
}

impl Moment {
    /// The present.
    pub const NOW: Self = Self::Ago(Duration::ZERO);

    /// Parses the point before which rows expire, for which `6m` is too unclear.
    #[doc(hidden)]
    pub fn parse_for_rows(text: &str) -> Result<Self> {
        unless_months(text)?.parse()
    }

    /// Milliseconds since the Unix epoch.
    pub fn timestamp_ms(self) -> i64 {
        match self {
            Self::Ago(age) => {
                Utc::now().timestamp_millis() - i64::try_from(age.as_millis()).unwrap_or(i64::MAX)
            }
            Self::At(timestamp_ms) => timestamp_ms,
        }
    }
}

impl From<Duration> for Moment {
    fn from(age: Duration) -> Self {
        Self::Ago(age)
    }
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let age = parse_age(text).ok().map(Self::Ago);
        age.or_else(|| parse_timestamp(text).map(Self::At)).ok_or_else(|| {
            Error::invalid(format!(
                "`{text}` is neither an age nor a time; write it like 3d, 12h, 30min or 2024-05-01T12:00:00Z"
            ))
        })
    }
}

fn parse_timestamp(text: &str) -> Option<i64> {
    let text = text.trim().to_uppercase();
    // A bare number of another length could be seconds, days or a date.
    if text.len() == 13 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok();
    }
    // The parser would take `24-05-01` for the year 24.
    text.find('-').filter(|year_digits| *year_digits == 4)?;
    let text = text.trim_end_matches("UTC").trim_end_matches('Z').trim_end().replace('T', " ");
    let with_time = ["%F %T%.f", "%F %R"].into_iter().find_map(|format| {
        let zoned = DateTime::parse_from_str(&text, &format!("{format} %#z"));
        zoned.map(|time| time.naive_utc()).or(NaiveDateTime::parse_from_str(&text, format)).ok()
    });
    let date = || Some(NaiveDate::parse_from_str(&text, "%F").ok()?.and_time(NaiveTime::MIN));
    Some(with_time.or_else(date)?.and_utc().timestamp_millis())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_as_people_type_them() {
        for text in [
            "2024-05-01",
            "2024-05-01 00:00",
            "2024-05-01t00:00:00z",
            "2024-05-01 00:00:00.000 UTC",
            "2024-05-01T02:00:00+02:00",
            "2024-04-30 19:00 -05",
            "1714521600000",
        ] {
            assert_eq!(text.parse::<Moment>().unwrap(), Moment::At(1_714_521_600_000), "{text}");
        }
        assert_eq!("2h".parse::<Moment>().unwrap(), Duration::from_secs(7200).into());
        for text in ["", "3", "20240501", "24-05-01", "05/01/2024", "2024-13-01", "yesterday"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }

    #[test]
    fn fuzz_moments() {
        let samples = ["2024-05-01T02:00:00.123+02:00", "2024-05-01", "1714521600000", "3d"];
        amoro_fuzz::fuzz_text(&samples, |text| {
            text.parse().map(|moment: Moment| crate::units::format_time(moment.timestamp_ms()))
        });
    }
}

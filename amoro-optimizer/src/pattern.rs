//! Java's patterns for times, such as `'tag-'yyyyMMdd`.

use amoro_api::{Error, Result};
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, NaiveDateTime};

/// From the largest unit down.
const UNITS: [(&str, &str); 7] = [
    ("yyyy", "%Y"),
    ("MM", "%m"),
    ("dd", "%d"),
    ("HH", "%H"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSS", "%3f"),
];

/// A way to write a time.
#[derive(Debug, Clone)]
pub struct TimePattern {
    strftime: String,
    /// Indices into [`UNITS`].
    units: Vec<usize>,
}

impl TimePattern {
    /// It takes `yyyy`, `MM`, `dd`, `HH`, `mm`, `ss`, `SSS` and quoted text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut strftime = String::new();
        let mut units = Vec::new();
        let mut rest = text;
        let mut is_quoted = false;
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            match first {
                '\'' => is_quoted = !is_quoted,
                '%' => strftime.push_str("%%"),
                _ if is_quoted || !first.is_ascii_alphabetic() => strftime.push(first),
                _ => {
                    length = rest.len() - rest.trim_start_matches(first).len();
                    let unit = UNITS
                        .iter()
                        .position(|(java, _)| *java == &rest[..length])
                        .ok_or_else(|| {
                            Error::invalid(format!(
                                "`{}` is not yyyy, MM, dd, HH, mm, ss or SSS; quote plain text",
                                &rest[..length]
                            ))
                        })?;
                    strftime.push_str(UNITS[unit].1);
                    units.push(unit);
                }
            }
            rest = &rest[length..];
        }
        Ok(Self { strftime, units })
    }

    /// Whether its texts sort as their times do.
    pub fn is_ordered(&self) -> bool {
        !self.units.is_empty() && self.units.iter().copied().eq(0..self.units.len())
    }

    /// The time that `text` stands for. It must give a day; smaller units that it lacks are zero.
    pub fn read(&self, text: &str) -> Option<NaiveDateTime> {
        let mut parts = Parsed::new();
        chrono::format::parse(&mut parts, text, StrftimeItems::new(&self.strftime)).ok()?;
        // Each of these fails, and changes nothing, if the text gave another value.
        let _ = (parts.hour_mod_12().is_none().then(|| parts.set_hour(0)), parts.set_minute(0));
        parts.to_naive_datetime_with_offset(0).ok()
    }

    /// In UTC.
    pub fn format(&self, timestamp_ms: i64) -> String {
        DateTime::from_timestamp_millis(timestamp_ms)
            .unwrap_or_default()
            .format(&self.strftime)
            .to_string()
    }
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::fuzz_text;

    use super::*;

    #[test]
    fn a_time_is_read_as_it_was_written() {
        let pattern = TimePattern::parse("'tag-'yyyyMMdd 100% HH:mm:ss.SSS").unwrap();
        let text = pattern.format(1_700_000_000_123);
        assert_eq!(text, "tag-20231114 100% 22:13:20.123");
        assert_eq!(pattern.read(&text).unwrap().and_utc().timestamp_millis(), 1_700_000_000_123);
    }

    #[test]
    fn fuzz_patterns() {
        let samples =
            ["'tag-'yyyyMMdd|tag-20231114", "yyyy-MM-dd'T'HH:mm:ss.SSS%|2023-11-14T22:13:20.123%"];
        fuzz_text(&samples, |sample| {
            let (pattern, text) = sample.split_once('|').ok_or(())?;
            let pattern = TimePattern::parse(pattern).map_err(drop)?;
            for time in [-8_000_000_000_000_000, i64::MAX] {
                pattern.read(&pattern.format(time));
            }
            pattern.read(text).ok_or(())
        });
    }
}

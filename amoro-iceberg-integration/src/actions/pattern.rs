//! Java's patterns for times, such as `'tag-'yyyyMMdd`.

use amoro_api::{Error, Result};
use chrono::DateTime;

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

pub(super) struct Pattern {
    strftime: String,
    /// Indices into [`UNITS`].
    units: Vec<usize>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut strftime, mut units, mut rest, mut is_quoted) =
            (String::new(), Vec::new(), text, false);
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

    /// In UTC.
    pub fn format(&self, timestamp_ms: i64) -> String {
        DateTime::from_timestamp_millis(timestamp_ms)
            .unwrap_or_default()
            .format(&self.strftime)
            .to_string()
    }
}

//! Sizes and ages, as people type and read them.

use std::time::Duration;

use crate::{Error, Result};

/// Parses a size such as `134217728`, `128MiB`, `1.5 GB` or `512m` into bytes.
///
/// Units are powers of 1024 however they are spelled, as in Spark and Flink.
///
/// ```
/// assert_eq!(amoro_api::units::parse_size("1.5 kB").unwrap(), 1536);
/// ```
pub fn parse_size(text: &str) -> Result<u64> {
    let invalid =
        || Error::invalid(format!("`{text}` is not a size; write it like 512MiB or 1.5GiB"));
    let (number, unit) = leading_number(text).ok_or_else(invalid)?;
    let power = match unit.trim().to_lowercase().trim_end_matches('s') {
        "" | "b" | "byte" => 0,
        "k" | "kb" | "ki" | "kib" | "kilobyte" => 1,
        "m" | "mb" | "mi" | "mib" | "megabyte" => 2,
        "g" | "gb" | "gi" | "gib" | "gigabyte" => 3,
        "t" | "tb" | "ti" | "tib" | "terabyte" => 4,
        _ => return Err(invalid()),
    };
    let bytes = number * 1024f64.powi(power);
    let part_of_a_byte = power == 0 && number.fract() != 0.0;
    if part_of_a_byte || bytes > i64::MAX as f64 {
        return Err(invalid());
    }
    Ok(bytes as u64)
}

/// Parses an age such as `3d`, `12 hours` or `1h30m`.
pub fn parse_age(text: &str) -> Result<Duration> {
    let invalid = || Error::invalid(format!("`{text}` is not an age; write it like 3d or 1h30m"));
    let mut rest = text;
    let mut seconds = 0.0;
    loop {
        let (number, after) = leading_number(rest).ok_or_else(invalid)?;
        let after = after.trim_start();
        let end = after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len());
        if &after[..end] == "M" {
            return Err(months_or_minutes(text));
        }
        seconds += number
            * match after[..end].to_lowercase().as_str() {
                "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 0.001,
                "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
                "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
                "h" | "hr" | "hrs" | "hour" | "hours" => 3_600.0,
                "d" | "day" | "days" => 86_400.0,
                "w" | "week" | "weeks" => 604_800.0,
                _ => return Err(invalid()),
            };
        rest = after[end..].trim();
        if rest.is_empty() {
            return Duration::try_from_secs_f64(seconds).map_err(|_| invalid());
        }
    }
}

/// Passes on an age for rows unless it is like `6m`. There, months are likelier than minutes.
#[doc(hidden)]
pub fn unless_months(text: &str) -> Result<&str> {
    match leading_number(text) {
        Some((_, unit)) if unit.trim() == "m" => Err(months_or_minutes(text)),
        _ => Ok(text),
    }
}

fn months_or_minutes(text: &str) -> Error {
    Error::invalid(format!("`{text}` could be months or minutes; write it like 180d or 6min"))
}

/// Splits off a number, with `_` anywhere or `,` between groups of three digits.
pub(crate) fn leading_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start();
    let end = text.find(|c: char| !c.is_ascii_digit() && !"._,".contains(c)).unwrap_or(text.len());
    let (digits, rest) = text.split_at(end);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    // `1,5` may be a decimal comma, and a guess would be off by a factor of ten.
    if fraction.contains(',') || whole.split(',').skip(1).any(|group| group.len() != 3) {
        return None;
    }
    Some((digits.replace(['_', ','], "").parse().ok()?, rest))
}

/// Formats bytes for people, such as `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    let mut value = bytes as f64;
    for unit in ["B", "KiB", "MiB", "GiB", "TiB"] {
        if value < 1024.0 {
            let decimals = usize::from(value < 100.0 && value.fract() != 0.0);
            return format!("{value:.decimals$} {unit}");
        }
        value /= 1024.0;
    }
    format!("{value:.1} PiB")
}

/// Formats milliseconds since the Unix epoch for people, in UTC.
pub fn format_time(timestamp_ms: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(timestamp_ms);
    time.map_or(timestamp_ms.to_string(), |time| time.format("%F %T").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_as_people_type_them() {
        for text in ["134217728", "128MiB", "128 MB", " 128m ", "128Mi", "0.125gb", "134,217,728"] {
            assert_eq!(parse_size(text).unwrap(), 128 << 20, "{text}");
        }
        for text in ["", "MB", "-1", "1,5GB", "12 parsecs", "1.5", "1.2.3k", "99999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ages_as_people_type_them() {
        for text in ["90m", "1h30m", "1.5 hours", "1 H 30 min", "5400s"] {
            assert_eq!(parse_age(text).unwrap().as_secs(), 5400, "{text}");
        }
        for text in ["", "3", "d", "-1d", "1 month", "6M", "1h30"] {
            assert!(parse_age(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_age_for_rows_may_not_look_like_months() {
        let passes =
            ["6m", " 6 m ", "6min", "1h30m", "2024-05-01"].map(|t| unless_months(t).is_ok());
        assert_eq!(passes, [false, false, true, true, true]);
    }

    #[test]
    fn sizes_for_people() {
        let shown = [0, 1536, 128 << 20].map(format_size);
        assert_eq!(shown, ["0 B", "1.5 KiB", "128 MiB"]);
    }

    #[test]
    fn fuzz_sizes_and_ages() {
        amoro_fuzz::fuzz_text(&["1,024.5 KiB", "1_000", "3 terabytes"], parse_size);
        amoro_fuzz::fuzz_text(&["1w 2d 3.5h", "1,000 ms"], parse_age);
    }
}

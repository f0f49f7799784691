//! The names of base files and log files.

/// What the name of a data file says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Name<'a> {
    pub file_id: &'a str,
    pub instant: &'a str,
    pub token: &'a str,
    /// `None` for a base file.
    pub log_version: Option<u32>,
    /// A log of changes for streaming readers, which no merge reads.
    pub is_cdc: bool,
}

pub(crate) const PARTITION_MARK: &str = ".hoodie_partition_metadata";

pub(crate) fn is_instant(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_token(text: &str) -> bool {
    text.split('-').count() == 3 && text.split('-').all(is_instant)
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let Some(hidden) = name.strip_prefix('.') else {
            let stem = [".parquet", ".hfile", ".orc", ".lance"]
                .iter()
                .find_map(|end| name.strip_suffix(end))?;
            let (rest, instant) =
                stem.rsplit_once('_').filter(|(_, instant)| is_instant(instant))?;
            let (file_id, token) = rest.split_once('_')?;
            return Some(Self { file_id, instant, token, log_version: None, is_cdc: false });
        };
        let (stem, rest) = hidden.rsplit_once(".log.")?;
        let (file_id, instant) =
            stem.rsplit_once('_').filter(|(_, instant)| is_instant(instant))?;
        let plain = rest.strip_suffix(".cdc").or(rest.strip_suffix("-cdc"));
        let numbers = plain.unwrap_or(rest);
        let (version, token) = numbers.split_once('_').unwrap_or((numbers, "0-0-0"));
        let log_version = Some(version.parse().ok().filter(|_| is_token(token))?);
        Some(Self { file_id, instant, token, log_version, is_cdc: plain.is_some() })
    }
}

/// The last part of a path. Plans hold paths of the place where they were made.
pub(crate) fn bare(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A token that no other attempt has. Its middle number stands for the order of the rows, if any.
pub(crate) fn new_token(order: u32) -> String {
    format!("0-{}-{}", order >> 1, fastrand::u32(..1 << 30))
}

pub(crate) fn has_order(token: &str, order: u32) -> bool {
    token.split('-').nth(1) == Some(&(order >> 1).to_string())
}

pub(crate) fn base_name(file_id: &str, token: &str, instant: &str) -> String {
    format!("{file_id}_{token}_{instant}.parquet")
}

pub(crate) fn log_name(file_id: &str, instant: &str, version: u32) -> String {
    format!(".{file_id}_{instant}.log.{version}_{}", new_token(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_and_strangers_are_no_data_files() {
        let log = Name::parse(".a-0_2024.log.12_0-8-11").unwrap();
        assert_eq!((log.file_id, log.instant, log.log_version), ("a-0", "2024", Some(12)));
        assert!(Name::parse(".a-0_2024.log.1_0-8-11.cdc").unwrap().is_cdc);
        assert_eq!(Name::parse("a-0_0-3-6_2024.parquet").unwrap().token, "0-3-6");
        for name in [
            "..a-0_2024.log.1_0-8-11.crc",
            ".a-0_0-3-6_2024.parquet.crc",
            "x.parquet",
            PARTITION_MARK,
        ] {
            assert_eq!(Name::parse(name), None, "{name}");
        }
    }

    #[test]
    fn fuzz_file_names() {
        let samples = ["a-0_0-3-6_2024.parquet", ".a-0_2024.log.12_0-8-11.cdc", ".a_b_2024.log.1"];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let name = Name::parse(text).ok_or(())?;
            let again = match name.log_version {
                Some(version) => log_name(name.file_id, name.instant, version),
                None => base_name(name.file_id, name.token, name.instant),
            };
            let again = Name::parse(&again).unwrap();
            assert_eq!((again.file_id, again.instant), (name.file_id, name.instant));
            Ok::<_, ()>(())
        });
    }
}

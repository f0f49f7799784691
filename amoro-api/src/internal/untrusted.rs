use crate::{Error, ErrorKind, Properties, Result};

/// For properties that come over a network: fails on one that could send a table's reads or writes
/// to another folder or server.
pub fn refuse_locations(properties: &Properties) -> Result<()> {
    const MARKS: [&str; 13] = [
        "path",
        "paths",
        "location",
        "dir",
        "directory",
        "folder",
        "address",
        "uri",
        "url",
        "endpoint",
        "host",
        "servers",
        "warehouse",
    ];
    let names_a_place = |(key, value): &(&String, &String)| {
        let key = key.trim().to_lowercase();
        let is_prose = key == "comment" || key.ends_with(".filter") || key.ends_with("zone");
        let last = key.rsplit(['.', '-', '_']).next().unwrap_or_default();
        MARKS.contains(&last)
            || (!is_prose && (value.contains(['/', '\\']) || value.contains("..")))
    };
    match properties.iter().find(names_a_place) {
        Some((key, _)) => Err(Error::new(
            ErrorKind::Denied,
            format!(
                "`{key}` could name a folder or a server, so it is not taken over HTTP; set it with the command line"
            ),
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_from_a_network_name_no_place() {
        let check = |key: &str, value: &str| refuse_locations(&[(key.into(), value.into())].into());
        for (key, value) in [
            ("write.data.path", "elsewhere"),
            ("log-store.address", "broker:9092"),
            ("Location ", "x"),
            ("data-file.prefix", "../x"),
        ] {
            assert_eq!(check(key, value).unwrap_err().kind(), ErrorKind::Denied, "{key}");
        }
        assert!(check("comment", "and/or").is_ok() && check("bucket", "4").is_ok());
    }
}

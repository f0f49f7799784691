use std::fmt;

use crate::{Error, Result};

const LOCAL: &str = "file://";

/// A path or URL in one spelling, so that two can be compared.
///
/// `/a/b`, `file:/a/b` and `file:///a/./b/` are equal, and so are `s3a://b/k` and `s3://b/k`.
/// A relative path is taken from the working directory. `%` is never decoded, since table formats
/// record names literally.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    root: String,
    key: String,
}

impl Location {
    /// Parses a path or URL.
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(text) else {
            let path = std::path::absolute(text)
                .map_err(|e| Error::invalid(format!("`{text}` is not a path")).with_source(e))?;
            return Ok(Self::new(LOCAL.into(), &path.to_string_lossy()));
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };
        Ok(match scheme.to_lowercase().as_str() {
            "file" if matches!(authority, "" | "localhost") => Self::new(LOCAL.into(), path),
            // PyIceberg reads `file://warehouse/t` as a relative path.
            "file" => return Self::parse(&format!("./{authority}/{path}")),
            "s3a" | "s3n" => Self::new(format!("s3://{authority}"), path),
            scheme => Self::new(format!("{scheme}://{authority}"), path),
        })
    }

    fn new(root: String, path: &str) -> Self {
        // Tables name millions of files, nearly all of them tidily.
        let key = path.trim_start_matches('/');
        if !key.contains("//")
            && !key.contains("/.")
            && !key.starts_with('.')
            && !key.ends_with('/')
        {
            return Self { root, key: key.into() };
        }
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match segment {
                "" | "." => {}
                ".." => drop(segments.pop()),
                name => segments.push(name),
            }
        }
        Self { root, key: segments.join("/") }
    }

    /// The path on this machine, if the location is local.
    pub fn local_path(&self) -> Option<std::path::PathBuf> {
        (self.root == LOCAL).then(|| format!("/{}", self.key).into())
    }

    /// The location of `relative` inside this folder.
    #[must_use]
    pub fn join(&self, relative: &str) -> Self {
        Self::new(self.root.clone(), &format!("{}/{relative}", self.key))
    }

    /// The folder that holds this location.
    #[must_use]
    pub fn parent(&self) -> Self {
        self.join("..")
    }

    #[cfg(feature = "plugins")]
    pub(crate) fn top(&self) -> Self {
        Self { root: self.root.clone(), key: String::new() }
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    /// The path from `folder` down to this location, if it lies there.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.key.strip_prefix(&folder.key).filter(|_| self.root == folder.root)?;
        if rest.is_empty() || folder.key.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// As `==`, but `hdfs:/a` is also `hdfs://host/a`, and a store's schemes count as one.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let [(our_scheme, our_host), (their_scheme, their_host)] = [self, other].map(|location| {
            let (scheme, authority) = location.root.split_once("://").unwrap_or_default();
            let family = match scheme {
                "abfss" | "wasb" | "wasbs" => "abfs",
                "gcs" => "gs",
                other => other,
            };
            (family, authority.replacen(".blob.", ".dfs.", 1))
        });
        let same_host = our_host == their_host || our_host.is_empty() || their_host.is_empty();
        self.key == other.key && our_scheme == their_scheme && same_host
    }

    /// With a scheme, even if it is local.
    pub fn to_url(&self) -> String {
        format!("{}/{}", self.root, self.key)
    }

    /// The scheme and the authority, such as `s3://bucket` or `file://`.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// The path below the [root](Self::root), with no slash at either end.
    pub fn key(&self) -> &str {
        &self.key
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = if self.root == LOCAL { "" } else { &self.root };
        write!(f, "{root}/{}", self.key)
    }
}

impl serde::Serialize for Location {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Location {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let is_name =
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    (is_name && rest.starts_with('/')).then_some((scheme, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_place_are_equal() {
        for text in ["file:/a/b%2F", "file:///a//b%2F/", "/a/c/../b%2F", "FILE://localhost/a/b%2F"]
        {
            assert_eq!(at(text).to_string(), "/a/b%2F");
        }
        assert_eq!(at("s3a://bucket/k"), at("s3://bucket/k/"));
        assert_eq!(at("./t"), at("t"));
    }

    #[test]
    fn a_prefix_of_a_name_is_not_its_folder() {
        assert_eq!(at("/a/b/c").relative_to(&at("/a/b")), Some("c"));
        assert_eq!(at("/a/bc").relative_to(&at("/a/b")), None);
        assert_eq!(at("s3://x/a/b").relative_to(&at("s3://y/a")), None);
    }

    #[test]
    fn fuzz_locations() {
        let samples = ["s3a://bucket/a/../b/", "file:///a/./b", "abfss://c@a.dfs.core/x", "a/b"];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let place = Location::parse(text)?;
            assert_eq!(Location::parse(&place.to_url())?, place);
            assert_eq!(place.join("x").relative_to(&place), Some("x"));
            Ok::<_, Error>(())
        });
    }
}

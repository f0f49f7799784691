//! Where the paths that a table records are now.

use amoro_api::{Error, Location, Result};

use crate::catalog::Head;
use crate::metadata::Metadata;
use crate::settings::METADATA_PATH;

#[derive(Debug, Clone, Default)]
pub(crate) struct Paths {
    /// The recorded location and the present one, for a copied or moved table.
    relocation: Option<(Location, Location)>,
}

impl Paths {
    pub fn new(metadata: &Metadata, head: &Head, relocate: bool) -> Result<Self> {
        let recorded = Location::parse(&metadata.location)?;
        let folder = head.location.parent();
        let custom = metadata
            .properties
            .get(METADATA_PATH.key())
            .map(|path| Location::parse(path))
            .transpose()?;
        let is_home = |home: &Location| is_same_place(&folder, home);
        // A service lays its tables out as it likes.
        if head.inline.is_some()
            || is_home(&recorded.join("metadata"))
            || is_home(&recorded)
            || custom.as_ref().is_some_and(is_home)
        {
            return Ok(Self::default());
        }
        let present = folder.parent();
        if !relocate {
            return Err(Error::unsupported(format!(
                "the table at {present} records its location as {}, so it is a copy or has moved; open it with relocate (--relocate) to work on the files here",
                metadata.location
            )));
        }
        Ok(Self { relocation: Some((recorded, present)) })
    }

    pub fn is_relocated(&self) -> bool {
        self.relocation.is_some()
    }

    pub fn resolve(&self, recorded: &str) -> Result<Location> {
        let location = Location::parse(recorded)?;
        let moved = self
            .relocation
            .as_ref()
            .and_then(|(from, to)| Some(to.join(location.relative_to(from)?)));
        Ok(moved.unwrap_or(location))
    }

    /// The recorded form of a file that is at `location`.
    pub fn record(&self, metadata: &Metadata, location: &Location) -> Result<String> {
        let inside = location.relative_to(&self.resolve(&metadata.location)?).map(str::to_owned);
        Ok(inside.map_or_else(
            || location.to_string(),
            |relative| format!("{}/{relative}", metadata.location),
        ))
    }

    /// The recorded folder for new files: `custom` if it is set, else `default` inside the table.
    /// A copy never writes outside itself, since that is where its original's files are.
    pub fn folder_for_writing(
        &self,
        metadata: &Metadata,
        custom: &str,
        default: &str,
    ) -> Result<String> {
        let custom = custom.trim_end_matches('/');
        let is_allowed = match &self.relocation {
            _ if custom.is_empty() => false,
            Some((from, _)) => Location::parse(custom)?.relative_to(from).is_some(),
            None => true,
        };
        let folder =
            if is_allowed { custom.to_owned() } else { format!("{}/{default}", metadata.location) };
        // We would write to the tidied key, and other engines would look for the literal one.
        let (scheme, key) = folder.split_once("://").unwrap_or_default();
        if !["", "file", "hdfs", "viewfs"].contains(&scheme)
            && key.split('/').any(|part| ["", ".", ".."].contains(&part))
        {
            return Err(Error::unsupported(format!(
                "{folder} has an empty or a dotted part, which is not supported on an object store"
            )));
        }
        Ok(folder)
    }
}

fn is_same_place(a: &Location, b: &Location) -> bool {
    let real = |location: &Location| location.local_path()?.canonicalize().ok();
    a.is_same_as(b) || real(a).is_some_and(|a| Some(a) == real(b))
}

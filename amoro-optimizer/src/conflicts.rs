//! How near another writer's change may come before a commit gives way to it.

use std::collections::BTreeSet;

use amoro_api::{Error, Property, PropertyKind, Result, Settings};

/// Makes a format's own check for conflicts coarser. It never makes it finer.
pub const CONFLICT_SCOPE: Property =
    Property::new("commit.conflict-scope", PropertyKind::Text, "file");

/// The places that a change touches: a partition and, in a format that has them, a file group.
pub type Places = BTreeSet<(String, Option<String>)>;

/// What two changes must not share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ConflictScope {
    /// The format's own check decides alone.
    File,
    /// A bucket or file group, or a partition that has none.
    FileGroup,
    /// A partition.
    Partition,
    /// The table.
    Table,
}

impl ConflictScope {
    /// From [`CONFLICT_SCOPE`].
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.get(&CONFLICT_SCOPE).parse(|text| {
            match text.trim().to_lowercase().replace(['_', ' '], "-").as_str() {
                "file" => Ok(Self::File),
                "file-group" => Ok(Self::FileGroup),
                "partition" => Ok(Self::Partition),
                "table" => Ok(Self::Table),
                _ => Err(Error::invalid(format!(
                    "`{text}` is not file, file-group, partition or table"
                ))),
            }
        })
    }

    /// Why our change gives way to one that has landed since it began, if it does.
    pub fn clash(self, ours: &Places, theirs: &Places) -> Option<String> {
        let partitions: BTreeSet<_> = ours.iter().map(|(partition, _)| partition).collect();
        // A file in no partition, such as a delete by key, can reach them all.
        let everywhere = &(String::new(), None);
        let is_near = |place: &&(String, Option<String>)| match self {
            Self::File => false,
            _ if *place == everywhere || ours.contains(everywhere) => true,
            Self::FileGroup => ours.contains(*place),
            Self::Partition => partitions.contains(&place.0),
            Self::Table => true,
        };
        let (partition, group) = theirs.iter().find(is_near)?;
        let place = match (group.as_ref().filter(|_| self == Self::FileGroup), partition.as_str()) {
            (Some(group), "") => group.clone(),
            (Some(group), _) => format!("{partition}/{group}"),
            (None, "") => "the table".into(),
            (None, _) => partition.clone(),
        };
        Some(format!(
            "another writer changed {place} meanwhile, which {} rules out; run again",
            CONFLICT_SCOPE.key()
        ))
    }
}

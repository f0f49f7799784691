//! The files under a folder, each loaded once.

use std::borrow::Cow;

use amoro_api::arrow_schema::{DataType, Field, FieldRef, SchemaRef};
use amoro_api::internal::NULL_PARTITION;
use amoro_api::{
    Context, Error, ErrorKind, Location, Result, StorageAccess, StoredFile, async_trait,
};
use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;

use super::decode::{self, FileFormat, Input};
use super::{Done, IngestionSpec, Reading, Source, Step};
use crate::config::Section;

const STEP_FILES: usize = 1000;
const STEP_BYTES: u64 = 256 << 20;
const MAX_GLOB_LENGTH: usize = 1024;
const MAX_WILDCARDS: usize = 8;

pub(super) struct Files {
    root: Location,
    access: StorageAccess,
    glob: Pattern,
    /// The part of the glob before its first wildcard, which is all that needs listing.
    folder: Location,
    format: Option<FileFormat>,
    /// Whether files may yet come, so that finding none is no mistake.
    waits: bool,
    /// The rest of the last listing, oldest first.
    backlog: Vec<StoredFile>,
}

/// Beside its one `own` option, a section may have storage options.
pub(super) fn access(section: &Section, own: &str) -> Result<StorageAccess> {
    let (mut rest, mut storage) = (section.clone(), section.options.clone());
    rest.options.retain(|key, _| !StorageAccess::is_option(key));
    storage.retain(|key, _| StorageAccess::is_option(key));
    rest.check_options(&[own]).and(section.required(own))?;
    storage.keys().try_for_each(|key| StorageAccess::check_option(key))?;
    Ok(StorageAccess::new(&storage))
}

pub(super) fn root(section: &Section) -> Result<Location> {
    access(section, "location").and(section.required("location")).and_then(Location::parse)
}

impl Files {
    pub fn new(section: &Section, spec: &IngestionSpec) -> Result<Self> {
        let root = root(section)?;
        let from = spec.from.trim().trim_start_matches("./");
        if from.starts_with('/') || from.contains("://") || from.split('/').any(|part| part == "..")
        {
            return Err(Error::new(
                ErrorKind::Denied,
                "`from` is a glob inside the source's own folder, such as orders/*.parquet",
            ));
        }
        if from.len() > MAX_GLOB_LENGTH || from.matches('*').count() > MAX_WILDCARDS {
            return Err(Error::invalid(format!(
                "a glob can have {MAX_GLOB_LENGTH} characters, {MAX_WILDCARDS} of them stars"
            )));
        }
        let from = from.trim_end_matches('/');
        let glob = Pattern::new(if matches!(from, "" | ".") { "*" } else { from })
            .map_err(|e| Error::invalid(format!("`{from}` is not a glob: {}", e.msg)))?;
        let plain = from.split(['*', '?', '[']).next().unwrap_or_default();
        let folder = root.join(plain.rsplit_once('/').map_or("", |(folder, _)| folder));
        let access = access(section, "location")?;
        Ok(Self {
            root,
            access,
            glob,
            folder,
            format: spec.file_format,
            waits: spec.continuous,
            backlog: Vec::new(),
        })
    }

    /// A glob that matches a folder takes all below it.
    fn takes(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        !is_hidden(path) && ends.any(|end| self.glob.matches_with(&path[..end], options))
    }
}

/// Writers keep markers and unfinished files under such names.
pub(super) fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with(['.', '_']))
}

pub(super) fn first_step(
    backlog: &[StoredFile],
    name: impl Fn(&Location) -> String,
) -> Option<Step> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    while files.len() < STEP_FILES
        && bytes < STEP_BYTES
        && let Some(file) = backlog.get(files.len())
    {
        bytes += file.bytes;
        files.push(name(&file.location));
    }
    Some(Step { until: files.last()?.clone(), has_more: files.len() < backlog.len(), files })
}

pub(super) fn oldest_first(files: &mut [StoredFile]) {
    files.sort_by(|a, b| (a.modified_ms, a.location.key()).cmp(&(b.modified_ms, b.location.key())));
}

#[async_trait]
impl Source for Files {
    async fn next(&mut self, done: Done<'_>, context: &Context) -> Result<Option<Step>> {
        let name = |file: &Location| file.relative_to(&self.root).unwrap_or_default().to_owned();
        self.backlog.retain(|file| !done.files.contains(&name(&file.location)));
        if self.backlog.is_empty() {
            let mut files =
                context.with_access(&self.access).storage().list_all(&self.folder).await?;
            files.retain(|file| {
                let name = name(&file.location);
                file.bytes > 0 && self.takes(&name) && !done.files.contains(&name)
            });
            if files.is_empty() && done.files.is_empty() && !self.waits {
                return Err(Error::not_found(format!(
                    "no file under {} matches `{}`; links, empty files and names that start with . or _ do not count",
                    self.root, self.glob
                )));
            }
            oldest_first(&mut files);
            self.backlog = files;
        }
        Ok(first_step(&self.backlog, name))
    }

    async fn read(
        &mut self,
        _: Done<'_>,
        step: &Step,
        columns: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading> {
        let input = |name: &String| {
            let location = self.root.join(name);
            check_is_inside(&location, &self.root)?;
            let format = self.format.map_or_else(|| FileFormat::of(name), Ok)?;
            Ok(Input { location, format, constants: folder_values(name) })
        };
        let inputs = step.files.iter().map(input).collect::<Result<_>>()?;
        decode::read(inputs, columns, context.with_access(&self.access)).await
    }
}

/// The columns that folders such as `day=2024-05-01` stand for.
fn folder_values(path: &str) -> Vec<(FieldRef, Option<String>)> {
    // What does not decode to text, such as `100%ab`, was never encoded.
    let decoded = |text: &str| {
        percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Cow::into_owned)
    };
    let column = |(name, value): (&str, &str)| {
        let value = (value != NULL_PARTITION).then(|| decoded(value));
        (Field::new(decoded(name), DataType::Utf8, true).into(), value)
    };
    let named = path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
    named.filter(|(name, _)| !name.is_empty()).map(column).collect()
}

/// Whoever may drop files into the folder must not reach others through a link.
fn check_is_inside(file: &Location, root: &Location) -> Result<()> {
    let real =
        |location: &Location| location.local_path().and_then(|path| path.canonicalize().ok());
    match real(file).zip(real(root)) {
        Some((path, folder)) if !path.starts_with(&folder) => Err(Error::new(
            ErrorKind::Denied,
            format!("{file} is a link that leads out of the source's folder; remove it"),
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_give_their_values_as_they_were_meant() {
        let path = format!("a%3Ab=x%2Fy=z/=1/plain/off=100%ab/n={NULL_PARTITION}/file=1.csv");
        let values = folder_values(&path);
        let values = values.iter().map(|(field, value)| (field.name().as_str(), value.as_deref()));
        let expected = [("n", None), ("off", Some("100%ab")), ("a:b", Some("x/y=z"))];
        assert_eq!(Vec::from_iter(values), expected);
    }

    #[test]
    fn fuzz_folders() {
        amoro_fuzz::fuzz_text(&["day=2024-05-01/é%20=a%2Fb%C3%A9/x/part=0.csv"], |path| {
            let columns = folder_values(path);
            assert!(columns.iter().all(|(field, _)| !field.name().is_empty()));
            Ok::<_, Error>(columns)
        });
    }
}

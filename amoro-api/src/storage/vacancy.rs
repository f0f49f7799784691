//! Whether a folder is empty, on stores where folders and links outlive the files in them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Location, Storage};
use crate::{Error, ErrorKind, Result};

impl Storage {
    /// Fails with [`ErrorKind::AlreadyExists`] if `folder` holds more than empty folders. Two tables
    /// in one folder, even of two formats, would sweep each other's files.
    pub async fn check_vacant(&self, folder: &Location) -> Result<()> {
        match self.any_entry(folder, None).await? {
            Some(_) => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{folder} is not empty; remove what is there first"),
            )),
            None => Ok(()),
        }
    }

    /// A file or a link at any depth below `folder`, other than `except`.
    pub(crate) async fn any_entry(
        &self,
        folder: &Location,
        except: Option<&Location>,
    ) -> Result<Option<String>> {
        for file in self.list_all(folder).await? {
            // Hadoop's markers of folders are listed as empty files, but cannot be read as such.
            if Some(&file.location) != except
                && (file.bytes > 0 || self.size(&file.location).await?.is_some())
            {
                return Ok(Some(file.location.to_string()));
            }
        }
        let link = |root: &Path| Ok(walk(root)?.1.pop().map(|link| link.display().to_string()));
        on_disk("list", folder, link).await
    }

    /// Removes the links and the empty folders in a local folder, and then itself if it is empty.
    pub(crate) async fn prune(&self, folder: &Location) -> Result<()> {
        let prune = |root: &Path| {
            let (folders, links) = walk(root)?;
            links.iter().try_for_each(fs::remove_file)?;
            folders.iter().rev().try_for_each(|folder| {
                fs::remove_dir(folder).or_else(|e| match e.kind() {
                    io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty => Ok(()),
                    _ => Err(e),
                })
            })
        };
        on_disk("remove", folder, prune).await
    }
}

async fn on_disk<T: Default + Send + 'static>(
    verb: &str,
    folder: &Location,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let Some(root) = folder.local_path().filter(|root| root.is_dir()) else {
        return Ok(T::default());
    };
    let done = tokio::task::spawn_blocking(move || work(&root)).await;
    done.unwrap_or_else(|e| Err(io::Error::other(e))).map_err(|e| {
        Error::new(ErrorKind::Storage, format!("cannot {verb} {folder}")).with_source(e)
    })
}

/// The folders, each before those in it, and the links.
fn walk(root: &Path) -> io::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut waiting, mut folders, mut links) = (vec![root.to_owned()], Vec::new(), Vec::new());
    while let Some(folder) = waiting.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            match entry.file_type()? {
                kind if kind.is_dir() => waiting.push(entry.path()),
                kind if kind.is_symlink() => links.push(entry.path()),
                _ => {}
            }
        }
        folders.push(folder);
    }
    Ok((folders, links))
}

//! Opens a shared library, and asks it for its table of functions.
#![allow(unsafe_code)]

use std::error::Error as _;
use std::ffi::c_void;
use std::io::Read;
use std::path::Path;

use super::services::host;
use crate::plugin::abi::{ABI_VERSION, Peer};
use crate::{Error, Result};

type Init = unsafe extern "C" fn(host: *const c_void) -> *const c_void;

/// `path` is absolute, so that the system searches nowhere.
pub(super) fn open(path: &Path) -> Result<Peer> {
    check_whole(path)?;
    // SAFETY: a plugin is trusted code, and that includes its initialisers.
    let library = unsafe { open_now(path) }.map_err(|error| {
        let why = error.source().map_or(error.to_string(), ToString::to_string);
        Error::invalid("it is not a shared library that this machine can load").with_source(why)
    })?;
    // Its threads, and the buffers of rows that it made, can outlive every handle that we know of.
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: the header gives the symbol this type, and has it return a table that stays.
    let plugin = unsafe {
        let init = library.get::<Init>(b"amoro_plugin_init").map_err(|_| {
            Error::invalid("it has no function `amoro_plugin_init`, so it is no plugin for amoro; in Rust, `export_format!` adds it")
        })?;
        Peer::new(init(host().address()))
    };
    let plugin = plugin.ok_or_else(|| {
        Error::unsupported(format!("it gave no table of functions for ABI {ABI_VERSION}"))
    })?;
    match plugin.abi_version() {
        0 => Err(Error::invalid("it does not state its `abi_version`")),
        1..=ABI_VERSION => Ok(plugin),
        needed => Err(Error::unsupported(format!(
            "it needs ABI {needed}, and this amoro has ABI {ABI_VERSION}; upgrade amoro, or build the plugin for this one"
        ))),
    }
}

/// Binds all symbols now, since a missing one would end the process at its first use.
unsafe fn open_now(path: &Path) -> Result<libloading::Library, libloading::Error> {
    #[cfg(unix)]
    {
        use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
        // SAFETY: the caller's.
        unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
    }
    // SAFETY: the caller's.
    #[cfg(not(unix))]
    unsafe {
        libloading::Library::new(path)
    }
}

/// The loader maps an ELF file that is cut short, and the process then dies of it.
fn check_whole(path: &Path) -> Result<()> {
    let unreadable = |e| Error::invalid("it cannot be read").with_source(e);
    let found = path.metadata().map_err(unreadable)?;
    if !found.is_file() {
        return Err(Error::invalid("it is not a file; give the library, such as libamoro_NAME.so"));
    }
    let mut header = [0; 64];
    let is_read = std::fs::File::open(path).map_err(unreadable)?.read_exact(&mut header).is_ok();
    let number = |at: std::ops::Range<usize>| {
        header[at].iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
    };
    // The section headers come last.
    let end = number(40..48).saturating_add(number(58..60) * number(60..62));
    if is_read && header.starts_with(b"\x7fELF\x02\x01") && found.len() < end {
        return Err(Error::invalid("the file is cut short; copy or build it again"));
    }
    Ok(())
}

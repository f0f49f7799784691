//! Objects that one side makes and the other holds.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_void;
use std::ptr::NonNull;

use super::abi::{Address, Peer};
use crate::{Error, Result};

/// One of ours.
#[repr(C)]
pub(super) struct Local {
    /// First, since that is where a plugin finds the host of a context.
    owner: Peer,
    value: Box<dyn Any + Send + Sync>,
}

impl Local {
    pub fn new(owner: Peer, value: impl Any + Send + Sync) -> Box<Self> {
        Box::new(Self { owner, value: Box::new(value) })
    }

    pub fn get<T: Any>(this: Option<&Self>) -> Result<&T> {
        let value = this.and_then(|this| this.value.downcast_ref());
        value.ok_or_else(|| Error::internal("a call across the plugin boundary has a wrong object"))
    }

    pub fn address(&self) -> Address<'_> {
        // SAFETY: the address borrows `self`.
        unsafe { Address::new(NonNull::from(self).cast()) }
    }
}

/// One of the other side's, released when dropped.
#[derive(Debug)]
pub(crate) struct Remote {
    pub(super) owner: Peer,
    object: NonNull<c_void>,
}

// SAFETY: the ABI allows an object to be used and released from any thread.
unsafe impl Send for Remote {}
// SAFETY: as above.
unsafe impl Sync for Remote {}

impl Remote {
    /// # Safety
    /// `owner` has handed `object` over.
    pub(super) unsafe fn new(owner: Peer, object: NonNull<c_void>) -> Self {
        Self { owner, object }
    }

    pub(super) fn address(&self) -> Address<'_> {
        // SAFETY: it is released only when `self` is dropped.
        unsafe { Address::new(self.object) }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // SAFETY: we own it, and this is its last use.
        unsafe { self.owner.release(self.object) };
    }
}

//! Each command is one call of the SDK, and the telling of its result.

mod inspect;
mod lists;
mod optimize;
mod scan;
mod write;

pub use inspect::inspect;
pub use lists::{files, formats, snapshots};
pub use optimize::optimize;
pub use scan::scan;
pub use write::{create, write};

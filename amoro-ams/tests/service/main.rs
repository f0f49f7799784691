//! The service in this process, driven over HTTP.
#![allow(clippy::unwrap_used)]

mod events;
mod groups;
mod guards;
mod ingestion;
mod jobs;
mod stored;
mod support;
mod watching;

use support::Lake;

/// Run with `AMORO_BLESS=1` to take a change that is meant.
#[tokio::test(flavor = "multi_thread")]
async fn the_checked_in_description_is_the_served_one() {
    let (lake, file) = (Lake::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json"));
    let served = format!("{:#}\n", lake.serve(&[]).await.get("/openapi.json").await);
    if std::env::var_os("AMORO_BLESS").is_some() {
        std::fs::write(file, &served).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == served, "the API has changed");
}

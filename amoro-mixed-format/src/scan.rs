//! A snapshot's rows, or a part of them.

use amoro_api::{Context, Result, Rows, ScanOptions};
use amoro_optimizer::Filter;
use amoro_optimizer::fields::select;

use crate::contents::File;
use crate::table::MixedTable;
use crate::{merge, timeline};

pub(crate) async fn scan(
    table: &MixedTable,
    options: &ScanOptions,
    context: &Context,
) -> Result<Rows> {
    options.view.check_is_snapshot()?;
    let (state, contents) = table.contents_at(options.snapshot.as_deref(), context).await?;
    let all = match &options.snapshot {
        Some(id) => &timeline::find(&state, id)?.commit.schema,
        None => state.schema(),
    };
    let filter = options.filter.as_deref().map(|text| Filter::parse(text, all)).transpose()?;
    let columns = match &options.columns {
        Some(names) => select(all, names)?,
        None => all.clone(),
    };
    let with_rows = contents.files().filter(|file| file.has_rows());
    let chosen = options
        .split
        .map(|split| split.choose(with_rows.map(|file| (&file.stored.path, file.stored.bytes))));
    // Every part needs the deletes.
    let is_wanted = |file: &&File| {
        !file.has_rows() || chosen.as_ref().is_none_or(|chosen| chosen.contains(&file.stored.path))
    };
    let mut files = contents.files().filter(is_wanted);
    merge::reader(&state, &mut files, columns, filter, context).map(|read| read())
}

//! What a table says of itself and its rows, also when requests fail.

use std::collections::HashSet;
use std::io::ErrorKind::{PermissionDenied, TimedOut};

use amoro_api::ErrorKind::{InvalidInput, NotFound, Unsupported};
use amoro_api::{
    ErrorKind, FileKind, Location, Moment, Result, ScanOptions, Split, Table, TableInfo,
};

use super::faults::strike;
use super::refused;
use crate::lab::Lab;
use crate::rows::{read, same_rows};
use crate::subject::Subject;
use crate::{Checked, Fault, Stop, Suite, Verb, during, ensure};

/// How something that the table lacks may be refused.
const UNKNOWN: &[ErrorKind] = &[NotFound, InvalidInput, Unsupported];

fn is_write(verb: Verb) -> bool {
    matches!(verb, Verb::Put | Verb::Delete)
}

/// The sample, or else a table of our own. Its store refuses all writes.
pub(super) async fn any_table(suite: &Suite) -> Checked<(Lab, Location)> {
    let (lab, location) = match &suite.sample {
        Some(sample) => (Lab::on_disk(suite)?, Location::parse(&sample.to_string_lossy())?),
        None => match Subject::fragmented(&Lab::new(suite)?, "t").await {
            Err(Stop::Skipped(why)) => {
                return Err(Stop::Skipped(format!("{why}, so give a sample table")));
            }
            subject => subject.map(|subject| (subject.lab, subject.location))?,
        },
    };
    lab.store.set_rule(|verb, _| is_write(verb).then_some(Fault::Fail(PermissionDenied)));
    Ok((lab, location))
}

pub(super) async fn reading(suite: &Suite) -> Checked {
    let (lab, location) = any_table(suite).await?;
    let table = lab.open(&location).await?;
    let context = &lab.context;
    let info = table.describe(context).await?;
    let snapshots = table.snapshots(context).await?;
    ensure!(
        info.format == suite.format.name(),
        "the table says that its format is `{}`",
        info.format
    );
    let ids: HashSet<_> = snapshots.iter().map(|snapshot| &snapshot.id).collect();
    ensure!(ids.len() == snapshots.len(), "two snapshots have one id");
    ensure!(
        snapshots.is_sorted_by_key(|snapshot| snapshot.timestamp_ms),
        "the snapshots are not oldest first"
    );
    let current = info.current_snapshot.clone().unwrap_or_default();
    ensure!(
        ids.contains(&current),
        "the current snapshot, `{current}`, is not among the snapshots"
    );

    let files = table.files(None, context).await?;
    ensure!(
        files == table.files(Some(&current), context).await?,
        "the current snapshot has other files when it is named"
    );
    for file in &files {
        let size = context.storage().size(&Location::parse(&file.path)?).await?;
        ensure!(
            size >= Some(file.bytes),
            "{} is listed with {} bytes, and has {size:?}",
            file.path,
            file.bytes
        );
    }
    let data = || files.iter().filter(|file| file.kind == FileKind::Data);
    let listed = (data().count() as u64, data().map(|file| file.bytes).sum::<u64>());
    let described = (info.health.data_files, info.health.data_bytes);
    ensure!(
        listed == described,
        "data files and their bytes are listed as {listed:?}, and described as {described:?}"
    );

    refused(table.files(Some("987654321"), context).await, UNKNOWN, "listing an unknown snapshot")?;
    if !lab.claims.scan {
        return Ok(());
    }
    scans(&lab, table.as_ref(), &info, files.iter().map(|file| file.records).sum()).await
}

/// `records` are those of the table's files.
async fn scans(lab: &Lab, table: &dyn Table, info: &TableInfo, records: u64) -> Checked {
    let context = &lab.context;

    let scan = async |options: ScanOptions| read(table, &options, context).await;
    let all = scan(ScanOptions::new()).await?;
    let schema = table.scan(&ScanOptions::new(), context).await?.schema().clone();
    ensure!(
        schema.fields() == info.schema.fields(),
        "a scan has other columns than the description"
    );

    ensure!(
        !all.is_empty() && all.len() as u64 <= records,
        "{} rows came from files with {records} records",
        all.len()
    );
    ensure!(!schema.fields().is_empty(), "the table has no columns");
    refused(
        scan(ScanOptions::new().with_snapshot("987654321")).await,
        UNKNOWN,
        "scanning an unknown snapshot",
    )?;
    refused(
        scan(ScanOptions::new().with_columns(["no such"])).await,
        UNKNOWN,
        "scanning an unknown column",
    )?;

    // An option may be refused, but never ignored.
    let first = schema.field(0).name();
    let mut firsts = Vec::from_iter(all.iter().map(|row| row.split('|').next()));
    firsts.sort();
    if let Some(narrow) = unless_refused(scan(ScanOptions::new().with_columns([first])).await)? {
        let mut found = Vec::from_iter(narrow.iter().map(|row| row.split('|').next()));
        found.sort();
        ensure!(
            found == firsts && (schema.fields().len() == 1 || narrow != all),
            "a scan of `{first}` gave other values"
        );
    }
    let quoted = format!("\"{}\"", first.replace('"', "\"\""));
    let half = async |test| {
        unless_refused(scan(ScanOptions::new().with_filter(format!("{quoted} {test}"))).await)
    };
    if let (Some(nulls), Some(others)) = (half("IS NULL").await?, half("IS NOT NULL").await?) {
        let mut both = [nulls, others].concat();
        both.sort();
        during(
            format!("with the conditions `{first} IS NULL` and `IS NOT NULL` together"),
            same_rows(&both, &all),
        )?;
    }
    let part = async |index| scan(ScanOptions::new().with_split(Split::new(index, 3)?)).await;
    if lab.claims.splits {
        let mut parts = [part(0).await?, part(1).await?, part(2).await?].concat();
        parts.sort();
        during("in three parts together", same_rows(&parts, &all))?;
    } else {
        refused(part(0).await, &[Unsupported], "scanning a part")?;
    }
    if lab.claims.time_travel {
        let current = info.current_snapshot.clone().unwrap_or_default();
        let now = table.snapshot_as_of(Moment::NOW, context).await?;
        ensure!(
            now == current,
            "the snapshot as of now is `{now}`, and the current one `{current}`"
        );
        during(
            "in the current snapshot by name",
            same_rows(&scan(ScanOptions::new().with_snapshot(now)).await?, &all),
        )?;
    }
    Ok(())
}

fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    result
        .map(Some)
        .or_else(|error| if error.kind() == Unsupported { Ok(None) } else { Err(error) })
}

pub(super) async fn failed_reads(suite: &Suite) -> Checked {
    let (lab, location) = any_table(suite).await?;
    let view = async || {
        let table = lab.open(&location).await?;
        let context = &lab.context;
        let rows = match lab.claims.scan {
            true => read(table.as_ref(), &ScanOptions::new(), context).await?,
            false => Vec::new(),
        };
        Result::<_>::Ok((rows, table.snapshots(context).await?, table.files(None, context).await?))
    };
    let whole = view().await?;
    for index in 0.. {
        let fault = move |verb, at| match is_write(verb) {
            true => Some(Fault::Fail(PermissionDenied)),
            false => (at == index).then_some(Fault::Fail(TimedOut)),
        };
        let struck = strike(&lab.store, fault);
        let seen = view().await;
        let Some(request) = struck.request() else {
            ensure!(index > 0, "the table was read without the context's storage");
            break;
        };
        ensure!(
            seen.ok().is_none_or(|seen| seen == whole),
            "when {request} failed, the answer was another, and no error"
        );
    }
    Ok(())
}

//! When a table's version changes.

use std::time::Duration;

use amoro_api::{AlterOptions, Alteration, Optimize, Ref, RefKind};

use super::all_but;
use crate::lab::Lab;
use crate::rows::rows;
use crate::subject::Subject;
use crate::{Checked, Suite, ensure};

/// A handle that only watches, as a service's does.
struct Watcher {
    subject: Subject,
    last: String,
}

impl Watcher {
    async fn new(subject: &Subject) -> Checked<Self> {
        let subject = subject.reopened(&subject.lab).await?;
        Ok(Self { last: subject.table.version(subject.context()).await?, subject })
    }

    async fn expect(&mut self, is_changed: bool, after: &str) -> Checked {
        let now = self.subject.table.version(self.subject.context()).await?;
        ensure!(is_changed || now == self.last, "the version changed after {after}");
        ensure!(!is_changed || now != self.last, "the version is the same after {after}");
        ensure!(Self::new(&self.subject).await?.last == now, "two handles differ after {after}");
        self.last = now;
        Ok(())
    }
}

pub(super) async fn versions(suite: &Suite) -> Checked {
    let lab = Lab::new(suite)?;
    let mut subject = Subject::new(&lab, "t").await?;
    let mut watcher = Watcher::new(&subject).await?;
    let context = &lab.context;
    for first in [0, 10, 20] {
        subject.write(&rows(first..first + 10, "x"), subject.modes()[0]).await?;
        watcher.expect(true, "a write").await?;
    }
    let before = lab.contents().await?;
    watcher.subject.check_history("asking for the version").await?;
    watcher.expect(false, "reading").await?;
    ensure!(lab.contents().await? == before, "asking for the version changed files");
    if lab.has("optimize") {
        let pending = subject.prepare(Optimize::new()).await?;
        watcher.expect(false, "the tasks of a compaction").await?;
        // A service may ask on the handle that is at work.
        subject.table.version(context).await?;
        let _ = subject.commit(&pending).await?;
        watcher.expect(true, "a compaction").await?;
    }
    if lab.has("expire-snapshots") {
        let _ = subject.run(all_but(1)).await?;
        watcher.expect(true, "an expiry").await?;
    }
    let set =
        |size: &str| Alteration::SetProperty("self-optimizing.target-size".into(), size.into());
    let tag = [
        Alteration::CreateRef(Ref::new(RefKind::Tag, "seen")),
        Alteration::DropRef(RefKind::Tag, "seen".into()),
    ];
    let alterations = [set("1000000"), set("2000000")].into_iter();
    for alteration in alterations.chain(tag.into_iter().filter(|_| lab.claims.refs)) {
        if lab.claims.alter {
            let about = format!("{alteration:?}");
            let _ = subject
                .table
                .alter(&[alteration], &AlterOptions::new(), context)
                .await?
                .into_result()?;
            watcher.expect(true, &about).await?;
        }
    }
    replaced(&Lab::new(suite)?).await
}

/// The second table has the first's definition and history.
async fn replaced(lab: &Lab) -> Checked {
    let make = async || {
        let mut subject = Subject::new(lab, "t").await?;
        subject.write(&rows(0..10, "x"), subject.modes()[0]).await.map(|()| subject)
    };
    let mut watcher = Watcher::new(&make().await?).await?;
    lab.context.storage().discard(&Vec::from_iter(lab.contents().await?.into_keys())).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    make().await?;
    watcher.expect(true, "the table was dropped and made again").await
}

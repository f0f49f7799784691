//! Checkpoints beside Iceberg's branches and rollbacks. The conformance kit has the general contract.

use amoro::Outcome::{Committed, NothingToDo};
use amoro::{Alteration, Amoro, OpenOptions, Ref, RefKind};

use crate::support::{Fixture, checkpoint};

#[tokio::test]
async fn each_branch_has_its_own_and_takes_them_along_when_it_goes() {
    let (table, amoro) = (Fixture::create(Fixture::keyed()).await, Amoro::new().unwrap());
    assert_eq!(table.checkpoint(1).await, Committed);
    let on = async |branch: &str, id| {
        let options = OpenOptions::new().with_branch(branch);
        checkpoint(&amoro.open_with(table.path.to_str().unwrap(), &options).await.unwrap(), id)
            .await
    };
    let create =
        async |name| table.alter(Alteration::CreateRef(Ref::new(RefKind::Branch, name))).await;
    for name in ["a.b", "a"] {
        create(name).await;
        assert_eq!([on(name, 5).await, on(name, 5).await], [Committed, NothingToDo]);
    }
    assert_eq!(table.checkpoint(2).await, Committed);
    table.alter(Alteration::DropRef(RefKind::Branch, "a".into())).await;
    create("a").await;
    assert_eq!([on("a", 5).await, on("a.b", 5).await], [Committed, NothingToDo]);
}

#[tokio::test]
async fn a_rollback_leaves_them_until_they_are_unset() {
    let table = Fixture::create(Fixture::keyed()).await;
    assert_eq!([table.checkpoint(1).await, table.checkpoint(2).await], [Committed; 2]);
    table.alter(Alteration::RollBack(table.snapshot_ids().await.remove(0))).await;
    assert_eq!(table.checkpoint(2).await, NothingToDo);
    table.alter(Alteration::RemoveProperty("amoro.checkpoint.w".into())).await;
    assert_eq!(table.checkpoint(2).await, Committed);
}

use amoro::arrow_array::cast::AsArray;
use amoro::{ErrorKind, ScanOptions};
use amoro_conformance::{CHECKS, Suite, Verdict};

use crate::{Compiled, compile};

fn example() -> Compiled {
    compile("examples/lines/lines.c", &["-shared", "-fPIC", "-pedantic"])
}

#[tokio::test]
async fn it_passes_the_kit_for_what_it_claims() {
    let (plugin, mut passed) = (example(), Vec::new());
    let suite =
        Suite::load(&plugin.path, "lines").unwrap().with_sample(plugin.text_file(b"one\ntwo\n"));
    for check in CHECKS {
        match suite.run(check).await {
            Verdict::Passed => passed.push(check.name()),
            other => assert!(matches!(other, Verdict::Skipped(_)), "{}: {other:?}", check.name()),
        }
    }
    assert_eq!(passed, ["claims", "reading", "failed_reads"]);
}

#[tokio::test]
async fn it_reads_lines_in_batches() {
    let plugin = example();
    let table =
        plugin.table(format!("{}é\r\n\nlast", "x\n".repeat(4096)).as_bytes()).await.unwrap();
    let batches = table.scan(ScanOptions::new()).await.unwrap().into_batches().await.unwrap();
    assert_eq!(
        Vec::from_iter(batches[1].column(1).as_string::<i32>().iter().flatten()),
        ["é", "", "last"]
    );
    assert_eq!(table.files(None).await.unwrap()[0].records, 4099);
}

#[tokio::test]
async fn with_no_function_for_it_the_version_comes_from_the_metadata() {
    let plugin = example();
    let table = plugin.table(b"one\n").await.unwrap();
    let version = async || table.table().version(table.context()).await.unwrap();
    assert_eq!(version().await, version().await);
}

#[tokio::test]
async fn text_that_is_not_utf8_never_becomes_a_string() {
    let plugin = example();
    let rows = plugin.table(b"\xff\xfe").await.unwrap().scan(ScanOptions::new()).await.unwrap();
    assert_eq!(rows.into_batches().await.unwrap_err().kind(), ErrorKind::Corrupt);
}

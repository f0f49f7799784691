//! Files that are no plugins, and plugins of other releases.

use std::path::Path;
use std::process::Command;

use amoro::{ErrorKind, ScanOptions};

use crate::{compile, context, faulty, load, probe_library};

fn refusal(library: &Path) -> String {
    let error = load(library, context()).unwrap_err().to_string();
    assert!(error.contains(library.to_str().unwrap()), "{error}");
    error
}

#[test]
fn what_is_no_plugin_is_named() {
    let unrelated =
        compile("examples/lines/lines.c", &["-shared", "-fPIC", "-Damoro_plugin_init=other"]);
    let (folder, whole) = (unrelated.folder.path(), std::fs::read(&unrelated.path).unwrap());
    std::fs::write(folder.join("cut"), &whole[..whole.len() / 4]).unwrap();
    for (file, reason) in [
        (folder.join("absent"), "No such file"),
        (folder.into(), "not a file"),
        (unrelated.text_file(b"text").into(), "not a shared library"),
        (folder.join("cut"), "cut short"),
        (unrelated.path.clone(), "no function `amoro_plugin_init`"),
        // The system would find this one, if it were asked to search.
        ("libc.so.6".into(), "No such file"),
    ] {
        assert!(refusal(&file).contains(reason), "{}", refusal(&file));
    }
}

#[test]
fn a_plugin_that_does_not_fit_is_named() {
    let declares = |json: &str| format!("plugin->formats = answers; json = {json:?}");
    for (change, reason) in [
        ("plugin->abi_version = 2".into(), "needs ABI 2, and this amoro has ABI 1"),
        ("plugin->abi_version = 0".into(), "`abi_version`"),
        ("plugin = NULL".into(), "no table of functions"),
        ("plugin->size = 0".into(), "no table of functions"),
        ("plugin->files = NULL".into(), "required function Files"),
        ("extern void absent(void); absent()".into(), "undefined symbol: absent"),
        (declares("<formats/>"), "no JSON object"),
        (declares(r#"{"formats":[]}"#), "no formats"),
        (declares(r#"{"formats":[{"name":"A b"}]}"#), "lower-case"),
        (declares(r#"{"formats":[{"name":"a"},{"name":"a"}]}"#), "two formats named `a`"),
    ] {
        let error = refusal(&faulty(&change).path);
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_name_belongs_to_one_plugin() {
    let (first, second) = (faulty(""), faulty(""));
    let amoro = load(&first.path, context()).unwrap().with_plugin(probe_library()).unwrap();
    let mut registry = amoro.with_plugin(&first.path).unwrap().registry().clone();
    let error = registry.load_plugin(&second.path).unwrap_err().to_string();
    assert!(
        error.contains(&format!("{} has a format `lines` already", first.path.display())),
        "{error}"
    );
    assert_eq!(
        Vec::from_iter(registry.formats().iter().map(|format| format.name())),
        ["lines", "probe", "probe-too"]
    );
    assert_eq!(registry.plugin_path("lines"), Some(first.path.as_path()));
}

#[tokio::test]
async fn a_newer_plugin_works_in_this_host() {
    let plugin = faulty(
        r#"plugin->size = sizeof later; later.newer[0] = plugin->snapshots = answers;
        json = "{\"newer\":1,\"snapshots\":[{\"id\":\"7\",\"timestamp_ms\":0,\"operation\":\"\",\"newer\":1}]}""#.replace('\n', "").as_str(),
    );
    assert_eq!(plugin.table(b"a").await.unwrap().snapshots().await.unwrap()[0].id, "7");
    let claims =
        r#"{"formats":[{"name":"a","capabilities":{"newer":true,"writes":["newer","append"]}}]}"#;
    let amoro =
        load(&faulty(&format!("plugin->formats = answers; json = {claims:?}")).path, context())
            .unwrap();
    assert_eq!(amoro.registry().formats()[0].capabilities().writes, [amoro::WriteMode::Append]);
}

#[tokio::test]
async fn an_older_plugin_works_in_this_host() {
    let plugin =
        faulty("plugin->size = offsetof(AmoroPlugin, scan); memset(&plugin->scan, 0xff, 80)");
    let table = plugin.table(b"a").await.unwrap();
    assert_eq!(
        (table.files(None).await.unwrap().len(), table.refs().await.unwrap()),
        (1, Vec::new())
    );
    assert_eq!(table.scan(ScanOptions::new()).await.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_plugin_of_today_works_in_an_older_and_a_newer_host() {
    let host = compile("tests/plugins/tests/boundary/c/host.c", &["-ldl"]);
    for age in ["older", "newer"] {
        let output = Command::new(&host.path).arg(probe_library()).arg(age).output().unwrap();
        let replies = String::from_utf8(output.stdout).unwrap();
        let due = [
            ("0", "{}"),
            ("0", "probe"),
            ("1", "too old for the option `newer`"),
            ("1", "Remove is missing"),
            ("1", "malformed"),
        ];
        assert!(output.status.success() && replies.lines().count() == due.len(), "{replies}");
        for (reply, (status, part)) in replies.lines().zip(due) {
            assert!(reply.starts_with(status) && reply.contains(part), "{reply}");
        }
    }
}

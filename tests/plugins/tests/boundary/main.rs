//! The plugin boundary, from a host's side. `.ci/plugins` also runs all of this under Valgrind.
#![allow(clippy::unwrap_used)]

mod c_example;
mod equals;
mod loading;
mod mishaps;

use std::path::{Path, PathBuf};
use std::process::Command;

use amoro::{Amoro, Context, Registry, Result, TableHandle};

fn probe_library() -> PathBuf {
    amoro_conformance::built_plugin("amoro_probe")
}

fn load(library: &Path, context: Context) -> Result<Amoro> {
    Amoro::from_context(context).with_registry(Registry::new()).with_plugin(library)
}

fn context() -> Context {
    let store = std::sync::Arc::new(amoro::object_store::memory::InMemory::new());
    Context::builder().threads(2).memory(16 << 20).store("memory://", store).build().unwrap()
}

async fn probe() -> TableHandle {
    load(&probe_library(), context()).unwrap().open("memory:///probe").await.unwrap()
}

/// A C file of this repository, compiled.
struct Compiled {
    folder: tempfile::TempDir,
    path: PathBuf,
}

fn compile(source: &str, flags: &[&str]) -> Compiled {
    let (root, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), tempfile::tempdir().unwrap());
    let path = folder.path().join("compiled");
    let mut cc = Command::new("cc");
    cc.current_dir(root).args([
        "-g",
        "-std=c11",
        "-Wall",
        "-Werror",
        "-Iamoro-api/include",
        source,
    ]);
    assert!(cc.args(flags).arg("-o").arg(&path).status().unwrap().success());
    Compiled { folder, path }
}

/// The C example, with some of its table of functions replaced as `faulty.c` describes.
fn faulty(change: &str) -> Compiled {
    compile(
        "tests/plugins/tests/boundary/c/faulty.c",
        &["-shared", "-fPIC", &format!("-DCHANGE={change}")],
    )
}

impl Compiled {
    fn text_file(&self, contents: &[u8]) -> String {
        let path = self.folder.path().join("a \"quoted\", \"location\":\\é.txt");
        std::fs::write(&path, contents).unwrap();
        path.to_str().unwrap().into()
    }

    async fn table(&self, contents: &[u8]) -> Result<TableHandle> {
        load(&self.path, context())?.open(&self.text_file(contents)).await
    }
}

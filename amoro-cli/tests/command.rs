//! The command as scripts and people meet it.
#![cfg(feature = "iceberg")]
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro::{Context, parquet_file};
use serde_json::{Value, json};

struct Folder(tempfile::TempDir);

impl Folder {
    /// Holds the table `t`: 12 data files in 4 partitions, and deletes.
    fn with_table(rows: i64) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.rows_file(0..0);
        folder.json(
            "create t --format iceberg --like in.parquet --key id --partition-by bucket(4,id)",
        );
        for (ids, flag) in [
            (0..rows, ""),
            (rows..2 * rows, ""),
            (rows - 20..rows + 20, "--upsert"),
            (0..20, "--delete"),
        ] {
            folder.rows_file(ids);
            assert_eq!(folder.json(&format!("write t in.parquet {flag}"))["outcome"], "committed");
        }
        folder
    }

    fn rows_file(&self, ids: std::ops::Range<i64>) {
        let starts = Arc::new(Int64Array::from_value(ids.start, ids.clone().count()));
        let batch = RecordBatch::try_from_iter([
            ("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef),
            ("start", starts),
        ])
        .unwrap();
        let (runtime, context) =
            (tokio::runtime::Runtime::new().unwrap(), Context::builder().build().unwrap());
        runtime
            .block_on(parquet_file::write(batch.into(), self.0.path().join("in.parquet"), &context))
            .unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_amoro"));
        command.args(line.split_whitespace()).current_dir(&self.0).env_remove("AMORO_CONFIG");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    fn text(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    fn rows(&self) -> Vec<String> {
        let mut rows: Vec<_> =
            self.json("scan t").as_array().unwrap().iter().map(Value::to_string).collect();
        rows.sort();
        rows
    }

    fn files(&self) -> BTreeSet<PathBuf> {
        fn below(folder: &Path) -> BTreeSet<PathBuf> {
            let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
            entries
                .flat_map(|path| if path.is_dir() { below(&path) } else { [path].into() })
                .collect()
        }
        below(self.0.path())
    }
}

#[test]
fn json_has_the_promised_fields() {
    let folder = Folder::with_table(100);
    let has = |value: &Value, fields: &str| {
        fields
            .split(' ')
            .for_each(|field| assert!(value.get(field).is_some(), "{field} in {value}"))
    };
    has(&folder.json("formats")[0], "name source");
    has(
        &folder.json("inspect t"),
        "format location current_snapshot data_files delete_files data_bytes",
    );
    assert_eq!(folder.json("inspect t")["columns"][0]["type"], "BIGINT");
    has(&folder.json("files t")[0], "path kind bytes records");
    let snapshots = folder.json("snapshots t");
    has(&snapshots[0], "id parent timestamp_ms operation");
    assert_eq!(snapshots[1]["parent"], snapshots[0]["id"]);
    assert_eq!(folder.json("scan t --where id=99"), json!([{"id": 99, "start": 80}]));
    assert_eq!(folder.json("scan t --where id=1"), json!([]));
    assert_eq!(
        folder.json(&format!(
            "scan t --output out.parquet --snapshot {}",
            snapshots[0]["id"].as_str().unwrap()
        ))["rows"],
        100
    );

    assert!(folder.json("files t")[0]["sequence"].is_string());
    let plan = folder.json("expire-snapshots t --retain-last 1 --dry-run");
    assert_eq!(plan["tasks"][0]["partition"], "");
    assert!(plan["tasks"][0]["scope"].as_str().unwrap().starts_with("snapshots up to"));

    let files = folder.files();
    for line in ["optimize t", "write t in.parquet", "create u --format iceberg --like in.parquet"]
    {
        assert_eq!(folder.json(&format!("{line} --dry-run"))["outcome"], "planned");
    }
    assert_eq!(folder.files(), files);
    assert_eq!(folder.json("optimize t --when-due")["outcome"], "nothing-to-do");
    let report = folder.json("optimize t --full --verify");
    has(&report, "bytes_read bytes_written");
    assert_eq!(
        [&report["outcome"], &report["files_removed"], &report["files_added"]],
        [&json!("committed"), &json!(20), &json!(4)]
    );
    assert_eq!(folder.json("optimize t --full")["outcome"], "nothing-to-do");
}

#[test]
fn people_are_told_what_to_run_and_what_changed() {
    let folder = Folder::with_table(100);
    let has = |text: String, parts: &[&str]| {
        parts.iter().for_each(|part| assert!(text.contains(part), "{part} in {text}"))
    };
    has(
        folder.text("inspect t"),
        &["a minor optimize", "█", "id_bucket=3", "Run: amoro optimize t"],
    );
    has(folder.text("optimize t --dry-run"), &["id_bucket=0", "rewrite", "nothing was changed"]);
    has(folder.text("optimize t"), &["Before", "After", "dropped 60 deleted rows"]);
    has(folder.text("inspect t"), &["100 of 100: nothing to do"]);
}

#[test]
fn usage_errors_exit_with_2_and_others_with_1() {
    let folder = Folder::with_table(100);
    let files = folder.files();
    for (line, code, words) in [
        ("optimize t --ful", 2, "--full"),
        ("optimize t --minor --full", 2, "cannot be used with"),
        ("optimize t --memory lots", 2, "not a size"),
        ("optimize t --threads 0", 2, "threads"),
        ("optimize t --where idd=1", 2, "did you mean `id`"),
        ("optimize t --config none.toml", 2, "none.toml"),
        ("optimize tt", 1, "did you mean `t`"),
        ("create prod.db.t --format iceberg --like in.parquet", 1, "no catalog `prod`"),
        ("create t --format iceberg --like in.parquet", 1, "already a table"),
        ("write t none.parquet", 1, "none.parquet"),
        ("scan t --snapshot 5", 1, "no snapshot"),
    ] {
        let output = folder.run(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && message.contains(words),
            "{line}: {output:?}"
        );
    }
    assert_eq!(folder.files(), files);
}

#[test]
fn ctrl_c_leaves_no_trace() {
    let folder = Folder::with_table(300_000);
    let files = folder.files();
    let mut running = folder.command("optimize t --verify --verbose --threads 1").spawn().unwrap();
    let mut log = std::io::BufRead::lines(std::io::BufReader::new(running.stderr.take().unwrap()));
    assert!(log.any(|line| line.unwrap().contains("running")));
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", running.id())])
            .status()
            .unwrap()
            .success()
    );
    assert!(log.any(|line| line.unwrap().contains("error: cancelled")));
    assert_eq!(running.wait().unwrap().code(), Some(1));
    assert_eq!(folder.files(), files);
}

#[test]
fn killed_at_any_instant_it_leaves_a_whole_table_and_a_rerun_finishes() {
    const LINE: &str = "optimize t --commit-every 1";
    let (first, mut killed) = (Folder::with_table(2000), 0);
    let (expected, start) = (first.rows(), Instant::now());
    first.json(LINE);
    let mut whole_run = start.elapsed();
    for attempt in 0.. {
        let folder = Folder::with_table(2000);
        let mut running = folder.command(LINE).spawn().unwrap();
        std::thread::sleep(
            whole_run.mul_f64(f64::from(attempt % 14) / 14.0) + Duration::from_millis(1),
        );
        running.kill().unwrap();
        match running.wait().unwrap().success() {
            true => whole_run = whole_run.mul_f64(0.9),
            false => killed += 1,
        }
        assert!(folder.rows() == expected);
        folder.json(LINE);
        assert!(folder.rows() == expected && folder.json("files t").as_array().unwrap().len() == 4);
        if killed == 14 {
            return;
        }
    }
}

#[test]
fn the_other_actions_keep_the_contract() {
    let folder = Folder::with_table(100);
    folder.json("tag create t early --max-age 1s --dry-run");
    folder.json("rewrite-manifests t");
    folder.json("optimize t --sort start,id");
    assert!(
        folder.text("expire-snapshots t --retain-last 1 --dry-run").contains("5 snapshots expired")
    );
    let expired = folder.json("expire-snapshots t --older-than 0s");
    assert!(expired["snapshots_expired"] == 5 && expired["files_deleted"].as_u64().unwrap() > 12);
    std::fs::write(folder.0.path().join("t/data/stray.parquet"), "").unwrap();
    assert_eq!(folder.json("remove-orphans t --older-than 2100-01-01 --force")["files_deleted"], 1);
    let first = &folder.json("maintain t")[0];
    assert_eq!(
        json!([first["table"], first["action"], first["outcome"], first["error"]]),
        json!(["t", "optimize", "nothing-to-do", null])
    );

    folder.json("branch create t audit");
    for mistake in [
        "remove-orphans t --older-than 1h",
        "expire-snapshots t --older-than 6M",
        "expire-snapshots t --branch audit",
        "alter t --drop-column start --branch audit",
        "alter t --add-column n=timestamp_ns",
        "optimize t --sort id --zorder id",
        "rollback t",
    ] {
        assert_eq!(folder.run(mistake).status.code(), Some(2), "{mistake}");
    }
}

#[test]
fn h17_the_zone_of_the_process_moves_no_cut_off() {
    let folder = Folder(tempfile::tempdir().unwrap());
    let new_year = 1_577_836_800;
    folder.rows_file(new_year - 2..new_year + 3);
    folder.json("create t --format iceberg --like in.parquet --partition-by id");
    folder.json("write t in.parquet");
    let line = "expire-data t --column id --older-than 2020-01-01 --set data-expire.datetime-number-format=TIMESTAMP_S --dry-run --json";
    for zone in ["UTC", "EAST-14", "WEST+11"] {
        let output = folder.command(line).env("TZ", zone).output().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["files_removed"], 2);
    }
}

#[cfg(feature = "plugins")]
#[test]
fn plugins_load_only_when_they_are_named() {
    let folder = Folder(tempfile::tempdir().unwrap());
    let (root, here) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), folder.0.path());
    std::fs::create_dir(here.join("etc")).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(root).args([
        "-shared",
        "-fPIC",
        "-Iamoro-api/include",
        "examples/lines/lines.c",
        "-o",
    ]);
    assert!(cc.arg(here.join("etc/lines.so")).status().unwrap().success());
    std::fs::write(here.join("notes.txt"), "one\n").unwrap();
    std::fs::write(here.join("etc/amoro.toml"), "plugins = ['lines.so']").unwrap();
    let refusal = |line| String::from_utf8(folder.run(line).stderr).unwrap();

    assert!(refusal("scan notes.txt").contains("another format needs its plugin"));
    for flags in [
        "--plugin etc/lines.so",
        "--config etc/amoro.toml",
        "--config etc/amoro.toml --plugin etc/lines.so",
    ] {
        assert_eq!(
            folder.json(&format!("scan notes.txt {flags}")),
            json!([{"number": 1, "text": "one"}])
        );
        let formats = folder.json(&format!("formats {flags}"));
        assert!(
            formats.as_array().unwrap().last().unwrap()["source"]
                .as_str()
                .unwrap()
                .ends_with("/etc/lines.so")
        );
    }
    assert!(
        refusal("run notes.txt vacuum --plugin etc/lines.so").contains("does not support vacuum")
    );
    let tried = folder
        .json("conformance --plugin etc/lines.so --sample notes.txt --check reading --check death");
    assert_eq!([&tried[0]["verdict"], &tried[1]["verdict"]], ["passed", "skipped"]);
    let failure = refusal("conformance --plugin etc/lines.so --sample etc --seed 3");
    assert!(failure.contains("--sample etc --check reading --seed 3"), "{failure}");

    std::fs::write(here.join("amoro.toml"), "plugins = ['etc/lines.so']").unwrap();
    assert!(refusal("formats").contains("if you trust it, give --config"));
}

#[cfg(feature = "sql")]
#[test]
fn sql_scripts_print_one_list_that_stays_json_when_a_statement_fails() {
    let folder = Folder(tempfile::tempdir().unwrap());
    let run = |script: &[u8], flags: &str| {
        std::fs::write(folder.0.path().join("in.sql"), script).unwrap();
        let input = std::fs::File::open(folder.0.path().join("in.sql")).unwrap();
        let output = folder.command(&format!("sql --json {flags}")).stdin(input).output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let create = "\u{feff}-- Windows\r\nCREATE TABLE './t' USING iceberg AS SELECT 1 AS a;\r\n";
    assert_eq!(run(create.as_bytes(), "--dry-run").1[0]["outcome"], "planned");
    assert_eq!(run(create.as_bytes(), "--file in.sql").1[0]["outcome"], "committed");
    assert_eq!(run(b"FROM './t'; SELECT NULL AS b", ""), (0, json!([{"a": 1}, {"b": null}])));
    assert_eq!(run(b"SELECT a FROM './t' WHERE a = 2", ""), (0, json!([])));

    let (code, rows) = run(b"FROM './t'; SELECT 1 / 0; INSERT INTO './t' VALUES (2)", "");
    assert_eq!((code, &rows[0], &rows[1]["outcome"]), (1, &json!({"a": 1}), &json!("failed")));
    assert!(rows[1]["error"].as_str().unwrap().starts_with("statement 2 of 3"));
    assert_eq!(folder.json("scan t"), json!([{"a": 1}]));
    assert!(
        run(b"\xff\xfeU\0S\0E\0", "").1["error"].as_str().unwrap().contains("save it as UTF-8")
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = Folder(tempfile::tempdir().unwrap()).run("completions bash").stdout;
    let completed = |words: &str, at: usize| {
        let ask = format!(
            "COMP_WORDS=({words}) COMP_CWORD={at}\n_amoro amoro ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}\necho $COMPREPLY"
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [&script, ask.as_bytes()].concat()).unwrap();
        String::from_utf8(Command::new("bash").arg(file.path()).output().unwrap().stdout).unwrap()
    };
    assert_eq!(completed("amoro opt", 1), "optimize\n");
    assert_eq!(completed("amoro optimize --zo", 2), "--zorder\n");
}

#[test]
fn a_newcomers_slips_get_the_way_out() {
    let folder = Folder::with_table(20);
    let config = "[catalogs.c]\nformat = 'iceberg'\ntype = 'filesystem'\nwarehouse = './lake'";
    std::fs::write(folder.0.path().join("c.toml"), config).unwrap();
    for (line, way_out) in [
        ("expire-data t --column id --older-than 6m", "months or minutes"),
        ("expire-data t --set data-expire.field=id --set data-expire.retention-time=6m", "months"),
        ("maintain prod", "add it to amoro.toml"),
        ("--config c.toml tables c.db", "give only `c`"),
    ] {
        let refusal = String::from_utf8(folder.run(line).stderr).unwrap();
        assert!(refusal.contains(way_out), "{line}: {refusal}");
    }
}

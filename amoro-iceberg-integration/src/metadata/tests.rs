use std::io::Write;

use amoro_api::{Alteration, Change, ErrorKind, ExpireSnapshots, Location, Settings};
use amoro_fuzz::{fuzz, fuzz_text, refusal};
use arrow_schema::{DataType, Field};
use serde_json::json;

use super::*;
use crate::actions::{Retention, check_settings};
use crate::catalog::Head;
use crate::paths::Paths;
use crate::schema::tests::SCHEMA;
use crate::settings::check_usable;
use crate::state::State;

const EARLY_V1: &str = r#"{"format-version":1,"location":"/lake/t","last-updated-ms":9,"last-column-id":1,
"schema":{"type":"struct","fields":[{"id":1,"name":"id","required":true,"type":"int"}]},
"partition-spec":[{"name":"b","transform":"bucket[4]","source-id":1}],"current-snapshot-id":5,
"snapshots":[{"snapshot-id":5,"timestamp-ms":8,"manifests":["/lake/t/metadata/m.avro"]}]}"#;

const V3: &str = r#"{"format-version":3,"table-uuid":"f79c3e09-677c-4bbd-a479-3f349cb785e7","location":"/lake/t",
"last-updated-ms":90,"last-sequence-number":2,"next-row-id":7,"last-column-id":9,"last-partition-id":1003,
"current-schema-id":1,"schemas":[SCHEMA],"default-spec-id":0,"partition-specs":[{"spec-id":0,"fields":[
{"name":"h","transform":"hour","source-id":2,"field-id":1000},
{"name":"price","transform":"identity","source-id":3,"field-id":1001},
{"name":"c","transform":"truncate[4]","source-id":6,"field-id":1002}]}],
"default-sort-order-id":1,"sort-orders":[{"order-id":1,"fields":[{"transform":"identity","source-id":1,"direction":"desc","null-order":"nulls-last"}]}],
"properties":{"gc.enabled":true},"current-snapshot-id":22,
"refs":{"main":{"snapshot-id":22,"type":"branch","min-snapshots-to-keep":1},"t":{"snapshot-id":11,"type":"tag","max-ref-age-ms":50}},
"snapshots":[{"snapshot-id":11,"sequence-number":1,"timestamp-ms":70,"manifest-list":"/lake/t/a","schema-id":1,"summary":{"operation":"append","added-records":"7"}},
{"snapshot-id":22,"parent-snapshot-id":11,"sequence-number":2,"timestamp-ms":80,"manifest-list":"/lake/t/b","summary":{"operation":"replace"}}],
"statistics":[{"snapshot-id":11,"statistics-path":"/lake/t/s"}],"snapshot-log":[{"snapshot-id":22,"timestamp-ms":80}],
"metadata-log":[{"metadata-file":"/lake/t/metadata/v1.metadata.json","timestamp-ms":70}]}"#;

fn v3_json() -> String {
    V3.replace("SCHEMA", SCHEMA)
}

/// A table with a bit of everything.
pub(crate) fn sample() -> Metadata {
    Metadata::from_file(v3_json().as_bytes()).unwrap()
}

fn state_of(metadata: Metadata) -> State {
    State {
        head: Head::of_file(Location::parse("/lake/t/metadata/v2.metadata.json").unwrap()),
        settings: Settings::new(Properties::new(), metadata.properties.clone(), Properties::new()),
        metadata: Arc::new(metadata),
        paths: Paths::default(),
        cache: Arc::default(),
        branch: MAIN.into(),
    }
}

fn alter(state: &State, alteration: Alteration) -> Result<()> {
    let mut edit = Edit::new(&state.metadata);
    crate::alter::apply(&alteration, &mut edit, state, &mut Change::default())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn fuzz_metadata() {
    fuzz(&[v3_json(), EARLY_V1.into()], |file| {
        let state = state_of(Metadata::from_file(file)?);
        crate::history::history(&state.metadata);
        crate::table::info(&state)?;
        crate::refs::snapshot_as_of(&state, 85)?;
        crate::commit::superseded(&state, 75)?;
        state.metadata.statistics()?;
        Retention::new(&state, &ExpireSnapshots::new())?.apply(&state.metadata);
        alter(&state, Alteration::SetPartitioning(vec!["id".into()]))
    });
}

#[test]
fn fuzz_gzipped_metadata() {
    let (start, end) = EARLY_V1.as_bytes().split_at(100);
    fuzz(&[gzip(EARLY_V1.as_bytes()), [gzip(start), gzip(end)].concat()], parse_raw);
}

#[test]
fn fuzz_properties() {
    let base = state_of(Metadata::from_file(EARLY_V1.as_bytes()).unwrap());
    let samples = [
        "write.metadata.metrics.column.id=truncate(16)",
        "write.parquet.compression-level=9",
        "write.target-file-size-bytes=134217728",
        "write.parquet.row-group-size-bytes=8MiB",
        r#"schema.name-mapping.default=[{"field-id":1,"names":["id"],"fields":[{"names":[]}]}]"#,
    ];
    fuzz_text(&samples, |text| {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        let mut raw = base.metadata.raw.clone();
        raw.set("properties", &json!({key: value}))?;
        check_usable(&Metadata::parse(raw)?, &Properties::new())
    });
}

#[test]
fn inflating_stops_at_the_limit() {
    const LIMIT: u64 = 1 << 20;
    let member = gzip(&vec![b' '; LIMIT as usize]);
    assert_eq!(file::inflate(&member, LIMIT).unwrap().len() as u64, LIMIT);
    let error = refusal(&member.repeat(500), |file| file::inflate(file, LIMIT).map(drop));
    assert!(error.to_string().contains("inflates to over 1"), "{error}");
}

#[test]
fn deep_json_is_refused() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let error = refusal(V3.replace("SCHEMA", &deep).as_bytes(), Metadata::from_file);
    assert!(error.to_string().contains("`schemas` is malformed"), "{error}");
}

#[test]
fn ids_never_wrap_around() {
    let add_column = || Alteration::AddColumn(Field::new("new", DataType::Int32, true));
    let partition = || Alteration::SetPartitioning(vec!["id".into()]);
    for (key_and_id, alteration) in [
        ("last-column-id\":9", add_column()),
        ("schema-id\":1", add_column()),
        ("last-partition-id\":1003", partition()),
        ("spec-id\":0", partition()),
    ] {
        let key = key_and_id.trim_end_matches(char::is_numeric);
        let json = v3_json().replace(key_and_id, &format!("{key}{}", i32::MAX));
        let state = state_of(Metadata::from_file(json.as_bytes()).unwrap());
        let error = alter(&state, alteration).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{key}");
        assert!(error.to_string().contains("no id left"), "{error}");
    }
}

#[test]
fn the_earliest_time_is_too_old_to_tag() {
    let json = v3_json()
        .replace("\"timestamp-ms\":80", &format!("\"timestamp-ms\":{}", i64::MIN))
        .replace("\"gc.enabled\":true", "\"tag.auto-create.max-age-ms\":1000");
    check_settings(&state_of(Metadata::from_file(json.as_bytes()).unwrap())).unwrap();
}

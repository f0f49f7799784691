use amoro_api::Properties;
use amoro_fuzz::{fuzz, fuzz_text, refusal};

use super::create::CreateRequest;
use super::draft::Draft;
use super::fence::parse_folder;
use super::requirements::Requirement;
use super::*;
use crate::metadata::tests::sample;
use crate::metadata::{Metadata, RawObject};
use crate::schema::tests::SCHEMA;

fn body<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut request = CatalogRequest::new("POST", "/v1/namespaces");
    request.body = String::from_utf8_lossy(body).into();
    Call::parse(&request)?.body()
}

fn update(base: &Metadata, updates: &[u8]) -> Result<Metadata> {
    let updates: Vec<RawObject> = body(updates)?;
    Draft::change(base, base.raw.clone(), &updates, 100)
}

#[test]
fn fuzz_routes() {
    let samples = [
        "DELETE /v1/namespaces/a%1Fb/tables/t+u?purgeRequested=True",
        "POST /v1/namespaces/%C3%A5/tables/t/metrics/?x=1&parent=a%251Fb",
    ];
    fuzz_text(&samples, |line| {
        let (method, target) = line.split_once(' ').unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut request = CatalogRequest::new(method, path);
        request.query = query.into();
        let call = Call::parse(&request)?;
        let name = call.table()?;
        // A name becomes a folder, which must lie below the warehouse.
        for part in name.namespace().iter().map(String::as_str).chain([name.name()]) {
            assert!(!["", ".", ".."].contains(&part) && !part.contains('/'), "{part:?}");
        }
        call.parent().and(call.flag("purgeRequested"))
    });
}

#[test]
fn fuzz_folders() {
    fuzz_text(&["s3://bucket/lake/t/", "file:///lake/db/t", "/lake/t"], |text| {
        let folder = parse_folder(text)?;
        assert!(!folder.key().split('/').any(|part| part == ".."));
        Ok::<_, Error>(())
    });
}

#[test]
fn fuzz_new_tables() {
    let sample = format!(
        r#"{{"name":"t","schema":{SCHEMA},"properties":{{"format-version":"1"}},
        "partition-spec":{{"fields":[{{"name":"b","transform":"bucket[4]","source-id":6}}]}},
        "write-order":{{"fields":[{{"transform":"day","source-id":2,"direction":"asc","null-order":"nulls-last"}}]}}}}"#
    );
    fuzz(&[sample], |request| {
        let request: CreateRequest = body(request)?;
        Draft::create(&request.into_updates("/lake/t".into(), Properties::new())?)
    });
}

#[test]
fn fuzz_updates() {
    let base = sample();
    let samples = [
        r#"[{"action":"add-snapshot","snapshot":{"snapshot-id":33,"parent-snapshot-id":22,"sequence-number":3,"timestamp-ms":95,"manifest-list":"/c","first-row-id":7,"added-rows":2,"schema-id":1,"summary":{"operation":"append"}}},
        {"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":33,"min-snapshots-to-keep":2}]"#,
        r#"[{"action":"remove-snapshot-ref","ref-name":"t"},{"action":"remove-snapshots","snapshot-ids":[11]},
        {"action":"set-partition-statistics","partition-statistics":{"snapshot-id":22,"statistics-path":"/s","file-size-in-bytes":9}}]"#,
        r#"[{"action":"add-spec","spec":{"spec-id":1,"fields":[{"name":"b","transform":"bucket[4]","source-id":1}]}},
        {"action":"set-default-spec","spec-id":-1},{"action":"remove-partition-specs","spec-ids":[0]}]"#,
        r#"[{"action":"add-schema","last-column-id":10,"schema":{"type":"struct","schema-id":2,"fields":[{"id":10,"name":"n","required":false,"type":"int","initial-default":5}]}},
        {"action":"add-sort-order","sort-order":{"order-id":2,"fields":[]}},{"action":"set-default-sort-order","sort-order-id":-1}]"#,
    ];
    fuzz(&samples, |updates| update(&base, updates));
}

#[test]
fn fuzz_requirements() {
    let base = sample();
    let samples = [
        r#"{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":22}"#,
        r#"{"type":"assert-last-assigned-field-id","last-assigned-field-id":9}"#,
        r#"{"type":"assert-table-uuid","uuid":"F79C3E09-677c-4bbd-a479-3f349cb785e7"}"#,
    ];
    fuzz(&samples, |json| Requirement::parse(&body(json)?)?.check(&base, &base.raw));
}

#[test]
fn a_commit_has_limits_on_its_length_and_its_depth() {
    let base = sample();
    let many = format!("[{}{{}}]", "{},".repeat(10_000));
    let error = refusal(many.as_bytes(), |updates| update(&base, updates));
    assert!(error.to_string().contains("at most 10000 updates"), "{error}");
    let (open, close) = ("[".repeat(100_000), "]".repeat(100_000));
    let deep = format!(r#"[{{"action":"add-schema","schema":{open}{close}}}]"#);
    let error = refusal(deep.as_bytes(), |updates| update(&base, updates));
    assert!(error.to_string().contains("`schema` is malformed"), "{error}");
}

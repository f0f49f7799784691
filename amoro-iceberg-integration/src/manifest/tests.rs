use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Context, ErrorKind, Properties};
use amoro_fuzz::fuzz;
use amoro_optimizer::avro::{Container, ContainerWriter, Encoder, Shape};
use amoro_optimizer::{Scalar, Spill};
use arrow_schema::DataType;

use super::layout::EntryLayout;
use super::*;
use crate::index::FileIndex;
use crate::metadata::Metadata;
use crate::metadata::tests::sample;

const STAMP: Stamp = Stamp {
    format_version: 3,
    snapshot_id: 33,
    parent_id: Some(22),
    sequence: 3,
    first_row_id: Some(7),
};

/// An Avro file in pieces, so that damage to one is not caught by the frame around it.
struct Pieces {
    schema: String,
    count: usize,
    records: Vec<u8>,
}

impl Pieces {
    fn of(file: &[u8]) -> Self {
        let container = Container::open(file).unwrap();
        let schema = container.schema().unwrap();
        let (shape, mut records) = (Shape::parse(&schema).unwrap(), Vec::new());
        container
            .records(|_, input| shape.skip(input).map(|one| records.push(one.to_vec())))
            .unwrap();
        Self { schema: schema.to_string(), count: records.len(), records: records.concat() }
    }

    fn of_one(schema: &Value, put: impl FnOnce(&mut Encoder)) -> Self {
        let mut file = ContainerWriter::new(schema, &BTreeMap::new());
        put(file.record().unwrap());
        Self::of(&file.finish().unwrap())
    }

    fn with_records(&self, records: &[u8]) -> Vec<u8> {
        ContainerWriter::plain(&self.schema, self.count, records)
    }

    fn with_schema(&self, schema: &[u8]) -> Vec<u8> {
        ContainerWriter::plain(&String::from_utf8_lossy(schema), self.count, &self.records)
    }
}

struct Table {
    metadata: Arc<Metadata>,
    cache: ManifestCache,
    spill: Arc<Spill>,
}

impl Table {
    fn new() -> Self {
        let spill = Spill::for_metadata(&Context::builder().threads(1).build().unwrap());
        Self { metadata: Arc::new(sample()), cache: ManifestCache::default(), spill }
    }

    fn read(&self, file: &[u8]) -> Result<Arc<Manifest>> {
        let listed = ManifestFile { first_row_id: Some(7), ..ManifestFile::default() };
        // What a sweep takes for live is what a scan does.
        let mut live = Vec::new();
        let swept = self.cache.live_files(file, &listed, |path, _| {
            live.push(path.to_owned());
            Ok(())
        });
        let manifest = self.cache.parse(file, &listed, &self.metadata, &self.spill)?;
        assert!(swept.is_err() || manifest.entries.iter().map(|entry| &entry.path).eq(&live));
        Ok(manifest)
    }

    /// A manifest of data files and one of deletes, each with its row in the list.
    fn manifests(&self) -> Vec<(Vec<u8>, ManifestFile)> {
        let partition =
            [Scalar::Integer(480_000), Scalar::Decimal(-1420), Scalar::Text("Oslo".into())];
        let metrics = json!({"bytes": 9, "values": 5, "nulls": 0, "lower": [1, 0, 0, 0], "upper": [9, 0, 0, 0]});
        let file = |kind: &str, equality_ids: &[i32]| {
            let json = json!({
                "kind": kind, "path": format!("/lake/t/{kind}"), "spec_id": 0, "partition": partition,
                "records": 5, "bytes": 900, "equality_ids": equality_ids, "sort_order_id": 1,
                "split_offsets": [4], "columns": {"1": metrics, "3": metrics},
            });
            serde_json::from_value::<NewFile>(json).unwrap()
        };
        let vector = Vector::new("/lake/t/v", "/lake/t/data".into(), 4..40);
        let vector = NewFile::of_vector("/lake/t/v".into(), 99, vector, 2, 0, partition.to_vec());
        let mut writer = ManifestWriter::new(STAMP, 1 << 20, &self.metadata.schema.json);
        for file in [file("data", &[]), file("equality-deletes", &[1, 3]), vector] {
            writer.add(&file, None, &self.metadata.default_spec).unwrap();
        }
        writer.finish().unwrap()
    }

    /// Fails unless an entry can be carried over, and panics if that would damage the new manifest.
    fn carry(layout: &EntryLayout, shape: &Shape, entry: &Entry) -> Result<()> {
        let mut out = Encoder(vec![0; 4]);
        layout.put_entry(&mut out, entry)?;
        assert_eq!(shape.skip(&mut &out.0[..]).unwrap(), out.0);
        Ok(())
    }

    fn read_and_carry(&self, file: &[u8]) -> Result<()> {
        for entry in &self.read(file)?.entries {
            let layout = EntryLayout::new(&self.metadata.default_spec, 3, Some(&entry.header))?;
            Self::carry(&layout, &Shape::parse(&layout.schema).unwrap(), entry)?;
        }
        Ok(())
    }
}

/// Another writer's manifest, with a field that we do not know at each level.
fn foreign_manifest(wrap: fn(Value) -> Value, before_file: &[u8]) -> Pieces {
    let partition = (1000..1003).map(|id| required("p", id, "null")).collect();
    let file = vec![
        required("path", 100, "string"),
        required("format", 101, "string"),
        required("partition", 102, record("p", partition)),
        required("rows", 103, "long"),
        required("size", 104, "long"),
        required("x", 900, "string"),
    ];
    let entry = vec![
        required("status", 0, "int"),
        required("file", 2, wrap(record("f", file))),
        required("y", 901, "int"),
    ];
    Pieces::of_one(&record("e", entry), |out| {
        out.long(ADDED);
        out.raw(before_file);
        ["/lake/t/data", "PARQUET"].into_iter().for_each(|text| out.bytes(text));
        [5, 900].into_iter().for_each(|number| out.long(number));
        out.bytes("x");
        out.long(7);
    })
}

fn foreign_list(unknown: Value, summary: Value, put: impl FnOnce(&mut Encoder)) -> Pieces {
    let fields = vec![
        required("path", 500, "string"),
        required("partitions", 507, list(508, summary)),
        unknown,
    ];
    Pieces::of_one(&record("m", fields), |out| {
        out.bytes("/lake/t/m");
        put(out);
    })
}

fn summary_type() -> Value {
    record("s", vec![required("contains_null", 509, "boolean")])
}

/// Reads a list and writes it again, which must give one that reads the same.
fn rewrite_list(file: &[u8]) -> Result<ManifestList> {
    let mut list = ManifestList::parse(file, &Properties::new())?;
    list.assign_row_ids(7);
    let again = ManifestList::parse(&list.to_bytes(&STAMP)?, &Properties::new()).unwrap();
    assert!(again.manifests.iter().map(essence).eq(list.manifests.iter().map(essence)));
    Ok(again)
}

fn essence(listed: &ManifestFile) -> (&str, i64, &Option<Vec<u8>>) {
    (&listed.path, listed.sequence, &listed.unknown)
}

#[test]
fn fuzz_manifest_entries() {
    let table = Table::new();
    let [data, deletes] = [0, 1].map(|at| Pieces::of(&table.manifests()[at].0));
    let both = Pieces { count: 3, records: [data.records, deletes.records].concat(), ..data };
    let spec = &table.metadata.default_spec;
    let layout = EntryLayout::new(spec, 3, None).unwrap();
    let shape = Shape::parse(&layout.schema).unwrap();
    fuzz(&[&both.records], |records| {
        let manifest = table.read(&both.with_records(records))?;
        FileIndex::new(std::slice::from_ref(&manifest), table.metadata.clone())?.dangling_deletes();
        manifest.entries.iter().try_for_each(|entry| {
            entry.range(3, &DataType::Decimal128(9, 2));
            spec.folder(&entry.partition);
            spec.range(&entry.partition, 2);
            Table::carry(&layout, &shape, entry)
        })
    });
}

#[test]
fn fuzz_manifest_schemas() {
    let (table, manifest) = (Table::new(), foreign_manifest(|file| file, &[]));
    fuzz(&[&manifest.schema], |schema| {
        table.cache.clear();
        table.read_and_carry(&manifest.with_schema(schema))
    });
}

#[test]
fn an_entry_without_a_partition_is_not_carried() {
    let manifest = foreign_manifest(|file| file, &[]);
    let schema = manifest.schema.replace(":102,", ":902,");
    let error = Table::new().read_and_carry(&manifest.with_schema(schema.as_bytes())).unwrap_err();
    assert!(error.to_string().contains("has no partition"), "{error}");
}

#[test]
fn a_field_whose_definition_is_not_found_is_not_carried() {
    let manifest = foreign_manifest(|file| json!(["null", file]), &[2]);
    let error = Table::new().read_and_carry(&manifest.with_records(&manifest.records)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
}

#[test]
fn fuzz_manifest_list_rows() {
    let mut list = ManifestList::default();
    let named = |(_, listed)| ManifestFile { path: "/lake/t/m".into(), ..listed };
    list.manifests.extend(Table::new().manifests().into_iter().map(named));
    let list = Pieces::of(&list.to_bytes(&STAMP).unwrap());
    fuzz(&[&list.records], |records| {
        let parsed = ManifestList::parse(&list.with_records(records), &Properties::new());
        parsed.map(|mut list| list.assign_row_ids(7))
    });
}

#[test]
fn fuzz_manifest_list_schemas() {
    let list = foreign_list(optional("x", 900, "string"), summary_type(), |out| {
        out.array([true], Encoder::boolean);
        out.optional(Some("x"), Encoder::bytes);
    });
    fuzz(&[&list.schema], |schema| rewrite_list(&list.with_schema(schema)));
}

#[test]
fn a_list_keeps_a_field_whose_id_has_over_32_bits() {
    let mut unknown = optional("x", 0, "string");
    unknown["field-id"] = ((1i64 << 32) + 500).into();
    let list = foreign_list(unknown, summary_type(), |out| out.raw(b"\0\x02\x02x"));
    let again = rewrite_list(&list.with_records(&list.records)).unwrap();
    assert_eq!(again.manifests[0].unknown.as_deref(), Some(&b"\x02\x02x"[..]));
}

#[test]
fn a_list_is_not_written_with_a_type_that_it_does_not_define() {
    let list = foreign_list(optional("x", 900, "s"), summary_type(), |out| out.raw([0, 0]));
    let error = rewrite_list(&list.with_records(&list.records)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
}

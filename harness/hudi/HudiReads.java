import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.serde2.avro.AvroObjectInspectorGenerator;
import org.apache.hadoop.hive.serde2.avro.AvroSerdeUtils;
import org.apache.hadoop.mapred.*;
import org.apache.hudi.common.engine.HoodieLocalEngineContext;
import org.apache.hudi.common.fs.FSUtils;
import org.apache.hudi.common.model.*;
import org.apache.hudi.common.table.*;
import org.apache.hudi.common.table.log.HoodieMergedLogRecordScanner;
import org.apache.hudi.common.table.view.HoodieTableFileSystemView;
import org.apache.hudi.common.util.Option;
import org.apache.hudi.hadoop.HoodieParquetInputFormat;
import org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat;
import org.apache.hudi.io.storage.HoodieAvroParquetReader;
import org.apache.hudi.org.apache.avro.Schema;
import org.apache.hudi.org.apache.avro.generic.GenericRecord;
import org.apache.hudi.org.apache.avro.generic.IndexedRecord;

/** A table's file slices and rows, at an instant or at the latest one. */
class HudiReads {
  final HoodieTableMetaClient table;
  final HoodieTableFileSystemView view;
  final String instant;

  HudiReads(HoodieTableMetaClient table, String instant) {
    var timeline = table.getActiveTimeline().getWriteTimeline().filterCompletedAndCompactionInstants();
    this.table = table;
    this.instant = instant != null ? instant : timeline.lastInstant().map(last -> last.getTimestamp()).orElse("0");
    view = new HoodieTableFileSystemView(table, timeline);
  }

  List<String> partitions() {
    return FSUtils.getAllPartitionPaths(new HoodieLocalEngineContext(HudiPeer.HADOOP), table.getBasePath(), false, false);
  }

  List<FileSlice> slices() {
    return partitions().stream().flatMap(one -> view.getLatestMergedFileSlicesBeforeOrOn(one, instant)).toList();
  }

  static List<HoodieLogFile> logs(FileSlice slice) {
    return slice.getLogFiles().sorted(HoodieLogFile.getLogFileComparator()).toList();
  }

  static HoodieAvroParquetReader reader(String path) {
    return new HoodieAvroParquetReader(HudiPeer.HADOOP, new Path(path));
  }

  static Iterable<GenericRecord> records(String path) throws Exception {
    var reader = reader(path);
    var records = reader.getRecordIterator(reader.getSchema());
    return () ->
        new Iterator<>() {
          public boolean hasNext() {
            if (records.hasNext()) return true;
            records.close();
            return false;
          }

          public GenericRecord next() {
            return (GenericRecord) records.next().getData();
          }
        };
  }

  Object describeSlices() {
    return slices().stream()
        .map(
            slice ->
                Map.of(
                    "partition", slice.getPartitionPath(),
                    "group", slice.getFileId(),
                    "base", slice.getBaseFile().map(HoodieBaseFile::getFileName).orElse(""),
                    "logs", logs(slice).stream().map(HoodieLogFile::getFileName).toList()))
        .toList();
  }

  Object rows(JsonNode request) throws Exception {
    var schema = new TableSchemaResolver(table).getTableAvroSchema(true);
    var columns =
        schema.getFields().stream()
            .map(Schema.Field::name)
            .filter(name -> request.path("meta").asBoolean() || !HoodieRecord.HOODIE_META_COLUMNS.contains(name))
            .toList();
    var rows = new ArrayList<>();
    for (var slice : slices()) {
      for (var record : merge(slice, request.path("optimized").asBoolean() ? List.of() : logs(slice), schema)) {
        rows.add(columns.stream().map(name -> HudiValues.field((GenericRecord) record, name)).toList());
      }
    }
    return rows;
  }

  /** Hudi's scanner and the table's payload class decide which record wins, as in its compactor. */
  List<IndexedRecord> merge(FileSlice slice, List<HoodieLogFile> logs, Schema schema) throws Exception {
    var ordering = new Properties();
    if (table.getTableConfig().getPreCombineField() != null) {
      ordering.put(HoodiePayloadProps.PAYLOAD_ORDERING_FIELD_PROP_KEY, table.getTableConfig().getPreCombineField());
    }
    var changes = new HashMap<String, HoodieRecordPayload<?>>();
    try (var scanner =
        HoodieMergedLogRecordScanner.newBuilder()
            .withFileSystem(table.getFs())
            .withBasePath(table.getBasePath())
            .withPartition(slice.getPartitionPath())
            .withLogFilePaths(logs.stream().map(log -> log.getPath().toString()).toList())
            .withReaderSchema(schema)
            .withLatestInstantTime(instant)
            .withRecordMerger(new HoodieAvroRecordMerger())
            .withMaxMemorySizeInBytes(1L << 28)
            .withBufferSize(1 << 16)
            .withSpillableMapBasePath("spill")
            .build()) {
      for (var change : scanner) changes.put(change.getRecordKey(), (HoodieRecordPayload<?>) change.getData());
    }
    var merged = new ArrayList<Option<IndexedRecord>>();
    var unmatched = new HashMap<>(changes);
    if (slice.getBaseFile().isPresent()) {
      for (var old : records(slice.getBaseFile().get().getPath())) {
        var key = Objects.toString(old.get(HoodieRecord.RECORD_KEY_METADATA_FIELD));
        unmatched.remove(key);
        merged.add(changes.containsKey(key) ? changes.get(key).combineAndGetUpdateValue(old, schema, ordering) : Option.of(old));
      }
    }
    for (var change : unmatched.values()) merged.add(change.getInsertValue(schema, ordering));
    return merged.stream().filter(Option::isPresent).map(Option::get).toList();
  }

  /** The rows that Hudi's input formats give to Hive, as text. */
  Object rowsAsHive() throws Exception {
    var job = new JobConf();
    var schema = new TableSchemaResolver(table).getTableAvroSchema(true);
    var columns = new AvroObjectInspectorGenerator(AvroSerdeUtils.getSchemaFor(schema.toString()));
    job.set("columns", String.join(",", columns.getColumnNames()));
    job.set("columns.types", columns.getColumnTypes().stream().map(Object::toString).collect(joining(",")));
    job.set("hive.io.file.readcolumn.names", job.get("columns"));
    job.set("hive.io.file.readcolumn.ids", schema.getFields().stream().map(one -> "" + one.pos()).collect(joining(",")));
    FileInputFormat.setInputPaths(
        job, partitions().stream().map(one -> FSUtils.getPartitionPath(table.getBasePath(), one)).toArray(Path[]::new));
    var format =
        table.getTableType() == HoodieTableType.COPY_ON_WRITE
            ? new HoodieParquetInputFormat()
            : new HoodieParquetRealtimeInputFormat();
    format.setConf(job);
    var rows = new ArrayList<>();
    for (var split : format.getSplits(job, 1)) {
      var reader = format.getRecordReader(split, job, Reporter.NULL);
      for (var row = reader.createValue(); reader.next(null, row); ) {
        var values = Arrays.stream(row.get(), HoodieRecord.HOODIE_META_COLUMNS.size(), schema.getFields().size());
        rows.add(values.map(value -> Objects.toString(value, null)).toList());
      }
      reader.close();
    }
    return rows;
  }

  /** For each base file, what its footer says of its keys, beside the keys themselves. */
  Object keys() throws Exception {
    var files = new ArrayList<>();
    for (var slice : slices()) {
      if (!slice.getBaseFile().isPresent()) continue;
      var path = slice.getBaseFile().get().getPath();
      var keys = new TreeSet<String>();
      for (var record : records(path)) keys.add(record.get(HoodieRecord.RECORD_KEY_METADATA_FIELD).toString());
      var filter = reader(path).readBloomFilter();
      files.add(
          Map.of(
              "keys", keys.size(),
              "missed", keys.stream().filter(key -> !filter.mightContain(key)).count(),
              "strangers", keys.stream().filter(key -> filter.mightContain("not " + key)).count(),
              "range", keys.isEmpty() ? List.of() : List.of(keys.first(), keys.last()),
              "stated", keys.isEmpty() ? List.of() : List.of(reader(path).readMinMaxRecordKeys())));
    }
    return files;
  }
}

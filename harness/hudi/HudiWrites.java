import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hudi.avro.HoodieAvroUtils;
import org.apache.hudi.common.config.HoodieStorageConfig;
import org.apache.hudi.common.engine.LocalTaskContextSupplier;
import org.apache.hudi.common.fs.FSUtils;
import org.apache.hudi.common.model.*;
import org.apache.hudi.common.table.*;
import org.apache.hudi.common.table.log.HoodieLogFormat;
import org.apache.hudi.common.table.log.block.*;
import org.apache.hudi.common.table.log.block.HoodieLogBlock.HeaderMetadataType;
import org.apache.hudi.common.table.timeline.*;
import org.apache.hudi.common.util.CommitUtils;
import org.apache.hudi.common.util.Option;
import org.apache.hudi.io.storage.*;
import org.apache.hudi.org.apache.avro.Schema;
import org.apache.hudi.org.apache.avro.generic.GenericRecord;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;

/**
 * One commit of the rows in some Parquet files. Hudi's write client is not in these jars, so the
 * order of the steps is ours, while every byte comes from Hudi's classes.
 */
class HudiWrites {
  static final String TOKEN = "0-0-0";

  final HoodieTableMetaClient table;
  final JsonNode request;
  final String time = HoodieActiveTimeline.createNewInstantTime();
  final Schema schema, stored;
  final List<HoodieWriteStat> stats = new ArrayList<>();

  HudiWrites(HoodieTableMetaClient table, JsonNode request) throws Exception {
    this.table = table;
    this.request = request;
    schema = new TableSchemaResolver(table).getTableAvroSchema(false);
    stored = HoodieAvroUtils.addMetadataFields(schema);
    // Data blocks of versions 2 and 3 are alike, but hudi-rs takes only 3.
    HoodieLogBlock.version = request.path("blockVersion").asInt(2);
  }

  /** Hudi 0.13 makes version 5, which is relabelled: 6 differs in nothing that is written here. */
  static Object create(JsonNode request) throws Exception {
    var folder = request.get("table").asText();
    var properties = HudiPeer.JSON.convertValue(request.get("properties"), Properties.class);
    var table =
        HoodieTableMetaClient.withPropertyBuilder()
            .setTableName(new Path(folder).getName())
            .setArchiveLogFolder("archived")
            .setTableCreateSchema(HudiReads.reader(request.get("like").asText()).getSchema().toString())
            .fromProperties(properties)
            .initTable(HudiPeer.HADOOP, folder);
    properties.put(HoodieTableConfig.VERSION.key(), "6");
    HoodieTableConfig.update(table.getFs(), new Path(table.getMetaPath()), properties);
    if (HudiMetadataTable.isLive(HudiPeer.open(folder))) HudiMetadataTable.create(table);
    return null;
  }

  /** With `unfinished`, the writer dies before it completes the instant. */
  String write(String operation) throws Exception {
    var inflight = begin(table, time);
    for (int i = 0; i < request.get("files").size(); i++) {
      var records = HudiReads.records(request.get("files").get(i).asText());
      var group = request.path("groups").path(i).asText(null);
      if (operation.equals("insert")) insert(records, group);
      else change(records, group, operation.equals("delete"));
    }
    if (request.path("unfinished").asBoolean()) return time;
    var type = WriteOperationType.fromValue(operation);
    var commit = CommitUtils.buildMetadata(stats, Map.of(), Option.empty(), type, schema.toString(), inflight.getAction());
    if (HudiMetadataTable.isLive(table)) HudiMetadataTable.update(table, commit, time);
    complete(table, inflight, commit);
    return time;
  }

  static HoodieInstant begin(HoodieTableMetaClient table, String time) {
    var requested = new HoodieInstant(HoodieInstant.State.REQUESTED, table.getCommitActionType(), time);
    table.getActiveTimeline().createNewInstant(requested);
    table.getActiveTimeline().transitionRequestedToInflight(requested, Option.empty());
    return new HoodieInstant(true, requested.getAction(), time);
  }

  static void complete(HoodieTableMetaClient table, HoodieInstant inflight, HoodieCommitMetadata commit) throws Exception {
    table.getActiveTimeline().saveAsComplete(inflight, Option.of(commit.toJsonString().getBytes("UTF-8")));
  }

  HoodieKey key(GenericRecord record) {
    var fields = table.getTableConfig().getRecordKeyFields().get();
    var key = Arrays.stream(fields).map(one -> (fields.length > 1 ? one + ":" : "") + record.get(one));
    var partition = table.getTableConfig().getPartitionFieldProp();
    return new HoodieKey(key.collect(joining(",")), partition.isEmpty() ? "" : folder(partition, record.get(partition)));
  }

  String folder(String column, Object value) {
    return (Boolean.parseBoolean(table.getTableConfig().getHiveStylePartitioningEnable()) ? column + "=" : "") + value;
  }

  GenericRecord widen(GenericRecord record) {
    var wide = new org.apache.hudi.org.apache.avro.generic.GenericData.Record(stored);
    for (var field : record.getSchema().getFields()) wide.put(field.name(), record.get(field.pos()));
    return wide;
  }

  record NewFile(HoodieAvroFileWriter writer, HoodieWriteStat stat) {}

  void insert(Iterable<GenericRecord> records, String group) throws Exception {
    var files = new HashMap<String, NewFile>();
    for (var record : records) {
      var key = key(record);
      if (!files.containsKey(key.getPartitionPath())) files.put(key.getPartitionPath(), newFile(key.getPartitionPath(), group));
      var file = files.get(key.getPartitionPath());
      file.writer.writeAvroWithMetadata(key, widen(record));
      file.stat.setNumWrites(file.stat.getNumWrites() + 1);
    }
    for (var file : files.values()) {
      file.writer.close();
      file.stat.setNumInserts(file.stat.getNumWrites());
      stats.add(withSize(table, file.stat));
    }
  }

  NewFile newFile(String partition, String group) throws Exception {
    var folder = FSUtils.getPartitionPath(table.getBasePath(), partition);
    new HoodiePartitionMetadata(table.getFs(), time, table.getBasePathV2(), folder, Option.empty()).trySave(0);
    var stat = new HoodieWriteStat();
    stat.setFileId(group != null ? group : FSUtils.createNewFileId(FSUtils.createNewFileIdPfx(), 0));
    stat.setPartitionPath(partition);
    stat.setPrevCommit(HoodieWriteStat.NULL_COMMIT);
    var path = new Path(folder, FSUtils.makeBaseFileName(time, TOKEN, stat.getFileId()));
    stat.setPath(table.getBasePathV2(), path);
    var config = HoodieStorageConfig.newBuilder().parquetCompressionCodec(request.path("codec").asText("gzip")).build();
    // The write client's defaults.
    config.setValue("hoodie.index.bloom.num_entries", "60000");
    config.setValue("hoodie.index.bloom.fpp", "0.000000001");
    config.setValue("hoodie.bloom.index.filter.dynamic.max.entries", "100000");
    config.setValue("hoodie.bloom.index.filter.type", "DYNAMIC_V0");
    var writer =
        HoodieFileWriterFactory.getFileWriter(
            time, path, HudiPeer.HADOOP, config, stored, new LocalTaskContextSupplier(), HoodieRecord.HoodieRecordType.AVRO);
    return new NewFile((HoodieAvroFileWriter) writer, stat);
  }

  static HoodieWriteStat withSize(HoodieTableMetaClient table, HoodieWriteStat stat) throws Exception {
    stat.setFileSizeInBytes(table.getFs().getFileStatus(new Path(table.getBasePathV2(), stat.getPath())).getLen());
    stat.setTotalWriteBytes(stat.getFileSizeInBytes());
    return stat;
  }

  /** Without a `group`, keys are found as by the bloom index: a key that a footer hides is inserted again. */
  void change(Iterable<GenericRecord> records, String group, boolean deletes) throws Exception {
    var left = new LinkedHashMap<HoodieKey, GenericRecord>();
    for (var record : records) left.put(key(record), record);
    var reads = new HudiReads(table, null);
    for (var slice : reads.slices()) {
      if (group != null && !group.equals(slice.getFileId())) continue;
      var found = new LinkedHashMap<HoodieKey, GenericRecord>();
      var here = left.keySet().stream().filter(key -> key.getPartitionPath().equals(slice.getPartitionPath())).toList();
      for (var key : group != null ? here : lookUp(slice, here)) found.put(key, left.remove(key));
      // After a compaction is planned, the logs take its time.
      var newest = reads.view.getLatestFileSlice(slice.getPartitionPath(), slice.getFileId()).get();
      if (!found.isEmpty()) log(newest, found, deletes);
    }
    if (!deletes) insert(left.values(), null);
  }

  static List<HoodieKey> lookUp(FileSlice slice, List<HoodieKey> keys) {
    var reader = HudiReads.reader(slice.getBaseFile().get().getPath());
    if (reader.getTotalRecords() == 0) return List.of();
    var range = reader.readMinMaxRecordKeys();
    var filter = reader.readBloomFilter();
    var likely = new HashSet<String>();
    for (var key : keys) {
      var text = key.getRecordKey();
      if (range[0].compareTo(text) <= 0 && text.compareTo(range[1]) <= 0 && filter.mightContain(text)) likely.add(text);
    }
    var held = likely.isEmpty() ? likely : reader.filterRowKeys(likely);
    return keys.stream().filter(key -> held.contains(key.getRecordKey())).toList();
  }

  void log(FileSlice slice, Map<HoodieKey, GenericRecord> changes, boolean deletes) throws Exception {
    var header = Map.of(HeaderMetadataType.INSTANT_TIME, time, HeaderMetadataType.SCHEMA, stored.toString());
    var records = new ArrayList<HoodieRecord>();
    changes.forEach(
        (key, record) -> {
          var wide = widen(record);
          HoodieAvroUtils.addHoodieKeyToRecord(wide, key.getRecordKey(), key.getPartitionPath(), slice.getFileId());
          HoodieAvroUtils.addCommitMetadataToRecord(wide, time, HoodieRecord.generateSequenceId(time, 0, records.size()));
          records.add(new HoodieAvroIndexedRecord(wide));
        });
    var keyField = HoodieRecord.RECORD_KEY_METADATA_FIELD;
    HoodieLogBlock block;
    if (deletes) block = new HoodieDeleteBlock(changes.keySet().stream().map(DeleteRecord::create).toArray(DeleteRecord[]::new), header);
    else if (request.path("block").asText().equals("parquet")) block = new HoodieParquetDataBlock(records, header, keyField, CompressionCodecName.GZIP, 0.1, true);
    else block = new HoodieAvroDataBlock(records, header, keyField);
    var stat = append(table, slice, block);
    stat.setNumWrites(deletes ? 0 : changes.size());
    stat.setNumUpdateWrites(stat.getNumWrites());
    stat.setNumDeletes(deletes ? changes.size() : 0);
    stats.add(stat);
  }

  /** Starts the slice's next log file, as on a store that cannot append. */
  static HoodieDeltaWriteStat append(HoodieTableMetaClient table, FileSlice slice, HoodieLogBlock block) throws Exception {
    var folder = FSUtils.getPartitionPath(table.getBasePath(), slice.getPartitionPath());
    var stat = new HoodieDeltaWriteStat();
    stat.setLogVersion(FSUtils.computeNextLogVersion(table.getFs(), folder, slice.getFileId(), ".log", slice.getBaseInstantTime()));
    try (var log =
        HoodieLogFormat.newWriterBuilder()
            .onParentPath(folder)
            .withFileId(slice.getFileId())
            .overBaseCommit(slice.getBaseInstantTime())
            .withLogVersion(stat.getLogVersion())
            .withLogWriteToken(TOKEN)
            .withRolloverLogWriteToken(TOKEN)
            .withFileExtension(HoodieLogFile.DELTA_EXTENSION)
            .withFs(table.getFs())
            .build()) {
      var file = log.appendBlock(block).logFile();
      stat.setPath(table.getBasePathV2(), file.getPath());
      stat.addLogFiles(file.getFileName());
    }
    stat.setFileId(slice.getFileId());
    stat.setPartitionPath(slice.getPartitionPath());
    stat.setPrevCommit(slice.getBaseInstantTime());
    stat.setBaseFile(slice.getBaseFile().map(HoodieBaseFile::getFileName).orElse(""));
    withSize(table, stat);
    return stat;
  }
}

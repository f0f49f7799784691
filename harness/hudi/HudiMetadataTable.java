import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hudi.avro.HoodieAvroUtils;
import org.apache.hudi.avro.model.HoodieMetadataRecord;
import org.apache.hudi.common.config.HoodieMetadataConfig;
import org.apache.hudi.common.engine.HoodieLocalEngineContext;
import org.apache.hudi.common.fs.FSUtils;
import org.apache.hudi.common.model.*;
import org.apache.hudi.common.table.HoodieTableMetaClient;
import org.apache.hudi.common.table.log.block.HoodieHFileDataBlock;
import org.apache.hudi.common.table.log.block.HoodieLogBlock.HeaderMetadataType;
import org.apache.hudi.common.util.CommitUtils;
import org.apache.hudi.common.util.Option;
import org.apache.hudi.metadata.*;
import org.apache.hudi.org.apache.avro.generic.GenericRecord;
import org.apache.hudi.org.apache.hadoop.hbase.io.compress.Compression;

/** The `files` partition of a metadata table, which HBase's classes read and write. */
class HudiMetadataTable {
  static final String FILES = "files", START = HoodieTableMetadata.SOLO_COMMIT_TIMESTAMP;

  static boolean isLive(HoodieTableMetaClient table) {
    return table.getTableConfig().getMetadataPartitions().contains(FILES);
  }

  static String folder(HoodieTableMetaClient table) {
    return HoodieTableMetadata.getMetadataTableBasePath(table.getBasePath());
  }

  /** The size of each data and log file, from the metadata table or from storage. */
  static Object listing(HoodieTableMetaClient table, boolean indexed) throws Exception {
    var config = HoodieMetadataConfig.newBuilder().enable(indexed).build();
    var sizes = new TreeMap<String, Long>();
    try (var files = HoodieTableMetadata.create(new HoodieLocalEngineContext(HudiPeer.HADOOP), config, table.getBasePath(), "spill")) {
      // Hudi would fall back to storage in silence.
      if (indexed && !(isLive(table) && ((HoodieBackedTableMetadata) files).enabled())) {
        throw new IllegalStateException("there is no metadata table");
      }
      for (var partition : files.getAllPartitionPaths()) {
        for (var file : files.getAllFilesInPartition(FSUtils.getPartitionPath(table.getBasePath(), partition))) {
          sizes.put((partition.isEmpty() ? "" : partition + "/") + file.getPath().getName(), file.getLen());
        }
      }
    }
    return sizes;
  }

  static void create(HoodieTableMetaClient table) throws Exception {
    var index =
        HoodieTableMetaClient.withPropertyBuilder()
            .setTableType(HoodieTableType.MERGE_ON_READ)
            .setTableName(table.getTableConfig().getTableName() + "_metadata")
            .setArchiveLogFolder("archived")
            .setPayloadClassName(HoodieMetadataPayload.class.getName())
            .setBaseFileFormat(HoodieFileFormat.HFILE.toString())
            .setRecordKeyFields("key")
            .setPopulateMetaFields(false)
            .initTable(HudiPeer.HADOOP, folder(table));
    var properties = new Properties();
    properties.put("hoodie.table.version", "6");
    org.apache.hudi.common.table.HoodieTableConfig.update(index.getFs(), new Path(index.getMetaPath()), properties);
    var partition = new Path(folder(table), FILES);
    new HoodiePartitionMetadata(index.getFs(), START, index.getBasePathV2(), partition, Option.empty()).trySave(0);
    commit(index, List.of(HoodieMetadataPayload.createPartitionListRecord(List.of())), START);
  }

  static void update(HoodieTableMetaClient table, HoodieCommitMetadata commit, String time) throws Exception {
    commit(HudiPeer.open(folder(table)), HoodieTableMetadataUtil.convertMetadataToFilesPartitionRecords(commit, time), time);
  }

  static void commit(HoodieTableMetaClient index, List<HoodieRecord> changes, String time) throws Exception {
    var schema = HoodieMetadataRecord.getClassSchema();
    var stored = HoodieAvroUtils.addMetadataFields(schema);
    var records = new ArrayList<HoodieRecord>();
    for (var change : changes) {
      var record = (GenericRecord) ((HoodieMetadataPayload) change.getData()).getInsertValue(schema).get();
      records.add(new HoodieAvroIndexedRecord(HoodieAvroUtils.rewriteRecord(record, stored)));
    }
    var header = Map.of(HeaderMetadataType.INSTANT_TIME, time, HeaderMetadataType.SCHEMA, stored.toString());
    var block = new HoodieHFileDataBlock(records, header, Compression.Algorithm.GZ, index.getBasePathV2());
    var slice = new HudiReads(index, null).view.getLatestFileSlices(FILES).findAny();
    var inflight = HudiWrites.begin(index, time);
    var stat = HudiWrites.append(index, slice.orElse(new FileSlice(FILES, START, "files-0000")), block);
    var type = WriteOperationType.UPSERT_PREPPED;
    HudiWrites.complete(
        index, inflight, CommitUtils.buildMetadata(List.of(stat), Map.of(), Option.empty(), type, schema.toString(), inflight.getAction()));
  }
}

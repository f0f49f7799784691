import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hudi.avro.model.HoodieArchivedMetaEntry;
import org.apache.hudi.avro.model.HoodieRollbackPlan;
import org.apache.hudi.common.model.*;
import org.apache.hudi.common.table.HoodieTableMetaClient;
import org.apache.hudi.common.table.log.HoodieLogFormat;
import org.apache.hudi.common.table.log.block.HoodieAvroDataBlock;
import org.apache.hudi.common.table.log.block.HoodieLogBlock.HeaderMetadataType;
import org.apache.hudi.common.table.timeline.*;
import org.apache.hudi.common.util.*;
import org.apache.hudi.org.apache.avro.generic.IndexedRecord;

/** Reads every file of a timeline with the class that Hudi's archiver reads it with. */
class HudiTimeline {
  static final ObjectMapper TO_AVRO =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  static List<HoodieInstant> allStates(HoodieTableMetaClient table) {
    return new HoodieActiveTimeline(table, false).getInstants();
  }

  static Object content(HoodieTableMetaClient table, HoodieInstant instant) throws Exception {
    var bytes = table.getActiveTimeline().getInstantDetails(instant).get();
    var isDone = instant.isCompleted();
    return switch (instant.getAction()) {
      case "commit", "deltacommit" -> HoodieCommitMetadata.fromBytes(bytes, HoodieCommitMetadata.class);
      case "compaction" -> CompactionUtils.getCompactionPlan(table, instant.getTimestamp());
      case "replacecommit" ->
          instant.isRequested()
              ? TimelineMetadataUtils.deserializeRequestedReplaceMetadata(bytes)
              : HoodieCommitMetadata.fromBytes(bytes, HoodieReplaceCommitMetadata.class);
      case "clean" ->
          isDone ? CleanerUtils.getCleanerMetadata(table, instant) : CleanerUtils.getCleanerPlan(table, instant);
      case "rollback" -> {
        if (isDone) yield TimelineMetadataUtils.deserializeHoodieRollbackMetadata(bytes);
        yield instant.isInflight()
            ? null
            : TimelineMetadataUtils.deserializeAvroMetadata(bytes, HoodieRollbackPlan.class);
      }
      case "savepoint" -> isDone ? TimelineMetadataUtils.deserializeHoodieSavepointMetadata(bytes) : null;
      default -> throw new IllegalArgumentException(instant.toString());
    };
  }

  static Map<String, Object> name(HoodieInstant instant) {
    var state = instant.getState().name().toLowerCase();
    return new HashMap<>(Map.of("time", instant.getTimestamp(), "action", instant.getAction(), "state", state));
  }

  static Object json(Object content) throws Exception {
    if (content instanceof HoodieCommitMetadata commit) return HudiPeer.JSON.readTree(commit.toJsonString());
    return content == null ? null : HudiPeer.JSON.readTree(content.toString());
  }

  static Object describe(HoodieTableMetaClient table) throws Exception {
    var described = new ArrayList<>();
    for (var instant : allStates(table)) {
      var entry = name(instant);
      entry.put("content", json(content(table, instant)));
      if (instant.isRequested() && instant.getAction().equals("replacecommit")) {
        entry.put("clustering", json(ClusteringUtils.getClusteringPlan(table, instant).get().getRight()));
      }
      described.add(entry);
    }
    return described;
  }

  static Object archived(HoodieTableMetaClient table) {
    return table.getArchivedTimeline().getInstantsAsStream().map(HudiTimeline::name).toList();
  }

  /** Hudi's archiver is not in these jars. This writes the entries that it would. */
  static Object archive(HoodieTableMetaClient table, String before) throws Exception {
    var old = allStates(table).stream().filter(one -> one.getTimestamp().compareTo(before) < 0).toList();
    var entries = new ArrayList<HoodieRecord>();
    for (var instant : old) entries.add(new HoodieAvroIndexedRecord(entry(instant, content(table, instant))));
    var header = Map.of(HeaderMetadataType.SCHEMA, HoodieArchivedMetaEntry.getClassSchema().toString());
    try (var log =
        HoodieLogFormat.newWriterBuilder()
            .onParentPath(new Path(table.getArchivePath()))
            .withFileId("commits")
            .withFileExtension(HoodieArchivedLogFile.ARCHIVE_EXTENSION)
            .withFs(table.getFs())
            .overBaseCommit("")
            .build()) {
      log.appendBlock(new HoodieAvroDataBlock(entries, header, HoodieRecord.RECORD_KEY_METADATA_FIELD));
    }
    old.forEach(table.getActiveTimeline()::deleteInstantFileIfExists);
    return old.size();
  }

  static IndexedRecord entry(HoodieInstant instant, Object content) {
    var entry = new HoodieArchivedMetaEntry();
    entry.setCommitTime(instant.getTimestamp());
    entry.setActionState(instant.getState().name());
    entry.setActionType(instant.getAction());
    if (content instanceof HoodieReplaceCommitMetadata && instant.isCompleted()) {
      content = TO_AVRO.convertValue(content, org.apache.hudi.avro.model.HoodieReplaceCommitMetadata.class);
    } else if (content instanceof HoodieCommitMetadata) {
      content = TO_AVRO.convertValue(content, org.apache.hudi.avro.model.HoodieCommitMetadata.class);
    }
    if (content == null || content instanceof HoodieRollbackPlan) return entry;
    var isPlannedReplace = instant.isInflight() && instant.getAction().equals("replacecommit");
    var name = isPlannedReplace ? "HoodieInflightReplaceMetadata" : content.getClass().getSimpleName();
    var fields = entry.getSchema().getFields().stream();
    entry.put(fields.filter(field -> field.name().equalsIgnoreCase(name)).findFirst().get().pos(), content);
    return entry;
  }
}

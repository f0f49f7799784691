import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hudi.avro.model.*;
import org.apache.hudi.common.HoodieRollbackStat;
import org.apache.hudi.common.fs.FSUtils;
import org.apache.hudi.common.model.FileSlice;
import org.apache.hudi.common.table.HoodieTableMetaClient;
import org.apache.hudi.common.table.log.block.HoodieCommandBlock;
import org.apache.hudi.common.table.log.block.HoodieLogBlock.HeaderMetadataType;
import org.apache.hudi.common.table.timeline.*;
import org.apache.hudi.common.table.timeline.HoodieInstant.State;
import org.apache.hudi.common.util.CompactionUtils;
import org.apache.hudi.common.util.Option;
import org.apache.hudi.common.util.collection.Pair;

/** The table services that Hudi's common classes are enough for. Each returns its instant. */
class HudiServices {
  static String scheduleCompaction(HoodieTableMetaClient table) throws Exception {
    var time = HoodieActiveTimeline.createNewInstantTime();
    var slices =
        new HudiReads(table, null).slices().stream()
            .filter(slice -> slice.getLogFiles().findAny().isPresent())
            .map(slice -> Pair.of(slice.getPartitionPath(), slice))
            .toList();
    var plan = CompactionUtils.buildFromFileSlices(slices, Option.empty(), Option.of(slice -> metrics(slice.getRight())));
    var requested = new HoodieInstant(State.REQUESTED, HoodieTimeline.COMPACTION_ACTION, time);
    table.getActiveTimeline().saveToCompactionRequested(requested, TimelineMetadataUtils.serializeCompactionPlan(plan));
    return time;
  }

  static Map<String, Double> metrics(FileSlice slice) {
    var sizes = slice.getLogFiles().mapToDouble(log -> log.getFileSize()).summaryStatistics();
    return Map.of("TOTAL_LOG_FILES", (double) sizes.getCount(), "TOTAL_LOG_FILES_SIZE", sizes.getSum());
  }

  static String savepoint(HoodieTableMetaClient table, String time) throws Exception {
    var files = new HashMap<String, List<String>>();
    for (var slice : new HudiReads(table, time).slices()) {
      files.computeIfAbsent(slice.getPartitionPath(), any -> new ArrayList<>()).add(slice.getBaseFile().get().getFileName());
    }
    var inflight = new HoodieInstant(true, HoodieTimeline.SAVEPOINT_ACTION, time);
    var metadata = TimelineMetadataUtils.convertSavepointMetadata("test", "kept", files);
    table.getActiveTimeline().createNewInstant(inflight);
    table.getActiveTimeline().saveAsComplete(inflight, TimelineMetadataUtils.serializeSavepointMetadata(metadata));
    return time;
  }

  /** Deletes an unfinished write's base files, and voids its blocks in every slice that has logs. */
  static String rollback(HoodieTableMetaClient table, String failed) throws Exception {
    var time = HoodieActiveTimeline.createNewInstantTime();
    var timeline = table.getActiveTimeline();
    var action = table.getCommitActionType();
    var reads = new HudiReads(table, null);
    var requests = new ArrayList<HoodieRollbackRequest>();
    var stats = new ArrayList<HoodieRollbackStat>();
    var header =
        Map.of(
            HeaderMetadataType.INSTANT_TIME, time,
            HeaderMetadataType.TARGET_INSTANT_TIME, failed,
            HeaderMetadataType.COMMAND_BLOCK_TYPE, "0");
    for (var partition : reads.partitions()) {
      var deleted = new ArrayList<String>();
      for (var file : table.getFs().listStatus(FSUtils.getPartitionPath(table.getBasePath(), partition))) {
        var path = file.getPath();
        if (path.getName().endsWith(failed + ".parquet") && table.getFs().delete(path, false)) deleted.add(path.toString());
      }
      var commands = new HashMap<org.apache.hadoop.fs.FileStatus, Long>();
      for (var slice : reads.view.getLatestFileSlices(partition).toList()) {
        if (slice.getLogFiles().findAny().isEmpty()) continue;
        var log = HudiWrites.append(table, slice, new HoodieCommandBlock(header)).getPath();
        commands.put(table.getFs().getFileStatus(new Path(table.getBasePathV2(), log)), 1L);
      }
      requests.add(new HoodieRollbackRequest(partition, "", "", deleted, Map.of()));
      stats.add(new HoodieRollbackStat(partition, deleted, List.of(), commands));
    }
    var requested = new HoodieInstant(State.REQUESTED, HoodieTimeline.ROLLBACK_ACTION, time);
    var plan = new HoodieRollbackPlan(new HoodieInstantInfo(failed, action), requests, 1);
    timeline.saveToRollbackRequested(requested, TimelineMetadataUtils.serializeRollbackPlan(plan));
    var inflight = timeline.transitionRollbackRequestedToInflight(requested);
    var undone = new HoodieInstant(true, action, failed);
    timeline.deletePending(undone);
    timeline.deletePending(new HoodieInstant(State.REQUESTED, action, failed));
    var metadata = TimelineMetadataUtils.convertRollbackMetadata(time, Option.of(0L), List.of(undone), stats);
    timeline.transitionRollbackInflightToComplete(inflight, TimelineMetadataUtils.serializeRollbackMetadata(metadata));
    return time;
  }
}

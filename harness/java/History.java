import static org.apache.iceberg.types.Conversions.toByteBuffer;

import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.Metrics;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.types.Types;

/**
 * Makes a table of files with made-up metrics. It has appends to 101 partitions, and then one delete
 * of a partition. Arguments: its folder, the number of files that are left and of appends, and
 * whether to make the files, which are empty.
 */
public class History {
  public static void main(String[] arguments) throws Exception {
    var columns = new ArrayList<Types.NestedField>();
    for (int id = 1; id <= 8; id++) {
      columns.add(Types.NestedField.optional(id, "c" + id, Types.LongType.get()));
    }
    var schema = new Schema(columns);
    var spec = PartitionSpec.builderFor(schema).identity("c1").build();
    var table = new HadoopTables().create(schema, spec, "file:" + arguments[0]);
    long files = Long.parseLong(arguments[1]) / 100 * 101, commits = Long.parseLong(arguments[2]);
    for (int commit = 0, file = 0; commit < commits; commit++) {
      var append = table.newAppend();
      for (; file < (commit + 1) * files / commits; file++) {
        String partition = "c1=" + file % 101;
        var path = Path.of(arguments[0], "data", partition, file + ".parquet");
        if (Boolean.parseBoolean(arguments[3])) {
          Files.createDirectories(path.getParent());
          Files.createFile(path);
        }
        var counts = new HashMap<Integer, Long>();
        var bounds = new HashMap<Integer, ByteBuffer>();
        for (int id = 2; id <= 8; id++) {
          counts.put(id, 1000L);
          bounds.put(id, toByteBuffer(Types.LongType.get(), 7919L * file * id));
        }
        var described = DataFiles.builder(spec).withPath("file:" + path).withPartitionPath(partition);
        var metrics = new Metrics(1000L, counts, counts, counts, null, bounds, bounds);
        append.appendFile(described.withFileSizeInBytes(1 << 20).withMetrics(metrics).build());
      }
      append.commit();
    }
    table.newDelete().deleteFromRowFilter(Expressions.equal("c1", 100L)).commit();
    System.exit(0);
  }
}

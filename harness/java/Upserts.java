import org.apache.iceberg.FileFormat;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericAppenderFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.io.OutputFileFactory;

/**
 * Upserts twenty keys each second, as Flink does, and then prints the rows. After the catalog's
 * arguments come the table, whose columns are id and tick, and the number of seconds.
 */
public class Upserts {
  public static void main(String[] arguments) throws Exception {
    Table table = PublicBucket.catalog(arguments).loadTable(TableIdentifier.parse(arguments[3]));
    Schema schema = table.schema();
    Schema key = schema.select("id");
    int[] keyIds = {key.findField("id").fieldId()};
    var writers = new GenericAppenderFactory(schema, table.spec(), keyIds, key, null);
    var files = OutputFileFactory.builderFor(table, 0, 0).build();
    long start = System.currentTimeMillis();
    for (long tick = 0; tick < Long.parseLong(arguments[4]); tick++) {
      var rows = writers.newDataWriter(files.newOutputFile(), FileFormat.PARQUET, null);
      var keys = writers.newEqDeleteWriter(files.newOutputFile(), FileFormat.PARQUET, null);
      try (rows; keys) {
        for (long id = tick * 13; id < tick * 13 + 20; id++) {
          rows.write(GenericRecord.create(schema).copy("id", id % 300, "tick", tick));
          keys.write(GenericRecord.create(key).copy("id", id % 300));
        }
      }
      table.newRowDelta().addRows(rows.toDataFile()).addDeletes(keys.toDeleteFile()).commit();
      Thread.sleep(Math.max(0, start + (tick + 1) * 1000 - System.currentTimeMillis()));
    }
    table.refresh();
    for (var row : IcebergGenerics.read(table).build()) {
      System.out.println("row " + row.getField("id") + " " + row.getField("tick"));
    }
    System.exit(0);
  }
}

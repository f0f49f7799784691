import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.*;
import org.apache.paimon.catalog.*;
import org.apache.paimon.data.*;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.options.Options;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.*;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.types.*;

/** Answers each line of JSON, `{action, catalog, table, options, ...}`, with a result or an error. */
public class PaimonPeer {
  static final ObjectMapper JSON = new ObjectMapper();
  static final IOManager SPILL = IOManager.create(".");
  static final Map<JsonNode, Catalog> CATALOGS = new HashMap<>();
  static final Map<String, Writer> STREAMS = new HashMap<>();

  /**
   * Paimon 0.9 has no lock for PostgreSQL. Its lock for SQLite has the same table and statements,
   * but for `strftime`. So `jdbc:sqlite:` before a PostgreSQL address runs that lock there.
   */
  static class PostgresAsSqlite extends org.postgresql.Driver {
    @Override
    public Connection connect(String url, Properties properties) throws SQLException {
      var connection = super.connect(url.replace("jdbc:sqlite:", ""), properties);
      try (var statement = connection.createStatement()) {
        statement.execute(
            "CREATE OR REPLACE FUNCTION strftime(text, timestamp) RETURNS numeric"
                + " AS 'SELECT extract(epoch FROM $2)' LANGUAGE sql");
      }
      return connection;
    }
  }

  record Writer(FileStoreTable table, TableWriteImpl<?> write, TableCommitImpl commit)
      implements AutoCloseable {
    static Writer of(FileStoreTable table) {
      var user = UUID.randomUUID().toString();
      return new Writer(table, table.newWrite(user).withIOManager(SPILL), table.newCommit(user));
    }

    void commit(long identifier) throws Exception {
      commit.commit(identifier, write.prepareCommit(true, identifier));
    }

    void add(JsonNode request) throws Exception {
      var keys = new RowPartitionKeyExtractor(table.schema());
      var buckets =
          table.bucketMode() != BucketMode.HASH_DYNAMIC
              ? null
              : new HashBucketAssigner(
                  table.snapshotManager(), "assigner", table.store().newIndexFileHandler(),
                  1, 1, 0, table.coreOptions().dynamicBucketTargetRowNum());
      for (int i = 0; i < request.get("rows").size(); i++) {
        var row = (InternalRow) PaimonValues.parse(request.get("rows").get(i), table.rowType());
        row.setRowKind(RowKind.fromShortString(request.path("kinds").path(i).asText("+I")));
        if (buckets == null) write.write(row);
        else write.write(row, buckets.assign(keys.partition(row), keys.trimmedPrimaryKey(row).hashCode()));
      }
    }

    @Override
    public void close() throws Exception {
      write.close();
      commit.close();
    }
  }

  public static void main(String[] arguments) throws Exception {
    var answers = new PrintWriter(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    DriverManager.registerDriver(new PostgresAsSqlite());
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      var answer = JSON.createObjectNode();
      try {
        answer.putPOJO("result", answer(JSON.readTree(line)));
      } catch (Exception error) {
        var trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        answer.put("error", trace.toString());
      }
      answers.println(JSON.writeValueAsString(answer));
    }
    System.exit(0);
  }

  static Object answer(JsonNode request) throws Exception {
    var catalog =
        CATALOGS.computeIfAbsent(
            request.get("catalog"),
            given -> {
              var options = Options.fromMap(map(given));
              options.set("cache-enabled", "false");
              return CatalogFactory.createCatalog(CatalogContext.create(options));
            });
    var name = Identifier.create("db", request.get("table").asText());
    var action = request.get("action").asText();
    if (action.equals("create")) {
      catalog.createDatabase("db", true);
      catalog.createTable(name, schema(request), false);
      return null;
    }
    var table = (FileStoreTable) catalog.getTable(name).copy(map(request.path("options")));
    switch (action) {
      case "read":
        return read(table, request.path("between"));
      case "changes":
        return changes(table, request.get("since").asLong());
      case "stream":
        var stream = STREAMS.computeIfAbsent(table.location().toString(), key -> Writer.of(table));
        stream.add(request);
        stream.commit(request.get("checkpoint").asLong());
        return null;
      default:
        try (var writer = Writer.of(table)) {
          switch (action) {
            case "write" -> writer.add(request);
            case "fill" -> fill(writer.write(), request);
            case "compact" -> compact(writer, request.get("full").asBoolean());
            default -> throw new IllegalArgumentException(action);
          }
          writer.commit(Long.MAX_VALUE);
        }
        return table.snapshotManager().latestSnapshotId();
    }
  }

  static Schema schema(JsonNode request) {
    var schema = Schema.newBuilder().options(map(request.path("options")));
    map(request.get("columns"))
        .forEach((name, type) -> schema.column(name, DataTypeJsonParser.parseAtomicTypeSQLString(type)));
    return schema.primaryKey(list(request.path("key"))).partitionKeys(list(request.path("partition"))).build();
  }

  static void compact(Writer writer, boolean full) throws Exception {
    var table = writer.table();
    var buckets = new HashSet<Map.Entry<BinaryRow, Integer>>();
    for (DataSplit split : table.newSnapshotReader().read().dataSplits())
      buckets.add(Map.entry(split.partition(), split.bucket()));
    for (var bucket : buckets) writer.write().compact(bucket.getKey(), bucket.getValue(), full);
  }

  /** `between` is a column and two bounds, or missing. */
  static List<Object> read(FileStoreTable table, JsonNode between) throws Exception {
    var builder = table.newReadBuilder();
    var type = table.rowType();
    if (between.isArray()) {
      int column = type.getFieldIndex(between.get(0).asText());
      var low = PaimonValues.parse(between.get(1), type.getTypeAt(column));
      var high = PaimonValues.parse(between.get(2), type.getTypeAt(column));
      builder.withFilter(new PredicateBuilder(type).between(column, low, high));
    }
    var rows = new ArrayList<>();
    var reader = builder.newRead().withIOManager(SPILL).executeFilter().createReader(builder.newScan().plan());
    reader.forEachRemaining(row -> rows.add(PaimonValues.plain(row, type)));
    return rows;
  }

  /** What a streaming reader gets after a snapshot, as pairs of a row and its kind. */
  static List<Object> changes(FileStoreTable table, long since) throws Exception {
    var builder = table.newReadBuilder();
    var scan = builder.newStreamScan();
    var changes = new ArrayList<>();
    scan.restore(since + 1);
    while (scan.checkpoint() <= table.snapshotManager().latestSnapshotId())
      builder.newRead().createReader(scan.plan()).forEachRemaining(
          row -> changes.add(List.of(PaimonValues.plain(row, table.rowType()), row.getRowKind().shortString())));
    return changes;
  }

  /** One run of the benchmark's orders: each of `keys` keys with a chance of one in `oneIn`. */
  static void fill(TableWrite write, JsonNode request) throws Exception {
    var random = new SplittableRandom(request.get("seed").asLong());
    var states = List.of("placed", "paid", "packed", "shipped", "delivered", "returned");
    long keys = request.get("keys").asLong(), day = 1_700_000_000_000L + request.get("seed").asLong() * 86_400_000;
    int oneIn = request.get("oneIn").asInt();
    for (long key = 0; key < keys; key++)
      if (random.nextInt(oneIn) == 0)
        write.write(
            GenericRow.of(
                key,
                random.nextLong(1_000_000),
                random.nextInt(1, 50),
                Decimal.fromUnscaledLong(random.nextLong(10_000_000), 12, 2),
                BinaryString.fromString(states.get(random.nextInt(states.size()))),
                Timestamp.fromEpochMillis(day + random.nextInt(86_400_000)),
                BinaryString.fromString("parcel " + Long.toHexString(random.nextLong()))));
  }

  static Map<String, String> map(JsonNode json) {
    var map = new LinkedHashMap<String, String>();
    json.fields().forEachRemaining(field -> map.put(field.getKey(), field.getValue().asText()));
    return map;
  }

  static List<String> list(JsonNode json) {
    var list = new ArrayList<String>();
    json.forEach(element -> list.add(element.asText()));
    return list;
  }
}

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hudi.common.table.HoodieTableMetaClient;

/** Answers each line of JSON, `{action, table, ...}`, with a result or an error. */
public class HudiPeer {
  static final ObjectMapper JSON = new ObjectMapper();
  static final Configuration HADOOP = new Configuration();

  public static void main(String[] arguments) throws Exception {
    var answers = new PrintWriter(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    HADOOP.setBoolean("parquet.avro.add-list-element-records", false);
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      var answer = JSON.createObjectNode();
      try {
        answer.putPOJO("result", answer(JSON.readTree(line)));
      } catch (Exception | LinkageError error) {
        var trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        answer.put("error", trace.toString());
      }
      answers.println(JSON.writeValueAsString(answer));
    }
    System.exit(0);
  }

  static HoodieTableMetaClient open(String folder) {
    return HoodieTableMetaClient.builder().setConf(HADOOP).setBasePath(folder).build();
  }

  static Object answer(JsonNode request) throws Exception {
    var action = request.get("action").asText();
    if (action.equals("create")) return HudiWrites.create(request);
    var table = open(request.get("table").asText());
    var instant = request.path("instant").asText(null);
    return switch (action) {
      case "timeline" -> HudiTimeline.describe(table);
      case "archived" -> HudiTimeline.archived(table);
      case "archive" -> HudiTimeline.archive(table, instant);
      case "slices" -> new HudiReads(table, instant).describeSlices();
      case "read" -> new HudiReads(table, instant).rows(request);
      case "read-as-hive" -> new HudiReads(table, instant).rowsAsHive();
      case "keys" -> new HudiReads(table, instant).keys();
      case "listing" -> HudiMetadataTable.listing(table, request.get("indexed").asBoolean());
      case "insert", "upsert", "delete" -> new HudiWrites(table, request).write(action);
      case "rollback" -> HudiServices.rollback(table, instant);
      case "schedule" -> HudiServices.scheduleCompaction(table);
      case "savepoint" -> HudiServices.savepoint(table, instant);
      default -> throw new IllegalArgumentException(action);
    };
  }
}

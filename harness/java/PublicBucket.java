import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.iceberg.exceptions.NotFoundException;
import org.apache.iceberg.inmemory.InMemoryInputFile;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.PositionOutputStream;
import org.apache.iceberg.jdbc.JdbcCatalog;

/** Unsigned requests to S3. Iceberg's own client needs an AWS bundle that Spark does not bring. */
public record PublicBucket(String endpoint) implements FileIO {
  private static final HttpClient HTTP =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  /** The arguments start with a JDBC URL, an S3 endpoint and a warehouse. */
  static JdbcCatalog catalog(String[] arguments) {
    var catalog = new JdbcCatalog(properties -> new PublicBucket(arguments[1]), null, true);
    catalog.initialize("lake", Map.of("uri", arguments[0], "warehouse", arguments[2]));
    return catalog;
  }

  private byte[] send(String method, String path, byte[] body) {
    String key = URLEncoder.encode(path.substring("s3:/".length()), StandardCharsets.UTF_8);
    var url = URI.create(endpoint + key.replace("+", "%20").replace("%2F", "/"));
    var request = HttpRequest.newBuilder(url).method(method, HttpRequest.BodyPublishers.ofByteArray(body));
    var response = HTTP.sendAsync(request.build(), HttpResponse.BodyHandlers.ofByteArray()).join();
    if (response.statusCode() >= 300) {
      throw new NotFoundException("%s %s: %s", method, path, response.statusCode());
    }
    return response.body();
  }

  public InputFile newInputFile(String path) {
    return new InMemoryInputFile(path, send("GET", path, new byte[0]));
  }

  public void deleteFile(String path) {
    send("DELETE", path, new byte[0]);
  }

  public OutputFile newOutputFile(String path) {
    return new OutputFile() {
      public PositionOutputStream create() {
        var bytes = new ByteArrayOutputStream();
        return new PositionOutputStream() {
          public long getPos() {
            return bytes.size();
          }

          public void write(int value) {
            bytes.write(value);
          }

          public void close() throws IOException {
            send("PUT", path, bytes.toByteArray());
          }
        };
      }

      public PositionOutputStream createOrOverwrite() {
        return create();
      }

      public String location() {
        return path;
      }

      public InputFile toInputFile() {
        return newInputFile(path);
      }
    };
  }
}

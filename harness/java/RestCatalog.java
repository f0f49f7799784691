import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.RESTUtil;
import org.apache.iceberg.rest.requests.*;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.PropertyAccessor;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.PropertyNamingStrategies;

/**
 * Routes the REST protocol to Iceberg's own handlers, one request at a time and two names to a page.
 * After the catalog's arguments comes the port.
 */
public class RestCatalog {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static JdbcCatalog catalog;

  public static void main(String[] arguments) throws IOException {
    catalog = PublicBucket.catalog(arguments);
    JSON.setVisibility(PropertyAccessor.FIELD, Visibility.ANY);
    JSON.setPropertyNamingStrategy(new PropertyNamingStrategies.KebabCaseStrategy());
    RESTSerializers.registerAll(JSON);
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[3])), 0);
    server.createContext("/v1", RestCatalog::answer);
    server.start();
  }

  private static void answer(HttpExchange call) throws IOException {
    int status = 200;
    Object body;
    try {
      body = route(call);
    } catch (RuntimeException | IOException error) {
      String type = error.getClass().getSimpleName();
      status = type.startsWith("NoSuch") ? 404 : type.matches("(CommitFailed|AlreadyExists).*") ? 409 : 400;
      body = Map.of("error", Map.of("type", type, "code", status, "message", "" + error.getMessage()));
    }
    byte[] bytes = JSON.writeValueAsBytes(body);
    call.sendResponseHeaders(status, bytes.length);
    try (var out = call.getResponseBody()) {
      out.write(bytes);
    }
  }

  private static <T> T read(HttpExchange call, Class<T> type) throws IOException {
    return JSON.readValue(call.getRequestBody(), type);
  }

  private static Object route(HttpExchange call) throws IOException {
    var query = new HashMap<String, String>();
    for (String pair : ("" + call.getRequestURI().getRawQuery()).split("&")) {
      query.put(pair.split("=")[0], pair.substring(pair.indexOf('=') + 1));
    }
    String page = query.getOrDefault("pageToken", "");
    String size = query.containsKey("pageToken") ? "2" : "1000";
    String path = call.getRequestURI().getRawPath().replaceFirst("/v1/(main/)?", "");
    String[] parts = path.split("/");
    var namespace = parts.length > 1 ? RESTUtil.decodeNamespace(parts[1]) : Namespace.empty();
    var table = TableIdentifier.of(namespace, URLDecoder.decode(parts[parts.length - 1], StandardCharsets.UTF_8));
    String shape = path.replaceFirst("^namespaces/[^/]+", "N").replaceFirst("^N/tables/.+", "N/T");
    switch (call.getRequestMethod() + " " + shape) {
      case "GET config":
        return Map.of("defaults", Map.of(), "overrides", Map.of("prefix", "main"));
      case "GET namespaces":
        var parent = query.containsKey("parent") ? RESTUtil.decodeNamespace(query.get("parent")) : namespace;
        return CatalogHandlers.listNamespaces(catalog, parent, page, size);
      case "POST namespaces":
        return CatalogHandlers.createNamespace(catalog, read(call, CreateNamespaceRequest.class));
      case "GET N":
        return CatalogHandlers.loadNamespace(catalog, namespace);
      case "POST N/properties":
        var changes = read(call, UpdateNamespacePropertiesRequest.class);
        return CatalogHandlers.updateNamespaceProperties(catalog, namespace, changes);
      case "GET N/tables":
        return CatalogHandlers.listTables(catalog, namespace, page, size);
      case "POST N/tables":
        return CatalogHandlers.createTable(catalog, namespace, read(call, CreateTableRequest.class));
      case "POST N/register":
        return CatalogHandlers.registerTable(catalog, namespace, read(call, RegisterTableRequest.class));
      case "GET N/T":
        return CatalogHandlers.loadTable(catalog, table);
      case "POST N/T":
        return CatalogHandlers.updateTable(catalog, table, read(call, UpdateTableRequest.class));
      case "DELETE N":
        CatalogHandlers.dropNamespace(catalog, namespace);
        return Map.of();
      case "DELETE N/T":
        CatalogHandlers.dropTable(catalog, table);
        return Map.of();
      case "POST tables/rename":
        CatalogHandlers.renameTable(catalog, read(call, RenameTableRequest.class));
        return Map.of();
      default:
        throw new UnsupportedOperationException(shape);
    }
  }
}
